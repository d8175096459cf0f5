"""Talking to a language model."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Literal, Protocol

import attrs

from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.events import AssistantDelta, EndReason, SessionNote, ThoughtDelta
from linx.domain.session import Usage
from linx.domain.thread import Attachment


@attrs.frozen(kw_only=True)
class ToolSpec:
    """`parameters` is a JSON Schema."""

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


@attrs.frozen
class ModelMessage:
    """A `tool` message is the result of the call named by `call_id`."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    images: tuple[Attachment, ...] = ()
    calls: tuple[ModelCall, ...] = ()
    call_id: str = ""
    # The `extra` of the Finished that brought the calls.
    extra: Mapping[str, Any] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class ModelRequest:
    model: str
    messages: Sequence[ModelMessage]
    tools: Sequence[ToolSpec] = ()
    # False asks the model for its reply in one piece.
    stream: bool = True


@attrs.frozen(kw_only=True)
class Finished:
    """Each call has an id that no other call in the reply has."""

    reason: EndReason = EndReason.END_TURN
    calls: tuple[ModelCall, ...] = ()
    usage: Usage = Usage()
    # Fields of the provider's own, such as its reasoning, that it wants back with the calls.
    extra: Mapping[str, Any] = attrs.field(factory=dict)


Piece = AssistantDelta | ThoughtDelta | SessionNote | Finished


@attrs.frozen(kw_only=True)
class ModelInfo:
    id: str
    owned_by: str | None = None
    context_window: int | None = None


class ContextOverflow(AgentFailure):
    """The request is longer than the model's context."""

    def __init__(self, message: str) -> None:
        super().__init__(message, FailureClass.INVALID_REQUEST)


class ModelRuntime(Protocol):
    """Every failure is a LinxError, and an AgentFailure where it has a class."""

    def stream(self, request: ModelRequest) -> AsyncGenerator[Piece, None]:
        """Yield the reply as it comes, and last one Finished.

        A reply that breaks off yields all that arrived, then raises. ContextOverflow comes before
        any text. Closing or cancelling the generator stops the model and leaves the runtime usable.
        """

    async def models(self) -> Sequence[ModelInfo]:
        """The models that it offers now."""
