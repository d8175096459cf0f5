"""A JobServer in this process, held to Temporal's behaviour by tests/contract/test_job_server.py.

Give it to `open_app(job_server=...)`. Setting `down` makes every call fail.
"""

import asyncio
import contextlib
from datetime import UTC, datetime

from linx._util.tasks import cancel_and_wait
from linx.domain.cluster import ClusterUnavailable, JobState, JobStatus
from linx.domain.errors import NotFound

_OVER = (JobState.DONE, JobState.FAILED)


class _Kept:
    """A job on the server, which is also its Assignment."""

    def __init__(self, job):
        self.job, self.state, self.withdrawn = job, JobState.WAITING, False
        self.progress = self.worker = self.problem = ""
        self.sent, self.work = [], None

    def report(self, progress):
        self.progress = progress

    async def commands(self):
        seen = 0
        while True:
            while seen < len(self.sent):
                seen += 1
                yield self.sent[seen - 1]
            await asyncio.sleep(0.01)


class _Poller:
    def __init__(self, server, info, handler):
        self._server, self._info, self._handler = server, info, handler
        self.at_hand, self.polling = {}, asyncio.create_task(self._poll())

    async def wait(self):
        await asyncio.wait([self.polling])

    async def drain(self):
        await cancel_and_wait(
            [self.polling, *(w for w, kept in self.at_hand.items() if kept.job.leads)]
        )
        if self.at_hand:
            await asyncio.wait(self.at_hand)

    async def _poll(self):
        while True:
            for kept in list(self._server.jobs.values()):
                busy = sum(not each.job.leads for each in self.at_hand.values())
                if kept.state is JobState.WAITING and (kept.job.leads or busy < self._info.jobs):
                    kept.state, kept.worker = JobState.RUNNING, self._info.name
                    kept.work = asyncio.create_task(self._handler(kept))
                    kept.work.add_done_callback(self._settle)
                    self.at_hand[kept.work] = kept
            await asyncio.sleep(0.02)

    def _settle(self, work):
        kept = self.at_hand.pop(work)
        if not (work.cancelled() or work.exception()):
            kept.state, kept.progress = JobState.DONE, work.result()
        elif kept.withdrawn:
            kept.state = JobState.FAILED
        else:
            kept.problem = (
                "Its worker was shut down." if work.cancelled() else str(work.exception())
            )
            # Later, so that another worker may see it first.
            asyncio.get_running_loop().call_later(0.05, setattr, kept, "state", JobState.WAITING)


class MemoryJobServer:
    def __init__(self):
        self.jobs, self.down, self._workers = {}, False, []

    async def start(self, job):
        self._answer()
        self.jobs.setdefault(job.id, _Kept(job))

    async def status(self, job_id):
        kept = self._find(job_id)
        if kept.state in _OVER:
            done = kept.state is JobState.DONE
            return JobStatus(state=kept.state, progress=kept.progress if done else "")
        return JobStatus(
            state=kept.state,
            progress=kept.progress,
            worker=kept.worker,
            last_heartbeat=datetime.now(UTC) if kept.state is JobState.RUNNING else None,
            problem=kept.problem,
        )

    async def ended(self, job_id):
        while self.down or self._find(job_id).state not in _OVER:
            await asyncio.sleep(0.01)

    async def send(self, job_id, command):
        if (kept := self._find(job_id)).state in _OVER:
            raise NotFound(f"There is no job {job_id} under way.")
        kept.sent.append(command)

    async def cancel(self, job_id):
        self._answer()
        if (kept := self.jobs.get(job_id)) and kept.state not in _OVER and not kept.withdrawn:
            kept.withdrawn = True
            if kept.work and not kept.work.done():
                kept.work.cancel()
            else:
                kept.state = JobState.FAILED

    async def workers(self):
        self._answer()
        return sorted(self._workers, key=lambda worker: worker.name)

    @contextlib.asynccontextmanager
    async def serve(self, worker, handler):
        self._answer()
        poller = _Poller(self, worker, handler)
        self._workers.append(worker)
        try:
            yield poller
        finally:
            self._workers.remove(worker)
            await cancel_and_wait([poller.polling, *poller.at_hand])

    def _find(self, job_id):
        self._answer()
        if job_id not in self.jobs:
            raise NotFound(f"There is no job {job_id} under way.")
        return self.jobs[job_id]

    def _answer(self):
        if self.down:
            raise ClusterUnavailable("The server cannot be used: it is down.")
