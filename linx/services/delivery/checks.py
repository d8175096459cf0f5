"""Commands that linx runs itself, under the same rules and boundary as an agent's."""

import asyncio
import contextlib
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Callable, Sequence

import attrs

from linx.domain.approval import Decision, Request
from linx.domain.delivery.events import CheckEnded, NoticeKind, Phase
from linx.domain.delivery.evidence import CheckOutcome, CheckRun
from linx.domain.delivery.test_results import Assessment, CheckResult, summarize
from linx.domain.delivery.tree import Snapshot
from linx.domain.delivery.work import StepContext
from linx.domain.events import Refusal
from linx.domain.masking import Secrets
from linx.domain.tools import ToolKind
from linx.domain.usage import Usage
from linx.ports.checks import CheckOutput, CheckRunner
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.run import RunContext
from linx.services.delivery.workspace import Workspace

OUTPUT_LIMIT = 12_000
_OUTCOMES = {
    0: CheckOutcome.PASSED,
    None: CheckOutcome.TIMED_OUT,
    126: CheckOutcome.CANNOT_RUN,
    127: CheckOutcome.CANNOT_RUN,
}
_CUT_SHORT = "linx: the test runner started, and ended without reporting its tests."
_RESULTS_KEPT_PER_JOB = 24


@attrs.define
class _KnownResult:
    """How a command ended on some files. `folder` is None once its environment has changed."""

    files: Snapshot
    folder: str | None
    result: CheckResult


class _CheckSlots:
    """Lets the checks of several workers run side by side, or one of them alone."""

    def __init__(self) -> None:
        # Set once two checks have got in each other's way, as over a fixed port.
        self.always_alone = False
        self._admission_lock = asyncio.Lock()
        self._running: list[asyncio.Event] = []
        self._starts = 0

    @contextlib.asynccontextmanager
    async def take(self, *, alone: bool) -> AsyncIterator[Callable[[], bool]]:
        """Hold a slot for one check during the block, or with `alone`, every slot.

        The function that this yields says whether another check overlapped.
        """
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self._admission_lock)
            if alone or self.always_alone:
                for other in list(self._running):
                    await other.wait()
            else:
                await stack.aclose()
            self._starts += 1
            overlapped, start, ended = bool(self._running), self._starts, asyncio.Event()
            self._running.append(ended)
            try:
                yield lambda: overlapped or self._starts != start
            finally:
                self._running.remove(ended)
                ended.set()


@attrs.define(kw_only=True)
class Checks:
    """Runs check commands, remembers how they ended on which files, and tells a flake from a fault.

    Each command goes down the approval path once in a run, however often it is run.
    """

    _agents: AgentRunner
    _run_context: RunContext
    _runner: CheckRunner
    _workspace: Workspace
    _secrets: Secrets
    _timeout: float
    _reports: Sequence[str]
    _jobs: int
    # Whether checks share no port and no folder, so that they can only slow each other down.
    _isolated: bool
    _decisions: dict[str, Decision] = attrs.field(factory=dict, init=False)
    _asking: defaultdict[str, asyncio.Lock] = attrs.field(
        factory=lambda: defaultdict(asyncio.Lock), init=False
    )
    _slots: _CheckSlots = attrs.field(factory=_CheckSlots, init=False)
    # The newest first.
    _known: deque[_KnownResult] = attrs.field(factory=deque, init=False)
    _logged: Counter[tuple[str, Phase]] = attrs.field(factory=Counter, init=False)
    # The withheld variables that the user has been told of.
    _withheld: set[str] = attrs.field(factory=set, init=False)

    async def run_and_assess(
        self,
        step: StepContext,
        command: str,
        files: Snapshot,
        assess: Callable[[CheckResult], Assessment],
    ) -> tuple[CheckResult, Assessment]:
        """Run a command on `files`, and return its result and its assessment.

        A result that holds is reused. A failure counts only if it comes again with the command
        running alone, and is otherwise a flake.
        """
        known = await self._find(command, files)
        if known and known.folder == step.folder and not (held := assess(known.result)).failure:
            return known.result, held
        result, overlapped = await self._execute(step, command, files)
        assessment = assess(result)
        if assessment.failure and (overlapped or _may_be_flaky(result)):
            result = await self._repeat(step, command, files, overlapped)
            if not (assessment := assess(result)).failure:
                result = self._as_flaky(step, result, overlapped)
                # Or a later attempt on the same files would reuse it as a plain pass.
                self._remember(files, step, result)
        return result, assessment

    async def result_for(
        self, step: StepContext, command: str, files: Snapshot, *, confirm: bool = False
    ) -> CheckResult:
        """Return how a command ends on `files`, from any earlier run or else in the step's folder.

        With `confirm`, a red result is believed only if it comes again.
        """
        if known := await self.cached_result(command, files):
            return known
        first, overlapped = await self._execute(step, command, files)
        if not (first.run.red and (overlapped or (confirm and _may_be_flaky(first)))):
            return first
        second = await self._repeat(step, command, files, overlapped)
        if second.run.red:
            return second
        # A clash with another worker's check says nothing against this one.
        self._slots.always_alone |= overlapped
        return second if overlapped else self._as_flaky(step, second, overlapped)

    async def cached_result(self, command: str, files: Snapshot) -> CheckResult | None:
        """Return how the command last ended on these files, in any folder."""
        found = await self._find(command, files)
        return found.result if found else None

    async def run(self, step: StepContext, command: str) -> CheckResult:
        """Run a command now, and remember nothing of it."""
        return (await self._execute(step, command, None))[0]

    def environment_changed(self, folder: str) -> None:
        """Let no earlier result in the folder stand in for a run any more."""
        for known in self._known:
            if known.folder == folder:
                known.folder = None

    def forget(self) -> None:
        """Drop every result so far, as it came from a copy that lacked something."""
        self._known.clear()

    async def _repeat(
        self, step: StepContext, command: str, files: Snapshot, overlapped: bool
    ) -> CheckResult:
        """Run a command again, alone if another check could get in its way."""
        alone = overlapped or not self._isolated
        return (await self._execute(step, command, files, alone=alone))[0]

    async def _find(self, command: str, files: Snapshot) -> _KnownResult | None:
        runs = [known for known in self._known if known.result.run.command == command]
        found = next((known for known in runs if known.files == files), None)
        for known in () if found else runs[:2]:
            if await self._workspace.same(known.files, files):
                return known
        return found

    async def _execute(
        self, step: StepContext, command: str, files: Snapshot | None, *, alone: bool = False
    ) -> tuple[CheckResult, bool]:
        """Run a command if it is allowed. Return its result, and whether another overlapped it."""
        decision, overlapped = await self._decision(step, command), False
        result = CheckResult(
            CheckRun(command=command, outcome=CheckOutcome.REFUSED, output=decision.reason)
        )
        if decision.allows:
            async with (
                self._slots.take(alone=alone) as was_overlapped,
                self._agents.environment(step) as environment,
            ):
                output = await self._runner.run(
                    command,
                    environment,
                    timeout=self._timeout,
                    output_limit=OUTPUT_LIMIT,
                    reports=self._reports,
                    env=self._agents.folder_env.get(step.folder),
                )
                overlapped = was_overlapped() and (output.exit_code is None or not self._isolated)
                if output.exit_code and not step.read_only:
                    for sentence in environment.explain(f"{output.stdout}\n{output.stderr}"):
                        self._workspace.notice(NoticeKind.SANDBOX_BLOCKED, sentence, step.task_id)
            self._workspace.volatile.paths.update(output.report_files)
            if new := [name for name in output.withheld if name not in self._withheld]:
                self._withheld.update(new)
                self._run_context.notice(NoticeKind.WITHHELD, ", ".join(new))
            self._log(step, command, output)
            result = _result_of(command, output)
        result = attrs.evolve(result, run=self._secrets.mask_all(result.run))
        self._run_context.emit(CheckEnded(task_id=step.task_id, phase=step.phase, check=result.run))
        if files is not None:
            self._remember(files, step, result)
        return result, overlapped

    def _remember(self, files: Snapshot, step: StepContext, result: CheckResult) -> None:
        self._known.appendleft(_KnownResult(files, step.folder, result))
        if len(self._known) > _RESULTS_KEPT_PER_JOB * self._jobs:
            self._known.pop()

    def _as_flaky(self, step: StepContext, result: CheckResult, overlapped: bool) -> CheckResult:
        self._slots.always_alone |= overlapped
        self._run_context.notice(NoticeKind.FLAKY, result.run.command, step.task_id)
        return attrs.evolve(result, run=attrs.evolve(result.run, flaky=True))

    def _log(self, step: StepContext, command: str, output: CheckOutput) -> None:
        self._logged[step.log, step.phase] += 1
        kind = "verify" if step.phase is Phase.CHECKS else step.phase
        name = f"{self._logged[step.log, step.phase]:02}-{kind}"
        texts = {"command.txt": command, "stdout.log": output.stdout, "stderr.log": output.stderr}
        self._agents.write_log(step, {f"{name}-{end}": text for end, text in texts.items()})

    async def _decision(self, step: StepContext, command: str) -> Decision:
        async with self._asking[command]:
            if command not in self._decisions:
                request = Request(kind=ToolKind.COMMAND, title=command, command=command)
                decision = self._decisions[command] = await self._agents.approve(step, request)
                if not decision.allows:
                    shown = self._secrets.mask(command)
                    refusal = Refusal(message=shown, by=decision.by, reason=decision.reason)
                    self._agents.add_usage(step, Usage(), (refusal,))
        return self._decisions[command]


def _result_of(command: str, output: CheckOutput) -> CheckResult:
    outcome = _OUTCOMES.get(output.exit_code, CheckOutcome.FAILED)
    texts = [output.stdout.rstrip(), output.stderr.rstrip()]
    if output.cut_short and outcome is CheckOutcome.PASSED:
        outcome = CheckOutcome.FAILED
        texts.append(_CUT_SHORT)
    # `! pytest …` asks for a red test, so its single tests say nothing against it.
    tests = {} if command.lstrip().startswith("!") else output.tests
    run = CheckRun(
        command=command,
        outcome=outcome,
        exit_code=output.exit_code,
        output="\n".join(filter(None, texts)),
        seconds=round(output.seconds, 3),
        tests=summarize(tests),
    )
    return CheckResult(run, tests)


def _may_be_flaky(result: CheckResult) -> bool:
    """Return whether a rerun could show a flake. One that timed out is not run again."""
    return result.run.outcome in (CheckOutcome.PASSED, CheckOutcome.FAILED)
