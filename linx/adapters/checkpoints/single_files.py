"""Snapshots without git: copies of single files, which are restored whole or not at all."""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from linx.adapters.system.files import private_folder, replace_content, writing
from linx.domain.delivery.tree import (
    MAX_FILE_BYTES,
    ChangeKind,
    ConcurrentEdit,
    FileChange,
    Head,
    Merge,
    Snapshot,
    TreeError,
)
from linx.domain.rules.risk import is_secrets_file
from linx.domain.tools import Diff

_DAY = 86_400


class CopiedFiles:
    """`ports.checkpoints.SingleFiles`. A snapshot is JSON: the digest of each file, by its path."""

    def __init__(self, workspace: Path, folder: Path) -> None:
        self._workspace, self._folder = workspace, folder

    def save(self, path: str) -> str | None:
        digest, content = (None, b"") if is_secrets_file(path) else self._read(path)
        if digest:
            _write(private_folder(self._folder) / digest, content)
        return digest

    def snapshot_of(self, copies: Mapping[str, str | None]) -> Snapshot:
        return json.dumps(copies, sort_keys=True)

    async def head(self) -> Head:
        return Head()

    async def changed_paths(self, before: Snapshot, after: Snapshot) -> Sequence[str]:
        return list(_differences(before, after))

    async def changes(self, before: Snapshot, after: Snapshot) -> Sequence[FileChange]:
        changes = []
        for path, (old, new) in _differences(before, after).items():
            texts = [self._copy(name).decode(errors="replace") for name in (old, new)]
            _, start, hunks = (
                Diff(path=path, old=texts[0], new=texts[1]).unified().partition("\n@@")
            )
            kind = ChangeKind.MODIFIED if new else ChangeKind.DELETED
            changes.append(
                FileChange(
                    path=path,
                    kind=kind if old else ChangeKind.ADDED,
                    patch=f"@@{hunks}\n" if start else "",
                    note="" if start else "no line changed",
                )
            )
        return changes

    async def carry_over(
        self, start: Snapshot, end: Snapshot, paths: Collection[str]
    ) -> tuple[Snapshot, Merge]:
        wanted = {path: pair for path, pair in _differences(start, end).items() if path in paths}
        present = {path: self._read(path)[0] for path in wanted}
        return self.snapshot_of(present), Merge(
            snapshot=self.snapshot_of({path: new for path, (_, new) in wanted.items()}),
            conflicts=tuple(path for path in wanted if present[path] not in wanted[path]),
        )

    async def land(self, before: Snapshot, after: Snapshot) -> None:
        if edited := self._edited(before, after):
            raise ConcurrentEdit(tuple(edited))
        await self.land_around_edits(before, after)

    async def land_around_edits(self, before: Snapshot, after: Snapshot) -> Sequence[str]:
        edited = self._edited(before, after)
        contents = {
            self._workspace / path: self._copy(new) if new else None
            for path, (_, new) in _differences(before, after).items()
            if path not in edited
        }
        for file, content in contents.items():
            with writing(file):
                if content is None:
                    file.unlink(missing_ok=True)
                else:
                    file.parent.mkdir(parents=True, exist_ok=True)
                    _write(file, content)
        return edited

    def prune(self, kept: Collection[Snapshot]) -> None:
        """Delete the copies that none of these snapshots has, unless they are new."""
        needed = {digest for snapshot in kept for digest in json.loads(snapshot).values()}
        for copy in self._folder.glob("*"):
            if copy.name not in needed and copy.stat().st_mtime < time.time() - _DAY:
                copy.unlink()

    def _edited(self, before: Snapshot, after: Snapshot) -> list[str]:
        differences = _differences(before, after)
        return [path for path, pair in differences.items() if self._read(path)[0] not in pair]

    def _read(self, path: str) -> tuple[str | None, bytes]:
        """Return a file's digest and bytes. The digest is "" for no file, None for an odd one."""
        file = self._workspace / path
        with contextlib.suppress(OSError):
            # Nothing is read or written through a link.
            if Path(os.path.realpath(file)) == file:
                if not file.exists():
                    return "", b""
                if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES:
                    content = file.read_bytes()
                    return hashlib.sha256(content).hexdigest(), content
        return None, b""

    def _copy(self, digest: str) -> bytes:
        try:
            return (self._folder / digest).read_bytes() if digest else b""
        except OSError as error:
            raise TreeError(
                f"Cannot read the checkpoint {error.filename}: {error.strerror}. "
                "Work with the files by hand."
            ) from error


def _differences(before: Snapshot, after: Snapshot) -> dict[str, tuple[str, str]]:
    old, new = json.loads(before), json.loads(after)
    return {path: (old[path], new[path]) for path in old if new.get(path, old[path]) != old[path]}


def _write(file: Path, content: bytes) -> None:
    # Always the same name, so that the call which follows a crash clears it away.
    temp_file = file.with_name(f".{file.name[:50]}.linx.tmp")
    with writing(file):
        temp_file.unlink(missing_ok=True)
        try:
            with temp_file.open("xb") as opened:
                opened.write(content)
            if file.exists():
                replace_content(file, temp_file)
            else:
                temp_file.replace(file)
        finally:
            temp_file.unlink(missing_ok=True)
