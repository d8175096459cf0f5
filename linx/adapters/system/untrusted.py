"""Guards for using a folder in which an agent may have left programs, links or pipes."""

import io
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from linx._util.paths import git_root


def lies_in(path: str | Path, folder: str | Path) -> bool:
    """Return whether a path is in a folder once all links have been followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def split_search_path(search_path: str, *folders: str | Path) -> tuple[list[str], list[str]]:
    """Return the entries of a PATH outside these folders, and those inside or relative."""

    def is_inside(entry: str) -> bool:
        return not os.path.isabs(entry) or any(
            Path(entry).is_relative_to(folder) or lies_in(entry, folder) for folder in folders
        )

    entries = {entry: is_inside(entry) for entry in search_path.split(os.pathsep)}
    return [e for e in entries if not entries[e]], [e for e in entries if entries[e]]


def split_at_project(env: Mapping[str, str], folder: Path) -> tuple[list[str], list[str]]:
    """Return the entries of PATH outside the project that holds a folder, and those inside it."""
    top = git_root(folder) or folder
    # A repository of dotfiles is no project.
    home = Path(env.get("HOME", "/"))
    projects = [each for each in (folder, top) if not home.is_relative_to(each)]
    return split_search_path(env.get("PATH", os.defpath), *projects)


def open_regular(path: str | Path) -> io.BufferedReader:
    """Open a file for reading. Raise OSError for a link, or a pipe that might never answer."""
    if stat.S_ISREG(os.lstat(path).st_mode):
        # It may have been swapped since.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return open(descriptor, "rb")
        os.close(descriptor)
    raise OSError(f"{os.path.basename(path)} is not a regular file")


def read_regular(path: str | Path, limit: int) -> bytes:
    """Return a file's content. Raise OSError as `open_regular` does, or if it is over the limit."""
    with open_regular(path) as file:
        if (size := os.fstat(file.fileno()).st_size) > limit:
            raise OSError(f"{os.path.basename(path)} is larger than {limit:,} bytes")
        return file.read(size)
