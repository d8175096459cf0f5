"""From docs and a request to the plan that a person is asked to confirm."""

import hashlib
from collections.abc import Sequence

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.claims import corrected, tried_again
from linx.domain.delivery.issue import IssueStatus
from linx.domain.delivery.policy import RunOptions
from linx.domain.errors import BadInput, LinxError
from linx.domain.loop.docs import Docs
from linx.domain.loop.plan import Analysis, Plan, PlanSource, SavedPlan
from linx.ports.loop_files import LoopFiles
from linx.ports.tree import WorkingTree
from linx.services.delivery.agent_runner import AgentRunner, NoAnswer
from linx.services.delivery.run import Controls
from linx.services.delivery.spec import RunServices, RunSpec
from linx.services.loop.analysis import analyse
from linx.services.loop.backlog_view import with_statuses
from linx.services.loop.records import UNDONE, Records, as_written, disprove, scope_of
from linx.services.loop.status import StatusWriter


def job_for(
    repo: str,
    files: LoopFiles,
    engine: str,
    options: RunOptions,
    request: str = "",
    docs: Sequence[str] | None = None,
) -> RunSpec:
    """A job on the terms of the repo's files. Without `docs`, they are those of `project.json`."""
    project = files.project()
    paths = (*(project.required_docs if docs is None else docs), *options.required_docs)
    return RunSpec(
        workspace=repo,
        engine=engine,
        scope=scope_of(repo),
        policy=options.applied_to(files.policy()),
        options=options,
        worktree=options.worktree or project.worktree,
        background=BriefContext(
            request=request,
            docs=tuple(dict.fromkeys(paths)),
            constraints=tuple(dict.fromkeys(project.constraints + options.constraints)),
            language=options.language,
        ),
        own_folder=files.folder,
        log=files.log,
    )


@attrs.define(kw_only=True)
class Planner:
    """For a repo that does not exist yet, `folder` and `files` are those of a draft."""

    parts: RunServices
    controls: Controls
    job: RunSpec
    folder: str
    files: LoopFiles
    docs: Docs
    credential: str

    async def plan(self, fresh: bool) -> Plan:
        job, files = self.job, self.files
        records = await Records.of(self.parts.store, job.workspace)
        tree = await self.parts.trees.open(self.folder)
        saved = files.saved_plan()
        if not fresh and self._resumes(records, saved):
            source = PlanSource.RESUMED
        elif not fresh and saved and await self._still_holds(saved, tree):
            source = PlanSource.SAVED
        else:
            source, saved = PlanSource.ANALYSIS, await self._analysed(records, tree)
            records = await Records.of(self.parts.store, job.workspace)
        return await self._plan(source, saved, records)

    async def as_shown(self, digest: str) -> Plan:
        """The plan that was confirmed elsewhere, however the project's files have changed since."""
        records = await Records.of(self.parts.store, self.job.workspace)
        for source in (PlanSource.SAVED, PlanSource.RESUMED):
            plan = await self._plan(source, self.files.saved_plan(), records)
            if plan.digest == digest:
                return plan
        raise BadInput(
            "The docs, Tasks or settings changed after the sheet was shown, so nothing was run. "
            "Run the command again."
        )

    async def _plan(self, source: PlanSource, saved: SavedPlan | None, records: Records) -> Plan:
        job, trees, written = self.job, self.parts.trees, as_written(self.files)
        analysis = saved.analysis if saved else Analysis()
        issue = records.issue if source is PlanSource.RESUMED else None
        # Repeating a command unseen must not confirm what an agent did to its own terms.
        bound, policy = Backlog(), job.policy
        if issue and job.options.unread:
            bound = records.disputed
            policy = attrs.evolve(policy, max_passes=max(policy.max_passes, issue.held_passes))
        backlog = corrected(written, bound, records.deliveries)
        engine, model = job.agent_for(None)
        return Plan(
            repo=job.workspace,
            doc_paths=job.background.docs,
            docs=self.docs,
            request=issue.description if issue else job.background.request,
            engine=engine,
            model=model,
            credential=self.credential,
            source=source,
            analysis=analysis,
            backlog=Backlog(tried_again(t, records.deliveries.get(t.id)) for t in backlog),
            constraints=tuple(dict.fromkeys(job.background.constraints + analysis.constraints)),
            policy=policy,
            options=job.options,
            worktree=job.worktree,
            weakened=records.held(backlog),
            new_project=self.folder != job.workspace,
            protected=self.folder == job.workspace and bool(await trees.repository(self.folder)),
            issue_id=issue.id if issue else None,
        )

    def _resumes(self, records: Records, saved: SavedPlan | None) -> bool:
        """New words, other docs, or docs that were changed to get a run unstuck need a new plan."""
        issue, asked = records.issue, self.job.background
        if issue is None or self.folder != self.job.workspace or not self.files.backlog():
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
        asked = self.job.background
        facts = (self.docs.digest, asked.request, asked.constraints, await tree.snapshot())
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    async def _analysed(self, records: Records, tree: WorkingTree) -> SavedPlan:
        files, job = self.files, self.job
        known = corrected(as_written(files), Backlog(), records.deliveries)
        status = StatusWriter(files, job.engine, self.parts.clock, known.summary)
        self.controls.subscribe(status.hear)
        crew = AgentRunner(self.parts, job, self.controls)
        with status.analysing():
            try:
                analysis, tasks = await analyse(crew, tree, self.docs, known, files.project())
            except NoAnswer as error:
                raise LinxError(
                    f"The analysis by {job.engine} cannot be used: {error}.\n"
                    "The backlog is as it was. Run the command again, or try another engine."
                ) from error
            finally:
                await crew.close()
            # A backlog that was started afresh may use the ids of an earlier one.
            anew = (
                each for id, each in records.deliveries.items() if id in tasks and id not in known
            )
            await disprove(self.parts.store, anew, self.parts.clock.now())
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
        files.update_project(requiredDocs=list(job.background.docs))
        return saved
