"""What passes between the machines of a cluster: a run's entries, its jobs, and commands to them.

A run on a cluster is a chain of git commits, each with a `ChainEntry` and a `JobOutput`. Their
paths are those of the machine that handed the run over, and each worker translates them to its own.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar, Self, TypeVar

import attrs

from linx.domain.approval import Decision, Mode, Verdict
from linx.domain.delivery.events import RunEvent
from linx.domain.delivery.issue import Delivery, Issue, Task
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.result import Limit, RunResult
from linx.domain.delivery.spending import AgentCall
from linx.domain.delivery.steering import Instruction, Receipt
from linx.domain.delivery.tree import Head, Snapshot
from linx.domain.delivery.work import RunSpec, WorkOrder, WorkResult
from linx.domain.errors import LinxError
from linx.domain.events import Refusal
from linx.domain.loop.plan import Plan
from linx.domain.record import Record
from linx.domain.session import SessionRecord
from linx.domain.usage import Usage

R = TypeVar("R", bound=Record)

# Raise it when an older linx could no longer take up a run that this one has written.
FORMAT = 1
RUN_REFS = "refs/linx-runs"
# A budget that is spent must still be a number above 0.
_LEAST_MINUTES = 1e-6
# The fields of an Issue that a run fills in. All others are terms, which a person confirms.
_ISSUE_PROGRESS = (
    *("id", "created", "modified", "title", "status", "closed", "labels", "task_ids"),
    *("disputed", "gate_at_start", "docs_left", "pull_request"),
)


def log_ref(run_id: str) -> str:
    """Return the ref on the cluster's remote that holds a run."""
    return f"{RUN_REFS}/{run_id}/log"


def attempt_ref(job_id: str) -> str:
    """Return the ref on which an attempt reports. Its id is the run's, a slash and a name."""
    return f"{RUN_REFS}/{job_id}"


def with_budget_left(options: RunOptions, usage: Usage, seconds: float = 0) -> RunOptions:
    """Return the options for whoever goes on with a run that has used this much."""
    tokens, minutes = options.max_tokens, options.max_minutes
    return attrs.evolve(
        options,
        max_tokens=tokens and max(tokens - usage.total, 1),
        max_minutes=minutes and max(minutes - seconds / 60, _LEAST_MINUTES),
    )


class ClusterUnavailable(LinxError):
    """The cluster's server or its git remote did not answer. It may work later."""


class RefMoved(LinxError):
    """A push was refused, as someone else had moved the ref."""


# A run, as git holds it.


@attrs.frozen(kw_only=True)
class Handover:
    """The terms of a run that goes on elsewhere, as they were confirmed."""

    format: int = FORMAT
    run_id: str
    created: datetime
    # The id under which the plan's repo has its records.
    repo_id: str
    plan: Plan
    # The user's folder. It is `plan.repo`, unless that is a branch's folder.
    project: str
    # Leads from the root of the repository to `project`.
    prefix: str = ""
    # What the user has checked out. With no commit, the files travel without their history.
    head: Head = attrs.field(factory=Head)
    # The text of each doc that the run's files lack, by its absolute path.
    docs: Mapping[str, str] = attrs.field(factory=dict)
    # The user's `core.autocrlf`, which says how their files differ from their commits.
    autocrlf: str = "false"


@attrs.frozen(kw_only=True)
class Dispatch:
    """An attempt that was given out as a job."""

    job_id: str
    # Its budgets are what is left of the run's.
    order: WorkOrder
    # The user's text for the Task that earlier workers have heard, and that none has.
    heard: tuple[str, ...] = ()
    waiting: tuple[str, ...] = ()
    # By a command's digest, what a person has decided about the run's checks.
    decided: Mapping[str, Decision] = attrs.field(factory=dict)


class CommandKind(StrEnum):
    STOP = "stop"
    RETRY_NOW = "retry_now"
    INSTRUCT = "instruct"
    DECIDE = "decide"
    ANSWER = "answer"


@attrs.frozen(kw_only=True)
class JobCommand:
    """Something that a person asks of a job. Mask it first: the server keeps it in clear."""

    id: str
    kind: CommandKind
    instruction: Instruction | None = None
    # The Approval that is decided, or the Question that is answered.
    request_id: str = ""
    verdict: Verdict | None = None
    reason: str = ""
    widened: tuple[str, ...] = ()
    content: Mapping[str, Any] | None = None
    device: str = ""


@attrs.frozen(kw_only=True)
class CommandReply:
    """What came of a JobCommand. `standing` is the request with the one outcome that it got."""

    id: str
    receipt: Receipt | None = None
    standing: Record | None = None
    error: str = ""
    # The run was ending, and took no more Instructions.
    over: bool = False


@attrs.frozen(kw_only=True)
class JobOutput:
    """What goes with an entry or a report for those who follow the run. The run needs none of it.

    `records` are the workers' Sessions, Threads and Messages, and their Approvals and Questions.
    """

    events: tuple[RunEvent, ...] = ()
    records: tuple[Record, ...] = ()


@attrs.frozen(kw_only=True)
class ChainEntry:
    """One step of a run: what has changed since the entry before it."""

    # Only the first has it.
    handover: Handover | None = None
    # The run's files with all that has landed, and the commit that its branch is at, if any.
    files: Snapshot
    tip: str = ""
    # Issues, Tasks, Deliveries, notes, Nights and calls, as a store has them.
    records: tuple[Record, ...] = ()
    deleted: tuple[Record, ...] = ()
    # By ref under `refs/linx/`.
    checkpoints: Mapping[str, Snapshot] = attrs.field(factory=dict)
    replies: tuple[CommandReply, ...] = ()
    # By the id of a Delivery. None is an attempt that is over.
    dispatched: Mapping[str, Dispatch | None] = attrs.field(factory=dict)
    # By the id of a Delivery, the last commit of its attempt whose JobOutput has been passed on.
    read: Mapping[str, str] = attrs.field(factory=dict)
    # What the run and its planning have used, and for how long a worker has led it.
    usage: Usage = Usage()
    seconds: float = 0
    # The worker that leads the run.
    lead: str = ""
    # What the next lead sends first, to end the requests and waits that this one has open.
    if_lost: JobOutput = JobOutput()
    # What the next lead has to know too: the engines' limits, and `Dispatch.decided`.
    limits: tuple[Limit, ...] = ()
    decided: Mapping[str, Decision] = attrs.field(factory=dict)
    # The last has one of these: how the run ended, or the error that ended it.
    result: RunResult | None = None
    error: str = ""


@attrs.frozen(kw_only=True)
class AttemptReport:
    """One step of an attempt, from the worker that makes it to the one that leads the run."""

    # The worker that has just taken the attempt up, if one has.
    taken_by: str = ""
    # The work so far. Its attempt has a Session only if the agent was not cut off.
    result: WorkResult | None = None
    judged: bool = False
    # These four are what was added since the report before it.
    usage: Usage = Usage()
    refusals: tuple[Refusal, ...] = ()
    seconds: float = 0
    calls: tuple[AgentCall, ...] = ()
    # These three are all so far: the user's text that a worker has heard, the limits that its
    # engines have stated, and what a person has decided about checks.
    heard: tuple[str, ...] = ()
    limits: tuple[Limit, ...] = ()
    decided: Mapping[str, Decision] = attrs.field(factory=dict)
    # The error that ended the attempt, as `protocols.cluster` writes it.
    failure: Mapping[str, Any] | None = None


@attrs.define(kw_only=True)
class ChainState:
    """What a run's entries add up to. `commit` is that of the last."""

    handover: Handover
    commit: str = ""
    first: ChainEntry
    last: ChainEntry
    checkpoints: dict[str, Snapshot] = attrs.field(factory=dict)
    replies: dict[str, CommandReply] = attrs.field(factory=dict)
    dispatched: dict[str, Dispatch] = attrs.field(factory=dict)
    read: dict[str, str] = attrs.field(factory=dict)
    _records: dict[tuple[str, str], Record] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(cls, entries: Iterable[tuple[str, ChainEntry]]) -> Self:
        """Fold a run's entries, each with its commit, from the first."""
        listed = list(entries)
        first = listed[0][1]
        assert first.handover is not None
        chain_state = cls(handover=first.handover, first=first, last=first)
        for commit, entry in listed:
            chain_state.apply(commit, entry)
        return chain_state

    def apply(self, commit: str, entry: ChainEntry) -> None:
        self.commit, self.last = commit, entry
        self._records |= {(record.kind, record.id): record for record in entry.records}
        for record in entry.deleted:
            self._records.pop((record.kind, record.id), None)
        self.checkpoints |= entry.checkpoints
        self.read |= entry.read
        self.replies |= {reply.id: reply for reply in entry.replies}
        for delivery_id, dispatch in entry.dispatched.items():
            self.dispatched.pop(delivery_id, None)
            if dispatch:
                self.dispatched[delivery_id] = dispatch

    @property
    def ended(self) -> bool:
        return bool(self.last.result or self.last.error)

    def records(self, cls: type[R]) -> list[R]:
        """Return the records of a class as they stand. With `Record`, that is all of them."""
        return [record for record in self._records.values() if isinstance(record, cls)]


# Jobs, as the cluster's server holds them.


@attrs.frozen(kw_only=True)
class Job:
    """Work for one worker at a time: leading a run, or one attempt at a Task of it."""

    # The job that leads a run has the run's id.
    id: str
    run_id: str
    # The commit of the run's first entry, and for an attempt, of the one that has its Dispatch.
    first: str
    commit: str = ""
    # What a worker must have to take it.
    engines: tuple[str, ...] = ()
    sandbox: bool = False

    @property
    def leads(self) -> bool:
        return self.id == self.run_id


class JobState(StrEnum):
    # No worker has it.
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    # It was cancelled or terminated before a worker could finish it.
    FAILED = "failed"


@attrs.frozen(kw_only=True)
class JobStatus:
    """How a job stands. `progress` changes whenever it has pushed more."""

    state: JobState
    progress: str = ""
    worker: str = ""
    last_heartbeat: datetime | None = None
    # Why the last worker to see it gave it up.
    problem: str = ""


@attrs.frozen(kw_only=True)
class WorkerInfo:
    """A worker that asks the server for jobs."""

    name: str
    jobs: int
    engines: tuple[str, ...]
    sandbox: bool


# On the machine that handed a run over.


@attrs.frozen(kw_only=True)
class HandedRun(Record):
    """A run that was handed to a cluster. It has the run's id, and is never synced."""

    kind: ClassVar[str] = "handed_run"

    cluster: str
    # The folder that has its records here, and the user's folder. They differ on a branch.
    workspace: str
    project: str
    # The Session that it goes on with, if it is no run of the loop.
    session_id: str | None = None
    # The terms, and each Task's checks, as they were confirmed.
    spec: RunSpec
    checks: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict)
    # The scope's earlier Issues as they left, and last the run's own, whose id may not be known.
    # A record from before these were kept has none, and takes the run's Issues as they come.
    issues: tuple[Issue, ...] = ()
    # The run's files, and its branch's tip, as they were last brought into the folder.
    pulled_files: Snapshot
    pulled_tip: str = ""
    # The folder's files before and after a pull that may not have written them all.
    landing: tuple[Snapshot, Snapshot] | None = None
    # As in `Pulled`: what the last pull that brought work could not prove of it.
    unchecked: tuple[str, ...] = ()
    failure: str = ""
    # It has ended and was pulled, so the repo's loop is this machine's again.
    back: bool = False

    @property
    def status(self) -> str:
        return "back" if self.back else "away"

    def sanitized_records(self, records: Iterable[Record]) -> list[Record]:
        """Return the run's records as this machine stores them.

        The remote has no say about another run, about the terms on which this one is resumed, or
        about how an agent is started here.
        """
        admitted: list[Record] = []
        own = (self.workspace, self.spec.scope)
        for each in records:
            if isinstance(each, Issue | Task | Delivery) and (each.workspace, each.scope) != own:
                continue
            if isinstance(each, Issue) and self.issues:
                admitted.append(self._with_local_terms(each))
            else:
                admitted.append(
                    _without_launch_settings(each) if isinstance(each, SessionRecord) else each
                )
        return admitted

    def _with_local_terms(self, theirs: Issue) -> Issue:
        """Return the Issue as it was confirmed here, with how far the workers have got."""
        ours = next((each for each in self.issues if each.id == theirs.id), self.issues[-1])
        return attrs.evolve(
            ours,
            **{name: getattr(theirs, name) for name in _ISSUE_PROGRESS},
            held_gate=tuple(each for each in ours.held_gate if each in theirs.held_gate),
            held_passes=min(ours.held_passes, theirs.held_passes),
        )


def _without_launch_settings(session: SessionRecord) -> SessionRecord:
    """Return a worker's Session without what a resume would hand to its agent or allow it."""
    mode = Mode.PLAN if session.mode is Mode.PLAN else Mode.ASK
    return attrs.evolve(session, agent_args=(), options={}, mode=mode, auto=False)
