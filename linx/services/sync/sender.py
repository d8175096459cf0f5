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
_MAX_RETRY_SECONDS = 15
FLUSH_SECONDS = 5


class Sender:
    """Sends queued changes in the background, retrying, and counts those that wait."""

    def __init__(self, connection: PodConnection) -> None:
        self._connection, self._outbox = connection, connection.store.outbox
        self._to_send, self._to_count = asyncio.Event(), asyncio.Event()
        self._waiting, self._wrote = 0, False
        # The `seq` of each change that the Pod found too large.
        self._too_large: set[int] = set()

    @property
    def state(self) -> str:
        """A few words for a status line, such as `offline, 3 waiting`."""
        waiting = self._waiting and f"{self._waiting:,} waiting"
        words = [word for word in (self._connection.offline and "offline", waiting) if word]
        return ", ".join(words) or "synced"

    def start(self) -> None:
        self._outbox.write_as(self._connection.web_id, self._on_queued)
        self._to_send.set()
        self._to_count.set()
        self._connection.in_background(self._send_loop())
        self._connection.in_background(self._count_loop())

    async def push(self, *, retry_too_large: bool = True) -> int:
        """Send all that waits. What the Pod refuses is passed over, and its error raised last."""
        sent, after, refusals = 0, 0, RefusedWrites()
        async with self._outbox.sending():
            while changes := await self._outbox.waiting(
                self._connection.web_id, after=after, limit=PAGE
            ):
                after = changes[-1].seq
                if not retry_too_large:
                    changes = [each for each in changes if each.seq not in self._too_large]
                with refusals.collecting():
                    async for kept in self._connection.remote.send(
                        changes, self._audit_overridden_outcome
                    ):
                        await self._outbox.sent(kept)
                        sent += len(kept)
                        self._connection.offline = False
                        self._to_count.set()
        # Another process may have sent them.
        self._to_count.set()
        self._too_large |= {e.change.seq for e in refusals if isinstance(e, TooLarge) and e.change}
        refusals.raise_if_any()
        return sent

    async def flush(self) -> None:
        """Send what waits if the Pod is there, for a few seconds at most."""
        if await self._count():
            await self._connection.attempt(lambda: self.push(retry_too_large=False), FLUSH_SECONDS)

    async def flush_at_exit(self) -> None:
        """Flush, and say what is still unsent. A process that wrote nothing leaves at once."""
        if self._wrote:
            await self.flush()
            if waiting := await self._count():
                self._connection.notice(
                    f"Saved here, not yet in your Pod: {count(waiting, 'record')}. "
                    "`linx pod sync` sends them, or says why it cannot."
                )

    def _on_queued(self) -> None:
        self._wrote = True
        self._to_send.set()
        self._to_count.set()

    async def _send_loop(self) -> None:
        pause, warned = GATHER_SECONDS, False
        while await self._to_send.wait():
            await asyncio.sleep(pause)
            self._to_send.clear()
            try:
                await self.push(retry_too_large=False)
                pause, warned = GATHER_SECONDS, False
            except Exception as error:
                self._connection.log.write("sync.failed", error=error)
                self._connection.set_offline(isinstance(error, PodUnreachable))
                if not warned and not self._connection.offline:
                    warned = True
                    self._connection.notice(f"Your records are kept here, but not synced. {error}")
                pause = min(pause * 2, _MAX_RETRY_SECONDS)
                self._to_send.set()

    async def _count_loop(self) -> None:
        while await self._to_count.wait():
            self._to_count.clear()
            # A store that fails does so for the writer too, who reports it.
            with contextlib.suppress(StorageError):
                await self._count()
            self._connection.on_change()

    async def _count(self) -> int:
        self._waiting = (await self._outbox.counts()).get(self._connection.web_id, 0)
        return self._waiting

    async def _audit_overridden_outcome(self, ours: Record) -> None:
        """Record, and tell the person, that the outcome given here replaced one in the Pod."""
        assert isinstance(ours, Approval | Question)
        approval, store = ours if isinstance(ours, Approval) else None, self._connection.store
        # The same id on every try, so that a crash in between leaves one entry.
        id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"too-late:{ours.id}"))
        if await store.get(Audit, id) is None:
            audit = Audit(
                id=id,
                created=self._connection.clock.now(),
                action=f"{ours.kind}_too_late",
                by=Decider.PERSON,
                thread_id=ours.thread_id,
                chat=ours.chat,
                approval_id=approval.id if approval else None,
                approval_created=approval.created if approval else None,
            )
            await store.put(audit)
            self._connection.notice(
                "An answer from your Pod came too late: the one given here stands."
            )
