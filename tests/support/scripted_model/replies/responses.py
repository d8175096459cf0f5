"""A reply in the format of OpenAI Responses."""

import itertools
import time

from tests.support.scripted_model import script
from tests.support.scripted_model.replies.stream import Pause, argument_events, halves, text_events
from tests.support.scripted_model.signatures import sign


def whole(request, reply, usage):
    counts = {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }
    if reply.cost is not None:
        counts["cost"] = reply.cost
    response = _opening(request, reply) | {"output": _items(request, reply), "usage": counts}
    if reply.finish is None or request.provider.sparse_replies:
        return response | {"status": "completed"}
    reason = "max_output_tokens" if reply.finish == "length" else reply.finish
    return response | {"status": "incomplete", "incomplete_details": {"reason": reason}}


def events(request, reply, usage):
    numbers = itertools.count()
    for event in _unnumbered_events(request, reply, whole(request, reply, usage)):
        yield event if isinstance(event, Pause) else event | {"sequence_number": next(numbers)}


def failure(request, reply, spec):
    rule = script.failure(spec)
    error = {"code": rule.code or "server_error", "message": rule.message}
    if spec.get("bare"):
        return [{"type": "error", **error, "param": None, "sequence_number": 99}]
    response = _opening(request, reply) | {"status": "failed", "error": error}
    return [_event("failed", response=response, sequence_number=99)]


def _event(name, /, **fields):
    return {"type": f"response.{name}", **fields}


def _opening(request, reply):
    return {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
    }


def _items(request, reply):
    items = []
    # checks/responses.py knows by the "r" that an item needs its reasoning.
    stem = reply.id + ("n" if reply.thought is None else "r")
    sparse = request.provider.sparse_replies
    status = "incomplete" if reply.finish and not sparse else "completed"
    if reply.thought is not None and sparse:
        content = [{"type": "reasoning_text", "text": reply.thought}]
        item = {"type": "reasoning", "id": f"rs_{reply.id}", "summary": [], "content": content}
        items.append(item | {"encrypted_content": ""})
    elif reply.thought is not None:
        shown = request.option("reasoning", "summary") or not request.provider.hides_thoughts
        summary = [{"type": "summary_text", "text": reply.thought}] if shown else []
        item = {"type": "reasoning", "id": f"rs_{reply.id}", "summary": summary}
        items.append(item | {"encrypted_content": sign(request)})
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        item = {"type": "message", "id": f"msg_{stem}0", "status": status, "role": "assistant"}
        phase = "commentary" if reply.calls else "final_answer"
        items.append(item | {"phase": phase, "content": [part]})
    for number, call in enumerate(reply.calls):
        item = {"type": "function_call", "id": f"fc_{stem}{number}", "status": status}
        named = {"call_id": f"call_{call.token}", "name": call.name}
        # Codex offers each MCP server as a namespace of tools.
        for group in request.body.get("tools") or ():
            if any(tool.get("name") == call.name for tool in group.get("tools", ())):
                named["namespace"] = group["name"]
        if sparse:
            named["call_id"] = item["id"]  # Then replies/sparse.py removes the `id`.
        items.append(item | named | {"arguments": call.arguments})
    return items


def _unnumbered_events(request, reply, response):
    yield _event("created", response=_opening(request, reply))
    yield _event("in_progress", response=_opening(request, reply))
    calls = iter(reply.calls)
    for index, item in enumerate(response["output"]):
        at = {"item_id": item["id"], "output_index": index}
        if item["type"] == "reasoning":
            # The encrypted content of the `added` event is not the final one.
            empty = {"summary": [], "encrypted_content": item["encrypted_content"][:20]}
            empty |= {"content": []} if "content" in item else {}
            inner = _reasoning_events(item, at)
        elif item["type"] == "message":
            empty, inner = {"content": [], "status": "in_progress"}, _text_events(item, at)
        else:
            empty = {"arguments": "", "status": "in_progress"}
            inner = _call_events(next(calls), at)
        yield _event("output_item.added", output_index=index, item=item | empty)
        yield from inner
        if reply.calls and not reply.text and item is response["output"][-1]:
            yield Pause.MIDWAY
        yield _event("output_item.done", output_index=index, item=item)
    if not reply.text and not reply.calls:
        yield Pause.MIDWAY
    yield _event(response["status"], response=response)


def _reasoning_events(item, at):
    for part in item.get("content", []):
        for half in halves(part["text"]):
            yield _event("reasoning_text.delta", delta=half, content_index=0, **at)
    at = at | {"summary_index": 0}
    for part in item["summary"]:
        yield _event("reasoning_summary_part.added", part=part | {"text": ""}, **at)
        for half in halves(part["text"]):
            yield _event("reasoning_summary_text.delta", delta=half, **at)
        yield _event("reasoning_summary_text.done", text=part["text"], **at)
        yield _event("reasoning_summary_part.done", part=part, **at)


def _text_events(item, at):
    (part,) = item["content"]
    at = at | {"content_index": 0}
    yield _event("content_part.added", part=part | {"text": ""}, **at)
    yield from text_events(
        part["text"], lambda text: _event("output_text.delta", delta=text, logprobs=[], **at)
    )
    yield _event("output_text.done", text=part["text"], logprobs=[], **at)
    yield _event("content_part.done", part=part, **at)


def _call_events(call, at):
    yield from argument_events(
        call, lambda text: _event("function_call_arguments.delta", delta=text, **at)
    )
    yield _event("function_call_arguments.done", arguments=call.arguments, **at)
