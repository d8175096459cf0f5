"""OpenAI's Responses API. The server stores nothing, so each request holds every earlier item."""

from collections.abc import Iterator

import attrs

from linx.adapters.model.errors import ApiError, TruncatedReply
from linx.adapters.model.reader import ReplyReader, count, joined, stated_cost
from linx.adapters.model.wire import (
    Json,
    MessageGroup,
    Settings,
    WireFormat,
    data_url,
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
from linx.ports.model import ModelRequest

_CALL_FIELDS = ("type", "call_id", "name", "arguments")
_UNFINISHED = ("queued", "in_progress", "cancelled")


def _fields(request: ModelRequest, system: str, settings: Settings) -> Json:
    options = request.options
    reasoning = present(effort=options.effort, **settings.optional("summary", {"summary": "auto"}))
    body = present(
        model=request.model,
        stream=request.stream,
        store=False,
        instructions=system or None,
        reasoning=reasoning or None,
        max_output_tokens=options.max_tokens or settings.max_tokens,
        temperature=options.temperature,
    )
    body |= settings.optional("include", {"include": ["reasoning.encrypted_content"]})
    if request.cache_key:
        body |= settings.optional("prompt_cache_key", {"prompt_cache_key": request.cache_key})
    if request.tools:
        # Strict mode would make every optional argument required.
        body["tools"] = [
            {"type": "function", **attrs.asdict(tool), "strict": False} for tool in request.tools
        ]
    if request.schema is not None:
        wanted = {"type": "json_schema", "name": "reply", "schema": request.schema, "strict": False}
        body |= settings.optional("schema", {"text": {"format": wanted}})
    return body


def _encode_group(group: MessageGroup) -> list[Json]:
    if group.is_reply:
        return [_item(part) for part in reply_parts(group)]
    items: list[Json] = []
    for result in tool_results(group):
        text, images = result_content(result, group)
        items.append(
            {
                "type": "function_call_output",
                "call_id": fitting_id(result.call_id, result, group),
                "output": [_input(text), *map(_input, images)] if images else text,
            }
        )
    content = list(map(_input, user_content(group)))
    return [*items, {"role": "user", "content": content}] if content else items


def _input(content: str | Attachment) -> Json:
    if isinstance(content, str):
        return {"type": "input_text", "text": content}
    return {"type": "input_image", "image_url": data_url(content), "detail": "auto"}


def _item(part: Part) -> Json:
    if part.kind is PartKind.CALL:
        call = {"call_id": part.call_id, "name": part.name, "arguments": part.text}
        return {"type": "function_call", **part.opaque, **call}
    return dict(part.opaque) or {"type": "message", "role": "assistant", "content": part.text}


class ResponsesReader(ReplyReader):
    api = Api.RESPONSES

    def __init__(self, dialect: Dialect, *, labelled_as_stream: bool) -> None:
        super().__init__(dialect, labelled_as_stream=labelled_as_stream)
        self._items: list[Json] = []
        self._has_text = self._has_thought = False
        # Whether the item that is now coming has had a delta of text.
        self._item_was_shown = False

    def _read_event(self, event: Json) -> None:
        match str(event.get("type")).removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self._show_text(event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._has_thought = True
                self._show(ThoughtDelta, event["delta"])
            case "reasoning_summary_part.added" if self._has_thought:
                self._show(ThoughtDelta, "\n\n")
            case "function_call_arguments.delta":
                self.argument_size += len(event["delta"])
            case "output_item.done":
                self._add_item(event["item"])
            case "completed" | "incomplete" | "failed" as status:
                self.closed = True
                self._read_response(event["response"], status)
            case "error":
                raise ApiError.from_body(event)
            case _ if "output" in event:
                self._read_response(event, event.get("status"))
            case _ if event.get("error"):
                raise ApiError.from_body(event)

    def _parts(self) -> Iterator[Part]:
        # Reasoning must be followed by the item that it led to.
        while self._items and self._items[-1]["type"] == "reasoning":
            self._items.pop()
        return map(_part, self._items)

    def _show_text(self, text: str) -> None:
        if text and self._has_text and not self._item_was_shown:
            self._show(AssistantDelta, "\n\n")
        if text:
            self._has_text = self._item_was_shown = True
            self._show(AssistantDelta, text)

    def _add_item(self, item: Json) -> None:
        self._items.append(item)
        if item["type"] == "message":
            if not self._item_was_shown:
                self._show_text(_part(item).text)
            self._item_was_shown = False
        elif item["type"] == "reasoning" and not self._has_thought:
            pieces = item.get("summary") or item.get("content") or ()
            self._show(ThoughtDelta, "\n\n".join(piece["text"] for piece in pieces))

    def _read_response(self, response: Json, status: str | None) -> None:
        usage = response.get("usage") or {}
        self.usage = Usage(
            input_tokens=count(usage, "input_tokens"),
            output_tokens=count(usage, "output_tokens"),
            cached_tokens=count(usage, "input_tokens_details", "cached_tokens"),
            cache_write_tokens=count(usage, "input_tokens_details", "cache_write_tokens"),
            reasoning_tokens=count(usage, "output_tokens_details", "reasoning_tokens"),
            cost=stated_cost(usage),
        )
        if status == "failed" or response.get("error"):
            raise ApiError.from_body({"error": response.get("error") or {"code": "server_error"}})
        output = response.get("output") or []
        if not self._items:
            for item in output:
                self._add_item(item)
        # Azure gives the encrypted reasoning only here.
        encrypted = {item.get("id"): item.get("encrypted_content") for item in output}
        for item in self._items:
            if not item.get("encrypted_content") and encrypted.get(item.get("id")):
                item["encrypted_content"] = encrypted[item.get("id")]
        if status in _UNFINISHED:
            raise TruncatedReply
        why = (response.get("incomplete_details") or {}).get("reason")
        cut_short = "content_filter" if why == "content_filter" else "length"
        self._stop(cut_short if status == "incomplete" else "stop")


def _part(item: Json) -> Part:
    if item["type"] == "function_call":
        return Part(
            PartKind.CALL,
            joined([item.get("arguments") or ""]),
            call_id=str(item.get("call_id") or ""),
            name=str(item.get("name") or ""),
            opaque={key: value for key, value in item.items() if key not in _CALL_FIELDS},
        )
    if item["type"] == "message":
        texts = (each.get("text") or each.get("refusal") or "" for each in item["content"])
        return Part(PartKind.TEXT, joined(texts), opaque=item)
    return Part(PartKind.THOUGHT, opaque=item)


WIRE = WireFormat(
    path="/responses",
    history_key="input",
    encode_group=_encode_group,
    fields=_fields,
    reader=ResponsesReader,
)
