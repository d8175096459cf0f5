"""What a worker's jobs have in common: its services, and its copy of a run's repo."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Self

import attrs

from linx.domain.cluster import FORMAT, ChainEntry, Handover, WorkerInfo
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.tree import Snapshot
from linx.domain.errors import LinxError
from linx.ports.cluster import JobAbandoned, RunRemote, WorkFolder, WriteWatcher
from linx.ports.log import Log
from linx.ports.pod import LocalStore
from linx.protocols.cluster import decode, encode
from linx.services.cluster.link import ClusterLink
from linx.services.delivery.driver import RunServices
from linx.services.loop.loop import Loop


@attrs.frozen(kw_only=True)
class WorkerServices:
    """What all jobs of one worker share."""

    link: ClusterLink
    info: WorkerInfo
    # This machine's own. Its store has the keys, and the Sessions of every job.
    machine: RunServices
    # Is given one of the run's commits.
    new_folder: Callable[[str], Awaitable[WorkFolder]]
    # A run's records are in a store of their own, in memory: the remote is where they last.
    new_store: Callable[[WriteWatcher], LocalStore]
    # Is given a WorkFolder's home, and by name the RunServices that differ from the machine's.
    new_loop: Callable[..., Loop]
    # Is given a key of the wording, and its facts.
    say: Callable[..., None]
    log: Log
    # Set once the worker takes no more jobs.
    draining: asyncio.Event = attrs.field(factory=asyncio.Event)

    def own_options(self, options: RunOptions, engine: str) -> RunOptions:
        """Return a run's options with what only this machine decides."""
        executable = self.machine.executable(engine)
        return attrs.evolve(
            options, executable=executable, sandbox=self.info.sandbox, attended=True
        )

    def as_linx_error(self, error: BaseException) -> LinxError:
        """Return an error for the run's user. A fault of linx's own also goes to the log here."""
        if isinstance(error, LinxError):
            return error
        self.log.write("failure", error=error)
        return LinxError(
            f"Unexpected {type(error).__name__} on the worker {self.info.name}: {error}\n"
            "The details are in linx's log there."
        )


@attrs.frozen(kw_only=True)
class RunCheckout:
    """A run's repo on this machine, with the loop that works in it."""

    loop: Loop
    remote: RunRemote
    # The folder that stands for the plan's repo.
    root: str
    # By each of the user's paths, the one here.
    paths: Mapping[str, str]

    @classmethod
    async def make(
        cls,
        worker: WorkerServices,
        folder: WorkFolder,
        handover: Handover,
        entry: ChainEntry,
        **services: Any,
    ) -> Self:
        """Check a run out as it was at an entry, which the folder has fetched."""
        if handover.format > FORMAT:
            raise JobAbandoned(f"{worker.info.name} needs a later linx for this run.")
        paths = dict(await folder.check_out(handover, entry.tip, entry.files))
        loop, plan = worker.new_loop(folder.home, **services), handover.plan
        docs = decode(encode(plan.doc_paths, paths), tuple[str, ...])
        options = attrs.evolve(plan.options, required_docs=())
        root = (await loop.branches.prepare_location(paths[handover.project], docs, options)).root
        loop.setup.folders.assign_id(root, handover.repo_id)
        return cls(
            loop=loop,
            remote=worker.link.remote(folder.repository),
            root=root,
            paths=paths | {plan.repo: root},
        )

    @property
    def users_paths(self) -> dict[str, str]:
        """A map from each path on this machine to that on the user's."""
        return {here: theirs for theirs, here in self.paths.items()}

    async def publish(self, snapshot: Snapshot) -> str:
        """Put every snapshot so far where the remote can have it. Return the ref of this one."""
        repository = await self.loop.services.trees.repository(self.root)
        assert repository is not None
        return await repository.keep("published", snapshot)
