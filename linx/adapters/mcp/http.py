"""MCP's two HTTP transports, each as a stream of lines for a Peer."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Mapping, Sequence
from typing import Any

import httpx

from linx._util import tasks
from linx._util.json_data import object_in
from linx.adapters.mcp.client import SessionExpired
from linx.adapters.model.endpoint import REDIRECTS, SseEvent, SseParser
from linx.adapters.model.errors import MalformedReply
from linx.adapters.system.http import BadNetworkSettings, client_for, root_cause
from linx.ports.acp import MESSAGE_LIMIT, Disconnected
from linx.protocols import mcp
from linx.protocols.jsonrpc import INTERNAL_ERROR, Json, as_text, at, line_of, parse

# The client limits each request itself, and an open stream may be silent for hours.
_TIMEOUT = httpx.Timeout(30, connect=10, read=None)
_EVENTS = "text/event-stream"
_SESSION = "Mcp-Session-Id"
_GOODBYE_SECONDS = 1
_FIRST_PAUSE, _MAX_PAUSE = 1, 60
_NETWORK_ERRORS = (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError)


class _HttpTransport:
    """What both transports share: requests to one server, and the queue of what it sent."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        try:
            self._url, self._headers = httpx.URL(url), httpx.Headers(dict(headers))
            self._client = client_for(url, timeout=_TIMEOUT)
        except (BadNetworkSettings, httpx.InvalidURL, ValueError) as error:
            raise Disconnected(f"cannot be reached: {error}") from error
        self._arrived: asyncio.Queue[str | Exception] = asyncio.Queue(64)
        self._tasks: set[asyncio.Task[None]] = set()
        # A notification is delivered before whatever follows it is sent.
        self._order = asyncio.Lock()
        self._closed = False

    async def receive(self) -> Sequence[str]:
        item = await self._arrived.get()
        if isinstance(item, Exception):
            raise item
        # Many servers end a document with a line break, which a line cannot have.
        return [item.strip()]

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            # The server ends an abandoned session by itself, so a failure here costs nothing.
            with contextlib.suppress(Disconnected, *_NETWORK_ERRORS):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self._flush_before_close()
        finally:
            await tasks.cancel_and_wait(self._tasks)
            await self._client.aclose()

    async def _flush_before_close(self) -> None:
        """Let the last notification, which may cancel a call, reach the server."""
        await asyncio.sleep(0)
        async with self._order:
            pass

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` in the background. Its failure ends the connection."""

        async def guarded() -> None:
            try:
                await work
            except MalformedReply:
                await self._arrived.put(_too_large())
            except _NETWORK_ERRORS as error:
                await self._arrived.put(Disconnected(f"cannot be reached: {root_cause(error)}"))
            except Exception as error:
                await self._arrived.put(error)

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: work.close())
        return task

    @contextlib.asynccontextmanager
    async def _request(
        self, method: str, url: httpx.URL, line: str | None = None
    ) -> AsyncIterator[httpx.Response]:
        headers = self._headers.copy()
        headers["Accept"] = _EVENTS if method == "GET" else f"application/json, {_EVENTS}"
        if line is not None:
            headers["Content-Type"] = "application/json"
        for _ in range(REDIRECTS):
            async with self._client.stream(method, url, content=line, headers=headers) as response:
                if not response.has_redirect_location:
                    yield response
                    return
                url = self._on_this_server(url.join(response.headers["location"]))
        raise Disconnected("redirects without end")

    def _on_this_server(self, url: httpx.URL) -> httpx.URL:
        """Return the URL, unless the headers would then go to a server that they are not for."""
        own = self._url
        if (url.scheme, url.host, url.port) != (own.scheme, own.host, own.port):
            raise Disconnected(f"points to {url.scheme}://{url.netloc.decode()}: correct its url")
        return url.copy_with(userinfo=own.userinfo)


class StreamableTransport(_HttpTransport):
    """Streamable HTTP. Each message is a POST, whose response holds the answer.

    What the server has to say between requests comes on a GET, if it offers one.
    """

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(url, headers)
        self._asking: dict[object, asyncio.Task[None]] = {}

    def send(self, line: str) -> None:
        if self._closed:
            return
        message = json.loads(line)
        if "method" in message and "id" in message:
            task = self._asking[message["id"]] = self._spawn(self._ask(line, message))
            task.add_done_callback(lambda _: self._asking.pop(message["id"]))
        else:
            self._spawn(self._notify(line, message))

    async def _notify(self, line: str, message: Json) -> None:
        async with self._order, self._request("POST", self._url, line) as response:
            self._check_session(response, message)
            if message.get("method") == "notifications/initialized":
                if not response.is_success:
                    raise Disconnected(await _refusal(response))
                self._spawn(self._listen())
        # A cancelled request gets no answer, so its stream would stay open for ever.
        cancelled = at(message, "params", "requestId")
        if message.get("method") == mcp.CANCELLED and cancelled in self._asking:
            self._asking[cancelled].cancel()

    async def _ask(self, line: str, message: Json) -> None:
        """Send a request, and pass on all that comes with its answer. One always comes."""
        async with self._order:
            is_first = message["method"] == "initialize"
        try:
            async with self._request("POST", self._url, line) as response:
                self._check_session(response, message)
                if is_first and _SESSION in response.headers:
                    self._headers[_SESSION] = response.headers[_SESSION]
                if not response.is_success:
                    problem = await _refusal(response)
                elif await self._pass_on_until_answer(response, message):
                    return
                else:
                    problem = "ended its response without an MCP answer"
        except (httpx.ReadError, httpx.RemoteProtocolError) as error:
            problem = f"broke off its response ({root_cause(error)})"
        if is_first:
            raise Disconnected(problem)
        error_reply = {"code": INTERNAL_ERROR, "message": f"it {problem}"}
        await self._arrived.put(line_of(id=message["id"], error=error_reply))

    async def _pass_on_until_answer(self, response: httpx.Response, request: Json) -> bool:
        async with contextlib.aclosing(_messages(response)) as messages:
            async for text in messages:
                # Read as the Peer will, or it would wait for an answer that it has skipped.
                reply = parse(text.strip()) or {}
                is_answer = reply.get("id") == request["id"] and "method" not in reply
                if is_answer and request["method"] == "initialize":
                    version = as_text(at(reply, "result", "protocolVersion"))
                    if version in mcp.VERSIONS:
                        self._headers["MCP-Protocol-Version"] = version
                await self._arrived.put(text)
                if is_answer:
                    return True
        return False

    async def _listen(self) -> None:
        """Keep the server's own stream open. Proxies close an idle one, so it is opened again."""
        pause = _FIRST_PAUSE
        while True:
            # A server that has really gone is noticed by the next request.
            with contextlib.suppress(httpx.TransportError):
                async with self._request("GET", self._url) as response:
                    if not (response.is_success and _is_stream(response)):
                        return
                    async with contextlib.aclosing(_messages(response)) as messages:
                        async for text in messages:
                            await self._arrived.put(text)
            await asyncio.sleep(pause)
            pause = min(pause * 2, _MAX_PAUSE)

    def _check_session(self, response: httpx.Response, sent: Json) -> None:
        if response.status_code == 404 and _SESSION in self._headers:
            raise SessionExpired(sent.get("method"))

    async def _flush_before_close(self) -> None:
        await super()._flush_before_close()
        if _SESSION in self._headers:
            async with self._request("DELETE", self._url):
                pass


class SseTransport(_HttpTransport):
    """The older transport. All answers come on one GET, which first says where to POST."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(url, headers)
        self._post_to, self._is_open = self._url, asyncio.Event()
        self._spawn(self._listen())

    def send(self, line: str) -> None:
        if not self._closed:
            self._spawn(self._post(line))

    async def _post(self, line: str) -> None:
        await self._is_open.wait()
        async with self._order, self._request("POST", self._post_to, line) as response:
            if not response.is_success:
                raise Disconnected(await _refusal(response))

    async def _listen(self) -> None:
        async with self._request("GET", self._url) as response:
            if not response.is_success:
                raise Disconnected(await _refusal(response))
            async with contextlib.aclosing(_events(response)) as events:
                async for kind, data in events:
                    if kind == "endpoint":
                        self._post_to = self._on_this_server(response.url.join(data.strip()))
                        self._is_open.set()
                    else:
                        await self._arrived.put(data)
        raise Disconnected("closed its stream of events")


def _is_stream(response: httpx.Response) -> bool:
    return _EVENTS in response.headers.get("content-type", "").lower()


async def _events(response: httpx.Response) -> AsyncGenerator[SseEvent, None]:
    parser = SseParser(MESSAGE_LIMIT)
    async for chunk in response.aiter_bytes():
        for event in parser.feed(chunk):
            yield event
    for event in parser.finish():
        yield event


async def _messages(response: httpx.Response) -> AsyncGenerator[str, None]:
    """Yield the messages in a response, which is a stream of events or one JSON document."""
    if _is_stream(response):
        async with contextlib.aclosing(_events(response)) as events:
            async for _, data in events:
                yield data
        return
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MESSAGE_LIMIT:
            raise _too_large()
    yield body.decode("utf-8-sig", "replace")


def _too_large() -> Disconnected:
    return Disconnected(f"sent a message over the limit of {MESSAGE_LIMIT >> 20} MiB")


async def _refusal(response: httpx.Response) -> str:
    """Describe an error status, with the server's own words and the likely remedy."""
    status, said = response.status_code, ""
    if "html" not in response.headers.get("content-type", ""):
        start = await anext(response.aiter_bytes(), b"")
        said = as_text(at(object_in(start), "error", "message")) or start.decode(errors="replace")
    advice = ""
    if status in (401, 403):
        advice = ". Put a token in its `headers`: linx does not sign in with OAuth"
    elif status in (404, 405):
        advice = ". Check its `url`, and whether its `transport` is http or sse"
    return f"answered HTTP {status}{advice}" + (f" ({' '.join(said.split())})" if said else "")
