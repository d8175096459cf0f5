"""Passing over an unfinished run: its half-done work leaves the folder, and it can go on later."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import PurePath

import attrs

from linx.domain.delivery.events import WorkerEvent
from linx.domain.delivery.issue import SET_ASIDE, Delivery, DeliveryState, Issue, TaskStatus
from linx.domain.delivery.steering import holds_folder
from linx.domain.delivery.tree import TreeError, original_doc_paths, short_list
from linx.domain.events import Event, ToolUpdate, TurnEnded
from linx.domain.loop.plan import SetAsideRun
from linx.ports.folders import Folders
from linx.ports.loop_files import LoopFiles
from linx.ports.tree import Repository
from linx.services.delivery.driver import RunServices
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.workspace import checkpoint_name


@attrs.frozen
class ActivityLog:
    """Logs a line for each step of an Issue's workers, and compares files' times with that log's.

    After a kill, that tells what a worker wrote from what came later. Both times come from the file
    system, so no clock has to agree with it.
    """

    _repo: str
    _files: LoopFiles
    _user_files: Folders

    def recorder(self, issue_id: str | None) -> Callable[[Event], None]:
        """Return a subscriber that keeps the log of this Issue, or with None, of manual runs."""

        def record(event: Event) -> None:
            if isinstance(event, WorkerEvent) and isinstance(event.event, ToolUpdate | TurnEnded):
                line = f"{event.at:%Y-%m-%dT%H:%M:%SZ} {event.phase} {event.task_id or ''}\n"
                self._files.log("", {_log_name(issue_id): line})

        return record

    def split_by_write_time(
        self, issue_id: str | None, paths: Iterable[str]
    ) -> tuple[set[str], set[str]]:
        """Return the files that were last written while the Issue's workers ran, and the rest.

        The rest are later ones, deleted ones, and all of them if the log is lost.
        """
        names, last = set(paths), self._last_seen(issue_id)
        times = ((name, self._user_files.modified(PurePath(self._repo, name))) for name in names)
        during = {name for name, time in times if last and time and time <= last}
        return during, names - during

    def written_after(self, issue_id: str, paths: Iterable[str]) -> bool:
        """Return whether a file is known to have been written after the Issue's workers ran."""
        return self._last_seen(issue_id) is not None and bool(
            self.split_by_write_time(issue_id, paths)[1]
        )

    def _last_seen(self, issue_id: str | None) -> int | None:
        return self._user_files.modified(PurePath(self._files.folder, "runs", _log_name(issue_id)))


async def runs_to_set_aside(store: TaskStore) -> tuple[SetAsideRun, ...]:
    """Return the unfinished runs that a run in this store's scope is the first to pass over."""
    runs = []
    for issue in await _passed_over(store):
        records = await store.in_scope(issue.scope).confirmed_backlog()
        left = (task.id for task in records.confirmed if task.status is not TaskStatus.DONE)
        runs.append(
            SetAsideRun(
                issue_id=issue.id,
                docs=original_doc_paths(issue.docs),
                branch=issue.branch,
                unfinished=tuple(left),
                half_done=tuple(id for id, each in records.deliveries.items() if _in_folder(each)),
            )
        )
    return tuple(runs)


@attrs.frozen(kw_only=True)
class RunShelver:
    """Clears the way for a run in the scope of `store`. The caller holds the repo's lock.

    `docs` are the files that the new run was planned from, which are never shelved.
    """

    _services: RunServices
    _store: TaskStore
    _activity: ActivityLog
    _docs: Collection[str]

    async def shelve_other_runs(self) -> list[str]:
        """Set the other scopes' unfinished runs aside, and return a line on each."""
        store, now = self._store, self._services.clock.now()
        runs = {run.issue_id: run for run in await runs_to_set_aside(store)}
        issues, interrupted = await _passed_over(store), await self._interrupted_deliveries()
        lines = []
        for issue in issues:
            said = [_describe(runs[issue.id])]
            said += await self.shelve([each for each in interrupted if each.scope == issue.scope])
            lines.append(". ".join(said))
            # Its gate is measured anew when it goes on, as other work will have landed by then.
            labels = (*issue.labels, SET_ASIDE)
            await store.put(attrs.evolve(issue, labels=labels, gate_at_start=(), modified=now))
        scopes = {issue.scope for issue in issues}
        return lines + await self.shelve([each for each in interrupted if each.scope not in scopes])

    async def _interrupted_deliveries(self) -> list[Delivery]:
        """Return the other scopes' Deliveries that may have left work in the user's folder."""
        issues = await self._store.across_scopes(Issue)
        handled = {each.scope for each in issues if each.unfinished and SET_ASIDE in each.labels}
        return [
            delivery
            for delivery in await self._store.open_deliveries()
            if _in_folder(delivery) and delivery.scope not in {self._store.scope, *handled}
        ]

    async def shelve(self, deliveries: Sequence[Delivery]) -> list[str]:
        """Take the work of these Deliveries out of the folder, and say where each one's is."""
        if not deliveries:
            return []
        repository = await self._services.trees.repository(self._store.workspace)
        if repository is None:
            ids = short_list(tuple(delivery.task_id for delivery in deliveries))
            return [f"Without git, the half-done work of {ids} stays in your folder"]
        await self._services.end_orphans()
        await repository.recover()
        return [line for each in deliveries for line in await self._take_out(each, repository)]

    async def _take_out(self, delivery: Delivery, repository: Repository) -> list[str]:
        """Shelve one Delivery's work, and keep it open so that its run brings the work back."""
        assert delivery.base is not None
        base, now, lines = delivery.base, await repository.snapshot(), []
        try:
            changed = set(await repository.changed_paths(base, now))
        except TreeError:
            # Its checkpoints are another clone's, and so its work is not here.
            return []
        removable = changed - set(self._docs)
        if commit := (await repository.head()).commit:
            # What a person has committed is theirs.
            removable &= set(await repository.changed_paths(commit, now))
        if (work := delivery.result) is None:
            # After a kill, only their times tell the worker's files from the user's.
            own, doubtful = self._activity.split_by_write_time(delivery.issue_id, removable)
            work = await repository.overlay(base, now, own)
        else:
            doubtful = set()
        undone = await repository.merge(base=work, result=base, onto=now)
        doubtful |= removable & set(undone.conflicts)
        own = (removable - doubtful) & set(await repository.changed_paths(base, work))
        if work != base:
            shelf = await repository.keep(checkpoint_name(delivery, "set-aside"), work)
            lines.append(f"The half-done work of {delivery.task_id} is shelved in {shelf}")
        if doubtful:
            lines.append(
                f"These may hold work of {delivery.task_id} or yours, and stay in your folder: "
                f"{short_list(tuple(sorted(doubtful)), 20)}"
            )
        # The record first, so that no crash leaves work on no shelf. It is then like work that was
        # interrupted in a worktree, which comes back into the folder when its Task starts.
        if delivery.state is DeliveryState.WORKING:
            moment = self._services.clock.now()
            await self._store.put(attrs.evolve(delivery, folder="", result=work, modified=moment))
        await repository.land(now, await repository.overlay(now, undone.snapshot, own))
        return lines


async def _passed_over(store: TaskStore) -> list[Issue]:
    latest = {issue.scope: issue for issue in await store.across_scopes(Issue)}
    return [
        issue
        for issue in latest.values()
        if issue.unfinished and issue.scope != store.scope and SET_ASIDE not in issue.labels
    ]


def _in_folder(delivery: Delivery) -> bool:
    return holds_folder(delivery) or delivery.state is DeliveryState.LANDING


def _describe(run: SetAsideRun) -> str:
    place = ", ".join(run.docs) + (f" on {run.branch}" if run.branch else "")
    left = f", with {short_list(run.unfinished)} not done" if run.unfinished else ""
    return f"{place}{left}"


def _log_name(issue_id: str | None) -> str:
    return f"activity-{issue_id[:8] if issue_id else 'manual'}.log"
