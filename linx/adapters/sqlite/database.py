"""The SQLite file: opening it safely, its schema, and its failures in words."""

import contextlib
import fcntl
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linx.adapters.system.files import private_folder, writing
from linx.domain.errors import BadInput, StorageError
from linx.ports.pod import R
from linx.protocols.codec import from_json

BUSY_SECONDS = 60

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


class Database:
    """One connection, opened on first use."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None

    @property
    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = connect(self.path)
        return self._connection

    def run(self, statement: str, *values: Any) -> list[Any]:
        with explained(self.path):
            return self.connection.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with explained(self.path):
            if self.connection.in_transaction:
                yield
                return
            self.connection.execute("BEGIN IMMEDIATE")
            with self.connection:
                yield

    def record(self, cls: type[R], body: str) -> R:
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


@contextlib.contextmanager
def explained(path: Path | None) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        # Text is stored as JSON, so this is a name that records are listed by: a folder's.
        raise BadInput(f"The name {error.object} is not UTF-8. Rename it, then retry.") from error
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        remedy = _REMEDIES.get(code, "Check that you can write to it, or set LINX_HOME elsewhere.")
        raise StorageError(
            f"Cannot use the Pod in {path or 'memory'}: {error}. {remedy}"
        ) from error


def connect(path: Path | None) -> sqlite3.Connection:
    if path is None:
        return _prepare(":memory:")
    folder = private_folder(path.parent)
    with writing(path):
        lock = os.open(folder, os.O_RDONLY)
    try:
        # Processes that switch a new file to WAL at once can fail despite the busy time-out.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            with writing(path):
                path.touch(mode=0o600)
        return _prepare(path)
    finally:
        os.close(lock)


def _prepare(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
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
