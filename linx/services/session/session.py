"""The public face of a Session. A turn itself is in `turn.py`."""

import asyncio
import contextlib
import functools
import json
import weakref
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import attrs

from linx._util.ids import short_id
from linx._util.tasks import streamed, wait_shielded
from linx._util.timestamps import file_stamp
from linx.domain.approval import Approval, Decision, Mode, Question, Request, Verdict
from linx.domain.errors import BadInput
from linx.domain.events import AgentChanged, MessagePosted, SessionEvent, SessionRewound
from linx.domain.model_options import clean_options
from linx.domain.session import BUILT_IN, SessionRecord
from linx.domain.thread import Attachment, Author, Message, Role
from linx.domain.turn import Turn
from linx.domain.usage import ContextUse
from linx.ports.agent import Agent, AgentCommand, ControlledAgent, Prompt, Steer
from linx.ports.session import SessionOptions
from linx.services.session.event_stream import EventStream
from linx.services.session.host import SessionHost, SessionParts
from linx.services.session.turn import TurnRunner, TurnState
from linx.services.session.writer import SessionWriter

if TYPE_CHECKING:
    from linx.domain.checkpoints import TurnReversal
    from linx.ports.commands import CommandResult
    from linx.services.session.changes import SessionChanges

Files = Sequence[str | PathLike[str] | Attachment] | PathLike[str]
# A JSON Schema, or the path of a file that holds one.
Schema = Mapping[str, Any] | str | PathLike[str]


def check_takes_options(record: SessionRecord, options: Mapping[str, Any]) -> None:
    """Raise BadInput if model options are given for an agent that would ignore them."""
    if options.keys() - {"effort"} and record.backend != BUILT_IN:
        raise BadInput(
            f"Model options other than effort are for chat and the built-in agent, and "
            f"{record.backend} has settings of its own. Leave them out."
        )


class Session:
    """One agent at work on a Thread, in a folder. Get one from `client.session(...)`.

    It runs one turn at a time. After a failed or stopped turn it takes the next prompt.
    """

    def __init__(
        self, agent: Agent, writer: SessionWriter, options: SessionOptions, parts: SessionParts
    ) -> None:
        self._writer, self._options, self._parts = writer, options, parts
        self._events = EventStream(lambda: writer.journal, parts.secrets, self._on_event_failure)
        self._host = SessionHost(agent, writer, self._events, options, parts)
        self._turns = TurnRunner(
            changes=self._changes_for_turn,
            host=self._host,
            writer=writer,
            events=self._events,
            secrets=parts.secrets,
            stall_timeout=options.stall_timeout,
        )
        # For `/mcp`. None if it has no MCP server.
        self.mcp = options.agent.mcp
        self._closing: asyncio.Task[None] | None = None
        # Held while the agent is replaced, so that no turn begins with half of each.
        self._switching = asyncio.Lock()

    @property
    def _agent(self) -> Agent:
        return self._host.agent

    @property
    def id(self) -> str:
        """What `resume=` takes. It is also the Thread's id."""
        return self._writer.record.id

    @property
    def record(self) -> SessionRecord:
        """Its backend, workspace, model, title and the tokens used."""
        return self._writer.record

    @property
    def messages(self) -> Sequence[Message]:
        """The Thread's active branch, without a turn that is still running."""
        return self._writer.history

    @property
    def busy(self) -> bool:
        """Whether a turn is running."""
        return self._turns.state is not TurnState.IDLE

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
    def mode(self) -> Mode:
        """What the agent may do unasked."""
        return self.record.mode

    @property
    def effort(self) -> str | None:
        """The reasoning effort that was chosen for this Session, if any."""
        return self.record.options.get("effort")

    @property
    def sandboxed(self) -> bool:
        """Whether the agent and all that it runs are confined."""
        return bool(self._options.sandbox)

    @property
    def context(self) -> ContextUse | None:
        """How full the agent's context is, once it has said."""
        return self.record.context

    @property
    def cost(self) -> float | None:
        """The US dollars spent so far, with the running turn, or None if that is unknown."""
        return self._host.cost

    @property
    def steers_mid_turn(self) -> bool:
        """Whether the agent, once started, takes a steer at its next step."""
        return self._host.steers_mid_turn

    @property
    def stderr_tail(self) -> str:
        """The end of the agent's stderr."""
        return self._parts.secrets.mask(self._agent.stderr_tail)

    # Its name in 0.1.0.
    last_words = stderr_tail

    def subscribe(self, callback: Callable[[SessionEvent], None]) -> Callable[[], None]:
        """Call back with every event. Returns the function that ends the subscription."""
        return self._events.subscribers.add(callback)

    async def start(self) -> None:
        """Start the agent now. Otherwise the first prompt does."""
        self._check_open()
        await self._host.start_agent()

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
        attachments = self._attachments(files)
        prompt = Prompt(text=text, attachments=attachments, meta=meta, read_only=read_only)
        return await self.run(prompt if schema is None else self._with_schema(prompt, schema))

    def stream(self, text: str, *, files: Files = ()) -> AsyncGenerator[SessionEvent, None]:
        """Run one turn and yield its events. Leaving the iterator early stops the turn."""
        running = False

        async def turn() -> None:
            nonlocal running
            running = True
            try:
                await self.prompt(text, files=files)
            finally:
                running = False

        events: AsyncGenerator[SessionEvent, None] = streamed(self.subscribe, turn)
        # After a `break`, asyncio closes it only later, when the next prompt may have come.
        weakref.finalize(events, lambda: self._turns.stop() if running else None)
        return events

    async def run(self, prompt: Prompt, author: Author = Author.USER) -> Turn:
        """Run one turn, for a caller that lends the agent tools or writes for the Secretary."""
        if self._turns.state is TurnState.STOPPING:
            await self._turns.wait()
        async with self._switching:
            self._check_open()
        return await self._turns.run(prompt, author)

    async def steer(self, text: str, *, files: Files = ()) -> bool:
        """Tell the agent something during a turn, and return True once it has it.

        It arrives at the next step if `steers_mid_turn`. Otherwise the turn goes on with it when
        the agent is done. False means that no turn runs, or that it ended first: use `prompt`.
        """
        steer = Steer(id=short_id(), text=text, attachments=self._attachments(files))
        if not (text.strip() or steer.attachments):
            raise BadInput("The message is empty. Give some text or a file.")
        try:
            return await asyncio.shield(self.offer(steer))
        except asyncio.CancelledError:
            self.withdraw(steer.id)
            raise

    def offer(self, steer: Steer) -> asyncio.Future[bool]:
        """Like `steer`, for a caller with a queue of its own. Offering it again changes nothing."""
        return self._host.steers.add(steer)

    def withdraw(self, steer_id: str) -> bool:
        """Take back an offered steer. Return False if it is already on its way to the agent."""
        return self._host.steers.withdraw(steer_id)

    async def compact(self, keep: str = "") -> Turn:
        """Have the agent's context summarised, in a turn of its own. The Thread stays whole.

        `keep` says what the summary must not lose.
        """
        return await self.prompt(f"/compact {keep}".strip())

    async def cancel(self) -> None:
        """Stop the running turn, if any, and wait until what had arrived is kept."""
        self._turns.stop()
        await self._turns.wait()

    async def approve(self, request: Request) -> Decision:
        """Take a request of your own down this Session's approval path."""
        self._check_open()
        return await self._host.approve(request)

    async def decide(
        self,
        approval_id: str,
        verdict: Verdict | str | bool,
        *,
        reason: str = "",
        widened: Sequence[str] = (),
    ) -> Approval:
        """Decide a waiting request as the person. Returns what stands.

        The agent is told the `reason` for a refusal.
        """
        approvals = self._parts.approvals()
        return await approvals.decide(approval_id, verdict, reason=reason, widened=widened)

    async def answer(self, question_id: str, content: Mapping[str, Any] | None) -> Question:
        """Answer a waiting question as the person, or decline it with None."""
        return await self._parts.approvals().answer(question_id, content)

    async def models(self) -> Sequence[str]:
        """Return the models that the agent offers."""
        await self.start()
        return await self._agent.models()

    async def set_model(self, model: str) -> None:
        """Use another model from the next turn on."""
        await self.start()
        await self._agent.set_model(model)
        await self._writer.save_if_begun()

    async def set_options(self, options: Mapping[str, Any]) -> None:
        """Change the model's `effort`, `max_tokens` or `temperature`. None switches one off.

        A backend takes only `effort`, and only if it offers that.
        """
        check_takes_options(self.record, options := clean_options(options))
        if options.get("effort"):
            await self._check_settings(options=options)
        self._writer.change(options={**self.record.options, **options})
        await self._writer.save_if_begun()

    async def efforts(self) -> Sequence[str]:
        """Return the levels of reasoning effort that the agent offers."""
        await self.start()
        return await self._agent.efforts() if isinstance(self._agent, ControlledAgent) else ()

    async def set_mode(self, mode: Mode | str) -> None:
        """Change what the agent may do unasked, from its next request on."""
        if (chosen := Mode.of(mode)) is Mode.PLAN:
            await self._check_settings(mode=chosen, options={})
        self._host.set_mode(chosen)
        await self._writer.save_if_begun()

    async def switch_agent(self, backend: str, *, model: str | None = None) -> None:
        """Stop the turn, and go on under another agent, which is given the conversation so far.

        `linx` is the built-in one. If the agent cannot start, the present one stays.
        """
        self._check_open()
        if not self._options.agent.tools:
            raise BadInput(f"A chat has no agent. Go on with `linx --resume {self.id} --backend`.")
        if (name := backend.strip().lower()) == self.record.backend:
            return await self.set_model(model) if model else None
        named = attrs.evolve(self._options.agent, model_was_named=bool(model))
        agent = self._parts.agent(name, named)
        async with self._switching:
            await self.restart()
            await self._host.renew_sandbox()
            before, agent_before = self.record, self._agent
            record = before.with_backend(name)
            self._replace_agent(attrs.evolve(record, model=model or record.model), agent)
            try:
                await self._host.start_agent()
            except BaseException:
                await self._host.stop_agent()
                self._replace_agent(before, agent_before)
                await self._host.renew_sandbox()
                raise
        self._events.emit(
            AgentChanged(
                backend=name,
                previous=before.backend,
                model=self.record.model,
                credential=self.credential,
            )
        )
        return None

    async def switch(self, *, auto: bool | None = None, symphony: bool | None = None) -> None:
        """Switch auto or Symphony. With auto on, the Secretary judges what no rule covers."""
        given = {"auto": auto, "symphony": symphony}
        self._writer.change(**{name: on for name, on in given.items() if on is not None})
        if self.record.auto:
            self._host.auto_off.clear()
        else:
            self._host.auto_off.set()
        await self._writer.save_if_begun()

    def trace(self, on: bool) -> None:
        """Start or stop sending out the protocol's traffic too, as `debug` notes."""
        self._events.tracing = on

    async def post(self, text: str) -> None:
        """Add a Message from the Secretary to the Thread, once no turn is running."""
        while self.busy:
            await self._turns.wait()
        self._check_open()
        message = await self._writer.store_prompt(text, (), Role.ASSISTANT, Author.SECRETARY)
        await self._writer.store_replies(message, ())
        self._events.emit(MessagePosted(message_id=message.id, text=message.text))

    async def rewind(self, turns: int = 1) -> Sequence[Message]:
        """Stop, and take back the last turns. Files stay as they are. Returns what was dropped."""
        if turns < 1:
            raise BadInput("The number of turns must be 1 or more.")
        self._check_open()
        await self.cancel()
        await self._host.wait_for_startup()
        dropped = await self._writer.abandon(turns)
        if dropped:
            self._writer.change(agent_session_id=None, context=None)
            self._host.steers.pop_refusal_reasons()
            await self._agent.forget()
            await self._writer.save()
            self._events.emit(SessionRewound(abandoned=tuple(each.id for each in dropped)))
        return dropped

    def prepare_undo(self) -> None:
        """Read the workspace in the background, so that the first turn's checkpoint is quick."""
        if not (self.busy or self.closed) and (changes := self._changes_for_turn()):
            changes.prepare()

    async def undo(self) -> "TurnReversal":
        """Take back the file changes of the last turn that made any. The Thread stays as it is.

        Edits made before or after that turn stay. On a clash it raises, and changes nothing.
        """
        self._check_idle()
        return await self._changes.checkpoints().undo.reverse(undo=True)

    async def redo(self) -> "TurnReversal":
        """Bring back the file changes that the last `undo` took back."""
        self._check_idle()
        return await self._changes.checkpoints().undo.reverse(undo=False)

    async def diff(self, *, whole: bool = False) -> str:
        """Return a unified diff of the last turn that changed files, or of the `whole` Session."""
        self._check_idle()
        return self._parts.secrets.mask(await self._changes.checkpoints().undo.diff(whole=whole))

    async def export(self, file: str | PathLike[str] | None = None) -> str:
        """Write the Thread as Markdown to a new file, named from the workspace. Return its path."""
        from linx.presentation.export import thread_markdown

        if not self.messages:
            raise BadInput("There is nothing to export: no turn of this Thread has ended yet.")
        parts, record = self._parts, self.record
        # Masked again, as a key may have become known since, and before any escaping can hide one.
        masked = parts.secrets.mask_all(record), parts.secrets.mask_all(tuple(self.messages))
        name = file or f"linx-{record.short_id}-{file_stamp(parts.clock.now())}.md"
        return parts.create_file(record.workspace, name, thread_markdown(*masked))

    async def shell(
        self, command: str, *, on_event: Callable[[SessionEvent], None] = lambda event: None
    ) -> "CommandResult":
        """Run a command of your own, with no Approval. The agent sees it with the next prompt.

        `on_event` gets its growing output, as a tool call. Cancelling this stops the command.
        """
        from linx.services.session.shell import run_own_command

        self._check_idle()
        environment, tell = self._host.environment, self._changes.pending_notes.append
        return await run_own_command(command, environment, self._parts.secrets, on_event, tell)

    async def handoff(self, cluster: str, text: str = "") -> str:
        """Stop the turn, have a cluster go on with the work, and close. Return the run's id.

        `text` says what is left to do. Resuming the Session brings its Messages and changes back.
        """
        self._check_open()
        return await self._parts.hand_off(self, self._options, cluster, text)

    async def restart(self) -> None:
        """End the agent's process. The next turn starts it again, with the keys of that time."""
        await self.cancel()
        await self._host.stop_agent()

    async def close(self) -> None:
        """Stop the turn, end the agent and save the Session. It can be resumed later."""
        self._closing = self._closing or asyncio.create_task(self._close())
        await wait_shielded(self._closing, lambda: None)
        self._closing.result()

    async def _close(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._writer.close)
            stack.push_async_callback(self._host.close)
            if "_changes" in vars(self):
                stack.push_async_callback(self._changes.close)
            await self.restart()

    def _replace_agent(self, record: SessionRecord, agent: Agent) -> None:
        self._writer.switch_agent(record, self._parts.journals)
        self._host.agent = agent

    async def _check_settings(self, **fields: Any) -> None:
        """Raise BadInput if a backend could not keep to these fields of the record."""
        if self.record.backend != BUILT_IN and isinstance(self._agent, ControlledAgent):
            await self.start()
            await self._agent.check_settings(attrs.evolve(self.record, **fields))

    def _attachments(self, files: Files) -> tuple[Attachment, ...]:
        read = self._parts.read_attachment
        files = [files] if isinstance(files, str | PathLike) else files
        return tuple(each if isinstance(each, Attachment) else read(each) for each in files)

    def _with_schema(self, prompt: Prompt, source: Schema) -> Prompt:
        if self.record.backend != BUILT_IN:
            raise BadInput(f"{self.record.backend} takes no schema. Use the built-in agent.")
        schema = self._parts.read_schema(source)
        # Also said in words, since many servers ignore a schema or only use it as a filter.
        document = json.dumps(schema.document, ensure_ascii=False)
        text = f"{prompt.text}\n\nAnswer with only JSON that fits this JSON Schema:\n{document}"
        return attrs.evolve(prompt, text=text.lstrip(), schema=schema)

    def _on_event_failure(self, error: Exception) -> None:
        self._turns.fail(error)

    @functools.cached_property
    def _changes(self) -> "SessionChanges":
        from linx.services.session.changes import SessionChanges

        return SessionChanges(self._writer, self._events, self._options, self._parts)

    def _changes_for_turn(self) -> "SessionChanges | None":
        """Return the SessionChanges for a turn.

        That is None if they are not loaded, and the Session is a chat or a backend outside git.
        """
        record = self.record
        can_undo = self._options.agent.tools and (
            record.backend == BUILT_IN or self._parts.is_under_git(record.workspace)
        )
        return self._changes if can_undo or "_changes" in vars(self) else None

    def _check_idle(self) -> None:
        self._check_open()
        if self.busy:
            raise BadInput("A turn is still running in this Session. Wait for it, or stop it.")

    def _check_open(self) -> None:
        if self.closed:
            raise BadInput(f"This Session is closed. Open it again with resume={self.id!r}.")
