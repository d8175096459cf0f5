"""Calling back a person who has looked away, with the bell and the window's title."""

import contextlib
import os
import sys
import time
from collections.abc import Callable

from linx.frontends.text import one_line

# Work that ends this long after the last key was probably not watched.
_LONG_SECONDS = 10
_TITLE_PUSH, _TITLE_POP = "\x1b[22;0t", "\x1b[23;0t"


class BellAndTitle:
    """Rings and sets the title as `LINX_NOTIFY` allows. `set_title(None)` restores the title.

    A title holds only linx's own words and the name of the folder that it was started in.
    """

    def __init__(self, bell: Callable[[], None], set_title: Callable[[str | None], None]) -> None:
        self._bell, self._set_title = bell, set_title
        wanted = os.environ.get("LINX_NOTIFY", "").strip().lower()
        self._rings = wanted not in ("off", "0", "title")
        self._titles = wanted not in ("off", "0", "bell")
        after = os.environ.get("LINX_NOTIFY_AFTER", "").strip()
        self._long = float(after) if after.isdecimal() else _LONG_SECONDS
        self._folder = one_line(os.path.basename(os.environ.get("PWD", "")))
        self._typed_at = time.monotonic()
        self._busy = self._titled = False

    def waiting(self, words: str = "Waiting for you") -> None:
        """Say that a request or a question waits."""
        self._notify(f"? {words}")

    def working(self, busy: bool) -> None:
        """Follow whether there is work under way, and say when long work has ended."""
        ended, self._busy = self._busy and not busy, busy
        if ended and time.monotonic() - self._typed_at >= self._long:
            self._notify("✓ Turn ended")

    def typed(self) -> None:
        """Record that the person is here."""
        self._typed_at = time.monotonic()
        self.restore_title()

    def restore_title(self) -> None:
        if self._titled:
            self._titled = False
            # A terminal that cannot restore a title shows its default in place of an empty one.
            self._set_title("")
            self._set_title(None)

    def _notify(self, words: str) -> None:
        if self._titles:
            self._titled = True
            self._set_title(" · ".join(filter(None, (words, "linx", self._folder))))
        if self._rings:
            self._bell()


def line_notifier() -> BellAndTitle:
    """Return a BellAndTitle that writes to stderr, for a terminal without the full screen."""
    # Kept now, as an open prompt puts a stream of whole lines in its place.
    terminal, saved = sys.stderr.fileno(), False

    def write(sequence: str) -> None:
        # After SIGHUP there is no terminal to write to.
        with contextlib.suppress(OSError):
            os.write(terminal, sequence.encode())

    def set_title(title: str | None) -> None:
        nonlocal saved
        if os.environ.get("TERM") != "linux":
            push = "" if saved else _TITLE_PUSH
            write(_TITLE_POP if title is None else f"{push}\x1b]2;{title}\x07")
            saved = title is not None

    return BellAndTitle(lambda: write("\x07"), set_title)
