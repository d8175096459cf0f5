"""Serves the caller's functions to a backend, as an MCP server on loopback."""

import asyncio
import contextlib
import hmac
from collections.abc import Sequence

import h11

from linx import __version__
from linx._util import tasks
from linx._util.ids import short_id
from linx.domain.config import McpServer
from linx.domain.errors import LinxError
from linx.domain.masking import Secrets
from linx.domain.mcp import FUNCTIONS_SERVER
from linx.ports.agent import AgentHost, ExtraTool
from linx.protocols import mcp
from linx.protocols.jsonrpc import (
    METHOD_NOT_FOUND,
    BrokenMessage,
    Json,
    as_object,
    at,
    line_of,
    parse,
)

CALL_SIZE_LIMIT = 16 * 2**20
# A call may wait for a person.
_DAY = 86_400


class FunctionServer:
    """Streamable HTTP at its plainest: one POST on each connection, answered with JSON.

    Only who has the token is served. Each call takes the approval path here, so that holds for
    any agent, whether it asks or not.
    """

    def __init__(self, tools: Sequence[ExtraTool], host: AgentHost, secrets: Secrets) -> None:
        self._tools, self._host = {tool.name: tool for tool in tools}, host
        token = short_id(32)
        secrets.add(token, withhold=False)
        self._authorization = f"Bearer {token}"
        self._listener: asyncio.Server | None = None
        self._serving: set[asyncio.Task[None]] = set()
        self._calls: dict[str, asyncio.Task[Json]] = {}

    async def open(self) -> McpServer:
        """Start listening unless it does, and return how a backend reaches it."""
        self._listener = self._listener or await asyncio.start_server(self._accept, "127.0.0.1", 0)
        port = self._listener.sockets[0].getsockname()[1]
        headers = {"Authorization": self._authorization}
        return McpServer(url=f"http://127.0.0.1:{port}/mcp", headers=headers, timeout=_DAY)

    async def close(self) -> None:
        if self._listener is not None:
            self._listener.close()
        await tasks.cancel_and_wait(self._serving)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = h11.Connection(h11.SERVER)
        # The agent hung up, or does not speak HTTP. Either way nobody waits for an answer.
        with contextlib.suppress(OSError, h11.ProtocolError):
            status, message = await self._read(connection, reader)
            text = await self._answer(message, reader) if status == 200 else ""
            status = 202 if status == 200 and not text else status
            headers = [
                ("Content-Type", "application/json"),
                ("Content-Length", str(len(text))),
                ("Connection", "close"),
            ]
            head = connection.send(h11.Response(status_code=status, headers=headers))
            writer.write(head + text.encode())
            await writer.drain()

    async def _read(
        self, connection: h11.Connection, reader: asyncio.StreamReader
    ) -> tuple[int, Json]:
        """Return 200 and a request's message, or the status that refuses it."""
        body = bytearray()
        while len(body) <= CALL_SIZE_LIMIT:
            event = connection.next_event()
            if event is h11.NEED_DATA:
                connection.receive_data(await reader.read(2**16))
            elif isinstance(event, h11.Request):
                given = dict(event.headers).get(b"authorization", b"")
                if not hmac.compare_digest(given, self._authorization.encode()):
                    return 403, {}
                if event.method != b"POST":
                    return 405, {}
            elif isinstance(event, h11.Data):
                body += event.data
            else:
                with contextlib.suppress(BrokenMessage):
                    if message := parse(body.decode(errors="replace").strip()):
                        return 200, message
                return 400, {}
        return 413, {}

    async def _answer(self, message: Json, reader: asyncio.StreamReader) -> str:
        """Return the reply to a message, or "" if it takes none."""
        method, params = message.get("method"), as_object(message.get("params"))
        if method == mcp.CANCELLED and (call := self._calls.get(str(params.get("requestId")))):
            call.cancel()
        if "id" not in message or method is None:
            return ""
        if method == "tools/call":
            result = await self._until_abandoned(str(message["id"]), params, reader)
        elif method == "tools/list":
            result = {
                "tools": [
                    {"name": name, "description": tool.description, "inputSchema": tool.parameters}
                    for name, tool in self._tools.items()
                ]
            }
        elif method == "initialize":
            wanted = params.get("protocolVersion")
            result = {
                "protocolVersion": wanted if wanted in mcp.VERSIONS else mcp.VERSION,
                "capabilities": {"tools": {}},
                "serverInfo": {"name": FUNCTIONS_SERVER, "version": __version__},
            }
        elif method == "ping":
            result = {}
        else:
            error = {"code": METHOD_NOT_FOUND, "message": f"Method not found: {method}"}
            return line_of(id=message["id"], error=error)
        return line_of(id=message["id"], result=result)

    async def _until_abandoned(self, id: str, params: Json, reader: asyncio.StreamReader) -> Json:
        """Run a call, and stop it if the agent cancels it or hangs up."""
        call = self._calls[id] = asyncio.create_task(self._call(params))
        hung_up = asyncio.create_task(reader.read(1))
        try:
            await asyncio.wait([call, hung_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._calls.pop(id, None)
            await tasks.cancel_and_wait([call, hung_up])
        return mcp.text_result("Cancelled.", failed=True) if call.cancelled() else call.result()

    async def _call(self, params: Json) -> Json:
        host, arguments = self._host, as_object(params.get("arguments"))
        if (tool := self._tools.get(str(at(params, "name")))) is None:
            return mcp.text_result("There is no such tool.", failed=True)
        request = tool.request(arguments)
        try:
            if tool.must_ask(host, request):
                decision = await host.approve(request)
                if not decision.allows:
                    why = decision.reason or "The user said no."
                    return mcp.text_result(f"Refused, and not done. {why}", failed=True)
            return mcp.text_result(str(await tool.run(arguments)))
        except LinxError as error:
            return mcp.text_result(str(error), failed=True)
