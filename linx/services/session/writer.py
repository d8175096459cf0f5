"""Writing a Session to the store: as it happens, and from its journal after a crash."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from linx._util.ids import short_id
from linx._util.text import title_of
from linx.domain.approval import Approval, Decider, Question
from linx.domain.errors import StorageError
from linx.domain.masking import Secrets
from linx.domain.session import BUILT_IN, SessionRecord, SessionStatus
from linx.domain.thread import (
    Attachment,
    Author,
    Message,
    MessageStatus,
    Role,
    ThreadRecord,
    rewind_point,
)
from linx.domain.turn import TICK, Reply
from linx.ports.clock import Clock
from linx.ports.journal import Journal, Journals, Replay
from linx.ports.pod import LocalStore


def thread_of(record: SessionRecord) -> ThreadRecord:
    """Return the Thread record that is stored beside a Session's."""
    return ThreadRecord(
        id=record.thread_id,
        created=record.created,
        modified=record.modified,
        chat=record.chat,
        title=record.title,
        workspace=record.workspace,
    )


@attrs.define(kw_only=True)
class SessionWriter:
    """Writes one Session to the store and to its journal.

    Nothing reaches the store until there is something to keep, so looking leaves no trace.
    """

    record: SessionRecord
    # The active branch, without the turn that is running.
    history: list[Message]
    journal: Journal
    store: LocalStore
    clock: Clock
    secrets: Secrets
    _stored: SessionRecord | None = attrs.field(default=None, init=False)
    # Replies that the store has refused so far. They go with the next write.
    _unsaved: list[Message] = attrs.field(factory=list, init=False)

    def change(self, **fields: Any) -> None:
        """Change fields of the record. The store gets them with the next write."""
        self._set(**fields)
        if self._stored is not None:
            self.journal.update_record(self.record)

    async def save(self) -> None:
        """Store the record, if it has changed."""
        if self.record != self._stored:
            await self._write()

    async def save_if_begun(self) -> None:
        """Save the record, unless the Session is new and nothing was said in it yet."""
        if self._stored is not None or self.history:
            await self.save()

    async def store_prompt(
        self, text: str, attachments: tuple[Attachment, ...], role: Role, author: Author
    ) -> Message:
        """Store and journal the Message that opens a turn, and return it."""
        leaf, now = self.history[-1] if self.history else None, self.clock.now()
        message = Message(
            # The random end keeps apart what two machines, or two branches, add at one place.
            id=f"{self.record.id}-m{len(self.history) + 1:04d}-{short_id(6)}",
            # A branch is ordered by time, so a clock that was set back must not reorder it.
            created=max(now, leaf.created + TICK) if leaf else now,
            thread_id=self.record.thread_id,
            chat=self.record.chat,
            parent_id=leaf.id if leaf else None,
            role=role,
            author=author,
            text=self.secrets.mask(text),
            attachments=self.secrets.mask_all(attachments),
        )
        names = " ".join(file.name for file in attachments)
        # A worker's brief names its job in the first line.
        subject = message.text if self.record.issue_id is None else message.text.partition("\n")[0]
        self.change(title=self.record.title or title_of(subject or names), error=None)
        await self._put(message)
        try:
            self.journal.update_record(self.record)
            self.journal.set_leaf(leaf)
            self.journal.begin(message)
        except StorageError:
            # It is stored, so nobody must be told to send it again.
            self.history.append(message)
            raise
        return message

    async def store_replies(
        self, prompt: Message, replies: Sequence[Message], **fields: Any
    ) -> None:
        """Add a finished turn to the history, and store its replies with the record's new fields.

        The turn is in the history even if nothing can be written, as its prompt is stored already.
        """
        self._set(**fields)
        self.history += [prompt, *replies]
        self._unsaved += replies
        await self._write()
        self.journal.end(replies)

    async def abandon(self, turns: int) -> list[Message]:
        """Mark the Messages of the last turns as abandoned, and return them."""
        kept, now = rewind_point(self.history, turns), self.clock.now()
        dropped = [
            attrs.evolve(
                message, status=MessageStatus.ABANDONED, modified=max(now, message.modified + TICK)
            )
            for message in self.history[kept:]
        ]
        if dropped:
            await self._write(*dropped)
            del self.history[kept:]
            self.journal.set_leaf(self.history[-1] if self.history else None)
        return dropped

    def switch_agent(self, record: SessionRecord, journals: Journals) -> None:
        """Go on with the record of another agent, and in the kind of journal that it has."""
        if (record.backend == BUILT_IN) != (self.record.backend == BUILT_IN):
            # Opened first, so that no other process can take the Session in between.
            before, self.journal = self.journal, journals.open(record, shared=False)
            if self._stored is not None:
                before.update_record(attrs.evolve(self.record, status=SessionStatus.COMPLETED))
            before.close(discard=self._stored is None)
        self.record = record

    async def close(self) -> None:
        """Store the final status and close the journal. An unused Session leaves nothing."""
        try:
            if self._stored is not None:
                failed = self.record.error is not None
                self._set(status=SessionStatus.ERROR if failed else SessionStatus.COMPLETED)
                await self._write()
        finally:
            self.journal.close(discard=self._stored is None)

    def _set(self, **fields: Any) -> None:
        self.record = attrs.evolve(self.record, **self.secrets.mask_all(fields))

    async def _write(self, *messages: Message) -> None:
        await self._put(*messages)
        self.journal.update_record(self.record)

    async def _put(self, *messages: Message) -> None:
        # `--continue` takes the latest Session, which this must be even if the clock was set back.
        others = () if self._stored else await self.store.recent(SessionRecord, limit=1)
        modified = max(self.clock.now(), *(each.modified + TICK for each in (self.record, *others)))
        record = attrs.evolve(self.record, modified=modified)
        unsaved = tuple(self._unsaved)
        await self.store.put(thread_of(record), record, *unsaved, *messages)
        # The write may have waited for a lock, and what changed meanwhile goes with the next.
        self.record, self._stored = attrs.evolve(self.record, modified=modified), record
        self._unsaved = [reply for reply in self._unsaved if reply not in unsaved]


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

    async def catch_up(self) -> int:
        """Bring a store that has lost records up to every journal. Return the Messages added."""
        before = len(await self.store.ids(Message))
        await self.recover_crashed()
        for found in self.journals.unknown(()):
            record = await self.store.get(SessionRecord, found.id)
            if record is not None and (replay := self.journals.replay(found)) is not None:
                await self._add_lost(record, replay)
        await self.import_archives()
        return len(await self.store.ids(Message)) - before

    async def _add_lost(self, record: SessionRecord, replay: Replay) -> None:
        """Store the Messages and the rewinds that only the journal has."""
        stored = await self.store.list(Message, thread_id=record.thread_id)
        known = {message.id for message in stored}
        lost = [message for message in self._messages(replay) if message.id not in known]
        rewound = (
            attrs.evolve(message, status=MessageStatus.ABANDONED)
            for message in stored
            if message.id in replay.abandoned
        )
        modified = max([record.modified, *(message.created for message in lost)])
        record = attrs.evolve(record, modified=modified)
        await self.store.put(thread_of(record), record, *lost, *rewound)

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
            replies = Reply(turn.prompt, turn.events).messages(with_waiting_steers=True)
            for message in (turn.prompt, *replies):
                gone = message.id in replay.abandoned
                yield attrs.evolve(message, status=MessageStatus.ABANDONED) if gone else message
