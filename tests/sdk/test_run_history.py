"""The runs of every repo: listing them, their index, following one, and acting on a past one."""

import json
import shutil

import pytest

from linx.app import open_app
from linx.domain.delivery.activity import WorkerTurn
from linx.domain.delivery.run_view import RunView
from linx.domain.delivery.steering import Instruction, TaskAction
from linx.domain.errors import BadInput, NotFound
from linx.protocols.codec import to_json
from tests.support.loop import LoopProject, do, task, work
from tests.support.waiting import until


@pytest.fixture
def project(cli):
    project = LoopProject(cli)
    project.script(task("a"))
    return project


@pytest.fixture
async def history(cli):
    async with open_app(env=cli.env) as app:
        yield app.run_history


async def said(history, run, task_id):
    entries = (await history.activity(run, task_id, last=100)).entries
    turns = [each for each in entries if isinstance(each, WorkerTurn) and each.phase == "task"]
    return [message.text for turn in turns for message in turn.replies if message.text]


def facts(view):
    tasks = {id: to_json(each) for id, each in view.tasks.items()}
    return tasks, view.summary, view.usage, view.result, view.updated


async def test_a_past_run_reads_the_same_with_any_index_or_none(project, history):
    await project.run()
    async with project.open() as client:
        (listed,) = await client.loop.all_runs()
        whole = RunView.of(each.event for each in await client.loop.events(project.repo))
    (index,) = project.cli.home.glob("runs/*/*.index")
    log = index.with_suffix(".jsonl")

    assert (listed.project, listed.state, listed.live) == (project.repo.name, "finished", False)
    for spoil in (lambda: None, lambda: index.write_bytes(index.read_bytes()[:-9]), index.unlink):
        spoil()
        run = await history.open(listed.id)
        assert facts(run.view) == facts(whole)
        assert await said(history, run, "a") == ["Wrote a.txt."]

    # As a kill leaves it: with no end, and a torn last line.
    log.write_bytes(log.read_bytes()[:-20])
    killed = await history.open(listed.id)
    assert killed.overview.state == "interrupted"
    assert killed.log.damaged == 1

    shutil.rmtree(project.cli.home / "auto-mode")
    assert await said(history, killed, "a") == ["Wrote a.txt."]
    for id in ("nothing", "*", "../x"):
        with pytest.raises(NotFound):
            await history.open(id)


async def test_a_run_keeps_its_config_dir_and_follows_its_repo(project, history):
    async with project.open() as client:
        client.loop.keep_files_in("state")
        await (await project.start(client))
    (listed,) = await history.recent()
    moved = project.repo.rename(project.repo.with_name("new place"))

    lost = await history.open(listed.id)
    assert not lost.repo_exists
    with pytest.raises(NotFound, match="moved or deleted"):
        await history.review(lost)

    async with project.open() as client:
        client.loop.keep_files_in("state")
        await client.loop.status(moved)
    assert (await history.open(listed.id)).repo == str(moved)

    await history.instruct(listed.id, Instruction(action=TaskAction.UNDO, task_id="a"))
    backlog = json.loads((moved / "state" / "backlog.json").read_text())
    assert backlog["tasks"][0]["status"] == "pending"
    with pytest.raises(BadInput, match="not undone"):
        await history.redo(listed.id, "b")
    await history.redo(listed.id, "a")
    assert (moved / "a.txt").exists()


async def test_a_live_run_shows_what_was_printed_before_it_was_opened(project, history):
    go, at_work = project.repo.parent / "go", project.repo.parent / "at work"
    steps = [{"text": "Early."}, {"touch": str(at_work)}, {"wait_for": str(go)}, *do("a")[:1]]
    project.script(task("a"), rules=[work("a", [*steps, {"text": "Late."}, {"hang": True}])])
    async with project.open() as client:
        started = await project.start(client)
        await until(
            lambda: any(
                e.event.type == "assistant.delta" and e.task_id
                for e in project.seen("worker.event")
            )
        )
        run = await history.open(started.id)
        assert await said(history, run, "a") == ["Early."]

        before = await history.output_stamp(run)
        await history.retry_now(run.id)
        go.touch()
        await until(lambda: "Late." in str(project.events[-3:]))
        assert await history.output_stamp(run) != before
        assert await said(history, run, "a") == ["Early.", "Late."]
        assert (await history.open(run.id)).log is run.log

        await history.stop(run.id)
        await history.log_stamp(run)
        assert run.overview.state == "stopped"
        with pytest.raises(BadInput, match="has ended"):
            await history.stop(run.id)


async def test_the_review_of_an_earlier_night_has_its_own_tasks(project, history):
    await project.run()
    (project.repo / "docs" / "plan.md").write_text("# Another night\n\nSomething else.\n")
    project.script(
        task("a", title="Write more", verify=["test -f b.txt"]), rules=[work("a", do("b"))]
    )
    await project.run()
    second, first = [await history.open(each.id) for each in await history.recent()]

    (earlier,), (later,) = (
        (await history.review(first)).latest,
        (await history.review(second)).latest,
    )

    assert (earlier.task.title, later.task.title) == ("Write a", "Write more")
    assert (await history.present_task(first, "a")).id == earlier.task.id
    assert earlier.task.id != later.task.id
