"""Bulk transfers: keys at login and logout, export and import, and resending what a Pod lost."""

from collections.abc import Sequence

import attrs

from linx._util.ids import short_id
from linx._util.text import count
from linx.domain.errors import StorageError
from linx.domain.kinds import SYNCED
from linx.domain.providers import Credential, Provider, base_url_of, provider_id
from linx.domain.record import Record
from linx.domain.sync import Page, RefusedWrites, is_pending
from linx.ports.pod import LocalStore, Pod
from linx.services.sync.connection import PodConnection
from linx.services.sync.fetcher import is_stand_in
from linx.services.sync.sender import PAGE


async def copy_keys(source: Pod, target: Pod) -> Sequence[Credential]:
    """Copy the source's keys to the target, and return them once each has been read back.

    A provider that the target already has keeps its key and address, and the newcomer its own.
    """
    keys, there = await source.list(Credential), await target.list(Credential)
    providers = {provider_id(each.id): each for each in await source.list(Provider)}
    for key in keys:
        name = provider_id(key.provider)
        provider = providers.get(name, Provider(id=name, created=key.created))
        same_provider = [each for each in there if provider_id(each.provider) == name]
        if any(each.api_key == key.api_key for each in same_provider):
            continue
        if all(each.id == key.id and each.modified < key.modified for each in same_provider):
            await target.put(provider, key)
        else:
            id, address = f"cred_{short_id(16)}", base_url_of(provider, key)
            await target.put(attrs.evolve(key, id=id, base_url=address, is_default=False))
    arrived = {(provider_id(key.provider), key.api_key) for key in await target.list(Credential)}
    for key in keys:
        if (provider_id(key.provider), key.api_key) not in arrived:
            raise StorageError(f"The {key.provider} key did not arrive, so it stays. Try again.")
    return keys


async def exportable_records(store: Pod, key_store: Pod) -> Sequence[Record]:
    """Return every record that an export holds, which is all but the keys."""
    records = [record for cls in SYNCED for record in await store.list(cls)]
    providers = {each.id: each for pod in (store, key_store) for each in await pod.list(Provider)}
    return [*records, *providers.values()]


async def import_records(
    records: Sequence[Record], store: LocalStore, key_store: Pod
) -> list[Record]:
    """Store the records that are new or newer, and return them."""
    # A file must not give a stored key another address to go to.
    taken = {
        provider_id(each.id) for pod in (store, key_store) for each in await pod.list(Provider)
    }
    for pod in (store, key_store):
        taken |= {provider_id(key.provider) for key in await pod.list(Credential)}
    providers = [r for r in records if isinstance(r, Provider) and provider_id(r.id) not in taken]
    await key_store.put(*providers)
    new: list[Record] = []
    async with store.transaction():
        for record in records:
            stored = await store.get(type(record), record.id)
            if isinstance(record, SYNCED) and (not stored or stored.modified < record.modified):
                await store.put(record)
                new.append(record)
        await store.outbox.requeue(new)
    return [*new, *providers]


async def requeue_lost(connection: PodConnection, refusals: RefusedWrites) -> int:
    """Queue this login's records that its Pod has lost, and return how many there are.

    That happens after a restore from a backup. A document that cannot be checked is passed
    over, and its error added to `refusals`.
    """
    store, outbox = connection.store, connection.store.outbox
    waiting, marks = await _queued_ids(connection), await outbox.marks(connection.web_id)
    lost: list[Record] = []
    for cls in SYNCED:
        delivered = [
            record
            for record in await store.list(cls)
            if (record.kind, record.id) not in waiting
            and not (is_pending(record) or is_stand_in(record))
            and await outbox.owner(record) == connection.web_id
        ]
        if not delivered:
            continue
        with refusals.collecting():
            async for page in connection.remote.lost(cls, delivered, marks):
                lost.extend(page.records)
                await outbox.merge(connection.web_id, Page(marks=page.marks))
    if lost:
        await outbox.requeue(lost)
        connection.notice(f"Your Pod had lost {count(len(lost), 'record')}. Sending again.")
    return len(lost)


async def _queued_ids(connection: PodConnection) -> set[tuple[str, str]]:
    """Return the kind and id of each record in the outbox."""
    found: set[tuple[str, str]] = set()
    after = 0
    while changes := await connection.store.outbox.waiting(
        connection.web_id, after=after, limit=PAGE
    ):
        found |= {(change.record.kind, change.record.id) for change in changes}
        after = changes[-1].seq
    return found
