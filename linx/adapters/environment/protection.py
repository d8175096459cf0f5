"""Keeps a confined program from leaving settings or hooks that would later run unconfined.

What exists is mounted read-only. What does not has nowhere to be mounted, and a placeholder would
litter the user's folder. So it is watched for, and moved to quarantine as soon as the program that
made it has ended. The list is on disk, so that the next linx does this after a kill.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from linx.adapters.environment.mounts import Mount, MountTable
from linx.adapters.system.files import private_folder, write_atomically, writing


class Protection:
    """The protected paths of one sandbox. `record` lists those that are watched."""

    def __init__(self, record: Path, quarantine: Path) -> None:
        self._record, self._quarantine = record, quarantine
        # By path on the disk: None if nothing was there, or the target of the link that was.
        self._watched: dict[str, str | None] = {}
        if record.exists():
            self._watched = json.loads(record.read_text())

    def apply(self, mounts: MountTable, paths: list[str]) -> None:
        """Make these paths read-only in the table, or watch them if they cannot be mounted."""
        before = len(self._watched)
        for path in paths:
            self._protect(mounts, path)
        if len(self._watched) > before:
            write_atomically(self._record, json.dumps(self._watched), durable=False)

    def _protect(self, mounts: MountTable, path: str) -> None:
        top = mounts.over(path)
        if not top.writable or top.source is None or top.target in (path, "/tmp"):
            return
        seen, on_disk = top.target, top.source
        for name in os.path.relpath(path, top.target).split("/"):
            seen, on_disk = f"{seen}/{name}", f"{on_disk}/{name}"
            if on_disk in self._watched:
                return
            if os.path.islink(on_disk):
                # A mount would follow the link, wherever an earlier program has pointed it.
                target = self._watched[on_disk] = os.readlink(on_disk)
                led_to = os.path.join(os.path.dirname(seen), target, os.path.relpath(path, seen))
                self._protect(mounts, os.path.normpath(led_to))
                return
            if not os.path.exists(on_disk):
                self._watched[on_disk] = None
                return
            # Each folder on the way is mounted too, as a mount point cannot be renamed.
            mounts.add(Mount(seen, on_disk, writable=seen != path))

    def sweep(self) -> list[str]:
        """Move away whatever has appeared at a watched path. Return a sentence for each."""
        sentences = []
        for path, link in self._watched.items():
            if (os.readlink(path) if os.path.islink(path) else None) == link and (
                link or not os.path.lexists(path)
            ):
                continue
            with writing(Path(path)):
                if os.path.lexists(path):
                    place = tempfile.mkdtemp(dir=private_folder(self._quarantine))
                    kept = shutil.move(path, os.path.join(place, os.path.basename(path)))
                    sentences.append(
                        f"{path} was written while the sandbox was open, and could make a program "
                        f"run outside it. It was moved to {kept}. To keep such a file, the user "
                        "adds its path to `write` under [sandbox] in config.toml."
                    )
                if link is not None and os.path.isdir(os.path.dirname(path)):
                    os.symlink(link, path)
        return sentences
