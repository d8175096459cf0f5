"""Workers side by side: whether Tasks can run in git worktrees, and the worktree of each."""

import contextlib
from collections.abc import AsyncIterator
from datetime import datetime

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.events import NoticeKind, Phase
from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Delivery, Task, TaskStatus
from linx.domain.delivery.tree import Snapshot, TaskFiles
from linx.domain.delivery.weakening import Suspect
from linx.domain.delivery.work import RunSpec, Step
from linx.ports.tree import Checkout, Worktree
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.checks import Checks
from linx.services.delivery.folders import with_work
from linx.services.delivery.run import Controls
from linx.services.delivery.workspace import Workspace


class InWorktree:
    """A git worktree that holds the user's files as they were at `start`."""

    def __init__(self, workspace: Workspace, tree: Worktree, start: Snapshot, seen: int) -> None:
        self.tree = self.checkout = tree
        # How many of the workspace's changes the files here include.
        self.seen = seen
        # The checks of the Tasks that landed while this one was at work.
        self.neighbour_checks: dict[str, None] = {}
        self._workspace, self._start = workspace, start

    async def enter(self, delivery: Delivery) -> Delivery:
        if work := await self._workspace.interrupted_work(delivery, self._start):
            await self.tree.reset(work)
        return with_work(attrs.evolve(delivery, folder=self.tree.path, base=self._start), work)

    async def after_work(self, before: TaskFiles) -> TaskFiles:
        return TaskFiles(before.base, await self.tree.snapshot())

    async def prepare(self, task: Task, files: Snapshot) -> CheckRun | None:
        return None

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

    async def after_review(self, reviewed: TaskFiles, *, void: bool) -> TaskFiles:
        if void or self._workspace.volatile.any_seen:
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
    """A worktree could not be made ready."""


class Worktrees:
    """Decides whether Tasks can run side by side, and lends each a worktree."""

    def __init__(
        self,
        *,
        spec: RunSpec,
        workspace: Workspace,
        agents: AgentRunner,
        checks: Checks,
        controls: Controls,
    ) -> None:
        self._spec, self._workspace, self._controls = spec, workspace, controls
        self._agents, self._checks = agents, checks
        # None until `try_out`, and False once Tasks have to run one at a time.
        self.usable = None if workspace.repository and spec.options.jobs > 1 else False

    async def try_out(self, tasks: Backlog) -> None:
        """Set `usable`, by running the checks both in the user's folder and in a worktree.

        A check that ends otherwise in a worktree would prove nothing about the user's folder.
        """
        left = (task for task in tasks if task.claimed or task.status is TaskStatus.PENDING)
        commands = tuple(dict.fromkeys(check for task in left for check in task.checks))
        self.usable = True
        await self._workspace.protect()
        with contextlib.suppress(SetupFailed):
            async with self.lend(None) as folder:
                step = Step(phase=Phase.BASELINE, folder=self._spec.workspace)
                self._agents.announce(step)
                here = [(await self._checks.run(step, command)).run for command in commands]
                step = Step(phase=Phase.BASELINE, folder=folder.tree.path)
                there = [(await self._checks.run(step, command)).run for command in commands]
            for own, copy in zip(here, there, strict=True):
                if own.outcome is not copy.outcome:
                    self._give_up(NoticeKind.BASELINE_DIFFERS, own.command)

    @contextlib.asynccontextmanager
    async def lend(self, task: Task | None) -> AsyncIterator[InWorktree]:
        """Lend a worktree with the user's present files, set up. Raise SetupFailed if it is not."""
        workspace, setup = self._workspace, self._spec.worktree
        assert workspace.repository is not None
        start, seen = await workspace.observe(), len(workspace.changes)
        async with workspace.repository.worktree(start, copy=setup.copy) as tree:
            if tree.fresh and setup.command:
                step = self._agents.announce(Step(phase=Phase.SETUP, folder=tree.path, task=task))
                run = (await self._checks.run(step, setup.command)).run
                if not run.passed:
                    self._give_up(NoticeKind.SETUP_FAILED, str(run))
                    raise SetupFailed
            yield InWorktree(workspace, tree, start, seen)

    @contextlib.asynccontextmanager
    async def for_final_checks(self) -> AsyncIterator[Checkout | None]:
        """Lend the folder in which the final checks run, or None for the user's, without git."""
        yield self._workspace.repository

    def _give_up(self, kind: NoticeKind, detail: str) -> None:
        if self.usable:
            self._controls.notice(kind, detail)
        self.usable = False
