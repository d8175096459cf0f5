"""What `policy.json` and `project.json` say, and the limits of one run."""

import math
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Self

import attrs

from linx._util.json_data import Fields, KeyAliases
from linx.domain.errors import BadInput, FailureClass

MAX_JOBS = 32
NEEDS_A_PERSON = (
    FailureClass.INVALID_REQUEST,
    FailureClass.AUTH,
    FailureClass.BILLING,
    FailureClass.ENVIRONMENT,
)
# For these, a run's fallback engine takes over.
USAGE_LIMITS = (FailureClass.RATE_LIMIT, FailureClass.BILLING)
# A file in a repo never chooses a program or loosens approval.
_IGNORED = (
    "executable",
    "sandbox",
    "dangerouslyBypassSandbox",
    "permissionMode",
    "analysisPermissionMode",
    "approvalMode",
    "analysisApprovalMode",
)
GATE_KEYS = ("gate", "gates", "gateCommand", "gateCommands", "verify", "checks")
_POLICY_KEYS = KeyAliases(
    maxLoopTasks=(),
    maxTaskAttempts=("maxAttempts",),
    maxTaskStrategies=("maxStrategies",),
    maxReanalysisPasses=("maxPasses", "maxAnalysisPasses"),
    stopOnFailure=("stopOnFail",),
    verifyTimeoutSeconds=("verifyTimeout", "checkTimeout", "checkTimeoutSeconds"),
    runtimeRecovery=("recovery",),
)
_RECOVERY_KEYS = KeyAliases(
    enabled=("enable",),
    stallWarningSeconds=("stallWarning",),
    maxIdleSeconds=("maxIdle",),
    healthProbeTimeoutSeconds=("healthProbeTimeout",),
    hardRetryDelaysSeconds=("hardRetryDelays", "hardRetryDelaySeconds"),
    softRetryDelaysSeconds=("softRetryDelays", "softRetryDelaySeconds"),
)
PROJECT_KEYS = KeyAliases(
    requiredDocs=("requiredDoc",),
    constraints=("constraint",),
    defaultEngine=(),
    lastSelectedEngine=(),
    planner=(),
    worktree=("worktrees",),
    gate=GATE_KEYS,
    gateAt=("gatesAt", "gateWhen", "gateOn"),
    reports=("report", "testReports", "junit", "junitXml"),
)
_PLANNER_KEYS = KeyAliases(minTasks=(), maxTasks=())
_WORKTREE_KEYS = KeyAliases(setup=("setupCommand",), copy=("copyFiles",))


@attrs.frozen(kw_only=True)
class RecoveryPolicy:
    """How long to wait for a silent or failing engine, in seconds.

    An agent that shows no work for `max_idle` is stopped; 0 is never.
    """

    enabled: bool = True
    stall_warning: float = 900
    max_idle: float = 2700
    probe_timeout: float = 120
    hard_delays: tuple[float, ...] = (900,) * 5
    soft_delays: tuple[float, ...] = (900,) * 5 + (1800, 1800, 3600, 5400, 7200, 9000, 10800)

    def delays(self, failure_class: FailureClass) -> tuple[float, ...]:
        """Return the wait before each retry of this class of failure."""
        if not self.enabled:
            return ()
        return self.hard_delays if failure_class in NEEDS_A_PERSON else self.soft_delays


@attrs.frozen(kw_only=True)
class Policy:
    """The limits of a repo's runs, from `policy.json`.

    `ignored` names, by engine, the settings that are in the file and do not count.
    """

    max_loop_tasks: int = 4
    max_attempts: int = 2
    max_strategies: int = 4
    max_passes: int = 3
    check_timeout: float = 1800
    recovery: RecoveryPolicy = RecoveryPolicy()
    models: Mapping[str, str] = attrs.field(factory=dict)
    ignored: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict)

    @classmethod
    def read(cls, fields: Fields) -> Self:
        """Read `policy.json`, or raise WrongField."""
        usual, fields = cls(), fields.with_aliases(_POLICY_KEYS)
        fields.refuse((*PROJECT_KEYS.keys, *GATE_KEYS), "Move it to project.json.")
        fields.refuse(set(_RECOVERY_KEYS.keys) - {"enabled"}, "Move it into runtimeRecovery.")
        fields.refuse(["model"], 'Put it under its engine: {"codex": {"model": "…"}}.')
        recovery = fields.child("runtimeRecovery").with_aliases(_RECOVERY_KEYS)
        strategies = fields.count("maxTaskStrategies", usual.max_strategies, least=1)
        engines = _engines(fields)
        return cls(
            max_loop_tasks=fields.count("maxLoopTasks", usual.max_loop_tasks, least=1),
            max_attempts=fields.count("maxTaskAttempts", usual.max_attempts, least=1),
            max_strategies=1 if fields.flag("stopOnFailure", False) else strategies,
            max_passes=fields.count("maxReanalysisPasses", usual.max_passes),
            check_timeout=fields.number("verifyTimeoutSeconds", usual.check_timeout, least=0.001),
            recovery=RecoveryPolicy(
                enabled=recovery.flag("enabled", True),
                **{
                    name: recovery.number(key, getattr(usual.recovery, name))
                    for key, name in _RECOVERY_TIMES.items()
                },
                hard_delays=recovery.numbers("hardRetryDelaysSeconds", usual.recovery.hard_delays),
                soft_delays=recovery.numbers("softRetryDelaysSeconds", usual.recovery.soft_delays),
            ),
            models={name: model for name, e in engines.items() if (model := e.text("model"))},
            ignored={
                name: keys
                for name, engine in engines.items()
                if (keys := tuple(key for key in _IGNORED if engine.value(key)))
            },
        )

    def written(self) -> dict[str, Any]:
        """Return the settings as the file holds them."""
        return {
            "version": 1,
            "maxLoopTasks": self.max_loop_tasks,
            "maxTaskAttempts": self.max_attempts,
            "maxTaskStrategies": self.max_strategies,
            "maxReanalysisPasses": self.max_passes,
            "stopOnFailure": False,
            "verifyTimeoutSeconds": self.check_timeout,
            "runtimeRecovery": {
                "enabled": self.recovery.enabled,
                **{key: getattr(self.recovery, name) for key, name in _RECOVERY_TIMES.items()},
                "hardRetryDelaysSeconds": list(self.recovery.hard_delays),
                "softRetryDelaysSeconds": list(self.recovery.soft_delays),
            },
        }


def _engines(policy: Fields) -> dict[str, Fields]:
    """Return each engine's settings. A backend of the user's own may have any name."""
    own = (key for key, value in policy.data.items() if type(value) is dict)
    names = (*_USUAL_ENGINES, *(key for key in own if key.lower() not in _USUAL_ENGINES))
    return {name: policy.child(name) for name in names}


_USUAL_ENGINES = ("codex", "claude", "gemini", "linx")
_RECOVERY_TIMES = {
    "stallWarningSeconds": "stall_warning",
    "maxIdleSeconds": "max_idle",
    "healthProbeTimeoutSeconds": "probe_timeout",
}


@attrs.frozen(kw_only=True)
class WorktreeSetup:
    """A command that makes a worktree ready, and globs of ignored files to copy into it."""

    command: str = ""
    copy: tuple[str, ...] = ()


class GateTime(StrEnum):
    """When the gate runs, besides before the first Task: for each `task`, or only at the `end`."""

    TASK = "task"
    END = "end"


@attrs.frozen(kw_only=True)
class Gate:
    """The user's own commands, which no Task may break.

    `proposed` ones came from the analysis, as the user named none. `reports` are globs of the
    JUnit XML files that the gate and the checks write.
    """

    commands: tuple[str, ...] = ()
    proposed: bool = False
    at: GateTime = GateTime.TASK
    reports: tuple[str, ...] = ()

    def adding(self, commands: tuple[str, ...]) -> Self:
        """Return the gate with more commands of the user's."""
        return attrs.evolve(self, commands=tuple(dict.fromkeys(self.commands + commands)))

    def or_proposed(self, commands: tuple[str, ...]) -> Self:
        """Return the gate, or if it has no command, one of those that an analysis proposed."""
        if self.commands or not commands:
            return self
        return attrs.evolve(self, commands=tuple(dict.fromkeys(commands)), proposed=True)


@attrs.frozen(kw_only=True)
class Project:
    """The settings in `project.json`. `min_tasks` and `max_tasks` are hints to the analysis."""

    required_docs: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    default_engine: str = ""
    last_selected_engine: str = ""
    min_tasks: int = 3
    max_tasks: int = 8
    worktree: WorktreeSetup = WorktreeSetup()
    gate: Gate = Gate()

    @classmethod
    def read(cls, fields: Fields) -> Self:
        """Read `project.json`, or raise WrongField."""
        usual, fields = cls(), fields.with_aliases(PROJECT_KEYS)
        fields.refuse((*_POLICY_KEYS.keys, "maxAttempts"), "Move it to policy.json.")
        fields.refuse(_PLANNER_KEYS.keys, "Move it into planner.")
        fields.refuse(_WORKTREE_KEYS.keys, "Move it into worktree.")
        fields.refuse(["tasks"], "Move it to backlog.json.")
        fields.refuse(["docs"], "Rename it to requiredDocs.")
        planner = fields.child("planner").with_aliases(_PLANNER_KEYS)
        worktree = fields.child("worktree").with_aliases(_WORKTREE_KEYS)
        for inner in (planner, worktree):
            inner.refuse(("gate", "gateAt", "reports"), "Move it to the top level.")
        return cls(
            required_docs=fields.paths("requiredDocs"),
            constraints=fields.texts("constraints"),
            default_engine=fields.text("defaultEngine"),
            last_selected_engine=fields.text("lastSelectedEngine"),
            min_tasks=planner.count("minTasks", usual.min_tasks),
            max_tasks=planner.count("maxTasks", usual.max_tasks),
            worktree=WorktreeSetup(command=worktree.text("setup"), copy=worktree.paths("copy")),
            gate=Gate(
                commands=fields.commands("gate"),
                at=GateTime(fields.choice("gateAt", tuple(GateTime), GateTime.TASK)),
                reports=_report_globs(fields),
            ),
        )

    @property
    def untouched(self) -> bool:
        """Whether it has only defaults, apart from the docs and the engine that a run saves."""
        return attrs.evolve(self, required_docs=(), last_selected_engine="") == Project()

    def written(self) -> dict[str, Any]:
        """Return the settings as the file holds them."""
        return {
            "requiredDocs": list(self.required_docs),
            "constraints": list(self.constraints),
            "defaultEngine": self.default_engine,
            "lastSelectedEngine": self.last_selected_engine,
            "planner": {"minTasks": self.min_tasks, "maxTasks": self.max_tasks},
            "worktree": {"setup": self.worktree.command, "copy": list(self.worktree.copy)},
            "gate": list(self.gate.commands),
            "gateAt": self.gate.at.value,
            "reports": list(self.gate.reports),
        }


def _report_globs(project: Fields) -> tuple[str, ...]:
    """Return the globs of `reports`. One that could never match, or matches all, is refused."""
    globs = project.paths("reports")
    for place, glob in project.items("reports"):
        for pattern, problem in _BAD_GLOBS.items():
            if glob and re.search(pattern, glob.strip()):
                remedy = 'Name JUnit XML files from the repo\'s root, as in "build/**/*.xml".'
                raise project.error(place, f"({glob[:60]!r}) {problem}", remedy)
    return tuple(dict.fromkeys(glob.removeprefix("./") for glob in globs))


_BAD_GLOBS = {
    r"^[/~]|(^|/)\.\.(/|$)": "leads out of the repo",
    r"[\\{}$]": "has a backslash, braces or a variable, which a glob does not expand",
    r"[^/]\*\*|\*\*[^/]": "has a ** that is not a whole folder name",
    r"^[*./]+$": "matches the whole repo",
    r"(^|/)([^.*/]*|\.|\*\*)$": "names a folder",
}


class BadLimit(BadInput):
    """A limit of a run is out of range. A front-end may word it with its own name for the limit."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{name} {problem}")
        self.name, self.problem = name, problem


def require_above_zero(name: str, value: float | None) -> None:
    """Raise BadLimit unless the value is None or above 0."""
    if value is not None and not value > 0:
        raise BadLimit(name, f"must be above 0, not {value}.")


def _above_zero(_: object, field: "attrs.Attribute[Any]", value: float | None) -> None:
    require_above_zero(field.name, value)


@attrs.frozen(kw_only=True)
class KeptOptions:
    """The options of a run that still hold when it is resumed without them."""

    review_engine: str | None = None
    review_model: str | None = None
    fallback_engine: str | None = None
    max_cost: float | None = None
    max_task_minutes: float | None = None


@attrs.frozen(kw_only=True)
class RunOptions:
    """The caller's choices for one run.

    What is left None comes from `policy.json` or `project.json`, or has no limit.

    `attended` says that someone can answer an Approval through the Run. A request then waits
    120 seconds unless `approval_timeout` says otherwise, as it does when logged in to a Pod. While
    someone can answer remotely, it waits for `wait` under `[notify]` in config.toml.
    """

    model: str | None = None
    executable: str | None = None
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    attended: bool = False
    approval_timeout: float | None = None
    # Nobody will read the plan before it runs, as under `-y`.
    unread: bool = False
    jobs: int = attrs.field(default=1, validator=_above_zero)
    worktree: WorktreeSetup | None = None
    commit: bool = False
    max_minutes: float | None = attrs.field(default=None, validator=_above_zero)
    max_tokens: int | None = attrs.field(default=None, validator=_above_zero)
    max_attempts: int | None = attrs.field(default=None, validator=_above_zero)
    max_strategies: int | None = attrs.field(default=None, validator=_above_zero)
    required_docs: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    # Of mail and notifications, and of the summaries that the engine writes: `zh` or `en`.
    language: str = "en"
    # Commands for the gate, besides those of `project.json` and `verify.yaml`.
    gate: tuple[str, ...] = ()
    # Whether agents, set-up and checks are confined. By default as config.toml says.
    sandbox: bool | None = None
    # Whether Tasks get worktrees with one job too, so that one that waits for an answer holds up
    # no other. By default they do if someone can answer remotely as the run is planned.
    worktrees: bool | None = None
    # The branch to work on, one commit a Task, leaving the user's folder, index and HEAD alone.
    branch: str | None = None
    # Whether the repo's commit hooks run before each commit. By default they do only on a `branch`.
    hooks: bool | None = None
    # Whether to push the branch, open a pull request and follow it. With no `branch`, one is named.
    pull_request: bool = False

    # A run that is resumed keeps each of the next five that is None. To drop one, give "" for a
    # name and `math.inf` for a limit.
    # Who judges each Task, if not the run's engine and model.
    review_engine: str | None = None
    review_model: str | None = None
    # Who takes over while an engine is at its usage limit.
    fallback_engine: str | None = None
    # In US dollars, for a plan's analyses and all its runs together.
    max_cost: float | None = attrs.field(default=None, validator=_above_zero)
    # For one Task's agents and checks, without waits for a person or an engine.
    max_task_minutes: float | None = attrs.field(default=None, validator=_above_zero)

    def __attrs_post_init__(self) -> None:
        if self.jobs > MAX_JOBS:
            raise BadLimit("jobs", f"is at most {MAX_JOBS}, not {self.jobs}.")

    @property
    def kept(self) -> KeptOptions:
        return KeptOptions(**{name: getattr(self, name) for name in attrs.fields_dict(KeptOptions)})

    def keeping(self, earlier: KeptOptions) -> Self:
        """Return the options with unset ones filled in from an earlier run's.

        An empty string or infinity drops the earlier one.
        """
        if self.review_engine not in (None, earlier.review_engine):
            earlier = attrs.evolve(earlier, review_model=None)
        named = {name: each for name, each in attrs.asdict(self.kept).items() if each is not None}
        merged: dict[str, Any] = {
            name: None if value in ("", math.inf) else value
            for name, value in (attrs.asdict(earlier) | named).items()
        }
        return attrs.evolve(self, **merged)

    def applied_to(self, policy: Policy) -> Policy:
        """Return the policy with the limits that these options override."""
        return attrs.evolve(
            policy,
            max_attempts=self.max_attempts or policy.max_attempts,
            max_strategies=self.max_strategies or policy.max_strategies,
        )
