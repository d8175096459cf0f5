"""The requests of other machines. They stay in the Pod, as only their own Session may keep one."""

from collections.abc import Sequence
from datetime import timedelta

from linx.domain.record import Record
from linx.domain.sync import as_remote
from linx.ports.pod import Settleable
from linx.services.sync.connection import PodConnection

LOOK_BACK = timedelta(days=7)
LOOK_SECONDS = 30


class RemoteRequests:
    def __init__(self, link: PodConnection) -> None:
        self._link, self._store = link, link.parts.store
        self._marks: dict[str, str] = {}
        self._seen: dict[tuple[str, str], Record] = {}

    async def requests(self, cls: type[Settleable]) -> Sequence[Settleable]:
        """The recent ones, decided or not. With the Pod away there are none, and a notice."""
        since = self._link.parts.clock.now() - LOOK_BACK

        async def look() -> None:
            async for page in self._link.remote.changes(cls, self._marks, since=since):
                self._seen |= {(record.kind, record.id): record for record in page.records}
                self._marks |= page.marks

        was_offline = self._link.offline
        if cause := await self._link.attempt(look, LOOK_SECONDS):
            if not was_offline:
                self._link.parts.notice(f"Other machines' requests cannot be seen now. {cause}")
            return []
        self._seen = {key: record for key, record in self._seen.items() if record.created >= since}
        seen = [record for record in self._seen.values() if isinstance(record, cls)]
        return [record for record in seen if await self._store.get(cls, record.id) is None]

    async def settle(self, record: Settleable) -> Settleable:
        """Only the Pod can tell the Session, so here its failure is the caller's."""
        return await self._link.remote.settle(as_remote(record))
