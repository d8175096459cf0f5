"""A scripted answer in each provider's format. A format gives (whole answer, stream events)."""

import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
MIDWAY: Json = {}  # Marker, compared by identity: where a stream is cut or stalled.


@dataclass
class Reply:
    """One model answer, whatever the wire format: text, or a single tool call."""

    model: str
    text: str = ""
    tool: str | None = None
    args: Json = field(default_factory=dict)
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    def halves(self) -> tuple[str, str]:
        middle = len(self.text) // 2
        return self.text[:middle], self.text[middle:]


def responses(reply: Reply) -> tuple[Json, list[Json]]:
    item: Json = {"id": f"item_{reply.id}", "status": "completed"}
    deltas: list[Json] = [MIDWAY]
    if reply.tool:
        item |= {"type": "function_call", "call_id": f"call_{reply.id}", "name": reply.tool}
        item["arguments"] = json.dumps(reply.args)
        opened = item | {"arguments": ""}
    else:
        item |= {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": reply.text, "annotations": []}]
        opened = item | {"content": []}
        delta = {"type": "response.output_text.delta", "item_id": item["id"]}
        at = {"output_index": 0, "content_index": 0}
        first, second = ({**delta, **at, "delta": half} for half in reply.halves())
        deltas = [first, MIDWAY, second]
    head = {"id": f"resp_{reply.id}", "object": "response", "model": reply.model}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    whole = {**head, "status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": head},
        {"type": "response.output_item.added", "output_index": 0, "item": opened},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def chat(reply: Reply) -> tuple[Json, list[Json]]:
    head = {"id": f"chatcmpl-{reply.id}", "created": int(time.time()), "model": reply.model}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    message: Json = {"role": "assistant", "content": reply.text}
    if reply.tool:
        function = {"name": reply.tool, "arguments": json.dumps(reply.args)}
        call = {"index": 0, "id": f"call_{reply.id}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
        finish, events = "tool_calls", [chunk(message), MIDWAY]
    else:
        first, second = reply.halves()
        finish = "stop"
        events = [chunk(message | {"content": first}), MIDWAY, chunk({"content": second})]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [*events, chunk({}, finish) | {"usage": usage}]


def anthropic(reply: Reply) -> tuple[Json, list[Json]]:
    def delta(**fields: str) -> Json:
        return {"type": "content_block_delta", "index": 0, "delta": fields}

    block: Json
    opened: Json
    if reply.tool:
        block = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": reply.tool}
        opened, block, stop = block | {"input": {}}, block | {"input": reply.args}, "tool_use"
        deltas = [delta(type="input_json_delta", partial_json=json.dumps(reply.args)), MIDWAY]
    else:
        block = {"type": "text", "text": reply.text}
        opened, stop = block | {"text": ""}, "end_turn"
        first, second = (delta(type="text_delta", text=half) for half in reply.halves())
        deltas = [first, MIDWAY, second]
    usage = {"input_tokens": 10, "output_tokens": 5}
    head = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": reply.model}
    whole = {**head, "content": [block], "stop_reason": stop, "usage": usage}
    return whole, [
        {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": opened},
        *deltas,
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def gemini(reply: Reply) -> tuple[Json, list[Json]]:
    def chunk(part: Json, last: bool) -> Json:
        candidate: Json = {"index": 0, "content": {"role": "model", "parts": [part]}}
        if not last:
            return {"candidates": [candidate]}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        return {"candidates": [candidate | {"finishReason": "STOP"}], "usageMetadata": usage}

    if reply.tool:
        whole = chunk({"functionCall": {"name": reply.tool, "args": reply.args}}, True)
        return whole, [MIDWAY, whole]
    first, second = reply.halves()
    events = [chunk({"text": first}, False), MIDWAY, chunk({"text": second}, True)]
    return chunk({"text": reply.text}, True), events


Wire = Callable[[Reply], tuple[Json, list[Json]]]
ROUTES: dict[str, Wire] = {
    "/responses": responses,
    "/chat/completions": chat,
    "/messages": anthropic,
    ":streamGenerateContent": gemini,
    ":generateContent": gemini,
}

# Default error code per status, as (OpenAI, Anthropic, Gemini).
ERROR_CODES = {
    400: ("invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"),
    401: ("invalid_api_key", "authentication_error", "UNAUTHENTICATED"),
    402: ("insufficient_quota", "billing_error", "FAILED_PRECONDITION"),
    403: ("permission_denied", "permission_error", "PERMISSION_DENIED"),
    429: ("rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED"),
    500: ("server_error", "api_error", "INTERNAL"),
}


def error_body(wire: Wire, step: Json) -> Json:
    """Shape a scripted failure like an error of that API."""
    status = step["status"]
    message = step.get("message", f"scripted failure {status}")
    codes = ERROR_CODES.get(status, ERROR_CODES[500 if status >= 500 else 400])
    if wire is anthropic:
        return {"type": "error", "error": {"type": step.get("code", codes[1]), "message": message}}
    if wire is gemini:
        return {"error": {"code": status, "status": step.get("code", codes[2]), "message": message}}
    code = step.get("code", codes[0])
    return {"error": {"type": code, "code": code, "message": message}}
