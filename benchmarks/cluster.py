"""Workers side by side on a real cluster, and what a long run leaves on its server."""

import asyncio
import contextlib
import sys
import time

from benchmarks.harness import Figure, main, sandbox
from tests.support.cluster import TEMPORAL, real_cluster
from tests.support.far_runs import Far
from tests.support.loop import LoopProject, answers, task, verdict

_CRITERIA = {"acceptance": ["It is there"]}
# Temporal's own: of the events in one history, and of the bytes in one payload.
_MOST_EVENTS, _MOST_BYTES = 51_200, 2 * 2**20


@contextlib.asynccontextmanager
async def finished_run(count, seconds, *, workers):
    """Run independent Tasks, and give the run with its seconds from the hand-over to its end."""
    with sandbox() as cli, real_cluster(cli.cwd.parent / "cluster") as cluster:
        project = LoopProject(cli)
        tasks = [task(f"t{n}", verify=["ls *.txt"], **_CRITERIA) for n in range(count)]
        project.put("backlog.json", {"tasks": tasks})
        steps = [{"sleep": seconds}, {"run": "mktemp XXXXXXXX.txt"}, {"text": "Done."}]
        project.script(
            rules=[answers("review", verdict(_CRITERIA)), {"phase": "task", "steps": steps}]
        )
        async with cluster.open(cluster.join(cli, project.agent.toml())) as app:
            far = Far(cluster, project, app)
            for number in range(workers):
                cluster.worker(far.machine(f"worker-{number}"), "--no-sandbox")
            await far.submit(jobs=workers)
            began = time.perf_counter()
            await far.link.jobs.ended(far.id)
            took = time.perf_counter() - began
            assert len((await far.result()).accepted) == count
            yield far, took


async def side_by_side(count=32, seconds=10):
    took = {}
    for workers in (4, 1):
        async with finished_run(count, seconds, workers=workers) as (_, took[workers]):
            pass
    work = f"cluster: {count} Tasks of {seconds} s on 4 workers, to 1"
    note = f"{took[4]:.0f} s and {took[1]:.0f} s, all on one machine, over sshd"
    return [Figure(work, took[1] / took[4], limit=3.3, at_least=True, note=note)]


async def long_run(count=1000):
    from temporalio.client import Client

    async with finished_run(count, 0, workers=4) as (far, took):
        client = await Client.connect(far.cluster.address)
        jobs = [job async for job in client.list_workflows()]
        histories = [await client.get_workflow_handle(job.id).fetch_history() for job in jobs]
    assert len(histories) == count + 1
    longest = max(len(history.events) for history in histories)
    largest = max(event.ByteSize() for history in histories for event in history.events)
    note = f"the limit is Temporal's; the run took {took / count:.1f} s a Task"
    return [
        Figure(f"cluster: longest history, {count:,} Tasks", longest, "", _MOST_EVENTS, note=note),
        Figure("cluster: its largest event, in bytes", largest, "", _MOST_BYTES),
    ]


def run():
    if not TEMPORAL.exists():
        print("Skipped the cluster: run scripts/install-conda temporal", file=sys.stderr)
        return
    yield from asyncio.run(side_by_side())
    yield from asyncio.run(long_run())


if __name__ == "__main__":
    main(run)
