"""Steer, retry, skip and undo on the dashboard: a question about one Task, and the answer to it."""

import attrs

from linx.domain.delivery.issue import Task, TaskStatus
from linx.domain.delivery.run_view import TaskView
from linx.domain.delivery.steering import Instruction, TaskAction
from linx.domain.errors import LinxError
from linx.frontends.tui.inputs import LineField
from linx.frontends.tui.rows import Row, Span, legend, wrap
from linx.frontends.tui.terminal import Terminal
from linx.ports.detached import Instructed
from linx.presentation.commands import ACTIONS, LABELS
from linx.presentation.wording import Translator
from linx.presentation.wording.receipts import what_next
from linx.presentation.wording.sentences import task_name

# By the name that the table of keys has for each.
_TASK_ACTIONS = {f"{action}_task": action for action in TaskAction}
_OFFERED = {
    TaskStatus.PENDING: ("steer_task", "skip_task"),
    TaskStatus.IN_PROGRESS: ("steer_task", "skip_task"),
    TaskStatus.DONE: ("retry_task", "undo_task"),
    TaskStatus.FAILED: ("retry_task", "skip_task"),
    TaskStatus.BLOCKED: ("retry_task", "skip_task"),
}


@attrs.frozen
class _OpenPrompt:
    action: TaskAction
    task: Task
    # A skip takes no text, only Enter.
    field: LineField | None


class TaskPrompt:
    """Asks before it sends an Instruction, so a stray key changes nothing, and shows the reply."""

    def __init__(self, terminal: Terminal, run: Instructed | None, words: Translator) -> None:
        self._terminal, self._run, self._words = terminal, run, words
        self._open: _OpenPrompt | None = None
        self._reply: Span | None = None

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def offered(self, view: TaskView | None) -> tuple[str, ...]:
        """Return the names of the keys that make sense for a Task."""
        if self._run is None or view is None:
            return ()
        return ("retry_task",) if view.task.skipped else _OFFERED[view.status]

    def open(self, name: str | None, view: TaskView | None) -> bool:
        """Ask about the Task if a key of that name is offered for it, and return whether it is."""
        if view is None or name is None or name not in self.offered(view):
            return False
        action = _TASK_ACTIONS[name]
        takes_text = action is not TaskAction.SKIP
        field = LineField(self._words(f"prompt.hint.{action}")) if takes_text else None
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
            self._open, self._reply = None, ("dim", self._words("prompt.sending"))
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
        words = self._words
        question = words(f"prompt.{prompt.action}", task=task_name(prompt.task))
        keys = [(LABELS["send"], words("form.confirm")), (LABELS["stop"], words("prompt.cancel"))]
        field = prompt.field.rows(width) if prompt.field else []
        return [*wrap([("strong", question)], width), *field, *legend(keys, width)]

    async def _send(self, instruction: Instruction) -> None:
        assert self._run is not None
        try:
            receipt = await self._run.instruct(instruction)
            self._reply = "good", " ".join(what_next(receipt, self._words, "linx loop"))
        except LinxError as error:
            self._reply = "bad", str(error)
        self._terminal.redraw()
