"""Jobs as Temporal workflows. `ports.cluster.JobServer` says what each method promises."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import UTC, datetime

from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from linx.adapters.temporal.connection import connect, explain
from linx.adapters.temporal.serving import TemporalWorker, attempts_queue
from linx.adapters.temporal.workflow import SIGNAL, WORKFLOW
from linx.domain.cluster import (
    ClusterUnavailable,
    Job,
    JobCommand,
    JobState,
    JobStatus,
    WorkerInfo,
)
from linx.domain.config import ClusterConfig
from linx.domain.errors import BadInput, LinxError, NotFound
from linx.ports.cluster import JobConsumer, JobHandler
from linx.protocols.cluster import decode, encode

COMMAND_LIMIT = 64_000
_ANSWER_SECONDS = 10
# A poll lasts a minute, and the server lists a poller for five after its last.
_POLL_SECONDS = 75


class TemporalJobs:
    def __init__(self, config: ClusterConfig, env: Mapping[str, str]) -> None:
        self._config, self._env = config, env
        self._client: Client | None = None

    async def start(self, job: Job) -> None:
        queue = self._config.task_queue
        ticket = {
            "job": encode(job),
            "queue": queue if job.leads else attempts_queue(queue),
            "lostAfter": self._config.lost_after,
        }
        async with self._connected_client() as client:
            with contextlib.suppress(WorkflowAlreadyStartedError):
                await client.start_workflow(
                    WORKFLOW,
                    ticket,
                    id=job.id,
                    task_queue=queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )

    async def status(self, job_id: str) -> JobStatus:
        async with self._connected_client(job_id) as client:
            handle = client.get_workflow_handle(job_id)
            found = await handle.describe()
            if found.status is WorkflowExecutionStatus.COMPLETED:
                return JobStatus(state=JobState.DONE, progress=await handle.result())
            if found.status is not WorkflowExecutionStatus.RUNNING:
                return JobStatus(state=JobState.FAILED)
            if not found.raw_description.pending_activities:
                return JobStatus(state=JobState.WAITING)
            pending = found.raw_description.pending_activities[0]
            details = await client.data_converter.decode(pending.heartbeat_details.payloads)
        waits = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        worker = _worker_in(pending.last_worker_identity)
        timed_out = pending.last_failure.HasField("timeout_failure_info")
        alive_at = max(pending.last_heartbeat_time.seconds, pending.last_started_time.seconds)
        return JobStatus(
            state=JobState.WAITING if waits else JobState.RUNNING,
            progress=details[0] if details else "",
            worker=worker.name if worker else "",
            last_heartbeat=datetime.fromtimestamp(alive_at, UTC) if alive_at else None,
            problem="Its worker was lost." if timed_out else pending.last_failure.message,
        )

    async def ended(self, job_id: str) -> None:
        while True:
            with contextlib.suppress(ClusterUnavailable):
                async with self._connected_client(job_id, seconds=None) as client:
                    with contextlib.suppress(WorkflowFailureError):
                        await client.get_workflow_handle(job_id).result()
                    return
            await asyncio.sleep(1)

    async def send(self, job_id: str, command: JobCommand) -> None:
        if len(text := encode(command)) > COMMAND_LIMIT:
            raise BadInput(f"A run on a cluster takes {COMMAND_LIMIT:,} bytes at once. Say less.")
        async with self._connected_client(job_id) as client:
            await client.get_workflow_handle(job_id).signal(SIGNAL, text)

    async def cancel(self, job_id: str) -> None:
        with contextlib.suppress(NotFound):
            async with self._connected_client(job_id) as client:
                await client.get_workflow_handle(job_id).cancel()

    async def workers(self) -> Sequence[WorkerInfo]:
        # A worker whose slots are all taken still polls for workflow tasks.
        request = DescribeTaskQueueRequest(
            namespace=self._config.namespace,
            task_queue=TaskQueue(name=self._config.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        async with self._connected_client() as client:
            pollers = (await client.workflow_service.describe_task_queue(request)).pollers
        since = datetime.now(UTC).timestamp() - _POLL_SECONDS
        found = (_worker_in(p.identity) for p in pollers if p.last_access_time.seconds > since)
        return sorted(filter(None, found), key=lambda worker: worker.name)

    @contextlib.asynccontextmanager
    async def serve(self, worker: WorkerInfo, handler: JobHandler) -> AsyncIterator[JobConsumer]:
        await self.workers()  # It fails plainly for a namespace that the server lacks.
        async with self._connected_client():
            # A client polls a queue for only one worker.
            client = await connect(self._config, self._env)
        temporal = TemporalWorker(client, self._config.task_queue, worker, handler)
        async with temporal.polling():
            yield temporal

    @contextlib.asynccontextmanager
    async def _connected_client(
        self, job_id: str = "", *, seconds: float | None = _ANSWER_SECONDS
    ) -> AsyncIterator[Client]:
        """Give the client for a block, and turn the ways in which that fails into linx's errors."""
        server = f"The Temporal server at {self._config.temporal}"
        try:
            async with asyncio.timeout(seconds):
                self._client = self._client or await connect(self._config, self._env)
                yield self._client
        except (RPCError, RuntimeError, TimeoutError) as error:
            if job_id and isinstance(error, RPCError) and error.status is RPCStatusCode.NOT_FOUND:
                raise NotFound(f"{server} has no job {job_id} under way.") from error
            cause = explain(str(error) or f"no answer in {seconds} s")
            raise ClusterUnavailable(f"{server} cannot be used: {cause}") from error


def _worker_in(identity: str) -> WorkerInfo | None:
    with contextlib.suppress(LinxError):
        return decode(identity, WorkerInfo)
    return None
