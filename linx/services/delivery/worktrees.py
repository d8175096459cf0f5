"""Deciding whether Tasks can run side by side, and giving each a place to work."""

import contextlib
from collections.abc import AsyncIterator

from linx.domain.delivery.events import NoticeKind, Phase
from linx.domain.delivery.issue import Task, TaskStatus
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.checks import Checks
from linx.services.delivery.ledger import Ledger
from linx.services.delivery.spec import Step
from linx.services.delivery.task_folders import InWorktree
from linx.services.delivery.workspace import Workspace


class SetupFailed(Exception):
    """A worktree could not be made ready."""


class Worktrees:
    """`usable` is None until `try_out`, and False once Tasks have to run one at a time."""

    def __init__(self, crew: AgentRunner, checks: Checks, workspace: Workspace) -> None:
        self._crew, self._checks, self._workspace = crew, checks, workspace
        self.usable = None if workspace.repository and crew.job.options.jobs > 1 else False

    async def try_out(self, ledger: Ledger) -> None:
        """A check that ends otherwise in a worktree would prove nothing about the user's folder."""
        crew = self._crew
        left = (t for t in ledger.backlog if t.claimed or t.status is TaskStatus.PENDING)
        commands = tuple(dict.fromkeys(check for task in left for check in task.checks))
        self.usable = True
        await self._workspace.protect()
        with contextlib.suppress(SetupFailed):
            async with self.lend(None) as place:
                step = crew.announce(Step(phase=Phase.BASELINE, folder=crew.job.workspace))
                here = await self._checks.each(step, commands)
                step = Step(phase=Phase.BASELINE, folder=place.tree.path)
                there = await self._checks.each(step, commands)
            for own, copy in zip(here, there, strict=True):
                if own.outcome is not copy.outcome:
                    self._give_up(NoticeKind.BASELINE_DIFFERS, own.command)

    @contextlib.asynccontextmanager
    async def lend(self, task: Task | None) -> AsyncIterator[InWorktree]:
        """A worktree with the user's present files, set up. Raise SetupFailed if it cannot be."""
        workspace, setup = self._workspace, self._crew.job.worktree
        assert workspace.repository is not None
        start, seen = await workspace.look(), len(workspace.arrivals)
        async with workspace.repository.worktree(start, copy=setup.copy) as tree:
            if tree.fresh and setup.command:
                step = self._crew.announce(Step(phase=Phase.SETUP, folder=tree.path, task=task))
                (run,) = await self._checks.each(step, [setup.command])
                if not run.passed:
                    self._give_up(NoticeKind.SETUP_FAILED, str(run))
                    raise SetupFailed
            yield InWorktree(workspace, self._checks, tree, start, seen)

    def _give_up(self, kind: NoticeKind, detail: str) -> None:
        if self.usable:
            self._crew.controls.notice(kind, detail)
        self.usable = False
