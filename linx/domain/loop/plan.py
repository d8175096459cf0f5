"""What an analysis found, and the plan that a person is asked to confirm, with its gate."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from enum import StrEnum

import attrs

from linx.domain.delivery.backlog import UNDATED, Backlog
from linx.domain.delivery.evidence import CheckOutcome
from linx.domain.delivery.issue import Issue, Task, TaskStatus
from linx.domain.delivery.policy import Gate, Policy, RunOptions, WorktreeSetup
from linx.domain.delivery.result import HeldEdit
from linx.domain.delivery.spending import Engine
from linx.domain.loop.discovery import Docs
from linx.domain.loop.pull_request import PullRequestPlan


@attrs.frozen(kw_only=True)
class Analysis:
    """The engine's reading of the code against the docs, apart from its Tasks.

    `compatibility` is compatible, conflict or uncertain, and `action` is continue_existing,
    confirm_rebuild or start_new. `reading`, `priorities` and `cautions` are about the request.
    """

    project: str = ""
    current_state: str = ""
    implemented: tuple[str, ...] = ()
    remaining: tuple[str, ...] = ()
    next_action: str = ""
    constraints: tuple[str, ...] = ()
    reading: str = ""
    priorities: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    compatibility: str = "compatible"
    action: str = "continue_existing"
    reason: str = ""
    # The repo's usual test and lint commands, for a user who has named no gate.
    gate: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class SavedPlan:
    """An analysis, with a digest of the docs, the request and the tree that it was made from."""

    fingerprint: str
    docs_digest: str = ""
    # The scope that its Tasks were planned for. Empty means the repo's first.
    scope: str = ""
    analysis: Analysis
    # The Tasks that it left out, because an earlier run of the same docs has done them.
    repeated: tuple[str, ...] = ()


class PlanSource(StrEnum):
    ANALYSIS = "analysis"
    SAVED = "saved"
    RESUMED = "resumed"


@attrs.frozen(kw_only=True)
class SetAsideRun:
    """An unfinished run that a plan passes over. Going back to its docs and branch resumes it.

    `unfinished` are the ids of its Tasks that are not done, and `half_done` those that were cut
    off in the user's folder.
    """

    issue_id: str
    docs: tuple[str, ...]
    branch: str
    unfinished: tuple[str, ...]
    half_done: tuple[str, ...]


@attrs.frozen(kw_only=True)
class Plan:
    """All that the sheet shows. These Tasks, limits and commands are the ones that run.

    `policy` has the options applied. `weakened` is what edits took from Tasks that were confirmed
    before: running this plan confirms those edits too.
    """

    repo: str
    doc_paths: tuple[str, ...]
    docs: Docs
    request: str
    engine: str
    model: str | None
    # Who pays, in words.
    credential: str
    source: PlanSource
    analysis: Analysis
    backlog: Backlog
    constraints: tuple[str, ...]
    policy: Policy
    options: RunOptions
    worktree: WorktreeSetup
    gate: Gate = attrs.field(factory=Gate)
    # Why Tasks will run one at a time although more jobs were asked for.
    worktree_problem: str = ""
    weakened: tuple[HeldEdit, ...] = ()
    # The folder does not exist yet, and only running the plan makes it.
    new_project: bool = False
    # Without git there are no checkpoints.
    protected: bool = True
    # The unfinished Issue that a resumed plan goes on with.
    issue_id: str | None = None
    # Goes before the ids of its Tasks in the store. Empty means the repo's current scope.
    scope: str = ""
    # Where the run begins, or for a resumed one, where it began.
    branch: str = ""
    start_commit: str = ""
    # The commands of the gate that `--gate` gave, now or when the run began.
    gate_options: tuple[str, ...] = ()
    # Confirmed commands that the settings now lack: those that the gate keeps, and those it loses.
    gate_held: tuple[str, ...] = ()
    gate_removed: tuple[str, ...] = ()
    set_aside: tuple[SetAsideRun, ...] = ()
    # The docs of a resumed plan changed while its run was going.
    docs_edited: bool = False
    # The Tasks that the analysis named again, although an earlier run has done them.
    repeated: tuple[str, ...] = ()
    # The seconds that a request waits for someone who answers remotely: 0 if nobody can.
    remote_answer_timeout: float = 0
    # Who judges, if not the engine and its model, and who takes over at a usage limit.
    reviewer: Engine | None = None
    fallback: Engine | None = None
    # Who pays for those, in words, by the engine's name.
    payers: Mapping[str, str] = attrs.field(factory=dict)
    # The dollars that already count against `options.max_cost`.
    spent: float = 0
    # The user's folder, if `repo` is a branch's folder that stands in for it.
    project: str = ""
    pull_request: PullRequestPlan | None = None
    # How many commits of the user's HEAD the run's branch lacks.
    commits_left_out: int = 0

    @property
    def digest(self) -> str:
        """A hash that is equal, in any process, for plans that run the same on the same terms."""
        asked = (self.repo, self.docs.digest, self.request, self.constraints, self.issue_id)
        place, tasks = (self.scope, self.branch), ascii([_unstored(t) for t in self.backlog])
        engines = (self.engine, self.model, self.options.kept)
        pull = self.pull_request
        pushed_to = (pull.url, pull.branch, pull.base, pull.closes) if pull else ()
        terms = (*engines, self.policy, self.worktree, self.gate, tasks, *pushed_to)
        # A time is 900 as a default, and 900.0 once it has been read from a file.
        plain = json.loads(json.dumps((asked, place, terms), default=attrs.asdict), parse_int=float)
        return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()

    def confirmed_as(self, issue: Issue) -> Issue:
        """Return the Issue with this plan's terms, which bind the runs that resume it."""
        written_gate = () if self.gate.proposed else self.gate.commands
        return attrs.evolve(
            issue,
            backend=self.engine,
            branch=self.branch,
            start_commit=self.start_commit,
            docs_digest=self.docs.digest,
            docs_left="",
            held_passes=self.policy.max_passes,
            gate=self.gate,
            gate_options=self.gate_options,
            held_gate=tuple(c for c in written_gate if c not in self.gate_options),
            policy=self.policy,
            constraints=self.constraints,
            worktree=self.worktree,
            kept_options=self.options.kept,
        )

    @property
    def conflict(self) -> bool:
        """Whether the engine asks to rebuild the project."""
        resumed = self.source is PlanSource.RESUMED
        return self.analysis.action == "confirm_rebuild" and not (self.new_project or resumed)

    @property
    def ignored_settings(self) -> tuple[str, ...]:
        names = dict.fromkeys((self.engine, *self.payers))
        return tuple(f"{name}.{key}" for name in names for key in self.policy.ignored.get(name, ()))

    @property
    def to_prove(self) -> list[Task]:
        """The Tasks that are not done, or done only on someone's word."""
        return [t for t in self.backlog if t.status is not TaskStatus.DONE or t.claimed]

    @property
    def checks(self) -> tuple[str, ...]:
        """Every command that the run will use as a check."""
        return tuple(dict.fromkeys(check for task in self.backlog for check in task.checks))

    @property
    def untested(self) -> tuple[str, ...]:
        """The ids of the Tasks to prove that have no check."""
        return tuple(task.id for task in self.to_prove if not task.checks)


def _unstored(task: Task) -> Task:
    """Return the Task without what only its stored copy has, as `backlog.json` would give it."""
    return attrs.evolve(
        task, created=UNDATED, modified=UNDATED, issue_id=None, scope="", workspace=""
    )


@attrs.frozen(kw_only=True)
class HeldGate:
    """A run's gate, and how it differs from the one that was confirmed before.

    `options` are the commands that `--gate` gave. Confirmed commands that the settings now lack
    are `held`, and so still in the gate, or else `removed`.
    """

    gate: Gate
    options: tuple[str, ...]
    held: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


def hold_gate(
    asked: Gate,
    options: tuple[str, ...],
    *,
    continued: Issue | None,
    issues: Iterable[Issue],
    unread: bool,
) -> HeldGate:
    """Return the gate for a run, from the one that its settings and `--gate` options ask for.

    The gate of the unfinished Issue that is `continued` binds it, and so do commands that went
    from the settings during a run of any of the repo's `issues`. Only a person who reads the sheet
    can drop one, so an `unread` plan keeps them all. Leaving out `--gate` drops nothing.
    """
    confirmed = [command for issue in issues for command in issue.held_gate]
    earlier = continued.gate if continued else Gate()
    retractable = _retractable_commands(continued, replaced=bool(options)) if continued else set()
    if continued and (unread or not options):
        kept = (command for command in continued.gate_options if command not in retractable)
        options = tuple(dict.fromkeys((*kept, *options)))
    gate = asked.adding(options)
    if continued and (gate.commands or not earlier.proposed):
        confirmed += _in_force(continued)
    missing = tuple(c for c in dict.fromkeys(confirmed) if c not in {*gate.commands, *retractable})
    if unread:
        reports = tuple(dict.fromkeys(gate.reports + earlier.reports))
        gate = attrs.evolve(gate, reports=reports).adding(missing)
    if earlier.proposed:
        gate = gate.or_proposed(earlier.commands)
    held, removed = (missing, ()) if unread else ((), missing)
    return HeldGate(gate=gate, options=options, held=held, removed=removed)


def _in_force(issue: Issue) -> list[str]:
    """Return the commands of an Issue's gate, less proposed ones that were no use at the start."""
    useless = {run.command for run in issue.gate_at_start if run.unexplained}
    return [c for c in issue.gate.commands if not (issue.gate.proposed and c in useless)]


def _retractable_commands(issue: Issue, *, replaced: bool) -> set[str]:
    """Return the gate's commands that may be dropped without a new confirmation.

    They are those that a rule refused, and mistyped `--gate` options once others have `replaced`
    them. No agent can bring about either.
    """
    return {
        run.command
        for run in issue.gate_at_start
        if run.outcome is CheckOutcome.REFUSED
        or (
            replaced
            and run.outcome is CheckOutcome.CANNOT_RUN
            and run.command in issue.gate_options
        )
    }
