"""Mirrors of runs on clusters, on disk. `ports.mirror` says what each method promises.

A mirror's log is `RUN.jsonl` among the logs of local runs. The folder `RUN.mirror` beside it has
`state.json`, and the events of each Session in a file, which stands in for the worker's journal.
"""

import asyncio
import contextlib
import json
import os
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import attrs

from linx.adapters.detached.run_store import FileRunStore
from linx.adapters.journal.lines import MALFORMED, unreadable
from linx.adapters.system.files import private_folder, try_lock, write_atomically, writing
from linx.domain.delivery.events import WorkerEvent
from linx.domain.delivery.run_view import Loggable, LoggedEvent
from linx.domain.errors import LinxError, StorageError
from linx.domain.events import TurnStarted
from linx.domain.masking import Secrets
from linx.domain.thread import Message, Role
from linx.ports.journal import JournalTurn
from linx.ports.mirror import MirrorState
from linx.protocols.cluster import decode, encode
from linx.protocols.codec import from_json, to_json

_LOCK_SECONDS, _PAUSE_SECONDS = 10, 0.02
_UNSAFE = re.compile(r"[^\w-]")


class FileMirrors:
    def __init__(self, runs: FileRunStore, secrets: Secrets) -> None:
        self._runs, self._logs, self._secrets = runs, runs.logs, secrets

    def open(self, cluster: str, run_id: str, repo: str | None) -> "FileMirror":
        if repo is None:
            log, config_dir = self._shared(cluster) / f"{_file_name(run_id)}.jsonl", ""
        else:
            log, config_dir = self._runs.path(repo, _file_name(run_id)), self._runs.config_dir(repo)
        return FileMirror(log, config_dir, self._secrets)

    def run_ids(self, cluster: str) -> list[str]:
        return [path.stem for path in self._shared(cluster).glob("*.jsonl")]

    def output(self, run_id: str, session_id: str) -> "MirroredOutput":
        folder = next(self._logs.glob(f"*/{_file_name(run_id)}.mirror"), self._logs)
        return MirroredOutput(folder / f"{_file_name(session_id)}.jsonl")

    def _shared(self, cluster: str) -> Path:
        return self._logs / f"cluster.{quote(cluster, safe='')}"


@attrs.frozen(kw_only=True)
class _Saved:
    """What `state.json` holds."""

    state: MirrorState = attrs.field(factory=MirrorState)
    # The log's size, and the number of its last event.
    size: int = 0
    count: int = 0
    # While more is being added, the size that each Session's file had before.
    sizes: Mapping[str, int] = attrs.field(factory=dict)


class FileMirror:
    def __init__(self, log: Path, config_dir: str, secrets: Secrets) -> None:
        self._log, self._config_dir, self._secrets = log, config_dir, secrets
        self._folder = log.with_suffix(".mirror")

    def state(self) -> MirrorState:
        return self._saved().state

    def replay(self) -> tuple[MirrorState, Sequence[Loggable]]:
        saved, events = self._saved(), []
        for line in _read(self._log)[: saved.size].splitlines()[1:]:
            # Those who read the log itself are told of a damaged line.
            with contextlib.suppress(*MALFORMED):
                events.append(from_json(json.loads(line), LoggedEvent).event)
        return saved.state, events

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        with writing(self._folder):
            lock = os.open(private_folder(self._folder), os.O_RDONLY)
        try:
            for _ in range(round(_LOCK_SECONDS / _PAUSE_SECONDS)):
                if try_lock(lock):
                    break
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                raise StorageError(f"Another linx is still writing {self._log}. Try again.")
            yield
        finally:
            os.close(lock)

    def extend(
        self, state: MirrorState, logged: Sequence[Loggable], output: Sequence[WorkerEvent]
    ) -> None:
        # The workers have masked their own secrets, and this machine may know others.
        state = self._secrets.mask_all(state, except_fields=("id", "commit", "record"))
        logged, output = self._secrets.mask_all((logged, output))
        saved = self._saved()
        added: defaultdict[str, list[bytes]] = defaultdict(list)
        for event in output:
            added[f"{_file_name(event.session_id)}.jsonl"].append(_line(to_json(event)))
        numbered = enumerate(logged, saved.count + 1)
        lines = [_line(to_json(LoggedEvent(number=n, event=event))) for n, event in numbered]
        with writing(self._folder):
            if not saved.size:
                for path in (self._log.with_suffix(".index"), *self._folder.iterdir()):
                    path.unlink(missing_ok=True)
                lines.insert(0, _line(to_json(state.record) | {"configDir": self._config_dir}))
            sizes = {name: _size(self._folder / name) for name in added} | dict(saved.sizes)
            if added:
                self._save(attrs.evolve(saved, sizes=sizes))
            for name, size in sizes.items():
                _write_from(self._folder / name, size, added[name])
            size = _write_from(self._log, saved.size, lines)
        self._save(_Saved(state=state, size=size, count=saved.count + len(logged)))

    def _saved(self) -> _Saved:
        with contextlib.suppress(LinxError):
            saved = decode(_read(self._folder / "state.json").decode(errors="replace"), _Saved)
            if saved.size <= _size(self._log):
                return saved
        return _Saved()

    def _save(self, saved: _Saved) -> None:
        write_atomically(self._folder / "state.json", encode(saved), durable=False)


class MirroredOutput:
    """Follows one Session's events. It implements `WorkerOutput`."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._turns: list[JournalTurn] = []

    def size(self) -> int:
        return _size(self._path)

    def turns(self) -> Sequence[JournalTurn]:
        for line in _read(self._path, self._offset).split(b"\n")[:-1]:
            try:
                outer = from_json(json.loads(line), WorkerEvent)
            except MALFORMED as error:
                raise StorageError(f"{self._path} has a damaged line.") from error
            self._offset += len(line) + 1
            if isinstance(event := outer.event, TurnStarted):
                prompt = Message(
                    id=event.message_id,
                    created=outer.at,
                    thread_id=outer.session_id,
                    role=Role.USER,
                    author=event.author,
                    text=event.text,
                )
                self._turns.append(JournalTurn(prompt=prompt))
            elif self._turns:
                self._turns[-1].events.append(event)
        return self._turns


def _file_name(id: str) -> str:
    """Return an id, which came from another machine, as a name that is no path or pattern."""
    return _UNSAFE.sub("_", id)[:100]


def _line(data: Any) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _read(path: Path, offset: int = 0) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise unreadable(path, error) from error


def _write_from(path: Path, offset: int, lines: Sequence[bytes]) -> int:
    """Make these lines all that a file has after an offset, and return its new size."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.truncate(offset)
        file.seek(offset)
        return offset + file.write(b"".join(lines))
