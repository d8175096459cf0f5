"""Steers for an agent that takes them during a turn, through the extension `_session/steering`.

The agent answers at once that it has queued a steer, and never says when its model got it. Codex
drops a queued one if the turn is then cancelled, as it is after each refusal. So a steer counts as
delivered only once another step has begun, or the turn has run to its end. Both Codex and Claude
close a step with a `usage_update`. If the person stops the turn between that and the next output,
the model has the steer already, and it must not be sent again.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import attrs

from linx.adapters.acp.connection import AgentConnection
from linx.domain.errors import LinxError
from linx.ports.agent import Steer, Steers
from linx.protocols.jsonrpc import Json, at

_OUTPUT = ("agent_message_chunk", "agent_thought_chunk", "tool_call")
# Without this, a steer that comes too late starts a turn of which the client knows nothing.
_ONLY_IN_A_TURN = {"steering": {"idleBehavior": "promptRequired"}}
_ANSWER_SECONDS = 5


def takes_steers(connection: AgentConnection) -> bool:
    return at(connection.initialize_result, "_meta", "steering", "supported") is True


@attrs.define(kw_only=True)
class SteerSender:
    """Sends one turn's steers as they come, and confirms each once the model has it."""

    _connection: AgentConnection
    _session_id: str
    _steers: Steers
    _blocks: Callable[[Steer], list[Json]]
    _warn: Callable[[str], None]
    # Called before a confirmation, as what follows is a new Message.
    _end_message: Callable[[], None]
    # Whether a steer should wait now, to be tried again at the next update.
    _must_wait: Callable[[], bool]
    # Sent and not confirmed, each with the agent's answer. The first `_due` outlasted a step.
    _sent: list[tuple[Steer, asyncio.Future[Any]]] = attrs.field(factory=list, init=False)
    _due: int = attrs.field(default=0, init=False)
    _updated: asyncio.Event = attrs.field(factory=asyncio.Event, init=False)

    async def run(self) -> None:
        """Send steers until this is cancelled. After a failure, the rest wait until the end."""
        try:
            while True:
                await self._steers.wait()
                if self._must_wait():
                    self._updated.clear()
                    await self._updated.wait()
                elif steer := self._steers.take():
                    await self._send(steer)
        except LinxError as error:
            self._warn(f"The agent takes your message only after this turn: {error}")

    def before_update(self, kind: object) -> None:
        """Follow the turn's updates, and confirm steers just before the step that has them."""
        self._updated.set()
        if kind == "usage_update":
            self._due = self._accepted()
        elif kind in _OUTPUT:
            self._confirm(self._due)

    async def finish(self) -> None:
        """Confirm what the agent accepted, once it has run its turn to the end."""
        if self._sent:
            await asyncio.wait([self._sent[-1][1]], timeout=_ANSWER_SECONDS)
            self._confirm(self._accepted())

    def before_stop(self, *, taken_at_once: bool) -> None:
        """Confirm what the model has been given, as a turn is stopped while no tool runs."""
        self._confirm(self._accepted() if taken_at_once else self._due)

    async def _send(self, steer: Steer) -> None:
        params = {"sessionId": self._session_id, "prompt": self._blocks(steer)}
        while True:
            self._updated.clear()
            answer = self._connection.request(
                "_session/steering", {**params, "_meta": _ONLY_IN_A_TURN}
            )
            # A turn that was stopped never looks at its answer.
            answer.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._sent.append((steer, answer))
            await asyncio.wait([answer])
            if _is_accepted(answer):
                return
            self._sent.pop()
            if (outcome := at(answer.result(), "outcome")) != "promptRequired":
                raise LinxError(f"it answered {outcome!r}.")
            # Its turn has ended, or has not quite begun.
            await self._updated.wait()

    def _accepted(self) -> int:
        return sum(_is_accepted(answer) for _, answer in self._sent)

    def _confirm(self, count: int) -> None:
        confirmed, self._sent, self._due = self._sent[:count], self._sent[count:], 0
        for steer, _ in confirmed:
            self._end_message()
            self._steers.confirm(steer)


def _is_accepted(answer: asyncio.Future[Any]) -> bool:
    if not answer.done() or answer.cancelled() or answer.exception():
        return False
    return at(answer.result(), "outcome") in ("injected", "startedNewTurn")
