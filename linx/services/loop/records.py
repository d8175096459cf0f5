"""What the store knows of one repo's loop."""

import hashlib
import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import PurePath

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.claims import corrected, held_edits, with_default_checks
from linx.domain.delivery.issue import Delivery, DeliveryState, Issue, IssueStatus
from linx.domain.delivery.result import HeldEdit
from linx.ports.loop_files import LoopFiles
from linx.ports.pod import LocalStore
from linx.services.delivery.ledger import latest_deliveries, stored_tasks

# The label of an Issue that had ended, and is open again only because of an undo.
UNDONE = "undone"


def scope_of(repo: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", PurePath(repo).name.lower()).strip("-")[:40] or "repo"
    return f"{name}-{hashlib.sha256(repo.encode(errors='backslashreplace')).hexdigest()[:8]}-"


async def issues_of(store: LocalStore, repo: str) -> list[Issue]:
    """Oldest first."""
    found = await store.recent(Issue, workspace=repo, scope=scope_of(repo))
    return sorted(found, key=lambda issue: (issue.created, issue.modified))


def closed(issue: Issue, now: datetime) -> Issue:
    return attrs.evolve(issue, status=IssueStatus.CLOSED, closed=now, modified=now)


async def disprove(store: LocalStore, deliveries: Iterable[Delivery], now: datetime) -> None:
    """They were about files that are gone, so they prove nothing and nothing goes on with them."""
    await store.put(
        *(
            attrs.evolve(delivery, state=DeliveryState.CANCELLED, modified=now)
            for delivery in deliveries
            if delivery.open or delivery.accepted or delivery.state is DeliveryState.UNDONE
        )
    )


def as_written(files: LoopFiles) -> Backlog:
    return with_default_checks(files.backlog(), files.default_checks())


@attrs.frozen(kw_only=True)
class Records:
    """`confirmed` is the Tasks of the unfinished `issue`. They bind until the next yes."""

    issue: Issue | None
    confirmed: Backlog
    deliveries: dict[str, Delivery]

    @classmethod
    async def of(cls, store: LocalStore, repo: str) -> "Records":
        scope = scope_of(repo)
        issue = next((i for i in reversed(await issues_of(store, repo)) if i.unfinished), None)
        stored = await stored_tasks(store, repo, scope) if issue else {}
        return cls(
            issue=issue,
            confirmed=Backlog(
                stored[id] for id in (issue.task_ids if issue else ()) if id in stored
            ),
            deliveries=await latest_deliveries(store, repo, scope),
        )

    def binding(self, written: Backlog) -> Backlog:
        return corrected(written, self.confirmed, self.deliveries)

    @property
    def disputed(self) -> Backlog:
        """The confirmed Tasks that an agent may have weakened in the written backlog."""
        ids = self.issue.disputed if self.issue else ()
        return Backlog(task for task in self.confirmed if ids is None or task.id in ids)

    def held(self, written: Backlog) -> tuple[HeldEdit, ...]:
        return held_edits(written, self.confirmed)
