"""A Session as its agent sees it."""

import asyncio
import functools
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import attrs

from linx.domain.approval import Decision, FormField, Request
from linx.domain.events import Event, NoteLevel, Refusal, SessionNote
from linx.domain.masking import Secrets
from linx.domain.session import SessionRecord
from linx.domain.thread import Attachment, Message
from linx.ports.agent import ReplySchema
from linx.ports.clock import Clock
from linx.ports.inspector import Inspector
from linx.ports.log import Log
from linx.ports.session import SessionOptions
from linx.services.session.event_stream import EventStream
from linx.services.session.watchdog import Watchdog
from linx.services.session.writer import SessionWriter

if TYPE_CHECKING:
    from linx.domain.rules.rules import Rules
    from linx.services.approval.approvals import Approvals
    from linx.services.approval.judge import Judge
    from linx.services.approval.path import ApprovalPath

# More than the Secretary reads.
_RECENT = 32


@attrs.frozen(kw_only=True)
class SessionParts:
    """What all Sessions share. A chat never calls the factories, and so starts sooner."""

    secrets: Secrets
    clock: Clock
    log: Log
    approvals: Callable[[], "Approvals"]
    inspector: Callable[[], Inspector]
    judge: Callable[[SessionRecord], "Judge"]
    read_attachment: Callable[[str | PathLike[str]], Attachment]
    read_schema: Callable[[Mapping[str, Any] | str | PathLike[str]], ReplySchema]


class SessionHost:
    def __init__(
        self, book: SessionWriter, events: EventStream, options: SessionOptions, parts: SessionParts
    ) -> None:
        self._book, self._events, self._options, self._parts = book, events, options, parts
        self.auto_off = asyncio.Event()
        self.watchdog: Watchdog | None = None
        # While the agent starts, its notes wait here, so that `session.started` comes first.
        self.held: list[Event] | None = None
        self._path: ApprovalPath | None = None

    @property
    def record(self) -> SessionRecord:
        return self._book.record

    @property
    def history(self) -> Sequence[Message]:
        return self._book.history

    @property
    def is_waiting(self) -> bool:
        return self._path is not None and self._path.waiting > 0

    @functools.cached_property
    def rules(self) -> "Rules":
        from linx.domain.rules.rules import Rules

        return Rules.parse(allow=self._options.allow, deny=self._options.deny)

    def emit(self, event: Event) -> None:
        if self.watchdog is not None:
            self.watchdog.see(event)
        if self.held is None or (
            isinstance(event, SessionNote) and event.level is NoteLevel.PROGRESS
        ):
            self._events.emit(event)
        else:
            self.held.append(event)

    def trace(self, stream: str, line: str) -> None:
        self._events.trace(stream, line)

    def remember(self, **fields: Any) -> None:
        self._book.change(**fields)

    async def approve(self, request: Request) -> Decision:
        await self._book.keep()
        return await self._approval_path().approve(request)

    def forbids(self, request: Request) -> bool:
        if not self._options.deny:
            return False
        acts = self._parts.inspector().inspect(request, self.record.workspace)
        return self.rules.denies(acts) is not None

    async def ask(self, message: str, fields: Sequence[FormField]) -> Mapping[str, Any] | None:
        await self._book.keep()
        return await self._approval_path().ask(message, fields)

    def take_refusals(self) -> tuple[Refusal, ...]:
        if self._path is None:
            return ()
        refusals = tuple(self._path.refusals)
        self._path.refusals.clear()
        return refusals

    @property
    def auto(self) -> bool:
        return self.record.auto

    def judge(self) -> "Judge":
        return self._parts.judge(self.record)

    def recent_messages(self) -> list[Message]:
        """Return the end of the Thread, with the turn that is running."""
        reply = self._events.reply
        return [*self.history[-_RECENT:], *([reply.prompt, *reply.messages()] if reply else [])]

    def _approval_path(self) -> "ApprovalPath":
        from linx.services.approval.path import ApprovalPath, Requester

        parts, record = self._parts, self.record
        self._path = self._path or ApprovalPath(
            requester=Requester(
                thread_id=record.thread_id,
                chat=record.chat,
                workspace=record.workspace,
                emit=self.emit,
                session_id=record.id,
                auto_mode=self,
            ),
            options=self._options,
            approvals=parts.approvals(),
            inspector=parts.inspector(),
            secrets=parts.secrets,
            clock=parts.clock,
            log=parts.log,
        )
        return self._path
