"""Looking into snapshots and history before they leave the machine, and after they come back."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from linx.domain.delivery.tree import Snapshot


class Contents(Protocol):
    """What one repository's snapshots and commits hold. Every failure is a TreeError.

    Paths start at the workspace, so those elsewhere in the repository start with `../`.
    """

    async def paths(self, snapshot: Snapshot) -> Sequence[str]:
        """Return every file of a snapshot."""

    async def present(self, snapshots: Collection[Snapshot]) -> set[Snapshot]:
        """Return those that the repository has, unlike another clone's."""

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
