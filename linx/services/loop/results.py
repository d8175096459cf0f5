"""What a person does with a run's results: read the evidence, take a Task back, bring it back."""

import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from datetime import datetime
from functools import partial

import attrs

from linx.domain.delivery.attention import Night, current_deliveries
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Delivery, Issue, Task, TaskStatus
from linx.domain.delivery.result import Reversal
from linx.domain.delivery.spending import AgentCall
from linx.domain.delivery.tree import FileChange, TreeError, original_doc_paths
from linx.domain.errors import BadInput, LinxError
from linx.domain.report import Report, RunReport, TaskReport, Work
from linx.presentation.report.markdown import as_markdown
from linx.presentation.report.page import as_page
from linx.presentation.report.text import as_text
from linx.presentation.wording import Translator, choose_language
from linx.services.delivery.attention import AttentionReader, missing_work
from linx.services.delivery.driver import RunServices
from linx.services.delivery.undo import UndoHistory
from linx.services.loop.repos import Folder, LoopRepos


class Results:
    """The report, undo and redo, as `client.loop.results`, for the loop's Tasks and Symphony's."""

    def __init__(
        self,
        repos: LoopRepos,
        services: RunServices,
        learn_secrets: Callable[[], Awaitable[object]],
    ) -> None:
        self._repos, self._learn_secrets = repos, learn_secrets
        self._store, self._trees, self._runs = services.store, services.trees, services.runs
        self._clock, self._secrets = services.clock, services.secrets

    async def undo(self, repo: Folder, task_id: str | None = None) -> Reversal:
        """Take an accepted Task's changes back, by default the latest, and reopen it.

        Other edits stay. Raise BadInput, with nothing changed, if later work depends on it.
        """
        async with self._history(repo) as history:
            return await history.undo(task_id)

    async def redo(self, repo: Folder, task_id: str | None = None) -> Reversal:
        """Bring back an undone Task as accepted, by default the one that was undone last."""
        async with self._history(repo) as history:
            return await history.redo(task_id)

    async def report(self, repo: Folder) -> Report:
        """Return each Task's evidence and changes, secrets masked. A run may be under way."""
        report = await self.outline(repo)
        return attrs.evolve(report, tasks=await self.with_changes(report.tasks))

    async def with_changes(self, tasks: Sequence[TaskReport]) -> tuple[TaskReport, ...]:
        """Return Tasks of an `outline` with what their work changed, secrets masked."""
        unsafe = await self._why_diffs_are_unsafe()
        filled = []
        for entry in tasks:
            work = tuple([await self._with_changes(each, unsafe) for each in entry.work])
            filled.append(attrs.evolve(entry, work=work))
        return self._secrets.mask_all(tuple(filled))

    async def changes(self, delivery: Delivery) -> tuple[FileChange, ...]:
        """Return what a Delivery changed, secrets masked, or raise TreeError with why not."""
        unsafe = await self._why_diffs_are_unsafe()
        work = await self._with_changes(Work(delivery=delivery, seconds=0), unsafe)
        if work.note:
            raise TreeError(f"There is no diff: {work.note}")
        return self._secrets.mask_all(work.changes)

    async def outline(self, repo: Folder) -> Report:
        """Return the report without diffs, which cost a call of git for each Delivery."""
        status = await self._repos.status(repo)
        backlog, deliveries = await self._repos.all_work(status.repo)
        # A Task of Symphony's that is at work may share its id with one of the loop's that is not.
        open_ids = {delivery.task_id for delivery in deliveries if delivery.open}
        running = (backlog[id] for id in status.running if id in open_ids)
        backlog = backlog.put(
            *(attrs.evolve(task, status=TaskStatus.IN_PROGRESS) for task in running)
        )
        with contextlib.suppress(LinxError):
            # What is stored was masked then. `with_changes` says so if the keys cannot be had.
            await self._learn_secrets()
        in_flux = status.holder or status.cluster
        missing = {} if in_flux else await self._missing(status.repo, deliveries)
        work: dict[str, list[Work]] = {task.id: [] for task in backlog}
        repo_id = self._repos.files(status.repo).repo_id
        nights = await AttentionReader(self._store, self._trees, status.repo, repo_id).nights()
        calls = await self._store.recent(AgentCall, scope=nights[0].scope) if nights else []
        calls = sorted(calls, key=lambda call: call.created)
        for delivery in deliveries:
            if delivery.open:
                # Its own copies lack the call that is running, or that a crash cut off.
                delivery = delivery.with_calls(calls)
            at_work = delivery.open and delivery.task_id in status.running
            ended = self._clock.now() if at_work else delivery.ended
            seconds = max((ended - delivery.created).total_seconds(), 0)
            work[delivery.task_id].append(
                Work(delivery=delivery, seconds=seconds, missing=missing.get(delivery.id, ()))
            )
        issues = await self._store.recent(Issue, workspace=status.repo)
        tasks = tuple(_task_report(task, work[task.id], nights) for task in backlog)
        report = Report(
            repo=status.repo,
            at=self._clock.now(),
            state=status.state,
            summary=Backlog(entry.task for entry in tasks if not entry.earlier).summary,
            obstacles=tuple(backlog.obstacles()),
            tasks=tasks,
            attention=status.attention,
            runs=_run_reports(issues, nights, deliveries),
            other_calls=tuple(call for call in calls if call.delivery_id is None),
        )
        return self._secrets.mask_all(report)

    async def text(self, repo: Folder, *, language: str = "en") -> str:
        """Return the report as plain text, in `en` or `zh`."""
        return as_text(await self.report(repo), await self._translator(repo, language))

    async def html(self, repo: Folder, *, language: str = "en") -> str:
        """Return the report as one self-contained page, in `en` or `zh`."""
        return as_page(await self.report(repo), await self._translator(repo, language))

    async def markdown(self, repo: Folder, *, language: str = "en") -> str:
        """Return the latest night's report for a pull request or a message, in `en` or `zh`."""
        return as_markdown(await self.report(repo), await self._translator(repo, language))

    async def _translator(self, repo: Folder, language: str) -> Translator:
        branch = await self._repos.branch_at(await self._repos.locate(repo))
        return Translator(choose_language(language, "linx", {}), branch.name if branch else "")

    @contextlib.asynccontextmanager
    async def _history(self, repo: Folder) -> AsyncIterator[UndoHistory]:
        """Take the repo's lock, and give its Deliveries to undo or redo."""
        root = (await self._repos.status(repo)).repo
        await self._repos.require_not_on_cluster(root)
        _, deliveries = await self._repos.all_work(root)
        if not deliveries:
            raise BadInput(f"No Task has been run in {root}, so there is nothing to undo or redo.")
        if (repository := await self._trees.repository(root)) is None:
            raise BadInput(f"{root} is not under git, so it has no checkpoints. Edit it by hand.")
        with self._runs.store.lock(root):
            backlog, deliveries = await self._repos.all_work(root)
            yield UndoHistory(
                repository, backlog, deliveries, partial(self._repos.set_undone, root)
            )

    async def _missing(self, root: str, deliveries: list[Delivery]) -> dict[str, tuple[str, ...]]:
        """Return the files that lack each Delivery's work, by its id."""
        work = [each for own in current_deliveries(deliveries).values() for each in own]
        try:
            return await missing_work(await self._trees.open(root), work)
        except TreeError:
            # A Delivery whose checkpoints are gone says so in place of its diff.
            return {}

    async def _why_diffs_are_unsafe(self) -> str:
        """Load the user's keys, and return why diffs must be left out, or "" if they can be shown.

        Diffs come straight from the files, so only the keys known here can be masked in them.
        """
        try:
            await self._learn_secrets()
        except LinxError as error:
            return f"your keys could not be fetched to mask them. {error}"
        return ""

    async def _with_changes(self, work: Work, unsafe: str) -> Work:
        """Return the work with its changes, or with a note on why it has none."""
        delivery = work.delivery
        if not (delivery.base and (after := delivery.result or delivery.shelf)):
            return work
        if unsafe:
            return attrs.evolve(work, note=unsafe)
        try:
            tree = await self._trees.open(delivery.workspace)
            if not delivery.result and (repository := await self._trees.repository(tree.path)):
                after = (await repository.checkpoints()).get(after, after)
            return attrs.evolve(work, changes=tuple(await tree.changes(delivery.base, after)))
        except TreeError as error:
            return attrs.evolve(work, note=str(error))


def _task_report(task: Task, work: Sequence[Work], nights: Sequence[Night]) -> TaskReport:
    earlier = bool(work and nights) and work[-1].delivery.scope != nights[0].scope
    return TaskReport(task=task, work=tuple(work), earlier=earlier)


def _run_reports(
    issues: Sequence[Issue], nights: Sequence[Night], deliveries: Sequence[Delivery]
) -> tuple[RunReport, ...]:
    """Return the terms of each Issue and each night of manual runs, the one that ran last first."""
    of_issue = {night.issue_id: night for night in nights}
    by_hand = [night for night in nights if night.issue_id is None]
    task_ids: defaultdict[str | None, dict[str, None]] = defaultdict(dict)
    for each in deliveries:
        own = (n.id for n in by_hand if n.scope == each.scope and n.includes(each))
        task_ids[each.issue_id or next(own, None)][each.task_id] = None
    runs: list[tuple[datetime, RunReport]] = []
    for issue in issues:
        night = of_issue.get(issue.id)
        report = RunReport(
            issue_id=issue.id,
            title=issue.title,
            started=issue.created,
            docs=original_doc_paths(issue.docs),
            branch=issue.branch or (night.branch if night else ""),
            start_commit=issue.start_commit or (night.start_commit if night else ""),
            gate=issue.gate,
            gate_at_start=night.gate_at_start if night else issue.gate_at_start,
            task_ids=tuple(task_ids[issue.id]),
            pull_request=issue.pull_request and issue.pull_request.from_record(),
            seconds=night.seconds if night else None,
        )
        runs.append((night.modified if night else issue.created, report))
    for night in by_hand:
        report = RunReport(
            started=night.created,
            branch=night.branch,
            start_commit=night.start_commit,
            gate=night.gate,
            gate_at_start=night.gate_at_start,
            task_ids=tuple(task_ids[night.id]),
            seconds=night.seconds,
        )
        runs.append((night.modified, report))
    return tuple(report for _, report in sorted(runs, key=lambda run: run[0], reverse=True))
