"""OpenAI's Chat Completions API, in any provider's Dialect."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from linx.adapters.model.errors import ApiError
from linx.adapters.model.reader import DeltaKind, ReplyReader, count, joined, stated_cost
from linx.adapters.model.wire import (
    Json,
    MessageGroup,
    Settings,
    WireFormat,
    data_url,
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
            "content": result_content(result, group)[0],
            "tool_call_id": fitting_id(result.call_id, result, group, dialect.call_id_pattern),
        }
        for result in tool_results(group)
    ]
    # Only a user's message may hold an image.
    images = list(displaced_images(tool_results(group), group))
    if content := [*images, *user_content(group)]:
        if messages and dialect.strict_roles:
            between = "I will look at the image." if images else "I stopped here."
            messages.append({"role": "assistant", "content": between})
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
        is_bare_error = not ("choices" in event or "usage" in event) and event.keys() & _ERROR_KEYS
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

WIRE = WireFormat(
    path="/chat/completions",
    history_key="messages",
    encode_group=_encode_group,
    fields=_fields,
    reader=ChatReader,
    system_in_history=True,
)


_STANDARD_FIELDS = ("index", "id", "type", "function")
# No tool has a name near this long.
_MAX_NAME = 1000


@attrs.define
class _CallDraft:
    id: str = ""
    name: str = ""
    arguments: list[str] = attrs.field(factory=list)
    extra: dict[str, Any] = attrs.field(factory=dict)
    # Where a scan of the first `_scanned` fragments has got to.
    _scanned: int = 0
    _depth: int = 0
    _in_string: bool = False
    _last_token: str = ""

    def is_complete(self) -> bool:
        """Return whether the arguments' object has closed. No fragment is scanned twice."""
        unscanned = "".join(self.arguments[self._scanned :])
        self._scanned = len(self.arguments)
        if self._last_token == "\\":
            unscanned = "\\" + unscanned
        for token in re.findall(r'(?s)\\.?|["{}]', unscanned):
            self._last_token = token
            if token == '"':
                self._in_string = not self._in_string
            elif not self._in_string:
                self._depth += (token == "{") - (token == "}")
        return self._last_token == "}" and not (self._depth or self._in_string)


class CallFragments:
    """Sorts fragments into calls.

    Gateways leave out the index or the id, repeat the name, or give every call index 0.
    """

    def __init__(self) -> None:
        self._drafts: list[_CallDraft] = []
        self._by_index: dict[object, _CallDraft] = {}
        self._by_id: dict[str, _CallDraft] = {}

    def add(self, fragment: dict[str, Any]) -> int:
        """Take in a fragment, and return how many characters of arguments it held."""
        function = fragment.get("function") or {}
        call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        draft = self._draft_for(fragment.get("index"), call_id, name, text)
        if call_id and not draft.id:
            draft.id, self._by_id[call_id] = call_id, draft
        if name and name != draft.name:
            draft.name = (draft.name + name)[:_MAX_NAME]
        draft.arguments += [text] if text else []
        draft.extra |= {k: v for k, v in fragment.items() if v and k not in _STANDARD_FIELDS}
        return len(text)

    def finish(self) -> Iterator[Part]:
        for draft in self._drafts:
            if draft.name or draft.arguments:
                arguments = joined(draft.arguments)
                yield Part(PartKind.CALL, arguments, draft.id, draft.name, opaque=draft.extra)

    def _draft_for(self, index: object, call_id: str, name: str, text: str) -> _CallDraft:
        draft = self._by_index.get(index)
        if index is None and call_id:
            draft = self._by_id.get(call_id, draft)
        if draft is not None and name and draft.name:
            another_id = call_id and draft.id and call_id != draft.id
            if another_id or ((text or name != draft.name) and draft.is_complete()):
                draft = None
        if draft is None:
            self._drafts.append(draft := _CallDraft())
        self._by_index[index] = draft
        return draft


_TEXT_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_DETAILS = "reasoning_details"
# The types of OpenRouter's details that come in pieces, and the key of each one's text.
_JOINED_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_OPEN, _CLOSE = "<think>", "</think>"


class Reasoning:
    """Gathers the reasoning fields of a reply's deltas. `wanted` are those to send back."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self._wanted = wanted
        self._texts: dict[str, list[str]] = {}
        # Each entry with the pieces of its text. None until the server sends the field at all.
        self._details: list[tuple[dict[str, Any], list[str]]] | None = None

    def add(self, delta: dict[str, Any]) -> Any:
        """Take in a delta, and return the thought in it that a person can read."""
        readable = None
        for field in _TEXT_FIELDS:
            readable = readable or delta.get(field)
            if field in self._wanted and isinstance(delta.get(field), str):
                self._texts.setdefault(field, []).append(delta[field])
        if isinstance(details := delta.get(_DETAILS), list):
            self._details = self._details or []
            in_details = "".join([self._add_detail(self._details, entry) for entry in details])
            return readable or in_details
        return readable

    def fields(self) -> dict[str, Any]:
        """Return the fields to put on the assistant message in later requests."""
        fields: dict[str, Any] = {name: joined(texts) for name, texts in self._texts.items()}
        if self._details is not None and _DETAILS in self._wanted:
            whole = (
                entry | {_JOINED_DETAILS[entry["type"]]: joined(texts)} if texts else entry
                for entry, texts in self._details
            )
            fields[_DETAILS] = [entry for entry in whole if not _is_unsigned_claude_text(entry)]
        return fields

    @staticmethod
    def _add_detail(details: list[tuple[dict[str, Any], list[str]]], entry: dict[str, Any]) -> str:
        key = _JOINED_DETAILS.get(entry.get("type", ""))
        if key is None:
            details.append((entry, []))
            return ""
        last = details[-1][0] if details else {}
        goes_on = all(last.get(name) == entry.get(name) for name in ("type", "index"))
        # A signature closes its block.
        if not goes_on or (last.get("signature") and entry.get(key)):
            details.append((dict(entry), []))
        details[-1][0].update({name: value for name, value in entry.items() if value})
        details[-1][1].append(text := str(entry.get(key) or ""))
        return text


def _is_unsigned_claude_text(entry: dict[str, Any]) -> bool:
    from_claude = str(entry.get("format")).startswith("anthropic")
    return from_claude and entry.get("type") == "reasoning.text" and not entry.get("signature")


class ThinkTags:
    """Splits a `<think>…</think>` block off the start of streamed content.

    A tag may be cut anywhere, so text that could be the start of one is held back.
    """

    def __init__(self) -> None:
        self._state = self._before
        self._held = ""
        # The white space that the content began with, until it is known what follows.
        self._space: list[str] = []
        self._block: list[str] = []

    def feed(self, text: str) -> tuple[str, str]:
        """Return the thought and the answer that this text completes."""
        text, self._held = self._held + text, ""
        return self._state(text)

    def finish(self) -> tuple[str, str]:
        """Return the thought and the answer that were still held back."""
        held, self._held = self._held, ""
        return (held, "") if self._block else ("", self._leading_space() + held)

    def block(self) -> str:
        """Return the block as it came, with its tags and the space around it."""
        return joined(self._block)

    def _before(self, text: str) -> tuple[str, str]:
        rest = text.lstrip()
        self._space.append(text.removesuffix(rest))
        if rest.startswith(_OPEN):
            self._block.append(self._leading_space() + _OPEN)
            self._state = self._inside
            return self._inside(rest.removeprefix(_OPEN))
        if _OPEN.startswith(rest):
            self._held = rest
            return "", ""
        self._state = self._answer
        return "", self._leading_space() + rest

    def _leading_space(self) -> str:
        space, self._space = self._space, []
        return "".join(space)

    def _inside(self, text: str) -> tuple[str, str]:
        thought, tag, rest = text.partition(_CLOSE)
        if tag:
            self._block.append(thought + tag)
            self._state = self._after
            return thought, self._after(rest)[1]
        start = text.rfind("<")
        if start >= 0 and _CLOSE.startswith(text[start:]):
            thought, self._held = text[:start], text[start:]
        self._block.append(thought)
        return thought, ""

    def _after(self, text: str) -> tuple[str, str]:
        answer = text.lstrip()
        self._block.append(text.removesuffix(answer))
        if answer:
            self._state = self._answer
        return "", answer

    def _answer(self, text: str) -> tuple[str, str]:
        return "", text
