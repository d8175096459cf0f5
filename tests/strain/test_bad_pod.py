"""The commands, logged in to a real Solid server that hangs, fails or drops connections."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fake_agent import FakeAgent
from tests.support.gateway import DROP, HANG

pytestmark = pytest.mark.real

CONTENT = "http://rdfs.org/sioc/ns#content"
FAULTS = {"hangs": HANG, "drops": DROP, "fails": (500, {}, b"")}


@pytest.mark.parametrize("how", FAULTS)
def test_each_command_says_so_once_and_the_messages_arrive_later(cli, solid, server, tmp_path, how):
    alice = solid.user()
    alice.login(cli)
    cli.connect(server)
    cli.configure(FakeAgent(tmp_path / "agent").toml())
    cli("chat", "before")
    solid.gateway.fault = lambda request: FAULTS[how]
    commands = [
        ("chat", "--continue", "during"),
        ("--backend", "fake", "--print", "with a backend"),
        ("pod", "sync"),
    ]

    # Side by side, as each waits out a time-out.
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(lambda command: cli(*command, code=1).stderr, commands))

    for stderr in said:
        [error] = (line for line in stderr.splitlines() if line.startswith("linx: "))
        assert alice.pod in error and "Unexpected" not in error
        assert stderr.count("Going on with") <= 1
    assert all("Your message is kept" in stderr for stderr in said[:2])
    solid.gateway.mend()
    cli("pod", "sync")
    texts = [str(value) for _, name, value in alice.graph(".data/") if str(name) == CONTENT]
    assert sorted(text for text in texts if text != "ok") == ["before", "during", "with a backend"]
