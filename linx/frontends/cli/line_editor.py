"""The prompt of a line-by-line Session on a terminal. A paste of many lines is one message."""

import asyncio
import contextlib
import io
import signal
import sys
import termios
import tty
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.application import Application
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.input.typeahead import get_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output.vt100 import Vt100_Output

from linx.frontends.cli import output, reader
from linx.frontends.text import escape_controls, masked
from linx.ports.agent import AgentCommand
from linx.presentation.commands import COMMANDS

# How much of a line that is still arriving is shown above the prompt.
_PREVIEW = 500


class LineEditor:
    """A prompt with history, completion and editing keys, on prompt_toolkit."""

    def __init__(self) -> None:
        self._draft = ""
        self._screen = Vt100_Output.from_pty(sys.stderr)
        # Asking where the cursor is stalls on a terminal that does not answer.
        self._screen.enable_cpr = False
        self._messages = self._prompt()
        self._messages.completer = WordCompleter(self._command_names, sentence=True)
        self.more_commands: Callable[[], Sequence[AgentCommand]] = tuple

    def _command_names(self) -> list[str]:
        if not self._messages.default_buffer.text.startswith("/"):
            return []
        names = [each.name for each in COMMANDS] + [each.name for each in self.more_commands()]
        return [f"/{name}" for name in dict.fromkeys(names)]

    async def read(self) -> str | None:
        """Read the next message, or None at Ctrl+D. Cancelling this keeps the draft."""
        draft, self._draft = self._draft, ""
        try:
            return await _edit(self._messages, "> ", draft)
        except asyncio.CancelledError:
            self._draft = self._messages.default_buffer.text
            raise

    def put_back(self, text: str) -> None:
        """Return a message to the prompt, without losing what is there."""
        text = escape_controls(text)
        if self._messages.app.is_running:
            buffer = self._messages.default_buffer
            buffer.text = "\n\n".join(filter(None, (text, buffer.text)))
            buffer.cursor_position = len(buffer.text)
        else:
            self._draft = "\n\n".join(filter(None, (text, self._draft)))

    async def ask(self, question: str) -> str | None:
        """Read the answer to a question, or None at Ctrl+D.

        Keys from before the question do not answer it. They are kept for the next message.
        """
        prompt = self._prompt()
        early = get_typeahead(prompt.input)
        try:
            return await _edit(prompt, question, "")
        finally:
            store_typeahead(prompt.input, early)

    async def first_key(self) -> None:
        """Wait for a key, and leave it unread. Until then a reply streams with no prompt."""
        before = termios.tcgetattr(0)
        tty.setcbreak(0, termios.TCSANOW)
        self._screen.enable_bracketed_paste()
        self._screen.flush()
        try:
            while not await reader.has_input(60):
                pass
        finally:
            # The terminal may be gone.
            with contextlib.suppress(termios.error, OSError):
                termios.tcsetattr(0, termios.TCSANOW, before)
                self._screen.disable_bracketed_paste()
                self._screen.flush()

    def _prompt(self) -> PromptSession[str]:
        keys = KeyBindings()
        keys.add("c-c")(_interrupt)
        return PromptSession(
            output=self._screen,
            key_bindings=keys,
            complete_while_typing=False,
            reserve_space_for_menu=0,
            enable_suspend=True,
            erase_when_done=True,
        )


def _interrupt(event: KeyPressEvent) -> None:
    """Handle Ctrl+C: clear the draft, or with none raise SIGINT as outside the editor."""
    if event.current_buffer.text:
        event.current_buffer.reset(append_to_history=True)
    else:
        signal.raise_signal(signal.SIGINT)


async def _edit(prompt: PromptSession[str], label: str, draft: str) -> str | None:
    """Show the prompt until a line is entered, then leave that line in the scrollback."""
    output.notice("", None, end="")
    with _OutputAbovePrompt(prompt.app, sys.stderr).redirected() as above:
        try:
            typed = await prompt.prompt_async(
                lambda: ANSI(above.preview + escape_controls(masked(label))),
                default=draft,
                handle_sigint=False,
                set_exception_handler=False,
            )
        except EOFError:
            typed = None
    output.notice(label + (typed or ""), None)
    return typed


class _OutputAbovePrompt(io.TextIOBase):
    """Stands in for the terminal while a prompt is open, and keeps all output above that."""

    def __init__(self, app: Application[str], terminal: TextIO) -> None:
        self._app, self._terminal = app, terminal
        self._unfinished = ""

    @property
    def preview(self) -> str:
        return self._unfinished[-_PREVIEW:] + "\n" if self._unfinished else ""

    @contextlib.contextmanager
    def redirected(self) -> Iterator["_OutputAbovePrompt"]:
        piped = not sys.stdout.isatty()
        try:
            with (
                contextlib.redirect_stderr(self),
                contextlib.nullcontext() if piped else contextlib.redirect_stdout(self),
            ):
                yield self
        finally:
            self._put(self._unfinished)

    def write(self, text: str) -> int:
        lines, end, rest = (self._unfinished + text).rpartition("\n")
        # That is how progress takes itself back.
        self._unfinished = rest.rpartition("\r\x1b[K")[2]
        if end:
            if self._app.is_running:
                self._app.renderer.erase()
            self._put(lines + end)
        self._app.invalidate()
        return len(text)

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._terminal.fileno()

    def _put(self, text: str) -> None:
        self._terminal.write(text)
        self._terminal.flush()
