"""Puts a login's proof on requests to its own issuer, Pod and runtime, and on no others."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping

import httpx

from linx.adapters.solid.identity.dpop import was_mistimed
from linx.domain.errors import NotSignedIn, PodUnreachable
from linx.domain.login import Login
from linx.ports.identity import Refused

Prove = Callable[[Login, str, str, Refused | None], Awaitable[Mapping[str, str]]]


def clock_advice(refusal: httpx.Response) -> str:
    """Return a sentence to put before other advice if a wrong clock can be the cause, else ''."""
    if refusal.status_code != 401 or "dpop" not in refusal.request.headers:
        return ""
    return "It checks the time of each request, so first check this machine's clock. "


class LoginAuth(httpx.Auth):
    """Adds a login's headers to each request, and tries again with new ones after a 401."""

    def __init__(self, login: Login, prove: Prove) -> None:
        self._login, self._prove = login, prove

    async def async_auth_flow(
        self, request: httpx.Request
    ) -> AsyncGenerator[httpx.Request, httpx.Response]:
        if not self._login.may_send_token_to(str(request.url)):
            raise NotSignedIn(
                f"{request.url.host} is not this login's issuer, Pod or runtime, so it was sent "
                "nothing. If the Pod has moved, run `linx login` again."
            )
        response = yield await self._with_dpop_proof(request, None)
        # A server can object in turn to the token, the proof's nonce and the proof's time.
        token_renewed = False
        for _ in range(3):
            if response.status_code != 401:
                return
            answer = response.headers
            if "dpop-nonce" not in answer and not was_mistimed(request.headers, answer):
                if token_renewed:
                    return
                token_renewed = True
            response = yield await self._with_dpop_proof(request, response)

    async def _with_dpop_proof(
        self, request: httpx.Request, answer: httpx.Response | None
    ) -> httpx.Request:
        refused = Refused(sent=request.headers, answer=answer.headers) if answer else None
        try:
            proof = await self._prove(self._login, request.method, str(request.url), refused)
        except PodUnreachable as error:
            # To the caller, an issuer that is down is one more failure of the network.
            raise httpx.ConnectError(str(error)) from error
        request.headers.update(proof)
        return request
