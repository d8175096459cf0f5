"""Where a Task is worked on: what any such folder offers, and the user's own folder."""

from datetime import datetime
from typing import Protocol

import attrs

from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.evidence import CheckRun, Fault
from linx.domain.delivery.issue import Delivery, Task
from linx.domain.delivery.tree import Head, RescuedEdits, Snapshot, TaskFiles, short_list
from linx.domain.delivery.weakening import (
    Suspect,
    hidden_settings,
    ignored_file_suspects,
    suspect_changes,
)
from linx.domain.masking import Secrets
from linx.ports.tree import Checkout, Repository, WorkingTree
from linx.services.delivery import branch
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

    async def after_review(self, reviewed: TaskFiles, *, files_changed: bool) -> TaskFiles:
        """Return the Task's work after a review. `files_changed` says that some did meanwhile."""

    async def interrupted(self, delivery: Delivery) -> Delivery:
        """Return a Delivery that is cut off, with its work checkpointed and as its `result`."""

    async def ignored_check_settings(self, since: datetime) -> tuple[Suspect, ...]:
        """Return check settings, such as a conftest.py, that were written to ignored paths.

        Only work in the user's folder can leave them behind, and there they outlast a failed Task
        too. A worktree's ignored files are dropped.
        """

    async def shelve(self, delivery: Delivery) -> Delivery:
        """Put the work out of the way of other Tasks, in the Delivery's `shelf`."""


class InPlaceFolder:
    """The user's own folder. Whatever could be the user's own edit is left in it."""

    def __init__(self, workspace: Workspace, backlog: RunBacklog, secrets: Secrets) -> None:
        self.tree, self.checkout = workspace.tree, workspace.repository
        self._workspace, self._backlog, self._secrets = workspace, backlog, secrets
        self._back_to: Snapshot = ""
        self._delivery: Delivery | None = None
        # The commit up to which the branch's moves are accounted for, and the last that was not
        # an agent's own. The user's uncommitted edits are those that the latter lacks.
        self._commit = self._users_commit = ""

    async def enter(self, delivery: Delivery) -> Delivery:
        self._delivery = delivery
        self._commit = self._users_commit = (await self._workspace.branch.require()).commit
        self._workspace.branch.take_commands(delivery.task_id)
        now = self._back_to = await self.tree.snapshot()
        base, left = delivery.base, delivery.result
        if base is None or delivery.folder != self.tree.path:
            return await self._start_here(delivery, now)
        # Edits made since the work was last seen are not the Task's. If that is unknown, as after
        # a crash, they are reviewed as the Task's and never shelved as such, apart from commits.
        repository = self._workspace.repository
        if left and repository and (edited := await self._workspace.rebased(left, now, base)):
            base = self._back_to = edited
        elif repository:
            then = branch.commit_at(await repository.head_moves(), delivery.modified)
            steps = [(then, self._commit)] if then else []
            base = await branch.with_commits(repository, TaskFiles(base, now), steps)
        return attrs.evolve(delivery, base=base, result=now)

    async def after_work(self, before: TaskFiles) -> TaskFiles:
        head = await self._workspace.branch.require()
        files = await self._work_now(before.base, head, after_agent=True)
        return await self._leaving_out(self._workspace.volatile.paths, files.base, files.now)

    async def prepare(
        self, task: Task, files: Snapshot, *, afresh: bool = False
    ) -> CheckRun | None:
        return None

    async def after_checks(self, before: TaskFiles, *, ran: bool = True) -> TaskFiles:
        if not ran:
            return before
        files = await self._work_now(before.base, await self._workspace.branch.require())
        if files.now == (seen := before.now):
            return files
        if files.base != before.base and self.checkout:
            # What came with a commit was not written by the checks.
            pulled = await self.tree.changed_paths(before.base, files.base)
            seen = await self.checkout.overlay(seen, files.now, pulled)
        work = await self.tree.changed_paths(before.base, before.now)
        others = await self._workspace.volatile.note_checks(self.tree, seen, files.now, work)
        return await self._leaving_out(others, files.base, files.now)

    async def after_review(self, reviewed: TaskFiles, *, files_changed: bool) -> TaskFiles:
        if files_changed:
            return await self.after_work(reviewed)
        return await self._leaving_out(self._workspace.volatile.paths, reviewed.base, reviewed.now)

    async def interrupted(self, delivery: Delivery) -> Delivery:
        workspace, head = self._workspace, await self._workspace.branch.head()
        assert delivery.base is not None
        if workspace.repository and workspace.branch.is_elsewhere(head):
            return await self._shelve_after_branch_switch(
                workspace.repository, delivery, delivery.base, head
            )
        files = await self._work_now(delivery.base, head, after_agent=True)
        await workspace.checkpoint(delivery, "base", files.base)
        await workspace.checkpoint(delivery, "interrupted", files.now)
        return attrs.evolve(delivery, base=files.base, result=files.now)

    async def ignored_check_settings(self, since: datetime) -> tuple[Suspect, ...]:
        repository = self._workspace.repository
        return hidden_settings(await repository.ignored_since(since)) if repository else ()

    async def shelve(self, delivery: Delivery) -> Delivery:
        repository, shelf = self._workspace.repository, None
        if repository:
            if (head := await self._workspace.branch.require()).commit != self._commit:
                files = await self._work_now(delivery.base or self._back_to, head)
                delivery = attrs.evolve(delivery, base=files.base)
                await self._workspace.checkpoint(delivery, "base", files.base)
            if volatile := self._workspace.volatile.paths:
                now = await self.tree.snapshot()
                self._back_to = await repository.overlay(self._back_to, now, volatile)
            shelf = await repository.shelve(checkpoint_name(delivery, "shelf"), self._back_to)
        left = self._back_to if repository else await self.tree.snapshot()
        grave = await self._grave_changes(delivery, left)
        grave += await self._leftover_ignored_files(delivery)
        unshelved = {suspect.path: suspect for suspect in (*delivery.unshelved, *grave)}
        return attrs.evolve(delivery, shelf=shelf, unshelved=tuple(unshelved.values()))

    async def _work_now(
        self, base: Snapshot, head: Head, *, after_agent: bool = False
    ) -> TaskFiles:
        """Return the present files, and a base that has the commits which the user made meanwhile.

        `head` is read before the files are, so the base never has a commit that they lack.
        """
        files, workspace = TaskFiles(base, await self.tree.snapshot()), self._workspace
        if not (repository := workspace.repository):
            return files
        assert self._delivery is not None
        commands = workspace.branch.take_commands(task_id := self._delivery.task_id)
        if head.commit != self._commit:
            log = await repository.head_moves()
            moves = branch.attribute_moves(log, self._commit, head.commit, commands)
            if moves.by_agent:
                workspace.notice(NoticeKind.BRANCH_MOVED, moves.by_agent, task_id)
            back = TaskFiles(self._back_to, files.now)
            self._back_to = await branch.with_commits(repository, back, moves.foreign)
            files = TaskFiles(
                await branch.with_commits(repository, files, moves.foreign), files.now
            )
            self._commit = head.commit
            self._users_commit = moves.foreign[-1][1] if moves.foreign else self._users_commit
        if not after_agent:
            return files
        checks = " ".join(self._delivery.checks)
        await workspace.volatile.note_logs_and_databases(files.base, files.now, checks)
        return await self._with_users_edits(repository, files, commands)

    async def _with_users_edits(
        self, repository: Repository, files: TaskFiles, commands: set[str]
    ) -> TaskFiles:
        """Bring back the uncommitted edits that an agent threw away, and name their checkpoint."""
        workspace, delivery = self._workspace, self._delivery
        assert delivery is not None
        removed = await branch.removed_edits(
            repository, files, self._users_commit, commands, workspace.delivered
        )
        if paths := tuple(path for path in removed.paths if path not in workspace.volatile.paths):
            ref = await workspace.checkpoint(delivery, "base", files.base)
            detail = str(RescuedEdits(paths, ref or ""))
            if back := tuple(path for path in paths if path in removed.put_back):
                detail += f". Back in your folder already: {short_list(back)}"
            workspace.notice(NoticeKind.EDITS_REMOVED, detail, delivery.task_id)
        if removed.files == files.now:
            return files
        await repository.land_around_edits(files.now, removed.files)
        return TaskFiles(files.base, await self.tree.snapshot())

    async def _shelve_after_branch_switch(
        self, repository: Repository, delivery: Delivery, base: Snapshot, head: Head
    ) -> Delivery:
        """Take the work out of a folder that is on another branch now, to go on with it later."""
        workspace, now, known = self._workspace, await self.tree.snapshot(), delivery.result
        back = await branch.without_work(
            repository, TaskFiles(base, now), self._commit, head.commit, known
        )
        back = await repository.overlay(back, now, workspace.volatile.paths)
        work = known or await workspace.rebased(back, now, base) or base
        await workspace.checkpoint(delivery, "interrupted", work)
        if back != now:
            ref = await workspace.checkpoint(delivery, "shelf", now)
            workspace.notice(NoticeKind.SHELVED, ref or "", delivery.task_id)
            await repository.land_around_edits(now, back)
        # In no folder, it is taken up like work that was interrupted in a worktree.
        return attrs.evolve(delivery, folder="", result=work)

    async def _leaving_out(self, paths: set[str], base: Snapshot, now: Snapshot) -> TaskFiles:
        """Return the work without these paths, which stay in the folder and so join the base."""
        if paths and self.checkout:
            base = await self.checkout.overlay(base, now, paths)
        return TaskFiles(base, now)

    async def _start_here(self, delivery: Delivery, now: Snapshot) -> Delivery:
        """Start from the present files, and bring along work that was interrupted in a worktree."""
        workspace = self._workspace
        work = await workspace.interrupted_work(delivery, now)
        if (
            delivery.ignored_before
            and self.checkout
            and delivery.folder not in ("", self.tree.path)
        ):
            delivery = attrs.evolve(delivery, ignored_before=await self.checkout.list_ignored())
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

    async def _leftover_ignored_files(self, delivery: Delivery) -> tuple[Suspect, ...]:
        """Return what failed work did to ignored files. No shelf holds those, so it stays."""
        if not (self.checkout and delivery.ignored_before):
            return ()
        changes = await self.checkout.ignored_changes(delivery.ignored_before)
        needed = changes.made if delivery.fault is Fault.WOULD_NOT_LAND else ()
        return self._secrets.mask_all(ignored_file_suspects(needed, changes.tampered))


def with_work(delivery: Delivery, work: Snapshot | None) -> Delivery:
    """Return the Delivery with `work` as its files. An attempt whose files are lost is dropped."""
    unjudged = delivery.unjudged if work else None
    return attrs.evolve(delivery, result=work or delivery.base, unjudged=unjudged)
