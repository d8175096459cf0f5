"""Who was called in a run and what that cost, and whether a budget is spent.

A budget is judged from the records of the calls alone, so it holds across a crash, for any number
of workers, and wherever the records are read.
"""

from collections.abc import Iterable
from typing import ClassVar, Self

import attrs

from linx.domain.record import Record
from linx.domain.usage import Usage


@attrs.frozen
class Engine:
    """A backend or the built-in agent, with its model. With None, it picks its own."""

    name: str
    model: str | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.model})" if self.model else self.name


@attrs.frozen(kw_only=True)
class AgentCall(Record):
    """One Session of a run, whose id it has. It is stored as it goes, and is never synced.

    `dollars` is all that is known of its cost. That is `estimated` if it covers a turn that is
    running or was cut off, and too low if the call is `unmeasured`: a turn gave nothing to go by.
    """

    kind: ClassVar[str] = "agent-call"

    scope: str
    # Calls with the same one count against the same budget.
    budget_id: str
    # None for an analysis, and for a probe that is no Task's.
    delivery_id: str | None = None
    # The value of a Phase.
    phase: str
    engine: Engine
    # The model that answered, where the agent said so or one was asked for.
    model: str | None = None
    usage: Usage = Usage()
    dollars: float = 0.0
    estimated: bool = False
    unmeasured: bool = False

    @property
    def answered_by(self) -> Engine:
        return Engine(self.engine.name, self.model)

    @property
    def measured(self) -> bool:
        """Whether its cost is known in full."""
        return not (self.estimated or self.unmeasured)


@attrs.frozen(kw_only=True)
class Spending:
    """What some work took. `dollars`, `estimated` and `unmeasured` are as in an AgentCall."""

    tokens: int = 0
    dollars: float = 0.0
    estimated: bool = False
    unmeasured: bool = False

    @classmethod
    def of(cls, calls: Iterable[AgentCall]) -> "Spending":
        parts = (
            cls(
                tokens=call.usage.total,
                dollars=call.dollars,
                estimated=call.estimated,
                unmeasured=call.unmeasured,
            )
            for call in calls
        )
        return sum(parts, cls())

    @classmethod
    def of_usage(cls, usage: Usage) -> Self:
        """Return what a bare count says, for work whose calls are not on record."""
        unknown = usage.cost is None and usage.total > 0
        return cls(tokens=usage.total, dollars=usage.cost or 0, unmeasured=unknown)

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(
            tokens=self.tokens + other.tokens,
            dollars=round(self.dollars + other.dollars, 10),
            estimated=self.estimated or other.estimated,
            unmeasured=self.unmeasured or other.unmeasured,
        )


def charged(calls: Iterable[AgentCall]) -> float:
    """Return the dollars that count against a budget.

    An unmeasured call is not free. It counts as the dearest call of its phase, or if no call of
    that phase has a cost, as the dearest of all.
    """
    calls = list(calls)
    dearest: dict[str, float] = {}
    for call in calls:
        dearest[call.phase] = max(call.dollars, dearest.get(call.phase, 0))
    of_all = max(dearest.values(), default=0)
    costs = ((dearest[c.phase] or of_all) if c.unmeasured else c.dollars for c in calls)
    return round(sum(costs), 10)


def is_spent(budget: float | None, calls: Iterable[AgentCall]) -> bool:
    """Return whether the calls have used up a budget in dollars. None is no limit."""
    return budget is not None and charged(calls) >= budget


def engines_in(calls: Iterable[AgentCall], phase: str) -> tuple[Engine, ...]:
    """Return each engine that was called in a phase, with the one that was called last at the end.

    An agent may name its model only when a turn ends well, so a nameless call counts for that one.
    """
    found = [call.answered_by for call in calls if call.phase == phase]
    named = {engine.name: engine for engine in found if engine.model}
    found = [engine if engine.model else named.get(engine.name, engine) for engine in found]
    return tuple(reversed(dict.fromkeys(reversed(found))))
