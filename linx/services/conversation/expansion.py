"""From what a person types to what an agent is sent, the same for every front-end."""

import asyncio

import attrs

from linx.domain.events import NoteLevel, SessionNote
from linx.domain.session import BUILT_IN
from linx.domain.thread import Attachment
from linx.ports.folders import UserFolders
from linx.presentation.commands import split_command
from linx.services.conversation.custom_commands import CustomCommand, CustomCommands
from linx.services.conversation.mentions import MentionReader
from linx.services.session.session import Session


@attrs.frozen(kw_only=True)
class ExpandedMessage:
    text: str
    files: tuple[Attachment, ...]
    # One for each named file that cannot go along.
    warnings: tuple[str, ...]
    was_command: bool

    def notes(self) -> list[SessionNote]:
        """Return what the person is told of each named file."""
        attached = [SessionNote(f"attached {file.name}") for file in self.files]
        return attached + [SessionNote(each, NoteLevel.WARNING) for each in self.warnings]


@attrs.frozen
class MessageExpander:
    """Puts a Markdown command's text in place of its name, and reads the mentioned files."""

    _session: Session
    _reader: MentionReader
    _places: UserFolders

    def commands(self) -> CustomCommands:
        return CustomCommands(self._places, self._reader)

    async def expand(self, typed: str) -> ExpandedMessage:
        """Return the message to send. Raise BadInput if it names a damaged command."""
        name, arguments = split_command(typed) or ("", "")
        command = await self._command(name) if name else None
        text = command.message(arguments) if command else typed
        # A repo's command may not name a file outside the repo, though its arguments may.
        by_user = arguments if command and not command.is_own else text
        # Shrinking an image takes long enough to hold up the screen.
        files, warnings = await asyncio.to_thread(self._reader.read, text, by_user)
        return ExpandedMessage(
            text=text, files=tuple(files), warnings=tuple(warnings), was_command=bool(command)
        )

    async def _command(self, name: str) -> CustomCommand | None:
        """Return the command of this name, unless a backend offers it, as Claude does its own."""
        command = self.commands().find(name)
        if command and self._session.record.backend != BUILT_IN:
            await self._session.start()
            if any(offered.name.lower() == name for offered in self._session.commands):
                return None
        return command
