"""One editor's session: a Conversation whose person is reached through ACP."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import attrs

from linx.app import App
from linx.domain import events
from linx.domain.approval import Approval, Question, Verdict
from linx.domain.errors import BadInput, NobodyToAsk
from linx.domain.events import EndReason, Event
from linx.domain.turn import CutShort
from linx.frontends.bridges import acp_shapes
from linx.ports.session import SessionOptions
from linx.presentation.commands import COMMANDS, find_command, split_command
from linx.protocols.jsonrpc import Json, as_object, at

# The editor has its own way to do each of these, and would not learn that they were done.
_EDITOR_COMMANDS = ("new", "use", "threads", "queue", "hotkeys", "exit")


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
        if (command := find_command(name)) and command.name in _EDITOR_COMMANDS:
            raise BadInput(f"/{name} is not offered in an editor. Use the editor's own controls.")
        conversation.failure, self._reason, self._stopping = None, EndReason.END_TURN, None
        try:
            await conversation.submit(text, files=files)
            await conversation.settled()
        except asyncio.CancelledError:
            await conversation.halt()
            raise
        self._offer_commands()
        if self._stopping is not None:
            return {"stopReason": EndReason.CANCELLED}
        if conversation.failure and not isinstance(conversation.failure, CutShort):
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
        ours = [each for each in COMMANDS if each.name not in _EDITOR_COMMANDS]
        offered: list[Json] = [
            {"name": each.name, "description": each.help}
            | ({"input": {"hint": each.arguments}} if each.arguments else {})
            for each in ours
        ]
        offered += [
            {"name": each.name, "description": each.description}
            for each in self.conversation.session.commands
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
