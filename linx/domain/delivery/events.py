"""What a run of many Tasks tells its screen and its caller: facts, in no particular language."""

from datetime import datetime
from enum import StrEnum
from typing import ClassVar, Literal

import attrs

from linx.domain.delivery.backlog import UNDATED, Summary
from linx.domain.delivery.evidence import Attempt, CheckRun
from linx.domain.delivery.issue import Delivery, PullRequestStatus, Task
from linx.domain.delivery.result import ClusterStatus, RunResult
from linx.domain.errors import FailureClass
from linx.domain.events import Event, SessionEvent
from linx.domain.usage import Usage


class Phase(StrEnum):
    """What a run is doing. An agent is at work in the first five, and is told which."""

    ANALYSIS = "analysis"
    TASK = "task"
    REVIEW = "review"
    FINAL = "final"
    PROBE = "probe"
    SETUP = "setup"
    BASELINE = "baseline"
    CHECKS = "checks"
    MERGE = "merge"
    RECHECK = "recheck"
    GATE = "gate"
    COUNTER_CHECK = "counter_check"
    BISECT = "bisect"
    HOOKS = "hooks"


@attrs.frozen(kw_only=True)
class LoopEvent(Event):
    """An event of a run of Tasks. The run sets `at` as it sends the event."""

    at: datetime = UNDATED


@attrs.frozen(kw_only=True)
class RunStarted(LoopEvent):
    """A run began, with these Tasks. A manual run has no Issue."""

    type: ClassVar[Literal["run.started"]] = "run.started"

    issue_id: str | None
    repo: str
    engine: str
    jobs: int
    resumed: bool
    tasks: tuple[Task, ...]
    summary: Summary
    # What making its plan took. A resumed run has none of that.
    usage: Usage = attrs.field(factory=Usage)


@attrs.frozen(kw_only=True)
class BacklogChanged(LoopEvent):
    """Tasks were added, edited or reopened. `tasks` is all of them."""

    type: ClassVar[Literal["backlog.changed"]] = "backlog.changed"

    tasks: tuple[Task, ...]
    summary: Summary


@attrs.frozen(kw_only=True)
class TaskStarted(LoopEvent):
    """A worker took a Task.

    Workers are numbered from 1. A `claim` of done is verified before any work.
    """

    type: ClassVar[Literal["task.started"]] = "task.started"

    task_id: str
    title: str
    worker: int
    backend: str
    claim: bool
    summary: Summary


@attrs.frozen(kw_only=True)
class PhaseStarted(LoopEvent):
    """A Task, or the run itself, entered a phase.

    `attempt` counts through all strategies, and is 0 outside of an attempt.
    """

    type: ClassVar[Literal["phase.started"]] = "phase.started"

    task_id: str | None
    phase: Phase
    strategy: int = 0
    attempt: int = 0


@attrs.frozen(kw_only=True)
class WorkerEvent(LoopEvent):
    """An event of one of the run's Sessions. Approvals and tokens used arrive this way."""

    type: ClassVar[Literal["worker.event"]] = "worker.event"

    task_id: str | None
    phase: Phase
    session_id: str
    event: SessionEvent


@attrs.frozen(kw_only=True)
class CheckEnded(LoopEvent):
    type: ClassVar[Literal["check.ended"]] = "check.ended"

    task_id: str | None
    phase: Phase
    check: CheckRun


@attrs.frozen(kw_only=True)
class AttemptEnded(LoopEvent):
    type: ClassVar[Literal["attempt.ended"]] = "attempt.ended"

    task_id: str
    attempt: Attempt


@attrs.frozen(kw_only=True)
class TaskParked(LoopEvent):
    """The Task waits for a person, or with `parked` false, waits no longer."""

    type: ClassVar[Literal["task.parked"]] = "task.parked"

    task_id: str | None
    parked: bool


@attrs.frozen(kw_only=True)
class TaskEnded(LoopEvent):
    """A worker is through with a Task.

    A Delivery that is still `open` was interrupted, and the next run takes it up.
    """

    type: ClassVar[Literal["task.ended"]] = "task.ended"

    task_id: str
    delivery: Delivery
    summary: Summary


@attrs.frozen(kw_only=True)
class WaitStarted(LoopEvent):
    """An engine failed, and no worker calls it before `until`.

    Its provider named that time if `stated`.
    """

    type: ClassVar[Literal["wait.started"]] = "wait.started"

    engine: str
    failure_class: FailureClass
    message: str
    until: datetime
    stated: bool
    retry: int
    retries: int


@attrs.frozen(kw_only=True)
class WaitEnded(LoopEvent):
    """The wait for an engine is over, and a probe is next. If that fails, another wait starts."""

    type: ClassVar[Literal["wait.ended"]] = "wait.ended"

    engine: str


@attrs.frozen(kw_only=True)
class PullRequestChanged(LoopEvent):
    """The run's pull request was opened or found, or its state or that of its CI changed.

    With `waiting_until`, the run now waits for CI, until then at the latest.
    """

    type: ClassVar[Literal["pull_request.changed"]] = "pull_request.changed"

    pull_request: PullRequestStatus
    waiting_until: datetime | None = None


class NoticeKind(StrEnum):
    """What a notice is about. The comments say what its `detail` holds."""

    NO_GIT = "no_git"  # nothing: no checkpoints, and one Task at a time
    BASELINE_DIFFERS = "baseline_differs"  # the check that differs in a worktree: one at a time
    SETUP_FAILED = "setup_failed"  # the set-up command and its output: one at a time
    EDIT_HELD = "edit_held"  # what an edit took away; that waits for the next confirmation
    BACKLOG_UNREADABLE = "backlog_unreadable"  # the cause; the run goes on with what it knew
    ANSWER_INVALID = "answer_invalid"  # the cause; it is asked for once more
    ANSWER_VOID = "answer_void"  # the files that changed during an analysis or a review
    REOPENED = "reopened"  # the check of an accepted Task that fails on the final tree
    SHELVED = "shelved"  # the checkpoint that holds the changes of a Task that was not accepted
    QUIET = "quiet"  # the seconds for which an agent has shown no work
    COMMIT_FAILED = "commit_failed"  # the cause; the Task's changes are in the folder
    GATE_DROPPED = "gate_dropped"  # a proposed command that was no use at the start, and why
    GATE_RED = "gate_red"  # a command of the gate that fails on the final files, by no Task's fault
    TESTS_RED = "tests_red"  # tests that were red from before, and still are on the final files
    FLAKY = "flaky"  # a command that both failed and passed on the same files
    IGNORED_DROPPED = "ignored_dropped"  # ignored files that a Task made, gone with its worktree
    LOCKFILE_CHANGED = "lockfile_changed"  # the lockfiles; the user's folder needs an install
    WORKTREE_UNFIT = "worktree_unfit"  # why checks there would not run its code: one at a time
    ENVIRONMENT_REPAIRED = "environment_repaired"  # what a worker had pointed at its worktree
    DOC_EDITED = "doc_edited"  # the docs that changed after they were confirmed
    BRANCH_CHANGED = "branch_changed"  # the run's branch, which is no longer checked out
    BRANCH_MOVED = "branch_moved"  # the commits that an agent made or removed without asking
    EDITS_REMOVED = "edits_removed"  # the user's edits that an agent removed, and their checkpoint
    LARGE_FILE = "large_file"  # untracked files that are too large for a checkpoint
    UNREADABLE = "unreadable"  # files that cannot be read, and so are in no checkpoint
    BUDGET_UNMEASURED = "budget_unmeasured"  # the engine, which reports no tokens
    SET_ASIDE = "set_aside"  # an unfinished run with other docs, or on another branch
    GATE_EDITED = "gate_edited"  # commands of the gate that the repo's settings no longer have
    BACKLOG_RESTORED = "backlog_restored"  # backlog.json, which was deleted and is written again
    SKIPPED = "skipped"  # nothing: a person took the Task out of the run
    NOT_SET_UP = "not_set_up"  # the set-up that failed before the gate or the final checks
    SANDBOX_OFF = "sandbox_off"  # a run that began in the sandbox goes on without it, as asked
    SANDBOX_IN_PLACE = "sandbox_in_place"  # confined workers have no copy of the folder
    SANDBOX_BLOCKED = "sandbox_blocked"  # what the sandbox blocked, with the setting that allows it
    WITHHELD = "withheld"  # the variables that hold a secret, and that checks do not get
    NOT_PUBLISHED = "not_published"  # why the work, which is on the branch, is not on the forge
    NOTHING_TO_PUSH = "nothing_to_push"  # the base branch, which has every commit already
    FORGE_DOWN = "forge_down"  # the cause; it is tried again
    OTHERS_PUSHED = "others_pushed"  # their last commit, which the branch now has
    CI_RED = "ci_red"  # the checks of CI that still fail
    BODY_EDITED = "body_edited"  # the pull request whose report a person changed
    OUTSIDE_COMMENT = "outside_comment"  # the author, who has no write access, and the URL
    APPROVING_COMMENT = "approving_comment"  # the author and the URL of an approval with text
    NOT_NOTIFIED = "not_notified"  # the service that did not take a notification, and why
    OTHERS_WAIT = "others_wait"  # nothing: a Task waits for an answer in the user's own folder
    FALLBACK = "fallback"  # `ENGINE -> FALLBACK`: the second works while the first is at its limit
    FALLBACK_FAILED = "fallback_failed"  # the fallback and its error; the run waits instead
    ENGINE_BACK = "engine_back"  # the engine that is called again after its limit
    COST_UNKNOWN = "cost_unknown"  # the engine that reported no cost under a limit on it


@attrs.frozen(kw_only=True)
class RunNotice(LoopEvent):
    """Something that a person should know of, and that does not end the run."""

    type: ClassVar[Literal["run.notice"]] = "run.notice"

    kind: NoticeKind
    task_id: str | None = None
    detail: str = ""


@attrs.frozen(kw_only=True)
class ClusterChanged(LoopEvent):
    """What this machine sees of the cluster that has the run. A local run has no such event."""

    type: ClassVar[Literal["cluster.changed"]] = "cluster.changed"

    cluster: ClusterStatus


@attrs.frozen(kw_only=True)
class RunEnded(LoopEvent):
    type: ClassVar[Literal["run.ended"]] = "run.ended"

    result: RunResult


# What a run tells its subscribers. A type checker narrows it by `type`.
RunEvent = (
    RunStarted
    | BacklogChanged
    | TaskStarted
    | PhaseStarted
    | WorkerEvent
    | CheckEnded
    | AttemptEnded
    | TaskParked
    | TaskEnded
    | WaitStarted
    | WaitEnded
    | PullRequestChanged
    | ClusterChanged
    | RunNotice
    | RunEnded
)
