"""What the full screen's editor needs from the person's machine."""

from collections.abc import Sequence
from typing import Protocol

from linx.domain.thread import Attachment


class EditorServices(Protocol):
    """History, file names, `$EDITOR` and the clipboard. Every failure is a LinxError."""

    def history(self) -> Sequence[str]:
        """Return the last messages typed on this machine, the oldest first."""

    def remember(self, text: str) -> None:
        """Add a message to the history, with known secrets masked."""

    def last_setup_choice(self) -> str | None:
        """Return what the person last chose at a start with no model connected."""

    def remember_setup_choice(self, choice: str) -> None: ...

    async def files(self, folder: str) -> Sequence[str]:
        """Return the files in a folder, relative to it and without those that git ignores."""

    async def edit(self, text: str) -> str:
        """Open the text in the person's own editor, on the terminal, and return what was saved."""

    async def copy(self, text: str) -> None:
        """Put the text on this machine's clipboard, if it has one."""

    async def clipboard_image(self) -> Attachment:
        """Return the image on this machine's clipboard, or raise BadInput if there is none."""
