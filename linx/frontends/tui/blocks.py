"""Cutting arriving Markdown into blocks that later text cannot change.

Only the last block is drawn again as text arrives, so no block is allowed to grow large.
"""

import re

import attrs

# Past the first size a block ends at the next good place, and past the second at any line.
_LONG, _TOO_LONG = 2_000, 6_000
_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,})")
_TABLE_RULE = re.compile(r" *\|?[ :]*-[-| :]*\|[-| :]*\s*")


@attrs.frozen
class Block:
    """A piece of Markdown. A `continued` one is more of the code, table or paragraph above it."""

    source: str
    continued: bool = False


class Splitter:
    """Cuts a stream of Markdown into Blocks."""

    def __init__(self) -> None:
        self._source = ""
        self._line = ""
        self._continued = False
        self._after_blank = False
        # The line that opened the code fence that we are in, and the mark that will close it.
        self._opening = self._fence = ""

    @property
    def tail(self) -> Block:
        """The block that is still growing."""
        return Block(self._source + self._line, self._continued)

    def feed(self, text: str) -> list[Block]:
        """Take more text, and return the blocks that it finished."""
        finished: list[Block] = []
        *lines, last = (self._line + text).split("\n")
        for line in lines:
            self._add_line(self._shortened(line, finished), finished)
        self._line = self._shortened(last, finished)
        return finished

    def _shortened(self, line: str, finished: list[Block]) -> str:
        """Add the start of an overlong line in pieces, and return the rest."""
        start = 0
        while len(line) - start > _TOO_LONG:
            end = line.rfind(" ", start + _LONG, start + _TOO_LONG) + 1 or start + _TOO_LONG
            self._add_line(line[start:end], finished)
            start = end
        return line[start:]

    def _add_line(self, line: str, finished: list[Block]) -> None:
        at_margin = bool(line[:1].strip())
        size = len(self._source)
        if self._fence:
            closes = line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0])
            good_place = size > _LONG and at_margin and self._after_blank
            if closes:
                self._fence = ""
            elif good_place or size > _TOO_LONG:
                self._finish(finished, self._opening, continued=True)
        else:
            self._end_prose(line, at_margin, finished)
            if opened := _FENCE.match(line):
                self._opening, self._fence = line[:80] + "\n", opened[2]
        self._source += line + "\n"
        self._after_blank = not line.strip()

    def _end_prose(self, line: str, at_margin: bool, finished: list[Block]) -> None:
        size = len(self._source)
        if at_margin and self._after_blank:
            self._finish(finished, "", continued=False)
        elif size > _LONG:
            head = self._source.split("\n", 2)[:2]
            in_table = bool(_TABLE_RULE.fullmatch(head[1])) and len(head[0] + head[1]) < _LONG
            if size > _TOO_LONG or (at_margin and not in_table and "|" not in line):
                repeated = "\n".join([*head, ""]) if in_table else ""
                self._finish(finished, repeated, continued=True)

    def _finish(self, finished: list[Block], carried: str, *, continued: bool) -> None:
        """End the current block, and start the next with `carried`: a fence or a table's head."""
        if self._source.strip():
            finished.append(Block(self._source, self._continued))
            self._continued = continued
        self._source = carried


def split(text: str) -> list[Block]:
    """Cut a complete text into Blocks."""
    splitter = Splitter()
    return [*splitter.feed(text + "\n"), splitter.tail]
