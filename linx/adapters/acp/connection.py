"""One run of an agent's process: its connection, its stderr, and what it said about itself."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import attrs

from linx._util.tasks import awake_timeout
from linx.domain.errors import FailureClass
from linx.domain.failures import classify
from linx.ports.acp import Disconnected, Launcher
from linx.ports.environment import Environment
from linx.ports.peer import Peer
from linx.protocols.acp.chunks import CHUNK_KINDS, with_chunks_joined
from linx.protocols.acp.turn import ErrorReport
from linx.protocols.jsonrpc import Json, as_object, as_text, at, objects

PROTOCOL_VERSION = 1
# For any answer but a prompt's. A large agent on a busy machine starts in a minute.
ANSWER_SECONDS = 90
# What one turn may add to the archive from stderr and from lines that are not messages.
_NOISE_LIMIT = 2**20
_TAIL, _SHOWN, _STRAY_SHOWN = 8000, 600, 200
_STACK_FRAME = re.compile(r"\s+at .*(:\d+\)?|\))( \{)?")
_INITIALIZE = {
    "protocolVersion": PROTOCOL_VERSION,
    "clientCapabilities": {"elicitation": {"form": {}}, "session": {"notices": {}}},
}


@attrs.frozen(kw_only=True)
class Program:
    """A process to start. `asking_mode` is a mode that its launch settings add."""

    argv: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = attrs.field(repr=False)
    asking_mode: str | None = None


@attrs.define(kw_only=True)
class AgentConnection:
    """Calls one agent process, and archives its traffic and its stderr."""

    archive: Callable[[str, str], None]
    mask: Callable[[str], str]
    linx_version: str
    # While an agent replays a history, which the archive already holds.
    replaying: bool = False
    peer: Peer | None = None
    initialize_result: Json = attrs.field(factory=dict)
    _tail: str = ""
    _stray_line: str = ""
    _noise: int = 0
    _wrote_stderr: bool = False

    @property
    def connected(self) -> bool:
        return self.peer is not None and self.peer.connected

    @property
    def capabilities(self) -> Json:
        return as_object(self.initialize_result.get("agentCapabilities"))

    @property
    def agent_name(self) -> str:
        return as_text(at(self.initialize_result, "agentInfo", "name"))

    @property
    def agent_version(self) -> str:
        return as_text(at(self.initialize_result, "agentInfo", "version"))

    @property
    def auth_methods(self) -> list[str]:
        """The ids that `authenticate` takes. A `terminal` method is a program to run instead."""
        offered = objects(self.initialize_result.get("authMethods"))
        ids = (as_text(each.get("id")) for each in offered if each.get("type") != "terminal")
        return list(filter(None, ids))

    @property
    def stderr_tail(self) -> str:
        """The end of its stderr, then what it wrote in place of a message, on one line."""
        lines = (line for line in self._tail.splitlines() if not _STACK_FRAME.fullmatch(line))
        text = " | ".join(filter(None, map(str.strip, [*lines, self._stray_line])))
        return text if len(text) <= _SHOWN else "…" + text[-_SHOWN:]

    async def open(
        self,
        launcher: Launcher | Environment,
        program: Program,
        requests: Mapping[str, Callable[[Json], Awaitable[object]]],
        notifications: Mapping[str, Callable[[Json], None]],
    ) -> None:
        """Start the program, and exchange `initialize` with it."""
        transport = await launcher.launch(
            program.argv, cwd=program.cwd, env=program.env, on_stderr=self._on_stderr
        )
        self.peer = Peer(
            transport,
            requests=requests,
            notifications=notifications,
            trace=self._trace,
            condense=with_chunks_joined,
        )
        client = {"name": "linx", "version": self.linx_version}
        self.initialize_result = await self.call(
            "initialize", {**_INITIALIZE, "clientInfo": client}
        )
        if (version := self.initialize_result.get("protocolVersion")) != PROTOCOL_VERSION:
            raise Disconnected(f"speaks version {version} of ACP, and linx {PROTOCOL_VERSION}")

    async def call(self, method: str, params: Json) -> Json:
        """Send a request and return its result. Raise Disconnected after ANSWER_SECONDS."""
        try:
            async with awake_timeout(ANSWER_SECONDS):
                return as_object(await self.request(method, params))
        except TimeoutError:
            raise Disconnected(f"did not answer `{method}` in {ANSWER_SECONDS:g} s") from None

    def request(self, method: str, params: Json) -> "asyncio.Future[Any]":
        """Send a request that may take any time, and return a future of its result."""
        assert self.peer is not None
        return self.peer.request(method, params)

    def begin_turn(self) -> None:
        self._noise, self._wrote_stderr = 0, False

    def error_report(self, error: Disconnected) -> ErrorReport:
        """Classify a lost connection by the agent's last output.

        Only what it wrote in this turn counts: older warnings are no cause.
        """
        recent = f"{self._tail[-_SHOWN:] if self._wrote_stderr else ''} {self._stray_line}"
        found = classify(text=recent) if self.peer else FailureClass.ENVIRONMENT
        return ErrorReport(str(error), found, recent)

    async def close(self) -> None:
        if self.peer is not None:
            await self.peer.close()

    def _on_stderr(self, text: str) -> None:
        self._tail = (self._tail + text)[-_TAIL:]
        self._wrote_stderr = self._wrote_stderr or bool(text)
        self._archive_noise("stderr", text)

    def _archive_noise(self, stream: str, text: str) -> None:
        room, self._noise = _NOISE_LIMIT - self._noise, self._noise + len(text)
        if room > 0 and text.strip():
            cut = "\n[The rest of this turn's stray output is left out.]" * (len(text) >= room)
            self.archive(stream, text[:room].rstrip("\n") + cut)

    def _trace(self, way: str, line: str, message: Json) -> None:
        if way == "skipped":
            line = self.mask(line)
            self._stray_line = line[:_STRAY_SHOWN]
            self._archive_noise("stdout", line)
        elif way == "sent":
            self.archive("stdin", line)
        else:
            self._stray_line, kind = "", at(message, "params", "update", "sessionUpdate")
            if not (kind in CHUNK_KINDS or (self.replaying and kind)):
                self.archive("stdout", line)
