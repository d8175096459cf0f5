"""Plain data that describes work: the terms of a run, one step of it, an order and its result.

Nothing here holds a callback or an open resource, so each can be sent through JSON to wherever
the work is done.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime

import attrs

from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.events import Phase
from linx.domain.delivery.evidence import Attempt, Breakage, CheckRun, Strength
from linx.domain.delivery.issue import SYMPHONY_CHAT, Task
from linx.domain.delivery.policy import Gate, Policy, RunOptions, WorktreeSetup
from linx.domain.delivery.result import Limit
from linx.domain.delivery.spending import Engine
from linx.domain.delivery.tree import Snapshot, TaskFiles
from linx.domain.delivery.weakening import Suspect


@attrs.frozen(kw_only=True)
class RunSpec:
    """The terms of one run: where it works, with which engine, and within which limits."""

    # Names the repo wherever it is. `workspace` is its path on this machine.
    repo_id: str
    workspace: str
    engine: str
    # Goes before the ids of its Tasks in the store.
    scope: str
    # With the options already applied.
    policy: Policy = attrs.field(factory=Policy)
    options: RunOptions = attrs.field(factory=RunOptions)
    worktree: WorktreeSetup = attrs.field(factory=WorktreeSetup)
    gate: Gate = attrs.field(factory=Gate)
    background: BriefContext = attrs.field(factory=BriefContext)
    issue_id: str | None = None
    chat: str = SYMPHONY_CHAT
    thread_id: str | None = None
    # The folder for the run's own files, such as `.helloloop/`. Symphony has none.
    own_folder: str = ""
    # The user's folder, if `workspace` is a branch's folder that stands in for it.
    project: str = ""
    # Names the calls that count against `options.max_cost`, if those are not all of the scope.
    budget_id: str = ""
    # Whether `workspace` is a bare checkout on a cluster's worker, with nothing installed in it.
    on_cluster: bool = False

    @property
    def wants_worktrees(self) -> bool:
        """Whether Tasks get worktrees where they can: to run side by side, confined, or parked.

        So they do on a branch, on a cluster, and for commit hooks.
        """
        options = self.options
        asked = options.sandbox or options.worktrees or options.branch or options.hooks
        return options.jobs > 1 or self.on_cluster or bool(asked)

    def with_visible_docs(self, outside_docs: tuple[str, ...], text: str = "") -> "RunSpec":
        """Return a copy whose sandbox shows these outside docs, and whose briefs have this text."""
        background = attrs.evolve(self.background, outside_docs=outside_docs, docs_text=text)
        return attrs.evolve(self, background=background)

    def agent_for(self, task: Task | None) -> tuple[str, str | None]:
        """Return the engine and the model for a Task, or for the run itself.

        A model that was chosen for one engine is not used with another.
        """
        engine = (task and task.backend) or self.engine
        chosen = self.options.model if engine == self.engine else None
        return engine, (task and task.model) or chosen or self.policy.models.get(engine)

    def reviewer_for(self, task: Task | None) -> Engine:
        """Return who judges a Task. Unless the user named another, that is its own engine."""
        own, options = Engine(*self.agent_for(task)), self.options
        name = options.review_engine or own.name
        usual = own.model if name == own.name else self.policy.models.get(name)
        return Engine(name, options.review_model or usual)

    @property
    def fallback(self) -> Engine | None:
        name = self.options.fallback_engine
        return Engine(name, self.policy.models.get(name)) if name else None

    @property
    def engines(self) -> tuple[Engine, ...]:
        """Every engine that the run names."""
        named = (Engine(*self.agent_for(None)), self.reviewer_for(None), self.fallback)
        return tuple(dict.fromkeys(filter(None, named)))

    def engines_for(self, step: "StepContext") -> tuple[Engine, ...]:
        """Return the engine that a step is for, and then the fallback if that may take it over."""
        own, fallback = Engine(*self.agent_for(step.task)), self.fallback
        wanted = self.reviewer_for(step.task) if step.phase is Phase.REVIEW else own
        if fallback is None or fallback.name == wanted.name:
            return (wanted,)
        # The first analysis comes before the sheet, on which a person agrees to the fallback.
        unconfirmed = step.phase is Phase.ANALYSIS and not self.options.unread
        # Whoever names another engine for the review wants no author to stand in for it.
        judges_itself = wanted.name != own.name and fallback.name in step.authors
        return (wanted,) if unconfirmed or judges_itself else (wanted, fallback)


def limit_id(engines: Iterable[Engine]) -> str:
    """Return the id of the Limit that holds up these engines: each with its model.

    Choosing another model is the usual way round a limit, so that run is not held back.
    """
    return " + ".join(" ".join(filter(None, (each.name, each.model))) for each in engines)


def next_engine(
    engines: Iterable[Engine], limits: Mapping[str, Limit], now: datetime
) -> Engine | None:
    """Return the first engine that is at no limit now, or None if there is nothing but to wait."""
    free = (e for e in engines if not (limit := limits.get(limit_id([e]))) or limit.until <= now)
    return next(free, None)


@attrs.frozen(kw_only=True)
class StepContext:
    """One thing that a run does: in which phase and folder, for which Task, and logged where."""

    phase: Phase
    folder: str
    task: Task | None = None
    log: str = ""
    # In the sandbox, its commands cannot change the folder.
    read_only: bool = False
    delivery_id: str | None = None
    # As in its WorkOrder.
    authors: tuple[str, ...] = ()
    seconds_left: float | None = None

    @property
    def task_id(self) -> str | None:
        return self.task.id if self.task else None


@attrs.frozen(kw_only=True)
class WorkOrder:
    """Everything that an executor is told in order to make, or to judge, one attempt at a Task."""

    spec: RunSpec
    # With the criteria and checks that its Delivery is held to.
    task: Task
    # The files before the Task, and as they are now.
    base: Snapshot
    files: Snapshot
    attempt: Attempt
    earlier_attempts: tuple[Attempt, ...] = ()
    # The Task's checks before any work, and the output of those that failed.
    baseline: tuple[CheckRun, ...] = ()
    first_failures: str = ""
    # The commands of the gate that run for each Task, as they ended before the first.
    gate: tuple[CheckRun, ...] = ()
    # What the Task broke after it was accepted, and how strong its evidence was then.
    broke: tuple[Breakage, ...] = ()
    earlier_strength: Strength = Strength.UNKNOWN
    # What the worker is told of the Task's last Delivery.
    handover: str = ""
    # Names the ignored files that were there before the work.
    ignored_before: str | None = None
    # The checks of every Task: loosening another's is no better than loosening one's own.
    guarded_checks: tuple[str, ...] = ()
    # Doubtful changes that failed work left in the folder, for the review to judge.
    suspects: tuple[Suspect, ...] = ()
    # Ignored check settings that were written after this time are shown to the review.
    since: datetime
    # Whether the files already hold part of this attempt.
    interrupted: bool = False
    # The folder of the run's logs that belongs to this Delivery.
    log: str = ""
    delivery_id: str | None = None
    # The engines that have worked on the Task, by name.
    authors: tuple[str, ...] = ()
    # Of `options.max_task_minutes`.
    seconds_left: float | None = None

    @property
    def task_files(self) -> TaskFiles:
        return TaskFiles(self.base, self.files)

    @property
    def gate_commands(self) -> tuple[str, ...]:
        return tuple(run.command for run in self.gate)

    def step(self, phase: Phase, folder: str) -> StepContext:
        """Return a step of this attempt."""
        name = f"strategy-{self.attempt.strategy:02}-attempt-{self.attempt.number:02}"
        return StepContext(
            phase=phase,
            folder=folder,
            task=self.task,
            log=f"{self.log}/{name}",
            delivery_id=self.delivery_id,
            authors=self.authors,
            seconds_left=self.seconds_left,
        )


@attrs.frozen(kw_only=True)
class WorkResult:
    """What an executor gives back: the files as it left them, and the evidence.

    `base` is the order's, with whatever changed meanwhile and is not the Task's work.
    """

    base: Snapshot
    files: Snapshot
    attempt: Attempt
    baseline: tuple[CheckRun, ...] = ()
    ignored_before: str | None = None
    # Ignored files that the work made, and that are not delivered.
    ignored: tuple[str, ...] = ()
