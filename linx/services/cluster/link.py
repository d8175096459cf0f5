"""One cluster, as any machine reaches it: handing a run over, and reading what became of it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping

import attrs

from linx.domain.cluster import (
    RUN_REFS,
    AttemptReport,
    ChainEntry,
    ChainState,
    Job,
    JobCommand,
    JobOutput,
    RefMoved,
    log_ref,
)
from linx.domain.config import ClusterConfig
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.tree import Snapshot
from linx.domain.errors import NotFound
from linx.domain.masking import Secrets
from linx.ports.cluster import JobServer, RunRemote
from linx.protocols.cluster import decode, encode

# The names of the texts in a commit of a chain.
ENTRY, REPORT, OUTPUT = "entry.json", "report.json", "output.json"
# A field is masked unless it is named here.
_SENT_WHOLE = frozenset(
    {
        # These come from a store, which has masked them.
        *("records", "deleted", "calls", "limits"),
        # These are acted on or looked up as they are. A hand-over is refused if it holds a key.
        *("handover", "dispatched", "heard", "read", "checkpoints"),
    }
)


@attrs.frozen
class ChainCommit:
    """One commit of a run's chain."""

    commit: str
    entry: ChainEntry
    output: JobOutput


@attrs.define(kw_only=True)
class ClusterLink:
    """A cluster's server and remote. A `folder` is in the repository that the objects go to."""

    name: str
    config: ClusterConfig
    jobs: JobServer
    _secrets: Secrets
    _open_remote: Callable[[str | None], RunRemote]

    def remote(self, folder: str | None = None) -> RunRemote:
        """Return the remote as a folder's repository reaches it, or else one of linx's own."""
        return self._open_remote(folder)

    async def submit(
        self, folder: str, first: ChainEntry, *, pushed: Callable[[], Awaitable[None]] | None = None
    ) -> str:
        """Push a run's first entry, offer the run to the workers, and return the entry's commit.

        If it fails half-way, calling it again finishes it. `pushed` is called in between.
        """
        assert first.handover is not None
        remote, run_id, plan = self.remote(folder), first.handover.run_id, first.handover.plan
        commit = await write_commit(remote, self._secrets, first, JobOutput())
        try:
            await remote.push(log_ref(run_id), commit)
        except RefMoved:
            commit = (await self.read(folder, run_id, output=False))[0].commit
        if pushed:
            await pushed()
        named = (plan.engine, plan.options.review_engine, plan.options.fallback_engine)
        job = Job(
            id=run_id,
            run_id=run_id,
            first=commit,
            engines=tuple(dict.fromkeys(filter(None, named))),
            sandbox=bool(plan.options.sandbox),
        )
        await self.jobs.start(job)
        return commit

    async def send(self, job_id: str, command: JobCommand) -> None:
        """Leave a command with the server, with known secrets masked."""
        await self.jobs.send(job_id, self._secrets.mask_all(command, except_fields=("task_id",)))

    async def read(
        self, folder: str | None, run_id: str, *, output: bool = True
    ) -> list[ChainCommit]:
        """Fetch a run, and return its steps. Raise NotFound if it is not there."""
        return await self.steps(folder, await self.fetch(folder, run_id), "", output=output)

    async def fetch(self, folder: str | None, run_id: str) -> str:
        """Fetch a run, and return its last commit. Raise NotFound if it is not there."""
        if (tip := await self.remote(folder).fetch(log_ref(run_id))) is None:
            raise NotFound(f"The git remote of the cluster {self.name} has no run {run_id}.")
        return tip

    async def steps(
        self, folder: str | None, tip: str, after: str, *, output: bool = True
    ) -> list[ChainCommit]:
        """Return the steps of a fetched run, after one commit and up to another."""
        remote = self.remote(folder)
        outputs = dict(await remote.read(tip, OUTPUT, after=after)) if output else {}
        return [
            ChainCommit(
                commit, decode(text, ChainEntry), decode(outputs.get(commit, "{}"), JobOutput)
            )
            for commit, text in await remote.read(tip, ENTRY, after=after)
        ]

    async def fetch_state(self, folder: str | None, run_id: str) -> ChainState:
        """Fetch a run, and return what its entries add up to."""
        steps = await self.read(folder, run_id, output=False)
        return ChainState.of((step.commit, step.entry) for step in steps)

    async def run_ids(self) -> list[str]:
        """Return the id of every run on the remote, oldest first."""
        refs = await self.remote().refs(f"{RUN_REFS}/")
        return sorted(id for ref in refs if log_ref(id := ref.split("/")[2]) == ref)


async def write_commit(
    remote: RunRemote,
    secrets: Secrets,
    step: ChainEntry | AttemptReport,
    output: JobOutput,
    *,
    parent: str = "",
    paths: Mapping[str, str] | None = None,
    has_tip: bool = False,
    files: Snapshot = "",
) -> str:
    """Make the next commit of a run's chain or of an attempt's, with known secrets masked.

    An entry carries its tip, unless the chain `has_tip`. A report carries the attempt's `files`.
    """
    step = secrets.mask_all(step, except_fields=_SENT_WHOLE)
    texts = {OUTPUT: encode(secrets.mask_all(output), paths)}
    if isinstance(step, ChainEntry):
        texts[ENTRY] = encode(step, paths)
        commits = [step.tip] if step.tip and not has_tip else []
        return await remote.write(texts, list(_snapshots(step)), parent=parent, commits=commits)
    texts[REPORT], snapshots = encode(step), [files]
    if result := step.result:
        snapshots += filter(None, (result.base, result.files, result.attempt.files))
    return await remote.write(texts, snapshots, parent=parent)


def _snapshots(entry: ChainEntry) -> Iterable[Snapshot]:
    # With the run's files in every commit, a push sends only what differs from those of the last.
    yield from (entry.files, *entry.checkpoints.values())
    for record in entry.records:
        if isinstance(record, Delivery):
            judged = (attempt.files for attempt in record.attempts)
            yield from filter(None, (record.base, record.result, *judged))
    for dispatch in filter(None, entry.dispatched.values()):
        yield from (dispatch.order.base, dispatch.order.files)
