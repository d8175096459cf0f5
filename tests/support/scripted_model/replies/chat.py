"""A reply in a provider's dialect of Chat Completions."""

import time

from tests.support.scripted_model import script
from tests.support.scripted_model.errors import error_body
from tests.support.scripted_model.replies.stream import Pause, argument_events, halves, text_events
from tests.support.scripted_model.signatures import sign

_PRICE_OF_A_TOKEN = 1e-6


def whole(request, reply, usage):
    thought, _ = _thought(request, reply)
    message = {"role": "assistant", "content": None if reply.calls else ""} | thought
    if isinstance(message["content"], list):
        message["content"] = [*message["content"], {"type": "text", "text": reply.text}]
    elif reply.text:
        message["content"] = (message["content"] or "") + reply.text
    if reply.calls:
        message["tool_calls"] = _calls(request, reply)
    choice = {"index": 0, "message": message, "finish_reason": _finish(request, reply)}
    body = {"object": "chat.completion", "choices": [choice]}
    return _head(request, reply) | body | {"usage": _usage(request, reply, usage)}


def events(request, reply, usage):
    provider, head = request.provider, _head(request, reply)

    def chunk(delta, finish=None):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    comments = [f": {provider.comment}"] if provider.comment else []
    yield from comments
    yield chunk({"role": "assistant", "content": None if provider.sparse_replies else ""})
    yield from map(chunk, _thought(request, reply)[1])
    yield from comments
    if reply.text:
        yield from text_events(reply.text, lambda text: chunk({"content": text}))
    for delta in _call_deltas(request, reply):
        yield delta if isinstance(delta, Pause) else chunk({"tool_calls": [delta]})
    if not reply.text:
        yield Pause.MIDWAY

    last, counts = chunk({}, _finish(request, reply)), _usage(request, reply, usage)
    match provider.usage_place:
        case "last_chunk":
            yield last | {"usage": counts}
        case "choice":
            yield last | {"choices": [last["choices"][0] | {"usage": counts}]}
        case "extra_chunk":
            yield last
            yield chunk({"role": "assistant", "content": ""}) | {"usage": counts}
        case place:
            yield last | ({"x_groq": {"usage": counts}} if place == "x_groq" else {})
            if request.option("stream_options", "include_usage"):
                yield head | {"choices": [], "usage": counts}
    yield "data: [DONE]"


def failure(request, reply, spec):
    body = error_body(request, script.failure(spec))
    failed = {"choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": "error"}]}
    match request.provider.error_shape:
        case "openrouter":
            return [_head(request, reply) | body | failed]
        case "mistral":
            return [_head(request, reply) | failed, "data: [DONE]"]
        case "google":
            return body
    return [body]


def _head(request, reply):
    return {
        "id": f"chatcmpl-{reply.id}",
        "object": "chat.completion.chunk",
        "created": int(time.time()),
        "model": request.model,
    }


def _finish(request, reply):
    return reply.finish or (request.provider.call_finish if reply.calls else "stop")


def _calls(request, reply):
    earlier = sum(len(message.get("tool_calls") or []) for message in request.messages)
    calls = [
        {
            "id": request.provider.call_id.format(token=call.token, name=call.name, number=number),
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for number, call in enumerate(reply.calls, earlier)
    ]
    if calls and request.provider.thoughts == "call_signature":
        calls[0]["extra_content"] = {"google": {"thought_signature": sign(request)}}
    return calls


def _call_deltas(request, reply):
    for index, (call, entry) in enumerate(zip(reply.calls, _calls(request, reply), strict=True)):
        at = {"index": index} if request.provider.call_index else {}
        pieces = argument_events(call, lambda text, at=at: at | {"function": {"arguments": text}})
        if request.provider.whole_calls:
            yield from (piece for piece in pieces if piece is Pause.DRIP)
            yield at | entry
        else:
            yield at | entry | {"function": {"name": call.name, "arguments": ""}}
            yield from pieces


def _usage(request, reply, usage):
    counts = {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
    }
    cached = {"prompt_tokens_details": {"cached_tokens": usage.cached}}
    reasoning = {"completion_tokens_details": {"reasoning_tokens": usage.reasoning}}
    match request.provider.usage_shape:
        case "openai":
            counts |= cached | reasoning
        case "openrouter":
            cached["prompt_tokens_details"]["cache_write_tokens"] = usage.written
            counts |= cached | reasoning | {"cost": counts["total_tokens"] * _PRICE_OF_A_TOKEN}
        case "google":
            counts |= cached | {"completion_tokens": usage.output - usage.reasoning}
        case "deepseek":
            counts |= reasoning | {"prompt_cache_hit_tokens": usage.cached}
            counts["prompt_cache_miss_tokens"] = usage.input - usage.cached
        case "llama.cpp":
            counts |= cached
        case "moonshot":
            counts["cached_tokens"] = usage.cached
    return counts if reply.cost is None else counts | {"cost": reply.cost}


def _thought(request, reply):
    """Return a thought as the fields of a whole message, and as the deltas of a stream."""
    if reply.thought is None:
        return {}, []
    return THOUGHT_FORMS[request.provider.thoughts](request, reply.thought)


def _in_field(name):
    return lambda request, text: ({name: text}, [{name: half} for half in halves(text)])


def _in_tags(request, text):
    if request.body.get("reasoning_split"):
        return _in_details("MiniMax-response-v1")(request, text)
    first, second = halves(text)
    pieces = ["<thi", f"nk>\n{first}", f"{second}\n</th", "ink>\n\n"]
    return {"content": "".join(pieces)}, [{"content": piece} for piece in pieces]


def _in_list(request, text):
    def content(text):
        return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}

    return content(text), [content(half) for half in halves(text)]


def _in_details(format, field="text", seal=None):
    """Return OpenRouter's form. `seal` is "signature", "encrypted" or None."""

    def form(request, text):
        entry = {"type": f"reasoning.{field}", "format": format, "index": 0}
        details = [entry | {field: text}]
        deltas = [
            {"content": "", "reasoning": half, "reasoning_details": [entry | {field: half}]}
            for half in halves(text)
        ]
        if seal == "signature":
            details[0]["signature"] = sign(request, text)
            deltas.append({"reasoning_details": [entry | {"signature": sign(request, text)}]})
        elif seal == "encrypted":
            details.append(entry | {"type": "reasoning.encrypted", "data": sign(request)})
            deltas.append({"reasoning_details": details[1:]})
        return {"reasoning": text, "reasoning_details": details}, deltas

    return form


def _hidden(request, text):
    return {}, []


THOUGHT_FORMS = {
    "hidden": _hidden,
    "call_signature": _hidden,
    "reasoning": _in_field("reasoning"),
    "reasoning_content": _in_field("reasoning_content"),
    "think_tags": _in_tags,
    "content_list": _in_list,
    "plain_details": _in_details("unknown"),
    "signed_details": _in_details("anthropic-claude-v1", seal="signature"),
    "encrypted_details": _in_details("google-gemini-v1", seal="encrypted"),
    "summary_details": _in_details("openai-responses-v1", "summary", seal="encrypted"),
}
