"""One run of Tasks at a time in a workspace, be it the loop's or Symphony's."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from linx.adapters.files import private_folder, writing
from linx.domain.errors import LinxError


@contextlib.contextmanager
def hold_workspace(folder: Path, workspace: str) -> Iterator[None]:
    """The death of the process lets go too."""
    path = private_folder(folder) / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:32]
    with writing(path):
        lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LinxError(
                f"The loop or Symphony is already at work in {workspace}. "
                "Wait for that run, or stop it."
            ) from None
        yield
    finally:
        os.close(lock)
