"""Starting a project anew, in a way that can be taken back."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import PurePath

from linx.ports.backups import Backup, Backups
from linx.ports.folders import Folders
from linx.ports.loop_files import LoopFolders
from linx.services.setup.docs import select_docs

# What docs show or refer to, which the new project is built from too.
_ILLUSTRATIONS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".pdf")


class Rebuilds:
    """Moves a project to a backup, and restores it."""

    def __init__(
        self,
        backups: Backups,
        folders: Folders,
        loop_folders: LoopFolders,
        forget: Callable[[str], Awaitable[object]],
        hold: Callable[[str], AbstractContextManager[None]],
    ) -> None:
        """Take `forget`, which cancels a repo's earlier proof, and `hold`, which locks runs out."""
        self._backups, self._folders, self._loop_folders = backups, folders, loop_folders
        self._forget, self._hold = forget, hold

    async def rebuild(self, repo: str, docs: Sequence[str]) -> Backup:
        """Move all but the docs, git's files and the loop's settings to a backup."""
        repo = self._loop_folders.resolve(repo)
        texts, others = select_docs(self._folders, PurePath(repo), docs)
        kept = [*texts, *(file for file in others if file.suffix.lower() in _ILLUSTRATIONS)]
        files = self._loop_folders.of(repo)
        with self._hold(repo):
            await self._forget(repo)
            return self._backups.set_aside(repo, list(map(str, kept)), files.folder)

    async def restore(self, repo: str) -> Backup | None:
        """Bring back the latest backup. Return the new backup of what it replaced."""
        repo = self._loop_folders.resolve(repo)
        with self._hold(repo):
            replaced = self._backups.restore(repo)
            await self._forget(repo)
        return replaced
