"""The way from an agent's events to everyone else: merged, masked, journaled, and then shown."""

import asyncio
from collections.abc import Callable
from typing import cast

import attrs

from linx._util.subscribers import Subscribers
from linx.domain.events import (
    AssistantDelta,
    AssistantDone,
    Event,
    NoteLevel,
    SessionEvent,
    SessionNote,
    SteerDelivered,
    ThoughtDelta,
    ToolCall,
    ToolUpdate,
    TurnEnded,
)
from linx.domain.masking import Secrets, StreamMask
from linx.domain.thread import Message
from linx.domain.tools import ToolUse
from linx.domain.turn import Reply, ReplyRecorded, SteerWithdrawn, UsageCounted
from linx.ports.journal import Journal

Delta = AssistantDelta | ThoughtDelta


class EventStream:
    """Passes a Session's events to its journal and subscribers, and folds them into the reply.

    `journal` gives the present one, which changes with the agent.
    `on_failure` gets the error of a journal or subscriber, as the agent cannot act on it.
    """

    def __init__(
        self,
        journal: Callable[[], Journal],
        secrets: Secrets,
        on_failure: Callable[[Exception], None],
    ) -> None:
        self.subscribers: Subscribers[SessionEvent] = Subscribers()
        self.reply: Reply | None = None
        self.tracing = False
        self._journal, self._secrets, self._on_failure = journal, secrets, on_failure
        self._masks = {AssistantDelta: StreamMask(secrets), ThoughtDelta: StreamMask(secrets)}
        self._waiting: list[str] = []
        self._waiting_kind: type[Delta] = AssistantDelta

    def begin(self, prompt: Message) -> None:
        self.reply = Reply(prompt)

    def end(self, ended: TurnEnded) -> list[Message]:
        """Close the reply and return its Messages. The caller emits `ended` once they are kept."""
        assert self.reply is not None
        self._finish_text()
        self.reply.add(ended)
        return self.reply.messages()

    def emit(self, event: Event) -> None:
        """Publish an event. Deltas that arrive in one pass of the event loop go out as one."""
        if type(event) is self._waiting_kind and self._waiting:
            self._waiting.append(event.text)
            return
        self._flush()
        if isinstance(event, Delta):
            self._waiting_kind, self._waiting = type(event), [event.text]
            asyncio.get_running_loop().call_soon(self._flush)
            return
        if isinstance(event, ToolUse) and self.reply is not None:
            # Agents repeat announcements, and update calls that they never announced.
            kind = ToolCall if self.reply.is_new(event) else ToolUpdate
            if kind is ToolCall:
                self._finish_text()
            event = kind(**attrs.asdict(event, recurse=False))
        elif isinstance(event, SteerDelivered):
            self._finish_text()
        masked = self._secrets.mask_all(event)
        if isinstance(masked, ReplyRecorded) and masked != event:
            # A provider refuses signed reasoning that masking has changed, so none is kept.
            masked = ReplyRecorded(attrs.evolve(masked.native, parts=()))
        self._publish(masked)
        if isinstance(event, TurnEnded):
            self.reply = None

    def trace(self, stream: str, line: str) -> None:
        """Journal a raw line of the protocol, and show it too if tracing is on."""
        self._guarded(lambda: self._journal().trace(stream, line))
        if self.tracing:
            self.emit(SessionNote(f"{stream}: {line}", NoteLevel.DEBUG))

    def _flush(self) -> None:
        if self._waiting:
            text, self._waiting = "".join(self._waiting), []
            if text := self._masks[self._waiting_kind].feed(text):
                self._publish(self._waiting_kind(text))

    def _finish_text(self) -> None:
        """Publish the text that masking still holds back, and then `assistant.done`."""
        self._flush()
        for kind, mask in self._masks.items():
            if held := mask.finish():
                self._publish(kind(held))
        if self.reply is not None and (text := self.reply.open_text):
            self._publish(AssistantDone(text))

    def _publish(self, event: Event) -> None:
        if self.reply is not None:
            self.reply.add(event)
        if not (isinstance(event, SessionNote) and event.level in _NOT_JOURNALED):
            turn_id = self.reply.prompt.id if self.reply else None
            self._guarded(lambda: self._journal().add(turn_id, [event]))
        if not isinstance(event, ReplyRecorded | SteerWithdrawn | UsageCounted):
            self._guarded(lambda: self.subscribers.send(cast(SessionEvent, event)))

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            self._on_failure(error)


_NOT_JOURNALED = (NoteLevel.PROGRESS, NoteLevel.DEBUG)
