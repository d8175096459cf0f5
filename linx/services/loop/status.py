"""`status.json` and `STATE.md`: written as a run goes, and read to say how the loop stands."""

import contextlib
from collections.abc import Iterator
from datetime import datetime

from linx._util.timestamps import timestamp
from linx.domain.delivery.backlog import Backlog, Selection, Summary
from linx.domain.delivery.briefs import headline
from linx.domain.delivery.events import (
    RunEnded,
    RunStarted,
    TaskEnded,
    TaskParked,
    TaskStarted,
    WaitEnded,
    WaitStarted,
)
from linx.domain.delivery.evidence import Fault
from linx.domain.delivery.issue import Delivery, TaskStatus
from linx.domain.delivery.result import Ending, RunState, Status, Stopped
from linx.domain.events import Event
from linx.ports.clock import Clock
from linx.ports.loop_files import LoopFiles
from linx.protocols.codec import to_json
from linx.services.loop.records import Records, as_written

_LIVE = (RunState.RUNNING, RunState.WAITING_FOR_APPROVAL, RunState.WAITING_FOR_RESET)
_STATE_AFTER = {
    Ending.FINISHED: RunState.FINISHED,
    Ending.OUT_OF_TIME: RunState.STOPPED,
    Ending.OUT_OF_TOKENS: RunState.STOPPED,
    Ending.STOPPED: RunState.STOPPED,
}
_STAGE_AFTER = {
    Fault.BLOCKED: "task-blocked",
    Fault.USER_EDITED: "task-blocked",
    Fault.CHECK_UNUSABLE: "verify-failed",
    Fault.ENGINE_FAILED: "engine-failed",
}


class StatusWriter:
    """Subscribe `hear` to a run."""

    def __init__(self, files: LoopFiles, engine: str, clock: Clock, summary: Summary) -> None:
        self._files, self._engine, self._clock, self._summary = files, engine, clock, summary
        self._state, self._stage, self._message = RunState.RUNNING, "idle", ""
        self._tasks: dict[str, str] = {}
        self._parked: set[str | None] = set()
        self._waits: dict[str, datetime] = {}

    def hear(self, event: Event) -> None:
        match event:
            case RunStarted():
                self._summary = event.summary
            case TaskStarted():
                self._summary, self._stage = event.summary, "task-started"
                self._tasks[event.task_id] = event.title
            case TaskEnded():
                self._summary, self._stage = event.summary, _stage_after(event.delivery)
                self._message = f"{event.task_id}: {_last_result(event.delivery)}"
                self._tasks.pop(event.task_id, None)
                self._parked.discard(event.task_id)
            case TaskParked():
                (self._parked.add if event.parked else self._parked.discard)(event.task_id)
            case WaitStarted():
                self._waits[event.engine], self._message = event.until, headline(event.message)
            case WaitEnded():
                del self._waits[event.engine]
            case RunEnded():
                self._state = _STATE_AFTER.get(event.result.ending, RunState.BLOCKED)
                self._summary = event.result.summary
                self._message = headline(event.result.error) or self._message
            case _:
                return
        self._write()

    @contextlib.contextmanager
    def analysing(self) -> Iterator[None]:
        """An analysis leaves the state as the last run left it."""
        earlier = _state_in(self._files)
        self._stage = "analyzing"
        self._write()
        try:
            yield
            self._stage = "analyzed"
        except BaseException as error:
            stopped = isinstance(error, Stopped) or not isinstance(error, Exception)
            self._stage = "idle" if stopped else "analysis_failed"
            self._message = "" if stopped else headline(str(error))
            raise
        finally:
            self._state = RunState.INTERRUPTED if earlier in _LIVE else earlier
            self._write()

    def counted(self, summary: Summary) -> None:
        self._summary = summary

    def _write(self) -> None:
        state, counts = self._state, self._summary
        if state is RunState.RUNNING and (self._waits or self._parked):
            state = RunState.WAITING_FOR_RESET if self._waits else RunState.WAITING_FOR_APPROVAL
        until = max(self._waits.values(), default=None) if state in _LIVE else None
        task_id = next(reversed(self._tasks), None)
        status = {
            "ok": state is not RunState.BLOCKED and self._stage != "analysis_failed",
            "state": state.value,
            "stage": self._stage,
            "engine": self._engine,
            "taskId": task_id,
            "taskTitle": self._tasks.get(task_id or "", ""),
            "runDir": f"{self._files.folder}/runs",
            "message": self._message,
            "waitingUntil": until and timestamp(until),
            "summary": to_json(counts),
            "updatedAt": timestamp(self._clock.now()),
        }
        bullets = (
            f"Backlog: {self._files.folder}/backlog.json",
            f"Tasks: {counts.done} of {counts.total} done, {counts.failed} failed, "
            f"{counts.blocked} blocked",
            f"Current: {', '.join(self._tasks) or 'none'}",
            f"Last result: {self._message or 'none'}",
            f"Next: see `linx loop status` (now {state})",
        )
        self._files.write_status(status, "".join(f"- {bullet}\n" for bullet in bullets))


def _last_result(delivery: Delivery) -> str:
    return "interrupted" if delivery.open else headline(delivery.error) or delivery.state.value


def _stage_after(delivery: Delivery) -> str:
    if delivery.accepted or delivery.open or not delivery.fault:
        return "done" if delivery.accepted else "idle"
    usual = "strategy-exhausted" if delivery.attempts[-1].number else "task-review-failed"
    return _STAGE_AFTER.get(delivery.fault, usual)


def read_status(repo: str, files: LoopFiles, records: Records) -> Status:
    written, saved, holder = as_written(files), files.status(), files.holder()
    backlog = records.binding(written)
    at_work = [task for task in written if task.status is TaskStatus.IN_PROGRESS]
    at_work = [task for task in at_work if backlog[task.id].status is not TaskStatus.DONE]
    state = _state_in(files)
    if holder:
        state, backlog = state if state in _LIVE else RunState.RUNNING, backlog.put(*at_work)
    elif state in _LIVE or at_work:
        state = RunState.INTERRUPTED
    elif state is not RunState.INTERRUPTED and state is not RunState.STOPPED:
        state = _at_rest(state, backlog, records)
    return Status(
        state=state,
        summary=backlog.summary,
        repo=repo,
        engine=str(saved.get("engine") or ""),
        holder=holder,
        running=tuple(task.id for task in at_work) if holder else (),
        next=next(iter(Selection().ready(backlog)), None),
        obstacles=tuple(backlog.obstacles()),
        unverified=tuple(task.id for task in backlog if task.claimed),
        held=records.held(written),
        waiting_until=_time(saved.get("waitingUntil")),
        stage=str(saved.get("stage") or "idle"),
        message=str(saved.get("message") or ""),
        updated_at=_time(saved.get("updatedAt")),
    )


def _at_rest(last: RunState, backlog: Backlog, records: Records) -> RunState:
    """`finished` is proof, never only what the files say."""
    if backlog.finished:
        proven = not any(task.claimed for task in backlog) and not records.issue
        if proven and (backlog or last is RunState.FINISHED):
            return RunState.FINISHED
    elif not backlog.ready():
        return RunState.BLOCKED
    return RunState.BLOCKED if last is RunState.BLOCKED and records.issue else RunState.IDLE


def _state_in(files: LoopFiles) -> RunState:
    written = files.status().get("state")
    return next((state for state in RunState if state == written), RunState.IDLE)


def _time(written: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(written))
    except ValueError:
        return None
