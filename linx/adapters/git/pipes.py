"""Frees a git that waits on a named pipe, such as a `.gitignore` that was made with `mkfifo`."""

import contextlib
import os
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

from linx._util.paths import OPENED_BY_GIT
from linx.domain.delivery.tree import TreeError

# Most snapshots have ended by then, and cost no walk of the folder.
_FIRST_POLL_SECONDS = 2


@contextlib.contextmanager
def refusing_pipes(folder: Path) -> Iterator[None]:
    """Raise TreeError after a block in which git waited on a pipe, as it would have for ever."""
    ended, pipes = threading.Event(), list[str]()

    def watch() -> None:
        pause = _FIRST_POLL_SECONDS
        while not ended.wait(pause):
            for parent, _, names in os.walk(folder):
                if ended.is_set():
                    return
                paths = (os.path.join(parent, name) for name in names if name in OPENED_BY_GIT)
                pipes.extend(filter(_release_reader, paths))
            pause = _FIRST_POLL_SECONDS if pipes else pause * 2

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    if pipes:
        raise TreeError(f"{pipes[0]} is a named pipe, on which git waits for ever. Delete it.")


def _release_reader(path: str) -> bool:
    """Give an end of file to whoever waits to read a pipe, and return whether anyone did."""
    with contextlib.suppress(OSError):
        if stat.S_ISFIFO(os.lstat(path).st_mode):
            # With no reader, this fails.
            os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
            return True
    return False
