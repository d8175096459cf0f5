"""What a Conversation adds to a Session: messages that wait, and events of its own."""

from typing import ClassVar, Self

import attrs

from linx.domain.events import Event
from linx.domain.thread import Attachment


@attrs.frozen
class QueuedMessage:
    """A message typed during a turn: a steer, or a follow-up, which goes after all steers."""

    text: str
    files: tuple[Attachment, ...] = ()
    follow_up: bool = False
    # Names it as a steer, since two may have the same words.
    id: str = ""


@attrs.frozen(kw_only=True)
class Queues:
    """The steers and follow-ups that wait for their turns.

    A failed turn pauses them, so that nothing is sent on top of a failure unseen.
    """

    # In the order in which they will be sent.
    waiting: tuple[QueuedMessage, ...] = ()
    paused: bool = False

    def __len__(self) -> int:
        return len(self.waiting)

    @property
    def steers(self) -> tuple[str, ...]:
        return tuple(each.text for each in self.waiting if not each.follow_up)

    @property
    def follow_ups(self) -> tuple[str, ...]:
        return tuple(each.text for each in self.waiting if each.follow_up)

    def adding(self, message: QueuedMessage) -> Self:
        place = len(self) if message.follow_up else len(self.steers)
        return attrs.evolve(self, waiting=(*self.waiting[:place], message, *self.waiting[place:]))

    def paused_with(self, steer: QueuedMessage) -> Self:
        """Return the queues paused, with a steer that could not be sent back in front."""
        return attrs.evolve(self, waiting=(steer, *self.waiting), paused=True)

    def pausing(self, paused: bool) -> Self:
        return attrs.evolve(self, paused=paused and len(self) > 0)

    def without(self, id: str) -> Self:
        rest = attrs.evolve(self, waiting=tuple(each for each in self.waiting if each.id != id))
        return rest.pausing(self.paused)

    def without_next(self) -> tuple[Self, QueuedMessage | None]:
        """Take the oldest steer, else the oldest follow-up. Return the rest, and it."""
        if self.paused or not self:
            return self, None
        return attrs.evolve(self, waiting=self.waiting[1:]), self.waiting[0]

    @property
    def newest(self) -> QueuedMessage | None:
        """The message that `without_newest` takes."""
        return self.waiting[(len(self.steers) or len(self)) - 1] if self else None

    def without_newest(self) -> tuple[Self, str | None]:
        """Take the newest steer, else the newest follow-up. Return the rest, and its text."""
        if not self:
            return self, None
        place = (len(self.steers) or len(self)) - 1
        rest = attrs.evolve(self, waiting=self.waiting[:place] + self.waiting[place + 1 :])
        return rest.pausing(self.paused), self.waiting[place].text


@attrs.frozen
class CommandOutput(Event):
    """What a slash command has to say: plain text, whose columns are aligned with spaces.

    With the `language` "diff", it is a patch as git writes one.
    """

    type: ClassVar[str] = "command.output"

    text: str
    language: str = ""


@attrs.frozen
class PromptReturned(Event):
    """A message of the person's was taken back, and belongs in their editor again."""

    type: ClassVar[str] = "prompt.returned"

    text: str
    files: tuple[Attachment, ...] = ()


@attrs.frozen(kw_only=True)
class SessionOpened(Event):
    """The Conversation is now on this Session: at its start, and after `/new` or `/use`."""

    type: ClassVar[str] = "session.opened"

    session_id: str
