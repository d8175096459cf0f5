"""The terminal itself: taking it, keys and pastes, drawing, and giving it back."""

import asyncio
import contextlib
import os
import re
import select
import signal
import sys
import termios
import tty
from collections.abc import Callable, Coroutine, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final, Literal, Protocol

import urwid

from linx._util.tasks import cancel_and_wait
from linx.frontends.text import masked
from linx.frontends.tui.rows import BLANK, Row, paint
from linx.presentation.commands import ACTIONS

if TYPE_CHECKING:
    from linx.frontends.notifier import BellAndTitle

Shade = Literal["dark", "light"]
PaletteEntry = tuple[str, str, str, str, str, str]

# Name: the terminal's own colour, which suits any background; the look with no colour at all;
# then "text/background" among 256 colours, for a terminal known to be dark and to be light.
_STYLES = {
    "plain": ("inherit", "default", "inherit", "inherit"),
    "dim": ("default,faint", "faint", "h245", "h242"),
    "border": ("default,faint", "faint", "h240", "h249"),
    "strong": ("inherit,bold", "bold", "inherit,bold", "inherit,bold"),
    "em": ("inherit,italics", "italics", "inherit,italics", "inherit,italics"),
    "s": ("inherit,strikethrough", "strikethrough", "h245,strikethrough", "h242,strikethrough"),
    "thought": ("default,faint,italics", "italics", "h245,italics", "h242,italics"),
    "accent": ("dark cyan", "bold", "h80", "h30"),
    "heading": ("dark cyan,bold", "bold,underline", "h80,bold", "h24,bold"),
    "link": ("dark cyan,underline", "underline", "h111,underline", "h26,underline"),
    "code": ("dark magenta", "bold", "h183", "h90"),
    "good": ("dark green", "default", "h114", "h28"),
    "bad": ("dark red", "bold", "h210", "h160"),
    "warn": ("brown", "bold", "h221", "h130"),
    "key": ("dark cyan,bold", "bold", "h80,bold", "h30,bold"),
    "said": ("default,bold", "bold", "h255/h237", "h233/h254"),
    "chosen": ("default,standout", "standout", "h255,bold/h238", "h233,bold/h253"),
    "found": ("brown,standout", "standout", "h16/h221", "h16/h221"),
    "added": ("dark green", "bold", "h114/h235", "h22/h194"),
    "removed": ("dark red", "faint", "h210/h235", "h88/h224"),
    "keyword": ("dark magenta", "bold", "h176", "h90"),
    "name": ("dark cyan", "default", "h111", "h25"),
    "string": ("dark green", "default", "h150", "h28"),
    "number": ("dark red", "default", "h216", "h130"),
}
# Among 256 colours no red or green is faint enough to lie behind text. With more, these are.
_TINTS = {
    "dark": {"added": "#c3ecc9/#1b3524", "removed": "#f2c4c4/#42222a"},
    "light": {"added": "#14451f/#dff7e3", "removed": "#741a1f/#ffe7e5"},
}


def palette(shade: Shade | None, colours: int) -> list[PaletteEntry]:
    """Return urwid's palette for a background and a number of colours."""
    tints = _TINTS[shade] if shade and colours > 256 else {}
    entries = []
    for name, (own, mono, dark, light) in _STYLES.items():
        look = tints.get(name) or {"dark": dark, "light": light, None: own}[shade]
        text, _, ground = look.partition("/")
        entries.append((name, own, "inherit", mono, text, ground or "inherit"))
    return entries


def shade_of(env: Mapping[str, str], background: str | None) -> Shade | None:
    """Tell whether the background is dark or light, or return None if that is unknown.

    `background` is the terminal's own answer, such as `rgb:ffff/ffff/dddd`.
    """
    chosen = env.get("LINX_THEME", "").strip().lower()
    if chosen in ("dark", "light"):
        return "dark" if chosen == "dark" else "light"
    found = re.match(r"rgba?:(\w\w)\w*/(\w\w)\w*/(\w\w)", background or "")
    if not found:
        return None
    red, green, blue = (int(part, 16) for part in found.groups())
    return "light" if 0.3 * red + 0.59 * green + 0.11 * blue > 127 else "dark"


# Events are drawn together at this pace. Keys are drawn at once.
_FRAME = 1 / 25
_WHEEL = {4: -3, 5: 3}
_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"
# Below this size the view is cut off, instead of squeezed any further.
_LEAST_WIDTH, _LEAST_HEIGHT = 16, 4


class View(Protocol):
    """What a Terminal shows and sends its input to: the chat screen or the dashboard."""

    def rows(self, width: int, height: int) -> list[Row]:
        """Draw the whole screen. If there are too many rows, the first ones are left out."""

    def key(self, key: str) -> None: ...

    def paste(self, text: str) -> None: ...

    def scroll(self, rows: int, at: int) -> None:
        """Scroll by `rows`, as the wheel was turned over row `at`."""

    def click(self, at: int) -> None: ...


class _Root(urwid.Widget):
    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view

    def sizing(self) -> frozenset[urwid.Sizing]:
        return frozenset([urwid.BOX])

    def render(self, size: Any, focus: bool = False) -> urwid.Canvas:
        width, height = max(size[0], 1), max(size[1], 1)
        rows = self._view.rows(max(width, _LEAST_WIDTH), max(height, _LEAST_HEIGHT))
        return paint(([BLANK] * height + rows)[-height:], width)

    def refresh(self) -> None:
        self._invalidate()


class _ScreenLoop(urwid.MainLoop):
    """urwid's main loop with a guard around drawing, whose failures asyncio would only log."""

    around_drawing: Callable[[], contextlib.AbstractContextManager[None]]

    def draw_screen(self) -> None:
        with self.around_drawing():
            super().draw_screen()


def typed_ahead() -> str:
    """Return what was typed while linx started. Taking the terminal would throw it away."""
    mode = termios.tcgetattr(sys.stdin)
    # An unfinished line can be read only once the terminal no longer waits for its end.
    tty.setcbreak(sys.stdin, termios.TCSANOW)
    typed = b""
    while select.select([sys.stdin], [], [], 0)[0] and (more := os.read(0, 4096)):
        typed += more
    termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
    return typed.decode(errors="replace")


class Terminal:
    """Owns the terminal while a View is shown, and the tasks that run behind it.

    Any failure in a key handler, a drawing or a spawned task ends `show` with that failure.
    """

    def __init__(self) -> None:
        urwid.set_encoding("utf-8")
        self._screen = urwid.display.raw.Screen(
            sys.stdin, sys.stdout, bracketed_paste_mode=True, extended_keys=True
        )
        self._palette_key = shade_of(os.environ, None), self._screen.colors
        self._closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._due: asyncio.TimerHandle | None = None
        self._pasted: bytearray | None = None

    async def show(self, view: View, work: Coroutine[Any, Any, object]) -> None:
        """Draw the view, and only then start the work. Returns when that ends, or on `close`."""
        self._view, self._root = view, _Root(view)
        self._loop = _ScreenLoop(
            self._root,
            palette(*self._palette_key),
            self._screen,
            input_filter=self._input,
            event_loop=urwid.AsyncioEventLoop(),
        )
        self._loop.around_drawing = self._drawing
        # All are keys here. As signals they would reach child processes, and drop unread input.
        off: Final = "undefined"
        self._screen.tty_signal_keys(intr=off, quit=off, start=off, stop=off, susp=off, keep=True)
        with contextlib.closing(work), self._loop.start():
            self._loop.draw_screen()
            self.spawn(work).add_done_callback(lambda _: self.close())
            try:
                await self._closed
            finally:
                await cancel_and_wait(self._tasks)
                # After SIGHUP there is no terminal to write to.
                with contextlib.suppress(OSError):
                    self.notifier.restore_title()

    def close(self, failure: BaseException | None = None) -> None:
        if not self._closed.done():
            self._closed.set_exception(failure) if failure else self._closed.set_result(None)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Start a task that is cancelled when the screen closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)
        return task

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self.close(task.exception())
        self.redraw()

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Close the screen with any failure in the block."""
        try:
            yield
        except Exception as failure:
            self.close(failure)

    def redraw(self, after: float = _FRAME) -> None:
        """Draw within that many seconds. A view that moves asks again each time it is drawn."""
        loop = asyncio.get_running_loop()
        if self._due and self._due.when() <= loop.time() + after:
            return
        if self._due:
            self._due.cancel()
        self._due = loop.call_later(after, self._draw)

    def _draw(self) -> None:
        self._due = None
        if self._screen.started:
            self._loop.draw_screen()

    @contextlib.contextmanager
    def _drawing(self) -> Iterator[None]:
        if self._due:
            self._due.cancel()
            self._due = None
        with self.guarded():
            self._disable_cr_translation()
            # The terminal names its background and its colours some time after the first frame.
            shade = shade_of(os.environ, self._screen.terminal_default_colors[1])
            if (shade, self._screen.colors) != self._palette_key:
                self._palette_key = shade, self._screen.colors
                self._screen.register_palette(palette(*self._palette_key))
                self._screen.clear()
            self._root.refresh()
            yield

    def _disable_cr_translation(self) -> None:
        """Stop the terminal from turning CR into LF.

        This tells Enter from Ctrl+J, and a pasted CRLF from two lines. urwid undoes it on a stop.
        """
        with contextlib.suppress(termios.error):  # The terminal is gone, and SIGHUP will follow.
            mode = termios.tcgetattr(sys.stdin)
            if mode[0] & termios.ICRNL:
                mode[0] &= ~termios.ICRNL
                termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)

    def _input(self, keys: list[Any], raw: list[int]) -> list[Any]:
        with self.guarded():
            data = bytes(raw)
            if self._pasted is not None:
                data = self._paste(data)
            for key in ["ctrl j"] if raw == [10] and keys == ["enter"] and data else keys:
                data = self._route(key, data)
        return [key for key in keys if key == "window resize" or ACTIONS.get(key) == "redraw"]

    def _paste(self, data: bytes) -> bytes:
        """Add raw bytes to the paste, and return those after its end.

        Read as keys, its controls would lose their identity.
        """
        assert self._pasted is not None
        inside, _, rest = data.partition(_PASTE_END)
        self._pasted += inside
        return rest

    def _route(self, key: Any, data: bytes) -> bytes:
        """Act on one key, and return the raw bytes in which a later paste may start."""
        if self._pasted is not None:
            if key == "end paste":
                text, self._pasted = self._pasted.decode(errors="replace"), None
                self._view.paste(text.replace("\r\n", "\n").replace("\r", "\n"))
        elif key == "begin paste":
            self.notifier.typed()
            self._pasted = bytearray()
            return self._paste(data.partition(_PASTE_START)[2])
        elif isinstance(key, tuple):
            self._mouse(key)
        elif ACTIONS.get(key) == "suspend":
            os.killpg(0, signal.SIGTSTP)
        elif key not in ("window resize", "focus in", "focus out"):
            self.notifier.typed()
            self._view.key(key)
        return data

    def _mouse(self, event: tuple[Any, ...]) -> None:
        match event:
            case ("mouse press", button, _, row) if button in _WHEEL:
                self._view.scroll(_WHEEL[button], row)
            case ("mouse press", 1, _, row):
                self._view.click(row)

    @cached_property
    def notifier(self) -> "BellAndTitle":
        from linx.frontends.notifier import BellAndTitle

        return BellAndTitle(self._bell, self._screen.set_title)

    def _bell(self) -> None:
        if self._screen.started:
            self._screen.bell()

    def copy(self, text: str) -> None:
        self._screen.copy_to_clipboard(masked(text))

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """Give the terminal to another program for the length of the block."""
        return self._loop.paused()
