"""A ModelRequest as the body of `POST /chat/completions`."""

import json
from typing import Any

import attrs

from linx.ports.model import ModelCall, ModelMessage, ModelRequest


def request_body(request: ModelRequest, *, ask_for_usage: bool) -> bytes:
    body: dict[str, Any] = {
        "model": request.model,
        "messages": [_message(message) for message in request.messages],
        "stream": request.stream,
    }
    if request.stream and ask_for_usage:
        body["stream_options"] = {"include_usage": True}
    if request.tools:
        body["tools"] = [{"type": "function", "function": attrs.asdict(t)} for t in request.tools]
    return json.dumps(body).encode()


def _message(message: ModelMessage) -> dict[str, Any]:
    wire: dict[str, Any] = {**message.extra, "role": message.role, "content": message.text}
    if message.images:
        urls = (f"data:{image.media_type};base64,{image.data}" for image in message.images)
        text = [{"type": "text", "text": message.text}] if message.text else []
        wire["content"] = text + [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    if message.calls:
        wire |= {"content": message.text or None, "tool_calls": [*map(_call, message.calls)]}
    if message.role == "tool":
        wire["tool_call_id"] = message.call_id
    return wire


def _call(call: ModelCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {**call.extra, "id": call.id, "type": "function", "function": function}
