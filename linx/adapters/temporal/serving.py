"""A worker's side of Temporal: polling for jobs, heartbeats, and a job's commands."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from datetime import timedelta
from functools import partial

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from linx._util.tasks import cancel_and_wait
from linx.adapters.temporal.workflow import ACTIVITY, JobWorkflow
from linx.domain.cluster import ClusterUnavailable, Job, JobCommand, WorkerInfo
from linx.domain.errors import LinxError
from linx.ports.cluster import JobHandler
from linx.protocols.cluster import decode, encode

# How many runs one worker leads at a time. That takes none of its slots for attempts.
MAX_LED_RUNS = 8
# A cancellation arrives only as the answer to a heartbeat.
_HEARTBEAT = timedelta(seconds=1)


def attempts_queue(queue: str) -> str:
    return f"{queue}-attempts"


class TemporalWorker:
    """Two pollers: one for workflows and for runs to lead, and one for attempts."""

    def __init__(self, client: Client, queue: str, info: WorkerInfo, handler: JobHandler) -> None:
        self._client, self._handler = client, handler
        self._active_jobs: set[asyncio.Task[str]] = set()
        poller = partial(
            Worker,
            client,
            activities=[self._work],
            identity=encode(info),
            max_heartbeat_throttle_interval=_HEARTBEAT / 2,
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            disable_eager_activity_execution=True,
        )
        self._pollers = [
            poller(
                task_queue=queue,
                workflows=[JobWorkflow],
                # With a cache, a workflow's next step would first wait for a worker that is lost.
                max_cached_workflows=0,
                max_concurrent_activities=MAX_LED_RUNS,
            ),
            poller(
                task_queue=attempts_queue(queue),
                max_concurrent_activities=info.jobs,
                graceful_shutdown_timeout=timedelta(days=365),
            ),
        ]
        self._running: list[asyncio.Task[None]] = []

    @contextlib.asynccontextmanager
    async def polling(self) -> AsyncIterator[None]:
        self._running = [asyncio.create_task(poller.run()) for poller in self._pollers]
        try:
            yield
        finally:
            draining = asyncio.create_task(self.drain())
            await asyncio.sleep(0)
            await cancel_and_wait(self._active_jobs)
            await draining

    async def wait(self) -> None:
        done, _ = await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        if error := done.pop().exception():
            cause = error.__cause__ or error
            raise ClusterUnavailable(f"The Temporal server turned this worker away: {cause}")

    async def drain(self) -> None:
        alive = (p for p, run in zip(self._pollers, self._running, strict=True) if not run.done())
        await asyncio.gather(*(poller.shutdown() for poller in alive))

    @activity.defn(name=ACTIVITY)
    async def _work(self, text: str) -> str:
        assignment = _ActivityAssignment(self._client, decode(text, Job))
        beating = asyncio.create_task(assignment.beat())
        work = asyncio.ensure_future(self._handler(assignment))
        self._active_jobs.add(work)
        try:
            return await work
        except asyncio.CancelledError:
            if assignment.withdrawn:
                raise
            raise ApplicationError("Its worker was shut down.") from None
        except LinxError as error:
            raise ApplicationError(str(error)) from None
        except Exception as error:
            # The server would keep its text, which nobody has masked.
            raise ApplicationError(f"Its worker met a {type(error).__name__}.") from None
        finally:
            self._active_jobs.discard(work)
            beating.cancel()


class _ActivityAssignment:
    def __init__(self, client: Client, job: Job) -> None:
        self.job, self._client = job, client
        self._progress = next(iter(activity.info().heartbeat_details), "")

    @property
    def withdrawn(self) -> bool:
        cause = activity.cancellation_details()
        return bool(cause and cause.cancel_requested)

    def report(self, progress: str) -> None:
        self._progress = progress
        activity.heartbeat(progress)

    async def beat(self) -> None:
        while True:
            activity.heartbeat(self._progress)
            await asyncio.sleep(_HEARTBEAT.total_seconds())

    async def commands(self) -> AsyncIterator[JobCommand]:
        handle, seen = self._client.get_workflow_handle(self.job.id), 0
        while True:
            with contextlib.suppress(RPCError):
                async for event in handle.fetch_history_events(wait_new_event=True):
                    payloads = event.workflow_execution_signaled_event_attributes.input.payloads
                    if payloads and event.event_id > seen:
                        seen = event.event_id
                        (text,) = await self._client.data_converter.decode(payloads)
                        yield decode(text, JobCommand)
            await asyncio.sleep(1)
