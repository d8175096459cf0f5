"""The connection to one MCP server: its start, its tools, their calls and its failure."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable
from pathlib import PurePath

from linx import __version__
from linx._util import tasks
from linx._util.text import HeadAndTail, title_of
from linx.domain.config import McpServer
from linx.domain.errors import BadInput, LinxError
from linx.domain.events import NoteLevel, SessionNote
from linx.domain.masking import Secrets
from linx.domain.mcp import McpState, McpStatus, ToolResult
from linx.ports.acp import MESSAGE_LIMIT, Disconnected, Transport
from linx.ports.agent import AgentHost
from linx.ports.peer import Peer, RpcError
from linx.protocols import mcp
from linx.protocols.acp.session import form_fields, form_reply
from linx.protocols.jsonrpc import Json, as_object, as_text, at, objects

RESULT_LIMIT = 50_000
LISTED_TOOLS_LIMIT = 1000
# Messages, other lines and kilobytes on stderr that a server may send within _FLOOD_SECONDS.
FLOOD_LIMIT = 10_000
_FLOOD_SECONDS = 5
_PROGRESS_SECONDS = _RELIST_SECONDS = 0.1
_STDERR_TAIL = 1000
_FLOODED = "sent a flood of output, and was stopped"

# Opens the way to a server. Its argument takes what the server writes to stderr.
Connect = Callable[[Callable[[str], None]], Awaitable[Transport]]


class SessionExpired(Disconnected):
    """An HTTP server has forgotten the session. It did nothing with the `refused` method."""

    def __init__(self, refused: object) -> None:
        super().__init__("has forgotten its session")
        self.refused = refused


class McpClient:
    """Runs one server's connection in the background, from its creation until `close`."""

    def __init__(
        self, name: str, server: McpServer, connect: Connect, host: AgentHost, secrets: Secrets
    ) -> None:
        self.name, self.server = name, server
        self._connect, self._host, self._secrets = connect, host, secrets
        self.tools: dict[str, mcp.ListedTool] = {}
        self._state, self._problem, self._stderr = McpState.STARTING, "", ""
        self._peer: Peer | None = None
        # Set while the list of tools is not about to change. A turn waits until the deadline.
        self._tools_ready, self._deadline = asyncio.Event(), time.monotonic() + server.startup_wait
        self._wake = asyncio.Event()
        self._flood = _FloodMeter()
        self._progress_tokens = itertools.count(1)
        self._calls: dict[int, _RunningCall] = {}
        self._questions = 0
        self._warnings: set[str] = set()
        self._running = asyncio.create_task(self._run())

    @property
    def status(self) -> McpStatus:
        tools = tuple(self.tools)
        return McpStatus(name=self.name, state=self._state, tools=tools, problem=self._problem)

    async def wait_until_ready(self) -> None:
        """Wait for a start or a new list of tools, but no longer than `startup_wait` in all."""
        if self._tools_ready.is_set():
            return
        if (left := self._deadline - time.monotonic()) > 0:
            waiting = f"Waiting for the MCP server {self.name}…"
            self._host.emit(SessionNote(waiting, NoteLevel.PROGRESS))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._tools_ready.wait(), left)
        if self._state is McpState.STARTING:
            self._warn(
                f"has not started within {self.server.startup_wait:g} s. Its tools are left out "
                "until it has. To wait longer, raise its `startup_wait` in config.toml."
            )

    async def call(self, tool: str, arguments: Json) -> ToolResult:
        """Call a tool. Raise BadInput, in words for the model, if that fails."""
        try:
            try:
                result = await self._call(tool, arguments)
            except SessionExpired as expiry:
                # If another message met that, the call had been taken and may have acted.
                if expiry.refused != "tools/call":
                    raise
                self._mark_tools_stale()
                await self.wait_until_ready()
                result = await self._call(tool, arguments)
        except TimeoutError:
            said = f"did not answer a call of {tool} within {self.server.timeout:g} s"
            self._warn(f"{said}. To wait longer, raise its `timeout` in config.toml.")
            raise BadInput(f"The server {said}, so it was cancelled. It may have acted.") from None
        except RpcError as error:
            raise BadInput(self._cut(f"The server refused the call: {error}")) from error
        except LinxError as error:
            # So that the next step waits until the failure is reported, and the tools are gone.
            self._mark_tools_stale()
            raise BadInput(
                self._cut(f"The server {error}. The call may not have been done.")
            ) from error
        read = mcp.read_result(result)
        if result.get("isError"):
            raise BadInput(self._cut(read.text) or "The tool failed, and did not say why.")
        return ToolResult(self._cut(read.text), read.images)

    async def close(self) -> None:
        await tasks.cancel_and_wait([self._running])
        self._state, self.tools = McpState.STOPPED, {}
        self._tools_ready.set()

    # The connection's life.

    async def _run(self) -> None:
        while self._state is not McpState.FAILED:
            try:
                await self._serve()
            except TimeoutError:
                self._fail(f"did not answer within {self.server.timeout:g} s")
            except RpcError as error:
                self._fail(f"answered with an error: {error}")
            except LinxError as error:
                if isinstance(error, SessionExpired) and self._state is McpState.READY:
                    self._mark_tools_stale()
                    self._state = McpState.STARTING
                else:
                    self._fail(str(error))
            except Exception as error:
                self._fail(f"met an unexpected failure: {error!r}")
            finally:
                if self._peer is not None:
                    await self._peer.close()

    async def _serve(self) -> None:
        """Connect, and keep the list of tools fresh. It ends only by raising the cause."""
        async with tasks.awake_timeout(self.server.timeout):
            peer = self._peer = self._new_peer(await self._connect(self._on_stderr))
            greeting = await peer.request("initialize", mcp.initialize_params(__version__))
        if (version := at(greeting, "protocolVersion")) not in mcp.VERSIONS:
            raise Disconnected(f"speaks version {version} of MCP, which linx does not")
        peer.notify("notifications/initialized", {})
        capabilities = as_object(at(greeting, "capabilities"))
        announces_tools = capabilities.get("tools") is not None
        # A hand-written server often announces nothing, and has tools all the same.
        may_have_tools = announces_tools or not capabilities
        closed = asyncio.create_task(peer.wait_closed())
        closed.add_done_callback(lambda _: self._wake.set())
        while peer.failure is None:
            self._wake.clear()
            async with tasks.awake_timeout(self.server.timeout):
                try:
                    self.tools = await self._list_tools(peer) if may_have_tools else {}
                except RpcError:
                    if announces_tools:
                        raise
            self._state = McpState.READY
            self._tools_ready.set()
            if self._wake.is_set():
                await asyncio.sleep(_RELIST_SECONDS)
            await self._wake.wait()
        raise peer.failure

    def _new_peer(self, transport: Transport) -> Peer:
        return Peer(
            transport,
            requests={"ping": _pong, "roots/list": self._roots, "elicitation/create": self._elicit},
            notifications={
                "notifications/tools/list_changed": self._on_list_changed,
                "notifications/progress": self._on_progress,
            },
            trace=self._count,
            cancel_method=mcp.CANCELLED,
        )

    async def _list_tools(self, peer: Peer) -> dict[str, mcp.ListedTool]:
        entries: list[Json] = []
        cursors: list[str] = []
        while True:
            page = await peer.call("tools/list", {"cursor": cursors[-1]} if cursors else {})
            entries += objects(at(page, "tools"))
            cursor = as_text(at(page, "nextCursor"))
            if len(entries) > LISTED_TOOLS_LIMIT:
                raise Disconnected(f"lists more than the limit of {LISTED_TOOLS_LIMIT:,} tools")
            if cursor in cursors or len(cursors) > LISTED_TOOLS_LIMIT:
                raise Disconnected("lists its tools without end")
            if not cursor:
                break
            cursors.append(cursor)
        listed = {}
        for entry in self._secrets.mask_all(entries):
            try:
                tool = mcp.read_tool(entry)
                listed[tool.name] = tool
            except ValueError as error:
                self._warn(f"has a tool that is left out: {error}.")
        return listed

    def _mark_tools_stale(self) -> None:
        if self._tools_ready.is_set() and self._state is McpState.READY:
            self._tools_ready.clear()
            self._deadline = time.monotonic() + self.server.startup_wait

    def _fail(self, cause: str) -> None:
        problem = title_of(self._secrets.mask(cause), 400).rstrip(".") + "."
        if said := " ".join(self._stderr.split()):
            blocked = self._host.environment.explain(self._stderr)
            problem = " ".join([problem, f"Its last output: {said.rstrip('.')}.", *blocked])
        self._state, self._problem, self.tools = McpState.FAILED, problem, {}
        self._tools_ready.set()
        self._warn(f"{problem} Its tools are left out. `/mcp restart {self.name}` tries again.")

    # A call.

    async def _call(self, tool: str, arguments: Json) -> Json:
        peer, token = self._peer, next(self._progress_tokens)
        assert peer is not None, "a tool is offered only once it is listed"
        params = {"name": tool, "arguments": arguments, "_meta": {"progressToken": token}}
        try:
            async with asyncio.timeout(None) as limit:
                with contextlib.closing(
                    _RunningCall(tool, self.server.timeout, limit, lambda: self._questions > 0)
                ) as self._calls[token]:
                    return as_object(await peer.call("tools/call", params))
        finally:
            del self._calls[token]
            if self._questions:
                await peer.cancel_answers()

    def _cut(self, text: str) -> str:
        return cut_result(text, self._secrets)

    # What the server sends of its own accord.

    def _count(self, direction: str, line: str, message: Json) -> None:
        if direction != "sent" and self._flood.overflows(1, len(line)):
            raise Disconnected(_FLOODED)

    def _on_stderr(self, text: str) -> None:
        self._stderr = (self._stderr + text)[-_STDERR_TAIL:]
        if self._flood.overflows(len(text) / 1000, len(text)) and self._peer:
            self._peer.fail(Disconnected(_FLOODED))
            self._wake.set()

    def _on_list_changed(self, params: Json) -> None:
        self._mark_tools_stale()
        self._wake.set()

    def _on_progress(self, params: Json) -> None:
        token, text = params.get("progressToken"), mcp.progress_text(params)
        call = self._calls.get(token) if isinstance(token, int) else None
        if call is not None and call.advance(text):
            said = title_of(self._secrets.mask(f"{self.name}/{call.tool}: {text}"), 200)
            self._host.emit(SessionNote(said, NoteLevel.PROGRESS))

    async def _roots(self, params: Json) -> Json:
        workspace = PurePath(self._host.environment.workspace)
        return {"roots": [{"uri": workspace.as_uri(), "name": workspace.name}]}

    async def _elicit(self, params: Json) -> Json:
        """Put the server's question, if it comes during a call and no other is open."""
        if not self._calls or self._questions or params.get("mode", "form") != "form":
            return {"action": "cancel"}
        fields = form_fields(as_object(params.get("requestedSchema")))
        message = f"The MCP server {self.name} asks: {self._cut(as_text(params.get('message')))}"
        self._questions += 1
        try:
            answer = await self._host.ask(message, fields)
        except asyncio.CancelledError:
            return {"action": "cancel"}
        finally:
            self._questions -= 1
            for call in self._calls.values():
                call.timer.restart()
        return form_reply(fields, answer)

    def _warn(self, what: str) -> None:
        if what not in self._warnings:
            self._warnings.add(what)
            self._host.emit(SessionNote(f"The MCP server {self.name} {what}", NoteLevel.WARNING))


def cut_result(text: str, secrets: Secrets) -> str:
    """Return a tool's text masked, and then cut to the limit: half a secret would not be masked."""
    kept = HeadAndTail(RESULT_LIMIT)
    kept.add(secrets.mask(text.encode(errors="replace").decode()))
    return kept.text()


async def _pong(params: Json) -> Json:
    return {}


class _RunningCall:
    """Expires a call's `limit` after `seconds` without progress, unless a person is being asked."""

    def __init__(
        self, tool: str, seconds: float, limit: asyncio.Timeout, is_asking: Callable[[], bool]
    ) -> None:
        self.tool, self._seconds, self._limit, self._is_asking = tool, seconds, limit, is_asking
        self._progress, self._shown = "", 0.0
        self.timer = tasks.AwakeTimer(seconds, self._expire)

    def advance(self, progress: str) -> bool:
        """Note progress, and return whether it is time to show it. A repeat is no progress."""
        if progress == self._progress:
            return False
        self._progress = progress
        self.timer.restart()
        is_due = time.monotonic() - self._shown >= _PROGRESS_SECONDS
        if is_due:
            self._shown = time.monotonic()
        return is_due

    def close(self) -> None:
        self.timer.cancel()

    def _expire(self) -> None:
        if self._is_asking():
            self.timer = tasks.AwakeTimer(self._seconds, self._expire)
        else:
            self._limit.reschedule(0)


class _FloodMeter:
    """Notices a server that sends so much that reading it would hold up everything else."""

    def __init__(self) -> None:
        self._since, self._pieces, self._size = time.monotonic(), 0.0, 0

    def overflows(self, pieces: float, size: int) -> bool:
        """Count what has arrived, and return whether it is too much."""
        if time.monotonic() - self._since > _FLOOD_SECONDS:
            self._since, self._pieces, self._size = time.monotonic(), 0, 0
        self._pieces += pieces
        self._size += size
        return self._pieces > FLOOD_LIMIT or self._size > 2 * MESSAGE_LIMIT
