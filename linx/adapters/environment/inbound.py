"""A confined program's connection to the proxy, read and written as HTTP/1.1."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Coroutine

import h11

from linx._util.tasks import cancel_and_wait, readable

HEAD_LIMIT = 64 * 1024
HOP_BY_HOP = {
    *(b"connection", b"host", b"keep-alive", b"te", b"upgrade", b"expect"),
    *(b"proxy-authorization", b"proxy-connection"),
}
_DRAIN_SECONDS = 2


class ErrorReply(Exception):
    """The request is answered with this status and sentence, and goes nowhere."""

    def __init__(self, status: int, sentence: str) -> None:
        super().__init__(sentence)
        self.status = status


class ProxyClient:
    """One connection. `http` has its state."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket, self._loop = connection, asyncio.get_running_loop()
        self.http = h11.Connection(h11.SERVER, max_incomplete_event_size=HEAD_LIMIT - 1)
        self._request_read = asyncio.Event()

    async def next_event(self) -> object:
        room = HEAD_LIMIT
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if self.http.they_are_waiting_for_100_continue:
                await self.send(h11.InformationalResponse(status_code=100, headers=[]))
            # h11 takes a head of any size that it gets whole, so it gets no more than the limit.
            data = await self._loop.sock_recv(self.socket, max(room, 1))
            room -= len(data)
            self.http.receive_data(data)
        if isinstance(event, h11.EndOfMessage):
            self._request_read.set()
        return event

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.next_event(), h11.Data):
            yield bytes(event.data)

    async def send(self, *events: h11.Event) -> None:
        data = b"".join(self.http.send(event) or b"" for event in events)
        await self._loop.sock_sendall(self.socket, data)

    async def while_connected(self, answering: Coroutine[object, object, None]) -> None:
        """Answer a request, but stop when the client hangs up, even if the server is silent."""
        self._request_read.clear()
        tasks = [asyncio.create_task(answering), asyncio.create_task(self._hang_up())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel_and_wait(tasks)
        for task in done:
            task.result()

    async def _hang_up(self) -> None:
        await self._request_read.wait()
        await readable(self.socket.fileno())
        with contextlib.suppress(OSError):
            # Only a look, as it may be the next request.
            if self.socket.recv(1, socket.MSG_PEEK):
                await asyncio.Event().wait()

    async def refuse(self, status: int, sentence: str) -> None:
        # Most clients show only the status line of a refused tunnel.
        reason = " ".join(sentence.split()).encode("ascii", "replace")
        body = f"{sentence}\n".encode(errors="replace")
        head = b"HTTP/1.1 %d %s\r\nContent-Length: %d\r\n" % (status, reason, len(body))
        head += b"Content-Type: text/plain\r\nConnection: close\r\n\r\n"
        await self._loop.sock_sendall(self.socket, head + body)
        self.socket.shutdown(socket.SHUT_WR)
        # To close on a body that is still coming would reset the connection, and lose the reply.
        async with asyncio.timeout(_DRAIN_SECONDS):
            while await self._loop.sock_recv(self.socket, HEAD_LIMIT):
                await asyncio.sleep(0)


def end_to_end_headers(request: h11.Request) -> list[tuple[bytes, bytes]]:
    """Return the headers to pass on. A second length could hide another request in the body."""
    is_chunked = any(name == b"transfer-encoding" for name, _ in request.headers)
    dropped = HOP_BY_HOP | {b"content-length"} if is_chunked else HOP_BY_HOP
    return [(name, value) for name, value in request.headers if name not in dropped]
