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
    bullet,
    cells,
    clip,
    fill_background,
    format_clock,
    format_count,
    justify,
    pad,
    rule,
    seconds_until,
    spinner,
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
class TaskOutput:
    """One Task's output. The one with no Task is the run's own: analysis, probes, last checks."""

    view: TaskView | None
    feed: Feed

    @property
    def task(self) -> Task | None:
        return self.view.task if self.view else None

    @property
    def working(self) -> bool:
        return self.view is not None and self.view.working


class RunBoard:
    """The view of the latest run, and the output of each of its Tasks.

    Symphony has one run after another, and each starts a new view.
    """

    def __init__(self, translator: Translator) -> None:
        self.translator = translator
        self.view = RunView()
        self.run_output = TaskOutput(None, Feed(translator=translator))
        self.task_outputs: dict[str, TaskOutput] = {}
        # The output that shows work when the person has chosen none.
        self.latest = self.run_output
        self._ended: deque[TaskOutput] = deque()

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
        return self.task_outputs.get(task_id or "", self.run_output).feed.folder

    def on_event(self, event: run.LoopEvent) -> None:
        if isinstance(event, run.RunStarted):
            self.run_output.feed.folder = event.repo
        # On a cluster, one run starts again with each worker that leads it.
        if isinstance(event, run.RunStarted) and not self.view.cluster:
            self.view, self.task_outputs, self.latest = RunView(), {}, self.run_output
        self.view.apply(event)
        task_output = self.task_outputs.get(getattr(event, "task_id", None) or "", self.run_output)
        match event:
            case run.WorkerEvent():
                return self._show_worker_event(task_output, event.event)
            case run.CheckEnded():
                return task_output.feed.on_event(_as_tool(event.check, event.at))
            case run.RunStarted() | run.BacklogChanged():
                self.task_outputs = {
                    id: self.task_outputs.get(id) or _new_task_output(view, self.translator)
                    for id, view in self.view.tasks.items()
                }
            case run.TaskStarted():
                task_output.feed.folder = task_output.feed.folder or self.run_output.feed.folder
            case run.PhaseStarted():
                self.latest = self.latest if self.latest.working else task_output
            case run.TaskParked(parked=True):
                self.latest = task_output
            case run.TaskEnded():
                self._end(task_output)
        return self._log(task_output, event)

    def _log(self, task_output: TaskOutput, event: run.LoopEvent) -> None:
        if not (line := describe(event, self.translator)):
            return
        if isinstance(event, run.TaskStarted | run.TaskEnded):
            self.run_output.feed.add(_entry(event, line))
        if task_output.task is None:
            task_output.feed.add(_entry(event, line))
        elif not isinstance(event, run.TaskStarted):
            task_output.feed.add(_entry(event, line.removeprefix(f"[{task_output.task.id}] ")))

    def _show_worker_event(self, task_output: TaskOutput, event: events.Event) -> None:
        if isinstance(event, events.SessionStarted):
            task_output.feed.folder = event.cwd
        # A worker's prompt is linx's own long brief.
        if not isinstance(event, events.TurnStarted):
            task_output.feed.on_event(event)
        if isinstance(event, events.TurnEnded) and event.reason in _CUT_SHORT:
            task_output.feed.add(items.warning(self.translator(f"feed.end.{event.reason}")))

    def _end(self, task_output: TaskOutput) -> None:
        """Move the focus to a Task that is at work, and drop the output of the oldest ended one."""
        if self.latest is task_output:
            self.latest = next(
                (other for other in self.task_outputs.values() if other.working), task_output
            )
        self._ended.append(task_output)
        if len(self._ended) > _KEPT_OUTPUTS and not (oldest := self._ended.popleft()).working:
            oldest.feed = Feed(translator=self.translator)


def _new_task_output(view: TaskView, translator: Translator) -> TaskOutput:
    """Return an output that starts with the Task's terms, so it is not empty while it waits."""
    task_output, task = TaskOutput(view, Feed(translator=translator)), view.task
    terms = [*(f"☐ {text}" for text in task.criteria), *(f"$ {text}" for text in task.checks)]
    task_output.feed.add(items.aside("\n".join([task.goal or task.title, *terms]), tight=True))
    if task.last_failure and task.status is not TaskStatus.DONE:
        task_output.feed.add(items.warning(task.last_failure))
    return task_output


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


class WorkersPanel:
    def __init__(self, board: RunBoard) -> None:
        self.board, self._translator = board, board.translator
        self._chosen: TaskOutput | None = None
        # The Tasks in the last drawing, by their row.
        self._drawn: dict[int, TaskOutput] = {}
        self._output_at = 0

    @property
    def _task_outputs(self) -> list[TaskOutput]:
        return [self.board.run_output, *self.board.task_outputs.values()]

    @property
    def _current(self) -> TaskOutput:
        return (
            self._chosen
            if self._chosen and self._chosen in self._task_outputs
            else self.board.latest
        )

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
        action, task_outputs = ACTIONS.get(key, ""), self._task_outputs
        if action in _STEPS:
            at = task_outputs.index(self._current) if self._current in task_outputs else 0
            self._chosen = task_outputs[(at + _STEPS[action]) % len(task_outputs)]
        elif action == "stop" and self._chosen:
            self._chosen = None
        else:
            return self.transcript.key(key)
        return True

    def keys(self, actions: list[str]) -> list[tuple[str, str]]:
        """Return the legend: the keys of those actions, and then this view's own."""
        named = [*((LABELS[name], name) for name in actions), ("↑↓", "select")]
        named += [("PgUp", "scroll"), (LABELS["unfold"], "unfold")]
        return [(key, self._translator(f"board.{name}")) for key, name in named]

    def click(self, at: int) -> None:
        if at in self._drawn:
            self._chosen = self._drawn[at]
        elif at >= self._output_at:
            self.transcript.toggle_at(at - self._output_at)

    def rows(self, name: str, width: int, height: int) -> list[Row]:
        """Return the whole view: the heading, the table of Tasks and one Task's output."""
        current, task_outputs = self._current, self._task_outputs
        head = [self._head(name, width), *self._alerts(width)]
        room = max((height - len(head)) * 2 // 5, 2)
        at = task_outputs.index(current) if current in task_outputs else 0
        first = min(max(at - room // 2, 0), max(len(task_outputs) - room, 0))
        shown = task_outputs[first : first + room]
        self._drawn = dict(enumerate(shown, len(head)))
        rows = head + self._table(shown, width, current)
        hidden = len(task_outputs) - len(shown)
        more = self._translator("board.hidden", count=hidden) if hidden else ""
        rows += [BLANK, rule(self._title(current), (("dim", more),), width)]
        self._output_at = len(rows)
        return rows + self.transcript.rows(width, max(height - len(rows), 0))

    def compact_rows(self, name: str, width: int, height: int) -> list[Row]:
        """Return the heading and the table alone. Tasks at work are the last to be left out."""
        task_outputs = list(self.board.task_outputs.values())
        pressing = sorted(
            task_outputs,
            key=lambda task_output: (not task_output.working, _is_done(task_output.view)),
        )
        shown = list(filter(set(pressing[: max(height - 1, 1)]).__contains__, task_outputs))
        return [self._head(name, width), *self._alerts(width), *self._table(shown, width, None)]

    def _head(self, name: str, width: int) -> Row:
        board, translator = self.board, self._translator
        done, total = board.view.done, len(board.task_outputs)
        facts = [translator("board.done", done=done, total=total)] if total else []
        facts += [] if board.seconds is None else [format_clock(board.seconds)]
        tokens = board.view.usage.total
        facts += [translator("board.tokens", count=format_count(tokens))] if tokens else []
        full = _BAR * done // max(total, 1)
        bar = (("good", "━" * full), ("border", "─" * (_BAR - full) + " "))
        right = (*(bar if width >= 80 and total else ()), ("dim", " · ".join(facts)))
        repo = board.view.started.repo.rpartition("/")[2] if board.view.started else ""
        return justify([("heading", name), ("dim", f"  {repo}")], right, width)

    def _alerts(self, width: int) -> list[Row]:
        board, rows = self.board, []
        if (cluster := board.view.cluster) and board.view.is_away:
            style, mark = ("warn", "! ") if cluster.has_problem else ("dim", "· ")
            said = describe(run.ClusterChanged(cluster=cluster), self._translator) or ""
            rows += bullet((style, mark), [(style, said)], width)
        if board.view.notice:
            said = (describe(board.view.notice, self._translator) or "").strip()
            rows.append(clip([("warn", f"! {said}")], width))
        if said := pull_request(board.view.pull_request, self._translator):
            rows += bullet(
                ("dim", "◷ " if board.view.ci_deadline else "· "), [("plain", said)], width
            )
        for wait in board.view.waits.values():
            said = self._translator(
                "board.wait",
                engine=wait.engine,
                retry=wait.retry,
                retries=wait.retries,
                left=format_clock(seconds_until(wait.until)),
                time=f"{wait.until.astimezone():%H:%M}",
            )
            rows += bullet(("warn", "◷ "), [("warn", said)], width)
            rows.append(clip([("dim", f"  {wait.message}")], width))
        return rows

    def _table(
        self, task_outputs: list[TaskOutput], width: int, chosen: TaskOutput | None
    ) -> list[Row]:
        ids = (cells(task_output.task.id) for task_output in task_outputs if task_output.task)
        column = min(max(ids, default=0), _WIDEST_ID, width // 4)
        rows = []
        for task_output in task_outputs:
            mark_style, mark = self._mark(task_output)
            left: Row = (
                ("plain", "› " if task_output is chosen else "  "),
                (mark_style, f"{mark} "),
            )
            if task_output.task:
                left += (*pad(clip([("dim", task_output.task.id)], column), column + 1),)
            title = task_output.task.title if task_output.task else self._translator("board.run")
            row = justify((*left, ("plain", title)), self._state(task_output), width)
            rows.append(fill_background(row, width, "chosen") if task_output is chosen else row)
        return rows

    def _mark(self, task_output: TaskOutput) -> Span:
        run, view = self.board.view, task_output.view
        if (view.task.id if view else None) in run.parked:
            return "warn", "?"
        if view is None:
            return ("accent", spinner()) if run.phase else ("dim", "≡")
        if not view.working:
            return _MARKS[view.status]
        paused = view.started is not None and view.started.backend in run.waits
        return ("warn", "◷") if paused else ("accent", spinner())

    def _title(self, task_output: TaskOutput) -> Row:
        task = task_output.task
        return (("strong", task_name(task) if task else self._translator("board.run")),)

    def _state(self, task_output: TaskOutput) -> Row:
        translator, run, view = self._translator, self.board.view, task_output.view
        current = view.phase if view else run.phase
        phase = translator(f"phase.{current.phase}") if current else ""
        if view is None:
            return (("accent", phase),)
        if view.working and view.started:
            attempt = current.attempt if current else 0
            facts = [translator("board.attempt", number=attempt)] if attempt > 1 else []
            facts += [
                translator(
                    "board.worker", number=view.started.worker, backend=view.started.backend
                ),
                format_clock(-seconds_until(view.started.at)),
            ]
            parked = view.task.id in run.parked
            now = ("warn", translator("board.parked")) if parked else ("accent", phase)
            return (now, ("dim", (" · " if now[1] else "") + " · ".join(facts)))
        if view.status is TaskStatus.PENDING:
            names = ", ".join(id for id in view.task.depends_on if not _is_done(run.tasks.get(id)))
            return (("dim", translator("board.after", names=names) if names else ""),)
        key = "board.state.skipped" if view.task.skipped else f"board.state.{view.status}"
        if view.status is TaskStatus.DONE and view.tested is not None:
            key = f"mark.{view.strength}"
        return ((_MARKS[view.status][0], translator(key)),)


def _is_done(view: TaskView | None) -> bool:
    return view is not None and view.status is TaskStatus.DONE
