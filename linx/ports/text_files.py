"""The files that the built-in agent works on."""

from pathlib import PurePath
from typing import Protocol


class TextFiles(Protocol):
    """Reads and writes text files. A BadInput names what is wrong with the path."""

    def read(self, file: PurePath) -> str | None:
        """Return the exact text, its BOM and line ends too, or None if nothing is there."""

    def read_bytes(self, file: PurePath) -> bytes | None:
        """Return the content of a file that may be an image, or None if nothing is there."""

    def write(self, file: PurePath, text: str) -> None:
        """Replace the text, keeping links, owner and permissions. Missing folders are made."""
