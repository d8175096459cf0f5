"""The embedded Pod's backups, in the folder `pod.backups` beside it. There are two kinds.

`keys.sqlite` follows every change of a key, a provider, a grant or a Task's notes: what a person
can take back. A record leaves it before its change is committed, and enters it afterwards. So
whenever linx is killed, that file holds nothing that the Pod has erased or revoked.

A snapshot, `NUMBER_TIME.sqlite`, holds all other records. It is filled by a query and not by
`VACUUM INTO`, so that no key is ever written to it, and no snapshot has to change when one is
erased. Snapshots rotate, and only a Pod that passes `verify` gives a new one.

Each row of both kinds has a checksum, since SQLite does not notice a changed byte inside a value.
Run as a module, this takes one snapshot: that is how a large Pod keeps no command waiting.
"""

import contextlib
import os
import pkgutil
import sqlite3
import sys
import zlib
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from linx.adapters.sqlite.database import (
    REVOCABLE_KINDS,
    Damaged,
    backup_folder,
    connect,
    decode,
    in_use,
    is_damage,
    translating_errors,
)
from linx.adapters.system.files import lock, private_folder, remove, try_lock, writing
from linx.domain.errors import StorageError
from linx.domain.record import Record

LATEST_SNAPSHOTS, DAILY_SNAPSHOTS = 2, 3
# A larger Pod is copied by a process of its own.
INLINE_BYTES = 512 * 2**10
# Some Pythons do not start without these. That process gets no other variable, and so no secret.
_PYTHON_VARIABLES = ("PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")

# By name, so that checking a Pod loads only the classes that it has records of.
RECORD_CLASSES = {
    "agent-call": "delivery.spending:AgentCall",
    "approval": "approval:Approval",
    "audit": "approval:Audit",
    "credential": "providers:Credential",
    "current_scope": "delivery.issue:CurrentScope",
    "delivery": "delivery.issue:Delivery",
    "grant": "approval:Grant",
    "handed_run": "cluster:HandedRun",
    "handoff": "session:Handoff",
    "issue": "delivery.issue:Issue",
    "limit": "delivery.result:Limit",
    "message": "thread:Message",
    "night": "delivery.attention:Night",
    "night-note": "delivery.attention:NightNote",
    "provider": "providers:Provider",
    "question": "approval:Question",
    "run_terms": "loop.handover:RunTerms",
    "session": "session:SessionRecord",
    "task": "delivery.issue:Task",
    "task_notes": "delivery.steering:TaskNotes",
    "thread": "thread:ThreadRecord",
}

COLUMNS = "seq, kind, id, owner, modified, body"
_TABLE = f"CREATE TABLE IF NOT EXISTS copies ({COLUMNS}, checksum, UNIQUE (kind, id))"
_REVOCABLE = f"SELECT {COLUMNS} FROM records WHERE kind IN {REVOCABLE_KINDS}"
_TIME = "%Y-%m-%dT%H-%M-%SZ"

# The values of COLUMNS.
Row = tuple[Any, ...]


@cache
def record_class(kind: str) -> type[Record]:
    cls: type[Record] = pkgutil.resolve_name(f"linx.domain.{RECORD_CLASSES[kind]}")
    return cls


def checksum(row: Row) -> int:
    return zlib.crc32(ascii(row).encode())


def taken_at(snapshot: Path) -> datetime:
    return datetime.strptime(snapshot.stem.partition("_")[2], _TIME).replace(tzinfo=UTC)


def read_copies(file: Path) -> Iterator[Row]:
    """Yield a backup's intact rows. Afterwards raise Damaged, if it has lost any."""
    with _opened(file) as db:
        intact = True
        for *row, expected in db.execute(f"SELECT {COLUMNS}, checksum FROM copies"):
            if checksum(tuple(row)) == expected:
                yield tuple(row)
            else:
                intact = False
        if not intact or db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise Damaged(file, "a record has changed")


class PodBackups:
    """The backups of the Pod at `path`."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, backup_folder(path)
        self.keys = self.folder / "keys.sqlite"
        # Holds why the last snapshot failed, if it did. Its time is that of the attempt.
        self.last_attempt_file = self.folder / "last-attempt"
        # Where a restore works. One that was killed leaves keys in it.
        self.restore_dir = self.folder / "restoring"

    # The copy of keys and grants

    @contextlib.contextmanager
    def keys_lock(self) -> Iterator[int]:
        """Yield the descriptor to lock while the Pod and the backup of its keys are changed."""
        with writing(self.folder):
            descriptor = os.open(private_folder(self.folder), os.O_RDONLY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def forget(self, changed: Collection[tuple[str, str]]) -> None:
        """Erase the records of these kinds and ids from the backup of keys and grants."""
        with writing(self.folder):
            remove(self.restore_dir)
        if self.keys.exists():
            with contextlib.suppress(Damaged), self._changing_keys() as db:
                db.executemany("DELETE FROM copies WHERE kind = ? AND id = ?", changed)

    def sync_keys(self, pod: sqlite3.Connection, *, verified: bool = False) -> None:
        """Add the Pod's keys and grants that the copy lacks.

        Only a `verified` Pod also changes or removes any, as a release without backups may have.
        """
        with translating_errors(self.path):
            rows = pod.execute(_REVOCABLE).fetchall()
        try:
            held = set(read_copies(self.keys)) if self.keys.exists() else set()
        except Damaged:
            self._drop_keys()
            held = set()
        added, gone = set(rows) - held, held - set(rows) if verified else set()
        if added or gone or not self.keys.exists():
            with self._changing_keys() as db:
                db.executemany(
                    "DELETE FROM copies WHERE kind = ? AND id = ?", (row[1:3] for row in gone)
                )
                _insert(db, (row for row in added if self._decodes(row)))

    @contextlib.contextmanager
    def _changing_keys(self) -> Iterator[sqlite3.Connection]:
        """Open the copy for one transaction. A damaged one is removed: it cannot erase a key."""
        with writing(self.keys):
            self.keys.touch(mode=0o600)
        try:
            with _opened(self.keys) as db, db:
                db.executescript(f"PRAGMA secure_delete = ON; BEGIN IMMEDIATE; {_TABLE}")
                if db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                    raise Damaged(self.keys, "its index is wrong")
                yield db
        except Damaged:
            self._drop_keys()
            raise

    def _drop_keys(self) -> None:
        with writing(self.keys):
            for file in (Path(f"{self.keys}-journal"), self.keys):
                file.unlink(missing_ok=True)

    # Snapshots

    def snapshots(self) -> list[Path]:
        """Return the snapshots, the latest first. Their numbers say which, whatever the clock."""
        found = self.folder.glob(f"{'[0-9]' * 8}_????-??-??T??-??-??Z.sqlite")
        return sorted(found, reverse=True)

    def start_snapshot(self, size: int) -> None:
        """Take a snapshot of a Pod of `size` bytes: now if it is small, else in the background."""
        private_folder(self.folder)
        with writing(self.last_attempt_file):
            self.last_attempt_file.touch(mode=0o600)
        if size <= INLINE_BYTES:
            return self.try_snapshot()
        import subprocess
        import threading

        env = {name: os.environ[name] for name in _PYTHON_VARIABLES if name in os.environ}
        # It finds the linx that this process runs.
        env["PYTHONPATH"] = os.pathsep.join(filter(os.path.isabs, sys.path))
        with writing(self.folder), self.last_attempt_file.open("ab") as note:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self.path.absolute()],
                env=env,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                # Nobody waits for it, so this is the only trace of a crash.
                stderr=note,
                start_new_session=True,
            )
        return threading.Thread(target=process.wait, daemon=True).start()

    def try_snapshot(self, *, wait: bool = False) -> None:
        """Take a snapshot, and note the outcome for `last_failure`.

        One that is being taken may lack the latest writes. Without `wait`, it has to do.
        """
        asked = datetime.now(UTC)
        with (
            writing(self.last_attempt_file),
            self.last_attempt_file.open("r+", encoding="utf-8") as note,
        ):
            if not try_lock(note.fileno()):
                if not wait:
                    return
                lock(note.fileno())
                # Of several that waited, the first does it for all.
                if any(taken_at(latest) > asked for latest in self.snapshots()[:1]):
                    return
            started = datetime.now(UTC)
            try:
                with in_use(self.path), contextlib.closing(connect(self.path, wait=True)) as pod:
                    self.verify(pod)
                    self.snapshot(pod, started)
            except StorageError as error:
                note.write(str(error))
            note.truncate()

    def last_failure(self) -> str:
        try:
            note = self.last_attempt_file.read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""
        # Of a traceback, the error.
        return note.strip().rpartition("\n")[2]

    def verify(self, pod: sqlite3.Connection) -> None:
        """Read all of the Pod, and raise Damaged unless it is whole."""
        with _reading(self.path):
            (verdict,) = pod.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise Damaged(self.path, " ".join(verdict.split()))
            # That check leaves out the search index, and its own would take the write lock.
            pod.execute("CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, words, row)")
            pod.execute("SELECT sum(doc) FROM temp.terms").fetchone()
            for row in pod.execute(f"SELECT {COLUMNS} FROM records"):
                if not self._decodes(row):
                    raise Damaged(self.path, f"record {row[0]} cannot be read")
            with self.keys_lock() as descriptor:
                lock(descriptor)
                self._compare_keys(pod.execute(_REVOCABLE).fetchall())

    def _compare_keys(self, rows: list[Row]) -> None:
        """Raise Damaged if the Pod has a key or a grant in an older or a garbled form."""
        copies = {}
        with contextlib.suppress(Damaged):
            for _, kind, id, _, *version in read_copies(self.keys) if self.keys.exists() else ():
                copies[kind, id] = version
        for _, kind, id, _, modified, body in rows:
            copy_modified, copy_body = copies.get((kind, id), (modified, body))
            if copy_body != body and copy_modified >= modified:
                raise Damaged(self.path, f"a {kind} differs from its backup")

    def snapshot(self, pod: sqlite3.Connection, as_of: datetime) -> None:
        """Back up a Pod that has been verified, and remove the snapshots that are not kept."""
        with self.keys_lock() as descriptor:
            lock(descriptor)
            self.sync_keys(pod, verified=True)
        number = int(earlier[0].name[:8]) + 1 if (earlier := self.snapshots()) else 1
        final = self._named(number, as_of)
        temp_file = self.folder / "snapshot.draft"
        with writing(temp_file):
            temp_file.unlink(missing_ok=True)
            try:
                temp_file.touch(mode=0o600)
                with _opened(temp_file) as db, db:
                    db.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {_TABLE}")
                    others = f"SELECT {COLUMNS} FROM records WHERE kind NOT IN {REVOCABLE_KINDS}"
                    _insert(db, pod.execute(others))
                temp_file.replace(final)
            finally:
                temp_file.unlink(missing_ok=True)
            self._rotate()

    def redate_latest(self) -> None:
        """Date the latest snapshot now, as the Pod has just been made from it."""
        latest = self.snapshots()[0]
        latest.replace(self._named(int(latest.name[:8]), datetime.now(UTC)))

    def _named(self, number: int, as_of: datetime) -> Path:
        return self.folder / f"{number:08}_{as_of.strftime(_TIME)}.sqlite"

    def _rotate(self) -> None:
        snapshots = self.snapshots()
        last_of_day: dict[str, Path] = {}
        for snapshot in snapshots:
            last_of_day.setdefault(snapshot.name[9:19], snapshot)
        kept = {*snapshots[:LATEST_SNAPSHOTS], *list(last_of_day.values())[:DAILY_SNAPSHOTS]}
        for snapshot in set(snapshots) - kept:
            snapshot.unlink()

    def _decodes(self, row: Row) -> bool:
        _, kind, id, _, _, body = row
        if kind not in RECORD_CLASSES:
            # A later release may add a kind without a change of schema.
            return True
        try:
            return bool(decode(self.path, record_class(kind), body).id == id)
        except Damaged:
            return False


def _insert(db: sqlite3.Connection, rows: Iterator[Row]) -> None:
    statement = "INSERT OR IGNORE INTO copies VALUES (?, ?, ?, ?, ?, ?, ?)"
    db.executemany(statement, ((*row, checksum(row)) for row in rows))


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[None]:
    """Raise Damaged if a read in the block finds corruption or an SQL error.

    Other errors are translated as usual.
    """
    with translating_errors(file):
        try:
            yield
        except sqlite3.DatabaseError as error:
            if is_damage(error) or error.sqlite_errorcode == sqlite3.SQLITE_ERROR:
                raise Damaged(file, "its tables cannot be read") from None
            raise


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    with _reading(file), contextlib.closing(sqlite3.connect(file, isolation_level=None)) as db:
        yield db


if __name__ == "__main__":
    os.nice(10)
    PodBackups(Path(sys.argv[1])).try_snapshot(wait=True)
