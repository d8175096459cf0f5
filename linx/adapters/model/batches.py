"""Reading a body ahead, so that all that has arrived is handled in one go."""

import asyncio
from collections.abc import AsyncIterator
from typing import Self

_AHEAD = 512


class Batches:
    """Hands on all the chunks that have arrived at once.

    A server sends a chunk for each token, and passing each on alone costs more than parsing it.
    """

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks
        self._arrived: list[bytes] = []
        self._news, self._room = asyncio.Event(), asyncio.Event()

    async def __aenter__(self) -> Self:
        self._reader = asyncio.create_task(self._read())
        self._reader.add_done_callback(lambda _: self._news.set())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._reader.cancel()
        # A failure after the last batch that was asked for is no failure of the reply.
        await asyncio.gather(self._reader, return_exceptions=True)

    async def next(self) -> bytes | None:
        """Return the next batch, or None at the end. A failure comes after all that arrived."""
        while not self._arrived:
            if self._reader.done():
                return self._reader.result()
            self._news.clear()
            await self._news.wait()
        batch, self._arrived = b"".join(self._arrived), []
        self._room.set()
        return batch

    async def _read(self) -> None:
        async for chunk in self._chunks:
            self._arrived.append(chunk)
            self._news.set()
            if len(self._arrived) >= _AHEAD:
                self._room.clear()
                await self._room.wait()
