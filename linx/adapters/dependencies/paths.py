"""Paths that are written in files and variables, and moving them to another folder."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

# A whole line, as in a .pth file, a script's first line, or what follows a quote or an `=`.
_WRITTEN_PATH = re.compile(r"""(?:^|(?<=#!)|(?<=["'=]))/[^"'\r\n\0]*""", re.MULTILINE)
_MAX_TEXT = 2**20


class PathMap:
    """Moves paths from some folders to others, by whichever symlinks they reach those folders.

    The innermost folder decides, so one that is mapped to itself is an exception to its parent.
    """

    def __init__(self, folders: Mapping[Path, Path]) -> None:
        self._folders = {real(source): target for source, target in folders.items()}

    @classmethod
    def for_lookup(cls, folders: Iterable[Path], *, but: Iterable[Path] = ()) -> "PathMap":
        """Return a map that only serves to ask which paths lead into these folders."""
        return cls({folder: Path(os.devnull) for folder in folders} | {f: real(f) for f in but})

    def moved(self, path: str | Path) -> Path | None:
        """Return where an absolute path is moved to, or None if it stays."""
        whole = Path(path)
        for folder in (whole, *whole.parents) if whole.is_absolute() else ():
            if target := self._folders.get(source := real(folder)):
                return None if target == source else target / whole.relative_to(folder)
        return None

    def is_named_in(self, text: str) -> bool:
        return any(self.moved(path) for path in _WRITTEN_PATH.findall(text))

    def rewritten(self, text: str) -> str:
        return _WRITTEN_PATH.sub(lambda found: str(self.moved(found[0]) or found[0]), text)


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def text_of(file: Path) -> str:
    """Return a small text file's content, or nothing for any other file, or none."""
    try:
        data = file.read_bytes() if file.is_file() and file.stat().st_size < _MAX_TEXT else b""
    except OSError:
        return ""  # What linx cannot read, a check cannot follow.
    return "" if b"\0" in data else os.fsdecode(data)


def entries(folder: Path, wanted: Callable[[os.DirEntry[str]], bool] = bool) -> list[Path]:
    """Return what a folder holds, sorted, or nothing if it cannot be listed."""
    try:
        with os.scandir(folder) as found:
            return sorted(Path(entry.path) for entry in found if wanted(entry))
    except OSError:
        return []


def links_in(folder: Path) -> list[Path]:
    return entries(folder, lambda entry: entry.is_symlink())


def relink(link: Path, target: str | Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)
