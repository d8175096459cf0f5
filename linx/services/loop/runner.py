"""The loop's two kinds of run: a confirmed plan to its proven end, and a few Tasks by hand."""

import contextlib
from functools import partial
from pathlib import PurePath

import attrs

from linx._util.ids import new_id
from linx._util.text import title_of
from linx.domain.delivery.backlog import Backlog, Selection
from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.claims import with_default_checks
from linx.domain.delivery.issue import Issue, TaskStatus
from linx.domain.delivery.result import Ending, RunResult
from linx.domain.errors import BadInput
from linx.domain.loop.docs import Docs
from linx.domain.loop.plan import Plan
from linx.ports.loop_files import LoopFiles
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.driver import Course, RunDriver, prove_all
from linx.services.delivery.ledger import Ledger
from linx.services.delivery.run import Controls
from linx.services.delivery.scheduler import Scheduler
from linx.services.delivery.spec import RunServices, RunSpec
from linx.services.loop.analysis import analyse
from linx.services.loop.backlog_view import BacklogFileView
from linx.services.loop.records import UNDONE, Records, as_written, closed, scope_of
from linx.services.loop.status import StatusWriter


class LoopRunner:
    """The caller holds the repo's lock."""

    def __init__(self, parts: RunServices, controls: Controls, files: LoopFiles) -> None:
        self._parts, self._controls, self._files = parts, controls, files
        self._board = BacklogFileView(files, controls)

    async def confirmed(self, plan: Plan) -> RunResult:
        issue = attrs.evolve(await self._issue(plan), held_passes=plan.policy.max_passes)
        job = RunSpec(
            workspace=plan.repo,
            engine=plan.engine,
            scope=issue.scope,
            policy=plan.policy,
            options=plan.options,
            worktree=plan.worktree,
            background=BriefContext(
                request=plan.request,
                docs=plan.doc_paths,
                constraints=plan.constraints,
                language=plan.options.language,
            ),
            issue_id=issue.id,
            own_folder=self._files.folder,
            log=self._files.log,
        )
        course, resumed = partial(self._to_the_end, plan.docs), issue.id == plan.issue_id
        return await self._run(job, plan.backlog, issue, Selection(), course, resumed)

    async def by_hand(self, job: RunSpec, selection: Selection) -> RunResult:
        async def course(scheduler: Scheduler) -> Ending:
            await scheduler.drain()
            held = all(delivery.accepted for delivery in scheduler.taken.values())
            return Ending.FINISHED if held else Ending.BLOCKED

        records = await Records.of(self._parts.store, job.workspace)
        backlog = selection.applied_to(records.binding(as_written(self._files)))
        if records.issue:
            await self._parts.store.put(attrs.evolve(records.issue, disputed=None))
        return await self._run(job, backlog, None, selection, course, False)

    async def _run(
        self,
        job: RunSpec,
        backlog: Backlog,
        issue: Issue | None,
        selection: Selection,
        course: Course,
        resumed: bool,
    ) -> RunResult:
        parts, controls, board = self._parts, self._controls, self._board
        ledger = Ledger(parts, job, controls, issue, board)
        await ledger.open(backlog)
        board.show(ledger.backlog)
        controls.subscribe(StatusWriter(self._files, job.engine, parts.clock, backlog.summary).hear)

        async def amend(result: RunResult) -> RunResult:
            board.show(ledger.backlog)
            held = board.held_now(ledger.backlog)
            unfinished = (await Records.of(parts.store, job.workspace)).issue
            if unfinished and held is not None:
                disputed = tuple(edit.task_id for edit in held)
                passes = self._still_held(unfinished.held_passes)
                await parts.store.put(
                    attrs.evolve(unfinished, disputed=disputed, held_passes=passes)
                )
            return attrs.evolve(result, held=board.held)

        return await RunDriver(
            crew=AgentRunner(parts, job, controls),
            ledger=ledger,
            selection=selection,
            course=course,
            amend=amend,
            resumed=resumed,
        ).conduct()

    def _still_held(self, passes: int) -> int:
        """None of them if `policy.json` has them all: a later edit is then the user's own."""
        with contextlib.suppress(BadInput):
            if self._files.policy().max_passes >= passes:
                return 0
        return passes

    async def _to_the_end(self, docs: Docs, scheduler: Scheduler) -> Ending:
        """Success is a closing analysis that finds nothing, on files that pass every check."""
        passes = scheduler.crew.job.policy.max_passes
        for _ in range(passes):
            if not await scheduler.prove():
                return Ending.BLOCKED
            if not await self._found_more(docs, scheduler):
                return await prove_all(scheduler)
        return Ending.PASSES_SPENT if passes else await prove_all(scheduler)

    async def _found_more(self, docs: Docs, scheduler: Scheduler) -> bool:
        """The docs are those that were confirmed: a worker may have edited them since."""
        crew, ledger = scheduler.crew, scheduler.ledger
        tree = scheduler.workspace.tree
        analysis, tasks = await analyse(crew, tree, docs, ledger.backlog, None)
        await ledger.refresh()
        merged = ledger.backlog.merged(tasks, drop=False)
        found = [merged[t.id] for t in tasks if merged[t.id].status is not TaskStatus.DONE]
        self._board.add(found)
        await ledger.change(merged.put(*with_default_checks(found, self._files.default_checks())))
        if not found and analysis.remaining:
            # It names only accepted Tasks, and says that they leave work undone.
            for task in tasks:
                if task.id in ledger.deliveries:
                    cause = f"The closing analysis found missing: {'; '.join(analysis.remaining)}"
                    await ledger.reopen(task.id, cause)
        return bool(found or analysis.remaining)

    async def _issue(self, plan: Plan) -> Issue:
        """The one that the plan resumes, or a new one that takes over from any other."""
        store, now = self._parts.store, self._parts.clock.now()
        earlier = (await Records.of(store, plan.repo)).issue
        if earlier and earlier.id == plan.issue_id:
            labels = tuple(label for label in earlier.labels if label != UNDONE)
            return attrs.evolve(earlier, backend=plan.engine, disputed=None, labels=labels)
        if earlier:
            await store.put(closed(earlier, now))
        return Issue(
            id=new_id(),
            created=now,
            title=title_of(plan.request or plan.analysis.project or PurePath(plan.repo).name),
            description=plan.request,
            workspace=plan.repo,
            labels=("loop",),
            scope=scope_of(plan.repo),
            backend=plan.engine,
            docs=plan.doc_paths,
        )
