"""The dependencies that checks run with: a worktree's set-up, and the user's own environment."""

import contextlib
from collections.abc import AsyncIterator, Sequence

import attrs

from linx.domain.delivery.events import NoticeKind, Phase
from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Delivery, Task
from linx.domain.delivery.tree import Snapshot, lists_dependencies, short_list
from linx.domain.delivery.work import RunSpec, StepContext
from linx.ports.dependencies import InstalledDependencies, WorktreeSurvey
from linx.ports.tree import Worktree
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.checks import Checks
from linx.services.delivery.run import RunContext
from linx.services.delivery.workspace import Workspace


@attrs.define(kw_only=True)
class Dependencies:
    """Keeps each worktree set up for the files that it holds, and the user's environment intact.

    A worktree starts with copies of the user's virtual environments, and in the sandbox of all
    that is installed. A proposed install is left out for those while the manifests are the ones
    that the user started with.
    """

    _spec: RunSpec
    _installed: InstalledDependencies
    _workspace: Workspace
    _agents: AgentRunner
    _checks: Checks
    _run_context: RunContext
    _survey: WorktreeSurvey = attrs.field(init=False)
    # The user's files before the first Task, also if that was in an earlier run.
    _start: Snapshot = attrs.field(default="", init=False)
    # By worktree, the files for which it was last set up.
    set_up_for: dict[str, Snapshot] = attrs.field(factory=dict, init=False)
    # Set once the copies have turned out not to be enough.
    _always_install: bool = attrs.field(default=False, init=False)

    @_survey.default
    def _as_configured(self) -> WorktreeSurvey:
        return WorktreeSurvey(setup=self._spec.worktree, after_copy=self._spec.worktree.command)

    @contextlib.asynccontextmanager
    async def watching(self, accepted: Sequence[Delivery]) -> AsyncIterator[None]:
        """Repair the user's environment before and after a run, and say what it lacks at the end.

        `accepted` is the work that the run goes on from.
        """
        workspace, folder = self._workspace, self._spec.workspace
        await self.repair(last=True)
        first = min(accepted, key=lambda each: each.ended, default=None)
        if workspace.on_branch:
            # What earlier nights added to the branch was never installed in the user's folder.
            self._start = await workspace.on_branch.tip_with_user_manifests()
        elif (
            first and first.base and self._spec.issue_id and await workspace.has_snapshots_of(first)
        ):
            self._start = first.base
        else:
            self._start = await workspace.tree.snapshot()
        if self._spec.wants_worktrees and not workspace.on_branch:
            # The user's folder is the measure for a worktree, so it gets the same interpreter.
            self._agents.folder_env[folder] = await self._installed.variables(folder)
        try:
            yield
        finally:
            await self.repair(last=True)
            if manifests := await self.uninstalled_manifests():
                self._run_context.notice(NoticeKind.LOCKFILE_CHANGED, short_list(manifests, 20))

    async def survey(self, commands: Sequence[str]) -> str:
        """Work out and keep how worktrees are set up.

        Return why checks would not run a worktree's code, or an empty string.
        """
        self._survey = await self._installed.survey(self._spec.worktree, commands)
        return self._survey.problem

    async def problem_in(self, tree: Worktree, commands: Sequence[str]) -> str:
        """Return why checks would not run the code of this worktree, as it is set up."""
        return await self._installed.problem_in(tree.path, commands)

    @property
    def copied(self) -> tuple[str, ...]:
        """The globs of the ignored files that a worktree gets as they are."""
        survey = self._survey
        return tuple(glob for glob in survey.setup.copy if glob not in survey.copied_here)

    async def command_for(self, files: Snapshot) -> str:
        """Return what has to run to set a worktree up for these files, if anything."""
        changed = await self._changed(self._start, files)
        if changed and not self._survey.setup.command:
            # The project has only now got its first dependencies.
            await self.survey(())
        whole = changed or self._always_install
        return self._survey.setup.command if whole else self._survey.after_copy

    async def uninstalled_manifests(self) -> tuple[str, ...]:
        """Return the changed manifests and lockfiles whose dependencies the user's folder lacks."""
        changed = await self._changed(self._start, await self._workspace.tree.snapshot())
        if self._workspace.on_branch:
            return tuple(changed)
        return tuple(await self._installed.not_installed(changed)) if changed else ()

    async def is_set_up(self, tree: Worktree, files: Snapshot) -> bool:
        installed = self.set_up_for.get(tree.path)
        return installed is not None and not await self._changed(installed, files)

    def forget(self, tree: Worktree) -> None:
        """Have the worktree set up again before its next use."""
        self.set_up_for.pop(tree.path, None)

    def forget_all(self) -> None:
        """Have every worktree set up again, as a new one may get the path of one that is gone."""
        self.set_up_for.clear()

    def distrust_copies(self) -> bool:
        """Run the whole set-up in every worktree from now on. Return whether that is a change."""
        was, self._always_install = self._always_install, True
        self.forget_all()
        return not was and self._survey.after_copy != self._survey.setup.command

    def trust_copies(self) -> None:
        """Take `distrust_copies` back, as the whole set-up does not work."""
        self._always_install = False
        self.forget_all()

    async def set_up(self, tree: Worktree, files: Snapshot, task: Task | None) -> CheckRun | None:
        """Set up a worktree afresh for `files`, which it holds. Return the run if that failed."""
        async with tree.allowing_setup_writes():
            return await self._set_up(tree, files, task)

    async def _set_up(self, tree: Worktree, files: Snapshot, task: Task | None) -> CheckRun | None:
        environment, command = self._installed, await self.command_for(files)
        self.forget(tree)
        await environment.protect(tree.path)
        before, run = await tree.snapshot(), None
        await environment.copy_into(tree.path, self._survey.setup)
        if await self.repair():
            # Another worker had changed what was copied.
            await environment.copy_into(tree.path, self._survey.setup)
        self._agents.folder_env[tree.path] = await environment.variables(tree.path)
        if command:
            step = self._agents.announce(
                StepContext(phase=Phase.SETUP, folder=tree.path, task=task)
            )
            run = (await self._checks.run(step, command)).run
            await self.repair(task)
            # It may have made a virtual environment.
            self._agents.folder_env[tree.path] = await environment.variables(tree.path)
        if await tree.snapshot() != before:
            # What a set-up writes where git sees it is no part of the Task's work.
            await tree.reset(before, untouched=True)
        self._checks.environment_changed(tree.path)
        if run and not run.passed:
            return run
        self.set_up_for[tree.path] = files
        return None

    async def repair(self, task: Task | None = None, *, last: bool = False) -> bool:
        """Put back whatever of the user's environment points at a worktree. Return if any did."""
        if repaired := tuple(await self._installed.repair(last=last)):
            self._checks.environment_changed(self._spec.workspace)
            detail, task_id = short_list(repaired), task.id if task else None
            self._run_context.notice(NoticeKind.ENVIRONMENT_REPAIRED, detail, task_id)
        return bool(repaired)

    async def _changed(self, before: Snapshot, after: Snapshot) -> list[str]:
        paths = await self._workspace.tree.changed_paths(before, after) if before != after else ()
        return list(filter(lists_dependencies, paths))
