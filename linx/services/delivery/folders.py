"""Where a Task is worked on: in the user's folder, or in a git worktree of its own."""

import contextlib
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Protocol

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.events import NoticeKind, Phase
from linx.domain.delivery.issue import Delivery, Task, TaskStatus
from linx.domain.delivery.tree import Snapshot
from linx.domain.delivery.weakening import Suspect, hidden_settings, suspect_changes
from linx.domain.delivery.work import RunSpec, Step
from linx.domain.masking import Secrets
from linx.ports.tree import WorkingTree, Worktree
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.checks import Checks
from linx.services.delivery.run import Controls
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.workspace import Workspace, checkpoint_name


class TaskFolder(Protocol):
    """The folder in which one Task's agents and checks run."""

    @property
    def tree(self) -> WorkingTree: ...

    async def enter(self, delivery: Delivery) -> Delivery:
        """Return the Delivery with its `base`, and as `result` the files here.

        Any work that was interrupted is in those files.
        """

    async def clean_up(self, snapshot: Snapshot) -> Snapshot:
        """Remove what a check or a review left behind, if that is safe, and return the files."""

    async def ignored_check_settings(self, since: datetime) -> tuple[Suspect, ...]:
        """Return check settings, such as a conftest.py, that were written to ignored paths.

        Only work in the user's folder can leave them behind, and there they outlast a failed Task
        too. A worktree's ignored files are dropped.
        """

    async def shelve(self, delivery: Delivery) -> Delivery:
        """Put the work out of the way of other Tasks, in the Delivery's `shelf`."""


class InPlace:
    """The user's own folder. Whatever could be the user's own edit is left in it."""

    def __init__(self, workspace: Workspace, backlog: RunBacklog, secrets: Secrets) -> None:
        self.tree = workspace.tree
        self._workspace, self._backlog, self._secrets = workspace, backlog, secrets
        self._back_to: Snapshot = ""

    async def enter(self, delivery: Delivery) -> Delivery:
        now = self._back_to = await self.tree.snapshot()
        base, left = delivery.base, delivery.result
        if base is None or delivery.folder != self.tree.path:
            return await self._start_here(delivery, now)
        # Edits made since the work was last seen are not the Task's. If that is unknown, as after
        # a crash, they are reviewed as the Task's and never shelved as such.
        repository = self._workspace.repository
        if left and repository and (edited := await self._workspace.rebased(left, now, base)):
            base = self._back_to = edited
        return attrs.evolve(delivery, base=base, result=now)

    async def clean_up(self, snapshot: Snapshot) -> Snapshot:
        return await self.tree.snapshot()

    async def ignored_check_settings(self, since: datetime) -> tuple[Suspect, ...]:
        repository = self._workspace.repository
        return hidden_settings(await repository.ignored_since(since)) if repository else ()

    async def shelve(self, delivery: Delivery) -> Delivery:
        repository, shelf = self._workspace.repository, None
        if repository:
            shelf = await repository.shelve(checkpoint_name(delivery, "shelf"), self._back_to)
        left = self._back_to if repository else await self.tree.snapshot()
        grave = await self._grave_changes(delivery, left)
        unshelved = {suspect.path: suspect for suspect in (*delivery.unshelved, *grave)}
        return attrs.evolve(delivery, shelf=shelf, unshelved=tuple(unshelved.values()))

    async def _start_here(self, delivery: Delivery, now: Snapshot) -> Delivery:
        """Start from the present files, and bring along work that was interrupted in a worktree."""
        workspace = self._workspace
        work = await workspace.interrupted_work(delivery, now)
        delivery = attrs.evolve(delivery, folder=self.tree.path, base=now, result=None)
        if work is not None:
            assert workspace.repository is not None
            # Unproven work enters the folder only once it is on record whose it is.
            await workspace.checkpoint(delivery, "base", now)
            await self._backlog.save(delivery)
            await workspace.repository.land(now, work)
        return _with_work(delivery, work)

    async def _grave_changes(self, delivery: Delivery, files: Snapshot) -> list[Suspect]:
        """Return what these files have weakened since the Delivery began, masked for the store."""
        changes = await self.tree.changes(delivery.base or files, files)
        masked = self._secrets.mask_all(tuple(changes))
        suspects = suspect_changes(masked, delivery.checks, delivery.first_failures)
        return [suspect for suspect in suspects if suspect.grave]


class InWorktree:
    """A git worktree that holds the user's files as they were at `start`."""

    def __init__(self, workspace: Workspace, tree: Worktree, start: Snapshot, seen: int) -> None:
        self.tree = tree
        # How many of the workspace's changes the files here include.
        self.seen = seen
        # The checks of the Tasks that landed while this one was at work.
        self.neighbour_checks: dict[str, None] = {}
        self._workspace, self._start = workspace, start

    async def enter(self, delivery: Delivery) -> Delivery:
        if work := await self._workspace.interrupted_work(delivery, self._start):
            await self.tree.reset(work)
        return _with_work(attrs.evolve(delivery, folder=self.tree.path, base=self._start), work)

    async def clean_up(self, snapshot: Snapshot) -> Snapshot:
        # Caches that git does not ignore would conflict with those of every other worker.
        await self.tree.reset(snapshot)
        return snapshot

    async def ignored_check_settings(self, since: datetime) -> tuple[Suspect, ...]:
        return ()

    async def shelve(self, delivery: Delivery) -> Delivery:
        if (work := await self.tree.snapshot()) == delivery.base:
            return delivery
        shelf = await self._workspace.checkpoint(delivery, "shelf", work)
        return attrs.evolve(delivery, shelf=shelf)


def _with_work(delivery: Delivery, work: Snapshot | None) -> Delivery:
    """Return the Delivery with `work` as its files. An attempt whose files are lost is dropped."""
    unjudged = delivery.unjudged if work else None
    return attrs.evolve(delivery, result=work or delivery.base, unjudged=unjudged)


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
                here = await self._checks.each(self._agents.announce(step), commands)
                step = Step(phase=Phase.BASELINE, folder=folder.tree.path)
                there = await self._checks.each(step, commands)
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
                (run,) = await self._checks.each(step, [setup.command])
                if not run.passed:
                    self._give_up(NoticeKind.SETUP_FAILED, str(run))
                    raise SetupFailed
            yield InWorktree(workspace, tree, start, seen)

    def _give_up(self, kind: NoticeKind, detail: str) -> None:
        if self.usable:
            self._controls.notice(kind, detail)
        self.usable = False
