"""Opening a repo for one of the loop's commands, and reading how its work stands."""

import contextlib
from collections.abc import Callable
from functools import partial
from os import PathLike, fspath
from pathlib import PurePath
from typing import TYPE_CHECKING

import attrs

from linx.domain.cluster import HandedRun
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.claims import ConfirmedBacklog
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.result import Status
from linx.domain.delivery.run_view import RunView
from linx.domain.delivery.tree import TreeError
from linx.domain.errors import BadInput
from linx.domain.loop.handover import RunAway
from linx.ports.loop_files import LoopFiles, LoopFolders, RunInProgress
from linx.ports.tree import Branch
from linx.services.delivery.driver import RunServices
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.undo import finish_reversal
from linx.services.loop.views import as_written, read_status, status_while_away, with_attention
from linx.services.setup.moves import follow_move

if TYPE_CHECKING:
    from linx.ports.mirror import RemoteRuns

Folder = str | PathLike[str]


class LoopRepos:
    """Gives each repo's `.helloloop/` and its records. A `root` is a path that `locate` gave."""

    def __init__(
        self, services: RunServices, folders: LoopFolders, remote_runs: Callable[[], "RemoteRuns"]
    ) -> None:
        self._services, self._folders, self.remote_runs = services, folders, remote_runs
        self._folder_for_next_repo: str | None = None

    def keep_next_files_in(self, folder: Folder) -> None:
        """Use another folder than `.helloloop/` for the next repo that is resolved."""
        self._folder_for_next_repo = fspath(folder)

    def resolve(self, repo: Folder) -> str:
        """Return a repo's resolved path, and give it the folder that `keep_next_files_in` named."""
        root = self._folders.resolve(fspath(repo))
        if self._folder_for_next_repo is not None:
            self._folders.move_to(self._folder_for_next_repo, root)
            self._folder_for_next_repo = None
        return root

    async def locate(self, repo: Folder) -> str:
        """Return a repo's resolved path, once it has its records and nothing is left half done."""
        root = self.resolve(repo)
        # Whatever follows may show the repo's files, and a key that is stored here may be in them.
        await self._services.sessions.learn_keys()
        if not self._services.trees.is_branch_folder(root):
            await follow_move(root, self._folders, self._services.store, self._services.trees)
        await self._recover_interrupted(root)
        await self.refresh_cluster_runs(root)
        return root

    async def refresh_cluster_runs(self, root: str) -> list[HandedRun]:
        """Return `cluster_runs`, once their mirrors are as new as a few seconds can make them."""
        for handed in (away := await self.cluster_runs(root)):
            await self.remote_runs().refresh(handed)
        return away

    async def cluster_runs(self, root: str) -> list[HandedRun]:
        """Return the folder's runs that are not back from a cluster, the loop's first.

        A Session's counts also if it was at work in a subfolder, where no command would look.
        """
        found = [
            each
            for each in await self._services.store.recent(HandedRun, status="away")
            if each.workspace == root
            or (each.session_id and PurePath(each.workspace).is_relative_to(root))
        ]
        return sorted(found, key=lambda handed: handed.session_id is not None)

    async def run_on_cluster(self, root: str) -> HandedRun | None:
        """Return the loop's run that is on a cluster, or has ended there and is not pulled."""
        return next((each for each in await self.cluster_runs(root) if not each.session_id), None)

    async def require_not_on_cluster(self, root: str) -> None:
        """Raise RunAway if the repo's loop is on a cluster, or is not pulled from there yet."""
        if handed := await self.run_on_cluster(root):
            raise RunAway(handed.project, handed.cluster, self._services.trees.branch_of(root))

    def view_of(self, handed: HandedRun) -> RunView:
        """Return a run on a cluster as its mirror has it."""
        log = self._services.runs.store.open(handed.id)
        return log.view if log else RunView()

    async def branch_at(self, root: str) -> Branch | None:
        """Return the branch whose folder this is, or None for a folder of the user's."""
        trees = self._services.trees
        repository = await trees.repository(root) if trees.is_branch_folder(root) else None
        return repository.as_branch if repository else None

    def files(self, repo: Folder) -> LoopFiles:
        return self._folders.of(self.resolve(repo))

    def existing_files(self, root: str) -> LoopFiles:
        if not (files := self.files(root)).repo_exists:
            raise BadInput(f"{root} does not exist. Check the path.")
        return files

    async def task_store(self, root: str) -> TaskStore:
        """Return the store of the scope that the repo's `backlog.json` shows."""
        return await TaskStore.for_loop(self._services.store, root, self._folders.repo_id(root))

    async def status(self, repo: Folder) -> Status:
        root = await self.locate(repo)
        files, store = self.existing_files(root), await self.task_store(root)
        records, runs = await store.confirmed_backlog(), self._services.runs
        issue = await store.latest_issue()
        if handed := await self.run_on_cluster(root):
            view = self.view_of(handed)
            status = status_while_away(root, self._tasks(root, records, view), view)
        else:
            holder, log = runs.store.holder(root), runs.store.latest(root)
            status = read_status(root, files, records, issue, holder, log)
        if issue:
            status = attrs.evolve(status, pull_request=issue.pull_request)
        if branch := await self.branch_at(root):
            status = attrs.evolve(status, branch=branch.name, project=branch.project)
        if handed and view.result:
            return attrs.evolve(status, attention=view.result.attention)
        tasks = self._tasks(root, records, view if handed else None)
        return await with_attention(status, self._services, files, store.scope, records, tasks)

    async def backlog(self, repo: Folder) -> Backlog:
        """Return the latest run's Tasks, held to what was confirmed."""
        root = await self.locate(repo)
        records = await (await self.task_store(root)).confirmed_backlog()
        handed = await self.run_on_cluster(root)
        return self._tasks(root, records, self.view_of(handed) if handed else None)

    def _tasks(self, root: str, records: ConfirmedBacklog, away: RunView | None) -> Backlog:
        # A run that has started on a cluster keeps its own `backlog.json`, until it is pulled.
        started = away is not None and away.started is not None and records.recorded
        return records.effective_tasks(started or as_written(self.existing_files(root)))

    async def all_work(self, root: str) -> tuple[Backlog, list[Delivery]]:
        """Return the Tasks and Deliveries of the loop and of Symphony in a repo."""
        return await (await self.task_store(root)).with_other_scopes(await self.backlog(root))

    async def set_undone(self, root: str, delivery_id: str, undone: bool) -> None:
        """Record an undo or a redo between runs, in the store and in `backlog.json`."""
        store = await self.task_store(root)
        task = await store.set_undone(delivery_id, undone, self._services.clock.now())
        if task.scope == store.scope:
            self.files(root).mark(task)

    async def _recover_interrupted(self, root: str) -> None:
        """Put swapped files back and finish an undo or a redo.

        Raise TreeError, once and with all of it done, if edits made since the kill were in the way.
        """
        services = self._services
        try:
            repository = await services.trees.repository(root)
        except TreeError:
            return  # Nothing was swapped there, and a command that needs git will say why.
        if repository is None or services.runs.store.holder(root):
            return
        await repository.recover()
        if rescues := repository.pop_rescued_edits():
            raise TreeError(
                "A run was killed while it had swapped some files, and they are back now. What was "
                f"written to them since is in a checkpoint: {'; '.join(map(str, rescues))}. "
                "Take what you need from there, then run the command again."
            )
        if await repository.pending_reversal() is not None:
            with contextlib.suppress(RunInProgress), services.runs.store.lock(root):
                await finish_reversal(repository, services.store, partial(self.set_undone, root))
