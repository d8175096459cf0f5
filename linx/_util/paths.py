"""Short names for paths, `~`, the root of a git repo, and the folders that nobody searches."""

import hashlib
import os
from collections.abc import Callable
from pathlib import PurePath
from typing import TypeVar

P = TypeVar("P", bound=PurePath)

# Installed or generated, so never the user's own work. Walks and searches do not enter them.
SKIPPED_FOLDERS = (".git", ".venv", "node_modules", "site-packages", "__pycache__")
# git opens these without looking at what they are, and waits for ever on a named pipe.
OPENED_BY_GIT = (".gitignore", ".gitattributes", ".gitmodules", ".mailmap")


def path_digest(path: str | os.PathLike[str]) -> str:
    """Return a path's hash in hex. Stored ids and file names hold its start: it must not change."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()


def within(path: str, folder: str) -> bool:
    """Return whether a normalized path is the folder or lies in it. No link is followed."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def git_root(folder: P, exists: Callable[[P], bool] = os.path.lexists) -> P | None:
    """Return the nearest folder with a `.git`, from this one upwards. No program is run."""
    return next((each for each in (folder, *folder.parents) if exists(each / ".git")), None)


def up_to(folder: P, top: P | None) -> list[P]:
    """Return a folder and its parents as far as `top`. With None, return the folder alone."""
    levels = [folder, *folder.parents]
    return levels[: levels.index(top or folder) + 1]


def expand_home(path: str, home: str) -> str:
    """Return the path with `home` for a leading `~`. `os.path.expanduser` knows only linx's own."""
    return home + path[1:] if path.partition("/")[0] == "~" else path
