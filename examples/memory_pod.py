"""A Pod adapter of your own: `linx.open(pod=MemoryPod())` syncs every record into a dict."""

import asyncio
from collections.abc import Sequence
from typing import Any, TypeVar

from linx import Approval, Question
from linx.types import NotFound, Record

R = TypeVar("R", bound=Record)
Request = TypeVar("Request", Approval, Question)


class MemoryPod:
    def __init__(self) -> None:
        self._records: dict[tuple[str, str], Any] = {}
        self._written = asyncio.Condition()

    async def put(self, *records: Record) -> None:
        for record in records:
            if not _is_settled(self._records.get((record.kind, record.id))):
                self._records[record.kind, record.id] = record
        async with self._written:
            self._written.notify_all()

    async def get(self, cls: type[R], id: str) -> R | None:
        return self._records.get((cls.kind, id))

    async def list(self, cls: type[R], *, thread_id: str | None = None) -> Sequence[R]:
        found = [record for record in self._records.values() if record.kind == cls.kind]
        found = [record for record in found if thread_id is None or record.thread_id == thread_id]
        return sorted(found, key=lambda record: record.created)

    async def delete(self, *records: Record) -> None:
        for record in records:
            self._records.pop((record.kind, record.id), None)

    async def settle(self, record: Request) -> Request:
        if (record.kind, record.id) not in self._records:
            raise NotFound(f"There is no {record.kind} {record.id}.")
        await self.put(record)
        return await self.get(type(record), record.id) or record

    async def watch(self, record: Request) -> Request:
        async with self._written:
            await self._written.wait_for(lambda: _is_settled(self._records[record.kind, record.id]))
        return await self.get(type(record), record.id) or record

    async def close(self) -> None:
        pass


def _is_settled(record: Record | None) -> bool:
    """Return whether the record is an Approval or a Question that has its one outcome."""
    return isinstance(record, Approval | Question) and record.status != "pending"
