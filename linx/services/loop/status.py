"""`status.json` and `STATE.md`: written as a run goes, and read to say how the loop stands."""

import contextlib
from collections.abc import Iterator
from datetime import datetime

import attrs

from linx._util.timestamps import timestamp
from linx.domain.delivery.backlog import Backlog, Selection, Summary
from linx.domain.delivery.briefs import headline
from linx.domain.delivery.claims import Confirmation
from linx.domain.delivery.events import (
    NoticeKind,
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
from linx.domain.delivery.result import Holder, RunState, Status, Stopped
from linx.domain.delivery.run_view import RunView
from linx.domain.events import Event
from linx.ports.clock import Clock
from linx.ports.loop_files import LoopFiles
from linx.protocols.codec import to_json
from linx.services.delivery.attention import Attention
from linx.services.delivery.driver import RunServices
from linx.services.loop.backlog_view import as_written

_LIVE = (RunState.RUNNING, RunState.WAITING_FOR_APPROVAL, RunState.WAITING_FOR_RESET)
_STAGE_AFTER = {
    Fault.BLOCKED: "task-blocked",
    Fault.DISPUTE_UPHELD: "task-blocked",
    Fault.USER_EDITED: "task-blocked",
    Fault.CHECK_UNUSABLE: "verify-failed",
    Fault.ENGINE_FAILED: "engine-failed",
}


class StatusWriter:
    """Writes the two files from a run's view. Subscribe `on_event` to the run."""

    def __init__(self, files: LoopFiles, engine: str, clock: Clock, summary: Summary) -> None:
        self._files, self._engine, self._clock = files, engine, clock
        self._view = RunView(summary=summary)
        self._stage, self._message = "idle", ""

    def on_event(self, event: Event) -> None:
        self._view.apply(event)
        match event:
            case TaskStarted():
                self._stage = "task-started"
            case TaskEnded():
                self._stage = _stage_after(event.delivery)
                self._message = f"{event.task_id}: {_last_result(event.delivery)}"
            case WaitStarted():
                self._message = headline(event.message)
            case RunEnded():
                self._message = headline(event.result.error) or self._message
            case RunStarted() | TaskParked() | WaitEnded():
                pass
            case _:
                return
        self._write(self._view.state)

    @contextlib.contextmanager
    def analysing(self) -> Iterator[None]:
        """Show an analysis as the stage, and afterwards restore the state of the last run."""
        earlier = _saved_state(self._files)
        self._stage = "analyzing"
        self._write(RunState.RUNNING)
        try:
            yield
            self._stage = "analyzed"
        except BaseException as error:
            stopped = isinstance(error, Stopped) or not isinstance(error, Exception)
            self._stage = "idle" if stopped else "analysis_failed"
            self._message = "" if stopped else headline(str(error))
            raise
        finally:
            self._write(RunState.INTERRUPTED if earlier in _LIVE else earlier)

    def counted(self, summary: Summary) -> None:
        """Use these counts of Tasks from the next write on."""
        self._view.summary = summary

    def _write(self, state: RunState) -> None:
        counts, running = self._view.summary, self._view.running
        until = self._view.waiting_until if state in _LIVE else None
        latest = next(reversed(running.values()), None)
        status = {
            "ok": state is not RunState.BLOCKED and self._stage != "analysis_failed",
            "state": state.value,
            "stage": self._stage,
            "engine": self._engine,
            "taskId": latest.task_id if latest else None,
            "taskTitle": latest.title if latest else "",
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
            f"Current: {', '.join(running) or 'none'}",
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


def read_status(
    repo: str, files: LoopFiles, records: Confirmation, holder: Holder | None, run: RunView | None
) -> Status:
    """Return how a repo's loop stands. `run` is the view of the run under way, if there is one."""
    written, saved = records.restored(as_written(files)), files.status()
    backlog = records.binding(written)
    at_work = [task for task in written if task.status is TaskStatus.IN_PROGRESS]
    at_work = [task for task in at_work if backlog[task.id].status is not TaskStatus.DONE]
    state = _saved_state(files)
    if holder:
        state, backlog = state if state in _LIVE else RunState.RUNNING, backlog.put(*at_work)
    elif state in _LIVE or at_work:
        state = RunState.INTERRUPTED
    elif state is not RunState.INTERRUPTED and state is not RunState.STOPPED:
        state = _state_without_a_run(state, backlog, records)
    status = Status(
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
        waiting_until=_parse_time(saved.get("waitingUntil")),
        stage=str(saved.get("stage") or "idle"),
        message=str(saved.get("message") or ""),
        updated_at=_parse_time(saved.get("updatedAt")),
    )
    if run is None or run.started is None or run.result:
        return status
    # Symphony's Tasks are not in the backlog, and it writes no `status.json`.
    of_the_loop = run.started.issue_id in (None, records.issue and records.issue.id)
    return attrs.evolve(
        status,
        state=run.state,
        summary=status.summary if of_the_loop else run.summary,
        engine=run.started.engine,
        running=tuple(run.running),
        waiting_until=run.waiting_until,
    )


async def with_attention(
    status: Status, services: RunServices, files: LoopFiles, scope: str, records: Confirmation
) -> Status:
    """Return the status with the latest night's list, be it the loop's or Symphony's."""
    attention = Attention(services.store, services.trees, status.repo, files.repo_id)
    items = await attention.latest(
        scope,
        records.binding(as_written(files)),
        status.held if records.issue else None,
        running=status.holder is not None,
    )
    # A manual run leaves no unfinished Issue to say that its gate failed.
    gate_fails = any(item.kind == NoticeKind.GATE_RED for item in items)
    all_done = status.summary.done == status.summary.total > 0
    idle = status.state in (RunState.IDLE, RunState.FINISHED)
    state = RunState.BLOCKED if gate_fails and all_done and idle else status.state
    return attrs.evolve(status, state=state, attention=services.secrets.mask_all(items))


def _state_without_a_run(last: RunState, backlog: Backlog, records: Confirmation) -> RunState:
    """Return the state of a loop with no run. `finished` takes proof, not only the files' word."""
    if backlog.finished:
        borne_out = not any(task.claimed for task in backlog) and not records.issue
        if borne_out and (backlog or last is RunState.FINISHED):
            return RunState.FINISHED
    elif not backlog.ready():
        return RunState.BLOCKED
    return RunState.BLOCKED if last is RunState.BLOCKED and records.issue else RunState.IDLE


def _saved_state(files: LoopFiles) -> RunState:
    written = files.status().get("state")
    return next((state for state in RunState if state == written), RunState.IDLE)


def _parse_time(written: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(written))
    except ValueError:
        return None
