"""A run while someone can answer remotely."""

from datetime import timedelta

from linx.adapters.system.web_lock import serving
from tests.support.loop import LoopProject, do, task, work
from tests.support.waiting import until

PUSH = {"run": "git push"}


async def test_with_one_job_tasks_are_parked_while_the_next_goes_on(cli):
    project = LoopProject(cli)
    project.script(*map(task, "abc"), rules=[work(id, [PUSH, *do(id)]) for id in "ab"])
    with serving(cli.home):
        async with project.open() as client:
            plan = await project.planning(client, approval_timeout=900)
            run = project.watched(client.loop.run(plan))
            await until(lambda: len(project.seen("task.started")) == 3)
            waiting = await client.approvals.pending()
            run.stop()
            await run

    assert plan.remote_answer_timeout == 900
    assert [event.task_id for event in project.seen("task.parked")][:2] == ["a", "b"]
    assert [round((each.expires - each.created).total_seconds()) for each in waiting] == [900, 900]


async def test_a_page_that_starts_within_a_task_is_waited_for_from_then_on(cli):
    project, started = LoopProject(cli), cli.cwd.parent / "started"
    steps = [PUSH, {"wait_for": str(started)}, {"run": "git push --tags"}, *do("a")]
    project.script(task("a"), task("b"), rules=[work("a", steps)])

    def decided():
        events = (each.event for each in project.seen("worker.event") if each.phase == "task")
        return [event for event in events if event.type == "approval.decided"]

    async with project.open() as client:
        run = await project.start(client)
        (first,) = await until(decided)
        with serving(cli.home):
            started.touch()
            await until(lambda: project.seen("task.parked"))
            (waiting,) = await client.approvals.pending()
        run.stop()
        await run

    assert first.by == "nobody"
    assert waiting.request.command == "git push --tags"
    assert waiting.expires - waiting.created >= timedelta(minutes=30)
    assert project.notices() == [("others_wait", "")]
