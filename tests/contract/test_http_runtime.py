"""The OpenAI-compatible runtime, against what servers really answer."""

import asyncio
import contextlib
import gzip
import json
import ssl
from datetime import UTC, datetime

import pytest
import trustme

from linx.adapters.model.runtime import provider_runtime
from linx.domain.errors import AgentFailure
from linx.domain.events import AssistantDelta, SessionNote
from linx.domain.masking import Secrets
from linx.domain.providers import Connection
from linx.ports.model import ContextOverflow, ModelMessage, ModelRequest
from tests.support.cli import KEY
from tests.support.raw_server import (
    DONE,
    HANG,
    Answer,
    chunk,
    closed_url,
    document,
    error,
    event,
    page,
    says,
    stream,
)
from tests.support.waiting import until


class Caller:
    """Also the runtime's clock, which stands still and notes each wait."""

    def __init__(self, url):
        secrets = Secrets()
        secrets.add(KEY)
        connection = Connection(provider="gw", base_url=f"{url}/v1", api_key=KEY)
        self.runtime = provider_runtime(connection, self, secrets)
        self.waits, self.notes, self.text = [], [], ""

    def now(self):
        return datetime(2030, 1, 1, tzinfo=UTC)

    async def sleep(self, seconds):
        self.waits.append(seconds)

    async def ask(self, *messages):
        request = ModelRequest(model="m", messages=messages or [ModelMessage("user", "Hi")])
        async for piece in self.runtime.stream(request):
            self.text += piece.text if isinstance(piece, AssistantDelta) else ""
            self.notes += [piece.message] if isinstance(piece, SessionNote) else []
        return self.text

    async def failure(self):
        with pytest.raises(AgentFailure) as caught:
            await self.ask()
        message = str(caught.value)
        assert KEY not in message and message.count("\n") <= 1 and len(message) < 700
        return caught.value


@pytest.fixture
def caller(server):
    return Caller(server.url)


async def test_a_request_carries_the_key_the_model_and_the_messages(server, caller):
    assert await caller.ask() == "ok"

    assert server.paths == ["/v1/chat/completions"]
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert server.bodies[0] == {
        "model": "m",
        "messages": [{"role": "user", "content": "Hi"}],
        "stream": True,
        "stream_options": {"include_usage": True},
    }


async def test_each_request_holds_its_own_messages_whatever_came_before(server, caller):
    a, b, c = (ModelMessage("user", text) for text in "abc")
    x, y = (ModelMessage("assistant", text) for text in "xy")

    for messages in ([a], [a, x, b, y, c], [a, y, c], [a], [b, x, c], [b, x, c]):
        await caller.ask(*messages)
        assert server.sent() == [(each.role, each.text) for each in messages]


@pytest.mark.parametrize(
    ("busy", "wait"),
    [
        (error(429, "slow down", Retry_After="7"), 7),
        (error(429, "slow down", Retry_After="0"), 0),
        (error(503, "busy", Retry_After="Tue, 01 Jan 2030 00:00:09 GMT"), 9),
        (error(429, "Please try again in 1.2s."), 1.2),
        (error(429, "slow down", Retry_After="soon"), 0.5),
        (page(502), 0.5),
        (stream(chunk(role="assistant"), event({"error": {"message": "x", "code": 503}})), 0.5),
    ],
)
async def test_a_busy_server_is_tried_again_when_it_asks(server, caller, busy, wait):
    server.answer(busy, says("ok"))

    assert await caller.ask() == "ok"
    assert caller.waits == [wait] and "Trying again" in caller.notes[0]


async def test_retries_come_to_an_end(server, caller):
    server.answer(error(500, "boom"))

    assert (await caller.failure()).failure_class == "server"
    assert caller.waits == [0.5, 1.5, 3]


async def test_a_long_wait_is_left_to_the_caller(server, caller):
    server.answer(error(429, "slow down", Retry_After="3600"))

    assert (await caller.failure()).resets_at == datetime(2030, 1, 1, 1, tzinfo=UTC)
    assert caller.waits == []


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (error(401, f"Incorrect API key: {KEY}"), "auth", "linx ai connect gw"),
        (error(403, "forbidden"), "auth", "linx ai connect gw"),
        (document([{"error": {"message": "API key not valid"}}], 400), "auth", "refused the key"),
        (document({"error": {"message": "no", "code": 401}}), "auth", "refused the key"),
        (error(402, "pay up"), "billing", "pay up"),
        (error(429, "no quota", "insufficient_quota"), "billing", "no quota"),
        (error(400, "x\n" * 9000), "invalid_request", "x x x"),
        (error(404, "The model `m` does not exist"), "invalid_request", "linx models"),
        (page(), "invalid_request", "not the model API"),
        (page(404), "invalid_request", "--base-url"),
        (page(405), "invalid_request", "--base-url"),
        (document({"status": "up"}), "invalid_request", "not the model API"),
        (Answer((b"OK",), headers={}), "invalid_request", "not the model API"),
        (Answer((), 204, {}), "invalid_request", "not the model API"),
    ],
)
async def test_a_refusal_is_one_clear_failure_with_no_retry(server, caller, answer, kind, words):
    server.answer(answer)

    failure = await caller.failure()

    assert failure.failure_class == kind and words in str(failure)
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    "answer",
    [
        error(400, "Too long", "context_length_exceeded"),
        error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        document({"error": {"code": 400, "type": "exceed_context_size_error"}}, 400),
        error(400, "The input token count (9) exceeds the maximum number of tokens allowed"),
        page(413),
    ],
)
async def test_an_overlong_request_is_told_apart(server, caller, answer):
    server.answer(answer)

    assert isinstance(await caller.failure(), ContextOverflow)


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (b"", "incomplete"),
        (b"data: {oops\n\n", "incomplete"),
        (event({"error": {"message": "overloaded", "code": 503}}), "overloaded"),
        (event({"error": {"message": "maximum context length"}}), "context length"),
    ],
)
async def test_a_reply_that_has_begun_is_never_asked_for_again(server, caller, ending, words):
    server.answer(stream(chunk(content="Half"), ending))

    failure = await caller.failure()

    assert words in str(failure) and not isinstance(failure, ContextOverflow)
    assert (caller.text, len(server.bodies)) == ("Half", 1)


@pytest.mark.parametrize("ending", [DONE, chunk("stop")])
async def test_a_connection_that_stays_open_after_the_reply_is_left(server, caller, ending):
    server.answer(stream(chunk(content="ok"), ending, HANG))

    assert await caller.ask() == "ok"
    await until(lambda: server.clients_gone == 1)


async def test_a_long_reply_is_whole_up_to_where_the_connection_broke(server, caller):
    events = [chunk(content=f"{n} ") for n in range(3000)]
    framed = b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in events)
    server.answer(Answer((framed,), headers={"Transfer-Encoding": "chunked"}))

    assert "incomplete" in str(await caller.failure())
    assert caller.text.split() == [str(n) for n in range(3000)]


async def test_a_compressed_stream_is_read(server, caller):
    body = gzip.compress(chunk(content="ok") + DONE)
    server.answer(Answer((body,), headers={"Content-Encoding": "gzip"}))

    assert await caller.ask() == "ok"


async def test_a_server_that_knows_no_stream_options_is_asked_without(server, caller):
    server.answer(error(400, "Unrecognized request argument: stream_options"), says("ok"))

    assert await caller.ask() == "ok"
    assert "stream_options" not in server.bodies[1]


async def test_a_redirect_on_the_same_server_keeps_the_request(server, caller):
    server.answer(document({}, 301, Location="/api/chat/completions"), says("ok"))

    assert await caller.ask() == "ok"
    assert server.paths[1] == "/api/chat/completions" and server.bodies[1] == server.bodies[0]


async def test_the_key_does_not_follow_a_redirect_to_another_server(server, caller, scripted):
    other = scripted()
    server.answer(document({}, 307, Location=f"{other.url}/v1/chat/completions"))

    assert "a redirect to" in str(await caller.failure())
    assert other.requests() == []


async def test_an_unreachable_server_is_named():
    url = closed_url()

    failure = await Caller(url).failure()

    assert failure.failure_class == "network"
    assert url in str(failure) and "connection refused" in str(failure)


async def test_a_certificate_that_nobody_vouches_for_gets_no_key(server):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    server.socket = context.wrap_socket(server.socket, server_side=True)

    assert "certificate" in str(await Caller(server.url.replace("http", "https")).failure())
    assert server.headers == []


async def test_a_proxy_is_not_used_for_this_machine(caller, scripted, monkeypatch):
    proxy = scripted(fallback={"text": "from the proxy"})
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "")

    assert await caller.ask() == "ok"


@pytest.mark.parametrize(
    "listing", [{"data": [{"id": "a", "context_window": 8}, {}]}, [{"id": "a"}], {"data": ["a"]}]
)
async def test_models_are_read_from_any_shape_of_list(server, caller, listing):
    server.answer(document(listing))

    assert [model.id for model in await caller.runtime.models()] == ["a"]


async def test_a_connection_is_kept_and_its_loss_costs_no_turn():
    body = json.dumps({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]})
    served = []

    async def two_answers_then_drop(reader, writer):
        served.append(0)
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
            while await reader.readuntil(b"}}") and served[-1] < 2:
                served[-1] += 1
                writer.write(
                    f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
                )

    async with await asyncio.start_server(two_answers_then_drop, "127.0.0.1", 0) as listening:
        caller = Caller(f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}")
        for _ in range(3):
            await caller.ask()
        await caller.runtime.close()

    assert (caller.text, served) == ("okokok", [2, 1])
