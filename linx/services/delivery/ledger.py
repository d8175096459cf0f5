"""Superseded by TaskStore."""

from linx.domain.delivery.issue import Delivery
from linx.ports.pod import LocalStore
from linx.services.delivery.task_store import TaskStore


async def deliveries_of(store: LocalStore, workspace: str, scope: str) -> list[Delivery]:
    return await TaskStore(store, workspace, scope).deliveries()
