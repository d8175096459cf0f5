"""Records and keys on the move: up at login, home at logout, and in from an export."""

from collections.abc import Sequence

import attrs

from linx._util.ids import short_id
from linx.domain.errors import StorageError
from linx.domain.kinds import SYNCED
from linx.domain.providers import Credential, Provider, base_url_of, provider_id
from linx.domain.record import Record
from linx.ports.pod import LocalStore, Pod


async def copy_keys(source: Pod, target: Pod) -> Sequence[Credential]:
    """Returns the source's keys, once each has been read back from the target.

    A provider that the target already has keeps its key and address, and the newcomer its own.
    """
    keys, there = await source.list(Credential), await target.list(Credential)
    providers = {provider_id(each.id): each for each in await source.list(Provider)}
    for key in keys:
        name = provider_id(key.provider)
        provider = providers.get(name, Provider(id=name, created=key.created))
        rivals = [each for each in there if provider_id(each.provider) == name]
        if any(each.api_key == key.api_key for each in rivals):
            continue
        if all(each.id == key.id and each.modified < key.modified for each in rivals):
            await target.put(provider, key)
        else:
            id, address = f"cred_{short_id(16)}", base_url_of(provider, key)
            await target.put(attrs.evolve(key, id=id, base_url=address, is_default=False))
    arrived = {(provider_id(key.provider), key.api_key) for key in await target.list(Credential)}
    for key in keys:
        if (provider_id(key.provider), key.api_key) not in arrived:
            raise StorageError(f"The {key.provider} key did not arrive, so it stays. Try again.")
    return keys


async def everything(store: Pod, vault: Pod) -> Sequence[Record]:
    """All but the keys."""
    records = [record for cls in SYNCED for record in await store.list(cls)]
    providers = {each.id: each for pod in (store, vault) for each in await pod.list(Provider)}
    return [*records, *providers.values()]


async def take_in(records: Sequence[Record], store: LocalStore, vault: Pod) -> list[Record]:
    """The records that were new or newer."""
    # A file must not give a stored key another address to go to.
    taken = {provider_id(each.id) for pod in (store, vault) for each in await pod.list(Provider)}
    for pod in (store, vault):
        taken |= {provider_id(key.provider) for key in await pod.list(Credential)}
    providers = [r for r in records if isinstance(r, Provider) and provider_id(r.id) not in taken]
    await vault.put(*providers)
    new: list[Record] = []
    async with store.transaction():
        for record in records:
            stored = await store.get(type(record), record.id)
            if isinstance(record, SYNCED) and (not stored or stored.modified < record.modified):
                await store.put(record)
                new.append(record)
        await store.outbox.requeue(new)
    return [*new, *providers]
