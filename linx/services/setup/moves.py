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
from collections.abc import Mapping, Sequence

import attrs

from linx.domain.cluster import HandedRun
from linx.domain.delivery.issue import Delivery, Issue, Task, is_loop_scope
from linx.domain.delivery.tree import Snapshot
from linx.domain.errors import BadInput
from linx.ports.loop_files import LoopFolders
from linx.ports.pod import LocalStore
from linx.ports.tree import Repository, Trees

# A Delivery's checkpoint is `refs/linx/TASK--START_OF_ITS_ID--NAME`.
_DELIVERY_IN_REF = re.compile(r"--([0-9a-f]{8})(?=--)")


async def follow_move(repo: str, folders: LoopFolders, store: LocalStore, trees: Trees) -> None:
    """Bring a moved repo's records to its present, resolved path. Call it before reading them.

    It changes nothing for any other folder, and costs one query once the folder has records.
    """

    async def repository_at(folder: str) -> Repository | None:
        return await trees.repository(folder) if folders.is_folder(folder) else None

    for kind in (Issue, Delivery):
        if await store.recent(kind, workspace=repo, limit=1):
            return
    if (repository := await repository_at(repo)) is None:
        return
    checkpoints = await repository.checkpoints()
    for old, ref in (await _earlier_places(store, checkpoints)).items():
        if trees.is_branch_folder(old):
            continue
        original = await repository_at(old)
        if original and ref in await original.checkpoints():
            continue
        deliveries = await store.recent(Delivery, workspace=old)
        # `status.json` is not committed, so only the checkout that ran has one that names `old`.
        ran_here = folders.of(repo).last_ran_in(old)
        if await _has_the_work(repository, checkpoints, deliveries, ran_here):
            await _require_no_run_away(store, old)
            await _move_records(folders, store, old, repo, deliveries)
            return


async def _require_no_run_away(store: LocalStore, old: str) -> None:
    """Raise if the loop's run is on a cluster, which goes on writing records for the old path."""
    for handed in await store.recent(HandedRun, status="away"):
        if handed.workspace == old and not handed.session_id:
            raise BadInput(
                f"This folder was {old}, whose run is on the cluster {handed.cluster}. "
                "Move it back there until `linx loop pull` has brought the run home."
            )


async def _earlier_places(store: LocalStore, checkpoints: Mapping[str, Snapshot]) -> dict[str, str]:
    """Return each workspace whose Deliveries made these checkpoints, with one of its refs."""
    refs = {start: ref for ref in checkpoints for start in _DELIVERY_IN_REF.findall(ref)}
    return {
        delivery.workspace: ref
        for start, ref in refs.items()
        for delivery in await store.starting_with(Delivery, start, limit=1)
    }


async def _has_the_work(
    repository: Repository,
    checkpoints: Mapping[str, Snapshot],
    deliveries: Sequence[Delivery],
    ran_here: bool,
) -> bool:
    """Return whether this is the checkout that the Deliveries were made in.

    All worktrees and subfolders of a git repository see the same refs, so those cannot tell.
    """
    accepted = [each for each in deliveries if each.accepted]
    for last in sorted(accepted, key=lambda each: each.ended, reverse=True):
        if not (last.base and last.result and last.result in checkpoints.values()):
            return False
        if written := set(await repository.changed_paths(last.base, last.result)):
            present = await repository.snapshot()
            if ran_here:
                # The user may have edited the work since. It only must not be absent.
                return not written.isdisjoint(await repository.changed_paths(last.base, present))
            return written.isdisjoint(await repository.changed_paths(last.result, present))
    return ran_here


async def _move_records(
    folders: LoopFolders, store: LocalStore, old: str, new: str, deliveries: Sequence[Delivery]
) -> None:
    id = folders.repo_id(old)
    issues, tasks = (
        await store.recent(Issue, workspace=old),
        await store.recent(Task, workspace=old),
    )
    # The id first: after a crash the records are still at `old`, and all this is done again.
    if any(is_loop_scope(delivery.scope, id) for delivery in deliveries):
        folders.assign_id(new, id)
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
    folders.assign_id(old, None)
    folders.of(new).record_move()
