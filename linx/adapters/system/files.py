"""Reading and writing small files, for the adapters that keep them."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from linx._util.paths import path_digest
from linx.adapters.system.replacing import replace_content
from linx.domain.errors import BadInput, StorageError

TEXT_LIMIT = 20 * 2**20

_REMEDIES = {
    errno.ENOSPC: "Free some disk space, then try again.",
    errno.EDQUOT: "Free some disk space, then try again.",
    errno.EFBIG: "Raise the limit on file size, then try again.",
}


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into an error that says what to do."""
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "Make that a place you can write to, then retry.")
        raise StorageError(f"Cannot write {path}: {error.strerror}. {remedy}") from error


def private_folder(path: Path) -> Path:
    """Make the folder, and any missing parent, for this user alone."""
    if not path.is_dir():
        private_folder(path.parent)
        with writing(path):
            path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_atomically(
    path: Path, text: str, *, mode: int = 0o600, keep_mode: bool = False, durable: bool = True
) -> None:
    """A reader sees the old text or the new. `durable` also holds that over a power cut.

    With `keep_mode`, `mode` is only for a new file. One that exists keeps its mode, owner,
    extended attributes and hard links, even where that takes a write that is not atomic.
    """
    target = Path(os.path.realpath(path))
    # The name is cut, since the target's may be as long as a name can be.
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")
    with writing(path):
        keeps = keep_mode and target.exists()
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with open(os.open(draft, flags, 0o600 if keeps else mode), "wb") as file:
                file.write(text.encode(errors="backslashreplace"))
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if keeps:
                replace_content(target, draft)
            else:
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def read_bytes(path: Path, *, limit: int = TEXT_LIMIT) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > limit:
        raise BadInput(f"{path} is over the limit of {limit / 2**20:g} MiB. Use a smaller file.")
    return data


def decode(data: bytes, source: object) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput(f"{source} is not UTF-8 text. Save it as UTF-8, then try again.") from error


def read_text(path: Path, *, limit: int = TEXT_LIMIT) -> str:
    """A file that a person may have saved. Line ends are left as they are."""
    return decode(read_bytes(path, limit=limit), path)


def existing_folder(path: str | os.PathLike[str] | None) -> str:
    """The real path of a folder, by default the present one."""
    try:
        folder = Path(path or ".").expanduser().resolve(strict=True)
        os.scandir(folder).close()
    except OSError as error:
        name = path or "the present folder"
        raise BadInput(f"Cannot work in {name}: {error.strerror}. Check the folder.") from error
    return str(folder)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock an open file unless someone holds it. Closing it, or dying, lets go."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def key_of(workspace: str | Path) -> str:
    """A short file name that stands for a workspace."""
    return path_digest(os.path.realpath(workspace))[:16]
