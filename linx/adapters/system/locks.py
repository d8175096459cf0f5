"""The lock that allows one run at a time in a workspace, be it the loop's or Symphony's."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from linx.adapters.system.files import key_of, private_folder, try_lock, write_atomically, writing
from linx.domain.delivery.result import Holder
from linx.ports.loop_files import RunInProgress
from linx.protocols.codec import from_json, to_json

# `workspace_holder` takes the lock for an instant to see if it is free, which must not turn a
# run away.
_LOCK_TRIES = 10


@contextlib.contextmanager
def hold_workspace(folder: Path, workspace: str) -> Iterator[None]:
    """Lock a workspace, which is made if it is missing, or raise RunInProgress.

    The lock is on the directory itself. So it adds no file to the workspace, holds against a linx
    with another home, and ends when its process dies. A file in `folder` names the holder.
    """
    with writing(Path(workspace)):
        os.makedirs(workspace, exist_ok=True)
        lock = os.open(workspace, os.O_RDONLY)
    try:
        if not _lock_soon(lock):
            raise RunInProgress(workspace, workspace_holder(folder, workspace))
        record = private_folder(folder) / key_of(workspace)
        holder = Holder(pid=os.getpid(), since=datetime.now(UTC))
        write_atomically(record, json.dumps(to_json(holder)), durable=False)
        try:
            yield
        finally:
            record.unlink(missing_ok=True)
    finally:
        os.close(lock)


def workspace_holder(folder: Path, workspace: str) -> Holder | None:
    """Return the process of this home that has a workspace's lock, if one has."""
    try:
        holder = from_json(json.loads((folder / key_of(workspace)).read_bytes()), Holder)
        lock = os.open(workspace, os.O_RDONLY)
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return None
    try:
        # A process that was killed leaves its record behind.
        return None if try_lock(lock, shared=True) else holder
    finally:
        os.close(lock)


def _lock_soon(descriptor: int) -> bool:
    for attempt in range(_LOCK_TRIES):
        time.sleep(0.005 if attempt else 0)
        if try_lock(descriptor):
            return True
    return False
