"""Checking a cluster's work again on this machine, merged with what the user has done meanwhile.

The files come from other machines, so they get a worktree, and the sandbox wherever that starts.
Outside of it only commands that were confirmed here are run, and none that the remote names.
"""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial

import attrs

from linx.domain.delivery.events import Phase, RunEvent
from linx.domain.delivery.test_results import assess_against_baseline
from linx.domain.delivery.tree import Snapshot
from linx.domain.delivery.work import RunSpec, StepContext
from linx.domain.errors import BadInput
from linx.services.delivery.checks import Checks
from linx.services.delivery.driver import RunServices, agent_runner, work_parts
from linx.services.delivery.run import Run, RunContext
from linx.services.delivery.worktrees import SetupFailed, WorktreeFolder


@attrs.frozen
class RecheckResult:
    """What the checks showed. With neither of these, they could not tell on this machine."""

    holds: bool = False
    failure: str = ""


@attrs.frozen(kw_only=True)
class Recheck:
    """Runs the accepted Tasks' checks and the gate on merged files. Hold the repo's lock."""

    _services: RunServices
    _spec: RunSpec
    # The checks that were confirmed here, and those of the Tasks that the run has added.
    _commands: Sequence[str]
    _added: Sequence[str]
    _on_event: Callable[[RunEvent], None]
    # The run's files, the user's, and the two together.
    _theirs: Snapshot
    _yours: Snapshot
    _merged: Snapshot

    async def run(self) -> RecheckResult:
        services, spec = self._services, self._spec
        if not (self._commands or self._added or spec.gate.commands):
            return RecheckResult()
        confined = not await services.sandbox.problem(None if spec.project else spec.workspace)
        if not confined and (spec.options.sandbox or services.sandbox.config().enabled):
            return RecheckResult()
        # Nobody is there to answer a request.
        options = attrs.evolve(spec.options, sandbox=confined, approval_timeout=0)
        own = (*self._commands, *(self._added if confined else ()))
        work = partial(self._in_worktree, attrs.evolve(spec, options=options), own)
        run = Run(work, services.approvals, services.clock, services.secrets)
        run.subscribe(self._on_event)
        found = await run.result()
        ran_all = {*own, *spec.gate.commands}.issuperset(self._added)
        return attrs.evolve(found, holds=found.holds and ran_all)

    async def _in_worktree(
        self, spec: RunSpec, own: Sequence[str], run_context: RunContext
    ) -> RecheckResult:
        agents = await agent_runner(self._services, run_context, spec)
        workspace, checks, dependencies, worktrees = await work_parts(
            self._services, run_context, spec, agents
        )
        assert workspace.repository is not None
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(agents.close)
            await workspace.repository.remove_worktrees()
            stack.push_async_callback(workspace.repository.remove_worktrees)
            await stack.enter_async_context(dependencies.watching(()))
            if await dependencies.survey((*own, *spec.gate.commands)):
                return RecheckResult()
            try:
                folder = await stack.enter_async_context(
                    worktrees.acquire(None, files=self._merged)
                )
            except (SetupFailed, BadInput):
                return RecheckResult()
            step = agents.announce(StepContext(phase=Phase.MERGE, folder=folder.tree.path))
            return await self._judge(step, own, checks, folder)

    async def _judge(
        self, step: StepContext, own: Sequence[str], checks: Checks, folder: WorktreeFolder
    ) -> RecheckResult:
        """Run each command on the merged files, and report the first that the merge made worse.

        One that also fails without the merge proves nothing.
        """
        holds = True
        for command in dict.fromkeys((*own, *self._spec.gate.commands)):
            merged = await checks.result_for(step, command, self._merged, confirm=True)
            if not merged.run.red:
                continue
            # As in a local landing, the work does not answer for a gate that the user has broken.
            sides = (self._theirs,) if command in own else (self._theirs, self._yours)
            failures = []
            for files in sides:
                async with folder.tree.swapped_to(files):
                    alone = await checks.result_for(step, command, files, confirm=True)
                failures.append(assess_against_baseline(alone, merged).failure)
            if all(failures):
                return RecheckResult(failure=failures[0])
            holds = False
        return RecheckResult(holds=holds)
