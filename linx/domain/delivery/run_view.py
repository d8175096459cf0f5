"""A run's record, the entries of its event log, and the state that those events add up to."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import PurePath
from typing import Self

import attrs

from linx._util.text import headline
from linx.domain.delivery import events
from linx.domain.delivery.backlog import Summary
from linx.domain.delivery.events import RunEvent
from linx.domain.delivery.evidence import Fault, Strength
from linx.domain.delivery.issue import Delivery, PullRequestStatus, Task, TaskStatus
from linx.domain.delivery.result import ClusterState, ClusterStatus, Ending, RunResult, RunState
from linx.domain.events import (
    ApprovalDecided,
    ApprovalRequired,
    ErrorOccurred,
    Event,
    InputAnswered,
    InputRequired,
    SessionStarted,
    TurnEnded,
)
from linx.domain.usage import Usage

_LOGGED_WORKER_EVENTS = (
    SessionStarted,
    ApprovalRequired,
    ApprovalDecided,
    InputRequired,
    InputAnswered,
    ErrorOccurred,
    TurnEnded,
)
_STATE_AFTER = {
    Ending.FINISHED: RunState.FINISHED,
    Ending.OUT_OF_TIME: RunState.STOPPED,
    Ending.OUT_OF_TOKENS: RunState.STOPPED,
    Ending.OUT_OF_MONEY: RunState.STOPPED,
    Ending.COST_UNKNOWN: RunState.STOPPED,
    Ending.STOPPED: RunState.STOPPED,
    Ending.CI_PENDING: RunState.STOPPED,
    Ending.BRANCH_CHANGED: RunState.STOPPED,
}
_STAGE_AFTER = {
    Fault.BLOCKED: "task-blocked",
    Fault.DISPUTE_UPHELD: "task-blocked",
    Fault.USER_EDITED: "task-blocked",
    Fault.CHECK_UNUSABLE: "verify-failed",
    Fault.ENGINE_FAILED: "engine-failed",
}

# What a run's log holds: its events, and the error that ended it, if one did.
Loggable = RunEvent | ErrorOccurred


@attrs.frozen(kw_only=True)
class RunRecord:
    """One run of Tasks: where and when it started, and in which process. On a cluster that is 0."""

    id: str
    repo: str
    started: datetime
    pid: int


@attrs.frozen(kw_only=True)
class RunOverview:
    """How one run of Tasks stands, or how it ended. One that was killed is `interrupted`.

    `repo` is where its repo is now, or with `repo_exists` false, where it was last known to be.
    `updated` is the time of its last event, and `waiting` counts its unanswered requests.
    """

    id: str
    repo: str
    repo_exists: bool
    engine: str
    state: RunState
    live: bool
    started: datetime
    updated: datetime
    summary: Summary
    usage: Usage
    waiting: int = 0
    error: str = ""
    # If it ran with `--branch`, that branch. `repo` is then the branch's folder.
    branch: str = ""
    # The name of the cluster that it was handed to, if it was.
    cluster: str = ""

    @property
    def project(self) -> str:
        return project_name(self.repo, self.branch)


def project_name(repo: str, branch: str) -> str:
    """Return what a run is called in a list or a notification."""
    name = PurePath(repo).name
    return f"{name} ({branch})" if branch else name


@attrs.frozen(kw_only=True)
class LoggedEvent:
    """An event in a run's log. Numbers count from 1."""

    number: int
    event: Loggable


def is_logged(event: Event) -> bool:
    """Return whether an event belongs in a run's log.

    A worker's text and tool calls do not: they are most of the bytes, and its Session keeps them.
    """
    if isinstance(event, events.WorkerEvent):
        return isinstance(event.event, _LOGGED_WORKER_EVENTS)
    return True


def request_id(event: Event) -> str | None:
    """Return the id of the Approval or Question that an event opens or closes."""
    if isinstance(event, ApprovalRequired | ApprovalDecided):
        return event.approval_id
    return event.question_id if isinstance(event, InputRequired | InputAnswered) else None


@attrs.define(eq=False)
class TaskView:
    """How one Task stands in a run. `tested` and `strength` are known once it has ended."""

    task: Task
    status: TaskStatus = TaskStatus.PENDING
    started: events.TaskStarted | None = None
    phase: events.PhaseStarted | None = None
    tested: bool | None = None
    strength: Strength = Strength.UNKNOWN
    usage: Usage = attrs.field(factory=Usage)
    # Its latest Delivery that has ended in this run.
    delivery_id: str | None = None

    @property
    def working(self) -> bool:
        return self.status is TaskStatus.IN_PROGRESS


class TaskViews(Mapping[str, TaskView]):
    """A run's Tasks by id, in order.

    One that is given only by its status is fetched with `load` when it is first used, so a page
    that shows a few Tasks of a long run pays for those alone.
    """

    def __init__(
        self,
        views: Mapping[str, TaskView | TaskStatus] | None = None,
        load: Callable[[str], TaskView] | None = None,
    ) -> None:
        self._views, self._load = dict(views or {}), load

    def __getitem__(self, id: str) -> TaskView:
        if not isinstance(view := self._views[id], TaskView):
            assert self._load is not None
            view = self._views[id] = self._load(id)
        return view

    def __contains__(self, id: object) -> bool:
        return id in self._views

    def __iter__(self) -> Iterator[str]:
        return iter(self._views)

    def __len__(self) -> int:
        return len(self._views)

    def statuses(self) -> dict[str, TaskStatus]:
        """Return each Task's status, and load none."""
        return {id: v.status if isinstance(v, TaskView) else v for id, v in self._views.items()}


@attrs.define(kw_only=True)
class RunView:
    """The state of a run, as a function of its events alone.

    Live events and a stored log give the same view. `apply` changes the view in place, because a
    copy for each event would cost time in proportion to the number of Tasks.
    """

    started: events.RunStarted | None = None
    result: RunResult | None = None
    summary: Summary = attrs.field(factory=Summary)
    usage: Usage = attrs.field(factory=Usage)
    tasks: TaskViews = attrs.field(factory=TaskViews, init=False)
    # The Tasks at work, in the order in which they started.
    running: dict[str, events.TaskStarted] = attrs.field(factory=dict)
    # What the run does apart from its Tasks: an analysis, a probe or the last checks.
    phase: events.PhaseStarted | None = None
    # The ids of the Tasks that wait for a person. None stands for the run itself.
    parked: set[str | None] = attrs.field(factory=set)
    # The latest Session of each Task at work. "" stands for the run itself.
    sessions: dict[str, str] = attrs.field(factory=dict)
    # By engine.
    waits: dict[str, events.WaitStarted] = attrs.field(factory=dict)
    pull_request: PullRequestStatus | None = None
    # While the run waits for CI, the time at which it would give up.
    ci_deadline: datetime | None = None
    # The Approvals and Questions that nobody has answered, by id.
    requests: dict[str, ApprovalRequired | InputRequired] = attrs.field(factory=dict)
    # The latest notice that is about no single Task.
    notice: events.RunNotice | None = None
    # The latest step under HelloLoop's name for it, and one line on the latest result or wait.
    stage: str = "idle"
    message: str = ""
    # The time of the latest event, and the error that ended the run, if one did.
    updated: datetime | None = None
    error: str = ""
    # Of the Task that ended last. Its record says where the repo is, also after a move.
    delivery_id: str | None = None
    cluster: ClusterStatus | None = None

    @classmethod
    def of(cls, log: Iterable[Event]) -> Self:
        """Return the view after these events."""
        view = cls()
        for event in log:
            view.apply(event)
        return view

    @property
    def state(self) -> RunState:
        """The state after the last event. The events of a run that was killed end as `running`."""
        if self.result:
            return _STATE_AFTER.get(self.result.ending, RunState.BLOCKED)
        if self.cluster and (self.error or self.cluster.state is ClusterState.LOST):
            return RunState.INTERRUPTED
        if self.cluster and self.cluster.lacks_worker:
            return RunState.WAITING_FOR_WORKER
        if self.waits:
            return RunState.WAITING_FOR_RESET
        if self.ci_deadline:
            return RunState.WAITING_FOR_CI
        return RunState.WAITING_FOR_APPROVAL if self.parked else RunState.RUNNING

    def state_given(self, *, live: bool) -> RunState:
        """Return the state, which is `interrupted` if nothing runs it and it has not ended."""
        return self.state if live or self.result else RunState.INTERRUPTED

    @property
    def is_away(self) -> bool:
        """Whether the run is on a cluster, and has not ended."""
        return self.cluster is not None and not (self.result or self.error)

    @property
    def waiting_until(self) -> datetime | None:
        return max((wait.until for wait in self.waits.values()), default=self.ci_deadline)

    @property
    def done(self) -> int:
        return sum(status is TaskStatus.DONE for status in self.tasks.statuses().values())

    def apply(self, event: Event) -> None:
        """Advance the view by one event."""
        if isinstance(event, ErrorOccurred):
            self.error, self.message = event.message, headline(event.message)
        elif isinstance(event, events.ClusterChanged):
            self.cluster = event.cluster
        elif isinstance(event, events.LoopEvent):
            self.updated = event.at
            self._apply_run_event(event)
        if self.cluster and isinstance(event, ErrorOccurred | events.RunEnded):
            name, id = self.cluster.name, self.cluster.run_id
            self.cluster = ClusterStatus(name=name, run_id=id, state=ClusterState.ENDED)

    def _apply_run_event(self, event: events.LoopEvent) -> None:
        match event:
            case events.WorkerEvent():
                self._apply_worker_event(event)
            case events.RunStarted():
                self._start(event)
            case events.BacklogChanged():
                self.summary = event.summary
                self._list_tasks(event.tasks)
            case events.TaskStarted():
                self._start_task(event)
            case events.PhaseStarted():
                self._start_phase(event)
            case events.TaskParked(parked=True):
                self.parked.add(event.task_id)
            case events.TaskParked():
                self.parked.discard(event.task_id)
            case events.TaskEnded():
                self._end_task(event)
            case events.WaitStarted():
                self.waits[event.engine], self.message = event, headline(event.message)
            case events.WaitEnded():
                self.waits.pop(event.engine, None)
            case events.PullRequestChanged():
                self.pull_request, self.ci_deadline = event.pull_request, event.waiting_until
                self.phase = None
            case events.RunNotice(task_id=None):
                self.notice = event
            case events.RunEnded():
                self.result, self.summary = event.result, event.result.summary
                self.phase, self.waits, self.ci_deadline = None, {}, None
                self.message = headline(event.result.error) or self.message

    def _apply_worker_event(self, outer: events.WorkerEvent) -> None:
        event, task_id = outer.event, outer.task_id or ""
        if isinstance(event, SessionStarted):
            self.sessions[task_id] = event.session_id
            # The step that a probe interrupted goes on without being announced again.
            if (task := self.tasks.get(task_id)) and task.phase:
                task.phase = attrs.evolve(task.phase, phase=outer.phase)
        elif isinstance(event, TurnEnded):
            self.usage += event.usage
            if task := self.tasks.get(task_id):
                task.usage += event.usage
        elif id := request_id(event):
            if isinstance(event, ApprovalRequired | InputRequired):
                self.requests[id] = event
            else:
                self.requests.pop(id, None)

    def _start(self, event: events.RunStarted) -> None:
        # On a cluster the run starts again with each lead, which says anew what is at work.
        for id in self.running.keys() & self.tasks.keys():
            self.tasks[id].status = TaskStatus.PENDING
        self.running, self.phase, self.ci_deadline = {}, None, None
        self.parked.discard(None)
        self.started, self.summary = self.started or event, event.summary
        self.usage += event.usage
        self._list_tasks(event.tasks)

    def _list_tasks(self, tasks: Sequence[Task]) -> None:
        self.tasks = TaskViews({t.id: self.tasks.get(t.id) or TaskView(t) for t in tasks})
        for task in tasks:
            view = self.tasks[task.id]
            view.task = task
            if not view.working:
                # One that a stopped run left in progress has no worker until it starts again.
                left = task.status is TaskStatus.IN_PROGRESS or task.claimed
                view.status = TaskStatus.PENDING if left else task.status

    def _start_task(self, event: events.TaskStarted) -> None:
        self.summary, self.running[event.task_id] = event.summary, event
        self.stage = "task-started"
        if task := self.tasks.get(event.task_id):
            task.status, task.started, task.phase = TaskStatus.IN_PROGRESS, event, None

    def _start_phase(self, event: events.PhaseStarted) -> None:
        if task := self.tasks.get(event.task_id or ""):
            task.phase, self.phase = event, None
        else:
            self.phase = event

    def _end_task(self, event: events.TaskEnded) -> None:
        delivery, self.summary = event.delivery, event.summary
        self.delivery_id, self.stage = delivery.id, _stage_after(delivery)
        self.message = f"{event.task_id}: {_last_result(delivery)}"
        self.running.pop(event.task_id, None)
        self.sessions.pop(event.task_id, None)
        self.parked.discard(event.task_id)
        if task := self.tasks.get(event.task_id):
            task.status, task.tested = delivery.task_status, delivery.tested
            task.strength, task.delivery_id = delivery.strength, delivery.id


def _last_result(delivery: Delivery) -> str:
    return "interrupted" if delivery.open else headline(delivery.error) or delivery.state.value


def _stage_after(delivery: Delivery) -> str:
    if delivery.accepted or delivery.open or not delivery.fault:
        return "done" if delivery.accepted else "idle"
    usual = "strategy-exhausted" if delivery.attempts[-1].number else "task-review-failed"
    return _STAGE_AFTER.get(delivery.fault, usual)
