"""A unified diff in time that grows with the file. difflib's own grows with its square."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

# difflib compares this many lines of each side at a time.
_WINDOW = 50
_Lines = Sequence[str]


def hunks(old: _Lines, new: _Lines, first_line: int = 1) -> Iterator[str]:
    """Yield the lines of a unified diff, without its file header."""
    above = first_line - 1
    for group in _Matcher(old, new).get_grouped_opcodes():
        first, last = group[0], group[-1]
        before = _span(first[1] + above, last[2] + above)
        after = _span(first[3] + above, last[4] + above)
        yield f"@@ -{before} +{after} @@"
        for tag, old_start, old_end, new_start, new_end in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_start:old_end])
            if tag != "equal":
                yield from ("+" + line for line in new[new_start:new_end])


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{min(start + 1, end)},{end - start}"


class _Matcher(SequenceMatcher[str]):
    def __init__(self, old: _Lines, new: _Lines) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for a, b, size in _matches(self._old, self._new):
            if blocks and (last := blocks[-1]).a + last.size == a and last.b + last.size == b:
                blocks[-1] = last._replace(size=last.size + size)
            else:
                blocks.append(Match(a, b, size))
        return [*blocks, Match(len(self._old), len(self._new), 0)]


def _matches(old: _Lines, new: _Lines) -> Iterator[Match]:
    a = b = 0
    for a_end, b_end in (*_anchors(old, new), (len(old), len(new))):
        while a < a_end and b < b_end:
            ours, theirs = old[a : min(a + _WINDOW, a_end)], new[b : min(b + _WINDOW, b_end)]
            found = _within(ours, theirs)
            yield from (Match(a + each.a, b + each.b, each.size) for each in found)
            last = found[-1] if found else Match(len(ours), len(theirs), 0)
            a, b = a + last.a + last.size, b + last.b + last.size
        if a_end < len(old):
            yield Match(a_end, b_end, 1)
        a, b = a_end + 1, b_end + 1


def _within(old: _Lines, new: _Lines) -> list[Match]:
    if old == new:
        return [Match(0, 0, len(old))]
    return SequenceMatcher(None, old, new).get_matching_blocks()[:-1]


def _anchors(old: _Lines, new: _Lines) -> list[tuple[int, int]]:
    """Return the most lines that are on each side once and in the same order (patience sorting)."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: b for b, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    tops: list[int] = []
    before: dict[int, int | None] = {}
    for b in (places[line] for line in old if line in places):
        pile = bisect_left(tops, b)
        before[b] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [b]
    in_order, step = [], tops[-1] if tops else None
    while step is not None:
        in_order.append(step)
        step = before[step]
    origins = {line: a for a, line in enumerate(old)}
    return [(origins[new[b]], b) for b in reversed(in_order)]
