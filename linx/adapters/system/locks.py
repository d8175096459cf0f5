"""One run of Tasks at a time in a workspace, be it the loop's or Symphony's."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from linx.adapters.system.files import key_of, private_folder, try_lock, writing
from linx.domain.errors import LinxError


@contextlib.contextmanager
def hold_workspace(folder: Path, workspace: str) -> Iterator[None]:
    """The death of the process lets go too."""
    path = private_folder(folder) / key_of(workspace)
    with writing(path):
        lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if not try_lock(lock):
            raise LinxError(
                f"The loop or Symphony is already at work in {workspace}. "
                "Wait for that run, or stop it."
            )
        yield
    finally:
        os.close(lock)
