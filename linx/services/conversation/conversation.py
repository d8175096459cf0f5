"""A person at work with one Session after another."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, Self

from linx._util import tasks
from linx._util.subscribers import Subscribers
from linx.domain.conversation import CommandOutput, Queues, SessionOpened, Waiting
from linx.domain.errors import AgentFailure, BadInput, FailureClass, LinxError
from linx.domain.events import EndReason, ErrorOccurred, Event, NoteLevel, SessionNote
from linx.domain.session import BUILT_IN
from linx.domain.thread import Attachment, Author
from linx.domain.turn import CutShort
from linx.ports.agent import Prompt
from linx.ports.prompter import Prompter
from linx.ports.session import SessionOptions
from linx.presentation.commands import find_command, split_command
from linx.services.conversation.parts import ConversationParts
from linx.services.session.session import Session

if TYPE_CHECKING:
    from linx.services.symphony.symphony import Symphony

_AUTO_STARTS_AFTER = (EndReason.END_TURN, EndReason.DECLINED)


class Conversation:
    """Takes what is typed, and tells of all that follows as events. It does not raise LinxError.

    Only entering it does, when the Session cannot be opened. `failure` is the latest error.
    """

    def __init__(
        self, options: SessionOptions, prompter: Prompter | None, parts: ConversationParts
    ) -> None:
        self.options, self.prompter, self.parts = options, prompter, parts
        self.queues = Queues()
        self.failure: BaseException | None = None
        # Set once `/exit` was given and the waiting messages have run.
        self.ended = asyncio.Event()
        self._session: Session | None = None
        self._symphony: Symphony | None = None
        self._ender: asyncio.Task[None] | None = None
        self._events: Subscribers[Event] = Subscribers()
        self._changes: Subscribers[None] = Subscribers()
        self._driver: asyncio.Task[None] | None = None
        self._warming: asyncio.Task[None] | None = None
        self._preparing: asyncio.Task[str] | None = None
        self._repairing: asyncio.Task[bool] | None = None
        self._reported: ErrorOccurred | None = None
        self._halted = False

    async def __aenter__(self) -> Self:
        await self.switch_to(self.options)
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await tasks.end(filter(None, (self._warming, self._driver, self._ender)))
            if self._symphony is not None:
                await self._symphony.close()
        finally:
            await self.session.close()

    @property
    def session(self) -> Session:
        assert self._session is not None, "A Conversation is used inside `async with`."
        return self._session

    @property
    def symphony(self) -> "Symphony":
        if self._symphony is None:
            self._symphony = self.parts.symphony(self.session, self.options)
            self._symphony.subscribe(self.emit)
        return self._symphony

    @property
    def ending(self) -> bool:
        return self._ender is not None

    @property
    def has_workers(self) -> bool:
        return self._symphony is not None and self._symphony.busy

    @property
    def busy(self) -> bool:
        """A turn runs, or the Secretary is writing the next input."""
        return self._driver is not None

    @property
    def resume_command(self) -> str | None:
        """What goes on with this Session later. None if nothing was said in it."""
        if self._session is None or not self._session.record.title:
            return None
        start = "linx --resume" if self.options.agent.tools else "linx chat --thread"
        return f"{start} {self.session.id}"

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]:
        """Hear the events of every Session in turn, and the Conversation's own."""
        return self._events.add(callback)

    def on_change(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Hear when `busy`, `queues` or the Session's record may have changed."""
        return self._changes.add(lambda _: callback())

    def warm_up(self) -> None:
        """Start the agent in the background, so that the first message need not wait for it."""
        self._warming = asyncio.create_task(self._reporting(self._start_agent()))

    async def submit(
        self, text: str, *, follow_up: bool = False, files: Sequence[Attachment] = ()
    ) -> None:
        """Run one of linx's slash commands now. Send anything else, or queue it during a turn."""
        if text.strip() or files:
            await self._reporting(self._dispatch(text, follow_up, tuple(files)))

    def send(self, text: str, *, follow_up: bool = False, files: Sequence[Attachment] = ()) -> None:
        """Like `submit`, for text that is a message whatever it starts with."""
        if self.busy:
            self.queues = self.queues.adding(Waiting(text, tuple(files), follow_up))
            self.drop_auto_input()
        else:
            self._drive(Prompt(text=text, attachments=tuple(files)))
        self._changes.send(None)

    def take_back(self) -> str | None:
        """Remove the newest waiting steer, else the newest follow-up, and return it."""
        self.queues, text = self.queues.without_newest()
        self._changes.send(None)
        return text

    def resume_queues(self) -> None:
        self.queues = self.queues.pausing(False)
        if not self.busy and (prompt := self._next_queued()):
            self._drive(prompt)

    def drop_auto_input(self) -> None:
        if self._preparing is not None:
            self._preparing.cancel()

    async def cancel(self) -> None:
        """Stop the turn. Waiting messages go on, but the Secretary waits for the person."""
        self._halted = True
        self.drop_auto_input()
        if self._repairing is not None:
            self._repairing.cancel()
        await self.session.cancel()

    async def halt(self) -> None:
        """Stop the turn, and pause the waiting messages."""
        if (driver := self._driver) is not None:
            driver.cancel()
            await asyncio.wait([driver])
        self.queues = self.queues.pausing(True)

    async def idle(self) -> None:
        """Wait until no turn runs and none is about to."""
        while self._driver is not None:
            await asyncio.wait([self._driver])

    async def settled(self) -> None:
        """Wait until it is idle, and any workers have been reported on too."""
        await self.idle()
        if self._symphony is not None:
            await self._reporting(self._symphony.wait())
            await self.idle()

    def end(self) -> None:
        """Let the waiting messages and any workers finish, then set `ended`."""
        self.drop_auto_input()
        self._ender = self._ender or asyncio.create_task(self.settled())
        self._ender.add_done_callback(lambda _: self.ended.set())
        if not (self.busy or self.has_workers):
            self.ended.set()

    async def switch_to(self, options: SessionOptions) -> None:
        """Open another Session, and close this one. If that fails, this one stays."""
        if self.has_workers:
            raise BadInput("Workers report to this Thread. Wait, or stop them with /symphony off.")
        session = await self.parts.sessions.begin(options)
        await self.halt()
        await self.settled()
        self._symphony = None
        before, self._session, self.options = self._session, session, options
        session.subscribe(self._relay)
        self.emit(SessionOpened(session_id=session.id))
        if before is not None:
            if self._warming is not None:
                self._warming.cancel()
                self.warm_up()
            await before.close()

    def emit(self, event: Event) -> None:
        self._events.send(event)

    def say(self, text: str) -> None:
        self.emit(CommandOutput(text))

    def _relay(self, event: Event) -> None:
        if isinstance(event, ErrorOccurred):
            self._reported = event
        self._events.send(event)

    async def _dispatch(self, text: str, follow_up: bool, files: tuple[Attachment, ...]) -> None:
        name, argument = split_command(text) or ("", "")
        command, built_in = find_command(name), self.session.record.backend == BUILT_IN
        if command and command.yields and not built_in and await self._agent_offers(name):
            command = None
        if command is not None:
            from linx.services.conversation.slash import HANDLERS

            await HANDLERS[command.name](self, argument.strip())
        elif name and built_in:
            raise BadInput(f"There is no command /{name}. See /help.")
        else:
            self.send(text, follow_up=follow_up, files=files)

    async def _agent_offers(self, name: str) -> bool:
        # An agent that cannot start offers nothing, and the person can still leave for another.
        await self._reporting(self.session.start())
        return any(offered.name == name for offered in self.session.commands)

    async def _start_agent(self) -> None:
        try:
            await self.session.start()
        except LinxError as error:
            # A turn that waits for the same start reports this itself.
            if not self.busy:
                self._report(error)
                if await self._repaired(error):
                    await self._start_agent()

    def _drive(self, first: Prompt) -> None:
        self._driver = asyncio.create_task(self._reporting(self._take_turns(first)))
        self._driver.add_done_callback(self._driven)

    def _driven(self, driver: asyncio.Task[None]) -> None:
        self._driver = None
        # A message may have been queued in the instant since the last look.
        if not driver.cancelled() and (prompt := self._next_queued()):
            self._drive(prompt)
        self._changes.send(None)

    def _next_queued(self) -> Prompt | None:
        self.queues, message = self.queues.without_next()
        return None if message is None else Prompt(text=message.text, attachments=message.files)

    async def _take_turns(self, first: Prompt) -> None:
        prompt: Prompt | None = first
        author = Author.USER
        while prompt is not None:
            self._halted = False
            self._changes.send(None)
            reason = await self._take_turn(prompt, author)
            if prompt := self._next_queued():
                author = Author.USER
            elif reason in _AUTO_STARTS_AFTER and (text := await self._auto_input()):
                prompt, author = Prompt(text=text), Author.SECRETARY

    async def _take_turn(self, prompt: Prompt, author: Author) -> EndReason:
        session, known = self.session, len(self.session.messages)
        try:
            leads = session.record.symphony and self.options.agent.tools
            turn = await session.run(
                await self.symphony.briefed(prompt) if leads else prompt, author
            )
        except Exception as error:
            self.queues = self.queues.pausing(True)
            if len(session.messages) == known:
                # It could not even be stored, so it waits where Alt+Up can take it back.
                self.queues = self.queues.holding(Waiting(prompt.text, prompt.attachments))
            if not isinstance(error, LinxError):
                raise
            self._report(error)
            if not await self._repaired(error):
                self.queues = self.queues.pausing(True)
                return EndReason.ERROR
            if len(session.messages) == known + 1:
                await session.rewind()
            return await self._take_turn(prompt, author)
        self.queues = self.queues.pausing(False)
        if turn.reason.cut_short and turn.reason is not EndReason.CANCELLED:
            self._report(CutShort(turn.reason, turn.text))
        return turn.reason

    async def _repaired(self, error: LinxError) -> bool:
        refused = isinstance(error, AgentFailure) and error.failure_class is FailureClass.AUTH
        if not refused or self.prompter is None or not self.options.interactive:
            return False
        from linx.services.conversation.repair import repair_credential

        repair = repair_credential(self.session, self.prompter, self.parts, self.say)
        repairing = self._repairing = asyncio.create_task(repair)
        await tasks.finished(repairing, repairing.cancel)
        return not repairing.cancelled() and repairing.result()

    async def _auto_input(self) -> str:
        if not self.session.record.auto or self._ender or self._halted or self.has_workers:
            return ""
        preparing = self._preparing = asyncio.create_task(self._write_input())
        try:
            await asyncio.wait([preparing])
        finally:
            self._preparing = None
            preparing.cancel()
        return "" if preparing.cancelled() or self.queues or self._halted else preparing.result()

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

    async def _reporting(self, work: Coroutine[Any, Any, None]) -> None:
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
        already, self._reported = self._reported, None
        if event != already:
            self.emit(event)
