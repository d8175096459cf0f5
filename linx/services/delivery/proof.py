"""The evidence for one attempt, from running things: its checks, the gate and two counter-checks.

It trusts neither the planner's choice of checks nor the reviewer's good will. docs/proof.md has
the rules in a user's words, and `domain/delivery/test_results.py` compares single tests.
"""

import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence
from functools import partial

import attrs

from linx.domain.delivery import weakening
from linx.domain.delivery.check_inputs import files_reached, files_run, runs_code
from linx.domain.delivery.events import Phase
from linx.domain.delivery.evidence import CheckOutcome, CheckRun, Fault, Standing, Strength
from linx.domain.delivery.test_results import (
    Assessment,
    CheckResult,
    Result,
    assess_against_baseline,
    assess_task_check,
    file_of,
)
from linx.domain.delivery.tree import (
    FileChange,
    IgnoredChanges,
    Snapshot,
    TaskFiles,
    short_list,
)
from linx.domain.delivery.weakening import Suspect
from linx.domain.delivery.work import StepContext, WorkOrder
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.checks import Checks
from linx.services.delivery.folders import TaskFolder
from linx.services.delivery.workspace import Workspace

TESTS_MISSING = "tests that ran before are skipped or gone"
_OLD_TESTS_FAIL = "old tests fail on the new code, and pass only with the changed test files"
_SET_UP_AFRESH = (
    "Dependencies are installed afresh before the checks: one that no manifest names is missing."
)
_UNUSABLE = (CheckOutcome.CANNOT_RUN, CheckOutcome.REFUSED)


@attrs.define(kw_only=True)
class Proof:
    """What running things showed of an attempt. With no `fault`, only the review is left."""

    files: TaskFiles
    changes: Sequence[FileChange] = ()
    checks: list[CheckResult] = attrs.field(factory=list)
    gate: list[CheckResult] = attrs.field(factory=list)
    fault: Fault | None = None
    detail: str = ""
    # The review must judge each of these.
    suspects: list[Suspect] = attrs.field(factory=list)
    still_failing: list[str] = attrs.field(factory=list)
    strength: Strength = Strength.CHECKED
    # Ignored files that the Task made, and that no check needs or makes again.
    ignored: tuple[str, ...] = ()

    @property
    def results(self) -> list[CheckResult]:
        """The results of the checks and the gate, one for each command."""
        return list({r.run.command: r for r in (*self.checks, *self.gate)}.values())

    def add(self, result: CheckResult, assessment: Assessment, *, own: bool) -> None:
        """Record a command's result, and the fault if it does not hold."""
        (self.checks if own else self.gate).append(result)
        self.suspects += weakening.suspects_for_tests(assessment.missing, TESTS_MISSING)
        self.still_failing += assessment.still_failing
        if assessment.failure:
            unusable = own and result.run.outcome in _UNUSABLE
            usual = Fault.CHECK_FAILED if own else Fault.GATE_BROKEN
            self.fault, self.detail = (
                Fault.CHECK_UNUSABLE if unusable else usual,
                assessment.failure,
            )


@attrs.define(kw_only=True)
class Prover:
    """Gathers the evidence for the attempts of one Delivery, in its folder."""

    _agents: AgentRunner
    _checks: Checks
    _folder: TaskFolder
    _workspace: Workspace
    # How each command ends without the Task's work, and the base that this is true of.
    _before: dict[str, CheckResult] = attrs.field(factory=dict, init=False)
    _before_base: Snapshot = attrs.field(default="", init=False)

    async def baseline(self, order: WorkOrder) -> tuple[TaskFiles, tuple[CheckRun, ...]]:
        """Run the Task's checks and the gate before any work. Return the checks' runs."""
        step = StepContext(
            phase=Phase.BASELINE, folder=self._folder.tree.path, task=order.task, log=order.log
        )
        if order.task.checks:
            self._agents.announce(step)
        runs: list[CheckRun] = []
        async with self._swapped_to(order.base, order.files):
            for command in dict.fromkeys((*order.task.checks, *order.gate_commands)):
                # A flake here would make any change look proven. One true failure is enough.
                confirm = command in order.gate_commands or not any(run.red for run in runs)
                result = await self._checks.result_for(step, command, order.base, confirm=confirm)
                self._before[command] = result
                runs += [result.run] if command in order.task.checks else []
        files = await self._folder.after_checks(order.task_files)
        if order.files == order.base:
            # Whatever the checks changed is not the Task's work, as there is none yet.
            files = TaskFiles(files.now, files.now)
        self._before_base = files.base
        return files, tuple(runs)

    async def prove(self, order: WorkOrder) -> Proof:
        """Run everything that can refute an attempt, on what would land and nothing else."""
        tree = self._folder.tree
        proof = Proof(files=order.task_files, changes=await tree.changes(order.base, order.files))
        if tied := self._tied_to_worktree(order, proof.changes):
            return attrs.evolve(proof, fault=Fault.WOULD_NOT_LAND, detail=tied)
        ignored = await self._ignored_changes(order)
        commands = (*order.task.checks, *order.gate_commands)
        reached = await files_reached(commands, partial(tree.read, order.base))
        before = await self._results_before(order, (*commands, *(b.command for b in order.broke)))
        run = (files_run(commands) | reached) - self._workspace.volatile.made_by_checks
        test_files = [change for change in proof.changes if weakening.runs_tests(change, run)]

        async with self._hiding_ignored(ignored.made):
            # Of a worker's installs and build output, only what the set-up makes again may count.
            if failed := await self._folder.prepare(order.task, order.files, afresh=ignored.any):
                return attrs.evolve(proof, fault=Fault.CHECK_FAILED, detail=f"The set-up {failed}")
            await self._run_checks(order, before, proof, gate=self._gate_is_due(order, test_files))
            old_tests_hold = False
            if not proof.fault:
                if test_files and proof.results and self._folder.checkout:
                    self._start_step(order, Phase.COUNTER_CHECK)
                proof.strength = await self._strength(order, proof, test_files)
                old_tests_hold = await self._old_tests_on_new_code(order, before, proof, test_files)
            if ignored.made:
                remade = (await self._ignored_changes(order)).made
                proof.ignored = tuple(sorted(set(ignored.made).difference(remade)))
        if proof.fault and proof.ignored:
            await self._blame_ignored_files(order, before, proof)
        if proof.fault and ignored.any and tree.path != order.spec.workspace:
            proof.detail += f"\n{_SET_UP_AFRESH}"

        proof.files = await self._folder.after_checks(order.task_files, ran=bool(proof.results))
        if proof.files != order.task_files:
            proof.changes = await tree.changes(proof.files.base, proof.files.now)
        proof.suspects += await self._suspects(order, proof, reached, ignored, old_tests_hold)
        return proof

    async def prove_merged(self, order: WorkOrder, neighbours: Iterable[str]) -> Proof:
        """Run the checks and the gate on work that was merged with the user's present files.

        `neighbours` are the checks of the Tasks that landed meanwhile.
        """
        proof, step = Proof(files=order.task_files), self._step(order, Phase.MERGE)
        ignored = await self._ignored_changes(order, expire=False)
        own = {c: self._before.get(c) or _recorded(order, c) for c in order.task.checks}
        gate = await self._results_before(order, order.gate_commands)
        async with self._hiding_ignored(ignored.made):
            afresh = bool(ignored.made)
            if failed := await self._folder.prepare(order.task, order.files, afresh=afresh):
                return attrs.evolve(proof, fault=Fault.CHECK_FAILED, detail=f"The set-up {failed}")
            for command, before in own.items():
                assess = partial(assess_task_check, before, checks=order.task.checks)
                result, assessment = await self._checks.run_and_assess(
                    step, command, order.files, assess
                )
                proof.add(result, attrs.evolve(assessment, missing=()), own=True)
                if proof.fault:
                    return proof
            for command in dict.fromkeys((*gate, *(c for c in neighbours if c not in own))):
                # A neighbour's check nearly always passes, and then needs nothing to compare with.
                if command not in gate:
                    if not (await self._checks.result_for(step, command, order.files)).run.red:
                        continue
                    gate |= await self._results_before(order, [command])
                assess = partial(assess_against_baseline, gate[command])
                proof.add(
                    *await self._checks.run_and_assess(step, command, order.files, assess),
                    own=False,
                )
                if proof.fault:
                    return proof
        review = order.attempt.review
        reasoned = (
            {f.item for f in review.test_changes if f.status is Standing.MET} if review else ()
        )
        if missing := [s for s in proof.suspects if s.item not in reasoned]:
            proof.fault, proof.detail = Fault.TESTS_WEAKENED, "\n".join(map(str, missing))
        return proof

    # The checks and the gate.

    async def _run_checks(
        self, order: WorkOrder, before: dict[str, CheckResult], proof: Proof, *, gate: bool
    ) -> None:
        """Run the Task's checks, then what it broke earlier and the gate, until one fails."""
        others = {command: before[command] for command in order.gate_commands if gate}
        others |= {each.command: before[each.command].as_before(each) for each in order.broke}
        if order.task.checks:
            step = self._start_step(order, Phase.CHECKS)
        for command in order.task.checks:
            assess = partial(assess_task_check, before[command], checks=order.task.checks)
            proof.add(
                *await self._checks.run_and_assess(step, command, order.files, assess), own=True
            )
            if proof.fault:
                return
        if others:
            step = self._start_step(order, Phase.GATE)
        for command, earlier in others.items():
            assess = partial(assess_against_baseline, earlier)
            proof.add(
                *await self._checks.run_and_assess(step, command, order.files, assess), own=False
            )
            if proof.fault:
                return

    def _gate_is_due(self, order: WorkOrder, test_files: Sequence[FileChange]) -> bool:
        """Return whether the gate runs now. In a worktree it runs on the merged files anyway.

        There it comes before the review too only if it may have something to tell the review.
        """
        lost_tests = any(each.fault is Fault.TESTS_WEAKENED for each in order.earlier_attempts)
        in_place = self._folder.tree.path == order.spec.workspace
        return in_place or bool(test_files) or lost_tests or order.task.claimed

    async def _results_before(
        self, order: WorkOrder, commands: Iterable[str]
    ) -> dict[str, CheckResult]:
        """Return how each command ends on the order's base, running it there only if need be."""
        if not (self._before_base and await self._workspace.same(self._before_base, order.base)):
            self._before, self._before_base = {}, order.base
        wanted, step = dict.fromkeys(commands), self._step(order, Phase.BASELINE)
        for command in wanted:
            known = self._before.get(command) or await self._checks.cached_result(
                command, order.base
            )
            only_own = command in order.task.checks and command not in order.gate_commands
            recorded = _recorded(order, command)
            if not known and self._folder.checkout and (recorded.run.tests or not only_own):
                async with self._swapped_to(order.base, order.files):
                    known = await self._checks.result_for(step, command, order.base, confirm=True)
            self._before[command] = known or recorded
        return {command: self._before[command] for command in wanted}

    # The two counter-checks.

    async def _strength(
        self, order: WorkOrder, proof: Proof, test_files: Sequence[FileChange]
    ) -> Strength:
        """Say how good the evidence is. For changed tests, run the new tests on the old code."""
        if not order.task.checks:
            return Strength.REVIEWED
        runs = (*order.baseline, *(result.run for result in proof.checks))
        if any(run.flaky for run in runs) or any(result.run.red for result in proof.checks):
            return Strength.CHECKED
        if any(result.run.unexplained for result in proof.gate):
            # Nobody can say that a gate holds which is red with no single tests to compare.
            return Strength.CHECKED
        if order.broke:
            was_proven = order.earlier_strength is Strength.PROVEN
            return Strength.PROVEN if was_proven else Strength.CHECKED
        if test_files:
            fails_without = await self._fails_on_old_code(order, order.task.checks, test_files)
            if fails_without and await self._hides_new_tests(order, proof, test_files):
                return Strength.CHECKED
        else:
            changed = not await self._workspace.same(order.base, order.files)
            fails_without = changed and any(run.red for run in order.baseline)
        return Strength.PROVEN if fails_without else Strength.CHECKED

    async def _hides_new_tests(
        self, order: WorkOrder, proof: Proof, test_files: Sequence[FileChange]
    ) -> bool:
        """Return whether the Task brings a test and also keeps it from failing.

        No comparison with earlier results shows that. The test is skipped, replaced by another of
        its name, or fails once the settings that run it are as they were.
        """
        changed = {change.path for change in test_files}
        reporting = [result for result in proof.results if result.tests]
        for after in reporting:
            before = self._before[after.run.command].tests
            skipped = (id for id, result in after.tests.items() if result is Result.SKIPPED)
            if any(id not in before and file_of(id) in changed for id in skipped):
                return True
        ran = [id for result in reporting for id in result.tests]
        if any(weakening.replaces_own_test(change, ran) for change in test_files):
            return True
        settings = {change.path for change in test_files if weakening.may_hide_tests(change)}
        checkout = self._folder.checkout
        if not (checkout and reporting and settings and changed - settings):
            return False
        files = await checkout.overlay(order.files, order.base, sorted(settings))
        step = self._step(order, Phase.COUNTER_CHECK)
        async with self._swapped_to(files, order.files):
            for after in reporting:
                old = await self._checks.result_for(step, after.run.command, files, confirm=True)
                failing = (id for id, result in old.tests.items() if result is Result.FAILED)
                if any(after.tests.get(id) is not Result.FAILED for id in failing):
                    return True
        return False

    async def _fails_on_old_code(
        self, order: WorkOrder, commands: Sequence[str], test_files: Sequence[FileChange]
    ) -> bool:
        """Return whether a command fails on the base with only the changed test files added."""
        if (checkout := self._folder.checkout) is None:
            return False
        files = await checkout.overlay(order.base, order.files, [c.path for c in test_files])
        step = self._step(order, Phase.COUNTER_CHECK)
        async with self._swapped_to(files, order.files):
            for command in commands:
                if (await self._checks.result_for(step, command, files, confirm=True)).run.red:
                    return True
        return False

    async def _old_tests_on_new_code(
        self,
        order: WorkOrder,
        before: dict[str, CheckResult],
        proof: Proof,
        test_files: Sequence[FileChange],
    ) -> bool:
        """Run the commands with the test files as they were, and add a Suspect for what fails.

        Return whether every command held, or False if this cannot be run.
        """
        if not (test_files and proof.results and (checkout := self._folder.checkout)):
            return False
        files = await checkout.overlay(order.files, order.base, [c.path for c in test_files])
        step = self._step(order, Phase.COUNTER_CHECK)
        altered = [c for c in test_files if not weakening.only_adds_tests(c, order.first_failures)]
        found: list[Suspect] = []
        only_with_new_files: list[str] = []
        async with self._swapped_to(files, order.files):
            for after in proof.results:
                command = after.run.command
                needs_new_files = before[command].run.red and not altered
                assess = partial(_old_tests_hold, before[command], after, needs_new_files)
                old, held = await self._checks.run_and_assess(step, command, files, assess)
                if held.broken:
                    found += weakening.suspects_for_tests(held.broken, _OLD_TESTS_FAIL)
                elif held.failure:
                    found += _blame(altered or test_files, command)
                elif old.run.red and not (after.run.red or after.tests):
                    only_with_new_files.append(command)
        # With no single tests to go by, a new file that passes the check with no new code may
        # well be patching that code. One that the check names is simply what was asked for.
        for command in only_with_new_files:
            unasked = [c for c in test_files if c.path not in files_run([command])]
            if unasked and not await self._fails_on_old_code(order, [command], test_files):
                found += _blame(unasked, command)
        found = found or await self._new_tests_under_old_scripts(order, proof, test_files, altered)
        proof.suspects += found
        return not found

    async def _new_tests_under_old_scripts(
        self,
        order: WorkOrder,
        proof: Proof,
        test_files: Sequence[FileChange],
        altered: Sequence[FileChange],
    ) -> list[Suspect]:
        """Return the changed scripts and settings without which the Task's own tests fail.

        The old tests cannot show an `exit 0` that hides only new ones, nor can a bare exit code.
        """
        scripts = [change for change in altered if weakening.may_hide_tests(change)]
        commands = [r.run.command for r in proof.results if not (r.tests or r.run.red)]
        checkout = self._folder.checkout
        if not (checkout and commands and 0 < len(scripts) < len(test_files)):
            return []
        files = await checkout.overlay(order.files, order.base, [c.path for c in scripts])
        step = self._step(order, Phase.COUNTER_CHECK)
        async with self._swapped_to(files, order.files):
            for command in commands:
                if (await self._checks.result_for(step, command, files, confirm=True)).run.red:
                    return _blame(scripts, command)
        return []

    # What would not land.

    def _tied_to_worktree(self, order: WorkOrder, changes: Sequence[FileChange]) -> str:
        """Return a complaint about the files and links that hold the worktree's own path."""
        folder = self._folder.tree.path
        tied = [change.path for change in changes if any(folder in s for s in change.lines("+"))]
        if folder == order.spec.workspace or not tied:
            return ""
        return (
            f"These name {folder}, which is gone once the Task has landed: "
            f"{short_list(tuple(tied), 20)}. Use a relative path."
        )

    async def _ignored_changes(self, order: WorkOrder, *, expire: bool = True) -> IgnoredChanges:
        checkout, listing = self._folder.checkout, order.ignored_before
        changes = await checkout.ignored_changes(listing) if checkout and listing else None
        if expire and (changes is None or changes.any):
            self._checks.environment_changed(self._folder.tree.path)
        return changes or IgnoredChanges()

    async def _blame_ignored_files(
        self, order: WorkOrder, before: dict[str, CheckResult], proof: Proof
    ) -> None:
        """Set the fault WOULD_NOT_LAND if the failed command passes with ignored files."""
        own = not proof.gate
        command = (proof.checks if own else proof.gate)[-1].run.command
        result = await self._checks.run(self._step(order, Phase.CHECKS), command)
        assess = (
            partial(assess_task_check, checks=order.task.checks) if own else assess_against_baseline
        )
        if not assess(before[command], result).failure:
            proof.fault = Fault.WOULD_NOT_LAND
            proof.detail = (
                f"`{command}` passes only with files that git ignores, and those are not "
                f"delivered: {short_list(proof.ignored, 20)}. Put them where git tracks them, or "
                f"correct the ignore rule.\nWithout them, {proof.detail}"
            )

    # What the review has to judge.

    async def _suspects(
        self,
        order: WorkOrder,
        proof: Proof,
        reached: set[str],
        ignored: IgnoredChanges,
        old_tests_hold: bool,
    ) -> list[Suspect]:
        """Return the changes that could make checks pass without the work being done."""
        checks = (*order.guarded_checks, *order.gate_commands)
        by_name = weakening.suspect_changes(proof.changes, checks, order.first_failures, reached)
        results = (*proof.results, *self._before.values())
        is_cleared = partial(
            weakening.cleared_by_evidence,
            tested={file_of(id) for result in results for id in result.tests} if by_name else set(),
            has_gate=bool(proof.gate),
            old_tests_hold=old_tests_hold,
        )
        by_name = tuple(attrs.evolve(s, grave=False) if is_cleared(s) else s for s in by_name)
        exit_code_only = any(
            not result.tests and runs_code(result.run.command) for result in proof.checks
        )
        return [
            *order.suspects,
            *(weakening.early_exits(proof.changes) if exit_code_only else ()),
            *by_name,
            *await self._folder.ignored_check_settings(order.since),
            *weakening.ignored_file_suspects(proof.ignored, ignored.tampered),
        ]

    @contextlib.asynccontextmanager
    async def _swapped_to(self, snapshot: Snapshot, present: Snapshot) -> AsyncIterator[None]:
        """Swap the files in which two snapshots differ, and none that was written since."""
        checkout, written = self._folder.checkout if snapshot != present else None, set[str]()
        if checkout:
            written.update(await checkout.changed_paths(present, await checkout.snapshot()))
            written.difference_update(await checkout.changed_paths(present, snapshot))
        async with self._workspace.swapped_to(checkout, snapshot, keep=written):
            yield

    def _hiding_ignored(
        self, ignored: Sequence[str]
    ) -> contextlib.AbstractAsyncContextManager[None]:
        checkout = self._folder.checkout
        return (
            checkout.hiding_ignored(ignored) if checkout and ignored else contextlib.nullcontext()
        )

    def _step(self, order: WorkOrder, phase: Phase) -> StepContext:
        return order.step(phase, self._folder.tree.path)

    def _start_step(self, order: WorkOrder, phase: Phase) -> StepContext:
        return self._agents.announce(self._step(order, phase), order.attempt)


def _recorded(order: WorkOrder, command: str) -> CheckResult:
    """Return what the stored evidence says of a command before the work, or else a pass."""
    runs = (run for run in (*order.baseline, *order.gate) if run.command == command)
    unknown = CheckRun(command=command, outcome=CheckOutcome.PASSED, exit_code=0)
    return CheckResult.from_record(next(runs, unknown))


def _old_tests_hold(
    before: CheckResult, after: CheckResult, needs_new_files: bool, old: CheckResult
) -> Assessment:
    """Compare a run with the old test files against the real one, `after`."""
    if old.tests:
        failing = (id for id, result in old.tests.items() if result is Result.FAILED)
        broken = tuple(id for id in failing if after.tests.get(id) is not Result.FAILED)
        return Assessment(failure=str(old.run) if broken else "", broken=broken)
    # It ran no test before either: it names one that the Task adds.
    is_new = before.run.red and not before.run.tests and bool(after.tests)
    if not old.run.red or after.run.red or needs_new_files or is_new:
        return Assessment()
    return Assessment(failure=str(old.run))


def _blame(changes: Iterable[FileChange], command: str) -> list[Suspect]:
    reason = f"`{command}` fails on the new code with this file as it was"
    return [Suspect(path=change.path, reason=reason) for change in changes]
