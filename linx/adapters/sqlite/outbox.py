"""The Outbox port on SQLite: who owns each record, and which wait to be sent to their Pod."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from linx._util.timestamps import timestamp
from linx.adapters.sqlite.database import Database
from linx.adapters.system.files import private_folder, try_lock, writing
from linx.domain.record import Record
from linx.domain.sync import Change, Page, is_pending

# By name, so that a chat need not load the loop's classes.
KINDS = (
    *("thread", "issue", "task", "session", "message"),
    *("delivery", "approval", "question", "grant", "audit"),
)
_SYNCED = f"kind IN {KINDS}"
_PARENTS = {"thread_id": "thread", "issue_id": "issue"}
# The owner of what one login added to another's Thread. No Pod is ever sent it.
_UNSYNCED_OWNER = ""
LOCK_POLL_SECONDS = 0.05


class SqliteOutbox:
    """The queue of changes, in the store's file. `upsert` writes a record without queuing it."""

    def __init__(self, db: Database, upsert: Callable[[Record, str | None], bool]) -> None:
        self._db = db
        self._upsert = upsert
        self.writer: str | None = None
        self._on_queued: Callable[[], None] = lambda: None
        self._sending = asyncio.Lock()

    def write_as(self, web_id: str | None, on_queued: Callable[[], None]) -> None:
        self.writer, self._on_queued = web_id, on_queued

    def owner_for(self, record: Record) -> tuple[str | None, bool]:
        """Return who owns the record once it is put, and whether it is new."""
        if record.kind not in KINDS:
            return None, False
        for (owner,) in self._owners(record.kind, record.id):
            return owner, False
        for field, kind in _PARENTS.items():
            for (owner,) in self._owners(kind, getattr(record, field, None)):
                return (
                    owner if owner is None or self._writes_for(owner) else _UNSYNCED_OWNER
                ), True
        return self.writer, True

    def queue(
        self,
        record: Record,
        owner: str | None,
        *,
        first: bool = False,
        copy: bool = False,
        deleted_body: str | None = None,
    ) -> None:
        """Queue the record for its owner's Pod. Call inside the transaction that wrote it."""
        if owner and self._writes_for(owner) and not is_pending(record):
            self._db.run(
                "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                *(owner, record.kind, record.id, first, copy, deleted_body),
            )
            self._on_queued()

    async def owner(self, record: Record) -> str | None:
        rows = await self._db.when_unlocked(lambda: self._owners(record.kind, record.id))
        return next((owner or None for (owner,) in rows), None)

    async def waiting(self, web_id: str, *, after: int, limit: int) -> Sequence[Change]:
        from linx.domain.kinds import SYNCED

        classes = {cls.kind: cls for cls in SYNCED}
        rows = await self._db.read(
            """
            SELECT outbox.seq, kind, first, copy, deleted_body, body
            FROM outbox LEFT JOIN records USING (kind, id)
            WHERE outbox.owner = ? AND outbox.seq > ? ORDER BY outbox.seq LIMIT ?
            """,
            *(web_id, after, limit),
        )
        return [
            Change(
                seq=seq,
                record=self._db.record(classes[kind], deleted_body or body),
                first=bool(first),
                copy=bool(copy),
                deleted=deleted_body is not None,
            )
            for seq, kind, first, copy, deleted_body, body in rows
        ]

    async def sent(self, changes: Sequence[Change]) -> None:
        async with self._db.transaction():
            if any(change.copy for change in changes):
                # A newer version may have been read and passed over while the copy waited.
                self._db.run("DELETE FROM marks WHERE place NOT LIKE 'vault:%'")
            for change in changes:
                self._db.run("DELETE FROM outbox WHERE seq = ?", change.seq)

    async def counts(self) -> Mapping[str, int]:
        return dict(await self._db.read("SELECT owner, count(*) FROM outbox GROUP BY owner"))

    async def unowned(self) -> int:
        [(number,)] = await self._db.read(
            f"SELECT count(*) FROM records WHERE owner IS NULL AND {_SYNCED}"
        )
        return int(number)

    async def adopt(self, web_id: str) -> None:
        async with self._db.transaction():
            # Threads go last: another machine takes one as the sign that its Session is there.
            self._db.run(
                f"""
                INSERT INTO outbox (owner, kind, id, copy) SELECT ?, kind, id, 1 FROM records
                WHERE owner IS NULL AND {_SYNCED}
                    AND NOT (kind IN ('approval', 'question') AND status = 'pending')
                ORDER BY kind = 'thread', kind, created
                """,
                web_id,
            )
            grants = "SELECT kind, id FROM records WHERE kind = 'grant' AND owner IS NULL"
            self._db.changed.update(self._db.run(grants))
            self._db.run(f"UPDATE records SET owner = ? WHERE owner IS NULL AND {_SYNCED}", web_id)
        self._on_queued()

    def queue_all(self) -> None:
        """Queue every owned record as a copy, Threads last. Call inside a transaction."""
        self._db.run(
            f"""
            INSERT INTO outbox (owner, kind, id, copy) SELECT owner, kind, id, 1 FROM records
            WHERE owner != '{_UNSYNCED_OWNER}' AND {_SYNCED} ORDER BY kind = 'thread', kind, created
            """
        )

    async def requeue(self, records: Sequence[Record]) -> None:
        async with self._db.transaction():
            for record in records:
                self.queue(record, self.owner_for(record)[0], copy=True)

    async def merge(self, web_id: str, page: Page) -> int:
        async with self._db.transaction():
            wanted = (r for r in page.records if not is_pending(r) and self._may_replace(r, web_id))
            changed = sum(self._upsert(record, web_id) for record in wanted)
            for place, mark in page.marks.items():
                self._db.run("INSERT INTO marks VALUES (?, ?, ?)", web_id, place, mark)
        return changed

    async def marks(self, web_id: str) -> Mapping[str, str]:
        return dict(await self._db.read("SELECT place, mark FROM marks WHERE owner = ?", web_id))

    @contextlib.asynccontextmanager
    async def sending(self) -> AsyncIterator[None]:
        async with self._sending:
            if self._db.path is None:
                yield
                return
            path = private_folder(self._db.path.parent) / f"{self._db.path.stem}.sending"
            with writing(path):
                lock = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
            try:
                while not try_lock(lock):
                    await asyncio.sleep(LOCK_POLL_SECONDS)
                yield
            finally:
                os.close(lock)

    def _writes_for(self, owner: str) -> bool:
        return self.writer in (None, owner)

    def _owners(self, kind: str, id: str | None) -> list[tuple[str | None]]:
        return self._db.run("SELECT owner FROM records WHERE kind = ? AND id = ?", kind, id)

    def _may_replace(self, record: Record, web_id: str) -> bool:
        # Whatever another machine's clock says, a revocation is the last word.
        revoked = getattr(record, "revoked", None) is not None
        # A request that is pending here is settled by the process that waits on it, and no other.
        return not self._db.run(
            """
            SELECT 1 FROM outbox WHERE kind = ?1 AND id = ?2 UNION ALL
            SELECT 1 FROM records WHERE kind = ?1 AND id = ?2
                AND (owner IS NOT ?3 OR kind IN ('approval', 'question')
                    OR (modified > ?4 AND NOT ?5))
            """,
            *(record.kind, record.id, web_id, timestamp(record.modified), revoked),
        )
