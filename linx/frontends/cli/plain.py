"""A Session line by line: `linx chat`, `--plain`, and whenever there is no terminal."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from linx._util.tasks import cancel_and_wait
from linx._util.text import title_of
from linx.app import App, Conversation
from linx.domain import events
from linx.domain.conversation import CommandOutput, PromptReturned
from linx.domain.errors import LinxError
from linx.domain.events import Event
from linx.domain.session import BUILT_IN
from linx.domain.thread import Attachment
from linx.frontends.cli import output, reader
from linx.frontends.cli.console import Console, reason_of, verdict_of
from linx.frontends.cli.one_turn import unanswered_error
from linx.frontends.cli.printer import Printer, print_patch
from linx.frontends.cli.running import exit_code, on_interrupt
from linx.ports.session import SessionOptions
from linx.presentation.commands import LABELS, is_command, split_command
from linx.presentation.typed_input import unmentioned

if TYPE_CHECKING:
    from linx.frontends.cli.line_editor import LineEditor
    from linx.frontends.notifier import BellAndTitle

_Result = TypeVar("_Result")


async def run_plain(
    app: App,
    options: SessionOptions,
    *,
    prompt: str = "",
    files: Sequence[Attachment] = (),
    pick_resume: bool = False,
) -> int:
    """Run a Conversation line by line until it ends, and return the exit code."""
    editor = _editor()
    console = Console(editor.ask if editor else None, in_session=True)
    if pick_resume:
        options = attrs.evolve(options, resume=await app.pick_session(options, console))
        if options.resume is None:
            return 0
    options = attrs.evolve(options, on_approval=console.approve, on_question=console.answer)
    conversation = app.conversation(options, console)
    if editor:
        editor.more_commands = lambda: conversation.commands
    lines = _LineLoop(app, conversation, console, editor, files)
    try:
        async with conversation:
            if reader.is_terminal() and not prompt:
                _require_agent(app, conversation)
            with on_interrupt(lines.interrupt):
                code = await lines.run(prompt)
            if conversation.failure is None:
                _require_agent(app, conversation)
            return code
    finally:
        for file in lines.files:
            output.warning(f"Not sent: {file.name}")
        for text in (*conversation.queues.steers, *conversation.queues.follow_ups):
            output.warning(f"Not sent: {text}")
        if conversation.resume_command:
            output.notice(f"Resume with: {conversation.resume_command}")


def _require_agent(app: App, conversation: Conversation) -> None:
    """Raise if the backend is not installed, even if nothing was sent.

    Call it after the first message is submitted, so that the message is saved.
    """
    if (backend := conversation.session.record.backend) != BUILT_IN:
        app.backends.require(backend)


def _editor() -> "LineEditor | None":
    """Return a line editor, if the terminal can show one."""
    if not (reader.is_terminal() and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        return None
    from linx.frontends.cli.line_editor import LineEditor

    return LineEditor()


class _LineLoop:
    """Submits each line of stdin to the Conversation, and prints its events."""

    def __init__(
        self,
        app: App,
        conversation: Conversation,
        console: Console,
        editor: "LineEditor | None",
        files: Sequence[Attachment],
    ) -> None:
        self._app, self._conversation, self._console = app, conversation, console
        # The files go with the next message.
        self._editor, self.files = editor, files
        self._notifier: BellAndTitle | None = None
        self._queued: list[str] = []
        self._printer = Printer(announce=conversation.options.agent.tools)
        self._proposed_ids: list[str] = []
        self._stopping: asyncio.Task[None] | None = None
        self._progress: Callable[[Event], None] | None = None
        self._code = 0
        conversation.subscribe(self._on_event)

    async def run(self, prompt: str) -> int:
        """Submit the prompt and then each line, and return the exit code.

        On a terminal the person has seen each failure, so only a script is told of one.
        """
        conversation = self._conversation
        await self._submit(prompt)
        if reader.is_terminal():
            with self._notifying():
                await self._run_interactive()
            code = 0
        else:
            while await self._ready_for_next() and (line := await self._next_line()) is not None:
                await self._submit(line)
            await conversation.wait_for_workers()
            failure = conversation.failure
            code = self._code if failure is None else exit_code(failure)
        if isinstance(conversation.failure, BrokenPipeError):
            raise conversation.failure
        return code

    def interrupt(self) -> bool:
        """Leave a list or stop the turn at Ctrl+C. With neither, or again, return False to exit."""
        self._typed()
        if self._console.leave_list():
            return True
        stopping = self._stopping and not self._stopping.done()
        if stopping or self._conversation.ending or not self._conversation.busy:
            return False
        self._stopping = asyncio.create_task(self._conversation.cancel())
        return True

    @contextlib.contextmanager
    def _notifying(self) -> Iterator[None]:
        """Use the bell and the title for the length of the block, if the terminal has them."""
        if self._editor is None:
            yield
            return
        from linx.frontends.notifier import line_notifier

        conversation = self._conversation
        notifier = self._notifier = line_notifier()
        notifier.working(conversation.busy)
        stop = conversation.on_change(lambda: notifier.working(conversation.busy))
        try:
            yield
        finally:
            stop()
            self._notifier = None
            notifier.restore_title()

    def _typed(self) -> None:
        if self._notifier:
            self._notifier.typed()

    async def _run_interactive(self) -> None:
        conversation = self._conversation
        stop, leave = LABELS["interrupt"], LABELS["end"]
        output.notice(f"Type a message, or /help. {stop} stops a reply; {leave} or /exit ends.")
        if not conversation.busy:
            conversation.warm_up()
        commands: asyncio.Queue[str] = asyncio.Queue()
        self._console.on_command = commands.put_nowait
        await _run_until(self._run_commands(commands), self._read_lines())

    async def _read_lines(self) -> None:
        conversation = self._conversation
        while not (conversation.ending or conversation.ended.is_set()):
            line = await _run_until(
                conversation.ended.wait(), self._console.read_message(self._read_typed)
            )
            await self._on_line("/exit" if line is None else line)
        await conversation.ended.wait()

    async def _run_commands(self, commands: asyncio.Queue[str]) -> None:
        """Run the slash commands that are typed at a request.

        They run apart from it, as `/rewind` must be able to cancel it.
        """
        while True:
            await self._on_line(await commands.get())

    async def _read_typed(self) -> str | None:
        if self._editor is None:
            return await reader.read_line()
        if self._conversation.busy:
            await _run_until(self._conversation.idle(), self._editor.first_key())
        return await self._editor.read()

    async def _on_line(self, line: str) -> None:
        """Handle a message, a command, a steer, or an answer in the Secretary's countdown."""
        conversation, queued = self._conversation, len(self._conversation.queues)
        self._typed()
        if self._proposed_ids and (verdict := verdict_of(line, may_be_message=True)):
            await conversation.session.decide(self._proposed_ids[0], verdict)
            return
        # A line that starts with the whole word "no" may well be meant for the agent.
        refuses = line.lower().startswith(f"{LABELS['refuse']} ")
        if self._proposed_ids and refuses and (reason := reason_of(line)):
            await conversation.session.decide(self._proposed_ids[0], False, reason=reason)
            return
        try:
            if await self._attach_images(line):
                return
        except LinxError as error:
            output.error(str(error))
            if self._editor and not is_command(line):
                self._editor.put_back(line)
            return
        await self._submit(line, typed=True)
        if len(conversation.queues) > queued:
            self._queued.append(conversation.queues.steers[-1])
            soon = conversation.session.steers_mid_turn and not is_command(line)
            when = "arrives at the agent's next step" if soon else "is sent when this turn ends"
            output.notice(f"Queued: it {when}.")

    async def _attach_images(self, line: str) -> bool:
        """Attach the images that a line asks for. Return whether it asks for nothing else."""
        name, argument = split_command(line) or ("", "")
        if name == "paste" and argument.lower() == "clear":
            self.files = ()
            output.notice("Nothing is attached now.")
            return True
        if name == "paste" and not argument:
            images, rest = [await self._app.editor.clipboard_image()], ""
        elif "\n" in line or not self._conversation.takes_files(line):
            return False
        else:
            from linx.frontends.dropped_files import dropped_images

            paths, rest = dropped_images(line)
            images = [await asyncio.to_thread(self._app.attachment, path) for path in paths]
        self._keep(images, for_later=not rest)
        return bool(images) and not rest

    def _keep(self, files: Sequence[Attachment], *, for_later: bool) -> None:
        self.files = (*self.files, *files)
        later = " It goes with your next message; /paste clear drops it." if for_later else ""
        for file in files:
            output.notice(f"Attached {file.name}.{later}")

    async def _ready_for_next(self) -> bool:
        """Wait until the agent is idle, and return whether the Conversation is still open."""
        conversation = self._conversation
        await (conversation.ended.wait() if conversation.ending else conversation.idle())
        return not self._conversation.ended.is_set()

    async def _next_line(self) -> str | None:
        return await self._console.read_message(reader.read_line)

    async def _submit(self, text: str, *, typed: bool = False) -> None:
        if text.strip():
            go_along = self.files and self._conversation.takes_files(text)
            files, self.files = (self.files, ()) if go_along else ((), self.files)
            await self._conversation.submit(text, files=files, typed=typed)

    def _on_event(self, event: Event) -> None:
        self._printer(event)
        if self._notifier and isinstance(event, events.ApprovalRequired | events.InputRequired):
            self._notifier.waiting()
        if self._notifier and isinstance(event, events.ApprovalDecided | events.InputAnswered):
            self._notifier.restore_title()
        match event:
            case CommandOutput(text, "diff"):
                print_patch(text)
            case CommandOutput(text):
                output.line(text)
            case PromptReturned(text, files) if self._editor:
                self._keep(unmentioned(files, text), for_later=True)
                self._editor.put_back(text)
            case events.TurnStarted() | events.SteerDelivered() if event.text in self._queued:
                self._queued.remove(event.text)
                output.notice(f"Now sending: {title_of(event.text)}")
            case events.ErrorOccurred():
                output.error(event.message)
            case events.SecretaryProposed(proposal="accept" | "decline" | "cancel"):
                self._proposed_ids.append(event.request_id)
                if reader.is_terminal():
                    output.notice("Type y or n, then Enter, to decide it yourself.")
            case events.ApprovalDecided() if event.approval_id in self._proposed_ids:
                self._proposed_ids.remove(event.approval_id)
            case events.TurnEnded():
                self._turn_ended(event)
            case _ if self._conversation.has_workers:
                self._on_run_event(event)

    def _on_run_event(self, event: Event) -> None:
        from linx.domain.delivery.events import RunEnded, WorkerEvent
        from linx.domain.delivery.result import Ending
        from linx.frontends.cli.loop.follow import WORK_LEFT, Progress
        from linx.presentation.notices import WORDS

        self._progress = self._progress or Progress(WORDS)
        self._progress(event)
        match event:
            case WorkerEvent(event=events.ApprovalRequired() | events.InputRequired() as asked):
                self._printer(asked)
            case RunEnded(result=result) if result.ending not in (Ending.FINISHED, Ending.STOPPED):
                self._code = WORK_LEFT

    def _turn_ended(self, ended: events.TurnEnded) -> None:
        if error := unanswered_error(ended.refusals):
            self._code = exit_code(error)
            output.error(str(error))
        if ended.reason is events.EndReason.CANCELLED:
            output.notice("Stopped. What had arrived is kept.")
        if self._conversation.queues and ended.reason is events.EndReason.ERROR:
            output.notice("The waiting messages are paused. See /queue.")


async def _run_until(over: Awaitable[object], work: Awaitable[_Result]) -> _Result | None:
    """Return the result of `work`, or cancel it and return None if `over` ends first."""
    working = asyncio.ensure_future(work)
    tasks: list[asyncio.Future[Any]] = [working, asyncio.ensure_future(over)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_and_wait(tasks)
    return None if working.cancelled() else working.result()
