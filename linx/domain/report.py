"""What a repo's runs did and how good the evidence is: the data behind the report."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import PurePath

import attrs

from linx.domain.delivery.backlog import Obstacle, Summary
from linx.domain.delivery.evidence import CheckRun, Strength
from linx.domain.delivery.issue import Delivery, DeliveryState, PullRequestStatus, Task, TaskStatus
from linx.domain.delivery.policy import Gate
from linx.domain.delivery.result import AttentionItem, RunState
from linx.domain.delivery.spending import AgentCall, Engine, Spending
from linx.domain.delivery.tree import FileChange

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
    # The files in which its accepted changes are no longer to be found.
    missing: tuple[str, ...] = ()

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

    `outcome` is a Delivery's state, or untested, claimed, pending or working. `strength` is None
    unless the Task is accepted. An `earlier` Task belongs to a night before the latest.
    """

    task: Task
    work: tuple[Work, ...] = ()
    outcome: str = attrs.field()
    strength: Strength | None = attrs.field()
    earlier: bool = False
    # Who did and who judged the work that stands, or else the latest.
    workers: tuple[Engine, ...] = attrs.field()
    reviewers: tuple[Engine, ...] = attrs.field()
    # Of all its work.
    spending: Spending = attrs.field()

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

    @strength.default
    def _strength(self) -> Strength | None:
        proof = [work.delivery for work in self.work if work.delivery.proves(self.task)]
        return proof[-1].strength if proof and self.task.status is TaskStatus.DONE else None

    @workers.default
    def _workers(self) -> tuple[Engine, ...]:
        return tuple(dict.fromkeys(each for d in self._standing for each in d.workers))

    @reviewers.default
    def _reviewers(self) -> tuple[Engine, ...]:
        return tuple(dict.fromkeys(each for d in self._standing for each in d.reviewers))

    @spending.default
    def _spending(self) -> Spending:
        return spending_of(self.work)

    @property
    def _standing(self) -> list[Delivery]:
        return [work.delivery for work in self.work if work.landed or work is self.work[-1]]

    @property
    def proven(self) -> bool:
        return self.strength is Strength.PROVEN

    @property
    def mark(self) -> str:
        """The one word for how it stands: its strength, or else its outcome."""
        return "skipped" if self.task.skipped else self.strength or self.outcome


@attrs.frozen(kw_only=True)
class RunReport:
    """What a run, with those that resumed it, was held to and started from.

    A manual run has no Issue and no title. `task_ids` are the Tasks that it worked on.
    """

    issue_id: str | None = None
    title: str = ""
    started: datetime
    docs: tuple[str, ...] = ()
    branch: str = ""
    start_commit: str = ""
    gate: Gate = attrs.field(factory=Gate)
    gate_at_start: tuple[CheckRun, ...] = ()
    task_ids: tuple[str, ...] = ()
    pull_request: PullRequestStatus | None = None
    # As its runs said at their ends. None while one is under way, and once one was cut off.
    seconds: float | None = None


@attrs.frozen(kw_only=True)
class Report:
    """The backlog's Tasks in order and then those of other runs, with all the work on each."""

    repo: str
    at: datetime
    state: RunState
    summary: Summary
    obstacles: tuple[Obstacle, ...] = ()
    tasks: tuple[TaskReport, ...] = ()
    attention: tuple[AttentionItem, ...] = ()
    # The latest first.
    runs: tuple[RunReport, ...] = ()
    # Those of the latest night that are no Task's: its analyses and probes.
    other_calls: tuple[AgentCall, ...] = ()
    # All that the latest night took.
    spending: Spending = attrs.field()

    @spending.default
    def _spending(self) -> Spending:
        return sum((entry.spending for entry in self.latest), Spending.of(self.other_calls))

    @property
    def latest(self) -> list[TaskReport]:
        """The Tasks without those of earlier nights."""
        return [entry for entry in self.tasks if not entry.earlier]

    @property
    def project(self) -> str:
        return PurePath(self.repo).name

    @property
    def work(self) -> list[Work]:
        return sorted((w for t in self.tasks for w in t.work), key=lambda w: w.delivery.created)

    @property
    def seconds(self) -> float:
        """The time that the runs took. If one has not said, that of the work, less long pauses."""
        ids = {entry.task.id for entry in self.tasks}
        said = [run.seconds for run in self.runs if not ids.isdisjoint(run.task_ids)]
        if said and None not in said:
            return sum(filter(None, said))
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


def spending_of(work: Iterable[Work]) -> Spending:
    return sum((each.delivery.spending for each in work), Spending())


def line_counts(changes: Iterable[FileChange]) -> tuple[int, int]:
    """Return how many lines were added, and how many removed."""
    counts = [(len(change.lines("+")), len(change.lines("-"))) for change in changes]
    return sum(added for added, _ in counts), sum(removed for _, removed in counts)
