"""The RemotePod port on a Solid server.

Every write is an N3 Patch, which a server applies whole or not at all.
"""

import asyncio
import contextlib
import functools
import hashlib
import itertools
import random
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime

from linx.adapters.solid.rdf import requests
from linx.adapters.solid.rdf.document import Document
from linx.adapters.solid.rdf.layout import OLDER_PATHS, PATHS, PodLayout
from linx.adapters.solid.rdf.shapes import notification
from linx.adapters.solid.resources import AT_ONCE, Resources, find_documents, map_concurrently
from linx.domain.approval import Approval, Audit, Question
from linx.domain.errors import BadInput, LinxError, NotFound, StorageError
from linx.domain.login import Login
from linx.domain.record import Record
from linx.domain.sync import (
    Change,
    Page,
    RefusedWrites,
    TooLarge,
    WriteRefused,
    is_lost,
    is_pending,
    outcome_of,
    reopened,
    supersedes,
)
from linx.domain.thread import Message, ThreadRecord
from linx.ports.identity import Identity
from linx.ports.pod import R, Settleable
from linx.ports.remote import Overruling

BATCH_RECORDS, BATCH_CHARACTERS = 250, 2**20
CONFLICTS = 12
# After this many refusals, other than for size, the fault is hardly in what was sent.
REFUSALS = 20
POLL_SECONDS, POLL_SECONDS_WHILE_NOTIFIED = 0.5, 3
_TOO_LONG = "That request is too long to show in your Pod. Allow it where it was asked."


class SolidPod:
    """One login's Solid Pod. It reads a document, changes its records, and sends the difference."""

    def __init__(self, identity: Identity, login: Login, notice: Callable[[str], None]) -> None:
        self._identity, self._login, self._notice = identity, login, notice
        self._opened: tuple[Resources, PodLayout] | None = None
        self._writing: weakref.WeakValueDictionary[str, asyncio.Lock]
        self._writing = weakref.WeakValueDictionary()
        self._reported: set[str] = set()

    async def put(self, *records: Record) -> None:
        def keep(document: Document, record: Record) -> None:
            if outcome_of(document.held(record)) is None:
                document.put(record)

        await self._edit_each(records, keep)

    async def get(self, cls: type[R], id: str) -> R | None:
        return next((record for record in await self.list(cls) if record.id == id), None)

    async def list(self, cls: type[R], *, thread_id: str | None = None) -> Sequence[R]:
        resources, layout = await self._open()

        async def find(template: str) -> Iterable[str]:
            path = template.partition("#")[0]
            if "{" not in path:
                return [layout.root + path]
            return await find_documents(resources, layout.root, template)

        templates = [paths[cls.kind] for paths in (OLDER_PATHS, PATHS) if cls.kind in paths]
        urls = itertools.chain(*await map_concurrently(find, templates))
        found = itertools.chain(*await map_concurrently(lambda url: self._records(cls, url), urls))
        own = {r.id: r for r in found if thread_id in (None, getattr(r, "thread_id", None))}
        return sorted(own.values(), key=lambda record: (record.created, record.id))

    async def delete(self, *records: Record) -> None:
        await self._edit_each(records, Document.remove)

    async def settle(self, record: Settleable) -> Settleable:
        if _approved_while_truncated(record, record):
            raise BadInput(_TOO_LONG)
        resources, layout = await self._open()
        url, expected = layout.document(record), Document(layout)
        expected.put(reopened(record))
        # Nearly always the request is as it was put, and one patch decides with no reading first.
        document = Document(layout, expected.triples)
        async for _ in _attempts(url):
            document.put(record)
            if await resources.patch(url, document.deleted, document.inserted):
                break
            document = await self._document(url)
            held = _existing(document, record)
            if not is_pending(held) and not _approved_while_truncated(held, record):
                return held
        return record

    async def watch(self, record: Settleable) -> Settleable:
        url, changed = (await self._open())[1].document(record), asyncio.Event()
        listening = asyncio.create_task(self._listen(url, changed))
        try:
            while True:
                held = _existing(await self._document(url), record)
                if _approved_while_truncated(held, record):
                    await self._reopen(record)
                elif not is_pending(held):
                    return held
                wait = POLL_SECONDS if listening.done() else POLL_SECONDS_WHILE_NOTIFIED
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await changed.wait()
                changed.clear()
        finally:
            listening.cancel()
            await asyncio.wait([listening])

    async def send(
        self, changes: Sequence[Change], overruling: Overruling
    ) -> AsyncIterator[Sequence[Change]]:
        layout, refusals = (await self._open())[1], RefusedWrites()

        def may_go_on() -> bool:
            return sum(not isinstance(each, TooLarge) for each in refusals) < REFUSALS

        async def send_one(batch: Sequence[Change]) -> Sequence[Change]:
            """Return the changes that arrived. A refused batch is halved to find the cause."""
            with refusals.collecting():
                try:
                    await self._send(layout.document(batch[0].record), batch, overruling)
                except WriteRefused as refusal:
                    if len(batch) == 1:
                        raise _refusal_of(batch[0], refusal) from refusal
                    halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
                    return [each for half in halves if may_go_on() for each in await send_one(half)]
                return batch
            return ()

        # Threads go last: another machine takes one as the sign that the rest is there.
        for threads in (False, True):
            own = (each for each in changes if isinstance(each.record, ThreadRecord) == threads)
            batches = iter(_batches(own, layout))
            while may_go_on() and (wave := [*itertools.islice(batches, AT_ONCE)]):
                yield [*itertools.chain(*await map_concurrently(send_one, wave))]
        refusals.raise_if_any()

    async def changes(
        self,
        cls: type[Record],
        marks: Mapping[str, str],
        thread: ThreadRecord | None = None,
        *,
        since: datetime | None = None,
    ) -> AsyncIterator[Page]:
        resources, layout = await self._open()
        chat, since = (thread.chat, thread.created) if thread else (None, since)
        found = await find_documents(
            resources,
            layout.root,
            PATHS[cls.kind],
            chat=chat,
            since=since,
        )
        refusals = RefusedWrites()

        async def page(url: str) -> Page:
            with refusals.collecting():
                records, mark = await self._records(cls, url), found[url]
                marks = {url: mark, **_checked_mark(url, mark, records)} if mark else {}
                return Page(records=records, marks=marks)
            return Page()

        stale = (url for url, mark in found.items() if mark is None or marks.get(url) != mark)
        while wave := [*itertools.islice(stale, AT_ONCE)]:
            for each in await map_concurrently(page, wave):
                yield each
        refusals.raise_if_any()

    async def lost(
        self, cls: type[Record], records: Sequence[Record], marks: Mapping[str, str]
    ) -> AsyncIterator[Page]:
        resources, layout = await self._open()
        found = await find_documents(resources, layout.root, PATHS[cls.kind])
        ours, refusals = layout.by_document(records), RefusedWrites()
        held: dict[str, Record] = {}
        unreadable = set(ours)

        def mark_of(url: str) -> Mapping[str, str]:
            mark = found.get(url, "absent")
            return _checked_mark(url, mark, ours[url]) if mark else {}

        async def read(url: str) -> None:
            with refusals.collecting():
                held.update({record.id: record for record in await self._records(cls, url)})
                unreadable.discard(url)

        def lost_from(url: str) -> Sequence[Record]:
            return [record for record in ours[url] if is_lost(record, held.get(record.id))]

        unchecked = {
            url for url in ours if not (mark := mark_of(url)) or not mark.items() <= marks.items()
        }
        await map_concurrently(read, unchecked)
        unchecked -= unreadable
        if any(map(lost_from, unchecked)):
            # Another program may keep a record in another document than linx would.
            await map_concurrently(read, found.keys() - unchecked)
        for url in unchecked:
            lost = lost_from(url)
            yield Page(records=lost) if lost else Page(marks=mark_of(url))
        refusals.raise_if_any()

    async def reread(self, record: R) -> R | None:
        return (await self._document((await self._open())[1].document(record))).held(record)

    async def responds_within(self, seconds: float) -> bool:
        resources, _ = await self._open()
        try:
            await asyncio.wait_for(resources.ping(), seconds)
        except TimeoutError:
            return False
        return True

    async def announce(self, record: Approval | Question) -> None:
        resources, layout = await self._open()
        triples = [*notification(record, layout)]
        await resources.patch(triples[0].subject, (), triples)

    async def close(self) -> None:
        if self._opened is not None:
            await self._opened[0].close()

    async def _open(self) -> tuple[Resources, PodLayout]:
        """Return the Pod's HTTP client and layout, first finding out where it is if need be."""
        if self._login.pod_url is None:
            self._login = await self._identity.complete(self._login)
        if self._opened is None:
            root = str(self._login.pod_url)
            resources = Resources(self._identity, self._login, root)
            self._opened = resources, PodLayout(root, self._login.web_id)
        return self._opened

    async def _document(self, url: str) -> Document:
        resources, layout = await self._open()
        return await asyncio.to_thread(Document, layout, await resources.read(url))

    async def _records(self, cls: type[R], url: str) -> Sequence[R]:
        document = await self._document(url)
        records = await asyncio.to_thread(document.records, cls)
        if document.unreadable and url not in self._reported:
            self._reported.add(url)
            self._notice(f"Left out {document.unreadable[0]}: it is not a whole {cls.kind}.")
        return records

    async def _edit(self, url: str, edit: Callable[[Document], Awaitable[None]]) -> None:
        """Read, edit and patch a document, starting again if another writer got in between."""
        resources = (await self._open())[0]
        async with self._writing.setdefault(url, asyncio.Lock()):
            async for _ in _attempts(url):
                document = await self._document(url)
                await edit(document)
                if await resources.patch(url, document.deleted, document.inserted):
                    return

    async def _edit_each(
        self, records: Sequence[Record], change: Callable[[Document, Record], None]
    ) -> None:
        async def edit(own: Sequence[Record], document: Document) -> None:
            for record in own:
                change(document, record)

        for url, own in (await self._open())[1].by_document(records).items():
            await self._edit(url, functools.partial(edit, own))

    async def _send(self, url: str, batch: Sequence[Change], overruling: Overruling) -> None:
        resources, layout = await self._open()

        async def edit(document: Document) -> None:
            for ours in await asyncio.to_thread(_apply, batch, document):
                await overruling(ours)

        if all(each.first and isinstance(each.record, Message | Audit) for each in batch):
            # Adding to a document needs no look at it, and adding twice adds nothing.
            fresh = Document(layout)
            await edit(fresh)
            async with self._writing.setdefault(url, asyncio.Lock()):
                if await resources.patch(url, (), fresh.inserted):
                    return
        await self._edit(url, edit)

    async def _reopen(self, record: Settleable) -> None:
        """Make a request pending again after an approval that does not count."""

        def reopen(document: Document, _: Record) -> None:
            if _approved_while_truncated(_existing(document, record), record):
                document.put(record)

        await self._edit_each([record], reopen)
        self._notice(_TOO_LONG)

    async def _listen(self, url: str, changed: asyncio.Event) -> None:
        """Set `changed` at each notification about the document."""
        # Without notifications the watch reads more often, and meets any real failure itself.
        with contextlib.suppress(LinxError):
            async for _ in (await self._open())[0].updates(url):
                changed.set()
        changed.set()


def _apply(batch: Sequence[Change], document: Document) -> list[Record]:
    """Make the changes in the document. Return the requests whose outcome replaced another."""
    overruled = []
    for change in batch:
        ours, theirs = change.record, document.held(change.record)
        if change.deleted:
            document.remove(ours)
        elif supersedes(change, theirs):
            document.put(ours)
            if outcome_of(theirs) is not None:
                overruled.append(ours)
    return overruled


def _refusal_of(change: Change, refusal: WriteRefused) -> WriteRefused:
    """Return the refusal, reworded to name the record that was not sent."""
    record = change.record
    thread_id = getattr(record, "thread_id", None)
    inside = f" of Thread {thread_id}" if thread_id not in (None, record.id) else ""
    message = f"The {record.kind} {record.id}{inside} is only on this machine. {refusal}"
    return TooLarge(message, change) if isinstance(refusal, TooLarge) else WriteRefused(message)


def _checked_mark(url: str, mark: str, records: Iterable[Record]) -> Mapping[str, str]:
    """Return a mark which says that this version of the document has all of these records."""
    versions = sorted(f"{record.id!a} {record.modified.timestamp()}" for record in records)
    return {f"checked:{url}": f"{mark} {hashlib.sha256(repr(versions).encode()).hexdigest()[:16]}"}


def _batches(changes: Iterable[Change], layout: PodLayout) -> Iterable[Sequence[Change]]:
    """Group the changes by document, in batches small enough for one patch."""
    by_url = defaultdict(list)
    for change in changes:
        by_url[layout.document(change.record)].append(change)
    for own in by_url.values():
        batch: list[Change] = []
        size = 0
        for change in own:
            batch.append(change)
            size += len(repr(change.record))
            if len(batch) == BATCH_RECORDS or size > BATCH_CHARACTERS or change is own[-1]:
                yield batch
                batch, size = [], 0


async def _attempts(url: str) -> AsyncIterator[None]:
    """Yield once for each try at a write that may conflict, and raise when they are used up."""
    for number in range(CONFLICTS):
        yield
        await asyncio.sleep(random.uniform(0, 0.05 * number))
    raise StorageError(f"{url} keeps changing while linx writes to it. Try `linx pod sync` later.")


def _existing(document: Document, record: Settleable) -> Settleable:
    if (held := document.held(record)) is None:
        raise NotFound(f"Your Pod has no {record.kind} {record.id}. Check the id.")
    return held


def _approved_while_truncated(held: Settleable, asked: Settleable) -> bool:
    """Whether a request was allowed in the Pod, though too long to be shown there.

    Nobody can allow what they could not read to the end.
    """
    decision = held.decision if isinstance(held, Approval) else None
    allowed_there = decision is not None and decision.allows and decision.remote
    return allowed_there and isinstance(asked, Approval) and not requests.shown_whole(asked)
