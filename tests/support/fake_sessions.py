"""A Session with the fake agent, through the SDK."""

import contextlib

import linx
from linx.domain.events import SessionNote
from linx.ports.session import SessionOptions
from tests.support.fake_agent import FakeAgent
from tests.support.sdk import app_of


def configured_agent(cli, *rules, **options):
    """A FakeAgent that is the backend `fake`."""
    agent = FakeAgent(cli.user_home.parent / "agent", *rules, **options)
    cli.configure(agent.toml())
    return agent


def installed_agent(cli, command, *rules, **options):
    """A FakeAgent that stands on PATH as a real agent's command."""
    agent = FakeAgent(cli.user_home.parent / "agent", *rules, **options)
    agent.install(agent.folder / "bin", command)
    cli.env["PATH"] = f"{agent.folder / 'bin'}:{cli.env['PATH']}"
    return agent


@contextlib.asynccontextmanager
async def opened(cli, backend="fake", **options):
    """Yields the Session, and a list that its events are added to."""
    async with (
        linx.open(env=cli.env) as client,
        app_of(client).sessions.open(
            SessionOptions(backend=backend, cwd=cli.cwd, **options)
        ) as session,
    ):
        events = []
        session.subscribe(events.append)
        yield session, events


def of_type(events, kind):
    return [event for event in events if isinstance(event, kind)]


def notes(events):
    return "\n".join(note.message for note in of_type(events, SessionNote))
