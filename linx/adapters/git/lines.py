"""Merging two changes to neighbouring lines of a file, which git calls a conflict."""

import io
import itertools
import re

from linx.adapters.git.objects import LINK, Difference, Objects, Version

_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
# The old lines from one index up to another, and the lines that replace them.
_Edit = tuple[int, int, list[bytes]]


def merge_adjacent(objects: Objects, ours: Difference, theirs: Difference) -> Version | None:
    """Return the file with both changes, or None unless each line is one side's alone."""
    versions = (ours.old, ours.new, theirs.new)
    if not all(version.exists and version.mode != LINK for version in versions):
        return None
    base, *sides = (io.BytesIO(b"".join(each)).readlines() for each in objects.contents(versions))
    found = [_edits(objects, d, lines) for d, lines in zip((ours, theirs), sides, strict=True)]
    if not all(found):
        return None  # It is binary.
    edits = sorted(itertools.chain(*found))
    # Of two insertions at one place, nothing says which comes first.
    if any(one[1] > other[0] or one[:2] == other[:2] for one, other in itertools.pairwise(edits)):
        return None
    for start, stop, lines in reversed(edits):
        base[start:stop] = lines
    if not all(line.endswith(b"\n") for line in base[:-1]):
        return None
    blob = objects.git.line("hash-object", "-w", "--stdin", stdin=b"".join(base))
    return Version(theirs.new.mode if ours.new.mode == ours.old.mode else ours.new.mode, blob)


def _edits(objects: Objects, difference: Difference, lines: list[bytes]) -> list[_Edit]:
    diff = objects.git.run("diff", "-U0", "--no-ext-diff", difference.old.blob, difference.new.blob)
    edits = []
    for numbers in _HUNK.findall(diff):
        old, removed, new, added = (int(number or 1) for number in numbers)
        # A hunk that removes nothing is numbered by the line before it.
        start = old - 1 if removed else old
        edits.append((start, start + removed, lines[new - 1 : new - 1 + added]))
    return edits
