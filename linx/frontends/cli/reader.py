"""Reading stdin without blocking the event loop, and without consuming more than is asked for."""

import asyncio
import contextlib
import os
import select
import sys
from collections.abc import Iterator

from linx._util.tasks import readable
from linx._util.text import decode_mostly_utf8
from linx.domain.errors import BadInput
from linx.frontends.cli import output

INPUT_LIMIT = 20 * 2**20

_buffer = bytearray()


def is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


async def has_input(timeout: float) -> bool:
    """Whether a byte, or the end of the input, comes within `timeout` seconds.

    The command before linx in a shell pipeline is waited for, however long it takes.
    """
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(_readable(), timeout)
        return True
    if is_terminal():
        return False
    from linx.frontends.cli.pipeline import stdin_is_a_pipeline

    if not stdin_is_a_pipeline():
        # The writer may have written and ended while we looked for it.
        return _is_ready()
    output.notice("Waiting for the piped input.")
    await _readable()
    return True


async def read_line(
    prompt: str = "", *, hidden: bool = False, exact: bool = False, limit: int = INPUT_LIMIT
) -> str | None:
    """Return the next line without its ending, or None when the input has ended.

    A stray byte that is not UTF-8 is replaced, but refused in an `exact` line or a `hidden` one.
    """
    exact = exact or hidden
    with _unechoed() if hidden and is_terminal() else contextlib.nullcontext():
        if prompt:
            output.notice(prompt, "bold", end="" if is_terminal() else "\n")
        searched = 0
        while (end := _buffer.find(b"\n", searched)) < 0:
            searched = len(_buffer)
            if not await _fill(limit):
                return _pop_text(len(_buffer), exact=exact) or None
    return _pop_text(end + 1, exact=exact).removesuffix("\n").removesuffix("\r")


async def read_all() -> str:
    """Return the rest of the input. A stray byte that is not UTF-8 is replaced."""
    while await _fill(INPUT_LIMIT):
        pass
    return _pop_text(len(_buffer))


def discard_typeahead() -> None:
    """Drop the keys typed so far, so that they do not answer a question not yet shown."""
    if is_terminal():
        import termios

        _buffer.clear()
        termios.tcflush(0, termios.TCIFLUSH)


def _pop_text(count: int, *, exact: bool = False) -> str:
    """Remove `count` bytes from the buffer, and decode them."""
    data = bytes(_buffer[:count])
    del _buffer[:count]
    try:
        text = data.decode("utf-8-sig") if exact else decode_mostly_utf8(data)
    except UnicodeDecodeError:
        text = None
    if text is None:
        raise BadInput("The input is not UTF-8 text. Convert it, then try again.")
    return text


async def _fill(limit: int) -> bool:
    """Read more into the buffer. Return False at the end of the input."""
    if sys.stdin is None:
        return False
    await _readable()
    data = os.read(0, 2**16)
    _buffer.extend(data)
    if len(_buffer) > limit:
        # What follows the long line is kept, for a caller that goes on.
        _buffer[:] = data.partition(b"\n")[2]
        raise BadInput(f"The input is over the limit of {limit // 2**20} MiB. Send less.")
    return bool(data)


def _is_ready() -> bool:
    return sys.stdin is None or bool(select.select([0], [], [], 0)[0])


async def _readable() -> None:
    """Wait until stdin can be read."""
    # A file is always ready, and the event loop refuses to watch one.
    await (asyncio.sleep(0) if _is_ready() else readable(0))


@contextlib.contextmanager
def _unechoed() -> Iterator[None]:
    import termios

    before = termios.tcgetattr(0)
    quiet = [*before[:3], before[3] & ~termios.ECHO | termios.ECHONL, *before[4:]]
    termios.tcsetattr(0, termios.TCSADRAIN, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)
