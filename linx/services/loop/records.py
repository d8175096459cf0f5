"""Superseded by TaskStore."""

from collections.abc import Iterable
from datetime import datetime

import attrs

from linx.domain.delivery.claims import Confirmation
from linx.domain.delivery.issue import Delivery, Issue, IssueStatus
from linx.ports.pod import LocalStore
from linx.services.delivery.task_store import TaskStore, scope_of
from linx.services.loop.backlog_view import as_written

__all__ = ["Records", "as_written", "closed", "disprove", "issues_of", "scope_of"]


async def issues_of(store: LocalStore, repo: str) -> list[Issue]:
    return await TaskStore.for_loop(store, repo).issues()


def closed(issue: Issue, now: datetime) -> Issue:
    return attrs.evolve(issue, status=IssueStatus.CLOSED, closed=now, modified=now)


async def disprove(store: LocalStore, deliveries: Iterable[Delivery], now: datetime) -> None:
    await TaskStore(store, "", "").cancel(deliveries, now)


class Records(Confirmation):
    @classmethod
    async def of(cls, store: LocalStore, repo: str) -> "Records":
        found = await TaskStore.for_loop(store, repo).confirmation()
        return cls(issue=found.issue, confirmed=found.confirmed, deliveries=found.deliveries)
