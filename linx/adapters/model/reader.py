"""The body of a reply, streamed or whole: bytes in, pieces out. Each API reads its own events."""

import codecs
import contextlib
import itertools
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any, ClassVar

import attrs

from linx._util.json_data import MAX_NESTING, is_deeper
from linx._util.text import whole_characters
from linx.adapters.model.endpoint import EVENT_LIMIT, SseEvent, SseParser
from linx.adapters.model.errors import ApiError, MalformedReply, TruncatedReply
from linx.domain.dialects import Api, Dialect
from linx.domain.events import AssistantDelta, EndReason, ThoughtDelta
from linx.domain.masking import map_strings
from linx.domain.thread import Part, PartKind
from linx.domain.usage import Usage
from linx.ports.model import Finished, calls_in

# A stream spends some 300 bytes on a token, so this is about a million tokens.
REPLY_LIMIT = 256 * 2**20

_CUT_SHORT = {
    **dict.fromkeys(
        ["length", "max_tokens", "max_output_tokens", "model_length"], EndReason.MAX_TOKENS
    ),
    "model_context_window_exceeded": EndReason.MAX_TOKENS,
    **dict.fromkeys(
        ["content_filter", "refusal", "safety", "sensitive", "recitation", "prohibited_content"],
        EndReason.REFUSAL,
    ),
    "pause_turn": EndReason.MAX_TURN_REQUESTS,
}
# The model failed to write a usable reply, and may do better when asked again.
_FAILED = (
    *("error", "abort", "insufficient_system_resource", "schema_enforcement_failed"),
    *("malformed_function_call", "unexpected_tool_call"),
)
DeltaKind = type[AssistantDelta] | type[ThoughtDelta]
# Not strict: some servers leave a tab or a line break in a string unescaped. NaN is read as null,
# since no request could send it back.
_decode = json.JSONDecoder(strict=False, parse_constant=lambda _: None).raw_decode
# No true count of tokens, or of dollars, comes near it.
_MAX_PLAUSIBLE_COUNT = 10**12


class ReplyReader(ABC):
    """Reads one reply.

    `feed` and `finish` may raise ApiError, MalformedReply or TruncatedReply. `take` still has what
    came before.
    """

    api: ClassVar[Api]

    def __init__(self, dialect: Dialect, *, labelled_as_stream: bool) -> None:
        # Whether the stream's last event has come.
        self.closed = False
        self.usage = Usage()
        # The characters of tool arguments so far, which no delta shows.
        self.argument_size = 0
        self._reason: EndReason | None = None
        self._is_document = False
        self._recognised = labelled_as_stream
        self._head = bytearray()
        # How much of `_head` is known to be blank.
        self._blank = 0
        self._parser: SseParser | None = None
        self._size = 0
        self._waiting: list[tuple[DeltaKind, str]] = []
        self._pending_surrogate = ""

    @abstractmethod
    def _read_event(self, event: dict[str, Any]) -> None:
        """Take in one event of a stream, or a whole reply."""

    @abstractmethod
    def _parts(self) -> Iterable[Part]:
        """Return the parts of the finished reply, in order."""

    @property
    def complete(self) -> bool:
        """Whether the reply is whole. Its usage may still follow."""
        return self._reason is not None

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._parser is None:
            self._head += chunk
            if self._turns_out_a_stream():
                self._parser, chunk = SseParser(), bytes(self._head)
        if self._size > (REPLY_LIMIT if self._parser else EVENT_LIMIT):
            raise MalformedReply("a reply over the size limit")
        if self._parser:
            self._read_events(self._parser.feed(chunk))

    def take(self) -> list[AssistantDelta | ThoughtDelta]:
        """Return what has arrived since the last call, in as few pieces as keep its order."""
        waiting, self._waiting = self._waiting, []
        pieces = []
        for kind, run in itertools.groupby(waiting, itemgetter(0)):
            text = self._pending_surrogate + "".join(map(itemgetter(1), run))
            self._pending_surrogate = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
            if text := text.removesuffix(self._pending_surrogate):
                pieces.append(kind(joined([text])))
        return pieces

    def finish(self) -> Finished:
        """Return how the reply ended, once the body has."""
        if self._is_document:
            self._read(self._head.decode("utf-8-sig", "replace"))
            if not self.complete:
                raise MalformedReply("JSON that holds no reply")
        elif self._parser and not self.closed:
            # The last event may be torn. Whether the reply is whole is decided below.
            with contextlib.suppress(MalformedReply):
                self._read_events(self._parser.finish())
        if not self.complete:
            raise (
                TruncatedReply if self._recognised else MalformedReply("something that is no reply")
            )
        with _as_malformed_reply():
            parts = tuple(_with_distinct_ids(map(_checked, self._parts())))
        return Finished(
            reason=self._reason or EndReason.END_TURN,
            calls=calls_in(parts),
            usage=self.usage,
            parts=parts,
            api=self.api,
        )

    def _show(self, kind: DeltaKind, text: str | None) -> None:
        if text:
            self._waiting.append((kind, text + ""))  # The addition refuses what is not text.

    def _stop(self, reason: object) -> None:
        """Note that the reply is whole, and why it stopped. The first reason stands."""
        word = str(reason).lower()
        if any(failure in word for failure in _FAILED):
            raise ApiError(f"The reply ended with `{reason}`.", status=500)
        self._reason = self._reason or _CUT_SHORT.get(word.partition(":")[0], EndReason.END_TURN)

    def _on_done_marker(self) -> None:
        """Take in `[DONE]`, which gateways add to any API."""
        self.closed = True

    def _turns_out_a_stream(self) -> bool:
        """Return whether the body is an event stream, judging by its first character.

        The content type is no guide, since gateways mislabel their answers.
        """
        if self._is_document or codecs.BOM_UTF8.startswith(self._head):
            return False
        if not self._blank and self._head.startswith(codecs.BOM_UTF8):
            self._blank = len(codecs.BOM_UTF8)
        first, self._blank = bytes(self._head[self._blank :].lstrip()[:1]), len(self._head)
        if first == b"<":
            raise MalformedReply("a web page")
        self._is_document = first in (b"{", b"[")
        return bool(first) and not self._is_document

    def _read_events(self, events: list[SseEvent]) -> None:
        for kind, data in events:
            if self.closed:
                return
            if kind == "error":
                raise ApiError.from_body(data)
            self._recognised = True
            # An event of another type, such as `ping`, need not be JSON.
            if kind in ("", "message") or data.startswith(("{", "[DONE]")):
                self._read(data)

    def _read(self, data: str) -> None:
        """Read each JSON value. There are several where a gateway leaves out the blank lines."""
        start, size = 0, len(data)
        try:
            while start < size:
                if data[start].isspace():
                    start += 1
                elif data.startswith("[DONE]", start):
                    return self._on_done_marker()
                else:
                    event, start = _decode(data, start)
                    # Gemini wraps an error in a list.
                    event = event[0] if isinstance(event, list) and event else event
                    if isinstance(event, dict):
                        self._read_event(event)
        except _MALFORMED as error:
            raise MalformedReply(_NO_REPLY) from error
        return None


_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError, OverflowError)
_NO_REPLY = "data that is no part of a reply"


@contextlib.contextmanager
def _as_malformed_reply() -> Iterator[None]:
    try:
        yield
    except _MALFORMED as error:
        raise MalformedReply(_NO_REPLY) from error


def joined(fragments: Iterable[str]) -> str:
    """Join streamed text, and with it the halves of characters that came in two JSON strings."""
    return whole_characters("".join(fragments))


def count(data: Any, *path: str) -> int:
    """Return the token count at a path in a usage object, or 0 if there is none."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return int(str(data)) if str(data).isdecimal() and int(str(data)) < _MAX_PLAUSIBLE_COUNT else 0


def stated_cost(usage: dict[str, Any]) -> float | None:
    """Return the dollars that a gateway such as OpenRouter puts in a usage object."""
    if (cost := _amount(usage, "cost")) is None or not usage.get("is_byok"):
        return cost
    # With the user's own key for the provider, `cost` is only the gateway's fee.
    return cost + (_amount(usage.get("cost_details"), "upstream_inference_cost") or 0)


def _amount(data: object, key: str) -> float | None:
    value = data.get(key) if isinstance(data, dict) else None
    return (
        float(value)
        if isinstance(value, int | float) and 0 <= value < _MAX_PLAUSIBLE_COUNT
        else None
    )


def _checked(part: Part) -> Part:
    """Return a part as it can be stored and sent back. Raise ValueError if it cannot be."""
    if not isinstance(part.text, str) or is_deeper(dict(part.opaque), MAX_NESTING):
        raise ValueError("a part that cannot be kept")
    checked: Part = map_strings(part, whole_characters)
    return checked


def _with_distinct_ids(parts: Iterable[Part]) -> Iterator[Part]:
    """Give an id to each call that lacks one of its own, and `{}` to one without arguments."""
    seen = {""}
    for part in parts:
        if part.kind is PartKind.CALL:
            call_id = f"call_{os.urandom(8).hex()}" if part.call_id in seen else part.call_id
            seen.add(call_id)
            arguments = part.text if part.text.strip() else "{}"
            part = attrs.evolve(part, call_id=call_id, text=arguments)
        yield part
