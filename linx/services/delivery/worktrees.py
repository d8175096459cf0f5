"""Whether Tasks can run in git worktrees, and the worktree of each.

Workers get worktrees to run side by side, or so that one that waits for an answer holds up no
other. In the sandbox they also keep workers out of the user's folder, and there the gate and the
final checks get one too. So they do on a branch or a cluster, with no folder to fall back to.
"""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from functools import partial

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.events import NoticeKind, Phase
from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Delivery, Task, TaskStatus
from linx.domain.delivery.policy import GateTime
from linx.domain.delivery.test_results import Assessment, CheckResult, Result
from linx.domain.delivery.tree import Snapshot, TaskFiles
from linx.domain.delivery.weakening import Suspect
from linx.domain.delivery.work import RunSpec, StepContext
from linx.domain.errors import BadInput
from linx.ports.tree import Checkout, Worktree
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.checks import Checks
from linx.services.delivery.dependencies import Dependencies
from linx.services.delivery.folders import with_work
from linx.services.delivery.run import RunContext
from linx.services.delivery.workspace import LandedChange, Workspace


class WorktreeFolder:
    """A git worktree that holds the user's files as they were at `start`."""

    def __init__(
        self,
        workspace: Workspace,
        dependencies: Dependencies,
        tree: Worktree,
        task: Task | None,
        start: Snapshot,
        included_changes: int,
    ) -> None:
        self.tree = self.checkout = tree
        # How many of the workspace's changes the files here include.
        self.included_changes = included_changes
        # Changes from before those, which work that was brought here does not include either.
        self.missed: list[LandedChange] = []
        # The checks of the Tasks that landed while this one was at work.
        self.neighbour_checks: dict[str, None] = {}
        self.start, self._task = start, task
        self._workspace, self._dependencies = workspace, dependencies

    async def enter(self, delivery: Delivery) -> Delivery:
        if work := await self._workspace.interrupted_work(delivery, self.start):
            await self.tree.reset(work)
        if delivery.ignored_before:
            # The listing that it has is of another folder.
            delivery = attrs.evolve(delivery, ignored_before=await self.tree.list_ignored())
        return with_work(attrs.evolve(delivery, folder=self.tree.path, base=self.start), work)

    async def after_work(self, before: TaskFiles) -> TaskFiles:
        await self._dependencies.repair(self._task)
        return TaskFiles(before.base, await self.tree.snapshot())

    async def prepare(
        self, task: Task, files: Snapshot, *, afresh: bool = False
    ) -> CheckRun | None:
        if not afresh and await self._dependencies.is_set_up(self.tree, files):
            return None
        return await self._dependencies.set_up(self.tree, files, task)

    async def after_checks(self, before: TaskFiles, *, ran: bool = True) -> TaskFiles:
        # What checks leave behind would conflict with what they leave in every other worktree.
        if not ran or (now := await self.tree.snapshot()) == before.now:
            return before
        volatile, files = self._workspace.volatile, before.now
        work = await self.tree.changed_paths(before.base, before.now)
        await volatile.note_checks(self.tree, before.now, now, work)
        if volatile.paths.intersection(work):
            files = await self.tree.overlay(files, before.base, volatile.paths)
        await self.tree.reset(files, untouched=True)
        return TaskFiles(before.base, files)

    async def after_review(self, reviewed: TaskFiles, *, files_changed: bool) -> TaskFiles:
        if files_changed or self._workspace.volatile.any_seen:
            await self.tree.reset(reviewed.now)
        return reviewed

    async def interrupted(self, delivery: Delivery) -> Delivery:
        files = await self.tree.snapshot()
        await self._workspace.checkpoint(delivery, "interrupted", files)
        return attrs.evolve(delivery, result=files)

    async def ignored_check_settings(self, since: datetime) -> tuple[Suspect, ...]:
        return ()

    async def shelve(self, delivery: Delivery) -> Delivery:
        if (work := await self.tree.snapshot()) == delivery.base:
            return delivery
        shelf = await self._workspace.checkpoint(delivery, "shelf", work)
        return attrs.evolve(delivery, shelf=shelf)


class SetupFailed(Exception):
    """A worktree could not be made ready. `kind` and `detail` are the notice of that."""

    def __init__(self, kind: NoticeKind, detail: str) -> None:
        super().__init__(detail)
        self.kind, self.detail = kind, detail


class Worktrees:
    """Decides whether Tasks can run side by side, and lends each a worktree."""

    def __init__(
        self,
        *,
        spec: RunSpec,
        workspace: Workspace,
        dependencies: Dependencies,
        agents: AgentRunner,
        checks: Checks,
        run_context: RunContext,
    ) -> None:
        self._spec, self._workspace, self._run_context = spec, workspace, run_context
        self._dependencies, self._agents, self._checks = dependencies, agents, checks
        # The commands that have to work in a worktree.
        self._commands = spec.gate.commands
        self._final: Worktree | None = None
        self._confined = bool(spec.options.sandbox)
        # None until `try_out`, and False once Tasks have to run one at a time, in place.
        self.usable = None if workspace.repository and spec.wants_worktrees else False

    async def try_out(self, tasks: Backlog) -> None:
        """Set `usable`, by running the checks and the gate in the user's folder and in a worktree.

        A command that ends otherwise in a worktree would prove nothing about the user's folder.
        """
        left = [task for task in tasks if task.claimed or task.status is TaskStatus.PENDING]
        checks, gate = [check for task in left or tasks for check in task.checks], self._spec.gate
        self._commands = (*checks, *gate.commands)
        self.usable = True
        if problem := await self._dependencies.survey(self._commands):
            self._give_up(NoticeKind.WORKTREE_UNFIT, problem)
            return
        if self._spec.on_cluster:
            return
        if self._workspace.on_branch:
            await self._try_copies()
            return
        if self._confined:
            first_difference = self._first_worse_in_copy
        else:
            commands = self._commands if gate.at is GateTime.TASK else tuple(checks)
            here = await self._in_users_folder(commands)
            first_difference = partial(self._first_difference, here)
        try:
            differs = await first_difference()
            if differs and self._dependencies.distrust_copies():
                # An install also writes ignored files among the sources, such as an extension.
                with contextlib.suppress(SetupFailed):
                    differs = await first_difference()
            if differs:
                self._give_up(NoticeKind.BASELINE_DIFFERS, differs)
        except SetupFailed as error:
            self._give_up(error.kind, error.detail)

    @contextlib.asynccontextmanager
    async def acquire(
        self, task: Task | None, *, afresh: bool = False, files: Snapshot = ""
    ) -> AsyncIterator[WorktreeFolder]:
        """Lend a worktree with these files or the user's. Raise SetupFailed unless it is set up."""
        try:
            async with self._worktree(task, afresh=afresh, files=files) as folder:
                yield folder
        except SetupFailed as error:
            self._give_up(error.kind, error.detail)
            raise

    @contextlib.asynccontextmanager
    async def acquire_bare(self, task: Task) -> AsyncIterator[WorktreeFolder]:
        """Lend a worktree that is not set up, to hold files on which nothing is run."""
        workspace = self._workspace
        assert workspace.repository is not None
        start, included_changes = await workspace.snapshot_and_track_edits(), len(workspace.changes)
        async with workspace.repository.worktree(start, group="bare") as tree:
            yield WorktreeFolder(workspace, self._dependencies, tree, task, start, included_changes)

    @contextlib.asynccontextmanager
    async def for_first_gate(self, tasks: Backlog) -> AsyncIterator[Checkout | None]:
        """Lend the folder for the gate's first run, or None for the user's, without git."""
        if await self._checks_use_worktree(tasks):
            async with self._worktree(None, despite_setup=True) as folder:
                yield folder.tree
        else:
            yield self._workspace.repository

    @contextlib.asynccontextmanager
    async def for_final_checks(self, tasks: Backlog) -> AsyncIterator[Checkout | None]:
        """Lend the folder in which the final checks run, or None for the user's, without git.

        In the sandbox that is a new worktree, which no worker has had. Otherwise it is a worktree
        if one needs a set-up, as nobody has run that in the user's folder.
        """
        repository = self._workspace.repository
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(setattr, self, "_final", None)
            if await self._checks_use_worktree(tasks) and repository:
                # No Task is at work during the final checks.
                self._dependencies.forget_all()
                await repository.remove_worktrees()
                fresh = self._worktree(None, despite_setup=True)
                self._final = (await stack.enter_async_context(fresh)).tree
            elif await self._installs_elsewhere():
                with contextlib.suppress(SetupFailed):
                    lent = self.acquire(None, afresh=True)
                    self._final = (await stack.enter_async_context(lent)).tree
            yield self._final or repository

    @contextlib.asynccontextmanager
    async def for_hooks(self, task: Task | None, files: Snapshot) -> AsyncIterator[Worktree]:
        """Lend a worktree with these files, for hooks that have no Task's worktree to run in."""
        async with self._worktree(task, despite_setup=True, for_checks=False) as folder:
            await folder.tree.reset(files)
            yield folder.tree

    def warn_no_worktree(self) -> None:
        """Say once that confined work is about to run in the user's own folder."""
        if self._confined:
            self._workspace.notice(NoticeKind.SANDBOX_IN_PLACE, "")

    async def prepare_final(self, files: Snapshot) -> None:
        """Install what a checkpoint depends on, while the folder of the final checks shows it."""
        if self._final and not await self._dependencies.is_set_up(self._final, files):
            # If that fails, so does the command that runs next.
            await self._dependencies.set_up(self._final, files, None)

    async def _checks_use_worktree(self, tasks: Backlog) -> bool:
        """Return whether even the run's own commands get a worktree. That may try one out."""
        keeps_out = self._confined or self._spec.on_cluster or bool(self._workspace.on_branch)
        if keeps_out and self.usable is None:
            await self.try_out(tasks)
        if not self.usable:
            self.warn_no_worktree()
        return keeps_out and bool(self.usable)

    async def _installs_elsewhere(self) -> bool:
        dependencies = self._dependencies
        # A run that resumes with every Task done has tried nothing out.
        if self.usable is False or (not self.usable and await dependencies.survey(self._commands)):
            return False
        return bool(await dependencies.command_for(await self._workspace.tree.snapshot()))

    async def _try_copies(self) -> None:
        """Find out whether copies of the user's dependencies will do for a run on a branch.

        Nothing may run in their folder to compare with. So if the gate is red, the whole set-up
        is tried as well: an install also writes ignored files, such as a compiled extension.
        """
        checks, dependencies = self._checks, self._dependencies
        async with self.acquire(None) as folder:
            step = StepContext(phase=Phase.BASELINE, folder=folder.tree.path)
            gate = self._spec.gate.commands
            results = [await checks.result_for(step, c, folder.start, confirm=True) for c in gate]
        if any(each.run.red for each in results) and dependencies.distrust_copies():
            try:
                async with self._worktree(None):
                    checks.forget()
            except SetupFailed:
                dependencies.trust_copies()

    async def _in_users_folder(self, commands: Sequence[str]) -> list[CheckResult]:
        workspace, checks = self._workspace, self._checks
        files = await workspace.checkpoint_before_checks()
        step = self._agents.announce(StepContext(phase=Phase.BASELINE, folder=self._spec.workspace))
        results = [await checks.result_for(step, each, files) for each in dict.fromkeys(commands)]
        await workspace.volatile.note_checks(workspace.tree, files, await workspace.tree.snapshot())
        return results

    async def _first_difference(self, here: Sequence[CheckResult]) -> str:
        """Run the commands in a worktree, and return the first that ends otherwise there."""
        behind = bool(await self._dependencies.uninstalled_manifests())
        async with self._worktree(None) as folder:
            step = StepContext(phase=Phase.BASELINE, folder=folder.tree.path)
            for own in here:
                # Unlike `result_for`, it does not make do with the result from the user's folder.
                _, alike = await self._checks.run_and_assess(
                    step, own.run.command, folder.start, partial(_compare_results, own, behind)
                )
                if alike.failure:
                    return own.run.command
        return ""

    async def _first_worse_in_copy(self) -> str:
        """Return the first command that fails in a worktree, and does better in the user's folder.

        That folder is read-only for it, so a failure there says nothing.
        """
        checks, own = self._checks, self._spec.workspace
        checks.forget()
        async with self._worktree(None) as folder:
            tree = folder.tree
            step = self._agents.announce(StepContext(phase=Phase.BASELINE, folder=tree.path))
            for command in dict.fromkeys(self._commands):
                copy = await checks.result_for(step, command, folder.start, confirm=True)
                if copy.run.red:
                    here = await checks.run(attrs.evolve(step, folder=own, read_only=True), command)
                    if here.run.passed or _passed_count(here) > _passed_count(copy):
                        return command
            await self._workspace.volatile.note_checks(tree, folder.start, await tree.snapshot())
        return ""

    @contextlib.asynccontextmanager
    async def _worktree(
        self,
        task: Task | None,
        *,
        afresh: bool = False,
        despite_setup: bool = False,
        for_checks: bool = True,
        files: Snapshot = "",
    ) -> AsyncIterator[WorktreeFolder]:
        """Lend a worktree. With `despite_setup`, a set-up that fails is only given notice of."""
        workspace, dependencies = self._workspace, self._dependencies
        assert workspace.repository is not None
        start, included_changes = (
            files or await workspace.snapshot_and_track_edits(),
            len(workspace.changes),
        )
        async with workspace.repository.worktree(start, copy=dependencies.copied) as tree:
            if afresh or not await dependencies.is_set_up(tree, start):
                if failed := await dependencies.set_up(tree, start, task):
                    if not despite_setup:
                        raise SetupFailed(NoticeKind.SETUP_FAILED, str(failed))
                    workspace.notice(NoticeKind.NOT_SET_UP, str(failed))
                if for_checks and (problem := await dependencies.problem_in(tree, self._commands)):
                    self._require_in_place_allowed(NoticeKind.WORKTREE_UNFIT, problem)
                    raise SetupFailed(NoticeKind.WORKTREE_UNFIT, problem)
            listing = await tree.list_ignored()
            try:
                yield WorktreeFolder(workspace, dependencies, tree, task, start, included_changes)
            finally:
                await dependencies.repair(task)
            # The next Task here must not pass on what this one built or installed.
            await tree.snapshot()
            if (await tree.discard_ignored(listing)).any:
                dependencies.forget(tree)

    def _require_in_place_allowed(self, kind: NoticeKind, detail: str) -> None:
        """Raise BadInput where Tasks cannot run in place of a worktree."""
        if self._spec.on_cluster:
            raise BadInput(
                f"A worker could not make a worktree ready: {detail}\nInstall what that needs on "
                "each worker, or name another command in `worktree.setup`."
            )
        if self._workspace.on_branch:
            raise unfit_for_branch(detail, set_up=kind is NoticeKind.SETUP_FAILED)

    def _give_up(self, kind: NoticeKind, detail: str) -> None:
        self._require_in_place_allowed(kind, detail)
        if self.usable is not False:
            self._run_context.notice(kind, detail)
        if self._confined:
            self._checks.forget()
        self.usable = False


def unfit_for_branch(detail: str, *, set_up: bool = False) -> BadInput:
    """Return the error for a worktree whose set-up failed, or whose checks miss its code."""
    if set_up:
        detail = f"its set-up {detail}\nCorrect that, or name another in `worktree.setup`"
    detail = detail.replace("To run Tasks side by side", "To fix that")
    return BadInput(f"A run on a branch needs a worktree, and {detail}. Or leave out --branch.")


def _passed_count(result: CheckResult) -> int:
    return sum(each is Result.PASSED for each in result.tests.values())


def _compare_results(own: CheckResult, behind: bool, copy: CheckResult) -> Assessment:
    """Compare a command's result in a worktree with its `own`, in the user's folder.

    If that folder is `behind` in its dependencies, a failure there is no measure.
    """
    same_tests = Counter(own.tests.values()) == Counter(copy.tests.values())
    if (own.run.outcome is copy.run.outcome and same_tests) or (behind and own.run.red):
        return Assessment()
    return Assessment(failure=str(copy.run))
