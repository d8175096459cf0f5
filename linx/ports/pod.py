"""Where records are kept."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

from linx.domain.approval import Approval, Question
from linx.domain.record import Record
from linx.domain.thread import Message

R = TypeVar("R", bound=Record)
Settleable = TypeVar("Settleable", Approval, Question)


class Arbiter(Protocol):
    """Where a pending Approval or Question gets its one outcome."""

    async def settle(self, record: Settleable) -> Settleable:
        """Keep this outcome if the stored record is still pending. Return the one that stands.

        Of any number of racing callers, all get the same record back. Raise NotFound if the
        pending record was never put.
        """

    async def watch(self, record: Settleable) -> Settleable:
        """Wait until the record has an outcome, whoever gave it, and return it."""


class Pod(Arbiter, Protocol):
    """Typed records. Every failure is a StorageError."""

    async def put(self, *records: Record) -> None:
        """Keep the records. The same id replaces, but never an outcome that already stands."""

    async def get(self, cls: type[R], id: str) -> R | None:
        """Return the record exactly as it was put, or None."""

    async def list(self, cls: type[R], *, thread_id: str | None = None) -> Sequence[R]:
        """Return the records of a class, or those of one Thread, oldest first."""

    async def delete(self, *records: Record) -> None:
        """Remove the records, leaving no copy of a key. A missing one is no error."""

    async def close(self) -> None: ...


class LocalStore(Pod, Protocol):
    """The Pod that services read and write. Several processes may share it."""

    def transaction(self) -> AbstractAsyncContextManager[None]:
        """Keep all of the block's writes or none. Await nothing but this store inside it."""

    async def recent(
        self, cls: type[R], *, limit: int | None = None, offset: int = 0, **where: str | None
    ) -> Sequence[R]:
        """A page, last modified first, of the records whose named fields have these values.

        `thread_id`, `workspace` and `status` cost the same at any size of the store.
        """

    async def starting_with(self, cls: type[R], prefix: str, *, limit: int) -> Sequence[R]:
        """The records whose id starts with `prefix`."""

    async def search(self, text: str, *, limit: int) -> Sequence[Message]:
        """For each of the latest Threads, one Message that holds every word, in any script."""
