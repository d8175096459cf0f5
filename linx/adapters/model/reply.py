"""The body of a chat completion, streamed or whole: bytes in, pieces of a reply out."""

import codecs
import contextlib
import itertools
import json
from operator import itemgetter
from typing import Any

from linx.adapters.model.calls import Calls, mend
from linx.adapters.model.sse import EVENT_LIMIT, EventTooLong, SseEvent, SseParser
from linx.domain.events import AssistantDelta, EndReason, ThoughtDelta
from linx.domain.session import Usage
from linx.ports.model import Finished

# A stream spends some 300 bytes on a token, so this is about a million tokens.
REPLY_LIMIT = 256 * 2**20

_CUT_SHORT = {
    **dict.fromkeys(
        ["length", "max_tokens", "model_length", "model_context_window_exceeded"],
        EndReason.MAX_TOKENS,
    ),
    **dict.fromkeys(
        ["content_filter", "refusal", "safety", "sensitive", "recitation"], EndReason.REFUSAL
    ),
}
_FAILED = {"error", "network_error", "insufficient_system_resource", "abort"}
_Kind = type[AssistantDelta] | type[ThoughtDelta]
# Not strict: some servers leave a tab or a line break in a string unescaped.
_decode = json.JSONDecoder(strict=False).raw_decode


class Refused(Exception):
    """The server sent an error, as `body`, in place of the reply or in the middle of it."""

    def __init__(self, body: Any) -> None:
        self.body = body


class Garbled(Exception):
    """The body is not a chat completion. The message says what it is."""


class BrokeOff(Exception):
    """The body ended before the reply did."""


class Reply:
    """`feed` and `finish` may raise the three errors above; `take` still has what came before."""

    def __init__(self, *, labelled_as_stream: bool) -> None:
        self.closed = False
        self._recognised = labelled_as_stream
        self._head = bytearray()
        self._is_document = False
        self._parser: SseParser | None = None
        self._size = 0
        self._waiting: list[tuple[_Kind, str]] = []
        self._half = ""
        self._has_deltas = False
        self._reasoning: list[str] = []
        self._calls = Calls()
        self._usage = Usage()
        self._reason: EndReason | None = None

    @property
    def complete(self) -> bool:
        """Either ending alone is a whole reply, though the usage may still follow the first."""
        return self.closed or self._reason is not None

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > (REPLY_LIMIT if self._parser else EVENT_LIMIT):
            raise Garbled("a reply over the size limit")
        if self._parser is None:
            self._head += chunk
            if not self._turns_out_a_stream():
                return
            self._parser, chunk = SseParser(), bytes(self._head)
        try:
            self._read_events(self._parser.feed(chunk))
        except EventTooLong as error:
            raise Garbled(f"an event of over {EVENT_LIMIT // 2**20} MiB") from error

    def take(self) -> list[AssistantDelta | ThoughtDelta]:
        """What has arrived since the last call, in as few pieces as keep its order."""
        waiting, self._waiting = self._waiting, []
        pieces = []
        for kind, run in itertools.groupby(waiting, itemgetter(0)):
            text = self._half + "".join(map(itemgetter(1), run))
            self._half = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
            if text := text.removesuffix(self._half):
                pieces.append(kind(text if text.isascii() else mend(text)))
        return pieces

    def finish(self) -> Finished:
        if self._is_document:
            self._read(self._head.decode("utf-8-sig", "replace"))
            if not self._has_deltas:
                raise Garbled("JSON that holds no reply")
        elif self._parser and not self.closed:
            # The last event may be torn. Whether the reply is whole is decided below.
            with contextlib.suppress(Garbled):
                self._read_events(self._parser.finish())
        if not self.complete:
            raise BrokeOff if self._recognised else Garbled("something that is no reply")
        calls = self._calls.finish()
        reasoning = mend("".join(self._reasoning)) if calls else ""
        return Finished(
            reason=self._reason or EndReason.END_TURN,
            calls=calls,
            usage=self._usage,
            extra={"reasoning_content": reasoning} if reasoning else {},
        )

    def _turns_out_a_stream(self) -> bool:
        """Gateways mislabel their answers, so the first character decides."""
        if self._is_document or codecs.BOM_UTF8.startswith(self._head):
            return False
        first = self._head.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
        if first == b"<":
            raise Garbled("a web page")
        self._is_document = first == b"{"
        return bool(first) and not self._is_document

    def _read_events(self, events: list[SseEvent]) -> None:
        for kind, data in events:
            if self.closed:
                return
            if kind == "error":
                raise Refused(data)
            self._recognised = True
            # An event of another type, such as `ping`, need not be JSON.
            if kind in ("", "message") or data.startswith(("{", "[DONE]")):
                self._read(data)

    def _read(self, data: str) -> None:
        """There are several values where a gateway leaves out the blank line between events."""
        start, size = 0, len(data)
        try:
            while start < size:
                if data[start].isspace():
                    start += 1
                elif data.startswith("[DONE]", start):
                    self.closed = True
                    return
                else:
                    chunk, start = _decode(data, start)
                    if isinstance(chunk, dict):
                        self._read_chunk(chunk)
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
            raise Garbled("data that is no part of a chat completion") from error

    def _read_chunk(self, chunk: dict[str, Any]) -> None:
        if choices := chunk.get("choices"):
            self._read_choice(choices[0], chunk)
        elif not chunk.keys() & {"choices", "usage"} and chunk.keys() & {
            "message",
            "msg",
            "detail",
        }:
            raise Refused(chunk)
        if chunk.get("error"):
            raise Refused(chunk)
        if isinstance(usage := chunk.get("usage"), dict):
            self._usage = Usage(
                input_tokens=_count(usage.get("prompt_tokens")) or self._usage.input_tokens,
                output_tokens=_count(usage.get("completion_tokens")) or self._usage.output_tokens,
            )

    def _read_choice(self, choice: dict[str, Any] | None, chunk: dict[str, Any]) -> None:
        if not choice:
            return
        delta = choice.get("delta")
        # Some streams repeat the whole message at the end.
        if not delta and not self._has_deltas and (delta := choice.get("message")):
            self.closed = self._is_document
        if delta:
            self._has_deltas = True
            self._read_delta(delta)
        if reason := choice.get("finish_reason"):
            reason = str(reason).lower()
            if reason in _FAILED:
                failed = {"error": {"message": f"The reply ended with `{reason}`.", "code": 500}}
                raise Refused(next((each for each in (chunk, choice) if each.get("error")), failed))
            if reason != "null":
                self._reason = self._reason or _CUT_SHORT.get(reason, EndReason.END_TURN)

    def _read_delta(self, delta: dict[str, Any]) -> None:
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            self._add(ThoughtDelta, thought)
            if isinstance(delta.get("reasoning_content"), str):
                self._reasoning.append(delta["reasoning_content"])
        if content := delta.get("content") or delta.get("refusal"):
            self._add(AssistantDelta, content)
        for fragment in delta.get("tool_calls") or ():
            self._calls.add(fragment or {})

    def _add(self, kind: _Kind, content: Any) -> None:
        """Content is text, a typed part, or a list of those."""
        if isinstance(content, str):
            if content:
                self._waiting.append((kind, content))
        elif isinstance(content, list):
            for part in content:
                self._add(kind, part)
        elif isinstance(content, dict):
            thinking = content.get("type") in ("thinking", "reasoning")
            inner = content.get("text") or content.get("thinking") or content.get("refusal")
            self._add(ThoughtDelta if thinking else kind, inner)


def _count(value: object) -> int:
    return int(str(value)) if str(value).isdecimal() else 0
