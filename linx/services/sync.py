"""Keeps the local store and one login's Pod in step. Nothing that a reply needs waits for it."""

import asyncio
import contextlib
import uuid
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from linx.domain.approval import Approval, Audit, Decider, Grant, Question
from linx.domain.errors import LinxError, PodUnreachable, StorageError
from linx.domain.record import Record
from linx.domain.session import SessionRecord
from linx.domain.sync import Page, count
from linx.domain.thread import Message, ThreadRecord
from linx.ports.remote import RemotePod

if TYPE_CHECKING:
    from linx.services.account import AccountParts

PAGE = 1000
# Writes are gathered for this long, which also keeps the Pod out of the way of a first token.
GATHER_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 30
# A Pod that does not answer one small request in this time is not waited for.
ANSWER_SECONDS = 2
FETCH_SECONDS, FIRST_FETCH_SECONDS, GRANTS_SECONDS, FLUSH_SECONDS = 15, 120, 3, 5
# How long it is believed that the Pod is silent, or that its grants are known.
MEMORY_SECONDS = 10
# Only these are fetched with the list. An older one comes when it is opened.
LISTED_SESSIONS = 50


class Sync:
    def __init__(
        self, web_id: str, remote: RemotePod, parts: "AccountParts", changed: Callable[[], None]
    ) -> None:
        self._web_id, self._remote, self._parts, self._changed = web_id, remote, parts, changed
        self._store, self._outbox = parts.store, parts.store.outbox
        self._to_send, self._to_count = asyncio.Event(), asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._waiting, self._offline, self._wrote = 0, False, False
        self._silent_until = self._grants_known_until = 0.0

    @property
    def state(self) -> str:
        waiting = f"{self._waiting:,} waiting" if self._waiting else ""
        return ", ".join(filter(None, ["offline" if self._offline else "", waiting])) or "synced"

    def start(self) -> None:
        self._to_send.set()
        self._to_count.set()
        self._tasks = [asyncio.create_task(work) for work in (self._send_on(), self._count_on())]

    def wake(self) -> None:
        self._wrote = True
        self._to_send.set()
        self._to_count.set()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def push(self) -> int:
        """Send all that waits. What the Pod refuses is passed over, and its error raised last."""
        sent, after, refusal = 0, 0, None
        async with self._outbox.sending():
            while changes := await self._outbox.waiting(self._web_id, after=after, limit=PAGE):
                after = changes[-1].seq
                try:
                    async for kept in self._remote.send(changes, self._audit_too_late):
                        await self._outbox.sent(kept)
                        sent += len(kept)
                        self._note(offline=False)
                except PodUnreachable:
                    raise
                except StorageError as error:
                    refusal = refusal or error
        if refusal:
            raise refusal
        return sent

    async def pull(self) -> int:
        from linx.domain.kinds import SYNCED

        fetched, refusal = 0, None
        for cls in SYNCED:
            try:
                fetched += await self._pull(cls)
            except PodUnreachable:
                raise
            except StorageError as error:
                refusal = refusal or error
        if refusal:
            raise refusal
        return fetched

    async def flush(self) -> None:
        """Send what waits if the Pod is there, for a few seconds at most."""
        if await self._count():
            await self.attempt(self.push, FLUSH_SECONDS)

    async def last_flush(self) -> None:
        """A process that wrote nothing leaves at once."""
        if self._wrote:
            await self.flush()
            if waiting := await self._count():
                self._parts.notice(
                    f"Saved here, not yet in your Pod: {count(waiting, 'record')}. "
                    "`linx pod sync` sends them, or says why it cannot."
                )

    async def fetch(self, thread_id: str | None = None) -> None:
        """With nothing here to go on, it waits for a slow Pod. Otherwise it goes on without."""
        if thread_id is None:
            known = bool(await self._store.recent(ThreadRecord, limit=1))
            work = self._fetch_list
        else:
            thread = await self._store.get(ThreadRecord, thread_id)
            if thread and await self._outbox.owner(thread) != self._web_id:
                return
            known = bool(await self._store.recent(Message, limit=1, thread_id=thread_id))

            async def work() -> None:
                await self._fetch_thread(thread_id)

        seconds = FETCH_SECONDS if known else FIRST_FETCH_SECONDS
        if cause := await self.attempt(work, seconds, patient=not known):
            self._parts.notice(f"Going on with what is on this machine. {cause}")

    async def fetch_grants(self) -> None:
        if _now() >= self._grants_known_until:
            await self.attempt(lambda: self._pull(Grant), GRANTS_SECONDS)
            self._grants_known_until = _now() + MEMORY_SECONDS

    async def attempt(
        self, work: Callable[[], Awaitable[object]], seconds: float, *, patient: bool = False
    ) -> str | None:
        """Do work that can be done without. Returns why it was not done."""
        try:
            async with asyncio.timeout(seconds):
                if not patient and _now() < self._silent_until:
                    return "Your Pod is not answering."
                if not patient and not await self._remote.answers(ANSWER_SECONDS):
                    self._silent_until = _now() + MEMORY_SECONDS
                    raise PodUnreachable("Your Pod is not answering.")
                await work()
        except TimeoutError:
            return "Your Pod is too slow."
        except LinxError as error:
            self._parts.log.write("sync.skipped", error=error)
            self._note(offline=isinstance(error, PodUnreachable))
            return str(error)
        self._note(offline=False)
        return None

    async def _send_on(self) -> None:
        pause, told = GATHER_SECONDS, False
        while await self._to_send.wait():
            await asyncio.sleep(pause)
            self._to_send.clear()
            try:
                await self.push()
                pause, told = GATHER_SECONDS, False
            except Exception as error:
                self._parts.log.write("sync.failed", error=error)
                self._note(offline=isinstance(error, PodUnreachable))
                if not told and not self._offline:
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
            self._changed()

    async def _count(self) -> int:
        self._waiting = (await self._outbox.counts()).get(self._web_id, 0)
        return self._waiting

    def _note(self, *, offline: bool) -> None:
        self._offline = offline
        self._to_count.set()

    async def _pull(self, cls: type[Record], thread: ThreadRecord | None = None) -> int:
        pages = self._remote.changes(cls, await self._outbox.marks(self._web_id), thread)
        return sum([await self._outbox.merge(self._web_id, page) async for page in pages])

    async def _fetch_list(self) -> None:
        before = await self._store.recent(ThreadRecord, limit=LISTED_SESSIONS)
        await self._pull(ThreadRecord)
        stale = [
            thread
            for thread in await self._store.recent(ThreadRecord, limit=LISTED_SESSIONS)
            if thread not in before or await self._store.get(SessionRecord, thread.id) is None
        ]
        await self._fetch_sessions(stale)

    async def _fetch_thread(self, thread_id: str) -> None:
        if await self._store.get(ThreadRecord, thread_id) is None:
            await self._pull(ThreadRecord)
        # People type the start of an id too.
        for thread in await self._store.starting_with(ThreadRecord, thread_id, limit=2):
            await self._fetch_sessions([thread])
            await self._pull(Message, thread)

    async def _fetch_sessions(self, threads: Sequence[ThreadRecord]) -> None:
        """A Session has its Thread's id and day, so it is found without listing any."""
        own = [thread for thread in threads if await self._outbox.owner(thread) == self._web_id]
        guesses = [
            SessionRecord(id=each.id, thread_id=each.id, created=each.created, workspace="")
            for each in own
        ]
        found = await asyncio.gather(*map(self._remote.reread, guesses))
        await self._outbox.merge(self._web_id, Page(records=[*filter(None, found)]))

    async def _audit_too_late(self, ours: Record) -> None:
        assert isinstance(ours, Approval | Question)
        approval = ours if isinstance(ours, Approval) else None
        # The same id on every try, so that a crash in between leaves one entry.
        id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"too-late:{ours.id}"))
        if await self._store.get(Audit, id) is None:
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
            await self._store.put(audit)
            self._parts.notice("An answer from your Pod came too late: the one given here stands.")


def _now() -> float:
    return asyncio.get_running_loop().time()
