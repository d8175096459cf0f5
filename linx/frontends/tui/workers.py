"""A run's workers on the screen: every Task in a row, and the live output of the chosen one."""

from collections import deque
from datetime import datetime

import attrs

from linx.domain import events
from linx.domain.delivery import events as run
from linx.domain.delivery.events import LoopEvent, WorkerEvent
from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Task, TaskStatus
from linx.domain.delivery.run_view import RunView, TaskView
from linx.domain.events import EndReason, Event
from linx.domain.tools import ToolKind, ToolStatus, ToolUse
from linx.frontends.tui import items
from linx.frontends.tui.cards import Cards
from linx.frontends.tui.feed import Feed
from linx.frontends.tui.rows import (
    BLANK,
    Row,
    Span,
    amount,
    band,
    bullet,
    cells,
    clip,
    clock,
    pad,
    rule,
    seconds_until,
    spinner,
    spread,
)
from linx.frontends.tui.transcript import Transcript
from linx.presentation.commands import ACTIONS, LABELS
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import describe, is_warning, pull_request, task_name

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
            self.whole.feed.folder = event.repo
        # On a cluster, one run starts again with each worker that leads it.
        if isinstance(event, run.RunStarted) and not self.view.cluster:
            self.view, self.lanes, self.latest = RunView(), {}, self.whole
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
    time = ("dim", f"{event.at.astimezone():%H:%M:%S} ")
    return items.NoteItem(time, (("warn" if is_warning(event) else "accent", line),))


def _as_tool(check: CheckRun, at: datetime) -> events.ToolCall:
    use = ToolUse(
        id=f"{at.isoformat()} {check.command}",
        name=check.command,
        kind=ToolKind.COMMAND,
        status=ToolStatus.COMPLETED if check.passed else ToolStatus.FAILED,
        output=check.output,
    )
    return events.ToolCall(**attrs.asdict(use, recurse=False))


_MARKS = {
    TaskStatus.PENDING: ("dim", "○"),
    TaskStatus.DONE: ("good", "✓"),
    TaskStatus.FAILED: ("bad", "✗"),
    TaskStatus.BLOCKED: ("warn", "⊘"),
}
_STEPS = {"earlier": -1, "later": 1}
_BAR = 16
_WIDEST_ID = 20


class Workers:
    def __init__(self, board: Board) -> None:
        self.board, self._words = board, board.words
        self._chosen: Lane | None = None
        # The lanes in the last drawing, by their row.
        self._drawn: dict[int, Lane] = {}
        self._output_at = 0

    @property
    def _lanes(self) -> list[Lane]:
        return [self.board.whole, *self.board.lanes.values()]

    @property
    def _current(self) -> Lane:
        return self._chosen if self._chosen and self._chosen in self._lanes else self.board.latest

    @property
    def transcript(self) -> Transcript:
        return self._current.feed.transcript

    @property
    def chosen(self) -> TaskView | None:
        """The Task whose output is shown, if that is not the run's own."""
        return self._current.view

    def on_event(self, event: Event, cards: Cards) -> None:
        """Update the board with an event. A worker's request also becomes a card."""
        if isinstance(event, LoopEvent):
            self.board.on_event(event)
        if isinstance(event, WorkerEvent):
            cards.on_event(event.event, self.board.folder_of(event.task_id), event.task_id or "")

    def key(self, key: str) -> bool:
        action, lanes = ACTIONS.get(key, ""), self._lanes
        if action in _STEPS:
            at = lanes.index(self._current) if self._current in lanes else 0
            self._chosen = lanes[(at + _STEPS[action]) % len(lanes)]
        elif action == "stop" and self._chosen:
            self._chosen = None
        else:
            return self.transcript.key(key)
        return True

    def keys(self, actions: list[str]) -> list[tuple[str, str]]:
        """Return the legend: the keys of those actions, and then this view's own."""
        named = [*((LABELS[name], name) for name in actions), ("↑↓", "select")]
        named += [("PgUp", "scroll"), (LABELS["unfold"], "unfold")]
        return [(key, self._words(f"board.{name}")) for key, name in named]

    def click(self, at: int) -> None:
        if at in self._drawn:
            self._chosen = self._drawn[at]
        elif at >= self._output_at:
            self.transcript.toggle_at(at - self._output_at)

    def rows(self, name: str, width: int, height: int) -> list[Row]:
        """Return the whole view: the heading, the table of Tasks and one lane's output."""
        current, lanes = self._current, self._lanes
        head = [self._head(name, width), *self._alerts(width)]
        room = max((height - len(head)) * 2 // 5, 2)
        at = lanes.index(current) if current in lanes else 0
        first = min(max(at - room // 2, 0), max(len(lanes) - room, 0))
        shown = lanes[first : first + room]
        self._drawn = dict(enumerate(shown, len(head)))
        rows = head + self._table(shown, width, current)
        hidden = len(lanes) - len(shown)
        more = self._words("board.hidden", count=hidden) if hidden else ""
        rows += [BLANK, rule(self._title(current), (("dim", more),), width)]
        self._output_at = len(rows)
        return rows + self.transcript.rows(width, max(height - len(rows), 0))

    def brief(self, name: str, width: int, height: int) -> list[Row]:
        """Return the heading and the table alone. Tasks at work are the last to be left out."""
        lanes = list(self.board.lanes.values())
        pressing = sorted(lanes, key=lambda lane: (not lane.working, _is_done(lane.view)))
        shown = list(filter(set(pressing[: max(height - 1, 1)]).__contains__, lanes))
        return [self._head(name, width), *self._alerts(width), *self._table(shown, width, None)]

    def _head(self, name: str, width: int) -> Row:
        board, words = self.board, self._words
        done, total = board.view.done, len(board.lanes)
        facts = [words("board.done", done=done, total=total)] if total else []
        facts += [] if board.seconds is None else [clock(board.seconds)]
        tokens = board.view.usage.total
        facts += [words("board.tokens", count=amount(tokens))] if tokens else []
        full = _BAR * done // max(total, 1)
        bar = (("good", "━" * full), ("border", "─" * (_BAR - full) + " "))
        right = (*(bar if width >= 80 and total else ()), ("dim", " · ".join(facts)))
        repo = board.view.started.repo.rpartition("/")[2] if board.view.started else ""
        return spread([("heading", name), ("dim", f"  {repo}")], right, width)

    def _alerts(self, width: int) -> list[Row]:
        board, rows = self.board, []
        if (cluster := board.view.cluster) and board.view.is_away:
            style, mark = ("warn", "! ") if cluster.has_problem else ("dim", "· ")
            said = describe(run.ClusterChanged(cluster=cluster), self._words) or ""
            rows += bullet((style, mark), [(style, said)], width)
        if board.view.notice:
            said = (describe(board.view.notice, self._words) or "").strip()
            rows.append(clip([("warn", f"! {said}")], width))
        if said := pull_request(board.view.pull_request, self._words):
            rows += bullet(
                ("dim", "◷ " if board.view.ci_deadline else "· "), [("plain", said)], width
            )
        for wait in board.view.waits.values():
            said = self._words(
                "board.wait",
                engine=wait.engine,
                retry=wait.retry,
                retries=wait.retries,
                left=clock(seconds_until(wait.until)),
                time=f"{wait.until.astimezone():%H:%M}",
            )
            rows += bullet(("warn", "◷ "), [("warn", said)], width)
            rows.append(clip([("dim", f"  {wait.message}")], width))
        return rows

    def _table(self, lanes: list[Lane], width: int, chosen: Lane | None) -> list[Row]:
        ids = (cells(lane.task.id) for lane in lanes if lane.task)
        column = min(max(ids, default=0), _WIDEST_ID, width // 4)
        rows = []
        for lane in lanes:
            mark_style, mark = self._mark(lane)
            left: Row = (("plain", "› " if lane is chosen else "  "), (mark_style, f"{mark} "))
            if lane.task:
                left += (*pad(clip([("dim", lane.task.id)], column), column + 1),)
            title = lane.task.title if lane.task else self._words("board.run")
            row = spread((*left, ("plain", title)), self._state(lane), width)
            rows.append(band(row, width, "chosen") if lane is chosen else row)
        return rows

    def _mark(self, lane: Lane) -> Span:
        run, view = self.board.view, lane.view
        if (view.task.id if view else None) in run.parked:
            return "warn", "?"
        if view is None:
            return ("accent", spinner()) if run.phase else ("dim", "≡")
        if not view.working:
            return _MARKS[view.status]
        paused = view.started is not None and view.started.backend in run.waits
        return ("warn", "◷") if paused else ("accent", spinner())

    def _title(self, lane: Lane) -> Row:
        task = lane.task
        return (("strong", task_name(task) if task else self._words("board.run")),)

    def _state(self, lane: Lane) -> Row:
        words, run, view = self._words, self.board.view, lane.view
        current = view.phase if view else run.phase
        phase = words(f"phase.{current.phase}") if current else ""
        if view is None:
            return (("accent", phase),)
        if view.working and view.started:
            attempt = current.attempt if current else 0
            facts = [words("board.attempt", number=attempt)] if attempt > 1 else []
            facts += [
                words("board.worker", number=view.started.worker, backend=view.started.backend),
                clock(-seconds_until(view.started.at)),
            ]
            parked = view.task.id in run.parked
            now = ("warn", words("board.parked")) if parked else ("accent", phase)
            return (now, ("dim", (" · " if now[1] else "") + " · ".join(facts)))
        if view.status is TaskStatus.PENDING:
            names = ", ".join(id for id in view.task.depends_on if not _is_done(run.tasks.get(id)))
            return (("dim", words("board.after", names=names) if names else ""),)
        key = "board.state.skipped" if view.task.skipped else f"board.state.{view.status}"
        if view.status is TaskStatus.DONE and view.tested is not None:
            key = f"mark.{view.strength}"
        return ((_MARKS[view.status][0], words(key)),)


def _is_done(view: TaskView | None) -> bool:
    return view is not None and view.status is TaskStatus.DONE
