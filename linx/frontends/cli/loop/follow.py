"""Following a run to its end: as the dashboard, as lines, or as JSON events."""

import asyncio
import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

import attrs

from linx.domain.approval import Verdict
from linx.domain.delivery.events import (
    LoopEvent,
    NoticeKind,
    TaskEnded,
    TaskStarted,
    WaitStarted,
    WorkerEvent,
)
from linx.domain.delivery.evidence import Strength
from linx.domain.delivery.result import RunResult
from linx.domain.delivery.run_view import RunView
from linx.domain.delivery.spending import Spending
from linx.domain.errors import LinxError
from linx.domain.events import (
    ApprovalRequired,
    Event,
    InputRequired,
    SessionNote,
    ToolCall,
)
from linx.frontends.cli import output, reader
from linx.frontends.cli.console import Console
from linx.frontends.cli.loop.arguments import indented, rows, say, translator_for
from linx.frontends.cli.printer import show_request
from linx.frontends.text import one_line
from linx.ports.detached import Steered, SupportsInstructions
from linx.presentation.commands import LABELS
from linx.presentation.wording import Translator, duration
from linx.presentation.wording.sentences import (
    attention_lines,
    cost_in_words,
    counts,
    describe,
    describe_obstacles,
    describe_usage,
    pull_request,
    short_list,
)
from linx.protocols.codec import to_json

WORK_LEFT = 4


class Progress:
    """Prints a line for each event that matters. Subscribe it to a run."""

    def __init__(self, translator: Translator) -> None:
        self._translator = translator
        self._warned: set[str] = set()

    def __call__(self, event: Event) -> None:
        inner = event.event if isinstance(event, WorkerEvent) else None
        if isinstance(inner, ToolCall) and sys.stderr.isatty():
            output.progress(one_line(inner.title))
        text = describe(event, self._translator)
        if not text or not isinstance(event, LoopEvent):
            return
        # Every Session of a run starts with the same warnings.
        if isinstance(inner, SessionNote):
            if inner.message in self._warned:
                return
            self._warned.add(inner.message)
        style = "bold" if isinstance(event, TaskStarted | TaskEnded) else None
        output.notice(f"{event.at.astimezone():%H:%M:%S} {indented(text)}", style)


def summarize(result: RunResult, args: Namespace, *, resumable: bool = True) -> int:
    """Print how the run ended, and return the exit code.

    `resumable` is False for a run that ended on a cluster.
    """
    translator = attrs.evolve(translator_for(args), on_cluster=not resumable)
    time, own = duration(result.seconds), Spending.of_usage(result.usage)
    in_all = cost_in_words(result.spending, translator)
    say(args, _headline(result, translator), "green" if result.ok else "yellow")
    facts = rows(
        translator,
        ("tasks", counts(result.summary, translator)),
        *(
            (strength, short_list(_accepted_as(result, strength), translator))
            for strength in Strength
        ),
        ("obstacles", describe_obstacles(result.obstacles, result.attention, translator)),
        ("pull_request", pull_request(result.pull_request, translator)),
        ("error", translator.naming_branch(result.error)),
        ("used", describe_usage(time, own, translator)),
        ("in_all", in_all if in_all != cost_in_words(own, translator) else ""),
        ("attention", [line.text for line in attention_lines(result.attention, translator)]),
    )
    say(args, facts)
    return 0 if result.ok else WORK_LEFT


def _headline(result: RunResult, translator: Translator) -> str:
    """Return the first line of a run's summary. A manual run can end well with Tasks to do."""
    key = f"ending.{result.ending}"
    if result.ok and result.issue_id is None:
        key = "ending.taken" if result.accepted else "nothing_ready"
    if result.ok and any(item.kind == NoticeKind.TESTS_RED for item in result.attention):
        return translator("ending.still_red", ending=translator(key))
    return translator(key)


def _accepted_as(result: RunResult, strength: Strength) -> list[str]:
    return [id for id in result.accepted if result.strengths.get(id, Strength.UNKNOWN) is strength]


T = TypeVar("T")
_Pending = ApprovalRequired | InputRequired | WaitStarted


def can_answer(args: Namespace) -> bool:
    """Whether stdin decides approvals. A pipe only does when asked to: it could be `yes`."""
    return _has_keyboard() or bool(args.approval_timeout)


def shows_dashboard(args: Namespace) -> bool:
    return output.allows_full_screen() and not (args.plain or args.json) and _has_keyboard()


async def follow(run: Steered[T], args: Namespace) -> T:
    if not shows_dashboard(args):
        return await follow_as_lines(run, args)
    from linx.frontends.tui import dashboard

    await dashboard.run(run, translator_for(args).language, branch=args.branch or "")
    return await run.result()


async def follow_as_lines(run: Steered[T], args: Namespace) -> T:
    translator = translator_for(args)
    run.subscribe(_print_json if args.json else Progress(translator))
    if not can_answer(args):
        return await run.result()
    prompter = _RunPrompter(run, translator)
    run.subscribe(prompter.on_event)
    async with _in_background(prompter.serve()):
        return await run.result()


class _RunPrompter:
    """Asks on stdin about a run's open requests, and offers to cut a wait short.

    It reads only while there is something to answer: later lines are for later questions.
    """

    def __init__(self, run: Steered[object], translator: Translator) -> None:
        self._run, self._translator = run, translator
        self._view = RunView()
        self._changed = asyncio.Event()

    def on_event(self, event: Event) -> None:
        self._view.apply(event)
        self._changed.set()

    async def serve(self) -> None:
        while True:
            pending = self._next()
            async with _in_background(self._ask(pending)) if pending else contextlib.nullcontext():
                while self._next() is pending:
                    self._changed.clear()
                    await self._changed.wait()

    def _next(self) -> _Pending | None:
        """Return the oldest open request, or else a wait that the keyboard can cut short."""
        if request := next(iter(self._view.requests.values()), None):
            return request
        wait = next(iter(self._view.waits.values()), None)
        return wait if wait and _has_keyboard() else None

    async def _ask(self, pending: _Pending) -> None:
        console = Console()
        try:
            match pending:
                case WaitStarted():
                    while await console.ask(self._translator("ask.retry")) is not None:
                        self._run.retry_now()
                case ApprovalRequired():
                    show_request(pending.request)
                    key = "ask.approval.terminal" if reader.is_terminal() else "ask.approval"
                    if answer := await console.ask_verdict(self._translator(key, **LABELS)):
                        await self._decide(pending.approval_id, *answer)
                case InputRequired():
                    output.notice(pending.message, "yellow")
                    await self._run.answer(pending.question_id, await console.answer(pending))
        except LinxError as error:
            output.warning(str(error))

    async def _decide(self, approval_id: str, verdict: Verdict, reason: str) -> None:
        if reason and isinstance(self._run, SupportsInstructions):
            await self._run.decide(approval_id, verdict, reason=reason)
        else:
            await self._run.decide(approval_id, verdict)


@contextlib.asynccontextmanager
async def _in_background(work: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Run the work for as long as the block lasts. Its failure is raised when the block ends."""
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()


def _print_json(event: Event) -> None:
    output.event_line(to_json(event))


def _has_keyboard() -> bool:
    """Return whether stdin is a terminal that this process may read.

    A job that the shell put in the background would be stopped for touching the terminal.
    """
    try:
        return reader.is_terminal() and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        # A terminal that does not control this process stops nobody.
        return True
