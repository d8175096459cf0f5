"""Puts a login's proof on requests to its own issuer, Pod and runtime, and on no others."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping

import httpx

from linx.domain.errors import NotSignedIn, PodUnreachable
from linx.domain.login import Login
from linx.ports.identity import Refused

Prove = Callable[[Login, str, str, Refused | None], Awaitable[Mapping[str, str]]]


class LoginAuth(httpx.Auth):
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
        response = yield await self._proved(request, None)
        if response.status_code == 401:
            response = yield await self._proved(request, response)
        # A server that has just demanded DPoP can go on to demand its nonce.
        if response.status_code == 401 and "dpop-nonce" in response.headers:
            yield await self._proved(request, response)

    async def _proved(self, request: httpx.Request, answer: httpx.Response | None) -> httpx.Request:
        refused = Refused(sent=request.headers, answer=answer.headers) if answer else None
        try:
            proof = await self._prove(self._login, request.method, str(request.url), refused)
        except PodUnreachable as error:
            # To the caller, an issuer that is down is one more failure of the network.
            raise httpx.ConnectError(str(error)) from error
        request.headers.update(proof)
        return request
