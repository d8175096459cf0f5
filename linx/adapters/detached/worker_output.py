"""A worker's output, read from its Session's journal while the worker may still be writing it."""

import json
from collections.abc import Sequence
from pathlib import Path

from linx.adapters.journal.archive import ArchiveLayout, ArchiveReader
from linx.adapters.journal.lines import MALFORMED, unreadable
from linx.adapters.journal.pi import PiLayout, PiReader
from linx.domain.errors import StorageError
from linx.domain.session import BUILT_IN, SessionRecord
from linx.ports.clock import Clock
from linx.ports.journal import JournalTurn


class JournalOutput:
    """Follows one journal. It takes no lock, so it never stands in a Session's way."""

    def __init__(self, home: Path, clock: Clock, record: SessionRecord) -> None:
        built_in = record.backend == BUILT_IN
        self._path = (PiLayout if built_in else ArchiveLayout)(home, clock).path(record)
        self._reader = PiReader(record) if built_in else ArchiveReader(record)
        self._offset = 0

    def size(self) -> int:
        try:
            return self._path.stat().st_size
        except OSError:
            return 0

    def turns(self) -> Sequence[JournalTurn]:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._reader.read_entry(json.loads(line))
                    self._offset += len(line)
        except OSError as error:
            raise unreadable(self._path, error) from error
        except MALFORMED as error:
            raise StorageError(f"{self._path} has a damaged line.") from error
        reader = self._reader
        return reader.turns() if isinstance(reader, PiReader) else list(reader.turns.values())
