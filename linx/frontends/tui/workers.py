"""A Board on the screen: every Task in a row, and the live output of the chosen one."""

from linx.domain.delivery.events import LoopEvent, WorkerEvent
from linx.domain.delivery.issue import TaskStatus
from linx.domain.delivery.run_view import TaskView
from linx.domain.events import Event
from linx.frontends.tui.board import Board, Lane
from linx.frontends.tui.cards import Cards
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
from linx.presentation.wording.sentences import describe, task_name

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
        if board.view.notice:
            said = (describe(board.view.notice, self._words) or "").strip()
            rows.append(clip([("warn", f"! {said}")], width))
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
