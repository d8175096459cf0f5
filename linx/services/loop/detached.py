"""Runs that outlive their terminal, and watching any run from another process."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from linx.domain.delivery.result import Holder, NoRun, RunResult
from linx.domain.errors import LinxError
from linx.ports.clock import Clock
from linx.ports.detached import Background, Launch, NotReached, RunServer, Steered

# A run takes its repo a moment before it can be watched.
_LOOKS, _PAUSE_SECONDS = 20, 0.1


class Detached:
    """`client.loop.detached`."""

    def __init__(
        self,
        holder_of: Callable[[str], Holder | None],
        switchboard: RunServer,
        background: Background,
        clock: Clock,
    ) -> None:
        self._holder_of, self._clock = holder_of, clock
        self._switchboard, self._background = switchboard, background

    async def start(self, repo: str, argv: Sequence[str]) -> Launch:
        """Run `linx` with these arguments in the background. They must leave it nothing to ask.

        Return once its run in `repo` can be watched, or once it has ended.
        """

        def ready(pid: int) -> bool:
            holder = self._switchboard.is_served(repo, pid) and self._holder_of(repo)
            return isinstance(holder, Holder) and holder.pid == pid

        return await self._background.launch(repo, argv, ready)

    @contextlib.asynccontextmanager
    async def serve(
        self, repo: str, run: Steered[RunResult], *, awake: bool = False
    ) -> AsyncIterator[None]:
        """Let other processes watch and stop a run of this one. `awake` holds off idle sleep."""
        async with (
            self._background.awake() if awake else contextlib.nullcontext(),
            self._switchboard.serve(repo, run),
        ):
            yield

    @contextlib.asynccontextmanager
    async def watch(self, repo: str) -> AsyncIterator[Steered[RunResult]]:
        """The repo's run, or NoRun. Subscribe before awaiting it. Leaving does not stop it."""
        try:
            async with self._switchboard.connect(repo, await self._serving_process(repo)) as run:
                yield run
        except NotReached:
            # A run that ended at this very moment is no run, and no failure.
            await self._serving_process(repo)
            raise

    async def stop(self, repo: str) -> RunResult:
        """End the repo's run, with its work kept, and wait for that. Raise NoRun if it has none."""
        async with self.watch(repo) as run:
            run.stop()
            return await run.result()

    async def _serving_process(self, repo: str) -> int:
        for _ in range(_LOOKS):
            if (holder := self._holder_of(repo)) is None:
                raise NoRun(repo)
            if self._switchboard.is_served(repo, pid := holder.pid):
                return pid
            await self._clock.sleep(_PAUSE_SECONDS)
        raise LinxError(
            f"Process {pid} holds the loop of {repo}, and is still planning or cannot be watched. "
            "Try again, or end it where it was started."
        )
