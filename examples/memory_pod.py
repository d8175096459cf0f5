"""A Pod adapter of your own: `linx.open(pod=MemoryPod())` syncs every record into a dict."""

import asyncio

from linx.types import NotFound


class MemoryPod:
    def __init__(self):
        self._records = {}
        self._written = asyncio.Condition()

    async def put(self, *records):
        for record in records:
            if not _is_settled(self._records.get((record.kind, record.id))):
                self._records[record.kind, record.id] = record
        async with self._written:
            self._written.notify_all()

    async def get(self, cls, id):
        return self._records.get((cls.kind, id))

    async def list(self, cls, *, thread_id=None):
        found = [record for record in self._records.values() if record.kind == cls.kind]
        found = [record for record in found if thread_id is None or record.thread_id == thread_id]
        return sorted(found, key=lambda record: record.created)

    async def delete(self, *records):
        for record in records:
            self._records.pop((record.kind, record.id), None)

    async def settle(self, record):
        if (record.kind, record.id) not in self._records:
            raise NotFound(f"There is no {record.kind} {record.id}.")
        await self.put(record)
        return self._records[record.kind, record.id]

    async def watch(self, record):
        async with self._written:
            await self._written.wait_for(lambda: _is_settled(self._records[record.kind, record.id]))
        return self._records[record.kind, record.id]

    async def close(self):
        pass


def _is_settled(record):
    """An Approval's first decision stands, as does a Question's first answer."""
    asks = record is not None and record.kind in ("approval", "question")
    return asks and record.status != "pending"
