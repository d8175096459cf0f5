"""A run's calls to its engines: inside the boundary, within the budget, and through outages."""

import asyncio
import contextlib
import hashlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from functools import partial
from pathlib import PurePath
from typing import TypeVar

import attrs

from linx._util.ids import short_id
from linx._util.json_data import WrongField
from linx._util.tasks import awake_timeout
from linx.domain.approval import Decider, Decision, Request, RequestOrigin
from linx.domain.delivery import briefs
from linx.domain.delivery.events import (
    CheckEnded,
    NoticeKind,
    Phase,
    PhaseStarted,
    RunEvent,
    TaskParked,
    WorkerEvent,
)
from linx.domain.delivery.evidence import Attempt
from linx.domain.delivery.issue import Task
from linx.domain.delivery.policy import NEEDS_A_PERSON, USAGE_LIMITS
from linx.domain.delivery.result import Ending, Stopped
from linx.domain.delivery.spending import AgentCall, Engine, is_spent
from linx.domain.delivery.tree import Snapshot, short_list
from linx.domain.delivery.work import RunSpec, StepContext, limit_id
from linx.domain.errors import AgentFailure, BadInput, FailureClass, LinxError
from linx.domain.events import (
    ApprovalDecided,
    ApprovalRequired,
    InputRequired,
    Refusal,
    SessionEvent,
    SteerDelivered,
    TurnEnded,
)
from linx.domain.masking import Secrets
from linx.domain.rules.boundary import Boundary
from linx.domain.tools import ToolKind, ToolUse
from linx.domain.usage import Usage
from linx.ports.agent import AgentOptions, Steer
from linx.ports.clock import Clock
from linx.ports.environment import Environment, OpenEnvironment
from linx.ports.pod import LocalStore
from linx.ports.session import ApprovalCallback, QuestionCallback, SessionOptions
from linx.ports.tree import WorkingTree
from linx.services.approval.path import ApprovalPath
from linx.services.delivery.alerts import RunAlerts
from linx.services.delivery.fallback import Fallback
from linx.services.delivery.metering import CallLog, CallMeter
from linx.services.delivery.recovery import Recovery
from linx.services.delivery.run import RunContext
from linx.services.delivery.volatile import VolatileFiles
from linx.services.delivery.worker_session import WorkerSession
from linx.services.models import ListPrice
from linx.services.session.session import Session
from linx.services.session.sessions import Sessions

T = TypeVar("T")
# Keeps texts by name in a folder of the run's logs.
LogWriter = Callable[[str, Mapping[str, str]], None]
# Makes an approval path with no Session, which sends its events to the callback.
ApprovalPaths = Callable[[SessionOptions, Callable[[SessionEvent], None]], ApprovalPath]

APPROVAL_SECONDS = 120
# A Task's time is counted in steps of this many seconds, so a laptop's sleep is not.
_TICK_SECONDS = 1
_READ_ONLY = (Phase.ANALYSIS, Phase.REVIEW, Phase.FINAL, Phase.PROBE)
_WRITING = (ToolKind.COMMAND, ToolKind.EDIT)
_LOG_NAMES = {Phase.TASK: "", Phase.REVIEW: "-task-review", Phase.PROBE: "-probe"}


class NoAnswer(LinxError):
    """An analysis or a review gave nothing that can be used. The message is a clause."""


class TaskTookTooLong(LinxError):
    """A Task has used up `max_task_minutes`."""

    def __init__(self, minutes: float | None) -> None:
        super().__init__(f"It reached its limit of work: --max-task-minutes {minutes:g}.")


@attrs.define
class Tally:
    """The tokens and the seconds that were used, and the requests that were refused."""

    usage: Usage = attrs.field(factory=Usage)
    refusals: tuple[Refusal, ...] = ()
    seconds: float = 0

    def add(self, more: "Tally") -> None:
        self.usage += more.usage
        self.refusals += more.refusals
        self.seconds += more.seconds


@attrs.define(kw_only=True)
class AgentRunner:
    """Makes each of a run's calls to an agent in a fresh Session, and logs and counts it.

    Call `open` first.
    """

    _spec: RunSpec
    _run_context: RunContext
    _sessions: Sessions
    _approval_path: ApprovalPaths
    _open_environment: OpenEnvironment
    _store: LocalStore
    _alerts: RunAlerts
    _secrets: Secrets
    _clock: Clock
    _logged_in: Callable[[], bool]
    _list_price: ListPrice
    # Gives the vendor's own CLI that the user's environment names for an engine.
    _executable: Callable[[str], str | None]
    _fallback: Fallback
    _call_log: CallLog
    _log: LogWriter | None
    _on_approval: ApprovalCallback | None
    _on_question: QuestionCallback | None
    total: Tally = attrs.field(factory=Tally, init=False)
    # By folder, the variables that agents and checks get there in place of the user's.
    folder_env: dict[str, Mapping[str, str]] = attrs.field(factory=dict, init=False)
    # By `decision_key`, what a person has decided about checks. A cluster's machines share it.
    decided: dict[str, Decision] = attrs.field(factory=dict, init=False)
    _tallies: defaultdict[str | None, Tally] = attrs.field(
        factory=lambda: defaultdict(Tally), init=False
    )
    # By Task, the commands and edits of an agent that may only read, until its answer is judged.
    _read_only_tool_calls: defaultdict[str | None, str] = attrs.field(
        factory=lambda: defaultdict(str), init=False
    )
    # By the engines that can do a step. It waits only when none of them can.
    _recoveries: dict[tuple[Engine, ...], Recovery] = attrs.field(factory=dict, init=False)
    # Those that have ended a turn with no cost.
    _unpriced: list[Engine] = attrs.field(factory=list, init=False)

    async def open(self) -> None:
        """Read what the earlier calls under the same budget have cost."""
        await self._call_log.load(self._budget_id)
        if self._spec.options.max_task_minutes:
            self._run_context.subscribe(self._count_check)

    @property
    def calls(self) -> list[AgentCall]:
        """Every call that counts against the run's budget, oldest first."""
        return list(self._call_log.calls.values())

    def calls_of(self, delivery_id: str) -> list[AgentCall]:
        return self._call_log.of_delivery(delivery_id)

    async def worker_for(self, task: Task) -> Engine:
        """Return the engine that would work on a Task now."""
        engines = self._spec.engines_for(StepContext(phase=Phase.TASK, folder="", task=task))
        return await self._fallback.free_engine(engines) or engines[0]

    async def check_engines(self, folder: str) -> None:
        """Raise BadInput unless each named engine starts, and under a budget, tells its cost."""
        step, budget = StepContext(phase=Phase.PROBE, folder=folder), self._spec.options.max_cost
        if len(self._spec.engines) == 1 and budget is None:
            return
        for engine in self._spec.engines:
            # Only a turn shows it: two adapters of one name differ, and so do two gateways.
            last = [call for call in self.calls if call.engine == engine and not call.estimated]
            in_doubt = budget is not None and not (last and last[-1].measured)
            can_ask = not is_spent(budget, self.calls) and await self._fallback.free_engine(
                [engine]
            )
            started = False
            try:
                async with self._logged_session(step, engine) as worker:
                    await worker.session.start()
                    started = True
                    if in_doubt and can_ask:
                        self.announce(step)
                        await self._ask_probe(worker)
            except AgentFailure as failure:
                if failure.failure_class in USAGE_LIMITS:
                    await self._fallback.note_limit(engine, failure)
                elif failure.failure_class in NEEDS_A_PERSON or not started:
                    cause = self._secrets.mask(str(failure))
                    raise BadInput(f"The run names {engine}, which cannot work: {cause}") from None
            if self._unpriced:
                raise BadInput(_cannot_measure(self.calls[-1]))

    async def work(self, step: StepContext, brief: str) -> tuple[str, str]:
        """Let a worker do a Task. Return its Session's id and its last message."""
        waiting = self._run_context.waiting_steers[step.task_id or ""]
        # Each attempt has a fresh worker, which needs what the earlier ones were told too.
        delivered = self._run_context.delivered_steers[step.task_id or ""]

        def steering() -> str:
            delivered.extend(waiting)
            waiting.clear()
            return briefs.steering(delivered)

        async def talk(worker: WorkerSession, opening: str) -> tuple[str, str]:
            with self._steering_mid_turn(worker.session, step.task_id or ""):
                report = await worker.prompt(f"{opening}\n\n{steering()}".rstrip())
                while waiting:
                    report = await worker.prompt(steering())
            return worker.session.id, report

        return await self._call(step, brief, talk)

    @contextlib.contextmanager
    def _steering_mid_turn(self, session: Session, task_id: str) -> Iterator[None]:
        """Pass new steers to the running turn. Those that the agent does not take stay queued."""
        run_context = self._run_context
        offered: dict[str, str] = {}

        def offer(steered_id: str) -> None:
            if steered_id == task_id:
                id, text = short_id(), run_context.waiting_steers[task_id][-1]
                offered[id] = text
                session.offer(Steer(id=id, text=briefs.steering([text]), extends_turn=False))

        def on_event(event: SessionEvent) -> None:
            if isinstance(event, SteerDelivered) and event.steer_id in offered:
                run_context.waiting_steers[task_id].remove(offered[event.steer_id])
                run_context.delivered_steers[task_id].append(offered[event.steer_id])

        with contextlib.ExitStack() as stack:
            stack.callback(run_context.steer_added.add(offer))
            stack.callback(session.subscribe(on_event))
            yield

    async def ask(self, step: StepContext, brief: str, read: Callable[[str], T]) -> T:
        """Get a structured answer. An invalid one is asked for once more, and then is NoAnswer."""
        # Or a review would take what the user asked for as work outside the Task.
        delivered = self._run_context.delivered_steers.get(step.task_id or "", ())
        brief = briefs.joined(brief, briefs.listed("The user also told the worker", delivered))

        async def talk(worker: WorkerSession, opening: str) -> T:
            try:
                return read(await worker.prompt(opening))
            except WrongField as error:
                self._run_context.notice(NoticeKind.ANSWER_INVALID, str(error), step.task_id)
                again = briefs.after_invalid_answer(str(error))
            try:
                return read(await worker.prompt(again))
            except WrongField as error:
                raise NoAnswer(str(error)) from error

        return await self._call(step, brief, talk)

    async def changed_files(
        self, step: StepContext, tree: WorkingTree, before: Snapshot, volatile: VolatileFiles
    ) -> str:
        """Name the files that changed in a read-only step, and give notice if there are any."""
        calls = self._read_only_tool_calls.pop(step.task_id, "")
        if changed := short_list(tuple(await volatile.unexplained(tree, before, calls))):
            self._run_context.notice(NoticeKind.ANSWER_VOID, changed, step.task_id)
        return changed

    async def approve(self, step: StepContext, request: Request) -> Decision:
        """Take a check down the approval path, under a worker's rules but with no Session."""
        path, key = self._checks_path(step), decision_key(request.command or "")
        if key in self.decided and not path.forbids(request):
            return self.decided[key]
        if (decision := await path.approve(request)).by is Decider.PERSON:
            self.decided[key] = decision
        return decision

    async def record_confirmed(self, step: StepContext, request: Request) -> None:
        """Audit a command that the person approved with the sheet."""
        await self._checks_path(step).record_confirmed(request)

    @contextlib.asynccontextmanager
    async def environment(self, step: StepContext) -> AsyncIterator[Environment]:
        """Open a fresh Environment for a command that linx runs itself, confined as a worker is."""
        options, path = self._checks_options(step), self._checks_path(step)
        policy = attrs.evolve(options.environment_policy(step.folder), read_only=step.read_only)
        environment = self._open_environment(policy, path)
        try:
            yield environment
        finally:
            await environment.close()
            if path.refusals:
                self.add_usage(step, Usage(), tuple(path.refusals))

    def _checks_options(self, step: StepContext) -> SessionOptions:
        engine = Engine(*self._spec.agent_for(step.task))
        return self._session_options(attrs.evolve(step, phase=Phase.CHECKS), engine)

    def _checks_path(self, step: StepContext) -> ApprovalPath:
        task_id, phase = step.task_id, Phase.CHECKS
        parked = False

        def on_event(event: SessionEvent) -> None:
            nonlocal parked
            self._run_context.emit(
                WorkerEvent(task_id=task_id, phase=phase, session_id="", event=event)
            )
            self._alert(step, event)
            waits = isinstance(event, ApprovalRequired) and self.approval_timeout() > 0
            if waits or (parked and isinstance(event, ApprovalDecided)):
                parked = waits
                self._run_context.emit(TaskParked(task_id=task_id, parked=parked))

        return self._approval_path(self._checks_options(step), on_event)

    @contextlib.asynccontextmanager
    async def _open_session(
        self, step: StepContext, engine: Engine
    ) -> AsyncIterator[WorkerSession]:
        """Open a fresh Session. Its agent starts with the first turn, and ends with the block."""

        def count(event: SessionEvent) -> None:
            if isinstance(event, TurnEnded):
                self.add_usage(step, event.usage, event.refusals)
            elif isinstance(event, ToolUse) and step.phase in _READ_ONLY and event.kind in _WRITING:
                self._read_only_tool_calls[step.task_id] += f"{event.title} {event.arguments}\n"

        async with self._sessions.open(self._session_options(step, engine)) as session:
            meter = CallMeter(
                call=AgentCall(
                    id=session.id,
                    created=self._clock.now(),
                    scope=self._spec.scope,
                    budget_id=self._budget_id,
                    delivery_id=step.delivery_id,
                    phase=step.phase.value,
                    engine=engine,
                ),
                session=session,
                log=self._call_log,
                list_price=self._list_price,
                on_unpriced=partial(self._note_unpriced, engine),
            )
            worker = WorkerSession(
                session=session,
                step=step,
                run_context=self._run_context,
                before_turn=self.check_budget,
                is_out_of_money=self._is_out_of_money,
                quiet_after=self._spec.policy.recovery.stall_warning,
                parks=lambda: self.approval_timeout() > 0,
            )

            def on_event(event: SessionEvent) -> None:
                event = meter.on_event(event)
                count(event)
                worker.on_event(event)
                self._alert(step, event)

            session.subscribe(on_event)
            yield worker

    def _alert(self, step: StepContext, event: SessionEvent) -> None:
        if not isinstance(event, ApprovalRequired | InputRequired):
            self._alerts.closed(event)
        elif self.approval_timeout():
            self._alerts.opened(step.task_id, event)

    def approval_timeout(self) -> float:
        """Return the seconds that a request made now waits: 0 if nobody could answer it."""
        options = self._spec.options
        if options.approval_timeout is not None:
            return options.approval_timeout
        if seconds := self._alerts.remote_answer_timeout():
            return seconds
        return APPROVAL_SECONDS if options.attended or self._logged_in() else 0

    @property
    def can_be_answered_remotely(self) -> bool:
        return self._alerts.remote_answer_timeout() > 0

    def check_budget(self) -> None:
        """Raise Stopped if the run has used up its tokens or its dollars, or cannot tell."""
        options = self._spec.options
        if options.max_tokens is not None and self.total.usage.total >= options.max_tokens:
            raise Stopped(Ending.OUT_OF_TOKENS)
        if self._unpriced:
            self._run_context.notice(NoticeKind.COST_UNKNOWN, str(self._unpriced[0]))
            raise Stopped(Ending.COST_UNKNOWN)
        if self._is_out_of_money():
            raise Stopped(Ending.OUT_OF_MONEY)

    def _is_out_of_money(self) -> bool:
        return is_spent(self._spec.options.max_cost, self._call_log.calls.values())

    def _note_unpriced(self, engine: Engine) -> None:
        if self._spec.options.max_cost is not None:
            self._unpriced.append(engine)

    @property
    def _budget_id(self) -> str:
        return self._spec.budget_id or self._spec.scope

    def _count_check(self, event: RunEvent) -> None:
        if isinstance(event, CheckEnded) and event.task_id and event.phase is not Phase.RECHECK:
            self._tallies[event.task_id].seconds += event.check.seconds

    @contextlib.asynccontextmanager
    async def _within_task_time(
        self, step: StepContext, worker: WorkerSession
    ) -> AsyncIterator[None]:
        """Count the block as the Task's time, and end it with TaskTookTooLong at the limit."""
        if (seconds := step.seconds_left) is None:
            yield
            return
        tally, too_long = (
            self._tallies[step.task_id],
            TaskTookTooLong(self._spec.options.max_task_minutes),
        )
        if tally.seconds >= seconds:
            raise too_long

        async def count() -> None:
            while tally.seconds < seconds:
                await self._clock.sleep(_TICK_SECONDS)
                if not worker.is_waiting:
                    tally.seconds += _TICK_SECONDS
            limit.reschedule(0)

        try:
            async with asyncio.timeout(None) as limit:
                counting = asyncio.create_task(count())
                try:
                    yield
                finally:
                    counting.cancel()
        except TimeoutError:
            if limit.expired():
                raise too_long from None
            raise

    def announce(self, step: StepContext, attempt: Attempt | None = None) -> StepContext:
        """Emit that the step starts, and return it."""
        strategy, number = (attempt.strategy, attempt.number) if attempt else (0, 0)
        self._run_context.emit(
            PhaseStarted(task_id=step.task_id, phase=step.phase, strategy=strategy, attempt=number)
        )
        return step

    def add_usage(self, step: StepContext, usage: Usage, refusals: tuple[Refusal, ...]) -> None:
        for tally in (self.total, self._tallies[step.task_id]):
            tally.usage += usage
            tally.refusals += refusals

    def tally_of(self, task_id: str) -> Tally:
        """Return the tally that `pop_tally` will give, to add what another machine has used."""
        return self._tallies[task_id]

    def add_call(self, call: AgentCall) -> None:
        """Count and store a call that another machine has made."""
        self._call_log.put(call)

    def pop_tally(self, task_id: str) -> Tally | None:
        """Return what a Task has used since this was last called for it."""
        return self._tallies.pop(task_id, None)

    def write_log(self, step: StepContext, files: Mapping[str, str]) -> None:
        if self._log and step.log:
            self._log(step.log, files)

    async def close(self) -> None:
        for recovery in self._recoveries.values():
            await recovery.close()
        await self._call_log.flush()

    async def _call(
        self, step: StepContext, brief: str, talk: Callable[[WorkerSession, str], Awaitable[T]]
    ) -> T:
        engines, interrupted = self._spec.engines_for(step), False

        async def call_engine(engine: Engine) -> T:
            nonlocal interrupted
            self.check_budget()
            opening = f"{brief}\n\n{briefs.INTERRUPTED}" if interrupted else brief
            interrupted = True
            async with (
                self._logged_session(step, engine) as worker,
                self._within_task_time(step, worker),
            ):
                return await talk(worker, opening)

        return await self._recovery(engines).call(
            step, lambda: self._call_with_fallback(engines, call_engine)
        )

    async def _call_with_fallback(
        self, engines: tuple[Engine, ...], act: Callable[[Engine], Awaitable[T]]
    ) -> T:
        """Act with the first engine that can. If none can, tell Recovery whom it waits for."""
        try:
            return await self._fallback.call(engines, act)
        except AgentFailure:
            self._recovery(engines).engine = self._fallback.first_to_reset(engines).name
            raise

    async def _probe(self, engines: tuple[Engine, ...], failed: StepContext) -> None:
        step = self.announce(attrs.evolve(failed, phase=Phase.PROBE))

        async def probe_engine(engine: Engine) -> None:
            async with self._logged_session(step, engine) as worker:
                await self._ask_probe(worker)

        await self._fallback.lift_limits(engines)
        await self._call_with_fallback(engines, probe_engine)

    async def _ask_probe(self, worker: WorkerSession) -> None:
        seconds = self._spec.policy.recovery.probe_timeout
        try:
            async with awake_timeout(seconds or None):
                await worker.prompt(briefs.PROBE)
        except TimeoutError:
            cause = f"A probe got no answer in {seconds:g} s."
            raise AgentFailure(cause, FailureClass.STALL) from None

    def _recovery(self, engines: tuple[Engine, ...]) -> Recovery:
        if engines not in self._recoveries:
            self._recoveries[engines] = Recovery(
                engine=engines[0].name,
                limit_id=limit_id(engines),
                spec=self._spec,
                run_context=self._run_context,
                store=self._store,
                alerts=self._alerts,
                secrets=self._secrets,
                clock=self._clock,
                probe=partial(self._probe, engines),
            )
        return self._recoveries[engines]

    @contextlib.asynccontextmanager
    async def _logged_session(
        self, step: StepContext, engine: Engine
    ) -> AsyncIterator[WorkerSession]:
        name = PurePath(engine.name).name + _LOG_NAMES.get(step.phase, "-analysis")
        async with self._open_session(step, engine) as worker:
            facts = {"engine": engine.name, "model": engine.model, "sessionId": worker.session.id}
            try:
                yield worker
            except AgentFailure as failure:
                facts |= {"failureClass": failure.failure_class, "error": str(failure)}
                for recovery in (r for among, r in self._recoveries.items() if engine in among):
                    recovery.stderr_tail = worker.session.stderr_tail
                raise
            finally:
                texts = {
                    "prompt.md": "\n\n".join(worker.prompts),
                    "stdout.log": "\n\n".join(worker.replies),
                    "stderr.log": worker.session.stderr_tail,
                    "summary.txt": "".join(worker.replies[-1:]),
                    "runtime.json": json.dumps(facts, ensure_ascii=False),
                }
                self.write_log(step, {f"{name}-{end}": f"{text}\n" for end, text in texts.items()})

    def _session_options(self, step: StepContext, engine: Engine) -> SessionOptions:
        spec, options, name = self._spec, self._spec.options, engine.name
        boundary = Boundary(
            may_change_files=step.phase not in _READ_ONLY,
            loop_folder=spec.own_folder.removeprefix(f"{spec.workspace}/"),
            confined=bool(options.sandbox),
            in_copy=step.folder != spec.workspace,
        )
        return SessionOptions(
            backend=name,
            cwd=step.folder,
            model=engine.model,
            agent=AgentOptions(
                env=self.folder_env.get(step.folder, {}),
                executable=options.executable if name == spec.engine else self._executable(name),
                must_ask=True,
            ),
            allow=options.allow,
            deny=options.deny,
            on_approval=self._on_approval,
            on_question=self._on_question,
            current_timeout=self.approval_timeout,
            stall_timeout=spec.policy.recovery.max_idle,
            sandbox=bool(options.sandbox),
            boundary=boundary,
            # A run with no Issue still marks its Sessions as workers.
            issue_id=spec.issue_id or "",
            chat=spec.chat,
            project=spec.project or spec.workspace,
            outside_docs=spec.background.outside_docs,
            origin=RequestOrigin(
                run_id=self._run_context.run.id,
                task_id=step.task_id or "",
                task_title=step.task.title if step.task else "",
            ),
        )


def decision_key(command: str) -> str:
    """Return a command's digest, which masking leaves alone on its way to another machine."""
    return hashlib.sha256(command.encode(errors="backslashreplace")).hexdigest()


def _cannot_measure(call: AgentCall) -> str:
    """Say why a budget cannot hold for the engine of a call, and what to do."""
    model = call.model or "its model"
    lack = (
        f"no cost, and linx cannot price its tokens for {model}"
        if call.usage.total
        else "neither tokens nor a cost"
    )
    return (
        f"--max-cost cannot hold: {call.engine.name} reports {lack}.\n"
        "Name another engine or model, or pass `--max-cost none` and use --max-minutes."
    )
