"""A Transport with no process behind it."""

import asyncio
from collections.abc import Sequence

from linx.adapters.acp.transports import LineReader
from linx.ports.acp import Disconnected


class MemoryTransport:
    """One of a `pair` of Transports that are joined in memory."""

    def __init__(self, incoming: asyncio.StreamReader, outgoing: asyncio.StreamReader) -> None:
        self._lines, self._incoming, self._outgoing = LineReader(incoming), incoming, outgoing
        self._other = self
        self._closed = False

    @classmethod
    def pair(cls) -> tuple["MemoryTransport", "MemoryTransport"]:
        there, back = asyncio.StreamReader(), asyncio.StreamReader()
        near, far = cls(back, there), cls(there, back)
        near._other, far._other = far, near
        return near, far

    async def receive(self) -> Sequence[str]:
        if lines := await self._lines.read():
            return lines
        raise Disconnected("hung up")

    def send(self, line: str) -> None:
        if not self._closed:
            self._outgoing.feed_data(line.encode() + b"\n")

    async def close(self) -> None:
        self._closed = self._other._closed = True
        self._incoming.feed_eof()
        self._outgoing.feed_eof()
