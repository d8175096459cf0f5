"""Runs on disk: each workspace's lock, and a file of JSON lines for each run.

A run's first line is its RunRecord, and each later line is a LoggedEvent. The first line also has
`configDir`, the folder that the run used for `.helloloop/`.
"""

import contextlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path

from linx.adapters.detached.run_log import IndexedRunLog, IndexWriter
from linx.adapters.journal.lines import (
    MALFORMED,
    Entry,
    LineWriter,
    is_abandoned,
    read_lines,
    unreadable,
)
from linx.adapters.system.files import key_of, private_folder, try_lock, write_atomically, writing
from linx.domain.delivery.result import Holder
from linx.domain.delivery.run_view import Loggable, LoggedEvent, RunRecord
from linx.domain.masking import Secrets
from linx.ports.loop_files import RunInProgress
from linx.protocols.codec import from_json, to_json

# `workspace_holder` takes the lock for an instant to see if it is free, which must not turn a
# run away.
_LOCK_TRIES = 10
_RUN_ID = re.compile(r"[\w-]{1,100}")


@contextlib.contextmanager
def hold_workspace(folder: Path, workspace: str) -> Iterator[None]:
    """Lock a workspace, which is made if it is missing, or raise RunInProgress.

    The lock is on the directory itself. So it adds no file to the workspace, holds against a linx
    with another home, and ends when its process dies. A file in `folder` names the holder.
    """
    with writing(Path(workspace)):
        os.makedirs(workspace, exist_ok=True)
        lock = os.open(workspace, os.O_RDONLY)
    try:
        if not _lock_soon(lock):
            raise RunInProgress(workspace, workspace_holder(folder, workspace))
        record = private_folder(folder) / key_of(workspace)
        holder = Holder(pid=os.getpid(), since=datetime.now(UTC))
        write_atomically(record, json.dumps(to_json(holder)), durable=False)
        try:
            yield
        finally:
            record.unlink(missing_ok=True)
    finally:
        os.close(lock)


def workspace_holder(folder: Path, workspace: str) -> Holder | None:
    """Return the process of this home that has a workspace's lock, if one has."""
    try:
        holder = from_json(json.loads((folder / key_of(workspace)).read_bytes()), Holder)
        lock = os.open(workspace, os.O_RDONLY)
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return None
    try:
        # A process that was killed leaves its record behind.
        return None if try_lock(lock, shared=True) else holder
    finally:
        os.close(lock)


def _lock_soon(descriptor: int) -> bool:
    for attempt in range(_LOCK_TRIES):
        time.sleep(0.005 if attempt else 0)
        if try_lock(descriptor):
            return True
    return False


class FileRunStore:
    def __init__(
        self,
        home: Path,
        repo_id: Callable[[str], str],
        secrets: Secrets,
        notice: Callable[[str], None],
        config_dir: Callable[[str], str],
    ) -> None:
        self._config_dir = config_dir
        self._locks, self.logs = home / "locks", home / "runs"
        self._repo_id, self._secrets, self._notice = repo_id, secrets, notice

    def lock(self, repo: str) -> AbstractContextManager[None]:
        return hold_workspace(self._locks, repo)

    def holder(self, repo: str) -> Holder | None:
        return workspace_holder(self._locks, repo)

    @contextlib.contextmanager
    def record(self, repo: str, run_id: str, now: datetime) -> Iterator[Callable[[Loggable], None]]:
        count = 0

        def append(event: Loggable) -> None:
            nonlocal count
            count += 1
            masked = self._secrets.mask_all(event)
            writer.append(to_json(LoggedEvent(number=count, event=masked)))
            index.add(masked)

        record = RunRecord(id=run_id, repo=repo, started=now, pid=os.getpid())
        with contextlib.closing(LineWriter(self.path(repo, run_id), shared=False)) as writer:
            writer.append(to_json(record) | {"configDir": self.config_dir(repo)})
            with contextlib.closing(IndexWriter(writer.path)) as index:
                yield append

    def runs(self, repo: str) -> list[RunRecord]:
        records = map(_record_in, self._folder(repo).glob("*.jsonl"))
        return sorted(filter(None, records), key=lambda record: (record.started, record.id))

    def live_run(self, repo: str) -> RunRecord | None:
        # Planning and undo take the repo's lock too, so a holder alone does not mean a run.
        latest = self.runs(repo)[-1:] if self.holder(repo) else []
        return next((run for run in latest if not is_abandoned(self.path(repo, run.id))), None)

    def latest(self, repo: str) -> IndexedRunLog | None:
        if not (runs := self.runs(repo)):
            return None
        log = IndexedRunLog.open(self.path(repo, runs[-1].id))
        return log if log.live or log.config_dir == self.config_dir(repo) else None

    def events(self, repo: str, run_id: str) -> list[LoggedEvent]:
        events = []

        def collect(entry: Entry) -> None:
            if "number" in entry:
                events.append(from_json(entry, LoggedEvent))

        if damage := read_lines(self.path(repo, run_id), collect):
            self._notice(damage)
        return events

    def all_ids(self) -> list[str]:
        # An id begins with its time.
        return sorted((path.stem for path in self.logs.glob("*/*.jsonl")), reverse=True)

    def open(self, run_id: str) -> IndexedRunLog | None:
        # The id may come from an address, and becomes part of a pattern.
        found = self.logs.glob(f"*/{run_id}.jsonl") if _RUN_ID.fullmatch(run_id) else ()
        path = next(filter(_record_in, found), None)
        return IndexedRunLog.open(path) if path else None

    def has_run(self, repo: str, run_id: str) -> bool:
        return self.path(repo, run_id).exists()

    def config_dir(self, repo: str) -> str:
        """Return the folder for `.helloloop/`. Relative, it still holds when the repo has moved."""
        folder = Path(self._config_dir(repo))
        return str(folder.relative_to(repo) if folder.is_relative_to(repo) else folder)

    def path(self, repo: str, run_id: str) -> Path:
        return self._folder(repo) / f"{run_id}.jsonl"

    def _folder(self, repo: str) -> Path:
        """Return the folder of a repo's logs. It is named by id, so a moved repo keeps them."""
        return self.logs / self._repo_id(repo).rstrip("-")


def _record_in(path: Path) -> RunRecord | None:
    """Return the record on a log's first line, or None if the run has not written it whole."""
    try:
        with path.open("rb") as file:
            return from_json(json.loads(file.readline()), RunRecord)
    except MALFORMED:
        return None
    except OSError as error:
        raise unreadable(path, error) from error
