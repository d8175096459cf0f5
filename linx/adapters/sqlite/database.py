"""The SQLite file: its schema, its connection, waiting for its lock, and its errors."""

import asyncio
import contextlib
import fcntl
import json
import os
import shlex
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from linx.adapters.system.files import private_folder, writing
from linx.domain.errors import BadInput, StorageError
from linx.ports.pod import R
from linx.protocols.codec import from_json

T = TypeVar("T")

BUSY_SECONDS = 60
# For a while after an interrupt, a lock is waited for only as long as an ordinary write holds it.
INTERRUPTED_BUSY_SECONDS, INTERRUPT_LASTS_SECONDS = 0.5, 15
NOTICE_AFTER_SECONDS = 2
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.001, 0.05

# Each entry takes the schema one version on. A released entry never changes.
MIGRATIONS = (
    """
    CREATE TABLE records (
        seq INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        id TEXT NOT NULL,
        thread_id TEXT,
        workspace TEXT,
        status TEXT,
        owner TEXT,
        created TEXT NOT NULL,
        modified TEXT NOT NULL,
        body TEXT NOT NULL,
        UNIQUE (kind, id)
    );
    CREATE INDEX by_modified ON records (kind, modified);
    CREATE INDEX by_thread_id ON records (kind, thread_id, created) WHERE thread_id IS NOT NULL;
    CREATE INDEX by_workspace ON records (kind, workspace, modified) WHERE workspace IS NOT NULL;
    CREATE INDEX by_status ON records (kind, status, modified) WHERE status IS NOT NULL;
    CREATE VIRTUAL TABLE words USING fts5 (
        text, content='', detail=none, tokenize='porter unicode61 remove_diacritics 2'
    );
    CREATE TABLE outbox (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        owner TEXT NOT NULL,
        kind TEXT NOT NULL,
        id TEXT NOT NULL,
        first INTEGER NOT NULL DEFAULT 0,
        copy INTEGER NOT NULL DEFAULT 0,
        deleted_body TEXT,
        UNIQUE (kind, id) ON CONFLICT REPLACE
    );
    CREATE TABLE marks (
        owner TEXT NOT NULL,
        place TEXT NOT NULL,
        mark TEXT NOT NULL,
        PRIMARY KEY (owner, place) ON CONFLICT REPLACE
    ) WITHOUT ROWID;
    """,
)

_DAMAGED = (
    "The file is damaged, and linx has left it as it is. Restore it from a backup, or move it "
    "aside: your conversations then come back from their journals, but keys and grants do not."
)
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some disk space, then try again.",
    sqlite3.SQLITE_IOERR: "Check that the disk is healthy and not full, then try again.",
    sqlite3.SQLITE_BUSY: "Another program is holding it. Close that, then try again.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}


# The transactions that the running task is in. A task started inside one inherits it.
_joined: ContextVar[tuple[asyncio.Event, ...]] = ContextVar("transactions", default=())


class _Locked(StorageError):
    """Another connection holds a lock that this one needs."""


class Database:
    """One connection, opened on first use and shared by the tasks of one event loop.

    SQLite is told never to wait for a lock, because it would do so on the event loop's thread.
    A statement that meets one fails at once, and is tried again after an `asyncio.sleep`. So a
    wait can be cancelled, and a cancelled write has written nothing.
    """

    def __init__(self, path: Path | None, notice: Callable[[str], None]) -> None:
        self.path, self._notice = path, notice
        self._connection: sqlite3.Connection | None = None
        # First come, first served, so that an older version of a record cannot land last.
        self._write_queue = asyncio.Lock()
        # Stands for the open transaction, and is set when that ends.
        self._transaction: asyncio.Event | None = None
        self._locked_since: float | None = None
        self._interrupted_until = 0.0

    async def read(self, statement: str, *values: Any) -> list[Any]:
        """Return the rows of a query, waiting if the file is locked."""
        return await self.when_unlocked(lambda: self.run(statement, *values))

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Take the write lock, and commit all of the block's writes or none.

        A block inside another joins it. Other tasks neither read nor write until it ends.
        """
        if self.in_transaction:
            yield
            return
        started = time.monotonic()
        async with self._write_queue:
            await self.when_unlocked(lambda: self.run("BEGIN IMMEDIATE"), started)
            self._locked_since = None
            ended = self._transaction = asyncio.Event()
            token = _joined.set((*_joined.get(), ended))
            try:
                with explained(self.path), self.connection:
                    yield
            finally:
                self._transaction = None
                ended.set()
                _joined.reset(token)

    @property
    def in_transaction(self) -> bool:
        """Whether the running task is inside the open transaction."""
        return self._transaction in _joined.get()

    def run(self, statement: str, *values: Any) -> list[Any]:
        """Run a statement now and return its rows. Call inside `transaction` or `when_unlocked`."""
        with explained(self.path):
            return self.connection.execute(statement, values).fetchall()

    async def when_unlocked(self, attempt: Callable[[], T], started: float | None = None) -> T:
        """Call `attempt` until no lock is in its way, and return its result.

        Raise StorageError after BUSY_SECONDS from `started`, or sooner after `stop_waiting`.
        """
        started, pause, warned = started or time.monotonic(), FIRST_RETRY_SECONDS, False
        while True:
            while self._transaction is not None and not self.in_transaction:
                await self._transaction.wait()
            try:
                with explained(self.path):
                    return attempt()
            except _Locked:
                if self._should_give_up(started):
                    raise
            if not warned and time.monotonic() > started + NOTICE_AFTER_SECONDS:
                warned = True
                self._notice(f"Waiting for another program, which has locked {self.path}.")
            await asyncio.sleep(pause)
            pause = min(pause * 2, LONGEST_RETRY_SECONDS)

    def stop_waiting(self) -> None:
        """Make the waits for a lock, those under way and those about to begin, fail soon."""
        self._locked_since = None
        self._interrupted_until = time.monotonic() + INTERRUPT_LASTS_SECONDS

    async def empty_write_ahead_log(self) -> None:
        """Move the write-ahead log into the file, unless another program never stops reading it."""

        def checkpoint() -> None:
            [(busy, _, _)] = self.run("PRAGMA wal_checkpoint(TRUNCATE)")
            if busy:
                raise _locked(self.path)

        # The write itself is committed, so it must not be reported as failed.
        with contextlib.suppress(_Locked):
            await self.when_unlocked(checkpoint)

    @property
    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = _connect(self.path)
        return self._connection

    def record(self, cls: type[R], body: str) -> R:
        """Decode a stored record."""
        try:
            return from_json(json.loads(body), cls)
        except (KeyError, TypeError, ValueError) as error:
            raise StorageError(
                f"A {cls.kind} record in {self.path} is damaged ({error!r}). "
                "Restore the file from a backup, or move it aside to start an empty one."
            ) from error

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _should_give_up(self, started: float) -> bool:
        now = time.monotonic()
        if now >= self._interrupted_until:
            return now > started + BUSY_SECONDS
        # Counted over all waits, since stopping takes several writes, one after another.
        self._locked_since = self._locked_since or now
        return now > self._locked_since + INTERRUPTED_BUSY_SECONDS


@contextlib.contextmanager
def explained(path: Path | None) -> Iterator[None]:
    """Turn SQLite's errors into linx's, which name the file and the next step."""
    try:
        yield
    except UnicodeEncodeError as error:
        # Text is stored as JSON, so this is a name that records are listed by: a folder's.
        raise BadInput(f"The name {error.object} is not UTF-8. Rename it, then retry.") from error
    except sqlite3.DatabaseError as error:
        raise _failure(path, error, getattr(error, "sqlite_errorcode", 0) & 0xFF) from error


def _failure(path: Path | None, cause: object, code: int) -> StorageError:
    remedy = _REMEDIES.get(code, "Check that you can write to it, or set LINX_HOME elsewhere.")
    error_class = _Locked if code == sqlite3.SQLITE_BUSY else StorageError
    return error_class(f"Cannot use the Pod in {path or 'memory'}: {cause}. {remedy}")


def _locked(path: Path | None) -> StorageError:
    return _failure(path, "database is locked", sqlite3.SQLITE_BUSY)


def _connect(path: Path | None) -> sqlite3.Connection:
    """Open the file, creating it if need be, with the latest schema."""
    if path is None:
        return _prepare(":memory:")
    folder = private_folder(path.parent)
    with writing(path):
        lock = os.open(folder, os.O_RDONLY)
    try:
        # One process at a time creates the file, switches it to WAL and migrates it.
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not path.exists():
            with writing(path):
                path.touch(mode=0o600)
        return _prepare(path)
    except BlockingIOError:
        raise _locked(path) from None
    finally:
        os.close(lock)


def _prepare(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise StorageError(f"{path} was written by a newer linx. Upgrade linx to open it.")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA secure_delete = ON")
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT;")
    except BaseException:
        db.close()
        raise
    return db


def check_database(path: Path) -> str:
    """Describe the embedded Pod's file. Raise if it is damaged, or open to others."""
    if not path.exists():
        return "empty"
    if path.stat().st_mode & 0o077:
        raise StorageError(f"Others can read {path}. Run `chmod 600 {shlex.quote(str(path))}`.")
    with explained(path), contextlib.closing(sqlite3.connect(path)) as db:
        (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise StorageError(
            f"{path} is damaged ({' '.join(verdict.split())}). Restore it from a backup, or move "
            "it aside: `linx --resume` then reads your conversations from their journals."
        )
    return f"{path}, {path.stat().st_size / 2**20:.1f} MiB"
