"""Styled lines of text, measured in cells. All text reaches the screen through `paint`."""

import math
import re
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache

import urwid

from linx.frontends.text import escape_controls, masked
from linx.presentation.wording import duration

Span = tuple[Hashable, str]
Row = tuple[Span, ...]
BLANK: Row = ()
# Where in a row the terminal's cursor stands.
CURSOR: Span = ("cursor", "")

# Chinese, Japanese and emoji may be broken anywhere; other scripts only at a space.
_WORD = re.compile(r"[^ \u2e80-\U0010ffff]*")


def cells(text: str) -> int:
    """Return how many terminal cells the text takes."""
    return len(text) if text.isascii() else urwid.calc_width(text, 0, len(text))


def text_of(row: Iterable[Span]) -> str:
    return "".join(text for _, text in row)


def width_of(row: Iterable[Span]) -> int:
    return cells(text_of(row))


def layered(*styles: Hashable) -> Hashable:
    """Combine several styles, the innermost first."""
    return styles[0] if len(styles) == 1 else urwid.LayeredAttr(*styles)


def hyperlink(address: str) -> Hashable:
    """Return the style of a link that a click opens whole, however many rows it takes."""
    return layered(urwid.AttrSpec(hyperlink=address), "link")


def lines_of(spans: Iterable[Span]) -> list[Row]:
    """Split spans at their line ends, with secrets masked, controls escaped and tabs expanded.

    All text but the editor's own comes through here. What splits a text first masks it first.
    """
    lines: list[list[Span]] = [[]]
    for style, text in spans:
        first, *rest = escape_controls(masked(text)).expandtabs(4).split("\n")
        lines[-1].append((style, first))
        lines.extend([(style, line)] for line in rest)
    return [tuple(line) for line in lines]


def wrap(spans: Iterable[Span], width: int, *, words: bool = True) -> list[Row]:
    """Break spans into rows of at most `width` cells: between words, or else anywhere."""
    return [
        row
        for line in lines_of(spans)
        for row in cut(line, _breaks(text_of(line), max(width, 2), words))
    ]


def _breaks(text: str, width: int, words: bool) -> Iterator[tuple[int, int]]:
    """Yield the start and end offset of each row of a wrapped line."""
    start = 0
    while (end := max(urwid.calc_text_pos(text, start, len(text), width)[0], start + 1)) < len(
        text
    ):
        if words and " " < text[end] < "\u2e80":
            split_word = _WORD.match(text[start:end][::-1])
            if split_word and split_word.end() < len(text[start:end].lstrip()):
                end -= split_word.end()
        yield start, end
        start = end + (words and text[end] == " ")
    yield start, len(text)


def cut(row: Row, ranges: Iterable[tuple[int, int]]) -> Iterator[Row]:
    """Yield the parts of a row between pairs of character offsets, which must ascend."""
    index = offset = 0
    for start, end in ranges:
        part = []
        while index < len(row) and offset < end:
            style, text = row[index]
            if piece := text[max(start - offset, 0) : end - offset]:
                part.append((style, piece))
            if offset + len(text) > end:
                break
            index, offset = index + 1, offset + len(text)
        yield tuple(part)


def clip(spans: Iterable[Span], width: int) -> Row:
    """Fit spans into one row, which ends in an ellipsis if something is left out."""
    row, *more = lines_of((style, masked(text)[: width * 8 + 8]) for style, text in spans)
    text = text_of(row)
    if cells(text) <= width and not more:
        return row
    end = urwid.calc_text_pos(text, 0, len(text), max(width - 1, 0))[0]
    return (*next(cut(row, [(0, end)])), ("dim", "…"))


def pad(row: Row, width: int) -> Row:
    return (*row, ("plain", " " * (width - width_of(row))))


def fill_background(row: Row, width: int, style: str) -> Row:
    """Put the row on a background that runs the whole width."""
    return tuple((layered(inner, style), text) for inner, text in pad(row, width))


def justify(left: Iterable[Span], right: Iterable[Span], width: int) -> Row:
    """Make one row with `right` at its far end, in at most two thirds of it."""
    end = clip(right, width * 2 // 3)
    room = width - width_of(end)
    return (*pad(clip(left, room - 1 if end else room), room), *end)


def hanging_indent(first: Span, rows: Iterable[Row], rest: Span | None = None) -> list[Row]:
    """Put `first` before the first row, and `rest` or as many spaces before the others."""
    rest = rest or ("plain", " " * cells(first[1]))
    return [(rest if number else first, *row) for number, row in enumerate(rows)]


def bullet(mark: Span, spans: Iterable[Span], width: int) -> list[Row]:
    """Wrap spans with a hanging indent after `mark`."""
    return hanging_indent(mark, wrap(spans, width - cells(mark[1])))


def boxed(title: Row, rows: Iterable[Row], width: int, style: str) -> list[Row]:
    """Draw a frame around rows that are at most `width - 4` wide."""
    title = clip(title, width - 6)
    top = ((style, "╭─ "), *title, (style, " " + "─" * (width - 5 - width_of(title)) + "╮"))
    inside = [((style, "│ "), *pad(row, width - 4), (style, " │")) for row in rows]
    return [top, *inside, ((style, "╰" + "─" * (width - 2) + "╯"),)]


def rule(left: Row, right: Row, width: int) -> Row:
    """Draw a line across the screen, with words set into it."""
    end: Row = (("plain", " "), *clip(right, width // 2), ("plain", " ")) if text_of(right) else ()
    room = width - width_of(end) - 4
    start: Row = (("plain", " "), *clip(left, room - 2), ("plain", " ")) if text_of(left) else ()
    line = "─" * (room - width_of(start))
    return (("border", "──"), *start, ("border", line), *end, ("border", "──"))


def legend(keys: Iterable[tuple[str, str]], width: int) -> list[Row]:
    """List keys with what they do."""
    return flow(((("key", key), ("plain", f" {meaning}")) for key, meaning in keys), width, 3)


def flow(entries: Iterable[Row], width: int, gap: int) -> list[Row]:
    """Put entries side by side. An entry is not split between rows if it fits in one."""
    rows: list[Row] = []
    for entry in entries:
        if rows and width_of(rows[-1]) + gap + width_of(entry) <= width:
            rows[-1] += (("plain", " " * gap), *entry)
        else:
            rows += wrap(entry, width)
    return rows


def paint(rows: Sequence[Row], width: int) -> urwid.Canvas:
    """Turn rows into an urwid canvas, with the cursor where CURSOR stands."""
    canvas = urwid.CanvasCombine([(_painted(row, width), None, False) for row in rows])
    for number, row in enumerate(rows):
        if CURSOR in row:
            canvas.cursor = (min(width_of(row[: row.index(CURSOR)]), width - 1), number)
    return canvas


@lru_cache(maxsize=512)
def _painted(row: Row, width: int) -> urwid.Canvas:
    markup = [(style, escape_controls(text).replace("\n", " ")) for style, text in row if text]
    return urwid.Text([*markup] or "", wrap="clip").render((width,))


_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPIN_SECONDS = 0.125


def seconds_until(moment: datetime) -> float:
    return moment.timestamp() - time.time()


def format_clock(seconds: float) -> str:
    """Format a time that counts up or down, rounded up and never negative."""
    return duration(max(math.ceil(seconds), 0))


def format_count(number: int) -> str:
    """Format a count briefly, as in 950, 1.2k or 3.4M."""
    if number >= 999_950:
        return f"{number / 1e6:.1f}M"
    return f"{number / 1e3:.1f}k" if number >= 1_000 else str(number)


def spinner() -> str:
    return _SPINNER[int(time.monotonic() / SPIN_SECONDS) % len(_SPINNER)]
