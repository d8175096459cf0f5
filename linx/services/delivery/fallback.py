"""Handing calls to the fallback engine while another is at its usage limit."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta
from typing import TypeVar

import attrs

from linx._util.text import headline
from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.policy import NEEDS_A_PERSON, USAGE_LIMITS, RecoveryPolicy
from linx.domain.delivery.result import Limit
from linx.domain.delivery.spending import Engine
from linx.domain.delivery.work import limit_id, next_engine
from linx.domain.errors import AgentFailure
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.ports.pod import LocalStore
from linx.services.delivery.run import RunContext

T = TypeVar("T")


@attrs.define(kw_only=True)
class Fallback:
    """Knows for all of a run's workers which engines are at a limit, and calls one that is not.

    Each method takes the engines that may do a step: the wanted one, and perhaps the fallback.
    Nothing here waits. A failure that no other engine can get round is raised for Recovery.
    """

    _policy: RecoveryPolicy
    _run_context: RunContext
    _store: LocalStore
    _secrets: Secrets
    _clock: Clock
    _limits: dict[str, Limit] = attrs.field(factory=dict, init=False)
    # Those whose calls the fallback has taken.
    _replaced: set[Engine] = attrs.field(factory=set, init=False)

    async def free_engine(self, engines: Sequence[Engine]) -> Engine | None:
        """Return the first that is at no limit, going also by what earlier runs were told."""
        for id in (limit_id([engine]) for engine in engines):
            if id not in self._limits and (stored := await self._store.get(Limit, id)):
                self._limits[id] = stored
        return next_engine(engines, self._limits, self._clock.now())

    async def call(self, engines: Sequence[Engine], act: Callable[[Engine], Awaitable[T]]) -> T:
        """Call `act` with one engine after the other, until one is not at its limit."""
        wanted, untried = engines[0], list(engines)
        if len(engines) == 1:
            return await act(wanted)
        while engine := await self.free_engine(untried):
            untried.remove(engine)
            self._announce(wanted, engine)
            try:
                return await act(engine)
            except AgentFailure as failure:
                if failure.failure_class in USAGE_LIMITS:
                    await self.note_limit(engine, failure)
                elif engine != wanted and failure.failure_class in NEEDS_A_PERSON:
                    # A broken fallback must not end a run that would have waited without one.
                    self._put(engine, failure, self._limits[limit_id([wanted])].until)
                    message = f"{engine}: {headline(self._secrets.mask(str(failure)))}"
                    self._run_context.notice(NoticeKind.FALLBACK_FAILED, message)
                else:
                    raise
        limit = self._limits[limit_id([self.first_to_reset(engines)])]
        raise AgentFailure(limit.message, limit.failure_class, resets_at=limit.until)

    def first_to_reset(self, engines: Sequence[Engine]) -> Engine:
        """Return the engine that the next call is for, now or after a wait."""
        return next_engine(engines, self._limits, self._clock.now()) or min(
            engines, key=lambda engine: self._limits[limit_id([engine])].until
        )

    async def lift_limits(self, engines: Sequence[Engine]) -> None:
        """Clear the recorded limits if every engine is still limited, as after "retry now"."""
        if await self.free_engine(engines) is None:
            limits = [self._limits[limit_id([engine])] for engine in engines]
            self._limits |= {
                each.id: attrs.evolve(each, until=self._clock.now()) for each in limits
            }
            await self._store.delete(*limits)

    async def note_limit(self, engine: Engine, failure: AgentFailure) -> None:
        """Leave an engine alone until its reset, or if it named none, for the first usual wait."""
        usual = (self._policy.soft_delays or RecoveryPolicy().soft_delays)[0]
        until = failure.resets_at or self._clock.now() + timedelta(seconds=usual)
        limit = self._put(engine, failure, until)
        if failure.resets_at:
            await self._store.put(limit)

    def _put(self, engine: Engine, failure: AgentFailure, until: datetime) -> Limit:
        id = limit_id([engine])
        self._limits[id] = Limit(
            id=id,
            created=self._clock.now(),
            failure_class=failure.failure_class,
            message=self._secrets.mask(str(failure)),
            until=until,
        )
        return self._limits[id]

    def _announce(self, wanted: Engine, chosen: Engine) -> None:
        if chosen != wanted and wanted not in self._replaced:
            self._replaced.add(wanted)
            self._run_context.notice(NoticeKind.FALLBACK, f"{wanted} -> {chosen}")
        elif chosen == wanted and wanted in self._replaced:
            self._replaced.remove(wanted)
            self._run_context.notice(NoticeKind.ENGINE_BACK, str(wanted))
