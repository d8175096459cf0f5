"""Connecting model providers, and choosing the key to use."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

import attrs

from linx._util.ids import short_id
from linx.domain.errors import BadInput, PodUnreachable
from linx.domain.masking import Secrets
from linx.domain.providers import (
    BASE_URLS,
    Connection,
    Credential,
    KeyNeeded,
    NotConnected,
    Provider,
    base_url_of,
    clean_api,
    clean_base_url,
    clean_key,
    clean_name,
    deployment_in,
    needs_key,
    provider_id,
    usable,
)
from linx.ports.clock import Clock
from linx.ports.pod import Pod
from linx.services.sync.key_store import KEY_IN_POD, KeyStore


@attrs.define
class _Keyring:
    """The providers and keys that one Pod holds."""

    pod: Pod
    providers: dict[str, Provider]
    credentials: dict[str, Credential]

    @classmethod
    def of(
        cls, pod: Pod, providers: Sequence[Provider], credentials: Sequence[Credential]
    ) -> "_Keyring":
        by_name = {provider_id(provider.id): provider for provider in providers}
        return cls(pod, by_name, {credential.id: credential for credential in credentials})

    def entries(self) -> list["_KeyringEntry"]:
        providers = dict(self.providers)
        for credential in self.credentials.values():
            name = provider_id(credential.provider)
            providers.setdefault(name, Provider(id=name, created=credential.created))
        found = ((each, usable(each, self.credentials.values())) for each in providers.values())
        return [_KeyringEntry(self, provider, keys) for provider, keys in found if keys]


@attrs.frozen
class _KeyringEntry:
    """A connected provider, with its usable Credentials in the order of their turns."""

    keyring: _Keyring
    provider: Provider
    credentials: Sequence[Credential]

    @property
    def needs_pod(self) -> bool:
        """Whether using this entry needs a read of the Solid Pod, for a key or for its turn."""
        takes_turns = len(self.credentials) > 1 and isinstance(self.keyring.pod, KeyStore)
        return takes_turns or self.credentials[0].api_key == KEY_IN_POD

    @property
    def connection(self) -> Connection:
        return Connection(
            provider=provider_id(self.provider.id),
            base_url=base_url_of(self.provider, self.credentials[0]),
            api_key=self.credentials[0].api_key,
            model=self.provider.model,
            backends=self.provider.backends,
            api=clean_api(self.provider.api) if self.provider.api else None,
        )


# Selects from the connected providers, which it is given by name, the latest first.
_Pick = Callable[[Mapping[str, _KeyringEntry]], Sequence[_KeyringEntry]]


class Providers:
    """Connects model providers, and chooses the key for a request.

    Keys live in the Solid Pod when logged in, else in the embedded one. Both are read.
    While the Solid Pod is away, a lookup that needs none of its keys goes on with a notice.
    """

    def __init__(
        self,
        store: Pod,
        *,
        key_store: Callable[[], KeyStore | None],
        secrets: Secrets,
        clock: Clock,
        notice: Callable[[str], None],
    ) -> None:
        self._store, self._key_store = store, key_store
        self._secrets, self._clock, self._notice = secrets, clock, notice
        self._remote: _Keyring | None = None
        self._local_ids: set[str] = set()
        self._fetching = asyncio.Lock()

    async def connect(
        self,
        provider: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        model: str | None = None,
        backends: Sequence[str] = (),
        round_robin: bool = False,
        api: str | None = None,
    ) -> Connection:
        """Store a provider, or change what is given of a stored one. It is sent no request.

        `backends` may use it as their gateway. `round_robin` makes all its keys take turns, not
        only the default ones. `api` is `chat`, `responses` or `messages`.
        Raise KeyNeeded if it needs a key and has none.
        """
        name, key = clean_name(provider), None if api_key is None else clean_key(api_key)
        self._secrets.add(key)
        url = None if base_url is None else clean_base_url(base_url)
        keyrings, now = await self._keyrings(), self._clock.now()
        entry = _by_name(keyrings).get(name)
        known = (each.providers[name] for each in keyrings if name in each.providers)
        record = entry.provider if entry else next(known, Provider(id=name, created=now))
        record = attrs.evolve(
            record,
            modified=now,
            base_url=url or record.base_url or BASE_URLS.get(name),
            model=(model or "").strip() or deployment_in(base_url or "") or record.model,
            api=record.api if api is None else clean_api(api).value,
            backends=tuple(dict.fromkeys([*record.backends, *backends])),
            round_robin=round_robin or record.round_robin,
        )
        fresh = Credential(id=f"cred_{short_id(16)}", created=now, provider=name, api_key="")
        credential = entry.credentials[0] if entry else fresh
        credential = attrs.evolve(
            credential,
            modified=now,
            api_key=credential.api_key if key is None else key,
            base_url=None if url else credential.base_url,
            fail_count=0,
        )
        if not base_url_of(record, credential):
            raise BadInput(
                f"linx does not know where {name} is. Add --base-url URL, "
                f"or pick one of: {', '.join(BASE_URLS)}."
            )
        if not credential.api_key and needs_key(name, base_url_of(record, credential)):
            raise KeyNeeded(name)
        keyring = keyrings[0]
        await keyring.pod.put(record, credential)
        keyring.providers[name], keyring.credentials[credential.id] = record, credential
        if entry and entry.keyring is not keyring and key is not None:
            await entry.keyring.pod.delete(entry.credentials[0])
        return _KeyringEntry(keyring, record, [credential]).connection

    async def status(self, provider: str | None = None) -> Sequence[Connection]:
        """Return every connected provider, the one connected last first; or the named one alone.

        Raise NotConnected if the named one is not.
        """
        if provider is None:
            entries = await self._look_up(lambda entries: list(entries.values()))
        elif not (entries := await self._look_up(_named(provider))):
            raise NotConnected(provider_id(provider))
        return [entry.connection for entry in entries]

    async def latest(self) -> str | None:
        """Return the name of the provider that was connected last, or None if none is."""
        entries = await self._look_up(lambda entries: list(entries.values())[:1])
        return entries[0].connection.provider if entries else None

    async def disconnect(self, provider: str) -> int:
        """Remove a provider's keys from every Pod, and return how many there were."""
        removed = 0
        for keyring in await self._keyrings():
            for credential in list(keyring.credentials.values()):
                if provider_id(credential.provider) == provider_id(provider):
                    await keyring.pod.delete(credential)
                    del keyring.credentials[credential.id]
                    removed += 1
        return removed

    async def use(self, provider: str) -> Connection | None:
        """Return the Connection whose turn it is, or None if the provider is not connected."""
        entries = await self._look_up(_named(provider))
        return await self._rotate_key(entries[0]) if entries else None

    async def paying_for(self, backend: str, default_provider: str | None) -> Connection | None:
        """Return what `for_backend` would choose, without using up a key's turn."""

        def pick(entries: Mapping[str, _KeyringEntry]) -> Sequence[_KeyringEntry]:
            connections = [entry.connection for entry in entries.values()]
            chosen = connection_for_backend(connections, backend, default_provider)
            return [entries[chosen.provider]] if chosen else []

        entries = await self._look_up(pick)
        return entries[0].connection if entries else None

    async def for_backend(self, backend: str, default_provider: str | None) -> Connection | None:
        """Return a backend's Connection: the latest gateway marked for it, else its provider."""
        chosen = await self.paying_for(backend, default_provider)
        return await self.use(chosen.provider) if chosen else None

    async def _rotate_key(self, entry: _KeyringEntry) -> Connection | None:
        """Return the entry's Connection, and record the use of its key if keys take turns."""
        # With one key there are no turns. A key that was removed meanwhile must not be put back.
        if len(entry.credentials) > 1:
            used = attrs.evolve(entry.credentials[0], last_used=self._clock.now())
            entry.keyring.credentials[used.id] = used
            try:
                if (stored := await entry.keyring.pod.get(Credential, used.id)) is None:
                    self._remote = None
                    return await self.use(entry.provider.id)
                await entry.keyring.pod.put(attrs.evolve(stored, last_used=used.last_used))
            except PodUnreachable as error:
                self._notice(f"The use of your {entry.provider.id} key was not recorded. {error}")
        return entry.connection

    async def _look_up(self, pick: _Pick) -> Sequence[_KeyringEntry]:
        """Return the entries that `pick` selects from the local Pod and the Solid Pod.

        A Solid Pod that is away is replaced by what is remembered of it.

        If the pick had its key in that Pod, or nothing is remembered, the Pod's failure is raised:
        going on would change who pays.
        """
        key_store = self._key_store()
        if key_store is not None and (self._remote is None or self._remote.pod is not key_store):
            providers, keys = (
                await key_store.remembered(Provider),
                await key_store.remembered(Credential),
            )
            if providers is not None and keys is not None:
                keyrings = [_Keyring.of(key_store, providers, keys), await self._read(self._store)]
                picked = pick(_by_name(keyrings))
                can_do_without = not any(entry.needs_pod for entry in picked)
                if can_do_without and not await key_store.try_read(self._keyrings):
                    return picked
        return pick(_by_name(await self._keyrings()))

    async def _keyrings(self) -> list[_Keyring]:
        """Read the keys of each Pod. The one to write to comes first."""
        local, key_store = await self._read(self._store), self._key_store()
        # A key that has left this machine may have moved to the key_store.
        if not self._local_ids <= local.credentials.keys():
            self._remote = None
        self._local_ids = set(local.credentials)
        if key_store is None:
            return [local]
        async with self._fetching:
            if self._remote is None or self._remote.pod is not key_store:
                self._remote = await self._read(key_store)
        return [self._remote, local]

    async def _read(self, pod: Pod) -> _Keyring:
        """Read a Pod's providers and keys, and have those keys masked from now on."""
        credentials = await pod.list(Credential)
        for credential in credentials:
            self._secrets.add(credential.api_key)
        return _Keyring.of(pod, await pod.list(Provider), credentials)


def connection_for_backend(
    connections: Sequence[Connection], backend: str, default_provider: str | None
) -> Connection | None:
    """Return the Connection that a backend uses: its gateway, else its default provider's.

    `connections` must be given latest first.
    """
    gateways = (each for each in connections if backend in each.backends)
    own = (each for each in connections if each.provider == provider_id(default_provider or ""))
    return next(gateways, None) or next(own, None)


def _named(provider: str) -> _Pick:
    name = provider_id(provider)
    return lambda entries: [entries[name]] if name in entries else []


def _by_name(keyrings: Sequence[_Keyring]) -> dict[str, _KeyringEntry]:
    """Index the connected providers by name, latest first. An earlier keyring's hides another."""
    entries = {
        provider_id(entry.provider.id): entry
        for keyring in reversed(keyrings)
        for entry in keyring.entries()
    }
    return dict(sorted(entries.items(), key=lambda item: item[1].provider.modified, reverse=True))
