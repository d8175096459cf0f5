"""Starting a run that outlives its caller, and watching or stopping a run from any process."""

import contextlib
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from os import fspath
from pathlib import PurePath
from typing import Any

import attrs

from linx.domain.approval import Verdict
from linx.domain.delivery.events import RunEnded
from linx.domain.delivery.result import NoRun, RunResult
from linx.domain.errors import LinxError
from linx.domain.events import Event
from linx.domain.loop.plan import Plan
from linx.ports.clock import Clock
from linx.ports.detached import Background, DetachedRunRequest, Launch, NotReached, Steered
from linx.ports.loop_files import LoopFolders
from linx.protocols.codec import to_json
from linx.services.delivery.run import Runs
from linx.services.loop.repos import Folder, LoopRepos

# A run takes its repo's lock a moment before it can be watched.
_CONNECT_TRIES, _PAUSE_SECONDS = 20, 0.1


class Detached:
    """Runs in other processes, here or on a cluster, as `client.loop.detached`."""

    def __init__(
        self,
        runs: Runs,
        repos: LoopRepos,
        folders: LoopFolders,
        background: Background,
        clock: Clock,
    ) -> None:
        self._runs, self._repos, self._folders = runs, repos, folders
        self._background, self._clock = background, clock
        # By repo, the process that was started here and has not been watched yet.
        self._launched: dict[str, int] = {}

    async def run(self, plan: Plan) -> Launch:
        """Confirm a plan and run it in a background process, where requests wait for a watcher.

        Return once the run can be watched, or once it has ended. If the docs, the backlog or the
        loop's settings have changed since the plan was made, it ends at once with exit code 2.
        """
        run_request = DetachedRunRequest(
            repo=plan.repo,
            docs=plan.doc_paths,
            engine=plan.engine,
            request=plan.request,
            options=attrs.evolve(plan.options, attended=True),
            digest=plan.digest,
        )
        folder = PurePath(self._folders.of(plan.repo).folder)
        # A relative folder also holds for the draft of a repo that does not exist yet.
        folder = folder.relative_to(plan.repo) if folder.is_relative_to(plan.repo) else folder
        arguments = [
            f"--order={json.dumps(to_json(run_request), ensure_ascii=False)}",
            f"--config-dir={folder}",
            f"--lang={plan.options.language}",
        ]
        return await self.start(plan.repo, ["loop", "--detached", "--plain", *arguments])

    async def start(self, repo: Folder, argv: Sequence[str]) -> Launch:
        """Run `linx` with these arguments in the background. They must leave it nothing to ask.

        Return once its run in `repo` can be watched, or once it has ended.
        """
        root = self._root(repo)

        def ready(pid: int) -> bool:
            holder = (
                self._runs.store.holder(root) if self._runs.server.is_served(root, pid) else None
            )
            return holder is not None and holder.pid == pid

        launch = await self._background.launch(root, argv, ready)
        self._launched[root] = launch.pid
        return launch

    @contextlib.asynccontextmanager
    async def serve(
        self, repo: Folder, run: Steered[RunResult], *, awake: bool = False
    ) -> AsyncIterator[None]:
        """Keep the machine awake during the block if `awake`. Any run can be watched without it."""
        async with self._background.awake() if awake else contextlib.nullcontext():
            yield

    @contextlib.asynccontextmanager
    async def watch(self, repo: Folder) -> AsyncIterator[Steered[RunResult]]:
        """Connect to the repo's run, or raise NoRun.

        Subscribe before awaiting the run. Leaving the block does not stop it. A run that was
        started here may be over before the first look, and is then replayed from its log.
        """
        root = self._root(repo)
        launched = self._launched.pop(root, None)
        async with contextlib.AsyncExitStack() as stack:
            try:
                run = await stack.enter_async_context(self._connect(root))
            except NoRun:
                if launched is None or (ended := self._ended_run(root, launched)) is None:
                    raise
                run = ended
            yield run

    async def stop(self, repo: Folder) -> RunResult:
        """End the repo's run, with its work kept, and wait for that. Raise NoRun if it has none.

        If a cluster has the run and no worker is there, this raises LinxError. The stop is kept.
        """
        root = self._root(repo)
        self._launched.pop(root, None)
        async with self._connect(root, unpulled=False) as run:
            run.stop()
            return await run.result()

    @contextlib.asynccontextmanager
    async def _connect(
        self, root: str, *, unpulled: bool = True
    ) -> AsyncIterator[Steered[RunResult]]:
        """Connect to the run here or on a cluster. One that is `unpulled` may have ended there."""
        away = await self._repos.refresh_cluster_runs(root)
        away = [each for each in away if unpulled or self._repos.view_of(each).is_away]
        # A Session's run leaves the folder's loop free, and a run here comes before it.
        if away and not (away[0].session_id and self._runs.store.holder(root)):
            async with self._repos.remote_runs().connect(away[0].id) as run:
                yield run
            return
        try:
            async with self._runs.server.connect(root, await self._serving_process(root)) as run:
                yield run
        except NotReached:
            # A run that ended at this very moment is no run, and no failure.
            await self._serving_process(root)
            raise

    def _ended_run(self, root: str, pid: int) -> "_EndedRun | None":
        """Return the repo's latest run, if that process took it to an orderly end."""
        if not any(record.pid == pid for record in self._runs.store.runs(root)[-1:]):
            return None
        events = [logged.event for logged in self._runs.events(root)]
        results = (event.result for event in events if isinstance(event, RunEnded))
        return _EndedRun(root, events, result) if (result := next(results, None)) else None

    def _root(self, repo: Folder) -> str:
        return self._folders.resolve(fspath(repo))

    async def _serving_process(self, repo: str) -> int:
        for _ in range(_CONNECT_TRIES):
            if (holder := self._runs.store.holder(repo)) is None:
                raise NoRun(repo)
            if self._runs.server.is_served(repo, pid := holder.pid):
                return pid
            await self._clock.sleep(_PAUSE_SECONDS)
        raise LinxError(
            f"Process {pid} holds the loop of {repo}, and is still planning or cannot be watched. "
            "Try again, or end it where it was started."
        )


@attrs.frozen
class _EndedRun:
    """A run that is over, for a watcher who came too late to connect."""

    _repo: str
    _events: Sequence[Event]
    _result: RunResult

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]:
        for event in self._events:
            callback(event)
        return lambda: None

    def retry_now(self) -> None:
        """Do nothing: it waits for nothing."""

    def stop(self) -> None:
        """Do nothing: it has ended."""

    async def decide(self, approval_id: str, verdict: Verdict) -> None:
        raise NoRun(self._repo)

    async def answer(self, question_id: str, content: Mapping[str, Any] | None) -> None:
        raise NoRun(self._repo)

    async def result(self) -> RunResult:
        return self._result
