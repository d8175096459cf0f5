"""A ModelRequest as the body of `POST /chat/completions`."""

import itertools
import json
import operator
from collections.abc import Sequence
from typing import Any

import attrs

from linx.ports.model import ModelCall, ModelMessage, ModelRequest, ToolSpec

ASKS_FOR_USAGE = b'"stream_options": {"include_usage": true}'


class Bodies:
    """A request mostly repeats the one before it, and those messages are not encoded again."""

    def __init__(self) -> None:
        self._messages: Sequence[ModelMessage] = ()
        self._encoded: list[bytes] = []

    def of(self, request: ModelRequest, *, ask_for_usage: bool) -> bytes:
        rest: dict[str, Any] = {"model": request.model, "stream": request.stream}
        if request.stream and ask_for_usage:
            rest["stream_options"] = {"include_usage": True}
        if request.tools:
            rest["tools"] = [_tool(tool) for tool in request.tools]
        messages = b",".join(self._encode(tuple(request.messages)))
        return b'{"messages": [%b], %b' % (messages, json.dumps(rest).encode()[1:])

    def _encode(self, messages: Sequence[ModelMessage]) -> list[bytes]:
        differing = map(operator.is_not, messages, self._messages)
        shared = min(len(messages), len(self._messages))
        same = next(itertools.compress(itertools.count(), differing), shared)
        self._encoded[same:] = [json.dumps(_message(each)).encode() for each in messages[same:]]
        self._messages = messages
        return self._encoded


def _tool(tool: ToolSpec) -> dict[str, Any]:
    return {"type": "function", "function": attrs.asdict(tool)}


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
