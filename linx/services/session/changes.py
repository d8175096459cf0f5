"""A Session's link to its checkpoints, and what its agent has yet to be told about the files."""

from typing import TYPE_CHECKING

import attrs

from linx.domain.errors import BadInput
from linx.domain.events import SessionNote
from linx.domain.thread import Attachment, Message
from linx.ports.agent import Prompt
from linx.ports.session import SessionOptions
from linx.services.session.event_stream import EventStream
from linx.services.session.host import SessionParts
from linx.services.session.writer import SessionWriter

if TYPE_CHECKING:
    from linx.services.session.checkpoints import Checkpoints

# How many undos and own commands the agent is told of with one prompt. The latest are kept.
MAX_NOTES = 20


class SessionChanges:
    """Takes a Session's checkpoints around each turn, and loads that code only when needed."""

    def __init__(
        self,
        writer: SessionWriter,
        events: EventStream,
        options: SessionOptions,
        parts: SessionParts,
    ) -> None:
        self._writer, self._events, self._parts = writer, events, parts
        self._wanted = options.checkpoints and options.agent.tools and options.issue_id is None
        self._checkpoints: Checkpoints | None = None
        # The user's undos and own commands, which go with the next prompt.
        self.pending_notes: list[Attachment] = []
        # How many of them the prompt that is being stored covers.
        self._notes_in_prompt = 0

    def checkpoints(self) -> "Checkpoints":
        if not self._wanted:
            raise BadInput("This Session keeps no checkpoints. Run `linx` for an agent that does.")
        if self._checkpoints is None:
            from linx.services.session.checkpoints import Checkpoints

            record, parts = self._writer.record, self._parts
            store = parts.checkpoint_store(record)
            self._checkpoints = Checkpoints(store, self._writer, self._events, parts)
        return self._checkpoints

    def prepare(self) -> None:
        if self._wanted:
            self.checkpoints().prepare()

    async def with_undo_notes(self, prompt: Prompt) -> Prompt:
        """Return the prompt with the notes attached, unless it is one of the agent's commands."""
        self._notes_in_prompt = 0
        if self._wanted:
            await self.checkpoints().finish_undo()
        if prompt.is_command:
            return prompt
        if self._wanted:
            self.pending_notes += self.checkpoints().pop_undo_notes()
        self._notes_in_prompt = len(self.pending_notes)
        if len(self.pending_notes) > MAX_NOTES:
            note = f"The agent is told of only your last {MAX_NOTES} commands and undos."
            self._events.emit(SessionNote(note))
        return attrs.evolve(
            prompt, attachments=(*prompt.attachments, *self.pending_notes[-MAX_NOTES:])
        )

    def begin_turn(self, prompt: Message) -> None:
        """Start the checkpoint, now that the prompt and its notes are stored."""
        del self.pending_notes[: self._notes_in_prompt]
        if self._checkpoints:
            self._checkpoints.begin(prompt)

    async def wait_for_checkpoint(self, prompt: Prompt) -> Prompt:
        """Return the prompt, once the agent cannot change a file before its checkpoint."""
        return await self._checkpoints.wait_for_checkpoint(prompt) if self._checkpoints else prompt

    async def end_turn(self) -> None:
        if self._checkpoints:
            await self._checkpoints.end()

    async def close(self) -> None:
        if self._checkpoints:
            await self._checkpoints.close()
