"""Anthropic's Messages API."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from linx.adapters.model.errors import ApiError
from linx.adapters.model.reader import DeltaKind, ReplyReader, count, joined, stated_cost
from linx.adapters.model.wire import (
    Json,
    MessageGroup,
    Settings,
    WireFormat,
    displaced_images,
    fitting_id,
    present,
    reply_parts,
    result_content,
    tool_results,
    user_content,
)
from linx.domain.dialects import Api, Dialect
from linx.domain.events import AssistantDelta, ThoughtDelta
from linx.domain.thread import Attachment, Part, PartKind
from linx.domain.usage import Usage
from linx.ports.model import ModelMessage, ModelRequest

# The API needs a limit. Every current model takes this one, and an older one names its own.
DEFAULT_MAX_TOKENS = 64_000
# The field of a block that each kind of delta adds to.
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_SHOWN: dict[str, DeltaKind] = {"text": AssistantDelta, "thinking": ThoughtDelta}


def _cache_mark(settings: Settings) -> Mapping[str, Any]:
    # Blocks are marked by hand, because gateways do not know the top-level field.
    return settings.optional("cache_control", {"cache_control": {"type": "ephemeral"}})


def _fields(request: ModelRequest, system: str, settings: Settings) -> Json:
    options = request.options
    body = present(
        model=request.model,
        stream=request.stream,
        max_tokens=options.max_tokens or settings.max_tokens or DEFAULT_MAX_TOKENS,
        temperature=options.temperature,
    )
    if system:
        body["system"] = [{"type": "text", "text": system, **_cache_mark(settings)}]
    if request.tools:
        # Otherwise a long argument is held back whole, which looks like a stall.
        eager = settings.optional("eager_input_streaming", {"eager_input_streaming": True})
        body["tools"] = [
            {"name": t.name, "description": t.description, "input_schema": t.parameters, **eager}
            for t in request.tools
        ]
    output = present(effort=options.effort)
    if options.effort:
        thinking = {"type": "adaptive", "display": "summarized"}
        body |= settings.optional("thinking", {"thinking": thinking})
    if request.schema is not None:
        wanted = {"type": "json_schema", "schema": request.schema}
        output |= settings.optional("schema", {"format": wanted})
    return body | present(output_config=output or None)


def _encode_group(group: MessageGroup) -> list[Json]:
    if group.is_reply:
        parts = reply_parts(group)
        # The API refuses a blank text block, though its models write them.
        blocks = [_block(p) for p in parts if p.kind is not PartKind.TEXT or p.text.strip()]
        return [{"role": "assistant", "content": blocks}] if blocks else []
    results = tool_results(group)
    blocks = [_result_block(result, group) for result in results]
    blocks += map(_user_block, displaced_images([r for r in results if r.failed], group))
    blocks += map(_user_block, user_content(group))
    if blocks and group.ends_cache:
        blocks[-1] |= _cache_mark(group.settings)
    return [{"role": "user", "content": blocks}] if blocks else []


def _result_block(result: ModelMessage, group: MessageGroup) -> Json:
    text, images = result_content(result, group)
    # An error may hold only text, and a list no blank text.
    blocks = ([_user_block(text)] if text.strip() else []) + list(map(_user_block, images))
    return {
        "type": "tool_result",
        "tool_use_id": fitting_id(result.call_id, result, group),
        "content": blocks if images and not result.failed else text,
        "is_error": result.failed,
    }


def _block(part: Part) -> Json:
    if part.kind is PartKind.THOUGHT:
        return dict(part.opaque)
    if part.kind is PartKind.TEXT:
        return {"type": "text", "text": part.text}
    call = {"type": "tool_use", "id": part.call_id, "name": part.name}
    return {**part.opaque, **call, "input": json.loads(part.text)}


def _user_block(content: str | Attachment) -> Json:
    if isinstance(content, str):
        return {"type": "text", "text": content}
    source = {"type": "base64", "media_type": content.media_type, "data": content.data}
    return {"type": "image", "source": source}


@attrs.define
class _ContentBlock:
    """A content block as it started, and the deltas for each of its fields."""

    start: Json
    deltas: dict[str, list[str]] = attrs.field(factory=dict)

    def as_part(self) -> Part:
        grown = {k: joined([self.start.get(k) or "", *more]) for k, more in self.deltas.items()}
        block = self.start | grown
        if block["type"] == "text":
            return Part(PartKind.TEXT, block["text"])
        if block["type"] != "tool_use":
            return Part(PartKind.THOUGHT, opaque=block)
        whole = json.dumps(block.pop("input", None) or {}, ensure_ascii=False)
        return Part(
            PartKind.CALL,
            block.pop("partial_json", "") or whole,
            call_id=str(block.pop("id", "")),
            name=str(block.pop("name", "")),
            opaque={key: value for key, value in block.items() if value and key != "type"},
        )


class MessagesReader(ReplyReader):
    api = Api.MESSAGES

    def __init__(self, dialect: Dialect, *, labelled_as_stream: bool) -> None:
        super().__init__(dialect, labelled_as_stream=labelled_as_stream)
        self._blocks: dict[int, _ContentBlock] = {}
        self._counts: Json = {}
        self._stop_reason = None

    def _read_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._read_delta(event["index"], event["delta"])
            case "content_block_start":
                self._start_block(event["index"], event["content_block"])
            case "message_start":
                self._read_usage(event["message"].get("usage"))
            case "message_delta":
                self._read_usage(event.get("usage"))
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
            case "message_stop":
                self.closed = True
                self._stop(self._stop_reason)
            case "message":
                for index, block in enumerate(event["content"]):
                    self._start_block(index, block)
                self._read_usage(event.get("usage"))
                self._stop(event.get("stop_reason"))
            case _ if event.get("error"):
                raise ApiError.from_body(event)

    def _parts(self) -> Iterator[Part]:
        return (block.as_part() for block in self._blocks.values())

    def _start_block(self, index: int, block: Json) -> None:
        self._blocks[index] = _ContentBlock(block)
        if kind := _SHOWN.get(block["type"]):
            self._show(kind, block.get(block["type"]))

    def _read_delta(self, index: int, delta: Json) -> None:
        if field := _DELTA_FIELDS.get(delta["type"]):
            self._blocks[index].deltas.setdefault(field, []).append(delta[field])
            if kind := _SHOWN.get(field):
                self._show(kind, delta[field])
            elif field == "partial_json":
                self.argument_size += len(delta[field])

    def _read_usage(self, usage: Json | None) -> None:
        """Update `usage` from the server's running totals. A null keeps the earlier count."""
        counts = self._counts
        counts |= present(**usage or {})
        cached = count(counts, "cache_read_input_tokens")
        written = count(counts, "cache_creation_input_tokens")
        self.usage = Usage(
            input_tokens=count(counts, "input_tokens") + cached + written,
            output_tokens=count(counts, "output_tokens"),
            cached_tokens=cached,
            cache_write_tokens=written,
            reasoning_tokens=count(counts, "output_tokens_details", "thinking_tokens"),
            cost=stated_cost(counts),
        )


WIRE = WireFormat(
    path="/messages",
    history_key="messages",
    encode_group=_encode_group,
    fields=_fields,
    reader=MessagesReader,
    marks_cache=True,
)
