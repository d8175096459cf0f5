"""The one Session: any agent at work on a Thread."""

import asyncio
import json
import weakref
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import attrs

from linx._util.tasks import finished, streamed
from linx.domain.approval import Approval, Decision, Question, Request, Verdict
from linx.domain.errors import AgentFailure, BadInput, FailureClass, LinxError
from linx.domain.events import (
    EndReason,
    ErrorOccurred,
    Event,
    MessagePosted,
    NoteLevel,
    SessionNote,
    SessionRewound,
    SessionStarted,
    TurnEnded,
    TurnStarted,
)
from linx.domain.model_options import clean_options
from linx.domain.session import BUILT_IN, SessionRecord
from linx.domain.thread import Attachment, Author, Message, Role
from linx.domain.turn import Turn
from linx.ports.agent import Agent, AgentCommand, Outcome, Prompt
from linx.ports.session import SessionOptions
from linx.services.session.event_stream import EventStream
from linx.services.session.host import SessionHost, SessionParts
from linx.services.session.watchdog import Watchdog
from linx.services.session.writer import SessionWriter

Files = Sequence[str | PathLike[str] | Attachment] | PathLike[str]
# A JSON Schema, or the path of a file that holds one.
Schema = Mapping[str, Any] | str | PathLike[str]


def check_takes_options(record: SessionRecord, options: Mapping[str, Any]) -> None:
    """Raise BadInput if model options are given for an agent that would ignore them."""
    if options and record.backend != BUILT_IN:
        raise BadInput(
            f"Model options are for chat and the built-in agent, and {record.backend} has "
            "settings of its own. Leave them out."
        )


class Session:
    """One agent at work on a Thread, in a folder. Get one from `client.session(...)`.

    It runs one turn at a time. After a failed or stopped turn it takes the next prompt.
    """

    def __init__(
        self, agent: Agent, book: SessionWriter, options: SessionOptions, parts: SessionParts
    ) -> None:
        self._agent, self._book, self._options, self._parts = agent, book, options, parts
        self._events = EventStream(book.journal, parts.secrets, self._fail)
        self._host = SessionHost(book, self._events, options, parts)
        self._resumed, self._announced = bool(book.history), False
        self._starting: asyncio.Task[None] | None = None
        self._turn: asyncio.Task[Turn] | None = None
        self._work: asyncio.Task[Outcome] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._stopping = False
        self._failure: Exception | None = None

    @property
    def id(self) -> str:
        """What `resume=` takes. It is also the Thread's id."""
        return self._book.record.id

    @property
    def record(self) -> SessionRecord:
        """Its backend, workspace, model, title and the tokens used."""
        return self._book.record

    @property
    def messages(self) -> Sequence[Message]:
        """The Thread's active branch, without a turn that is still running."""
        return self._book.history

    @property
    def busy(self) -> bool:
        """Whether a turn is running."""
        return self._turn is not None and not self._turn.done()

    @property
    def closed(self) -> bool:
        """Whether it takes no more prompts. `client.session(resume=...)` opens it again."""
        return self._closing is not None

    @property
    def credential(self) -> str:
        """Who pays, in words, once the agent has started."""
        return self._agent.credential

    @property
    def commands(self) -> Sequence[AgentCommand]:
        """The slash commands that the agent offers."""
        return self._agent.commands

    @property
    def last_words(self) -> str:
        """The end of the agent's stderr."""
        return self._parts.secrets.mask(self._agent.last_words)

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]:
        """Call back with every event. Returns the function that ends the subscription."""
        return self._events.subscribers.add(callback)

    async def start(self) -> None:
        """Start the agent now. Otherwise the first prompt does."""
        self._check_open()
        if self._starting is None:
            self._starting = asyncio.create_task(self._start())
            # Whoever waits is told of a failure, and after a stopped turn nobody does.
            self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._starting)

    async def prompt(
        self,
        text: str,
        *,
        files: Files = (),
        meta: Mapping[str, Any] | None = None,
        read_only: bool = False,
        schema: Schema | None = None,
    ) -> Turn:
        """Run one turn. A failure of the agent raises AgentFailure, and what had arrived is kept.

        `files` are text or images. `meta` reaches a backend as `_meta`. `read_only` takes away
        the built-in agent's tools that write. With a `schema`, the built-in agent's reply is JSON
        that fits it, or the turn fails.
        """
        read = self._parts.read_attachment
        files = [files] if isinstance(files, str | PathLike) else files
        attachments = tuple(each if isinstance(each, Attachment) else read(each) for each in files)
        prompt = Prompt(text=text, attachments=attachments, meta=meta, read_only=read_only)
        return await self.run(prompt if schema is None else self._with_schema(prompt, schema))

    def stream(self, text: str, *, files: Files = ()) -> AsyncGenerator[Event, None]:
        """Run one turn and yield its events. Leaving the iterator early stops the turn."""
        running = False

        async def turn() -> None:
            nonlocal running
            running = True
            try:
                await self.prompt(text, files=files)
            finally:
                running = False

        events: AsyncGenerator[Event, None] = streamed(self.subscribe, turn)
        # After a `break`, asyncio closes it only later, when the next prompt may have come.
        weakref.finalize(events, lambda: self._stop() if running else None)
        return events

    async def run(self, prompt: Prompt, author: Author = Author.USER) -> Turn:
        """Like `prompt`, for a caller that lends the agent tools or writes for the Secretary."""
        if self._stopping and self.busy:
            await self.cancel()
        self._check_idle()
        if not (prompt.text.strip() or prompt.attachments):
            raise BadInput("The message is empty. Give some text or a file.")
        self._stopping = False
        turn = self._turn = asyncio.create_task(self._take_turn(prompt, author))
        await finished(turn, self._stop)
        return turn.result()

    async def cancel(self) -> None:
        """Stop the running turn, if any, and wait until what had arrived is kept."""
        if self._turn is not None:
            self._stop()
            await asyncio.wait([self._turn])

    async def approve(self, request: Request) -> Decision:
        """Take a request of your own down this Session's approval path."""
        self._check_open()
        return await self._host.approve(request)

    async def decide(
        self, approval_id: str, verdict: Verdict | str | bool, *, widened: Sequence[str] = ()
    ) -> Approval:
        """Decide a waiting request as the person. Returns what stands."""
        return await self._parts.approvals().decide(approval_id, verdict, widened=widened)

    async def answer(self, question_id: str, content: Mapping[str, Any] | None) -> Question:
        """Answer a waiting question as the person, or decline it with None."""
        return await self._parts.approvals().answer(question_id, content)

    async def models(self) -> Sequence[str]:
        """The models that the agent offers."""
        await self.start()
        return await self._agent.models()

    async def set_model(self, model: str) -> None:
        """Use another model from the next turn on."""
        await self.start()
        await self._agent.set_model(model)
        await self._book.keep_changes()

    async def set_options(self, options: Mapping[str, Any]) -> None:
        """Change the model's `effort`, `max_tokens` or `temperature`. None switches one off."""
        check_takes_options(self.record, options)
        self._book.change(options={**self.record.options, **clean_options(options)})
        await self._book.keep_changes()

    async def switch(self, *, auto: bool | None = None, symphony: bool | None = None) -> None:
        """With `auto` on, the Secretary judges the requests that no rule or grant covers."""
        given = {"auto": auto, "symphony": symphony}
        self._book.change(**{name: on for name, on in given.items() if on is not None})
        if self.record.auto:
            self._host.auto_off.clear()
        else:
            self._host.auto_off.set()
        await self._book.keep_changes()

    def trace(self, on: bool) -> None:
        """Whether the protocol's traffic is also sent out, as `debug` notes."""
        self._events.tracing = on

    async def post(self, text: str) -> None:
        """Add a Message from the Secretary to the Thread, once no turn is running."""
        while self._turn is not None and self.busy:
            await asyncio.wait([self._turn])
        self._check_open()
        message = await self._book.begin(text, (), Role.ASSISTANT, Author.SECRETARY)
        await self._book.end(message, ())
        self._events.emit(MessagePosted(message_id=message.id, text=message.text))

    async def rewind(self, turns: int = 1) -> Sequence[Message]:
        """Stop, and take back the last turns. Files stay as they are. Returns what was dropped."""
        if turns < 1:
            raise BadInput("The number of turns must be 1 or more.")
        self._check_open()
        await self.cancel()
        if self._starting is not None:
            await asyncio.wait([self._starting])
        dropped = await self._book.abandon(turns)
        if dropped:
            self._book.change(agent_session_id=None)
            await self._agent.forget()
            await self._book.keep()
            self._events.emit(SessionRewound(abandoned=tuple(each.id for each in dropped)))
        return dropped

    async def restart(self) -> None:
        """End the agent's process. The next turn starts it again, with the keys of that time."""
        await self.cancel()
        if (starting := self._starting) is not None:
            starting.cancel()
            await asyncio.wait([starting])
        self._starting = None
        await self._agent.close()

    async def close(self) -> None:
        """Stop the turn, end the agent and save the Session. It can be resumed later."""
        self._closing = self._closing or asyncio.create_task(self._close())
        await finished(self._closing, lambda: None)
        self._closing.result()

    async def _close(self) -> None:
        try:
            await self.restart()
        finally:
            await self._book.close()

    async def _start(self) -> None:
        held: list[Event] = []
        self._host.held = held
        try:
            await self._agent.start(self._host)
            await self._book.keep_changes()
        except BaseException:
            self._starting = None
            raise
        finally:
            self._host.held = None
            self._announce()
            for event in held:
                self._events.emit(event)
        for warning in self._agent.unenforceable(self._options.deny) if self._options.deny else ():
            self._events.emit(SessionNote(warning, NoteLevel.WARNING))

    def _announce(self) -> None:
        if not self._announced:
            self._announced, record = True, self.record
            self._events.emit(
                SessionStarted(
                    session_id=record.id,
                    thread_id=record.thread_id,
                    backend=record.backend,
                    model=record.model,
                    cwd=record.workspace,
                    credential=self.credential,
                    resumed=self._resumed,
                )
            )

    async def _take_turn(self, prompt: Prompt, author: Author) -> Turn:
        # Kept before the agent is even started, so that no failure can lose what was typed.
        message = await self._book.begin(prompt.text, prompt.attachments, Role.USER, author)
        self._host.take_refusals()
        work = self._work = asyncio.create_task(self._perform(prompt, message))
        if self._stopping or self._failure:
            work.cancel()
        await finished(work, work.cancel)
        self._work = None
        self._open_reply(message)
        failure = self._failure or (None if work.cancelled() else work.exception())
        outcome = Outcome(reason=EndReason.ERROR if failure else EndReason.CANCELLED)
        if not (failure or work.cancelled()):
            outcome = work.result()
        return await self._end_turn(message, outcome, failure)

    async def _perform(self, prompt: Prompt, message: Message) -> Outcome:
        await self.start()
        self._open_reply(message)
        host, seconds = self._host, self._options.stall_timeout
        if seconds:
            host.watchdog = Watchdog(seconds, lambda: host.is_waiting, self._stalled)
        try:
            return await self._agent.prompt(prompt)
        finally:
            if host.watchdog is not None:
                host.watchdog.stop()
                host.watchdog = None

    def _open_reply(self, message: Message) -> None:
        if self._events.reply is None:
            self._announce()
            self._events.begin(message)
            self._events.emit(
                TurnStarted(message_id=message.id, text=message.text, author=message.author)
            )

    async def _end_turn(
        self, message: Message, outcome: Outcome, failure: BaseException | None
    ) -> Turn:
        refusals, reason = self._host.take_refusals(), outcome.reason
        if reason is EndReason.CANCELLED and refusals and not self._stopping:
            reason = EndReason.DECLINED
        assert self._events.reply is not None
        usage = self._events.reply.usage + outcome.usage
        ended = TurnEnded(reason=reason, usage=usage, refusals=refusals)
        replies = self._events.end(ended)
        try:
            error = None if failure is None else str(failure)
            self._book.change(usage=self.record.usage + usage, error=error)
            await self._book.end(message, replies)
        except LinxError as unsaved:
            failure, ended = unsaved, attrs.evolve(ended, reason=EndReason.ERROR)
        if failure is not None:
            self._events.emit(self._reported(failure))
        self._events.emit(ended)
        failure, self._failure = failure or self._failure, None
        if failure is not None:
            raise failure
        return Turn(reason=reason, usage=usage, refusals=refusals, messages=tuple(replies))

    def _with_schema(self, prompt: Prompt, source: Schema) -> Prompt:
        if self.record.backend != BUILT_IN:
            raise BadInput(f"{self.record.backend} takes no schema. Use the built-in agent.")
        schema = self._parts.read_schema(source)
        # Also said in words, since many servers ignore a schema or only use it as a filter.
        document = json.dumps(schema.document, ensure_ascii=False)
        text = f"{prompt.text}\n\nAnswer with only JSON that fits this JSON Schema:\n{document}"
        return attrs.evolve(prompt, text=text.lstrip(), schema=schema)

    def _reported(self, failure: BaseException) -> ErrorOccurred:
        if not isinstance(failure, LinxError):
            return ErrorOccurred(message=f"Unexpected failure: {failure!r}")
        failure.args = (self._parts.secrets.mask(str(failure)),)
        return ErrorOccurred.of(failure)

    def _stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            if self._work is not None and self._failure is None:
                self._work.cancel()

    def _fail(self, error: Exception) -> None:
        """End the running turn with this error, or else the next one."""
        if self._failure is None:
            self._failure = error
            if self._work is not None and not self._stopping:
                self._work.cancel()

    def _stalled(self) -> None:
        words = f"\nThe end of its stderr:\n{self.last_words}" if self.last_words else ""
        message = (
            f"{self.record.backend} did no work for {self._options.stall_timeout:g} s, so its turn "
            f"was stopped. Send a message to go on, or raise stall_timeout in config.toml.{words}"
        )
        self._fail(AgentFailure(message, FailureClass.STALL))

    def _check_open(self) -> None:
        if self.closed:
            raise BadInput(f"This Session is closed. Open it again with resume={self.id!r}.")

    def _check_idle(self) -> None:
        self._check_open()
        if self.busy:
            raise BadInput("A turn is still running in this Session. Wait for it, or cancel it.")
