"""What a person asks for one Task, during a run or between runs, and what comes of it."""

from datetime import datetime
from difflib import get_close_matches
from enum import StrEnum
from typing import ClassVar

import attrs

from linx.domain.delivery.backlog import Backlog, Obstacle
from linx.domain.delivery.issue import Delivery, Task, TaskStatus
from linx.domain.delivery.result import Reversal
from linx.domain.delivery.states import Trigger, advance
from linx.domain.delivery.tree import Snapshot, short_list
from linx.domain.errors import BadInput, NotFound
from linx.domain.masking import Secrets
from linx.domain.record import Record

_ASKED_AGAIN = "The user asked for this Task to be done again."


class TaskAction(StrEnum):
    STEER = "steer"
    RETRY = "retry"
    SKIP = "skip"
    UNDO = "undo"


def _stripped(text: str) -> str:
    return text.strip()


@attrs.frozen(kw_only=True)
class Instruction:
    """An action on one Task, with text for its worker. An undo with no id takes the latest Task."""

    action: TaskAction
    task_id: str | None
    text: str = attrs.field(default="", converter=_stripped)

    def masked(self, secrets: Secrets) -> "Instruction":
        """Return it with secrets masked in its text. Its id must still name the Task."""
        return attrs.evolve(self, text=secrets.mask(self.text))


class Outlook(StrEnum):
    """When a worker next takes up a Task, and hears the user's text."""

    # It is at work.
    AFTER_TURN = "after_turn"
    THIS_RUN = "this_run"
    NEXT_RUN = "next_run"
    # It is of an earlier night, and goes on when the loop is run with that night's docs.
    WITH_ITS_DOCS = "with_its_docs"
    # When Symphony is asked to resume its Issue.
    ON_RESUME = "on_resume"
    # It is failed, blocked or skipped.
    AFTER_RETRY = "after_retry"


@attrs.frozen(kw_only=True)
class Receipt:
    """What a steer, a retry, a skip or an undo did, and what will happen `next`."""

    action: TaskAction
    task_id: str
    title: str
    during_run: bool
    next: Outlook
    # As it is stored, with secrets masked.
    text: str = ""
    # Those of its night, with `with_its_docs`.
    docs: tuple[str, ...] = ()
    # What the Task itself still waits for.
    obstacle: Obstacle | None = None
    # After a skip: the Tasks that now wait for it, and the checkpoint of its work.
    dependants: tuple[str, ...] = ()
    shelf: str | None = None
    # What became of work that a stopped run had left in the user's folder.
    details: tuple[str, ...] = ()
    reversal: Reversal | None = None


@attrs.frozen(kw_only=True)
class TaskNotes(Record):
    """What the user has said for a Task's workers. It is never synced.

    It is kept until a run ends with the Task accepted. `waiting` is what no worker has heard yet.
    """

    kind: ClassVar[str] = "task_notes"

    scope: str
    task_id: str
    title: str
    issue_id: str | None = None
    heard: tuple[str, ...] = ()
    waiting: tuple[str, ...] = ()

    def matches_task(self, task: Task, issue_id: str | None) -> bool:
        """Return whether this is the Task that was meant, and not a later plan's with its id."""
        return self.title == task.title or (issue_id is not None and issue_id == self.issue_id)


class UnknownTask(NotFound):
    """No Task has this id. `near` are the ids that are spelt almost like it."""

    def __init__(self, task_id: str, backlog: Backlog, *, during_run: bool = False) -> None:
        ids = {task.id.lower(): task.id for task in backlog}
        close = get_close_matches(task_id.lower(), ids, n=5)
        longer = [id for id in ids if id.startswith(task_id.lower())][:5]
        self.task_id = task_id
        self.near = tuple(ids[id] for id in dict.fromkeys(close + longer))
        if self.near:
            hint = f"Did you mean {' or '.join(self.near)}?"
        elif ids:
            hint = f"The Tasks are {short_list(tuple(ids.values()), 10)}."
        else:
            hint = "There are no Tasks yet. Plan some with `linx loop`."
        where = " of the run that is under way" if during_run else ""
        super().__init__(f"No Task{where} has the id {task_id}. {hint}")


class RunOver(BadInput):
    def __init__(self) -> None:
        super().__init__("The run has ended. Give the command again, for the next run.")


def actions_for(task: Task) -> tuple[TaskAction, ...]:
    """Return the actions that a screen offers for a Task as it stands."""
    if task.skipped:
        return (TaskAction.RETRY,)
    if task.status in (TaskStatus.PENDING, TaskStatus.IN_PROGRESS):
        return TaskAction.STEER, TaskAction.SKIP
    return TaskAction.RETRY, TaskAction.UNDO if task.status is TaskStatus.DONE else TaskAction.SKIP


def require_possible(instruction: Instruction, task: Task, delivery: Delivery | None) -> None:
    """Raise BadInput if a steer, a retry or a skip makes no sense for the Task as it stands."""
    action, id = instruction.action, task.id
    accepted = task.status is TaskStatus.DONE and delivery is not None and delivery.accepted
    if action is TaskAction.STEER and not instruction.text:
        raise BadInput(f"Say what to tell the worker: `linx loop steer {id} TEXT`.")
    if action is TaskAction.STEER and accepted:
        raise BadInput(
            f"{id} is accepted, so no worker would hear that. "
            f"To have it worked on again, use `linx loop retry {id} TEXT`."
        )
    if action is TaskAction.RETRY and task.status is TaskStatus.IN_PROGRESS:
        raise BadInput(f"{id} is at work. To tell its worker, use `linx loop steer {id} TEXT`.")
    if action is TaskAction.SKIP and accepted:
        raise BadInput(
            f"{id} is accepted, so there is nothing to skip. "
            f"To take its changes back, use `linx loop undo {id}`."
        )


def holds_folder(delivery: Delivery) -> bool:
    """Return whether a Delivery is open, and its work so far is in the user's own folder."""
    return delivery.open and delivery.folder == delivery.workspace and delivery.base is not None


def work_to_shelve(delivery: Delivery) -> Snapshot | None:
    """Return the files of an open Delivery, if it did work outside the user's folder."""
    return None if holds_folder(delivery) or delivery.result == delivery.base else delivery.result


def retried(task: Task, delivery: Delivery | None) -> tuple[Task, Delivery | None]:
    """Return a Task as pending, and its latest Delivery as one that no longer settles it."""
    if delivery and delivery.accepted:
        delivery = attrs.evolve(advance(delivery, Trigger.REOPEN), reopened_for=_ASKED_AGAIN)
    task = attrs.evolve(task, status=TaskStatus.PENDING, claimed=False, skipped=False)
    return task, delivery and attrs.evolve(delivery, skipped=False)


def skipped(task: Task, delivery: Delivery) -> tuple[Task, Delivery]:
    """Return a Task and its latest Delivery as set aside."""
    task = attrs.evolve(task, status=TaskStatus.BLOCKED, claimed=False, skipped=True)
    return task, attrs.evolve(delivery, skipped=True)


def never_started(task: Task, id: str, now: datetime) -> Delivery:
    """Return an empty Delivery, to hold the skip of a stored Task that has had none."""
    empty = Delivery(
        id=id,
        created=now,
        finished=now,
        task_id=task.id,
        scope=task.scope,
        issue_id=task.issue_id,
        title=task.title,
        workspace=task.workspace,
        folder=task.workspace,
        backend="",
        criteria=task.review_criteria,
        checks=task.checks,
        chat=task.chat,
        thread_id=task.thread_id,
    )
    return advance(empty, Trigger.CANCEL)


def receipt_for(
    instruction: Instruction, task: Task, backlog: Backlog, *, during_run: bool, start: Outlook
) -> Receipt:
    """Say where the instruction has left the Task. `start` is when it starts, if it is pending."""
    by_status = {
        TaskStatus.IN_PROGRESS: Outlook.AFTER_TURN,
        TaskStatus.FAILED: Outlook.AFTER_RETRY,
        TaskStatus.BLOCKED: Outlook.AFTER_RETRY,
    }
    obstacles = backlog.obstacles()
    own = (each for each in obstacles if each.task_id == task.id)
    return Receipt(
        action=instruction.action,
        task_id=task.id,
        title=task.title,
        during_run=during_run,
        next=by_status.get(task.status, start),
        text=instruction.text,
        obstacle=next(own, None) if task.status is TaskStatus.PENDING else None,
        dependants=_waiting_for(task.id, obstacles) if task.skipped else (),
    )


def _waiting_for(task_id: str, obstacles: list[Obstacle]) -> tuple[str, ...]:
    """Return the Tasks that wait for this one, also by way of others."""
    held = [task_id]
    for id in held:
        held += [
            each.task_id for each in obstacles if id in each.names and each.task_id not in held
        ]
    return tuple(held[1:])
