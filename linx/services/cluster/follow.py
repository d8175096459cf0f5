"""Following runs on clusters, for `status`, `watch`, `stop`, `steer` and `linx web`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

import attrs

from linx._util.ids import new_id
from linx._util.subscribers import Subscribers
from linx._util.tasks import cancel_and_wait
from linx.domain.approval import Approval, Question, Verdict
from linx.domain.cluster import CommandKind, HandedRun, JobCommand
from linx.domain.delivery.events import ClusterChanged, LoopEvent, WorkerEvent
from linx.domain.delivery.result import ClusterState, ClusterStatus, RunResult
from linx.domain.delivery.run_view import RunView, request_id
from linx.domain.delivery.steering import Instruction, Receipt, RunOver
from linx.domain.errors import BadInput, LinxError, NotFound
from linx.domain.events import Event
from linx.ports.mirror import MirrorStore
from linx.services.cluster.link import ClusterLink
from linx.services.cluster.mirror import POLL_SECONDS, RunMirror, status_changed
from linx.services.delivery.driver import RunServices

RequestT = TypeVar("RequestT", Approval, Question)

# How often each cluster's remote is asked for other machines' runs.
_SEARCH_SECONDS = 10
# How long the page of one request waits for it, as a notification can be there first.
_REQUEST_SECONDS = 8


@attrs.define(kw_only=True)
class ClusterRuns:
    """The runs on clusters that this machine follows. It implements `RemoteRuns`."""

    mirrors: MirrorStore
    _services: RunServices
    _names: Callable[[], Sequence[str]]
    _link: Callable[[str], ClusterLink]
    _is_folder: Callable[[str], bool]
    _notice: Callable[[str], None]
    _runs: dict[str, RunMirror] = attrs.field(factory=dict, init=False)
    _warned_causes: set[str] = attrs.field(factory=set, init=False)
    _is_polling: bool = attrs.field(default=False, init=False)
    _search_now: asyncio.Event = attrs.field(factory=asyncio.Event, init=False)

    async def catch_up(self, handed: HandedRun) -> None:
        await self._of(handed).catch_up()

    async def abandon(self, handed: HandedRun) -> None:
        await self._of(handed).abandon()

    async def close(self) -> None:
        for mirror in list(self._runs.values()):
            await mirror.close()

    async def refresh(self, handed: HandedRun) -> None:
        mirror = self._of(handed)
        # No page waits for a cluster that is out of reach.
        if not (self._is_polling and mirror.state.record):
            await mirror.refresh()

    def connect(self, run_id: str) -> AbstractAsyncContextManager["RemoteRunHandle"]:
        return self._connect(run_id, replay=True)

    def join(self, run_id: str) -> AbstractAsyncContextManager["RemoteRunHandle"]:
        return self._connect(run_id, replay=False)

    async def instruct(self, handed: HandedRun, instruction: Instruction) -> Receipt:
        mirror = self._of(handed)
        with contextlib.suppress(RunOver):
            return await RemoteRunHandle(mirror, self._services, replay=False).instruct(instruction)
        command = f"linx --resume {handed.session_id}" if handed.session_id else "linx loop pull"
        raise BadInput(
            f"The run on the cluster {handed.cluster} has ended. "
            f"Bring it here with `{command}` first."
        )

    @contextlib.asynccontextmanager
    async def _connect(self, run_id: str, *, replay: bool) -> AsyncIterator["RemoteRunHandle"]:
        handed = await self._services.store.get(HandedRun, run_id)
        if (mirror := self._of(handed) if handed else self._runs.get(run_id)) is None:
            raise NotFound(f"No cluster in config.toml has the run {run_id}. Add its cluster.")
        async with contextlib.aclosing(
            RemoteRunHandle(mirror, self._services, replay=replay)
        ) as run:
            yield run

    def _of(self, handed: HandedRun) -> RunMirror:
        known = self._runs.get(handed.id)
        if known is None or not known.handed or known.handed.workspace != handed.workspace:
            known = self._runs[handed.id] = self._mirror(handed.cluster, handed.id, handed)
        return known

    def _mirror(self, cluster: str, run_id: str, handed: HandedRun | None) -> RunMirror:
        repo = handed.workspace if handed and not handed.session_id else None
        return RunMirror(
            run_id=run_id,
            cluster=cluster,
            handed=handed,
            files=self.mirrors.open(cluster, run_id, repo),
            services=self._services,
            link=self._link,
            is_folder=self._is_folder,
        )

    # For the web page.

    @property
    def count(self) -> int:
        """How many runs have a mirror so far."""
        return sum(mirror.state.record is not None for mirror in self._runs.values())

    async def poll_mirrors(self) -> None:
        if not (names := self._names()):
            return
        tasks: dict[object, asyncio.Task[None]] = {
            name: asyncio.create_task(self._search(name)) for name in names
        }
        self._is_polling = True
        try:
            while True:
                with self._warning_once():
                    for handed in await self._services.store.recent(HandedRun, status="away"):
                        self._of(handed)
                for mirror in self._runs.values():
                    if mirror not in tasks:
                        tasks[mirror] = asyncio.create_task(self._poll_mirror(mirror))
                await self._services.clock.sleep(POLL_SECONDS)
        finally:
            self._is_polling = False
            await cancel_and_wait(tasks.values())

    async def _poll_mirror(self, mirror: RunMirror) -> None:
        while not mirror.state.ended and self._runs[mirror.run_id] is mirror:
            with self._warning_once():
                await mirror.refresh()
            await self._services.clock.sleep(POLL_SECONDS)

    async def _search(self, cluster: str) -> None:
        """Find the runs that other machines have handed to a cluster."""
        # How often the server did not know each. A run is pushed a moment before it does.
        misses: dict[str, int] = {}
        mirrored, told = set(self.mirrors.run_ids(cluster)), False
        while True:
            self._search_now.clear()
            try:
                passed = await self._services.store.ids(HandedRun) | self._runs.keys()
                self._runs |= {id: self._mirror(cluster, id, None) for id in mirrored - passed}
                listed = await self._link(cluster).run_ids()
                passed = await self._services.store.ids(HandedRun) | self._runs.keys()
                for id in (id for id in listed[::-1] if id not in passed and misses.get(id, 0) < 3):
                    try:
                        await self._link(cluster).jobs.status(id)
                        self._runs.setdefault(id, self._mirror(cluster, id, None))
                    except NotFound:
                        misses[id] = misses.get(id, 0) + 1
                told = False
            except Exception as error:
                if not told:
                    cause = _in_words(error)
                    self._notice(f"New runs on the cluster {cluster} cannot be seen now. {cause}")
                told = True
            await self._services.clock.sleep(1)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._search_now.wait(), _SEARCH_SECONDS)

    @contextlib.contextmanager
    def _warning_once(self) -> Iterator[None]:
        """Tell of a failure once, and go on: the next round may work."""
        try:
            yield
        except Exception as error:
            if (cause := _in_words(error)) not in self._warned_causes:
                self._warned_causes.add(cause)
                self._notice(f"A run on a cluster cannot be followed now. {cause}")

    def unreachable_clusters(self) -> list[str]:
        """Return the clusters that have a run under way, and cannot be reached."""
        going = (mirror for mirror in self._runs.values() if not mirror.state.ended)
        return sorted({m.cluster for m in going if m.status.state is ClusterState.UNREACHABLE})

    def requests(self) -> dict[str, tuple[Approval | Question, ClusterStatus]]:
        return {
            id: (request, mirror.status)
            for mirror in self._runs.values()
            for id, request in mirror.state.requests.items()
            if isinstance(request, Approval | Question)
        }

    async def look_for(self, request_id: str) -> None:
        self._search_now.set()
        for _ in range(round(_REQUEST_SECONDS / POLL_SECONDS) if self._is_polling else 0):
            if request_id in self.requests():
                return
            await self._services.clock.sleep(POLL_SECONDS)

    async def decide(
        self, id: str, verdict: Verdict, *, reason: str, widened: Sequence[str], device: str
    ) -> Approval:
        command = _decision(id, verdict, reason)
        command = attrs.evolve(command, widened=tuple(widened), device=device)
        return await _settle(self._mirror_with_request(id), Approval, command)

    async def answer(self, id: str, content: Mapping[str, Any] | None, *, device: str) -> Question:
        command = attrs.evolve(_answer(id, content), device=device)
        return await _settle(self._mirror_with_request(id), Question, command)

    def _mirror_with_request(self, request_id: str) -> RunMirror:
        return self._runs[self.requests()[request_id][1].run_id]


class RemoteRunHandle:
    """A run on a cluster, to one who watches it. It is `Steered` and `SupportsInstructions`."""

    def __init__(self, mirror: RunMirror, services: RunServices, *, replay: bool) -> None:
        self._mirror, self._clock, self._replay = mirror, services.clock, replay
        self._subscribers: Subscribers[Event] = Subscribers()
        self._following: asyncio.Task[RunResult] | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._retrying: asyncio.Task[None] | None = None

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]:
        return self._subscribers.add(callback)

    def retry_now(self) -> None:
        command = JobCommand(id=new_id(), kind=CommandKind.RETRY_NOW)
        self._retrying = asyncio.create_task(self._unless_over(self._mirror.send(command)))

    def stop(self) -> None:
        if self._stopping is None:
            command = JobCommand(id=new_id(), kind=CommandKind.STOP)
            self._stopping = asyncio.create_task(self._unless_over(self._mirror.ask(command)))

    async def decide(self, approval_id: str, verdict: Verdict, *, reason: str = "") -> None:
        await _settle(self._mirror, Approval, _decision(approval_id, Verdict.of(verdict), reason))

    async def answer(self, question_id: str, content: Mapping[str, Any] | None) -> None:
        await _settle(self._mirror, Question, _answer(question_id, content))

    async def instruct(self, instruction: Instruction) -> Receipt:
        command = JobCommand(id=new_id(), kind=CommandKind.INSTRUCT, instruction=instruction)
        receipt = (await self._mirror.ask(command)).receipt
        assert receipt is not None
        return receipt

    async def result(self) -> RunResult:
        self._following = self._following or asyncio.create_task(self._follow())
        return await asyncio.shield(self._following)

    async def aclose(self) -> None:
        sending = [task for task in (self._stopping, self._retrying) if task]
        try:
            # Whoever did not wait for the result has not seen them go out, or fail.
            await asyncio.gather(*(() if self._following else sending))
        finally:
            await cancel_and_wait([*sending, *filter(None, [self._following])])

    async def _unless_over(self, sending: Coroutine[Any, Any, object]) -> None:
        with contextlib.suppress(RunOver):
            await sending

    async def _follow(self) -> RunResult:
        mirror = self._mirror
        await mirror.refresh()
        shown, commit = self._send_status(None), mirror.state.commit
        if self._replay:
            mirror.state, events = mirror.files.replay()
            commit = mirror.state.commit
            # Again, or a night's replay would have scrolled it away.
            if self._send_replay(events) and shown.has_problem:
                shown = self._send_status(None)
        while True:
            state = mirror.state
            commit, new = await mirror.events_after(commit)
            shown = self._send_status(shown)
            for event in new:
                self._subscribers.send(event)
            if state.result:
                return state.result
            if state.error:
                raise LinxError(state.error)
            if shown.state is ClusterState.LOST:
                raise mirror.lost_error()
            if self._stopping and self._stopping.done():
                self._stopping.result()
            await self._clock.sleep(POLL_SECONDS)
            await mirror.refresh()

    def _send_status(self, shown: ClusterStatus | None) -> ClusterStatus:
        status = self._mirror.status
        if status_changed(status, shown) and status.state is not ClusterState.ENDED:
            self._subscribers.send(ClusterChanged(cluster=status, at=self._clock.now()))
        return status

    def _send_replay(self, events: Sequence[Event]) -> bool:
        """Send a log's events as a local run replays them, and return whether there were any."""
        waiting = RunView.of(events).requests
        replayed = [
            event
            for event in events
            if isinstance(event, LoopEvent) and not isinstance(event, ClusterChanged)
            if not isinstance(event, WorkerEvent) or request_id(event.event) in (None, *waiting)
        ]
        for event in replayed:
            self._subscribers.send(event)
        return bool(replayed)


def _in_words(error: Exception) -> str:
    """Describe the failure of work in the background, which has no caller to raise it to."""
    return str(error) if isinstance(error, LinxError) else f"Unexpected {error!r}."


def _decision(id: str, verdict: Verdict, reason: str) -> JobCommand:
    return JobCommand(
        id=new_id(), kind=CommandKind.DECIDE, request_id=id, verdict=verdict, reason=reason
    )


def _answer(id: str, content: Mapping[str, Any] | None) -> JobCommand:
    given = None if content is None else dict(content)
    return JobCommand(id=new_id(), kind=CommandKind.ANSWER, request_id=id, content=given)


async def _settle(mirror: RunMirror, cls: type[RequestT], command: JobCommand) -> RequestT:
    """Have the worker that asks settle a request, and return the outcome that stands."""
    standing = mirror.state.requests.get(command.request_id)
    if not isinstance(standing, cls) or standing.status == "pending":
        try:
            standing = (await mirror.ask(command)).standing
        except RunOver:
            standing = mirror.state.requests.get(command.request_id)
    if not isinstance(standing, cls):
        raise NotFound(f"There is no {cls.kind} {command.request_id}. Check the id.")
    return standing
