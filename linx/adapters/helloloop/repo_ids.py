"""The id of each repo, which goes before the ids of its Tasks in the store."""

import os
import re
from pathlib import Path

from linx._util.paths import path_digest
from linx.adapters.system.files import private_folder, read_text, write_atomically


class RepoIds:
    """A repo's id is made from the path where linx first worked on it, and then moves with it.

    Only a path that a repo has moved to or from has a file in `folder`. That folder is in the
    linx home, so nothing in a repo can choose an id.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def of(self, repo: str) -> str:
        file = self._folder / path_digest(repo)
        return read_text(file).strip() if file.exists() else _id(repo, path_digest(repo))

    def assign(self, repo: str, id: str | None) -> None:
        """Give the repo at this path an id, or with None, one that was never used."""
        id = id or _id(repo, os.urandom(4).hex())
        write_atomically(private_folder(self._folder) / path_digest(repo), id + "\n")


def _id(repo: str, digits: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", Path(repo).name.lower()).strip("-")[:40] or "repo"
    return f"{name}-{digits[:8]}-"
