"""The user's folder during a run: its checkpoints, and accepted work arriving in it."""

import asyncio

import attrs

from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.issue import Delivery, DeliveryState
from linx.domain.delivery.tree import Snapshot, TreeError
from linx.domain.delivery.weakening import Suspect, suspect_changes
from linx.ports.tree import Repository, WorkingTree
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.ledger import Ledger


@attrs.frozen(kw_only=True)
class LandedChange:
    """A change to the user's folder: a Task with its checks, or files that someone else edited."""

    task_id: str | None = None
    checks: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()


class Workspace:
    """Without git there is no `repository`, and nothing is kept."""

    def __init__(
        self, crew: AgentRunner, ledger: Ledger, tree: WorkingTree, repository: Repository | None
    ) -> None:
        self.tree, self.repository = tree, repository
        self.arrivals: list[LandedChange] = []
        self.merging = asyncio.Lock()
        self._crew, self._ledger = crew, ledger
        # Nobody starts from a change that is half landed.
        self._writing = asyncio.Lock()
        self._expected: Snapshot | None = None
        self._kept: dict[Snapshot, str] = {}

    async def look(self) -> Snapshot:
        """The present files. What differs from the last look, landings aside, is an edit."""
        async with self._writing:
            now = await self.tree.snapshot()
            if self._expected not in (None, now):
                edited = await self.tree.changed_paths(self._expected or now, now)
                self.arrivals.append(LandedChange(edited=tuple(edited)))
            self._expected = now
            return now

    async def keep(self, delivery: Delivery, name: str, snapshot: Snapshot) -> str | None:
        """The ref of a checkpoint with these files. One that this run has made will do."""
        if self.repository and snapshot not in self._kept:
            # No name is used for two states, so a ref that is on record keeps its meaning.
            name = checkpoint_name(delivery, f"{name}-{snapshot[:6]}")
            self._kept[snapshot] = await self.repository.keep(name, snapshot)
        return self._kept.get(snapshot)

    async def protect(self) -> Snapshot:
        """Checkpoint the present files, before commands run there outside of any Task."""
        now = await self.tree.snapshot()
        if self.repository and now not in self._kept:
            await self.repository.keep("before-checks", now)
        return now

    async def carried(self, base: Snapshot, result: Snapshot, onto: Snapshot) -> Snapshot | None:
        """`onto` with the change from `base` to `result`, unless the two conflict."""
        assert self.repository is not None
        merge = await self.repository.merge(base=base, result=result, onto=onto)
        return None if merge.conflicts else merge.snapshot

    async def knows(self, delivery: Delivery) -> bool:
        """Whether an earlier run's snapshots can still be read, unlike those of another clone."""
        try:
            if delivery.base is not None:
                await self.tree.changed_paths(delivery.base, await self.tree.snapshot())
        except TreeError:
            return False
        return True

    async def grave_changes(self, delivery: Delivery, files: Snapshot) -> list[Suspect]:
        """What these files have weakened since the Delivery began, fit to be stored."""
        changes = await self.tree.changes(delivery.base or files, files)
        masked = self._crew.parts.secrets.mask_all(tuple(changes))
        suspects = suspect_changes(masked, delivery.checks, delivery.first_failures)
        return [suspect for suspect in suspects if suspect.grave]

    async def resumed(self, delivery: Delivery, onto: Snapshot) -> Snapshot | None:
        """`onto` with the work that was interrupted in a worktree, if there is any and it fits."""
        if not (self.repository and delivery.base and delivery.result):
            return None
        return await self.carried(delivery.base, delivery.result, onto)

    async def move_in(self, delivery: Delivery, now: Snapshot, work: Snapshot) -> None:
        """Put unproven work in the folder, once it is on record whose it is."""
        assert self.repository is not None
        await self.keep(delivery, "base", now)
        await self._ledger.save(delivery)
        await self.repository.land(now, work)

    async def accept(self, delivery: Delivery) -> Delivery:
        """Bring proven work into the folder, or raise EditedMeanwhile. It can be done twice."""
        repository, base, result = self.repository, delivery.base, delivery.result
        assert base is not None and result is not None
        elsewhere, commit = delivery.folder != delivery.workspace, None
        await self.keep(delivery, "result", result)
        if repository and (elsewhere or self._crew.job.options.commit):
            # Saved first: after a crash the next run then finishes this, and not the Task.
            await self._ledger.save(attrs.evolve(delivery, state=DeliveryState.LANDING))
        if repository and elsewhere:
            async with self._writing:
                await repository.land(base, result)
                self._expected = self._expected and await self.carried(base, result, self._expected)
                self.arrivals.append(LandedChange(task_id=delivery.task_id, checks=delivery.checks))
        if repository and self._crew.job.options.commit:
            try:
                commit = await repository.commit(base, result, delivery.title)
            except TreeError as error:
                self._crew.controls.notice(NoticeKind.COMMIT_FAILED, str(error), delivery.task_id)
        return attrs.evolve(delivery, state=DeliveryState.ACCEPTED, commit=commit, unshelved=())


def checkpoint_name(delivery: Delivery, name: str) -> str:
    return f"{delivery.task_id.replace('/', '-')}/{delivery.id[:8]}/{name}"
