"""Opening a workspace as a git repository, or as a plain folder that has no checkpoints."""

import contextlib
import gzip
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from linx.adapters.git import branches
from linx.adapters.git.git import RepoPaths, find_repository, in_thread, locked
from linx.adapters.git.index import SETTLED_NS
from linx.adapters.git.objects import MAX_TEXT_BYTES
from linx.adapters.git.repository import GitRepository
from linx.adapters.system.files import key_of, private_folder
from linx.adapters.system.untrusted import lies_in
from linx.domain.config import Homes
from linx.domain.delivery.tree import (
    CACHES,
    DOCS_COPY,
    ChangeKind,
    FileChange,
    LeftOut,
    Snapshot,
    TreeError,
)
from linx.domain.errors import BadInput

MAX_FILES = 200_000
_MAX_READ = 16 * 2**20
_SKIPPED = {".git", *(pattern.rstrip("/") for pattern in CACHES)}


class PlainFolder:
    """A folder whose snapshot is the hash of a stored list of its files and their digests."""

    def __init__(self, workspace: Path, folder: Path, hidden: Sequence[Path]) -> None:
        self.path = str(workspace)
        self._listings = folder / "listings"
        self._hidden = set(map(str, hidden))
        self._digests: dict[tuple[int, int, int], str] = {}
        self._unreadable: set[str] = set()

    @property
    def left_out(self) -> LeftOut:
        names = (os.path.relpath(path, self.path) for path in self._unreadable)
        return LeftOut(unreadable=tuple(sorted(names)))

    async def snapshot(self) -> Snapshot:
        return await in_thread(self._snapshot)

    async def changed_paths(self, before: Snapshot, after: Snapshot) -> Sequence[str]:
        return [change.path for change in await self.changes(before, after)]

    async def changes(self, before: Snapshot, after: Snapshot) -> Sequence[FileChange]:
        if before == after:
            return []
        old, new = [await in_thread(self._listing, snapshot) for snapshot in (before, after)]
        kinds = dict.fromkeys(old.keys() - new, ChangeKind.DELETED) | {
            path: ChangeKind.MODIFIED if path in old else ChangeKind.ADDED
            for path, digest in new.items()
            if old.get(path) != digest
        }
        note = "no diff without git"
        return [FileChange(path=path, kind=kinds[path], note=note) for path in sorted(kinds)]

    async def read(self, snapshot: Snapshot, path: str) -> str | None:
        file = Path(self.path, path)
        with contextlib.suppress(OSError, ValueError):
            if (
                lies_in(file, self.path)
                and file.is_file()
                and file.stat().st_size <= MAX_TEXT_BYTES
            ):
                return file.read_bytes().decode(errors="replace")
        return None

    def _snapshot(self) -> Snapshot:
        files, self._unreadable = [], set()
        for entry in self._files():
            files.append(entry)
            if len(files) > MAX_FILES:
                raise TreeError(
                    f"{self.path} has over {MAX_FILES:,} files and no git. "
                    "Run `git init` there, and ignore what is generated."
                )
        start = len(os.path.join(self.path, ""))
        listing = {}
        for entry in files:
            with self._reading(entry.path):
                listing[entry.path[start:]] = self._digest(entry)
        text = json.dumps(listing, sort_keys=True).encode()
        snapshot = hashlib.sha256(text).hexdigest()
        with locked(self._listings):
            if not (self._listings / snapshot).exists():
                temp_file = private_folder(self._listings) / "draft"
                temp_file.write_bytes(gzip.compress(text, compresslevel=1))
                temp_file.replace(self._listings / snapshot)
        return snapshot

    def _listing(self, snapshot: Snapshot) -> dict[str, str]:
        return dict(json.loads(gzip.decompress((self._listings / snapshot).read_bytes())))

    def _files(self) -> Iterator[os.DirEntry[str]]:
        folders = [self.path]
        while folders:
            entries = []
            with self._reading(folder := folders.pop()):
                entries = list(os.scandir(folder))
            for entry in entries:
                if entry.name in _SKIPPED or entry.path in self._hidden:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif entry.is_symlink() or entry.is_file():
                    yield entry

    @contextlib.contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        """Pass over a file or a folder that has vanished, and note one that may not be read."""
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            pass
        except PermissionError:
            self._unreadable.add(path)

    def _digest(self, entry: os.DirEntry[str]) -> str:
        if entry.is_symlink():
            return f"-> {os.readlink(entry)}"
        info = entry.stat()
        if info.st_size > _MAX_READ:
            return f"{info.st_size} {info.st_mtime_ns}"
        key = info.st_ino, info.st_size, info.st_ctime_ns
        if digest := self._digests.get(key):
            return digest
        settled = time.time_ns() - info.st_ctime_ns > SETTLED_NS
        digest = hashlib.blake2b(Path(entry).read_bytes(), digest_size=12).hexdigest()
        digest += "x" * bool(info.st_mode & 0o100)
        if settled:
            self._digests[key] = digest
        return digest


class LocalTrees:
    """Opens workspaces, and keeps linx's own data about each under `$LINX_HOME/trees/`."""

    def __init__(
        self, homes: Homes, env: Mapping[str, str], loop_folder: Callable[[str], str]
    ) -> None:
        """Set up the folders. `loop_folder` returns a workspace's `.helloloop/` folder."""
        self._folder = homes.linx.resolve() / "trees"
        self._branches = branches.branches_in(homes.linx)
        self._homes = [homes.linx.resolve(), homes.solid.resolve() / "auth"]
        self._env, self._loop_folder = env, loop_folder
        self._repositories: dict[Path, GitRepository] = {}
        self._folders: dict[Path, PlainFolder] = {}

    async def open(self, workspace: str) -> GitRepository | PlainFolder:
        path = Path(workspace).resolve()
        if not path.is_dir():
            raise TreeError(f"{workspace} is not a folder. Check the path.")
        if known := self._repositories.get(path):
            if known.git_folder.exists():
                return known
            del self._repositories[path]
        if state_dir := branches.state_dir_of(self._branches, path):
            return self._repositories.setdefault(
                path, await in_thread(self._branch, state_dir, path)
            )
        own = self._folder / key_of(path)
        hidden = [*self._homes, Path(self._loop_folder(str(path)))]
        # A plain folder is looked at again each time, as a Task may have run `git init`.
        if repo := await in_thread(find_repository, path, self._env):
            return self._repositories.setdefault(path, GitRepository(repo, own, hidden))
        return self._folders.setdefault(path, PlainFolder(path, own, hidden))

    async def repository(self, workspace: str) -> GitRepository | None:
        tree = await self.open(workspace)
        return tree if isinstance(tree, GitRepository) else None

    def branch_folder(self, workspace: str, name: str) -> str:
        return str(branches.folder_for(self._branches, self._repo_for_branch(workspace), name))

    def branch_names(self, workspace: str) -> Sequence[str]:
        if not self._branches.is_dir():
            return []
        try:
            repo = self._repo_for_branch(workspace)
        except (BadInput, TreeError):
            return []  # A command that needs git will say why it cannot be used.
        records = branches.state_dirs_of(self._branches, repo).values()
        return sorted(each.name for each in records if each.project == workspace)

    def branch_of(self, workspace: str) -> str:
        record = branches.record_at(self._branches, workspace)
        return record.name if record else ""

    def is_branch_folder(self, workspace: str) -> bool:
        return branches.state_dir_of(self._branches, workspace) is not None

    async def prepare_branch(self, workspace: str, name: str) -> branches.GitBranch:
        repo = await in_thread(self._repo_for_branch, workspace)
        path = await in_thread(branches.folder_for, self._branches, repo, name)
        state_dir = branches.state_dir_of(self._branches, path)
        assert state_dir is not None
        await in_thread(branches.write_record, state_dir, path, repo, name)
        self._repositories[path] = branch = await in_thread(self._branch, state_dir, path)
        await branch.require_free()
        await branch.sync_to_tip()
        return branch

    def _repo_for_branch(self, workspace: str) -> RepoPaths:
        """Return the user's repository, given their folder or that of one of its branches."""
        record = branches.record_at(self._branches, workspace)
        path = Path(record.project if record else workspace)
        if repo := path.is_dir() and find_repository(path.resolve(), self._env):
            return repo
        raise BadInput(f"{path} is not under git, so it has no branches. Run `git init` there.")

    def _branch(self, state_dir: Path, folder: Path) -> branches.GitBranch:
        record = branches.record_at(self._branches, folder)
        project = Path(record.project if record else state_dir / "nowhere")
        if not (repo := project.is_dir() and find_repository(project, self._env)):
            raise TreeError(
                f"{folder} shows a branch of a repo that has moved or is gone. "
                "Run the command in the repo, with --branch."
            )
        loop_folders = (Path(self._loop_folder(str(project))), (project / DOCS_COPY).parent)
        return branches.GitBranch(repo, state_dir, folder, [*self._homes, *loop_folders])
