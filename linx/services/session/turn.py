"""One turn, from top to bottom: store the prompt, let the agent work, and store its reply."""

import asyncio
from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING

import attrs

from linx._util.tasks import AwakeTimer, wait_shielded
from linx.domain.errors import AgentFailure, BadInput, FailureClass, LinxError
from linx.domain.events import (
    AssistantDelta,
    EndReason,
    ErrorOccurred,
    Event,
    NoteLevel,
    SessionNote,
    ThoughtDelta,
    TurnEnded,
    TurnStarted,
)
from linx.domain.masking import Secrets
from linx.domain.thread import Author, Message, Role
from linx.domain.turn import Turn, UsageCounted
from linx.ports.agent import Outcome, Prompt
from linx.services.session.event_stream import EventStream
from linx.services.session.host import SessionHost
from linx.services.session.writer import SessionWriter

if TYPE_CHECKING:
    from linx.services.session.changes import SessionChanges

# The further prompts in one turn. An agent that asks again after each refusal would never stop.
MAX_LATE_STEERS = 20


class TurnState(Enum):
    """Whether a turn is running. It passes through STOPPING only if someone stops it."""

    IDLE = auto()
    RUNNING = auto()
    # The agent was told to stop, and what had arrived is not stored yet.
    STOPPING = auto()


@attrs.define(kw_only=True)
class TurnRunner:
    """Runs a Session's turns, one at a time.

    A turn is two tasks. Only the inner one, the agent's work, is ever cancelled, so the outer one
    always gets to store the prompt and whatever had arrived of the reply.
    """

    _host: SessionHost
    _writer: SessionWriter
    _events: EventStream
    _changes: Callable[[], "SessionChanges | None"]
    _secrets: Secrets
    _stall_timeout: float | None
    state: TurnState = attrs.field(default=TurnState.IDLE, init=False)
    _turn: asyncio.Task[Turn] | None = attrs.field(default=None, init=False)
    _agent_work: asyncio.Task[Outcome] | None = attrs.field(default=None, init=False)
    # An error from outside the agent: a stall, or a journal or subscriber that raised.
    _failure: Exception | None = attrs.field(default=None, init=False)

    async def run(self, prompt: Prompt, author: Author) -> Turn:
        """Run one turn. Cancelling this stops the turn, and waits until it is stored."""
        if self.state is not TurnState.IDLE:
            raise BadInput("A turn is still running in this Session. Wait for it, or cancel it.")
        if not (prompt.text.strip() or prompt.attachments):
            raise BadInput("The message is empty. Give some text or a file.")
        self.state = TurnState.RUNNING
        self._host.steers.open()
        turn = self._turn = asyncio.create_task(self._take_turn(prompt, author))
        await wait_shielded(turn, self.stop)
        return turn.result()

    async def _take_turn(self, prompt: Prompt, author: Author) -> Turn:
        try:
            if changes := self._changes():
                prompt = await changes.with_undo_notes(prompt)
            # Stored before the agent is even started, so that no failure can lose what was typed.
            message = await self._writer.store_prompt(
                prompt.text, prompt.attachments, Role.USER, author
            )
            self._host.take_refusals()
            if changes:
                changes.begin_turn(message)

            work = self._agent_work = asyncio.create_task(self._prompt_agent(prompt, message))
            if self.state is TurnState.STOPPING or self._failure:
                work.cancel()
            await wait_shielded(work, work.cancel)
            self._agent_work = None

            # An agent that never started has not opened the reply.
            self._open_reply(message)
            self._host.steers.close()
            if changes:
                await changes.end_turn()
            failure = self._failure or (None if work.cancelled() else work.exception())
            if failure:
                outcome = Outcome(reason=EndReason.ERROR)
            elif work.cancelled():
                outcome = Outcome(reason=EndReason.CANCELLED)
            else:
                outcome = work.result()
            return await self._end_turn(message, outcome, failure)
        finally:
            self._host.steers.close()
            self.state = TurnState.IDLE

    async def _prompt_agent(self, prompt: Prompt, message: Message) -> Outcome:
        """Start the agent if need be, and let it work. Its events and requests go to the host."""
        await self._host.start_agent()
        self._open_reply(message)
        if changes := self._changes():
            prompt = await changes.wait_for_checkpoint(prompt)
        if not self._stall_timeout:
            return await self._work(prompt)
        watchdog = Watchdog(self._stall_timeout, lambda: self._host.is_waiting, self._on_stall)
        self._host.on_agent_event = watchdog.on_event
        try:
            return await self._work(prompt)
        finally:
            watchdog.stop()
            self._host.on_agent_event = None

    async def _work(self, prompt: Prompt) -> Outcome:
        """Give the agent the prompt, and then each steer that it did not take on the way."""
        host, reply = self._host, self._events.reply
        assert reply is not None
        if not prompt.is_command and (reasons := host.steers.pop_refusal_reasons()):
            prompt = attrs.evolve(prompt, text="\n\n".join([*reasons, prompt.text]))
        outcome = await host.agent.prompt(prompt)
        for _ in range(MAX_LATE_STEERS):
            if outcome.reason.cut_short or not (steer := host.steers.deliver_late()):
                return outcome
            self._events.emit(UsageCounted(outcome.usage))
            host.turn_so_far = [reply.prompt, *reply.messages()[:-1]]
            try:
                late = attrs.evolve(prompt, text=steer.text, attachments=steer.attachments)
                outcome = await host.agent.prompt(late)
            finally:
                host.turn_so_far = ()
        is_cut = not outcome.reason.cut_short and host.steers.would_extend_turn
        return attrs.evolve(outcome, reason=EndReason.MAX_TURN_REQUESTS) if is_cut else outcome

    def _open_reply(self, message: Message) -> None:
        """Begin to collect the reply and emit `turn.started`, unless that is done already."""
        if self._events.reply is None:
            self._host.announce_session()
            self._events.begin(message)
            self._events.emit(
                TurnStarted(message_id=message.id, text=message.text, author=message.author)
            )
            self._host.steers.announce(mid_turn=self._host.steers_mid_turn)

    async def _end_turn(
        self, message: Message, outcome: Outcome, failure: BaseException | None
    ) -> Turn:
        """Store the reply and emit `turn.ended`. Then return the Turn, or raise its failure."""
        refusals, reason = self._host.take_refusals(), outcome.reason
        if reason is EndReason.CANCELLED and refusals and self.state is not TurnState.STOPPING:
            reason = EndReason.DECLINED
        assert self._events.reply is not None
        usage = self._events.reply.usage + outcome.usage
        self._host.announce_usage((self._writer.record.usage + usage).cost)
        ended = TurnEnded(reason=reason, usage=usage, refusals=refusals)
        replies = self._events.end(ended)
        try:
            error = None if failure is None else str(failure)
            total = self._writer.record.usage + usage
            await self._writer.store_replies(message, replies, usage=total, error=error)
        except LinxError as unsaved:
            failure, ended = unsaved, attrs.evolve(ended, reason=EndReason.ERROR)
        if failure is not None:
            self._events.emit(self._error_event(failure))
        self._events.emit(ended)
        failure, self._failure = failure or self._failure, None
        if failure is not None:
            raise failure
        said = tuple(each for each in replies if not each.steer)
        return Turn(reason=reason, usage=usage, refusals=refusals, messages=said)

    def _error_event(self, failure: BaseException) -> ErrorOccurred:
        """Return the event for a failure. A LinxError is masked in place, as it is raised too."""
        if not isinstance(failure, LinxError):
            return ErrorOccurred(message=f"Unexpected failure: {failure!r}")
        failure.args = (self._secrets.mask(str(failure)),)
        return ErrorOccurred.of(failure)

    # Ending a turn early.

    def stop(self) -> None:
        """Tell the running turn, if any, to stop."""
        if self.state is TurnState.RUNNING:
            self.state = TurnState.STOPPING
            if self._agent_work is not None and self._failure is None:
                self._agent_work.cancel()

    def fail(self, error: Exception) -> None:
        """End the running turn with this error, or else the next one."""
        if self._failure is None:
            self._failure = error
            if self._agent_work is not None and self.state is TurnState.RUNNING:
                self._agent_work.cancel()

    async def wait(self) -> None:
        """Wait until the latest turn has ended, however it ends."""
        if self._turn is not None:
            await asyncio.wait([self._turn])

    def _on_stall(self) -> None:
        stderr = self._secrets.mask(self._host.agent.stderr_tail)
        tail = f"\nThe end of its stderr:\n{stderr}" if stderr else ""
        message = (
            f"{self._writer.record.backend} did no work for {self._stall_timeout:g} s, so its turn "
            f"was stopped. Send a message to go on, or raise stall_timeout in config.toml.{tail}"
        )
        self.fail(AgentFailure(message, FailureClass.STALL))


class Watchdog:
    """Calls `on_stall` after `seconds` without work, however much the agent still talks.

    Waiting for a person does not count, nor does time in which linx was asleep or stopped.
    """

    def __init__(
        self, seconds: float, is_waiting: Callable[[], bool], on_stall: Callable[[], None]
    ) -> None:
        self._seconds, self._is_waiting, self._on_stall = seconds, is_waiting, on_stall
        self._last: Event | None = None
        self._timer = AwakeTimer(seconds, self._check)

    def on_event(self, event: Event) -> None:
        """Start the count again if the event shows work."""
        if isinstance(event, AssistantDelta | ThoughtDelta):
            is_work = bool(event.text)
        elif isinstance(event, SessionNote) and event.level is not NoteLevel.PROGRESS:
            is_work = False
        else:
            # An update that only repeats the one before it is a keep-alive.
            is_work, self._last = event != self._last, event
        if is_work:
            self._timer.restart()

    def stop(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        if self._is_waiting():
            self._timer = AwakeTimer(self._seconds, self._check)
        else:
            self._on_stall()
