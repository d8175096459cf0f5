"""What the events of a run say about each Task and its worker."""

from collections import deque
from collections.abc import Sequence
from datetime import datetime

import attrs

from linx.domain import events
from linx.domain import loop_events as run
from linx.domain.evidence import CheckRun
from linx.domain.issue import DeliveryState, Task, TaskStatus
from linx.domain.session import Usage
from linx.domain.tools import ToolKind, ToolStatus, ToolUse
from linx.domain.wording import Words
from linx.domain.wording.telling import describe
from linx.frontends.tui import items
from linx.frontends.tui.feed import Feed

# A night's run has hundreds of Tasks. The output of the others is in their Sessions' archives.
_KEPT_OUTPUTS = 20
_STATUS = {
    DeliveryState.ACCEPTED: TaskStatus.DONE,
    DeliveryState.FAILED: TaskStatus.FAILED,
    DeliveryState.BLOCKED: TaskStatus.BLOCKED,
}


@attrs.define(eq=False)
class Lane:
    """One Task. The lane without one is the run as a whole: analysis, probes and last checks."""

    task: Task | None
    feed: Feed = attrs.field(factory=Feed)
    status: TaskStatus = TaskStatus.PENDING
    started: run.TaskStarted | None = None
    phase: run.PhaseStarted | None = None
    parked: bool = False
    tested: bool | None = None

    @property
    def working(self) -> bool:
        return self.status is TaskStatus.IN_PROGRESS


class Board:
    """Symphony may have several runs at once, and they share one Board."""

    def __init__(self, words: Words) -> None:
        self.words = words
        self.whole = Lane(None)
        self.lanes: dict[str, Lane] = {}
        self.waits: dict[str, run.WaitStarted] = {}
        self.started: run.RunStarted | None = None
        self.notice: run.RunNotice | None = None
        self.usage = Usage()
        self.runs = 0
        # The lane that shows work when the person has chosen none.
        self.latest = self.whole
        self._ended: deque[Lane] = deque()

    @property
    def at_work(self) -> int:
        return sum(lane.working for lane in self.lanes.values())

    @property
    def done(self) -> int:
        return sum(lane.status is TaskStatus.DONE for lane in self.lanes.values())

    @property
    def since(self) -> datetime | None:
        return self.started.at if self.started else None

    def folder_of(self, task_id: str | None) -> str:
        return self.lanes.get(task_id or "", self.whole).feed.folder

    def take(self, event: run.LoopEvent) -> None:
        lane = self.lanes.get(getattr(event, "task_id", None) or "", self.whole)
        match event:
            case run.WorkerEvent():
                return self._worked(lane, event.event)
            case run.CheckEnded():
                return lane.feed.take(_as_tool(event.check, event.at))
            case run.RunStarted():
                self._start(event)
            case run.BacklogChanged():
                self._list(event.tasks)
            case run.TaskStarted():
                lane.status, lane.started, lane.phase = TaskStatus.IN_PROGRESS, event, None
                lane.feed.folder = lane.feed.folder or self.whole.feed.folder
            case run.PhaseStarted():
                lane.phase = event
                self.whole.phase = event if lane is self.whole else None
                self.latest = self.latest if self.latest.working else lane
            case run.TaskParked():
                lane.parked = event.parked
            case run.TaskEnded():
                self._end(lane, event)
            case run.WaitStarted():
                self.waits[event.engine] = event
            case run.WaitEnded():
                self.waits.pop(event.engine, None)
            case run.RunNotice(task_id=None):
                self.notice = event
            case run.RunEnded():
                self.runs = max(self.runs - 1, 0)
                self.whole.phase = None
                self.waits = self.waits if self.runs else {}
        return self._log(lane, event)

    def _log(self, lane: Lane, event: run.LoopEvent) -> None:
        if line := describe(event, self.words):
            note = items.warning if isinstance(event, run.RunNotice) else items.info
            lane.feed.add(note(line.strip()))
            if lane is not self.whole and isinstance(event, run.TaskStarted | run.TaskEnded):
                self.whole.feed.add(note(line.strip()))

    def _start(self, event: run.RunStarted) -> None:
        if not self.runs:
            self.lanes, self.latest = {}, self.whole
            self.started, self.notice, self.usage = event, None, Usage()
        self.runs += 1
        self.whole.feed.folder = event.repo
        self._list(event.tasks)

    def _list(self, tasks: Sequence[Task]) -> None:
        issues = {task.issue_id for task in tasks}
        known = self.lanes
        others = (lane for lane in known.values() if lane.task and lane.task.issue_id not in issues)
        self.lanes = {lane.task.id: lane for lane in others if lane.task and self.runs > 1}
        for task in tasks:
            lane = self.lanes[task.id] = known.get(task.id) or Lane(task)
            lane.task = task
            if not lane.working:
                # One that a stopped run left in progress has no worker until it starts again.
                left = task.status is TaskStatus.IN_PROGRESS or task.claimed
                lane.status = TaskStatus.PENDING if left else task.status

    def _worked(self, lane: Lane, event: events.Event) -> None:
        if isinstance(event, events.TurnEnded):
            self.usage += event.usage
        if isinstance(event, events.SessionStarted):
            lane.feed.folder = event.cwd
        # A worker's prompt is linx's own long brief.
        if not isinstance(event, events.TurnStarted):
            lane.feed.take(event)

    def _end(self, lane: Lane, event: run.TaskEnded) -> None:
        lane.status = _STATUS.get(event.delivery.state, TaskStatus.PENDING)
        lane.tested, lane.parked = event.delivery.tested, False
        if self.latest is lane:
            self.latest = next((other for other in self.lanes.values() if other.working), lane)
        self._ended.append(lane)
        if len(self._ended) > _KEPT_OUTPUTS and not (oldest := self._ended.popleft()).working:
            oldest.feed = Feed()


def _as_tool(check: CheckRun, at: datetime) -> events.ToolCall:
    use = ToolUse(
        id=f"{at.isoformat()} {check.command}",
        name=check.command,
        kind=ToolKind.COMMAND,
        status=ToolStatus.COMPLETED if check.passed else ToolStatus.FAILED,
        output=check.output,
    )
    return events.ToolCall(**attrs.asdict(use, recurse=False))
