"""Reading a streamed body: ahead of its consumer, and as server-sent events."""

import asyncio
import codecs
from collections.abc import AsyncIterator
from typing import Self

EVENT_LIMIT = 16 * 2**20

# The event's type, empty by default, and its data.
SseEvent = tuple[str, str]


class EventTooLong(ValueError):
    pass


class SseParser:
    def __init__(self, limit: int = EVENT_LIMIT) -> None:
        self._limit = limit
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._after_cr = False
        self._line: list[str] = []
        self._line_size = 0
        self._type = ""
        self._data: list[str] = []
        self._data_size = 0

    def feed(self, chunk: bytes) -> list[SseEvent]:
        """Return the events that this chunk completes. Raise EventTooLong past the limit."""
        events = self._events(self._lines(self._decoder.decode(chunk)))
        if self._line_size + self._data_size > self._limit:
            raise EventTooLong
        return events

    def finish(self) -> list[SseEvent]:
        """Return the event that was never closed. A browser drops it, but gateways end so."""
        return self.feed(b"\n\n")

    def _lines(self, text: str) -> list[str]:
        if not text:
            return []
        if self._after_cr:
            text = text.removeprefix("\n")
        self._after_cr = text.endswith("\r")
        # Not splitlines(): that also splits at U+2028, which JSON allows inside a string.
        *lines, rest = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if lines:
            lines[0] = "".join([*self._line, lines[0]])
            self._line, self._line_size = [], 0
        self._line.append(rest)
        self._line_size += len(rest)
        return lines

    def _events(self, lines: list[str]) -> list[SseEvent]:
        events = []
        for line in lines:
            if line:
                field, _, value = line.partition(":")
                if field == "data":
                    self._data.append(value.removeprefix(" "))
                    self._data_size += len(value) + 1
                elif field == "event":
                    self._type = value.removeprefix(" ")
                elif field == '{"error"':
                    # No event by the standard, but skipping it would pass a failure for a reply.
                    self._type, self._data = "error", [*self._data, line]
                continue
            if self._data:
                events.append((self._type, "\n".join(self._data)))
            self._type, self._data, self._data_size = "", [], 0
        return events


_AHEAD = 512


class ChunkBatcher:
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
