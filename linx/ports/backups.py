"""Clearing a repo for a rebuild, in a way that can be taken back."""

from collections.abc import Sequence
from typing import Protocol

import attrs


@attrs.frozen(kw_only=True)
class Backup:
    """A backup's folder, and the paths, relative to the repo, that were moved into it."""

    folder: str
    entries: tuple[str, ...]


class Backups(Protocol):
    """Moves a repo's files aside and back, and never deletes or overwrites one.

    After a crash, either call first takes back the move that was cut short.
    """

    def set_aside(self, repo: str, docs: Sequence[str], loop_folder: str) -> Backup:
        """Move out all but git's files, the loop's settings and these absolute paths."""

    def restore(self, repo: str) -> Backup | None:
        """Bring back the latest backup, or raise NotFound.

        Return the new backup of what it replaced, so that restoring again goes back.
        """
