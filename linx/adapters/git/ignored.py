"""The files that no snapshot holds: listing them, and saying what has happened among them since.

Ordinary ignored files are listed by name. Installed dependencies are too many for that, so
`dependencies.py` looks only at those of their files that changed after the listing was made.
"""

import contextlib
import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Collection
from pathlib import Path

import attrs

from linx.adapters.git import dependencies
from linx.adapters.git.index import DRAFT, Index
from linx.adapters.git.landing import folders_above
from linx.adapters.system.files import private_folder, write_atomically
from linx.domain.delivery.tree import CACHES, IgnoredChanges, is_live_file

# An ignored folder with more files than this is taken as one thing, and not looked into.
MOST_FILES = 10_000
_KEPT_SECONDS = 30 * 86_400
_CACHE_NAMES = {pattern.rstrip("/") for pattern in CACHES} - {".venv", "node_modules"} | {
    DRAFT,
    ".git",
    ".cache",
    ".eslintcache",
    ".gradle",
    ".helloloop",
    ".hypothesis",
    ".nox",
    ".nyc_output",
    ".tox",
    ".turbo",
}
_CACHE_PATTERN = re.compile(r".*\.(egg-info|tsbuildinfo)|\.coverage(\..*)?", re.DOTALL)
_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"


@attrs.define
class _IgnoredListing:
    """What is ignored in a folder, by paths from the repository's root."""

    # The size and the change time of each file.
    files: dict[str, list[int]] = attrs.field(factory=dict)
    # The files that other programs have open. Their changes are nobody's work.
    live: list[str] = attrs.field(factory=list, eq=False)
    # The folders of installed dependencies, and those with too many files.
    installed: list[str] = attrs.field(factory=list)
    unlisted: list[str] = attrs.field(factory=list)


class IgnoredFiles:
    """Lists one folder's ignored files, and compares them with an earlier listing."""

    def __init__(self, index: Index, prefix: str) -> None:
        self._index, self._prefix = index, prefix
        self._folder = index.file.parent / "ignored"
        self._unlisted: set[str] = set()
        # When set-up ran, as file times.
        self._set_up_times: list[range] = []

    def note(self) -> str:
        """Store a listing, and return its name, which has the moment when it was made."""
        listing = self._list(self._unlisted)
        self._unlisted = set(listing.unlisted)
        text = json.dumps(attrs.asdict(listing), sort_keys=True)
        file = private_folder(self._folder) / hashlib.sha256(text.encode()).hexdigest()[:16]
        if not file.exists():
            self._remove_old()
            write_atomically(file, text, durable=False)
        file.touch()
        return f"{file.name}-{self.tick()}"

    def tick(self) -> int:
        """Return a file time that is later than every change so far, and no later than any to come.

        File times are coarser than the clock, so this touches a file until its time moves on.
        """
        (file := private_folder(self._folder) / "clock").touch()
        first = file.stat().st_ctime_ns
        while file.stat().st_ctime_ns == first:
            time.sleep(0.001)
            file.touch()
        return file.stat().st_ctime_ns

    def excuse_since(self, moment: int) -> None:
        """Take what was written among dependencies since a `tick` as an installer's work."""
        self._set_up_times.append(range(moment, self.tick()))

    def changes(self, name: str) -> IgnoredChanges:
        """Return what happened since a listing. Of another folder's, nothing can be said."""
        digest, _, tick = name.partition("-")
        file, moment = self._folder / digest, int(tick or 0)
        try:
            before = _IgnoredListing(**json.loads(file.read_bytes()))
        except FileNotFoundError:
            return IgnoredChanges(any=True)
        now, root = self._list(before.unlisted), self._index.root
        # A folder that was too full to list may have fewer files by now.
        unseen = tuple(f"{folder}/" for folder in before.unlisted)
        made = [
            p for p in now.files.keys() - {*before.files, *before.live} if not p.startswith(unseen)
        ]
        if grown := set(now.unlisted) - set(before.unlisted):
            made += grown - folders_above([*before.files, *before.installed])
        tampered: list[str] = []
        changed = bool(now.unlisted) or now != before
        for folder in now.installed:
            touched = dependencies.changed_since(root / folder, moment, self._folder)
            by_hand = dependencies.changed_by_hand(
                root / folder, touched, moment, is_new=folder not in before.installed
            )
            tampered += (
                f"{folder}/{path}"
                for path in by_hand
                if not any(touched[path].st_ctime_ns in times for times in self._set_up_times)
            )
            changed |= bool(touched)
        return IgnoredChanges(made=self._named(made), tampered=self._named(tampered), any=changed)

    def _list(self, unlisted: Collection[str]) -> _IgnoredListing:
        entries, known = self._index.outside()
        listing = _IgnoredListing()
        for entry in sorted(entry.removesuffix("/") for entry in entries):
            if entry in unlisted or (found := self._list_under(entry, known)) is None:
                listing.unlisted.append(entry)
            else:
                listing.files |= found.files
                listing.installed += sorted(found.installed)
        for path in [
            path for path in listing.files if is_live_file(path, listing.files.__contains__)
        ]:
            listing.live.append(path)
            del listing.files[path]
        return listing

    def _list_under(self, entry: str, known: Collection[str]) -> _IgnoredListing | None:
        """List a file or a folder, less the `known` paths. Return None if it has too many."""
        found, waiting, root = _IgnoredListing(), [entry], str(self._index.root)
        while waiting:
            path = waiting.pop()
            name, place = path.rpartition("/")[2], f"{root}/{path}"
            if path in known or name in _CACHE_NAMES or _CACHE_PATTERN.fullmatch(name):
                continue
            # What vanishes or cannot be read could not be moved either.
            with contextlib.suppress(OSError):
                info = os.lstat(place)
                if not stat.S_ISREG(info.st_mode) and dependencies.are_in(place):
                    found.installed.append(path)
                elif stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                    found.files[path] = [info.st_size, info.st_ctime_ns]
                elif stat.S_ISDIR(info.st_mode) and not _is_cache(
                    place, inside := os.listdir(place)
                ):
                    waiting += (f"{path}/{each}" for each in inside)
            if len(found.files) + len(waiting) > MOST_FILES:
                return None
        return found

    def _named(self, paths: list[str]) -> tuple[str, ...]:
        inside = (path for path in paths if path.startswith(self._prefix))
        return tuple(sorted(path.removeprefix(self._prefix) for path in inside))

    def _remove_old(self) -> None:
        for file in self._folder.iterdir():
            if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                file.unlink()


def _is_cache(folder: str, names: list[str]) -> bool:
    """Return whether a folder is tagged as a cache, or is conda's. A package is neither."""
    if "__init__.py" in names:
        return False
    if "CACHEDIR.TAG" in names:
        return Path(folder, "CACHEDIR.TAG").read_bytes().startswith(_CACHE_TAG)
    return "conda-meta" in names
