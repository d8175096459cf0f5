"""A scrolling view of items that draws only those in sight."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise

from linx.frontends.tui.items import Item
from linx.frontends.tui.rows import BLANK, Row, cut, text_of
from linx.presentation.commands import ACTIONS

# An item's number and a row of it. Items from the past get negative numbers.
Position = tuple[int, int]
_MAX_DRAWN = 500


class Transcript:
    """Numbered items with scrolling, folding and search.

    It follows the end until it is scrolled, and then stays put until it is back there.
    """

    def __init__(self, past: Iterable[Sequence[Item]] = ()) -> None:
        """Start with `past`: groups of items, the newest first, read only as needed."""
        self._past = iter(past)
        self._items: dict[int, Item] = {}
        self._drawn: dict[int, tuple[tuple[int, bool], list[Row]]] = {}
        self._first = self._end = 0
        self._top: Position | None = None
        self._width, self._height = 80, 24
        self._shown: list[Position] = []
        self._unfolded = False
        self._toggled: set[int] = set()
        self._pattern: re.Pattern[str] | None = None
        self._found: Position | None = None

    @property
    def scrolled(self) -> bool:
        return self._top is not None

    def add(self, item: Item) -> int:
        """Append an item, and return its number."""
        self._items[self._end] = item
        self._end += 1
        return self._end - 1

    def replace(self, number: int, item: Item) -> None:
        self._items[number] = item
        self._drawn.pop(number, None)

    @property
    def last(self) -> Item | None:
        return self._items.get(self._end - 1)

    def is_last(self, number: int | None) -> bool:
        return number == self._end - 1

    def rows(self, width: int, height: int) -> list[Row]:
        self._width, self._height = width, height
        if self._top is not None:
            self._scroll_to(self._top)
        if self._top is None:
            self._shown = list(islice(self._up((self._end, 0)), height))[::-1]
        rows = [self._marked(position) for position in self._shown]
        return rows + [BLANK] * (height - len(rows))

    def scroll(self, rows: int) -> None:
        top = self._top or next(iter(self._shown), (self._end, 0))
        passed = self._up(top) if rows < 0 else islice(self._down(top), 1, None)
        self._scroll_to([top, *islice(passed, abs(rows))][-1])

    def key(self, key: str) -> bool:
        page = max(self._height - 2, 1)
        moves: dict[str, Callable[[], None]] = {
            "page_up": lambda: self.scroll(-page),
            "page_down": lambda: self.scroll(page),
            "to_start": self._to_start,
            "to_end": self.to_end,
            "unfold": self._toggle_all,
        }
        move = moves.get(ACTIONS.get(key, ""))
        if move:
            move()
        return move is not None

    def _to_start(self) -> None:
        while self._has(self._first - 1):
            pass
        self._scroll_to((self._first, 0))

    def to_last(self) -> None:
        """Show the last item from its start, if it is too long to be seen whole."""
        self._scroll_to((self._end - 1, 0))

    def to_end(self) -> None:
        self._top = None

    def _toggle_all(self) -> None:
        self._unfolded = not self._unfolded
        self._toggled.clear()

    def toggle_at(self, row: int) -> None:
        """Fold or unfold the item on that row of the view."""
        if row < len(self._shown):
            number, top = self._shown[row][0], self._shown[0]
            self._toggled ^= {number}
            self._scroll_to(min(top, (number, 0)))

    def search(self, text: str) -> bool:
        """Show the newest match of `text`, in any case. An empty text ends the search."""
        self._pattern = re.compile(re.escape(text), re.IGNORECASE) if text else None
        self._found = None
        return self.next_match(-1)

    def next_match(self, step: int) -> bool:
        """Show the match before this one (-1) or after it (1), if there is one."""
        start = self._found or (self._end - 1, 1 << 30)
        number = start[0]
        while self._pattern and self._has(number):
            if self._pattern.search(self._items[number].text):
                positions = self._matches(number, self._pattern)[::step]
                ahead = (at for at in positions if (at < start if step < 0 else at > start))
                if found := next(ahead, None):
                    self._found = found
                    self._scroll_to([found, *islice(self._up(found), self._height // 2)][-1])
                    return True
            number += step
        return False

    def _matches(self, number: int, pattern: re.Pattern[str]) -> list[Position]:
        def look() -> list[Position]:
            rows = enumerate(self._rows_of(number))
            return [(number, index) for index, row in rows if pattern.search(text_of(row))]

        if not look() and self._unfolded == (number in self._toggled):
            self._toggled ^= {number}
        # A match that wrapping has split is shown by the start of its item.
        return look() or [(number, 0)]

    def _marked(self, position: Position) -> Row:
        """Return the row at a position, with the search's matches highlighted."""
        row = self._rows_of(position[0])[position[1]]
        if self._pattern is None:
            return row
        text = text_of(row)
        edges = [
            0,
            *(at for match in self._pattern.finditer(text) for at in match.span()),
            len(text),
        ]
        mark = "found" if position == self._found else "chosen"
        parts = enumerate(cut(row, pairwise(edges)))
        return tuple((mark if n % 2 else style, text) for n, part in parts for style, text in part)

    def _scroll_to(self, top: Position) -> None:
        """Scroll to `top`, or follow the end if no more than a screenful is below it."""
        more_below = any(islice(self._down(top), self._height, self._height + 1))
        self._top = top if more_below else None
        self._shown = list(islice(self._down(top), self._height))

    def _rows_of(self, number: int) -> list[Row]:
        look = self._width, self._unfolded != (number in self._toggled)
        if number not in self._drawn or self._drawn[number][0] != look:
            if len(self._drawn) >= _MAX_DRAWN:
                self._drawn.clear()
            self._drawn[number] = look, self._items[number].rows(*look)
        return self._drawn[number][1]

    def _has(self, number: int) -> bool:
        """Whether there is an item of this number, loading more of the past to find out."""
        while number < self._first and (group := next(self._past, None)) is not None:
            self._first -= len(group)
            self._items.update(enumerate(group, self._first))
        return number in self._items

    def _down(self, start: Position) -> Iterator[Position]:
        """Yield the positions from `start` on."""
        for number in range(start[0], self._end):
            for row in range(start[1] * (number == start[0]), len(self._rows_of(number))):
                yield number, row

    def _up(self, start: Position) -> Iterator[Position]:
        """Yield the positions before `start`, nearest first."""
        number, below = start
        if below:
            above = min(below, len(self._rows_of(number)))
            yield from ((number, row) for row in reversed(range(above)))
        while self._has(number := number - 1):
            yield from ((number, row) for row in reversed(range(len(self._rows_of(number)))))
