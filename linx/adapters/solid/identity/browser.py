"""Consent in a browser: the authorization code flow with PKCE, returning to a loopback port."""

import asyncio
import contextlib
import secrets
import threading
import webbrowser
from collections.abc import Mapping
from urllib.parse import parse_qsl

import httpx

from linx.adapters.solid.identity.dpop import claims_of, digest
from linx.adapters.solid.identity.files import SavedLogin
from linx.adapters.solid.identity.oidc import SCOPE, Denied, Issuer
from linx.domain.errors import NotSignedIn
from linx.domain.login import Login
from linx.ports.identity import Dialogue

CONSENT_SECONDS = 600
_RETURNED = "200 OK", "You can close this page and go back to linx."
_STRAY = "400 Bad Request", "This is not the login that linx is waiting for."


async def consent(issuer: Issuer, dialogue: Dialogue) -> tuple[SavedLogin, Mapping[str, str]]:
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
            "code_challenge": digest(verifier),
            "code_challenge_method": "S256",
        }
        address = str(httpx.URL(issuer.endpoint("authorization")).copy_merge_params(request))
        dialogue.show(f"Open this address in a browser to log in:\n{address}")
        if dialogue.open_browser:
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
    issuer, claims = saved.login.issuer, claims_of(id_token)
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
