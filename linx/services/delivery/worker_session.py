"""One open Session of a run, with its events passed on."""

from collections.abc import Callable

import attrs

from linx._util.json_data import last_json_object
from linx._util.timeouts import AwakeTimer
from linx.domain.delivery import briefs
from linx.domain.delivery.events import NoticeKind, Phase, TaskParked, WorkerEvent
from linx.domain.events import ApprovalRequired, Event, InputRequired, Refusal, TurnEnded
from linx.services.delivery.run import Controls, request_id
from linx.services.delivery.spec import Step
from linx.services.session.session import Session

# An agent that asks for one forbidden thing after another still comes to an end.
_MOST_REFUSED_TURNS = 10


@attrs.define(kw_only=True)
class WorkerSession:
    """`before_turn` raises if the run may make no more calls. `parks` if requests wait at all."""

    session: Session
    _step: Step
    _controls: Controls
    _before_turn: Callable[[], None]
    _quiet_after: float
    _parks: bool
    prompts: list[str] = attrs.field(factory=list, init=False)
    replies: list[str] = attrs.field(factory=list, init=False)
    _open: set[str] = attrs.field(factory=set, init=False)
    _quiet: AwakeTimer | None = attrs.field(default=None, init=False)

    async def say(self, text: str) -> str:
        """The agent's last message. After a refusal it is told why, and goes on."""
        told: dict[str, Refusal] = {}
        while True:
            reply, refusals = await self._turn(text)
            new = {r.message: r for r in refusals if r.message not in told}
            answered = self._step.phase is not Phase.TASK and last_json_object(reply) is not None
            if answered or not new or len(self.prompts) > _MOST_REFUSED_TURNS:
                return reply
            told |= new
            text = briefs.after_refusals(new.values())

    async def _turn(self, text: str) -> tuple[str, tuple[Refusal, ...]]:
        self._before_turn()
        self.prompts.append(text)
        step = self._step
        meta = {"linx": {"phase": step.phase.value, "taskId": step.task_id}}
        self._watch(True)
        try:
            turn = await self.session.prompt(
                text, meta=meta, read_only=step.phase is not Phase.TASK
            )
        finally:
            self._watch(False)
        self.replies.append(turn.text)
        return turn.text, tuple(turn.refusals)

    def hear(self, event: Event) -> None:
        step, was_parked = self._step, bool(self._open)
        self._controls.emit(
            WorkerEvent(
                task_id=step.task_id, phase=step.phase, session_id=self.session.id, event=event
            )
        )
        if id := request_id(event):
            opens = isinstance(event, ApprovalRequired | InputRequired)
            self._open = self._open | {id} if opens else self._open - {id}
        elif isinstance(event, TurnEnded):
            self._open = set()
        if self._parks and bool(self._open) != was_parked:
            self._controls.emit(TaskParked(task_id=step.task_id, parked=not was_parked))
        self._watch(self._quiet is not None)

    def _watch(self, on: bool) -> None:
        """Start the count of an agent's silence again, or end it."""
        if self._quiet is not None:
            self._quiet.cancel()
        self._quiet = None
        if on and self._quiet_after:
            self._quiet = AwakeTimer(self._quiet_after, self._warn)

    def _warn(self) -> None:
        if not self._open:
            self._controls.notice(NoticeKind.QUIET, f"{self._quiet_after:g}", self._step.task_id)
