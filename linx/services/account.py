"""The login of this process, and all that changes with it."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from linx.domain.errors import BadInput, LinxError
from linx.domain.login import CLOUD_ISSUER, ClientCredentials, LoggedOut, Login, server_url
from linx.domain.providers import Credential
from linx.domain.sync import PodStatus, Synced, count
from linx.ports.clock import Clock
from linx.ports.identity import Dialogue, Identity
from linx.ports.log import Log
from linx.ports.pod import LocalStore, Pod, Settleable
from linx.ports.remote import Archive, RemotePod

if TYPE_CHECKING:
    from linx.ports.model import ModelRuntime
    from linx.services.race import Race
    from linx.services.sync import Sync

NOBODY = Dialogue()
COMPLETE_SECONDS = 5


@attrs.frozen(kw_only=True)
class AccountParts:
    """The factories are called only when there is a login, or something to export."""

    store: LocalStore
    embedded: str
    identity: Identity
    remote: Callable[[Login], RemotePod]
    runtime: Callable[[Login], "ModelRuntime"]
    archive: Callable[[], Archive]
    clock: Clock
    log: Log
    notice: Callable[[str], None]


@attrs.define
class _Link:
    """What lasts as long as one login."""

    login: Login
    remote: RemotePod
    sync: "Sync"
    race: "Race"
    runtime: "ModelRuntime | None" = None


class Account:
    """The Solid login and the Pod behind it. The object stays the same over login and logout."""

    def __init__(self, parts: AccountParts) -> None:
        self._parts = parts
        self._link: _Link | None = None
        self._listeners: list[Callable[[], None]] = []

    @property
    def web_id(self) -> str | None:
        return self._link.login.web_id if self._link else None

    @property
    def sync_state(self) -> str:
        """A few words for a status line: `local`, `synced`, `3 waiting`, `offline, 3 waiting`."""
        return self._link.sync.state if self._link else "local"

    def subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back when `web_id` or `sync_state` changes. Returns what unsubscribes."""
        self._listeners.append(callback)
        return lambda: self._listeners.remove(callback)

    def vault(self) -> Pod | None:
        """Where providers and keys are kept while logged in: one object for each login."""
        return self._link.remote if self._link else None

    def runtime(self) -> "ModelRuntime | None":
        """The LinX model runtime, if this login has one."""
        if self._link is None or self._link.login.runtime_url is None:
            return None
        self._link.runtime = self._link.runtime or self._parts.runtime(self._link.login)
        return self._link.runtime

    async def start(self) -> None:
        """Take up the saved login and sync in the background. `linx.open()` calls this."""
        try:
            login = self._parts.identity.current()
        except LinxError as error:
            return self._parts.notice(str(error))
        if login is None:
            return None
        if login.has_runtime is None:
            # Once, for a login that xpod wrote: models are routed by the answer.
            try:
                async with asyncio.timeout(COMPLETE_SECONDS):
                    login = await self._parts.identity.complete(login)
            except (LinxError, TimeoutError) as error:
                self._parts.log.write("login.incomplete", error=error)
        return self._connect(login)

    async def close(self) -> None:
        """Send what waits, for a few seconds at most. The rest stays for the next time."""
        if self._link is not None:
            try:
                await self._link.sync.last_flush()
            finally:
                await self._disconnect(self._link)

    async def settle(self, record: Settleable) -> Settleable:
        """Offer an outcome for a pending Approval or Question. Returns the one that stands."""
        return await (self._link.race if self._link else self._parts.store).settle(record)

    async def watch(self, record: Settleable) -> Settleable:
        """Offer a pending Approval or Question in the Pod too, and wait for its outcome."""
        return await (self._link.race if self._link else self._parts.store).watch(record)

    async def fetch(self, thread_id: str | None = None) -> None:
        """Bring the Pod's list of Threads here, or one Thread whole, within a time limit."""
        if self._link is not None:
            await self._link.sync.fetch(thread_id)

    async def fetch_grants(self) -> None:
        """Bring here the grants that were made or revoked elsewhere, within a time limit."""
        if self._link is not None:
            await self._link.sync.fetch_grants()

    def whoami(self) -> Login:
        """The login. Raises NotSignedIn if there is none."""
        login = self._parts.identity.current()
        if login is None:
            raise LoggedOut
        return login

    async def login(
        self,
        url: str | None = None,
        *,
        client_id: str | None = None,
        client_secret: str | None = None,
        upload: bool | None = None,
        dialogue: Dialogue = NOBODY,
    ) -> Login:
        """Log in, with a browser unless client credentials are given.

        `upload` says whether local history and keys move to the Pod; None asks.
        """
        parts, credentials = self._parts, None
        if client_id or client_secret:
            if not (client_id and client_secret and url):
                raise BadInput("This login needs a URL, a client id and a secret. Give all three.")
            credentials = ClientCredentials(id=client_id.strip(), secret=client_secret.strip())
        issuer = CLOUD_ISSUER if url is None else server_url(url)
        if self._link is not None:
            await self._link.sync.flush()
        login = await parts.identity.login(issuer, credentials, dialogue)
        if self._link is not None:
            await self._disconnect(self._link)
        self._connect(login)
        dialogue.show(f"Logged in as {login.web_id}")
        await self._offer_upload(upload, dialogue)
        await self._linked().sync.flush()
        return login

    async def upload(self) -> int:
        """Move to the Pod the history and keys from before the login. Returns the records sent."""
        from linx.services.moving import copy_keys

        link, store = self._linked(), self._parts.store
        await store.delete(*await copy_keys(store, link.remote))
        await store.outbox.adopt(link.login.web_id)
        return await link.sync.push()

    async def logout(self, *, keep_keys: bool | None = None, dialogue: Dialogue = NOBODY) -> int:
        """Revoke and remove the login. Returns how many records are kept here, still unsent.

        `keep_keys` says whether the Pod's provider keys are copied to this machine; None asks.
        """
        parts, link, waiting = self._parts, self._link, 0
        if link is not None:
            await self._offer_keys(link, keep_keys, dialogue)
            await link.sync.flush()
            await self._disconnect(link)
            waiting = (await parts.store.outbox.counts()).get(link.login.web_id, 0)
        await parts.identity.logout(dialogue)
        dialogue.show(f"Logged out of {link.login.web_id}" if link else "You are not logged in.")
        if waiting:
            dialogue.show(
                f"Not yet synced: {count(waiting, 'record')}, kept here for your next login."
            )
        return waiting

    async def status(self) -> PodStatus:
        """Which Pod is in use and what waits for it, without a request."""
        counts = dict(await self._parts.store.outbox.counts())
        login = self._link.login if self._link else None
        return PodStatus(
            pod=(login.pod_url or login.issuer) if login else self._parts.embedded,
            web_id=self.web_id,
            waiting=counts.pop(self.web_id or "", 0),
            local_only=await self._parts.store.outbox.unowned(),
            waiting_for_others=counts,
        )

    async def sync(self) -> Synced:
        """Send all that waits and fetch all that is new, or raise what prevented it."""
        sync = self._linked().sync
        return Synced(sent=await sync.push(), fetched=await sync.pull())

    async def export(self, folder: str | Path) -> int:
        """Write every record but the keys as Turtle, in a Pod's layout. Returns how many."""
        from linx.services import moving

        store = self._parts.store
        try:
            if self._link is not None:
                await self._link.sync.pull()
            records = await moving.everything(store, self.vault() or store)
        except LinxError as error:
            records = await moving.everything(store, store)
            self._parts.notice(f"This export holds only what is on this machine. {error}")
        self._parts.archive().write(Path(folder).expanduser(), records, self.web_id)
        return len(records)

    async def import_(self, folder: str | Path) -> int:
        """Take in those records of an export that are new or newer. Returns how many."""
        from linx.services import moving

        parts = self._parts
        records = parts.archive().read(Path(folder).expanduser())
        return await moving.take_in(records, parts.store, self.vault() or parts.store)

    async def _offer_upload(self, wanted: bool | None, dialogue: Dialogue) -> None:
        store, pod = self._parts.store, self._linked().login.pod_url
        amounts = {"record": await store.outbox.unowned(), "key": len(await store.list(Credential))}
        what = " and ".join(count(number, noun) for noun, number in amounts.items() if number)
        if not what:
            return
        if wanted or (wanted is None and await dialogue.confirm(f"Move {what} to {pod}?")):
            await self.upload()
            dialogue.show(f"Moved {what} to {pod}")
        else:
            dialogue.show(f"Left on this machine: {what}. `linx pod sync --upload` moves them.")

    async def _offer_keys(self, link: _Link, wanted: bool | None, dialogue: Dialogue) -> None:
        from linx.services.moving import copy_keys

        if wanted is None:
            keys: list[Credential] = []

            async def look() -> None:
                keys.extend(await link.remote.list(Credential))

            if cause := await link.sync.attempt(look, COMPLETE_SECONDS):
                dialogue.show(f"Any provider keys stay in your Pod. {cause}")
            question = f"Copy {count(len(keys), 'provider key')} from your Pod to this machine?"
            wanted = bool(keys) and await dialogue.confirm(question)
        if wanted:
            copied = await copy_keys(link.remote, self._parts.store)
            dialogue.show(f"Copied {count(len(copied), 'key')} to this machine.")

    def _linked(self) -> _Link:
        if self._link is None:
            raise LoggedOut
        return self._link

    def _connect(self, login: Login) -> None:
        from linx.services.race import Race
        from linx.services.sync import Sync

        parts, web_id = self._parts, login.web_id
        remote = parts.remote(login)
        sync = Sync(web_id, remote, parts, self._changed)
        self._link = _Link(login, remote, sync, Race(web_id, remote, parts))
        parts.store.outbox.write_as(web_id, sync.wake)
        sync.start()
        self._changed()

    async def _disconnect(self, link: _Link) -> None:
        try:
            await link.sync.stop()
            await link.race.close()
        finally:
            self._link = None
            self._parts.store.outbox.write_as(None, lambda: None)
            await link.remote.close()
            self._changed()

    def _changed(self) -> None:
        for listener in tuple(self._listeners):
            listener()
