"""A run on a Unix socket in linx's private folder, one JSON object a line.

To the watcher: `{"event": …}`, `{"reply": id, "error": text or null}` and `{"failed": error}`.
The reply to an Instruction also has its `receipt`, or its typed `failure`, or `over`.
From it: `{"id": n, "do": name, …}`.

A run has a second socket, on which only the last event of the replay is sent. A night's replay
takes seconds of both processes, and is of no use to a watcher that reads the log.
"""

import asyncio
import contextlib
import errno
import itertools
import json
import os
import socket
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any

from linx._util.subscribers import Subscribers
from linx.adapters.system.files import key_of, private_folder, writing
from linx.domain.approval import Verdict
from linx.domain.delivery.events import RunEnded
from linx.domain.delivery.result import RunResult
from linx.domain.delivery.steering import Instruction, Receipt, RunOver
from linx.domain.errors import BadInput, LinxError
from linx.domain.events import Event
from linx.domain.masking import Secrets
from linx.ports.detached import NotReached, Steered, SupportsInstructions
from linx.protocols.codec import error_from_json, error_to_json, from_json, to_json

# Of one line, and of what waits for a watcher that has stopped reading.
_MAX_BYTES = 64 * 2**20
_GOODBYE_SECONDS = 2
# An event and an Instruction are masked already, and the others are acted on as they are.
_SENT_WHOLE = frozenset({"event", "instruction", "do", "approvalId", "questionId", "content"})
_LOST = "The run's process ended without a result. `linx loop status` says how it stands."


class SocketRunServer:
    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self._folder, self._secrets = folder, secrets

    @contextlib.asynccontextmanager
    async def serve(self, repo: str, run: Steered[object]) -> AsyncIterator[None]:
        served, servers = _ServedRun(run, self._secrets), {}
        with writing(self._folder):
            for earlier in private_folder(self._folder).glob(f"*-{key_of(repo)}.sock"):
                _remove_if_dead(earlier)
        try:
            # The one that `is_served` looks for comes last.
            for replay in (False, True):
                path = self._path(repo, os.getpid(), replay=replay)
                with writing(path), _short_path(path) as address:
                    servers[path] = await asyncio.start_unix_server(
                        partial(served.accept, replay=replay), address, limit=_MAX_BYTES
                    )
            yield
        except LinxError as error:
            served.broadcast({"failed": error_to_json(error)})
            raise
        finally:
            for path, server in servers.items():
                path.unlink(missing_ok=True)
                server.close()
            await served.close()

    def is_served(self, repo: str, pid: int) -> bool:
        return self._path(repo, pid).exists()

    def connect(self, repo: str, pid: int) -> AbstractAsyncContextManager[Steered[RunResult]]:
        return self._connect(self._path(repo, pid))

    def join(self, repo: str, pid: int) -> AbstractAsyncContextManager[Steered[RunResult]]:
        # A run that an earlier linx started has only the socket that replays.
        path = self._path(repo, pid, replay=False)
        return self._connect(path if path.exists() else self._path(repo, pid))

    @contextlib.asynccontextmanager
    async def _connect(self, path: Path) -> AsyncIterator[Steered[RunResult]]:
        try:
            with _short_path(path) as address:
                streams = await asyncio.open_unix_connection(address, limit=_MAX_BYTES)
        except OSError as error:
            raise NotReached(str(error.strerror)) from error
        watched = _RemoteRun(*streams, self._secrets)
        try:
            yield watched
        finally:
            await watched.close()

    def _path(self, repo: str, pid: int, *, replay: bool = True) -> Path:
        return self._folder / f"{pid}{'' if replay else '.live'}-{key_of(repo)}.sock"


@contextlib.contextmanager
def _short_path(path: Path) -> Iterator[str]:
    """Give a socket a short path: an address holds about 100 bytes, and a home may be longer."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "to").symlink_to(path.parent.absolute())
        yield os.path.join(folder, "to", path.name)


def _remove_if_dead(path: Path) -> None:
    with _short_path(path) as address, socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(address) == errno.ECONNREFUSED:
            path.unlink(missing_ok=True)


def _send(writer: asyncio.StreamWriter, message: Mapping[str, Any], secrets: Secrets) -> None:
    """Send a message with secrets masked. The other side may know other secrets, or none."""
    message = {k: v if k in _SENT_WHOLE else secrets.mask_all(v) for k, v in message.items()}
    if writer.transport.get_write_buffer_size() > _MAX_BYTES:
        writer.transport.abort()
    if not writer.is_closing():
        writer.write(json.dumps(message).encode() + b"\n")


async def _messages(reader: asyncio.StreamReader) -> AsyncIterator[dict[str, Any]]:
    """Yield each message until the other side is gone, which may be in the middle of a line."""
    with contextlib.suppress(ConnectionError):
        while (line := await reader.readline()).endswith(b"\n"):
            yield json.loads(line)


class _ServedRun:
    def __init__(self, run: Steered[object], secrets: Secrets) -> None:
        self._run, self._secrets = run, secrets
        self._watchers: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    def accept(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, replay: bool
    ) -> None:
        self._watchers[writer] = asyncio.create_task(self._serve(reader, writer, replay))

    def broadcast(self, message: Mapping[str, Any]) -> None:
        for writer in self._watchers:
            _send(writer, message, self._secrets)

    async def close(self) -> None:
        """Disconnect the watchers, after a moment in which they can read the last events."""
        if not (watchers := dict(self._watchers)):
            return
        await asyncio.sleep(0)
        for writer in watchers:
            writer.close()
        await asyncio.wait(watchers.values(), timeout=_GOODBYE_SECONDS)
        for writer in self._watchers:
            writer.transport.abort()

    async def _serve(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, replay: bool
    ) -> None:
        def send(event: Event) -> None:
            _send(writer, {"event": to_json(event)}, self._secrets)

        earlier: list[Event] = []
        deliver: Callable[[Event], None] = earlier.append
        unsubscribe = self._run.subscribe(lambda event: deliver(event))
        deliver = send
        for event in earlier if replay else earlier[-1:]:
            send(event)
        earlier.clear()
        try:
            async for request in _messages(reader):
                reply = {"reply": request["id"], "error": None} | await self._handle(request)
                _send(writer, reply, self._secrets)
        finally:
            unsubscribe()
            del self._watchers[writer]
            writer.close()

    async def _handle(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Carry out a watcher's request, and return the fields of the reply."""
        try:
            match request["do"]:
                case "decide" if request.get("reason") and isinstance(
                    self._run, SupportsInstructions
                ):
                    verdict, reason = Verdict.of(request["verdict"]), str(request["reason"])
                    await self._run.decide(request["approvalId"], verdict, reason=reason)
                case "decide":
                    await self._run.decide(request["approvalId"], Verdict.of(request["verdict"]))
                case "answer":
                    await self._run.answer(request["questionId"], request["content"])
                case "retry":
                    self._run.retry_now()
                case "stop":
                    self._run.stop()
                case "instruct" if isinstance(self._run, SupportsInstructions):
                    instruction = from_json(request["instruction"], Instruction)
                    return {"receipt": to_json(await self._run.instruct(instruction))}
        except LinxError as error:
            over = isinstance(error, RunOver)
            return {"error": str(error), "failure": error_to_json(error), "over": over}
        return {}


class _RemoteRun:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, secrets: Secrets
    ) -> None:
        self._reader, self._writer, self._secrets = reader, writer, secrets
        self._subscribers: Subscribers[Event] = Subscribers()
        self._replies: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._ids = itertools.count()
        self._listening: asyncio.Task[RunResult] | None = None
        self._retried: asyncio.Task[object] | None = None

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]:
        return self._subscribers.add(callback)

    def retry_now(self) -> None:
        self._retried = asyncio.create_task(self._reply_to(self._request("retry")))

    def stop(self) -> None:
        self._request("stop")

    async def decide(self, approval_id: str, verdict: Verdict, *, reason: str = "") -> None:
        asked = self._request("decide", approvalId=approval_id, verdict=verdict, reason=reason)
        await self._await_reply(asked)

    async def answer(self, question_id: str, content: Mapping[str, Any] | None) -> None:
        given = None if content is None else dict(content)
        await self._await_reply(self._request("answer", questionId=question_id, content=given))

    async def instruct(self, instruction: Instruction) -> Receipt:
        sent = to_json(instruction.masked(self._secrets))
        reply = await self._reply_to(self._request("instruct", instruction=sent))
        if reply is None or reply.get("over"):
            raise RunOver
        if "failure" in reply:
            raise error_from_json(reply["failure"])
        if "receipt" not in reply:
            raise BadInput("An older linx started this run. Stop it, and give the command again.")
        return from_json(reply["receipt"], Receipt)

    async def result(self) -> RunResult:
        return await asyncio.shield(self._listen())

    async def close(self) -> None:
        if self._retried:
            # A run that finds its watcher gone when it writes may never read what that sent.
            await asyncio.wait([self._retried], timeout=_GOODBYE_SECONDS)
            self._retried.cancel()
        self._writer.close()
        if self._listening:
            self._listening.cancel()
            await asyncio.gather(self._listening, return_exceptions=True)

    def _request(self, what: str, **arguments: object) -> int:
        _send(self._writer, {"id": (id := next(self._ids)), "do": what, **arguments}, self._secrets)
        return id

    async def _await_reply(self, id: int) -> None:
        reply = await self._reply_to(id)
        if error := reply["error"] if reply else "The run has ended.":
            raise BadInput(error)

    async def _reply_to(self, id: int) -> dict[str, Any] | None:
        """Wait for the reply to a request. Return None if the connection ends first."""
        reply = self._replies[id] = asyncio.get_running_loop().create_future()
        either: list[asyncio.Future[Any]] = [reply, self._listen()]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return reply.result() if reply.done() else None

    def _listen(self) -> asyncio.Task[RunResult]:
        self._listening = self._listening or asyncio.create_task(self._read())
        return self._listening

    async def _read(self) -> RunResult:
        """Pass on events and replies, and return the run's result.

        This reads to the end of the connection, by when the run has released the repo's lock.
        """
        result, failure, reached = None, LinxError(_LOST), False
        async for message in _messages(self._reader):
            if data := message.get("event"):
                event = from_json(data, Event)
                result = event.result if isinstance(event, RunEnded) else result
                self._subscribers.send(event)
            elif reply := self._replies.pop(message.get("reply", -1), None):
                reply.set_result(message)
            failure = error_from_json(message["failed"]) if "failed" in message else failure
            reached = True
        if result is None:
            raise failure if reached else NotReached("it hung up")
        return result
