"""States of a workspace's files, the differences between them, and what a file's name tells."""

import re
from collections.abc import Callable
from enum import StrEnum

import attrs

from linx.domain.errors import LinxError

# Names one state of the files. Equal files give an equal name, in any process.
Snapshot = str

# Running a check makes these. Unless git tracks them they are no part of anyone's change, and
# two workers' copies would conflict.
CACHES = (
    "__pycache__/",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".venv/",
    "node_modules/",
    ".DS_Store",
)
# An untracked file of more bytes than this stays out of the snapshots, and so out of `.git`.
MAX_FILE_BYTES = 50 * 2**20

# Where a run on a branch keeps the docs that the branch lacks. No snapshot holds this folder.
DOCS_COPY = ".helloloop/docs"

SQLITE_ENDINGS = ("-wal", "-shm", "-journal")
_LOG_OR_DATABASE = re.compile(r"(\.log(\.\d+)?|\.(db|sqlite3?)(-wal|-shm|-journal)?)$")
_LIVE_NAME = re.compile(
    r"(\.(log(\.\d+)?|pid|lock|lck|sock|sw[nop])|-(wal|shm|journal)|(^|/)(nohup\.out|\.#[^/]*))$"
)
_TEST_DATA = re.compile(r"(^|/)(_*(tests?|specs?|fixtures?)_*|testdata)/", re.IGNORECASE)
# The files that say what a project depends on.
_LOCKFILE = re.compile(
    r"package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|bun\.lockb?|go\.sum|pylock\.toml"
    r"|(yarn|uv|poetry|pdm|pixi|Pipfile|Cargo|Gemfile|composer|mix|pubspec)\.lock"
)
_MANIFEST = re.compile(
    r"package\.json|pnpm-workspace\.yaml|pyproject\.toml|setup\.(py|cfg)|Pipfile|environment\.ya?ml"
    r"|Cargo\.toml|go\.mod|Gemfile|composer\.json|mix\.exs|pubspec\.yaml|pom\.xml"
    r"|build\.gradle(\.kts)?|constraints.*\.txt"
)
_REQUIREMENTS = re.compile(r"(.*/)?([^/]*requirements[^/]*|requirements/[^/]+)\.txt")


class ChangeKind(StrEnum):
    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"


@attrs.frozen(kw_only=True)
class FileChange:
    """How one file differs between two snapshots.

    `path` is relative to the workspace. A rename is one deletion and one addition.
    `patch` holds the hunks of a unified diff, from the first `@@`. Where there are none to show,
    as for a binary file, it is empty and `note` says why.
    """

    path: str
    kind: ChangeKind
    patch: str = ""
    note: str = ""

    def lines(self, sign: str) -> list[str]:
        """Return the added (`+`) or removed (`-`) lines, without their sign."""
        return [line[1:] for line in self.patch.split("\n") if line.startswith(sign)]


@attrs.frozen(kw_only=True)
class Merge:
    """The result of merging two changes.

    With `conflicts`, `snapshot` holds conflict markers and is fit only for a worktree.
    """

    snapshot: Snapshot
    conflicts: tuple[str, ...] = ()


@attrs.frozen
class TaskFiles:
    """A Task's work, as the files without it and the files with it."""

    base: Snapshot
    now: Snapshot


@attrs.frozen(kw_only=True)
class IgnoredChanges:
    """What happened since some moment among the files that no snapshot holds.

    `made` are new files, apart from caches, installed dependencies and live files. A new folder of
    very many is named as a whole. `tampered` are files of installed dependencies, such as a test
    runner, that were changed other than by an installer.
    `any` is whether anything but a cache changed at all.
    """

    made: tuple[str, ...] = ()
    tampered: tuple[str, ...] = ()
    any: bool = False


@attrs.frozen(kw_only=True)
class Head:
    """What is checked out. `branch` is empty if HEAD is detached, and `commit` before the first."""

    branch: str = ""
    commit: str = ""


@attrs.frozen(kw_only=True)
class HeadMove:
    """One entry of the reflog: the git command, such as `pull`, that took HEAD to a commit."""

    commit: str
    action: str
    subject: str = ""
    seconds: int = 0


@attrs.frozen(kw_only=True)
class HookCommands:
    """The command lines that run a repo's hooks in a worktree. Empty if there is no hook.

    `pre_commit` prints the paths that are staged afterwards. `message` takes the message as one
    more argument, and prints it as the hooks left it. `pre_push` takes the remote's name, its
    URL and the line about the ref. What the hooks say goes to stderr.
    """

    pre_commit: tuple[str, ...] = ()
    message: tuple[str, ...] = ()
    pre_push: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class PendingReversal:
    """An undo or a redo that has begun. It takes the files from `before` to `after`."""

    before: Snapshot
    after: Snapshot
    checkpoint: str
    branch: str
    delivery_ids: tuple[str, ...]
    undone: bool


@attrs.frozen(kw_only=True)
class LeftOut:
    """Files that git does not ignore, and that a snapshot lacks or has only as they once were.

    In a worktree the `large` ones are in the snapshot all the same, as it is their only way out.
    """

    large: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()


@attrs.frozen
class RescuedEdits:
    """Edits that had to give way, and the checkpoint that holds them."""

    paths: tuple[str, ...]
    ref: str

    def __str__(self) -> str:
        return f"{short_list(self.paths)} (git show {self.ref}:{self.paths[0]})"


def is_live_file(path: str, exists: Callable[[str], bool]) -> bool:
    """Return whether a file looks like one that a running program has open, and so must stay put.

    That is a log, a pid, lock or swap file, or a database whose journal `exists`.
    """
    if _LIVE_NAME.search(path):
        return not (path.lower().endswith(".log") and _TEST_DATA.search(path))
    return any(exists(path + ending) for ending in SQLITE_ENDINGS)


def is_log_or_database(path: str) -> bool:
    """Return whether a file is named like one that a server writes to, and is no test's data."""
    return bool(_LOG_OR_DATABASE.search(path)) and not _TEST_DATA.search(path)


def is_lockfile(path: str) -> bool:
    return bool(_LOCKFILE.fullmatch(path.rpartition("/")[2]))


def is_requirements(path: str) -> bool:
    """Return whether the path is that of a requirements file of pip's."""
    return bool(_REQUIREMENTS.fullmatch(path))


def lists_dependencies(path: str) -> bool:
    """Return whether the path is that of a manifest or a lockfile."""
    manifest = _MANIFEST.fullmatch(path.rpartition("/")[2])
    return bool(manifest) or is_lockfile(path) or is_requirements(path)


def original_doc_paths(docs: tuple[str, ...]) -> tuple[str, ...]:
    """Return a run's docs by their paths in the user's folder, and not those of their copies."""
    return tuple(path.removeprefix(f"{DOCS_COPY}/") for path in docs)


def short_list(paths: tuple[str, ...], most: int = 5) -> str:
    """Return the first few names as a list for a message, with a count of the rest."""
    rest = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(paths[:most]) + rest


class TreeError(LinxError):
    """The workspace's files could not be read or changed."""


class WriteFailed(TreeError):
    """The disk refused a write, as a full one does. The same step may work later."""


class ConcurrentEdit(TreeError):
    """Files that were about to be replaced hold edits that nobody has taken into account."""

    def __init__(self, paths: tuple[str, ...]) -> None:
        self.paths = paths
        super().__init__(
            f"Stopped rather than overwrite your edits to {short_list(paths)}. "
            "Move them aside or take them back, then run the command again."
        )


class BranchMoved(TreeError):
    """Someone else moved a branch that was about to get a commit. Nothing was changed."""

    def __init__(self, branch: str) -> None:
        super().__init__(f"The branch {branch} moved meanwhile. Run the command again.")


class UnfitToCommit(TreeError):
    """A change that linx does not commit, for the `cause` that a worker can be told."""

    def __init__(self, cause: str, remedy: str) -> None:
        self.cause = cause
        super().__init__(f"{cause} {remedy}")
