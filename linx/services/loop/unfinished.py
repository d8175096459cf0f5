"""Finishing what a kill cut short in the user's folder, before any command reads that folder."""

import contextlib

from linx.domain.delivery.tree import TreeError
from linx.ports.loop_files import LoopFiles, RunInProgress
from linx.services.delivery.driver import RunServices
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.undo import finish_reversal


async def finish_cut_short(services: RunServices, root: str, files: LoopFiles) -> None:
    """Put swapped files back and finish an undo or a redo.

    Raise TreeError, once and with all of it done, if edits made since the kill were in the way.
    """
    try:
        repository = await services.trees.repository(root)
    except TreeError:
        return  # Nothing was swapped there, and a command that needs git will say why.
    if repository is None or services.runs.store.holder(root):
        return
    await repository.recover()
    if rescues := repository.take_rescues():
        raise TreeError(
            "A run was killed while it had swapped some files, and they are back now. What was "
            f"written to them since is in a checkpoint: {'; '.join(map(str, rescues))}. "
            "Take what you need from there, then run the command again."
        )
    if await repository.pending_reversal() is None:
        return
    store = await TaskStore.for_loop(services.store, root, files.repo_id)

    async def set_undone(delivery_id: str, undone: bool) -> None:
        task = await store.set_undone(delivery_id, undone, services.clock.now())
        if task.scope == store.scope:
            files.mark(task)

    with contextlib.suppress(RunInProgress), services.runs.store.lock(root):
        await finish_reversal(repository, services.store, set_undone)
