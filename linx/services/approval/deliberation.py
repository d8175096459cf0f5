"""A request or question that no rule settled, from when it opens until it has its one outcome."""

import asyncio
import contextlib
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from linx._util.tasks import finished
from linx.domain.approval import Decider
from linx.domain.errors import NobodyToAsk
from linx.domain.events import Event, NoteLevel, SecretaryProposed, SessionNote
from linx.domain.masking import Secrets
from linx.domain.session import SessionRecord
from linx.domain.thread import Message
from linx.ports.clock import Clock
from linx.ports.log import Log
from linx.ports.pod import Arbiter, Settleable
from linx.ports.session import SessionOptions
from linx.services.approval.approvals import NOBODY_THERE

if TYPE_CHECKING:
    from linx.services.approval.judge import Judge, Judgement

T = TypeVar("T")
Callback = Callable[[Any], Any]


@attrs.frozen(kw_only=True)
class Asker:
    """The Session on whose behalf requests are made."""

    record: Callable[[], SessionRecord]
    recent: Callable[[], Sequence[Message]]
    judge: Callable[[], "Judge"]
    emit: Callable[[Event], None]
    # Set from when auto is switched off until it is switched on.
    auto_off: asyncio.Event


@attrs.define(kw_only=True)
class Deliberation:
    """The Secretary's countdown, the wait for a person, and the race with other answers."""

    asker: Asker
    options: SessionOptions
    arbiter: Arbiter
    secrets: Secrets
    clock: Clock
    log: Log
    waiting: int = attrs.field(default=0, init=False)

    async def outcome(
        self,
        pending: Settleable,
        here: Callable[[], Coroutine[Any, Any, Settleable]],
        conclude: Callable[[Settleable], Awaitable[T]],
    ) -> T:
        """Whichever comes first: this process's own outcome, or one given anywhere else.

        Cancelling this closes the request. Either way it is concluded, exactly once.
        """
        own, watched = asyncio.create_task(here()), asyncio.create_task(self.arbiter.watch(pending))

        async def to_the_end() -> T:
            self.waiting += 1
            await asyncio.wait([own, watched], return_when=asyncio.FIRST_COMPLETED)
            self.waiting -= 1
            own.cancel()
            watched.cancel()
            return await conclude(await self._settled(pending, own, watched))

        ending = asyncio.create_task(to_the_end())
        await finished(ending, watched.cancel)
        return ending.result()

    async def judged(
        self,
        request_id: str,
        consult: Callable[["Judge"], Awaitable["Judgement"]],
        callback: Callback | None,
    ) -> "Judgement | None":
        """The Secretary's answer, once its countdown has run with auto still on."""
        if not self.asker.record().auto:
            return None
        try:
            judged = await consult(self.asker.judge())
        except Exception as error:
            self.warn("The Secretary could not judge this", error)
            return None
        answers = (f"{name}: {value}" for name, value in (judged.content or {}).items())
        proposal = judged.verdict.value if judged.verdict else ", ".join(answers)
        if not proposal:
            self.leave_to_person(request_id, judged.reason)
            return None
        # With nobody who could object, a countdown would only be a delay.
        seconds = 0 if self._timeout(callback) == 0 else judged.seconds
        if self.asker.record().auto:
            self.asker.emit(
                SecretaryProposed(
                    request_id=request_id, proposal=proposal, reason=judged.reason, seconds=seconds
                )
            )
            if await self._counted_down(seconds):
                return judged
        self.leave_to_person(request_id, "Auto was switched off.")
        return None

    async def _counted_down(self, seconds: float) -> bool:
        """False as soon as auto is switched off."""
        off = asyncio.create_task(self.asker.auto_off.wait())
        over = asyncio.create_task(self.clock.sleep(seconds))
        try:
            await asyncio.wait([off, over], return_when=asyncio.FIRST_COMPLETED)
            return self.asker.record().auto and not off.done()
        finally:
            off.cancel()
            over.cancel()

    def leave_to_person(self, request_id: str, reason: str) -> None:
        self.asker.emit(
            SecretaryProposed(request_id=request_id, proposal="", reason=reason, seconds=None)
        )

    async def from_person(
        self,
        pending: Settleable,
        callback: Callback | None,
        with_reply: Callable[[Any], Settleable],
        why_asked: str = "",
    ) -> Settleable:
        """Wait for the callback, or for the time in which someone could answer from elsewhere.

        A callback raises NobodyToAsk when its person has gone.
        """
        reason = NOBODY_THERE
        try:
            async with asyncio.timeout(self._timeout(callback)) as limit:
                if callback is not None:
                    with contextlib.suppress(NobodyToAsk):
                        reply = callback(pending)
                        return with_reply(await reply if inspect.isawaitable(reply) else reply)
                if callback is None or self.options.approval_timeout:
                    await asyncio.Event().wait()
        except Exception as error:
            if not limit.expired():
                self.warn("The callback failed", error)
                reason = f"The callback failed: {error!r}"
        reason = self.secrets.mask(f"{why_asked} {reason}".strip())
        return pending.closed(Decider.NOBODY, self.clock.now(), reason)

    def deadline(self, callback: Callback | None) -> datetime | None:
        """Unknown with auto on, as the person's time starts when the Secretary gives up."""
        seconds = self._timeout(callback)
        if seconds is None or self.asker.record().auto:
            return None
        return self.clock.now() + timedelta(milliseconds=round(min(seconds, 1e9) * 1000))

    def warn(self, what: str, error: Exception) -> None:
        self.log.write(what, error=error)
        self.asker.emit(SessionNote(f"{what}: {error}", NoteLevel.WARNING))

    async def _settled(
        self, pending: Settleable, own: asyncio.Task[Settleable], watched: asyncio.Task[Settleable]
    ) -> Settleable:
        if watched.done() and not watched.cancelled():
            return watched.result()
        if own.done() and not own.cancelled() and not watched.cancelled():
            return await self.arbiter.settle(own.result())
        return await self.arbiter.settle(pending.closed(Decider.SESSION, self.clock.now()))

    def _timeout(self, callback: Callback | None) -> float | None:
        if self.options.approval_timeout is not None:
            return self.options.approval_timeout
        return None if self.options.interactive or callback is not None else 0
