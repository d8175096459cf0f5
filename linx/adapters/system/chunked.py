"""Joining the chunks of an HTTP body that arrive together, before httpx parses them.

A model's server sends each token as a chunk of its own, and httpx spends more on a chunk than all
the rest of linx does. So the chunks in one read from the socket are made into one. httpx still
parses and checks the response: whatever is unusual or wrong reaches it untouched.
"""

import re
from typing import Any

import httpcore

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_CHUNKED = re.compile(rb"HTTP/1\.1 200 .*\ntransfer-encoding: *chunked\r\n", re.I | re.S)
_SIZE_LINE = re.compile(rb"([0-9a-fA-F]{1,8})\r\n")
_START_OF_SIZE_LINE = re.compile(rb"[0-9a-fA-F]{0,8}\r?")


class ChunkJoiner:
    """Rewrites the bytes of one response, to the same response in fewer chunks."""

    def __init__(self) -> None:
        # The head so far, or None once it has ended.
        self._head: bytes | None = b""
        self._is_joining = False
        # What is still to come of a chunk whose start was passed on, and of a size line what came.
        self._owed, self._held = 0, b""

    def feed(self, data: bytes) -> bytes:
        """Return what to pass on for these bytes. Only part of a size line is ever held back."""
        if self._head is not None:
            self._read_head(self._head, data)
        if not self._is_joining:
            return data
        rest_of_last, data = data[: self._owed], self._held + data[self._owed :]
        self._owed -= len(rest_of_last)
        return rest_of_last if self._owed else rest_of_last + self._joined(data)

    def _read_head(self, before: bytes, data: bytes) -> None:
        self._head = before + data
        if end := _END_OF_HEAD.search(self._head):
            self._is_joining = bool(_CHUNKED.match(self._head, 0, end.end()))
            self._head, self._owed = None, end.end() - len(before)

    def _joined(self, data: bytes) -> bytes:
        """Join the whole chunks at the start of `data`, and note where the next one begins."""
        bodies, position, size = [], 0, 0
        while (line := _SIZE_LINE.match(data, position)) and (size := int(line[1], 16)):
            end = line.end() + size
            if not data.startswith(b"\r\n", end):
                break
            bodies.append(data[line.end() : end])
            position = end + 2
        rest, self._held = data[position:], b""
        if line and size and end + 2 > len(data):
            self._owed = end + 2 - len(data)
        elif _START_OF_SIZE_LINE.fullmatch(rest):
            rest, self._held = b"", rest
        else:
            # The last chunk, one with an extension, or a fault.
            self._is_joining = False
        body = b"".join(bodies)
        return b"%x\r\n%b\r\n%b" % (len(body), body, rest) if body else rest


class JoiningBackend(httpcore.AnyIOBackend):
    """Opens httpx's usual connections, each with a ChunkJoiner."""

    async def connect_tcp(self, *args: Any, **options: Any) -> httpcore.AsyncNetworkStream:
        return _JoiningStream(await super().connect_tcp(*args, **options))


class _JoiningStream(httpcore.AsyncNetworkStream):
    def __init__(self, stream: httpcore.AsyncNetworkStream) -> None:
        self._stream, self._joiner = stream, ChunkJoiner()

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        while data := await self._stream.read(max_bytes, timeout):
            if joined := self._joiner.feed(data):
                return joined
        return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        # What follows a request is a new response.
        self._joiner = ChunkJoiner()
        await self._stream.write(buffer, timeout)

    async def start_tls(self, *args: Any, **options: Any) -> httpcore.AsyncNetworkStream:
        return _JoiningStream(await self._stream.start_tls(*args, **options))

    async def aclose(self) -> None:
        await self._stream.aclose()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
