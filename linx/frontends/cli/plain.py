"""A Session line by line: `linx chat`, `--plain`, and whenever there is no terminal."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs

from linx.client import Client
from linx.domain import events
from linx.domain.conversation_events import CommandOutput
from linx.domain.events import Event
from linx.domain.thread import Attachment
from linx.frontends.cli import output, reader
from linx.frontends.cli.console import ANSWERS, Console
from linx.frontends.cli.one_turn import unanswered
from linx.frontends.cli.printer import Printer
from linx.frontends.cli.running import exit_code, on_interrupt
from linx.services.conversation.conversation import Conversation
from linx.services.session_options import SessionOptions


async def converse(
    client: Client,
    options: SessionOptions,
    *,
    prompt: str = "",
    files: Sequence[Attachment] = (),
    pick_resume: bool = False,
) -> int:
    console = Console()
    if pick_resume:
        options = attrs.evolve(options, resume=await client.pick_session(options, console))
        if options.resume is None:
            return 0
    options = attrs.evolve(options, on_approval=console.approve, on_question=console.answer)
    conversation = client.conversation(options, console)
    lines = _Lines(conversation, console, files)
    try:
        async with conversation:
            with on_interrupt(lines.interrupt):
                return await lines.run(prompt)
    finally:
        for text in (*conversation.queues.steers, *conversation.queues.follow_ups):
            output.warning(f"Not sent: {client.mask(text)}")
        if conversation.resume_command:
            output.notice(f"Resume with: {conversation.resume_command}")


class _Lines:
    def __init__(self, conversation: Conversation, console: Console, files: Sequence[Attachment]):
        self._conversation, self._console, self._files = conversation, console, files
        self._printer = Printer(announce=conversation.options.agent.tools)
        self._waiting: list[str] = []
        self._stopping: asyncio.Task[None] | None = None
        self._progress: Callable[[Event], None] | None = None
        self._code = 0
        conversation.subscribe(self._show)

    async def run(self, prompt: str) -> int:
        """On a terminal the person has seen each failure, so only a script is told of one."""
        conversation = self._conversation
        await self._submit(prompt)
        if reader.is_terminal():
            code = await self._on_terminal()
        else:
            while await self._goes_on() and (line := await self._next_line()) is not None:
                await self._submit(line)
            await conversation.settled()
            failure = conversation.failure
            code = self._code if failure is None else exit_code(failure)
        if isinstance(conversation.failure, BrokenPipeError):
            raise conversation.failure
        return code

    def interrupt(self) -> bool:
        """Ctrl+C stops the turn. With none to stop, or a second time, it ends the Session."""
        if not self._conversation.busy or (self._stopping and not self._stopping.done()):
            return False
        self._stopping = asyncio.create_task(self._conversation.cancel())
        return True

    async def _on_terminal(self) -> int:
        from linx.frontends.cli.line_editor import Interrupted, LineEditor

        conversation = self._conversation
        read = LineEditor().read if sys.stderr.isatty() else reader.read_line
        output.notice("Type a message, or /help. Ctrl+C stops a reply; Ctrl+D or /exit ends.")
        if not conversation.busy:
            conversation.warm_up()
        try:
            while await self._goes_on_listening():
                if (line := await self._console.listen(read)) is None:
                    break
                await self._submit(line)
        except Interrupted:
            return 130
        return 0

    async def _goes_on(self) -> bool:
        conversation = self._conversation
        await (conversation.ended.wait() if conversation.ending else conversation.idle())
        return not self._conversation.ended.is_set()

    async def _goes_on_listening(self) -> bool:
        """Wait for the turn, and take what is typed meanwhile as steers, commands and answers."""
        conversation = self._conversation
        while conversation.busy:
            line = await _unless(conversation.idle(), self._next_line())
            if line is None:
                break
            if self._waiting and (verdict := ANSWERS.get(line.strip().lower())):
                await conversation.session.decide(self._waiting[0], verdict)
                continue
            queued = len(conversation.queues)
            await self._submit(line)
            if len(conversation.queues) > queued:
                output.notice("Queued: it is sent when this turn ends.")
        return await self._goes_on()

    async def _next_line(self) -> str | None:
        return await self._console.listen(reader.read_line)

    async def _submit(self, text: str) -> None:
        if text.strip():
            files, self._files = ((), self._files) if text[0] == "/" else (self._files, ())
            await self._conversation.submit(text, files=files)

    def _show(self, event: Event) -> None:
        self._printer(event)
        match event:
            case CommandOutput(text):
                output.line(text)
            case events.ErrorOccurred():
                output.error(event.message)
            case events.SecretaryProposed(proposal="accept" | "decline" | "cancel"):
                self._waiting.append(event.request_id)
                if reader.is_terminal():
                    output.notice("Type y or n, then Enter, to decide it yourself.")
            case events.ApprovalDecided() if event.approval_id in self._waiting:
                self._waiting.remove(event.approval_id)
            case events.TurnEnded():
                self._turn_ended(event)
            case _ if self._conversation.has_workers:
                self._show_workers(event)

    def _show_workers(self, event: Event) -> None:
        from linx.domain.loop_events import RunEnded, WorkerEvent
        from linx.domain.loop_result import Ending
        from linx.domain.symphony import WORDS
        from linx.frontends.cli.loop_progress import WORK_LEFT, Progress

        self._progress = self._progress or Progress(WORDS)
        self._progress(event)
        match event:
            case WorkerEvent(event=events.ApprovalRequired() | events.InputRequired() as asked):
                self._printer(asked)
            case RunEnded(result=result) if result.ending not in (Ending.FINISHED, Ending.STOPPED):
                self._code = WORK_LEFT

    def _turn_ended(self, ended: events.TurnEnded) -> None:
        if error := unanswered(ended.refusals):
            self._code = exit_code(error)
            output.error(str(error))
        if ended.reason is events.EndReason.CANCELLED:
            output.notice("Stopped. What had arrived is kept.")
        if self._conversation.queues and ended.reason is events.EndReason.ERROR:
            output.notice("The waiting messages are paused. See /queue.")


async def _unless(over: Awaitable[None], line: Awaitable[str | None]) -> str | None:
    """The line, or None if `over` comes first."""
    reading = asyncio.ensure_future(line)
    tasks: list[asyncio.Future[Any]] = [reading, asyncio.ensure_future(over)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    return None if reading.cancelled() else reading.result()
