"""Chunks that arrive together are joined for speed, which must change nothing that is read."""

import itertools
import json

import h11
import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linx.adapters.system.chunked import ChunkJoiner
from linx.adapters.system.http import client_for
from linx.domain.events import AssistantDelta, ThoughtDelta
from linx.protocols.acp.chunks import with_chunks_joined
from linx.protocols.acp.turn import TurnReader
from linx.protocols.backends import BUILT_IN_BACKENDS
from linx.protocols.jsonrpc import BrokenMessage, parse
from tests.support.raw_server import Answer

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
HEADS = [
    CHUNKED,
    CHUNKED,
    b"HTTP/1.1 100 Continue\r\n\r\n" + CHUNKED,
    b"HTTP/1.1 200 OK\r\nX-Transfer-Encoding: chunked\r\n\r\n",
    b"HTTP/1.1 200 OK\n\nTransfer-Encoding: chunked\r\n\r\n",
]


def http_chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def read_by_h11(reads):
    """The body, and how the response ended."""
    connection, body = h11.Connection(h11.CLIENT), b""
    connection.send(h11.Request(method="GET", target="/", headers={"Host": "a"}.items()))
    connection.send(h11.EndOfMessage())
    try:
        for data in [*filter(None, reads), b""]:
            connection.receive_data(data)
            while (event := connection.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.EndOfMessage):
                    return body, list(event.headers)
                body += event.data if isinstance(event, h11.Data) else b""
    except h11.RemoteProtocolError:
        return body, "broken"


@seeded
@given(
    st.sampled_from(HEADS),
    st.lists(
        st.sampled_from([b"a", b"1\r\nb\r\n", b"0\r\n\r\n", b"word " * 9]).map(http_chunk)
        | st.sampled_from([b"1;x=y\r\nc\r\n", b"1\r\ntoo long\r\n", b"zz\r\n", b"1 \r\nd\r\n"]),
        max_size=8,
    ),
    st.sampled_from([b"0\r\n\r\n", b"0\r\nSum: 1\r\n\r\n", b"", b"5", b"5\r\nab"]),
)
def test_a_response_reads_the_same_however_it_is_cut_and_joined(head, chunks, ending):
    response = head + b"".join(chunks) + ending
    for size in (1, 7, 23, 50, 1000):
        reads = [response[start : start + size] for start in range(0, len(response), size)]

        assert read_by_h11(map(ChunkJoiner().feed, reads)) == read_by_h11(reads)


async def test_a_client_gets_the_chunks_of_one_read_as_one(server):
    body = http_chunk(b"word ") * 100 + http_chunk(b"")
    server.answer(Answer((body,), headers={"Transfer-Encoding": "chunked"}))

    async with (
        client_for(server.url, timeout=httpx.Timeout(60)) as client,
        client.stream("GET", server.url) as response,
    ):
        assert [chunk async for chunk in response.aiter_raw()] == [b"word " * 100]


def acp_chunk(text, kind="agent_message_chunk", before=None, **after):
    content = {"type": "text", "text": text}
    update = {"_meta": before, "sessionUpdate": kind, "content": content, **after}
    return json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}})


def read_as_a_turn(lines):
    """The events, with neighbouring deltas as one, and how the turn would end."""
    events = []
    turn = TurnReader(BUILT_IN_BACKENDS["claude"], events.append)
    for line in lines:
        turn.on_update(parse(line)["params"]["update"])
    ending = turn.ending({"stopReason": "end_turn"})
    return ending, [
        kind("".join(each.text for each in run))
        if kind in (AssistantDelta, ThoughtDelta)
        else [*run]
        for kind, run in itertools.groupby(events, type)
    ]


TEXTS = st.sampled_from(["a ", "好", '"}', "\\", "", "end\n", "API Error: 500", "[MODE_UPDATE] x"])
FRAMES = st.sampled_from(
    [
        acp_chunk,
        lambda text: acp_chunk(text, "agent_thought_chunk"),
        lambda text: acp_chunk(text, messageId="second"),
        lambda text: acp_chunk("same", before={"text": text}),
    ]
)


@seeded
@given(st.lists(st.tuples(FRAMES, st.lists(TEXTS, max_size=8)), max_size=3))
def test_a_turn_reads_the_same_with_its_chunks_joined(runs):
    lines = [frame(text) for frame, texts in runs for text in texts]

    assert read_as_a_turn(with_chunks_joined(lines)) == read_as_a_turn(lines)


def test_a_burst_becomes_two_chunks_for_each_line_of_text():
    lines = map(acp_chunk, ["a", "b", "c", "d\n", "e", "f", "g"])

    assert [*with_chunks_joined([*lines])] == [*map(acp_chunk, ["a", "bcd\n", "e", "fg"])]


def test_a_broken_line_in_a_burst_is_still_refused():
    lines = [acp_chunk("a"), acp_chunk("b"), acp_chunk("c").replace('"c"', '"\\c"')]

    with pytest.raises(BrokenMessage):
        [parse(line) for line in with_chunks_joined(lines)]
