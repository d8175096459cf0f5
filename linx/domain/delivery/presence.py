"""Whether a Task's change is still in files that were edited since.

An edit that builds on the work, reformats it or moves it keeps it. Another branch, a reset, a
stash or a deletion takes it away. Lines are compared without their indentation or position.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from pathlib import PurePosixPath

from linx.domain.delivery.tree import ChangeKind, FileChange

_WORD = re.compile(r"\w+")


class LaterEdits:
    """The sum of the edits that no Task made, since some moment. Add them newest first."""

    def __init__(self) -> None:
        # For each file, how often each line was added, less how often it was removed.
        self._lines: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._anywhere: Counter[str] = Counter()
        # Whether each file is there now, and whether an edit and not a Task had the last word.
        self._exists: dict[str, bool] = {}
        self._edited_last: set[str] = set()
        self._new_names: set[str] = set()

    @property
    def paths(self) -> Set[str]:
        """The files that were edited."""
        return self._lines.keys()

    def add(self, changes: Iterable[FileChange]) -> None:
        for change in changes:
            for counts in (self._lines[change.path], self._anywhere):
                counts.update(_lines(change, "+"))
                counts.subtract(_lines(change, "-"))
            if change.path not in self._exists:
                self._edited_last.add(change.path)
                if change.kind is ChangeKind.ADDED:
                    self._new_names.add(PurePosixPath(change.path).name)
            self.pass_over(change)

    def pass_over(self, change: FileChange) -> None:
        """Take note of a Task's change, which may delete an earlier Task's file on purpose."""
        self._exists.setdefault(change.path, change.kind is not ChangeKind.DELETED)

    def took_away(self, change: FileChange) -> bool | None:
        """Return whether the edits took a Task's change away, or None if it shows no lines."""
        path, edited = change.path, self._lines[change.path]
        added, removed = set(_lines(change, "+")), set(_lines(change, "-"))
        added, removed = added - removed, removed - added
        if change.kind is ChangeKind.DELETED:
            return self._exists[path] and path in self._edited_last
        moved = _most(added, {line for line in added if self._anywhere[line] > edited[line]})
        if not self._exists[path]:
            moved = moved if added else PurePosixPath(path).name in self._new_names
            return path in self._edited_last and not moved
        if change.kind is ChangeKind.ADDED:
            return False
        if not (added or removed):
            return None
        arrived = {line for line, count in edited.items() if count > 0}
        is_back = _most(removed, arrived)
        if not added:
            return is_back
        if not _most(added, {line for line in added if edited[line] < 0}):
            return False
        if removed:
            return is_back or not (arrived or moved)
        return not (moved or _most(_words(added), _words(arrived)))


def shares_lines(one: FileChange, other: FileChange) -> bool:
    """Return whether two changes of a file add or remove a same line, or one shows no lines."""
    if not (one.patch and other.patch):
        return True
    return any(set(_lines(one, sign)).intersection(_lines(other, sign)) for sign in "+-")


def _lines(change: FileChange, sign: str) -> list[str]:
    return [text for line in change.lines(sign) if (text := line.strip())]


def _words(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in _WORD.findall(line)}


def _most(wanted: Set[str], found: Set[str]) -> bool:
    """Return whether at least half of what is wanted is found."""
    return bool(wanted) and 2 * len(wanted & found) >= len(wanted)
