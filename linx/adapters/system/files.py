"""Reading files within a limit, and replacing them without loss."""

import contextlib
import errno
import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from linx._util.paths import expand_home, git_root, path_digest, up_to
from linx.domain.errors import BadInput, StorageError

TEXT_LIMIT = 20 * 2**20
# The system's own `find` first: the user's PATH may begin with a folder that an agent can write.
FIND_ENV = {"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"}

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
        # The error of `copytree` has no errno, only the text of each file's error.
        named = (number for number in _REMEDIES if f"[Errno {number}]" in str(error))
        number = error.errno or next(named, 0)
        cause = error.strerror or (os.strerror(number) if number else error)
        remedy = _REMEDIES.get(number, "Make that a place you can write to, then retry.")
        raise StorageError(f"Cannot write {path}: {cause}. {remedy}") from error


def private_folder(path: Path) -> Path:
    """Make the folder, and any missing parent, for this user alone."""
    if not path.is_dir():
        private_folder(path.parent)
        with writing(path):
            path.mkdir(mode=0o700, exist_ok=True)
    return path


def remove_folder(folder: Path) -> None:
    """Remove a folder, even one that a tool made read-only, as Go does with its modules."""
    if not folder.exists():
        return
    if not folder.is_symlink() and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink() and not os.access(inner, os.R_OK | os.W_OK | os.X_OK):
                inner.chmod(0o700)
    shutil.rmtree(folder)


def remove(path: Path) -> None:
    """Remove a folder, a file or a link, if it is there. No link is followed."""
    if path.is_dir() and not path.is_symlink():
        remove_folder(path)
    else:
        path.unlink(missing_ok=True)


def write_atomically(
    path: Path, text: str, *, mode: int = 0o600, keep_mode: bool = False, durable: bool = True
) -> None:
    """Replace a file so that a reader sees the old text or the new, never a part.

    `durable` also holds that over a power cut. With `keep_mode`, `mode` is only for a new file.
    One that exists keeps its mode, owner, extended attributes and hard links, even where that
    takes a write that is not atomic.
    """
    target = Path(os.path.realpath(path))
    # The name is cut, since the target's may be as long as a name can be.
    temp_file = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")
    with writing(path):
        keeps = keep_mode and target.exists()
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with open(os.open(temp_file, flags, 0o600 if keeps else mode), "wb") as file:
                file.write(text.encode(errors="backslashreplace"))
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if keeps:
                replace_content(target, temp_file)
            else:
                temp_file.replace(target)
        finally:
            temp_file.unlink(missing_ok=True)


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
    """Read a UTF-8 file that a person may have saved, without its BOM. Line ends are kept."""
    return decode(read_bytes(path, limit=limit), path)


def existing_folder(path: str | os.PathLike[str] | None) -> str:
    """Return the real path of a folder, by default the present one."""
    try:
        folder = Path(path or ".").expanduser().resolve(strict=True)
        os.scandir(folder).close()
    except OSError as error:
        name = path or "the present folder"
        raise BadInput(f"Cannot work in {name}: {error.strerror}. Check the folder.") from error
    return str(folder)


def is_under_git(folder: str) -> bool:
    """Return whether the folder, or one above it, has a `.git`. No program is run."""
    return git_root(Path(folder)) is not None


def create_file(folder: str, name: str | os.PathLike[str], text: str) -> str:
    """Write a new file for this user alone, and return its path. `name` starts at `folder`."""
    if "\0" in os.fspath(name):
        raise BadInput("A file's name cannot hold a NUL character. Give another name.")
    path = Path(folder, os.path.expanduser(name))
    if os.path.lexists(path):
        raise BadInput(f"{path} exists, and is not overwritten. Give another name.")
    with writing(path):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with open(descriptor, "wb") as file:
                file.write(text.encode(errors="backslashreplace"))
        except OSError:
            path.unlink()
            raise
    return str(path)


def create_settings_if_absent(path: str | Path, text: str = "") -> None:
    """Create a file of settings with this text, or an empty one that its reader accepts."""
    with contextlib.suppress(FileExistsError), open(path, "x", encoding="utf-8") as file:
        file.write(text or ("{}\n" if os.fspath(path).endswith(".json") else ""))


def nearest_in_repo(folder: str, name: str) -> Path | None:
    """Return the file of this name in the folder, or else in the nearest one above in its repo."""
    files = (each / name for each in up_to(Path(folder), git_root(Path(folder))))
    return next(filter(os.path.isfile, files), None)


def files_named_by(command: Iterable[str], home: str) -> tuple[str, ...]:
    """Return the files that a command names by a full path, also as `--option=PATH`.

    A sandbox shows these. So no folder counts, as it could be the whole home.
    """
    words = (part for word in command for part in (word, word.partition("=")[2]))
    paths = (os.path.normpath(expand_home(word, home)) for word in words)
    return tuple(path for path in paths if os.path.isabs(path) and os.path.isfile(path))


def lock(descriptor: int) -> None:
    """Lock an open file, waiting for whoever holds it. Closing it, or dying, lets go."""
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock an open file unless someone holds it. Closing it, or dying, lets go."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def key_of(workspace: str | Path) -> str:
    """Return a short file name that stands for a workspace's path."""
    return path_digest(os.path.realpath(workspace))[:16]


def replace_content(target: Path, temp_file: Path, *, keep_links: bool = True) -> None:
    """Give the file `target` the content of `temp_file`, a new file beside it, and remove that.

    A rename is atomic, so that is used where the temp file can be made to look like the target. A
    file with hard links, with an owner that we may not give to the temp file, or that is a mount
    point is overwritten in place.
    """
    is_alike = _copy_metadata(target, temp_file)
    is_linked = keep_links and target.stat().st_nlink > 1
    if (is_linked or not is_alike) and os.access(target, os.W_OK):
        return _overwrite(target, temp_file)
    try:
        temp_file.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        _overwrite(target, temp_file)
    return None


def _copy_metadata(source: Path, temp_file: Path) -> bool:
    """Copy the owner, group, extended attributes (ACLs among them) and mode. True if all went."""
    wanted, found = source.stat(), temp_file.stat()
    try:
        if (found.st_uid, found.st_gid) != (wanted.st_uid, wanted.st_gid):
            os.chown(temp_file, wanted.st_uid, wanted.st_gid)
        _copy_attributes(source, temp_file)
    except OSError:
        return False
    finally:
        # Last, since a change of owner clears the set-id bits.
        temp_file.chmod(stat.S_IMODE(wanted.st_mode))
    return True


if sys.platform == "linux":

    def _copy_attributes(source: Path, temp_file: Path) -> None:
        wanted, found = _attributes(source), _attributes(temp_file)
        for name in found.keys() - wanted.keys():
            os.removexattr(temp_file, name)
        for name, value in wanted.items() - found.items():
            os.setxattr(temp_file, name, value)

    def _attributes(file: Path) -> dict[str, bytes]:
        try:
            return {name: os.getxattr(file, name) for name in os.listxattr(file)}
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            return {}

else:

    def _copy_attributes(source: Path, temp_file: Path) -> None:
        # Python has no calls for attributes on macOS. The flags are COPYFILE_ACL | COPYFILE_XATTR.
        import ctypes

        copyfile = getattr(ctypes.CDLL(None), "copyfile", None)
        if copyfile and copyfile(os.fsencode(source), os.fsencode(temp_file), None, 1 | 4):
            raise OSError("the extended attributes were not copied")


def _overwrite(target: Path, temp_file: Path) -> None:
    """Copy the temp file into the target, and put the old content back if that fails.

    The temp file stays until the end, so one whole version is on the disk even after a crash.
    """
    old = target.read_bytes()
    # Never truncated first: the blocks that the file has are what a full disk lets us restore.
    descriptor = os.open(target, os.O_WRONLY)
    try:
        _fill(descriptor, temp_file.read_bytes())
    except OSError as error:
        try:
            _fill(descriptor, old)
        except OSError:
            kept = temp_file.replace(target.with_name(f"{target.name}.{os.urandom(4).hex()}.new"))
            cause = f"{error.strerror}. It is half written, and its new content is in {kept}"
            raise OSError(error.errno, cause) from error
        raise
    finally:
        os.close(descriptor)
    temp_file.unlink()


def _fill(descriptor: int, content: bytes) -> None:
    written = 0
    while written < len(content):
        written += os.pwrite(descriptor, memoryview(content)[written:], written)
    os.ftruncate(descriptor, written)
    os.fsync(descriptor)
