"""Gives each Approval or Question one outcome, whether it is answered here or in the Solid Pod."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import Any

from linx.domain.errors import LinxError, NotFound, PodUnreachable
from linx.domain.record import Record
from linx.domain.sync import as_remote, is_pending, with_outcome_of
from linx.ports.pod import LocalStore, Settleable
from linx.services.sync.connection import PodConnection

POD_SECONDS = 2
# A request that is decided at once, by a callback or for lack of anyone to ask, is never offered.
OFFER_AFTER_SECONDS = 0.02
RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.25, 4
# Other machines' requests: how old they may be, and how long reading them may take.
LOOK_BACK = timedelta(days=7)
LIST_TIMEOUT_SECONDS = 30


class RequestArbiter:
    """The SharedArbiter of the approval path. Without a login, the local store alone decides."""

    def __init__(
        self,
        store: LocalStore,
        connection: Callable[[], PodConnection | None],
        masked: Callable[[Any], Awaitable[Any]],
    ) -> None:
        self._store, self._current_connection, self._masked = store, connection, masked
        self._remote: _RemoteArbiter | None = None

    async def settle(self, record: Settleable) -> Settleable:
        """Offer an outcome for a pending request, and return the one that stands."""
        if remote := self._remote_arbiter():
            masked: Settleable = await self._masked(record)
            return await remote.settle(masked)
        return await self._store.settle(record)

    async def watch(self, record: Settleable) -> Settleable:
        """Offer a pending request in the Solid Pod too, and wait for its outcome."""
        return await (self._remote_arbiter() or self._store).watch(record)

    async def elsewhere(self, cls: type[Settleable]) -> Sequence[Settleable]:
        """Return the last week's requests that are in the Solid Pod, and not on this machine."""
        remote = self._remote_arbiter()
        return await remote.elsewhere(cls) if remote else []

    def _remote_arbiter(self) -> "_RemoteArbiter | None":
        """Return the arbiter of the present login, if there is one."""
        current = self._current_connection()
        if current is None:
            self._remote = None
        elif self._remote is None or self._remote.connection is not current:
            self._remote = _RemoteArbiter(current)
        return self._remote


class _RemoteArbiter:
    """Runs the race for a request that waits here and in one login's Pod at once.

    The local store has the last word, as it is what the agent is told. An outcome from here is
    first tried in the Pod, and yields if another got there before it.

    Other machines' requests stay in the Pod, as only their own Session may store one.
    """

    def __init__(self, connection: PodConnection) -> None:
        self.connection, self._store = connection, connection.store
        # For each request that this process watches, the task that puts it in the Pod, once begun.
        self._offers: dict[str, asyncio.Task[None] | None] = {}
        # Other machines' requests as last read, and the marks that spare reading them again.
        self._seen: dict[tuple[str, str], Record] = {}
        self._marks: dict[str, str] = {}

    async def settle(self, record: Settleable) -> Settleable:
        if await self._store.get(type(record), record.id) is None:
            # Only the Pod can tell another machine's Session, so here its failure is the caller's.
            return await self.connection.remote.settle(as_remote(record))
        unoffered = record.id in self._offers and self._offers[record.id] is None
        if not unoffered and await self._can_be_answered_in_pod(record):
            try:
                async with asyncio.timeout(POD_SECONDS):
                    if offer := self._offers.get(record.id):
                        await asyncio.wait([offer])
                    record = with_outcome_of(await self.connection.remote.settle(record), record)
            except (LinxError, TimeoutError) as error:
                # The outbox brings the Pod into line later.
                self.connection.log.write("race.decided_here", error=error, request=record.id)
        self._offers.pop(record.id, None)
        return await self._store.settle(record)

    async def watch(self, record: Settleable) -> Settleable:
        self._offers[record.id] = None
        following = self.connection.in_background(self._follow(record))
        try:
            settled = await self._store.watch(record)
        finally:
            following.cancel()
        self._offers.pop(record.id, None)
        return settled

    async def elsewhere(self, cls: type[Settleable]) -> Sequence[Settleable]:
        """Return other machines' recent requests. With the Pod away: none, and a notice."""
        since = self.connection.clock.now() - LOOK_BACK

        async def look() -> None:
            async for page in self.connection.remote.changes(cls, self._marks, since=since):
                self._seen |= {(record.kind, record.id): record for record in page.records}
                self._marks |= page.marks

        was_offline = self.connection.offline
        if cause := await self.connection.attempt(look, LIST_TIMEOUT_SECONDS):
            if not was_offline:
                self.connection.notice(f"Other machines' requests cannot be seen now. {cause}")
            return []
        self._seen = {key: record for key, record in self._seen.items() if record.created >= since}
        seen = [record for record in self._seen.values() if isinstance(record, cls)]
        return [record for record in seen if await self._store.get(cls, record.id) is None]

    async def _follow(self, record: Settleable) -> None:
        """Put the request in the Pod, and bring here an outcome that it gets there."""
        await asyncio.sleep(OFFER_AFTER_SECONDS)
        pause, warned = RETRY_SECONDS, False
        while await self._can_be_answered_in_pod(record):
            try:
                # A write that was given up could land after the outcome, and undo it.
                offer = self.connection.in_background(self.connection.remote.put(record))
                self._offers[record.id] = offer
                await asyncio.shield(offer)
                self.connection.in_background(self.connection.remote.announce(record))
                standing = await self.connection.remote.watch(record)
                await self._store.settle(with_outcome_of(standing, record))
            except LinxError as error:
                if not warned and not isinstance(error, PodUnreachable | NotFound):
                    warned = True
                    self.connection.notice(f"This request can be answered only here. {error}")
                await asyncio.sleep(pause)
                pause = min(pause * 2, _MAX_RETRY_SECONDS)

    async def _can_be_answered_in_pod(self, record: Settleable) -> bool:
        """Whether the request is still pending, and in a Thread that is this login's."""
        stored = await self._store.get(type(record), record.id)
        owner = await self._store.outbox.owner(record)
        return stored is not None and is_pending(stored) and owner == self.connection.web_id
