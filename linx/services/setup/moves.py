"""Recognising a repo that was moved, so that it keeps its id, its runs and its proof.

Records name their repo by id (`scope`) and say where it is (`workspace`). When linx is used in a
folder that has no records, it asks whether that folder is a known repo in a new place. It is, if:

1. Its git directory has checkpoints of Deliveries that the store knows. They are refs, named
   after random ids, so neither a clone nor any file in the repo brings them.
2. The old place has lost them. A copy beside its original is another repo.
3. It has the last accepted work, which an older copy or another git worktree lacks.

The records and the id then go to the new path. What a person allowed in the old place, such as
Grants and the confirmed engine, does not: they are asked again.
"""

import re
from collections.abc import Callable, Mapping, Sequence

import attrs

from linx.domain.delivery.issue import Delivery, Issue, Task
from linx.domain.delivery.scopes import is_loop_scope
from linx.domain.delivery.tree import Snapshot
from linx.ports.loop_files import LoopFolders
from linx.ports.pod import LocalStore
from linx.ports.tree import Repository, Trees

# A Delivery's checkpoint is `refs/linx/TASK--START_OF_ITS_ID--NAME`.
_DELIVERY_IN_REF = re.compile(r"--([0-9a-f]{8})(?=--)")


class RepoMoves:
    """Keeps a repo's records with it when it moves."""

    def __init__(
        self, folders: LoopFolders, store: Callable[[], LocalStore], trees: Callable[[], Trees]
    ) -> None:
        self._folders, self._store, self._trees = folders, store, trees

    async def follow(self, repo: str) -> None:
        """Bring a moved repo's records to its present, resolved path. Call it before reading them.

        It changes nothing for any other folder, and costs one query once the folder has records.
        """
        store = self._store()
        for kind in (Issue, Delivery):
            if await store.recent(kind, workspace=repo, limit=1):
                return
        if (repository := await self._repository(repo)) is None:
            return
        checkpoints = await repository.checkpoints()
        for old, ref in (await self._earlier_places(checkpoints)).items():
            original = await self._repository(old)
            if original and ref in await original.checkpoints():
                continue
            deliveries = await store.recent(Delivery, workspace=old)
            if await self._has_the_work(repo, repository, checkpoints, old, deliveries):
                await self._move_records(old, repo, deliveries)
                return

    async def _repository(self, folder: str) -> Repository | None:
        exists = self._folders.is_folder(folder)
        return await self._trees().repository(folder) if exists else None

    async def _earlier_places(self, checkpoints: Mapping[str, Snapshot]) -> dict[str, str]:
        """Return each workspace whose Deliveries made these checkpoints, with one of its refs."""
        refs = {start: ref for ref in checkpoints for start in _DELIVERY_IN_REF.findall(ref)}
        return {
            delivery.workspace: ref
            for start, ref in refs.items()
            for delivery in await self._store().starting_with(Delivery, start, limit=1)
        }

    async def _has_the_work(
        self,
        repo: str,
        repository: Repository,
        checkpoints: Mapping[str, Snapshot],
        old: str,
        deliveries: Sequence[Delivery],
    ) -> bool:
        """Return whether this is the checkout that the Deliveries were made in.

        All worktrees and subfolders of a git repository see the same refs, so those cannot tell.
        """
        # `status.json` is not committed, so only the checkout that ran has one that names `old`.
        ran_here = self._folders.of(repo).last_ran_in(old)
        accepted = [each for each in deliveries if each.accepted]
        for last in sorted(accepted, key=lambda each: each.finished or each.modified, reverse=True):
            if not (last.base and last.result and last.result in checkpoints.values()):
                return False
            if written := set(await repository.changed_paths(last.base, last.result)):
                present = await repository.snapshot()
                if ran_here:
                    # The user may have edited the work since. It only must not be absent.
                    return not written.isdisjoint(
                        await repository.changed_paths(last.base, present)
                    )
                return written.isdisjoint(await repository.changed_paths(last.result, present))
        return ran_here

    async def _move_records(self, old: str, new: str, deliveries: Sequence[Delivery]) -> None:
        store, id = self._store(), self._folders.repo_id(old)
        issues, tasks = (
            await store.recent(Issue, workspace=old),
            await store.recent(Task, workspace=old),
        )
        # The id first: after a crash the records are still at `old`, and all this is done again.
        if any(is_loop_scope(delivery.scope, id) for delivery in deliveries):
            self._folders.assign_id(new, id)
        # Oldest first, and with their times unchanged, since undo and redo go by their order.
        await store.put(
            *(attrs.evolve(issue, workspace=new) for issue in reversed(issues)),
            *(attrs.evolve(task, workspace=new) for task in reversed(tasks)),
            *(
                attrs.evolve(each, workspace=new, folder=new if each.folder == old else each.folder)
                for each in reversed(deliveries)
            ),
        )
        # Or the next repo at that path would store its Tasks over those of this one.
        self._folders.assign_id(old, None)
        self._folders.of(new).record_move()
