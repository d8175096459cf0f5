"""A run's log with its index, which lets a long run open as fast as a short one.

The index is the RunView as of some offset of the log, in `RUN.index` beside it. A reader starts
from there, and folds only the lines after that offset. It is a cache: where it is missing, damaged
or of another version, the whole log is folded once and the index is written again. Its lines are:

1. a digest of the rest;
2. the view without its Tasks, the offset, and each Task's id and status;
3. one row for each Task, and one for the run itself: its TaskView and the offsets of its events.
   A row is decoded only when it is needed.
"""

import contextlib
import json
import time
import zlib
from collections import defaultdict
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Self

import attrs

from linx._util.tasks import Throttle
from linx.adapters.journal.lines import MALFORMED, unreadable
from linx.adapters.system.files import try_lock, write_atomically
from linx.domain.delivery.events import BacklogChanged, RunStarted
from linx.domain.delivery.issue import TaskStatus
from linx.domain.delivery.run_view import (
    Loggable,
    LoggedEvent,
    RunRecord,
    RunView,
    TaskView,
    TaskViews,
)
from linx.domain.errors import StorageError
from linx.protocols.codec import from_json, to_json

# Raise it when RunView or TaskView gains a field, or folds differently.
_VERSION = 3
# So many bytes of log are folded in about a millisecond, and are not worth a new index.
_SHORT_TAIL = 16_000
# After writing the index, a run does other things for this many times as long.
_REST = 50
# The key of the row for the events that are about no Task.
_WHOLE_RUN = ""
_STATUSES = {status.value: status for status in TaskStatus}


class IndexedRunLog:
    """Reads one run's log, and goes on from where it stopped. It implements `RunLog`."""

    def __init__(self, path: Path) -> None:
        self._path, self._index = path, path.with_suffix(".index")
        try:
            with path.open("rb") as file:
                first = file.readline()
        except OSError as error:
            raise unreadable(path, error) from error
        head = json.loads(first)
        self.record, self.config_dir = from_json(head, RunRecord), head.get("configDir", "")
        self.view, self.live, self.damaged = RunView(), True, 0
        # How far the log has been folded, and how far the index has it.
        self.offset = self._indexed = len(first)
        # A Task is in `_rows` as the index has it, or if it has changed since, in `_offsets`.
        self._rows: dict[str, bytes] = {}
        self._offsets: defaultdict[str, list[int]] = defaultdict(list)

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read a log to its end, from its index if it has one."""
        log = cls(path)
        with contextlib.suppress(OSError, *MALFORMED):
            log._restore()
        log.catch_up()
        if log.is_ahead_of_index:
            log.save_index()
        return log

    @property
    def is_ahead_of_index(self) -> bool:
        return self.offset - self._indexed > _SHORT_TAIL

    def catch_up(self) -> None:
        try:
            with self._path.open("rb") as file:
                # Before reading, or a run that ends in between would pass for a killed one.
                written = not try_lock(file.fileno(), shared=True)
                file.seek(self.offset)
                for line in file:
                    if (written or self.view.cluster) and not line.endswith(b"\n"):
                        break
                    self._read(line)
                self.live = written or self.view.is_away
        except OSError as error:
            raise unreadable(self._path, error) from error

    def add(self, event: Loggable, end: int) -> None:
        """Fold the event whose line runs from `offset` to `end`."""
        key = getattr(event, "task_id", None) or _WHOLE_RUN
        self.view.apply(event)
        lists_tasks = isinstance(event, RunStarted | BacklogChanged)
        for changed in [key, *self._rows] if lists_tasks else [key]:
            self._unpack(changed)
        self._offsets[key].append(self.offset)
        self.offset = end

    def count(self, task_id: str | None) -> int:
        return len(self._unpack(task_id or _WHOLE_RUN))

    def events_of(self, task_id: str | None, last: int) -> list[LoggedEvent]:
        events = []
        try:
            with self._path.open("rb") as file:
                for offset in self._unpack(task_id or _WHOLE_RUN)[-last:]:
                    file.seek(offset)
                    events.append(from_json(json.loads(file.readline()), LoggedEvent))
        except OSError as error:
            raise unreadable(self._path, error) from error
        except MALFORMED as error:
            self._index.unlink(missing_ok=True)
            raise StorageError(f"{self._path} was changed after it was read. Try again.") from error
        return events

    def save_index(self) -> None:
        """Write the index. A failure only makes the next reader slower, and so is passed over."""
        view, statuses = self.view, self.view.tasks.statuses()
        for key in (statuses.keys() | self._offsets.keys()) - self._rows.keys():
            # The gaps between offsets are a third of their size, and every reader reads the file.
            gaps = [b - a for a, b in pairwise([0, *self._offsets.pop(key, [])])]
            self._rows[key] = _line([to_json(view.tasks.get(key)), gaps])
        # The rows have the Tasks.
        started = view.started and attrs.evolve(view.started, tasks=())
        head = {
            "offset": self.offset,
            "damaged": self.damaged,
            "view": to_json(attrs.evolve(view, started=started)),
            "statuses": statuses,
            "rows": list(self._rows),
        }
        lines = [_line(head), *self._rows.values()]
        with contextlib.suppress(StorageError):
            write_atomically(
                self._index, b"".join([_digest(lines), *lines]).decode(), durable=False
            )
        self._indexed = self.offset

    def _restore(self) -> None:
        with self._index.open("rb", buffering=2**16) as file:
            digest, first, *rows = file
        if digest != _digest([first, *rows]):
            return
        head = json.loads(first)
        if head["offset"] > self._path.stat().st_size:
            return
        view, stored = from_json(head["view"], RunView), dict(zip(head["rows"], rows, strict=True))
        view.tasks = TaskViews(
            {id: _STATUSES[status] for id, status in head["statuses"].items()},
            lambda id: from_json(json.loads(stored[id])[0], TaskView),
        )
        self.view, self._rows, self.damaged = view, dict(stored), head["damaged"]
        self.offset = self._indexed = head["offset"]

    def _read(self, line: bytes) -> None:
        end = self.offset + len(line)
        try:
            event = from_json(json.loads(line), LoggedEvent).event
        except MALFORMED:
            self.damaged += bool(line.strip())
            self.offset = end
        else:
            self.add(event, end)

    def _unpack(self, key: str) -> list[int]:
        """Return the offsets of a row's events, and have the row written anew the next time."""
        if row := self._rows.pop(key, None):
            self._offsets[key] = list(accumulate(json.loads(row)[1]))
        return self._offsets.get(key, [])


class IndexWriter:
    """Keeps the index of a log that this process writes, for a small share of the run's time."""

    def __init__(self, path: Path) -> None:
        self._path, self._log = path, IndexedRunLog(path)
        self._throttle = Throttle(self._save)

    def add(self, event: Loggable) -> None:
        """Take in the event that has just been appended."""
        # The run goes on if its log was deleted under it.
        with contextlib.suppress(OSError):
            self._log.add(event, self._path.stat().st_size)
        if self._log.is_ahead_of_index:
            self._throttle.request()

    def close(self) -> None:
        self._throttle.cancel()
        self._log.save_index()

    def _save(self) -> float:
        began = time.monotonic()
        self._log.save_index()
        return (time.monotonic() - began) * _REST


def _line(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":"), default=list).encode() + b"\n"


def _digest(lines: list[bytes]) -> bytes:
    checksum = 0
    for line in lines:
        checksum = zlib.crc32(line, checksum)
    return f"{_VERSION} {checksum:08x}\n".encode()
