"""A reply in the format of Anthropic Messages."""

from tests.support.scripted_model import script
from tests.support.scripted_model.errors import error_body
from tests.support.scripted_model.replies.stream import Pause, argument_events, halves, text_events
from tests.support.scripted_model.signatures import sign

_PING = {"type": "ping"}


def whole(request, reply, usage):
    content = [] if reply.thought is None else [_thinking(request, reply)]
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        block = {"type": "tool_use", "id": f"toolu_{call.token}", "name": call.name}
        content.append(block | {"input": call.parsed()})
    usual = "tool_use" if reply.calls else "end_turn"
    counts = {
        "input_tokens": usage.input - usage.cached - usage.written,
        "cache_creation_input_tokens": usage.written,
        "cache_read_input_tokens": usage.cached,
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
    }
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": {None: usual, "length": "max_tokens"}.get(reply.finish, reply.finish),
        "stop_sequence": None,
        "usage": counts if reply.cost is None else counts | {"cost": reply.cost},
    }


def events(request, reply, usage):
    message = whole(request, reply, usage)
    counts = message["usage"]
    so_far = counts | {"output_tokens": 1, "output_tokens_details": None}
    opening = message | {"content": [], "stop_reason": None, "usage": so_far}
    yield {"type": "message_start", "message": opening}
    yield _PING
    calls = iter(reply.calls)
    for index, block in enumerate(message["content"]):
        call = next(calls) if block["type"] == "tool_use" else None
        yield from _block_events(request, index, block, call)
        if call and call is reply.calls[-1] and not reply.text:
            yield Pause.MIDWAY
        yield {"type": "content_block_stop", "index": index}
    if not reply.text and not reply.calls:
        yield Pause.MIDWAY
    unchanged = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": counts | dict.fromkeys(unchanged),
    }
    yield {"type": "message_stop"}


def failure(request, reply, spec):
    return [{"type": "error"} | error_body(request, script.failure(spec))]


def _thinking(request, reply):
    if reply.redacted:
        return {"type": "redacted_thinking", "data": sign(request)}
    default = "omitted" if request.provider.hides_thoughts else "summarized"
    shown = (request.option("thinking", "display") or default) != "omitted"
    text = reply.thought if shown else ""
    return {"type": "thinking", "thinking": text, "signature": sign(request, text)}


def _block_events(request, index, block, call):
    def start(**empty):
        return {"type": "content_block_start", "index": index, "content_block": block | empty}

    def delta(kind, **fields):
        return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **fields}}

    if block["type"] == "text":
        yield start(text="")
        yield from text_events(block["text"], lambda text: delta("text_delta", text=text))
    elif block["type"] == "thinking":
        yield start(thinking="", signature="")
        for half in filter(None, halves(block["thinking"])):
            yield delta("thinking_delta", thinking=half)
        yield delta("signature_delta", signature=block["signature"])
    elif block["type"] == "redacted_thinking":
        yield start()
    else:
        yield start(input={})
        yield delta("input_json_delta", partial_json="")
        if call.arguments == "{}":
            return  # A call without arguments gets no argument text.
        pieces = [*argument_events(call, lambda part: delta("input_json_delta", partial_json=part))]
        if _is_buffered(request, call):
            pauses = [each for piece in pieces if piece is Pause.DRIP for each in (piece, _PING)]
            pieces = pauses + [piece for piece in pieces if piece is not Pause.DRIP]
        yield from pieces


def _is_buffered(request, call):
    tools = request.body.get("tools") or []
    eager = any(tool.get("eager_input_streaming") for tool in tools if tool["name"] == call.name)
    return request.provider.buffers_arguments and not eager
