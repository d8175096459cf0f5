"""The user's own folders and text files, for discovery and the built-in agent's tools."""

import codecs
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import NoReturn

from linx._util.paths import SKIPPED_FOLDERS
from linx.adapters.system.files import decode, read_bytes, read_text, write_atomically, writing
from linx.domain.config import Homes, claude_home, codex_home
from linx.domain.errors import BadInput, StorageError
from linx.ports.folders import Listing, UserFolders


def user_folders(homes: Homes, env: Mapping[str, str]) -> UserFolders:
    """Return where linx, Claude and Codex keep the user's skills and commands."""
    claude, codex = (PurePath(home(env, str(homes.user))) for home in (claude_home, codex_home))
    return UserFolders(
        skills=tuple(top / "skills" for top in (homes.linx, homes.user / ".agents", claude, codex)),
        commands=(homes.linx / "commands", claude / "commands", codex / "prompts"),
    )


def system_name() -> str:
    system = os.uname()
    return f"{'macOS' if system.sysname == 'Darwin' else system.sysname} on {system.machine}"


class LocalFolders:
    """Lists and reads the user's folders."""

    def __init__(self, home: Path) -> None:
        self._home = home

    def resolve(self, path: str, base: PurePath) -> PurePath:
        first, _, rest = path.partition("/")
        whole = self._home / rest if first == "~" else base / os.path.expanduser(path)
        return PurePath(os.path.realpath(whole))

    # Unlike pathlib's, these answer no for a sentence that is too long to be a name.
    def is_file(self, path: PurePath) -> bool:
        return os.path.isfile(path)

    def is_folder(self, path: PurePath) -> bool:
        return os.path.isdir(path)

    def list(self, folder: PurePath) -> Listing:
        _, folders, files = next(os.walk(folder), ("", [], []))
        return Listing(files=tuple(sorted(files)), folders=tuple(sorted(folders)))

    def walk(self, folder: PurePath) -> Iterator[PurePath]:
        for parent, folders, files in os.walk(folder, onerror=_unreadable):
            folders[:] = sorted(n for n in folders if n[0] != "." and n not in SKIPPED_FOLDERS)
            links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
            yield from (PurePath(parent, n) for n in sorted(files + links) if n[0] != ".")

    def size(self, file: PurePath) -> int:
        return os.path.getsize(file)

    def modified(self, file: PurePath) -> int | None:
        try:
            return os.lstat(file).st_mtime_ns
        except OSError:
            return None

    def read(self, file: PurePath) -> str:
        return read_text(Path(file)).replace("\r\n", "\n")


def _unreadable(error: OSError) -> NoReturn:
    raise BadInput(f"Cannot read {error.filename}: {error.strerror}.") from error


class DiskTextFiles:
    """Reads and writes the files that the built-in agent works on."""

    def read(self, file: PurePath) -> str | None:
        if (data := self.read_bytes(file)) is None:
            return None
        return ("\ufeff" if data.startswith(codecs.BOM_UTF8) else "") + decode(data, file)

    def read_bytes(self, file: PurePath) -> bytes | None:
        return None if _mode(file) is None else read_bytes(Path(file))

    def write(self, file: PurePath, text: str) -> None:
        path, mode = Path(file), _mode(file)
        if mode is not None and not (mode & stat.S_IWUSR and os.access(file, os.W_OK)):
            raise BadInput(f"{file} is read-only. Make it writable first.")
        try:
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, text, mode=0o666, keep_mode=True)
        except StorageError as error:
            raise BadInput(str(error)) from error


def _mode(file: PurePath) -> int | None:
    """Return a regular file's permissions, or None if nothing is there.

    Anything else is refused, since reading a pipe or a device might never end.
    """
    if not os.path.exists(file):
        return None
    if not os.path.isfile(file):
        raise BadInput(f"{file} is not a regular file. Name a text file.")
    return stat.S_IMODE(os.stat(file).st_mode)
