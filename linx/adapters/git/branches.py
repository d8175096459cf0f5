"""A branch that a run works on while the user goes on in their own folder.

Each has a state folder under `$LINX_HOME/branches/`, with a folder that shows the files at the
branch's tip and stands in for the user's. The branch's ref is the only truth: work reaches it as a
commit, by compare-and-swap, and the folder follows whoever moves it. So the folder holds nothing
that could be lost, and after a kill it is simply made to follow again.

The folder is not one of git's worktrees. Those would keep the user from checking the branch out.

The repo lists its state folders in its git directory, so they and their records stay its own if it
moves.
"""

import asyncio
import contextlib
import itertools
import json
import os
import re
import shutil
from collections.abc import AsyncIterator, Collection, Sequence
from pathlib import Path
from typing import Self

import attrs

from linx._util.paths import path_digest
from linx.adapters.git import commits
from linx.adapters.git.git import Git, GitFailed, RepoPaths, in_thread, locked
from linx.adapters.git.index import Index
from linx.adapters.git.repository import GitRepository, GitWorktree, fill_worktree
from linx.adapters.system.files import private_folder, remove, remove_folder, write_atomically
from linx.domain.delivery.tree import (
    DOCS_COPY,
    BranchMoved,
    Head,
    Snapshot,
    TreeError,
    lists_dependencies,
)
from linx.domain.errors import BadInput
from linx.domain.rules.risk import is_secrets_file

# In the user's git directory: an empty file for each of its state folders, of the same name.
_STATE_DIR_MARKS = "linx/branches"


@attrs.frozen(kw_only=True)
class BranchRecord:
    """Which repo and branch a state folder belongs to.

    `start` stands in for the tip until the branch has been made.
    """

    project: str
    name: str
    start: str = ""
    git_dir: str = ""
    # From the repository's root to `project`.
    prefix: str = ""
    # The name of the branch's folder, which is the repo's when the state folder was made.
    folder: str = ""


def branches_in(linx_home: Path) -> Path:
    return linx_home.resolve() / "branches"


def state_dir_of(branches: Path, folder: str | Path) -> Path | None:
    """Return the state folder that holds a branch's folder, or None for any other folder."""
    inside = (
        Path(folder).relative_to(branches).parts if Path(folder).is_relative_to(branches) else ()
    )
    return branches / inside[0] if inside[1:2] == ("files",) else None


def record_at(branches: Path, folder: str | Path) -> BranchRecord | None:
    """Return whose branch a folder shows, or None if it is no branch's folder."""
    state_dir = state_dir_of(branches, folder)
    return record_in(state_dir) if state_dir else None


def record_in(state_dir: Path) -> BranchRecord | None:
    try:
        return BranchRecord(**json.loads((state_dir / "branch.json").read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None


def folder_for(branches: Path, repo: RepoPaths, name: str) -> Path:
    """Return a branch's folder, which is the same from each of the user's own worktrees."""
    if name.startswith(("-", "refs/")) or name in ("HEAD", "@") or not _is_valid(repo.git, name):
        raise BadInput(f"{name!r} is not a name for a branch. Choose one such as linx/search.")
    for state_dir, record in state_dirs_of(branches, repo).items():
        if (record.name, record.prefix) == (name, repo.prefix):
            return state_dir / "files" / record.folder / repo.prefix
    slug = re.sub(r"[^A-Za-z0-9]+", "-", name)[:40]
    keys = (f"{repo.common_dir}\n{repo.prefix}\n{name}" + "\n" * n for n in itertools.count())
    candidates = (branches / f"{slug}-{path_digest(key)[:12]}" for key in keys)
    # The first may have gone along with a repo that was at this path before.
    state_dir = next(
        p for p in candidates if not (r := record_in(p)) or r.git_dir == str(repo.common_dir)
    )
    main = repo.common_dir.parent if repo.common_dir.name == ".git" else repo.root
    return state_dir / "files" / main.name / repo.prefix


def state_dirs_of(branches: Path, repo: RepoPaths) -> dict[Path, BranchRecord]:
    """Return a repo's state folders, and point them at it if it has moved.

    A copy beside its original is another repo, and gets none of them.
    """
    found = {}
    for state_dir in (
        branches / mark.name for mark in sorted((repo.common_dir / _STATE_DIR_MARKS).glob("*"))
    ):
        if (record := record_in(state_dir)) is None:
            continue
        if record.git_dir != str(repo.common_dir):
            if Path(record.git_dir, _STATE_DIR_MARKS, state_dir.name).exists():
                continue
            record = _follow_move(state_dir, record, repo)
        found[state_dir] = record
    return found


def _follow_move(state_dir: Path, record: BranchRecord, repo: RepoPaths) -> BranchRecord:
    with locked(state_dir / "following"):
        # These name the old git directory, and are made again. `.helloloop/` stays.
        remove_folder(state_dir / "data" / "worktrees")
        for name in ("data/git/info/exclude", "shown", f"files/{record.folder}/.git"):
            remove(state_dir / name)
        project, git_dir = str(repo.root / record.prefix), str(repo.common_dir)
        _save(state_dir, moved := attrs.evolve(record, project=project, git_dir=git_dir))
    return moved


def write_record(state_dir: Path, folder: Path, repo: RepoPaths, name: str) -> None:
    """Record whose branch a state folder is for, and where a branch that is new begins."""
    record = BranchRecord(
        project=str(repo.root / repo.prefix),
        name=name,
        start="" if repo.git.resolve(f"refs/heads/{name}") else _start_of_new(repo.git, name),
        git_dir=str(repo.common_dir),
        prefix=repo.prefix,
        folder=folder.relative_to(state_dir).parts[1],
    )
    _save(state_dir, record)
    (private_folder(repo.common_dir / _STATE_DIR_MARKS) / state_dir.name).touch()


def _save(state_dir: Path, record: BranchRecord) -> None:
    write_atomically(private_folder(state_dir) / "branch.json", json.dumps(attrs.asdict(record)))


def _is_valid(git: Git, name: str) -> bool:
    try:
        git.run("check-ref-format", f"refs/heads/{name}")
    except (GitFailed, ValueError):
        return False
    return True


def _start_of_new(git: Git, name: str) -> str:
    """Return the tip of the one remote's branch of this name, as `git switch` does, or HEAD."""
    local = git.line("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/").split("\n")
    for other in local:
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise BadInput(f"git cannot have a branch {name} beside {other}. Choose another name.")
    # A local branch of that name would hide the remote's from every git command.
    if git.resolve(f"refs/remotes/{name}"):
        raise BadInput(
            f"{name} is a remote's branch. Choose a name without the remote: a new branch starts "
            "from the remote's branch of the same name, or else from HEAD."
        )
    tips = git.line("for-each-ref", "--format=%(objectname)", f"refs/remotes/*/{name}").split()
    if start := tips[0] if len(set(tips)) == 1 else git.resolve("HEAD"):
        return start
    raise BadInput(f"{git.folder} has no commit for {name} to start from. Make one first.")


class GitBranch(GitRepository):
    """A branch and its folder. `ports.tree.Branch` says what each method promises."""

    def __init__(
        self, repo: RepoPaths, state_dir: Path, folder: Path, hidden: Sequence[Path]
    ) -> None:
        record = record_in(state_dir)
        assert record is not None
        self.name, self.project, self._state_dir = record.name, record.project, state_dir
        self._ref, self._git = f"refs/heads/{self.name}", repo.git
        self._root = Path(*folder.parts[: len(state_dir.parts) + 2])
        super().__init__(repo, state_dir / "data", hidden)

    def _new_index(self, folder: Path) -> Index:
        return Index(self._objects, self._root, self._state_dir, self._hidden)

    def _journal_folder(self) -> Path:
        return self._state_dir / "journals"

    @property
    def as_branch(self) -> Self:
        return self

    # The tip, and the files that follow it.

    def _head(self) -> Head:
        record = record_in(self._state_dir)
        if tip := self._git.resolve(self._ref) or (record and record.start):
            return Head(branch=self.name, commit=tip)
        raise TreeError(
            f"The branch {self.name} was deleted. Bring it back, or run the command again to "
            "start it anew."
        )

    async def is_new(self) -> bool:
        return not await in_thread(self._git.resolve, self._ref)

    async def commits_left_out(self) -> int:
        return await in_thread(self._commits_left_out)

    def _commits_left_out(self) -> int:
        if (head := self._git.resolve("HEAD")) is None:
            return 0
        span = f"{self._head().commit}..{head}"
        return int(self._git.line("rev-list", "--count", "--no-merges", span, "--"))

    async def wait_for_other_branch(self, branch: str) -> None:
        await asyncio.Event().wait()

    async def snapshot(self) -> Snapshot:
        return await in_thread(self._snapshot)

    async def sync_to_tip(self) -> Snapshot:
        return await in_thread(self._sync_to_tip)

    def _snapshot(self) -> Snapshot:
        is_current = self._shown()[0] == self._head().commit
        return self._index.snapshot() if is_current else self._sync_to_tip()

    def _sync_to_tip(self) -> Snapshot:
        with locked(self._state_dir / "following"):
            tip = self._head().commit
            files = self._files_at(tip)
            is_made = self._shown()[0] == tip and (self._root / ".git").is_file()
            if not (is_made and self._index.snapshot() == files):
                self._check_out(tip, files)
            return files

    def _check_out(self, tip: str, files: Snapshot) -> None:
        fill_worktree(self._objects, self._index, files, tip)
        write_atomically(self._state_dir / "shown", f"{tip} {files}", durable=False)

    def _shown(self) -> tuple[str, Snapshot]:
        """Return the commit that the folder was last made to show, and its files."""
        try:
            commit, _, files = (self._state_dir / "shown").read_text().partition(" ")
        except FileNotFoundError:
            return "", ""
        return commit, files

    def _files_at(self, tip: str) -> Snapshot:
        """Return a commit's files as a checkout has them. Only what changed is filtered again."""
        commit, files = self._shown()
        # `git gc` may have taken either.
        with contextlib.suppress(GitFailed):
            if files and self._objects.git.resolve(f"{files}^{{tree}}"):
                return self._checked_out(files, commit, tip)
        return self._checked_out(self._objects.git.line("mktree"), "", tip)

    def _checked_out(self, files: Snapshot, commit: str, tip: str) -> Snapshot:
        objects, hidden = self._objects, tuple(self._hidden)
        change = [
            each for each in objects.differences(commit, tip) if not each.path.startswith(hidden)
        ]
        paths = [each.path.removeprefix(objects.repo.prefix) for each in change]
        return commits.as_committed(
            objects, commits.with_submodules(objects, files, change), tip, paths
        )

    async def untracked(self, paths: Collection[str]) -> set[str]:
        if not paths:
            return set()
        tracked = await in_thread(self._index.paths)
        return set(paths) - {path.removeprefix(self._objects.repo.prefix) for path in tracked}

    def _keep(self, name: str, snapshot: Snapshot) -> str:
        # Runs on other branches make checkpoints of the same names.
        return super()._keep(f"{self.name}/{name}", snapshot)

    # Moving it.

    async def require_free(self) -> None:
        await in_thread(self._require_free)

    async def create(self) -> None:
        await in_thread(self._create)

    async def commit(self, before: Snapshot, after: Snapshot, message: str) -> str | None:
        return await in_thread(self._commit, before, after, message)

    def _require_free(self) -> None:
        """Raise TreeError if the user has the branch checked out.

        Moving it would show there as staged changes.
        """
        if folder := commits.checked_out_in(self._objects.repo, self._ref):
            raise TreeError(
                f"The branch {self.name} is checked out in {folder}, so linx leaves it alone. "
                "Switch to another branch there, and run the command again."
            )

    def _create(self) -> None:
        if not self._git.resolve(self._ref):
            self._git.run("update-ref", "-m", "linx: create", self._ref, self._head().commit, "")
        if record := record_in(self._state_dir):
            _save(self._state_dir, attrs.evolve(record, start=""))

    def _commit(self, before: Snapshot, after: Snapshot, message: str) -> str | None:
        objects = self._objects
        with locked(self._state_dir / "following"):
            tip = self._head().commit
            if self._files_at(tip) != before:
                raise BranchMoved(self.name)
            change = objects.differences(before, after)
            commits.require_outside_submodules(self._git, tip, change)
            commits.require_no_secrets(objects, before, change, ())
            committed = self._git.line("rev-parse", f"{tip}^{{tree}}")
            if (tree := commits.as_git_would_add(objects, committed, change)) == committed:
                return None
            objects.publish()
            made = commits.commit_tree(self._git, tree, message, tip)
            self._move(tip, made)
            self._check_out(made, after)
            return made

    def _move(self, tip: str, commit: str) -> None:
        self._require_free()
        try:
            self._git.run("update-ref", "-m", "linx: commit", self._ref, commit, tip)
        except GitFailed as error:
            if self._head().commit != tip:
                raise BranchMoved(self.name) from error
            raise

    # What it needs from the user's folder.

    async def tip_with_user_manifests(self) -> Snapshot:
        return await in_thread(self._tip_with_user_manifests)

    async def take_docs(self, path: str, files: Sequence[str]) -> str:
        return await in_thread(self._take_docs, path, files)

    @contextlib.asynccontextmanager
    async def worktree(
        self, start: Snapshot, *, copy: Sequence[str] = (), group: str = ""
    ) -> AsyncIterator[GitWorktree]:
        if not self._knows_secrets:
            await in_thread(self._keep_users_secrets_private)
            self._knows_secrets = True
        async with super().worktree(start, copy=copy, group=group) as worktree:
            await in_thread(self._copy_docs_to, Path(worktree.path))
            yield worktree

    def _tip_with_user_manifests(self) -> Snapshot:
        files, users = self._sync_to_tip(), self._git.resolve("HEAD") or self._head().commit
        changed = (each.path for each in self._objects.differences(self._head().commit, users))
        prefix = self._objects.repo.prefix
        manifests = [path.removeprefix(prefix) for path in changed if lists_dependencies(path)]
        return commits.as_committed(self._objects, files, users, manifests)

    def _keep_users_secrets_private(self) -> None:
        """Keep the ignored secrets that a worktree may get a copy of out of every snapshot."""
        listing = ("--others", "--ignored", "--exclude-standard", "--directory")
        ignored = self._git.fields("ls-files", *listing)
        private = (path for path in ignored if path.endswith("/") or is_secrets_file(path))
        self._index.keep_private([path.removesuffix("/") for path in private])

    def _take_docs(self, path: str, files: Sequence[str]) -> str:
        copies = Path(self.path, DOCS_COPY)
        copy = copies / path
        # Once copied, always copied: a run is known by the paths of its docs.
        if files and (copy.exists() or not self._has_or_had(path, files)):
            remove(copy)
            for file in files:
                private_folder((copies / file).parent)
                # With its time, by which a later run tells the user's edits from a worker's.
                shutil.copy2(Path(self.project, file), copies / file)
            (copies / ".gitignore").write_text("*\n")
        return os.path.normpath(f"{DOCS_COPY}/{path}") if copy.exists() else path

    def _has_or_had(self, path: str, files: Sequence[str]) -> bool:
        """Return whether the user's files are as the branch has them, or as it once had them."""
        if not Path(self.path, path).exists():
            return False
        git, tip = self._git, self._head().commit
        paths = [self._objects.repo.prefix + file for file in files]
        blobs = git.line("hash-object", "--", *paths).split()
        fork = git.line("merge-base", "HEAD", tip, ok=(1, 128)) or tip
        entries = (entry for each in {tip, fork} for entry in git.fields("ls-tree", "-r", each))
        known = {entry.split(" ", 2)[2] for entry in entries}
        return all(f"{blob}\t{name}" in known for blob, name in zip(blobs, paths, strict=True))

    def _copy_docs_to(self, worktree: Path) -> None:
        source, target = Path(self.path, DOCS_COPY), worktree / DOCS_COPY
        if source.is_dir():
            remove(target.parent)
            shutil.copytree(source, target)
