"""Whole lines from a stream of bytes."""

import asyncio

from linx.ports.acp import MESSAGE_LIMIT, Disconnected

# Less than the limit, so that only a line that spans blocks can be over it.
_BLOCK = 2**20


class LineReader:
    def __init__(self, stream: asyncio.StreamReader) -> None:
        self._stream = stream
        self._unfinished = bytearray()

    async def read(self) -> list[str]:
        """The lines that have arrived; none at the end of the stream."""
        while block := await self._stream.read(_BLOCK):
            first_end = block.find(b"\n")
            if len(self._unfinished) + (len(block) if first_end < 0 else first_end) > MESSAGE_LIMIT:
                self._unfinished.clear()
                raise Disconnected(f"sent a message over the limit of {MESSAGE_LIMIT >> 20} MiB")
            if first_end >= 0:
                whole, _, rest = block.rpartition(b"\n")
                self._unfinished += whole
                return self._take(rest)
            self._unfinished += block
        return self._take(b"") if self._unfinished else []

    def _take(self, rest: bytes) -> list[str]:
        text, self._unfinished = self._unfinished.decode(errors="replace"), bytearray(rest)
        return text.split("\n")
