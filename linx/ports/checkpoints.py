"""Where a workspace's checkpoints for `/undo` are kept. None of it is in the user's repository."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from linx.domain.checkpoints import Checkpoint, TurnChange, UndoLog
from linx.domain.delivery.tree import FileChange, Head, Merge, Snapshot


class TurnFiles(Protocol):
    """Compares and restores snapshots. `ports.tree.Repository` describes the methods it shares."""

    async def head(self) -> Head: ...

    async def changed_paths(self, before: Snapshot, after: Snapshot) -> Sequence[str]: ...

    async def changes(self, before: Snapshot, after: Snapshot) -> Sequence[FileChange]: ...

    async def carry_over(
        self, start: Snapshot, end: Snapshot, paths: Collection[str]
    ) -> tuple[Snapshot, Merge]:
        """Return the present files, and those with what changed in `paths` from start to end."""

    async def land(self, before: Snapshot, after: Snapshot) -> None: ...

    async def land_around_edits(self, before: Snapshot, after: Snapshot) -> Sequence[str]: ...


class TurnRepository(TurnFiles, Protocol):
    """A workspace under git."""

    async def checkpoint(self) -> Checkpoint:
        """Take a snapshot that has no secrets file and no huge file."""

    async def were_ignored(self, checkpoint: Checkpoint, paths: Collection[str]) -> set[str]:
        """Return those of the paths that were there at the checkpoint, though it lacks them."""

    async def lacks(self, snapshot: Snapshot, paths: Collection[str]) -> set[str]:
        """Return those of the paths that the snapshot has no file for."""


class SingleFiles(TurnFiles, Protocol):
    """A workspace without git, where a snapshot holds only the files that were named for it."""

    def save(self, path: str) -> str | None:
        """Keep a copy of a file, and return its name: "" if there is no such file.

        Return None for one that is not kept: a secrets file, a huge one, or an unreadable one.
        """

    def snapshot_of(self, copies: Mapping[str, str]) -> Snapshot:
        """Return the snapshot that has these copies, by path."""


class CheckpointStore(Protocol):
    """One Session's log, and the snapshots that all Sessions in its workspace share."""

    @property
    def single_files(self) -> SingleFiles: ...

    async def repository(self) -> TurnRepository | None:
        """Return the workspace's repository, or None if it is not under git now."""

    def locate(self, path: str) -> str | None:
        """Return where a tool's path leads, relative to the workspace. None is outside it."""

    def exists(self, path: str) -> bool: ...

    def load(self) -> UndoLog:
        """Return the log. A damaged one is set aside, with a StorageError that says so."""

    def save(self, log: UndoLog) -> None:
        """Replace the log. One with a pending reversal outlasts a power cut."""

    def other_turns(self) -> Sequence[TurnChange]:
        """Return the turns of the workspace's other Sessions, but for those that were killed."""

    async def prune(self) -> None:
        """Delete old logs, and the snapshots that no log names. It does so once a day at most."""
