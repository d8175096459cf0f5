"""One agent's Session within a run: its turns, its silences, and the requests that park it."""

import asyncio
from collections.abc import Callable
from functools import partial

import attrs

from linx._util.json_data import last_json_object
from linx._util.tasks import AwakeTimer
from linx.domain.approval import Decider
from linx.domain.delivery import briefs
from linx.domain.delivery.events import (
    NoticeKind,
    Phase,
    TaskParked,
    WorkerEvent,
)
from linx.domain.delivery.result import Ending, Stopped
from linx.domain.delivery.run_view import request_id
from linx.domain.delivery.work import StepContext
from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.events import (
    ApprovalRequired,
    InputRequired,
    Refusal,
    SessionEvent,
    ToolCall,
    TurnEnded,
    UsageUpdated,
)
from linx.services.delivery.run import RunContext
from linx.services.session.session import Session

# An agent that asks for one forbidden thing after another still comes to an end.
_MAX_REFUSED_TURNS = 10
# An agent may tell its cost just before its turn ends, and that answer is paid for.
_SECONDS_TO_END_TURN = 2


@attrs.define(kw_only=True)
class WorkerSession:
    """One open Session of a run, whose events are passed on as the run's."""

    session: Session
    _step: StepContext
    _run_context: RunContext
    # Raises if the run may make no more calls.
    _before_turn: Callable[[], None]
    _is_out_of_money: Callable[[], bool]
    _quiet_after: float
    # Whether requests wait at all, so that the Task is parked meanwhile.
    _parks: Callable[[], bool]
    prompts: list[str] = attrs.field(factory=list, init=False)
    replies: list[str] = attrs.field(factory=list, init=False)
    _open_requests: set[str] = attrs.field(factory=set, init=False)
    _parked: bool = attrs.field(default=False, init=False)
    _acted: bool = attrs.field(default=False, init=False)
    _quiet: AwakeTimer | None = attrs.field(default=None, init=False)
    _budget_stop_timer: asyncio.TimerHandle | None = attrs.field(default=None, init=False)

    @property
    def is_waiting(self) -> bool:
        """Whether a request of the agent's waits for an answer."""
        return bool(self._open_requests)

    async def prompt(self, text: str) -> str:
        """Return the agent's last message. After a refusal it is told why, and goes on."""
        told: dict[str, Refusal] = {}
        while True:
            reply, refusals = await self._turn(text)
            # A person's reason has reached the agent already, through the Session.
            untold = (r for r in refusals if not (r.by is Decider.PERSON and r.reason))
            new = {r.message: r for r in untold if r.message not in told}
            answered = self._step.phase is not Phase.TASK and last_json_object(reply) is not None
            if answered or not new or len(self.prompts) > _MAX_REFUSED_TURNS:
                return reply
            told |= new
            text = briefs.after_refusals(new.values())

    async def _turn(self, text: str) -> tuple[str, tuple[Refusal, ...]]:
        self._before_turn()
        self.prompts.append(text)
        step, self._acted = self._step, False
        meta = {"linx": {"phase": step.phase.value, "taskId": step.task_id}}
        self._time_silence(True)
        try:
            turn = await self.session.prompt(
                text, meta=meta, read_only=step.phase is not Phase.TASK
            )
        finally:
            self._time_silence(False)
            if self._budget_stop_timer is not None:
                self._budget_stop_timer.cancel()
                self._budget_stop_timer = None
        self.replies.append(turn.text)
        if not (turn.text.strip() or self._acted or turn.refusals):
            # Some agents end every turn this way while their provider is down.
            raise AgentFailure(
                "The turn ended with no text and no tool call.", FailureClass.UNKNOWN
            )
        return turn.text, tuple(turn.refusals)

    def on_event(self, event: SessionEvent) -> None:
        step = self._step
        self._run_context.emit(
            WorkerEvent(
                task_id=step.task_id, phase=step.phase, session_id=self.session.id, event=event
            )
        )
        self._acted |= isinstance(event, ToolCall | ApprovalRequired | InputRequired)
        if id := request_id(event):
            opens = isinstance(event, ApprovalRequired | InputRequired)
            self._open_requests = (
                self._open_requests | {id} if opens else self._open_requests - {id}
            )
        elif isinstance(event, TurnEnded):
            self._open_requests = set()
        parked = bool(self._open_requests) and (self._parked or self._parks())
        if parked != self._parked:
            self._parked = parked
            self._run_context.emit(TaskParked(task_id=step.task_id, parked=parked))
        self._time_silence(self._quiet is not None)
        self._hold_to_budget(event)

    def _hold_to_budget(self, event: SessionEvent) -> None:
        """End the run if its dollars are spent, unless this turn is about to end by itself."""
        if not (isinstance(event, UsageUpdated | ToolCall) and self._is_out_of_money()):
            return
        halt = partial(self._run_context.halt, Stopped(Ending.OUT_OF_MONEY))
        if isinstance(event, ToolCall):
            halt()
        elif self._budget_stop_timer is None:
            self._budget_stop_timer = asyncio.get_running_loop().call_later(
                _SECONDS_TO_END_TURN, halt
            )

    def _time_silence(self, on: bool) -> None:
        """Restart or stop the timer that detects a silent agent."""
        if self._quiet is not None:
            self._quiet.cancel()
        self._quiet = None
        if on and self._quiet_after:
            self._quiet = AwakeTimer(self._quiet_after, self._warn_of_silence)

    def _warn_of_silence(self) -> None:
        if not self._open_requests:
            self._run_context.notice(NoticeKind.QUIET, f"{self._quiet_after:g}", self._step.task_id)
