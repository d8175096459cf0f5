"""Chat with a model: Threads of the built-in agent, without tools."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

import attrs

from linx._util.subscribers import Subscribers
from linx._util.tasks import streamed
from linx.domain.events import AssistantDelta, Event
from linx.domain.session import BUILT_IN, SessionRecord
from linx.domain.thread import Message
from linx.domain.turn import IncompleteReply
from linx.ports.agent import AgentOptions
from linx.ports.session import SessionOptions
from linx.services.session.session import Files, Schema
from linx.services.session.sessions import Sessions

CHAT = SessionOptions(backend=BUILT_IN, agent=AgentOptions(tools=False, priced=False))


class Thread:
    """A conversation with a model. Get one from `client.threads`.

    Each message reads the Thread again. For hundreds of turns, a Session is cheaper.
    """

    def __init__(self, sessions: Sessions, record: SessionRecord) -> None:
        self._sessions, self._record = sessions, record

    def __repr__(self) -> str:
        return f"<Thread {self.id} {self.title!r}>"

    @property
    def id(self) -> str:
        """What `client.threads.get` and `linx chat --thread` take."""
        return self._record.thread_id

    @property
    def title(self) -> str:
        """The start of its first Message."""
        return self._record.title

    @property
    def model(self) -> str | None:
        """The model that answered last, which also answers next unless another is named."""
        return self._record.model

    @property
    def modified(self) -> datetime:
        """When it last changed, in UTC."""
        return self._record.modified

    async def messages(self) -> list[Message]:
        """Return the active branch, oldest first."""
        return await self._sessions.messages(self.id)

    async def ask(
        self,
        text: str,
        *,
        files: Files = (),
        model: str | None = None,
        schema: Schema | None = None,
    ) -> str:
        """Send a message and return the reply. One that was cut short raises AgentFailure.

        With a `schema`, or the path of one, the reply is JSON that fits it, or that is raised too.
        """
        return await self._turn(text, files, model, lambda event: None, schema)

    async def stream(
        self, text: str, *, files: Files = (), model: str | None = None
    ) -> AsyncGenerator[str, None]:
        """Send a message, and yield the reply as it arrives."""
        listeners: Subscribers[Event] = Subscribers()
        events = streamed(listeners.add, lambda: self._turn(text, files, model, listeners.send))
        async with contextlib.aclosing(events):
            async for event in events:
                if isinstance(event, AssistantDelta):
                    yield event.text

    async def _turn(
        self,
        text: str,
        files: Files,
        model: str | None,
        listener: Callable[[Event], None],
        schema: Schema | None = None,
    ) -> str:
        # Only a Thread that was written to has changed since it was drafted.
        stored = self._record.modified > self._record.created or self._record.title
        options = attrs.evolve(CHAT, resume=self.id if stored else None, model=model)
        draft = attrs.evolve(self._record, model=model or self.model)
        session = await self._sessions.begin(options, draft)
        session.subscribe(listener)
        try:
            turn = await session.prompt(text, files=files, schema=schema)
        finally:
            await session.close()
            self._record = session.record
        if turn.reason.cut_short:
            raise IncompleteReply(turn.reason, turn.text)
        return turn.text


class Threads:
    """Start, find and search Threads."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def new(
        self,
        *,
        model: str | None = None,
        system: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Thread:
        """Return an empty Thread. It is stored with its first message.

        `options` may set the model's `effort`, `max_tokens` and `temperature`.
        """
        chosen = attrs.evolve(CHAT, model=model, system=system, model_options=options or {})
        return self._thread(self._sessions.draft(chosen))

    async def get(self, id: str) -> Thread:
        """Return the Thread with this id, or this start of one."""
        return self._thread(await self._sessions.get(id))

    async def latest(self) -> Thread:
        """Return the Thread that `linx chat --continue` takes."""
        return self._thread(await self._sessions.latest(backend=BUILT_IN))

    async def recent(self, *, limit: int = 20) -> Sequence[Thread]:
        """List the latest Threads first, those with a backend too."""
        return [self._thread(record) for record in await self._sessions.recent(limit=limit)]

    async def search(self, text: str, *, limit: int = 20) -> Sequence[Thread]:
        """Find the latest Threads with a Message that holds every word, in any script."""
        matches = await self._sessions.search(text, limit=limit)
        return [self._thread(match.session) for match in matches]

    def _thread(self, record: SessionRecord) -> Thread:
        return Thread(self._sessions, record)
