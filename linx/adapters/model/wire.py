"""What an API's module provides, and the request encoding that all three APIs share."""

import hashlib
import itertools
import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from linx.adapters.model.reader import ReplyReader
from linx.domain.dialects import Api, Dialect
from linx.domain.thread import Attachment, Part, PartKind
from linx.domain.usage import Usage
from linx.ports.model import ModelMessage, ModelRequest

Json = dict[str, Any]


@attrs.frozen(kw_only=True)
class Settings:
    """How to ask one model: its provider's Dialect, and what its refusals have taught."""

    api: Api
    dialect: Dialect
    # Optional fields to leave out, by their names in `adaptation.OPTIONAL_FIELDS`.
    omitted: frozenset[str] = frozenset()
    # The longest reply to ask for, where the user set none.
    max_tokens: int | None = None
    # The hashes of images to replace by a note.
    refused_images: frozenset[int] = frozenset()

    def optional(self, name: str, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the fields, or none if the server has refused them."""
        return {} if name in self.omitted else fields


@attrs.define(kw_only=True)
class RequestAttempt:
    """One try at a request: what was sent, and what has come back."""

    request: ModelRequest
    body: bytes
    settings: Settings
    # Those of the request's first attempt.
    first_settings: Settings
    # Whether the user named the API.
    api_is_fixed: bool
    usage: Usage = Usage()
    has_text: bool = False


@attrs.frozen(kw_only=True)
class MessageGroup:
    """Neighbouring messages of one side: the model's replies, or all that answers them."""

    messages: Sequence[ModelMessage]
    settings: Settings
    with_tools: bool
    # Whether the provider should cache the request up to the end of this group.
    ends_cache: bool = False

    @property
    def is_reply(self) -> bool:
        return self.messages[0].role == "assistant"


@attrs.frozen(kw_only=True)
class WireFormat:
    """One API's request and events."""

    path: str
    # The body's key for the conversation, whose items `encode_group` makes.
    history_key: str
    encode_group: Callable[[MessageGroup], list[Json]]
    # The rest of the body, given the request and its system text.
    fields: Callable[[ModelRequest, str, Settings], Json]
    reader: type[ReplyReader]
    # The system text is the conversation's first item, and not one of `fields`.
    system_in_history: bool = False
    marks_cache: bool = False


def present(**fields: Any) -> Json:
    """Return the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


_USUAL_IDS = r"[A-Za-z0-9_-]{1,64}"


class BodyEncoder:
    """Encodes requests. The messages that one shares with the one before are not encoded again.

    Messages are encoded in groups, since servers want the neighbours of one side joined.
    """

    def __init__(self) -> None:
        self._key: object = None
        self._messages: Sequence[ModelMessage] = ()
        # For each group, the index of its first message and its JSON.
        self._starts: list[int] = []
        self._encoded: list[bytes] = []

    def encode(self, request: ModelRequest, wire: WireFormat, settings: Settings) -> bytes:
        messages, system = tuple(request.messages), ""
        if messages and messages[0].role == "system":
            messages, system = messages[1:], messages[0].text
        empty = MessageGroup(messages=(), settings=settings, with_tools=bool(request.tools))
        self._update(messages, wire, empty)
        items = self._encoded.copy()
        if wire.marks_cache:
            # The mark of the request before stays, as a provider looks only so far back for it.
            for index in range(len(items) - 1, -1, -2)[:2]:
                items[index] = self._encode_group(index, wire, attrs.evolve(empty, ends_cache=True))
        if system and wire.system_in_history:
            items.insert(0, json.dumps({"role": "system", "content": system}).encode())
        rest = json.dumps(wire.fields(request, system, settings)).encode()
        history = b",".join(filter(None, items))
        return b'{"%b": [%b], %b' % (wire.history_key.encode(), history, rest[1:])

    def _update(
        self, messages: Sequence[ModelMessage], wire: WireFormat, empty: MessageGroup
    ) -> None:
        differing = map(operator.is_not, messages, self._messages)
        shortest = min(len(messages), len(self._messages))
        shared = next(itertools.compress(itertools.count(), differing), shortest)
        if self._key != empty:
            shared = 0
        # The group that holds the last shared message may have gained or lost a neighbour.
        resume = 0
        while self._starts and (resume := self._starts.pop()) >= shared:
            resume = 0
        del self._encoded[len(self._starts) :]
        self._key, self._messages = empty, messages
        for _, group in itertools.groupby(messages[resume:], lambda each: each.role == "assistant"):
            self._starts.append(resume)
            resume += len(list(group))
        fresh = range(len(self._encoded), len(self._starts))
        self._encoded += [self._encode_group(index, wire, empty) for index in fresh]

    def _encode_group(self, index: int, wire: WireFormat, empty: MessageGroup) -> bytes:
        start, end, *_ = [*self._starts[index : index + 2], len(self._messages)]
        group = attrs.evolve(empty, messages=self._messages[start:end])
        return json.dumps(wire.encode_group(group)).encode()[1:-1]


def reply_parts(group: MessageGroup, id_pattern: str = _USUAL_IDS) -> Iterator[Part]:
    """Yield the parts of a group of replies. Those from elsewhere lose their provider's data."""
    for message in group.messages:
        for part in message.parts:
            if part.kind is PartKind.CALL:
                name = re.sub(r"[^A-Za-z0-9_-]", "_", part.name)[:64]
                call_id = fitting_id(part.call_id, message, group, id_pattern)
                part = attrs.evolve(part, name=name, call_id=call_id)
            if message.api == group.settings.api:
                yield part
            elif part.kind is not PartKind.THOUGHT:
                yield attrs.evolve(part, opaque={})


def fitting_id(
    call_id: str, message: ModelMessage, group: MessageGroup, pattern: str = _USUAL_IDS
) -> str:
    """Return an id that this server takes for the call. One id always maps to the same."""
    if message.api == group.settings.api or re.fullmatch(pattern, call_id):
        return call_id
    # Nine letters and digits suit every known server.
    return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]


def tool_results(group: MessageGroup) -> list[ModelMessage]:
    return [message for message in group.messages if message.role == "tool"]


def result_content(result: ModelMessage, group: MessageGroup) -> tuple[str, list[Attachment]]:
    """Return a tool result's text and its images. A refused image is a note in the text."""
    content = [_image_or_note(image, group) for image in result.images]
    text = "\n".join([result.text, *(each for each in content if isinstance(each, str))])
    return text, [each for each in content if not isinstance(each, str)]


def displaced_images(
    results: Sequence[ModelMessage], group: MessageGroup
) -> Iterator[str | Attachment]:
    """Yield the images of results that may hold none, each named, for the user message after."""
    for result in results:
        for image in result_content(result, group)[1]:
            yield f"[From linx] The image {image.name}, from the tool result above:"
            yield image


def user_content(group: MessageGroup) -> Iterator[str | Attachment]:
    """Yield the texts and images of a group's user messages, with a note for a refused image."""
    for message in group.messages:
        if message.role != "tool":
            if message.text.strip():
                yield message.text
            yield from (_image_or_note(image, group) for image in message.images)


def _image_or_note(image: Attachment, group: MessageGroup) -> str | Attachment:
    refused = hash(image) in group.settings.refused_images
    return f"[The image {image.name} cannot be shown to you.]" if refused else image


def data_url(image: Attachment) -> str:
    return f"data:{image.media_type};base64,{image.data}"
