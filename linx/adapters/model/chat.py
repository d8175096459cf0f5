"""OpenAI's Chat Completions API, in any provider's Dialect."""

from collections.abc import Iterator
from typing import Any

import attrs

from linx.adapters.model.chat_calls import CallFragments
from linx.adapters.model.chat_reasoning import Reasoning, ThinkTags
from linx.adapters.model.encoding import (
    data_url,
    fitting_id,
    reply_parts,
    tool_results,
    user_content,
)
from linx.adapters.model.errors import ApiError
from linx.adapters.model.reader import DeltaKind, ReplyReader, count, joined, stated_cost
from linx.adapters.model.wire import Json, MessageGroup, Settings, Wire, present
from linx.domain.dialects import Api, Dialect
from linx.domain.events import AssistantDelta, ThoughtDelta
from linx.domain.thread import Part, PartKind
from linx.domain.usage import Usage
from linx.ports.model import ModelRequest

# The key in a thought's opaque data for the `<think>` block that began the content.
_TAGGED = "content"


def _fields(request: ModelRequest, system: str, settings: Settings) -> Json:
    dialect, options = settings.dialect, request.options
    body = present(model=request.model, stream=request.stream, temperature=options.temperature)
    if request.stream:
        body |= settings.optional("stream_options", {"stream_options": {"include_usage": True}})
    if request.tools:
        body["tools"] = [{"type": "function", "function": attrs.asdict(t)} for t in request.tools]
    if max_tokens := options.max_tokens or settings.max_tokens:
        body[dialect.max_tokens_field] = max_tokens
    if options.effort:
        effort: Any = options.effort
        for key in reversed(dialect.effort_field):
            effort = {key: effort}
        body |= effort
    if request.schema is not None:
        wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": request.schema}}
        body |= settings.optional("schema", {"response_format": wanted})
    if request.model.startswith(dialect.ask_to_cache):
        body |= settings.optional("cache_control", {"cache_control": {"type": "ephemeral"}})
    return body


def _encode_group(group: MessageGroup) -> list[Json]:
    if group.is_reply:
        return [_assistant_message(group)]
    dialect = group.settings.dialect
    messages: list[Json] = [
        {
            "role": "tool",
            "content": result.text,
            "tool_call_id": fitting_id(result.call_id, result, group, dialect.call_id_pattern),
        }
        for result in tool_results(group)
    ]
    if content := list(user_content(group)):
        if messages and dialect.strict_roles:
            messages.append({"role": "assistant", "content": "I stopped here."})
        texts = [each for each in content if isinstance(each, str)]
        parts = [
            {"type": "text", "text": each}
            if isinstance(each, str)
            else {"type": "image_url", "image_url": {"url": data_url(each)}}
            for each in content
        ]
        only_text = len(texts) == len(content)
        messages.append({"role": "user", "content": "\n\n".join(texts) if only_text else parts})
    return messages


def _assistant_message(group: MessageGroup) -> Json:
    dialect = group.settings.dialect
    reasoning: Json = {}
    if dialect.reasoning_always and group.with_tools:
        reasoning["reasoning_content"] = ""
    texts, calls = [], []
    for part in reply_parts(group, dialect.call_id_pattern):
        if part.kind is PartKind.THOUGHT:
            reasoning |= part.opaque
        elif part.kind is PartKind.TEXT:
            texts.append(part.text)
        else:
            function = {"name": part.name, "arguments": part.text}
            calls.append(
                {**part.opaque, "id": part.call_id, "type": "function", "function": function}
            )
    content = reasoning.pop(_TAGGED, "") + "\n\n".join(texts)
    message = {
        "role": "assistant",
        "content": content,
        **group.settings.optional("reasoning_replay", reasoning),
    }
    if calls:
        calls[0] = {**dialect.unsigned_call, **calls[0]}
        message |= {"content": content or None, "tool_calls": calls}
    return message


class ChatReader(ReplyReader):
    api = Api.CHAT

    def __init__(self, dialect: Dialect, *, labelled_as_stream: bool) -> None:
        super().__init__(dialect, labelled_as_stream=labelled_as_stream)
        self._has_deltas = False
        self._text: list[str] = []
        self._tags = ThinkTags()
        self._reasoning = Reasoning(dialect.reasoning_fields)
        self._calls = CallFragments()

    def _read_event(self, event: Json) -> None:
        choices = event.get("choices")
        choice = (choices and choices[0]) or {}
        # Kimi puts the usage inside the choice, and Groq under a key of its own.
        usage = (
            event.get("usage") or choice.get("usage") or (event.get("x_groq") or {}).get("usage")
        )
        if isinstance(usage, dict):
            self._read_usage(usage)
        self._read_choice(choice)
        is_bare_error = event.keys() & _ERROR_KEYS and not event.keys() & {"choices", "usage"}
        if event.get("error") or choice.get("error") or is_bare_error:
            raise ApiError.from_body(choice if choice.get("error") else event)
        if (reason := choice.get("finish_reason")) and reason != "null":
            # OpenRouter passes on the provider's own reason beside a plain `stop`.
            native = str(choice.get("native_finish_reason"))
            self._stop(native if "MALFORMED" in native else reason)
        elif self._is_document and self._has_deltas:
            self._stop("stop")

    def _on_done_marker(self) -> None:
        super()._on_done_marker()
        self._stop("stop")

    def _parts(self) -> Iterator[Part]:
        self._add_split(*self._tags.finish())
        opaque = self._reasoning.fields() | present(**{_TAGGED: self._tags.block() or None})
        if opaque:
            yield Part(PartKind.THOUGHT, opaque=opaque)
        if self._text:
            yield Part(PartKind.TEXT, joined(self._text))
        yield from self._calls.finish()

    def _read_choice(self, choice: Json) -> None:
        # Some streams repeat the whole message at the end.
        delta = choice.get("delta") or (not self._has_deltas and choice.get("message"))
        if not delta:
            return
        self._has_deltas = True
        if len(delta) > 1 or "content" not in delta:
            self._add(ThoughtDelta, self._reasoning.add(delta))
        if content := delta.get("content") or delta.get("refusal"):
            self._add(AssistantDelta, content)
        for fragment in delta.get("tool_calls") or ():
            self.argument_size += self._calls.add(fragment or {})

    def _add(self, kind: DeltaKind, content: Any) -> None:
        """Add content, which is text, a typed part, or a list of those."""
        if isinstance(content, str):
            self._add_split(*((content, "") if kind is ThoughtDelta else self._tags.feed(content)))
        elif isinstance(content, list):
            for part in content:
                self._add(kind, part)
        elif isinstance(content, dict):
            thinking = content.get("type") in ("thinking", "reasoning")
            inner = content.get("text") or content.get("thinking") or content.get("refusal")
            self._add(ThoughtDelta if thinking else kind, inner)

    def _add_split(self, thought: str, text: str) -> None:
        if thought:
            self._show(ThoughtDelta, thought)
        if text:
            self._show(AssistantDelta, text)
            self._text.append(text)

    def _read_usage(self, usage: Json) -> None:
        read = count(usage, "prompt_tokens") or self.usage.input_tokens
        written = count(usage, "completion_tokens") or self.usage.output_tokens
        # Gemini counts its thinking only in the total.
        hidden = max(count(usage, "total_tokens") - read - written, 0)
        self.usage = Usage(
            input_tokens=read,
            output_tokens=written + hidden,
            cached_tokens=count(usage, "prompt_tokens_details", "cached_tokens")
            or count(usage, "prompt_cache_hit_tokens")
            or count(usage, "cached_tokens"),
            cache_write_tokens=count(usage, "prompt_tokens_details", "cache_write_tokens"),
            reasoning_tokens=count(usage, "completion_tokens_details", "reasoning_tokens")
            or hidden,
            cost=stated_cost(usage),
        )


_ERROR_KEYS = {"message", "msg", "detail"}

WIRE = Wire(
    path="/chat/completions",
    history_key="messages",
    encode_group=_encode_group,
    fields=_fields,
    reader=ChatReader,
    system_in_history=True,
)
