"""Opening a workspace as a git repository or as a plain folder."""

from collections.abc import Callable, Mapping
from pathlib import Path

from linx.adapters.git.folder import PlainFolder
from linx.adapters.git.git import find_repository, in_thread
from linx.adapters.git.repository import GitRepository
from linx.adapters.system.files import key_of
from linx.domain.delivery.tree import TreeError
from linx.domain.homes import Homes


class LocalTrees:
    """Opens workspaces, and keeps linx's own data about each under `$LINX_HOME/trees/`."""

    def __init__(
        self, homes: Homes, env: Mapping[str, str], loop_folder: Callable[[str], str]
    ) -> None:
        """Take in `loop_folder` a function that gives a workspace's `.helloloop/` folder."""
        self._folder = homes.linx.resolve() / "trees"
        self._homes = [homes.linx.resolve(), homes.solid.resolve() / "auth"]
        self._env, self._loop_folder = env, loop_folder
        self._repositories: dict[Path, GitRepository] = {}
        self._folders: dict[Path, PlainFolder] = {}

    async def open(self, workspace: str) -> GitRepository | PlainFolder:
        path = Path(workspace).resolve()
        if not path.is_dir():
            raise TreeError(f"{workspace} is not a folder. Check the path.")
        if path in self._repositories:
            return self._repositories[path]
        own = self._folder / key_of(path)
        hidden = [*self._homes, Path(self._loop_folder(str(path)))]
        # A plain folder is looked at again each time, as a Task may have run `git init`.
        if repo := await in_thread(find_repository, path, self._env):
            return self._repositories.setdefault(path, GitRepository(repo, own, hidden))
        return self._folders.setdefault(path, PlainFolder(path, own, hidden))

    async def repository(self, workspace: str) -> GitRepository | None:
        tree = await self.open(workspace)
        return tree if isinstance(tree, GitRepository) else None
