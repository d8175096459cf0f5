"""Issues, their Tasks, and each Delivery of a Task with its evidence.

Each is in a scope, which goes before the ids of Tasks in the store, so two nights can both have a
`task-1`. A repo's first scope is the repo's id, and each later one begins with that. `backlog.json`
shows one scope at a time, the current one, and the manual commands work in it.
"""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import ClassVar, Self

import attrs

from linx.domain.delivery.evidence import Attempt, Breakage, CheckRun, Fault, Review, Strength
from linx.domain.delivery.policy import Gate, KeptOptions, Policy, WorktreeSetup
from linx.domain.delivery.spending import AgentCall, Engine, Spending, engines_in
from linx.domain.delivery.weakening import Suspect
from linx.domain.events import Refusal
from linx.domain.record import Record
from linx.domain.usage import Usage

SYMPHONY_CHAT = "symphony"
# The label of an unfinished Issue that a run in another scope has passed over.
SET_ASIDE = "set-aside"
PRIORITIES = ("P0", "P1", "P2", "P3")
RISKS = ("low", "medium", "high", "critical")
STAGES = (
    "product",
    "architecture",
    "contract",
    "implementation",
    "test",
    "review",
    "release",
    "operate",
)


class IssueStatus(StrEnum):
    """Where an Issue stands. `closed` is one that a later Issue took over."""

    OPEN = "open"
    IN_PROGRESS = "in_progress"
    BLOCKED = "blocked"
    RESOLVED = "resolved"
    CLOSED = "closed"


class CiOutcome(StrEnum):
    """What CI says of a commit. It is `none` if no check gave a verdict."""

    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    NONE = "none"


@attrs.frozen(kw_only=True)
class PullRequestStatus:
    """A run's pull request, as it was last seen. `state` is draft, open, merged or closed.

    `ci` is None until linx has looked, and `checks` names those that have that outcome.
    """

    number: int
    url: str
    state: str
    ci: CiOutcome | None = None
    checks: tuple[str, ...] = ()
    # Whether `state` comes from a record, and may have changed on the forge since.
    recalled: bool = False
    # Its last commit, which `ci` is about.
    commit: str = ""

    def from_record(self) -> "PullRequestStatus":
        """Return it as it is told later, without asking the forge. Only a merge is final."""
        return attrs.evolve(self, recalled=self.state != "merged")


@attrs.frozen(kw_only=True)
class Issue(Record):
    """An objective that a person confirmed. `description` is their own words."""

    kind: ClassVar[str] = "issue"

    title: str
    description: str = ""
    workspace: str
    status: IssueStatus = IssueStatus.OPEN
    labels: tuple[str, ...] = ()
    # Goes before the ids of its Tasks in a Pod, where those of many repos meet.
    scope: str = ""
    task_ids: tuple[str, ...] = ()
    backend: str = ""
    docs: tuple[str, ...] = ()
    chat: str = SYMPHONY_CHAT
    thread_id: str | None = None
    closed: datetime | None = None
    # The Tasks that an edit weakened while its last run was going, so perhaps an agent's edit.
    # None if that run has not come to an orderly end.
    disputed: tuple[str, ...] | None = None
    # The closing analyses that were confirmed, for as long as an agent may have taken some away.
    held_passes: int = 0
    # As it was confirmed, and how each of its commands ended before the first Task.
    gate: Gate = attrs.field(factory=Gate)
    gate_at_start: tuple[CheckRun, ...] = ()
    # Where the work began. `branch` is empty without git, or with a detached HEAD.
    branch: str = ""
    start_commit: str = ""
    # Digests of the docs as they were confirmed, and as its last run left them, if that is known.
    docs_digest: str = ""
    docs_left: str = ""
    # The commands of the gate that `--gate` gave.
    gate_options: tuple[str, ...] = ()
    # Those from the repo's files, for as long as an agent may have taken them out of there.
    held_gate: tuple[str, ...] = ()
    # The settings that it was confirmed with, which stand in for files that are lost.
    policy: Policy | None = None
    constraints: tuple[str, ...] = ()
    worktree: WorktreeSetup = attrs.field(factory=WorktreeSetup)
    # Whether its last run was in the sandbox. The next is then too, unless it is told otherwise.
    sandbox: bool = False
    pull_request: PullRequestStatus | None = None
    kept_options: KeptOptions = attrs.field(factory=KeptOptions)

    @property
    def unfinished(self) -> bool:
        return self.status not in (IssueStatus.RESOLVED, IssueStatus.CLOSED)

    def reopened(self) -> Self:
        """Return a resolved Issue as open again, and any other as it is."""
        if self.status is not IssueStatus.RESOLVED:
            return self
        return attrs.evolve(self, status=IssueStatus.OPEN, closed=None, disputed=())


class TaskStatus(StrEnum):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    DONE = "done"
    FAILED = "failed"
    BLOCKED = "blocked"


@attrs.frozen(kw_only=True)
class Blocker:
    """Something that a Task waits for. One of type `task` ends when the Task `id` is done."""

    id: str = ""
    label: str = ""
    type: str = "external_system"
    open: bool = True


@attrs.frozen(kw_only=True)
class Task(Record):
    """A piece of work with the criteria and checks that prove it.

    `id` is the short one that people type. Only the copy in a Pod has its Issue's scope in front.
    """

    kind: ClassVar[str] = "task"

    title: str
    goal: str = ""
    criteria: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()
    blocked_by: tuple[Blocker, ...] = ()
    docs: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    status: TaskStatus = TaskStatus.PENDING
    priority: str = "P2"
    risk: str = "low"
    stage: str = "implementation"
    lane: str = "mainline"
    group: str | None = None
    # Someone other than linx said that it is done, and no Delivery proves it yet.
    claimed: bool = False
    # A person set it aside, so it is `blocked`. Its latest Delivery is the record of that.
    skipped: bool = False
    # An analysis wrote it, so a later one may drop it. What people add stays.
    planned: bool = False
    last_failure: str = ""
    # Who works on it, where that is not the run's engine and model.
    backend: str | None = None
    model: str | None = None
    issue_id: str | None = None
    scope: str = ""
    workspace: str = ""
    chat: str = SYMPHONY_CHAT
    thread_id: str | None = None

    @property
    def review_criteria(self) -> tuple[str, ...]:
        """What the review judges: the criteria, or the goal if the Task names none."""
        return self.criteria or (self.goal or self.title,)

    def with_terms_of(self, other: "Task") -> Self:
        """Return this Task, held to the other's criteria and checks as well as its own."""
        return attrs.evolve(
            self,
            criteria=tuple(dict.fromkeys(other.review_criteria + self.review_criteria)),
            checks=tuple(dict.fromkeys(other.checks + self.checks)),
        )


class DeliveryState(StrEnum):
    """Where a Delivery stands. `states.py` has the table of how this changes.

    `working` and `landing` outlive a crash, and the next run takes them up.

    `undone` is accepted work that a person took back, `reopened` is accepted work whose checks
    failed later, and `cancelled` is work given up before it was judged.
    """

    WORKING = "working"
    LANDING = "landing"
    ACCEPTED = "accepted"
    FAILED = "failed"
    BLOCKED = "blocked"
    UNDONE = "undone"
    REOPENED = "reopened"
    CANCELLED = "cancelled"


_POD_STATUS = {
    DeliveryState.WORKING: "dispatched",
    DeliveryState.LANDING: "consumed",
    DeliveryState.FAILED: "failed",
    DeliveryState.CANCELLED: "cancelled",
}


@attrs.frozen(kw_only=True)
class Delivery(Record):
    """One Task handed to one worker, and the evidence that came back.

    `base` and `result` are checkpoints of the user's folder before and after the Task, so their
    difference is what it changed. Work that was not accepted is kept in the checkpoint `shelf`.
    While it is `working`, `result` is the files as the work was last known to have left them.
    """

    kind: ClassVar[str] = "delivery"

    task_id: str
    scope: str = ""
    issue_id: str | None = None
    title: str
    workspace: str
    # Where the work is done: the workspace, or a worktree of it.
    folder: str
    backend: str
    worker: int = 1
    state: DeliveryState = DeliveryState.WORKING
    criteria: tuple[str, ...]
    checks: tuple[str, ...] = ()
    before: tuple[CheckRun, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    # The attempt whose work has ended, until it is judged.
    unjudged: Attempt | None = None
    base: str | None = None
    result: str | None = None
    shelf: str | None = None
    # Doubtful changes to tests that failed work left in the folder, for the next review to judge.
    unshelved: tuple[Suspect, ...] = ()
    commit: str | None = None
    # The message for that commit, while it is `landing`.
    message: str = ""
    # Names the ignored files that were there before the work.
    ignored_before: str | None = None
    # What the Task broke elsewhere after it was accepted. It has to repair that too.
    broke: tuple[Breakage, ...] = ()
    reopened_for: str = ""
    # A person set its Task aside after it, and has not asked for a retry since.
    skipped: bool = False
    # What a worker is told of the Task's Delivery before this one.
    handover: str = ""
    # Of accepted work. A Delivery that repairs what the Task broke starts with the earlier one's.
    strength: Strength = Strength.UNKNOWN
    refusals: tuple[Refusal, ...] = ()
    usage: Usage = Usage()
    finished: datetime | None = None
    chat: str = SYMPHONY_CHAT
    thread_id: str | None = None
    # Whether it was last worked on in the sandbox.
    sandbox: bool = False
    # Copies of the records of its calls to agents, oldest first. An earlier linx kept none.
    calls: tuple[AgentCall, ...] = ()
    # What counts against `max_task_minutes`. Nothing is counted without that limit.
    seconds_worked: float = 0.0

    @property
    def status(self) -> str:
        """The state in the few words that a Pod has for it."""
        return _POD_STATUS.get(self.state, "completed")

    @property
    def accepted(self) -> bool:
        return self.state is DeliveryState.ACCEPTED

    @property
    def task_status(self) -> TaskStatus:
        """The status that this Delivery's state gives its Task."""
        if self.skipped:
            return TaskStatus.BLOCKED
        return {
            DeliveryState.ACCEPTED: TaskStatus.DONE,
            DeliveryState.FAILED: TaskStatus.FAILED,
            DeliveryState.BLOCKED: TaskStatus.BLOCKED,
        }.get(self.state, TaskStatus.PENDING)

    @property
    def open(self) -> bool:
        return self.state in (DeliveryState.WORKING, DeliveryState.LANDING)

    @property
    def ended(self) -> datetime:
        """When it was concluded, or else last changed. For accepted work, when that landed."""
        return self.finished or self.modified

    @property
    def tested(self) -> bool:
        """Whether it has a check. Without one, accepted work is "reviewed, not tested"."""
        return bool(self.checks)

    @property
    def after(self) -> tuple[CheckRun, ...]:
        """The checks of the last attempt."""
        return self.attempts[-1].checks if self.attempts else ()

    @property
    def flaky_checks(self) -> tuple[str, ...]:
        """The commands that both failed and passed on the same files, before or after the work."""
        runs = (*self.before, *(r for a in self.attempts for r in (*a.checks, *a.gate)))
        return tuple(dict.fromkeys(run.command for run in runs if run.flaky))

    @property
    def review(self) -> Review | None:
        return self.attempts[-1].review if self.attempts else None

    @property
    def fault(self) -> Fault | None:
        return self.attempts[-1].fault if self.attempts else None

    @property
    def error(self) -> str:
        return self.attempts[-1].detail if self.attempts else ""

    @property
    def session_id(self) -> str | None:
        """The last worker's Session, whose Thread has the same id."""
        return next((a.session_id for a in reversed(self.attempts) if a.session_id), None)

    @property
    def first_failures(self) -> str:
        """The output of the checks that failed before the work."""
        return "\n".join(check.output for check in self.before if not check.passed)

    @property
    def spent(self) -> int:
        """The attempts that count against the limit."""
        return sum(attempt.counts for attempt in self.attempts)

    @property
    def workers(self) -> tuple[Engine, ...]:
        """Who did the work, with the one that ended it last."""
        if self.calls or not self.session_id:
            return engines_in(self.calls, "task")
        return (Engine(self.backend),)

    @property
    def reviewers(self) -> tuple[Engine, ...]:
        """Who judged the work, with the one whose verdict stands last."""
        if self.calls or not any(attempt.review for attempt in self.attempts):
            return engines_in(self.calls, "review")
        return (Engine(self.backend),)

    @property
    def spending(self) -> Spending:
        """What its work and its reviews took."""
        if not self.calls:
            return Spending.of_usage(self.usage)
        spending = Spending.of(self.calls)
        # An earlier linx may have begun it.
        unrecorded = max(self.usage.total - spending.tokens, 0)
        return spending + Spending(tokens=unrecorded, unmeasured=unrecorded > 0)

    def with_calls(self, calls: Iterable[AgentCall]) -> Self:
        """Return the Delivery with the latest of those calls that are its own."""
        own = {c.id: c for c in (*self.calls, *calls) if c.delivery_id == self.id}
        workers = engines_in(own.values(), "task")
        backend = workers[-1].name if workers else self.backend
        return attrs.evolve(self, calls=tuple(own.values()), backend=backend)

    def covers(self, task: Task) -> bool:
        """Return whether it is held to everything that the Task asks now."""
        return set(task.review_criteria) <= set(self.criteria) and set(task.checks) <= set(
            self.checks
        )

    def proves(self, task: Task) -> bool:
        """Return whether it makes the Task done: it is accepted, and covers the Task."""
        return self.accepted and self.covers(task)


@attrs.frozen(kw_only=True)
class CurrentScope(Record):
    """The scope that `backlog.json` shows. `id` is the repo's id. It is never synced."""

    kind: ClassVar[str] = "current_scope"

    scope: str


def new_scope(repo_id: str, unique: str) -> str:
    """Return a scope for the repo's loop, named after a new id."""
    return f"{repo_id}{unique[:8]}-"


def is_loop_scope(scope: str, repo_id: str) -> bool:
    """Return whether a scope is of this repo's loop, and not of a Symphony Issue."""
    return scope.startswith(repo_id)
