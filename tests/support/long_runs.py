"""Logs of runs of any length, written by linx's own store from made-up events."""

import asyncio
from datetime import UTC, datetime

import attrs

from linx.adapters.detached.run_store import FileRunStore
from linx.adapters.helloloop.repo_files import HelloLoopFolders
from linx.domain.delivery import events
from linx.domain.delivery.backlog import Summary
from linx.domain.delivery.evidence import CheckOutcome, CheckRun
from linx.domain.delivery.issue import Delivery, DeliveryState, Task
from linx.domain.delivery.result import Ending, RunResult
from linx.domain.masking import Secrets


def run_events(repo, tasks, count):
    """About `count` events, in which so many Tasks are accepted, each after the one before."""
    now, ids = datetime.now(UTC), tuple(f"t{n}" for n in range(tasks))
    listed = tuple(
        Task(
            id=id,
            created=now,
            title=f"Write part {id}",
            goal="Have the part written, with its tests. " * 3,
            criteria=("It is there", "It is tested"),
            checks=(f"pytest tests/{id}",),
            depends_on=ids[max(n - 1, 0) : n],
        )
        for n, id in enumerate(ids)
    )
    summary, terms = Summary(total=tasks, pending=tasks), {"engine": "fake", "jobs": 1}
    yield events.RunStarted(
        issue_id=None, repo=repo, resumed=False, tasks=listed, summary=summary, **terms
    )
    for done, task in enumerate(listed, start=1):
        own = {"task_id": task.id, "at": now}
        yield events.TaskStarted(
            title=task.title, worker=1, backend="fake", claim=False, summary=summary, **own
        )
        check = CheckRun(command=task.checks[0], outcome=CheckOutcome.PASSED, output="3 passed")
        for _ in range(count // tasks // 2 - 1):
            yield events.PhaseStarted(phase=events.Phase.CHECKS, **own)
            yield events.CheckEnded(phase=events.Phase.CHECKS, check=check, **own)
        delivery = Delivery(
            id=f"d-{task.id}",
            created=now,
            task_id=task.id,
            scope="",
            title=task.title,
            workspace=repo,
            folder=repo,
            backend="fake",
            criteria=task.criteria,
            checks=task.checks,
            state=DeliveryState.ACCEPTED,
        )
        summary = attrs.evolve(summary, done=done, pending=tasks - done)
        yield events.TaskEnded(delivery=delivery, summary=summary, **own)
    result = RunResult(ending=Ending.FINISHED, summary=summary, accepted=ids)
    yield events.RunEnded(result=result, at=now)


def write_run(cli, run_id, tasks, count):
    """Store such a run in the home of `cli`, and return the path of its log."""
    repo, folders = str(cli.cwd), HelloLoopFolders(cli.home, Secrets())
    store = FileRunStore(cli.home, folders.repo_id, Secrets(), print, lambda _: ".helloloop")

    async def write():
        with store.record(repo, run_id, datetime.now(UTC)) as append:
            for event in run_events(repo, tasks, count):
                append(event)

    asyncio.run(write())
    return next(cli.home.glob(f"runs/*/{run_id}.jsonl"))
