"""What the screen knows of a run: its RunView, and each Task's output."""

from collections import deque
from datetime import datetime

import attrs

from linx.domain import events
from linx.domain.delivery import events as run
from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Task, TaskStatus
from linx.domain.delivery.run_view import RunView, TaskView
from linx.domain.events import EndReason
from linx.domain.tools import ToolKind, ToolStatus, ToolUse
from linx.frontends.tui import items
from linx.frontends.tui.feed import Feed
from linx.frontends.tui.rows import seconds_until
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import describe

# A night's run has hundreds of Tasks. The output of the others is in their Sessions' archives.
_KEPT_OUTPUTS = 20
# In a chat the Conversation reports these.
_CUT_SHORT = (EndReason.MAX_TOKENS, EndReason.MAX_TURN_REQUESTS, EndReason.REFUSAL)


@attrs.define(eq=False)
class Lane:
    """One Task's output. The lane with no Task is the run's own: analysis, probes, last checks."""

    view: TaskView | None
    feed: Feed

    @property
    def task(self) -> Task | None:
        return self.view.task if self.view else None

    @property
    def working(self) -> bool:
        return self.view is not None and self.view.working


class Board:
    """The view of the latest run, and a lane of output for each of its Tasks.

    Symphony has one run after another, and each starts a new view.
    """

    def __init__(self, words: Translator) -> None:
        self.words = words
        self.view = RunView()
        self.whole = Lane(None, Feed(words=words))
        self.lanes: dict[str, Lane] = {}
        # The lane that shows work when the person has chosen none.
        self.latest = self.whole
        self._ended: deque[Lane] = deque()

    @property
    def at_work(self) -> int:
        return len(self.view.running)

    @property
    def seconds(self) -> float | None:
        """How long the run has taken so far."""
        if self.view.started is None:
            return None
        result = self.view.result
        return result.seconds if result else -seconds_until(self.view.started.at)

    def folder_of(self, task_id: str | None) -> str:
        return self.lanes.get(task_id or "", self.whole).feed.folder

    def on_event(self, event: run.LoopEvent) -> None:
        if isinstance(event, run.RunStarted):
            self.view, self.lanes, self.latest = RunView(), {}, self.whole
            self.whole.feed.folder = event.repo
        self.view.apply(event)
        lane = self.lanes.get(getattr(event, "task_id", None) or "", self.whole)
        match event:
            case run.WorkerEvent():
                return self._show_worker_event(lane, event.event)
            case run.CheckEnded():
                return lane.feed.on_event(_as_tool(event.check, event.at))
            case run.RunStarted() | run.BacklogChanged():
                self.lanes = {
                    id: self.lanes.get(id) or _new_lane(view, self.words)
                    for id, view in self.view.tasks.items()
                }
            case run.TaskStarted():
                lane.feed.folder = lane.feed.folder or self.whole.feed.folder
            case run.PhaseStarted():
                self.latest = self.latest if self.latest.working else lane
            case run.TaskParked(parked=True):
                self.latest = lane
            case run.TaskEnded():
                self._end(lane)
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

    def _show_worker_event(self, lane: Lane, event: events.Event) -> None:
        if isinstance(event, events.SessionStarted):
            lane.feed.folder = event.cwd
        # A worker's prompt is linx's own long brief.
        if not isinstance(event, events.TurnStarted):
            lane.feed.on_event(event)
        if isinstance(event, events.TurnEnded) and event.reason in _CUT_SHORT:
            lane.feed.add(items.warning(self.words(f"feed.end.{event.reason}")))

    def _end(self, lane: Lane) -> None:
        """Move the focus to a lane that is at work, and drop the oldest ended lane's output."""
        if self.latest is lane:
            self.latest = next((other for other in self.lanes.values() if other.working), lane)
        self._ended.append(lane)
        if len(self._ended) > _KEPT_OUTPUTS and not (oldest := self._ended.popleft()).working:
            oldest.feed = Feed(words=self.words)


def _new_lane(view: TaskView, words: Translator) -> Lane:
    """Return a lane that starts with the Task's terms, so one that waits has something to show."""
    lane, task = Lane(view, Feed(words=words)), view.task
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
