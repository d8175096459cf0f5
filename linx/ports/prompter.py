"""How a Conversation puts a question of its own to the person."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Option(NamedTuple):
    value: str
    label: str
    detail: str = ""


class Prompter(Protocol):
    """Asks the person. None means that they gave no answer. Either call may be cancelled."""

    async def choose(self, title: str, options: Sequence[Option]) -> str | None:
        """Show a list, and return the `value` of the option that was picked."""

    async def ask(self, prompt: str, *, hidden: bool = False) -> str | None:
        """Ask for one line of text, and return it."""
