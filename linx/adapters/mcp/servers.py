"""One Session's MCP servers and functions. `ports.agent.McpServers` has the promises."""

import asyncio
import functools
import itertools
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qsl

import attrs

from linx._util.paths import expand_home
from linx.adapters.mcp.client import McpClient
from linx.adapters.mcp.repo_file import RepoFile, server_of
from linx.adapters.system.files import files_named_by
from linx.domain.config import Homes, McpServer
from linx.domain.errors import BadInput, LinxError
from linx.domain.events import NoteLevel, SessionNote
from linx.domain.masking import Secrets
from linx.domain.mcp import (
    FUNCTIONS_SERVER,
    FunctionTool,
    McpState,
    McpStatus,
    RepoServers,
    ToolResult,
)
from linx.domain.sandbox import Access
from linx.ports.acp import Disconnected, Transport
from linx.ports.agent import AgentHost, ExtraTool
from linx.protocols.mcp import offered_names

if TYPE_CHECKING:
    from linx.adapters.mcp.function_server import FunctionServer

# OpenAI takes 128 tools, and linx has some of its own.
OFFERED_TOOLS_LIMIT = 112


@attrs.define(kw_only=True)
class SessionServers:
    """Runs the servers for the built-in agent, or lists them for a backend.

    `configured` are the user's and the caller's. They outrank a repo's of the same name.
    """

    _configured: Mapping[str, McpServer]
    _functions: Sequence[ExtraTool]
    _repo_file: RepoFile | None
    _env: Mapping[str, str]
    _homes: Homes
    _secrets: Secrets
    _host: AgentHost | None = attrs.field(default=None, init=False)
    _with_backend: bool = attrs.field(default=False, init=False)
    _servers: dict[str, McpServer] = attrs.field(factory=dict, init=False)
    # Those that cannot be started at all, or that the user has not agreed to.
    _unused: dict[str, McpStatus] = attrs.field(factory=dict, init=False)
    _clients: dict[str, McpClient] = attrs.field(factory=dict, init=False)
    # By name, the end of a client that another has replaced.
    _ending: dict[str, asyncio.Future[Any]] = attrs.field(factory=dict, init=False)
    _function_server: "FunctionServer | None" = attrs.field(default=None, init=False)
    _warnings: set[str] = attrs.field(factory=set, init=False)

    @classmethod
    def of(
        cls,
        configured: Mapping[str, McpServer],
        functions: Sequence[FunctionTool],
        repo_file: Path | None,
        *,
        env: Mapping[str, str],
        homes: Homes,
        secrets: Secrets,
    ) -> Self:
        """Gather them, and start none. Raise BadInput for a function that cannot be a tool."""
        tools: Sequence[ExtraTool] = ()
        if functions:
            from linx.adapters.mcp.functions import tools_of

            tools = tools_of(functions, secrets)
        for server in configured.values():
            _learn_secrets(server, secrets)
        return cls(
            configured=configured,
            functions=tools,
            repo_file=RepoFile(repo_file, homes.linx) if repo_file else None,
            env=env,
            homes=homes,
            secrets=secrets,
        )

    def start(self, host: AgentHost) -> None:
        self._host, self._with_backend = host, False
        self._update()

    async def tools(self) -> Sequence[ExtraTool]:
        host = self._host
        assert host is not None, "start comes first"
        await asyncio.gather(*(client.wait_until_ready() for client in self._clients.values()))
        tools = [*self._functions]
        for name in self._servers:
            tools += _tools_of(self._clients[name])
        names = offered_names((_server_of(tool), tool.name) for tool in tools)
        named = (attrs.evolve(tool, name=name) for tool, name in zip(tools, names, strict=True))
        usable = [tool for tool in named if not host.forbids(tool.request({}))]
        if extra := usable[OFFERED_TOOLS_LIMIT:]:
            self._warn(
                f"A model is offered at most {OFFERED_TOOLS_LIMIT} MCP tools, so {len(extra)} of "
                f"{', '.join(dict.fromkeys(map(_server_of, extra)))} are left out. To make room, "
                "deny those that you do not need, as with --deny 'tool:SERVER/GLOB'."
            )
        return usable[:OFFERED_TOOLS_LIMIT]

    async def for_backend(self, host: AgentHost) -> Mapping[str, McpServer]:
        self._host, self._with_backend = host, True
        self._update()
        servers = {name: self._with_full_path(server) for name, server in self._servers.items()}
        if self._functions:
            from linx.adapters.mcp.function_server import FunctionServer

            self._function_server = self._function_server or FunctionServer(
                self._functions, host, self._secrets
            )
            servers[FUNCTIONS_SERVER] = await self._function_server.open()
        return servers

    def approves_itself(self, tool: str) -> bool:
        return any(tool == each.rule_name for each in self._functions)

    def statuses(self) -> Sequence[McpStatus]:
        running = [
            McpStatus(name=name, state=McpState.WITH_BACKEND)
            if self._with_backend
            else self._clients[name].status
            for name in self._servers
        ]
        if names := tuple(tool.name for tool in self._functions):
            running.append(McpStatus(name=FUNCTIONS_SERVER, state=McpState.READY, tools=names))
        return [*running, *self._unused.values()]

    def restart(self, name: str) -> None:
        if name not in self._clients:
            choices = ", ".join(self._clients) or "none"
            raise BadInput(f"linx runs no MCP server {name}. It can restart: {choices}.")
        self._end(name)
        self._begin(name)

    def repo_servers(self) -> RepoServers | None:
        found = self._repo_file.read() if self._repo_file else None
        return found if found and found.entries else None

    def decide(self, servers: RepoServers, *, agreed: bool) -> None:
        assert self._repo_file is not None
        self._repo_file.remember(servers, agreed=agreed)
        if self._host is not None:
            self._update()

    async def close(self) -> None:
        for name in list(self._clients):
            self._end(name)
        self._servers = {}
        await asyncio.gather(*self._ending.values())
        if (server := self._function_server) is not None:
            self._function_server = None
            await server.close()

    # Which servers there are.

    def _update(self) -> None:
        """Gather the servers again, and have a client for just those that linx is to run."""
        self._unused = {}
        gathered = self._from_repo() | dict(self._configured)
        self._servers = {}
        for name, server in gathered.items():
            if problem := self._config_problem(name, server):
                self._leave_out(name, problem)
            else:
                self._servers[name] = server
        wanted = {} if self._with_backend else self._servers
        for name in [n for n, client in self._clients.items() if client.server != wanted.get(n)]:
            self._end(name)
        for name in wanted:
            if name not in self._clients:
                self._begin(name)

    def _from_repo(self) -> dict[str, McpServer]:
        try:
            repo = self.repo_servers()
        except LinxError as error:
            self._warn(f"The repo's MCP servers are left out. {error}")
            return {}
        if repo is None:
            return {}
        entries = {name: e for name, e in repo.entries.items() if name not in self._configured}
        if entries and repo.agreed is None:
            self._warn(
                f"The MCP servers in {repo.file} are left out until you agree to them: "
                f"{', '.join(entries)}. To do so, run `linx` there at a terminal and type "
                "`/mcp trust`."
            )
        servers = {}
        for name, entry in entries.items():
            if not repo.agreed:
                self._unused[name] = McpStatus(name=name, state=McpState.LEFT_OUT)
                continue
            try:
                servers[name] = server_of(entry, self._env)
                _learn_secrets(servers[name], self._secrets)
            except BadInput as error:
                self._leave_out(name, str(error))
        return servers

    def _config_problem(self, name: str, server: McpServer) -> str | None:
        if not name or "/" in name or (name == FUNCTIONS_SERVER and self._functions):
            return f"needs another name: one with no `/`, and not `{FUNCTIONS_SERVER}` beside tools"
        if bool(server.command) == bool(server.url) or server.transport not in ("http", "sse"):
            return "needs either a command or a url, and its transport is http or sse"
        if server.url and not server.url.lower().startswith(("http://", "https://")):
            return "needs a url that starts with http:// or https://"
        return None

    def _leave_out(self, name: str, problem: str) -> None:
        self._unused[name] = McpStatus(name=name, state=McpState.FAILED, problem=f"{problem}.")
        self._warn(f"The MCP server {name} {problem}. Until then it is left out.")

    def _warn(self, message: str) -> None:
        if self._host is not None and message not in self._warnings:
            self._warnings.add(message)
            self._host.emit(SessionNote(message, NoteLevel.WARNING))

    # Running one.

    def _begin(self, name: str) -> None:
        assert self._host is not None
        server = self._servers[name]
        connect = functools.partial(self._connect, name, server, self._host)
        self._clients[name] = McpClient(name, server, connect, self._host, self._secrets)

    def _end(self, name: str) -> None:
        earlier = [self._ending[name]] if name in self._ending else []
        self._ending[name] = asyncio.gather(self._clients.pop(name).close(), *earlier)

    async def _connect(
        self, name: str, server: McpServer, host: AgentHost, on_stderr: Callable[[str], None]
    ) -> Transport:
        # The one before may hold a port or a lock.
        if name in self._ending:
            await asyncio.wait([self._ending[name]])
        if server.url:
            from linx.adapters.mcp import http

            kind = http.SseTransport if server.transport == "sse" else http.StreamableTransport
            return kind(server.url, server.headers)
        environment, command = host.environment, self._with_full_path(server).command
        if "/" not in command[0]:
            raise Disconnected(f"cannot start: {command[0]} is not on PATH. Install it")
        environment.grant_access(Access(programs=files_named_by(command, str(self._homes.user))))
        env = {**environment.inherited_env(self._env), **server.env}
        return await environment.launch(
            command, cwd=environment.workspace, env=env, on_stderr=on_stderr
        )

    def _with_full_path(self, server: McpServer) -> McpServer:
        """Return the server with `~` filled in, and its program's full path if that is found."""
        if not server.command:
            return server
        assert self._host is not None
        home = str(self._homes.user)
        program, *rest = (expand_home(word, home) for word in server.command)
        if "/" in program:
            program = str(Path(self._host.environment.workspace, program))
        else:
            path = {**self._env, **server.env}.get("PATH", os.defpath)
            found = shutil.which(program, path=path)
            program = os.path.abspath(found) if found else program
        return attrs.evolve(server, command=(program, *rest))


def _tools_of(client: McpClient) -> list[ExtraTool]:
    async def run(tool: str, arguments: Mapping[str, Any]) -> ToolResult:
        return await client.call(tool, dict(arguments))

    return [
        ExtraTool(
            name=name,
            description=tool.description,
            parameters=tool.schema,
            run=functools.partial(run, name),
            rule_name=f"{client.name}/{name}",
            needs_approval=True,
            read_only=any(fnmatchcase(name, glob) for glob in client.server.read_only),
        )
        for name, tool in client.tools.items()
    ]


def _server_of(tool: ExtraTool) -> str:
    return (tool.rule_name or "").partition("/")[0]


def _learn_secrets(server: McpServer, secrets: Secrets) -> None:
    """Have a server's secrets masked: in its variables, headers, URL and options."""
    secrets.add_from(server.env)
    secrets.add_from_headers(server.headers)
    url, words = server.url or "", server.command
    options = [*itertools.pairwise(words), *(w.partition("=")[::2] for w in words)]
    flags = [(name.lstrip("-"), value) for name, value in options if name.startswith("--")]
    for name, value in (("url", url), *parse_qsl(url.partition("?")[2]), *flags):
        secrets.add_from({name.replace("-", "_"): value})
    for word in words:
        secrets.add_from({"url": word})
