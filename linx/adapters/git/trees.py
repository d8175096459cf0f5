"""Opening a workspace as what it is."""

from collections.abc import Callable, Mapping
from pathlib import Path

from linx.adapters.git.folder import PlainFolder
from linx.adapters.git.git import find_repository, to_the_end
from linx.adapters.git.repository import GitRepository
from linx.adapters.system.files import key_of
from linx.domain.delivery.tree import TreeError
from linx.domain.homes import Homes


class LocalTrees:
    def __init__(
        self, homes: Homes, env: Mapping[str, str], loop_folder: Callable[[str], str]
    ) -> None:
        """`loop_folder` says where the loop keeps its files for a workspace."""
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
        if layout := await to_the_end(find_repository, path, self._env):
            return self._repositories.setdefault(path, GitRepository(layout, own, hidden))
        return self._folders.setdefault(path, PlainFolder(path, own, hidden))

    async def repository(self, workspace: str) -> GitRepository | None:
        tree = await self.open(workspace)
        return tree if isinstance(tree, GitRepository) else None
