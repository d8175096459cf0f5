"""`linx doctor` for the embedded Pod: examine it, and rebuild it if it is damaged.

A restore gathers records from the damaged file, the backups and the journals into a new file. The
damaged one is replaced last, so a restore that is killed or runs out of room can simply run again.
"""

import asyncio
import contextlib
import fcntl
import mmap
import os
import re
import shlex
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import attrs

from linx._util.text import count
from linx._util.timestamps import file_stamp
from linx.adapters.sqlite.backups import (
    COLUMNS,
    RECORD_CLASSES,
    PodBackups,
    Row,
    read_copies,
    record_class,
    taken_at,
)
from linx.adapters.sqlite.database import (
    REVOCABLE_KINDS,
    Damaged,
    Locked,
    connect,
    decode,
    in_use,
    translating_errors,
)
from linx.adapters.sqlite.store import SqliteStore
from linx.adapters.system.files import private_folder, remove, writing
from linx.domain.approval import Grant, Mode
from linx.domain.errors import StorageError
from linx.domain.providers import Credential
from linx.domain.record import Record
from linx.domain.session import SessionRecord
from linx.domain.sync import is_pending
from linx.ports.pod import LocalStore

# How long a restore waits for the others that have the Pod open, such as a snapshot's process.
LOCK_WAIT_SECONDS = 5
_NEVER = datetime.fromtimestamp(0, UTC)
_PAGE_BYTES = 4096
_STORED_KEY = re.compile(rb'"apiKey":"((?:\\.|[!#-~])*)')
# A change to these also changes their time, but for a rewind, which the journals repeat.
_DATED_KINDS = ("message", "issue", "task", "delivery", "approval", "audit")
_NAMED_KINDS = {
    "credential": "key",
    "grant": "grant",
    "thread": "Thread",
    "message": "Message",
    "approval": "approval",
    "task": "Task",
    "delivery": "Delivery record",
}

# Adds to a store what only the journals have, and returns how many Messages that was.
ReplayJournals = Callable[[LocalStore], Awaitable[int]]


def check_database(path: Path) -> str:
    """Describe the Pod's file. Raise if it is damaged, or open to others."""
    if not (path.exists() or PodBackups(path).folder.exists()):
        return "empty"
    if path.exists() and path.stat().st_mode & 0o077:
        raise StorageError(f"Others can read {path}. Run `chmod 600 {shlex.quote(str(path))}`.")
    _verify(path)
    return f"{path}, {path.stat().st_size / 2**20:.1f} MiB"


def check_backups(path: Path) -> str:
    """Describe the Pod's snapshots. Raise if the last attempt failed, or the latest is damaged."""
    backups = PodBackups(path)
    if failure := backups.last_failure():
        raise StorageError(f"The last backup failed. {failure} `linx doctor --restore` takes one.")
    if not (snapshots := backups.snapshots()):
        return "none yet: the first is taken when something is stored"
    for file in filter(Path.exists, (snapshots[0], backups.keys)):
        try:
            for _ in read_copies(file):
                pass
        except Damaged:
            raise StorageError(
                f"{file} is damaged. Run `linx doctor --restore`, which takes a new backup."
            ) from None
    return f"{len(snapshots)} in {backups.folder}, the latest of {_when(taken_at(snapshots[0]))}"


async def restore(path: Path, store: SqliteStore, catch_up: ReplayJournals) -> list[str]:
    """Rebuild the Pod if it is damaged, back it up, and return sentences on what was done.

    `store` is this process's own. It opens the new file when it is next used.
    """
    backups = PodBackups(path)
    if not (path.exists() or backups.folder.exists()):
        return ["Nothing is stored yet."]
    try:
        _verify(path)
    except Damaged:
        return await _Restore(backups, store).run(catch_up)
    # SQLite drops the rest of a damaged write-ahead log in silence, and leaves a whole file.
    added = await catch_up(store)
    backups.start_snapshot(0)
    return [f"The Pod is not damaged. Added {count(added, 'Message')} from the journals."]


def _verify(path: Path) -> None:
    with in_use(path), contextlib.closing(connect(path, wait=True)) as pod:
        PodBackups(path).verify(pod)


def _when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


class _Restore:
    """One rebuilding of a damaged Pod."""

    def __init__(self, backups: PodBackups, store: SqliteStore) -> None:
        self._store = store
        self._backups, self._path, self._restore_dir = backups, backups.path, backups.restore_dir
        self._log = Path(f"{self._path}-wal")
        self._report: list[str] = []
        self._restored: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()
        self._keys_whole = False
        # Nothing that was stored until then is missing.
        self._whole_until = _NEVER
        self._keys_seen: set[str] = set()

    async def run(self, catch_up: ReplayJournals) -> list[str]:
        async with self._exclusive_lock():
            # Another restore may have ended while this one waited.
            with contextlib.suppress(Damaged), contextlib.closing(connect(self._path)) as pod:
                self._backups.verify(pod)
                return ["The Pod has been restored meanwhile."]
            with writing(self._restore_dir), translating_errors(self._path):
                remove(self._restore_dir)
                temp_file = private_folder(self._restore_dir) / "new.sqlite"
                try:
                    await self._fill(temp_file, catch_up)
                    self._set_aside()
                    self._put_in_place(temp_file)
                finally:
                    remove(self._restore_dir)
        return self._report

    @contextlib.asynccontextmanager
    async def _exclusive_lock(self) -> AsyncIterator[None]:
        """Keep every other linx out. One that has the file open would write on to the old one."""
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        with contextlib.ExitStack() as held:
            while True:
                await self._store.close()
                try:
                    held.enter_context(in_use(self._path, alone=True))
                    self._require_unopened()
                    break
                except Locked:
                    held.close()
                    if time.monotonic() > deadline:
                        raise StorageError(
                            f"Another program has {self._path} open, and nothing was changed. "
                            "End every linx, also `linx web`, workers and detached runs "
                            "(`linx loop stop`), then run `linx doctor --restore` again."
                        ) from None
                await asyncio.sleep(0.05)
            yield

    def _require_unopened(self) -> None:
        """Raise Locked if a program that knows nothing of `in_use` holds one of SQLite's locks."""
        if not self._path.exists():
            return
        with writing(self._path), self._path.open("r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Locked(self._path) from None

    async def _fill(self, temp_file: Path, catch_up: ReplayJournals) -> None:
        """Write the new Pod, and report what it has and what it may lack."""
        (staging := self._restore_dir / "gathered.sqlite").touch(mode=0o600)
        gathered = sqlite3.connect(staging)
        store = SqliteStore(temp_file, backed_up=False)
        store.outbox.writer = self._store.outbox.writer
        with contextlib.closing(gathered):
            gathered.executescript(
                f"PRAGMA journal_mode = OFF; CREATE TABLE found ({COLUMNS}, source, "
                "UNIQUE (kind, id))"
            )
            self._gather_keys(gathered)
            self._gather_snapshots(gathered)
            self._gather(gathered, filter(self._can_be_trusted, self._salvage()), "file")
            try:
                await store.load(self._records(gathered))
                from_journals = await catch_up(store)
            finally:
                await store.close()
            sources = Counter(source for (source,) in gathered.execute("SELECT source FROM found"))
        self._describe(sources, from_journals)

    def _gather(self, gathered: sqlite3.Connection, rows: Iterable[Row], source: str) -> None:
        """Gather rows. Of two versions the later stays, and in a tie the damaged file's.

        But a row of the same time and length as its backup has most likely had a byte changed.
        """
        for row in rows:
            gathered.execute(
                f"""
                INSERT INTO found VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                    owner = excluded.owner, modified = excluded.modified, body = excluded.body,
                    source = excluded.source
                WHERE excluded.source = 'file' AND excluded.modified >= modified
                    AND (source != 'keys' OR excluded.modified > modified)
                    AND NOT (kind IN {_DATED_KINDS} AND excluded.modified = modified
                        AND length(excluded.body) = length(body) AND excluded.body != body)
                """,
                (*row, source),
            )

    def _gather_keys(self, gathered: sqlite3.Connection) -> None:
        if self._backups.keys.exists():
            with contextlib.suppress(Damaged):
                self._gather(gathered, read_copies(self._backups.keys), "keys")
                self._keys_whole = True

    def _gather_snapshots(self, gathered: sqlite3.Connection) -> None:
        """Read snapshots from the latest back, as far as the first that is whole."""
        for snapshot in self._backups.snapshots():
            try:
                self._gather(gathered, read_copies(snapshot), "snapshot")
            except Damaged:
                self._report.append(f"The backup {snapshot.name} is damaged too.")
            else:
                self._whole_until = taken_at(snapshot)
                return

    def _salvage(self) -> Iterator[Row]:
        """Yield the rows that can still be reached in a copy of the damaged file."""
        copy, model = self._restore_dir / "salvage.sqlite", self._restore_dir / "model.sqlite"
        connect(model).close()
        for source, target in ((self._path, copy), (self._log, Path(f"{copy}-wal"))):
            target.touch(mode=0o600)
            if source.exists():
                shutil.copyfile(source, target)
        with copy.open("r+b") as file:
            # An empty Pod's first page has the same header and schema. Without its count of
            # pages, SQLite takes the file to be as long as it is.
            first = model.read_bytes()[:_PAGE_BYTES]
            file.write(first[:28] + bytes(4) + first[32:])
        size = copy.stat().st_size + Path(f"{copy}-wal").stat().st_size
        following = f"SELECT {COLUMNS} FROM records WHERE seq > ? ORDER BY seq LIMIT 1"
        # No record is under 100 bytes, which bounds how many a damaged stretch can hide.
        last, unread = 0, 0
        with contextlib.closing(sqlite3.connect(copy)) as db:
            db.execute("PRAGMA writable_schema = ON")
            while unread <= size // 100:
                row = None
                with contextlib.suppress(sqlite3.DatabaseError, UnicodeDecodeError, MemoryError):
                    if (row := db.execute(following, (last,)).fetchone()) is None:
                        break
                if row is not None:
                    yield row
                if row is not None and last < row[0] <= last + size // 100:
                    last, unread = row[0], 0
                else:
                    step = 1 + unread // 1000
                    last, unread = last + step, unread + step
        copy.unlink()

    def _can_be_trusted(self, row: Row) -> bool:
        """Return whether a row of the damaged file is whole, and brings back nothing withdrawn.

        That file may have lost its latest changes, so it never vouches for a grant.
        """
        _, kind, id, owner, modified, body = row
        if kind not in RECORD_CLASSES or not isinstance(modified, str):
            return False
        try:
            record = decode(self._path, record_class(kind), body)
        except Damaged:
            return False
        if isinstance(record, Credential):
            self._keys_seen.add(record.api_key)
        if record.id != id or not isinstance(owner, str | None):
            return False
        if isinstance(record, Grant):
            return record.revoked is not None
        if kind in ("credential", "provider"):
            return not self._keys_whole
        return kind not in REVOCABLE_KINDS

    def _records(self, gathered: sqlite3.Connection) -> Iterator[tuple[Record, str | None]]:
        """Yield each record with its owner.

        Pending requests are dropped, and auto and the edits mode are switched off.
        """
        query = "SELECT kind, owner, body FROM found ORDER BY seq"
        for kind, owner, body in gathered.execute(query):
            if kind not in RECORD_CLASSES:
                self._left_out["unknown"] += 1
                continue
            record = decode(self._path, record_class(kind), body)
            if is_pending(record):
                self._left_out["pending"] += 1
                continue
            if isinstance(record, SessionRecord) and (record.auto or record.mode is Mode.EDITS):
                self._left_out["mode"] += 1
                mode = Mode.ASK if record.mode is Mode.EDITS else record.mode
                record = attrs.evolve(record, mode=mode, auto=False)
            if isinstance(record, Credential):
                self._keys_seen.add(record.api_key)
            self._restored["other" if getattr(record, "revoked", None) else kind] += 1
            yield record, owner

    def _describe(self, sources: Counter[str], from_journals: int) -> None:
        named = [count(self._restored.pop(kind, 0), word) for kind, word in _NAMED_KINDS.items()]
        others = count(self._restored.total(), "other record")
        until = self._whole_until
        since = "at any time" if until == _NEVER else f"after {_when(until)}"
        self._report += [
            f"Restored {', '.join(named)} and {others}.",
            f"Records read: {sources['file']} from the damaged file, {sources['snapshot']} from "
            f"backups, and {sources['keys']} from the copy of keys and grants.",
            f"Added {count(from_journals, 'Message')} from the journals.",
            f"May be missing: approvals, evidence and settings of Sessions stored {since}. "
            "A Task whose evidence is gone counts as unproven.",
        ]
        if not self._keys_whole:
            self._report.append(
                "The copy of keys and grants was missing or damaged. Keys may be missing: see "
                "`linx ai status`. Grants that it lacks are left out, so linx will ask again."
            )
        for reason, thing, text in (
            ("pending", "request", "Left out {} that had no answer yet."),
            ("mode", "Session", "Switched `edits` and auto off in {}."),
            ("unknown", "record", "Left out {} that only a newer linx can read."),
        ):
            if number := self._left_out[reason]:
                self._report.append(text.format(count(number, thing)))

    def _set_aside(self) -> None:
        """Keep the damaged file and its log, with every key in them overwritten."""
        aside = self._backups.folder / f"damaged_{file_stamp(datetime.now(UTC))}.sqlite"
        for source, target in ((self._path, aside), (self._log, Path(f"{aside}-wal"))):
            if source.exists() and source.stat().st_size:
                (copy := self._restore_dir / "aside").touch(mode=0o600)
                shutil.copyfile(source, copy)
                _overwrite_keys(copy, self._keys_seen)
                copy.replace(target)
                self._report.append(f"Kept {source.name}, without its keys, as {target}.")

    def _put_in_place(self, temp_file: Path) -> None:
        # From here on a backup has it all, so a kill between the steps below loses nothing.
        # Its date is for the restore that would follow, to say what may be missing.
        with contextlib.closing(connect(temp_file)) as pod:
            self._backups.snapshot(pod, self._whole_until)
        # The file goes before its log, since without the log it might pass for a whole one.
        for file in (
            self._path,
            self._log,
            Path(f"{self._path}-shm"),
            self._backups.last_attempt_file,
        ):
            file.unlink(missing_ok=True)
        temp_file.replace(self._path)
        self._backups.redate_latest()


def _overwrite_keys(file: Path, known: Iterable[str]) -> None:
    """Overwrite what is stored as a key, and the known keys also where damage hides the field."""
    # In pieces, as a long key spans pages. A short piece could be any text.
    pieces = {key[at : at + 16].encode() for key in known for at in range(0, len(key), 16)}
    pieces |= {key[-16:].encode() for key in known}
    with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as data:
        spans = [found.span(1) for found in _STORED_KEY.finditer(data)]
        for piece in (piece for piece in pieces if len(piece) >= 12):
            spans += [found.span() for found in re.finditer(re.escape(piece), data)]
        for start, end in spans:
            data[start:end] = b"*" * (end - start)
        data.flush()
        os.fsync(opened.fileno())
