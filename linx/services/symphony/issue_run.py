"""One Issue of Symphony's, on its way through the scheduler."""

from collections.abc import Mapping, Sequence

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.claims import tried_again
from linx.domain.delivery.issue import Delivery, Issue, IssueStatus, Task
from linx.domain.delivery.policy import RunOptions, WorktreeSetup
from linx.domain.session import SessionRecord
from linx.ports.pod import LocalStore
from linx.ports.session import SessionOptions
from linx.presentation.symphony import report
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.driver import RunDriver
from linx.services.delivery.ledger import Ledger, deliveries_of, latest_deliveries, stored_tasks
from linx.services.delivery.run import Controls
from linx.services.delivery.spec import RunSpec
from linx.services.symphony.parts import SymphonyParts

# A request waits for the person as the Session's own would. A run takes no "for ever".
_A_LONG_TIME = 7 * 86400


async def backlog_of(store: LocalStore, issue: Issue) -> Backlog:
    tasks = await stored_tasks(store, issue.workspace, issue.scope)
    return Backlog(sorted(tasks.values(), key=lambda task: task.created))


async def keep_copies(parts: SymphonyParts, issue: Issue) -> None:
    store, where = parts.delivery.store, {"workspace": issue.workspace, "scope": issue.scope}
    deliveries = await deliveries_of(store, issue.workspace, issue.scope)
    workers = {attempt.session_id for each in deliveries for attempt in each.attempts}
    for record in (
        await store.get(Issue, issue.id),
        *await store.recent(Task, limit=None, offset=0, **where),
        *deliveries,
        *[await store.get(SessionRecord, id) for id in workers if id],
    ):
        if record is not None:
            parts.keep_copy(record)


@attrs.define
class IssueRun:
    """It is also the run's Board, through which Tasks join while it is at work."""

    issue: Issue
    _parts: SymphonyParts
    _options: SessionOptions
    joined: list[Task] = attrs.field(factory=list)

    def edited(self, known: Backlog, deliveries: Mapping[str, Delivery]) -> Backlog | None:
        new = [task for task in self.joined if task.id not in known]
        self.joined.clear()
        return known.put(*new) if new else None

    def mark(self, task: Task, delivery: Delivery) -> None:
        self._parts.keep_copy(delivery)

    async def carry_out(self, controls: Controls) -> str:
        """Run every Task that is not yet accepted, and return the report."""
        parts, issue, job = self._parts.delivery, self.issue, self._job()
        with parts.hold(issue.workspace):
            self.joined.clear()
            earlier = await latest_deliveries(parts.store, issue.workspace, issue.scope)
            tasks = await backlog_of(parts.store, issue)
            reopened = attrs.evolve(issue, status=IssueStatus.IN_PROGRESS, closed=None)
            ledger = Ledger(parts, job, controls, reopened, self)
            await ledger.open(Backlog(tried_again(task, earlier.get(task.id)) for task in tasks))
            crew = AgentRunner(parts, job, controls)
            result = await RunDriver(crew=crew, ledger=ledger, resumed=bool(earlier)).conduct()
        await keep_copies(self._parts, issue)
        deliveries: Sequence[Delivery] = list(ledger.deliveries.values())
        return report(issue, result, deliveries)

    def _job(self) -> RunSpec:
        issue, options, config = self.issue, self._options, self._parts.config
        present = options.interactive or options.on_approval is not None
        timeout = options.approval_timeout
        return RunSpec(
            workspace=issue.workspace,
            engine=issue.backend,
            scope=issue.scope,
            policy=self._parts.folders.of(issue.workspace).policy(),
            options=RunOptions(
                allow=options.allow,
                deny=options.deny,
                approval_timeout=_A_LONG_TIME if present and timeout is None else timeout,
                jobs=config.jobs,
            ),
            worktree=WorktreeSetup(command=config.setup, copy=config.copy),
            background=BriefContext(request=issue.description),
            issue_id=issue.id,
            chat=issue.chat,
            thread_id=issue.thread_id,
            on_approval=options.on_approval,
            on_question=options.on_question,
        )
