"""The embedded Pod, which is also the local store."""

import asyncio
import contextlib
import json
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Any

from linx.adapters.pod import words
from linx.adapters.pod.database import connect, explained
from linx.domain.approval import Approval, Question
from linx.domain.codec import camel_case, from_json, timestamp, to_json
from linx.domain.errors import NotFound, StorageError
from linx.domain.providers import Credential
from linx.domain.record import Record
from linx.domain.thread import Message
from linx.ports.pod import R, Settleable

INDEXED = ("thread_id", "workspace", "status")
POLL_SECONDS = 0.25


class SqliteStore:
    """No method suspends while it uses the connection, so tasks can share it."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._watchers: set[asyncio.Event] = set()

    async def put(self, *records: Record) -> None:
        with self._writing():
            for record in records:
                self._put(record)
        self._after_write(records)

    async def get(self, cls: type[R], id: str) -> R | None:
        found = self._select(cls, "AND id = ?", id)
        return found[0] if found else None

    async def list(self, cls: type[R], *, thread_id: str | None = None) -> Sequence[R]:
        if thread_id is None:
            return self._select(cls, "ORDER BY created, seq")
        return self._select(cls, "AND thread_id = ? ORDER BY created, seq", thread_id)

    async def delete(self, *records: Record) -> None:
        with self._writing():
            for record in records:
                self._unindex(record)
                self._db.execute(
                    "DELETE FROM records WHERE kind = ? AND id = ?", (record.kind, record.id)
                )
        self._after_write(records)

    async def settle(self, record: Settleable) -> Settleable:
        async with self.transaction():
            await self._existing(record)
            await self.put(record)
            return await self._existing(record)

    async def watch(self, record: Settleable) -> Settleable:
        written = asyncio.Event()
        self._watchers.add(written)
        try:
            while (stored := await self._existing(record)).status == "pending":
                # The event hears this process; the time-out catches the others.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await written.wait()
                written.clear()
            return stored
        finally:
            self._watchers.discard(written)

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        with self._writing():
            yield

    async def recent(
        self, cls: type[R], *, limit: int | None = None, offset: int = 0, **where: str | None
    ) -> Sequence[R]:
        tests: list[str] = []
        values: list[str | None] = []
        for field, value in where.items():
            if field in INDEXED:
                tests.append(f"AND {field} {'IS' if value is None else '='} ?")
            else:
                tests.append("AND json_extract(body, ?) IS ?")
                values.append(f"$.{camel_case(field)}")
            values.append(value)
        # Without the `+`, SQLite scans every record of the kind to save sorting a Thread's few.
        order = "+modified" if "thread_id" in where else "modified"
        tail = f"{' '.join(tests)} ORDER BY {order} DESC, seq DESC LIMIT ? OFFSET ?"
        return self._select(cls, tail, *values, -1 if limit is None else limit, offset)

    async def starting_with(self, cls: type[R], prefix: str, *, limit: int) -> Sequence[R]:
        return self._select(cls, "AND id >= ? AND id < ? LIMIT ?", prefix, prefix + "\uffff", limit)

    async def search(self, text: str, *, limit: int) -> Sequence[Message]:
        whole_words = self._matching(words.match_query(text, prefixes=False), limit)
        return whole_words or self._matching(words.match_query(text, prefixes=True), limit)

    async def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @property
    def _db(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = connect(self._path)
        return self._connection

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with explained(self._path):
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def _put(self, record: Record) -> None:
        self._unindex(record)
        row = self._db.execute(
            """
            INSERT INTO records (kind, id, thread_id, workspace, status, created, modified, body)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (kind, id) DO UPDATE SET
                thread_id = excluded.thread_id, workspace = excluded.workspace,
                status = excluded.status, created = excluded.created,
                modified = excluded.modified, body = excluded.body
            WHERE NOT ? OR status = 'pending'
            RETURNING seq
            """,
            (
                record.kind,
                record.id,
                *(getattr(record, field, None) for field in INDEXED),
                timestamp(record.created),
                timestamp(record.modified),
                json.dumps(to_json(record), separators=(",", ":")),
                isinstance(record, Approval | Question),
            ),
        ).fetchall()
        if isinstance(record, Message):
            terms = words.index_terms(record.text)
            self._db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (row[0][0], terms))

    def _unindex(self, record: Record) -> None:
        if not isinstance(record, Message):
            return
        query = "SELECT seq, body FROM records WHERE kind = ? AND id = ?"
        for seq, body in self._db.execute(query, (record.kind, record.id)).fetchall():
            self._db.execute(
                "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)",
                (seq, words.index_terms(self._read(Message, body).text)),
            )

    def _after_write(self, records: Sequence[Record]) -> None:
        for watcher in self._watchers:
            watcher.set()
        if any(isinstance(r, Credential) for r in records) and not self._db.in_transaction:
            # A replaced or deleted key would otherwise stay in the write-ahead log.
            with explained(self._path):
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    async def _existing(self, record: Settleable) -> Settleable:
        stored = await self.get(type(record), record.id)
        if stored is None:
            raise NotFound(f"There is no {record.kind} {record.id}. Check the id.")
        return stored

    def _select(self, cls: type[R], tail: str, *values: Any) -> Sequence[R]:
        with explained(self._path):
            query = f"SELECT body FROM records WHERE kind = ? {tail}"
            rows = self._db.execute(query, (cls.kind, *values)).fetchall()
        return [self._read(cls, body) for (body,) in rows]

    def _matching(self, query: str, limit: int) -> Sequence[Message]:
        if not query:
            return []
        latest: dict[str, int] = {}
        with explained(self._path):
            hits = self._db.execute(
                """
                SELECT thread_id, seq FROM words CROSS JOIN records ON seq = words.rowid
                WHERE words MATCH ? AND status != 'abandoned' ORDER BY words.rowid DESC
                """,
                (query,),
            )
            with contextlib.closing(hits):
                for thread_id, seq in hits:
                    latest.setdefault(thread_id, seq)
                    if len(latest) == limit:
                        break
        return [self._select(Message, "AND seq = ?", seq)[0] for seq in latest.values()]

    def _read(self, cls: type[R], body: str) -> R:
        try:
            return from_json(json.loads(body), cls)
        except (KeyError, TypeError, ValueError) as error:
            raise StorageError(
                f"A {cls.kind} record in {self._path} is damaged ({error!r}). "
                "Restore the file from a backup, or move it aside to start an empty one."
            ) from error
