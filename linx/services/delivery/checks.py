"""Commands that linx runs itself, under the same rules and boundary as an agent's."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable

import attrs

from linx.domain.approval import Decision, Request
from linx.domain.delivery.events import CheckEnded, Phase
from linx.domain.delivery.evidence import CheckOutcome, CheckRun
from linx.domain.delivery.work import Step
from linx.domain.events import Refusal
from linx.domain.masking import Secrets
from linx.domain.tools import ToolKind
from linx.domain.usage import Usage
from linx.ports.commands import CommandRunner
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.run import Controls

OUTPUT_LIMIT = 12_000
_OUTCOMES = {
    0: CheckOutcome.PASSED,
    None: CheckOutcome.TIMED_OUT,
    126: CheckOutcome.CANNOT_RUN,
    127: CheckOutcome.CANNOT_RUN,
}
# A login profile may replace PATH, and with it the environment that the user had activated. It is
# also where people export their keys.
_AFTER_PROFILE = 'PATH="${LINX_PATH:+$LINX_PATH:}$PATH"; unset $LINX_UNSET LINX_UNSET LINX_PATH; '


@attrs.define(kw_only=True)
class Checks:
    """Runs check commands and records how they ended.

    Each command goes down the approval path once in a run, however often it is run.
    """

    _agents: AgentRunner
    _controls: Controls
    _runner: CommandRunner
    _secrets: Secrets
    _timeout: float
    _shell: str
    _search_path: str
    # The names of the environment variables that a check must not see.
    _withheld: Callable[[], Iterable[str]]
    _decisions: dict[str, Decision] = attrs.field(factory=dict, init=False)
    _asking: defaultdict[str, asyncio.Lock] = attrs.field(
        factory=lambda: defaultdict(asyncio.Lock), init=False
    )

    async def until_failure(self, step: Step, commands: Iterable[str]) -> tuple[CheckRun, ...]:
        """Run the commands in order, and stop after the first that does not pass."""
        runs: list[CheckRun] = []
        for number, command in enumerate(commands, 1):
            runs.append(await self._run(step, command, number))
            if not runs[-1].passed:
                break
        return tuple(runs)

    async def each(self, step: Step, commands: Iterable[str]) -> tuple[CheckRun, ...]:
        """Run all of the commands in order, whether or not they pass."""
        return tuple([await self._run(step, c, number) for number, c in enumerate(commands, 1)])

    async def _run(self, step: Step, command: str, number: int) -> CheckRun:
        decision = await self._decision(step, command)
        check = CheckRun(command=command, outcome=CheckOutcome.REFUSED, output=decision.reason)
        if decision.allows:
            result = await self._runner.run(
                [self._shell, "-lc", _AFTER_PROFILE + command],
                cwd=step.folder,
                timeout=self._timeout,
                output_limit=OUTPUT_LIMIT,
                env={"LINX_PATH": self._search_path, "LINX_UNSET": " ".join(self._withheld())},
            )
            check = CheckRun(
                command=command,
                outcome=_OUTCOMES.get(result.exit_code, CheckOutcome.FAILED),
                exit_code=result.exit_code,
                output="\n".join(filter(None, (result.stdout.rstrip(), result.stderr.rstrip()))),
                seconds=round(result.seconds, 3),
            )
            name = f"{number:02}-{'verify' if step.phase is Phase.CHECKS else step.phase}"
            texts = {
                "command.txt": command,
                "stdout.log": result.stdout,
                "stderr.log": result.stderr,
            }
            self._agents.write_log(step, {f"{name}-{end}": text for end, text in texts.items()})
        check = self._secrets.mask_all(check)
        self._controls.emit(CheckEnded(task_id=step.task_id, phase=step.phase, check=check))
        return check

    async def _decision(self, step: Step, command: str) -> Decision:
        async with self._asking[command]:
            if command not in self._decisions:
                request = Request(kind=ToolKind.COMMAND, title=command, command=command)
                decision = self._decisions[command] = await self._agents.approve(step, request)
                if not decision.allows:
                    shown = self._secrets.mask(command)
                    refusal = Refusal(message=shown, by=decision.by, reason=decision.reason)
                    self._agents.add_usage(step, Usage(), (refusal,))
        return self._decisions[command]
