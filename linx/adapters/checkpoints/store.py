"""The logs of a workspace's Sessions, and deleting what is old."""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import attrs

from linx._util.paths import path_digest
from linx.adapters.checkpoints.single_files import CopiedFiles
from linx.adapters.system.files import (
    is_under_git,
    key_of,
    lock,
    private_folder,
    remove_folder,
    try_lock,
    write_atomically,
    writing,
)
from linx.domain.checkpoints import TurnChange, UndoLog
from linx.domain.config import Homes
from linx.domain.delivery.tree import Head, PendingReversal
from linx.domain.errors import StorageError
from linx.domain.masking import Secrets

if TYPE_CHECKING:
    from linx.adapters.git.turns import GitTurnRepository

# A Session's checkpoints are deleted this long after its last turn, undo or redo.
MAX_DAYS = 30
_DAY = 86_400
# The fields of the log that an undo acts on. The others are text, and are masked.
_KEPT_WHOLE = frozenset(
    {"id", "pending", "before", "after", "head_before", "head_after"}
    | {"paths", "edited", "foreign", "unsaved"}
)
_DAMAGE = (ValueError, TypeError, KeyError, AttributeError)


class FileCheckpointStore:
    """`ports.checkpoints.CheckpointStore`. Nothing is written until there is a checkpoint."""

    def __init__(
        self, homes: Homes, env: Mapping[str, str], workspace: str, session: str, secrets: Secrets
    ) -> None:
        self._secrets = secrets
        self._workspace, self._env = Path(os.path.realpath(workspace)), env
        self._user_home = homes.user
        self._folder = homes.linx.resolve() / "checkpoints" / key_of(workspace)
        self._log = self._folder / "sessions" / f"{path_digest(session)[:32]}.json"
        own = (homes.linx, homes.solid / "auth", self._workspace / ".helloloop")
        self._hidden = [path.resolve() for path in own]
        self._repository: GitTurnRepository | None = None
        # Locked during a turn, which tells it from one whose process was killed.
        self._running: IO[bytes] | None = None
        self.single_files = CopiedFiles(self._workspace, self._folder / "copies")

    async def repository(self) -> "GitTurnRepository | None":
        if self._repository and self._repository.git_folder.exists() and self._folder.exists():
            return self._repository
        self._repository = None
        if is_under_git(str(self._workspace)):
            from linx.adapters.git.git import find_repository, in_thread
            from linx.adapters.git.turns import GitTurnRepository

            if repo := await in_thread(find_repository, self._workspace, self._env):
                self._repository = GitTurnRepository(repo, self._folder, self._hidden)
        return self._repository

    def locate(self, path: str) -> str | None:
        named = self._user_home / path[2:] if path.startswith("~/") else self._workspace / path
        try:
            file = Path(os.path.realpath(named))
        except (OSError, ValueError):
            return None
        is_inside = file.is_relative_to(self._workspace)
        return str(file.relative_to(self._workspace)) if is_inside else None

    def exists(self, path: str) -> bool:
        return os.path.lexists(self._workspace / path)

    def load(self) -> UndoLog:
        with writing(self._log):
            try:
                return _read(self._log)
            except FileNotFoundError:
                return UndoLog()
            except _DAMAGE as error:
                aside = self._log.replace(self._log.with_suffix(".damaged"))
                raise StorageError(
                    f"The list of this Session's checkpoints is damaged, and is now {aside}. "
                    "Only the turns from now on can be undone."
                ) from error

    def save(self, log: UndoLog) -> None:
        private_folder(self._log.parent)
        if self._running is not None:
            self._running.close()
            self._running = None
        if log.done and log.done[-1].ended is None:
            with writing(self._log):
                self._running = self._log.with_suffix(".lock").open("ab")
                lock(self._running.fileno())
        log = self._secrets.mask_all(log, except_fields=_KEPT_WHOLE)
        write_atomically(self._log, json.dumps(attrs.asdict(log)), durable=bool(log.pending))

    def other_turns(self) -> Sequence[TurnChange]:
        return [
            turn
            for file, log in self._logs()
            if file != self._log
            for turn in (*log.done, *log.undone)
            if turn.ended is not None or (turn in log.done[-1:] and _is_running(file))
        ]

    async def prune(self) -> None:
        stamp = self._folder / "pruned"
        with writing(self._folder):
            if not self._folder.exists() or (stamp.exists() and _days_old(stamp) < 1):
                return
            is_first = not stamp.exists()
            stamp.touch()
            for other in self._folder.parent.iterdir():
                if other.is_dir() and min(map(_days_old, (other, *other.iterdir()))) > MAX_DAYS:
                    remove_folder(other)
            if is_first:
                return
            for file in self._log.parent.glob("*"):
                log = file.with_suffix(".json")
                if _days_old(log if log.exists() else file) > MAX_DAYS:
                    file.unlink(missing_ok=True)
            trees, copies = self._needed()
            self.single_files.prune(copies)
        if repository := await self.repository():
            await repository.prune(trees)

    def _needed(self) -> tuple[set[str], set[str]]:
        """Return the snapshots that the logs name: those made with git, and those without."""
        trees: set[str] = set()
        copies: set[str] = set()
        for _, log in self._logs():
            for turn in (*log.done, *log.undone):
                needed = trees if turn.under_git else copies
                needed.update(filter(None, (turn.before, turn.after)))
                if log.pending and log.pending.checkpoint == turn.id:
                    needed.update((log.pending.before, log.pending.after))
        return trees, copies

    def _logs(self) -> Iterator[tuple[Path, UndoLog]]:
        for file in self._log.parent.glob("*.json"):
            # The Session whose log it is reports the damage.
            with contextlib.suppress(OSError, *_DAMAGE):
                yield file, _read(file)


def _is_running(log: Path) -> bool:
    with writing(log), log.with_suffix(".lock").open("ab") as file:
        return not try_lock(file.fileno(), shared=True)


def _days_old(path: Path) -> float:
    try:
        return (time.time() - path.lstat().st_mtime) / _DAY
    except FileNotFoundError:
        return 0  # Another process is at work here.


def _read(file: Path) -> UndoLog:
    fields = json.loads(file.read_bytes())
    return UndoLog(
        done=tuple(map(_turn, fields["done"])),
        undone=tuple(map(_turn, fields["undone"])),
        pending=fields["pending"] and PendingReversal(**_with_tuples(fields["pending"])),
        pending_notes=tuple(fields["pending_notes"]),
    )


def _turn(fields: Mapping[str, Any]) -> TurnChange:
    heads: dict[str, Any] = {name: Head(**fields[name]) for name in ("head_before", "head_after")}
    return TurnChange(**_with_tuples(fields) | heads)


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}
