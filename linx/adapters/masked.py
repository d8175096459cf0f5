"""Wrappers that mask known secrets in all that is written to the store and the journals.

The wiring hands services only the wrapped ones, so no writer has to remember to mask. The other
sinks mask at their own entrance:

- the log, after it has rendered a traceback, and what libraries log (`cli/running.py`);
- a run's log (`detached/run_store.py`), its live events (`Run.subscribe`) and its socket;
- the log for `/undo` (`checkpoints/store.py`), `/export`, the input history and the clipboard;
- a Session's queue (`system/queues.py`) and its events (`EventStream`, `Conversation.emit`);
- Symphony's copies (`system/symphony_files.py`) and `.helloloop/` (`helloloop/repo_files.py`);
- a commit's message (`Landing`), a forge (`forge/rest.py`), and mail and push (`RunAlerts`);
- the Solid Pod, which gets what the store has, a pending request from `ApprovalPath`, and its
  outcome from `RequestArbiter`;
- a cluster's server and remote (`services/cluster/link.py`), and a run's mirror here;
- notices and unsent text (`wiring/core.py`);
- what is printed (`cli/output.py`, `cli/line_editor.py`), drawn (`tui/rows.py`), served
  (`web/rendering.py`) or sent to an editor (`bridges/acp.py`).

A service still masks text that it also shows, sends to a model, or cuts: half a secret is no
longer recognised. So a report, a forge's issue, and a run's request and constraints are masked as
they are made or read, for all the places that they go to, such as a detached run's command line.

These are left unchanged on purpose:

- exact copies: an export or a backup of the store, and a snapshot of the user's files;
- what is read back and acted on, such as a path or a check (KEPT_WHOLE), and settings;
- another program's output, which `linx sandbox` and the Codex sidecar only pass on;
- a message or a Task on its way to a model or an agent;
- the user's own draft in an editor, and a usage error, which repeats their argument.
"""

from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, TypeVar

from linx.domain.masking import Secrets
from linx.domain.providers import Credential, Provider
from linx.domain.record import Record
from linx.domain.thread import Message
from linx.ports.pod import LocalStore, Outbox, R, Settleable

if TYPE_CHECKING:
    from linx.domain.events import Event
    from linx.domain.session import SessionRecord
    from linx.ports.cluster import WriteWatcher
    from linx.ports.journal import Journal, Journals, Replay

T = TypeVar("T")

# A field is masked unless it is named here. These are read back and acted on, so masking would
# not hide them but break them.
KEPT_WHOLE = frozenset(
    {
        # What a provider has signed, and refuses once it is changed.
        "native",
        # What records, files and models are found by.
        *("id", "thread_id", "parent_id", "session_id", "issue_id", "task_id", "approval_id"),
        *("task_ids", "depends_on", "chat", "scope", "workspace", "folder", "docs", "paths"),
        *("backend", "model"),
        # What the user gave to be run, to be proven, to be allowed, or to be told to the agent.
        *("agent_args", "checks", "criteria", "rules", "widened", "answer"),
        *("commands", "gate_options", "held_gate"),
    }
)


def masked_for_storage(secrets: Secrets, value: T) -> T:
    """Return a record or events with known secrets masked, but for the fields in KEPT_WHOLE."""
    # A Credential exists to hold a key, and a Provider's address may hold one too.
    if isinstance(value, Credential | Provider):
        return value
    return secrets.mask_all(value, except_fields=KEPT_WHOLE)


class MaskedStore:
    """A LocalStore that masks the records it is given. What sync fetches is kept as it comes."""

    def __init__(self, store: LocalStore, secrets: Secrets) -> None:
        self._store, self._secrets = store, secrets

    async def put(self, *records: Record) -> None:
        await self._store.put(*(masked_for_storage(self._secrets, record) for record in records))

    async def settle(self, record: Settleable) -> Settleable:
        return await self._store.settle(await self.masked_outcome(record))

    async def masked_outcome(self, record: Settleable) -> Settleable:
        """Return a settled request as it may be written, here or to the Solid Pod."""
        # A decision may be all that a process writes, so no Session has told it the stored keys.
        await self.learn_keys()
        return masked_for_storage(self._secrets, record)

    async def learn_keys(self) -> None:
        """Have the keys that this store holds masked from now on."""
        for credential in await self._store.list(Credential):
            self._secrets.add(credential.api_key)

    # The rest write no text. They are spelled out so that mypy notices a new method of the port.

    @property
    def outbox(self) -> Outbox:
        return self._store.outbox

    def transaction(self) -> AbstractAsyncContextManager[None]:
        return self._store.transaction()

    async def get(self, cls: type[R], id: str) -> R | None:
        return await self._store.get(cls, id)

    async def list(self, cls: type[R], *, thread_id: str | None = None) -> Sequence[R]:
        return await self._store.list(cls, thread_id=thread_id)

    async def recent(
        self, cls: type[R], *, limit: int | None = None, offset: int = 0, **where: str | None
    ) -> Sequence[R]:
        return await self._store.recent(cls, limit=limit, offset=offset, **where)

    async def starting_with(self, cls: type[R], prefix: str, *, limit: int) -> Sequence[R]:
        return await self._store.starting_with(cls, prefix, limit=limit)

    async def ids(self, cls: type[Record]) -> set[str]:
        return await self._store.ids(cls)

    async def search(self, text: str, *, limit: int) -> Sequence[Message]:
        return await self._store.search(text, limit=limit)

    async def watch(self, record: Settleable) -> Settleable:
        return await self._store.watch(record)

    async def delete(self, *records: Record) -> None:
        await self._store.delete(*records)

    async def close(self) -> None:
        await self._store.close()


class WatchedStore(MaskedStore):
    """A MaskedStore that shows each write, as it is stored, to one who copies it elsewhere."""

    def __init__(self, store: LocalStore, secrets: Secrets, watcher: "WriteWatcher") -> None:
        super().__init__(store, secrets)
        self._watcher = watcher

    async def put(self, *records: Record) -> None:
        masked = [masked_for_storage(self._secrets, record) for record in records]
        async with self._watcher(masked, ()):
            await self._store.put(*masked)

    async def delete(self, *records: Record) -> None:
        async with self._watcher(
            (), [masked_for_storage(self._secrets, record) for record in records]
        ):
            await self._store.delete(*records)


class MaskedJournals:
    """Journals that mask what is written to each journal they open."""

    def __init__(self, journals: "Journals", secrets: Secrets) -> None:
        self._journals, self._secrets = journals, secrets

    def open(self, record: "SessionRecord", *, shared: bool) -> "Journal":
        journal = self._journals.open(masked_for_storage(self._secrets, record), shared=shared)
        return _MaskedJournal(journal, self._secrets)

    def replay(self, record: "SessionRecord") -> "Replay | None":
        return self._journals.replay(record)

    def unknown(self, known: Collection[str]) -> Sequence["SessionRecord"]:
        return self._journals.unknown(known)


class _MaskedJournal:
    def __init__(self, journal: "Journal", secrets: Secrets) -> None:
        self._journal, self._secrets = journal, secrets

    def begin(self, prompt: Message) -> None:
        self._journal.begin(masked_for_storage(self._secrets, prompt))

    def add(self, turn_id: str | None, events: Sequence["Event"]) -> None:
        self._journal.add(turn_id, masked_for_storage(self._secrets, events))

    def end(self, replies: Sequence[Message]) -> None:
        self._journal.end(masked_for_storage(self._secrets, replies))

    def trace(self, stream: str, line: str) -> None:
        self._journal.trace(stream, self._secrets.mask(line))

    def update_record(self, record: "SessionRecord") -> None:
        self._journal.update_record(masked_for_storage(self._secrets, record))

    def set_leaf(self, leaf: Message | None) -> None:
        self._journal.set_leaf(leaf)

    def close(self, *, discard: bool = False) -> None:
        self._journal.close(discard=discard)
