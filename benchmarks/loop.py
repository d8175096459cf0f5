"""The loop's own cost for a Task, a long wait, and workers side by side."""

import asyncio
import contextlib
import resource
import time

from benchmarks.harness import Figure, main, measure, sandbox
from tests.support.loop import LoopProject, answers, do, task, verdict, work
from tests.support.waiting import until

_CRITERIA = {"acceptance": ["It is there"]}
# The same few rules serve any number of Tasks, so that the agent's cost does not grow with them.
_INSTANT = [{"run": "echo $$ $RANDOM >> work.txt"}, {"text": "Done."}]


@contextlib.contextmanager
def project_with(tasks, *rules, files=None):
    with sandbox() as cli:
        project = LoopProject(cli, files)
        project.put("backlog.json", {"tasks": tasks})
        usual = [answers("review", verdict(_CRITERIA))]
        project.script(rules=[*rules, *usual, {"phase": "task", "steps": _INSTANT}])
        yield project


def numbered(count):
    return [task(f"t{n}", verify=[f"test -s work.txt # {n}"], **_CRITERIA) for n in range(count)]


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


async def cost_of(project, **options):
    """CPU seconds of this process and of its children, and wall seconds, for one whole run."""
    async with project.open() as client:
        plan = await project.planning(client, **options)
        before = time.process_time(), children_cpu(), time.perf_counter()
        result = await client.loop.run(plan)
        after = time.process_time(), children_cpu(), time.perf_counter()
    assert result.ok, result
    return [end - start for start, end in zip(before, after, strict=True)]


def per_task(count):
    with project_with(numbered(count)) as project:
        return [seconds / count for seconds in asyncio.run(cost_of(project))]


def task_cost():
    (few, children, _), (many, _, _) = per_task(50), per_task(500)
    note = f"git, the agent and the checks take {children * 1000:.0f} ms more"
    yield Figure("loop: linx's CPU a Task, at 50 Tasks", few * 1000, "ms", 150, note=note)
    yield Figure(
        "loop: at 500 Tasks, to that at 50", many / few, limit=2, note=f"{many * 1000:.0f} ms"
    )


def large_suite(count=6):
    """Each Task is held to a real pytest run that reports 10,000 tests."""
    tests = "import pytest\n\n@pytest.mark.parametrize('n', range(10_000))\ndef test_it(n): ...\n"
    with project_with(numbered(count), files={"test_many.py": tests}) as project:
        own, _, _ = asyncio.run(cost_of(project, gate=("python -m pytest -q",)))
        deliveries = asyncio.run(project.ask("deliveries"))
    assert {each.attempts[-1].gate[0].tests.passed for each in deliveries} == {10_000}
    note = f"of {count} Tasks, with the run's own start and end"
    yield Figure("loop: linx's CPU a Task, 10,000 tests", own / count * 1000, "ms", 400, note=note)


async def waiting_cpu(project, seconds):
    async with project.open() as client:
        await project.start(client)
        await until(lambda: project.seen("wait.started"))
        assert project.seen("wait.started")[0].stated
        before = time.process_time()
        await asyncio.sleep(seconds)
        return time.process_time() - before


def long_wait(seconds=65):
    limited = work("t0", [{"error": "Rate limit reached. Try again in 10 hours."}])
    with project_with(numbered(1), limited) as project:
        used = asyncio.run(waiting_cpu(project, seconds))
    note = f"{used * 1000:.1f} ms in the first {seconds} s of a ten-hour wait"
    yield Figure("loop: share of a core while it waits", 100 * used / seconds, "%", 0.1, note=note)


def side_by_side():
    tasks = [task(f"t{n}", **_CRITERIA) for n in range(16)]
    rules = [work(each["id"], [{"sleep": 5}, *do(each["id"])]) for each in tasks]
    walls = []
    for jobs in (1, 4):
        with project_with(tasks, *rules) as project:
            command = ["linx", "loop", *project.arguments, "--jobs", jobs, "-y"]
            walls.append(measure(command, env=project.cli.env, cwd=project.repo).wall)
    note = f"{walls[0]:.1f} s against {walls[1]:.1f} s"
    yield Figure("loop: 16 Tasks of 5 s, --jobs 4 to 1", walls[0] / walls[1], "×", 3.3, True, note)


def run():
    for figures in (task_cost, large_suite, long_wait, side_by_side):
        yield from figures()


if __name__ == "__main__":
    main(run)
