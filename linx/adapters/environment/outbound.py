"""Connects to a host on a sandbox's behalf: directly, or through the user's own proxy."""

import asyncio
import base64
import contextlib
import ipaddress
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from linx._util.tasks import cancel_and_wait
from linx.adapters.environment.inbound import ErrorReply
from linx.adapters.system.network import BadNetworkSettings, proxy_for, tls_context

CONNECT_SECONDS = 30
_BLOCK = 2**20
# Besides link-local addresses, clouds serve a machine's credentials at these.
_METADATA = {"fd00:ec2::254", "100.100.100.200"}


@contextlib.asynccontextmanager
async def connect(
    scheme: str, host: str, port: int, check: Callable[[str], None]
) -> AsyncIterator[tuple[socket.socket, list[tuple[bytes, bytes]] | None]]:
    """Connect to a host. A name is resolved once, and `check` may refuse each of its addresses.

    With headers beside it, the socket is the user's proxy's, which takes the plain request itself.
    """
    name, headers = authority(host, port), None
    proxy = None if is_local(host) else proxy_for(f"{scheme}://{name}")
    async with contextlib.AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if proxy is None:
                    addresses = await _resolve(host, port)
                    for address in addresses:
                        check(address)
                    server = await dial(addresses, port)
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
            raise ErrorReply(502, f"Cannot reach {name}{way}: {cause}.") from error
        yield server, headers


async def _resolve(host: str | None, port: int | None) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def authority(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def parse_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Parse an address in any form that a resolver takes, such as `127.1`, or raise ValueError."""
    with contextlib.suppress(OSError):
        return ipaddress.ip_address(socket.inet_aton(text))
    address = ipaddress.ip_address(text.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def is_local(host: str) -> bool:
    """Return whether this is `localhost`, or an address that leads to this machine or its cloud."""
    try:
        address = parse_address(host)
    except ValueError:
        return host == "localhost"
    special = address.is_loopback or address.is_link_local or address.is_unspecified
    return special or str(address) in _METADATA


async def dial(addresses: Sequence[str], port: int) -> socket.socket:
    """Connect to the first of these addresses that answers."""
    from aiohappyeyeballs import start_connection

    families = {each: socket.AF_INET6 if ":" in each else socket.AF_INET for each in addresses}
    places = [(families[each], socket.SOCK_STREAM, 0, "", (each, port)) for each in addresses]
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
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login)))
    server = await dial(await _resolve(proxy.hostname, proxy.port), proxy.port or 80)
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
    stack.push_async_callback(cancel_and_wait, [asyncio.create_task(each) for each in relays])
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


async def join(one: socket.socket, other: socket.socket) -> None:
    """Pass bytes both ways until both sides have finished, or one fails."""
    directions = [asyncio.create_task(copy(*pair)) for pair in ((one, other), (other, one))]
    try:
        await asyncio.gather(*directions)
    finally:
        await cancel_and_wait(directions)


async def copy(source: socket.socket, sink: socket.socket) -> None:
    loop, buffer = asyncio.get_running_loop(), memoryview(bytearray(16 * 1024))
    while size := await loop.sock_recv_into(source, buffer):
        await loop.sock_sendall(sink, buffer[:size])
        if size == len(buffer) < _BLOCK:
            # Only a download gets the large buffer.
            buffer = memoryview(bytearray(size * 4))
        # Neither call above waits while both sides keep up, and the rest of linx must get a turn.
        await asyncio.sleep(0)
    sink.shutdown(socket.SHUT_WR)
