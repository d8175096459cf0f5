"""Finds records that a Pod once took and no longer has, as after a restore from a backup."""

from linx._util.text import count
from linx.domain.kinds import SYNCED
from linx.domain.record import Record
from linx.domain.sync import Page, RefusedWrites, is_pending
from linx.services.sync.connection import PodConnection
from linx.services.sync.fetcher import is_stand_in
from linx.services.sync.sender import PAGE


async def requeue_lost(link: PodConnection, setbacks: RefusedWrites) -> int:
    """Queue this login's records that its Pod has lost, and return how many there are.

    A document that cannot be checked is passed over, and its error added to `setbacks`.
    """
    store, outbox = link.parts.store, link.parts.store.outbox
    waiting, marks = await _waiting(link), await outbox.marks(link.web_id)
    lost: list[Record] = []
    for cls in SYNCED:
        delivered = [
            record
            for record in await store.list(cls)
            if (record.kind, record.id) not in waiting
            and not (is_pending(record) or is_stand_in(record))
            and await outbox.owner(record) == link.web_id
        ]
        if not delivered:
            continue
        with setbacks.kept():
            async for page in link.remote.lost(cls, delivered, marks):
                lost.extend(page.records)
                await outbox.merge(link.web_id, Page(marks=page.marks))
    if lost:
        await outbox.requeue(lost)
        link.parts.notice(f"Your Pod had lost {count(len(lost), 'record')}. Sending again.")
    return len(lost)


async def _waiting(link: PodConnection) -> set[tuple[str, str]]:
    """The kind and id of each record in the outbox."""
    found: set[tuple[str, str]] = set()
    after = 0
    while changes := await link.parts.store.outbox.waiting(link.web_id, after=after, limit=PAGE):
        found |= {(change.record.kind, change.record.id) for change in changes}
        after = changes[-1].seq
    return found
