"""Giving a user's file new content while it keeps its links, owner, mode and attributes."""

import errno
import os
import stat
import sys
from pathlib import Path


def replace_content(target: Path, draft: Path, *, keep_links: bool = True) -> None:
    """Give the file `target` the content of `draft`, a new file beside it, and remove the draft.

    A rename is atomic, so that is used where the draft can be made to look like the target. A file
    with hard links, with an owner that we may not give to the draft, or that is a mount point is
    overwritten in place.
    """
    is_alike = _copy_metadata(target, draft)
    is_linked = keep_links and target.stat().st_nlink > 1
    if (is_linked or not is_alike) and os.access(target, os.W_OK):
        return _overwrite(target, draft)
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        _overwrite(target, draft)
    return None


def _copy_metadata(source: Path, draft: Path) -> bool:
    """Copy the owner, group, extended attributes (ACLs among them) and mode. True if all went."""
    wanted, found = source.stat(), draft.stat()
    try:
        if (found.st_uid, found.st_gid) != (wanted.st_uid, wanted.st_gid):
            os.chown(draft, wanted.st_uid, wanted.st_gid)
        _copy_attributes(source, draft)
    except OSError:
        return False
    finally:
        # Last, since a change of owner clears the set-id bits.
        draft.chmod(stat.S_IMODE(wanted.st_mode))
    return True


if sys.platform == "linux":

    def _copy_attributes(source: Path, draft: Path) -> None:
        wanted, found = _attributes(source), _attributes(draft)
        for name in found.keys() - wanted.keys():
            os.removexattr(draft, name)
        for name, value in wanted.items() - found.items():
            os.setxattr(draft, name, value)

    def _attributes(file: Path) -> dict[str, bytes]:
        try:
            return {name: os.getxattr(file, name) for name in os.listxattr(file)}
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            return {}

else:

    def _copy_attributes(source: Path, draft: Path) -> None:
        # Python has no calls for attributes on macOS. The flags are COPYFILE_ACL | COPYFILE_XATTR.
        import ctypes

        copyfile = getattr(ctypes.CDLL(None), "copyfile", None)
        if copyfile and copyfile(os.fsencode(source), os.fsencode(draft), None, 1 | 4):
            raise OSError("the extended attributes were not copied")


def _overwrite(target: Path, draft: Path) -> None:
    """Copy the draft into the target, and put the old content back if that fails.

    The draft stays until the end, so one whole version is on the disk even after a crash.
    """
    old = target.read_bytes()
    # Never truncated first: the blocks that the file has are what a full disk lets us restore.
    descriptor = os.open(target, os.O_WRONLY)
    try:
        _fill(descriptor, draft.read_bytes())
    except OSError as error:
        try:
            _fill(descriptor, old)
        except OSError:
            kept = draft.replace(target.with_name(f"{target.name}.{os.urandom(4).hex()}.new"))
            cause = f"{error.strerror}. It is half written, and its new content is in {kept}"
            raise OSError(error.errno, cause) from error
        raise
    finally:
        os.close(descriptor)
    draft.unlink()


def _fill(descriptor: int, content: bytes) -> None:
    written = 0
    while written < len(content):
        written += os.pwrite(descriptor, memoryview(content)[written:], written)
    os.ftruncate(descriptor, written)
    os.fsync(descriptor)
