"""HTTP clients, set up the same way for every server."""

import asyncio
import functools
import ssl
from typing import Any

import httpx

from linx import __version__
from linx._util.json_data import object_in
from linx.adapters.system.chunked import JoiningBackend
from linx.adapters.system.network import BadNetworkSettings, Proxy, proxy_for, tls_context

__all__ = ["BadNetworkSettings", "client_for", "json_object", "load_certificates", "root_cause"]

# With no cap on connections, a request never waits for the pool. Callers limit their own fan-out.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=64)
# For a proxy to open its tunnel, where the request has no connect time-out of its own.
_TUNNEL_SECONDS = 30


def client_for(
    url: str, *, timeout: httpx.Timeout, auth: httpx.Auth | None = None
) -> httpx.AsyncClient:
    """Return a client for the server at `url`. It follows no redirect.

    Raise BadNetworkSettings if the proxy or the certificates for that server cannot be used.
    """
    router = _Router()
    router.transport_for(httpx.URL(url))
    return httpx.AsyncClient(
        auth=auth, timeout=timeout, headers={"User-Agent": f"linx/{__version__}"}, transport=router
    )


async def load_certificates() -> None:
    """Load them in a thread, where the first client for HTTPS would hold up the event loop."""
    await asyncio.to_thread(_tls, "https")


def json_object(response: httpx.Response) -> dict[str, Any]:
    """Return the body as a JSON object, or an empty one if it is anything else."""
    return object_in(response.content)


def root_cause(error: BaseException) -> str:
    """Return in a few words why a request failed.

    httpx's own words are often empty, or only "All connection attempts failed".
    """
    if isinstance(error, httpx.ProxyError):
        return str(error)
    message = ""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ConnectionRefusedError):
            return "connection refused"
        message = message or str(cause)
        if isinstance(cause, ssl.SSLCertVerificationError) and _has_unknown_issuer(message):
            return "its certificate is not trusted: add its CA to the system, or set SSL_CERT_FILE"
        inner = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else None
        cause = inner or cause.__cause__ or cause.__context__
    if "Timeout" in type(error).__name__:
        return "no answer in time"
    return message or "the connection closed"


def _has_unknown_issuer(message: str) -> bool:
    return any(sign in message for sign in ("local issuer", "self-signed", "not trusted"))


class _Router(httpx.AsyncBaseTransport):
    """Sends each request directly or through its proxy.

    httpx's own reading of the environment fails on any variable that it does not understand, even
    one that the request would not use.
    """

    def __init__(self) -> None:
        self._transports: dict[tuple[str, str, int | None], httpx.AsyncBaseTransport] = {}

    def transport_for(self, url: httpx.URL) -> httpx.AsyncBaseTransport:
        server = (url.scheme, url.host, url.port)
        if server not in self._transports:
            proxy, tls = proxy_for(str(url)), _tls(url.scheme)
            self._transports[server] = (
                _ProxyTransport(proxy, tls) if proxy else _DirectTransport(tls)
            )
        return self._transports[server]

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response = await self.transport_for(request.url).handle_async_request(request)
        # httpx unpacks each block whole, before any limit sees it. Each layer makes that a
        # thousand times larger.
        layers = response.headers.get_list("content-encoding", split_commas=True)
        if sum(layer.lower() != "identity" for layer in layers) > 1:
            await response.aclose()
            raise httpx.DecodingError("its reply is compressed more than once", request=request)
        return response

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


class _DirectTransport(httpx.AsyncHTTPTransport):
    """Joins the chunks of a body that arrive together."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(verify=tls, limits=_LIMITS)
        # httpx has no argument for its pool's network backend.
        self._pool._network_backend = JoiningBackend()


class _ProxyTransport(httpx.AsyncHTTPTransport):
    """Limits the time that a proxy takes to open its tunnel, and names it when that fails.

    httpcore waits for a SOCKS proxy for ever, and lets the errors of its parser through.
    """

    def __init__(self, proxy: Proxy, tls: ssl.SSLContext) -> None:
        proxy_tls = _tls("https") if proxy.url.startswith("https:") else None
        settings = httpx.Proxy(proxy.url, ssl_context=proxy_tls)
        super().__init__(verify=tls, limits=_LIMITS, proxy=settings)
        self._variable = proxy.variable

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        seconds = request.extensions.get("timeout", {}).get("connect") or _TUNNEL_SECONDS
        connection, is_through = None, False

        async def follow(step: str, details: dict[str, Any]) -> None:
            nonlocal connection, is_through
            if step.endswith("connect_tcp.complete"):
                connection = details["return_value"]
                limit.reschedule(asyncio.get_running_loop().time() + seconds)
            elif step.endswith("send_request_headers.started"):
                is_through = details["request"].method != b"CONNECT"
                if is_through:
                    limit.reschedule(None)

        request.extensions["trace"] = follow
        try:
            async with asyncio.timeout(None) as limit:
                return await super().handle_async_request(request)
        except Exception as error:
            if is_through:
                raise
            cause = root_cause(error)
            raise httpx.ProxyError(f"through the proxy in {self._variable}: {cause}") from error
        finally:
            if connection is not None and not is_through:
                await connection.aclose()


@functools.cache
def _tls(scheme: str) -> ssl.SSLContext:
    """Return the shared TLS context for a scheme.

    Loading the certificates costs 100 ms, so plain HTTP gets a context that trusts nobody.
    """
    return tls_context() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
