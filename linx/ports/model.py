"""Talking to a language model."""

from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

import attrs

from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.events import (
    AssistantDelta,
    AssistantRestarted,
    EndReason,
    SessionNote,
    ThoughtDelta,
)
from linx.domain.model_options import ModelOptions
from linx.domain.thread import Attachment, Part, PartKind
from linx.domain.usage import Usage


@attrs.frozen(kw_only=True)
class ToolSpec:
    """A tool as it is described to a model. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@attrs.frozen(kw_only=True)
class ModelCall:
    """A model's call of a tool. `arguments` is the text that it wrote, which may not be JSON."""

    id: str
    name: str
    arguments: str
    # Fields of the provider's own, such as a signature, that it wants back with the call.
    extra: Mapping[str, Any] = attrs.field(factory=dict)


def calls_in(parts: Iterable[Part]) -> tuple[ModelCall, ...]:
    """Return the calls among a reply's parts."""
    return tuple(
        ModelCall(id=part.call_id, name=part.name, arguments=part.text, extra=part.opaque)
        for part in parts
        if part.kind is PartKind.CALL
    )


def parts_of(text: str, calls: Iterable[ModelCall], extra: Mapping[str, Any]) -> tuple[Part, ...]:
    """Return a reply's parts in the usual order, where its runtime gave no order of its own."""
    thought = [Part(PartKind.THOUGHT, opaque=extra)] if extra else []
    said = [Part(PartKind.TEXT, text)] if text else []
    called = (Part(PartKind.CALL, c.arguments, c.id, c.name, opaque=c.extra) for c in calls)
    return (*thought, *said, *called)


@attrs.frozen
class ModelMessage:
    """One message of a request. A `tool` message is the result of the call named by `call_id`.

    An assistant message is its `parts`, in order. `text`, `calls` and `extra` say the same without
    the order, which is enough for a simple runtime.
    """

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    images: tuple[Attachment, ...] = ()
    calls: tuple[ModelCall, ...] = ()
    call_id: str = ""
    # The `extra` of the Finished that brought the calls.
    extra: Mapping[str, Any] = attrs.field(factory=dict)
    parts: tuple[Part, ...] = attrs.field()
    # The `api` of the Finished that brought the reply, if the model that is now asked gave it.
    api: str = ""
    # Whether the call that this is the result of failed.
    failed: bool = False

    @parts.default
    def _usual_parts(self) -> tuple[Part, ...]:
        return parts_of(self.text, self.calls, self.extra) if self.role == "assistant" else ()


@attrs.frozen(kw_only=True)
class ModelRequest:
    model: str
    messages: Sequence[ModelMessage]
    tools: Sequence[ToolSpec] = ()
    # False asks the model for its reply in one piece.
    stream: bool = True
    options: ModelOptions = attrs.field(factory=ModelOptions)
    # A JSON Schema for the reply. The caller checks the reply, so a runtime may ignore it.
    schema: Mapping[str, Any] | None = None
    # The same for all requests that extend one another, which helps a provider find its cache.
    cache_key: str = ""
    # Whether the caller can take back text, when a reply breaks off and is asked for again.
    may_restart: bool = False


@attrs.frozen(kw_only=True)
class Finished:
    """The end of a reply. Each call has an id that no other call in the reply has."""

    reason: EndReason = EndReason.END_TURN
    calls: tuple[ModelCall, ...] = ()
    usage: Usage = Usage()
    # Fields of the provider's own, such as its reasoning, that it wants back with the calls.
    extra: Mapping[str, Any] = attrs.field(factory=dict)
    # The whole reply in order, calls included, and the API that its opaque data belongs to.
    # A runtime that needs no order may leave both out.
    parts: tuple[Part, ...] = ()
    api: str = ""


# A Usage is the request's running total, which counts if no Finished follows.
Piece = AssistantDelta | ThoughtDelta | AssistantRestarted | SessionNote | Usage | Finished


@attrs.frozen(kw_only=True)
class ModelInfo:
    id: str
    owned_by: str | None = None
    context_window: int | None = None


class ContextOverflow(AgentFailure):
    """The request is longer than the model's context."""

    def __init__(self, message: str) -> None:
        super().__init__(message, FailureClass.INVALID_REQUEST)


class ReasoningRejected(AgentFailure):
    """The model refuses its earlier reasoning, as after a change to what came before it."""

    def __init__(self, message: str) -> None:
        super().__init__(message, FailureClass.INVALID_REQUEST)


class ModelRuntime(Protocol):
    """Talks to models. Every failure is a LinxError, and an AgentFailure where it has a class."""

    def stream(self, request: ModelRequest) -> AsyncGenerator[Piece, None]:
        """Yield the reply as it comes, and last one Finished.

        A reply that breaks off yields all that arrived, then raises. ContextOverflow comes before
        any text. Closing or cancelling the generator stops the model and leaves the runtime usable.
        """

    async def models(self) -> Sequence[ModelInfo]:
        """Return the models that it offers now."""
