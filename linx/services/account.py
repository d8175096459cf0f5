"""Logging in and out, and the commands on the Pod: status, sync, upload, export and import."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from linx._util.subscribers import Subscribers
from linx._util.text import count
from linx.domain.approval import Grant
from linx.domain.errors import BadInput, LinxError
from linx.domain.login import CLOUD_ISSUER, ClientCredentials, LoggedOut, Login, server_url
from linx.domain.providers import Credential
from linx.domain.sync import PodStatus, RefusedWrites, Synced
from linx.ports.clock import Clock
from linx.ports.identity import Dialogue, Identity
from linx.ports.log import Log
from linx.ports.pod import LocalStore
from linx.ports.remote import Archive, RemotePod

if TYPE_CHECKING:
    from linx.ports.model import ModelRuntime
    from linx.services.sync.connection import PodConnection
    from linx.services.sync.fetcher import Fetcher
    from linx.services.sync.key_store import KeyStore
    from linx.services.sync.sender import Sender

NOBODY = Dialogue()
COMPLETE_SECONDS = 5


@attrs.define
class _LoggedIn:
    """What lasts as long as one login."""

    connection: "PodConnection"
    sender: "Sender"
    fetcher: "Fetcher"
    key_store: "KeyStore"
    runtime: "ModelRuntime | None" = None


class Account:
    """The Solid login and the Pod behind it. The object stays the same over login and logout."""

    def __init__(
        self,
        *,
        store: LocalStore,
        learn_keys: Callable[[], Awaitable[None]],
        embedded_path: str,
        identity: Identity,
        make_remote: Callable[[Login], RemotePod],
        make_runtime: Callable[[Login], "ModelRuntime"],
        make_archive: Callable[[], Archive],
        clock: Clock,
        log: Log,
        notice: Callable[[str], None],
    ) -> None:
        """Start with no login. The `make_` factories are called only for a login or an export."""
        self._store, self._embedded_path, self._identity = store, embedded_path, identity
        self._learn_keys, self._make_remote = learn_keys, make_remote
        self._make_runtime = make_runtime
        self._make_archive = make_archive
        self._clock, self._log, self._notice = clock, log, notice
        self._active: _LoggedIn | None = None
        self._listeners: Subscribers[None] = Subscribers()

    @property
    def web_id(self) -> str | None:
        return self._active.connection.web_id if self._active else None

    @property
    def sync_state(self) -> str:
        """A few words for a status line: `local`, `synced`, `3 waiting`, `offline, 3 waiting`."""
        return self._active.sender.state if self._active else "local"

    def subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back when `web_id` or `sync_state` changes. Returns what unsubscribes."""
        return self._listeners.add(lambda _: callback())

    def connection(self) -> "PodConnection | None":
        """Return the connection to the login's Pod: a new object for each login, or None."""
        return self._active.connection if self._active else None

    def key_store(self) -> "KeyStore | None":
        """Return where providers and keys are kept while logged in: one object for each login."""
        return self._active.key_store if self._active else None

    def runtime(self) -> "ModelRuntime | None":
        """Return the LinX model runtime, if this login has one."""
        if self._active is None or self._active.connection.login.runtime_url is None:
            return None
        self._active.runtime = self._active.runtime or self._make_runtime(
            self._active.connection.login
        )
        return self._active.runtime

    async def start(self) -> None:
        """Take up the saved login and sync in the background. `linx.open()` calls this."""
        try:
            login = self._identity.current()
        except LinxError as error:
            return self._notice(str(error))
        if login is None:
            return None
        if login.has_runtime is None:
            # Once, for a login that xpod wrote: models are routed by the answer.
            try:
                async with asyncio.timeout(COMPLETE_SECONDS):
                    login = await self._identity.complete(login)
            except (LinxError, TimeoutError) as error:
                self._log.write("login.incomplete", error=error)
        return self._connect(login)

    async def close(self) -> None:
        """Send what waits, for a few seconds at most. The rest stays for the next time."""
        if self._active is not None:
            try:
                await self._active.sender.flush_at_exit()
            finally:
                await self._disconnect(self._active)

    async def fetch(self, thread_id: str | None = None) -> None:
        """Bring the Pod's list of Threads here, or one Thread whole, within a time limit."""
        if self._active is not None:
            fetcher = self._active.fetcher
            await (
                fetcher.fetch_threads() if thread_id is None else fetcher.fetch_thread(thread_id)
            )

    async def fetch_grants(self) -> None:
        """Bring here the grants that were made or revoked elsewhere, within a time limit."""
        if self._active is not None:
            await self._active.fetcher.fetch_grants()

    def whoami(self) -> Login:
        """Return the login. Raises NotSignedIn if there is none."""
        login = self._identity.current()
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
        credentials = None
        if client_id or client_secret:
            if not (client_id and client_secret and url):
                raise BadInput("This login needs a URL, a client id and a secret. Give all three.")
            credentials = ClientCredentials(id=client_id.strip(), secret=client_secret.strip())
        issuer = CLOUD_ISSUER if url is None else server_url(url)
        if self._active is not None:
            await self._active.sender.flush()
        login = await self._identity.login(issuer, credentials, dialogue)
        if self._active is not None:
            await self._disconnect(self._active)
        self._connect(login)
        dialogue.show(f"Logged in as {login.web_id}")
        await self._offer_upload(upload, dialogue)
        active = self._require_login()
        await active.sender.flush()
        await active.connection.attempt(active.key_store.refresh, COMPLETE_SECONDS, patient=True)
        return login

    async def upload(self) -> int:
        """Move to the Pod the history and keys from before the login. Returns the records sent."""
        from linx.services.sync.transfer import copy_keys

        active, store = self._require_login(), self._store
        await store.delete(*await copy_keys(store, active.key_store))
        await store.outbox.adopt(active.connection.web_id)
        return await active.sender.push()

    async def logout(self, *, keep_keys: bool | None = None, dialogue: Dialogue = NOBODY) -> int:
        """Revoke and remove the login. Returns how many records are kept here, still unsent.

        `keep_keys` says whether the Pod's provider keys are copied to this machine; None asks.
        """
        active, waiting = self._active, 0
        if active is not None:
            await self._offer_keys(active, keep_keys, dialogue)
            await active.sender.flush()
            await self._disconnect(active)
            waiting = (await self._store.outbox.counts()).get(active.connection.web_id, 0)
        await self._identity.logout(dialogue)
        dialogue.show(
            f"Logged out of {active.connection.web_id}" if active else "You are not logged in."
        )
        if waiting:
            dialogue.show(
                f"Not yet synced: {count(waiting, 'record')}, kept here for your next login."
            )
        return waiting

    async def status(self) -> PodStatus:
        """Return which Pod is in use and what waits for it, without a request."""
        counts = dict(await self._store.outbox.counts())
        login = self._active.connection.login if self._active else None
        return PodStatus(
            pod=(login.pod_url or login.issuer) if login else self._embedded_path,
            web_id=self.web_id,
            waiting=counts.pop(self.web_id or "", 0),
            local_only=await self._store.outbox.unowned(),
            waiting_for_others=counts,
        )

    async def sync(self) -> Synced:
        """Send all that waits or that the Pod has lost, and fetch all that is new.

        What the Pod refuses holds up nothing else, and is raised at the end.
        """
        from linx.services.sync.transfer import requeue_lost

        active, refusals, sent, fetched = self._require_login(), RefusedWrites(), 0, 0
        with refusals.collecting():
            sent = await active.sender.push()
        with refusals.collecting():
            fetched = await active.fetcher.fetch_all()
        with refusals.collecting():
            await active.key_store.refresh()
        if await requeue_lost(active.connection, refusals):
            with refusals.collecting():
                sent += await active.sender.push()
        refusals.raise_if_any()
        return Synced(sent=sent, fetched=fetched)

    async def export(self, folder: str | Path) -> int:
        """Write every record but the keys as Turtle, in a Pod's layout. Returns how many."""
        from linx.services.sync import transfer

        store = self._store
        try:
            if self._active is not None:
                await self._active.fetcher.fetch_all()
            records = await transfer.exportable_records(store, self.key_store() or store)
        except LinxError as error:
            records = await transfer.exportable_records(store, store)
            self._notice(f"This export holds only what is on this machine. {error}")
        self._make_archive().write(Path(folder).expanduser(), records, self.web_id)
        return len(records)

    async def import_(self, folder: str | Path) -> int:
        """Take in those records of an export that are new or newer. Returns how many."""
        from linx.services.sync import transfer

        records = self._make_archive().read(Path(folder).expanduser())
        await self._learn_keys()
        taken = await transfer.import_records(records, self._store, self.key_store() or self._store)
        for grant in taken:
            if isinstance(grant, Grant) and grant.rules and grant.revoked is None:
                self._notice(
                    f"Imported a grant of {', '.join(grant.rules)} in {grant.workspace}. "
                    f"If you did not make it, take it back with /grants revoke {grant.id[:8]}."
                )
        return len(taken)

    async def _offer_upload(self, wanted: bool | None, dialogue: Dialogue) -> None:
        """Move local history and keys to the Pod if `wanted`. None asks."""
        store, pod = self._store, self._require_login().connection.login.pod_url
        amounts = {"record": await store.outbox.unowned(), "key": len(await store.list(Credential))}
        what = " and ".join(count(number, noun) for noun, number in amounts.items() if number)
        if not what:
            return
        if wanted or (wanted is None and await dialogue.confirm(f"Move {what} to {pod}?")):
            await self.upload()
            dialogue.show(f"Moved {what} to {pod}")
        else:
            dialogue.show(f"Left on this machine: {what}. `linx pod sync --upload` moves them.")

    async def _offer_keys(self, active: _LoggedIn, wanted: bool | None, dialogue: Dialogue) -> None:
        """Copy the Pod's keys to this machine if `wanted`. None asks."""
        from linx.services.sync.transfer import copy_keys

        if wanted is None:
            keys: list[Credential] = []

            async def look() -> None:
                keys.extend(await active.connection.remote.list(Credential))

            if cause := await active.connection.attempt(look, COMPLETE_SECONDS):
                dialogue.show(f"Any provider keys stay in your Pod. {cause}")
            question = f"Copy {count(len(keys), 'provider key')} from your Pod to this machine?"
            wanted = bool(keys) and await dialogue.confirm(question)
        if wanted:
            copied = await copy_keys(active.connection.remote, self._store)
            dialogue.show(f"Copied {count(len(copied), 'key')} to this machine.")

    def _require_login(self) -> _LoggedIn:
        if self._active is None:
            raise LoggedOut
        return self._active

    def _connect(self, login: Login) -> None:
        from linx.services.sync.connection import PodConnection
        from linx.services.sync.fetcher import Fetcher
        from linx.services.sync.key_store import KeyStore
        from linx.services.sync.sender import Sender

        connection = PodConnection(
            login,
            store=self._store,
            make_remote=self._make_remote,
            clock=self._clock,
            log=self._log,
            notice=self._notice,
            on_change=self._changed,
        )
        self._active = _LoggedIn(
            connection, Sender(connection), Fetcher(connection), KeyStore(connection)
        )
        self._active.sender.start()
        self._changed()

    async def _disconnect(self, active: _LoggedIn) -> None:
        self._active = None
        self._store.outbox.write_as(None, lambda: None)
        await active.connection.close()
        self._changed()

    def _changed(self) -> None:
        self._listeners.send(None)
