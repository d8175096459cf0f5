"""What the events of a run say about each Task and its worker."""

from collections import deque
from collections.abc import Sequence
from datetime import datetime

import attrs

from linx.domain import events
from linx.domain.delivery import events as run
from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Task, TaskStatus
from linx.domain.events import EndReason
from linx.domain.tools import ToolKind, ToolStatus, ToolUse
from linx.domain.usage import Usage
from linx.frontends.tui import items
from linx.frontends.tui.feed import Feed
from linx.frontends.tui.figures import seconds_until
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import describe

# A night's run has hundreds of Tasks. The output of the others is in their Sessions' archives.
_KEPT_OUTPUTS = 20
# In a chat the Conversation reports these.
_CUT_SHORT = (EndReason.MAX_TOKENS, EndReason.MAX_TURN_REQUESTS, EndReason.REFUSAL)


@attrs.define(eq=False)
class Lane:
    """One Task. The lane without one is the run as a whole: analysis, probes and last checks."""

    task: Task | None
    feed: Feed
    status: TaskStatus = TaskStatus.PENDING
    started: run.TaskStarted | None = None
    phase: run.PhaseStarted | None = None
    parked: bool = False
    tested: bool | None = None

    @property
    def working(self) -> bool:
        return self.status is TaskStatus.IN_PROGRESS


class Board:
    """The latest run: Symphony has one after another."""

    def __init__(self, words: Translator) -> None:
        self.words = words
        self.whole = Lane(None, Feed(words=words))
        self.lanes: dict[str, Lane] = {}
        self.waits: dict[str, run.WaitStarted] = {}
        self.started: run.RunStarted | None = None
        self.notice: run.RunNotice | None = None
        self.usage = Usage()
        # The lane that shows work when the person has chosen none.
        self.latest = self.whole
        self._took: float | None = None
        self._ended: deque[Lane] = deque()

    @property
    def at_work(self) -> int:
        return sum(lane.working for lane in self.lanes.values())

    @property
    def done(self) -> int:
        return sum(lane.status is TaskStatus.DONE for lane in self.lanes.values())

    @property
    def seconds(self) -> float | None:
        """How long the run has taken so far."""
        if self.started is None:
            return None
        return self._took if self._took is not None else -seconds_until(self.started.at)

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
                self.latest = lane if event.parked else self.latest
            case run.TaskEnded():
                self._end(lane, event)
            case run.WaitStarted():
                self.waits[event.engine] = event
            case run.WaitEnded():
                self.waits.pop(event.engine, None)
            case run.RunNotice(task_id=None):
                self.notice = event
            case run.RunEnded():
                self.whole.phase, self.waits, self._took = None, {}, event.result.seconds
        return self._log(lane, event)

    def _log(self, lane: Lane, event: run.LoopEvent) -> None:
        if not (line := describe(event, self.words)):
            return
        if isinstance(event, run.TaskStarted | run.TaskEnded):
            self.whole.feed.add(_entry(event, line))
        if lane.task is None:
            lane.feed.add(_entry(event, line))
        elif not isinstance(event, run.TaskStarted):
            lane.feed.add(_entry(event, line.removeprefix(f"[{lane.task.id}] ")))

    def _start(self, event: run.RunStarted) -> None:
        self.lanes, self.waits, self.latest = {}, {}, self.whole
        self.started, self.notice, self.usage, self._took = event, None, Usage(), None
        self.whole.feed.folder = event.repo
        self._list(event.tasks)

    def _list(self, tasks: Sequence[Task]) -> None:
        known, self.lanes = self.lanes, {}
        for task in tasks:
            lane = self.lanes[task.id] = known.get(task.id) or _lane_of(task, self.words)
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
        if isinstance(event, events.TurnEnded) and event.reason in _CUT_SHORT:
            lane.feed.add(items.warning(self.words(f"feed.end.{event.reason}")))

    def _end(self, lane: Lane, event: run.TaskEnded) -> None:
        lane.status = event.delivery.task_status
        lane.tested, lane.parked = event.delivery.tested, False
        if self.latest is lane:
            self.latest = next((other for other in self.lanes.values() if other.working), lane)
        self._ended.append(lane)
        if len(self._ended) > _KEPT_OUTPUTS and not (oldest := self._ended.popleft()).working:
            oldest.feed = Feed(words=self.words)


def _lane_of(task: Task, words: Translator) -> Lane:
    """Its output starts with what it is held to, so a Task that waits has something to show."""
    lane = Lane(task, Feed(words=words))
    terms = [*(f"☐ {text}" for text in task.criteria), *(f"$ {text}" for text in task.checks)]
    lane.feed.add(items.aside("\n".join([task.goal or task.title, *terms]), close=True))
    if task.last_failure and task.status is not TaskStatus.DONE:
        lane.feed.add(items.warning(task.last_failure))
    return lane


def _entry(event: run.LoopEvent, line: str) -> items.NoteItem:
    trouble = isinstance(event, run.RunNotice | run.AttemptEnded | run.WaitStarted)
    time = ("dim", f"{event.at.astimezone():%H:%M:%S} ")
    return items.NoteItem(time, (("warn" if trouble else "accent", line),))


def _as_tool(check: CheckRun, at: datetime) -> events.ToolCall:
    use = ToolUse(
        id=f"{at.isoformat()} {check.command}",
        name=check.command,
        kind=ToolKind.COMMAND,
        status=ToolStatus.COMPLETED if check.passed else ToolStatus.FAILED,
        output=check.output,
    )
    return events.ToolCall(**attrs.asdict(use, recurse=False))
