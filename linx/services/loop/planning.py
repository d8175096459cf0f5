"""From docs and a request to the plan that a person is asked to confirm."""

import hashlib
from collections.abc import Sequence
from datetime import datetime

import attrs

from linx._util.timestamps import file_stamp
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.claims import UNDONE, Confirmation, corrected, tried_again
from linx.domain.delivery.events import Phase
from linx.domain.delivery.issue import IssueStatus
from linx.domain.delivery.policy import Project, RunOptions
from linx.domain.delivery.work import RunSpec, Step
from linx.domain.errors import BadInput, LinxError
from linx.domain.loop.discovery import Docs
from linx.domain.loop.plan import Analysis, Plan, PlanSource, SavedPlan
from linx.ports.loop_files import LoopFiles
from linx.ports.tree import WorkingTree
from linx.protocols.analysis import analysis_brief, read_analysis
from linx.services.delivery.agent_runner import AgentRunner, NoAnswer
from linx.services.delivery.driver import RunServices, agent_runner
from linx.services.delivery.run import Controls
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.volatile import VolatileFiles
from linx.services.loop.backlog_view import as_written, with_statuses
from linx.services.loop.status import StatusWriter


def run_spec(
    repo: str,
    repo_id: str,
    files: LoopFiles,
    engine: str,
    options: RunOptions,
    request: str = "",
    docs: Sequence[str] | None = None,
) -> RunSpec:
    """Return the terms of a run, from the repo's files and the options.

    Without `docs`, they are those of `project.json`.
    """
    project = files.project()
    paths = (*(project.required_docs if docs is None else docs), *options.required_docs)
    return RunSpec(
        repo_id=repo_id,
        workspace=repo,
        engine=engine,
        scope=repo_id,
        policy=options.applied_to(files.policy()),
        options=options,
        worktree=options.worktree or project.worktree,
        gate=project.gate.adding(options.gate + files.default_checks()),
        background=BriefContext(
            request=request,
            docs=tuple(dict.fromkeys(paths)),
            constraints=tuple(dict.fromkeys(project.constraints + options.constraints)),
            language=options.language,
        ),
        own_folder=files.folder,
    )


@attrs.define(kw_only=True)
class Planner:
    """Makes the plan for a repo: resumed, saved earlier, or from a new analysis.

    For a repo that does not exist yet, `folder` and `files` are those of a draft.
    """

    services: RunServices
    controls: Controls
    spec: RunSpec
    folder: str
    files: LoopFiles
    docs: Docs
    credential: str

    @property
    def _store(self) -> TaskStore:
        return TaskStore(self.services.store, self.spec.workspace, self.spec.scope)

    async def plan(self, fresh: bool) -> Plan:
        """Return the plan to confirm. With `fresh`, analyse even if an earlier one would do."""
        earlier = await self._store.confirmation()
        tree = await self.services.trees.open(self.folder)
        saved = self.files.saved_plan()
        if not fresh and self._resumes(earlier, saved):
            source = PlanSource.RESUMED
        elif not fresh and saved and await self._still_holds(saved, tree):
            source = PlanSource.SAVED
        else:
            source, saved = PlanSource.ANALYSIS, await self._analyse_and_save(earlier, tree)
            earlier = await self._store.confirmation()
        return await self._plan(source, saved, earlier)

    async def as_shown(self, digest: str) -> Plan:
        """Return the plan that was confirmed elsewhere, however the files have changed since."""
        earlier = await self._store.confirmation()
        for source in (PlanSource.SAVED, PlanSource.RESUMED):
            plan = await self._plan(source, self.files.saved_plan(), earlier)
            if plan.digest == digest:
                return plan
        raise BadInput(
            "The docs, Tasks or settings changed after the sheet was shown, so nothing was run. "
            "Run the command again."
        )

    async def _plan(
        self, source: PlanSource, saved: SavedPlan | None, earlier: Confirmation
    ) -> Plan:
        spec, trees, written = self.spec, self.services.trees, as_written(self.files)
        analysis = saved.analysis if saved else Analysis()
        issue = earlier.issue if source is PlanSource.RESUMED else None
        # Repeating a command unseen must not confirm what an agent did to its own terms.
        bound, policy = Backlog(), spec.policy
        if issue and spec.options.unread:
            bound = earlier.disputed
            policy = attrs.evolve(policy, max_passes=max(policy.max_passes, issue.held_passes))
        backlog = corrected(written, bound, earlier.deliveries)
        engine, model = spec.agent_for(None)
        return Plan(
            repo=spec.workspace,
            doc_paths=spec.background.docs,
            docs=self.docs,
            request=issue.description if issue else spec.background.request,
            engine=engine,
            model=model,
            credential=self.credential,
            source=source,
            analysis=analysis,
            backlog=Backlog(tried_again(t, earlier.deliveries.get(t.id)) for t in backlog),
            constraints=tuple(dict.fromkeys(spec.background.constraints + analysis.constraints)),
            policy=policy,
            options=spec.options,
            worktree=spec.worktree,
            gate=spec.gate.or_proposed(analysis.gate),
            weakened=earlier.held(backlog),
            new_project=self.folder != spec.workspace,
            protected=self.folder == spec.workspace and bool(await trees.repository(self.folder)),
            issue_id=issue.id if issue else None,
        )

    def _resumes(self, earlier: Confirmation, saved: SavedPlan | None) -> bool:
        """Return whether the unfinished Issue goes on.

        New words, other docs, or docs that were changed to get a run unstuck need a new plan.
        """
        issue, asked = earlier.issue, self.spec.background
        if issue is None or self.folder != self.spec.workspace or not self.files.backlog():
            return False
        rewritten = saved is not None and saved.docs_digest != self.docs.digest
        stuck = issue.status is IssueStatus.BLOCKED or UNDONE in issue.labels
        return (
            asked.request in ("", issue.description)
            and set(asked.docs) == set(issue.docs)
            and not (rewritten and stuck)
        )

    async def _still_holds(self, saved: SavedPlan, tree: WorkingTree) -> bool:
        lost = saved.analysis.remaining and not self.files.backlog()
        return not lost and saved.fingerprint == await self._fingerprint(tree)

    async def _fingerprint(self, tree: WorkingTree) -> str:
        asked = self.spec.background
        facts = (self.docs.digest, asked.request, asked.constraints, await tree.snapshot())
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    async def _analyse_and_save(self, earlier: Confirmation, tree: WorkingTree) -> SavedPlan:
        files, spec = self.files, self.spec
        known = corrected(as_written(files), Backlog(), earlier.deliveries)
        status = StatusWriter(files, spec.engine, self.services.clock, known.summary)
        self.controls.subscribe(status.on_event)
        agents = agent_runner(self.services, self.controls, spec, log=files.log)
        with status.analysing():
            try:
                analysis, tasks = await analyse(
                    agents,
                    tree,
                    VolatileFiles(
                        await self.services.trees.repository(self.folder), self.services.clock
                    ),
                    self.docs,
                    spec,
                    known,
                    files.project(),
                    self.services.clock.now(),
                )
            except NoAnswer as error:
                raise LinxError(
                    f"The analysis by {spec.engine} cannot be used: {error}.\n"
                    "The backlog is as it was. Run the command again, or try another engine."
                ) from error
            finally:
                await agents.close()
            # A backlog that was started afresh may use the ids of an earlier one.
            anew = (
                each for id, each in earlier.deliveries.items() if id in tasks and id not in known
            )
            await self._store.cancel(anew, self.services.clock.now())
            files.write_tasks(
                lambda written: with_statuses(written, known).merged(tasks),
                project=analysis.project,
            )
            status.counted(files.backlog().summary)
        saved = SavedPlan(
            fingerprint=await self._fingerprint(tree),
            docs_digest=self.docs.digest,
            analysis=analysis,
        )
        files.save_plan(saved)
        files.update_project(requiredDocs=list(spec.background.docs))
        return saved


async def analyse(
    agents: AgentRunner,
    tree: WorkingTree,
    volatile: VolatileFiles,
    docs: Docs,
    spec: RunSpec,
    backlog: Backlog,
    project: Project | None,
    now: datetime,
) -> tuple[Analysis, Backlog]:
    """Ask the engine what is left to build, and return its answer and its Tasks.

    Without a `project` to size them by, it is the closing analysis. An answer that is void is
    asked for once more, and then is NoAnswer.
    """
    phase = Phase.ANALYSIS if project else Phase.FINAL
    brief = analysis_brief(docs, spec.background, backlog, project, spec.gate)
    log = f"{file_stamp(now)}-analysis"
    for _ in range(2):
        step = agents.announce(Step(phase=phase, folder=tree.path, log=log))
        before = await tree.snapshot()
        answer = await agents.ask(step, brief, read_analysis)
        if not (changed := await agents.changed_files(step, tree, before, volatile)):
            return answer
    raise NoAnswer(f"files changed while it ran: {changed}")
