"""Installed dependencies: telling what an installer changed from what was changed by hand.

pip and uv record a hash for each file that they install. npm, pnpm and yarn record none, but they
write a package whole, and a file of their own when they are done.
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
from collections.abc import Mapping
from pathlib import Path

_NPM_MARKER = ".package-lock.json"
_MARKERS = (_NPM_MARKER, ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
# What comes with a virtual environment, or with an install that keeps no record.
_UNRECORDED = re.compile(
    r"[^/]+|bin/(de)?activate[^/]*|bin/pydoc\.bat|.*\.(egg-link|egg-info(/.*)?)"
    r"|.*/site-packages/(_virtualenv\.(py|pth)|easy-install\.pth|[^/]+\.virtualenv)",
    re.IGNORECASE,
)
_Changed = Mapping[str, os.stat_result]


def are_in(folder: str) -> bool:
    """Return whether a folder is a `node_modules` or a real virtual environment."""
    if os.path.basename(folder) == "node_modules":
        return os.path.isdir(folder)
    return (
        os.path.isfile(f"{folder}/pyvenv.cfg")
        and os.path.lexists(f"{folder}/bin/python")
        and not os.path.exists(f"{folder}/__init__.py")
    )


def changed_since(folder: Path, moment: int, scratch: Path) -> dict[str, os.stat_result]:
    """Return the files and folders in it that changed at or after a moment, apart from bytecode.

    It goes by the change time, which no program can set back. `find` is several times as fast at
    this as Python is, and there may be 100,000 files.
    """
    with tempfile.NamedTemporaryFile(dir=scratch) as reference:
        os.utime(reference.name, ns=(moment - 1, moment - 1))
        tests = ("-name", "__pycache__", "-prune", "-o", "-cnewer", reference.name, "-print0")
        # It fails for a folder that it may not read, and has then listed all the others.
        done = subprocess.run(["find", ".", *tests], cwd=folder, capture_output=True, check=False)
    changed = {}
    for path in os.fsdecode(done.stdout).split("\0")[:-1]:
        with contextlib.suppress(FileNotFoundError):
            changed[path.removeprefix("./")] = os.lstat(f"{folder}/{path}")
    return changed


def changed_by_hand(folder: Path, changed: _Changed, moment: int, *, is_new: bool) -> list[str]:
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
    with contextlib.suppress(OSError), file.open("rb") as opened:
        found = hashlib.file_digest(opened, name).digest()
        return digest.rstrip("=") in (
            base64.urlsafe_b64encode(found).decode().rstrip("="),
            found.hex(),
        )
    return False


def _is_python(environment: Path, path: str) -> bool:
    """Return whether it is the environment's Python, and not a script in its place."""
    if re.fullmatch(r"bin/(python|pypy|𝜋thon)[\d.t]*", path):
        with contextlib.suppress(OSError), (environment / path).open("rb") as opened:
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
            manifest = json.loads((package / "package.json").read_bytes())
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
