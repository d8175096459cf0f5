"""The journals under `$LINX_HOME`."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from linx.adapters.journal.archive import ArchiveLayout
from linx.adapters.journal.lines import MALFORMED, LineWriter, is_abandoned
from linx.adapters.journal.pi import PiLayout
from linx.domain.errors import BadInput, StorageError
from linx.domain.session import BUILT_IN, SessionRecord
from linx.ports.clock import Clock
from linx.ports.journal import Journal, Replay


class FileJournals:
    """Opens, replays and finds journals, in the layout that fits each Session's agent."""

    def __init__(self, home: Path, clock: Clock, warn: Callable[[str], None]) -> None:
        self._pi, self._archives = PiLayout(home, clock), ArchiveLayout(home, clock)
        self._home, self._warn = home, warn

    def open(self, record: SessionRecord, *, shared: bool) -> Journal:
        layout = self._layout(record)
        return layout.journal(LineWriter(layout.path(record), shared=shared), record)

    def replay(self, record: SessionRecord) -> Replay | None:
        layout = self._layout(record)
        try:
            return layout.replay(record) if is_abandoned(layout.path(record)) else None
        except StorageError as error:
            # One unreadable journal must not keep every other Session from opening.
            self._warn(str(error))
            return None

    def unknown(self, known: Collection[str]) -> Sequence[SessionRecord]:
        records = []
        for layout in (self._pi, self._archives):
            names = layout.names()
            for name in sorted(names[id] for id in names.keys() - known if not id.startswith(".")):
                try:
                    # A Session in which nothing has been said yet has only an empty journal.
                    records += [layout.record(name)] if layout.has_begun(name) else []
                except (*MALFORMED, BadInput, OSError) as error:
                    self._warn(f"Skipped the damaged archive {name} in {self._home}: {error}")
        return records

    def _layout(self, record: SessionRecord) -> PiLayout | ArchiveLayout:
        # An id can come from a Pod that other programs write to, and it becomes a file name.
        if "/" in record.id or record.id.startswith("."):
            raise BadInput(f"{record.id!r} cannot be a Session's id. Start a new Session.")
        return self._pi if record.backend == BUILT_IN else self._archives
