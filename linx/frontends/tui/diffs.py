"""A file's change as numbered, coloured rows."""

import re
from collections.abc import Iterator
from functools import lru_cache

from linx.domain.tools import Diff
from linx.frontends.tui.rows import Row, band, hang, wrap

_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_STYLES = {"+": "added", "-": "removed"}


@lru_cache(maxsize=8)
def _lines_of(diff: Diff) -> list[str]:
    """A change comes with its call, its card and each update, and comparing is slow."""
    return diff.unified().split("\n")[2:]


class DiffView:
    def __init__(self, diff: Diff) -> None:
        self.path = diff.path
        self.lines = _lines_of(diff)

    @property
    def counts(self) -> Row:
        added, removed = (sum(line[0] == sign for line in self.lines) for sign in "+-")
        return (("good", f"+{added}"), ("bad", f" -{removed}" if removed else ""))

    def rows(self, width: int) -> Iterator[Row]:
        old = new = 0
        for index, line in enumerate(self.lines):
            if hunk := _HUNK.match(line):
                old, new = int(hunk[1]), int(hunk[2])
                if index:
                    yield (("dim", "   ⋮"),)
                continue
            sign = line[0]
            gutter = f"{old if sign == '-' else new:>4} "
            old, new = old + (sign != "+"), new + (sign != "-")
            room = width - len(gutter)
            text = wrap([("plain", line[1:].removesuffix("\r"))], room - 2, words=False)
            rows = hang(("plain", f"{sign} "), text)
            if sign in _STYLES:
                rows = [band(row, room, _STYLES[sign]) for row in rows]
            yield from hang(("dim", gutter), rows)
