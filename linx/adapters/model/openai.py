"""Any server that speaks OpenAI's Chat Completions API."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import httpx

from linx.adapters.http import BadNetworkSettings, client_for
from linx.adapters.model.batches import Batches
from linx.adapters.model.refusals import Server
from linx.adapters.model.reply import BrokeOff, Garbled, Refused, Reply
from linx.adapters.model.request import ASKS_FOR_USAGE, Bodies
from linx.adapters.model.sse import EVENT_LIMIT
from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.events import NoteLevel, SessionNote
from linx.domain.masking import Secrets
from linx.domain.providers import BASE_URLS, Connection
from linx.ports.clock import Clock
from linx.ports.model import ModelInfo, ModelRequest, Piece

# Seconds before each retry, where the server names none.
BACKOFF = (0.5, 1.5, 3.0)
LONGEST_WAIT = 60
REDIRECTS = 5
LISTING_TIMEOUT = 15
# How long the usage may take to follow a finished reply, on a connection that stays open.
USAGE_GRACE = 2
# No read time-out: a model may think for many minutes, and the Session watches for a stall.
_TIMEOUT = httpx.Timeout(None, connect=10)
_ERROR_LIMIT = 64 * 2**10


class _NoStreamOptions(Exception):
    pass


class OpenAiRuntime:
    """`name` is what errors call the server. With `auth`, a refusal asks for `linx login`."""

    def __init__(
        self,
        base_url: str,
        *,
        name: str,
        clock: Clock,
        secrets: Secrets,
        auth: httpx.Auth | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        connect = f"linx ai connect {name}"
        self._server = Server(
            name=name,
            url=base_url.rstrip("/"),
            sign_in="linx login" if auth else f"{connect} --api-key-stdin",
            readdress="Connect a provider with `linx ai connect`, and pass --model PROVIDER/ID."
            if auth
            else f"Correct it with `{connect} --base-url URL`; most end in /v1.",
            secrets=secrets,
        )
        self._clock, self._auth = clock, auth
        self._headers = dict(headers or {})
        self._ask_for_usage = True
        self._bodies = Bodies()
        # By scheme, as a redirect may lead from http to https.
        self._clients: dict[str, httpx.AsyncClient] = {}
        self._has_answered = False

    async def close(self) -> None:
        """End the connections that are kept, so that a tool's next step needs no handshake."""
        while self._clients:
            await self._clients.popitem()[1].aclose()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Piece, None]:
        backoff = list(BACKOFF)
        while True:
            began = False
            try:
                async with aclosing(self._attempt(request)) as pieces:
                    async for piece in pieces:
                        began = True
                        yield piece
                return
            except _NoStreamOptions:
                self._ask_for_usage = False
            except AgentFailure as failure:
                passing = failure.failure_class in (FailureClass.RATE_LIMIT, FailureClass.SERVER)
                if began or not passing or not backoff:
                    raise
                wait = backoff.pop(0)
                if failure.resets_at:
                    wait = max((failure.resets_at - self._clock.now()).total_seconds(), 0)
                if wait > LONGEST_WAIT:
                    raise
                note = f"{self._server.name} is busy. Trying again in {round(wait, 1):g} s."
                yield SessionNote(note, NoteLevel.WARNING)
                await self._clock.sleep(wait)

    async def models(self) -> Sequence[ModelInfo]:
        try:
            async with asyncio.timeout(LISTING_TIMEOUT), self._send("/models", None) as response:
                text = await _read(response, EVENT_LIMIT)
        except TimeoutError as error:
            raise self._server.unreachable(error) from error
        try:
            listing = json.loads(text)
            if isinstance(listing, dict) and listing.get("error"):
                raise self._server.refused(listing, self._clock.now())
            rows = listing if isinstance(listing, list) else listing["data"] or []
            return [_model_info(row) for row in rows if isinstance(row, str) or row.get("id")]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise self._server.not_an_api("something that is no list of models") from error

    async def _attempt(self, request: ModelRequest) -> AsyncGenerator[Piece, None]:
        body = self._bodies.of(request, ask_for_usage=self._ask_for_usage)
        async with (
            self._send("/chat/completions", body) as response,
            Batches(response.aiter_bytes()) as chunks,
        ):
            content_type = response.headers.get("content-type", "")
            reply = Reply(labelled_as_stream="event-stream" in content_type)
            began = False
            try:
                while not reply.closed and (chunk := await _next(chunks, reply)) is not None:
                    reply.feed(chunk)
                    for piece in reply.take():
                        began = True
                        yield piece
                finished = reply.finish()
            except (Refused, Garbled, BrokeOff) as error:
                for piece in reply.take():
                    began = True
                    yield piece
                raise self._failure(error, began=began) from error
        for piece in reply.take():
            yield piece
        yield finished

    def _failure(self, error: Exception, *, began: bool) -> AgentFailure:
        if isinstance(error, Refused):
            failure = self._server.refused(error.body, self._clock.now())
            # Once there is text, a shorter request is no remedy: it would say it all again.
            plain = AgentFailure(str(failure), failure.failure_class, resets_at=failure.resets_at)
            return plain if began else failure
        if isinstance(error, BrokeOff):
            return self._server.broke_off()
        if began:
            return self._server.broke_off(f"it sent {error}")
        return self._server.not_an_api(str(error))

    @asynccontextmanager
    async def _send(self, path: str, body: bytes | None) -> AsyncIterator[httpx.Response]:
        """A successful response. httpx's own redirects would turn a POST into a GET."""
        try:
            url = httpx.URL(self._server.url + path)
            for _ in range(REDIRECTS):
                async with aclosing(await self._response(url, body)) as response:
                    if not response.has_redirect_location:
                        await self._check(response, body)
                        yield response
                        return
                    url = self._redirected(url, response.headers["location"])
        except BadNetworkSettings as error:
            raise AgentFailure(str(error), FailureClass.ENVIRONMENT) from error
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            raise self._server.unreachable(error) from error
        raise self._server.not_an_api("endless redirects")

    async def _response(self, url: httpx.URL, body: bytes | None) -> httpx.Response:
        if url.scheme not in self._clients:
            self._clients[url.scheme] = client_for(str(url), timeout=_TIMEOUT, auth=self._auth)
        client, method = self._clients[url.scheme], "GET" if body is None else "POST"
        headers = self._headers | ({} if body is None else {"Content-Type": "application/json"})
        request = client.build_request(method, url, content=body, headers=headers)
        if self._has_answered:
            # The server may have dropped a kept connection just as it was taken up again.
            with suppress(httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                return await client.send(request, stream=True)
        response = await client.send(request, stream=True)
        self._has_answered = True
        return response

    def _redirected(self, url: httpx.URL, location: str) -> httpx.URL:
        """The key goes only to the server that it was given for."""
        target = url.join(location)
        same_place = (target.scheme, target.port) in ((url.scheme, url.port), ("https", None))
        if target.host != url.host or not same_place:
            raise self._server.not_an_api(f"a redirect to {target.copy_with(query=None)}")
        return target

    async def _check(self, response: httpx.Response, body: bytes | None) -> None:
        if response.is_success:
            return
        status, text = response.status_code, await _read(response, _ERROR_LIMIT)
        about_usage = "stream_options" in text or "include_usage" in text
        if about_usage and status in (400, 422) and ASKS_FOR_USAGE in (body or b""):
            raise _NoStreamOptions
        retry_after = response.headers.get("retry-after", "")
        raise self._server.refused(text, self._clock.now(), status=status, retry_after=retry_after)


def provider_runtime(connection: Connection, clock: Clock, secrets: Secrets) -> OpenAiRuntime:
    url, key = connection.base_url, connection.api_key
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    # Google serves this API one level down, and Anthropic lists its models only to its own headers.
    if url == BASE_URLS["google"]:
        url += "/openai"
    elif url == BASE_URLS["anthropic"]:
        headers |= {"x-api-key": key, "anthropic-version": "2023-06-01"}
    return OpenAiRuntime(
        url, name=connection.provider, clock=clock, secrets=secrets, headers=headers
    )


async def _next(chunks: Batches, reply: Reply) -> bytes | None:
    try:
        if not reply.complete:
            return await chunks.next()
        async with asyncio.timeout(USAGE_GRACE):
            return await chunks.next()
    except (httpx.RequestError, TimeoutError) as error:
        if reply.complete:
            return None
        raise BrokeOff from error


async def _read(response: httpx.Response, limit: int) -> str:
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > limit:
            break
    return data.decode("utf-8-sig", "replace")


def _model_info(row: Any) -> ModelInfo:
    if isinstance(row, str):
        return ModelInfo(id=row)
    window = row.get("context_window") or row.get("context_length") or row.get("max_model_len")
    owner = row.get("provider") or row.get("owned_by")
    return ModelInfo(
        id=str(row["id"]),
        owned_by=owner if isinstance(owner, str) else None,
        context_window=window if isinstance(window, int) else None,
    )
