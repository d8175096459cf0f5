"""A client in this process, whose backend `fake` is the scriptable agent."""

import contextlib

import linx
from tests.support.fake_agent import FakeAgent


@contextlib.asynccontextmanager
async def client_with_agent(cli, *rules, config="", given=None, **options):
    agent = FakeAgent(cli.cwd.parent / "agent", *rules, **options)
    cli.configure(config + "\n" + agent.toml())
    async with linx.open(**given or {}) as client:
        yield client, agent


def app_of(client):
    """The App behind a client, for a test of what only the front-ends use."""
    return client._app


def types(events):
    return [event.type for event in events]
