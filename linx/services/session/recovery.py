"""Bringing the store up to the journals, after a crash or from the LinX CLI's archives."""

from collections.abc import Callable, Iterator

import attrs

from linx._util.text import title_of
from linx.domain.approval import Approval, Decider, Question
from linx.domain.session import SessionRecord, SessionStatus
from linx.domain.thread import Message, MessageStatus
from linx.domain.turn import TICK, Reply
from linx.ports.clock import Clock
from linx.ports.journal import Journals, Replay
from linx.ports.pod import LocalStore
from linx.services.session.writer import thread_of


@attrs.frozen(kw_only=True)
class CrashRecovery:
    """Copies into the store what the journals hold and it lacks."""

    store: LocalStore
    journals: Journals
    clock: Clock
    warn: Callable[[str], None]

    async def recover_crashed(self) -> None:
        """Pause each Session whose process died, and store what only its journal has.

        Such a Session is still active in the store, while its journal here is unlocked.
        """
        for record in await self.store.recent(SessionRecord, status=SessionStatus.ACTIVE):
            if (replay := self.journals.replay(record)) is not None:
                async with self.store.transaction():
                    # Its process may have ended in good order since the list was read.
                    if await self.store.get(SessionRecord, record.id) == record:
                        await self._pause(record, replay)

    async def import_archives(self) -> None:
        """Store the Sessions that have only a journal, such as the LinX CLI's."""
        for found in self.journals.unknown(await self.store.ids(SessionRecord)):
            replay = self.journals.replay(found)
            if replay is not None and (messages := list(self._messages(replay))):
                record = attrs.evolve(
                    found,
                    title=title_of(found.title or messages[0].text),
                    status=SessionStatus.COMPLETED,
                    modified=messages[-1].created,
                )
                await self.store.put(thread_of(record), record, *messages)

    async def _pause(self, record: SessionRecord, replay: Replay) -> None:
        """Store the missing Messages, mark the Session paused, and close its open requests."""
        stored = {each.id for each in await self.store.list(Message, thread_id=record.thread_id)}
        missing = [message for message in self._messages(replay) if message.id not in stored]
        # A turn's tokens are stored together with its reply, so these were not.
        unsaved = {message.parent_id for message in missing}
        used = (Reply(t.prompt, t.events).usage for t in replay.turns if t.prompt.id in unsaved)
        paused = attrs.evolve(
            record,
            status=SessionStatus.PAUSED,
            modified=record.modified + TICK,
            usage=sum(used, record.usage),
        )
        await self.store.put(thread_of(paused), paused, *missing)
        where = {"thread_id": record.thread_id, "status": "pending"}
        approvals = await self.store.recent(Approval, limit=None, offset=0, **where)
        questions = await self.store.recent(Question, limit=None, offset=0, **where)
        for requests in (approvals, questions):
            now = self.clock.now()
            await self.store.put(*(request.closed(Decider.SESSION, now) for request in requests))

    def _messages(self, replay: Replay) -> Iterator[Message]:
        if replay.damage:
            self.warn(replay.damage)
        for turn in replay.turns:
            for message in (turn.prompt, *Reply(turn.prompt, turn.events).messages()):
                gone = message.id in replay.abandoned
                yield attrs.evolve(message, status=MessageStatus.ABANDONED) if gone else message
