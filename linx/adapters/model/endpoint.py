"""The HTTP connections to one model server, and the streams of events that come over them."""

import asyncio
import codecs
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, Self

import httpx

from linx._util.json_data import from_json_text
from linx.adapters.model.errors import ApiError, FailureWording, MalformedReply
from linx.adapters.system.http import BadNetworkSettings, client_for, load_certificates, root_cause
from linx.domain.errors import AgentFailure, FailureClass

EVENT_LIMIT = 16 * 2**20

# The event's type, empty by default, and its data.
SseEvent = tuple[str, str]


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
        """Return the events that this chunk completes. Raise MalformedReply past the limit."""
        events = self._events(self._lines(self._decoder.decode(chunk)))
        if self._line_size + self._data_size > self._limit:
            raise self._too_large()
        return events

    def finish(self) -> list[SseEvent]:
        """Return the event that was never closed. A browser drops it, but gateways end so."""
        return self.feed(b"\n\n")

    def _too_large(self) -> MalformedReply:
        return MalformedReply(f"an event of over {self._limit // 2**20} MiB")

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
                    self._type = "error"
                    self._data.append(line)
                    self._data_size += len(line) + 1
                continue
            if self._data_size > self._limit:
                raise self._too_large()
            if self._data:
                events.append((self._type, "\n".join(self._data)))
            self._type, self._data, self._data_size = "", [], 0
        return events


_MAX_BUFFERED_CHUNKS = 512


class ChunkBatcher:
    """Hands on all the chunks that have arrived at once.

    A server sends a chunk for each token, and passing each on alone costs more than parsing it.
    """

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks
        self._arrived: list[bytes] = []
        self._has_chunks, self._has_room = asyncio.Event(), asyncio.Event()

    async def __aenter__(self) -> Self:
        self._reader = asyncio.create_task(self._read())
        self._reader.add_done_callback(lambda _: self._has_chunks.set())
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
            self._has_chunks.clear()
            await self._has_chunks.wait()
        batch, self._arrived = b"".join(self._arrived), []
        self._has_room.set()
        return batch

    async def _read(self) -> None:
        async for chunk in self._chunks:
            self._arrived.append(chunk)
            self._has_chunks.set()
            if len(self._arrived) >= _MAX_BUFFERED_CHUNKS:
                self._has_room.clear()
                await self._has_room.wait()


REDIRECTS = 5
# Seconds for a short answer: a listing, or the body of an error.
ANSWER_TIMEOUT = 15
# A model may think in silence for many minutes, and a Session notices a stall long before this.
SILENCE_TIMEOUT = 3600
_TIMEOUT = httpx.Timeout(120, connect=10, read=SILENCE_TIMEOUT)
_STALE_SECONDS = 5
_ERROR_LIMIT = 64 * 2**10


class Endpoint:
    """Sends requests over kept connections. An error status raises ApiError."""

    def __init__(
        self, server: FailureWording, headers: Mapping[str, str], auth: httpx.Auth | None = None
    ) -> None:
        self._server, self._headers, self._auth = server, dict(headers), auth
        self._client: httpx.AsyncClient | None = None
        self._has_answered = self._has_kept_connection = False

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose()

    async def get(self, url: str) -> Any:
        """Return the JSON at a URL, or None if it is something else."""
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT), self.send(url, None) as response:
                return from_json_text(await _read(response, EVENT_LIMIT))
        except TimeoutError as error:
            raise self._server.unreachable(error, is_transient=False) from error

    @asynccontextmanager
    async def send(self, url: str, body: bytes | None) -> AsyncIterator[httpx.Response]:
        """POST the body, or GET without one, and yield the response before it is read."""
        try:
            address = httpx.URL(url)
            # httpx's own redirects would turn a POST into a GET.
            for _ in range(REDIRECTS):
                async with aclosing(await self._response(address, body)) as response:
                    if response.is_success:
                        yield response
                        return
                    if not response.has_redirect_location:
                        raise await _error_in(response)
                    address = self._redirected(address, response.headers["location"])
        except BadNetworkSettings as error:
            raise AgentFailure(str(error), FailureClass.ENVIRONMENT) from error
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            raise self._server.unreachable(error, is_transient=self._is_transient(error)) from error
        raise self._server.not_an_api("endless redirects")

    async def _response(self, url: httpx.URL, body: bytes | None) -> httpx.Response:
        if self._client is None and url.scheme == "https":
            await load_certificates()
        self._client = self._client or client_for(str(url), timeout=_TIMEOUT, auth=self._auth)
        client, method = self._client, "GET" if body is None else "POST"
        headers = self._headers | ({} if body is None else {"Content-Type": "application/json"})
        request = client.build_request(method, url, content=body, headers=headers)
        may_be_stale, self._has_kept_connection = self._has_kept_connection, False
        started = time.monotonic()
        try:
            response = await client.send(request, stream=True)
        except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
            # The server may have closed a kept connection just as it was taken up again. A later
            # failure is a real one, which the caller retries with a notice.
            if not may_be_stale or time.monotonic() > started + _STALE_SECONDS:
                raise
            response = await client.send(request, stream=True)
        self._has_answered = self._has_kept_connection = True
        return response

    def _redirected(self, url: httpx.URL, location: str) -> httpx.URL:
        """Return a redirect's target. The key goes only to the server that it was given for."""
        target = url.join(location)
        same_place = (target.scheme, target.port) in ((url.scheme, url.port), ("https", None))
        if target.host != url.host or not same_place:
            raise self._server.not_an_api(f"a redirect to {target.copy_with(query=None)}")
        return target

    def _is_transient(self, error: Exception) -> bool:
        """Return whether the error is a network fault that is worth a retry.

        A wrong address, or a server that was never started, is not.
        """
        if not isinstance(error, httpx.TransportError):
            return False
        cause = root_cause(error).lower()
        wrong_place = isinstance(error, httpx.ProxyError) or any(
            words in cause for words in ("refused", "ssl", "certificate")
        )
        return self._has_answered or not wrong_place


async def _error_in(response: httpx.Response) -> ApiError:
    text = ""
    # The status alone still says much.
    with suppress(TimeoutError, httpx.TransportError):
        async with asyncio.timeout(ANSWER_TIMEOUT):
            text = await _read(response, _ERROR_LIMIT)
    return ApiError.from_body(text, response.status_code, response.headers)


async def _read(response: httpx.Response, limit: int) -> str:
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > limit:
            break
    return data.decode("utf-8-sig", "replace")
