"""Runs that a released version made go on, in their place and after the repo has moved."""

import pytest

from tests.support.loop import LoopProject, task
from tests.support.old_homes import FIXTURES, unpack, with_agent

VERSIONS = sorted(each.name.removesuffix(".tar.gz") for each in FIXTURES.glob("*.tar.gz"))
# The first release did not record how strong its evidence was.
STRENGTHS = {"0.1.0": ("unknown", "accepted, strength unknown", "2 of 2 tasks accepted, 0 proven")}
PROVEN = ("proven", "proven", "Every task is proven")

# A loop takes seconds. The plain suite runs those of the first release, which are the furthest off.
pytestmark = pytest.mark.parametrize(
    ("version", "moved"),
    [
        pytest.param(
            version,
            moved,
            id=f"{version}-{'moved' if moved else 'in place'}",
            marks=() if version == "0.1.0" else pytest.mark.long,
        )
        for version in VERSIONS
        for moved in (False, True)
    ],
)


def opened(cli, archive, moved):
    project = LoopProject(cli, git=False)
    with_agent(cli, project)
    unpack(FIXTURES / archive, cli, moved=moved)
    return project


async def test_a_finished_run_is_reported_undone_and_redone(cli, version, moved):
    project = opened(cli, f"{version}/finished-run.tar.gz", moved)

    async with project.open() as client:
        status, results = await client.loop.status(project.repo), client.loop.results
        assert status.state == "finished"
        assert status.unverified == ()
        assert status.attention == ()
        strength, words, headline = STRENGTHS.get(version, PROVEN)
        tasks = (await results.report(project.repo)).tasks
        assert [entry.strength for entry in tasks] == [strength, strength]
        assert f"[a] Write a: {words}" in await results.text(project.repo)
        assert headline in await results.markdown(project.repo)
        assert "+b" in await results.html(project.repo)

        assert (await results.undo(project.repo)).paths == ("b.txt",)
        assert not (project.repo / "b.txt").exists()
        assert project.statuses() == {"a": "done", "b": "pending"}

        await results.redo(project.repo)
        assert (project.repo / "b.txt").read_text() == "b\n"
        assert (await client.loop.status(project.repo)).state == "finished"
    assert project.calls() == []


async def test_a_finished_run_is_followed_by_another(cli, version, moved):
    project = opened(cli, f"{version}/finished-run.tar.gz", moved)
    project.script(task("c", dependsOn=["b"]))

    assert (await project.run(request="Now c")).ok

    assert project.calls("task") == ["c"]
    assert project.calls("review") == ["c"]
    assert len(await project.ask("issues")) == 2


async def test_a_run_cut_off_in_a_task_goes_on_with_that_task(cli, version, moved):
    project = opened(cli, f"{version}.tar.gz", moved)
    assert (await project.ask("status")).state == "interrupted"

    assert (await project.run()).ok

    assert project.calls() == ["task", "review", "final"]
    assert project.calls("task") == ["b"]
    assert project.statuses() == {"a": "done", "b": "done"}
    assert "a.txt" in cli("loop", "report").stdout
