"""What runs for a whole run: the gate before the first Task, and everything on the final files."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

import attrs

from linx.domain.delivery.events import CheckEnded, NoticeKind, Phase
from linx.domain.delivery.evidence import Breakage, CheckOutcome, CheckRun, Standing, Strength
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.policy import Gate, GateTime
from linx.domain.delivery.steering import holds_folder
from linx.domain.delivery.test_results import (
    Assessment,
    CheckResult,
    assess_against_baseline,
    file_of,
)
from linx.domain.delivery.tree import Snapshot, short_list
from linx.domain.delivery.work import StepContext
from linx.domain.errors import BadInput
from linx.ports.tree import Checkout
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.checks import Checks
from linx.services.delivery.run import RunContext
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.workspace import Workspace
from linx.services.delivery.worktrees import Worktrees

# A Task that keeps breaking another's checks, or the gate, ends as a failure.
_MAX_REOPENINGS = 2


@attrs.frozen
class _RequiredCheck:
    """A command that must hold on the final files, and for a Task's check, whose it is."""

    command: str
    assess: Callable[[CheckResult], Assessment]
    owner: Delivery | None = None


@attrs.define(kw_only=True)
class GateKeeper:
    """Runs the gate at the start and with every check at the end, and finds who broke one."""

    _gate: Gate
    _backlog: RunBacklog
    _workspace: Workspace
    _worktrees: Worktrees
    _agents: AgentRunner
    _checks: Checks
    _run_context: RunContext
    # How each command of the gate ended before the first Task. None until `start`.
    _at_start: dict[str, CheckResult] | None = attrs.field(default=None, init=False)
    _reopenings: Counter[str] = attrs.field(factory=Counter, init=False)
    # The files and the commands of the last final checks that reopened nothing.
    _last_checked: tuple[Snapshot, set[str]] | None = attrs.field(default=None, init=False)
    # The commands of the gate that fail on those files, and the tests that are red there.
    red: list[str] = attrs.field(factory=list, init=False)
    _red_tests: dict[str, None] = attrs.field(factory=dict, init=False)

    @property
    def per_task_baseline(self) -> tuple[CheckRun, ...]:
        """The first runs of the commands that run before each Task is accepted."""
        results = (self._at_start or {}).values() if self._gate.at is GateTime.TASK else ()
        return tuple(result.run for result in results)

    @property
    def waits_for_end(self) -> bool:
        """Whether there is a gate that only the final checks hold the Tasks to."""
        return bool(self._at_start) and self._gate.at is GateTime.END

    async def start(self) -> None:
        """Run the gate before the first Task, unless an earlier run of this Issue did."""
        if self._at_start is not None:
            return
        issue = self._backlog.issue
        # One that could not even run then may only have lacked something that is there now.
        stored = issue.gate_at_start if issue else ()
        earlier = {run.command: run for run in stored if not run.unexplained}
        results = {
            c: CheckResult.from_record(earlier[c]) for c in self._gate.commands if c in earlier
        }
        if new := [command for command in self._gate.commands if command not in results]:
            results |= await self._first_results(new)
            await self._backlog.update_issue(gate_at_start=tuple(r.run for r in results.values()))
        self._at_start = {}
        for command, result in results.items():
            if self._gate.proposed and result.run.unexplained:
                self._run_context.notice(
                    NoticeKind.GATE_DROPPED, str(result.run).partition("\n")[0]
                )
            elif result.run.outcome is CheckOutcome.REFUSED:
                raise BadInput(
                    f"The gate's {result.run}\nNo Task was started, as it could never pass. "
                    "Allow it with --allow, or take it out of the gate."
                )
            else:
                self._at_start[command] = result

    async def check_final_files(self, deliveries: Sequence[Delivery]) -> bool:
        """Run the gate and these Deliveries' checks. Return whether a Task was reopened."""
        await self.start()
        landed = sorted(deliveries, key=lambda delivery: delivery.ended)
        required = self._required_checks(landed)
        commands, workspace = {each.command for each in required}, self._workspace
        if not required:
            return False
        files = await workspace.checkpoint_before_checks()
        if (
            (last := self._last_checked)
            and last[1] == commands
            and await workspace.same(last[0], files)
        ):
            return False
        async with self._worktrees.for_final_checks(self._backlog.tasks) as checkout:
            tree = checkout or workspace.tree
            step = self._agents.announce(StepContext(phase=Phase.RECHECK, folder=tree.path))
            failed = await self._failures(step, required, files)
            # Another branch's files say nothing against this run's Tasks.
            await workspace.branch.require()
            # The earlier checks have not seen what a later one, or the user, changed meanwhile.
            await workspace.volatile.note_checks(tree, files, now := await tree.snapshot())
            if not failed and not await workspace.same(files, now):
                self._checks.environment_changed(tree.path)
                failed = await self._failures(
                    step, required, await workspace.checkpoint_before_checks()
                )
            self.red = []
            reopened = await self._reopen_culprits(failed, landed, checkout)
        if self.waits_for_end and not any(each.owner is None for each, _ in failed):
            for each in landed:
                await self._restore_strength(self._backlog.deliveries[each.task_id])
        if not failed and self._at_start:
            # A later `undo` or `retry` is held to the files of its own day.
            await self._backlog.update_issue(gate_at_start=())
        if reopened:
            return True
        # A worktree has not seen what was edited or committed while the checks ran there.
        checked = await tree.snapshot() if tree is workspace.tree else files
        self._last_checked = checked, commands
        return bool(workspace.on_branch) and await self.check_final_files(deliveries)

    def notice_what_is_red(self) -> None:
        """Give notice of what was still red in the last final checks."""
        for command in self.red:
            self._run_context.notice(NoticeKind.GATE_RED, command)
        if self._red_tests:
            self._run_context.notice(NoticeKind.TESTS_RED, short_list(tuple(self._red_tests), 10))

    async def _first_results(self, commands: Sequence[str]) -> dict[str, CheckResult]:
        workspace, checks, results = self._workspace, self._checks, {}
        async with self._worktrees.for_first_gate(self._backlog.tasks) as checkout:
            tree, files = checkout or workspace.tree, await workspace.checkpoint_before_checks()
            step = self._agents.announce(StepContext(phase=Phase.GATE, folder=tree.path))
            async with self._without_interrupted_work(checkout, files) as shown:
                for each in commands:
                    if known := await checks.cached_result(each, shown):
                        # It ran as the worktree was tried out, and is the gate's first run too.
                        ended = CheckEnded(task_id=None, phase=Phase.GATE, check=known.run)
                        self._run_context.emit(ended)
                    results[each] = await checks.result_for(step, each, shown, confirm=True)
            await workspace.volatile.note_checks(tree, files, await tree.snapshot())
        return results

    @contextlib.asynccontextmanager
    async def _without_interrupted_work(
        self, checkout: Checkout | None, files: Snapshot
    ) -> AsyncIterator[Snapshot]:
        """Show the folder's `files` less a Task's half-done work, and yield what is shown.

        Otherwise what that work has broken would count as red from before.
        """
        workspace, shown = self._workspace, files
        left = next(filter(holds_folder, self._backlog.deliveries.values()), None)
        if left and left.base and workspace.repository:
            shown = await workspace.rebased(left.result or files, files, left.base) or left.base
        async with workspace.swapped_to(checkout if shown != files else None, shown):
            yield shown

    def _required_checks(self, landed: Sequence[Delivery]) -> list[_RequiredCheck]:
        findings = (f for d in landed if d.review for f in d.review.test_changes)
        justified_files = {f.path for f in findings if f.status is Standing.MET}
        # Where the gate ran for each Task, every test that went missing has been judged already.
        judged = self._gate.at is GateTime.TASK
        gate = [
            _RequiredCheck(
                command, partial(_assess_gate_command, start, None if judged else justified_files)
            )
            for command, start in (self._at_start or {}).items()
        ]
        # Of Tasks that share a check, the last to be accepted answers for it.
        owners = {run.command: (each, run) for each in landed for run in each.after}
        return gate + [
            _RequiredCheck(
                command, partial(assess_against_baseline, CheckResult.from_record(run)), owner
            )
            for command, (owner, run) in owners.items()
        ]

    async def _failures(
        self, step: StepContext, required: Sequence[_RequiredCheck], files: Snapshot
    ) -> list[tuple[_RequiredCheck, Assessment]]:
        failed, self._red_tests = [], {}
        for each in required:
            result, assessment = await self._checks.run_and_assess(
                step, each.command, files, each.assess
            )
            self._red_tests |= dict.fromkeys(assessment.still_failing)
            if assessment.failure:
                failed.append((each, assessment))
            elif result.run.flaky and each.owner:
                await self._lower_strength(each.owner)
        return failed

    async def _lower_strength(self, delivery: Delivery) -> None:
        """Lower an accepted Delivery's strength from proven to checked."""
        *earlier, last = delivery.attempts
        if last.strength is Strength.PROVEN:
            attempts = (*earlier, attrs.evolve(last, strength=Strength.CHECKED))
            weaker = attrs.evolve(delivery, attempts=attempts, strength=Strength.CHECKED)
            await self._backlog.save(weaker)

    async def _restore_strength(self, delivery: Delivery) -> None:
        """Give accepted work the strength that was held back until the gate had run."""
        if delivery.accepted and delivery.strength is not (
            earned := delivery.attempts[-1].strength
        ):
            await self._backlog.save(attrs.evolve(delivery, strength=earned))

    async def _reopen_culprits(
        self,
        failed: Sequence[tuple[_RequiredCheck, Assessment]],
        landed: Sequence[Delivery],
        checkout: Checkout | None,
    ) -> bool:
        """Reopen the Task that broke each command, and return whether there was any."""
        blamed: dict[str, list[tuple[Breakage, str]]] = {}
        unrepaired = {
            breakage.command
            for task in self._backlog.tasks
            if (last := self._backlog.deliveries.get(task.id)) and not last.accepted
            for breakage in last.broke
        }
        for required_check, assessment in failed:
            owner, start = required_check.owner, (self._at_start or {}).get(required_check.command)
            if required_check.command in unrepaired:
                # The Task that broke it is known, and its repair failed. No other is to blame.
                if owner:
                    await self._lower_strength(owner)
                else:
                    self.red.append(required_check.command)
                continue
            never_passed = owner is None and start is not None and start.run.unexplained
            suspects = landed[landed.index(owner) + 1 :] if owner else landed
            culprit = (
                None if never_passed else await self._bisect(required_check, suspects, checkout)
            )
            if culprit := culprit or owner:
                breakage = Breakage(command=required_check.command, tests=assessment.broken)
                blamed.setdefault(culprit.task_id, []).append((breakage, assessment.failure))
            else:
                self.red.append(required_check.command)
        for task_id, causes in blamed.items():
            self._reopenings[task_id] += 1
            self._run_context.notice(NoticeKind.REOPENED, causes[0][0].command, task_id)
            await self._backlog.reopen(
                task_id,
                f"On the final files, {causes[0][1]}",
                broke=tuple(dict.fromkeys(breakage for breakage, _ in causes)),
                for_good=self._reopenings[task_id] > _MAX_REOPENINGS,
            )
        return bool(blamed)

    async def _bisect(
        self,
        required_check: _RequiredCheck,
        suspects: Sequence[Delivery],
        checkout: Checkout | None,
    ) -> Delivery | None:
        """Return the Delivery with whose work the command stops holding, if one did that.

        Without git there are no checkpoints to try, so a lone suspect is taken to be it.
        """
        if checkout is None or not suspects:
            return suspects[0] if len(suspects) == 1 and not required_check.owner else None
        step = self._agents.announce(StepContext(phase=Phase.BISECT, folder=checkout.path))

        async def holds(files: Snapshot | None) -> bool:
            assert files is not None
            known = await self._checks.cached_result(required_check.command, files)
            async with self._workspace.swapped_to(None if known else checkout, files):
                if not known:
                    await self._worktrees.prepare_final(files)
                result = await self._checks.result_for(
                    step, required_check.command, files, confirm=True
                )
            return not required_check.assess(result).failure

        low, high = 0, len(suspects)
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (middle + 1, high) if await holds(suspects[middle].result) else (low, middle)
            )
        # What fails before a Task's work too was broken by the user, between two Tasks.
        return suspects[low] if low < len(suspects) and await holds(suspects[low].base) else None


def _assess_gate_command(
    start: CheckResult, justified_files: set[str] | None, now: CheckResult
) -> Assessment:
    """Hold a command of the gate to its first run. Only tests that were red then may be red.

    Tests may be missing from the files in `reasoned`, or with None, from any.
    """
    held = assess_against_baseline(start, now)
    if not held.failure and now.run.red and (now.run.unexplained or start.run.unexplained):
        return Assessment(failure=str(now.run))
    lost = tuple(
        t for t in held.missing if justified_files is not None and file_of(t) not in justified_files
    )
    if lost and not held.failure:
        why = f"`{now.run.command}` no longer runs these tests: {short_list(lost, 20)}."
        return Assessment(failure=why, broken=lost)
    return held
