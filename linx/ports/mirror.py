"""This machine's mirrors of runs on clusters, from which they are shown as local runs are."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

import attrs

from linx.domain.approval import Approval, Question, Verdict
from linx.domain.cluster import CommandReply, HandedRun
from linx.domain.delivery.events import WorkerEvent
from linx.domain.delivery.result import ClusterStatus, RunResult
from linx.domain.delivery.run_view import Loggable, RunRecord
from linx.domain.delivery.steering import Instruction, Receipt
from linx.domain.record import Record
from linx.ports.detached import Steered, WorkerOutput


@attrs.frozen(kw_only=True)
class MirrorState:
    """How far a run has been mirrored, and what is kept of it besides its log."""

    # The last commit of its chain that was taken in.
    commit: str = ""
    record: RunRecord | None = None
    # As the log last has it.
    cluster: ClusterStatus | None = None
    # By id, each Approval and Question that has had to wait, as it stands now.
    requests: Mapping[str, Record] = attrs.field(factory=dict)
    replies: Mapping[str, CommandReply] = attrs.field(factory=dict)
    result: RunResult | None = None
    error: str = ""

    @property
    def ended(self) -> bool:
        return bool(self.result or self.error)


class MirrorFiles(Protocol):
    """One run's mirror on disk. Its log is one of the `RunStore`'s. Processes may share it."""

    def state(self) -> MirrorState:
        """Return the state. That of a mirror which is missing or damaged is the empty one."""

    def replay(self) -> tuple[MirrorState, Sequence[Loggable]]:
        """Return the state, and the log up to that state."""

    def locked(self) -> AbstractAsyncContextManager[None]:
        """Keep other writers out. Raise StorageError if one stays for long."""

    def extend(
        self, state: MirrorState, logged: Sequence[Loggable], output: Sequence[WorkerEvent]
    ) -> None:
        """Add to the log and to the workers' output, and keep the state. Hold the lock.

        If a kill cuts this short, the next call first takes back what it had added.
        """


class MirrorStore(Protocol):
    def open(self, cluster: str, run_id: str, repo: str | None) -> MirrorFiles:
        """Return a run's mirror. With `repo`, the run counts as one of that repo's loop."""

    def run_ids(self, cluster: str) -> list[str]:
        """Return the ids of a cluster's mirrors that are no repo's."""

    def output(self, run_id: str, session_id: str) -> WorkerOutput:
        """Return what one Session of a mirrored run has said and done."""


class RemoteRuns(Protocol):
    """The runs on clusters, for the services that show and steer runs."""

    @property
    def mirrors(self) -> MirrorStore: ...

    async def catch_up(self, handed: HandedRun) -> None:
        """Bring a run's events, records and checkpoints here, or raise why that cannot be done."""

    async def abandon(self, handed: HandedRun) -> None:
        """Take in no more of a run that is given up, and end its log. One that has ended stays."""

    async def refresh(self, handed: HandedRun) -> None:
        """Catch up within seconds, and log how the cluster stands, even if it is out of reach."""

    def connect(self, run_id: str) -> AbstractAsyncContextManager[Steered[RunResult]]:
        """Connect to a run as `RunServer.connect` does. The run is also `SupportsInstructions`."""

    def join(self, run_id: str) -> AbstractAsyncContextManager[Steered[RunResult]]:
        """Connect as `connect` does, with no replay."""

    async def instruct(self, handed: HandedRun, instruction: Instruction) -> Receipt:
        """Have a run carry out an Instruction. Raise BadInput if it has ended."""

    def requests(self) -> Mapping[str, tuple[Approval | Question, ClusterStatus]]:
        """Return by id the requests that were seen to wait, each with its run's cluster."""

    async def look_for(self, request_id: str) -> None:
        """Wait a few seconds at most for a request to be seen, if runs are being looked for."""

    async def decide(
        self, id: str, verdict: Verdict, *, reason: str, widened: Sequence[str], device: str
    ) -> Approval:
        """Send a decision to the worker that asks, and return what stands there."""

    async def answer(self, id: str, content: Mapping[str, Any] | None, *, device: str) -> Question:
        """Send an answer to the worker that asks, and return what stands there."""
