"""The inbox: every request and question that waits for a person, cheap enough to poll."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.approval import Approval, Question, Verdict
from linx.domain.delivery.result import ClusterStatus
from linx.domain.errors import LinxError, NotFound
from linx.domain.session import SessionRecord, SessionStatus
from linx.ports.clock import Clock
from linx.ports.mirror import RemoteRuns
from linx.ports.pod import LocalStore
from linx.services.approval.approvals import Approvals

# How often a request's process is looked for, and the Solid Pod is read.
_ALIVE_EVERY, _POD_EVERY = timedelta(seconds=0.5), timedelta(seconds=3)
# How long the page of one request waits for the Pod, when that request is not on this machine.
_POD_SECONDS = 2


@attrs.frozen(kw_only=True)
class InboxItem:
    """A request or a question, with what a person needs to know of where it comes from."""

    request: Approval | Question
    repo: str = ""
    # The Session that asks. A run's check has none, and nor has another machine's request.
    session: SessionRecord | None = None
    # It waits on another machine, and was read from the Solid Pod or from this cluster.
    elsewhere: bool = False
    cluster: ClusterStatus | None = None
    # It has no outcome, has not expired, and its process still runs.
    waits: bool = False


@attrs.define(kw_only=True)
class Inbox:
    """Lists and answers what waits. The Solid Pod and clusters are read in the background."""

    _store: LocalStore
    _approvals: Approvals
    _remote_runs: RemoteRuns
    _clock: Clock
    # Changes with every write to the store, by any process.
    _revision: Callable[[], Awaitable[object]]
    # Whether a pid still names a process that already ran at that time.
    _runs_since: Callable[[int, datetime], bool]
    # Closes the requests of crashed Sessions.
    _recover: Callable[[], Awaitable[object]]
    _notice: Callable[[str], None]
    _read_at: object = attrs.field(default=None, init=False)
    _pending: list[InboxItem] = attrs.field(factory=list, init=False)
    _alive: list[InboxItem] = attrs.field(factory=list, init=False)
    _alive_at: datetime | None = attrs.field(default=None, init=False)
    _elsewhere: dict[str, Approval | Question] = attrs.field(factory=dict, init=False)
    _made_here: set[str] = attrs.field(factory=set, init=False)
    _poll_task: asyncio.Task[None] | None = attrs.field(default=None, init=False)
    _polled_at: datetime | None = attrs.field(default=None, init=False)

    async def waiting(self) -> list[InboxItem]:
        """Return what waits, oldest first. Without a change, this reads no record."""
        self._poll_pod()
        if (revision := await self._revision()) != self._read_at:
            self._pending, self._read_at, self._alive_at = (
                await self._read_pending(),
                revision,
                None,
            )
        if self._is_due(self._alive_at, _ALIVE_EVERY):
            self._alive = [item for item in self._pending if self._is_alive(item)]
            self._alive_at = self._clock.now()
        items = [*self._alive, *map(self._remote_item, self._elsewhere.values())]
        # A worker on this machine has its requests in the store too, which is seconds ahead.
        self._made_here |= {item.request.id for item in self._pending}
        for id, (request, cluster) in self._remote_runs.requests().items():
            if id not in self._made_here and self._is_open(request):
                items.append(self._cluster_item(request, cluster))
        still_open = (item for item in items if self._is_open(item.request))
        return sorted(still_open, key=lambda item: (item.request.created, item.request.id))

    async def get(self, id: str) -> InboxItem:
        """Return a request or a question, whether or not it still waits, or raise NotFound."""
        if request := await self._store.get(Approval, id) or await self._store.get(Question, id):
            item = await self._local_item(request)
            return attrs.evolve(item, waits=self._is_open(request) and self._is_alive(item))
        if id not in self._elsewhere and id not in self._remote_runs.requests():
            await asyncio.wait([self._poll_pod(at_once=True)], timeout=_POD_SECONDS)
            if id not in self._elsewhere:
                await self._remote_runs.look_for(id)
        if found := self._remote_runs.requests().get(id):
            return self._cluster_item(*found)
        if id not in self._elsewhere:
            raise NotFound(f"There is no request {id}. See what waits in the inbox.")
        return self._remote_item(self._elsewhere[id])

    async def decide(
        self, id: str, verdict: Verdict, *, reason: str, widened: Sequence[str], device: str
    ) -> Approval:
        """Decide on a device, and return what stands: an earlier decision, if there was one."""
        arbiter = self._remote_runs if await self._is_on_cluster(Approval, id) else self._approvals
        standing = await arbiter.decide(id, verdict, reason=reason, widened=widened, device=device)
        self._note_outcome(standing)
        return standing

    async def answer(self, id: str, content: Mapping[str, Any] | None, *, device: str) -> Question:
        """Answer on a device, or decline with None, and return what stands."""
        arbiter = self._remote_runs if await self._is_on_cluster(Question, id) else self._approvals
        standing = await arbiter.answer(id, content, device=device)
        self._note_outcome(standing)
        return standing

    async def close(self) -> None:
        await cancel_and_wait([self._poll_task] if self._poll_task else [])

    async def _read_pending(self) -> list[InboxItem]:
        requests: list[Approval | Question] = [
            *await self._store.recent(Approval, status="pending"),
            *await self._store.recent(Question, status="pending"),
        ]
        if any(request.origin is None for request in requests):
            await self._recover()
        return [await self._local_item(request) for request in requests]

    async def _local_item(self, request: Approval | Question) -> InboxItem:
        session = await self._store.get(SessionRecord, request.thread_id)
        repo = request.origin.repo if request.origin else session.workspace if session else ""
        return InboxItem(request=request, repo=repo, session=session, waits=True)

    def _remote_item(self, request: Approval | Question) -> InboxItem:
        repo = request.origin.repo if request.origin else ""
        return InboxItem(request=request, repo=repo, elsewhere=True, waits=self._is_open(request))

    def _cluster_item(self, request: Approval | Question, cluster: ClusterStatus) -> InboxItem:
        return attrs.evolve(self._remote_item(request), cluster=cluster)

    async def _is_on_cluster(self, cls: type[Approval | Question], id: str) -> bool:
        return id in self._remote_runs.requests() and await self._store.get(cls, id) is None

    def _is_alive(self, item: InboxItem) -> bool:
        if origin := item.request.origin:
            return self._runs_since(origin.pid, item.request.created)
        # An older linx made it, and named no process.
        return item.session is not None and item.session.status is SessionStatus.ACTIVE

    def _is_open(self, request: Approval | Question) -> bool:
        expired = request.expires is not None and request.expires <= self._clock.now()
        return request.status == "pending" and not expired

    def _is_due(self, last: datetime | None, every: timedelta) -> bool:
        return last is None or abs(self._clock.now() - last) >= every

    def _poll_pod(self, *, at_once: bool = False) -> asyncio.Task[None]:
        """Return the task that reads the Pod, after starting a new one if that is due."""
        idle = self._poll_task is None or self._poll_task.done()
        if self._poll_task is None or (
            idle and (at_once or self._is_due(self._polled_at, _POD_EVERY))
        ):
            self._poll_task = asyncio.create_task(self._read_pod())
        return self._poll_task

    async def _read_pod(self) -> None:
        arbiter = self._approvals.arbiter
        try:
            found: list[Approval | Question] = [
                *await arbiter.elsewhere(Approval),
                *await arbiter.elsewhere(Question),
            ]
        except LinxError as error:
            self._notice(f"Other machines' requests cannot be seen now. {error}")
        else:
            # A slow read may have begun before a decision that was made here.
            decided = {id: each for id, each in self._elsewhere.items() if each.status != "pending"}
            self._elsewhere = {each.id: decided.get(each.id, each) for each in found}
        finally:
            self._polled_at = self._clock.now()

    def _note_outcome(self, standing: Approval | Question) -> None:
        if standing.id in self._elsewhere:
            self._elsewhere[standing.id] = standing
