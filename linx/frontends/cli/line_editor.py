"""The prompt of a line-by-line Session on a terminal. A paste of many lines is one message."""

import asyncio
import sys

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.patch_stdout import patch_stdout

from linx.domain.commands import COMMANDS


class Interrupted(Exception):
    """Ctrl+C at an empty prompt."""


class LineEditor:
    def __init__(self) -> None:
        self._draft = ""
        screen = Vt100_Output.from_pty(sys.stderr)
        # Asking where the cursor is stalls on a terminal that does not answer.
        screen.enable_cpr = False
        self._prompt: PromptSession[str] = PromptSession(
            "> ",
            output=screen,
            completer=WordCompleter([f"/{command.name}" for command in COMMANDS], sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            enable_suspend=True,
            interrupt_exception=Interrupted,
        )

    async def read(self) -> str | None:
        """The next message, or None at Ctrl+D. Cancelling this keeps the draft for next time."""
        draft, self._draft = self._draft, ""
        try:
            with patch_stdout(raw=True):
                return await self._prompt.prompt_async(
                    default=draft, handle_sigint=False, set_exception_handler=False
                )
        except EOFError:
            return None
        except asyncio.CancelledError:
            self._draft = self._prompt.default_buffer.text
            raise
        except Interrupted:
            if not self._prompt.default_buffer.text:
                raise
            return ""
