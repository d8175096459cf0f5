"""What every JobServer promises, on Temporal and on the one in memory."""

import asyncio
import contextlib
import uuid

import pytest

from linx.domain.cluster import CommandKind, Job, JobCommand, JobState, WorkerInfo
from linx.domain.config import ClusterConfig
from linx.domain.errors import NotFound
from linx.ports.cluster import JobAbandoned
from tests.support.cluster import temporal_server
from tests.support.memory_jobs import MemoryJobServer
from tests.support.waiting import until

ONE, TWO = (WorkerInfo(name=name, jobs=1, engines=("fake",), sandbox=True) for name in ("1", "2"))
STOP = JobCommand(id="c1", kind=CommandKind.STOP, reason="够了")


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    server = temporal_server(tmp_path_factory.mktemp("temporal"))
    server.start()
    yield server
    server.kill()


@pytest.fixture(params=["memory", pytest.param("temporal", marks=pytest.mark.real)])
def server(request):
    if request.param == "memory":
        return MemoryJobServer()
    from linx.adapters.temporal.jobs import TemporalJobs

    address = f"127.0.0.1:{request.getfixturevalue('temporal').port}"
    return TemporalJobs(ClusterConfig(temporal=address, git="-", task_queue=uuid.uuid4().hex), {})


def attempt():
    return Job(id=f"run/{uuid.uuid4().hex}", run_id="run", first="0")


async def status_when(server, job, holds):
    async with asyncio.timeout(60):
        while not holds(status := await server.status(job.id)):
            await asyncio.sleep(0.05)
    return status


async def test_a_job_keeps_its_commands_for_a_worker_and_is_done_once(server):
    job, taken = attempt(), []

    async def work(assignment):
        taken.append(assignment.job)
        async with contextlib.aclosing(assignment.commands()) as commands:
            assert await anext(commands) == STOP
            assignment.report("half")
            await anext(commands)
        return "whole"

    await server.start(job)
    await server.send(job.id, STOP)
    assert (await server.status(job.id)).state is JobState.WAITING
    assert await server.workers() == []

    async with server.serve(ONE, work):
        running = await status_when(server, job, lambda status: status.progress == "half")
        assert (running.state, running.worker) == (JobState.RUNNING, "1")
        assert await server.workers() == [ONE]
        await server.send(job.id, STOP)
        await server.ended(job.id)
        await server.start(job)

    done = await server.status(job.id)
    assert (done.state, done.progress) == (JobState.DONE, "whole")
    assert taken == [job]
    with pytest.raises(NotFound):
        await server.send(job.id, STOP)
    with pytest.raises(NotFound):
        await server.status("unknown")


async def test_a_job_that_is_given_up_goes_to_another_worker_until_it_is_withdrawn(server):
    job, at_work = attempt(), []

    async def decline(assignment):
        raise JobAbandoned("1 has no codex.")

    async def work(assignment):
        at_work.append(True)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        return f"withdrawn: {assignment.withdrawn}"

    await server.start(job)
    async with server.serve(ONE, decline):
        await status_when(server, job, lambda status: status.problem == "1 has no codex.")
        async with server.serve(TWO, work):
            await until(lambda: at_work)
            await server.cancel(job.id)
            await server.ended(job.id)

    assert (await server.status(job.id)).progress == "withdrawn: True"
