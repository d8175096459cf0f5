"""Fixtures for tests of the full screen. Import the ones that a test names."""

import contextlib

import pytest

from tests.support.fake_agent import FakeAgent
from tests.support.terminal import Window

IDLE = "Type a message"


@pytest.fixture
def windows():
    """Hand it a Window, which is then closed after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda window: stack.enter_context(contextlib.closing(window))


@pytest.fixture
def agent(cli, tmp_path):
    fake = FakeAgent(tmp_path / "agent")
    cli.configure(fake.toml())
    return fake


@pytest.fixture
def chat(cli, agent, windows):
    """Open `linx --backend fake`, with the agent playing `steps` at a message that has "go"."""

    def open_chat(*steps, args=(), offers=None, **options):
        if steps or offers:
            agent.script({"match": "go", "steps": steps}, **offers or {})
        window = windows(Window.of(cli, "--backend", "fake", *args, **options))
        window.see("Credential: its own sign-in")
        return window

    return open_chat


def turn(window, text, *replies):
    """Send a message, and wait until its turn has ended with those replies on the screen."""
    window.say(text)
    window.see(f"› {text}", *replies, IDLE)
