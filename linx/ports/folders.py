"""Looking at the user's files and folders, without changing them."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Protocol

import attrs

from linx._util.paths import git_root, up_to


@attrs.frozen(kw_only=True)
class Listing:
    """The names in a folder, sorted."""

    files: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class UserFolders:
    """The folders in which the user keeps skills and commands. An earlier one wins a name."""

    skills: tuple[PurePath, ...]
    commands: tuple[PurePath, ...]


class Folders(Protocol):
    def resolve(self, path: str, base: PurePath) -> PurePath:
        """Return the absolute path, with `~` and links followed. It need not exist."""

    def is_file(self, path: PurePath) -> bool: ...

    def is_folder(self, path: PurePath) -> bool: ...

    def list(self, folder: PurePath) -> Listing:
        """Return a folder's names, or none if it is missing or closed to this user."""

    def walk(self, folder: PurePath) -> Iterator[PurePath]:
        """Yield every file below, in a stable order, but for hidden and vendored ones.

        A link to a folder is given as a file. BadInput names a folder that cannot be read.
        """

    def size(self, file: PurePath) -> int: ...

    def modified(self, file: PurePath) -> int | None:
        """Return when a file or link was last written, in nanoseconds, or None if it is gone."""

    def read(self, file: PurePath) -> str:
        """Return the text with plain newlines. BadInput names a file that is not UTF-8."""


def repo_root(folders: Folders, folder: PurePath) -> PurePath | None:
    """Return the root of a folder's git repo as `folders` shows it, or None outside one."""
    return git_root(folder, lambda path: folders.is_folder(path) or folders.is_file(path))


def up_to_repo_root(folders: Folders, folder: PurePath) -> list[PurePath]:
    """Return a folder and its parents up to the root of its git repo. Outside one, it alone."""
    return up_to(folder, repo_root(folders, folder))
