"""What came of one prompt."""

import attrs

from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.events import EndReason, Refusal
from linx.domain.session import Usage
from linx.domain.thread import Message

_WHY_CUT_SHORT = {
    EndReason.MAX_TOKENS: "it reached the model's limit on length",
    EndReason.MAX_TURN_REQUESTS: "the agent used up its steps for one turn",
    EndReason.REFUSAL: "the model refused to go on",
    EndReason.CANCELLED: "the turn was stopped",
}


@attrs.frozen(kw_only=True)
class Turn:
    """`messages` are the agent's, in order. `refusals` are its requests that were turned down."""

    reason: EndReason
    usage: Usage
    refusals: tuple[Refusal, ...]
    messages: tuple[Message, ...]

    @property
    def text(self) -> str:
        """The last thing that the agent said."""
        return next((message.text for message in reversed(self.messages) if message.text), "")


class CutShort(AgentFailure):
    """A reply ended early. `text` is what had arrived, and it is kept in the Thread."""

    def __init__(self, reason: EndReason, text: str = "") -> None:
        self.reason, self.text = reason, text
        why = _WHY_CUT_SHORT.get(reason, "it failed")
        super().__init__(
            f"The reply is incomplete: {why}. What arrived is kept; send a message to go on.",
            FailureClass.UNKNOWN,
        )
