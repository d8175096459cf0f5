"""What a written backlog says, set against what was confirmed and what was proven."""

from collections.abc import Iterable, Mapping

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Delivery, DeliveryState, Task, TaskStatus
from linx.domain.delivery.result import HeldEdit


def standing(task: Task, delivery: Delivery | None) -> Task:
    """The Task with the status that its latest Delivery bears out, while nobody works on it."""
    if delivery and delivery.proves(task):
        return attrs.evolve(task, status=TaskStatus.DONE, claimed=False, last_failure="")
    if task.status is TaskStatus.IN_PROGRESS or (
        task.status is TaskStatus.DONE and delivery and delivery.open
    ):
        return attrs.evolve(task, status=TaskStatus.PENDING, claimed=False)
    return attrs.evolve(task, claimed=task.status is TaskStatus.DONE)


def with_default_checks(tasks: Iterable[Task], defaults: tuple[str, ...]) -> Backlog:
    return Backlog(
        t if t.checks or not defaults else attrs.evolve(t, checks=defaults) for t in tasks
    )


def corrected(written: Backlog, confirmed: Backlog, deliveries: Mapping[str, Delivery]) -> Backlog:
    """Edits add to what was confirmed and take nothing from it, and `done` needs proof."""
    bound = (_bound(t, confirmed[t.id]) if t.id in confirmed else t for t in written)
    removed = (task for task in confirmed if task.id not in written)
    return Backlog(standing(task, deliveries.get(task.id)) for task in (*bound, *removed))


def held_edits(written: Backlog, confirmed: Backlog) -> tuple[HeldEdit, ...]:
    """What the written Tasks lack of the confirmed ones."""
    edits = (
        _taken(task, written[task.id])
        if task.id in written
        else HeldEdit(task_id=task.id, removed=True)
        for task in confirmed
    )
    return tuple(edit for edit in edits if edit.removed or edit.criteria or edit.checks)


def tried_again(task: Task, delivery: Delivery | None) -> Task:
    """A new confirmation reopens what a run gave up on, but not what a person blocked."""
    blocked_by_run = delivery is not None and delivery.state is DeliveryState.BLOCKED
    if task.status is TaskStatus.FAILED or (task.status is TaskStatus.BLOCKED and blocked_by_run):
        return attrs.evolve(task, status=TaskStatus.PENDING)
    return task


def _bound(task: Task, confirmed: Task) -> Task:
    lost = _taken(confirmed, task)
    return task.with_terms_of(confirmed) if lost.criteria or lost.checks else task


def _taken(confirmed: Task, written: Task) -> HeldEdit:
    return HeldEdit(
        task_id=confirmed.id,
        criteria=tuple(c for c in confirmed.review_criteria if c not in written.review_criteria),
        checks=tuple(check for check in confirmed.checks if check not in written.checks),
    )
