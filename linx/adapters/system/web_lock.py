"""The sign that `linx web` is running: a lock that it holds, and that a crash lets go of."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from linx.adapters.system.files import lock, private_folder, try_lock, writing

_NAME = "web.lock"


@contextlib.contextmanager
def serving(linx_home: Path) -> Iterator[None]:
    """Hold the lock during the block. Several servers can hold it at once."""
    path = private_folder(linx_home) / _NAME
    with writing(path):
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        # This waits only for the instant in which `is_served` looks.
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def is_served(linx_home: Path) -> bool:
    """Return whether a `linx web` is running for this home."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context((linx_home / _NAME).open("rb"))
            folder = os.open(linx_home, os.O_RDONLY)
        except OSError:
            return False
        stack.callback(os.close, folder)
        stack.callback(file.close)
        # One looks at a time, or two that look at once would take each other for a server.
        lock(folder)
        return not try_lock(file.fileno())
