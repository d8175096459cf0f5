"""`linx acp`: an ACP agent on stdio, for editors."""

import argparse
import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import attrs

from linx import __version__
from linx._util.timestamps import timestamp
from linx.app import App
from linx.domain import events
from linx.domain.approval import Approval, Question, Verdict
from linx.domain.errors import BadInput, LinxError, NobodyToAsk
from linx.domain.events import EndReason, ErrorOccurred, Event, SessionNote
from linx.domain.session import BUILT_IN
from linx.domain.turn import IncompleteReply
from linx.frontends.bridges import acp_shapes
from linx.frontends.bridges.stdio import StdioTransport
from linx.frontends.cli import output
from linx.frontends.cli.running import exit_code
from linx.frontends.text import masked_json
from linx.ports.acp import Transport
from linx.ports.agent import AgentOptions
from linx.ports.peer import Peer, RpcError
from linx.ports.session import SessionOptions
from linx.presentation.commands import COMMANDS, find_command, split_command
from linx.protocols import jsonrpc as wire
from linx.protocols.codec import to_json
from linx.protocols.jsonrpc import Json, as_object, as_text, at

# The editor has its own way to do each of these, and would not learn that they were done.
_NOT_OFFERED_IN_EDITOR = ("new", "use", "threads", "queue", "hotkeys", "handoff", "exit")


class EditorSession:
    """Runs an editor's prompts in a Conversation, and sends back events and Approvals."""

    def __init__(
        self,
        app: App,
        options: SessionOptions,
        *,
        notify: Callable[[str, Json], None],
        request: Callable[[str, Json], Awaitable[Any]],
        shows_forms: bool,
    ) -> None:
        self._notify, self._request, self._shows_forms = notify, request, shows_forms
        options = attrs.evolve(options, on_approval=self._approve, on_question=self._ask)
        self.conversation = app.conversation(options)
        self._offered: list[Json] = []
        self._reason = EndReason.END_TURN
        self._stopping: asyncio.Task[None] | None = None

    @property
    def id(self) -> str:
        return self.conversation.session.id

    @property
    def _folder(self) -> str:
        return self.conversation.session.record.workspace

    def start_updates(self) -> None:
        """Start sending events to the editor, which must know the session's id by now."""
        self.conversation.subscribe(self._on_event)
        self._offer_commands()

    def replay(self) -> None:
        """Send the stored Messages as updates."""
        for update in acp_shapes.replay(self.conversation.session.messages, self._folder):
            self._update(update)

    async def prompt(self, blocks: object) -> Json:
        """Submit a prompt, and return its result once the Conversation is idle again."""
        conversation, (text, files) = self.conversation, acp_shapes.read_prompt(blocks)
        if conversation.busy:
            raise BadInput("A turn is still running in this session. Wait for it, or cancel it.")
        name = (split_command(text) or ("", ""))[0]
        if (command := find_command(name)) and command.name in _NOT_OFFERED_IN_EDITOR:
            raise BadInput(f"/{name} is not offered in an editor. Use the editor's own controls.")
        conversation.failure, self._reason, self._stopping = None, EndReason.END_TURN, None
        try:
            await conversation.submit(text, files=files)
            await conversation.wait_for_workers()
        except asyncio.CancelledError:
            await conversation.halt()
            raise
        self._offer_commands()
        if self._stopping is not None:
            return {"stopReason": EndReason.CANCELLED}
        if conversation.failure and not isinstance(conversation.failure, IncompleteReply):
            raise conversation.failure
        declined = self._reason is EndReason.DECLINED
        return {"stopReason": EndReason.END_TURN if declined else self._reason}

    def cancel(self) -> None:
        self._stopping = asyncio.create_task(self._stop())

    async def _stop(self) -> None:
        """Stop the turn and any workers, since an editor's turn lasts until they report."""
        await self.conversation.cancel()
        if self.conversation.has_workers:
            await self.conversation.symphony.stop()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, events.TurnEnded):
            self._reason = event.reason
        elif update := acp_shapes.update_of(event, self._folder):
            self._update(update)

    def _offer_commands(self) -> None:
        ours = [each for each in COMMANDS if each.name not in _NOT_OFFERED_IN_EDITOR]
        offered: list[Json] = [
            {"name": each.name, "description": each.help}
            | ({"input": {"hint": each.arguments}} if each.arguments else {})
            for each in ours
        ]
        offered += [
            {"name": each.name, "description": each.description}
            for each in self.conversation.commands
            if find_command(each.name) is None
        ]
        if offered != self._offered:
            self._offered = offered
            self._update(
                {"sessionUpdate": "available_commands_update", "availableCommands": offered}
            )

    def _update(self, update: Json) -> None:
        self._notify("session/update", {"sessionId": self.id, "update": update})

    async def _approve(self, approval: Approval) -> Verdict:
        params = {"sessionId": self.id, **acp_shapes.permission_request(approval, self._folder)}
        return acp_shapes.read_verdict(await self._request("session/request_permission", params))

    async def _ask(self, question: Question) -> Mapping[str, Any] | None:
        if not self._shows_forms:
            raise NobodyToAsk("This editor shows no forms.")
        schema = acp_shapes.form_schema(question.fields)
        params = {"sessionId": self.id, "mode": "form", "message": question.message}
        reply = await self._request("elicitation/create", params | {"requestedSchema": schema})
        return as_object(at(reply, "content")) if at(reply, "action") == "accept" else None


LISTED_SESSIONS = 200
_CODE_OF_EXIT = {2: wire.INVALID_PARAMS, 3: wire.AUTH_REQUIRED}
Handler = Callable[[Json], Awaitable[Json]]


async def serve(app: App, args: argparse.Namespace) -> int:
    """Run `linx acp` until the editor goes away."""
    backend = (args.backend or BUILT_IN).lower()
    if backend != BUILT_IN:
        app.backends.require(backend)
    options = SessionOptions(
        backend=backend,
        model=args.model,
        agent_args=args.agent_args,
        allow=args.allow,
        deny=args.deny,
        auto=args.auto,
        approval_timeout=args.approval_timeout,
        sandbox=args.sandbox,
    )
    await app.sessions.check(options)
    await app.require_sandbox(options)
    await AcpServer(app, options, StdioTransport()).serve()
    return 0


class AcpServer:
    """Answers an editor's ACP requests, and keeps the sessions that it has opened."""

    def __init__(self, app: App, options: SessionOptions, transport: Transport) -> None:
        self._app, self._options = app, options
        self._sessions: dict[str, tuple[EditorSession, contextlib.AsyncExitStack]] = {}
        self._shows_forms = False
        self._last_asked: object = None
        handlers: dict[str, Handler] = {
            "initialize": self._initialize,
            "session/new": self._new,
            "session/load": self._load,
            "session/resume": self._resume,
            "session/list": self._list,
            "session/prompt": lambda params: self._session(params).prompt(params.get("prompt")),
            "session/close": self._close,
        }
        self._peer = Peer(
            transport,
            requests={
                method: self._with_rpc_errors(handler) for method, handler in handlers.items()
            },
            notifications={"session/cancel": self._cancel},
            trace=self._note_id,
        )

    async def serve(self) -> None:
        """Serve until the editor goes away. Then save every Session, and end its agent."""
        try:
            await self._peer.wait_closed()
        finally:
            await self._peer.close()
            await asyncio.gather(*(stack.aclose() for _, stack in self._sessions.values()))

    async def _initialize(self, params: Json) -> Json:
        self._shows_forms = at(params, "clientCapabilities", "elicitation", "form") is not None
        return {
            "protocolVersion": 1,
            "agentInfo": {"name": "linx", "version": __version__},
            "authMethods": [],
            "agentCapabilities": {
                "loadSession": True,
                "promptCapabilities": {"image": True, "embeddedContext": True},
                "mcpCapabilities": {"http": True, "sse": True},
                "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
            },
        }

    async def _new(self, params: Json) -> Json:
        return {"sessionId": (await self._open(params, None)).id}

    async def _load(self, params: Json) -> Json:
        (await self._open(params, as_text(params.get("sessionId")))).replay()
        return {}

    async def _resume(self, params: Json) -> Json:
        await self._open(params, as_text(params.get("sessionId")))
        return {}

    async def _list(self, params: Json) -> Json:
        if not re.fullmatch(r"[0-9]{1,9}", cursor := as_text(params.get("cursor")) or "0"):
            raise BadInput("That is no cursor of ours. Send the last `nextCursor`, or none.")
        start, end = int(cursor), int(cursor) + LISTED_SESSIONS
        records = await self._app.sessions.recent(
            backend=self._options.backend,
            cwd=as_text(params.get("cwd")) or None,
            limit=end + 1,
        )
        sessions = [
            {
                "sessionId": r.id,
                "cwd": r.workspace,
                "title": r.title,
                "updatedAt": timestamp(r.modified),
            }
            for r in records[start:end]
        ]
        return {"sessions": sessions} | ({"nextCursor": str(end)} if records[end:] else {})

    async def _close(self, params: Json) -> Json:
        _, stack = self._sessions.pop(self._session(params).id)
        await stack.aclose()
        return {}

    def _cancel(self, params: Json) -> None:
        if known := self._sessions.get(as_text(params.get("sessionId"))):
            known[0].cancel()

    async def _open(self, params: Json, resume: str | None) -> EditorSession:
        if resume in self._sessions:
            return self._session(params)
        if not (cwd := as_text(params.get("cwd"))).startswith("/"):
            raise BadInput("`cwd` must be an absolute path. Send the workspace's.")
        servers = acp_shapes.read_mcp_servers(params.get("mcpServers"))
        agent = AgentOptions(mcp_servers=servers)
        editor = EditorSession(
            self._app,
            attrs.evolve(self._options, cwd=cwd, resume=resume, agent=agent),
            notify=lambda method, params: self._peer.notify(method, masked_json(params)),
            request=self._request,
            shows_forms=self._shows_forms,
        )
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(editor.conversation)
            stop_listening = editor.conversation.subscribe(_show_note)
            await editor.conversation.session.start()
            stop_listening()
            self._sessions[editor.id] = (editor, stack.pop_all())
        # Callbacks run in order, so this one follows the reply that names the session.
        answering = asyncio.current_task()
        assert answering is not None
        answering.add_done_callback(lambda _: editor.start_updates())
        return editor

    def _session(self, params: Json) -> EditorSession:
        id = as_text(params.get("sessionId"))
        if id not in self._sessions:
            raise BadInput(f"No session {id!r} is open. Call session/new or session/load first.")
        return self._sessions[id][0]

    async def _request(self, method: str, params: Json) -> Any:
        """Ask the editor, and return its answer.

        When the Pod or the Secretary decides first, the editor is told to close its dialog.
        """
        reply = self._peer.request(method, masked_json(params))
        number = self._last_asked
        try:
            return await reply
        except asyncio.CancelledError:
            self._peer.notify("$/cancel_request", {"requestId": number})
            raise

    def _note_id(self, direction: str, line: str, message: Json) -> None:
        if direction == "sent" and "method" in message and "id" in message:
            self._last_asked = message["id"]

    def _with_rpc_errors(self, handler: Handler) -> Handler:
        """Wrap a handler so that its result is masked, and its failure a masked JSON-RPC error."""

        async def answer(params: Json) -> Json:
            try:
                result: Json = masked_json(await handler(params))
                return result
            except LinxError as error:
                code = _CODE_OF_EXIT.get(exit_code(error), wire.INTERNAL_ERROR)
                message = self._app.mask(str(error))
                facts = to_json(ErrorOccurred.of(error))
                data = {key: facts[key] for key in ("failureClass", "resetsAt") if facts[key]}
                raise RpcError(code, message, data or None) from error
            except Exception as error:
                message = f"Unexpected failure. The details are in {self._app.log(error)}."
                raise RpcError(wire.INTERNAL_ERROR, message) from error

        return answer


def _show_note(event: Event) -> None:
    """Write a note to stderr, which is all that the editor reads until it knows the session."""
    if isinstance(event, SessionNote):
        output.notice(event.message)
