"""What a run is given: the parts that it works with, and the terms of this one job."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager

import attrs

from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.events import Phase
from linx.domain.delivery.issue import SYMPHONY_CHAT, Task
from linx.domain.delivery.policy import Policy, RunOptions, WorktreeSetup
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.ports.commands import CommandRunner
from linx.ports.pod import LocalStore
from linx.ports.session import ApprovalCallback, QuestionCallback
from linx.ports.tree import Trees
from linx.services.approval.approvals import Approvals
from linx.services.delivery.alerts import Alerts
from linx.services.session.sessions import Sessions


@attrs.frozen(kw_only=True)
class RunServices:
    """`shell` runs the checks, and `search_path` is the PATH that linx was started with."""

    sessions: Sessions
    approvals: Approvals
    store: LocalStore
    trees: Trees
    runner: CommandRunner
    alerts: Alerts
    secrets: Secrets
    clock: Clock
    shell: str
    search_path: str
    # The names of the environment variables that hold a known secret.
    withheld: Callable[[], Iterable[str]]
    # Whether a request could be answered through a Solid Pod.
    logged_in: Callable[[], bool]
    # Ends the agents and checks that a linx which was killed has left running.
    end_orphans: Callable[[], Awaitable[None]]
    # Makes the caller a workspace's one run, the loop's or Symphony's, or raises LinxError.
    hold: Callable[[str], AbstractContextManager[None]]


@attrs.frozen(kw_only=True)
class RunSpec:
    """`policy` has the options applied. `scope` goes before its Tasks' ids in the store."""

    workspace: str
    engine: str
    scope: str
    policy: Policy = attrs.field(factory=Policy)
    options: RunOptions = attrs.field(factory=RunOptions)
    worktree: WorktreeSetup = attrs.field(factory=WorktreeSetup)
    background: BriefContext = attrs.field(factory=BriefContext)
    issue_id: str | None = None
    chat: str = SYMPHONY_CHAT
    thread_id: str | None = None
    # A folder for the run's own files, and what keeps texts by name in its `runs/`.
    own_folder: str = ""
    log: Callable[[str, Mapping[str, str]], None] | None = None
    on_approval: ApprovalCallback | None = None
    on_question: QuestionCallback | None = None

    def agent_for(self, task: Task | None) -> tuple[str, str | None]:
        """The engine and the model. A model that was chosen for one engine is not another's."""
        engine = (task and task.backend) or self.engine
        chosen = self.options.model if engine == self.engine else None
        return engine, (task and task.model) or chosen or self.policy.models.get(engine)


@attrs.frozen(kw_only=True)
class Step:
    """One thing that a run does: in which phase and folder, for which Task, and logged where."""

    phase: Phase
    folder: str
    task: Task | None = None
    log: str = ""

    @property
    def task_id(self) -> str | None:
        return self.task.id if self.task else None
