"""What holds for a reply on each of the three APIs, whatever is done to its bytes."""

import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.adapters.model.endpoint import EVENT_LIMIT, SseParser
from linx.adapters.model.errors import ApiError, FailureWording, MalformedReply, TruncatedReply
from linx.adapters.model.runtime import wire_of
from linx.domain.dialects import Api, Dialect
from linx.domain.events import AssistantDelta, ThoughtDelta
from linx.domain.masking import Secrets
from linx.ports.model import Finished
from tests.support.mangling import (
    CUTS,
    as_json,
    assert_storable,
    each_change,
    examples,
    in_linear_time,
    mangled,
    mangled_bytes,
    split,
)
from tests.support.raw_server import DONE, chunk, event

TEXT, ARGUMENTS = "Hi 好🙂", '{"a": "}"}'
COST = {"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}
ERROR = {"type": "error", "error": {"message": "busy", "code": 503, "metadata": {"raw": "x"}}}


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def block(index, start, *deltas):
    begun = {"type": "content_block_start", "index": index, "content_block": start}
    return [begun, *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)]


def item(**fields):
    return {"type": "response.output_item.done", "item": fields}


STREAMS = {
    Api.CHAT: [
        delta(reasoning_details=[{"type": "reasoning.text", "text": "Hm", "signature": "s"}]),
        delta(content=TEXT),
        delta(tool_calls=[{"index": 0, "id": "c", "function": {"name": "read"}, "extra": "s"}]),
        delta(tool_calls=[{"index": 0, "function": {"arguments": ARGUMENTS}}]),
        {"choices": [{"finish_reason": "tool_calls"}], "usage": {"prompt_tokens": 7, **COST}},
    ],
    Api.MESSAGES: [
        {"type": "message_start", "message": {"usage": {"input_tokens": 7}}},
        *block(0, {"type": "thinking", "thinking": "Hm", "signature": "s"}),
        *block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": TEXT}),
        *block(
            2,
            {"type": "tool_use", "id": "c", "name": "read", "input": {}},
            {"type": "input_json_delta", "partial_json": ARGUMENTS},
        ),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop"},
    ],
    Api.RESPONSES: [
        {"type": "response.created", "response": {"status": "in_progress", "output": []}},
        item(type="reasoning", id="r", summary=[{"text": "Hm"}]),
        {"type": "response.output_text.delta", "delta": TEXT},
        item(type="message", content=[{"text": TEXT}]),
        item(type="function_call", call_id="c", name="read", arguments=ARGUMENTS),
        {"type": "response.completed", "response": {"usage": {"input_tokens": 7}}},
    ],
}
WORDING = FailureWording(
    name="p", url="u", dialect=Dialect(), key_remedy="", url_remedy="", secrets=Secrets()
)
each_api = pytest.mark.parametrize("api", STREAMS)


def body_of(events):
    return "".join(f"data: {as_json(each)}\n\n" for each in events).encode()


def read(api, parts):
    """Return the text, the thought, and how the reply ended or failed."""
    reader, pieces = wire_of(api).reader(Dialect(), labelled_as_stream=True), []
    try:
        for part in parts:
            reader.feed(part)
            pieces += reader.take()
        ending = reader.finish()
    except ApiError as error:
        ending = WORDING.refused(error, datetime(2026, 1, 1, tzinfo=UTC))
    except (MalformedReply, TruncatedReply) as error:
        ending = error
    pieces += reader.take()
    text, thought = (
        "".join(piece.text for piece in pieces if isinstance(piece, kind))
        for kind in (AssistantDelta, ThoughtDelta)
    )
    return text, thought, ending


def comparable(result):
    """Return a result as text, without the id that linx makes up for a call that has none."""
    return re.sub(r"call_[0-9a-f]{16}", "", ascii(result))


def assert_usable(result):
    text, thought, ending = result
    if not isinstance(ending, Finished):
        return assert_storable([text, thought, str(ending)])
    fields = [field for p in ending.parts for field in (p.text, p.call_id, p.name)]
    assert all(isinstance(field, str) for field in fields)
    assert 0 <= ending.usage.total < 2**63
    assert (ending.usage.cost or 0) >= 0
    opaque = [dict(part.opaque) for part in ending.parts]
    return assert_storable([text, thought, fields, opaque, ending.usage.cost])


@each_api
@examples(20)
@given(cuts=CUTS, end=st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_a_reply_reads_the_same_however_it_is_split(api, cuts, end):
    body = b"".join(map(event, STREAMS[api])).replace(b"\n", end)

    text, thought, finished = read(api, split(body, cuts))

    assert (text, thought, finished.usage.input_tokens) == (TEXT, "Hm", 7)
    assert [(c.id, c.name, c.arguments) for c in finished.calls] == [("c", "read", ARGUMENTS)]


@each_api
def test_a_stream_that_is_cut_at_any_byte_is_no_reply(api):
    body = b"".join(map(event, STREAMS[api])).rstrip()

    for size in range(len(body)):
        text, _, ending = read(api, [body[:size]])

        assert isinstance(ending, TruncatedReply), body[:size]
        assert TEXT.startswith(text)


@pytest.mark.parametrize("status", ["queued", "in_progress", "cancelled"])
def test_a_response_that_says_it_is_unfinished_is_no_reply(status):
    message = {"type": "message", "content": [{"text": "Half"}]}
    body = as_json({"status": status, "output": [message]}).encode()

    assert not isinstance(read(Api.RESPONSES, [body])[2], Finished)


@each_api
def test_any_one_wrong_value_gives_a_usable_reply_or_a_named_failure(api):
    for events in each_change(STREAMS[api]):
        assert_usable(read(api, [body_of(events)]))


def test_any_one_wrong_value_in_an_error_still_gives_a_failure():
    for error in each_change(ERROR):
        result = read(Api.CHAT, [b"event: error\n" + body_of([error])])

        assert isinstance(result[2], Exception)
        assert_usable(result)


@each_api
@examples(30)
@given(data=st.data(), cuts=CUTS)
def test_a_mangled_stream_ends_in_the_same_usable_way_however_it_is_split(api, data, cuts):
    events = STREAMS[api]
    body = data.draw(mangled(events).map(body_of) | mangled_bytes(body_of(events)))

    whole = read(api, [body])

    assert_usable(whole)
    assert comparable(read(api, split(body, cuts))) == comparable(whole)


@pytest.mark.parametrize("line", [b"data: xxxxxxxxxx\n", b'{"error": 1}\n'])
@pytest.mark.parametrize("cuts", [[], range(0, 400, 7)], ids=["whole", "in pieces"])
def test_an_event_over_the_limit_is_refused_however_it_arrives(line, cuts):
    parser = SseParser(limit=100)

    with pytest.raises(MalformedReply, match="an event of over"):
        for piece in split(line * 20 + b"\n", cuts):
            parser.feed(piece)


def test_a_stream_that_arrives_at_once_is_not_held_to_the_limit_of_one_event():
    padding = (b":" + b"x" * 2**20 + b"\n") * (EVENT_LIMIT // 2**20)

    assert read(Api.CHAT, [padding + chunk(content="Hi") + DONE])[0] == "Hi"


def call(**fields):
    return chunk(tool_calls=[fields])


# Each has the API, and makes the pieces of a body in which one thing is repeated `n` times.
FLOODS = {
    "space before the body": (Api.CHAT, lambda n: [b" " * 300] * n),
    "space before the answer": (Api.CHAT, lambda n: [chunk(content=" " * 300)] * n),
    "lines of an error": (Api.CHAT, lambda n: [b"data:\n", b'{"error":1}\n' * 8 * n]),
    "a name with each fragment": (
        Api.CHAT,
        lambda n: (
            [call(function={"name": "a", "arguments": '{"a": "' + "x" * 300})]
            + [call(function={"name": "a", "arguments": "x" * 300 + "}"})] * n
        ),
    ),
    "a name without end": (
        Api.CHAT,
        lambda n: (
            [call(function={"name": "ab" * 1000}), call(function={"name": "c" * 1000})] * (n // 2)
        ),
    ),
    "calls without an index": (
        Api.CHAT,
        lambda n: [call(id=f"c{i}", function={"name": "a"}) for i in range(n)],
    ),
    "new kinds of usage": (
        Api.MESSAGES,
        lambda n: [
            event(
                {
                    "type": "message_delta",
                    "delta": {},
                    "usage": {f"{i}a": 1, f"{i}b": 1, f"{i}c": 1},
                }
            )
            for i in range(n)
        ],
    ),
    "reasoning that leads nowhere": (
        Api.RESPONSES,
        lambda n: [event(item(type="reasoning")) * 4 * n, event(STREAMS[Api.RESPONSES][-1])],
    ),
    "a vast error code": (Api.CHAT, lambda n: [event({"error": {"code": "exceed" * 5 * n}})]),
}


@pytest.mark.long
@pytest.mark.parametrize(("api", "flood"), FLOODS.values(), ids=FLOODS)
def test_a_flood_of_one_thing_takes_linear_time(api, flood):
    pieces = flood(30_000)

    with in_linear_time():
        assert_usable(read(api, pieces))
