"""The files that no snapshot holds: listing them, and saying what has happened among them since.

Ordinary ignored files are listed by name. Installed dependencies are too many for that. Of those,
only the files that changed after the listing are looked at, to tell an installer's work from a
change by hand. pip and uv record a hash for each file that they install. npm, pnpm and yarn record
none, but they write a package whole, and a file of their own when they are done.
"""

import base64
import contextlib
import csv
import glob
import hashlib
import json
import os
import re
import stat
import subprocess
import tempfile
import time
from collections.abc import Collection, Mapping
from pathlib import Path

import attrs

from linx.adapters.git.index import TEMP_FILE_NAME, Index
from linx.adapters.git.landing import folders_above
from linx.adapters.system.files import FIND_ENV, private_folder, write_atomically
from linx.adapters.system.untrusted import open_regular
from linx.domain.delivery.tree import CACHES, IgnoredChanges, is_live_file
from linx.domain.rules.risk import is_secrets_file

# An ignored folder with more files than this is taken as one thing, and not looked into.
MAX_FILES = 10_000
_KEPT_SECONDS = 30 * 86_400
_CACHE_NAMES = {pattern.rstrip("/") for pattern in CACHES} - {".venv", "node_modules"} | {
    TEMP_FILE_NAME,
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

_NPM_MARKER = ".package-lock.json"
_MARKERS = (_NPM_MARKER, ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
# What comes with a virtual environment, or with an install that keeps no record.
_UNRECORDED = re.compile(
    r"[^/]+|bin/(de)?activate[^/]*|bin/pydoc\.bat|.*\.(egg-link|egg-info(/.*)?)"
    r"|.*/site-packages/(_virtualenv\.(py|pth)|easy-install\.pth|[^/]+\.virtualenv)",
    re.IGNORECASE,
)
_Changed = Mapping[str, os.stat_result]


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

    def save_listing(self) -> str:
        """Store a listing, and return its name, which has the moment when it was made."""
        listing = self._list(self._unlisted)
        self._unlisted = set(listing.unlisted)
        text = json.dumps(attrs.asdict(listing), sort_keys=True)
        file = private_folder(self._folder) / hashlib.sha256(text.encode()).hexdigest()[:16]
        if not file.exists():
            self._remove_old()
            write_atomically(file, text, durable=False)
        file.touch()
        return f"{file.name}-{self.time_barrier()}"

    def secrets(self) -> list[str]:
        """Return the ignored secrets files, and the folders that are too full to look into."""
        listing = self._list(self._unlisted)
        self._unlisted = set(listing.unlisted)
        return [*filter(is_secrets_file, listing.files), *listing.unlisted]

    def time_barrier(self) -> int:
        """Return a file time that is later than every change so far, and no later than any to come.

        File times are coarser than the clock, so this touches a file until its time moves on.
        """
        (file := private_folder(self._folder) / "clock").touch()
        first = file.stat().st_ctime_ns
        while file.stat().st_ctime_ns == first:
            time.sleep(0.001)
            file.touch()
        return file.stat().st_ctime_ns

    def attribute_to_installer(self, moment: int) -> None:
        """Count what was written among dependencies since a `time_barrier` as installed."""
        self._set_up_times.append(range(moment, self.time_barrier()))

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
            touched = _changed_since(root / folder, moment, self._folder)
            by_hand = _changed_by_hand(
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
        entries, known = self._index.unindexed_paths()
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
                if not stat.S_ISREG(info.st_mode) and _holds_dependencies(place):
                    found.installed.append(path)
                elif stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                    found.files[path] = [info.st_size, info.st_ctime_ns]
                elif stat.S_ISDIR(info.st_mode) and not _is_cache(
                    place, inside := os.listdir(place)
                ):
                    waiting += (f"{path}/{each}" for each in inside)
            if len(found.files) + len(waiting) > MAX_FILES:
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
        with contextlib.suppress(OSError), open_regular(Path(folder, "CACHEDIR.TAG")) as tag:
            return tag.read(len(_CACHE_TAG)) == _CACHE_TAG
    return "conda-meta" in names


def _holds_dependencies(folder: str) -> bool:
    """Return whether a folder is a `node_modules` or a real virtual environment."""
    if os.path.basename(folder) == "node_modules":
        return os.path.isdir(folder)
    return (
        os.path.isfile(f"{folder}/pyvenv.cfg")
        and os.path.lexists(f"{folder}/bin/python")
        and not os.path.exists(f"{folder}/__init__.py")
    )


def _changed_since(folder: Path, moment: int, scratch: Path) -> dict[str, os.stat_result]:
    """Return the files and folders in it that changed at or after a moment, apart from bytecode.

    It goes by the change time, which no program can set back. `find` is several times as fast at
    this as Python is, and there may be 100,000 files.
    """
    with tempfile.NamedTemporaryFile(dir=scratch) as reference:
        os.utime(reference.name, ns=(moment - 1, moment - 1))
        tests = ("-name", "__pycache__", "-prune", "-o", "-cnewer", reference.name, "-print0")
        # It fails for a folder that it may not read, and has then listed all the others.
        done = subprocess.run(
            ["find", ".", *tests], cwd=folder, env=FIND_ENV, capture_output=True, check=False
        )
    changed = {}
    for path in os.fsdecode(done.stdout).split("\0")[:-1]:
        with contextlib.suppress(FileNotFoundError):
            changed[path.removeprefix("./")] = os.lstat(f"{folder}/{path}")
    return changed


def _changed_by_hand(folder: Path, changed: _Changed, moment: int, *, is_new: bool) -> list[str]:
    """Return those of the changed files that no installer accounts for."""
    files = {
        path: info
        for path, info in changed.items()
        if not stat.S_ISDIR(info.st_mode)
        # Linking a file from a shared store into another folder changes its change time too.
        and not (info.st_nlink > 1 and info.st_mtime_ns < moment)
    }
    if not files:
        return []
    if folder.name != "node_modules":
        return _unlike_their_records(folder, files)
    markers = [folder / name for name in _MARKERS if (folder / name).exists()]
    if not markers and is_new:
        return []
    installed = max((marker.stat().st_ctime_ns for marker in markers), default=None)
    return [p for p in files if not _is_node_install(folder, p, changed, moment, installed)]


def _unlike_their_records(environment: Path, files: _Changed) -> list[str]:
    listed, installed = set(), set()
    for record in glob.glob("lib/*/site-packages/*.dist-info/RECORD", root_dir=environment):
        site = os.path.dirname(os.path.dirname(record))
        if not (environment / record).is_file():
            continue
        lines = (environment / record).read_text(errors="replace").splitlines()
        # An installer writes the RECORD last. Its hashes can be wrong, as in Debian's own pip.
        written = files[record].st_ctime_ns if record in files else 0
        for row in csv.reader(lines):
            if len(row) > 1 and (path := os.path.normpath(f"{site}/{row[0]}")) in files:
                listed.add(path)
                if files[path].st_ctime_ns <= written or _has_hash(environment / path, row[1]):
                    installed.add(path)
    unlisted = files.keys() - listed
    unknown = (p for p in unlisted if not (_UNRECORDED.fullmatch(p) or _is_python(environment, p)))
    return [*(listed - installed), *unknown]


def _has_hash(file: Path, recorded: str) -> bool:
    """Return whether a file is as a RECORD says. That gives no hash for a few, such as itself."""
    name, _, digest = recorded.partition("=")
    if name not in hashlib.algorithms_guaranteed:
        return True
    with contextlib.suppress(OSError), open_regular(os.path.realpath(file)) as opened:
        found = hashlib.file_digest(opened, name).digest()
        return digest.rstrip("=") in (
            base64.urlsafe_b64encode(found).decode().rstrip("="),
            found.hex(),
        )
    return False


def _is_python(environment: Path, path: str) -> bool:
    """Return whether it is the environment's Python, and not a script in its place."""
    if re.fullmatch(r"bin/(python|pypy|𝜋thon)[\d.t]*", path):
        with (
            contextlib.suppress(OSError),
            open_regular(os.path.realpath(environment / path)) as opened,
        ):
            return opened.read(2) != b"#!"
    return False


def _is_node_install(
    folder: Path, path: str, changed: _Changed, moment: int, installed: int | None
) -> bool:
    """Return whether a changed file is an installer's work. `installed` is when one last ended."""
    inside = path.rpartition("/node_modules/")[2]
    parts, info = inside.split("/"), changed[path]
    in_time = installed is not None and info.st_ctime_ns <= installed
    if parts[0] == ".bin":
        if stat.S_ISLNK(info.st_mode):
            return _is_declared_link(folder / path)
        # npm makes only links there. pnpm writes scripts, some of them after its own file.
        return (
            not (folder / _NPM_MARKER).exists()
            and installed is not None
            and (info.st_ctime_ns <= installed + 10**9)
        )
    if parts[0].startswith("."):
        # The installer's own files, and what tools generate or cache, as in `.vite`.
        return True
    package = path.removesuffix(inside) + "/".join(parts[: 2 if parts[0].startswith("@") else 1])
    manifest = f"{package}/package.json"
    if path == package or manifest in changed or not (folder / manifest).exists():
        if installed is not None and path.startswith(".pnpm/"):
            # pnpm makes programs executable after it has written its own file.
            return info.st_mtime_ns <= installed
        return in_time or installed is None
    # In a package that it left in place, an installer changes nothing but modes.
    return in_time and info.st_mtime_ns < moment


def _is_declared_link(link: Path) -> bool:
    """Return whether a link in `.bin` leads to what a package declares under that name."""
    target = Path(os.path.normpath(link.parent / os.readlink(link)))
    for package in target.parents:
        with contextlib.suppress(OSError, ValueError, AttributeError, TypeError):
            with open_regular(os.path.realpath(package / "package.json")) as file:
                manifest = json.load(file)
            if package == link.parents[2]:
                break
            programs = manifest.get("bin") or {}
            if isinstance(programs, str):
                programs = {manifest.get("name", "").rpartition("/")[2]: programs}
            if link.name in programs:
                return Path(os.path.normpath(package / programs[link.name])) == target
            if (manifest.get("directories") or {}).get("bin"):
                return target.name == link.name
    return False
