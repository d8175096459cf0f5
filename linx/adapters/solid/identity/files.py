"""The files in `$SOLID_HOME/auth/`, in the form that xpod reads and writes."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import attrs

from linx._util.timestamps import timestamp
from linx.adapters.system.files import private_folder, read_text, write_atomically, writing
from linx.domain.errors import BadInput, NotSignedIn
from linx.domain.login import Login, LoginMethod
from linx.protocols.codec import from_json, to_json

_SESSIONS = "solidClientAuthn:registeredSessions"
_SESSION = "solidClientAuthenticationUser:"
_PAST = "1970-01-01T00:00:00.000Z"


@attrs.frozen(kw_only=True)
class LoginCache:
    """The Pod's address and the token that linx caches for one login, in `linx.json`.

    The token here is one that xpod could not use: bound to `dpop_key`, or from client credentials.
    """

    web_id: str
    issuer: str
    client_id: str
    pod_url: str | None = None
    has_runtime: bool | None = None
    dpop_key: Mapping[str, str] | None = attrs.field(default=None, repr=False)
    access_token: str = attrs.field(default="", repr=False)
    expires: datetime | None = None


@attrs.frozen(kw_only=True)
class SavedLogin:
    """A login with its secrets."""

    login: Login
    client_id: str
    client_secret: str = attrs.field(default="", repr=False)
    access_token: str = attrs.field(default="", repr=False)
    refresh_token: str = attrs.field(default="", repr=False)
    dpop_key: Mapping[str, str] | None = attrs.field(default=None, repr=False)

    @property
    def secrets(self) -> tuple[str, ...]:
        private_key = (self.dpop_key or {}).get("d", "")
        return self.client_secret, self.access_token, self.refresh_token, private_key


class AuthFiles:
    """Reads and writes the saved login. Callers hold the lock in `lock_path` while they write."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._credentials = folder / "credentials.json"
        self._account = folder / "account.json"
        self._cache = folder / "linx.json"

    def lock_path(self) -> Path:
        return private_folder(self._folder) / "linx.lock"

    def read(self) -> SavedLogin | None:
        try:
            credentials = _read(self._credentials)
            return None if credentials is None else self._saved(credentials)
        except (BadInput, AttributeError, KeyError, TypeError, ValueError) as error:
            raise NotSignedIn(
                f"The login in {self._folder} is damaged ({type(error).__name__}). "
                "Run `linx login` to replace it."
            ) from error

    def create(
        self, saved: SavedLogin, session_id: str, session: Mapping[str, str], now: str
    ) -> None:
        """Replace any login. `session` is what Inrupt's client needs to take a browser one up."""
        login = saved.login
        self.remove()
        browser = login.method is LoginMethod.BROWSER
        if browser:
            _write(self._key(_SESSION + session_id), session)
            _write(self._key(_SESSIONS), [*self._session_ids(), session_id])
        account = {
            "url": login.issuer,
            "email": "browser-consent" if browser else "client-credentials",
            "token": "oidc-session" if browser else "client-credentials",
            "webId": login.web_id,
            "podUrl": login.pod_url,
            "createdAt": now,
        }
        _write(self._account, account)
        self.update(saved)

    def update(self, saved: SavedLogin) -> None:
        """Keep new tokens in each place that holds them, and whatever else is there."""
        login, earlier = saved.login, _read(self._credentials) or {}
        shared = login.method is LoginMethod.BROWSER and saved.dpop_key is None
        secrets = {"clientId": saved.client_id, "clientSecret": saved.client_secret}
        if login.method is LoginMethod.BROWSER:
            secrets = {
                "oidcRefreshToken": saved.refresh_token,
                "oidcAccessToken": saved.access_token if shared else "",
                "oidcExpiresAt": timestamp(login.expires) if shared and login.expires else _PAST,
                "oidcClientId": saved.client_id,
            }
            for path, session in self._sessions(login.web_id, login.issuer)[-1:]:
                _write(path, session | {"refreshToken": saved.refresh_token})
        cache = LoginCache(
            web_id=login.web_id,
            issuer=login.issuer,
            client_id=saved.client_id,
            pod_url=login.pod_url,
            has_runtime=login.has_runtime,
            dpop_key=saved.dpop_key,
            access_token="" if shared else saved.access_token,
            expires=login.expires,
        )
        _write(self._cache, to_json(cache))
        credentials = {"url": login.issuer, "webId": login.web_id, "authType": login.method.value}
        secrets = earlier.get("secrets", {}) | secrets
        _write(self._credentials, earlier | credentials | {"secrets": secrets})

    def remove(self) -> None:
        try:
            saved = self.read()
        except NotSignedIn:
            # Damaged files do not say which sessions are this login's.
            paths = list(self._key(_SESSIONS).parent.glob("solidClientAuth*"))
        else:
            own = self._sessions(saved.login.web_id, saved.login.issuer) if saved else []
            paths = [path for path, _ in own]
            if paths:
                others = [id for id in self._session_ids() if self._key(_SESSION + id) not in paths]
                _write(self._key(_SESSIONS), others)
        for path in (self._credentials, self._account, self._cache, *paths):
            with writing(path):
                path.unlink(missing_ok=True)

    def _saved(self, credentials: Any) -> SavedLogin:
        web_id, issuer = credentials["webId"], _with_slash(credentials["url"])
        method, secrets = LoginMethod(credentials["authType"]), credentials["secrets"]
        if method is LoginMethod.BROWSER:
            session = next((s for _, s in reversed(self._sessions(web_id, issuer))), {})
            client_id = session.get("clientId") or secrets.get("oidcClientId", "")
            client_secret = session.get("clientSecret", "")
            refresh_token = session.get("refreshToken") or secrets["oidcRefreshToken"]
        else:
            client_id, client_secret = secrets["clientId"], secrets["clientSecret"]
            refresh_token = ""
        cache = LoginCache(web_id=web_id, issuer=issuer, client_id=client_id)
        data = _read(self._cache) or {}
        if [data.get(key) for key in ("webId", "issuer", "clientId")] == [
            web_id,
            issuer,
            client_id,
        ]:
            cache = from_json(data, LoginCache)
        token, expires = cache.access_token, cache.expires
        if method is LoginMethod.BROWSER and cache.dpop_key is None:
            token = secrets.get("oidcAccessToken", "")
            expires = datetime.fromisoformat(secrets.get("oidcExpiresAt") or _PAST).astimezone()
        account = _read(self._account) or {}
        pod_url = cache.pod_url or (account.get("webId") == web_id and account.get("podUrl"))
        login = Login(
            web_id=web_id,
            issuer=issuer,
            method=method,
            pod_url=_with_slash(pod_url) if pod_url else None,
            has_runtime=cache.has_runtime,
            expires=expires,
        )
        return SavedLogin(
            login=login,
            client_id=client_id,
            client_secret=client_secret,
            access_token=token,
            refresh_token=refresh_token,
            dpop_key=cache.dpop_key,
        )

    def _key(self, key: str) -> Path:
        return self._folder / "oidc-storage" / quote(key, safe="")

    def _session_ids(self) -> list[str]:
        return list(_read(self._key(_SESSIONS)) or [])

    def _sessions(self, web_id: str, issuer: str) -> list[tuple[Path, dict[str, str]]]:
        """Return the stored sessions that xpod would refresh from, of which it takes the last."""
        paths = [self._key(_SESSION + id) for id in self._session_ids()]
        return [
            (path, session)
            for path in paths
            if (session := _read(path))
            and (session.get("webId"), _with_slash(session.get("issuer", ""))) == (web_id, issuer)
            and session.get("dpop") != "true"
        ]


def _with_slash(url: str) -> str:
    return url.rstrip("/") + "/"


def _read(path: Path) -> Any:
    return json.loads(read_text(path)) if path.exists() else None


def _write(path: Path, data: object) -> None:
    private_folder(path.parent)
    write_atomically(path, json.dumps(data, indent=2) + "\n")
