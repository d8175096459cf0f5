"""Waiting out a failing engine: one wait and one probe for all of its workers."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.delivery.events import Phase, WaitEnded, WaitStarted
from linx.domain.delivery.policy import NEEDS_A_PERSON
from linx.domain.delivery.result import GaveUpAlert, Limit, RecoveryExhausted
from linx.domain.delivery.work import RunSpec, StepContext
from linx.domain.errors import AgentFailure
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.ports.pod import LocalStore
from linx.services.delivery.alerts import RunAlerts
from linx.services.delivery.run import RunContext

T = TypeVar("T")


@attrs.define(kw_only=True)
class Recovery:
    """Repeats one engine's failed calls during one run, once a probe shows that it works again."""

    # The one that is waited for. With a fallback, the caller keeps this up to date.
    engine: str
    # Under which a stated reset time is stored.
    _limit_id: str
    _spec: RunSpec
    _run_context: RunContext
    _store: LocalStore
    _alerts: RunAlerts
    _secrets: Secrets
    _clock: Clock
    # Makes a trivial call, or raises AgentFailure.
    _probe: Callable[[StepContext], Awaitable[None]]
    # Of the agent that failed last, for the mail.
    stderr_tail: str = attrs.field(default="", init=False)
    _outage: asyncio.Task[int] | None = attrs.field(default=None, init=False)

    async def call(self, step: StepContext, act: Callable[[], Awaitable[T]]) -> T:
        """Call `act` until it works, or raise RecoveryExhausted."""
        if step.phase is Phase.ANALYSIS and not self._spec.options.unread:
            return await self._call_once(act)
        retries = 0
        while True:
            self._outage = self._outage or asyncio.create_task(self._honour_limit(step))
            # Shielded, as the other workers wait for the same outage to end.
            await asyncio.shield(self._outage)
            try:
                return await act()
            except AgentFailure as failure:
                if self._outage.done() and not self._outage.exception():
                    self._outage = asyncio.create_task(self._wait_out(step, failure, retries))
                retries = max(retries, await asyncio.shield(self._outage))

    async def close(self) -> None:
        await cancel_and_wait([self._outage] if self._outage else [])

    async def _call_once(self, act: Callable[[], Awaitable[T]]) -> T:
        """Act with no retry: before the run is confirmed, a person is waiting for the sheet."""
        try:
            return await act()
        except AgentFailure as failure:
            raise RecoveryExhausted(self.engine, failure, 0) from failure

    async def _honour_limit(self, step: StepContext) -> int:
        """Wait for a reset time that an earlier run was told. Return the retries spent."""
        limit = await self._store.get(Limit, self._limit_id)
        if limit and limit.until > self._clock.now():
            failure = AgentFailure(limit.message, limit.failure_class, resets_at=limit.until)
            return await self._wait_out(step, failure, 0)
        return 0

    async def _wait_out(self, step: StepContext, failure: AgentFailure, retries: int) -> int:
        """Wait and probe until the engine answers. Return the retries that are then spent."""
        store, clock = self._store, self._clock
        while True:
            delays = self._delays(step, failure)
            limit = Limit(
                id=self._limit_id,
                created=clock.now(),
                failure_class=failure.failure_class,
                message=self._secrets.mask(str(failure)),
                until=failure.resets_at or clock.now(),
            )
            if failure.resets_at:
                await store.put(limit)
            if retries >= len(delays):
                raise self._give_up(step, failure, retries)
            usual = clock.now() + timedelta(seconds=delays[retries])
            # "Try again in 2 s", said each time, must not use up a night's retries in a minute.
            stated = failure.resets_at is not None and (not retries or limit.until > usual)
            retries += 1
            await self._wait(
                WaitStarted(
                    engine=self.engine,
                    failure_class=failure.failure_class,
                    message=limit.message,
                    until=limit.until if stated else usual,
                    stated=stated,
                    retry=retries,
                    retries=len(delays),
                )
            )
            await store.delete(limit)
            try:
                await self._probe(step)
            except AgentFailure as next_failure:
                failure = next_failure
            else:
                return retries

    def _delays(self, step: StepContext, failure: AgentFailure) -> tuple[float, ...]:
        """Return the delays before each retry.

        An analysis is not retried if only a person can repair its failure, even with `--yes`.
        """
        if step.phase is Phase.ANALYSIS and failure.failure_class in NEEDS_A_PERSON:
            return ()
        return self._spec.policy.recovery.delays(failure.failure_class)

    async def _wait(self, wait: WaitStarted) -> None:
        self._run_context.retry.clear()
        self._run_context.emit(wait)
        await self._run_context.sleep_until(wait.until)
        self._run_context.emit(WaitEnded(engine=wait.engine))

    def _give_up(self, step: StepContext, failure: AgentFailure, retries: int) -> RecoveryExhausted:
        spec = self._spec
        alert = GaveUpAlert(
            repo=spec.workspace,
            run_dir=f"{spec.own_folder}/runs/{step.log}" if spec.own_folder else "",
            engine=self.engine,
            phase=step.phase,
            task=step.task_id,
            failure_class=failure.failure_class,
            retries=retries,
            message=str(failure),
            log_tail=self.stderr_tail,
        )
        self._alerts.post(alert)
        return RecoveryExhausted(self.engine, failure, retries)
