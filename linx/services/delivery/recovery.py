"""Waiting out a failing engine: one wait and one probe for all of its workers."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import TypeVar

from linx._util.tasks import end
from linx.domain.delivery import alerts
from linx.domain.delivery.events import Phase, WaitEnded, WaitStarted
from linx.domain.delivery.policy import NEEDS_A_PERSON
from linx.domain.delivery.result import Limit, RecoveryExhausted
from linx.domain.errors import AgentFailure
from linx.presentation.wording import Language
from linx.services.delivery.run import Controls
from linx.services.delivery.spec import RunServices, RunSpec, Step

T = TypeVar("T")

# Timers stand still while a laptop sleeps, so a long wait looks at the clock now and then.
_LONGEST_SLEEP = 60


class Recovery:
    """Of one engine, for one run. `probe` makes a trivial call, or raises AgentFailure."""

    def __init__(
        self,
        engine: str,
        parts: RunServices,
        job: RunSpec,
        controls: Controls,
        probe: Callable[[Step], Awaitable[None]],
    ) -> None:
        self.last_words = ""
        self._engine, self._parts, self._job = engine, parts, job
        self._controls, self._probe = controls, probe
        self._outage: asyncio.Task[int] | None = None

    async def call(self, step: Step, act: Callable[[bool], Awaitable[T]]) -> T:
        """Act until it works, or raise GaveUp. `act` is told whether it was interrupted before."""
        if step.phase is Phase.ANALYSIS and not self._job.options.unread:
            return await self._call_once(act)
        retries, again = 0, False
        while True:
            self._outage = self._outage or asyncio.create_task(self._honour_limit(step))
            # Shielded, as the other workers wait for the same outage to end.
            await asyncio.shield(self._outage)
            try:
                return await act(again)
            except AgentFailure as failure:
                again = True
                if self._outage.done() and not self._outage.exception():
                    self._outage = asyncio.create_task(self._outlast(step, failure, retries))
                retries = max(retries, await asyncio.shield(self._outage))

    async def close(self) -> None:
        await end([self._outage] if self._outage else [])

    async def _call_once(self, act: Callable[[bool], Awaitable[T]]) -> T:
        """Act with no retry: before the run is confirmed, a person is waiting for the sheet."""
        try:
            return await act(False)
        except AgentFailure as failure:
            raise RecoveryExhausted(self._engine, failure, 0) from failure

    async def _honour_limit(self, step: Step) -> int:
        """A reset time that an earlier run was told binds this one too."""
        limit = await self._parts.store.get(Limit, self._account(step))
        if limit and limit.until > self._parts.clock.now():
            failure = AgentFailure(limit.message, limit.failure_class, resets_at=limit.until)
            return await self._outlast(step, failure, 0)
        return 0

    async def _outlast(self, step: Step, failure: AgentFailure, retries: int) -> int:
        """Wait and probe until the engine answers. Return the retries that are then spent."""
        store, clock = self._parts.store, self._parts.clock
        while True:
            delays = self._delays(step, failure)
            limit = Limit(
                id=self._account(step),
                created=clock.now(),
                failure_class=failure.failure_class,
                message=self._parts.secrets.mask(str(failure)),
                until=failure.resets_at or clock.now(),
            )
            if failure.resets_at:
                await store.put(limit)
            if retries >= len(delays):
                raise await self._give_up(step, failure, retries)
            usual = clock.now() + timedelta(seconds=delays[retries])
            # "Try again in 2 s", said each time, must not use up a night's retries in a minute.
            stated = failure.resets_at is not None and (not retries or limit.until > usual)
            retries += 1
            await self._wait(
                WaitStarted(
                    engine=self._engine,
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

    def _delays(self, step: Step, failure: AgentFailure) -> tuple[float, ...]:
        """Return the waits for this failure. Even `--yes` starts no run on a signed-out engine."""
        if step.phase is Phase.ANALYSIS and failure.failure_class in NEEDS_A_PERSON:
            return ()
        return self._job.policy.recovery.delays(failure.failure_class)

    def _account(self, step: Step) -> str:
        """Choosing another model is the usual way round a limit, so that run is not held back."""
        return " ".join(filter(None, self._job.agent_for(step.task)))

    async def _wait(self, wait: WaitStarted) -> None:
        self._controls.retry.clear()
        self._controls.emit(wait)
        either = [
            asyncio.create_task(self._sleep_until(wait.until)),
            asyncio.create_task(self._controls.retry.wait()),
        ]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await end(either)
        self._controls.emit(WaitEnded(engine=self._engine))

    async def _sleep_until(self, moment: datetime) -> None:
        while (left := (moment - self._parts.clock.now()).total_seconds()) > 0:
            await self._parts.clock.sleep(min(left, _LONGEST_SLEEP))

    async def _give_up(self, step: Step, failure: AgentFailure, retries: int) -> RecoveryExhausted:
        job = self._job
        alert = alerts.GaveUpAlert(
            repo=job.workspace,
            run_dir=f"{job.own_folder}/runs/{step.log}" if job.log else "",
            engine=self._engine,
            phase=step.phase,
            task=step.task_id,
            failure_class=failure.failure_class,
            retries=retries,
            message=str(failure),
            log_tail=self.last_words,
        )
        await self._parts.alerts.send(alert, Language(job.options.language))
        return RecoveryExhausted(self._engine, failure, retries)
