"""A run on a cluster, seen through the cluster's link alone."""

import asyncio

from linx._util.ids import new_id
from linx.domain.cluster import ChainState, JobCommand
from linx.domain.delivery.issue import Delivery
from tests.support.cluster import NAME, submit
from tests.support.repos import git


class Far:
    """A project on a laptop, and its one run on the cluster."""

    def __init__(self, cluster, project, app):
        self.cluster, self.project, self.app = cluster, project, app
        self.link = app._cluster.link(NAME)

    def machine(self, name, toml=""):
        return self.cluster.machine(name, f"{toml}\n{self.project.agent.toml()}")

    def working(self, name, toml="", **options):
        return self.cluster.working(self.machine(name, toml), **options)

    async def submit(self, **options):
        self.id = await submit(self.app, self.project, **options)

    async def send(self, kind, **fields):
        await self.link.jobs.send(self.id, command := JobCommand(id=new_id(), kind=kind, **fields))
        return command.id

    async def read(self):
        steps = await self.link.read(str(self.project.repo), self.id)
        self.chain_state = ChainState.of((step.commit, step.entry) for step in steps)
        self.events = [event for step in steps for event in step.output.events]
        self.records = [record for step in steps for record in step.output.records]
        self.deliveries = {each.task_id: each for each in self.chain_state.records(Delivery)}
        return self

    async def until(self, condition):
        """Wait for a state of the run. As with `result`, only the test's own time limit applies."""
        while not (found := condition(await self.read())):
            assert not self.chain_state.ended, self.chain_state.last
            await asyncio.sleep(0.3)
        return found

    async def result(self):
        await self.link.jobs.ended(self.id)
        await self.read()
        assert not self.chain_state.last.error
        return self.chain_state.last.result

    def file(self, name):
        return git(self.project.repo, "show", f"{self.chain_state.last.files}:{name}")

    def seen(self, type):
        events = (getattr(event, "event", event) for event in self.events)
        return [event for event in events if event.type == type]
