"""Getting tokens from an OpenID issuer, renewing them and revoking them.

A login starts with client credentials or with `browser_login`, which is the authorization
code flow with PKCE, returning to a loopback port.
"""

import asyncio
import contextlib
import secrets
import threading
from collections.abc import AsyncIterator, Mapping
from datetime import timedelta
from typing import Any, Self
from urllib.parse import parse_qsl, quote

import attrs
import httpx

from linx._util.text import title_of
from linx.adapters.solid.identity import dpop
from linx.adapters.solid.identity.files import SavedLogin
from linx.adapters.system.http import client_for, json_object, root_cause
from linx.domain.errors import BadInput, NotSignedIn, PodUnreachable
from linx.domain.login import ClientCredentials, Login, LoginEnded, LoginMethod, origin
from linx.ports.clock import Clock
from linx.ports.identity import Dialogue

SCOPE = "openid offline_access webid"
TIMEOUT = httpx.Timeout(20, connect=10)
# For an issuer that does not say how long its tokens last.
ASSUMED_SECONDS = 300

CONSENT_SECONDS = 600
_RETURNED = "200 OK", "You can close this page and go back to linx."
_STRAY = "400 Bad Request", "This is not the login that linx is waiting for."


class Denied(NotSignedIn):
    """The issuer understood the request, and refused it."""

    def __init__(self, issuer: str, cause: str, advice: str = "Run `linx login` again.") -> None:
        self.cause = cause
        super().__init__(f"{issuer} refused the login ({cause}). {advice}")


class Issuer:
    """A client of one OpenID issuer. Open one with `Issuer.at`."""

    def __init__(self, url: str, client: httpx.AsyncClient, clock: Clock) -> None:
        self.url, self._client, self._clock = url, client, clock
        self._configuration: Mapping[str, Any] = {}
        # How far the issuer's clock is ahead of this machine's.
        self._skew = timedelta()

    @classmethod
    @contextlib.asynccontextmanager
    async def at(cls, url: str, clock: Clock) -> AsyncIterator[Self]:
        async with client_for(url, timeout=TIMEOUT) as client:
            issuer = cls(url, client, clock)
            await issuer._configure()
            yield issuer

    def endpoint(self, name: str) -> str:
        url = self._configuration.get(f"{name}_endpoint")
        if not isinstance(url, str) or origin(url) != origin(self.url):
            raise NotSignedIn(
                f"{self.url} has no {name} endpoint of its own. Check that it is a Solid issuer."
            )
        return url

    async def register(self, redirect: str) -> dict[str, Any]:
        wanted = {
            "client_name": "LinX CLI",
            "application_type": "native",
            "redirect_uris": [redirect],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "client_secret_basic",
        }
        response = await self._send("POST", self.endpoint("registration"), json=wanted)
        return self._granted(response, "client_id")

    async def with_credentials(self, credentials: ClientCredentials) -> SavedLogin:
        login = Login(web_id="", issuer=self.url, method=LoginMethod.CLIENT_CREDENTIALS)
        saved = SavedLogin(login=login, client_id=credentials.id, client_secret=credentials.secret)
        try:
            saved, _ = await self.grant(saved, _renewal(saved))
        except Denied as error:
            raise Denied(self.url, error.cause, "Check the client id and secret.") from error
        return self.identified(saved, dpop.claims_of(saved.access_token))

    def identified(self, saved: SavedLogin, claims: Mapping[str, Any]) -> SavedLogin:
        """Return the login with the WebID that a token's claims name."""
        web_id = str(claims.get("webid") or claims.get("sub"))
        if not web_id.startswith(("https://", "http://")):
            raise Denied(self.url, "its token names no WebID", "Link a WebID to the account.")
        return attrs.evolve(saved, login=attrs.evolve(saved.login, web_id=web_id))

    async def renew(self, saved: SavedLogin) -> SavedLogin:
        try:
            return (await self.grant(saved, _renewal(saved)))[0]
        except Denied as error:
            raise LoginEnded(self.url, error.cause) from error

    async def grant(
        self, saved: SavedLogin, form: Mapping[str, str]
    ) -> tuple[SavedLogin, dict[str, Any]]:
        """Ask for tokens. Return the login with them, and the issuer's whole answer."""
        url, key, nonce = self.endpoint("token"), saved.dpop_key, None
        # Bearer first, as xpod shares the login. An issuer can demand a proof, then a nonce in it.
        for _ in range(3):
            now = self._clock.now()
            proof = (
                {"DPoP": dpop.proof(key, "POST", url, now + self._skew, nonce=nonce)} if key else {}
            )
            response = await self._as_client(saved, url, form, proof)
            if response.is_success or "dpop" not in response.text.lower():
                break
            key, nonce = key or dpop.new_key(), response.headers.get("dpop-nonce")
        if json_object(response).get("error") == "invalid_dpop_proof":
            # Not a Denied: the login itself is still good.
            raise NotSignedIn(
                f"{self.url} refused linx's proof of the login ({_cause(response)}). "
                "Check this machine's clock."
            )
        answer = self._granted(response, "access_token")
        seconds = str(answer.get("expires_in"))
        lasts = timedelta(seconds=int(seconds) if seconds.isdecimal() else ASSUMED_SECONDS)
        renewed = attrs.evolve(
            saved,
            login=attrs.evolve(saved.login, expires=now + lasts),
            access_token=answer["access_token"],
            refresh_token=answer.get("refresh_token") or saved.refresh_token,
            dpop_key=key if str(answer.get("token_type")).lower() == "dpop" else None,
        )
        return renewed, answer

    async def revoke(self, saved: SavedLogin) -> None:
        form = {"token": saved.refresh_token, "token_type_hint": "refresh_token"}
        response = await self._as_client(saved, self.endpoint("revocation"), form, {})
        if not response.is_success:
            raise Denied(self.url, _cause(response), "End it on the issuer's account page.")

    async def _configure(self) -> None:
        response = await self._send("GET", self.url + ".well-known/openid-configuration")
        self._configuration = json_object(response)
        stated = self._configuration.get("issuer")
        if not isinstance(stated, str):
            raise BadInput(
                f"{self.url} is not a Solid issuer: it has no OpenID configuration "
                f"({response.status_code}). Give --url the server's root, not a Pod or a WebID."
            )
        if stated.rstrip("/") != self.url.rstrip("/"):
            raise BadInput(f"{self.url} says that its issuer is {stated}. Use that as --url.")

    async def _as_client(
        self, saved: SavedLogin, url: str, form: Mapping[str, str], headers: Mapping[str, str]
    ) -> httpx.Response:
        if not saved.client_secret:
            public = {**form, "client_id": saved.client_id}
            return await self._send("POST", url, data=public, headers=headers)
        basic = quote(saved.client_id, safe=""), quote(saved.client_secret, safe="")
        return await self._send("POST", url, data=form, headers=headers, auth=basic)

    async def _send(self, method: str, url: str, **request: Any) -> httpx.Response:
        try:
            response = await self._client.request(method, url, **request)
        except httpx.HTTPError as error:
            raise PodUnreachable(
                f"Cannot reach {self.url} ({root_cause(error)}). Check the address and the network."
            ) from error
        if theirs := dpop.server_time(response.headers):
            self._skew = theirs - self._clock.now()
        if response.is_server_error or response.status_code == 429:
            raise PodUnreachable(f"{self.url} failed ({response.status_code}). Try again later.")
        return response

    def _granted(self, response: httpx.Response, needed: str) -> dict[str, Any]:
        """Return the issuer's JSON answer, or raise if it lacks the `needed` key."""
        answer = json_object(response)
        if response.is_success and isinstance(answer.get(needed), str):
            return answer
        if "error" in answer:
            raise Denied(self.url, _cause(response))
        # A proxy's or a hotel's page is no word from the issuer, and must not end the login.
        raise PodUnreachable(
            f"{self.url} answered {response.status_code} with no {needed}. Try again later."
        )


def _renewal(saved: SavedLogin) -> dict[str, str]:
    if saved.login.method is LoginMethod.CLIENT_CREDENTIALS:
        return {"grant_type": "client_credentials", "scope": "webid"}
    return {"grant_type": "refresh_token", "refresh_token": saved.refresh_token}


def _cause(response: httpx.Response) -> str:
    answer = json_object(response)
    words = (str(answer[key]) for key in ("error", "error_description") if answer.get(key))
    return title_of(": ".join(words) or str(response.status_code), 200)


async def browser_login(issuer: Issuer, dialogue: Dialogue) -> tuple[SavedLogin, Mapping[str, str]]:
    """Log in through a browser. Return the login, and the session that lets xpod refresh it."""
    callback, nonce, verifier = _Callback(), secrets.token_urlsafe(), secrets.token_urlsafe(48)
    with contextlib.closing(await asyncio.start_server(callback.serve, "127.0.0.1", 0)) as server:
        redirect = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/auth/callback"
        client = await issuer.register(redirect)
        request = {
            "client_id": client["client_id"],
            "redirect_uri": redirect,
            "response_type": "code",
            "scope": SCOPE,
            # Without it there is no refresh token.
            "prompt": "consent",
            "state": callback.state,
            "nonce": nonce,
            "code_challenge": dpop.digest(verifier),
            "code_challenge_method": "S256",
        }
        address = str(httpx.URL(issuer.endpoint("authorization")).copy_merge_params(request))
        dialogue.show(f"Open this address in a browser to log in:\n{address}")
        if dialogue.open_browser:
            import webbrowser

            # Some browser commands return only when their window closes.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        answer = await callback.wait(dialogue)
    if "error" in answer:
        raise Denied(issuer.url, answer.get("error_description") or answer["error"])
    if answer.get("iss", issuer.url).rstrip("/") != issuer.url.rstrip("/"):
        raise Denied(issuer.url, "the answer came from another issuer")
    registered = SavedLogin(
        login=Login(web_id="", issuer=issuer.url),
        client_id=client["client_id"],
        client_secret=client.get("client_secret", ""),
    )
    exchange = {"code": answer["code"], "redirect_uri": redirect, "code_verifier": verifier}
    saved, tokens = await issuer.grant(registered, {"grant_type": "authorization_code", **exchange})
    saved = issuer.identified(saved, _checked_claims(saved, str(tokens.get("id_token")), nonce))
    return saved, {
        "webId": saved.login.web_id,
        "issuer": issuer.url,
        "clientId": saved.client_id,
        "clientSecret": saved.client_secret,
        "clientType": "dynamic",
        "expiresAt": str(client.get("client_secret_expires_at", 0)),
        "idTokenSignedResponseAlg": client.get("id_token_signed_response_alg", "ES256"),
        "refreshToken": saved.refresh_token,
        "redirectUrl": redirect,
        "isLoggedIn": "true",
        "dpop": "false",
        "keepAlive": "false",
    }


def _checked_claims(saved: SavedLogin, id_token: str, nonce: str) -> Mapping[str, object]:
    issuer, claims = saved.login.issuer, dpop.claims_of(id_token)
    audience = claims.get("aud")
    if (
        claims.get("nonce") != nonce
        or str(claims.get("iss")).rstrip("/") != issuer.rstrip("/")
        or saved.client_id not in (audience if isinstance(audience, list) else [audience])
    ):
        raise Denied(issuer, "its ID token is for another login")
    if not saved.refresh_token:
        advice = 'Run `linx login` again, and leave "Remember this client" ticked.'
        raise Denied(issuer, "it gave no refresh token", advice)
    return claims


class _Callback:
    """Waits for the issuer's answer, brought by the browser or pasted by the person."""

    def __init__(self) -> None:
        self.state = secrets.token_urlsafe()
        self._answer: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        gone = (OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError)
        # Browsers open spare connections, and leave them idle.
        with contextlib.closing(writer), contextlib.suppress(*gone):
            head = (await reader.readuntil(b"\r\n\r\n")).decode(errors="replace")
            status, text = _RETURNED if self._accept(head.partition(" HTTP/")[0]) else _STRAY
            headers = (
                f"Content-Type: text/plain\r\nContent-Length: {len(text)}\r\nConnection: close"
            )
            writer.write(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}".encode())

    async def wait(self, dialogue: Dialogue) -> dict[str, str]:
        pasting = asyncio.create_task(self._read_pasted(dialogue))
        try:
            return await asyncio.wait_for(self._answer, CONSENT_SECONDS)
        except TimeoutError:
            raise NotSignedIn(
                f"Nobody logged in within {CONSENT_SECONDS // 60} minutes. Run `linx login` again."
            ) from None
        finally:
            pasting.cancel()
            await asyncio.wait([pasting])

    async def _read_pasted(self, dialogue: Dialogue) -> None:
        question = "If the browser is on another machine, paste the address it ends at: "
        try:
            while (line := await dialogue.ask(question)) is not None and not self._accept(line):
                if line.strip():
                    dialogue.show("That is not this login's address. It starts http://127.0.0.1.")
        except Exception as error:
            self._answer.set_exception(error)

    def _accept(self, address: str) -> bool:
        """Take the answer in an address, and return whether it was for this login."""
        answer = dict(parse_qsl(address.strip(" \t\r\"'<>").partition("?")[2].partition("#")[0]))
        ours = answer.get("state") == self.state and ("code" in answer or "error" in answer)
        if ours and not self._answer.done():
            self._answer.set_result(answer)
        return ours
