"""Handing what was typed to the Conversation, in order, also from before that was open."""

import asyncio
from collections import deque
from typing import TYPE_CHECKING

from linx.client import Client
from linx.frontends.tui import items
from linx.frontends.tui.conversation_view import ConversationView
from linx.frontends.tui.terminal import Terminal
from linx.presentation.commands import split_command

if TYPE_CHECKING:
    from linx.app import Conversation


class InputQueue:
    def __init__(self, client: Client, stage: ConversationView, terminal: Terminal) -> None:
        self._client, self._stage, self._terminal = client, stage, terminal
        self._waiting: deque[tuple[str, bool]] = deque()
        self._added = asyncio.Event()
        self._command: asyncio.Task[None] | None = None
        self._command_name = ""

    @property
    def unsent(self) -> list[str]:
        return [text for text, _ in self._waiting]

    @property
    def doing(self) -> str:
        if self._command and not self._command.done():
            return f"Running /{self._command_name}"
        return "Starting" if self._waiting else ""

    def add(self, text: str, *, follow_up: bool = False) -> None:
        self._waiting.append((text, follow_up))
        self._added.set()

    def stop(self) -> None:
        """Stop the turn, or else a command that takes long."""
        conversation = self._stage.conversation
        if conversation and conversation.busy:
            self._stage.attempt(conversation.cancel())
        elif self._command:
            self._command.cancel()

    async def serve(self, conversation: "Conversation") -> None:
        while await self._added.wait():
            self._added.clear()
            while self._waiting:
                text, follow_up = self._waiting[0]
                if command := split_command(text):
                    self._waiting.popleft()
                    running = self._terminal.spawn(conversation.submit(text, follow_up=follow_up))
                    self._command, self._command_name = running, command[0]
                    await asyncio.wait([running])
                else:
                    await self._send(conversation, text, follow_up)

    async def _send(self, conversation: "Conversation", text: str, follow_up: bool) -> None:
        files = await self._client.desk.mentioned(text, self._stage.feed.folder)
        # Only now, so that an exit in between still prints it as not sent.
        self._waiting.popleft()
        was_busy = conversation.busy
        await conversation.submit(text, follow_up=follow_up, files=files)
        if conversation.busy and not was_busy:
            self._stage.feed.expect(self._client.mask(text))
        for file in files:
            self._stage.show(items.attached(file))
