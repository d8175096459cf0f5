"""The repo's hooks: on a Task's work before it is judged and committed, and before a push.

Confirming the sheet approves them, and each run of one is audited as that.

They run in a worktree, through the Environment as checks do, and so are confined in the sandbox.
In the user's folder a hook such as lint-staged would stash their edits.
"""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence

import attrs

from linx.domain.approval import Request
from linx.domain.delivery.events import Phase
from linx.domain.delivery.tree import Snapshot, TaskFiles, short_list
from linx.domain.delivery.weakening import Suspect
from linx.domain.delivery.work import StepContext, WorkOrder
from linx.domain.tools import ToolKind
from linx.ports.commands import CommandResult
from linx.ports.tree import Worktree
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.checks import OUTPUT_LIMIT
from linx.services.delivery.folders import TaskFolder
from linx.services.delivery.workspace import Workspace
from linx.services.delivery.worktrees import WorktreeFolder, Worktrees

# A formatter fails as it rewrites a file, and passes the next time. Two may need a round each.
_ROUNDS = 3
_HOOK_FILE = re.compile(
    r"(^|/)(pre-(commit|push)|(prepare-)?commit-msg|\.(husky|githooks)/.+"
    r"|\.pre-commit-config\.ya?ml|\.?(lefthook|lint-?staged|commitlint)[^/]*)$"
)


@attrs.frozen(kw_only=True)
class HookOutcome:
    """The files and the message as the hooks left them, and what a hook that refused them said."""

    files: Snapshot
    message: str = ""
    refusal: str = ""


@attrs.define(kw_only=True)
class CommitHooks:
    """Runs the hooks for one Delivery, whose folder holds each order's files."""

    _agents: AgentRunner
    _workspace: Workspace
    _worktrees: Worktrees
    _folder: TaskFolder
    # The last work that pre-commit let through.
    _passed: TaskFiles | None = attrs.field(default=None, init=False)

    async def pre_commit(self, order: WorkOrder) -> HookOutcome:
        """Run pre-commit on the work, and leave its rewrites in the folder."""
        if order.files == order.base or order.task_files == self._passed:
            return HookOutcome(files=order.files)
        async with self._worktree(order) as tree:
            outcome = await self._until_settled(order, tree)
        if tree is not self._folder.tree and self._workspace.repository:
            await self._workspace.repository.land_around_edits(order.files, outcome.files)
            outcome = attrs.evolve(outcome, files=await self._folder.tree.snapshot())
        self._passed = None if outcome.refusal else TaskFiles(order.base, outcome.files)
        return outcome

    async def suspects(self, order: WorkOrder) -> tuple[Suspect, ...]:
        """Return the work's changes to the hooks themselves, which could get it past them."""
        paths = await self._folder.tree.changed_paths(order.base, order.files)
        reason = "a commit hook, or a hook's settings, changed"
        return tuple(Suspect(path=path, reason=reason) for path in paths if _HOOK_FILE.search(path))

    async def before_commit(self, order: WorkOrder, message: str) -> HookOutcome:
        """Run the hooks on reviewed work that is about to be committed with this message."""
        outcome = await self.pre_commit(order)
        if outcome.files != order.files and not outcome.refusal:
            paths = short_list(
                tuple(await self._folder.tree.changed_paths(order.files, outcome.files))
            )
            return attrs.evolve(outcome, refusal=f"The pre-commit hook has rewritten {paths}.")
        if outcome.refusal or order.files == order.base:
            return attrs.evolve(outcome, message=message)
        async with self._worktree(order) as tree:
            async with tree.staged(order.base) as commands:
                if not commands.message:
                    return attrs.evolve(outcome, message=message)
                result = await self._run("commit-msg", order, tree, (*commands.message, message))
            await tree.reset(order.files)
        if result.exit_code == 0:
            return attrs.evolve(outcome, message=result.stdout)
        said = _refusal("commit-msg", result)
        return attrs.evolve(outcome, refusal=f"{said}\n\nThe message was:\n{message}")

    async def _until_settled(self, order: WorkOrder, tree: Worktree) -> HookOutcome:
        files = order.files
        for _ in range(_ROUNDS):
            async with tree.staged(order.base) as commands:
                if not commands.pre_commit:
                    return HookOutcome(files=files)
                result = await self._run("pre-commit", order, tree, commands.pre_commit)
            # Of what else a hook writes, such as a log, git would commit nothing.
            own = await tree.changed_paths(order.base, files)
            staged = result.stdout.split("\0")
            before, files = files, await tree.overlay(files, await tree.snapshot(), {*own, *staged})
            await tree.reset(files, untouched=True)
            if result.exit_code == 0:
                return HookOutcome(files=files)
            if files == before:
                break
        return HookOutcome(files=files, refusal=_refusal("pre-commit", result))

    @contextlib.asynccontextmanager
    async def _worktree(self, order: WorkOrder) -> AsyncIterator[Worktree]:
        """Give the Task's own worktree, or if it is at work in the user's folder, lend one."""
        if isinstance(self._folder, WorktreeFolder):
            yield self._folder.tree
        else:
            async with self._worktrees.for_hooks(order.task, order.files) as tree:
                yield tree

    async def _run(
        self, hook: str, order: WorkOrder, tree: Worktree, argv: Sequence[str]
    ) -> CommandResult:
        step = self._agents.announce(order.step(Phase.HOOKS, tree.path), order.attempt)
        return await _run_hook(hook, self._agents, step, argv, order.spec.policy.check_timeout)


@attrs.frozen(kw_only=True)
class PrePushHook:
    """Runs the repo's pre-push hook apart from the push itself, which has the forge's token."""

    _agents: AgentRunner
    _workspace: Workspace
    _worktrees: Worktrees
    _timeout: float

    async def run(self, remote: str, url: str, update: str) -> str:
        """Run it on the branch's files, and return why it refuses, if it does.

        `update` is the line that git would give it about the ref.
        """
        files = await self._workspace.snapshot_and_track_edits()
        async with self._worktrees.for_hooks(None, files) as tree, tree.staged(files) as commands:
            if not commands.pre_push:
                return ""
            step = self._agents.announce(StepContext(phase=Phase.HOOKS, folder=tree.path))
            argv = (*commands.pre_push, remote, url, update)
            result = await _run_hook("pre-push", self._agents, step, argv, self._timeout)
        return "" if result.exit_code == 0 else _refusal("pre-push", result, "push")


async def _run_hook(
    hook: str, agents: AgentRunner, step: StepContext, argv: Sequence[str], seconds: float
) -> CommandResult:
    title, command = f"Run the repo's {hook} hook", f"git hook run {hook}"
    request = Request(kind=ToolKind.COMMAND, title=title, command=command, cwd=step.folder)
    await agents.record_confirmed(step, request)
    async with agents.environment(step) as environment:
        result = await environment.run(
            argv,
            cwd=environment.workspace,
            timeout=seconds,
            output_limit=OUTPUT_LIMIT,
            env={"NO_COLOR": "1", **agents.folder_env.get(step.folder, {})},
        )
    agents.write_log(step, {"hooks.log": result.stderr})
    return result


def _refusal(hook: str, result: CommandResult, what: str = "commit") -> str:
    timed_out = result.exit_code is None
    how = f"timed out after {result.seconds:.0f} s" if timed_out else f"refused the {what}"
    return f"The repo's {hook} hook {how}.\n{result.stderr}".rstrip()
