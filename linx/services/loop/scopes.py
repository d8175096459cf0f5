"""Which earlier run a plan belongs to, and what it takes over from that run.

That is its Tasks, for which `backlog.json` is turned from one scope to another, and the gate and
settings that it was confirmed with.
"""

from collections.abc import Iterable

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.claims import ConfirmedBacklog, same_task
from linx.domain.delivery.issue import Issue, IssueStatus, Task, TaskStatus
from linx.domain.delivery.policy import Policy, Project, WorktreeSetup
from linx.domain.delivery.tree import Head, TreeError
from linx.domain.delivery.work import RunSpec
from linx.domain.errors import BadInput
from linx.domain.loop.plan import HeldGate, SavedPlan, hold_gate
from linx.ports.clock import Clock
from linx.ports.loop_files import LoopFiles
from linx.ports.tree import WorkingTree
from linx.services.delivery.task_store import TaskStore
from linx.services.loop.views import as_written, with_statuses


@attrs.define
class LoopScopes:
    """The runs of one repo's loop, each in a scope of its own. The caller holds the repo's lock.

    `current` is the store of the scope that `backlog.json` shows.
    """

    current: TaskStore
    _files: LoopFiles
    _clock: Clock

    async def runs_on(self, head: Head) -> list[Issue]:
        """Return the runs of a branch, the last to be used first."""
        latest = {issue.scope: issue for issue in await self.current.across_scopes(Issue)}
        found = (
            self._with_docs_digest(issue)
            for issue in latest.values()
            if issue.status is not IssueStatus.CLOSED and _is_on(issue, head)
        )
        return sorted(found, key=lambda issue: issue.modified, reverse=True)

    async def docs_to_recall(self, head: Head) -> tuple[str, ...]:
        """Return the docs of the branch's unfinished run, if `project.json` has lost them.

        It has if it names none, or those of the last run, which was on another branch.
        """
        last, shown = next(iter(await self.runs_on(head)), None), await self.current.latest_issue()
        saved = self._files.project().required_docs
        lost = not saved or (shown is not None and not _is_on(shown, head) and saved == shown.docs)
        return last.docs if lost and last and last.unfinished else ()

    async def require_branch(self, head: Head) -> None:
        """Raise BadInput if the current scope's run is unfinished, and of another branch."""
        if (issue := await self.current.unfinished_issue()) and not _is_on(issue, head):
            there = issue.branch or f"the detached HEAD that began at {issue.start_commit[:10]}"
            raise BadInput(
                f"The backlog is that of an unfinished run on {there}, so no Task was run here. "
                "Go back there, or make a plan for this branch with `linx loop`."
            )

    async def backlog_of(self, scope: str, *, replacing: Issue | None = None) -> Backlog:
        """Return the Tasks that `backlog.json` has, or would have, as the view of a scope.

        Another scope than the current one gets its stored Tasks, and those that people added.
        With `replacing`, a run whose docs were rewritten, those include the ones that it had.
        """
        here = await self.current.confirmed_backlog()
        if scope == self.current.scope:
            return here.restored(self._files.backlog())
        tasks = (await self.current.in_scope(scope).confirmed_backlog()).recorded
        leaving = replacing is not None and replacing.scope == self.current.scope
        for task in self._manually_added_tasks(here, all_of_them=leaving):
            if not (task.id in tasks and same_task(task, tasks[task.id])):
                tasks = tasks.put(attrs.evolve(task, id=free_id(task.id, tasks)))
        return tasks

    async def switch_scope(self, scope: str, tasks: Backlog, *, project: str = "") -> None:
        """Make a scope the current one, and write these Tasks as its backlog."""
        if scope != self.current.scope:
            await self._save_backlog_only_fields(tasks)
            self.current = self.current.in_scope(scope)
            await self.current.make_current(self._clock.now())
            # Or a Task would inherit the unknown keys of its namesake from another night.
            self._files.write_tasks(lambda written: Backlog(_also_in(written, tasks)))
        self._files.write_tasks(lambda written: tasks, project=project)

    async def done_before(self, run: Issue, planned: Iterable[Task], tree: WorkingTree) -> set[str]:
        """Return the ids of the planned Tasks that a run has done, in files not changed since."""
        store = self.current.in_scope(run.scope)
        stored, deliveries = await store.tasks(), await store.latest_deliveries()
        accepted = [each for each in deliveries.values() if each.accepted]
        again = [
            deliveries[task.id]
            for task in planned
            if task.id in stored and same_task(task, stored[task.id])
            if task.id in deliveries and deliveries[task.id].proves(task)
        ]
        last = max(accepted, key=lambda each: each.ended, default=None)
        if not (again and last and last.result):
            return set()
        try:
            since = set(await tree.changed_paths(last.result, await tree.snapshot()))
            return {
                each.task_id
                for each in again
                if each.base and each.result
                if since.isdisjoint(await tree.changed_paths(each.base, each.result))
            }
        except TreeError:
            # These are not the files that the run worked on, as in a new clone at the same path.
            return set()

    def _manually_added_tasks(
        self, here: ConfirmedBacklog, *, all_of_them: bool = False
    ) -> list[Task]:
        """Return the Tasks that people want done, and that no unfinished run has a claim on.

        Their dependencies on Tasks that are done, and so stay behind, are dropped.
        """
        raw = here.restored(self._files.backlog())
        known = here.effective_tasks(as_written(self._files))
        done = {t.id for t in known if t.status is TaskStatus.DONE and not t.claimed}
        staying = set() if all_of_them else {task.id for task in here.confirmed}
        wanted = [
            task
            for task in with_statuses(raw, known)
            if task.id not in done and task.id not in staying
            # A person has asked more of a finished run's Task, or has reopened it.
            if not task.planned or (here.issue is None and _was_accepted(task, here))
        ]
        # What waits for a Task that is set aside is set aside with it.
        waiting = staying - done
        while stuck := {task.id for task in wanted if not waiting.isdisjoint(task.depends_on)}:
            wanted, waiting = [task for task in wanted if task.id not in stuck], stuck
        left = {task.id for task in known} - {task.id for task in wanted}
        return [
            attrs.evolve(task, depends_on=tuple(id for id in task.depends_on if id not in left))
            for task in wanted
        ]

    async def _save_backlog_only_fields(self, moving: Backlog) -> None:
        """Store what only `backlog.json` knows of the unfinished run."""
        here, now = await self.current.confirmed_backlog(), self._clock.now()
        if here.issue is None:
            return
        tasks = here.effective_tasks(as_written(self._files))
        moved = {task.id for task in _also_in(tasks, moving) if not task.planned}
        moved |= {task.id for task in self._manually_added_tasks(here)}
        staying = [
            attrs.evolve(
                task,
                created=here.confirmed[task.id].created if task.id in here.confirmed else now,
                modified=now,
                depends_on=tuple(id for id in task.depends_on if id not in moved),
                issue_id=here.issue.id,
                scope=self.current.scope,
                workspace=self.current.workspace,
            )
            for task in tasks
            if task.id not in moved
        ]
        ids = tuple(task.id for task in staying)
        issue = attrs.evolve(self._with_docs_digest(here.issue), task_ids=ids, modified=now)
        await self.current.put(issue, *staying)

    def _with_docs_digest(self, issue: Issue) -> Issue:
        """Return the Issue with the digest of its docs, which older ones have only in plan.json."""
        saved = None if issue.docs_digest else self._files.saved_plan()
        if saved is None or saved.scope:
            return issue
        return attrs.evolve(issue, docs_digest=saved.docs_digest)


def saved_for(files: LoopFiles, scope: str, repo_id: str) -> SavedPlan | None:
    """Return the saved plan if it was made for this scope."""
    saved = files.saved_plan()
    return saved if saved and (saved.scope or repo_id) == scope else None


def free_id(id: str, taken: Backlog) -> str:
    """Return the id, or if a Task has it, the first of `ID-2`, `ID-3` and so on that none has."""
    names = (id if number == 1 else f"{id}-{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)


def _is_on(issue: Issue, head: Head) -> bool:
    """Return whether a run is of this branch. One that recorded none is of every branch."""
    return issue.branch == head.branch or not (issue.branch or issue.start_commit)


def _also_in(tasks: Backlog, others: Backlog) -> list[Task]:
    return [task for task in tasks if task.id in others and same_task(task, others[task.id])]


def _was_accepted(task: Task, here: ConfirmedBacklog) -> bool:
    delivery = here.deliveries.get(task.id)
    return delivery is not None and delivery.accepted


async def settings_for(
    asked: RunSpec,
    store: TaskStore,
    files: LoopFiles,
    *,
    unread: bool,
    resumed: Issue | None = None,
) -> tuple[RunSpec, HeldGate]:
    """Return the terms of a run in the store's scope, and how its gate differs from the last.

    `asked` has the settings as the files and options give them. If nobody reads a sheet, as under
    `-y` and for the manual commands, the run is `unread` and keeps every confirmed gate command.
    """
    spec, issue = attrs.evolve(asked, scope=store.scope), resumed or await store.unfinished_issue()
    # Without the plan that the run began with, the folder may not be the one it began with.
    if issue and saved_for(files, store.scope, asked.repo_id) is None:
        project = files.project()
        spec = _with_lost_settings(spec, issue, files.policy(), project)
        unread = unread or not (project.gate.commands or asked.options.gate)
    gate = hold_gate(
        spec.gate,
        asked.options.gate,
        continued=issue,
        issues=await store.across_scopes(Issue),
        unread=unread,
    )
    return attrs.evolve(spec, gate=gate.gate), gate


def _with_lost_settings(spec: RunSpec, issue: Issue, policy: Policy, project: Project) -> RunSpec:
    """Return the spec with the Issue's settings wherever the files have only their defaults."""
    if issue.policy and policy == Policy():
        spec = attrs.evolve(spec, policy=spec.options.applied_to(issue.policy))
    if spec.worktree == WorktreeSetup():
        spec = attrs.evolve(spec, worktree=issue.worktree)
    if project.gate == Project().gate:
        gate = attrs.evolve(spec.gate, at=issue.gate.at, reports=issue.gate.reports)
        spec = attrs.evolve(spec, gate=gate)
    constraints = tuple(dict.fromkeys(issue.constraints + spec.background.constraints))
    docs = spec.background.docs or issue.docs
    background = attrs.evolve(spec.background, docs=docs, constraints=constraints)
    return attrs.evolve(spec, background=background)
