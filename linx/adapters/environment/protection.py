"""Keeps a confined program from leaving settings, hooks or programs that would run unconfined.

What exists is mounted read-only. What does not has nowhere to be mounted, and a placeholder would
litter the user's folder. So it is watched for, and moved to quarantine as soon as the program that
made it has ended. The list is on disk, so that the next linx does this after a kill.

A new link to what the sandbox hides goes the same way. linx would read through it, as when it
puts the docs into a prompt.
"""

import contextlib
import json
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

import attrs

from linx._util.paths import within
from linx.adapters.environment.hooks import runnable_parts
from linx.adapters.environment.mounts import Mount, MountTable
from linx.adapters.environment.survey import survey
from linx.adapters.system.files import private_folder, remove_folder, write_atomically, writing

# In a `.git` that a confined program made. The next one may change or remove it, as tests do.
_MADE_INSIDE = "made-in-sandbox"


@attrs.define
class _Watchlist:
    """What a sweep looks at. All paths are as on the disk."""

    # None if nothing was there, or the target of the link that was.
    paths: dict[str, str | None] = attrs.field(factory=dict)
    # Where no program may appear, each with the writable folder that it lies in.
    programs: dict[str, str] = attrs.field(factory=dict)
    # The work folder if it is writable, its path inside, and the user's repositories in it.
    folder: str | None = None
    seen_at: str = ""
    repositories: list[str] = attrs.field(factory=list)
    # Where the links that may leave that folder led at the start.
    links: dict[str, str] = attrs.field(factory=dict)
    # By mount point, whether a program saw there what the machine has.
    shown: dict[str, bool] = attrs.field(factory=lambda: {"/proc": False, "/dev": False})
    # What the user lets stay.
    allowed: list[str] = attrs.field(factory=list)


class ProtectedPaths:
    """The protected paths of one sandbox. `record` lists those that are watched."""

    def __init__(self, record: Path, quarantine: Path) -> None:
        self._record, self._quarantine = record, quarantine
        self._saved = record.read_text() if record.exists() else "{}"
        self._watched = _Watchlist(**json.loads(self._saved))

    def watch_folder(self, folder: str, seen_at: str, allowed: list[str]) -> list[str]:
        """Watch for new repositories and links. Return the user's repositories, to be protected."""
        top = f"{folder}/.git"
        start = survey(folder, [top])
        found = start.repositories
        made = [os.path.dirname(each) for each in found if os.path.exists(f"{each}/{_MADE_INSIDE}")]
        users = [
            each
            for each in found
            if runnable_parts(each, folder)
            or (
                each.endswith("/.git")
                and not (_is_empty(each) or any(within(each, m) for m in made))
            )
        ]
        self._watched.folder, self._watched.repositories = folder, [top, *users]
        self._watched.seen_at, self._watched.allowed = seen_at, allowed
        self._watched.links = {link: os.path.realpath(link) for link in start.links}
        self._watched.shown |= {folder: True, seen_at: True}
        return users

    def apply(self, mounts: MountTable, paths: Collection[str], programs: Collection[str]) -> None:
        """Make these paths read-only in the table, or watch them if they cannot be mounted.

        An absent program leaves the folders above it free to be made or removed.
        """
        present, shown = [], self._watched.shown
        for mount in mounts:
            shown[mount.target] = shown.get(mount.target) or mount.source == mount.target
        for path in programs:
            top, on_disk = mounts.mount_containing(path), mounts.on_disk(path)
            if top.writable and top.source and on_disk and top.target != "/tmp":
                if on_disk not in self._watched.programs and _is_program(on_disk):
                    present.append(path)
                else:
                    self._watched.programs[on_disk] = top.source
        added = {each for path in (*paths, *present) for each in self._mounts_for(mounts, path)}
        fixed = [mount.target for mount in added if not mount.writable]
        for mount in added:
            if not (mount.writable and any(within(mount.target, each) for each in fixed)):
                mounts.add(mount)
        if (text := json.dumps(attrs.asdict(self._watched))) != self._saved:
            write_atomically(self._record, text, durable=False)
            self._saved = text

    def _mounts_for(self, mounts: MountTable, path: str, links: int = 0) -> Iterator[Mount]:
        top, watched = mounts.mount_containing(path), self._watched.paths
        if not top.writable or top.source is None or top.target in (path, "/tmp") or links > 40:
            return
        seen, on_disk = top.target, top.source
        for name in os.path.relpath(path, top.target).split("/"):
            seen, on_disk = f"{seen}/{name}", f"{on_disk}/{name}"
            if on_disk not in watched and os.path.islink(on_disk):
                watched[on_disk] = os.readlink(on_disk)
            elif not os.path.exists(on_disk):
                watched.setdefault(on_disk, None)
            if on_disk in watched:
                # A mount would follow the link, wherever an earlier program has pointed it.
                if target := watched[on_disk]:
                    led_to = os.path.join(
                        os.path.dirname(seen), target, os.path.relpath(path, seen)
                    )
                    yield from self._mounts_for(mounts, os.path.normpath(led_to), links + 1)
                return
            # Each folder on the way is mounted too, as a mount point cannot be renamed.
            yield Mount(seen, on_disk, writable=seen != path)

    def sweep(self) -> list[str]:
        """Move away whatever has appeared at a watched path. Return a sentence for each."""
        watched, moved = self._watched, []
        for path, link in watched.paths.items():
            with _pinned_path(path, os.path.dirname(path)) as entry:
                if entry and not (link and os.path.islink(entry) and os.readlink(entry) == link):
                    moved += self._move(entry, path)
                    if link:
                        os.symlink(link, entry)
        for program, folder in watched.programs.items():
            if _is_program(program):
                # A link on the way may lead to a place where nothing is to be moved.
                way = (str(each) for each in reversed(Path(program).parents))
                links = (each for each in way if within(each, folder) and os.path.islink(each))
                with _pinned_path(path := next(links, program), folder) as entry:
                    moved += self._move(entry, path) if entry else []
        if watched.folder:
            found = survey(watched.folder, set(watched.repositories))
            for repository in found.repositories:
                moved += self._disarm(repository, watched.folder)
            for link in filter(self._is_new_escape_link, found.links):
                with _pinned_path(link, watched.folder) as entry:
                    moved += self._move(entry, link, "leads to what it hides") if entry else []
            for pipe in found.pipes:
                with _pinned_path(pipe, watched.folder) as entry:
                    if entry:
                        Path(entry).unlink(missing_ok=True)
                        moved.append(f"{pipe} was a pipe, which git would wait on. It was removed.")
        return moved

    def _is_new_escape_link(self, link: str) -> bool:
        """Return whether a link has come to lead to a hidden file, or to a folder with one."""
        watched, real = self._watched, os.path.realpath(link)
        if watched.links.get(link) == real or any(within(link, each) for each in watched.allowed):
            return False
        # A link in a worker's copy leads elsewhere once it has landed in the user's folder.
        landed = os.path.join(watched.seen_at, os.path.relpath(real, watched.folder))
        return self._is_hidden(real) or self._is_hidden(os.path.realpath(landed))

    def _is_hidden(self, path: str) -> bool:
        watched = self._watched
        if not (os.path.isfile(path) or os.path.isdir(path)):
            return False
        over = max((each for each in watched.shown if within(path, each)), key=len)
        hidden = [each for each, is_shown in watched.shown.items() if not is_shown]
        is_work = over in (watched.folder, watched.seen_at)
        return over in hidden or (not is_work and any(within(each, path) for each in hidden))

    def _disarm(self, repository: str, folder: str) -> list[str]:
        """Take from a new repository what could run, and leave its history."""
        moved = []
        for part in runnable_parts(repository, folder):
            if any(within(part, each) for each in self._watched.allowed):
                continue
            with _pinned_path(part, folder) as entry:
                moved += self._move(entry, part) if entry else []
        if repository.endswith("/.git"):
            with _pinned_path(f"{repository}/{_MADE_INSIDE}", folder) as entry:
                if entry and not os.path.lexists(entry):
                    os.close(os.open(entry, os.O_CREAT | os.O_EXCL, 0o644))
        return moved

    def _move(
        self, entry: str, path: str, harm: str = "could make a program run outside it"
    ) -> list[str]:
        if not os.path.lexists(entry):
            return []
        place = tempfile.mkdtemp(dir=private_folder(self._quarantine))
        kept = os.path.join(place, os.path.basename(path))
        is_folder = stat.S_ISDIR(os.lstat(entry).st_mode)
        # Its maker may have taken away the permissions that a move needs.
        for folder in (os.path.dirname(entry), *([entry] if is_folder else [])):
            if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(folder, os.stat(folder).st_mode | stat.S_IRWXU)
        try:
            shutil.move(entry, kept)
        except OSError:
            # Across disks it is copied, and a pipe or an unreadable file cannot be.
            remove_folder(Path(entry)) if is_folder else os.unlink(entry)
        return [
            f"{path} was written while the sandbox was open, and {harm}. It was moved to {kept}. "
            "To keep such a file, the user adds its path to `write` under [sandbox] in config.toml."
        ]


def _is_empty(path: str) -> bool:
    return os.path.isfile(path) and not os.path.getsize(path)


def _is_program(path: str) -> bool:
    return os.path.islink(path) or os.path.isfile(path)


@contextlib.contextmanager
def _pinned_path(path: str, folder: str) -> Iterator[str | None]:
    """Yield a name for `path` that no new link can lead elsewhere, or None if it leaves `folder`.

    Another program of the sandbox may still be running.
    """
    if sys.platform != "linux":
        is_inside = within(os.path.realpath(os.path.dirname(path)), folder)
        with writing(Path(path)):
            yield path if is_inside and os.path.isdir(os.path.dirname(path)) else None
        return
    try:
        parent = os.open(os.path.dirname(path), os.O_PATH | os.O_DIRECTORY)
    except OSError:
        yield None
        return
    try:
        held = f"/proc/self/fd/{parent}"
        with writing(Path(path)):
            yield f"{held}/{os.path.basename(path)}" if within(os.readlink(held), folder) else None
    finally:
        os.close(parent)
