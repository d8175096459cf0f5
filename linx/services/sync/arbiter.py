"""A request that waits here and in the Pod at once, and gets one outcome.

The local store has the last word, as it is what the agent is told. An outcome from here is first
tried in the Pod, and yields if another got there before it.
"""

import asyncio

from linx.domain.errors import LinxError, NotFound, PodUnreachable
from linx.domain.sync import is_pending, with_outcome_of
from linx.ports.pod import Settleable
from linx.services.sync.connection import PodConnection

POD_SECONDS = 2
# A request that is decided at once, by a callback or for lack of anyone to ask, is never offered.
OFFER_AFTER_SECONDS = 0.02
RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 4


class RemoteArbiter:
    def __init__(self, link: PodConnection) -> None:
        self._link, self._parts, self._store = link, link.parts, link.parts.store
        # For each request that this process watches, its way into the Pod, once that has begun.
        self._offers: dict[str, asyncio.Task[None] | None] = {}

    async def settle(self, record: Settleable) -> Settleable:
        unoffered = record.id in self._offers and self._offers[record.id] is None
        if not unoffered and await self._open_to_the_pod(record):
            try:
                async with asyncio.timeout(POD_SECONDS):
                    if offer := self._offers.get(record.id):
                        await asyncio.wait([offer])
                    record = with_outcome_of(await self._link.remote.settle(record), record)
            except (LinxError, TimeoutError) as error:
                # The outbox brings the Pod into line later.
                self._parts.log.write("race.decided_here", error=error, request=record.id)
        self._offers.pop(record.id, None)
        return await self._store.settle(record)

    async def watch(self, record: Settleable) -> Settleable:
        self._offers[record.id] = None
        following = self._link.in_background(self._follow(record))
        try:
            settled = await self._store.watch(record)
        finally:
            following.cancel()
        self._offers.pop(record.id, None)
        return settled

    async def _follow(self, record: Settleable) -> None:
        await asyncio.sleep(OFFER_AFTER_SECONDS)
        pause, warned = RETRY_SECONDS, False
        while await self._open_to_the_pod(record):
            try:
                # A write that was given up could land after the outcome, and undo it.
                offer = self._link.in_background(self._link.remote.put(record))
                self._offers[record.id] = offer
                await asyncio.shield(offer)
                self._link.in_background(self._link.remote.announce(record))
                standing = await self._link.remote.watch(record)
                await self._store.settle(with_outcome_of(standing, record))
            except LinxError as error:
                if not warned and not isinstance(error, PodUnreachable | NotFound):
                    warned = True
                    self._parts.notice(f"This request can be answered only here. {error}")
                await asyncio.sleep(pause)
                pause = min(pause * 2, LONGEST_RETRY_SECONDS)

    async def _open_to_the_pod(self, record: Settleable) -> bool:
        """Still pending, and in a Thread that is this login's."""
        stored = await self._store.get(type(record), record.id)
        owner = await self._store.outbox.owner(record)
        return stored is not None and is_pending(stored) and owner == self._link.web_id
