"""Passes a confined agent's requests to its model's provider, and adds the key on the way."""

import re
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import attrs
import h11

from linx._util.ids import short_id
from linx.adapters.environment.inbound import (
    HOP_BY_HOP,
    ErrorReply,
    ProxyClient,
    end_to_end_headers,
)
from linx.adapters.environment.outbound import CONNECT_SECONDS
from linx.domain.masking import Secrets, StreamMask
from linx.domain.providers import Connection

if TYPE_CHECKING:
    import httpx

_LENGTHS = {b"content-length", b"transfer-encoding"}
_KEY_HEADERS = {b"authorization", b"api-key", b"x-api-key", b"x-goog-api-key"}


class ProviderGateway:
    """Serves the provider last given to `proxied_connection`. Its key stays outside."""

    def __init__(self) -> None:
        self._provider: Connection | None = None
        self._http: httpx.AsyncClient | None = None
        self._placeholder = f"linx-sandbox-{short_id(24)}"

    async def proxied_connection(self, connection: Connection, port: int) -> Connection:
        """Return the connection as a confined agent uses it: at `port`, with the placeholder."""
        await self.close()
        self._provider = connection
        address = urlsplit(connection.base_url)._replace(scheme="http", netloc=f"127.0.0.1:{port}")
        key = connection.api_key and self._placeholder
        return attrs.evolve(connection, base_url=address.geturl(), api_key=key)

    async def close(self) -> None:
        http, self._http = self._http, None
        if http is not None:
            await http.aclose()

    async def answer(self, client: ProxyClient, request: h11.Request) -> None:
        """Pass on one request, and stream its reply back."""
        import httpx

        from linx.adapters.system.http import client_for, root_cause

        provider, target = self._provider, request.target.decode("ascii")
        if provider is None or not _is_under(target, urlsplit(provider.base_url).path):
            raise ErrorReply(404, "This is linx's proxy, and it serves nothing at this path.")
        base, key, placeholder = urlsplit(provider.base_url), provider.api_key, self._placeholder
        # Only where a key belongs: a server may quote any other part of the request in its error.
        target = re.sub(rf"(?<=[?&]key=){placeholder}(?=&|$)", lambda _: key, target)
        headers = [
            (name, self._with_key(value, key) if name in _KEY_HEADERS else value)
            for name, value in end_to_end_headers(request)
            if name != b"accept-encoding"
        ]
        has_body = any(name in _LENGTHS for name, _ in headers)
        if not has_body:
            await client.next_event()
        timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
        http = self._http = self._http or client_for(provider.base_url, timeout=timeout)
        secrets = Secrets()
        secrets.add(key)
        try:
            async with http.stream(
                request.method.decode(),
                f"{base.scheme}://{base.netloc}{target}",
                headers=headers,
                content=client.body() if has_body else None,
            ) as response:
                await _send_masked(client, response, secrets)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Once the reply has begun, the agent learns of this as it would directly: by the cut.
            if client.http.our_state is h11.SEND_RESPONSE:
                cause = secrets.mask(root_cause(error))
                raise ErrorReply(502, f"Cannot reach {base.hostname}: {cause}.") from error

    def _with_key(self, header: bytes, key: str) -> bytes:
        """Return the header with the real key in place of the placeholder.

        The placeholder must be the whole credential.
        """
        scheme, space, credential = header.rpartition(b" ")
        return scheme + space + key.encode() if credential == self._placeholder.encode() else header


async def _send_masked(client: ProxyClient, response: "httpx.Response", secrets: Secrets) -> None:
    """Stream a provider's reply to the client, without the key that an error may quote."""
    headers = [
        (name, secrets.mask(value.decode("latin-1")).encode("latin-1"))
        for name, value in response.headers.raw
        if name.lower() not in {*HOP_BY_HOP, *_LENGTHS, b"content-encoding"}
    ]
    await client.send(h11.Response(status_code=response.status_code, headers=headers))
    mask = StreamMask(secrets)
    async for data in response.aiter_bytes():
        if text := mask.feed(data.decode("latin-1")):
            await client.send(h11.Data(data=text.encode("latin-1")))
    if text := mask.finish():
        await client.send(h11.Data(data=text.encode("latin-1")))
    await client.send(h11.EndOfMessage())


def _is_under(target: str, base_path: str) -> bool:
    """Return whether a request is for the provider's API. Agents choose the version themselves."""
    path = unquote(target.partition("?")[0])
    root, version = re.subn(r"/v1(beta)?$", "", base_path.rstrip("/"))
    pattern = re.escape(root) + (r"/v1(alpha|beta)?" if version else "") + "(/|$)"
    return bool(re.match(pattern, path)) and ".." not in re.split(r"[/\\;]", path)
