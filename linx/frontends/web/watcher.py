"""The one task that looks for changes, however many pages are open."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Hashable, Mapping

import attrs

POLL_SECONDS = 0.1

Stamp = Callable[[], Awaitable[object]]


@attrs.frozen
class WatchedState:
    """Something that a page shows: how to tell its state, and the state that the page has seen.

    One that is `stored` can change only with the store, and is not looked at otherwise.
    """

    stamp: Stamp
    seen: object
    stored: bool = False


class ChangeWatcher:
    """Polls each stamp that any page follows, once for all of them. With no page it rests."""

    def __init__(self, revision: Stamp) -> None:
        self._revision = revision
        self._waiting: dict[asyncio.Future[None], Mapping[Hashable, WatchedState]] = {}
        self._wake = asyncio.Event()
        # The store's revision when the stored stamps were last read. None has them read again.
        self._read_at: object = None

    async def changed(self, followed: Mapping[Hashable, WatchedState]) -> None:
        """Wait until one of the stamps differs from what was seen."""
        future = asyncio.get_running_loop().create_future()
        self._waiting[future], self._read_at = followed, None
        self._wake.set()
        try:
            await future
        finally:
            del self._waiting[future]

    def poll_now(self) -> None:
        """Poll without waiting for the next round, as after an action on a page."""
        self._wake.set()

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS if self._waiting else None):
                    await self._wake.wait()
            self._wake.clear()
            await self._poll()

    async def _poll(self) -> None:
        revision = await _value_of(self._revision)
        store_changed, self._read_at = revision != self._read_at, revision
        values: dict[Hashable, object] = {}
        for future, followed in list(self._waiting.items()):
            for key, each in followed.items():
                if each.stored and not store_changed:
                    continue
                if key not in values:
                    values[key] = await _value_of(each.stamp)
                if values[key] != each.seen and not future.done():
                    future.set_result(None)


async def _value_of(stamp: Stamp) -> object:
    """Return a stamp's value. A failure counts as a change: the page then meets it and says so."""
    try:
        return await stamp()
    except Exception as error:
        return error
