"""A git repository as a clone of one on a forge: its remote, its history, fetching and pushing."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from linx.domain.forge import GitCredentials
from linx.domain.loop.pull_request import MergeCommit, Remote


class GitClone(Protocol):
    """The repository that a folder is in. A `commit` is a full hash.

    A transfer goes to the URL of its credentials, whatever git's settings say of remotes. The
    password is in no argument, setting, environment or file. It raises ForgeUnavailable if it may
    work later, and ForgeError if it was refused. Any other failure is a TreeError.
    """

    async def remote(self) -> Remote | None:
        """Return the remote that `remote.pushDefault` names, or `origin`, or the only one.

        A folder that is not under git has none.
        """

    async def fetch(self, credentials: GitCredentials, *branches: str) -> Mapping[str, str]:
        """Get the commits of those branches that the forge has, and return their tips.

        No ref changes here.
        """

    async def push(self, credentials: GitCredentials, commit: str, branch: str) -> None:
        """Move the forge's branch forward to the commit, and nothing else. No hook runs.

        If the branch has a commit that this one lacks, it stays, and that is ForgeError.
        """

    async def try_push(self, credentials: GitCredentials, commit: str) -> None:
        """Raise as `push` would if these credentials may not push at all. Nothing is sent."""

    async def tip(self, branch: str) -> str | None:
        """Return the commit of a local branch, if there is such a branch."""

    async def last_shared(self, branch: str) -> str | None:
        """Return the commit that `note_shared` was last given for the branch."""

    async def note_shared(self, branch: str, commit: str) -> None:
        """Note that the forge's branch is at this commit, and that the local one has it."""

    async def commits(self, tip: str, *, beyond: str) -> Sequence[str]:
        """Return the commits in the history of `tip` that are not in that of `beyond`."""

    async def contains(self, tip: str, commit: str) -> bool:
        """Return whether the commit is in the history of `tip`. An unknown one is not."""

    async def commits_changing(
        self, tip: str, paths: Sequence[str], *, beyond: str
    ) -> Sequence[str]:
        """Return those of `commits` that changed one of the paths. Merge commits are left out."""

    async def has_any(self, commit: str, paths: Sequence[str]) -> bool:
        """Return whether the commit has one of these files or folders, named from the root."""

    async def has_hook(self, name: str, commit: str) -> bool:
        """Return whether the repository has this hook, or would with the commit checked out."""

    async def combine(self, ours: str, theirs: str, message: str) -> MergeCommit:
        """Make a merge commit that is on no branch yet. A file that conflicts is as in `theirs`."""

    async def move(self, branch: str, commit: str, *, old: str | None) -> None:
        """Move a local branch to the commit, if it is still at `old` and nowhere checked out."""
