"""Any Pod as the remote one that the local store is kept in step with, and its identity."""

from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime

from linx.domain.approval import Approval, Question
from linx.domain.errors import BadInput
from linx.domain.login import ClientCredentials, Login
from linx.domain.record import Record
from linx.domain.sync import Change, Page, is_lost, outcome_of, supersedes
from linx.domain.thread import ThreadRecord
from linx.ports.identity import Dialogue, Refused
from linx.ports.pod import Pod, R, Settleable
from linx.ports.remote import Overruling


class Replica:
    """The RemotePod port on a plain Pod, such as one given to `linx.open(pod=...)`."""

    def __init__(self, pod: Pod) -> None:
        self._pod = pod

    async def put(self, *records: Record) -> None:
        await self._pod.put(*records)

    async def get(self, cls: type[R], id: str) -> R | None:
        return await self._pod.get(cls, id)

    async def list(self, cls: type[R], *, thread_id: str | None = None) -> Sequence[R]:
        return await self._pod.list(cls, thread_id=thread_id)

    async def delete(self, *records: Record) -> None:
        await self._pod.delete(*records)

    async def settle(self, record: Settleable) -> Settleable:
        return await self._pod.settle(record)

    async def watch(self, record: Settleable) -> Settleable:
        return await self._pod.watch(record)

    async def send(
        self, changes: Sequence[Change], overruling: Overruling
    ) -> AsyncIterator[Sequence[Change]]:
        for change in changes:
            ours, theirs = change.record, await self.reread(change.record)
            if change.deleted:
                await self.delete(ours)
            elif supersedes(change, theirs):
                if theirs is not None and outcome_of(theirs) is not None:
                    await overruling(ours)
                    await self.delete(theirs)
                await self.put(ours)
            yield [change]

    async def changes(
        self,
        cls: type[Record],
        marks: Mapping[str, str],
        thread: ThreadRecord | None = None,
        *,
        since: datetime | None = None,
    ) -> AsyncIterator[Page]:
        yield Page(records=await self.list(cls, thread_id=thread.id if thread else None))

    async def lost(
        self, cls: type[Record], records: Sequence[Record], marks: Mapping[str, str]
    ) -> AsyncIterator[Page]:
        held = {record.id: record for record in await self.list(cls)}
        yield Page(records=[ours for ours in records if is_lost(ours, held.get(ours.id))])

    async def reread(self, record: R) -> R | None:
        return await self.get(type(record), record.id)

    async def responds_within(self, seconds: float) -> bool:
        return True

    async def announce(self, record: Approval | Question) -> None:
        """Do nothing: a plain Pod has no inbox."""

    async def close(self) -> None:
        """Do nothing: whoever gave the Pod closes it."""


class LocalIdentity:
    """An Identity that ignores any saved login.

    With `login`, it names the owner of a Pod that needs no proof.
    """

    def __init__(self, login: Login | None = None) -> None:
        self._login = login

    def current(self) -> Login | None:
        return self._login

    async def complete(self, login: Login) -> Login:
        return login

    async def headers(
        self, login: Login, method: str, url: str, refused: Refused | None = None
    ) -> Mapping[str, str]:
        return {}

    async def login(
        self, issuer: str, credentials: ClientCredentials | None, dialogue: Dialogue
    ) -> Login:
        raise BadInput("This client has a fixed identity. Open one without it to log in.")

    async def logout(self, dialogue: Dialogue) -> None:
        self._login = None
