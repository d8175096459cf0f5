"""What a person does with a run's results: read the evidence, take a Task back, bring it back."""

from collections.abc import Awaitable, Callable
from os import PathLike, fspath
from typing import TYPE_CHECKING

import attrs

from linx.domain.errors import LinxError
from linx.domain.issue import Delivery
from linx.domain.masking import Secrets
from linx.domain.report import Report, TaskReport, Work
from linx.domain.report.page import as_page
from linx.domain.report.text import as_text
from linx.domain.tree import TreeError
from linx.domain.wording import Words, choose_language
from linx.ports.clock import Clock
from linx.ports.tree import Trees
from linx.services.loop.undo import History, Reversal

if TYPE_CHECKING:
    from linx.services.loop.loop import Loop


Folder = str | PathLike[str]


class Results:
    """`client.loop.results`."""

    def __init__(
        self,
        loop: "Loop",
        trees: Trees,
        *,
        clock: Clock,
        secrets: Secrets,
        learn_secrets: Callable[[], Awaitable[object]],
    ) -> None:
        self._loop, self._trees, self._clock = loop, trees, clock
        self._secrets, self._learn_secrets = secrets, learn_secrets

    async def undo(self, repo: Folder, task_id: str | None = None) -> Reversal:
        """Take an accepted Task's changes back, by default the latest, and reopen it.

        Other edits stay. Raise BadInput, with nothing changed, if later work depends on it.
        """
        async with History.held(self._loop, self._trees, fspath(repo)) as history:
            return await history.undo(task_id)

    async def redo(self, repo: Folder) -> Reversal:
        """Bring back the Task that was undone last, as accepted."""
        async with History.held(self._loop, self._trees, fspath(repo)) as history:
            return await history.redo()

    async def report(self, repo: Folder) -> Report:
        """Each Task's evidence and changes, with secrets masked. A run may be under way."""
        status, backlog = await self._loop.status(repo), await self._loop.backlog(repo)
        unsafe = await self._why_diffs_are_unsafe()
        work: dict[str, list[Work]] = {task.id: [] for task in backlog}
        for delivery in await self._loop.deliveries(repo):
            if delivery.task_id in work:
                at_work = delivery.open and status.holder is not None
                work[delivery.task_id].append(await self._work(delivery, at_work, unsafe))
        report = Report(
            repo=status.repo,
            at=self._clock.now(),
            state=status.state,
            summary=status.summary,
            obstacles=tuple(backlog.obstacles()),
            tasks=tuple(TaskReport(task=task, work=tuple(work[task.id])) for task in backlog),
        )
        return self._secrets.mask_all(report)

    async def text(self, repo: Folder, *, language: str = "en") -> str:
        """The report as plain text, in `en` or `zh`."""
        return as_text(await self.report(repo), _words(language))

    async def html(self, repo: Folder, *, language: str = "en") -> str:
        """The report as one self-contained page, in `en` or `zh`."""
        return as_page(await self.report(repo), _words(language))

    async def _why_diffs_are_unsafe(self) -> str:
        """Diffs come straight from the files, so only the keys known here can be masked in them."""
        try:
            await self._learn_secrets()
        except LinxError as error:
            return f"your keys could not be fetched to mask them. {error}"
        return ""

    async def _work(self, delivery: Delivery, at_work: bool, unsafe: str) -> Work:
        ended = delivery.finished or (self._clock.now() if at_work else delivery.modified)
        work = Work(delivery=delivery, seconds=max((ended - delivery.created).total_seconds(), 0))
        after = delivery.result or delivery.shelf
        if not (delivery.base and after):
            return work
        if unsafe:
            return attrs.evolve(work, note=unsafe)
        try:
            tree = await self._trees.open(delivery.workspace)
            return attrs.evolve(work, changes=tuple(await tree.changes(delivery.base, after)))
        except TreeError as error:
            return attrs.evolve(work, note=str(error))


def _words(language: str) -> Words:
    return Words(choose_language(language, "linx", {}))
