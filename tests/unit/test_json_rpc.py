import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.adapters.acp.transports import LineReader
from linx.ports.acp import Disconnected
from linx.ports.peer import SKIPPED_LINES_LIMIT, Peer, RpcError
from linx.protocols import jsonrpc as wire
from tests.support.memory_transport import MemoryTransport
from tests.support.waiting import until

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
MESSAGES = st.builds(lambda params: {"jsonrpc": "2.0", "method": "m", "params": params}, VALUES)
RUBBISH = st.binary().filter(lambda data: b"method" not in data and b"jsonrpc" not in data)


@given(st.lists(MESSAGES | RUBBISH, max_size=6), st.sampled_from([b"\n", b"\r\n"]), st.data())
def test_messages_survive_any_split_of_the_bytes_and_any_rubbish_between(items, end, data):
    def encoded(item):
        ascii_only = data.draw(st.booleans())
        return (
            item if isinstance(item, bytes) else json.dumps(item, ensure_ascii=ascii_only).encode()
        )

    stream = end.join(map(encoded, items))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=8)))

    async def read():
        reader = asyncio.StreamReader()

        async def feed():
            for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
                reader.feed_data(stream[start:stop])
                await asyncio.sleep(0)
            reader.feed_eof()

        feeding, lines, found = asyncio.create_task(feed()), LineReader(reader), []
        while batch := await lines.read():
            found += filter(None, map(wire.parse, batch))
        await feeding
        return found

    assert asyncio.run(read()) == [item for item in items if isinstance(item, dict)]


def nested(levels):
    return '{"jsonrpc":"2.0","method":"m","params":' + "[" * (levels - 1) + "]" * (levels - 1) + "}"


def test_nesting_has_a_limit_that_wide_messages_and_brackets_in_text_do_not_meet():
    assert wire.parse(nested(wire.NESTING_LIMIT))
    assert wire.parse(wire.line_of(method="m", params=[[{}]] * 500 + ["[{" * 500]))
    for levels in (wire.NESTING_LIMIT + 1, 500_000):
        with pytest.raises(wire.BrokenMessage, match="100 levels"):
            wire.parse(nested(levels))


def test_what_cannot_be_stored_is_replaced():
    message = wire.parse('\ufeff{"method":"m","params":["\\ud83d","\\ud83d\\ude00",NaN]}')

    assert message["params"] == ["\ufffd", "😀", None]


@pytest.mark.parametrize(
    "line",
    ["Loaded cached credentials.", "[1]", "7", '{"level":"info","id":1}', '{"id":[],"result":1}'],
)
def test_other_output_is_no_message(line):
    assert wire.parse(line) is None


@pytest.fixture
async def pair():
    """A peer with handlers, a peer without, and the raw transport of the second."""
    notes, gate = [], asyncio.Event()

    async def add(params):
        return params["a"] + params["b"]

    async def wait(params):
        await gate.wait()
        return "opened"

    async def refuse(params):
        raise RpcError(7, "no", {"why": "because"})

    near, far = MemoryTransport.pair()
    requests = {"add": add, "wait": wait, "refuse": refuse}
    server = Peer(near, requests=requests, notifications={"note": notes.append})
    client = Peer(far, requests={"add": add}, notifications={})
    server.notes, server.gate, server.transport = notes, gate, near
    yield server, client
    await client.close()
    await server.wait_closed()
    await server.close()


async def test_both_ends_ask_and_a_slow_answer_holds_up_no_other(pair):
    server, client = pair
    slow = client.request("wait", {})
    client.notify("unknown", {})
    client.notify("note", {"n": 1})

    assert await client.request("add", {"a": 1, "b": 2}) == 3
    assert await server.request("add", {"a": "你", "b": "好"}) == "你好"
    assert server.notes == [{"n": 1}]
    server.gate.set()
    assert await slow == "opened"


@pytest.mark.parametrize(
    ("method", "code", "data"),
    [("refuse", 7, {"why": "because"}), ("missing", -32601, None), ("add", -32603, None)],
)
async def test_every_request_gets_an_answer(pair, method, code, data):
    with pytest.raises(RpcError) as caught:
        await pair[1].request(method, {})

    assert (caught.value.code, caught.value.data) == (code, data)


async def test_a_request_can_be_withdrawn(pair):
    _, client = pair
    slow = client.request("wait", {})
    client.notify("$/cancel_request", {"requestId": 1})

    with pytest.raises(RpcError, match="cancelled"):
        await slow


async def test_some_rubbish_and_stray_answers_are_skipped(pair):
    server, client = pair
    for _ in range(3):
        for _ in range(SKIPPED_LINES_LIMIT - 1):
            server.transport.send("npm WARN")
        server.transport.send(wire.line_of(id="never asked", result=1))

    assert await client.request("add", {"a": 1, "b": 1}) == 2


@pytest.mark.parametrize(
    ("lines", "report"),
    [
        (["y"] * SKIPPED_LINES_LIMIT, "not JSON-RPC"),
        (['{"jsonrpc":"2.0","id":1,"res'], "not valid JSON"),
    ],
)
async def test_a_broken_stream_fails_what_waits_and_what_follows(pair, lines, report):
    server, client = pair
    waiting = client.request("wait", {})
    for line in lines:
        server.transport.send(line)

    await until(lambda: not client.connected)
    for reply in (waiting, client.request("add", {})):
        with pytest.raises(Disconnected, match=report):
            await reply
