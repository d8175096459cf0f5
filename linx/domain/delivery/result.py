"""How a run ended, how a repo's loop stands, and the alerts that tell someone who is away."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import ClassVar

import attrs

from linx.domain.delivery.backlog import Obstacle, Summary
from linx.domain.delivery.evidence import Strength
from linx.domain.delivery.issue import PullRequestStatus, Task
from linx.domain.delivery.spending import Spending
from linx.domain.errors import AgentFailure, FailureClass, LinxError
from linx.domain.events import Refusal
from linx.domain.record import Record
from linx.domain.usage import Usage


class Ending(StrEnum):
    """Why a run ended.

    With `passes_spent`, the last closing analysis still found work, or gave no usable answer.
    With `gate_red`, every Task is accepted and a command of the gate still fails.
    With `branch_changed`, another branch was checked out, and nothing was written there.
    With `not_published`, accepted work is on the branch and could not go to the forge.
    With `ci_red` or `ci_pending`, all is accepted and pushed, and CI fails or has not ended.
    With `cost_unknown`, a run with a limit on its cost met an engine that reports none.
    """

    FINISHED = "finished"
    BLOCKED = "blocked"
    PASSES_SPENT = "passes_spent"
    OUT_OF_RECOVERY = "out_of_recovery"
    OUT_OF_TIME = "out_of_time"
    OUT_OF_TOKENS = "out_of_tokens"
    STOPPED = "stopped"
    GATE_RED = "gate_red"
    BRANCH_CHANGED = "branch_changed"
    NOT_PUBLISHED = "not_published"
    CI_RED = "ci_red"
    CI_PENDING = "ci_pending"
    OUT_OF_MONEY = "out_of_money"
    COST_UNKNOWN = "cost_unknown"


@attrs.frozen(kw_only=True)
class HeldEdit:
    """What an edit took from a confirmed Task. It applies until a new plan is confirmed."""

    task_id: str
    removed: bool = False
    criteria: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()


@attrs.frozen
class AttentionItem:
    """One problem or warning about a run, for the user to review.

    `kind` is the value of a NoticeKind or of a AttentionKind, which say what `detail` holds.
    """

    kind: str = attrs.field(converter=str)
    task_id: str | None = None
    detail: str = ""


@attrs.frozen(kw_only=True)
class RunResult:
    """How a run ended, and what it achieved and used.

    `accepted` is the ids that this run accepted, `strengths` how good the evidence for each is, and
    `untested` those with no check. `attention` also covers the earlier runs of the same night.
    So does `spending`, with their analyses. `usage` has the first analysis unless it was resumed.
    """

    ending: Ending
    issue_id: str | None = None
    summary: Summary = attrs.field(factory=Summary)
    accepted: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    held: tuple[HeldEdit, ...] = ()
    usage: Usage = Usage()
    seconds: float = 0
    # What the engine last said, when recovery ran out or the closing analysis was unusable.
    error: str = ""
    failure_class: FailureClass | None = None
    strengths: Mapping[str, Strength] = attrs.field(factory=dict, hash=False)
    attention: tuple[AttentionItem, ...] = ()
    pull_request: PullRequestStatus | None = None
    spending: Spending = attrs.field(factory=Spending)

    @property
    def ok(self) -> bool:
        return self.ending is Ending.FINISHED


class RunState(StrEnum):
    IDLE = "idle"
    RUNNING = "running"
    WAITING_FOR_APPROVAL = "waiting_for_approval"
    WAITING_FOR_RESET = "waiting_for_reset"
    WAITING_FOR_CI = "waiting_for_ci"
    INTERRUPTED = "interrupted"
    STOPPED = "stopped"
    BLOCKED = "blocked"
    FINISHED = "finished"
    WAITING_FOR_WORKER = "waiting_for_worker"


class ClusterState(StrEnum):
    """How a cluster stands with a run that it was handed.

    With `waiting`, no worker has the run, though the server has seen some in the last minute.
    With `lead_silent`, the worker that has it sends no heartbeats.
    With `unreachable`, this machine cannot use the server or the git remote.
    With `lost`, the run has not ended, and the server no longer has it.
    """

    HANDED_OVER = "handed_over"
    WORKING = "working"
    WAITING = "waiting"
    NO_WORKER = "no_worker"
    LEAD_SILENT = "lead_silent"
    UNREACHABLE = "unreachable"
    LOST = "lost"
    ENDED = "ended"


@attrs.frozen(kw_only=True)
class ClusterStatus:
    """Where a run on a cluster is. `lead` is the worker that drives it.

    `workers` are listed while it is `working`, and may have one that left in the last minute.
    `detail` says why the cluster is out of reach, or why the last worker gave the run up.
    """

    name: str
    run_id: str
    state: ClusterState
    lead: str = ""
    workers: tuple[str, ...] = ()
    detail: str = ""

    @property
    def lacks_worker(self) -> bool:
        without_lead = (ClusterState.WAITING, ClusterState.NO_WORKER, ClusterState.LEAD_SILENT)
        return self.state in without_lead

    @property
    def has_problem(self) -> bool:
        return self.lacks_worker or self.state in (ClusterState.UNREACHABLE, ClusterState.LOST)


@attrs.frozen(kw_only=True)
class Limit(Record):
    """A provider's limit, which makes an engine unusable before `until`. It is never synced."""

    kind: ClassVar[str] = "limit"

    failure_class: FailureClass
    message: str
    until: datetime


@attrs.frozen(kw_only=True)
class Holder:
    """The process that has a repo's run lock."""

    pid: int
    since: datetime


@attrs.frozen(kw_only=True)
class Status:
    """How a repo's loop stands. `unverified` is the ids that are marked done without proof."""

    state: RunState
    summary: Summary
    repo: str
    engine: str = ""
    holder: Holder | None = None
    running: tuple[str, ...] = ()
    next: Task | None = None
    obstacles: tuple[Obstacle, ...] = ()
    unverified: tuple[str, ...] = ()
    held: tuple[HeldEdit, ...] = ()
    waiting_until: datetime | None = None
    stage: str = "idle"
    message: str = ""
    updated_at: datetime | None = None
    # If `repo` is a branch's folder, that branch and the user's own folder.
    branch: str = ""
    project: str = ""
    attention: tuple[AttentionItem, ...] = ()
    pull_request: PullRequestStatus | None = None
    # From when a run is handed to a cluster until it has ended and is pulled.
    cluster: ClusterStatus | None = None


@attrs.frozen(kw_only=True)
class Preview:
    """The Task that a manual run would take and its brief, or why there is none."""

    task: Task | None
    brief: str = ""
    obstacles: tuple[Obstacle, ...] = ()
    summary: Summary


@attrs.frozen(kw_only=True)
class Reversal:
    """What an undo or a redo did.

    `paths` were changed, and the ref `checkpoint` holds the files as they were just before.
    """

    task_id: str
    title: str
    undone: bool
    paths: tuple[str, ...]
    checkpoint: str
    # The Task's own commit, which stays on the branch.
    commit: str | None
    # On a run's own branch, the commit that this reversal is.
    new_commit: str | None = None


class NoRun(LinxError):
    def __init__(self, repo: str) -> None:
        super().__init__(f"No run is under way in {repo}. Start one with `linx loop`.")


_WHY_STOPPED = {
    Ending.OUT_OF_MONEY: "The budget is spent. Run the command with a higher --max-cost to go on.",
    Ending.COST_UNKNOWN: "An engine reports no cost. Name another, or pass `--max-cost none`.",
}


class Stopped(LinxError):
    """A person or a limit stopped the run. `ending` says which."""

    def __init__(self, ending: Ending = Ending.STOPPED) -> None:
        self.ending = ending
        usual = "The run was stopped. Run the same command again to go on."
        super().__init__(_WHY_STOPPED.get(ending, usual))


class RecoveryExhausted(LinxError):
    """An engine still failed after the last retry that the policy allows."""

    def __init__(self, engine: str, failure: AgentFailure, retries: int) -> None:
        self.engine, self.failure, self.retries = engine, failure, retries
        tried = f" after {retries} retries" if retries else ""
        super().__init__(
            f"Gave up on {engine}{tried} ({failure.failure_class}): {failure}\n"
            "Run the same command again once it works."
        )


@attrs.frozen(kw_only=True)
class Mail:
    subject: str
    body: str


@attrs.frozen(kw_only=True)
class GaveUpAlert:
    """Recovery is spent, and the run has stopped."""

    topic: ClassVar[str] = "gaveUp"

    repo: str
    run_dir: str
    engine: str
    phase: str
    task: str | None
    failure_class: str
    retries: int
    message: str
    log_tail: str = ""
    run_id: str = ""
    branch: str = ""
    on_cluster: bool = False


@attrs.frozen(kw_only=True)
class ApprovalAlert:
    """A request or a question waits for a person."""

    topic: ClassVar[str] = "approval"

    repo: str
    task: str | None
    request: str
    expires: datetime | None = None
    request_id: str = ""
    is_question: bool = False
    branch: str = ""


@attrs.frozen(kw_only=True)
class RunEndedAlert:
    topic: ClassVar[str] = "ended"

    repo: str
    state: str
    done: int
    total: int
    message: str = ""
    attention: tuple[AttentionItem, ...] = ()
    run_id: str = ""
    pull_request: PullRequestStatus | None = None
    branch: str = ""
    on_cluster: bool = False


Alert = GaveUpAlert | ApprovalAlert | RunEndedAlert
TOPICS = (GaveUpAlert.topic, ApprovalAlert.topic, RunEndedAlert.topic)
