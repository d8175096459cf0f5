"""Where a Task is worked on: what any such folder offers, and the user's own folder."""

from datetime import datetime
from typing import Protocol

import attrs

from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Delivery, Task
from linx.domain.delivery.tree import Snapshot, TaskFiles
from linx.domain.delivery.weakening import Suspect, hidden_settings, suspect_changes
from linx.domain.masking import Secrets
from linx.ports.tree import Checkout, WorkingTree
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.workspace import Workspace, checkpoint_name


class TaskFolder(Protocol):
    """The folder in which one Task's agents and checks run."""

    @property
    def tree(self) -> WorkingTree: ...

    @property
    def checkout(self) -> Checkout | None:
        """The same folder if it is under git, so that its files can be swapped."""

    async def enter(self, delivery: Delivery) -> Delivery:
        """Return the Delivery with its `base`, and as `result` the files here.

        Any work that was interrupted is in those files.
        """

    async def after_work(self, before: TaskFiles) -> TaskFiles:
        """Return the Task's work once an agent has had the folder, less what is not the Task's."""

    async def prepare(
        self, task: Task, files: Snapshot, *, afresh: bool = False
    ) -> CheckRun | None:
        """Make the folder fit to check these files, and return the set-up's run if it failed.

        With `afresh`, a worktree is set up again even if no manifest has changed.
        """

    async def after_checks(self, before: TaskFiles, *, ran: bool = True) -> TaskFiles:
        """Return the Task's work once checks `ran`, less what they or other programs left."""

    async def after_review(self, reviewed: TaskFiles, *, void: bool) -> TaskFiles:
        """Return the Task's work after a review. It is `void` if files changed meanwhile."""

    async def interrupted(self, delivery: Delivery) -> Delivery:
        """Return a Delivery that is cut off, with its work checkpointed and as its `result`."""

    async def ignored_check_settings(self, since: datetime) -> tuple[Suspect, ...]:
        """Return check settings, such as a conftest.py, that were written to ignored paths.

        Only work in the user's folder can leave them behind, and there they outlast a failed Task
        too. A worktree's ignored files are dropped.
        """

    async def shelve(self, delivery: Delivery) -> Delivery:
        """Put the work out of the way of other Tasks, in the Delivery's `shelf`."""


class InPlace:
    """The user's own folder. Whatever could be the user's own edit is left in it."""

    def __init__(self, workspace: Workspace, backlog: RunBacklog, secrets: Secrets) -> None:
        self.tree, self.checkout = workspace.tree, workspace.repository
        self._workspace, self._backlog, self._secrets = workspace, backlog, secrets
        self._back_to: Snapshot = ""

    async def enter(self, delivery: Delivery) -> Delivery:
        now = self._back_to = await self.tree.snapshot()
        base, left = delivery.base, delivery.result
        if base is None or delivery.folder != self.tree.path:
            return await self._start_here(delivery, now)
        # Edits made since the work was last seen are not the Task's. If that is unknown, as after
        # a crash, they are reviewed as the Task's and never shelved as such.
        repository = self._workspace.repository
        if left and repository and (edited := await self._workspace.rebased(left, now, base)):
            base = self._back_to = edited
        return attrs.evolve(delivery, base=base, result=now)

    async def after_work(self, before: TaskFiles) -> TaskFiles:
        now = await self.tree.snapshot()
        return await self._leaving_out(self._workspace.volatile.paths, before.base, now)

    async def prepare(
        self, task: Task, files: Snapshot, *, afresh: bool = False
    ) -> CheckRun | None:
        return None

    async def after_checks(self, before: TaskFiles, *, ran: bool = True) -> TaskFiles:
        if not ran or (now := await self.tree.snapshot()) == before.now:
            return before
        work = await self.tree.changed_paths(before.base, before.now)
        others = await self._workspace.volatile.note_checks(self.tree, before.now, now, work)
        return await self._leaving_out(others, before.base, now)

    async def after_review(self, reviewed: TaskFiles, *, void: bool) -> TaskFiles:
        if void:
            return await self.after_work(reviewed)
        return await self._leaving_out(self._workspace.volatile.paths, reviewed.base, reviewed.now)

    async def interrupted(self, delivery: Delivery) -> Delivery:
        files = await self.tree.snapshot()
        await self._workspace.checkpoint(delivery, "interrupted", files)
        return attrs.evolve(delivery, result=files)

    async def ignored_check_settings(self, since: datetime) -> tuple[Suspect, ...]:
        repository = self._workspace.repository
        return hidden_settings(await repository.ignored_since(since)) if repository else ()

    async def shelve(self, delivery: Delivery) -> Delivery:
        repository, shelf = self._workspace.repository, None
        if repository:
            if volatile := self._workspace.volatile.paths:
                now = await self.tree.snapshot()
                self._back_to = await repository.overlay(self._back_to, now, volatile)
            shelf = await repository.shelve(checkpoint_name(delivery, "shelf"), self._back_to)
        left = self._back_to if repository else await self.tree.snapshot()
        grave = await self._grave_changes(delivery, left)
        unshelved = {suspect.path: suspect for suspect in (*delivery.unshelved, *grave)}
        return attrs.evolve(delivery, shelf=shelf, unshelved=tuple(unshelved.values()))

    async def _leaving_out(self, paths: set[str], base: Snapshot, now: Snapshot) -> TaskFiles:
        """Return the work without these paths, which stay in the folder and so join the base."""
        if paths and self.checkout:
            base = await self.checkout.overlay(base, now, paths)
        return TaskFiles(base, now)

    async def _start_here(self, delivery: Delivery, now: Snapshot) -> Delivery:
        """Start from the present files, and bring along work that was interrupted in a worktree."""
        workspace = self._workspace
        work = await workspace.interrupted_work(delivery, now)
        delivery = attrs.evolve(delivery, folder=self.tree.path, base=now, result=None)
        if work is not None:
            assert workspace.repository is not None
            # Unproven work enters the folder only once it is on record whose it is.
            await workspace.checkpoint(delivery, "base", now)
            await self._backlog.save(delivery)
            await workspace.repository.land(now, work)
        return with_work(delivery, work)

    async def _grave_changes(self, delivery: Delivery, files: Snapshot) -> list[Suspect]:
        """Return what these files have weakened since the Delivery began, masked for the store."""
        changes = await self.tree.changes(delivery.base or files, files)
        masked = self._secrets.mask_all(tuple(changes))
        suspects = suspect_changes(masked, delivery.checks, delivery.first_failures)
        return [suspect for suspect in suspects if suspect.grave]


def with_work(delivery: Delivery, work: Snapshot | None) -> Delivery:
    """Return the Delivery with `work` as its files. An attempt whose files are lost is dropped."""
    unjudged = delivery.unjudged if work else None
    return attrs.evolve(delivery, result=work or delivery.base, unjudged=unjudged)
