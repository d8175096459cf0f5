"""The LocalStore port on SQLite: the embedded Pod, with full-text search of Messages."""

import asyncio
import contextlib
import json
import re
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from linx._util.timestamps import timestamp
from linx.adapters.sqlite.database import REVOCABLE_KINDS, Database, Locked, backup_folder
from linx.adapters.sqlite.outbox import SqliteOutbox
from linx.adapters.system.files import try_lock
from linx.domain.approval import Approval, Grant, Question
from linx.domain.errors import NotFound, StorageError
from linx.domain.providers import Credential
from linx.domain.record import Record
from linx.domain.thread import Message
from linx.ports.pod import R, Settleable
from linx.protocols.codec import camel_case, to_json

INDEXED = ("thread_id", "workspace", "status")
# Another login's are in no list, or `--continue` would send them to this login's model.
PERSONAL = ("thread", "session", "grant")
POLL_SECONDS = 0.1
# A snapshot is due after a write once the last is this old. Evidence is in no journal, so new
# evidence makes one due sooner, and when the store closes.
SNAPSHOT_SECONDS, EVIDENCE_SNAPSHOT_SECONDS = 3600, 600
_EVIDENCE = ("issue", "task", "delivery", "handed_run", "handoff")
# Scripts without spaces, in which FTS5 finds no words: Thai and Lao, kana, Han and Hangul.
_UNSPACED = (
    "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f]+"
)


class SqliteStore:
    """Records as JSON rows in one SQLite file, or in memory. Tasks and processes can share it."""

    def __init__(
        self,
        path: Path | None = None,
        notice: Callable[[str], None] = lambda text: None,
        *,
        backed_up: bool = True,
    ) -> None:
        self._db, self._notice = Database(path, notice), notice
        self._watchers: set[asyncio.Event] = set()
        self.outbox = SqliteOutbox(self._db, self._upsert)
        self._backed_up = path if backed_up else None
        self._db.around_commit = self._syncing_key_backup
        # The kinds of record written since this process began a snapshot, and when it last looked.
        self._unsaved: set[str] = set()
        self._snapshot_checked_at = time.monotonic()

    async def put(self, *records: Record) -> None:
        async with self._db.transaction():
            revokes_access = any(map(self._revokes_access, records))
            for record in records:
                owner, new = self.outbox.owner_for(record)
                if self._upsert(record, owner):
                    self.outbox.queue(record, owner, first=new)
        await self._after_write(revokes_access)

    async def load(self, records: Iterable[tuple[Record, str | None]]) -> None:
        """Fill an empty store with records and their owners. Which were sent is not known."""
        async with self._db.transaction():
            for record, owner in records:
                self._upsert(record, owner)
            self.outbox.queue_all()

    async def get(self, cls: type[R], id: str) -> R | None:
        found = await self._select(cls, "AND id = ?", id)
        return found[0] if found else None

    async def list(self, cls: type[R], *, thread_id: str | None = None) -> Sequence[R]:
        if thread_id is None:
            return await self._select(cls, "ORDER BY created, seq")
        return await self._select(cls, "AND thread_id = ? ORDER BY created, seq", thread_id)

    async def delete(self, *records: Record) -> None:
        async with self._db.transaction():
            for record in records:
                self._unindex(record)
                removal = "DELETE FROM records WHERE kind = ? AND id = ? RETURNING owner, body"
                for owner, body in self._db.run(removal, record.kind, record.id):
                    self.outbox.queue(record, owner, deleted_body=body)
                    self._note_change(record)
        await self._after_write(any(record.kind in REVOCABLE_KINDS for record in records))

    async def settle(self, record: Settleable) -> Settleable:
        async with self.transaction():
            await self._existing(record)
            await self.put(record)
            return await self._existing(record)

    async def watch(self, record: Settleable) -> Settleable:
        written = asyncio.Event()
        self._watchers.add(written)
        pending = "SELECT 1 FROM records WHERE kind = ? AND id = ? AND status = 'pending'"
        try:
            while await self._db.read(pending, record.kind, record.id):
                # The event hears this process; the time-out catches the others.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await written.wait()
                written.clear()
            return await self._existing(record)
        finally:
            self._watchers.discard(written)

    def transaction(self) -> contextlib.AbstractAsyncContextManager[None]:
        return self._db.transaction()

    def stop_waiting(self) -> None:
        """Give up soon on a lock that another program holds, as the user has interrupted.

        Cancelling is not enough: the writes that end a turn or a run are shielded from it.
        """
        self._db.stop_waiting()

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
        if self.outbox.writer and cls.kind in PERSONAL:
            tests.append("AND ifnull(owner, '') IN ('', ?)")
            values.append(self.outbox.writer)
        # Without the `+`, SQLite scans every record of the kind to save sorting a Thread's few.
        order = "+modified" if "thread_id" in where else "modified"
        tail = f"{' '.join(tests)} ORDER BY {order} DESC, seq DESC LIMIT ? OFFSET ?"
        return await self._select(cls, tail, *values, -1 if limit is None else limit, offset)

    async def starting_with(self, cls: type[R], prefix: str, *, limit: int) -> Sequence[R]:
        return await self._select(
            cls, "AND id >= ? AND id < ? LIMIT ?", prefix, prefix + "\uffff", limit
        )

    async def ids(self, cls: type[Record]) -> set[str]:
        rows = await self._db.read("SELECT id FROM records WHERE kind = ?", cls.kind)
        return {id for (id,) in rows}

    async def search(self, text: str, *, limit: int) -> Sequence[Message]:
        whole_words = await self._matching(_match_query(text, prefixes=False), limit)
        return whole_words or await self._matching(_match_query(text, prefixes=True), limit)

    async def close(self) -> None:
        try:
            self._snapshot_if_due(evidence_after=0)
        finally:
            self._db.close()

    def _upsert(self, record: Record, owner: str | None) -> bool:
        """Write a record and its search terms, and return whether that changed anything."""
        self._unindex(record)
        changed = self._db.run(
            """
            INSERT INTO records
                (kind, id, thread_id, workspace, status, owner, created, modified, body)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (kind, id) DO UPDATE SET
                thread_id = excluded.thread_id, workspace = excluded.workspace,
                status = excluded.status, owner = excluded.owner, created = excluded.created,
                modified = excluded.modified, body = excluded.body
            WHERE body != excluded.body AND (NOT ? OR status = 'pending')
            RETURNING seq
            """,
            record.kind,
            record.id,
            *(getattr(record, field, None) for field in INDEXED),
            owner,
            timestamp(record.created),
            timestamp(record.modified),
            json.dumps(to_json(record), separators=(",", ":")),
            isinstance(record, Approval | Question),
        )
        if isinstance(record, Message):
            self._db.run(
                "INSERT INTO words (rowid, text) "
                "SELECT seq, ? FROM records WHERE kind = ? AND id = ?",
                _index_terms(record.text),
                record.kind,
                record.id,
            )
        if changed:
            self._note_change(record)
        return bool(changed)

    def _note_change(self, record: Record) -> None:
        self._unsaved.add(record.kind)
        if record.kind in REVOCABLE_KINDS:
            self._db.changed.add((record.kind, record.id))

    def _revokes_access(self, record: Record) -> bool:
        """Return whether writing the record revokes a grant or replaces a key."""
        if not isinstance(record, Credential):
            return isinstance(record, Grant) and record.revoked is not None
        other = "SELECT 1 FROM records WHERE kind = ? AND id = ? AND json_extract(body, ?) != ?"
        return bool(self._db.run(other, record.kind, record.id, "$.apiKey", record.api_key))

    def _unindex(self, record: Record) -> None:
        if not isinstance(record, Message):
            return
        query = "SELECT seq, body FROM records WHERE kind = ? AND id = ?"
        for seq, body in self._db.run(query, record.kind, record.id):
            terms = _index_terms(self._db.record(Message, body).text)
            self._db.run(
                "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", seq, terms
            )

    async def _after_write(self, revokes_access: bool) -> None:
        for watcher in self._watchers:
            watcher.set()
        if self._db.in_transaction:
            return
        if revokes_access:
            # An old key would stay in the write-ahead log, and damage to it could undo the change.
            await self._db.empty_write_ahead_log()
        if time.monotonic() > self._snapshot_checked_at + EVIDENCE_SNAPSHOT_SECONDS:
            self._snapshot_if_due(evidence_after=EVIDENCE_SNAPSHOT_SECONDS)

    @contextlib.asynccontextmanager
    async def _syncing_key_backup(self) -> AsyncIterator[None]:
        """Take changed keys and grants out of the backups before a commit, and put them in after.

        If they cannot be taken out, the write fails: an erased key must not stay behind.
        """
        if not (self._backed_up and self._db.changed):
            yield
            return
        from linx.adapters.sqlite.backups import PodBackups

        backups = PodBackups(self._backed_up)
        with backups.keys_lock() as descriptor:

            def lock() -> None:
                if not try_lock(descriptor):
                    raise Locked(backups.folder)

            await self._db.when_unlocked(lock)
            backups.forget(self._db.changed)
            yield
            with self._noticing_failure():
                backups.sync_keys(self._db.connection)
                # Into the file itself, where a damaged write-ahead log cannot take it away.
                self._db.run("PRAGMA wal_checkpoint(PASSIVE)")

    def _snapshot_if_due(self, *, evidence_after: float) -> None:
        """Begin a snapshot if one is due. Otherwise this costs one `stat`, and imports nothing."""
        self._snapshot_checked_at = time.monotonic()
        if not (self._backed_up and self._unsaved and self._db.is_open):
            return
        after = SNAPSHOT_SECONDS if self._unsaved.isdisjoint(_EVIDENCE) else evidence_after
        with contextlib.suppress(OSError):
            attempted = (backup_folder(self._backed_up) / "last-attempt").stat().st_mtime
            if abs(time.time() - attempted) < after:
                return
        from linx.adapters.sqlite.backups import PodBackups

        backups = PodBackups(self._backed_up)
        self._unsaved.clear()
        with self._noticing_failure():
            [(size,)] = self._db.run(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            )
            backups.start_snapshot(size)
            # For a snapshot in the background, this is word of the one before.
            if failure := backups.last_failure():
                raise StorageError(failure)

    @contextlib.contextmanager
    def _noticing_failure(self) -> Iterator[None]:
        """Report a backup's failure as a notice, since the write itself is committed."""
        try:
            yield
        except StorageError as error:
            self._notice(f"The Pod was not backed up. {error}")

    async def _existing(self, record: Settleable) -> Settleable:
        stored = await self.get(type(record), record.id)
        if stored is None:
            raise NotFound(f"There is no {record.kind} {record.id}. Check the id.")
        return stored

    async def _select(self, cls: type[R], tail: str, *values: Any) -> Sequence[R]:
        rows = await self._db.read(
            f"SELECT body FROM records WHERE kind = ? {tail}", cls.kind, *values
        )
        return [self._db.record(cls, body) for (body,) in rows]

    async def _matching(self, query: str, limit: int) -> Sequence[Message]:
        """Return the latest Message that matches, for each of the latest `limit` Threads."""
        if not query:
            return []

        def find() -> Sequence[Message]:
            latest: dict[str, int] = {}
            hits = self._db.connection.execute(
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
            return [
                self._db.record(Message, body)
                for seq in latest.values()
                for (body,) in self._db.run("SELECT body FROM records WHERE seq = ?", seq)
            ]

        return await self._db.when_unlocked(find)


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]


def _index_terms(text: str) -> str:
    """Return text to index, with unspaced scripts split into characters and pairs of them."""
    if text.isascii():
        return text
    spread = re.sub(_UNSPACED, lambda run: " ".join(["", *run[0], *_pairs(run[0]), ""]), text)
    return spread.encode(errors="replace").decode()


def _match_query(text: str, *, prefixes: bool) -> str:
    """Return an FTS5 query for every word, quoted so that nothing is read as query syntax."""
    spread = re.sub(_UNSPACED, lambda run: " ".join(["", *(_pairs(run[0]) or run[0]), ""]), text)
    return " ".join(f'"{term}"{"*" * prefixes}' for term in re.findall(r"[^\W_]+", spread))
