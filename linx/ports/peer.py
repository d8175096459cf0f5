"""One end of a JSON-RPC connection. Either end may ask, answer and notify.

This is no interface, but the code that turns any `Transport` into calls. The ACP and MCP
clients and `linx acp` need it, and this is the one layer that all may import and that has asyncio.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from linx.domain.errors import LinxError
from linx.ports.acp import Disconnected, Transport
from linx.protocols import jsonrpc as wire
from linx.protocols.jsonrpc import Json, as_object, as_text

SKIPPED_LINES_LIMIT = 1000

# Gets `sent`, `received` or `skipped`, the line, and the message on it.
Trace = Callable[[str, str, Json], None]


class RpcError(LinxError):
    """An error reply. A handler raises one to give it."""

    def __init__(self, code: object, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code, self.data = code, data


class Peer:
    """Sends requests and notifications on a Transport, and dispatches those that arrive.

    Handlers are called in the order of arrival, and requests are then answered side by side.

    An unknown request is refused and an unknown notification ignored. Lines that are no messages
    are skipped, up to SKIPPED_LINES_LIMIT in a row. `cancel_method` is the protocol's notification
    that withdraws a request. `condense` may make fewer lines of those that arrive together.
    """

    def __init__(
        self,
        transport: Transport,
        *,
        requests: Mapping[str, Callable[[Json], Awaitable[object]]],
        notifications: Mapping[str, Callable[[Json], None]],
        trace: Trace = lambda *_: None,
        cancel_method: str = "$/cancel_request",
        condense: Callable[[Sequence[str]], Iterable[str]] = iter,
    ) -> None:
        self._condense = condense
        self._transport, self._trace, self._cancel_method = transport, trace, cancel_method
        self._requests, self._notifications = requests, notifications
        self._numbers = itertools.count(1)
        self._pending: dict[object, asyncio.Future[Any]] = {}
        self._answering: dict[asyncio.Future[object], object] = {}
        self._skipped_lines = 0
        self._closing = False
        self._failure: Exception | None = None
        self._reading = asyncio.create_task(self._read())

    @property
    def connected(self) -> bool:
        return self._failure is None

    @property
    def failure(self) -> Exception | None:
        """What ended the connection, once something has."""
        return self._failure

    def request(self, method: str, params: Json) -> "asyncio.Future[Any]":
        """Send a request now, and return a future of its result.

        The future raises RpcError or Disconnected.
        """
        number, reply = next(self._numbers), asyncio.get_running_loop().create_future()
        if self._failure is not None:
            reply.set_exception(self._failure)
            return reply
        self._send(id=number, method=method, params=params)
        self._pending[number] = reply
        reply.add_done_callback(lambda _: self._pending.pop(number))
        return reply

    async def call(self, method: str, params: Json) -> Any:
        """Return a request's result. Cancelling this withdraws the request at the other end."""
        reply = self.request(method, params)
        number = next(reversed(self._pending), None)
        try:
            return await reply
        except asyncio.CancelledError:
            if reply.cancelled() and self.connected:
                self.notify(self._cancel_method, {"requestId": number})
            raise

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    async def cancel_answers(self) -> None:
        """Cancel the handlers that are at work, and wait until each has given its reply."""
        # A task that is cancelled before its first step would have no say in that reply.
        await asyncio.sleep(0)
        if working := list(self._answering):
            for task in working:
                task.cancel()
            await asyncio.wait(working)

    async def wait_closed(self) -> None:
        await asyncio.wait([self._reading])

    async def close(self) -> None:
        """End the connection. Notifications are still handled until the other end has gone."""
        self._closing = self._closing or self.connected
        self.fail(Disconnected("was closed"))
        try:
            await self.cancel_answers()
        finally:
            await self._transport.close()
            self._reading.cancel()

    async def _read(self) -> None:
        try:
            while True:
                for line in self._condense(await self._transport.receive()):
                    if self._failure is None or self._closing:
                        self._on_line(line)
        except wire.BrokenMessage as error:
            self.fail(Disconnected(str(error)))
        except Exception as error:
            self.fail(error)

    def _on_line(self, line: str) -> None:
        message = wire.parse(line)
        if message is None:
            self._skip(line)
            return
        self._skipped_lines = 0
        self._trace("received", line, message)
        method, params = message.get("method"), as_object(message.get("params"))
        if type(method) is not str:
            self._on_response(message)
        elif "id" in message:
            if not self._closing:
                self._answer(message["id"], method, params)
        elif handler := self._notifications.get(method):
            handler(params)
        elif method == self._cancel_method:
            for task, number in self._answering.items():
                if number == params.get("requestId"):
                    asyncio.get_running_loop().call_soon(task.cancel)

    def _skip(self, line: str) -> None:
        if line.strip():
            self._trace("skipped", line, {})
            self._skipped_lines += 1
            if self._skipped_lines >= SKIPPED_LINES_LIMIT:
                raise Disconnected(
                    f"wrote {SKIPPED_LINES_LIMIT} lines in a row that are not JSON-RPC"
                )

    def _on_response(self, message: Json) -> None:
        reply, error = self._pending.get(message["id"]), message.get("error")
        if reply is None or reply.done():
            return
        if error is None:
            reply.set_result(message.get("result"))
        else:
            text = as_text(wire.at(error, "message")) or str(error)
            reply.set_exception(RpcError(wire.at(error, "code"), text, wire.at(error, "data")))

    def _answer(self, number: object, method: str, params: Json) -> None:
        try:
            if method not in self._requests:
                raise RpcError(wire.METHOD_NOT_FOUND, f"Method not found: {method}")
            task = asyncio.ensure_future(self._requests[method](params))
        except RpcError as error:
            self._send_error(number, error)
        else:
            self._answering[task] = number
            task.add_done_callback(self._reply)

    def _reply(self, task: asyncio.Future[object]) -> None:
        number = self._answering.pop(task)
        try:
            self._send(id=number, result=task.result())
        except asyncio.CancelledError:
            self._send_error(number, RpcError(wire.REQUEST_CANCELLED, "Request cancelled"))
        except RpcError as error:
            self._send_error(number, error)
        except Exception as error:
            self._send_error(number, RpcError(wire.INTERNAL_ERROR, str(error) or repr(error)))

    def _send_error(self, number: object, error: RpcError) -> None:
        data = {} if error.data is None else {"data": error.data}
        self._send(id=number, error={"code": error.code, "message": str(error), **data})

    def _send(self, **message: object) -> None:
        line = wire.line_of(**message)
        self._transport.send(line)
        self._trace("sent", line, message)

    def fail(self, error: Exception) -> None:
        """Have every request, open or yet to come, raise the error, unless one came before."""
        self._failure = self._failure or error
        for reply in self._pending.values():
            if not reply.done():
                reply.set_exception(self._failure)
