"""What a written backlog says, set against what was confirmed and what was proven."""

from collections.abc import Iterable, Mapping

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Delivery, DeliveryState, Issue, Task, TaskStatus
from linx.domain.delivery.result import HeldEdit

# The label of an Issue that had ended, and is open again only because of an undo.
UNDONE = "undone"


@attrs.frozen(kw_only=True)
class ConfirmedBacklog:
    """What a person confirmed for a repo's unfinished Issue, and what is proven so far."""

    issue: Issue | None
    # The Issue's Tasks. They bind until the next yes.
    confirmed: Backlog
    # The latest of each Task.
    deliveries: Mapping[str, Delivery]
    # What the store knows of the scope's backlog, whether its run has finished or not.
    recorded: Backlog = attrs.field(factory=Backlog)
    # The Tasks that the repo's other nights have done, or have yet to do.
    elsewhere: tuple[Task, ...] = ()

    def effective_tasks(self, written: Backlog) -> Backlog:
        """Return the written Tasks, held to what was confirmed and to what is proven."""
        return corrected(self.restored(written), self.confirmed, self.deliveries)

    def restored(self, written: Backlog) -> Backlog:
        """Return the written Tasks of this scope, or the recorded ones if the file has none.

        The file may have been deleted, or git may have brought back that of another night.
        """
        own = {_identity(task) for task in self.recorded}
        others = {_identity(task): task for task in self.elsewhere if _identity(task) not in own}
        replaced = bool(own) and own.isdisjoint(map(_identity, written))

        def is_foreign(task: Task) -> bool:
            if (other := others.get(_identity(task))) is None:
                return False
            # A new plan, or a person, may ask again for what another night was asked.
            asked_again = not replaced if task.planned else other.status is TaskStatus.DONE
            return task.status is TaskStatus.DONE or not asked_again

        return Backlog(task for task in written if not is_foreign(task)) or self.recorded

    @property
    def disputed(self) -> Backlog:
        """The confirmed Tasks that an agent may have weakened in the written backlog."""
        ids = self.issue.disputed if self.issue else ()
        return Backlog(task for task in self.confirmed if ids is None or task.id in ids)

    def held(self, written: Backlog) -> tuple[HeldEdit, ...]:
        """Return the edits that weakened confirmed Tasks in the written backlog."""
        return held_edits(self.restored(written), self.confirmed)


def with_proven_status(task: Task, delivery: Delivery | None) -> Task:
    """Return an idle Task with the status that its latest Delivery bears out."""
    if delivery and delivery.skipped:
        return attrs.evolve(task, status=TaskStatus.BLOCKED, claimed=False, skipped=True)
    if task.skipped:
        task = attrs.evolve(task, status=TaskStatus.PENDING, skipped=False)
    if delivery and delivery.proves(task):
        return attrs.evolve(task, status=TaskStatus.DONE, claimed=False, last_failure="")
    if task.status is TaskStatus.IN_PROGRESS or (
        task.status is TaskStatus.DONE and delivery and delivery.open
    ):
        return attrs.evolve(task, status=TaskStatus.PENDING, claimed=False)
    return attrs.evolve(task, claimed=task.status is TaskStatus.DONE)


def all_proven(tasks: Iterable[Task]) -> bool:
    """Return whether every Task is done, and none only on someone's word."""
    return all(task.status is TaskStatus.DONE and not task.claimed for task in tasks)


def with_default_checks(tasks: Iterable[Task], defaults: tuple[str, ...]) -> Backlog:
    return Backlog(
        t if t.checks or not defaults else attrs.evolve(t, checks=defaults) for t in tasks
    )


def corrected(written: Backlog, confirmed: Backlog, deliveries: Mapping[str, Delivery]) -> Backlog:
    """Return the written Tasks, with whatever they lack of the confirmed ones put back.

    Edits add to what was confirmed and take nothing from it, and `done` needs proof.
    """
    bound = (_with_confirmed_terms(t, confirmed[t.id]) if t.id in confirmed else t for t in written)
    removed = (task for task in confirmed if task.id not in written)
    return Backlog(with_proven_status(task, deliveries.get(task.id)) for task in (*bound, *removed))


def held_edits(written: Backlog, confirmed: Backlog) -> tuple[HeldEdit, ...]:
    """Return the edits that weakened confirmed Tasks in the written backlog."""
    edits = (
        _removed_terms(task, written[task.id])
        if task.id in written
        else HeldEdit(task_id=task.id, removed=True)
        for task in confirmed
    )
    return tuple(edit for edit in edits if edit.removed or edit.criteria or edit.checks)


def reset_for_retry(task: Task, delivery: Delivery | None) -> Task:
    """Return the Task as pending if a run gave up on it. What a person blocked stays so."""
    if delivery and delivery.skipped:
        return task
    blocked_by_run = delivery is not None and delivery.state is DeliveryState.BLOCKED
    if task.status is TaskStatus.FAILED or (task.status is TaskStatus.BLOCKED and blocked_by_run):
        return attrs.evolve(task, status=TaskStatus.PENDING)
    return task


def same_task(one: Task, other: Task) -> bool:
    """Return whether two entries are one Task, and not two that merely share an id."""
    return _identity(one) == _identity(other)


def _identity(task: Task) -> tuple[object, ...]:
    return task.id, task.title, task.goal, task.review_criteria


def _with_confirmed_terms(task: Task, confirmed: Task) -> Task:
    lost = _removed_terms(confirmed, task)
    return task.with_terms_of(confirmed) if lost.criteria or lost.checks else task


def _removed_terms(confirmed: Task, written: Task) -> HeldEdit:
    criteria, checks = set(written.review_criteria), set(written.checks)
    return HeldEdit(
        task_id=confirmed.id,
        criteria=tuple(each for each in confirmed.review_criteria if each not in criteria),
        checks=tuple(check for check in confirmed.checks if check not in checks),
    )
