"""Opening Sessions, and finding earlier ones."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from os import PathLike

import attrs

from linx._util.ids import new_id, short_id
from linx._util.timestamps import file_stamp
from linx.domain.approval import Mode
from linx.domain.config import Config
from linx.domain.errors import BadInput, NotFound
from linx.domain.providers import Credential
from linx.domain.session import BUILT_IN, Handoff, SessionRecord, SessionStatus, chat_of
from linx.domain.thread import Message, active_branch
from linx.ports.agent import Agent
from linx.ports.pod import LocalStore
from linx.ports.session import SessionOptions
from linx.services.session.host import SessionParts
from linx.services.session.session import Session, check_takes_options
from linx.services.session.writer import CrashRecovery, SessionWriter

Folder = str | PathLike[str]


@attrs.frozen
class Match:
    """A Session whose Thread holds the words searched for, and a Message that has them all."""

    session: SessionRecord
    message: Message


@attrs.define(kw_only=True)
class Sessions:
    """Every Session in this Pod. A worker's is found by its id, and is in no list."""

    _store: LocalStore
    _recovery: CrashRecovery
    _parts: SessionParts
    _config: Callable[[], Config]
    _existing_folder: Callable[[Folder | None], str]
    # Brings the Solid Pod's list of Threads here, or one Thread whole.
    _fetch: Callable[[str | None], Awaitable[None]]
    # Ends the absence of a Session that was handed to a cluster, or raises why it cannot.
    _bring_back: Callable[[SessionRecord, Handoff], Awaitable[None]]
    _open: list[Session] = attrs.field(factory=list, init=False)

    @contextlib.asynccontextmanager
    async def open(self, options: SessionOptions) -> AsyncIterator[Session]:
        """Open a new or resumed Session, and close it at the end of the block."""
        session = await self.begin(options)
        try:
            yield session
        finally:
            await session.close()

    async def begin(self, options: SessionOptions, draft: SessionRecord | None = None) -> Session:
        """Open a Session that the caller closes. The agent starts with the first prompt."""
        chosen, options = options.sandbox, await self._prepare(options)
        if options.resume is None:
            record, history = draft or self.draft(options), []
            stored = record
        else:
            record = self._resumed(stored := await self._resumable_record(options.resume), options)
            history = await self.messages(record.id)
        if options.agent.tools:
            # Only the caller's own "no" lets a Session out of the sandbox.
            if chosen is None and record.was_confined:
                options = attrs.evolve(options, sandbox=True)
            record = record.confined(bool(options.sandbox))
        check_takes_options(record, options.model_options)
        mcp = self._parts.open_mcp(options, record)
        options = attrs.evolve(options, agent=attrs.evolve(options.agent, mcp=mcp))
        named = attrs.evolve(
            options.agent,
            model_was_named=bool(options.model),
            effort_was_named=bool(options.model_options.get("effort")),
        )
        agent = self._parts.agent(record.backend, named)
        # The journal of the agent that had it last tells whether another process owns it.
        writer = self._writer(
            stored if stored.backend != record.backend else record, history, options
        )
        writer.switch_agent(record, self._parts.journals)
        return self._session(agent, writer, options)

    async def observe(self, options: SessionOptions, agent: Agent) -> Session:
        """Open and store a Session around an Agent of the caller's own. The caller closes it."""
        # Such an agent is already at work when its turn begins, too soon for a checkpoint.
        options = await self._prepare(attrs.evolve(options, checkpoints=False))
        writer = self._writer(self.draft(options), [], options)
        session = self._session(agent, writer, options)
        await writer.save()
        return session

    async def check(self, options: SessionOptions) -> None:
        """Raise the error, if any, that these rules or the config would give a new Session."""
        await self._prepare(options)

    async def learn_keys(self) -> None:
        """Have the keys stored on this machine masked, before text that may hold one is kept."""
        for credential in await self._store.list(Credential):
            self._parts.secrets.add(credential.api_key)

    def draft(self, options: SessionOptions) -> SessionRecord:
        """Return the record of a new Session, stored nowhere yet."""
        backend, now = (options.backend or BUILT_IN).lower(), self._parts.clock.now()
        id = new_id() if backend == BUILT_IN else f"auto_{file_stamp(now)}_{short_id()}"
        return SessionRecord(
            id=id,
            thread_id=id,
            created=now,
            chat=options.chat or chat_of(backend),
            backend=backend,
            workspace=self._existing_folder(options.cwd),
            model=options.model,
            system=self._parts.secrets.mask_all(options.system),
            options=options.model_options,
            agent_args=options.agent_args,
            mode=options.mode or Mode.ASK,
            auto=options.auto,
            issue_id=options.issue_id,
        )

    async def get(self, id: str) -> SessionRecord:
        """Return the Session with this id, start of an id, short id, or agent's id."""
        if not (id := id.strip()):
            raise BadInput("The id is empty. Give a Thread's id, as /threads shows it.")
        found = await self._matching(id)
        if not found:
            # The Pod's list has only the latest, so an older one is asked for by its id.
            await self._fetch(None)
            await self._fetch(id)
            await self._recovery.import_archives()
            found = await self._matching(id)
        if not found:
            raise NotFound(f"There is no Thread {id}. See /threads, or `linx --resume`.")
        if len(found) > 1:
            raise BadInput(f"More than one Thread starts with {id}. Give more of the id.")
        return found[0]

    async def messages(self, id: str) -> list[Message]:
        """Return the active branch of a Thread, by its whole id."""
        await self._fetch(id)
        return active_branch(await self._store.list(Message, thread_id=id))

    async def every_message(self, id: str) -> Sequence[Message]:
        """Return all Messages of a Thread, also those that a rewind took back."""
        return await self._store.list(Message, thread_id=id)

    async def recent(
        self, *, backend: str | None = None, cwd: Folder | None = None, limit: int = 20
    ) -> Sequence[SessionRecord]:
        """List the latest first, of one backend or folder if given. The LinX CLI's count too."""
        await self._fetch(None)
        await self._recovery.import_archives()
        return await self._recent(backend, cwd, limit)

    async def latest(
        self, *, backend: str | None = None, cwd: Folder | None = None
    ) -> SessionRecord:
        """Return the Session that `--continue` takes, or raise NotFound."""
        await self._fetch(None)
        found = await self._recent(backend, cwd, 1) or await self.recent(backend=backend, cwd=cwd)
        if not found:
            where = "" if cwd is None else f" in {self._existing_folder(cwd)}"
            raise NotFound(f"There is nothing to continue{where}. Leave out --continue to start.")
        return found[0]

    async def search(self, text: str, *, limit: int = 20) -> Sequence[Match]:
        """Find the latest Sessions with a Message that holds every word, in any script."""
        await self._recovery.recover_crashed()
        if not (found := await self._store.search(text, limit=limit)):
            await self._recovery.import_archives()
            found = await self._store.search(text, limit=limit)
        matches = []
        for message in found:
            if (record := await self._store.get(SessionRecord, message.thread_id)) is not None:
                matches.append(Match(record, message))
        return matches

    async def close(self) -> None:
        """Close the Sessions that are still open. The end of `linx.open()` calls this."""
        async with contextlib.AsyncExitStack() as stack:
            for session in self._open:
                if not session.closed:
                    stack.push_async_callback(session.close)

    async def _resumable_record(self, id: str) -> SessionRecord:
        """Return a Session to resume, with what it did on a cluster if it was handed to one."""
        record = await self.get(id)
        if await self._store.get(Handoff, record.id) is None:
            return record
        # Owning the journal keeps out a process that is sending it, or bringing it back too.
        journal = self._parts.journals.open(record, shared=False)
        try:
            if handoff := await self._store.get(Handoff, record.id):
                await self._fetch(record.id)
                await self._bring_back(await self.get(record.id), handoff)
        finally:
            journal.close(discard=True)
        return await self.get(record.id)

    async def _recent(
        self, backend: str | None, cwd: Folder | None, limit: int
    ) -> Sequence[SessionRecord]:
        await self._recovery.recover_crashed()
        where: dict[str, str | None] = {"issue_id": None}
        where |= {"backend": backend.lower()} if backend else {}
        where |= {} if cwd is None else {"workspace": self._existing_folder(cwd)}
        return await self._store.recent(SessionRecord, limit=limit, offset=0, **where)

    async def _matching(self, id: str) -> Sequence[SessionRecord]:
        if (exact := await self._store.get(SessionRecord, id)) is not None:
            return [exact]
        if found := await self._store.starting_with(SessionRecord, id, limit=2):
            return found
        if found := await self._store.recent(SessionRecord, agent_session_id=id, limit=1):
            return found
        whole = [each for each in await self._store.ids(SessionRecord) if each.endswith(f"_{id}")]
        return [record for each in whole if (record := await self._store.get(SessionRecord, each))]

    def _writer(
        self, record: SessionRecord, history: list[Message], options: SessionOptions
    ) -> SessionWriter:
        journal = self._parts.journals.open(record, shared=not options.agent.tools)
        return SessionWriter(
            record=record,
            history=history,
            journal=journal,
            store=self._store,
            clock=self._parts.clock,
            secrets=self._parts.secrets,
        )

    def _session(self, agent: Agent, writer: SessionWriter, options: SessionOptions) -> Session:
        session = Session(agent, writer, options, self._parts)
        self._open = [*(each for each in self._open if not each.closed), session]
        return session

    async def _prepare(self, options: SessionOptions) -> SessionOptions:
        """Check the rules, recover crashed Sessions, and return the options with config.toml's."""
        options = options.with_config(self._config())
        if not options.agent.tools:
            # A chat runs nothing and reads nothing.
            options = attrs.evolve(options, sandbox=False)
        elif options.allow or options.deny:
            from linx.domain.rules.rules import Rules

            Rules.parse(allow=options.allow, deny=options.deny)
        await self._recovery.recover_crashed()
        await self.learn_keys()
        return options

    def _resumed(self, record: SessionRecord, options: SessionOptions) -> SessionRecord:
        """Return a stored record made active again, with what the options change in it."""
        if options.backend and options.backend.lower() != record.backend:
            if not options.may_change_agent:
                raise BadInput(
                    f"That Thread is with {record.backend}. Go on with `linx --resume {record.id}`."
                )
            record = record.with_backend(options.backend.lower())
        if options.agent.tools:
            record = self._in_folder(record, options.cwd)
        return attrs.evolve(
            record,
            status=SessionStatus.ACTIVE,
            model=options.model or record.model,
            system=self._parts.secrets.mask_all(options.system) or record.system,
            options={**record.options, **options.model_options},
            agent_args=options.agent_args or record.agent_args,
            mode=options.mode or record.mode,
            auto=options.auto,
        )

    def _in_folder(self, record: SessionRecord, cwd: Folder | None) -> SessionRecord:
        """Return the record moved to `cwd`. With none given, its own folder must still be there."""
        if cwd is None:
            try:
                self._existing_folder(record.workspace)
            except BadInput as error:
                raise BadInput(f"{error} If it has moved, give the new one with --cwd.") from error
            return record
        if (folder := self._existing_folder(cwd)) == record.workspace:
            return record
        # A backend ties its own session to the folder, so it gets a new one and is told the Thread.
        return attrs.evolve(record, workspace=folder, agent_session_id=None)
