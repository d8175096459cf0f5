"""The one way out of a sandbox: an HTTP proxy that decides each host, and forwarded ports.

It serves `CONNECT` and plain requests for an absolute URL, and never looks inside TLS. A request
with only a path is for the model's provider, and goes to the gateway.
"""

import asyncio
import contextlib
import functools
import math
import re
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from urllib.parse import SplitResult, urlsplit

import h11

from linx._util.tasks import cancel_and_wait
from linx.adapters.environment.gateway import ProviderGateway
from linx.adapters.environment.inbound import ErrorReply, ProxyClient, end_to_end_headers
from linx.adapters.environment.outbound import (
    authority,
    connect,
    copy,
    dial,
    is_local,
    join,
    parse_address,
)
from linx.domain.approval import Request
from linx.domain.errors import LinxError
from linx.domain.events import NoteLevel, SessionNote
from linx.domain.sandbox import Access, blocked_message
from linx.domain.tools import ToolKind
from linx.ports.environment import HostApprover

# The different hosts that one Session or check may have a person asked, or told, about.
MAX_ASKED_HOSTS = 100
# Tools retry at once. After this long, a new try is a new question.
_REFUSAL_SECONDS = 30
_HOST = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*|[0-9a-f]*:[0-9a-f:.]{1,44}")


class SandboxProxy:
    """Serves the connections of one sandbox.

    `access` gives what is listed now. `is_registry` is asked only about a host that is not.
    """

    def __init__(
        self,
        access: Callable[[], Access],
        is_registry: Callable[[str, int], Awaitable[bool]],
        approver: HostApprover,
    ) -> None:
        self._access, self._is_registry, self._approver = access, is_registry, approver
        self.gateway = ProviderGateway()
        self.is_ignored_host: Callable[[str], bool] = lambda host: False
        # How many connections were refused with each sentence.
        self.refusals: Counter[str] = Counter()
        self._questions: dict[str, asyncio.Task[bool]] = {}
        self._refused_at: dict[str, float] = {}

    async def close(self) -> None:
        await cancel_and_wait(list(self._questions.values()))
        await self.gateway.close()

    async def serve(self, connection: socket.socket, port: int | None) -> None:
        """Serve a connection to a forwarded port, or with None to the proxy itself."""
        # Either side may hang up at any moment, and the other then sees its connection close.
        with contextlib.suppress(OSError, h11.ProtocolError):
            if port is not None:
                with await dial(["127.0.0.1", "::1"], port) as server:
                    return await join(connection, server)
            client = ProxyClient(connection)
            try:
                await self._serve_requests(client)
            except ErrorReply as refusal:
                await client.refuse(refusal.status, str(refusal))
            except (h11.RemoteProtocolError, ValueError) as error:
                await client.refuse(400, f"linx's proxy cannot read this request: {error}")
            except LinxError as error:
                await client.refuse(502, str(error))

    async def _serve_requests(self, client: ProxyClient) -> None:
        while isinstance(request := await client.next_event(), h11.Request):
            target = request.target.decode("ascii")
            if request.method == b"CONNECT":
                return await self._tunnel(client, urlsplit(f"https://{target}"))
            if not target.startswith("/"):
                return await client.while_connected(
                    self._forward(client, request, urlsplit(target))
                )
            await client.while_connected(self.gateway.answer(client, request))
            if client.http.our_state is not h11.DONE or client.http.their_state is not h11.DONE:
                break
            client.http.start_next_cycle()
        return None

    # Passing bytes on.

    async def _tunnel(self, client: ProxyClient, url: SplitResult) -> None:
        host, port = await self._permitted(url)
        check = functools.partial(self._check_resolved, host, port)
        async with connect("https", host, port, check) as (server, _):
            loop = asyncio.get_running_loop()
            await loop.sock_sendall(client.socket, b"HTTP/1.1 200 Connected\r\n\r\n")
            await loop.sock_sendall(server, client.http.trailing_data[0])
            await join(client.socket, server)

    async def _forward(self, client: ProxyClient, request: h11.Request, url: SplitResult) -> None:
        """Pass on one plain request. The connection then ends, so that each request is decided."""
        if url.scheme != "http":
            raise ValueError("only http:// is passed on; use CONNECT for anything else")
        host, port = await self._permitted(url)
        name = authority(host, None if port == 80 else port)
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        headers = [(b"host", name.encode()), (b"connection", b"close")]
        headers += end_to_end_headers(request)
        check = functools.partial(self._check_resolved, host, port)
        async with connect("http", host, port, check) as (server, for_proxy):
            if for_proxy is not None:
                target, headers = f"http://{name}{target}", headers + for_proxy
            loop, http = asyncio.get_running_loop(), h11.Connection(h11.CLIENT)
            head = h11.Request(method=request.method, target=target, headers=headers)
            # A server may answer, as with 413, and hang up before it has the whole body.
            with contextlib.suppress(ConnectionError):
                await loop.sock_sendall(server, http.send(head))
                async for data in client.body():
                    await loop.sock_sendall(server, http.send(h11.Data(data=data)))
                await loop.sock_sendall(server, http.send(h11.EndOfMessage()))
            await copy(server, client.socket)

    # Deciding.

    async def _permitted(self, url: SplitResult) -> tuple[str, int]:
        """Return the URL's host and port, once a list, a rule, a grant or a person allows them."""
        host = (url.hostname or "").removesuffix(".")
        usual = 443 if url.scheme == "https" else 80
        port = url.port or usual
        if not _HOST.fullmatch(host):
            raise ValueError("it names no host")
        # An address has many spellings, and a rule or a person is to see the usual one.
        with contextlib.suppress(ValueError):
            host = str(parse_address(host))
        name = authority(host, None if port == usual else port)
        request = Request(
            kind=ToolKind.FETCH, title=f"Connect to {name}", url=f"{url.scheme}://{name}"
        )
        if self._approver.forbids(request):
            raise self._refusal(f"The sandbox blocks {name}, as a deny rule covers it.")
        if is_local(host):
            self._check_local(host, host, port)
        elif not (self._access().lists_host(host, port) or await self._is_registry(host, port)):
            sentence = blocked_message(name, "hosts", f'"{name}"')
            if self.is_ignored_host(host):
                raise ErrorReply(403, sentence)
            if not await self._is_approved(name, request):
                raise self._refusal(sentence)
        return host, port

    async def _is_approved(self, name: str, request: Request) -> bool:
        """Return whether a host is approved, asking once for all connections to it.

        The question stays open if the client gives up.
        """
        if name in self._questions:
            if time.monotonic() - self._refused_at.get(name, math.inf) > _REFUSAL_SECONDS:
                del self._questions[name], self._refused_at[name]
        elif len(self._questions) >= MAX_ASKED_HOSTS:
            return False
        if name not in self._questions:
            self._questions[name] = asyncio.create_task(self._ask(name, request))
        return await asyncio.shield(self._questions[name])

    async def _ask(self, name: str, request: Request) -> bool:
        allows = False
        try:
            allows = (await self._approver.approve(request)).allows
        finally:
            if not allows:
                self._refused_at[name] = time.monotonic()
        return allows

    def _check_resolved(self, host: str, port: int, address: str) -> None:
        if is_local(address) and not is_local(host):
            self._check_local(host, address, port)

    def _check_local(self, host: str, address: str, port: int) -> None:
        """Refuse an address of this machine or of its cloud, unless that very one is listed."""
        access, name = self._access(), authority(host, port)
        is_loopback = address == "localhost" or parse_address(address).is_loopback
        if (is_loopback and port in access.ports) or access.lists_host(address, port, exactly=True):
            return
        if is_loopback:
            raise self._refusal(
                blocked_message(f"{name}, which is this machine", "ports", str(port))
            )
        listed = f'"{authority(address, port)}"'
        raise self._refusal(blocked_message(f"{name}, which is a local address", "hosts", listed))

    def _refusal(self, sentence: str) -> ErrorReply:
        if sentence in self.refusals:
            self.refusals[sentence] += 1
        elif len(self.refusals) < MAX_ASKED_HOSTS:
            self.refusals[sentence] = 1
            self._approver.emit(SessionNote(sentence, NoteLevel.WARNING))
        return ErrorReply(403, sentence)
