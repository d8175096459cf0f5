"""linx's own work per Task in a repo of 50,000 files, against a `git status` there.

Both are CPU time. A Task's is that of linx and all its children, so the instant agent's start and
the checks count against linx.
"""

import asyncio
import os
import time

from benchmarks.harness import Figure, compare, main, measure, sandbox
from linx.domain.delivery.events import TaskEnded
from linx.domain.delivery.policy import RunOptions
from tests.support.loop import LoopProject, task
from tests.support.repos import ENV, git, write

FILES, TASKS = 50_000, 20


async def seconds_per_task(project, jobs):
    """From when each worker has ended a Task, and so has its worktree, to the last Task's end."""
    tasks = [task(f"j{jobs}t{number}") for number in range(TASKS)]
    project.script(*tasks)
    project.put("backlog.json", {"tasks": tasks})
    ends, workers = [], set()

    def hear(event):
        if isinstance(event, TaskEnded):
            workers.add(event.delivery.worker)
            if len(workers) == jobs:
                ends.append(sum(os.times()[:4]))

    async with project.open() as client:
        options = RunOptions(jobs=jobs)
        run = client.loop.run_tasks(project.repo, engine="fake", options=options, max_tasks=TASKS)
        run.subscribe(hear)
        assert len((await run).accepted) == TASKS
    return (ends[-1] - ends[0]) / (len(ends) - 1)


def fill(repo):
    """Commit 50,000 files."""
    files = {f"p{n // 1000}/m{n // 20}/f{n}.py": f"value = {n}\n" * 20 for n in range(FILES)}
    write(repo, files)
    time.sleep(1)  # git reads a file again for as long as it is no older than the index.
    git(repo, "add", "-A")
    git(repo, "-c", "gc.auto=0", "commit", "-qm", "Many files")


def run():
    with sandbox() as cli:
        large = LoopProject(cli)
        fill(large.repo)
        for jobs, where in ((1, "in place"), (2, "in a worktree")):
            seconds = asyncio.run(seconds_per_task(large, jobs))
            [status] = compare(lambda: measure(["git", "status"], env=ENV, cwd=large.repo))
            yield Figure(
                f"a Task among 50,000 files, {where}",
                seconds / status.cpu,
                limit=10,
                note=f"git status {status.cpu:.3f} s; a Task {seconds:.2f} s",
            )


if __name__ == "__main__":
    main(run)
