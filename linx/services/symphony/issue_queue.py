"""The Issues that one window has at work. They take turns, as they share a folder."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from linx.domain.delivery.issue import Issue, Task
from linx.domain.errors import LinxError
from linx.domain.events import Event
from linx.ports.session import SessionOptions
from linx.services.delivery.run import Run
from linx.services.symphony.issue_run import IssueRun
from linx.services.symphony.parts import SymphonyParts


class IssueQueue:
    def __init__(
        self,
        parts: SymphonyParts,
        options: SessionOptions,
        emit: Callable[[Event], None],
        report: Callable[[str], Awaitable[None]],
    ) -> None:
        self._parts, self._options, self._emit, self._report = parts, options, emit, report
        self._waiting: dict[str, Issue] = {}
        self._running: tuple[IssueRun, Run[str]] | None = None
        self._reports: list[asyncio.Future[None]] = []
        self._driver: asyncio.Task[None] | None = None

    @property
    def at_work(self) -> list[Issue]:
        """The running Issue first."""
        running = {self._running[0].issue.id: self._running[0].issue} if self._running else {}
        return list((running | self._waiting).values())

    def add(self, issue: Issue, tasks: Sequence[Task] = ()) -> None:
        """The Issue and its new Tasks are already in the store."""
        if self._running and self._running[0].issue.id == issue.id:
            self._running[0].joined += tasks
            return
        self._waiting[issue.id] = issue
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())

    def steer(self, task_id: str, text: str) -> None:
        if self._running is not None:
            self._running[1].steer(task_id, text)

    @property
    def running(self) -> Issue | None:
        return self._running[0].issue if self._running else None

    async def stop(self, issue_id: str | None = None) -> None:
        """Stop one Issue, or all. What was done is kept, and each can be resumed."""
        self._waiting = {id: i for id, i in self._waiting.items() if issue_id not in (None, id)}
        if self._running is not None and issue_id in (None, self._running[0].issue.id):
            work, run = self._running
            work.joined.clear()
            run.stop()
            await asyncio.gather(asyncio.shield(run.result()), return_exceptions=True)

    async def wait(self) -> None:
        """Until nothing is at work, and every report is in the Thread."""
        while (self._driver and not self._driver.done()) or self._reports:
            if self._driver is not None:
                await asyncio.shield(self._driver)
            if self._reports:
                await asyncio.wait(self._reports)
                reports, self._reports = self._reports, []
                await asyncio.gather(*reports)

    async def _drive(self) -> None:
        delivery = self._parts.delivery
        while self._waiting:
            issue = self._waiting.pop(next(iter(self._waiting)))
            work = IssueRun(issue, self._parts, self._options)
            run = Run(work.carry_out, delivery.approvals, delivery.clock)
            run.subscribe(self._emit)
            self._running = work, run
            try:
                report = await run
            except Exception as error:
                cause = error if isinstance(error, LinxError) else f"Unexpected failure: {error!r}"
                report = f"Stopped: {issue.title}\n\n{cause}\n\nAsk me to resume it when you like."
            finally:
                self._running = None
            # It may have to wait for the Secretary's turn to end, and the next Issue need not.
            self._reports.append(asyncio.ensure_future(self._report(report)))
            if work.joined:
                self._waiting[issue.id] = issue
