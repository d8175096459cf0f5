"""What the full screen's editor needs from the person's machine."""

from collections.abc import Sequence
from typing import Protocol


class Desk(Protocol):
    """Every failure is a LinxError."""

    def history(self) -> Sequence[str]:
        """The last messages typed on this machine, the oldest first."""

    def remember(self, text: str) -> None:
        """Add a message to the history, with known secrets masked."""

    async def files(self, folder: str) -> Sequence[str]:
        """The files in a folder, relative to it and without those that git ignores."""

    async def edit(self, text: str) -> str:
        """Open the text in the person's own editor, on the terminal, and return what was saved."""

    async def copy(self, text: str) -> None:
        """Put the text on this machine's clipboard, if it has one."""
