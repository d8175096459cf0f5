"""linx's own work per Task in a repo of 50,000 files, against a `git status` there.

The same backlog runs in a tiny repo too. The difference is what the files cost; the rest is the
fake agent's start and the loop itself, which `benchmarks.loop` measures.
"""

import asyncio
import itertools
import statistics
import time

import linx
from benchmarks.harness import Figure, compare, main, measure, sandbox
from linx.domain.loop_events import TaskEnded
from linx.domain.policy import RunOptions
from tests.support.loop_command import Shop, task
from tests.support.repos import ENV, git, write
from tests.support.results import writes

FILES, TASKS = 50_000, 12


async def seconds_per_task(shop, jobs):
    """From one Task's end to the next. Each waits for the one before, so none overlaps."""
    ids = [f"j{jobs}t{number}" for number in range(TASKS)]
    needs = [[], *([id] for id in ids)]
    shop.script(*(writes(id, {f"{id}.txt": id}) for id in ids))
    shop.save("backlog.json", {"tasks": [task(id, dependsOn=needs[n]) for n, id in enumerate(ids)]})
    ends = []
    async with linx.open(env=shop.cli.env) as client:
        options = RunOptions(jobs=jobs)
        run = client.loop.run_tasks(shop.repo, engine="fake", options=options, max_tasks=TASKS)
        run.subscribe(lambda e: isinstance(e, TaskEnded) and ends.append(time.perf_counter()))
        assert len((await run).accepted) == TASKS
    return statistics.median(b - a for a, b in itertools.pairwise(ends))


def run():
    with sandbox() as one, sandbox() as other:
        tiny, large = Shop(one), Shop(other)
        files = {f"p{n // 1000}/m{n // 20}/f{n}.py": f"value = {n}\n" * 20 for n in range(FILES)}
        write(large.repo, files)
        time.sleep(1)  # git reads a file again for as long as it is no older than the index.
        git(large.repo, "add", "-A")
        git(large.repo, "-c", "gc.auto=0", "commit", "-qm", "Many files")
        for jobs, where in ((1, "in place"), (2, "in a worktree")):
            little, much = (asyncio.run(seconds_per_task(shop, jobs)) for shop in (tiny, large))
            [status] = compare(lambda: measure(["git", "status"], env=ENV, cwd=large.repo))
            yield Figure(
                f"a Task among 50,000 files, {where}",
                (much - little) / status.wall,
                limit=10,
                note=f"git status {status.wall:.3f} s; a Task {much:.2f} s, "
                f"in a tiny repo {little:.2f} s",
            )


if __name__ == "__main__":
    main(run)
