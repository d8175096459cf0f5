"""A cluster's worker: it leads runs and makes attempts, with this machine's agents and keys."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import attrs

from linx.domain.cluster import Job, RefMoved
from linx.ports.cluster import Assignment, JobAbandoned, JobConsumer
from linx.services.cluster.attempt import AttemptJob, AttemptSlot
from linx.services.cluster.checkout import WorkerServices
from linx.services.cluster.lead import RunLead

# After a failure, as each new try at a job may fetch the whole repo again.
_PAUSE_SECONDS = 5


@attrs.frozen
class _ServingWorker:
    """A `JobConsumer` whose drain also hands back each attempt that only waits for its engine."""

    _serving: JobConsumer
    _draining: asyncio.Event

    async def wait(self) -> None:
        await self._serving.wait()

    async def drain(self) -> None:
        self._draining.set()
        await self._serving.drain()


class ClusterWorker:
    """Takes the jobs of one cluster that this machine can do."""

    def __init__(self, services: WorkerServices) -> None:
        self._services, self.info = services, services.info
        # Those that no attempt has, the one that was used last at the end.
        self._slots: list[AttemptSlot] = []
        self._last_cause = ""

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[JobConsumer]:
        """Take jobs during the block. Raise at once if the machine or the cluster is not ready."""
        services, machine, info = self._services, self._services.machine, self.info
        services.draining.clear()
        await machine.end_orphans()
        if info.sandbox:
            await machine.sandbox.require()
        await services.link.run_ids()
        async with services.link.jobs.serve(info, self._take) as serving:
            services.say(
                "serving.confined" if info.sandbox else "serving.unconfined",
                name=info.name,
                cluster=services.link.name,
                jobs=info.jobs,
                engines=", ".join(info.engines),
            )
            yield _ServingWorker(serving, services.draining)

    async def _take(self, assignment: Assignment) -> str:
        services, job = self._services, assignment.job
        try:
            self._require_able(job)
            await services.machine.sessions.learn_keys()
            progress = await (self._lead if job.leads else self._attempt)(assignment)
        except Exception as error:
            cause = services.machine.secrets.mask(str(services.as_linx_error(error)))
            # A job that only this worker polls for comes back every two seconds.
            if cause != self._last_cause:
                services.say("serving.left", job=job.id, cause=cause)
            self._last_cause = cause
            if not isinstance(error, JobAbandoned | RefMoved):
                await services.machine.clock.sleep(_PAUSE_SECONDS)
            raise JobAbandoned(cause) from None
        services.say("serving.done", job=job.id)
        return progress

    def _require_able(self, job: Job) -> None:
        name = self.info.name
        if missing := [engine for engine in job.engines if engine not in self.info.engines]:
            raise JobAbandoned(f"{name} does not have {' or '.join(missing)}.")
        if job.sandbox and not self.info.sandbox:
            raise JobAbandoned(f"{name} has --no-sandbox, and the run asks for the sandbox.")

    async def _lead(self, assignment: Assignment) -> str:
        folder = await self._services.new_folder(assignment.job.first)
        try:
            return await RunLead(self._services, assignment, folder).run()
        finally:
            await folder.remove()

    async def _attempt(self, assignment: Assignment) -> str:
        slot = await self._slot_for(assignment.job)
        attempt = AttemptJob(self._services, assignment, slot)
        try:
            return await attempt.run()
        finally:
            if attempt.slot_is_reusable:
                self._slots.append(slot)
            else:
                await slot.folder.remove()

    async def _slot_for(self, job: Job) -> AttemptSlot:
        """Return a slot that the run has used before, or else a new one in place of another's."""
        if slot := next((each for each in self._slots if each.run_id == job.run_id), None):
            self._slots.remove(slot)
            return slot
        if len(self._slots) >= self.info.jobs:
            await self._slots.pop(0).folder.remove()
        return AttemptSlot(run_id=job.run_id, folder=await self._services.new_folder(job.first))
