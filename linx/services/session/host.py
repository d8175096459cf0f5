"""A Session's side of its agent: starting it, and taking its events and requests."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from enum import Enum, auto
from os import PathLike
from typing import TYPE_CHECKING, Any

import attrs

from linx.domain.approval import Decision, FormField, Mode, Request
from linx.domain.events import (
    Event,
    ModeChanged,
    NoteLevel,
    Refusal,
    SessionNote,
    SessionStarted,
    UsageUpdated,
)
from linx.domain.masking import Secrets
from linx.domain.session import SessionRecord
from linx.domain.thread import Attachment, Message
from linx.domain.tools import ToolKind, ToolStatus, ToolUse
from linx.domain.usage import ContextUse
from linx.ports.agent import Agent, AgentOptions, ControlledAgent, McpServers, ReplySchema
from linx.ports.clock import Clock
from linx.ports.journal import Journals
from linx.ports.log import Log
from linx.ports.session import SessionOptions
from linx.services.session.event_stream import EventStream
from linx.services.session.steering import SteerInbox
from linx.services.session.writer import SessionWriter

if TYPE_CHECKING:
    from linx.ports.checkpoints import CheckpointStore
    from linx.ports.environment import Environment, OpenEnvironment
    from linx.services.approval.approvals import Approvals
    from linx.services.approval.judge import Judge
    from linx.services.approval.path import ApprovalPath, Requester

# More than the Secretary reads.
_RECENT = 32


@attrs.frozen(kw_only=True)
class SessionParts:
    """What all Sessions share. A chat never calls the factories, and so starts sooner."""

    secrets: Secrets
    clock: Clock
    log: Log
    journals: Journals
    agent: Callable[[str, AgentOptions], Agent]
    approvals: Callable[[], "Approvals"]
    approval_path: Callable[["Requester", SessionOptions], "ApprovalPath"]
    open_environment: "OpenEnvironment"
    judge: Callable[[SessionRecord], "Judge"]
    read_attachment: Callable[[str | PathLike[str]], Attachment]
    read_schema: Callable[[Mapping[str, Any] | str | PathLike[str]], ReplySchema]
    is_under_git: Callable[[str], bool]
    checkpoint_store: Callable[[SessionRecord], "CheckpointStore"]
    # Writes text to a new file, given a folder and a path from there. Returns the whole path.
    create_file: Callable[[str, str | PathLike[str], str], str]
    # Sends a Session to a cluster, given it, its options, the cluster and what is left to do.
    hand_off: Callable[..., Awaitable[str]]
    open_mcp: Callable[[SessionOptions, SessionRecord], McpServers | None] = lambda *_: None


class AgentState(Enum):
    """How far a Session's agent has started. A failed start leaves it STOPPED."""

    STOPPED = auto()
    STARTING = auto()
    READY = auto()


class SessionHost:
    """Starts and stops a Session's agent, and answers its calls.

    It is the agent's `AgentHost`, the approval path's `AutoMode`, and the `HostApprover` of its
    Environment.
    """

    def __init__(
        self,
        agent: Agent,
        writer: SessionWriter,
        events: EventStream,
        options: SessionOptions,
        parts: SessionParts,
    ) -> None:
        self.agent, self._writer, self._events = agent, writer, events
        self._options, self._parts = options, parts
        self.auto_off = asyncio.Event()
        self.steers = SteerInbox(events.emit)
        # While a steer extends a turn, what the turn held before it.
        self.turn_so_far: Sequence[Message] = ()
        self._last_usage: UsageUpdated | None = None
        # The running turn's watchdog listens here.
        self.on_agent_event: Callable[[Event], None] | None = None
        self._state = AgentState.STOPPED
        self._startup: asyncio.Task[None] | None = None
        # While the agent starts, its notes wait here, so that `session.started` comes first.
        self._held: list[Event] = []
        self._resumed, self._announced = bool(writer.history), False
        self._path: ApprovalPath | None = None
        self._explained: set[str] = set()

    # The agent's life.

    async def start_agent(self) -> None:
        """Start the agent unless it is started, and wait until it is ready.

        Cancelling this leaves the start running, for whoever needs the agent next.
        """
        if self._state is AgentState.STOPPED:
            self._state = AgentState.STARTING
            self._startup = asyncio.create_task(self._start())
            # Whoever waits is told of a failure, and after a stopped turn nobody does.
            self._startup.add_done_callback(lambda task: task.cancelled() or task.exception())
        assert self._startup is not None
        await asyncio.shield(self._startup)

    async def _start(self) -> None:
        try:
            if self._options.sandbox:
                await self.environment.start()
            await self.agent.start(self)
            await self._writer.save_if_begun()
            self._state = AgentState.READY
        except BaseException:
            self._state = AgentState.STOPPED
            raise
        finally:
            self.announce_session()
            held, self._held = self._held, []
            for event in held:
                self._events.emit(event)
        for warning in self.agent.unenforceable(self._options.deny) if self._options.deny else ():
            self._events.emit(SessionNote(warning, NoteLevel.WARNING))

    def announce_session(self) -> None:
        """Emit `session.started`, the first time that this is called."""
        if not self._announced:
            self._announced, record = True, self.record
            self._events.emit(
                SessionStarted(
                    session_id=record.id,
                    thread_id=record.thread_id,
                    backend=record.backend,
                    model=record.model,
                    cwd=record.workspace,
                    credential=self.agent.credential,
                    resumed=self._resumed,
                )
            )

    async def wait_for_startup(self) -> None:
        """Wait until a start that is under way has succeeded or failed."""
        if self._startup is not None:
            await asyncio.wait([self._startup])

    async def stop_agent(self) -> None:
        """End the agent's process, also in the middle of its start."""
        if self._startup is not None:
            self._startup.cancel()
        await self.wait_for_startup()
        self._state = AgentState.STOPPED
        await self.agent.close()

    async def close(self) -> None:
        """End the MCP servers and release the Environment, once the agent has been stopped."""
        if self._options.agent.mcp is not None:
            await self._options.agent.mcp.close()
        if "environment" in vars(self):
            await self.environment.close()

    async def renew_sandbox(self) -> None:
        """Close the sandbox of a stopped agent, so that the next agent opens its own.

        A sandbox takes nothing back, and this one may show the last agent's sign-in.
        """
        if self._options.sandbox:
            await self.close()
            vars(self).pop("environment", None)

    # What the agent calls. `AgentHost` describes each.

    @property
    def record(self) -> SessionRecord:
        return self._writer.record

    @property
    def history(self) -> Sequence[Message]:
        history = self._writer.history
        return [*history, *self.turn_so_far] if self.turn_so_far else history

    @property
    def turn_id(self) -> str:
        assert self._events.reply is not None
        return self._events.reply.prompt.id

    @functools.cached_property
    def environment(self) -> "Environment":
        policy = self._options.environment_policy(self.record.workspace)
        return self._parts.open_environment(policy, self)

    def emit(self, event: Event) -> None:
        if self.on_agent_event is not None:
            self.on_agent_event(event)
        is_progress = isinstance(event, SessionNote) and event.level is NoteLevel.PROGRESS
        if self._state is AgentState.STARTING and not is_progress:
            self._held.append(event)
        else:
            self._events.emit(event)
        if self._options.sandbox and isinstance(event, ToolUse) and event.finished:
            self._warn_of_denials(event)

    def _warn_of_denials(self, use: ToolUse) -> None:
        # A file that was read may only quote such an error.
        if use.kind is ToolKind.COMMAND or use.status is ToolStatus.FAILED:
            for sentence in self.environment.explain(use.output):
                if sentence not in self._explained:
                    self._explained.add(sentence)
                    self.emit(SessionNote(sentence, NoteLevel.WARNING))

    def report_context(self, context: ContextUse) -> None:
        self._writer.change(context=context)
        if self._state is AgentState.READY:
            self.announce_usage(self.cost)

    def trace(self, stream: str, line: str) -> None:
        self._events.trace(stream, line)

    def remember(self, **fields: Any) -> None:
        self._writer.change(**fields)

    async def approve(self, request: Request) -> Decision:
        await self._writer.save()
        decision = await self._approval_path().approve(request)
        if request.plan and decision.allows and self.record.mode is Mode.PLAN:
            self.set_mode(Mode.ASK)
        return decision

    def forbids(self, request: Request) -> bool:
        return bool(self._options.deny) and self._approval_path().forbids(request)

    async def ask(self, message: str, fields: Sequence[FormField]) -> Mapping[str, Any] | None:
        await self._writer.save()
        return await self._approval_path().ask(message, fields)

    # What a front-end shows of the agent.

    @property
    def steers_mid_turn(self) -> bool:
        return isinstance(self.agent, ControlledAgent) and self.agent.steers_mid_turn()

    @property
    def cost(self) -> float | None:
        """The Session's dollars so far, with those of the running turn."""
        reply, usage = self._events.reply, self.record.usage
        return (usage + reply.usage if reply else usage).cost

    def announce_usage(self, cost: float | None) -> None:
        """Emit `usage.updated`, if it has news. It is no sign of work, so no watchdog gets it."""
        if (context := self.record.context) and self._options.agent.tools:
            event = UsageUpdated(used=context.used, size=context.size, cost=cost)
            if event != self._last_usage:
                self._last_usage = event
                self._events.emit(event)

    # The Session's side of the approval path.

    def set_mode(self, mode: Mode) -> None:
        if mode is not self.record.mode:
            self._writer.change(mode=mode)
            self._events.emit(ModeChanged(mode))

    @property
    def is_waiting(self) -> bool:
        """Whether a request or a question is open."""
        return self._path is not None and self._path.waiting > 0

    def take_refusals(self) -> tuple[Refusal, ...]:
        """Return what was refused since the last call."""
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
        reply, earlier = self._events.reply, self._writer.history[-_RECENT:]
        return [*earlier, *([reply.prompt, *reply.messages()] if reply else [])]

    def _approval_path(self) -> "ApprovalPath":
        from linx.services.approval.path import Requester

        if self._path is None:
            record = self.record
            requester = Requester(
                thread_id=record.thread_id,
                chat=record.chat,
                workspace=record.workspace,
                seen_at=self.environment.workspace if self._options.sandbox else None,
                emit=self.emit,
                session_id=record.id,
                auto_mode=self,
                mode=lambda: self.record.mode,
            )
            self._path = self._parts.approval_path(requester, self._options)
        return self._path
