"""Backups of rebuilt repos, as plain folders under the linx home."""

import json
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from linx._util.paths import path_digest
from linx._util.timestamps import file_stamp, timestamp
from linx.adapters.system.config import read_object
from linx.adapters.system.files import private_folder, write_atomically, writing
from linx.domain.errors import NotFound
from linx.ports.backups import Backup
from linx.ports.clock import Clock

_KEPT = (".git", ".gitignore", ".gitattributes", ".helloagents")
_OLD_STATE = ("backlog.json", "project.json", "status.json", "STATE.md", "runs")
_MANIFEST = "rebuild-manifest.json"
# A backup has this file for as long as files are on their way in or out.
_MOVING = "moving"


class FolderBackups:
    """Moves a repo's files into a numbered folder, and back."""

    def __init__(self, folder: Path, spared: Sequence[Path], clock: Clock) -> None:
        """Keep backups in `folder`. `spared` are linx's homes, in case one lies inside a repo."""
        self._folder = folder
        self._spared = [Path(os.path.realpath(path)) for path in spared]
        self._clock = clock

    def set_aside(self, repo: str, docs: Sequence[str], loop_folder: str) -> Backup:
        root, own, now = Path(repo), Path(loop_folder), self._clock.now()
        self._undo_interrupted(root)
        preserved = [Path(doc) for doc in docs if Path(doc).is_relative_to(root)]
        kept = {own, *preserved, *self._spared, *(root / name for name in _KEPT)}
        with writing(root):
            paths = _all_but(root, kept, {p for k in kept for p in k.parents})
            entries = tuple(str(path.relative_to(root)) for path in paths)
        number = len(self._backups_of(root)) + 1
        backup = private_folder(self._folder_for(root) / f"{number:04}-{file_stamp(now)}")
        manifest: dict[str, Any] = {
            "updatedAt": timestamp(now),
            "repoRoot": repo,
            "removedEntries": entries,
            "preservedDocs": [str(path.relative_to(root)) for path in preserved],
            "loopDir": loop_folder,
            "backupDir": str(backup / "files"),
        }
        text = json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"
        write_atomically(backup / _MOVING, "")
        write_atomically(backup / _MANIFEST, text)
        for entry in entries:
            _move(root / entry, backup / "files" / entry)
        for name in _OLD_STATE:
            _move(own / name, backup / "loop" / name)
        write_atomically(private_folder(own) / _MANIFEST, text, mode=0o644)
        (backup / _MOVING).unlink()
        return Backup(folder=manifest["backupDir"], entries=entries)

    def restore(self, repo: str) -> Backup | None:
        root = Path(repo)
        if self._undo_interrupted(root):
            return None
        waiting = [backup for backup in self._backups_of(root) if (backup / _MANIFEST).exists()]
        if not waiting:
            raise NotFound(f"{repo} has no backup. Only a rebuild makes one.")
        manifest = read_object(waiting[-1] / _MANIFEST)
        docs = [str(root / doc) for doc in manifest["preservedDocs"]]
        replaced = self.set_aside(repo, docs, manifest["loopDir"])
        write_atomically(waiting[-1] / _MOVING, "")
        self._undo_interrupted(root)
        return replaced

    def _undo_interrupted(self, root: Path) -> bool:
        """Return to the repo whatever is in a backup that is marked as moving."""
        interrupted = [backup for backup in self._backups_of(root) if (backup / _MOVING).exists()]
        for backup in interrupted:
            with writing(root):
                _move(backup / "files", root)
                if own := read_object(backup / _MANIFEST).get("loopDir"):
                    _move(backup / "loop", Path(own))
                (backup / _MANIFEST).unlink(missing_ok=True)
                (backup / _MOVING).unlink()
        return bool(interrupted)

    def _folder_for(self, root: Path) -> Path:
        return self._folder / f"{root.name}-{path_digest(root)[:8]}"

    def _backups_of(self, root: Path) -> list[Path]:
        return sorted(self._folder_for(root).glob("[0-9]*"))


def _all_but(folder: Path, kept: Collection[Path], above: Collection[Path]) -> Iterator[Path]:
    """Yield the paths to move: all but those `kept`, entering the folders `above` them."""
    for path in sorted(folder.iterdir()):
        if path in kept:
            continue
        if path in above and not path.is_symlink():
            yield from _all_but(path, kept, above)
        else:
            yield path


def _move(source: Path, target: Path) -> None:
    """Move a file or a folder.

    Folders are merged. A file whose place is taken stays where it is.
    """
    if not os.path.lexists(source):
        return
    with writing(target):
        if not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
        elif source.is_dir() and target.is_dir() and not source.is_symlink():
            for child in list(source.iterdir()):
                _move(child, target / child.name)
