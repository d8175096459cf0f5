"""A login's Pod as the home of providers and keys, and what this machine remembers of them.

The keys themselves are never kept here. Remembering which providers have one lets work that needs
no key from the Pod start while the Pod is away.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable, Sequence

import attrs

from linx.domain.providers import Credential, Provider
from linx.domain.record import Record
from linx.domain.sync import Page
from linx.ports.pod import R, Settleable
from linx.protocols.codec import from_json, to_json
from linx.services.sync.connection import PodConnection

# Stands for the key in a remembered Credential. A real key has no spaces.
KEY_IN_POD = "in your Pod"
READ_SECONDS, BACKGROUND_READ_SECONDS = 4, 120
_REMEMBERED = (Provider, Credential)


class KeyStore:
    """The Solid Pod, wrapped so that each read or write of providers and keys is remembered."""

    def __init__(self, connection: PodConnection) -> None:
        self._connection, self._outbox = connection, connection.store.outbox
        self._background_read: asyncio.Task[str | None] | None = None
        self._warned = False

    async def put(self, *records: Record) -> None:
        await self._write(self._connection.remote.put, records, keep=records)

    async def delete(self, *records: Record) -> None:
        await self._write(self._connection.remote.delete, records, keep=())

    async def list(self, cls: type[R], *, thread_id: str | None = None) -> Sequence[R]:
        records = await self._connection.remote.list(cls, thread_id=thread_id)
        if cls in _REMEMBERED and thread_id is None:
            if cls is Credential:
                await self._report_missing_keys(records)
            await self._remember(cls, records)
        return records

    async def get(self, cls: type[R], id: str) -> R | None:
        return await self._connection.remote.get(cls, id)

    async def settle(self, record: Settleable) -> Settleable:
        return await self._connection.remote.settle(record)

    async def watch(self, record: Settleable) -> Settleable:
        return await self._connection.remote.watch(record)

    async def close(self) -> None:
        """Do nothing: the connection belongs to the Account."""

    async def refresh(self) -> None:
        """Read the providers and keys, so that what is remembered is current."""
        for cls in _REMEMBERED:
            await self.list(cls)

    async def remembered(self, cls: type[R]) -> Sequence[R] | None:
        """Return the Providers or Credentials as last seen, or None if that is not known."""
        mark = (await self._outbox.marks(self._connection.web_id)).get(_mark_name(cls))
        return [from_json(each, cls) for each in json.loads(mark)] if mark else None

    async def try_read(self, read: Callable[[], Awaitable[object]]) -> bool:
        """Run a read that the caller can do without, and return whether it finished.

        A Pod that is away is waited for once, briefly. After that it is read in the background.
        """
        connection = self._connection
        if connection.offline:
            cause: str | None = "Your Pod is not answering."
        else:
            cause = await connection.attempt(read, READ_SECONDS)
        if cause is None:
            self._warned = False
            return True
        if connection.offline and (self._background_read is None or self._background_read.done()):
            reading = connection.attempt(read, BACKGROUND_READ_SECONDS, patient=True)
            self._background_read = connection.in_background(reading)
        if not self._warned:
            self._warned = True
            connection.notice(
                f"Going on without your Pod, which held no key for this when last read. {cause}"
            )
        return False

    async def _write(
        self,
        write: Callable[..., Awaitable[None]],
        records: Sequence[Record],
        *,
        keep: Sequence[Record],
    ) -> None:
        classes = [cls for cls in _REMEMBERED if any(isinstance(r, cls) for r in records)]
        before = {cls: await self.remembered(cls) for cls in classes}
        # A write that fails may still have been stored, so until it succeeds nothing is known.
        await self._outbox.merge(
            self._connection.web_id, Page(marks={_mark_name(cls): "" for cls in classes})
        )
        await write(*records)
        written = {(record.kind, record.id) for record in records}
        for cls, known in before.items():
            if known is not None:
                others = [each for each in known if (each.kind, each.id) not in written]
                await self._remember(cls, [*others, *(r for r in keep if isinstance(r, cls))])

    async def _report_missing_keys(self, held: Sequence[Record]) -> None:
        """Say so if a provider's keys have left the Pod, as something else may now pay."""
        # An inactive one, such as a forge's token, paid for nothing.
        before = {each.provider for each in await self.remembered(Credential) or () if each.active}
        for name in sorted(before - {c.provider for c in held if isinstance(c, Credential)}):
            self._connection.notice(
                f"{name} is no longer connected in your Pod. "
                f"If you did not disconnect it, run `linx ai connect {name}` again."
            )

    async def _remember(self, cls: type[Record], records: Iterable[Record]) -> None:
        mark = json.dumps([to_json(_without_key(record)) for record in records])
        await self._outbox.merge(self._connection.web_id, Page(marks={_mark_name(cls): mark}))


def _mark_name(cls: type[Record]) -> str:
    return f"vault:{cls.kind}"


def _without_key(record: Record) -> Record:
    if isinstance(record, Credential) and record.api_key:
        return attrs.evolve(record, api_key=KEY_IN_POD)
    return record
