"""The user's folder under git, and its worktrees."""

import contextlib
import hashlib
import json
import os
import re
import shutil
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from linx._util.paths import path_digest
from linx.adapters.git import commit_hooks, commits, landing
from linx.adapters.git.git import RepoPaths, in_thread, locked, naming_failed_writes
from linx.adapters.git.ignored import IgnoredFiles
from linx.adapters.git.index import Index
from linx.adapters.git.objects import RAW_ATTRIBUTES, Objects
from linx.adapters.git.swaps import Swaps
from linx.adapters.system.files import private_folder, remove, remove_folder, write_atomically
from linx.adapters.system.untrusted import lies_in
from linx.domain.delivery.tree import (
    ConcurrentEdit,
    FileChange,
    Head,
    HeadMove,
    HookCommands,
    IgnoredChanges,
    LeftOut,
    Merge,
    PendingReversal,
    RescuedEdits,
    Snapshot,
    TreeError,
    is_live_file,
)

if TYPE_CHECKING:
    from linx.ports.tree import Branch, RepoContents

_MAX_REF_NAME = 200
_START = "Files at the start of the Task"
_DATABASES = (".db", ".sqlite", ".sqlite3")


class _GitFiles:
    """What the user's folder and a worktree share: `ports.tree.Checkout`."""

    def __init__(self, objects: Objects, index: Index, aside: Path) -> None:
        """Use this index, and keep the files that a swap moves out of the way in `aside`."""
        self._objects, self._index = objects, index
        self._swaps = Swaps(objects, index, aside)
        self._ignored = IgnoredFiles(index, objects.repo.prefix)

    @property
    def left_out(self) -> LeftOut:
        return self._index.left_out

    @property
    def path(self) -> str:
        return str(self._index.root / self._objects.repo.prefix)

    async def snapshot(self) -> Snapshot:
        return await in_thread(self._index.snapshot)

    async def changed_paths(self, before: Snapshot, after: Snapshot) -> Sequence[str]:
        differences = await in_thread(self._objects.differences, before, after)
        return sorted(d.path.removeprefix(self._objects.repo.prefix) for d in differences)

    async def changes(self, before: Snapshot, after: Snapshot) -> Sequence[FileChange]:
        changes = await in_thread(self._objects.changes, before, after)
        return sorted(changes, key=lambda change: change.path)

    async def read(self, snapshot: Snapshot, path: str) -> str | None:
        return await in_thread(self._objects.read, snapshot, path)

    async def overlay(self, onto: Snapshot, source: Snapshot, paths: Collection[str]) -> Snapshot:
        return await in_thread(self._objects.overlay, onto, source, paths)

    @contextlib.asynccontextmanager
    async def swapped_to(
        self, snapshot: Snapshot, *, keep: Collection[str] = ()
    ) -> AsyncIterator[None]:
        present = await self.snapshot()
        left_out = (*self._index.left_out.large, *self._index.left_out.unreadable)
        shown = await self.overlay(snapshot, present, {*keep, *left_out})
        async with self._swap(lambda place: self._swaps.show(place, present, shown)):
            yield

    async def list_ignored(self) -> str:
        return await in_thread(self._ignored.save_listing)

    async def ignored_changes(self, listing: str) -> IgnoredChanges:
        if self._swaps.under_way:
            # A swap is for running things, and those have run since any snapshot in it.
            self._index.forget_walk()
        return await in_thread(self._ignored.changes, listing)

    def hiding_ignored(
        self, ignored: Collection[str]
    ) -> contextlib.AbstractAsyncContextManager[None]:
        paths = [self._objects.repo.prefix + path for path in ignored]
        return self._swap(lambda place: self._swaps.hide(place, paths))

    @contextlib.asynccontextmanager
    async def _swap(self, begin: Callable[[Path], None]) -> AsyncIterator[None]:
        place = self._swaps.new_swap_dir()
        try:
            await in_thread(begin, place)
            yield
        finally:
            await in_thread(self._swaps.end, place, self._rescue)

    def _rescue(self, paths: Sequence[str], snapshot: Snapshot) -> None:
        """Keep the edits that give way as a swap ends. In a worktree they are only a check's."""


class GitWorktree(_GitFiles):
    """A worker's folder, kept for one Task after another. `ports.tree.Worktree` has the promises.

    Each has a git directory of its own, which reads the user's objects and settings. `git worktree
    add` would share theirs, and so their filters: those would make a snapshot's bytes look changed,
    or fail for want of a key. It would also let a worker's stash or branch into their repository.
    """

    reusable = True
    # Whether its last borrower tidied it up, so that it need not be looked at again.
    tidied = False

    def __init__(self, objects: Objects, index: Index, head: Callable[[], Head]) -> None:
        """Open the worktree that `index` covers. `head` gives the work's branch and commit."""
        super().__init__(objects, index, index.file.parent / "aside")
        self._head = head

    async def reset(
        self, snapshot: Snapshot, *, untouched: bool = False, copy: Sequence[str] = ()
    ) -> None:
        await in_thread(self._reset, snapshot, copy, untouched)

    def _reset(self, snapshot: Snapshot, copy: Sequence[str], untouched: bool) -> None:
        if not (self._index.root / ".git").is_file():
            remove_folder(self._index.root)
        fill_worktree(self._objects, self._index, snapshot, self._head().commit, copy, untouched)

    @contextlib.asynccontextmanager
    async def staged(self, base: Snapshot) -> AsyncIterator[HookCommands]:
        repo, root = self._objects.repo, self._index.root
        folder = await in_thread(commit_hooks.hooks_folder, repo)
        commands = commit_hooks.commands_for(repo, folder, root)
        if commands == HookCommands():
            yield commands
            return
        await in_thread(self._stage, base)
        listing = await self.list_ignored()
        copies = await in_thread(commit_hooks.provide_hooks, repo, folder, root)
        try:
            yield commands
        finally:
            for copy in copies:
                remove(copy)
        if made := (await self.ignored_changes(listing)).made:
            await in_thread(self._swaps.discard, [repo.prefix + path for path in made])

    def _stage(self, base: Snapshot) -> None:
        head, own_dir = self._head(), self._index.file.with_name("git")
        self._index.snapshot()
        commit_hooks.check_out(
            own_dir, head.branch, self._objects.commit(base, _START, head.commit)
        )
        shutil.copy2(self._index.file, own_dir / "index")

    @contextlib.asynccontextmanager
    async def allowing_setup_writes(self) -> AsyncIterator[None]:
        start = await in_thread(self._ignored.time_barrier)
        yield
        await in_thread(self._ignored.attribute_to_installer, start)

    async def discard_ignored(self, listing: str) -> IgnoredChanges:
        changes = await self.ignored_changes(listing)
        self.reusable = self.reusable and not changes.tampered
        if changes.made:
            paths = [self._objects.repo.prefix + path for path in changes.made]
            await in_thread(self._swaps.discard, paths)
        self.tidied = True
        return changes


class GitRepository(_GitFiles):
    """A workspace under git. `ports.tree.Repository` says what each method promises."""

    _index_class = Index

    def __init__(self, repo: RepoPaths, folder: Path, hidden: Sequence[Path]) -> None:
        """Open the repository. `folder` is for linx's data. `hidden` ones are in no snapshot."""
        self._objects = Objects(repo, folder / "git")
        inside = (path for path in hidden if path.is_relative_to(repo.root))
        self._hidden = [f"{path.relative_to(repo.root)}/" for path in inside]
        journals = self._journal_folder()
        aside, self._reversal_file = journals / "aside", journals / "reversal.json"
        super().__init__(self._objects, self._new_index(folder), aside)
        self._last_head: Head | None = None
        self._rescues: list[RescuedEdits] = []
        self._reversing = False
        self._knows_secrets = False
        self._resumed: PendingReversal | None = None
        self._folder, self._pool = folder, folder / "worktrees"
        self._worktrees: list[GitWorktree] = []
        self._idle: dict[str, list[GitWorktree]] = {}

    def _new_index(self, folder: Path) -> Index:
        return self._index_class(self._objects, self._objects.repo.root, folder, self._hidden)

    def _journal_folder(self) -> Path:
        # Beside the repository's own data, which is on the same disk and moves along with it.
        repo = self._objects.repo
        return repo.own_dir / "linx" / path_digest(repo.prefix)[:8]

    @property
    def as_branch(self) -> "Branch | None":
        return None

    @property
    def left_out(self) -> LeftOut:
        """What this folder's last snapshot left out, and what those of its worktrees did."""
        found = [self._index.left_out, *(worktree.left_out for worktree in self._worktrees)]
        return LeftOut(
            large=tuple(path for each in found for path in each.large),
            unreadable=tuple(path for each in found for path in each.unreadable),
        )

    @property
    def contents(self) -> "RepoContents":
        from linx.adapters.git.contents import GitContents

        return GitContents(self._objects)

    @property
    def git_folder(self) -> Path:
        """Where the user's repository keeps its objects and refs: usually `.git`."""
        return self._objects.repo.common_dir

    async def snapshot(self) -> Snapshot:
        """Take a snapshot of the folder.

        The first call finds the ignored secrets files, and keeps them out of every snapshot.
        """
        snapshot = await super().snapshot()
        if self._knows_secrets:
            return snapshot
        released = await in_thread(lambda: self._index.keep_private(self._ignored.secrets()))
        self._knows_secrets = True
        return await super().snapshot() if released else snapshot

    async def head(self) -> Head:
        return await in_thread(self._head)

    def _head(self) -> Head:
        # Every step of a Task looks, and HEAD seldom moves.
        head, repo = self._last_head, self._objects.repo
        if head is None or not commits.is_still_at(repo, head):
            head = self._last_head = commits.head(repo.git)
        return head

    async def subjects(self) -> Sequence[str]:
        git = self._objects.repo.git
        return await in_thread(lambda: commits.subjects(git, self._head().commit))

    async def find_commit_with(self, line: str) -> str | None:
        git = self._objects.repo.git
        return await in_thread(lambda: commits.find_commit_with(git, self._head().commit, line))

    async def try_signing(self) -> None:
        await in_thread(commits.try_signing, self._objects.repo.git)

    async def head_moves(self) -> Sequence[HeadMove]:
        return await in_thread(commits.head_moves, self._objects.repo.git)

    async def wait_for_other_branch(self, branch: str) -> None:
        await commits.wait_for_other_branch(self._objects.repo, branch)

    async def as_committed(self, onto: Snapshot, commit: str, paths: Collection[str]) -> Snapshot:
        return await in_thread(commits.as_committed, self._objects, onto, commit, paths)

    async def recover(self) -> None:
        # Every run starts here, and the user may have made a `.env` since the last.
        self._knows_secrets = False
        await in_thread(self._swaps.recover, self._rescue)

    def pop_rescued_edits(self) -> Sequence[RescuedEdits]:
        rescues, self._rescues = self._rescues, []
        return rescues

    async def untracked(self, paths: Collection[str]) -> set[str]:
        repo = self._objects.repo
        if not paths:
            return set()
        tracked = await in_thread(
            repo.git.fields, "ls-files", "--", f":(literal){repo.prefix or '.'}"
        )
        return set(paths) - {path.removeprefix(repo.prefix) for path in tracked}

    async def keep(self, name: str, snapshot: Snapshot) -> str:
        return await in_thread(self._keep, name, snapshot)

    async def checkpoints(self) -> Mapping[str, Snapshot]:
        git, columns = self._objects.repo.git, "--format=%(refname) %(tree)"
        listing = await in_thread(git.line, "for-each-ref", columns, "refs/linx/")
        return dict(line.split(" ") for line in listing.split("\n") if line)

    async def ignored_since(self, moment: datetime) -> Sequence[str]:
        paths = await in_thread(self._index.ignored_since, moment.timestamp())
        return [path.removeprefix(self._objects.repo.prefix) for path in paths]

    async def shelve(self, name: str, back_to: Snapshot) -> str | None:
        present = await self.snapshot()
        back_to = await self._sparing_live_files(back_to, present)
        if not (changed := await self.changed_paths(back_to, present)):
            return None
        ref = await self.keep(name, present)
        await self.land_around_edits(present, back_to)
        # What the work hid behind new ignore rules shows now that the old rules are back.
        if any(Path(path).name == ".gitignore" for path in changed):
            back_to = await self._sparing_live_files(back_to, left := await self.snapshot())
            if await self.changed_paths(back_to, left):
                whole = await self.merge(base=back_to, result=left, onto=present)
                await self.keep(name, left if whole.conflicts else whole.snapshot)
                await self.land_around_edits(left, back_to)
        return ref

    async def merge(self, *, base: Snapshot, result: Snapshot, onto: Snapshot) -> Merge:
        return await in_thread(self._objects.merge, base=base, result=result, onto=onto)

    async def land(self, before: Snapshot, after: Snapshot) -> None:
        await in_thread(landing.land, self._objects, self._index, before, after)

    async def land_around_edits(self, before: Snapshot, after: Snapshot) -> Sequence[str]:
        spared: list[str] = []
        while True:
            try:
                await self.land(before, after)
            except ConcurrentEdit as error:
                # A path in the way may also be above or below one that is to change.
                edited = {Path(path) for path in error.paths}
                near = {*edited, *(parent for path in edited for parent in path.parents)}
                changed = map(Path, await self.changed_paths(before, after))
                held = [str(p) for p in changed if p in near or edited.intersection(p.parents)]
                if not held:
                    raise
                after = await self.overlay(after, before, held)
                spared += held
            else:
                return spared

    async def pending_reversal(self) -> PendingReversal | None:
        try:
            fields = json.loads(self._reversal_file.read_bytes())
        except FileNotFoundError:
            return None
        return PendingReversal(**fields | {"delivery_ids": tuple(fields["delivery_ids"])})

    async def note_reversal(self, pending: PendingReversal | None) -> None:
        self._resumed = None if pending or self._reversing else await self.pending_reversal()
        self._reversing = pending is not None
        if pending is None:
            self._reversal_file.unlink(missing_ok=True)
        else:
            private_folder(self._reversal_file.parent)
            write_atomically(self._reversal_file, json.dumps(attrs.asdict(pending)))

    def take_resumed_reversal(self) -> PendingReversal | None:
        resumed, self._resumed = self._resumed, None
        return resumed

    async def commit(self, before: Snapshot, after: Snapshot, message: str) -> str | None:
        with naming_failed_writes():
            unignored = await in_thread(self._index.unignored_secrets)
            return await in_thread(commits.commit, self._objects, before, after, message, unignored)

    @contextlib.asynccontextmanager
    async def worktree(
        self, start: Snapshot, *, copy: Sequence[str] = (), group: str = ""
    ) -> AsyncIterator[GitWorktree]:
        idle = self._idle.setdefault(group, [])
        worktree = idle.pop() if idle else await self._new_worktree()
        untouched, worktree.tidied = worktree.tidied and not copy, False
        await worktree.reset(start, untouched=untouched, copy=copy)
        yield worktree
        # Not after an error or a skip: nobody has then cleared out the borrower's ignored files.
        if worktree.reusable:
            idle.append(worktree)

    async def remove_worktrees(self) -> None:
        self._idle, self._worktrees = {}, []
        await in_thread(_remove_worktrees, self._objects, self._pool)

    async def _sparing_live_files(self, wanted: Snapshot, present: Snapshot) -> Snapshot:
        """Return `wanted`, with its untracked logs and databases taken from `present`."""
        prefix = self._objects.repo.prefix
        differences = await in_thread(self._objects.differences, wanted, present)
        root = self._index.root
        kept = (
            difference.path
            for difference in differences
            if difference.new.exists and difference.old.exists
        )
        live = [
            path
            for path in kept
            if path.endswith(_DATABASES) or is_live_file(path, lambda name: (root / name).exists())
        ]
        spared = await self.untracked([path.removeprefix(prefix) for path in live])
        return await self.overlay(wanted, present, spared)

    async def _new_worktree(self) -> GitWorktree:
        index = await in_thread(_reserve_worktree, self._objects, self._pool, self._hidden)
        self._worktrees.append(GitWorktree(self._objects, index, self._head))
        return self._worktrees[-1]

    def _rescue(self, paths: Sequence[str], snapshot: Snapshot) -> None:
        ref = self._keep(f"swapped-{snapshot[:8]}", snapshot)
        self._rescues.append(RescuedEdits(tuple(paths), ref))

    def _keep(self, name: str, snapshot: Snapshot) -> str:
        ref, git = _ref_for(name), self._objects.repo.git
        with locked(self._folder / "checkpoints"):
            earlier = git.resolve(ref)
            commit = self._objects.commit(snapshot, f"linx checkpoint: {name}", earlier)
            self._objects.publish()
            git.run("update-ref", ref, commit, earlier or "")
        return ref


def _ref_for(name: str) -> str:
    """Return the ref for a checkpoint's name.

    It is one level deep, since git cannot have both the refs `a` and `a/b`.
    """
    plain = re.sub(r"[^\w-]", "_", name.replace("/", "--"))
    short = plain.encode()[:_MAX_REF_NAME].decode(errors="ignore")
    if short and short == name.replace("/", "--"):
        return f"refs/linx/{short}"
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return f"refs/linx/{short}-{digest[:8]}"


def _reserve_worktree(objects: Objects, pool: Path, hidden: Sequence[str]) -> Index:
    """Reserve a worktree. It is named like the user's folder, as some tools go by that name."""
    with locked(pool):
        place = private_folder(pool / str(len(os.listdir(pool))))
    return Index(objects, place / "files" / objects.repo.root.name, place, hidden)


def fill_worktree(
    objects: Objects,
    index: Index,
    snapshot: Snapshot,
    tip: str,
    copy: Sequence[str] = (),
    untouched: bool = False,
) -> None:
    """Make a worktree's files equal to a snapshot, on top of the history up to the commit `tip`.

    The first use creates the worktree.
    """
    repo = objects.repo
    own_dir = index.file.with_name("git")
    if not (index.root / ".git").is_file():
        _create_worktree(objects, index, own_dir, snapshot)
    if copy:
        # Before the reset, which takes back whatever of it is not ignored after all.
        _copy_ignored(repo.root / repo.prefix, index.root / repo.prefix, copy)
    if (present := index.snapshot(rescan=not untouched)) != snapshot:
        try:
            # Unlike git, it visits only what differs.
            landing.land(objects, index, present, snapshot)
        except ConcurrentEdit:
            index.overwrite(snapshot)
    if not untouched:
        index.forget_walk()
    (index.root / repo.prefix).mkdir(parents=True, exist_ok=True)
    # The worker's own `git status` and `git diff` then show its work and nothing else.
    start = objects.commit(snapshot, _START, tip)
    (own_dir / "HEAD").write_text(start + "\n")
    shutil.copy2(index.file, own_dir / "index")


def _create_worktree(objects: Objects, index: Index, own_dir: Path, snapshot: Snapshot) -> None:
    repo = objects.repo
    settings = re.sub(r'["\\]', r"\\\g<0>", str(repo.common_dir / "config"))
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    files: dict[str, str | bytes] = {
        "config": (
            f"[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = {repo.hash_name}\n"
            f'[include]\npath = "{settings}"\n'
            "[core]\nbare = false\nsparseCheckout = false\nfsmonitor = false\n[gc]\nauto = 0\n"
        ),
        "info/attributes": RAW_ATTRIBUTES,
        "objects/info/alternates": f"{objects.folder / 'objects'}\n",
        "packed-refs": repo.git.run("for-each-ref", "--format=%(objectname) %(refname)", *kinds),
    }
    remove_folder(own_dir)
    private_folder(own_dir / "refs")
    for name, content in files.items():
        private_folder((own_dir / name).parent)
        (own_dir / name).write_bytes(os.fsencode(content))
    (own_dir / "info/exclude").symlink_to(repo.common_dir / "info/exclude")
    if (repo.common_dir / "shallow").exists():
        shutil.copy(repo.common_dir / "shallow", own_dir)
    index.root.mkdir(parents=True, exist_ok=True)
    index.overwrite(snapshot)
    (index.root / ".git").write_bytes(os.fsencode(f"gitdir: {own_dir}\n"))


def _remove_worktrees(objects: Objects, pool: Path) -> None:
    """Remove the pool's worktrees, and the records that git has of an older linx's.

    Not `git worktree prune`, which would forget the user's own on an unplugged disk.
    """
    for record in (objects.repo.common_dir / "worktrees").glob("*/gitdir"):
        place = record.parent / os.fsdecode(record.read_bytes()).removesuffix("\n")
        if place.resolve().is_relative_to(pool):
            remove_folder(record.parent)
    remove_folder(pool)


def _copy_ignored(workspace: Path, worktree: Path, patterns: Sequence[str]) -> None:
    """Copy the ignored files that the patterns name into a worktree.

    Files are copied for each Task, and folders, which may be large, only once.
    """
    for pattern in patterns:
        parts = Path(pattern).parts
        if not parts or Path(pattern).is_absolute() or ".." in parts:
            raise TreeError(f"Cannot copy {pattern!r} into a worktree. Name files inside the repo.")
        for source in workspace.glob(str(Path(pattern))):
            relative = source.relative_to(workspace)
            if ".git" in relative.parts:
                continue
            # An earlier worker may have left a link, which would lead the copy out of the worktree.
            if not lies_in((worktree / relative).parent, worktree):
                continue
            (target := worktree / relative).parent.mkdir(parents=True, exist_ok=True)
            if source.is_file():
                target.unlink(missing_ok=True)
                shutil.copy2(source, target)
            elif source.is_dir() and not os.path.lexists(target):
                shutil.copytree(source, target, symlinks=True)
