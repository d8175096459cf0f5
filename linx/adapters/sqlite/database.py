"""The SQLite file: its schema, its connection, waiting for its lock, and its errors."""

import asyncio
import contextlib
import fcntl
import json
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from linx.adapters.system.files import private_folder, try_lock, writing
from linx.domain.errors import BadInput, StorageError
from linx.ports.pod import R
from linx.protocols.codec import from_json

T = TypeVar("T")

BUSY_SECONDS = 60
# For a while after an interrupt, a lock is waited for only as long as an ordinary write holds it.
INTERRUPTED_BUSY_SECONDS, INTERRUPT_LASTS_SECONDS = 0.5, 15
NOTICE_AFTER_SECONDS = 2
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.001, 0.05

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

# No release has a schema this late, so such a number is damage.
_IMPOSSIBLE_VERSION = 1000
# What a person can take back. The backups follow each change of these at once.
REVOCABLE_KINDS = ("credential", "provider", "grant", "task_notes")

_RESTORE = "The file is damaged, and linx has left it as it is. Run `linx doctor --restore`."
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some disk space, then try again.",
    sqlite3.SQLITE_IOERR: "Check that the disk is healthy and not full, then try again.",
}


# The transactions that the running task is in. A task started inside one inherits it.
_joined: ContextVar[tuple[asyncio.Event, ...]] = ContextVar("transactions", default=())


class Locked(StorageError):
    """Another connection holds a lock that this one needs."""

    def __init__(self, path: Path | None) -> None:
        remedy = "Another program is holding it. Close that, then try again."
        super().__init__(_cannot_use(path, "database is locked", remedy))


class Damaged(StorageError):
    """The file has lost or garbled something."""

    def __init__(self, path: Path | None, cause: object, remedy: str = _RESTORE) -> None:
        super().__init__(_cannot_use(path, cause, remedy))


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
        self._in_use = contextlib.ExitStack()
        # Is entered just before each commit, and left just after it.
        self.around_commit: Callable[[], AbstractAsyncContextManager[None]] = contextlib.nullcontext
        # The kind and id of each record of REVOCABLE_KINDS that the open transaction has changed.
        self.changed: set[tuple[str, str]] = set()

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
                with translating_errors(self.path), self.connection:
                    yield
                    async with self.around_commit():
                        self.connection.commit()
            finally:
                self.changed.clear()
                self._transaction = None
                ended.set()
                _joined.reset(token)

    @property
    def in_transaction(self) -> bool:
        """Whether the running task is inside the open transaction."""
        return self._transaction in _joined.get()

    def run(self, statement: str, *values: Any) -> list[Any]:
        """Run a statement now and return its rows. Call inside `transaction` or `when_unlocked`."""
        with translating_errors(self.path):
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
                with translating_errors(self.path):
                    return attempt()
            except Locked:
                if self._should_give_up(started):
                    raise
            if not warned and time.monotonic() > started + NOTICE_AFTER_SECONDS:
                warned = True
                self._notice(f"Waiting for another program, which has locked {self.path}.")
            await asyncio.sleep(pause)
            pause = min(pause * 2, MAX_RETRY_SECONDS)

    def stop_waiting(self) -> None:
        """Make the waits for a lock, those under way and those about to begin, fail soon."""
        self._locked_since = None
        self._interrupted_until = time.monotonic() + INTERRUPT_LASTS_SECONDS

    async def empty_write_ahead_log(self) -> None:
        """Move the write-ahead log into the file, unless another program never stops reading it."""

        def checkpoint() -> None:
            [(busy, _, _)] = self.run("PRAGMA wal_checkpoint(TRUNCATE)")
            if busy:
                raise Locked(self.path)

        # The write itself is committed, so it must not be reported as failed.
        with contextlib.suppress(Locked):
            await self.when_unlocked(checkpoint)

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    @property
    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            with contextlib.ExitStack() as held:
                if self.path is not None:
                    held.enter_context(in_use(self.path))
                self._connection = connect(self.path)
                self._in_use = held.pop_all()
        return self._connection

    def record(self, cls: type[R], body: str) -> R:
        """Decode a stored record."""
        return decode(self.path, cls, body)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
            self._in_use.close()

    def _should_give_up(self, started: float) -> bool:
        now = time.monotonic()
        if now >= self._interrupted_until:
            return now > started + BUSY_SECONDS
        # Counted over all waits, since stopping takes several writes, one after another.
        self._locked_since = self._locked_since or now
        return now > self._locked_since + INTERRUPTED_BUSY_SECONDS


@contextlib.contextmanager
def translating_errors(path: Path | None) -> Iterator[None]:
    """Turn SQLite's errors into linx's, which name the file and the next step."""
    try:
        yield
    except UnicodeEncodeError as error:
        # Text is stored as JSON, so this is a name that records are listed by: a folder's.
        raise BadInput(f"The name {error.object} is not UTF-8. Rename it, then retry.") from error
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if is_damage(error):
            # An error about text quotes that text, which may be a key.
            known = hasattr(error, "sqlite_errorcode")
            raise Damaged(path, error if known else "it holds garbled text") from None
        if (code := _code(error)) == sqlite3.SQLITE_BUSY:
            raise Locked(path) from error
        usual = "Check that you can write to it, or set LINX_HOME elsewhere. See `linx doctor`."
        raise StorageError(_cannot_use(path, error, _REMEDIES.get(code, usual))) from error


def is_damage(error: Exception) -> bool:
    """Return whether an error of the sqlite3 module means that the file is damaged."""
    return (
        isinstance(error, UnicodeDecodeError)
        or _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or str(error).startswith(("Could not decode to UTF-8", "unsupported file format"))
    )


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _cannot_use(path: Path | None, cause: object, remedy: str) -> str:
    return f"Cannot use the Pod in {path or 'memory'}: {cause}. {remedy}"


def decode(path: Path | None, cls: type[R], body: str) -> R:
    """Return the record that is stored as `body`, or raise Damaged."""
    try:
        return from_json(json.loads(body), cls)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Damaged(path, f"a {cls.kind} cannot be read ({type(error).__name__})") from None


def backup_folder(path: Path) -> Path:
    return path.with_suffix(".backups")


@contextlib.contextmanager
def in_use(path: Path, *, alone: bool = False) -> Iterator[None]:
    """Hold the lock that all users of the file share, and a restore takes alone. Raise Locked."""
    private_folder(path.parent)
    with writing(path):
        lock = os.open(path.with_suffix(".open"), os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        if not try_lock(lock, shared=not alone):
            raise Locked(path)
        yield
    finally:
        os.close(lock)


def connect(path: Path | None, *, wait: bool = False) -> sqlite3.Connection:
    """Open the file, creating it if need be, with the latest schema.

    Unless it may `wait`, a statement that meets a lock fails at once.
    """
    if path is None:
        return _prepare(None, 0)
    folder = private_folder(path.parent)
    with writing(path):
        lock = os.open(folder, os.O_RDONLY)
    try:
        # One process at a time creates the file, switches it to WAL and migrates it.
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        if not (path.exists() and path.stat().st_size):
            _refuse_empty_with_backups(path)
            with writing(path):
                path.touch(mode=0o600)
        with translating_errors(path):
            return _prepare(path, BUSY_SECONDS if wait else 0)
    except BlockingIOError:
        raise Locked(path) from None
    finally:
        os.close(lock)


def _refuse_empty_with_backups(path: Path) -> None:
    """Raise Damaged if an empty Pod has backups, which its own would soon replace."""
    if any((backups := backup_folder(path)).glob("*.sqlite")):
        raise Damaged(
            path,
            "it is missing or empty",
            f"Run `linx doctor --restore`. To start anew instead, remove {backups} too.",
        )


def _prepare(path: Path | None, timeout: float) -> sqlite3.Connection:
    db = sqlite3.connect(
        path or ":memory:", timeout=timeout, isolation_level=None, check_same_thread=False
    )
    try:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if not 0 <= version < _IMPOSSIBLE_VERSION:
            raise Damaged(path, "its header is garbled")
        if version > len(MIGRATIONS):
            raise StorageError(f"{path} was written by a newer linx. Upgrade linx to open it.")
        if version == 0 and path is not None:
            _refuse_empty_with_backups(path)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA secure_delete = ON")
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT;")
    except BaseException:
        db.close()
        raise
    return db
