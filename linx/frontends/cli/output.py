"""Printing. stdout carries the result; progress, notices and errors go to stderr."""

import json
import os
import sys
import time
from typing import TextIO

from linx.domain.errors import StorageError
from linx.frontends.text import escape_controls, masked, masked_json

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_ERASE_LINE = "\r\x1b[K"


_LOG_PROGRESS_SECONDS = 10
_next_logged: dict[str, float] = {}


class _LastLine:
    """What is on the terminal's last line, so that a notice never lands in the middle of text."""

    mid_line = False
    progress = False
    # In a log: the newest progress that was held back. It is printed before any other message.
    held: str | None = None


def styled(text: str, style: str | None, stream: TextIO) -> str:
    """Colour the text, if the stream is a terminal that wants colour."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not stream.isatty()
    return text if plain or not style else f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def write(text: str, style: str | None = None) -> None:
    """Write part of the result to stdout, masked. On a terminal, controls are escaped too."""
    _write(masked(text), style)


def _write(text: str, style: str | None = None) -> None:
    if text and (_LastLine.held or sys.stdout.isatty()):
        _clear_progress()
    if text and sys.stdout.isatty():
        _LastLine.mid_line = not text.endswith("\n")
        text = styled(escape_controls(text), style, sys.stdout)
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as failure:
        # What is left in the buffer would otherwise fail again, at Python's own last flush.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if isinstance(failure, BrokenPipeError):
            raise
        raise StorageError(
            f"Cannot write the output: {failure.strerror}. Send it somewhere else."
        ) from failure


def line(text: str = "", style: str | None = None) -> None:
    write(text + "\n", style)


def document(data: object) -> None:
    """Print the one JSON document that answers a query."""
    _json(data, indent=2)


def event_line(data: object) -> None:
    """Print JSON on one line."""
    _json(data, indent=None)


def notice(text: str, style: str | None = "dim", *, end: str = "\n") -> None:
    """Print a message on stderr, never in the middle of a line of the result."""
    _clear_progress()
    start = "\n" if _LastLine.mid_line and sys.stderr.isatty() else ""
    _LastLine.mid_line = False
    sys.stderr.write(start + styled(escape_controls(masked(text)), style, sys.stderr) + end)
    sys.stderr.flush()


def warning(text: str) -> None:
    notice(text, "yellow")


def error(text: str) -> None:
    notice(f"linx: {text}", "red")


def progress(text: str) -> None:
    """Show progress. On a terminal it replaces the one before, and a log gets one now and then."""
    if not sys.stderr.isatty():
        subject = text.partition(":")[0]
        if (_LastLine.held or "").partition(":")[0] == subject:
            _LastLine.held = None
        if time.monotonic() >= _next_logged.get(subject, 0):
            _next_logged[subject] = time.monotonic() + _LOG_PROGRESS_SECONDS
            notice(text)
        else:
            _clear_progress()
            _LastLine.held = text
        return
    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    notice(masked(text)[: width - 1], end="")
    _LastLine.progress = True


def _clear_progress() -> None:
    """Make way for other output: erase a terminal's progress, or bring a log's up to date."""
    if held := _LastLine.held:
        _LastLine.held = None
        notice(held)
    if _LastLine.progress:
        _LastLine.progress = False
        sys.stderr.write(_ERASE_LINE)
        sys.stderr.flush()


# Legal in JSON, but many line readers split at the first three and terminals obey the rest.
_ESCAPED = {code: f"\\u{code:04x}" for code in (0x2028, 0x2029, *range(0x7F, 0xA0))}


def _json(data: object, indent: int | None) -> None:
    # Masked first: an escape could hide a secret, and a number must stay one.
    text = json.dumps(masked_json(data), indent=indent, ensure_ascii=False)
    _write((text if text.isascii() else text.translate(_ESCAPED)) + "\n")


def allows_full_screen() -> bool:
    plain = os.environ.get("LINX_BACKEND_PLAIN", "").lower() in ("1", "true", "yes")
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not plain
