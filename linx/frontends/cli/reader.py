"""Reading stdin without blocking the event loop, and without consuming more than is asked for."""

import asyncio
import contextlib
import os
import select
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from linx._util.text import decode_mostly_utf8
from linx.domain.errors import BadInput
from linx.frontends.cli import output

# Telling a shell pipeline from a pipe that a parent merely left open.
#
# Both are a silent pipe on stdin. In `slow | linx`, another command holds the writing end, and
# closes it when it ends. A program that starts linx with a pipe holds that end itself, and may well
# be waiting for linx to end first.


_SHELLS = {"sh", "ash", "bash", "dash", "fish", "ksh", "mksh", "nu", "tcsh", "zsh"}


def stdin_is_a_pipeline() -> bool:
    """Whether stdin is a pipe that another command writes to, and none of our ancestors."""
    if not stat.S_ISFIFO(os.fstat(0).st_mode):
        return False
    us = psutil.Process()
    writers, hidden = set(), set()
    for pid in psutil.pids():
        try:
            if _writes_to_our_stdin(pid):
                writers.add(pid)
        except OSError:
            hidden.add(pid)
    if writers:
        return writers.isdisjoint(process.pid for process in [us, *us.parents()])
    if _parent_shares_our_stdin():
        return False
    # The files of `sudo slow` cannot be seen, and on macOS nobody's can.
    return any(_is_in_our_job(pid) for pid in hidden - {us.pid})


def _writes_to_our_stdin(pid: int) -> bool:
    """Whether a process has our stdin open for writing. Raise OSError if that is hidden."""
    ours = os.readlink("/proc/self/fd/0")
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # It was closed just now.
            # The link's own mode says how the file was opened.
            if os.readlink(link) == ours and link.lstat().st_mode & stat.S_IWUSR:
                return True
    return False


def _parent_shares_our_stdin() -> bool:
    try:
        return os.path.samestat(os.stat(f"/proc/{os.getppid()}/fd/0"), os.fstat(0))
    except OSError:
        return False


def _is_in_our_job(pid: int) -> bool:
    """Whether the shell that started us started this process too, in the same process group."""
    try:
        parent = psutil.Process(pid).parent()
        is_sibling = parent is not None and parent.pid == os.getppid()
        return is_sibling and os.getpgid(pid) == os.getpgrp() and _is_shell(os.getppid())
    except (psutil.Error, OSError):
        return False


def _is_shell(pid: int) -> bool:
    # A shell that runs a script may go by the script's name.
    process = psutil.Process(pid)
    return process.name() in _SHELLS or os.path.basename(process.exe()) in _SHELLS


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
    from linx.frontends.cli.reader import stdin_is_a_pipeline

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
    if _is_ready():
        return await asyncio.sleep(0)
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(0)
    return None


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
