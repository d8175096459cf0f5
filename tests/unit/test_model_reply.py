import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.adapters.model.chat import ChatReader
from linx.adapters.model.endpoint import SseParser
from linx.adapters.model.errors import ApiError, MalformedReply, TruncatedReply
from linx.adapters.model.responses import ResponsesReader
from linx.domain.dialects import Dialect
from linx.domain.events import AssistantDelta, EndReason, ThoughtDelta
from linx.domain.usage import Usage
from tests.support.mangling import CUTS, split
from tests.support.raw_server import DONE, chunk, event

HI, THERE, STOP = chunk(content="Hi "), chunk(content="there"), chunk("stop")
WHOLE = HI + THERE + STOP + DONE
MESSAGE = {"choices": [{"message": {"content": "Hi there"}, "finish_reason": "stop"}]}


def read(*parts):
    reply, pieces = ChatReader(Dialect(), labelled_as_stream=True), []
    for part in parts:
        reply.feed(part)
        pieces += reply.take()
    finished = reply.finish()
    pieces += reply.take()
    text, thought = (
        "".join(piece.text for piece in pieces if isinstance(piece, kind))
        for kind in (AssistantDelta, ThoughtDelta)
    )
    return text, thought, finished


def escaped(**delta):
    return b"data: %b\n\n" % json.dumps({"choices": [{"delta": delta}]}).encode()


BODIES = {
    "plain": WHOLE,
    "CRLF": WHOLE.replace(b"\n", b"\r\n"),
    "CR": WHOLE.replace(b"\n", b"\r"),
    "BOM": b"\xef\xbb\xbf" + WHOLE,
    "no space after the colon": WHOLE.replace(b"data: ", b"data:"),
    "comments": b": keepalive\n\n" + HI + b":\n" + THERE + b": OPENROUTER\n\n" + DONE,
    "other fields": b"retry: 5\nid: 1\nevent: message\n" + HI + b"x\nid\n" + THERE + DONE,
    "ping events": HI + b"event: ping\ndata: still here\n\n" + THERE + DONE,
    "empty data": HI + b"data:\n\ndata\n\ndata: null\n\n" + THERE + DONE,
    "data over several lines": HI.replace(b"[{", b"[\ndata: {") + THERE + DONE,
    "no blank lines": WHOLE.replace(b"\n\n", b"\n"),
    "empty choices": event({"choices": []}) + HI + event({"choices": None}) + THERE + DONE,
    "nulls": chunk(content=None, tool_calls=None) + HI + THERE + event({"error": None}) + DONE,
    "a choice with no delta": HI + THERE + event({"choices": [{"finish_reason": "stop"}]}),
    "only finish_reason": HI + THERE + STOP,
    "only DONE": HI + THERE + DONE,
    "DONE with no line end": HI + THERE + b"data: [DONE]",
    "text with the finish": HI + chunk("stop", content="there"),
    "an empty finish_reason": chunk("", content="Hi ") + THERE + DONE,
    "rubbish after DONE": WHOLE + b"data: <html>\n\n",
    "content as parts": chunk(content=[{"type": "text", "text": "Hi "}]) + THERE + DONE,
    "the message repeated": HI + THERE + event(MESSAGE) + DONE,
    "a whole message as an event": event(MESSAGE) + DONE,
    "a JSON body": json.dumps(MESSAGE, indent=2).encode(),
    "a JSON body after a BOM and blank lines": b"\xef\xbb\xbf\n \n" + json.dumps(MESSAGE).encode(),
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_every_form_of_a_reply_reads_the_same_whole_or_byte_by_byte(body):
    for parts in ([body], split(body, range(len(body)))):
        text, _, finished = read(*parts)
        assert (text, finished.reason) == ("Hi there", EndReason.END_TURN)


_TEXTS = st.lists(
    st.text(st.sampled_from("a :\n\r\u2028\x85\ufeff好🙂") | st.characters(codec="utf-8"))
)
_ENDS = st.sampled_from([b"\n", b"\r\n", b"\r"])


@given(texts=_TEXTS, end=_ENDS, bom=st.booleans(), cuts=CUTS)
def test_any_text_survives_any_split_of_the_bytes(texts, end, bom, cuts):
    body = b"".join(b": note\n" + chunk(content=text) for text in texts) + DONE
    body = b"\xef\xbb\xbf" * bom + body.replace(b"\n", end)

    assert read(*split(body, cuts))[0] == "".join(texts)


_TOKENS = [b"data", b"event", b":", b" ", b"\n", b"\r", b"x", b"\xef\xbb\xbf", b"\xe5", b"\xa5\xbd"]


@given(tokens=st.lists(st.sampled_from([*_TOKENS, b"data:", b"\n\n"]), max_size=40), cuts=CUTS)
def test_any_bytes_give_the_same_events_however_they_are_split(tokens, cuts):
    def events(parts):
        parser = SseParser()
        return [each for part in parts for each in parser.feed(part)] + parser.finish()

    assert events(split(b"".join(tokens), cuts)) == events([b"".join(tokens)])


def test_a_character_split_over_two_events_is_joined():
    assert read(escaped(content="a\ud83d"), escaped(content="\ude42"), DONE)[0] == "a🙂"


@pytest.mark.parametrize(
    "thinking",
    [
        chunk(reasoning_content="Hm"),
        chunk(reasoning="Hm"),
        chunk(reasoning="Hm", reasoning_content="Hm"),
        chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]),
    ],
)
def test_reasoning_is_kept_apart_from_the_answer(thinking):
    assert read(thinking, WHOLE)[:2] == ("Hi there", "Hm")


def test_usage_may_follow_the_finish():
    usage = event({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}})

    assert read(HI, STOP, usage, DONE)[2].usage == Usage(input_tokens=7, output_tokens=2)


@pytest.mark.parametrize(
    ("said", "reason"),
    [("length", "max_tokens"), ("MAX_TOKENS", "max_tokens"), ("content_filter", "refusal")],
)
def test_a_reply_that_was_cut_short_says_why(said, reason):
    assert read(HI, chunk(said), STOP, DONE)[2].reason == reason


@pytest.mark.parametrize(
    ("ending", "failure"),
    [
        (b"", TruncatedReply),
        (THERE[:20], TruncatedReply),
        (event({"error": {"message": "overloaded"}}) + DONE, ApiError),
        (event({"error": "overloaded"}), ApiError),
        (b"event: error\ndata: overloaded\n\n", ApiError),
        (chunk("error") + DONE, ApiError),
        (b'{"error": {"message": "overloaded"}}\n\n' + DONE, ApiError),
        (b"data: {oops\n\n" + DONE, MalformedReply),
        (b"data: " + b"[" * 100_000 + b"\n\n", MalformedReply),
        (event({"choices": "many"}) + DONE, MalformedReply),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_ending_fails_and_keeps_the_text_before_it(ending, failure):
    reply = ChatReader(Dialect(), labelled_as_stream=True)

    with pytest.raises(failure):
        reply.feed(HI + ending)
        reply.finish()

    assert reply.take() == [AssistantDelta("Hi ")]


@pytest.mark.parametrize("piece", [b"data: xxxxxxxxxx\n", b"xxxxxxxxxx"])
def test_an_event_that_never_ends_is_refused(piece):
    parser = SseParser(limit=100)

    with pytest.raises(MalformedReply, match="an event of over"):
        for _ in range(20):
            parser.feed(piece)


def call(arguments="", name=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


TWO_CALLS = {
    "interleaved": [
        call("", "read", index=0, id="a"),
        call('{"b"', "bash", index=1, id="b"),
        call('{"a": 1}', index=0),
        call(": 2}", index=1),
    ],
    "no index": [call('{"a"', "read", id="a"), call(": 1}"), call('{"b": 2}', "bash", id="b")],
    "always index 0": [
        call('{"a": 1}', "read", index=0, id="a"),
        call('{"b": 2}', "bash", index=0, id="b"),
    ],
    "neither id nor index": [call('{"a": 1}', "read"), call('{"b": 2}', "bash")],
    "one id for both": [
        call('{"a": 1}', "read", index=0, id="a"),
        call('{"b": 2}', "bash", index=1, id="a"),
    ],
    "name split or repeated": [
        call("", "re", index=0, id="a"),
        call('{"a": 1}', "ad", index=0),
        call('{"b"', "bash", index=1, id="b"),
        call(": 2}", "bash", index=1, id="b"),
    ],
    "arguments as objects": [call({"a": 1}, "read", index=0), call({"b": 2}, "bash", index=1)],
}


@pytest.mark.parametrize("fragments", TWO_CALLS.values(), ids=TWO_CALLS)
def test_tool_calls_are_put_together(fragments):
    first, second = read(*fragments, STOP)[2].calls

    assert (first.name, first.arguments) == ("read", '{"a": 1}')
    assert (second.name, second.arguments) == ("bash", '{"b": 2}')
    assert first.id and second.id and first.id != second.id


@given(cuts=CUTS)
def test_a_think_block_is_split_off_wherever_the_chunks_end(cuts):
    block, answer = "\n<think>a < b </thin 好</think>\n\n", "It is <think>so</think>."
    pieces = split(block + answer, cuts)

    text, thought, finished = read(*(chunk(content=piece) for piece in pieces), DONE)

    assert text == answer
    assert thought == "a < b </thin 好"
    assert finished.parts[0].opaque == {"content": block}


@pytest.mark.parametrize("content", ["<", " <thin", "<thing>a</thing>", "  indented"])
def test_text_that_only_looks_like_the_start_of_a_think_block_is_the_answer(content):
    assert read(*(chunk(content=letter) for letter in content), DONE)[:2] == (content, "")


def test_reasoning_details_are_joined_as_openrouter_wants_them_back():
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 1}
    pieces = [
        text | {"text": "One ", "signature": None},
        text | {"text": "two"},
        text | {"signature": "s"},
        sealed | {"data": "a"},
        sealed | {"data": "b"},
        text | {"text": " unsigned", "index": 2},
    ]

    _, thought, finished = read(*(chunk(reasoning_details=[each]) for each in pieces), WHOLE)

    assert thought == "One two unsigned"
    assert finished.parts[0].opaque["reasoning_details"] == [
        text | {"text": "One two", "signature": "s"},
        *pieces[3:5],
    ]


def test_a_gateways_reasoning_that_is_only_a_summary_goes_back_too():
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"text": "Hm"}]}
    call = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}
    reader = ResponsesReader(Dialect(), labelled_as_stream=True)

    reader.feed(event({"type": "response.completed", "response": {"output": [thought, call]}}))

    assert reader.finish().parts[0].opaque == thought
