"""Runs on a cluster's workers, in this process, with real git and agent processes."""

import asyncio

import pytest

from linx._util.ids import new_id
from linx.domain.cluster import JobCommand, JobState, RunCopy
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.result import Ending
from linx.domain.thread import Message
from tests.support.cluster import NAME, submit
from tests.support.loop import LoopProject, task
from tests.support.repos import git, write


class Far:
    """A project on a laptop, and its one run on the cluster."""

    def __init__(self, cluster, project, app):
        self.cluster, self.project, self.app = cluster, project, app
        self.link = app._cluster.link(NAME)

    def working(self, name, toml="", **options):
        machine = self.cluster.machine(name, f"{toml}\n{self.project.agent.toml()}")
        return self.cluster.working(machine, **options)

    async def submit(self, **options):
        self.id = await submit(self.app, self.project, **options)

    async def send(self, kind, **fields):
        await self.link.jobs.send(self.id, command := JobCommand(id=new_id(), kind=kind, **fields))
        return command.id

    async def read(self):
        steps = await self.link.read(str(self.project.repo), self.id)
        self.copy = RunCopy.of((step.commit, step.entry) for step in steps)
        self.events = [event for step in steps for event in step.output.events]
        self.records = [record for step in steps for record in step.output.records]
        self.deliveries = {each.task_id: each for each in self.copy.records(Delivery)}
        return self

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not (found := condition(await self.read())):
                assert not self.copy.ended, self.copy.last
                await asyncio.sleep(0.2)
        return found

    async def result(self):
        async with asyncio.timeout(90):
            while (status := await self.link.jobs.status(self.id)).state is not JobState.DONE:
                assert "Unexpected" not in status.problem
                await asyncio.sleep(0.1)
        await self.read()
        assert not self.copy.last.error
        return self.copy.last.result

    def file(self, name):
        return git(self.project.repo, "show", f"{self.copy.last.files}:{name}")

    def seen(self, type):
        events = (getattr(event, "event", event) for event in self.events)
        return [event for event in events if event.type == type]


@pytest.fixture
async def far(near_cluster, cli):
    project = LoopProject(cli)
    async with near_cluster.open(near_cluster.join(cli, project.agent.toml())) as app:
        yield Far(near_cluster, project, app)


async def test_two_workers_take_a_run_to_its_end(far):
    project = far.project
    project.script(task("a"), task("b"), task("c", dependsOn=["a", "b"]))
    write(project.repo, {"draft.txt": "not committed\n"})
    await far.submit(jobs=2, gate=("test -f draft.txt",))

    async with far.working("one"), far.working("two"):
        result = await far.result()

    assert result.ending is Ending.FINISHED
    assert sorted(result.accepted) == ["a", "b", "c"]
    assert result.attention == ()
    assert [far.file(f"{id}.txt") for id in "abc"] == ["a", "b", "c"]
    assert project.calls().count("final") == 1
    assert {each.strength for each in far.deliveries.values()} == {"proven"}
    assert {each.workspace for each in far.deliveries.values()} == {str(project.repo)}
    said = [r.text for r in far.records if isinstance(r, Message)]
    assert "Wrote c.txt." in said
    assert [event.type for event in far.events][-1] == "run.ended"
    assert git(far.cluster.remote, "for-each-ref", "--format=%(refname)").endswith(f"{far.id}/log")
    assert not (project.repo / "a.txt").exists()
