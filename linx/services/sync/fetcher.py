"""Copies into the local store what other machines and programs wrote to the Solid Pod."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Sequence

from linx.domain.approval import Grant
from linx.domain.record import Record
from linx.domain.session import SessionRecord, SessionStatus
from linx.domain.sync import Page, RefusedWrites
from linx.domain.thread import SECRETARY_CHAT, Message, ThreadRecord
from linx.services.sync.connection import PodConnection, now

FETCH_SECONDS, NEEDED_FETCH_SECONDS = 4, 120
# How long what was fetched is taken to be current.
GRANTS_LAST_SECONDS, THREAD_LASTS_SECONDS = 10, 60
# Only these are fetched with the list. An older one comes when it is asked for by its id.
LISTED_SESSIONS = 50
SECRETARY_CHATS = (SECRETARY_CHAT, "ai-secretary", "cli-default")


class Fetcher:
    """Copies records from the Solid Pod into the local store, on demand.

    A slow Pod is waited for only if the local records will not do.
    """

    def __init__(self, connection: PodConnection) -> None:
        self._connection, self._store, self._outbox = (
            connection,
            connection.store,
            connection.store.outbox,
        )
        self._began, self._began_at = now(), connection.clock.now()
        self._grants_known_until = 0.0
        # When each Thread was last fetched, and those of which the Pod is known to have more.
        self._fetched: dict[str, float] = {}
        self._behind: set[str] = set()
        self._warned = False

    async def fetch_all(self) -> int:
        """Fetch all that is new, and return how many records changed."""
        from linx.domain.kinds import SYNCED

        fetched, refusals = 0, RefusedWrites()
        for cls in SYNCED:
            with refusals.collecting():
                fetched += await self._pull(cls)
        refusals.raise_if_any()
        await self._pull_sessions(await self._without_session(await self._store.list(ThreadRecord)))
        self._connection.set_offline(False)
        return fetched

    async def fetch_threads(self) -> None:
        """Fetch the list of Threads, and the Sessions of the latest."""
        await self._fetch(
            self._pull_thread_list, needed=not await self._store.recent(ThreadRecord, limit=1)
        )

    async def fetch_thread(self, id: str) -> None:
        """Fetch one Thread whole. Only opening it waits: later fetches run in the background."""
        thread, last = await self._store.get(ThreadRecord, id), self._fetched.get(id)
        if thread and await self._outbox.owner(thread) != self._connection.web_id:
            return
        work = functools.partial(self._pull_thread, id)
        needed = id in self._behind or not await self._store.recent(Message, limit=1, thread_id=id)
        if last is None and thread and thread.created >= self._began_at:
            last = self._began
        if needed or last is None:
            self._behind.discard(id)
            self._fetched[id] = now()
            await self._fetch(work, needed=needed)
        elif now() > last + THREAD_LASTS_SECONDS:
            self._fetched[id] = now()
            self._fetch_in_background(work)

    async def fetch_grants(self) -> None:
        """Fetch the Grants, unless that was done moments ago."""
        if now() >= self._grants_known_until:
            await self._fetch(functools.partial(self._pull, Grant), needed=False, quiet=True)
            self._grants_known_until = now() + GRANTS_LAST_SECONDS

    async def _fetch(
        self, work: Callable[[], Awaitable[object]], *, needed: bool, quiet: bool = False
    ) -> None:
        if self._connection.offline and not needed:
            return self._fetch_in_background(work)
        seconds = NEEDED_FETCH_SECONDS if needed else FETCH_SECONDS
        if not (cause := await self._connection.attempt(work, seconds, patient=needed)):
            self._warned = False
        elif not (quiet or self._warned):
            self._warned = True
            self._connection.notice(f"Going on with what is on this machine. {cause}")
        return None

    def _fetch_in_background(self, work: Callable[[], Awaitable[object]]) -> None:
        self._connection.in_background(
            self._connection.attempt(work, NEEDED_FETCH_SECONDS, patient=True)
        )

    async def _pull(self, cls: type[Record], thread: ThreadRecord | None = None) -> int:
        web_id = self._connection.web_id
        pages = self._connection.remote.changes(cls, await self._outbox.marks(web_id), thread)
        return sum([await self._outbox.merge(web_id, page) async for page in pages])

    async def _pull_thread_list(self) -> None:
        before = await self._store.recent(ThreadRecord, limit=LISTED_SESSIONS)
        await self._pull(ThreadRecord)
        after = await self._store.recent(ThreadRecord, limit=LISTED_SESSIONS)
        changed = [thread for thread in after if thread not in before]
        self._behind |= {thread.id for thread in changed}
        await self._pull_sessions([*{*changed, *await self._without_session(after)}])

    async def _pull_thread(self, id: str) -> None:
        if await self._store.get(ThreadRecord, id) is None:
            await self._pull(ThreadRecord)
        # People type the start of an id too.
        for thread in await self._store.starting_with(ThreadRecord, id, limit=2):
            await asyncio.gather(self._pull_sessions([thread]), self._pull(Message, thread))

    async def _without_session(self, threads: Sequence[ThreadRecord]) -> Sequence[ThreadRecord]:
        return [each for each in threads if not await self._store.get(SessionRecord, each.id)]

    async def _pull_sessions(self, threads: Sequence[ThreadRecord]) -> None:
        """Fetch these Threads' Sessions. Each has its Thread's id and day, so none is listed."""
        web_id = self._connection.web_id
        stand_ins = [
            _stand_in(each) for each in threads if await self._outbox.owner(each) == web_id
        ]
        found = await asyncio.gather(*map(self._connection.remote.reread, stand_ins))
        sessions = [
            session or stand_in
            for session, stand_in in zip(found, stand_ins, strict=True)
            # The App keeps no Session for a chat with the Secretary, and it can go on here too.
            if session or stand_in.chat in SECRETARY_CHATS
        ]
        await self._outbox.merge(web_id, Page(records=sessions))


def is_stand_in(record: Record) -> bool:
    """Whether this Session was made up here for another program's Thread, and is in no Pod."""
    return isinstance(record, SessionRecord) and record == _stand_in(record)


def _stand_in(thread: ThreadRecord | SessionRecord) -> SessionRecord:
    """Return an empty Session for a Thread that may have none in the Pod."""
    return SessionRecord(
        id=thread.id,
        thread_id=thread.id,
        created=thread.created,
        chat=thread.chat,
        workspace=thread.workspace,
        title=thread.title or "Untitled",
        status=SessionStatus.COMPLETED,
    )
