"""A Solid-OIDC login. With a valid token it reads a few small files and loads nothing costly."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Mapping
from datetime import timedelta
from pathlib import Path

import attrs

from linx._util.timestamps import timestamp
from linx.adapters.solid.identity.files import AuthFiles, SavedLogin
from linx.adapters.system.files import writing
from linx.domain.errors import LinxError, NotSignedIn, PodUnreachable
from linx.domain.login import ClientCredentials, LoggedOut, Login, LoginEnded, origin
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.ports.identity import Dialogue, Refused

RENEW_BEFORE = timedelta(seconds=60)
LOCK_SECONDS = 90
CANCEL_GRACE_SECONDS = 1


class SolidIdentity:
    """The Identity port on the saved login, whose tokens it renews under a file lock."""

    def __init__(self, folder: Path, secrets: Secrets, clock: Clock) -> None:
        self._files = AuthFiles(folder)
        self._secrets = secrets
        self._clock = clock
        self._ended: tuple[SavedLogin, LoginEnded] | None = None
        self._nonces: dict[str, str] = {}
        # How far each server's clock is ahead of this machine's, by its origin.
        self._skews: dict[object, timedelta] = {}

    def current(self) -> Login | None:
        saved = self._read()
        return saved.login if saved else None

    async def complete(self, login: Login) -> Login:
        from linx.adapters.solid.identity.discovery import discover

        saved = self._saved(login)
        if saved.login.pod_url and saved.login.has_runtime is not None:
            return saved.login
        found = await discover(saved.login, self.headers, Dialogue())
        async with self._locked():
            saved = self._saved(login)
            found = attrs.evolve(found, expires=saved.login.expires)
            self._files.update(attrs.evolve(saved, login=found))
        return found

    async def headers(
        self, login: Login, method: str, url: str, refused: Refused | None = None
    ) -> Mapping[str, str]:
        saved = self._saved(login)
        self._record_skew(url, refused)
        if not self._usable(saved, url, refused):
            saved = await _shielded(self._renew(login, url, refused))
        return self._prove(saved, method, url)

    async def login(
        self, issuer: str, credentials: ClientCredentials | None, dialogue: Dialogue
    ) -> Login:
        import uuid

        from linx.adapters.solid.identity import discovery, oidc

        session: Mapping[str, str] = {}
        async with oidc.Issuer.at(issuer, self._clock) as server:
            if credentials is None:
                saved, session = await oidc.browser_login(server, dialogue)
            else:
                self._secrets.add(credentials.secret)
                saved = await server.with_credentials(credentials)

            async def prove(
                login: Login, method: str, url: str, refused: Refused | None
            ) -> Mapping[str, str]:
                nonlocal saved
                self._record_skew(url, refused)
                if not self._usable(saved, url, refused):
                    saved = await server.renew(_with_dpop_key_if_required(saved, refused))
                return self._prove(self._learn_secrets(saved), method, url)

            found = await discovery.discover(self._learn_secrets(saved).login, prove, dialogue)
            await discovery.check_access(found, prove)
        saved = attrs.evolve(saved, login=attrs.evolve(found, expires=saved.login.expires))
        async with self._locked():
            await self._revoke(dialogue)
            self._files.create(saved, str(uuid.uuid4()), session, timestamp(self._clock.now()))
        return saved.login

    async def logout(self, dialogue: Dialogue) -> None:
        async with self._locked():
            await self._revoke(dialogue)
            self._files.remove()

    async def _revoke(self, dialogue: Dialogue) -> None:
        try:
            saved = self._read()
            if saved and saved.refresh_token:
                from linx.adapters.solid.identity.oidc import Issuer

                async with Issuer.at(saved.login.issuer, self._clock) as server:
                    await server.revoke(saved)
        except LinxError as error:
            dialogue.show(f"The earlier login is removed here, but was not revoked: {error}")

    async def _renew(self, login: Login, url: str, refused: Refused | None) -> SavedLogin:
        from linx.adapters.solid.identity.oidc import Issuer

        async with self._locked():
            # A refresh token may be good for one use, and another process may just have used it.
            saved = self._saved(login)
            if self._usable(saved, url, refused):
                return saved
            if self._ended and self._ended[0] == saved:
                raise self._ended[1]
            try:
                async with Issuer.at(login.issuer, self._clock) as server:
                    renewed = self._learn_secrets(
                        await server.renew(_with_dpop_key_if_required(saved, refused))
                    )
            except LoginEnded as error:
                self._ended = saved, error
                raise
            self._files.update(renewed)
            return renewed

    def _record_skew(self, url: str, refused: Refused | None) -> None:
        """Remember how far a server's clock is from ours, by its refusal."""
        if refused is None:
            return
        from linx.adapters.solid.identity.dpop import server_time

        if theirs := server_time(refused.answer):
            self._skews[origin(url)] = theirs - self._clock.now()

    def _usable(self, saved: SavedLogin, url: str, refused: Refused | None) -> bool:
        """Whether the saved token is worth sending. It also keeps a nonce that a refusal gave."""
        if refused and saved.dpop_key and (nonce := refused.answer.get("dpop-nonce")):
            self._nonces[url] = nonce
        elif refused and _token_was_refused(saved, refused):
            return False
        expires = saved.login.expires
        return bool(saved.access_token and expires and self._clock.now() < expires - RENEW_BEFORE)

    def _prove(self, saved: SavedLogin, method: str, url: str) -> Mapping[str, str]:
        if saved.dpop_key is None:
            return {"Authorization": f"Bearer {saved.access_token}"}
        from linx.adapters.solid.identity.dpop import proof

        token, nonce = saved.access_token, self._nonces.pop(url, None)
        now = self._clock.now() + self._skews.get(origin(url), timedelta())
        signed = proof(saved.dpop_key, method, url, now, token=token, nonce=nonce)
        return {"Authorization": f"DPoP {token}", "DPoP": signed}

    def _read(self) -> SavedLogin | None:
        saved = self._files.read()
        return saved and self._learn_secrets(saved)

    def _saved(self, login: Login) -> SavedLogin:
        saved = self._read()
        if saved is None:
            raise LoggedOut
        if (saved.login.web_id, saved.login.issuer) != (login.web_id, login.issuer):
            raise NotSignedIn(
                f"{saved.login.web_id} has logged in since this started. Start linx again."
            )
        return saved

    def _learn_secrets(self, saved: SavedLogin) -> SavedLogin:
        """Have the login's secrets masked from now on, and return it."""
        for secret in saved.secrets:
            self._secrets.add(secret)
        return saved

    @contextlib.asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        import filelock

        path = self._files.lock_path()
        lock = filelock.AsyncFileLock(path, mode=0o600, run_in_executor=False)
        with writing(path):
            try:
                await lock.acquire(timeout=LOCK_SECONDS)
            except filelock.Timeout as error:
                raise PodUnreachable(
                    f"Another process is holding {path}. End it, then try again."
                ) from error
        try:
            yield
        finally:
            await lock.release()


def _token_was_refused(saved: SavedLogin, refused: Refused) -> bool:
    """Whether the saved token itself was refused.

    False if the request had an earlier token, or a proof with the wrong time.
    """
    from linx.adapters.solid.identity.dpop import was_mistimed

    sent_this_token = refused.sent["Authorization"].endswith(f" {saved.access_token}")
    return sent_this_token and not was_mistimed(refused.sent, refused.answer)


def _with_dpop_key_if_required(saved: SavedLogin, refused: Refused | None) -> SavedLogin:
    """Return the login with a new DPoP key, if the server accepts no Bearer token."""
    challenge = refused.answer.get("www-authenticate", "").lower() if refused else ""
    if saved.dpop_key or "dpop" not in challenge or "bearer" in challenge:
        return saved
    from linx.adapters.solid.identity.dpop import new_key

    return attrs.evolve(saved, dpop_key=new_key())


async def _shielded(renewal: Awaitable[SavedLogin]) -> SavedLogin:
    """Await a renewal, which goes on even if the caller is cancelled.

    A new refresh token that is not saved is the end of the login.
    """
    task = asyncio.ensure_future(renewal)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=CANCEL_GRACE_SECONDS)
        # The caller has gone, and the next one meets any failure for itself.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        raise
