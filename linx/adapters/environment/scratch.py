"""Each open sandbox's own folder, which is locked while its linx lives.

It holds the sandbox's temp folder, its copies of settings, and what `protection` watches.
`state_dir` is the folder `sandbox` in linx's home.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from linx._util.ids import short_id
from linx.adapters.environment.protection import ProtectedPaths
from linx.adapters.system.files import lock, private_folder, remove_folder, try_lock, writing
from linx.domain.errors import StorageError


@contextlib.contextmanager
def scratch_folder(state_dir: Path, warn: Callable[[str], None]) -> Iterator[Path]:
    """Yield a new folder. At the end, sweep once more and remove it."""
    folder = private_folder(state_dir / "open")
    with contextlib.ExitStack() as stack:
        with writing(folder):
            # Locked under another name first, or another linx could take it for abandoned.
            temp_dir = tempfile.mkdtemp(prefix=".", dir=folder)
            descriptor = os.open(temp_dir, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            lock(descriptor)
            scratch = Path(temp_dir).rename(folder / short_id(12))
        stack.callback(_clear, scratch, warn)
        yield scratch


def protection_in(scratch: Path) -> ProtectedPaths:
    return ProtectedPaths(scratch / "watched.json", scratch.parents[1] / "quarantine")


def clear_abandoned(state_dir: Path, warn: Callable[[str], None]) -> None:
    """Do for the sandboxes of a killed linx what closing them would have done."""
    for scratch in (state_dir / "open").glob("[!.]*"):
        with contextlib.suppress(FileNotFoundError):
            descriptor = os.open(scratch, os.O_RDONLY)
            try:
                if try_lock(descriptor):
                    _clear(scratch, warn)
            except (StorageError, ValueError, TypeError) as error:
                warn(f"Cannot clear up after an earlier sandbox, which left {scratch}: {error}")
            finally:
                os.close(descriptor)


def _clear(scratch: Path, warn: Callable[[str], None]) -> None:
    for sentence in protection_in(scratch).sweep():
        warn(sentence)
    (scratch / "watched.json").unlink(missing_ok=True)
    try:
        with writing(scratch):
            remove_folder(scratch)
    except RecursionError:
        warn(f"A confined program nested folders too deeply in {scratch}. Remove it with `rm -rf`.")
