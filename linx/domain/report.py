"""What a repo's runs did and how it is proven: the data behind the report."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import PurePath

import attrs

from linx.domain.delivery.backlog import Obstacle, Summary
from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Delivery, DeliveryState, Task, TaskStatus
from linx.domain.delivery.result import RunState
from linx.domain.delivery.tree import FileChange
from linx.domain.usage import Usage

# The work of a Delivery in one of these states is in the user's files.
LANDED = (DeliveryState.ACCEPTED, DeliveryState.REOPENED)
# A longer pause between Deliveries ends one sitting, and the timeline starts anew.
_PAUSE = timedelta(minutes=30)


@attrs.frozen(kw_only=True)
class Work:
    """A Delivery with what it changed, whether that landed or was shelved."""

    delivery: Delivery
    changes: tuple[FileChange, ...] = ()
    # Why the changes cannot be shown.
    note: str = ""
    seconds: float

    @property
    def ended(self) -> datetime:
        return self.delivery.created + timedelta(seconds=self.seconds)

    @property
    def landed(self) -> bool:
        return self.delivery.state in LANDED

    def checks(self) -> list[tuple[str, CheckRun | None, CheckRun | None]]:
        """Return each command, with its run before the work and after it."""
        delivery = self.delivery
        before, after = ({r.command: r for r in runs} for runs in (delivery.before, delivery.after))
        commands = dict.fromkeys((*delivery.checks, *after))
        return [(command, before.get(command), after.get(command)) for command in commands]


@attrs.frozen(kw_only=True)
class TaskReport:
    """A Task with all the work on it, oldest first.

    `outcome` is a Delivery's state, or untested, claimed, pending or working.
    """

    task: Task
    work: tuple[Work, ...] = ()
    outcome: str = attrs.field()

    @outcome.default
    def _outcome(self) -> str:
        status, deliveries = self.task.status, [work.delivery for work in self.work]
        if status is TaskStatus.DONE:
            proof = [delivery for delivery in deliveries if delivery.proves(self.task)]
            return ("accepted" if proof[-1].tested else "untested") if proof else "claimed"
        if status is TaskStatus.PENDING:
            taken_back = (DeliveryState.UNDONE, DeliveryState.REOPENED)
            last = deliveries[-1].state if deliveries else None
            return str(last) if last in taken_back else "pending"
        return "working" if status is TaskStatus.IN_PROGRESS else status.value

    @property
    def proven(self) -> bool:
        return self.outcome in ("accepted", "untested")


@attrs.frozen(kw_only=True)
class Report:
    """Every Task of the backlog, in its order, with all the work that was ever done on it."""

    repo: str
    at: datetime
    state: RunState
    summary: Summary
    obstacles: tuple[Obstacle, ...] = ()
    tasks: tuple[TaskReport, ...] = ()

    @property
    def project(self) -> str:
        return PurePath(self.repo).name

    @property
    def work(self) -> list[Work]:
        return sorted((w for t in self.tasks for w in t.work), key=lambda w: w.delivery.created)

    @property
    def seconds(self) -> float:
        """The wall-clock time of all the work, without the long pauses between runs."""
        spans = (max(w.ended for w in s) - s[0].delivery.created for s in self.sittings())
        return sum(spans, timedelta()).total_seconds()

    def sittings(self) -> list[list[Work]]:
        """Return the work in groups, split wherever nothing ran for half an hour."""
        sittings: list[list[Work]] = []
        end: datetime | None = None
        for work in self.work:
            if end is None or work.delivery.created - end > _PAUSE:
                sittings.append([])
            sittings[-1].append(work)
            end = max(end or work.ended, work.ended)
        return sittings


def usage_of(work: Iterable[Work]) -> Usage:
    return sum((each.delivery.usage for each in work), Usage())


def line_counts(changes: Iterable[FileChange]) -> tuple[int, int]:
    """Return how many lines were added, and how many removed."""
    counts = [(len(change.lines("+")), len(change.lines("-"))) for change in changes]
    return sum(added for added, _ in counts), sum(removed for _, removed in counts)
