"""The files in `.helloloop/` that show a run: written as it goes, and read back.

`backlog.json` is a view of the Tasks, and a way to add to them. `status.json` and `STATE.md` say
how the loop stands.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import attrs

from linx._util.text import headline
from linx._util.timestamps import timestamp
from linx.domain.delivery.backlog import Backlog, Selection, Summary
from linx.domain.delivery.claims import ConfirmedBacklog, corrected, held_edits, with_default_checks
from linx.domain.delivery.events import (
    NoticeKind,
    PullRequestChanged,
    RunEnded,
    RunStarted,
    TaskEnded,
    TaskParked,
    TaskStarted,
    WaitEnded,
    WaitStarted,
)
from linx.domain.delivery.issue import Delivery, Issue, Task, TaskStatus
from linx.domain.delivery.result import HeldEdit, Holder, RunState, Status, Stopped
from linx.domain.delivery.run_view import RunView
from linx.domain.errors import BadInput
from linx.domain.events import Event
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.ports.detached import RunLog
from linx.ports.loop_files import LoopFiles
from linx.protocols.codec import to_json
from linx.services.delivery.attention import AttentionReader
from linx.services.delivery.driver import RunServices
from linx.services.delivery.run import RunContext

_LIVE = (
    RunState.RUNNING,
    RunState.WAITING_FOR_APPROVAL,
    RunState.WAITING_FOR_RESET,
    RunState.WAITING_FOR_CI,
)
# After one of these, the files are written again.
_REWRITE_EVENTS = (
    *(RunStarted, TaskStarted, TaskParked, TaskEnded),
    *(WaitStarted, WaitEnded, PullRequestChanged, RunEnded),
)
# An analysis is no run and has no log, so only `status.json` tells of it.
_ANALYSIS_STAGES = ("analyzing", "analyzed", "analysis_failed")


def as_written(files: LoopFiles) -> Backlog:
    """Return the Tasks of `backlog.json`, with the repo's default checks where they name none."""
    return with_default_checks(files.backlog(), files.default_checks())


class BacklogFileView:
    """Writes each Task's status to `backlog.json`, and reads the edits that are made there.

    A file that someone has damaged is left as it is, and the run goes on with what it knew. One
    that was deleted is written again.
    """

    def __init__(
        self, files: LoopFiles, run_context: RunContext, records: ConfirmedBacklog
    ) -> None:
        self.held: tuple[HeldEdit, ...] = ()
        self._files, self._run_context, self._records = files, run_context, records
        self._last_error = ""

    def edited(self, known: Backlog, deliveries: Mapping[str, Delivery]) -> Backlog | None:
        with self._unless_damaged():
            if self._files.edited():
                if self._restore(known):
                    self._run_context.notice(
                        NoticeKind.BACKLOG_RESTORED, f"{self._files.folder}/backlog.json"
                    )
                written = as_written(self._files)
                self._hold(held_edits(written, known))
                return corrected(written, known, deliveries)
        return None

    def held_now(self, known: Backlog) -> tuple[HeldEdit, ...] | None:
        """Return what the file lacks of the known Tasks, or None if it cannot be read."""
        with self._unless_damaged():
            self._hold(held_edits(as_written(self._files), known))
            return self.held
        return None

    def mark(self, task: Task, delivery: Delivery) -> None:
        facts: dict[str, object] = {"startedAt": timestamp(delivery.created)}
        if delivery.finished:
            facts |= {"finishedAt": timestamp(delivery.finished), "attempts": delivery.spent}
        with self._unless_damaged():
            self._files.mark(task, **facts)

    def add(self, tasks: Sequence[Task]) -> Backlog:
        """Write new Tasks, and return them with the repo's default checks where they name none."""
        with self._unless_damaged():
            self._files.write_tasks(lambda written: written.put(*tasks))
        return with_default_checks(tasks, self._files.default_checks())

    def show(self, backlog: Backlog) -> None:
        """Correct every status that the file has wrong."""
        with self._unless_damaged():
            self._restore(backlog)
            self._files.write_tasks(lambda written: with_statuses(written, backlog))

    def _restore(self, known: Backlog) -> bool:
        """Write the known Tasks if the file has lost them all, and return whether it had.

        Tasks that git has brought back from another night are taken out.
        """
        written = self._files.backlog()
        own = attrs.evolve(self._records, recorded=known).restored(written)
        if list(own) != list(written):
            self._files.init()
            self._files.write_tasks(lambda _: own)
        return own is known and bool(known)

    def _hold(self, edits: tuple[HeldEdit, ...]) -> None:
        for edit in set(edits) - set(self.held):
            taken = edit.task_id if edit.removed else "; ".join(edit.criteria + edit.checks)
            self._run_context.notice(NoticeKind.EDIT_HELD, taken, edit.task_id)
        self.held = edits

    @contextlib.contextmanager
    def _unless_damaged(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            if str(error) != self._last_error:
                self._run_context.notice(NoticeKind.BACKLOG_UNREADABLE, str(error))
            self._last_error = str(error)


def with_statuses(written: Backlog, known: Backlog) -> Backlog:
    """Return the written Tasks, each with the status of its namesake in `known`."""
    return Backlog(
        attrs.evolve(task, status=known[task.id].status) if task.id in known else task
        for task in written
    )


class StatusWriter:
    """Writes `status.json` and `STATE.md` from a run's view. Subscribe `on_event` to the run."""

    def __init__(self, files: LoopFiles, engine: str, clock: Clock, summary: Summary) -> None:
        self._files, self._engine, self._clock = files, engine, clock
        self._view = RunView(summary=summary)

    def on_event(self, event: Event) -> None:
        self._view.apply(event)
        if isinstance(event, _REWRITE_EVENTS):
            self._write(self._view.state)

    @contextlib.contextmanager
    def analysing(self, secrets: Secrets) -> Iterator[None]:
        """Show an analysis as the stage, and afterwards restore the state of the last run."""
        earlier, view = _saved_state(self._files), self._view
        view.stage = "analyzing"
        self._write(RunState.RUNNING)
        try:
            yield
            view.stage = "analyzed"
        except BaseException as error:
            stopped = isinstance(error, Stopped) or not isinstance(error, Exception)
            view.stage = "idle" if stopped else "analysis_failed"
            view.message = "" if stopped else headline(secrets.mask(str(error)))
            raise
        finally:
            self._write(RunState.INTERRUPTED if earlier in _LIVE else earlier)

    def set_summary(self, summary: Summary) -> None:
        """Use these counts of Tasks from the next write on."""
        self._view.summary = summary

    def _write(self, state: RunState) -> None:
        counts, running = self._view.summary, self._view.running
        until = self._view.waiting_until if state in _LIVE else None
        latest = next(reversed(running.values()), None)
        status = {
            "ok": state is not RunState.BLOCKED and self._view.stage != "analysis_failed",
            "state": state.value,
            "stage": self._view.stage,
            "engine": self._engine,
            "taskId": latest.task_id if latest else None,
            "taskTitle": latest.title if latest else "",
            "runDir": f"{self._files.folder}/runs",
            "message": self._view.message,
            "waitingUntil": until and timestamp(until),
            "summary": to_json(counts),
            "updatedAt": timestamp(self._clock.now()),
        }
        bullets = (
            f"Backlog: {self._files.folder}/backlog.json",
            f"Tasks: {counts.done} of {counts.total} done, {counts.failed} failed, "
            f"{counts.blocked} blocked",
            f"Current: {', '.join(running) or 'none'}",
            f"Last result: {self._view.message or 'none'}",
            f"Next: see `linx loop status` (now {state})",
        )
        self._files.write_status(status, "".join(f"- {bullet}\n" for bullet in bullets))


def read_status(
    repo: str,
    files: LoopFiles,
    records: ConfirmedBacklog,
    issue: Issue | None,
    holder: Holder | None,
    log: RunLog | None,
) -> Status:
    """Return how a repo's loop stands, given the loop's latest Issue and the repo's latest log.

    The log says how the run stands or how it ended, and the Tasks say whether that still holds.
    `status.json` stands in for a log: for an analysis, for a run of version 0.1.0, and
    once Symphony's log is the later one.
    """
    run, live = (log.view, log.live and holder is not None) if log else (RunView(), False)
    # Symphony's Tasks are not in the backlog.
    of_the_loop = run.started is not None and run.started.issue_id in (None, issue and issue.id)
    written, saved = records.restored(as_written(files)), files.status()
    backlog = records.effective_tasks(written)
    at_work = [task for task in written if task.status is TaskStatus.IN_PROGRESS]
    at_work = [task for task in at_work if backlog[task.id].status is not TaskStatus.DONE]
    state = run.state_given(live=live) if of_the_loop else _saved_state(files)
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
        holder=holder,
        running=tuple(task.id for task in at_work) if holder else (),
        next=next(iter(Selection().ready(backlog)), None),
        obstacles=tuple(backlog.obstacles()),
        unverified=tuple(task.id for task in backlog if task.claimed),
        held=records.held(written),
    )
    if run.started and not run.result and (live or not (of_the_loop or holder)):
        status = _with_progress(status, run, live=live)
        return attrs.evolve(
            status,
            state=run.state_given(live=live),
            summary=status.summary if of_the_loop else run.summary,
            running=tuple(run.running) if live else (),
        )
    if of_the_loop and saved.get("stage") not in _ANALYSIS_STAGES:
        return _with_progress(status, run, live=False)
    return attrs.evolve(
        status,
        engine=str(saved.get("engine") or (run.started.engine if run.started else "")),
        waiting_until=_parse_time(saved.get("waitingUntil")) if holder else None,
        stage=str(saved.get("stage") or "idle"),
        message=str(saved.get("message") or ""),
        updated_at=_parse_time(saved.get("updatedAt")),
    )


def _with_progress(status: Status, run: RunView, *, live: bool) -> Status:
    """Return the status with the run's engine, its latest step and what it waits for."""
    return attrs.evolve(
        status,
        engine=run.started.engine if run.started else "",
        waiting_until=run.waiting_until if live else None,
        stage=run.stage,
        message=run.message,
        updated_at=run.updated,
    )


def status_while_away(repo: str, backlog: Backlog, run: RunView) -> Status:
    """Return how a repo's loop stands while a cluster has its run."""
    running = [id for id in run.running if id in backlog] if run.is_away else []
    backlog = backlog.put(
        *(attrs.evolve(backlog[id], status=TaskStatus.IN_PROGRESS) for id in running)
    )
    status = Status(
        state=run.state,
        summary=backlog.summary,
        repo=repo,
        running=tuple(running),
        next=next(iter(Selection().ready(backlog)), None),
        obstacles=tuple(backlog.obstacles()),
        unverified=tuple(task.id for task in backlog if task.claimed),
        cluster=run.cluster,
    )
    return _with_progress(status, run, live=run.is_away)


async def with_attention(
    status: Status,
    services: RunServices,
    files: LoopFiles,
    scope: str,
    records: ConfirmedBacklog,
    backlog: Backlog,
) -> Status:
    """Return the status with the latest night's list, be it the loop's or Symphony's."""
    attention = AttentionReader(services.store, services.trees, status.repo, files.repo_id)
    items = await attention.latest(
        scope,
        backlog,
        status.held if records.issue else None,
        # Work that is not pulled yet is not missing.
        running=bool(status.holder or status.cluster),
    )
    # A manual run leaves no unfinished Issue to say that its gate failed.
    gate_fails = any(item.kind == NoticeKind.GATE_RED for item in items)
    all_done = status.summary.done == status.summary.total > 0
    idle = status.state in (RunState.IDLE, RunState.FINISHED)
    state = RunState.BLOCKED if gate_fails and all_done and idle else status.state
    return attrs.evolve(status, state=state, attention=services.secrets.mask_all(items))


def _state_without_a_run(last: RunState, backlog: Backlog, records: ConfirmedBacklog) -> RunState:
    """Return the state of a loop with no run. `finished` takes proof, not only the files' word."""
    if backlog.finished:
        is_proven = not any(task.claimed for task in backlog) and not records.issue
        if is_proven and (backlog or last is RunState.FINISHED):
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
