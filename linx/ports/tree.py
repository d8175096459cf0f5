"""A workspace's files: snapshots, checkpoints, worktrees and merging.

A snapshot holds tracked, uncommitted and untracked files, byte for byte, but neither ignored
files, caches, `.helloloop/` nor what is `left_out`. Only `Repository.commit` touches the user's
branch or index, a `Branch` moves only its own ref, and nothing touches the stash. Every failure is
a TreeError.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import Protocol

from linx.domain.delivery.tree import (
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
)


class WorkingTree(Protocol):
    @property
    def path(self) -> str:
        """The workspace folder, where agents and checks run."""

    @property
    def left_out(self) -> LeftOut:
        """The files that the last snapshot could not take in."""

    async def snapshot(self) -> Snapshot:
        """Return a snapshot of the present files, at about the cost of one `git status`."""

    async def changed_paths(self, before: Snapshot, after: Snapshot) -> Sequence[str]:
        """Return the paths that differ, sorted."""

    async def changes(self, before: Snapshot, after: Snapshot) -> Sequence[FileChange]:
        """Return the files that differ, each with its patch, or without git, a note."""

    async def read(self, snapshot: Snapshot, path: str) -> str | None:
        """Return the text of a small file in a snapshot, or None. Without git it is read now."""


class Checkout(WorkingTree, Protocol):
    """A folder under git, the user's or a worktree, whose files can be swapped for a moment.

    In the user's folder a swap is journalled, and `Repository.recover` ends it after a kill.
    """

    async def overlay(self, onto: Snapshot, source: Snapshot, paths: Collection[str]) -> Snapshot:
        """Return `onto` with these paths as `source` has or lacks them. No file is touched."""

    def swapped_to(
        self, snapshot: Snapshot, *, keep: Collection[str] = ()
    ) -> AbstractAsyncContextManager[None]:
        """Make the files equal to a snapshot for the block, but for the paths in `keep`.

        Each swapped file gets a modification time a whole second past its last, both ways, or
        stale bytecode would run. Afterwards the swapped files are as they were, and an edit that
        was made to one meanwhile is kept in a checkpoint. Other files are left as they come.
        """

    async def list_ignored(self) -> str:
        """Note which ignored files there are, and return a name for that, valid in any process.

        The first call of this or of `ignored_changes` after a snapshot saves a walk of the folder
        by going on from the snapshot's. So let nothing run between the two.
        """

    async def ignored_changes(self, listing: str) -> IgnoredChanges:
        """Return what has happened among the ignored files since `list_ignored`.

        A listing of another folder says nothing here, and gives only `any`.
        """

    def hiding_ignored(self, ignored: Collection[str]) -> AbstractAsyncContextManager[None]:
        """Move ignored files out of the folder for the block.

        In a worktree, one that is made again stays. In the user's folder the first comes back.
        """


class Worktree(Checkout, Protocol):
    """A worker's own copy. Its snapshots are valid in the Repository, and the reverse.

    git sees the user's history there, but a commit, branch or stash made there stays there.
    """

    async def reset(self, snapshot: Snapshot, *, untouched: bool = False) -> None:
        """Make the files equal to the snapshot. Ignored files stay.

        `untouched` saves looking at them: nothing has run here since the last snapshot or reset.
        """

    def allowing_setup_writes(self) -> AbstractAsyncContextManager[None]:
        """Let nothing that the block writes count as tampering, by any listing."""

    def staged(self, base: Snapshot) -> AbstractAsyncContextManager[HookCommands]:
        """Stage the change from `base` in the worktree's own git, for the repo's commit hooks.

        The ignored files that are made during the block are deleted after it.
        """

    async def discard_ignored(self, listing: str) -> IgnoredChanges:
        """Delete the ignored files made since `list_ignored`, and return what had happened.

        Call it last, after a snapshot. The next lending then trusts that snapshot.
        If dependencies were tampered with, this worktree is not lent again.
        """


class RepoContents(Protocol):
    """What one repository's snapshots and commits hold. Every failure is a TreeError.

    Paths start at the workspace, so those elsewhere in the repository start with `../`.
    """

    async def paths(self, snapshot: Snapshot) -> Sequence[str]:
        """Return every file of a snapshot."""

    async def present(self, snapshots: Collection[Snapshot]) -> set[Snapshot]:
        """Return those of the snapshots that exist in this repository."""

    async def search(
        self, tips: Collection[str], test: Callable[[str], bool] | None
    ) -> tuple[set[str], set[str]]:
        """Return the files of these snapshots, or of these commits and all before them.

        Second come those whose text passes the test, and any commit whose message does.
        Files with the same content are given once, by one of their paths.
        """

    async def filtered(self, paths: Sequence[str]) -> Sequence[str]:
        """Return the files that git stores through a filter, such as git-crypt's or LFS's."""

    async def ignored(self, paths: Sequence[str]) -> Sequence[str]:
        """Return the files that git ignores."""

    async def is_shallow(self) -> bool:
        """Return whether the clone lacks some of its history, or some files in that."""

    async def autocrlf(self) -> str:
        """Return git's setting for line ends: `true`, `false` or `input`."""

    async def commits(self, tip: str, *, after: str) -> Sequence[tuple[str, str]]:
        """Return each commit that leads from `after` to `tip`, with its message, oldest first."""


class Repository(Checkout, Protocol):
    """The user's folder under git."""

    @property
    def as_branch(self) -> "Branch | None":
        """The same object if this is a branch's folder, and None if it is the user's."""

    @property
    def contents(self) -> RepoContents:
        """What its snapshots and commits hold."""

    async def head(self) -> Head:
        """Return the branch and the commit that are checked out now."""

    async def subjects(self) -> Sequence[str]:
        """Return the subjects of the branch's latest commits, the newest first."""

    async def find_commit_with(self, line: str) -> str | None:
        """Return the newest of the branch's latest commits whose message has this line."""

    async def try_signing(self) -> None:
        """Raise TreeError if the user signs their commits and that does not work now."""

    async def head_moves(self) -> Sequence[HeadMove]:
        """Return the latest entries of HEAD's reflog, the newest first. There may be none."""

    async def wait_for_other_branch(self, branch: str) -> None:
        """Return within seconds once another branch is checked out. A detached HEAD is none."""

    async def as_committed(self, onto: Snapshot, commit: str, paths: Collection[str]) -> Snapshot:
        """Return `onto` with these paths as a checkout of the commit would have or lack them.

        `changed_paths` takes commits as well, also the empty name of a branch that has none.
        """

    async def recover(self) -> None:
        """Put back the files of a swap that a kill cut short. A live swap is left alone."""

    def pop_rescued_edits(self) -> Sequence[RescuedEdits]:
        """Return the edits that gave way when swaps ended in this process, each only once."""

    async def untracked(self, paths: Collection[str]) -> set[str]:
        """Return those of the paths that the user's git does not track."""

    async def keep(self, name: str, snapshot: Snapshot) -> str:
        """Checkpoint a snapshot, and return its ref under `refs/linx/`, for `git show REF:FILE`.

        `name` is any text, with `/` between its parts. Using it again loses nothing: what the ref
        held before becomes its parent commit.
        """

    async def checkpoints(self) -> Mapping[str, Snapshot]:
        """Return the snapshot that each ref under `refs/linx/` holds. A clone has none."""

    async def ignored_since(self, moment: datetime) -> Sequence[str]:
        """Return the ignored files written since then. An ignored folder is not entered."""

    async def shelve(self, name: str, back_to: Snapshot) -> str | None:
        """Checkpoint the present files, then make them equal to `back_to`.

        Return the ref, which holds all that was removed, or None if nothing differed.
        """

    async def merge(self, *, base: Snapshot, result: Snapshot, onto: Snapshot) -> Merge:
        """Carry the change from `base` to `result` over to `onto`. No file is touched.

        To hand a conflict back, reset a worktree to the Merge's snapshot; the worker's next result
        then has `onto` as its base. Markers that it leaves in count as conflicts again.
        With `base` and `result` swapped, this takes a change back.
        """

    async def land(self, before: Snapshot, after: Snapshot) -> None:
        """Change the user's files that differ between the two, and no others.

        Raise ConcurrentEdit, with nothing written, if one of them is like neither snapshot.
        Each file is replaced whole, so after a crash the same call finishes the job.
        """

    async def land_around_edits(self, before: Snapshot, after: Snapshot) -> Sequence[str]:
        """Do as `land`, but leave the files that are like neither snapshot, and return those."""

    async def pending_reversal(self) -> PendingReversal | None:
        """Return the undo or redo that was noted, by any process, and has not been cleared."""

    async def note_reversal(self, pending: PendingReversal | None) -> None:
        """Note that an undo or a redo begins, or with None, that it is over."""

    def take_resumed_reversal(self) -> PendingReversal | None:
        """Return, only once, the reversal that another process began and this one has ended."""

    async def commit(self, before: Snapshot, after: Snapshot, message: str) -> str | None:
        """Commit this change alone to the present branch, without hooks, and return the commit.

        It is the user's, and signed if they sign theirs.
        Their staged and unstaged work stays as it was. Return None if the branch has the
        change already. Raise TreeError, with nothing changed, if it cannot be told apart from
        uncommitted work line by line, or would add a file that was ignored before. Raise
        WriteFailed if the disk is full.
        """

    def worktree(
        self, start: Snapshot, *, copy: Sequence[str] = (), group: str = ""
    ) -> AbstractAsyncContextManager[Worktree]:
        """Lend an idle worktree, or a new one, holding `start` and the ignored files in `copy`.

        `copy` has glob patterns relative to the workspace. One whose block ends in an exception is
        not lent again, and any other only within its `group`.
        """

    async def remove_worktrees(self) -> None:
        """Remove this workspace's worktrees, those of a crashed run too. Hold the run's lock."""


class Branch(Repository, Protocol):
    """A branch, and a folder of linx's own that shows its tip and stands in for the user's.

    The user's folder, index and HEAD are only read. Work arrives only by `commit`, so nothing is
    swapped, shelved or landed here. A snapshot first follows a tip that has moved.
    """

    name: str
    # The user's folder, where the dependencies and the ignored files for worktrees are.
    project: str

    async def is_new(self) -> bool:
        """Return whether the branch does not exist yet. Its folder then shows where it starts."""

    async def commits_left_out(self) -> int:
        """Return how many commits of the user's HEAD the branch lacks, apart from merges."""

    async def create(self) -> None:
        """Make the branch, unless it exists."""

    async def require_free(self) -> None:
        """Raise TreeError if the user has the branch checked out, in any worktree."""

    async def sync_to_tip(self) -> Snapshot:
        """Make the files those of the tip, whatever was written to them, and return them."""

    async def commit(self, before: Snapshot, after: Snapshot, message: str) -> str | None:
        """Commit a change on top of the tip, without hooks. Return None if it changes nothing.

        Raise BranchMoved unless the tip has the files `before` at the moment that it is moved.
        """

    async def take_docs(self, path: str, files: Sequence[str]) -> str:
        """Return the path in this folder and its worktrees of the user's docs at `path`.

        `files` are those docs in the user's folder. They are copied to DOCS_COPY, unless the
        branch has them or began with them. With none, an earlier copy stands.
        """

    async def tip_with_user_manifests(self) -> Snapshot:
        """Return the tip's files with the manifests and lockfiles of the user's own HEAD."""


class Trees(Protocol):
    async def open(self, workspace: str) -> WorkingTree:
        """Open the workspace's files, with or without git. That writes nothing."""

    async def repository(self, workspace: str) -> Repository | None:
        """Return the same object as `open`, or None if the folder is not under git."""

    def branch_folder(self, workspace: str, name: str) -> str:
        """Return the folder for a branch of a repo, which need not exist, or raise BadInput."""

    def branch_names(self, workspace: str) -> Sequence[str]:
        """Return the branches that have a folder and were last run from this one, sorted."""

    def branch_of(self, workspace: str) -> str:
        """Return the branch that a folder is for, or nothing for any other. git is not asked."""

    def is_branch_folder(self, workspace: str) -> bool:
        """Return whether a path is that of a branch's folder, which need not exist."""

    async def prepare_branch(self, workspace: str, name: str) -> Branch:
        """Open a branch's folder, at its tip. Hold that folder's lock. No ref is made or moved.

        A new branch starts from the one remote's branch of its name, or else from HEAD.
        """
