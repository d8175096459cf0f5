"""A run's stored events, and the view that they add up to."""

import pytest

from linx.domain.delivery.run_view import RunView
from linx.domain.errors import NotFound
from linx.ports.loop_files import RunInProgress
from tests.support.loop import LoopProject, do, task, work
from tests.support.waiting import until


@pytest.fixture
def project(cli):
    return LoopProject(cli)


async def test_the_stored_events_add_up_to_the_same_view_as_the_live_ones(project):
    project.script(task("a"), task("b", dependsOn=["a"]))
    async with project.open() as client:
        run = client.loop.run(await project.planning(client))
        live = [event async for event in run.events()]
    logged = await project.ask("events")

    stored, seen = RunView.of(entry.event for entry in logged), RunView.of(live)
    assert [entry.number for entry in logged] == list(range(1, len(logged) + 1))
    assert stored.state == seen.state == "finished"
    assert stored.done == seen.done == 2
    assert stored.usage == seen.usage
    assert stored.result == seen.result
    assert [record.id for record in await project.ask("runs")] == [run.id]
    assert await project.ask("events", run_id=run.id, after=2) == logged[2:]


async def test_the_log_holds_no_secret_and_none_of_a_workers_text(project):
    secret = project.cli.env["SHOP_API_KEY"] = "sk-0123456789abcdef"
    steps = [{"text": "thinking aloud"}, {"write": "a.txt", "content": "a"}, {"text": "Done."}]
    project.script(task("a"), rules=[work("a", steps)])
    project.put("backlog.json", {"tasks": [task("a", goal=f"Use {secret}")]})
    async with project.open() as client:
        await client.loop.run_tasks(project.repo, engine="fake")

    (log,) = project.cli.home.glob("runs/*/*.jsonl")
    assert "Use [secret]" in log.read_text()
    assert secret not in log.read_text()
    assert "assistant.delta" not in log.read_text()


async def test_live_events_hold_no_secret(project):
    secret = project.cli.env["SHOP_API_KEY"] = "sk-0123456789abcdef"
    project.script(task("a"))
    project.put("backlog.json", {"tasks": [task("a", goal=f"Use {secret}")]})
    async with project.open() as client:
        run = client.loop.run_tasks(project.repo, engine="fake")
        live = repr([event async for event in run.events()])

    assert "Use [secret]" in live
    assert secret not in live


async def test_status_reads_how_a_run_ended_from_its_log(project, tmp_path):
    at_work = tmp_path / "at work"
    steps = [{"touch": str(at_work)}, {"wait_for": str(tmp_path / "never")}]
    project.script(task("a"), rules=[work("a", steps)])
    async with project.open() as client:
        run = await project.start(client)
        await until(at_work.exists)
        run.stop()
        await run
    (project.folder / "status.json").unlink()

    status = await project.ask("status")

    assert (status.state, status.engine) == ("stopped", "fake")


async def test_a_torn_last_line_loses_only_its_own_event(project):
    project.script(task("a"))
    await project.run()
    whole = await project.ask("events")
    (log,) = project.cli.home.glob("runs/*/*.jsonl")
    log.write_bytes(log.read_bytes()[:-20])

    assert await project.ask("events") == whole[:-1]


async def test_a_repo_with_no_run_has_no_events(project):
    with pytest.raises(NotFound, match="No run has been recorded"):
        await project.ask("events")


async def test_a_linx_with_another_home_cannot_start_a_second_run(project, tmp_path):
    at_work = tmp_path / "at work"
    steps = [{"touch": str(at_work)}, {"wait_for": str(tmp_path / "never")}, *do("a")]
    project.script(task("a"), rules=[work("a", steps)])
    (home := tmp_path / "other home").mkdir()
    (home / "config.toml").write_text(project.agent.toml())
    async with project.open() as client:
        await project.start(client)
        await until(at_work.exists)
        project.cli.env["LINX_HOME"] = str(home)
        async with project.open() as other:
            with pytest.raises(RunInProgress):
                await other.loop.run_tasks(project.repo, engine="fake")
