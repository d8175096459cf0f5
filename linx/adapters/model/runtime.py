"""One request to a model over HTTP, on any of the three APIs, from sending to giving up."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any
from urllib.parse import urlsplit

import attrs
import httpx

from linx.adapters.model.degradation import DegradationWarner
from linx.adapters.model.endpoint import ChunkBatcher, Endpoint
from linx.adapters.model.errors import (
    ApiError,
    FailureWording,
    MalformedReply,
    TransientError,
    TruncatedReply,
)
from linx.adapters.model.reader import ReplyReader
from linx.adapters.model.wire import BodyEncoder, RequestAttempt, Settings, WireFormat
from linx.domain.dialects import Api, dialect_of, other_addresses, usual_api
from linx.domain.errors import AgentFailure
from linx.domain.events import AssistantDelta, AssistantRestarted, EndReason, NoteLevel, SessionNote
from linx.domain.masking import Secrets
from linx.domain.providers import Connection
from linx.domain.usage import Usage
from linx.ports.clock import Clock
from linx.ports.model import Finished, ModelInfo, ModelRequest, Piece

# Seconds before each retry, where the server names none.
BACKOFF = (0.5, 1.5, 3.0)
MAX_WAIT = 60
# Seconds to wait for the usage after a whole reply, and for the body's end after the last event.
# Only a body that is read to its end leaves a connection that can be used again.
USAGE_GRACE, END_GRACE = 2, 0.5
# Seconds between two notes that a long tool call is still arriving.
PROGRESS_INTERVAL = 0.5
_MAX_PAGES = 20


class HttpRuntime:
    """A ModelRuntime for one server. With no `api`, it starts on the usual one for the address."""

    def __init__(
        self,
        server: FailureWording,
        clock: Clock,
        *,
        api: Api | None = None,
        auth: httpx.Auth | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._server, self._clock, self._api_is_fixed = server, clock, api is not None
        self._endpoint = Endpoint(server, headers or {}, auth)
        self._encoder = BodyEncoder()
        self._degradation_warner = DegradationWarner(self._endpoint, server)
        self._default_settings = Settings(
            api=api or usual_api(server.url),
            dialect=server.dialect,
            omitted=frozenset(server.dialect.refuses),
        )
        # For each model, the Settings that it last took.
        self._settings: dict[str, Settings] = {}

    async def close(self) -> None:
        await self._endpoint.close()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Piece, None]:
        settings = first = self._settings.get(request.model, self._default_settings)
        backoff, spent = list(BACKOFF), Usage()
        while True:
            body = self._encoder.encode(request, wire_of(settings.api), settings)
            attempt = RequestAttempt(
                request=request,
                body=body,
                settings=settings,
                first_settings=first,
                api_is_fixed=self._api_is_fixed,
            )
            try:
                async with aclosing(self._send(attempt)) as pieces:
                    async for piece in pieces:
                        yield _with_earlier_usage(spent, piece)
                return
            except ApiError as error:
                from linx.adapters.model.adaptation import adapt

                failure = self._server.refused(error, self._clock.now(), request)
                if not attempt.has_text and (adapted := adapt(attempt, error, failure)):
                    settings, spent = adapted, spent + attempt.usage
                    continue
            except AgentFailure as error:
                failure = error
            spent += attempt.usage
            if attempt.has_text and not (
                request.may_restart and isinstance(failure, TransientError)
            ):
                # A plain failure, so that nobody asks again and has it all said twice.
                raise AgentFailure(str(failure), failure.failure_class, resets_at=failure.resets_at)
            if not (isinstance(failure, TransientError) and backoff):
                raise failure
            wait = backoff.pop(0)
            if failure.resets_at:
                wait = max((failure.resets_at - self._clock.now()).total_seconds(), 0)
            if wait > MAX_WAIT:
                raise failure
            if attempt.has_text:
                yield AssistantRestarted()
            note = f"{failure.summary}. Trying again in {round(wait, 1):g} s."
            yield SessionNote(note, NoteLevel.WARNING)
            await self._clock.sleep(wait)

    async def models(self) -> Sequence[ModelInfo]:
        models: list[ModelInfo] = []
        url = first_page = f"{self._server.url}/models"
        try:
            for _ in range(_MAX_PAGES):
                listing = await self._endpoint.get(url)
                page = {"data": listing} if isinstance(listing, list) else listing
                if page.get("error"):
                    raise ApiError.from_body(page)
                models += filter(None, map(_model_info, page["data"] or ()))
                if not page.get("has_more"):
                    break
                url = str(
                    httpx.URL(first_page, params={"after_id": page["last_id"], "limit": 1000})
                )
        except ApiError as error:
            raise self._server.refused(error, self._clock.now()) from None  # It is not masked.
        except (LookupError, TypeError, AttributeError) as error:
            raise self._server.not_an_api("something that is no list of models") from error
        return models

    async def _send(self, attempt: RequestAttempt) -> AsyncGenerator[Piece, None]:
        """Send the request once, and yield its reply."""
        request, wire = attempt.request, wire_of(attempt.settings.api)
        async with (
            self._endpoint.send(self._server.url + wire.path, attempt.body) as response,
            ChunkBatcher(response.aiter_bytes()) as chunks,
        ):
            warnings = self._remember(request, attempt.settings)
            warnings += await self._degradation_warner.before_reply(request, response.headers)
            for warning in warnings:
                yield SessionNote(warning, NoteLevel.WARNING)
            is_stream = "event-stream" in response.headers.get("content-type", "")
            reader = wire.reader(attempt.settings.dialect, labelled_as_stream=is_stream)
            progress = _ArgumentProgress()
            try:
                while (chunk := await _next_chunk(chunks, reader)) is not None:
                    reader.feed(chunk)
                    for piece in [*_arrived(reader, attempt), *progress.notes(reader)]:
                        yield piece
                finished = reader.finish()
            except (ApiError, MalformedReply, TruncatedReply) as error:
                for piece in _arrived(reader, attempt):
                    yield piece
                if isinstance(error, ApiError):
                    raise
                raise self._unreadable(error, attempt) from error
        for piece in _arrived(reader, attempt):
            yield piece
        if finished.usage.output_tokens == request.options.max_tokens:
            # On the Responses API, llama.cpp calls even a reply that it cut there complete.
            finished = attrs.evolve(finished, reason=EndReason.MAX_TOKENS)
        if not (attempt.has_text or finished.calls or finished.reason.cut_short):
            raise self._server.empty_reply()
        for warning in self._degradation_warner.after_reply(request, finished):
            yield SessionNote(warning, NoteLevel.WARNING)
        yield finished

    def _remember(self, request: ModelRequest, settings: Settings) -> list[str]:
        """Keep the Settings that the server took, and return warnings about what they give up."""
        before = self._settings.get(request.model, self._default_settings)
        if settings is before:
            return []
        from linx.adapters.model.adaptation import degradation_warnings

        self._settings[request.model] = settings
        return list(degradation_warnings(request, before, settings))

    def _unreadable(
        self, error: MalformedReply | TruncatedReply, attempt: RequestAttempt
    ) -> AgentFailure:
        if isinstance(error, TruncatedReply):
            return self._server.broke_off()
        if attempt.has_text:
            return self._server.broke_off(f"it sent {error}")
        return self._server.not_an_api(str(error))


def provider_runtime(connection: Connection, clock: Clock, secrets: Secrets) -> HttpRuntime:
    """Return the runtime for a provider that is connected, or named in the environment."""
    name, url, key = connection.provider, connection.base_url, connection.api_key
    dialect, api = dialect_of(name, url), connection.api or usual_api(url)
    is_own_address = dialect.is_at(url)
    is_anthropic = usual_api(url) is Api.MESSAGES
    headers = {}
    if api is Api.MESSAGES or is_anthropic:
        headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
    # Many gateways to the Messages API read only this header.
    if key and not (api is Api.MESSAGES and is_anthropic):
        headers["Authorization"] = f"Bearer {key}"
    if api is Api.MESSAGES and not re.search(r"/v\d\w*$", url):
        url += "/v1"
    if is_own_address and dialect.url and not urlsplit(url).path:
        url += urlsplit(dialect.url).path
    if url == dialect.url:
        url += dialect.chat_path
    key_remedy = f"Run `linx ai connect {name} --api-key-stdin`. {other_addresses(name, url)}"
    url_remedy = (
        f"Correct it with `linx ai connect {name} --base-url URL`; most end in /v1. "
        "--api picks the protocol."
    )
    if connection.from_environment:
        key_remedy = f"Check {dialect.key_variable or dialect.url_variable}."
        url_remedy = f"Check {dialect.url_variable or 'the network'}."
    server = FailureWording(
        name=name,
        url=url,
        dialect=dialect,
        key_remedy=key_remedy.strip(),
        url_remedy=url_remedy,
        secrets=secrets,
    )
    return HttpRuntime(server, clock, api=connection.api, headers=headers)


def login_runtime(url: str, auth: httpx.Auth, clock: Clock, secrets: Secrets) -> HttpRuntime:
    """Return the runtime that comes with a LinX login."""
    server = FailureWording(
        name="the LinX runtime",
        url=url.rstrip("/"),
        dialect=dialect_of("", url),
        key_remedy="Run `linx login`.",
        url_remedy="Connect a provider with `linx ai connect`, and pass --model PROVIDER/ID.",
        secrets=secrets,
    )
    return HttpRuntime(server, clock, auth=auth)


async def _next_chunk(chunks: ChunkBatcher, reader: ReplyReader) -> bytes | None:
    """Return more of the body, or None at its end. After a whole reply, that need not come."""
    try:
        if not (reader.complete or reader.closed):
            return await chunks.next()
        async with asyncio.timeout(END_GRACE if reader.closed else USAGE_GRACE):
            while (chunk := await chunks.next()) is not None and reader.closed:
                pass
            return chunk
    except (httpx.RequestError, TimeoutError) as error:
        if reader.complete:
            return None
        raise TruncatedReply from error


def _arrived(reader: ReplyReader, attempt: RequestAttempt) -> list[Piece]:
    """Return the pieces that are new since the last call, and note them in `attempt`."""
    pieces: list[Piece] = []
    for delta in reader.take():
        pieces.append(delta)
        attempt.has_text |= isinstance(delta, AssistantDelta) and not delta.text.isspace()
    if reader.usage is not attempt.usage:
        attempt.usage = reader.usage
        pieces.append(reader.usage)
    return pieces


def _with_earlier_usage(spent: Usage, piece: Piece) -> Piece:
    """Add what the failed attempts used to a piece that states the usage."""
    if isinstance(piece, Finished):
        return attrs.evolve(piece, usage=spent + piece.usage)
    return spent + piece if isinstance(piece, Usage) else piece


class _ArgumentProgress:
    """Tells of tool arguments as they arrive, so that a long call is not taken for a stall."""

    def __init__(self) -> None:
        self._size, self._reported_at = 0, time.monotonic()

    def notes(self, reader: ReplyReader) -> list[SessionNote]:
        if (
            reader.argument_size == self._size
            or time.monotonic() < self._reported_at + PROGRESS_INTERVAL
        ):
            return []
        self._size, self._reported_at = reader.argument_size, time.monotonic()
        return [SessionNote(f"Writing a tool call: {self._size:,} characters", NoteLevel.PROGRESS)]


def _model_info(row: Any) -> ModelInfo | None:
    if isinstance(row, str):
        return ModelInfo(id=row)
    if not row.get("id") or row.get("lifecycle") == "retired":
        return None
    names = ("context_window", "context_length", "max_model_len", "max_input_tokens")
    window = next(filter(None, map(row.get, names)), None)
    if isinstance(row.get("meta"), dict):
        window = row["meta"].get("n_ctx", window)
    owner = row.get("provider") or row.get("owned_by")
    return ModelInfo(
        id=str(row["id"]),
        owned_by=owner if isinstance(owner, str) else None,
        context_window=window if isinstance(window, int) else None,
    )


def wire_of(api: Api) -> WireFormat:
    """Load the module of one API. A chat pays for importing only its own."""
    if api is Api.MESSAGES:
        from linx.adapters.model.messages import WIRE
    elif api is Api.RESPONSES:
        from linx.adapters.model.responses import WIRE
    else:
        from linx.adapters.model.chat import WIRE
    return WIRE
