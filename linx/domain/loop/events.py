"""The events that `linx loop --json` prints before a run, or in place of one."""

from typing import ClassVar, Literal, Self

import attrs

from linx.domain.delivery.backlog import Summary
from linx.domain.delivery.issue import Task
from linx.domain.delivery.policy import Gate
from linx.domain.delivery.result import Status
from linx.domain.delivery.spending import Engine
from linx.domain.events import Event
from linx.domain.loop.handover import Parcel, Pulled
from linx.domain.loop.plan import Analysis, Plan, PlanSource, SetAsideRun
from linx.domain.loop.pull_request import PullRequestPlan


@attrs.frozen(kw_only=True)
class PlanReady(Event):
    """What the sheet shows of a plan. `host` is the program that called linx."""

    type: ClassVar[Literal["plan.ready"]] = "plan.ready"

    repo: str
    docs: tuple[str, ...]
    request: str
    host: str
    engine: str
    model: str | None
    credential: str
    source: PlanSource
    new_project: bool
    protected: bool
    conflict: bool
    analysis: Analysis
    summary: Summary
    tasks: tuple[Task, ...]
    checks: tuple[str, ...]
    ignored_settings: tuple[str, ...]
    docs_by_path: tuple[str, ...]
    branch: str = ""
    start_commit: str = ""
    gate: Gate = attrs.field(factory=Gate)
    gate_held: tuple[str, ...] = ()
    gate_removed: tuple[str, ...] = ()
    set_aside: tuple[SetAsideRun, ...] = ()
    reviewer: Engine | None = None
    fallback: Engine | None = None
    max_cost: float | None = None
    spent: float = 0
    max_task_minutes: float | None = None
    pull_request: PullRequestPlan | None = None
    # With `--on`, what would leave this machine.
    parcel: Parcel | None = None

    @classmethod
    def of(cls, plan: Plan, host: str, parcel: Parcel | None = None) -> Self:
        return cls(
            repo=plan.repo,
            docs=plan.doc_paths,
            request=plan.request,
            host=host,
            engine=plan.engine,
            model=plan.model,
            credential=plan.credential,
            source=plan.source,
            new_project=plan.new_project,
            protected=plan.protected,
            conflict=plan.conflict,
            analysis=plan.analysis,
            summary=plan.backlog.summary,
            tasks=tuple(plan.backlog),
            checks=plan.checks,
            ignored_settings=plan.ignored_settings,
            docs_by_path=tuple(plan.docs.by_path),
            branch=plan.branch,
            start_commit=plan.start_commit,
            gate=plan.gate,
            gate_held=plan.gate_held,
            gate_removed=plan.gate_removed,
            set_aside=plan.set_aside,
            pull_request=plan.pull_request,
            reviewer=plan.reviewer,
            fallback=plan.fallback,
            max_cost=plan.options.max_cost,
            spent=plan.spent,
            max_task_minutes=plan.options.max_task_minutes,
            parcel=parcel,
        )


@attrs.frozen(kw_only=True)
class RunDetached(Event):
    """The run goes on in process `pid`, which writes its lines to the file `log`."""

    type: ClassVar[Literal["run.detached"]] = "run.detached"

    pid: int
    log: str


@attrs.frozen(kw_only=True)
class RunHandedOver(Event):
    """The run is on a cluster, and needs this machine no more."""

    type: ClassVar[Literal["run.handed_over"]] = "run.handed_over"

    run_id: str
    cluster: str


@attrs.frozen(kw_only=True)
class RunPulled(Pulled, Event):
    """What came back from the cluster, after `--on` has followed a run to its end."""

    type: ClassVar[Literal["run.pulled"]] = "run.pulled"

    @classmethod
    def of(cls, pulled: Pulled) -> Self:
        return cls(**attrs.asdict(pulled, recurse=False))


@attrs.frozen(kw_only=True)
class RunStatus(Status, Event):
    """How the loop stands, which `watch` prints when no run is under way."""

    type: ClassVar[Literal["run.status"]] = "run.status"

    @classmethod
    def of(cls, status: Status) -> Self:
        return cls(**attrs.asdict(status, recurse=False))
