"""Where records are kept."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

from linx.domain.approval import Approval, Question
from linx.domain.record import Record
from linx.domain.sync import Change, Page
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


class SharedArbiter(Arbiter, Protocol):
    """An Arbiter that also settles requests that were made on other machines."""

    async def elsewhere(self, cls: type[Settleable]) -> Sequence[Settleable]:
        """Return other machines' recent requests, decided or not."""


class Pod(Arbiter, Protocol):
    """A store of typed records. Every failure is a StorageError."""

    async def put(self, *records: Record) -> None:
        """Keep the records. The same id replaces, but never an outcome that already stands."""

    async def get(self, cls: type[R], id: str) -> R | None:
        """Return the record exactly as it was put, or None."""

    async def list(self, cls: type[R], *, thread_id: str | None = None) -> Sequence[R]:
        """Return the records of a class, or those of one Thread, oldest first."""

    async def delete(self, *records: Record) -> None:
        """Remove the records, leaving no copy of a key. A missing one is no error."""

    async def close(self) -> None: ...


class Outbox(Protocol):
    """Whose each local record is, and which wait to be sent.

    A record belongs to the owner of its Thread, Issue or Task, or else to whoever was logged in
    when it was first put. A write commits with its place in that owner's queue. What one login
    adds to another's Thread is sent to neither. Providers, keys and pending requests never wait.
    """

    def write_as(self, web_id: str | None, on_queued: Callable[[], None]) -> None:
        """Set the login that owns this process's writes, and the callback for a queued one."""

    async def owner(self, record: Record) -> str | None:
        """Return the WebID that owns the record, or None."""

    async def waiting(self, web_id: str, *, after: int, limit: int) -> Sequence[Change]:
        """Return the first changes of the queue whose `seq` is over `after`."""

    async def sent(self, changes: Sequence[Change]) -> None:
        """Take changes off the queue, but for a record that has changed since."""

    async def counts(self) -> Mapping[str, int]:
        """Return how many changes wait, for each WebID that has any."""

    async def unowned(self) -> int:
        """Return how many records that could be sent belong to no login."""

    async def adopt(self, web_id: str) -> None:
        """Give the records that belong to no login to `web_id`, and queue them."""

    async def requeue(self, records: Sequence[Record]) -> None:
        """Queue stored records for their owners, as ones that a Pod may already hold."""

    async def merge(self, web_id: str, page: Page) -> int:
        """Keep what a Pod holds, without queuing it. Return how many records changed.

        A record that waits, is newer here or is someone else's stays as it is.
        """

    async def marks(self, web_id: str) -> Mapping[str, str]:
        """Return the marks of the Pages merged so far, which say what need not be read again."""

    def sending(self) -> AbstractAsyncContextManager[None]:
        """Return a lock that one sender holds at a time, across processes."""


class LocalStore(Pod, Protocol):
    """The Pod that services read and write. Several processes may share it."""

    @property
    def outbox(self) -> Outbox: ...

    def transaction(self) -> AbstractAsyncContextManager[None]:
        """Keep all of the block's writes or none. Await nothing but this store inside it."""

    async def recent(
        self, cls: type[R], *, limit: int | None = None, offset: int = 0, **where: str | None
    ) -> Sequence[R]:
        """Return a page, last modified first, of the records whose fields have these values.

        `thread_id`, `workspace` and `status` cost the same at any size of the store. The Threads,
        Sessions and Grants of another login than the present one are left out.
        """

    async def starting_with(self, cls: type[R], prefix: str, *, limit: int) -> Sequence[R]:
        """Return the records whose id starts with `prefix`."""

    async def ids(self, cls: type[Record]) -> set[str]:
        """Return the id of every record of the class, whoever owns it."""

    async def search(self, text: str, *, limit: int) -> Sequence[Message]:
        """Return one Message with every word, in any script, from each of the latest Threads."""
