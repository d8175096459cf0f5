"""The full screen of a run of the loop, with its prompt to steer, retry, skip or undo a Task."""

import math
import signal
import time
from collections.abc import Coroutine
from typing import Any

import attrs

from linx.domain.approval import Verdict
from linx.domain.delivery.issue import Task
from linx.domain.delivery.run_view import TaskView
from linx.domain.delivery.steering import Instruction, TaskAction, actions_for
from linx.domain.errors import LinxError
from linx.domain.events import Event
from linx.frontends.tui import items
from linx.frontends.tui.cards import Cards
from linx.frontends.tui.inputs import LineField
from linx.frontends.tui.rows import BLANK, SPIN_SECONDS, Row, Span, legend, wrap
from linx.frontends.tui.terminal import Terminal
from linx.frontends.tui.workers import RunBoard, WorkersPanel
from linx.ports.detached import Steered, SupportsInstructions
from linx.presentation.commands import ACTIONS, LABELS
from linx.presentation.wording import Language, Translator
from linx.presentation.wording.sentences import describe_receipt, task_name

# A stray key must not end a night's run, so stopping takes a second press within this time.
_CONFIRM_STOP_SECONDS = 5
# By the name that the table of keys has for each.
_TASK_ACTIONS = {f"{action}_task": action for action in TaskAction}


async def run(
    watched: Steered[object], lang: Language, *, can_leave: bool = False, branch: str = ""
) -> bool:
    """Show the run until it ends, and return True; or False if the person left it running.

    A failure of the run is raised once the terminal is restored. Ctrl+C raises SIGINT, as it
    would without a screen, or with `can_leave` only leaves.
    """
    terminal = Terminal()
    view = Dashboard(terminal, watched, Translator(lang, branch), can_leave)
    unsubscribe = watched.subscribe(view.on_event)
    try:
        await terminal.show(view, watched.result())
    finally:
        unsubscribe()
    return not view.left


class Dashboard:
    """The workers' view, the cards of open requests, and the keys that steer the run."""

    def __init__(
        self, terminal: Terminal, watched: Steered[object], translator: Translator, can_leave: bool
    ) -> None:
        self._terminal, self._watched, self._translator = terminal, watched, translator
        self._can_leave = can_leave
        self._board = RunBoard(translator)
        self._workers = WorkersPanel(self._board)
        instructed = watched if isinstance(watched, SupportsInstructions) else None
        self._cards = Cards(
            terminal,
            translator,
            self._decide,
            lambda request_id, content: self._send(watched.answer(request_id, content)),
            takes_reasons=instructed is not None,
        )
        self._prompt = TaskPrompt(terminal, instructed, translator)
        self._asked_to_stop = -math.inf
        self._stopping = self.left = False
        self._foot_at = 0

    def on_event(self, event: Event) -> None:
        with self._terminal.guarded():
            self._workers.on_event(event, self._cards)
            self._terminal.redraw()

    def _decide(self, request_id: str, verdict: Verdict, reason: str, _: object) -> None:
        if reason and isinstance(self._watched, SupportsInstructions):
            self._send(self._watched.decide(request_id, verdict, reason=reason))
        else:
            self._send(self._watched.decide(request_id, verdict))

    def _send(self, answer: Coroutine[Any, Any, object]) -> None:
        async def send() -> None:
            try:
                await answer
            except LinxError as error:
                self._workers.transcript.add(items.error(str(error)))

        self._terminal.spawn(send())

    def key(self, key: str) -> None:
        action = ACTIONS.get(key)
        # The prompt comes first, or a `y` in the text would allow a request.
        if self._prompt.key(key) or self._cards.key(key) or self._workers.key(key):
            return
        if self._prompt.open(action, self._workers.chosen):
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
        if time.monotonic() < self._asked_to_stop + _CONFIRM_STOP_SECONDS:
            self._stopping = True
            self._watched.stop()
        self._asked_to_stop = time.monotonic()

    def paste(self, text: str) -> None:
        if not self._prompt.paste(text):
            self._cards.paste(text)

    def scroll(self, rows: int, at: int) -> None:
        if not (at >= self._foot_at and self._cards.scroll(rows)):
            self._workers.transcript.scroll(rows)

    def click(self, at: int) -> None:
        if at < self._foot_at:
            self._workers.click(at)

    def rows(self, width: int, height: int) -> list[Row]:
        self._terminal.redraw(1 if self._board.view.waits else SPIN_SECONDS * 2)
        # A request waits behind the prompt, so that only one of them seems to take keys.
        cards = [] if self._prompt.is_open else self._cards.rows(width, height * 3 // 5)
        keys = [] if self._prompt.is_open or self._cards.takes_reason else self._keys(width)
        foot = [BLANK, *cards, *self._prompt.rows(width), *keys]
        self._foot_at = max(height - len(foot), 0)
        return self._workers.rows("linx loop", width, self._foot_at) + foot

    def _keys(self, width: int) -> list[Row]:
        if self._stopping:
            return wrap([("warn", self._translator("board.stopping"))], width)
        if time.monotonic() < self._asked_to_stop + _CONFIRM_STOP_SECONDS:
            return wrap([("warn", self._translator("board.sure", key=LABELS["stop_run"]))], width)
        actions = ["retry", "stop_run"] if self._board.view.waits else ["stop_run"]
        if self._can_leave:
            actions.append("leave")
        actions += self._prompt.offered(self._workers.chosen)
        return legend(self._workers.keys(actions), width)


@attrs.frozen
class _OpenPrompt:
    action: TaskAction
    task: Task
    # A skip takes no text, only Enter.
    field: LineField | None


class TaskPrompt:
    """Asks before it sends an Instruction, so a stray key changes nothing, and shows the reply."""

    def __init__(
        self, terminal: Terminal, run: SupportsInstructions | None, translator: Translator
    ) -> None:
        self._terminal, self._run, self._translator = terminal, run, translator
        self._open: _OpenPrompt | None = None
        self._reply: Span | None = None

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def offered(self, view: TaskView | None) -> tuple[str, ...]:
        """Return the names of the keys that make sense for a Task."""
        if self._run is None or view is None:
            return ()
        actions = actions_for(attrs.evolve(view.task, status=view.status))
        return tuple(f"{action}_task" for action in actions)

    def open(self, name: str | None, view: TaskView | None) -> bool:
        """Ask about the Task if a key of that name is offered for it, and return whether it is."""
        if view is None or name is None or name not in self.offered(view):
            return False
        action = _TASK_ACTIONS[name]
        takes_text = action is not TaskAction.SKIP
        field = LineField(self._translator(f"prompt.hint.{action}")) if takes_text else None
        self._open = _OpenPrompt(action, view.task, field)
        return True

    def key(self, key: str) -> bool:
        """Take every key while the prompt is open. Otherwise a key only clears the last reply."""
        self._reply = None
        if (prompt := self._open) is None:
            return False
        name, text = ACTIONS.get(key), prompt.field.text.strip() if prompt.field else ""
        if name in ("stop", "interrupt"):
            self._open = None
        elif name == "send" and (text or prompt.action is not TaskAction.STEER):
            self._open, self._reply = None, ("dim", self._translator("prompt.sending"))
            instruction = Instruction(action=prompt.action, task_id=prompt.task.id, text=text)
            self._terminal.spawn(self._send(instruction))
        elif prompt.field:
            prompt.field.key(key)
        return True

    def paste(self, text: str) -> bool:
        if self._open and self._open.field:
            self._open.field.paste(text)
        return self.is_open

    def rows(self, width: int) -> list[Row]:
        if (prompt := self._open) is None:
            return wrap([self._reply], width) if self._reply else []
        translator = self._translator
        question = translator(f"prompt.{prompt.action}", task=task_name(prompt.task))
        keys = [
            (LABELS["send"], translator("form.confirm")),
            (LABELS["stop"], translator("prompt.cancel")),
        ]
        field = prompt.field.rows(width) if prompt.field else []
        return [*wrap([("strong", question)], width), *field, *legend(keys, width)]

    async def _send(self, instruction: Instruction) -> None:
        assert self._run is not None
        try:
            receipt = await self._run.instruct(instruction)
            self._reply = (
                "good",
                " ".join(describe_receipt(receipt, self._translator, self._translator.command())),
            )
        except LinxError as error:
            self._reply = "bad", str(error)
        self._terminal.redraw()
