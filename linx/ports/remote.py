"""Records somewhere else: a remote Pod, or a folder of files."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Protocol

from linx.domain.approval import Approval, Question
from linx.domain.record import Record
from linx.domain.sync import Change, Page
from linx.domain.thread import ThreadRecord
from linx.ports.pod import Pod, R

Overruling = Callable[[Record], Awaitable[None]]


class RemotePod(Pod, Protocol):
    """A Pod that the local store is kept in step with."""

    def send(
        self, changes: Sequence[Change], overruling: Overruling
    ) -> AsyncIterator[Sequence[Change]]:
        """Write the changes, and yield them as they are kept. Sending one twice is harmless.

        An outcome that an agent was given replaces a different one, after `overruling(ours)`.
        One refused change does not hold up the rest: its error comes last.
        """

    def changes(
        self,
        cls: type[Record],
        marks: Mapping[str, str],
        thread: ThreadRecord | None = None,
        *,
        since: datetime | None = None,
    ) -> AsyncIterator[Page]:
        """Yield at least what `marks` do not cover of a class: of one Thread, or made `since`."""

    def lost(
        self, cls: type[Record], records: Sequence[Record], marks: Mapping[str, str]
    ) -> AsyncIterator[Page]:
        """Yield those of the records, all once sent or fetched, that the Pod lacks or holds older.

        The pages' marks spare checking the others again.
        """

    async def reread(self, record: R) -> R | None:
        """Return the Pod's version of a record, at a cost that does not grow with the Pod."""

    async def responds_within(self, seconds: float) -> bool:
        """Whether the Pod answers within that time. Raise if it cannot be reached at all."""

    async def announce(self, record: Approval | Question) -> None:
        """Tell the Pod's inbox that the record waits for a person."""


class Archive(Protocol):
    """Records as files in a folder, in a Pod's layout."""

    def write(self, folder: Path, records: Collection[Record], web_id: str | None) -> None: ...

    def read(self, folder: Path) -> Sequence[Record]: ...
