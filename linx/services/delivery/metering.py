"""Measuring what each call to an agent costs, and keeping the record of it.

Only the built-in agent tells its cost after each request to the model. Claude tells it when a turn
ends, and Codex and Gemini tell only their tokens then. All three say after each request how full
their context is, so a running turn is estimated from that, until its own figure replaces the
estimate.
"""

from collections.abc import Callable

import attrs

from linx._util.tasks import BackgroundWriter
from linx.domain.delivery.spending import AgentCall, Engine
from linx.domain.events import (
    AssistantDelta,
    EndReason,
    SessionEvent,
    ThoughtDelta,
    TurnEnded,
    UsageUpdated,
)
from linx.domain.session import ANSWERING_MODEL, BUILT_IN, PARTIAL_TOKENS
from linx.domain.tools import ToolUse
from linx.domain.usage import Usage
from linx.ports.pod import LocalStore
from linx.services.delivery.run import RunContext
from linx.services.models import ListPrice
from linx.services.session.session import Session


@attrs.define(kw_only=True)
class CallLog:
    """The calls that count against a run's budget, with those of the runs before it."""

    _store: LocalStore
    _run_context: RunContext
    calls: dict[str, AgentCall] = attrs.field(factory=dict, init=False)
    _by_delivery: dict[str | None, dict[str, AgentCall]] = attrs.field(factory=dict, init=False)
    # By engine, the model that answered last.
    models: dict[Engine, str] = attrs.field(factory=dict, init=False)
    _unsaved: dict[str, AgentCall] = attrs.field(factory=dict, init=False)
    _writer: BackgroundWriter = attrs.field(init=False)

    @_writer.default
    def _new_writer(self) -> BackgroundWriter:
        return BackgroundWriter(self._write, self._run_context.halt)

    async def load(self, budget_id: str) -> None:
        found = await self._store.recent(AgentCall, budget_id=budget_id)
        for call in sorted(found, key=lambda call: call.created):
            self._count(call)

    def put(self, call: AgentCall, *, if_killed: AgentCall | None = None) -> None:
        """Count a call now, and store it in the background.

        If `if_killed` is given, it is stored in the call's place.
        """
        self._count(call)
        self._unsaved[call.id] = if_killed or call
        self._writer.request()

    def of_delivery(self, delivery_id: str) -> list[AgentCall]:
        return list(self._by_delivery.get(delivery_id, {}).values())

    async def flush(self) -> None:
        """Wait until every call is stored, or raise why one could not be."""
        await self._writer.flush()

    def _count(self, call: AgentCall) -> None:
        self.calls[call.id] = self._by_delivery.setdefault(call.delivery_id, {})[call.id] = call
        if call.model:
            self.models[call.engine] = call.model

    async def _write(self) -> None:
        while self._unsaved:
            calls, self._unsaved = self._unsaved, {}
            await self._store.put(*calls.values())


@attrs.define
class _RunningTurn:
    """What is known of a turn before it has ended."""

    worked: bool = False
    # What the agent says that it has cost, and what the size of its context suggests.
    stated: float = 0
    estimate: float = 0
    requests: int = 0
    # The next size of the context is that of a new request. Claude gives two for each.
    request_is_due: bool = True

    @property
    def dollars(self) -> float:
        return self.stated or self.estimate


@attrs.define(kw_only=True)
class CallMeter:
    """Keeps one Session's AgentCall up to date from its events."""

    # With the turns that have ended.
    _call: AgentCall
    _session: Session
    _log: CallLog
    _list_price: ListPrice
    # Is called when a turn has ended well and has no cost.
    _on_unpriced: Callable[[], None]
    _turn: _RunningTurn = attrs.field(factory=_RunningTurn, init=False)
    _context: int = attrs.field(default=0, init=False)
    # The part of the Session's own total that belongs to the turns that have ended.
    _stated_before: float = attrs.field(default=0, init=False)

    def on_event(self, event: SessionEvent) -> SessionEvent:
        """Count the event. Return it, with a cost added if it ends a turn that has a list price."""
        turn, before = self._turn, (self._turn.worked, self._turn.dollars)
        if isinstance(event, TurnEnded):
            return attrs.evolve(event, usage=self._end_turn(event))
        if isinstance(event, UsageUpdated):
            turn.stated = max((event.cost or 0) - self._stated_before, 0)
            self._estimate(event.used)
        elif isinstance(event, ToolUse):
            turn.worked = True
            turn.request_is_due |= event.finished
        elif isinstance(event, AssistantDelta | ThoughtDelta):
            turn.worked = True
        if (turn.worked, turn.dollars) != before:
            # A turn that has no figure yet is unmeasured only if it never comes to its end.
            cut = self._with_cut_turn()
            self._log.put(cut if turn.dollars else self._call, if_killed=cut)
        return event

    def _estimate(self, context: int) -> None:
        """Add to the turn's estimated cost, given the context's new size in tokens."""
        turn, earlier, self._context = self._turn, self._context, context
        if context == earlier:
            return
        if turn.request_is_due:
            usage = Usage(input_tokens=context, cached_tokens=min(earlier, context))
            turn.requests += 1
        else:
            usage = Usage(output_tokens=max(context - earlier, 0))
        turn.worked, turn.request_is_due = True, False
        turn.estimate += self._price(usage) or 0

    def _end_turn(self, ended: TurnEnded) -> Usage:
        turn, usage = self._turn, ended.usage
        self._stated_before += usage.cost or 0
        if usage.cost is None and usage.total:
            usage = attrs.evolve(usage, cost=self._price(usage, max(turn.requests, 1)))
        if not (turn.worked or usage != Usage()):
            # The provider refused its first request.
            call = None
        elif usage.cost is not None:
            call = attrs.evolve(self._call, dollars=self._call.dollars + usage.cost)
        elif ended.reason is EndReason.END_TURN:
            # An estimate is too low to stand in for every turn of an agent that never reports.
            call = attrs.evolve(self._call, unmeasured=True)
            self._on_unpriced()
        else:
            call = self._with_cut_turn()
        if call:
            self._call = attrs.evolve(call, usage=call.usage + usage, model=self._model)
            self._log.put(self._call)
        self._turn = _RunningTurn()
        return usage

    def _with_cut_turn(self) -> AgentCall:
        call, dollars = attrs.evolve(self._call, model=self._model), self._turn.dollars
        if not dollars:
            return attrs.evolve(call, unmeasured=True)
        return attrs.evolve(call, dollars=call.dollars + dollars, estimated=True)

    @property
    def _model(self) -> str | None:
        record = self._session.record
        answering: str | None = record.notes.get(ANSWERING_MODEL)
        return answering or record.model or self._log.models.get(self._call.engine)

    def _price(self, usage: Usage, requests: int = 1) -> float | None:
        """Return the list price of tokens that a backend used in this many requests, if known."""
        record, model = self._session.record, self._model
        # The built-in agent has looked up its price already, and knows whose list applies.
        if not model or record.backend == BUILT_IN or record.notes.get(PARTIAL_TOKENS):
            return None
        # Some models cost more above a size of request, which only the sum may be above.
        average = Usage(
            input_tokens=-(-usage.input_tokens // requests),
            output_tokens=-(-usage.output_tokens // requests),
            cached_tokens=usage.cached_tokens // requests,
            cache_write_tokens=usage.cache_write_tokens // requests,
        )
        # A gateway puts the vendor before the name, and Claude its size of context after it.
        price = self._list_price("", model.rpartition("/")[2].partition("[")[0], average)
        return None if price is None else round(price * requests, 10)
