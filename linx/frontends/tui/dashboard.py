"""The full screen of a run of the loop."""

import math
import signal
import time
from collections import deque
from collections.abc import Coroutine
from datetime import datetime
from typing import Any

import attrs

from linx.domain import events
from linx.domain.delivery import events as run_events
from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Task, TaskStatus
from linx.domain.delivery.run_view import RunView, TaskView
from linx.domain.errors import LinxError
from linx.domain.events import EndReason, Event
from linx.domain.tools import ToolKind, ToolStatus, ToolUse
from linx.frontends.tui import items
from linx.frontends.tui.cards import Cards
from linx.frontends.tui.feed import Feed
from linx.frontends.tui.rows import BLANK, SPIN_SECONDS, Row, legend, seconds_until, wrap
from linx.frontends.tui.terminal import Terminal
from linx.frontends.tui.workers import Workers
from linx.ports.detached import Steered
from linx.presentation.commands import ACTIONS, LABELS
from linx.presentation.wording import Language, Translator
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

    def on_event(self, event: run_events.LoopEvent) -> None:
        if isinstance(event, run_events.RunStarted):
            self.view, self.lanes, self.latest = RunView(), {}, self.whole
            self.whole.feed.folder = event.repo
        self.view.apply(event)
        lane = self.lanes.get(getattr(event, "task_id", None) or "", self.whole)
        match event:
            case run_events.WorkerEvent():
                return self._show_worker_event(lane, event.event)
            case run_events.CheckEnded():
                return lane.feed.take(_as_tool(event.check, event.at))
            case run_events.RunStarted() | run_events.BacklogChanged():
                self.lanes = {
                    id: self.lanes.get(id) or _new_lane(view, self.words)
                    for id, view in self.view.tasks.items()
                }
            case run_events.TaskStarted():
                lane.feed.folder = lane.feed.folder or self.whole.feed.folder
            case run_events.PhaseStarted():
                self.latest = self.latest if self.latest.working else lane
            case run_events.TaskParked(parked=True):
                self.latest = lane
            case run_events.TaskEnded():
                self._end(lane)
        return self._log(lane, event)

    def _log(self, lane: Lane, event: run_events.LoopEvent) -> None:
        if not (line := describe(event, self.words)):
            return
        if isinstance(event, run_events.TaskStarted | run_events.TaskEnded):
            self.whole.feed.add(_entry(event, line))
        if lane.task is None:
            lane.feed.add(_entry(event, line))
        elif not isinstance(event, run_events.TaskStarted):
            lane.feed.add(_entry(event, line.removeprefix(f"[{lane.task.id}] ")))

    def _show_worker_event(self, lane: Lane, event: events.Event) -> None:
        if isinstance(event, events.SessionStarted):
            lane.feed.folder = event.cwd
        # A worker's prompt is linx's own long brief.
        if not isinstance(event, events.TurnStarted):
            lane.feed.take(event)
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


def _entry(event: run_events.LoopEvent, line: str) -> items.NoteItem:
    trouble = isinstance(
        event, run_events.RunNotice | run_events.AttemptEnded | run_events.WaitStarted
    )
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


# A stray key must not end a night's run, so stopping takes a second press within this time.
_SURE_SECONDS = 5


async def run(watched: Steered[object], lang: Language, *, can_leave: bool = False) -> bool:
    """Show the run until it ends, and return True; or False if the person left it running.

    A failure of the run is raised once the terminal is restored. Ctrl+C raises SIGINT, as it
    would without a screen, or with `can_leave` only leaves.
    """
    terminal = Terminal()
    view = Dashboard(terminal, watched, Translator(lang), can_leave)
    unsubscribe = watched.subscribe(view.on_event)
    try:
        await terminal.show(view, watched.result())
    finally:
        unsubscribe()
    return not view.left


class Dashboard:
    """The workers' view, the cards of open requests, and the keys that steer the run."""

    def __init__(
        self, terminal: Terminal, watched: Steered[object], words: Translator, can_leave: bool
    ) -> None:
        self._terminal, self._watched, self._words = terminal, watched, words
        self._can_leave = can_leave
        self._board = Board(words)
        self._workers = Workers(self._board)
        self._cards = Cards(
            terminal,
            words,
            lambda request_id, verdict, _: self._send(watched.decide(request_id, verdict)),
            lambda request_id, content: self._send(watched.answer(request_id, content)),
        )
        self._asked_to_stop = -math.inf
        self._stopping = self.left = False
        self._foot_at = 0

    def on_event(self, event: Event) -> None:
        with self._terminal.guarded():
            self._workers.take(event, self._cards)
            self._terminal.redraw()

    def _send(self, answer: Coroutine[Any, Any, object]) -> None:
        async def send() -> None:
            try:
                await answer
            except LinxError as error:
                self._workers.transcript.add(items.error(str(error)))

        self._terminal.spawn(send())

    def key(self, key: str) -> None:
        action = ACTIONS.get(key)
        if self._cards.key(key) or self._workers.key(key):
            return
        if action == "retry":
            self._watched.retry_now()
        elif action == "stop_run":
            self._stop()
        elif action in ("leave", "interrupt") and self._can_leave:
            self.left = True
            self._terminal.close()
        elif action == "interrupt":
            signal.raise_signal(signal.SIGINT)

    def _stop(self) -> None:
        if time.monotonic() < self._asked_to_stop + _SURE_SECONDS:
            self._stopping = True
            self._watched.stop()
        self._asked_to_stop = time.monotonic()

    def paste(self, text: str) -> None:
        self._cards.paste(text)

    def scroll(self, rows: int, at: int) -> None:
        if not (at >= self._foot_at and self._cards.scroll(rows)):
            self._workers.transcript.scroll(rows)

    def click(self, at: int) -> None:
        if at < self._foot_at:
            self._workers.click(at)

    def rows(self, width: int, height: int) -> list[Row]:
        self._terminal.redraw(1 if self._board.view.waits else SPIN_SECONDS * 2)
        foot = [BLANK, *self._cards.rows(width, height * 3 // 5), *self._keys(width)]
        self._foot_at = max(height - len(foot), 0)
        return self._workers.rows("linx loop", width, self._foot_at) + foot

    def _keys(self, width: int) -> list[Row]:
        if self._stopping:
            return wrap([("warn", self._words("board.stopping"))], width)
        if time.monotonic() < self._asked_to_stop + _SURE_SECONDS:
            return wrap([("warn", self._words("board.sure", key=LABELS["stop_run"]))], width)
        actions = ["retry", "stop_run"] if self._board.view.waits else ["stop_run"]
        if self._can_leave:
            actions.append("leave")
        return legend(self._workers.keys(actions), width)
