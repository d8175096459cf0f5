"""The messages that wait for an agent at work, from their arrival until it has them."""

import asyncio
from collections.abc import Callable

from linx._util.ids import short_id
from linx.domain.events import Event, SteerDelivered, SteerQueued
from linx.domain.turn import SteerWithdrawn
from linx.ports.agent import Steer


class SteerInbox:
    """Holds the running turn's steers. It is the agent's `Steers`.

    A steer ends in one of three ways, and in only one: it is delivered, it is withdrawn, or the
    turn ends without it and its sender is told so.
    """

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._is_open = False
        # Whether the agent takes steers at its next step. None until the reply has begun.
        self._mid_turn: bool | None = None
        # Oldest first. The agent has taken the first `_taken`, and not confirmed them yet.
        self._waiting: dict[Steer, asyncio.Future[bool]] = {}
        self._taken = 0
        self._arrived = asyncio.Event()
        # Reasons for refusals that the agent has not had, by the id of their steers.
        self._reasons: dict[str, str] = {}
        self._was_stopped = False

    # The turn's side.

    def open(self) -> None:
        self._is_open, self._was_stopped = True, False

    def announce(self, *, mid_turn: bool) -> None:
        """Emit `steer.queued` from now on, first for those that came while the agent started."""
        self._mid_turn = mid_turn
        for steer in list(self._waiting):
            self._announce(steer)

    def pop_refusal_reasons(self) -> list[str]:
        """Take the reasons that an earlier turn stopped too soon for."""
        reasons, self._reasons = list(self._reasons.values()), {}
        return reasons

    @property
    def would_extend_turn(self) -> bool:
        return not self._was_stopped and any(each.extends_turn for each in self._waiting)

    def deliver_late(self) -> Steer | None:
        """Deliver the next steer that extends the turn, once the agent is done with a prompt."""
        self._taken = 0
        if not self.would_extend_turn:
            return None
        steer = next(each for each in self._waiting if each.extends_turn)
        self._deliver(steer, mid_turn=False)
        return steer

    def close(self) -> None:
        """Leave every steer that still waits to its sender."""
        waiting, self._waiting = self._waiting, {}
        self._is_open, self._mid_turn, self._taken = False, None, 0
        for delivered in waiting.values():
            delivered.set_result(False)

    # The sender's side.

    def add(self, steer: Steer) -> asyncio.Future[bool]:
        """Add a steer unless it is here. Return a future of whether this turn delivers it."""
        if steer in self._waiting:
            return self._waiting[steer]
        delivered: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        if not self._is_open:
            delivered.set_result(False)
            return delivered
        self._waiting[steer] = delivered
        self._announce(steer)
        self._arrived.set()
        return delivered

    def withdraw(self, steer_id: str) -> bool:
        """Take a steer back. Return False if it is already on its way to the agent."""
        for place, steer in enumerate(self._waiting):
            if steer.id == steer_id:
                if place < self._taken:
                    return False
                self._waiting.pop(steer).set_result(False)
                if self._mid_turn is not None:
                    self._emit(SteerWithdrawn(steer_id))
                break
        return True

    # The agent's side. `Steers` describes each.

    async def wait(self) -> None:
        while self._taken == len(self._waiting) or self._was_stopped:
            self._arrived.clear()
            await self._arrived.wait()

    def take(self) -> Steer | None:
        if self._taken == len(self._waiting) or self._was_stopped:
            return None
        self._taken += 1
        return list(self._waiting)[self._taken - 1]

    def confirm(self, steer: Steer) -> None:
        self._taken -= 1
        self._deliver(steer, mid_turn=True)

    def add_reason(self, text: str, *, stops_turn: bool) -> None:
        steer = Steer(id=short_id(), text=text)
        self._reasons[steer.id] = text
        if stops_turn:
            self._was_stopped = True
        else:
            self.add(steer)

    def _announce(self, steer: Steer) -> None:
        if self._mid_turn is not None:
            self._emit(
                SteerQueued(
                    steer_id=steer.id,
                    text=steer.text,
                    attachments=steer.attachments,
                    mid_turn=self._mid_turn,
                )
            )

    def _deliver(self, steer: Steer, *, mid_turn: bool) -> None:
        self._reasons.pop(steer.id, None)
        self._waiting.pop(steer).set_result(True)
        self._emit(SteerDelivered(steer_id=steer.id, text=steer.text, mid_turn=mid_turn))
