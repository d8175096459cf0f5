"""Workers side by side on a real cluster, and what a long run costs and leaves on its server.

`python -m benchmarks.cluster` runs both parts. Name `side-by-side` or `long` to run only that.
"""

import asyncio
import contextlib
import os
import sys
import time
from pathlib import Path

from benchmarks.harness import Figure, main, sandbox
from tests.support.cluster import TEMPORAL, real_cluster
from tests.support.far_runs import Far
from tests.support.loop import LoopProject, answers, task, verdict

_CRITERIA = {"acceptance": ["It is there"]}
# Temporal's own: of the events in one history, and of the bytes in one payload.
_MAX_EVENTS, _MAX_BYTES = 51_200, 2 * 2**20


@contextlib.asynccontextmanager
async def handed_over(count, seconds, *, workers):
    """Hand independent Tasks over, and give the run with the processes of its workers."""
    with sandbox() as cli, real_cluster(cli.cwd.parent / "cluster") as cluster:
        project = LoopProject(cli)
        tasks = [task(f"t{n}", verify=["ls -d ."], **_CRITERIA) for n in range(count)]
        project.put("backlog.json", {"tasks": tasks})
        steps = [{"sleep": seconds}, {"run": "mktemp XXXXXXXX.txt"}, {"text": "Done."}]
        project.script(
            rules=[answers("review", verdict(_CRITERIA)), {"phase": "task", "steps": steps}]
        )
        async with cluster.open(cluster.join(cli, project.agent.toml())) as app:
            far = Far(cluster, project, app)
            machines = [far.machine(f"worker-{number}") for number in range(workers)]
            processes = [cluster.worker(machine, "--no-sandbox") for machine in machines]
            await far.submit(jobs=workers)
            yield far, processes
            assert len((await far.result()).accepted) == count


async def side_by_side(count=32, seconds=10):
    took = {}
    for workers in (4, 1):
        async with handed_over(count, seconds, workers=workers) as (far, _):
            began = time.perf_counter()
            await far.link.jobs.ended(far.id)
            took[workers] = time.perf_counter() - began
    work = f"cluster: {count} Tasks of {seconds} s on 4 workers, to 1"
    note = f"{took[4]:.0f} s and {took[1]:.0f} s, all on one machine, over sshd"
    return [Figure(work, took[1] / took[4], limit=3.3, at_least=True, note=note)]


async def long_run(count=1000):
    from temporalio.client import Client

    async with handed_over(count, 0, workers=4) as (far, workers):
        ended = asyncio.create_task(far.link.jobs.ended(far.id))
        costs = await _cost_by_tenth(count, workers, ended)
        await ended
        client = await Client.connect(far.cluster.address)
        jobs = [job async for job in client.list_workflows()]
        histories = [await client.get_workflow_handle(job.id).fetch_history() for job in jobs]
    assert len(histories) == count + 1
    longest = max(len(history.events) for history in histories)
    largest = max(event.ByteSize() for history in histories for event in history.events)
    # The first tenth also has the run's start.
    early, late = costs[1], costs[-1]
    note = f"{late:.2f} and {early:.2f} CPU-s on the workers; each Task adds a file"
    return [
        Figure(f"cluster: longest history, {count:,} Tasks", longest, "", _MAX_EVENTS),
        Figure("cluster: its largest event, in bytes", largest, "", _MAX_BYTES),
        Figure("cluster: a Task of its last tenth, to one of its second", late / early, note=note),
    ]


async def _cost_by_tenth(count, workers, ended):
    """Return the workers' CPU seconds for one Task in each tenth of the run, and say them."""
    costs, done, spent = [], 0, _cpu_seconds(workers)
    for tenth in range(1, 11):
        while (finished := _finished_jobs(workers)) < count * tenth / 10:
            assert not ended.done(), f"The run ended after {finished} jobs."
            await asyncio.wait([ended], timeout=1)
        now = _cpu_seconds(workers)
        costs.append((now - spent) / max(finished - done, 1))
        done, spent = finished, now
        print(f"{time.strftime('%X')} {done} Tasks, {costs[-1]:.2f} CPU-s each", file=sys.stderr)
    return costs


def _finished_jobs(workers):
    return sum(worker.log.read_text().count("Finished the job") for worker in workers)


def _cpu_seconds(processes):
    """Return what the processes have used, with the children that they have waited for."""
    stats = (Path(f"/proc/{each.pid}/stat").read_text().rpartition(")")[2] for each in processes)
    ticks = sum(int(field) for stat in stats for field in stat.split()[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


_PARTS = {"side-by-side": side_by_side, "long": long_run}


def run(parts=_PARTS):
    if not TEMPORAL.exists():
        print("Skipped the cluster: run scripts/install-conda temporal", file=sys.stderr)
        return
    for name in parts:
        yield from asyncio.run(_PARTS[name]())


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - _PARTS.keys():
        sys.exit(f"There is no part {', '.join(unknown)}. Name {' or '.join(_PARTS)}, or none.")
    main(lambda: run(sys.argv[1:] or _PARTS))
