"""Empties the outbox into the Pod. Nothing that a reply needs waits for it."""

import asyncio
import contextlib
import uuid

from linx._util.text import count
from linx.domain.approval import Approval, Audit, Decider, Question
from linx.domain.errors import PodUnreachable, StorageError
from linx.domain.record import Record
from linx.domain.sync import RefusedWrites, TooLarge
from linx.services.sync.connection import PodConnection

PAGE = 1000
# Writes are gathered for this long, which also keeps the Pod out of the way of a first token.
GATHER_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 15
FLUSH_SECONDS = 5


class Sender:
    def __init__(self, link: PodConnection) -> None:
        self._link, self._parts, self._outbox = link, link.parts, link.parts.store.outbox
        self._to_send, self._to_count = asyncio.Event(), asyncio.Event()
        self._waiting, self._wrote = 0, False
        # The `seq` of each change that the Pod found too large.
        self._too_large: set[int] = set()

    @property
    def state(self) -> str:
        waiting = self._waiting and f"{self._waiting:,} waiting"
        words = [word for word in (self._link.offline and "offline", waiting) if word]
        return ", ".join(words) or "synced"

    def start(self) -> None:
        self._outbox.write_as(self._link.web_id, self._queued)
        self._to_send.set()
        self._to_count.set()
        self._link.in_background(self._send_on())
        self._link.in_background(self._count_on())

    async def push(self, *, retry_too_large: bool = True) -> int:
        """Send all that waits. What the Pod refuses is passed over, and its error raised last."""
        sent, after, setbacks = 0, 0, RefusedWrites()
        async with self._outbox.sending():
            while changes := await self._outbox.waiting(self._link.web_id, after=after, limit=PAGE):
                after = changes[-1].seq
                if not retry_too_large:
                    changes = [each for each in changes if each.seq not in self._too_large]
                with setbacks.kept():
                    async for kept in self._link.remote.send(changes, self._audit_too_late):
                        await self._outbox.sent(kept)
                        sent += len(kept)
                        self._link.offline = False
                        self._to_count.set()
        # Another process may have sent them.
        self._to_count.set()
        self._too_large |= {e.change.seq for e in setbacks if isinstance(e, TooLarge) and e.change}
        setbacks.raise_first()
        return sent

    async def flush(self) -> None:
        """Send what waits if the Pod is there, for a few seconds at most."""
        if await self._count():
            await self._link.attempt(lambda: self.push(retry_too_large=False), FLUSH_SECONDS)

    async def last_flush(self) -> None:
        """A process that wrote nothing leaves at once."""
        if self._wrote:
            await self.flush()
            if waiting := await self._count():
                self._parts.notice(
                    f"Saved here, not yet in your Pod: {count(waiting, 'record')}. "
                    "`linx pod sync` sends them, or says why it cannot."
                )

    def _queued(self) -> None:
        self._wrote = True
        self._to_send.set()
        self._to_count.set()

    async def _send_on(self) -> None:
        pause, told = GATHER_SECONDS, False
        while await self._to_send.wait():
            await asyncio.sleep(pause)
            self._to_send.clear()
            try:
                await self.push(retry_too_large=False)
                pause, told = GATHER_SECONDS, False
            except Exception as error:
                self._parts.log.write("sync.failed", error=error)
                self._link.note(offline=isinstance(error, PodUnreachable))
                if not told and not self._link.offline:
                    told = True
                    self._parts.notice(f"Your records are kept here, but not synced. {error}")
                pause = min(pause * 2, LONGEST_RETRY_SECONDS)
                self._to_send.set()

    async def _count_on(self) -> None:
        while await self._to_count.wait():
            self._to_count.clear()
            # A store that fails does so for the writer too, who reports it.
            with contextlib.suppress(StorageError):
                await self._count()
            self._link.changed()

    async def _count(self) -> int:
        self._waiting = (await self._outbox.counts()).get(self._link.web_id, 0)
        return self._waiting

    async def _audit_too_late(self, ours: Record) -> None:
        assert isinstance(ours, Approval | Question)
        approval, store = ours if isinstance(ours, Approval) else None, self._parts.store
        # The same id on every try, so that a crash in between leaves one entry.
        id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"too-late:{ours.id}"))
        if await store.get(Audit, id) is None:
            audit = Audit(
                id=id,
                created=self._parts.clock.now(),
                action=f"{ours.kind}_too_late",
                by=Decider.PERSON,
                thread_id=ours.thread_id,
                chat=ours.chat,
                approval_id=approval.id if approval else None,
                approval_created=approval.created if approval else None,
            )
            await store.put(audit)
            self._parts.notice("An answer from your Pod came too late: the one given here stands.")
