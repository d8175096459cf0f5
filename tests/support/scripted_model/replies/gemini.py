"""A reply in Gemini's own format, for the Gemini CLI."""

from tests.support.scripted_model import script
from tests.support.scripted_model.errors import error_body
from tests.support.scripted_model.replies.stream import Pause, halves


def whole(request, reply, usage):
    return _last_chunk([*_thoughts(reply), *_answer(reply, reply.text)], reply, usage)


def events(request, reply, usage):
    first, second = halves(reply.text)
    for part in [*_thoughts(reply), *([{"text": first}] if first else [])]:
        yield {"candidates": [_candidate([part])]}
    yield Pause.MIDWAY
    yield _last_chunk(_answer(reply, second), reply, usage)


def failure(request, reply, spec):
    return [error_body(request, script.failure(spec))]


def _thoughts(reply):
    return [{"text": reply.thought, "thought": True}] if reply.thought else []


def _answer(reply, text):
    calls = [{"functionCall": {"name": call.name, "args": call.parsed()}} for call in reply.calls]
    return [{"text": text}, *calls] if text else calls


def _candidate(parts):
    return {"index": 0, "content": {"role": "model", "parts": parts}}


def _last_chunk(parts, reply, usage):
    finish = {None: "STOP", "length": "MAX_TOKENS"}.get(reply.finish, reply.finish)
    counts = {
        "promptTokenCount": usage.input,
        "candidatesTokenCount": usage.output,
        "totalTokenCount": usage.input + usage.output,
    }
    return {"candidates": [_candidate(parts) | {"finishReason": finish}], "usageMetadata": counts}
