"""HTTP clients, set up the same way for every server."""

import functools
import ssl
from typing import Any

import httpx

from linx import __version__
from linx.domain.errors import LinxError
from linx.domain.json_data import object_in
from linx.domain.login import is_loopback


class BadNetworkSettings(LinxError):
    def __init__(self, cause: Exception) -> None:
        super().__init__(
            f"Cannot use this machine's proxy or certificate settings: {cause}\n"
            "Check ALL_PROXY, HTTPS_PROXY and SSL_CERT_FILE."
        )


def client_for(
    url: str, *, timeout: httpx.Timeout, auth: httpx.Auth | None = None
) -> httpx.AsyncClient:
    """A client for the server at `url`. It follows no redirect."""
    address = httpx.URL(url)
    try:
        return httpx.AsyncClient(
            auth=auth,
            timeout=timeout,
            headers={"User-Agent": f"linx/{__version__}"},
            verify=_tls(address.scheme),
            # A proxy cannot reach this machine's own servers.
            trust_env=not is_loopback(address.host),
        )
    except (ImportError, ValueError, OSError) as error:
        raise BadNetworkSettings(error) from error


def json_object(response: httpx.Response) -> dict[str, Any]:
    """Empty if the body is anything else."""
    return object_in(response.content)


def root_cause(error: BaseException) -> str:
    """httpx's own words are often empty, or only "All connection attempts failed"."""
    words = ""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ConnectionRefusedError):
            return "connection refused"
        words = words or str(cause)
        inner = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else None
        cause = inner or cause.__cause__ or cause.__context__
    if "Timeout" in type(error).__name__:
        return "no answer in time"
    return words or "the connection closed"


@functools.cache
def _tls(scheme: str) -> ssl.SSLContext:
    """Loading the certificates costs 100 ms, so plain HTTP gets a context that trusts nobody."""
    if scheme == "https":
        return httpx.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
