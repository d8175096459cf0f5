"""Superseded by TaskStore."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Delivery
from linx.ports.clock import Clock
from linx.ports.pod import LocalStore
from linx.services.delivery.task_store import TaskStore

if TYPE_CHECKING:
    from linx.services.loop.loop import Loop


@attrs.frozen(kw_only=True)
class Holdings:
    backlog: Backlog
    deliveries: Sequence[Delivery]

    @classmethod
    async def of(cls, loop: "Loop", store: LocalStore, root: str) -> "Holdings":
        tasks = TaskStore.for_loop(store, root)
        backlog, deliveries = await tasks.with_other_scopes(await loop.backlog(root))
        return cls(backlog=backlog, deliveries=deliveries)


async def set_undone(loop: "Loop", store: LocalStore, clock: Clock, id: str, undone: bool) -> None:
    delivery = await store.get(Delivery, id)
    assert delivery is not None
    tasks = TaskStore.for_loop(store, delivery.workspace)
    task = await tasks.set_undone(id, undone, clock.now())
    if task.scope == tasks.scope:
        loop.files(delivery.workspace).mark(task)
