"""Running work on files beside the event loop."""

import asyncio
import contextlib
import fcntl
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ParamSpec, TypeVar

from linx.adapters.system.files import private_folder
from linx.domain.delivery.tree import TreeError

P = ParamSpec("P")
T = TypeVar("T")


async def to_the_end(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Work in a thread. Cancelling waits for it, so that no file changes after the call."""
    running = asyncio.ensure_future(asyncio.to_thread(work, *args, **kwargs))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise
    except OSError as error:
        raise TreeError(
            f"Cannot use {error.filename or 'a file'}: {error.strerror or error}. "
            "Put that right, then run the command again."
        ) from error


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Have the folder alone, among threads and among processes."""
    with (private_folder(folder) / "lock").open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
