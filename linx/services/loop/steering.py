"""Steer, retry, skip and undo, from any process: passed to the repo's run, or kept for the next."""

import contextlib

import attrs

from linx._util.ids import new_id
from linx.domain.cluster import HandedRun
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.claims import reset_for_retry
from linx.domain.delivery.issue import Delivery, DeliveryState, Task, is_loop_scope
from linx.domain.delivery.result import NoRun
from linx.domain.delivery.states import Trigger, advance
from linx.domain.delivery.steering import (
    Instruction,
    Outlook,
    Receipt,
    RunOver,
    TaskAction,
    UnknownTask,
    holds_folder,
    never_started,
    receipt_for,
    require_possible,
    retried,
    skipped,
    work_to_shelve,
)
from linx.domain.delivery.tree import original_doc_paths
from linx.domain.errors import BadInput, LinxError
from linx.ports.detached import NotReached, SupportsInstructions
from linx.ports.folders import Folders
from linx.services.delivery.driver import RunServices
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.workspace import checkpoint_name
from linx.services.loop.detached import Detached
from linx.services.loop.repos import Folder, LoopRepos
from linx.services.loop.results import Results
from linx.services.loop.set_aside import ActivityLog, RunShelver


@attrs.frozen(kw_only=True)
class _FoundTask:
    """A Task under its own id, with the store of its scope and its latest Delivery."""

    task: Task
    delivery: Delivery | None
    store: TaskStore
    # Whether it is in the scope that `backlog.json` shows.
    current: bool


class LoopSteering:
    """Takes a person's Instructions for a repo's Tasks, the loop's and Symphony's."""

    def __init__(
        self,
        repos: LoopRepos,
        results: Results,
        detached: Detached,
        services: RunServices,
        user_files: Folders,
    ) -> None:
        self._repos, self._results, self._detached = repos, results, detached
        self._services, self._clock, self._user_files = services, services.clock, user_files

    async def tasks(self, repo: Folder) -> Backlog:
        """Return every Task that an Instruction can name."""
        root = (await self._repos.status(repo)).repo
        return (await self._repos.all_work(root))[0]

    async def steers_for(self, root: str, task: Task) -> tuple[str, ...]:
        """Return what the user has said for the workers of a Task in the backlog."""
        found = await self._find(root, task.id)
        notes = await found.store.notes(found.task, found.task.issue_id, self._clock.now())
        return notes.heard + notes.waiting

    async def instruct(self, repo: Folder, instruction: Instruction) -> Receipt:
        """Carry out the Instruction in the repo's run, or with none under way, on its records."""
        root = (await self._repos.status(repo)).repo
        instruction = instruction.masked(self._services.secrets)
        if handed := await self._cluster_run_with(root, instruction.task_id):
            return await self._repos.remote_runs().instruct(handed, instruction)
        with contextlib.suppress(NoRun, NotReached):
            async with self._detached.watch(root) as run:
                if not isinstance(run, SupportsInstructions):
                    raise BadInput("This run takes no instructions. Stop it, and try again.")
                with contextlib.suppress(RunOver):
                    return await run.instruct(instruction)
                # Only the repo's lock is waited for. How the run ended is its own caller's news.
                with contextlib.suppress(LinxError):
                    await run.result()
        if instruction.action is TaskAction.UNDO:
            return await self._undo(root, instruction)
        with self._services.runs.store.lock(root):
            return await self._between_runs(root, instruction)

    async def _cluster_run_with(self, root: str, task_id: str | None) -> HandedRun | None:
        """Return the run on a cluster that has a Task: a Session's, or else the loop's."""
        away = await self._repos.cluster_runs(root)
        own = (each for each in away if task_id in self._repos.view_of(each).tasks)
        return next(own, None) or await self._repos.run_on_cluster(root)

    async def _between_runs(self, root: str, instruction: Instruction) -> Receipt:
        name = instruction.task_id or ""
        found = await self._find(root, name)
        task, delivery, now = found.task, found.delivery, self._clock.now()
        require_possible(instruction, task, delivery)
        if delivery and delivery.state is DeliveryState.LANDING:
            raise BadInput(
                f"A crash left the proven work of {name} half landed. "
                "Run the loop to finish that first."
            )
        await self._keep_text(found, instruction.text)
        if instruction.action is not TaskAction.STEER:
            if instruction.action is TaskAction.RETRY:
                task, delivery = retried(task, delivery)
            else:
                task, delivery = skipped(task, delivery or never_started(task, new_id(), now))
            await found.store.put_decided(task, delivery, now)
            if found.current:
                self._repos.files(root).mark(task)
        details: list[str] = []
        if instruction.action is TaskAction.SKIP and delivery and delivery.open:
            details = await self._shelve(root, found.store, delivery)
        receipt = await self._receipt(root, instruction, name, found)
        return attrs.evolve(receipt, details=tuple(details))

    async def _shelve(self, root: str, store: TaskStore, delivery: Delivery) -> list[str]:
        """Cancel a Delivery that was interrupted, keep its work on a shelf, and say what was done.

        Without git the work cannot leave the folder, and the next run records what it weakened.
        """
        services, details = self._services, []
        if holds_folder(delivery):
            activity = ActivityLog(root, self._repos.files(root), self._user_files)
            aside = RunShelver(services=services, store=store, activity=activity, docs=())
            details = await aside.shelve([delivery])
            delivery = (await store.latest_deliveries())[delivery.task_id]
        if (repository := await services.trees.repository(root)) and not holds_folder(delivery):
            if work := work_to_shelve(delivery):
                shelf = await repository.keep(checkpoint_name(delivery, "set-aside"), work)
                delivery = attrs.evolve(delivery, shelf=shelf)
            ended = advance(delivery, Trigger.CANCEL)
            await store.put(attrs.evolve(ended, modified=self._clock.now()))
        return details

    async def _undo(self, root: str, instruction: Instruction) -> Receipt:
        if instruction.task_id is not None:
            await self._find(root, instruction.task_id)
        reversal = await self._results.undo(root, instruction.task_id)
        found = await self._find(root, reversal.task_id)
        await self._keep_text(found, instruction.text)
        receipt = await self._receipt(root, instruction, reversal.task_id, found)
        return attrs.evolve(receipt, reversal=reversal)

    async def _keep_text(self, found: _FoundTask, text: str) -> None:
        if text:
            store, now = found.store, self._clock.now()
            notes = await store.notes(found.task, found.task.issue_id, now)
            await store.put_notes(attrs.evolve(notes, waiting=(*notes.waiting, text)), now)

    async def _receipt(
        self, root: str, instruction: Instruction, name: str, found: _FoundTask
    ) -> Receipt:
        tasks, deliveries = await self._repos.all_work(root)
        latest = {each.task_id: each for each in deliveries}
        # As the next run will see them: it tries again what this one gave up on.
        tasks = Backlog(reset_for_retry(task, latest.get(task.id)) for task in tasks)
        start, store = Outlook.NEXT_RUN, found.store
        if not found.current:
            of_the_loop = is_loop_scope(store.scope, store.repo_id)
            start = Outlook.WITH_ITS_DOCS if of_the_loop else Outlook.ON_RESUME
        receipt = receipt_for(instruction, tasks[name], tasks, during_run=False, start=start)
        if receipt.next is Outlook.WITH_ITS_DOCS and (issue := await store.latest_issue()):
            return attrs.evolve(receipt, docs=original_doc_paths(issue.docs))
        if instruction.action is TaskAction.SKIP:
            return attrs.evolve(receipt, shelf=latest[name].shelf)
        return receipt

    async def _find(self, root: str, name: str) -> _FoundTask:
        """Return the Task that the report calls by this name, or raise UnknownTask."""
        tasks, _ = await self._repos.all_work(root)
        if name not in tasks:
            raise UnknownTask(name, tasks)
        own, task = await self._repos.task_store(root), tasks[name]
        store = own.in_scope(task.scope or own.scope)
        stored = await store.tasks()
        if store.scope != own.scope:
            # Where Issues share an id, the name is `ID@N`.
            task = stored[name if name in stored else name.rpartition("@")[0]]
        else:
            # The backlog's entry has the terms and the status, and none of the store's own fields.
            issue_id = stored[name].issue_id if name in stored else None
            task = attrs.evolve(task, issue_id=issue_id, scope=own.scope, workspace=root)
        return _FoundTask(
            task=task,
            delivery=(await store.latest_deliveries()).get(task.id),
            store=store,
            current=store.scope == own.scope,
        )
