"""A run's calls to its engines: inside the boundary, within the budget, and through outages."""

import contextlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import PurePath
from typing import TypeVar

import attrs

from linx._util.fields import WrongField
from linx._util.timeouts import awake_timeout
from linx.domain.delivery import briefs
from linx.domain.delivery.events import NoticeKind, Phase, PhaseStarted
from linx.domain.delivery.result import Ending, Stopped
from linx.domain.delivery.tree import Snapshot, name_some
from linx.domain.errors import AgentFailure, FailureClass, LinxError
from linx.domain.events import Event, Refusal, TurnEnded
from linx.domain.rules.boundary import Boundary
from linx.domain.usage import Usage
from linx.ports.agent import AgentOptions
from linx.ports.session import SessionOptions
from linx.ports.tree import WorkingTree
from linx.services.delivery.recovery import Recovery
from linx.services.delivery.run import Controls
from linx.services.delivery.spec import RunServices, RunSpec, Step
from linx.services.delivery.worker_session import WorkerSession

T = TypeVar("T")

APPROVAL_SECONDS = 120
_READ_ONLY = (Phase.ANALYSIS, Phase.REVIEW, Phase.FINAL, Phase.PROBE)
_LOG_NAMES = {Phase.TASK: "", Phase.REVIEW: "-task-review", Phase.PROBE: "-probe"}


class NoAnswer(LinxError):
    """An analysis or a review gave nothing that can be used. The message is a clause."""


@attrs.define
class Tally:
    usage: Usage = attrs.field(factory=Usage)
    refusals: tuple[Refusal, ...] = ()


class AgentRunner:
    def __init__(self, parts: RunServices, job: RunSpec, controls: Controls) -> None:
        self.parts, self.job, self.controls = parts, job, controls
        self.total = Tally()
        # What each Task has used since its Delivery last took it from here.
        self.tallies: defaultdict[str | None, Tally] = defaultdict(Tally)
        self._recoveries: dict[str, Recovery] = {}

    async def close(self) -> None:
        for recovery in self._recoveries.values():
            await recovery.close()

    @property
    def approval_timeout(self) -> float:
        options = self.job.options
        if options.approval_timeout is not None:
            return options.approval_timeout
        return APPROVAL_SECONDS if options.attended or self.parts.logged_in() else 0

    def mind_budget(self) -> None:
        most = self.job.options.max_tokens
        if most is not None and self.total.usage.total >= most:
            raise Stopped(Ending.OUT_OF_TOKENS)

    def announce(self, step: Step, strategy: int = 0, attempt: int = 0) -> Step:
        self.controls.emit(
            PhaseStarted(task_id=step.task_id, phase=step.phase, strategy=strategy, attempt=attempt)
        )
        return step

    def count(self, step: Step, usage: Usage, refusals: tuple[Refusal, ...]) -> None:
        for tally in (self.total, self.tallies[step.task_id]):
            tally.usage += usage
            tally.refusals += refusals

    def log(self, step: Step, files: Mapping[str, str]) -> None:
        if self.job.log and step.log:
            self.job.log(step.log, self.parts.secrets.mask_all(files))

    async def work(self, step: Step, brief: str) -> tuple[str, str]:
        """Let a worker do a Task. Return its Session's id and its last message."""
        waiting, passed_on = self.controls.steering[step.task_id or ""], list[str]()

        def steering() -> str:
            passed_on.extend(waiting)
            waiting.clear()
            return briefs.steering(passed_on)

        async def talk(seat: WorkerSession, opening: str) -> tuple[str, str]:
            report = await seat.say(f"{opening}\n\n{steering()}".rstrip())
            while waiting:
                report = await seat.say(steering())
            return seat.session.id, report

        return await self._call(step, brief, talk)

    async def ask(self, step: Step, brief: str, read: Callable[[str], T]) -> T:
        """Get a structured answer. An invalid one is asked for once more, and then is NoAnswer."""

        async def talk(seat: WorkerSession, opening: str) -> T:
            try:
                return read(await seat.say(opening))
            except WrongField as error:
                self.controls.notice(NoticeKind.ANSWER_INVALID, str(error), step.task_id)
                again = briefs.after_invalid_answer(str(error))
            try:
                return read(await seat.say(again))
            except WrongField as error:
                raise NoAnswer(str(error)) from error

        return await self._call(step, brief, talk)

    async def voids(self, step: Step, tree: WorkingTree, before: Snapshot) -> str:
        """The files whose change since `before` makes an answer void, if there are any."""
        after = await tree.snapshot()
        paths = () if after == before else await tree.changed_paths(before, after)
        if changed := name_some(tuple(paths)):
            self.controls.notice(NoticeKind.ANSWER_VOID, changed, step.task_id)
        return changed

    @contextlib.asynccontextmanager
    async def seat(self, step: Step) -> AsyncIterator[WorkerSession]:
        """A fresh Session. Its agent starts with the first turn, and ends with the block."""

        def count(event: Event) -> None:
            if isinstance(event, TurnEnded):
                self.count(step, event.usage, event.refusals)

        async with self.parts.sessions.open(self._options(step)) as session:
            seat = WorkerSession(
                session=session,
                step=step,
                controls=self.controls,
                before_turn=self.mind_budget,
                quiet_after=self.job.policy.recovery.stall_warning,
                parks=self.approval_timeout > 0,
            )
            session.subscribe(count)
            session.subscribe(seat.hear)
            yield seat

    async def _call(
        self, step: Step, brief: str, talk: Callable[[WorkerSession, str], Awaitable[T]]
    ) -> T:
        async def act(again: bool) -> T:
            self.mind_budget()
            async with self._logged_seat(step) as seat:
                return await talk(seat, f"{brief}\n\n{briefs.INTERRUPTED}" if again else brief)

        return await self._recovery(step).call(step, act)

    async def _probe(self, failed: Step) -> None:
        step = self.announce(attrs.evolve(failed, phase=Phase.PROBE))
        seconds = self.job.policy.recovery.probe_timeout
        try:
            async with awake_timeout(seconds or None), self._logged_seat(step) as seat:
                await seat.say(briefs.PROBE)
        except TimeoutError:
            cause = f"A probe got no answer in {seconds:g} s."
            raise AgentFailure(cause, FailureClass.STALL) from None

    def _recovery(self, step: Step) -> Recovery:
        engine, _ = self.job.agent_for(step.task)
        if engine not in self._recoveries:
            recovery = Recovery(engine, self.parts, self.job, self.controls, self._probe)
            self._recoveries[engine] = recovery
        return self._recoveries[engine]

    @contextlib.asynccontextmanager
    async def _logged_seat(self, step: Step) -> AsyncIterator[WorkerSession]:
        engine, model = self.job.agent_for(step.task)
        name = PurePath(engine).name + _LOG_NAMES.get(step.phase, "-analysis")
        async with self.seat(step) as seat:
            facts = {"engine": engine, "model": model, "sessionId": seat.session.id}
            try:
                yield seat
            except AgentFailure as failure:
                facts |= {"failureClass": failure.failure_class, "error": str(failure)}
                self._recovery(step).last_words = seat.session.last_words
                raise
            finally:
                texts = {
                    "prompt.md": "\n\n".join(seat.prompts),
                    "stdout.log": "\n\n".join(seat.replies),
                    "stderr.log": seat.session.last_words,
                    "summary.txt": "".join(seat.replies[-1:]),
                    "runtime.json": json.dumps(facts, ensure_ascii=False),
                }
                self.log(step, {f"{name}-{end}": f"{text}\n" for end, text in texts.items()})

    def _options(self, step: Step) -> SessionOptions:
        job, options = self.job, self.job.options
        engine, model = job.agent_for(step.task)
        working = Boundary.working(job.own_folder.removeprefix(f"{job.workspace}/"))
        return SessionOptions(
            backend=engine,
            cwd=step.folder,
            model=model,
            agent=AgentOptions(
                executable=options.executable if engine == job.engine else None, must_ask=True
            ),
            allow=options.allow,
            deny=options.deny,
            on_approval=job.on_approval,
            on_question=job.on_question,
            approval_timeout=self.approval_timeout,
            stall_timeout=job.policy.recovery.max_idle,
            boundary=Boundary.read_only() if step.phase in _READ_ONLY else working,
            # A run with no Issue still marks its Sessions as workers.
            issue_id=job.issue_id or "",
            chat=job.chat,
            project=job.workspace,
        )
