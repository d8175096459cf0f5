"""`linx sandbox -- COMMAND`: one command, confined to the current folder."""

import argparse
import asyncio
import contextlib
import os
import select
import shutil
import signal
import termios
import threading
import tty
from collections.abc import Iterator

from linx._util.text import is_yes
from linx.app import App
from linx.domain.approval import Approval
from linx.domain.errors import BadInput
from linx.domain.events import SessionEvent, SessionNote
from linx.frontends.cli import output, reader
from linx.frontends.text import one_line
from linx.ports.session import SessionOptions

_BLOCK = 65536


async def sandbox(app: App, args: argparse.Namespace) -> int:
    """Run the command, and return its exit code."""
    if not (argv := args.agent_args):
        raise BadInput("Name the command after --, as in `linx sandbox -- npm test`.")
    # A program that is piped to `less` shares the keyboard, and so gets no terminal of its own.
    setsid = shutil.which("setsid", path=os.defpath)
    terminal = InnerTerminal() if setsid and os.isatty(0) and os.isatty(1) else None
    options = SessionOptions(
        cwd=os.getcwd(),
        allow=args.allow,
        deny=args.deny,
        approval_timeout=args.approval_timeout,
        on_approval=terminal.ask if terminal else None,
        sandbox=True,
    )
    environment = app.environment(options, _show_note)
    try:
        await environment.start()
        argv = [str(setsid), "--ctty", "--wait", "--", *argv] if terminal else argv
        with terminal.attached() if terminal else _watched_stderr() as printed:
            code = await environment.run_attached(argv)
        for sentence in environment.explain(printed.decode(errors="replace")) if code else ():
            output.warning(sentence)
        return code
    finally:
        await environment.close()


@contextlib.contextmanager
def _watched_stderr() -> Iterator[bytearray]:
    """Pass stderr through a pipe for the block, and yield the end of what went through.

    A terminal would lose its colours by that, and a stream shared with stdout its order.
    """
    printed = bytearray()
    if os.isatty(2) or os.path.sameopenfile(1, 2):
        yield printed
        return
    real, (reading, writing) = os.dup(2), os.pipe()

    def relay() -> None:
        with contextlib.suppress(OSError), open(reading, "rb", buffering=0) as pipe:
            while data := pipe.read(_BLOCK):
                _pass_on(data, real, printed)

    (relaying := threading.Thread(target=relay, daemon=True)).start()
    os.dup2(writing, 2)
    os.close(writing)
    try:
        yield printed
    finally:
        os.dup2(real, 2)
        relaying.join()
        os.close(real)


def _pass_on(data: bytes, descriptor: int, printed: bytearray) -> None:
    """Write all of a program's output, and keep its end in `printed`."""
    printed[:] = (printed + data)[-_BLOCK:]
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # Node.js makes the pipes that it shares non-blocking.
            select.select([], [descriptor], [])


def _show_note(event: SessionEvent) -> None:
    if isinstance(event, SessionNote):
        output.warning(event.message)


class InnerTerminal:
    """A pseudo-terminal between the person's own and the program.

    The program gets Ctrl+C, job control and resizes from it, and never holds the real one. So
    while linx asks a question there, the program can neither draw over it nor read the answer.
    """

    def __init__(self) -> None:
        self._asking = asyncio.Lock()
        self._typed, self._printed = b"", bytearray()

    @contextlib.contextmanager
    def attached(self) -> Iterator[bytearray]:
        """Put it in the place of each of linx's own streams that is a terminal, for the block.

        Yield the end of what the program prints.
        """
        loop = asyncio.get_running_loop()
        self._outer, self._inner = os.openpty()
        self._real = {number: os.dup(number) for number in (0, 1, 2) if os.isatty(number)}
        self._modes = termios.tcgetattr(0)
        termios.tcsetattr(self._inner, termios.TCSANOW, self._modes)
        os.set_blocking(self._outer, False)
        self._resize()
        loop.add_signal_handler(signal.SIGWINCH, self._resize)
        self._connect()
        try:
            yield self._printed
        finally:
            self._disconnect()
            loop.remove_signal_handler(signal.SIGWINCH)
            for descriptor in (self._outer, self._inner, *self._real.values()):
                os.close(descriptor)
            self._real = {}

    async def ask(self, approval: Approval) -> bool:
        """Ask the person whether the program may reach a host."""
        async with self._asking:
            self._disconnect()
            try:
                reader.discard_typeahead()
                output.notice(f"\nThe command wants {one_line(approval.request.subject)}", "yellow")
                return is_yes(await reader.read_line("Allow it? [y/N] ") or "")
            finally:
                if self._real:
                    self._connect()

    def _connect(self) -> None:
        loop = asyncio.get_running_loop()
        tty.setraw(self._real[0], termios.TCSANOW)
        for number in self._real:
            os.dup2(self._inner, number)
        loop.add_reader(self._real[0], self._on_keys)
        loop.add_reader(self._outer, self._show)

    def _disconnect(self) -> None:
        loop = asyncio.get_running_loop()
        loop.remove_reader(self._real[0])
        loop.remove_reader(self._outer)
        loop.remove_writer(self._outer)
        # More than a terminal holds, and still an end if the program never stops writing.
        for _ in range(32):
            if not self._show():
                break
        for number, real in self._real.items():
            os.dup2(real, number)
        with contextlib.suppress(termios.error):  # The window has been closed.
            termios.tcsetattr(0, termios.TCSADRAIN, self._modes)

    def _on_keys(self) -> None:
        try:
            keys = os.read(self._real[0], _BLOCK)
        except OSError:
            keys = b""
        if not keys:
            asyncio.get_running_loop().remove_reader(self._real[0])
        self._typed += keys
        self._pass_keys()

    def _pass_keys(self) -> None:
        """Pass on what fits. Waiting for a program that does not read would stop its output too."""
        with contextlib.suppress(BlockingIOError):
            self._typed = self._typed[os.write(self._outer, self._typed) :]
        if self._typed:
            asyncio.get_running_loop().add_writer(self._outer, self._pass_keys)
        else:
            asyncio.get_running_loop().remove_writer(self._outer)

    def _show(self) -> bool:
        """Show what the program has written, and return whether there was any."""
        try:
            _pass_on(os.read(self._outer, _BLOCK), self._real[1], self._printed)
        except OSError:
            return False
        return True

    def _resize(self) -> None:
        with contextlib.suppress(termios.error):
            termios.tcsetwinsize(self._inner, termios.tcgetwinsize(self._real[1]))
