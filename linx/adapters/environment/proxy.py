"""The one way out of a sandbox: an HTTP proxy that decides each host, and forwarded ports.

It serves `CONNECT` and plain requests for an absolute URL, and never looks inside TLS. A request
with only a path is for the model's provider, and gets the real key here, outside.
"""

import asyncio
import base64
import contextlib
import ipaddress
import re
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

import attrs
import h11

from linx._util.ids import short_id
from linx._util.tasks import end
from linx.adapters.system.network import BadNetworkSettings, proxy_for, tls_context
from linx.domain.approval import Decision, Request
from linx.domain.errors import LinxError
from linx.domain.events import NoteLevel, SessionNote
from linx.domain.masking import Secrets, StreamMask
from linx.domain.providers import Connection
from linx.domain.sandbox import Access, blocked
from linx.domain.tools import ToolKind
from linx.ports.environment import Supervisor

if TYPE_CHECKING:
    import httpx

HEAD_LIMIT = 64 * 1024
# The different hosts that one Session or check may have a person asked about.
MAX_ASKED_HOSTS = 100
_BLOCK = 2**20
_CONNECT_SECONDS = 30
# Tools retry at once. After this long, a new try is a new question.
_REFUSAL_SECONDS = 30
_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,252}|[0-9a-f:.]+")
_HOP_BY_HOP = {
    *(b"connection", b"host", b"keep-alive", b"te", b"upgrade", b"expect"),
    *(b"proxy-authorization", b"proxy-connection"),
}
_FRAMING = {b"content-length", b"transfer-encoding", b"content-encoding"}
_KEY_HEADERS = {b"authorization", b"api-key", b"x-api-key", b"x-goog-api-key"}
# Besides link-local addresses, clouds serve a machine's credentials at these.
_METADATA = {"fd00:ec2::254", "100.100.100.200"}


class _ErrorReply(Exception):
    """The request is answered with this status and sentence, and goes nowhere."""

    def __init__(self, status: int, sentence: str) -> None:
        super().__init__(sentence)
        self.status = status


class _ProxyClient:
    """A confined program's connection, read and written as HTTP/1.1."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket, self._loop = connection, asyncio.get_running_loop()
        self.http = h11.Connection(h11.SERVER, max_incomplete_event_size=HEAD_LIMIT)

    async def next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if self.http.they_are_waiting_for_100_continue:
                await self.send(h11.InformationalResponse(status_code=100, headers=[]))
            self.http.receive_data(await self._loop.sock_recv(self.socket, HEAD_LIMIT))
        return event

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.next_event(), h11.Data):
            yield bytes(event.data)

    async def send(self, *events: h11.Event) -> None:
        data = b"".join(self.http.send(event) or b"" for event in events)
        await self._loop.sock_sendall(self.socket, data)

    async def refuse(self, status: int, sentence: str) -> None:
        # Most clients show only the status line of a refused tunnel.
        reason = " ".join(sentence.split()).encode("ascii", "replace")
        head = b"HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nConnection: close\r\n" % (
            status,
            reason,
        )
        body = f"{sentence}\n".encode(errors="replace")
        await self._loop.sock_sendall(
            self.socket, head + b"Content-Length: %d\r\n\r\n" % len(body) + body
        )


class SandboxProxy:
    """Serves the connections of one sandbox.

    `access` gives what is listed now. `is_registry` is asked only about a host that is not.
    """

    def __init__(
        self,
        access: Callable[[], Access],
        is_registry: Callable[[str, int], Awaitable[bool]],
        supervisor: Supervisor,
    ) -> None:
        self._access, self._is_registry, self._supervisor = access, is_registry, supervisor
        self.is_chatter: Callable[[str], bool] = lambda host: False
        # A sentence for each connection that was refused, the oldest first.
        self.refusals: list[str] = []
        self._questions: dict[str, tuple[asyncio.Task[Decision], float]] = {}
        self._provider: Connection | None = None
        self._provider_client: httpx.AsyncClient | None = None
        self._placeholder = f"linx-sandbox-{short_id(24)}"

    async def lend(self, connection: Connection, port: int) -> Connection:
        """Return the connection as a confined agent uses it: at `port`, with a placeholder key."""
        await self._close_provider()
        self._provider = connection
        address = urlsplit(connection.base_url)._replace(scheme="http", netloc=f"127.0.0.1:{port}")
        key = connection.api_key and self._placeholder
        return attrs.evolve(connection, base_url=address.geturl(), api_key=key)

    async def close(self) -> None:
        await end([question for question, _ in self._questions.values()])
        await self._close_provider()

    async def serve(self, connection: socket.socket, port: int | None) -> None:
        """Serve a connection to a forwarded port, or with None to the proxy itself."""
        # Either side may hang up at any moment, and the other then sees its connection close.
        with contextlib.suppress(OSError, h11.ProtocolError):
            if port is not None:
                with await _dial(["127.0.0.1", "::1"], port) as server:
                    return await _join(connection, server)
            client = _ProxyClient(connection)
            try:
                await self._serve_requests(client)
            except _ErrorReply as refusal:
                await client.refuse(refusal.status, str(refusal))
            except (h11.RemoteProtocolError, ValueError) as error:
                await client.refuse(400, f"linx's proxy cannot read this request: {error}")
            except LinxError as error:
                await client.refuse(502, str(error))

    async def _serve_requests(self, client: _ProxyClient) -> None:
        while isinstance(request := await client.next_event(), h11.Request):
            target = request.target.decode("ascii")
            if request.method == b"CONNECT":
                return await self._tunnel(client, urlsplit(f"https://{target}"))
            if not target.startswith("/"):
                return await self._forward(client, request, urlsplit(target))
            await self._call_provider(client, request)
            if client.http.our_state is not h11.DONE or client.http.their_state is not h11.DONE:
                break
            client.http.start_next_cycle()
        return None

    # Other hosts.

    async def _tunnel(self, client: _ProxyClient, url: SplitResult) -> None:
        host, port = await self._permitted(url)
        async with self._connect(url.scheme, host, port) as (server, _):
            loop = asyncio.get_running_loop()
            await loop.sock_sendall(client.socket, b"HTTP/1.1 200 Connected\r\n\r\n")
            await loop.sock_sendall(server, client.http.trailing_data[0])
            await _join(client.socket, server)

    async def _forward(self, client: _ProxyClient, request: h11.Request, url: SplitResult) -> None:
        """Pass on one plain request. The connection then ends, so that each request is decided."""
        if url.scheme != "http":
            raise ValueError("only http:// is passed on; use CONNECT for anything else")
        host, port = await self._permitted(url)
        authority = url.netloc.rpartition("@")[2]
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        headers = [(name, value) for name, value in request.headers if name not in _HOP_BY_HOP]
        headers += [(b"host", authority.encode()), (b"connection", b"close")]
        async with self._connect("http", host, port) as (server, for_proxy):
            if for_proxy is not None:
                target, headers = f"http://{authority}{target}", headers + for_proxy
            loop, http = asyncio.get_running_loop(), h11.Connection(h11.CLIENT)
            head = h11.Request(method=request.method, target=target, headers=headers)
            await loop.sock_sendall(server, http.send(head))
            async for data in client.body():
                await loop.sock_sendall(server, http.send(h11.Data(data=data)))
            await loop.sock_sendall(server, http.send(h11.EndOfMessage()))
            await _copy(server, client.socket)

    async def _permitted(self, url: SplitResult) -> tuple[str, int]:
        """Return the URL's host and port, once a list, a rule, a grant or a person allows them."""
        host = (url.hostname or "").removesuffix(".")
        usual = 443 if url.scheme == "https" else 80
        port = url.port or usual
        if not _HOST.fullmatch(host):
            raise ValueError("it names no host")
        name = _authority(host, None if port == usual else port)
        request = Request(
            kind=ToolKind.FETCH, title=f"Connect to {name}", url=f"{url.scheme}://{name}"
        )
        if self._supervisor.forbids(request):
            raise self._refusal(f"The sandbox blocks {name}, as a deny rule covers it.")
        if _is_local(host):
            self._check_local(host, host, port)
        elif not (self._access().lists_host(host, port) or await self._is_registry(host, port)):
            sentence = blocked(name, "hosts", f'"{name}"')
            if self.is_chatter(host):
                raise _ErrorReply(403, sentence)
            if not await self._is_approved(name, request):
                raise self._refusal(sentence)
        return host, port

    async def _is_approved(self, name: str, request: Request) -> bool:
        """Ask once for all connections to a host. The question outlives the client that gave up."""
        question, asked = self._questions.get(name, (None, 0.0))
        if question is None and len(self._questions) >= MAX_ASKED_HOSTS:
            return False
        refused = (
            question and question.done() and (question.exception() or not question.result().allows)
        )
        if question is None or (refused and time.monotonic() - asked > _REFUSAL_SECONDS):
            question = asyncio.create_task(self._supervisor.approve(request))
            self._questions[name] = question, time.monotonic()
            question.add_done_callback(
                lambda done: self._questions.update({name: (done, time.monotonic())})
            )
        return (await asyncio.shield(question)).allows

    def _check_local(self, host: str, address: str, port: int) -> None:
        """Refuse an address of this machine or of its cloud, unless that very one is listed."""
        access, name = self._access(), _authority(host, port)
        is_loopback = address == "localhost" or _address(address).is_loopback
        if (is_loopback and port in access.ports) or access.lists_host(address, port, exactly=True):
            return
        if is_loopback:
            raise self._refusal(blocked(f"{name}, which is this machine", "ports", str(port)))
        listed = f'"{_authority(address, port)}"'
        raise self._refusal(blocked(f"{name}, which is a local address", "hosts", listed))

    def _refusal(self, sentence: str) -> _ErrorReply:
        if sentence not in self.refusals and len(self.refusals) < MAX_ASKED_HOSTS:
            self._supervisor.emit(SessionNote(sentence, NoteLevel.WARNING))
        self.refusals.append(sentence)
        return _ErrorReply(403, sentence)

    @contextlib.asynccontextmanager
    async def _connect(
        self, scheme: str, host: str, port: int
    ) -> AsyncIterator[tuple[socket.socket, list[tuple[bytes, bytes]] | None]]:
        """Connect to a host, through the user's own proxy if they have one.

        With headers beside it, the socket is that proxy's, which takes the plain request itself.
        """
        name, headers = _authority(host, port), None
        proxy = None if _is_local(host) else proxy_for(f"{scheme}://{name}")
        async with contextlib.AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    if proxy is None:
                        server = await _dial(await self._addresses(host, port), port)
                    elif proxy.url.startswith("socks"):
                        server = await _through_socks(proxy.url, host, port)
                    else:
                        server, headers = await _to_http_proxy(urlsplit(proxy.url), stack)
                    stack.enter_context(server)
                    if headers is not None and scheme == "https":
                        await _open_tunnel(server, name, headers)
            except (OSError, h11.ProtocolError, BadNetworkSettings) as error:
                way = f" through the proxy in {proxy.variable}" if proxy else ""
                cause = str(error) or "no answer in time"
                raise _ErrorReply(502, f"Cannot reach {name}{way}: {cause}.") from error
            yield server, headers

    async def _addresses(self, host: str, port: int) -> list[str]:
        """Resolve a name once. What is checked here is what is connected to."""
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        for address in () if _is_local(host) else filter(_is_local, addresses):
            self._check_local(host, address, port)
        return addresses

    # The model's provider.

    async def _call_provider(self, client: _ProxyClient, request: h11.Request) -> None:
        import httpx

        from linx.adapters.system.http import client_for, root_cause

        provider, target = self._provider, request.target.decode("ascii")
        if provider is None or not _is_under(target, urlsplit(provider.base_url).path):
            raise _ErrorReply(404, "This is linx's proxy, and it serves nothing at this path.")
        base, key, placeholder = urlsplit(provider.base_url), provider.api_key, self._placeholder
        # Only where a key belongs: a server may quote any other part of the request in its error.
        target = re.sub(rf"(?<=[?&]key=){placeholder}", lambda _: key, target)
        headers = [
            (
                name,
                value.replace(placeholder.encode(), key.encode())
                if name in _KEY_HEADERS
                else value,
            )
            for name, value in request.headers
            if name not in _HOP_BY_HOP and name != b"accept-encoding"
        ]
        has_body = any(name in _FRAMING for name, _ in headers)
        if not has_body:
            await client.next_event()
        timeout = httpx.Timeout(None, connect=_CONNECT_SECONDS)
        http = self._provider_client = self._provider_client or client_for(
            provider.base_url, timeout=timeout
        )
        secrets = Secrets()
        secrets.add(key)
        try:
            async with http.stream(
                request.method.decode(),
                f"{base.scheme}://{base.netloc}{target}",
                headers=headers,
                content=client.body() if has_body else None,
            ) as response:
                await _send_masked(client, response, secrets, request.method != b"HEAD")
        except httpx.HTTPError as error:
            # Once the reply has begun, the agent learns of this as it would directly: by the cut.
            if client.http.our_state is h11.SEND_RESPONSE:
                cause = secrets.mask(root_cause(error))
                raise _ErrorReply(502, f"Cannot reach {base.hostname}: {cause}.") from error

    async def _close_provider(self) -> None:
        client, self._provider_client = self._provider_client, None
        if client is not None:
            await client.aclose()


async def _send_masked(
    client: _ProxyClient, response: "httpx.Response", secrets: Secrets, has_body: bool
) -> None:
    """Stream a provider's reply to the client, without the key that an error may quote."""
    headers = [
        (name, secrets.mask(value.decode("latin-1")).encode("latin-1"))
        for name, value in response.headers.raw
        if name.lower() not in _HOP_BY_HOP | _FRAMING
    ]
    await client.send(h11.Response(status_code=response.status_code, headers=headers))
    mask = StreamMask(secrets)
    async for data in response.aiter_bytes():
        if text := mask.feed(data.decode("latin-1")):
            await client.send(h11.Data(data=text.encode("latin-1")))
    if has_body and (text := mask.finish()):
        await client.send(h11.Data(data=text.encode("latin-1")))
    await client.send(h11.EndOfMessage())


def _is_under(target: str, base_path: str) -> bool:
    """Return whether a request is for the provider's API. Agents choose the version themselves."""
    path = unquote(target.partition("?")[0])
    prefix = re.sub(r"/v1(beta)?$", "/v1", base_path.rstrip("/"))
    return path.startswith(prefix) and ".." not in path.split("/")


def _authority(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Parse an address in any form that a resolver takes, such as `127.1`, or raise ValueError."""
    with contextlib.suppress(OSError):
        return ipaddress.ip_address(socket.inet_aton(text))
    address = ipaddress.ip_address(text.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def _is_local(host: str) -> bool:
    """Return whether this is `localhost`, or an address that leads to this machine or its cloud."""
    try:
        address = _address(host)
    except ValueError:
        return host == "localhost"
    special = address.is_loopback or address.is_link_local or address.is_unspecified
    return special or str(address) in _METADATA


async def _dial(addresses: Sequence[str], port: int) -> socket.socket:
    """Connect to the first of these addresses that answers."""
    from aiohappyeyeballs import start_connection

    places = [
        (
            socket.AF_INET6 if ":" in each else socket.AF_INET,
            socket.SOCK_STREAM,
            0,
            "",
            (each, port),
        )
        for each in addresses
    ]
    server = await start_connection(places, happy_eyeballs_delay=0.25)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server


async def _through_socks(proxy_url: str, host: str, port: int) -> socket.socket:
    from python_socks import ProxyError
    from python_socks.async_.asyncio import Proxy

    try:
        proxy = Proxy.from_url(proxy_url.replace("socks5h:", "socks5:", 1), rdns=True)
        return await proxy.connect(host, port)
    except ProxyError as error:
        raise OSError(str(error)) from error


async def _to_http_proxy(
    proxy: SplitResult, stack: contextlib.AsyncExitStack
) -> tuple[socket.socket, list[tuple[bytes, bytes]]]:
    """Connect to the user's HTTP proxy. Return a plain socket to it, and the headers it needs."""
    headers = []
    if proxy.username:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}".encode()
        headers.append((b"proxy-authorization", b"Basic " + base64.b64encode(login)))
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(proxy.hostname, proxy.port, type=socket.SOCK_STREAM)
    server = await _dial([str(entry[4][0]) for entry in found], proxy.port or 80)
    if proxy.scheme == "http":
        return server, headers
    # asyncio has TLS only for streams, so a pair of sockets stands in front of one.
    secure = await asyncio.open_connection(
        sock=server, ssl=tls_context(), server_hostname=proxy.hostname
    )
    stack.callback(secure[1].close)
    near, far = socket.socketpair()
    near.setblocking(False)
    plain = await asyncio.open_connection(sock=far)
    stack.callback(plain[1].close)

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(_BLOCK):
                writer.write(data)
                await writer.drain()

    relays = [relay(secure[0], plain[1]), relay(plain[0], secure[1])]
    stack.push_async_callback(end, [asyncio.create_task(each) for each in relays])
    return near, headers


async def _open_tunnel(proxy: socket.socket, name: str, headers: list[tuple[bytes, bytes]]) -> None:
    loop, http = asyncio.get_running_loop(), h11.Connection(h11.CLIENT)
    head = h11.Request(method="CONNECT", target=name, headers=[(b"host", name.encode()), *headers])
    await loop.sock_sendall(proxy, http.send(head) + http.send(h11.EndOfMessage()))
    while not isinstance(event := http.next_event(), h11.Response):
        if event is h11.NEED_DATA:
            # A byte at a time, as what follows the head belongs to the client.
            http.receive_data(await loop.sock_recv(proxy, 1))
    if event.status_code // 100 != 2:
        raise OSError(f"it answered {event.status_code}")


async def _join(one: socket.socket, other: socket.socket) -> None:
    """Pass bytes both ways until both sides have finished, or one fails."""
    directions = [asyncio.create_task(_copy(*pair)) for pair in ((one, other), (other, one))]
    try:
        await asyncio.gather(*directions)
    finally:
        await end(directions)


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    loop, buffer = asyncio.get_running_loop(), memoryview(bytearray(16 * 1024))
    while size := await loop.sock_recv_into(source, buffer):
        await loop.sock_sendall(sink, buffer[:size])
        if size == len(buffer) < _BLOCK:
            # Only a download gets the large buffer.
            buffer = memoryview(bytearray(size * 4))
        # Neither call above waits while both sides keep up, and the rest of linx must get a turn.
        await asyncio.sleep(0)
    sink.shutdown(socket.SHUT_WR)
