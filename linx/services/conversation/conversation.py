"""A person at work with one Session after another."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Self

import attrs

from linx._util import tasks
from linx._util.ids import short_id
from linx._util.subscribers import Subscribers
from linx.domain.approval import Mode
from linx.domain.conversation import (
    CommandOutput,
    PromptReturned,
    QueuedMessage,
    Queues,
    SessionOpened,
)
from linx.domain.errors import (
    AgentFailure,
    BadInput,
    FailureClass,
    LinxError,
    StorageError,
    is_usage_limit,
)
from linx.domain.events import (
    EndReason,
    ErrorOccurred,
    Event,
    NoteLevel,
    SessionNote,
    SteerDelivered,
    TurnStarted,
)
from linx.domain.masking import Secrets
from linx.domain.session import BUILT_IN, SessionRecord
from linx.domain.thread import Attachment, Author
from linx.domain.turn import IncompleteReply
from linx.ports.agent import AgentCommand, Prompt, Steer
from linx.ports.clock import Clock
from linx.ports.log import Log
from linx.ports.session import Prompter, QueueStore, SessionOptions
from linx.presentation.commands import find_command, is_command, no_such_command, split_command
from linx.services.account import Account
from linx.services.session.session import Session
from linx.services.session.sessions import Sessions

if TYPE_CHECKING:
    from linx.services.approval.approvals import Approvals
    from linx.services.approval.judge import Judge
    from linx.services.backends import Backends
    from linx.services.cluster.session import SessionHandoffs
    from linx.services.conversation.expansion import MessageExpander
    from linx.services.models import Models
    from linx.services.providers import Providers
    from linx.services.symphony import Symphony


class ConversationState(Enum):
    """What a Conversation is doing. It is busy in every state but IDLE.

    IDLE           -> IN_TURN        a message is sent
    IDLE           -> IN_SHELL       the person types `!COMMAND`
    IN_TURN        -> WRITING_INPUT  the turn ended well, auto is on, and nothing is queued
    either of them -> INTERRUPTED    the person stops it; the Secretary then writes no input
    any busy state -> IN_TURN        there is a next message, queued or just written
    any busy state -> IDLE           there is none
    """

    IDLE = auto()
    IN_TURN = auto()
    IN_SHELL = auto()
    WRITING_INPUT = auto()
    INTERRUPTED = auto()


@attrs.frozen(kw_only=True)
class ConversationParts:
    """The services that a Conversation and its slash commands use.

    The factories are called when first needed, so that the screen is up sooner.
    """

    sessions: Sessions
    account: Account
    secrets: Secrets
    clock: Clock
    log: Log
    approvals: Callable[[], "Approvals"]
    providers: Callable[[], "Providers"]
    judge: Callable[[SessionRecord], "Judge"]
    symphony: Callable[[Session, SessionOptions], "Symphony"]
    backends: Callable[[], "Backends"]
    describe_sandbox: Callable[[], str]
    models: Callable[[], "Models"]
    expander: Callable[[Session, SessionOptions], "MessageExpander"]
    queue_store: Callable[[], QueueStore]
    handoffs: Callable[[], "SessionHandoffs"]
    # Runs one of linx's slash commands, given its name and argument.
    run_command: Callable[["Conversation", str, str], Awaitable[None]]
    # Offers the other agents, and returns whether the person took one.
    offer_agent: Callable[["Conversation"], Coroutine[Any, Any, bool]]
    ask_about_repo_servers: Callable[["Conversation"], Awaitable[None]]


class Conversation:
    """Takes what a person types, runs it in a Session, and reports all that follows as events.

    It raises LinxError only on entering, when the Session cannot be opened. Any later error is an
    event, and `failure` is the latest.
    """

    def __init__(
        self, options: SessionOptions, prompter: Prompter | None, parts: ConversationParts
    ) -> None:
        self.options, self.prompter, self.parts = options, prompter, parts
        self._queues = Queues()
        self.failure: BaseException | None = None
        # Set once `/exit` was given and the waiting messages have run.
        self.ended = asyncio.Event()
        # The reply of a command that ended it, for a front-end whose screen goes with it.
        self.exit_message = ""
        self._state = ConversationState.IDLE
        self._session: Session | None = None
        self._symphony: Symphony | None = None
        # For completion, which asks at every key. They are read again after each submit.
        self._custom_commands: list[AgentCommand] | None = None
        self._events: Subscribers[Event] = Subscribers()
        self._changes: Subscribers[None] = Subscribers()
        # The error that the Session has just emitted, so that it is not reported twice.
        self._session_error: ErrorOccurred | None = None
        # Tasks, kept so that they can be cancelled. The first runs while the state is not IDLE.
        self._turns_task: asyncio.Task[None] | None = None
        self._input_task: asyncio.Task[str] | None = None
        self._repair_task: asyncio.Task[bool] | None = None
        self._warm_up_task: asyncio.Task[None] | None = None
        self._exit_task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        await self.switch_to(self.options)
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await tasks.cancel_and_wait(
                filter(None, (self._warm_up_task, self._turns_task, self._exit_task))
            )
            if self._symphony is not None:
                await self._symphony.close()
        finally:
            # The front-end now shows what was not sent.
            if self.queues:
                self._save_queue(self.session, ())
            await self.session.close()

    @property
    def session(self) -> Session:
        assert self._session is not None, "A Conversation is used inside `async with`."
        return self._session

    @property
    def queues(self) -> Queues:
        """The messages that wait. Each change is saved, so that a crash loses none."""
        return self._queues

    @queues.setter
    def queues(self, queues: Queues) -> None:
        before, self._queues = self._queues, queues
        if queues.waiting != before.waiting:
            self._save_queue(self.session, queues.waiting)

    @property
    def symphony(self) -> "Symphony":
        if self._symphony is None:
            self._symphony = self.parts.symphony(self.session, self.options)
            self._symphony.subscribe(self.emit)
        return self._symphony

    @property
    def picker(self) -> Prompter | None:
        """The Prompter, if the person can pick from a list.

        To a script a list is only shown: a question would swallow its next message.
        """
        return self.prompter if self.options.pickers or self.options.interactive else None

    @property
    def commands(self) -> Sequence[AgentCommand]:
        """The slash commands besides linx's own: the backend's, then the user's Markdown ones."""
        if self._custom_commands is None:
            try:
                found = self.parts.expander(self.session, self.options).commands().by_name.values()
            except BadInput:
                # The workspace is gone, which the next message will report.
                return self.session.commands
            self._custom_commands = [
                AgentCommand(name=each.name, description=each.description) for each in found
            ]
        offered = {each.name for each in self.session.commands}
        return [
            *self.session.commands,
            *(c for c in self._custom_commands if c.name not in offered),
        ]

    @property
    def ending(self) -> bool:
        """Whether `end` was called."""
        return self._exit_task is not None

    @property
    def has_workers(self) -> bool:
        return self._symphony is not None and self._symphony.busy

    @property
    def busy(self) -> bool:
        """Whether a turn or a `!COMMAND` runs, or the Secretary is writing the next input."""
        return self._state is not ConversationState.IDLE

    @property
    def resume_command(self) -> str | None:
        """The command line that resumes this Session, or None if nothing was said in it."""
        if self._session is None or not self._session.record.title:
            return None
        start = "linx --resume" if self.options.agent.tools else "linx chat --thread"
        return f"{start} {self.session.id}"

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]:
        """Call back with the events of every Session in turn, and the Conversation's own."""
        return self._events.add(callback)

    def on_change(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back when `busy`, `queues` or the Session's record may have changed."""
        return self._changes.add(lambda _: callback())

    def warm_up(self) -> None:
        """Start the agent and the checkpoints, so that the first message need not wait for them."""
        self._warm_up_task = asyncio.create_task(self._report_errors(self._start_agent()))

    def takes_files(self, text: str) -> bool:
        """Return whether files can go with a text: a message, or a Markdown command."""
        if (command := split_command(text)) is None:
            return not is_command(text)
        if find_command(command[0]):
            return False
        try:
            found = self.parts.expander(self.session, self.options).commands().find(command[0])
        except BadInput:
            return False
        return found is not None and not found.problem

    async def submit(
        self,
        text: str,
        *,
        follow_up: bool = False,
        files: Sequence[Attachment] = (),
        typed: bool = False,
    ) -> None:
        """Run one of linx's slash commands now. Send anything else, or queue it during a turn.

        A Markdown command becomes its text, and the files that the text names with @ go along.
        `typed` says that the person typed it at a terminal. Only then is `!COMMAND` run.
        """
        self._custom_commands = None
        if typed and text.startswith("!") and self.options.agent.tools:
            await self._report_errors(self._start_shell(text))
        elif text.strip() or files:
            await self._report_errors(self._dispatch(text, follow_up, tuple(files)))

    def send(self, text: str, *, follow_up: bool = False, files: Sequence[Attachment] = ()) -> None:
        """Send or queue text as a message, even if it starts with a slash."""
        if self.busy:
            self.queues = self.queues.adding(
                QueuedMessage(text, tuple(files), follow_up, short_id())
            )
            self._offer_steers()
            self.drop_auto_input()
        else:
            self._start_turns(Prompt(text=text, attachments=tuple(files)))
        self._changes.send(None)

    def pop_queued(self) -> str | None:
        """Remove the newest waiting steer, else the newest follow-up, and return it."""
        if (newest := self.queues.newest) and not self.session.withdraw(newest.id):
            self.emit(SessionNote("The agent has been sent that message already."))
            return None
        self.queues, text = self.queues.without_newest()
        self._changes.send(None)
        return text

    def clear_queues(self) -> int:
        """Drop the waiting messages that the agent has not been sent, and return how many."""
        dropped = [each for each in self.queues.waiting if self.session.withdraw(each.id)]
        for each in dropped:
            self.queues = self.queues.without(each.id)
        return len(dropped)

    def resume_queues(self) -> None:
        self.queues = self.queues.pausing(False)
        self._offer_steers()
        if not self.busy and (prompt := self._next_queued()):
            self._start_turns(prompt)

    def drop_auto_input(self) -> None:
        """Stop the Secretary if it is writing the next input."""
        if self._input_task is not None:
            self._input_task.cancel()

    async def cancel(self) -> None:
        """Stop the turn. Waiting messages go on, but the Secretary waits for the person."""
        if self._state is ConversationState.IN_SHELL and self._turns_task is not None:
            self._turns_task.cancel()
            await asyncio.wait([self._turns_task])
            if not self.queues.paused:
                self.resume_queues()
            return
        if self.busy:
            self._state = ConversationState.INTERRUPTED
        self.drop_auto_input()
        if self._repair_task is not None:
            self._repair_task.cancel()
        await self.session.cancel()

    async def halt(self) -> None:
        """Stop the turn, and pause the waiting messages."""
        if (task := self._turns_task) is not None:
            task.cancel()
            await asyncio.wait([task])
        self.queues = self.queues.pausing(True)

    async def idle(self) -> None:
        """Wait until no turn runs and none is about to."""
        while self._turns_task is not None:
            await asyncio.wait([self._turns_task])

    async def wait_for_workers(self) -> None:
        """Wait until it is idle, and any workers have been reported on too."""
        await self.idle()
        if self._symphony is not None:
            await self._report_errors(self._symphony.wait())
            await self.idle()

    def end(self) -> None:
        """Let the waiting messages and any workers finish, then set `ended`."""
        self.drop_auto_input()
        self._exit_task = self._exit_task or asyncio.create_task(self.wait_for_workers())
        self._exit_task.add_done_callback(lambda _: self.ended.set())
        if not (self.busy or self.has_workers):
            self.ended.set()

    async def switch_to(self, options: SessionOptions) -> None:
        """Open another Session, and close this one. If that fails, this one stays."""
        if self.has_workers:
            raise BadInput("Workers report to this Thread. Wait, or stop them with /symphony off.")
        session = await self.parts.sessions.begin(options)
        if session.sandboxed:
            # A resumed Session may have brought the sandbox along. It holds for `/new` too.
            options = attrs.evolve(options, sandbox=True)
        await self.halt()
        await self.wait_for_workers()
        self._symphony = None
        before, self._session, self.options = self._session, session, options
        session.subscribe(self._on_session_event)
        self.emit(SessionOpened(session_id=session.id))
        self._move_queue(before)
        if before is not None:
            if self._warm_up_task is not None:
                self._warm_up_task.cancel()
                self.warm_up()
            await before.close()

    def emit(self, event: Event) -> None:
        """Send an event to the subscribers. A Session has masked its own already."""
        is_own = isinstance(event, CommandOutput | SessionNote | ErrorOccurred)
        self._events.send(self.parts.secrets.mask_all(event) if is_own else event)

    def say(self, text: str) -> None:
        """Show the reply of a slash command."""
        self.emit(CommandOutput(text))

    @property
    def _saves_queue(self) -> bool:
        # Only a person queues messages, and only a Session with tools is one process's alone.
        return self.options.interactive and self.options.agent.tools

    def _save_queue(self, session: Session, waiting: Sequence[QueuedMessage]) -> None:
        if not self._saves_queue:
            return
        try:
            self.parts.queue_store().save(session.id, waiting)
        except StorageError as error:
            self.emit(SessionNote(f"The queue is not saved. {error}", NoteLevel.WARNING))

    def _move_queue(self, before: Session | None) -> None:
        """Save the queue under the new Session, with what a crash of that one left waiting."""
        if before is not None and self.queues:
            self._save_queue(before, ())
        if not self._saves_queue:
            return
        try:
            left = self.parts.queue_store().load(self.session.id) if self.options.resume else ()
        except StorageError as error:
            left = ()
            self.emit(SessionNote(str(error), NoteLevel.WARNING))
        # A steer that the turn had been offered is at the Thread's end already.
        latest = itertools.takewhile(lambda each: each.steer, reversed(self.session.messages))
        in_thread = {each.text for each in latest}
        lost = [each for each in left if each.follow_up or each.text not in in_thread]
        for each in lost:
            self._queues = self._queues.adding(each).pausing(True)
        if left or self.queues:
            self._save_queue(self.session, self.queues.waiting)
        if lost:
            note = (
                f"Messages were queued when linx crashed ({len(lost)}). They follow your next one. "
                "/queue resume sends them now, and /queue clear drops them."
            )
            self.emit(SessionNote(note, NoteLevel.WARNING))

    def _on_session_event(self, event: Event) -> None:
        if isinstance(event, ErrorOccurred):
            self._session_error = event
        elif isinstance(event, SteerDelivered):
            self.queues = self.queues.without(event.steer_id)
            self._changes.send(None)
        self._events.send(event)
        if isinstance(event, TurnStarted):
            self._offer_steers()

    def _offer_steers(self) -> None:
        """Offer the running turn the waiting steers, which stay queued until it has taken them.

        A slash command needs a turn of its own, and nothing may overtake it.
        """
        for each in () if self.queues.paused else self.queues.waiting:
            if each.follow_up or split_command(each.text):
                break
            self.session.offer(
                Steer(id=each.id, text=each.text, attachments=each.files, extends_turn=False)
            )

    async def _dispatch(self, text: str, follow_up: bool, files: tuple[Attachment, ...]) -> None:
        name, argument = split_command(text) or ("", "")
        command, built_in = find_command(name), self.session.record.backend == BUILT_IN
        yields = command and command.yields_to_backend(self.options.interactive)
        if yields and not built_in and await self._agent_offers(name):
            command = None
        if command is not None:
            await self.parts.run_command(self, command.name, argument.strip())
        elif name or "@" in text:
            message = await self.parts.expander(self.session, self.options).expand(text)
            if name and built_in and not message.was_command:
                raise BadInput(no_such_command(name))
            # An editor sends the content of a file that it mentions.
            new = (each for each in message.files if all(each.data != f.data for f in files))
            self.send(message.text, follow_up=follow_up, files=(*files, *new))
            # A moment later, so that they follow the message on the screen.
            for note in message.notes():
                asyncio.get_running_loop().call_soon(self.emit, note)
        else:
            self.send(text, follow_up=follow_up, files=files)

    async def _agent_offers(self, name: str) -> bool:
        # An agent that cannot start offers nothing, and the person can still leave for another.
        await self._report_errors(self.session.start())
        return any(offered.name == name for offered in self.session.commands)

    async def _start_agent(self) -> None:
        # Line by line, a question would swallow the first message. A note points to `/mcp trust`.
        if self.options.pickers and self.session.mcp is not None:
            await self.parts.ask_about_repo_servers(self)
        try:
            await self.session.start()
            self.session.prepare_undo()
        except LinxError as error:
            # A turn that waits for the same start reports this itself.
            if not self.busy:
                self._report(error)
                if await self._repair_key(error):
                    await self._start_agent()

    async def _start_shell(self, line: str) -> None:
        if self.busy:
            # What it changed would count as the turn's, and /undo would take it back.
            self.emit(PromptReturned(line))
            raise BadInput("A !COMMAND cannot run during other work. Wait for that, or stop it.")
        self._start_work(
            ConversationState.IN_SHELL,
            lambda: self.session.shell(line[1:].strip(), on_event=self.emit),
        )

    def _start_turns(self, first: Prompt) -> None:
        self._start_work(ConversationState.IN_TURN, lambda: self._take_turns(first))

    def _start_work(
        self, state: ConversationState, work: Callable[[], Coroutine[Any, Any, object]]
    ) -> None:
        async def run() -> None:
            await self._report_errors(work())

        self._state, self._turns_task = state, asyncio.create_task(run())
        self._turns_task.add_done_callback(self._on_turns_done)

    def _on_turns_done(self, task: asyncio.Task[None]) -> None:
        self._state, self._turns_task = ConversationState.IDLE, None
        # A message may have been queued in the instant since the last look.
        if not task.cancelled() and (prompt := self._next_queued()):
            self._start_turns(prompt)
        self._changes.send(None)

    def _next_queued(self) -> Prompt | None:
        self.queues, message = self.queues.without_next()
        return None if message is None else Prompt(text=message.text, attachments=message.files)

    async def _take_turns(self, first: Prompt) -> None:
        """Run this turn, then those that are queued, then those that the Secretary writes."""
        prompt: Prompt | None = first
        author = Author.USER
        while prompt is not None:
            self._state = ConversationState.IN_TURN
            self._changes.send(None)
            reason = await self._take_turn(prompt, author)
            if prompt := self._next_queued():
                author = Author.USER
            elif reason and not reason.cut_short and (text := await self._auto_input()):
                prompt, author = Prompt(text=text), Author.SECRETARY

    async def _take_turn(self, prompt: Prompt, author: Author) -> EndReason:
        """Run one turn and return how it ended. A failure pauses the queues."""
        session, known = self.session, len(self.session.messages)
        try:
            # Workers would change files for a Session that may only read.
            may_lead = self.options.agent.tools and session.mode is not Mode.PLAN
            leads = session.record.symphony and may_lead
            turn = await session.run(
                await self.symphony.with_symphony_tools(prompt) if leads else prompt, author
            )
        except (Exception, asyncio.CancelledError) as error:
            self.queues = self.queues.pausing(True)
            if len(session.messages) == known:
                # It could not even be stored, so it waits where Alt+Up can take it back.
                unsent = QueuedMessage(prompt.text, prompt.attachments, id=short_id())
                self.queues = self.queues.paused_with(unsent)
            if not isinstance(error, LinxError):
                raise
            self._report(error)
            if not (await self._repair_key(error) or await self._offer_agent(error)):
                self.queues = self.queues.pausing(True)
                return EndReason.ERROR
            if len(session.messages) == known + 1:
                # The Session had added what it has to tell of undos and own commands.
                added = (await session.rewind())[0].attachments[len(prompt.attachments) :]
                prompt = attrs.evolve(prompt, attachments=(*prompt.attachments, *added))
            return await self._take_turn(prompt, author)
        self.queues = self.queues.pausing(False)
        if turn.reason.cut_short and turn.reason is not EndReason.CANCELLED:
            self._report(IncompleteReply(turn.reason, turn.text))
        return turn.reason

    async def _repair_key(self, error: LinxError) -> bool:
        """Offer to replace a refused key. Return whether there is a new one to try."""
        refused = isinstance(error, AgentFailure) and error.failure_class is FailureClass.AUTH
        if not refused or self.prompter is None or not self.options.interactive:
            return False
        from linx.services.conversation.first_run import KeyRepair

        repair = KeyRepair(
            models=self.parts.models(),
            providers=self.parts.providers(),
            backends=self.parts.backends(),
            prompter=self.prompter,
            say=self.say,
        )
        repairing = self._repair_task = asyncio.create_task(repair.offer(self.session))
        await tasks.wait_shielded(repairing, repairing.cancel)
        return not repairing.cancelled() and repairing.result()

    async def _offer_agent(self, error: LinxError) -> bool:
        """At a usage limit, offer the other agents. Return whether the person took one."""
        if not is_usage_limit(error) or not self.options.agent.tools or self.has_workers:
            return False
        offer = self._repair_task = asyncio.create_task(self.parts.offer_agent(self))
        await tasks.wait_shielded(offer, offer.cancel)
        return not offer.cancelled() and offer.result()

    async def _auto_input(self) -> str:
        """Return the Secretary's next input, or "" if it is the person's turn."""
        if self._state is ConversationState.INTERRUPTED or self.ending or self.has_workers:
            return ""
        if not self.session.record.auto:
            return ""
        self._state = ConversationState.WRITING_INPUT
        writing = self._input_task = asyncio.create_task(self._write_input())
        try:
            await asyncio.wait([writing])
        finally:
            self._input_task = None
            writing.cancel()
        if writing.cancelled() or self.queues:
            return ""
        return writing.result() if self._state is ConversationState.WRITING_INPUT else ""

    async def _write_input(self) -> str:
        self.emit(SessionNote("The Secretary is reading the reply…", NoteLevel.PROGRESS))
        try:
            written = await self.parts.judge(self.session.record).next_input(self.session.messages)
        except LinxError as error:
            self.emit(SessionNote(f"Auto waits for you. {error}", NoteLevel.WARNING))
            return ""
        if not written.text:
            self.emit(SessionNote(f"Auto waits for you. {written.reason}"))
        return written.text

    async def _report_errors(self, work: Coroutine[Any, Any, object]) -> None:
        """Run `work`, and turn its error into an event."""
        try:
            await work
        except LinxError as error:
            self._report(error)
        except BrokenPipeError as error:
            self.failure = error
            self.ended.set()
        except Exception as error:
            self.parts.log.write("conversation.failed", error=error)
            self._report(LinxError(f"Unexpected failure: {error!r}. The log has the details."))
        finally:
            self._changes.send(None)

    def _report(self, error: LinxError) -> None:
        self.failure, event = error, ErrorOccurred.of(error)
        already, self._session_error = self._session_error, None
        if event != already:
            self.emit(event)
