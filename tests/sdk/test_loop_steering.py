"""Steer, retry, skip and undo from Python, during a run and between runs."""

import pytest

from linx.domain.delivery.result import Ending
from linx.domain.errors import BadInput, NotFound
from tests.support.loop import LoopProject, analysis, answers, do, task, work
from tests.support.repos import git
from tests.support.waiting import until

pytestmark = pytest.mark.slow


A, B = task("a"), task("b")
NOTHING = [{"text": "I did nothing."}]
ONCE = {"max_attempts": 1, "max_strategies": 1}


@pytest.fixture
def project(cli):
    return LoopProject(cli)


class Hold:
    """Steps that keep an agent at work until `release`."""

    def __init__(self, folder):
        self._reached, self._go = folder / "reached", folder / "go"
        self.steps = [{"touch": str(self._reached)}, {"wait_for": str(self._go)}]

    async def reached(self):
        await until(self._reached.exists)

    def release(self):
        self._go.touch()


@pytest.fixture
def hold(tmp_path):
    return Hold(tmp_path)


async def test_every_later_attempt_and_the_review_are_told_the_steering(project, hold):
    project.script(A, rules=[work("a", [*hold.steps, *NOTHING], NOTHING, do("a"))])
    async with project.open() as client:
        run = await project.start(client)
        await hold.reached()
        receipt = await run.steer("a", "Use British spelling")
        hold.release()
        await run

    assert receipt.next == "after_turn"
    assert "Use British spelling" in project.briefs("task")[2]
    assert "Use British spelling" in project.briefs("review")[0]


async def test_a_worker_that_takes_steers_hears_it_within_its_turn(project, hold):
    project.script(A, rules=[work("a", [*hold.steps, *do("a")])], steering=True)
    async with project.open() as client:
        run = await project.start(client)
        await hold.reached()
        await run.steer("a", "Use British spelling")
        await until(lambda: project.agent.received("_session/steering"))
        hold.release()
        await run

    [heard] = project.agent.heard()
    assert "Use British spelling" in heard
    assert len(project.briefs("task")) == 1
    assert "Use British spelling" in project.briefs("review")[0]


async def test_steering_that_comes_as_the_work_lands_reopens_the_task(project):
    project.script(A)
    async with project.open() as client:
        run = await project.start(client, jobs=2)
        async for event in run.events():
            if event.type == "phase.started" and event.phase == "merge":
                await run.steer("a", "One more thing")
                break
        result = await run

    assert result.ok
    assert "One more thing" in project.briefs("task")[1]


async def test_steering_outlasts_a_stop_and_is_masked(project, hold):
    project.cli.env["SHOP_API_KEY"] = secret = "sk-0123456789abcdefghij"
    project.script(A, rules=[work("a", hold.steps, do("a"))])
    async with project.open() as client:
        run = await project.start(client)
        await hold.reached()
        await run.steer("a", f"Never print {secret}")
        run.stop()
        await run
    await project.run()

    assert "Never print" in project.briefs("task")[1]
    assert secret not in project.briefs("task")[1]
    assert not project.cli.files_holding(secret)


@pytest.mark.parametrize("jobs", [1, 2])
async def test_a_skip_shelves_the_work_and_the_run_goes_on(project, hold, jobs):
    tasks = A, task("after", dependsOn=["a"]), B
    project.script(*tasks, rules=[work("a", [do("a")[0], *hold.steps])])
    async with project.open() as client:
        run = await project.start(client, jobs=jobs)
        await hold.reached()
        receipt = await run.skip("a")
        result = await run

    assert result.ending is Ending.BLOCKED
    assert result.accepted == ("b",)
    assert [(each.task_id, each.hindrance) for each in result.obstacles] == [
        ("a", "skipped"),
        ("after", "dependency"),
    ]
    assert receipt.dependants == ("after",)
    assert not (project.repo / "a.txt").exists()
    assert git(project.repo, "show", f"{receipt.shelf}:a.txt").strip() == "a"
    assert ("skipped", "") in project.notices()


async def test_the_ignored_files_of_a_skipped_task_pass_no_check_of_the_next(cli, hold):
    project = LoopProject(cli, {".gitignore": "local.cfg\n"})
    b = task("b", verify=["test -f b.txt && test -f local.cfg"])
    leave = {"write": "local.cfg", "content": "x", "ask": False}
    rules = [answers("analysis", analysis(A)), work("a", [leave, *hold.steps])]
    project.script(A, b, rules=rules)
    async with project.open() as client:
        run = await project.start(client, jobs=2, **ONCE)
        await hold.reached()
        project.put("backlog.json", {"tasks": [*project.get("backlog.json")["tasks"], b]})
        await run.skip("a")
        result = await run

    assert result.accepted == ()
    assert project.statuses()["b"] == "failed"


async def test_what_interrupted_work_broke_is_not_taken_as_red_from_before(cli, hold):
    cli.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    test = "def test_kept():\n    assert open('kept.txt').read() == 'kept'\n"
    project = LoopProject(cli, {"kept.txt": "kept", "test_kept.py": test})
    project.put("project.json", {"gate": ["python -m pytest -q"], "gateAt": "end"})
    project.put("backlog.json", {"tasks": [A]})
    breaking = {"write": "kept.txt", "content": "lost", "ask": False}
    project.script(A, rules=[work("a", [breaking, *hold.steps], do("a"))])
    async with project.open() as client:
        run = client.loop.run_tasks(project.repo, engine="fake")
        await hold.reached()
        run.stop()
        await run
        result = await client.loop.run_tasks(project.repo, engine="fake")

    assert not result.ok
    assert project.statuses() == {"a": "pending"}


async def test_a_failed_task_is_retried_in_the_same_run(project, hold):
    project.script(A, B, rules=[work("a", NOTHING, do("a")), work("b", [*hold.steps, *do("b")])])
    async with project.open() as client:
        run = await project.start(client, **ONCE)
        await hold.reached()
        receipt = await run.retry("a", "Write the file this time")
        hold.release()
        result = await run

    assert receipt.next == "this_run"
    assert result.ok
    assert "Write the file this time" in project.briefs("task")[2]
    assert "I did nothing." in project.briefs("task")[2]


async def test_a_retry_during_the_closing_analysis_is_done_before_the_run_ends(project, hold):
    project.script(A, rules=[answers("final", hold.steps, analysis())])
    async with project.open() as client:
        run = await project.start(client)
        await hold.reached()
        await run.retry("a", "Add a heading")
        result = await run

    assert result.ok
    assert project.calls("task") == ["a", "a"]


@pytest.mark.parametrize("jobs", [1, 2])
async def test_an_undo_during_a_run_leaves_the_other_tasks_work_alone(project, hold, jobs):
    rules = [work("a", do("a"), [{"write": "a.txt", "content": "better\n"}, *NOTHING])]
    project.script(A, B, rules=[*rules, work("b", [do("b")[0], *hold.steps], NOTHING)])
    async with project.open() as client:
        run = await project.start(client, jobs=jobs)
        await hold.reached()
        await until(lambda: project.statuses()["a"] == "done")
        receipt = await run.undo(reason="It is too short")
        result = await run
        report = await client.loop.results.report(project.repo)

    assert receipt.reversal.paths == ("a.txt",)
    assert result.ok
    assert (project.repo / "a.txt").read_text() == "better\n"
    assert [change.path for change in report.tasks[1].work[-1].changes] == ["b.txt"]
    assert sum("It is too short" in brief for brief in project.briefs("task")) == 1


async def test_a_refusal_interrupts_nothing(project, hold):
    project.script(A, B, rules=[work("b", [*hold.steps, *do("b")])])
    async with project.open() as client:
        run = await project.start(client)
        await hold.reached()
        with pytest.raises(BadInput, match="a is accepted, so no worker"):
            await run.steer("a", "Too late")
        with pytest.raises(BadInput, match="nothing to skip"):
            await run.skip("a")
        with pytest.raises(BadInput, match="b is at work"):
            await run.retry("b")
        with pytest.raises(BadInput, match="b is not accepted"):
            await run.undo("b")
        # Through the socket, as from another process.
        with pytest.raises(NotFound, match="Did you mean b"):
            await client.loop.skip(project.repo, "B")
        hold.release()
        await run
        with pytest.raises(BadInput, match="The run has ended"):
            await run.skip("b")

    assert project.calls("task") == ["a", "b"]


async def test_a_skip_between_runs_holds_until_a_retry(project, hold):
    project.script(A, B, rules=[work("a", [do("a")[0], *hold.steps], do("a"))])
    async with project.open() as client:
        run = await project.start(client)
        await hold.reached()
        run.stop()
        await run
        receipt = await client.loop.skip(project.repo, "a")
    shelved = not (project.repo / "a.txt").exists()
    skipping = await project.run()
    async with project.open() as client:
        await client.loop.retry(project.repo, "a", "Start again")
        preview = await client.loop.next(project.repo)

    assert "Start again" in preview.brief
    assert git(project.repo, "show", f"{receipt.shelf}:a.txt").strip() == "a"
    assert skipping.accepted == ("b",)
    assert shelved
    assert (await project.run()).accepted == ("a",)


async def test_a_finished_runs_task_is_retried_with_no_new_analysis(project):
    project.script(A, B)
    await project.run()
    async with project.open() as client:
        await client.loop.retry(project.repo, "a")
    result = await project.run()

    assert result.ok
    assert project.calls("task") == ["a", "b", "a"]
    assert project.calls().count("analysis") == 1


async def test_a_task_of_an_earlier_night_is_retried(project):
    (project.repo / "other.md").write_text("# Other\n")
    project.script(A)
    await project.run()
    project.script(B)
    async with project.open() as client:
        await client.loop.run(await client.loop.plan(project.repo, "other.md", engine="fake"))
        receipt = await client.loop.retry(project.repo, "a", "Add a heading")
    project.script(A)
    result = await project.run()

    assert (receipt.next, receipt.docs) == ("with_its_docs", ("docs",))
    assert result.accepted == ("a",)
    assert "Add a heading" in project.briefs("task")[-1]


async def test_a_later_plan_that_reuses_an_id_inherits_no_skip_and_no_text(project):
    project.script(A)
    async with project.open() as client:
        await project.planning(client)
        await client.loop.steer(project.repo, "a", "Use British spelling")
        await client.loop.skip(project.repo, "a")
    await project.run()
    project.script(task("a", title="Something else", goal="Another goal"))
    (project.repo / "other.md").write_text("# Other\n")
    async with project.open() as client:
        result = await client.loop.run(
            await client.loop.plan(project.repo, "other.md", engine="fake")
        )

    assert result.ok
    assert "British" not in project.briefs("task")[0]


async def test_symphonys_tasks_are_skipped_through_its_socket_and_retried_later(
    cli, scripted, hold
):
    project = LoopProject(cli)
    project.script(A, B, rules=[work("a", hold.steps, do("a"))])
    dispatch = {"tool": "dispatch", "args": {"title": "Two files", "tasks": [A, B]}}
    rule = {"match": "build it", "steps": [dispatch, {"text": "On it."}]}
    cli.connect(scripted(rule, fallback={"text": "Hello."}))
    async with project.open() as client, client.symphony(cwd=project.repo) as symphony:
        await symphony.prompt("build it")
        await hold.reached()
        skip = await client.loop.skip(project.repo, "a")
        await symphony.wait()
        retry = await client.loop.retry(project.repo, "a", "Use tabs")
        (state,) = await symphony.issues()
        await symphony.resume(state.issue.id)
        await symphony.wait()
        (state,) = await symphony.issues()

    assert skip.during_run
    assert retry.next == "on_resume"
    assert state.issue.status == "resolved"
    assert "Use tabs" in project.briefs("task")[-1]
