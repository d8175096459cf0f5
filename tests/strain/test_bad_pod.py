"""The commands, logged in to a real Solid server that hangs, fails or drops connections."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cli import KEY
from tests.support.fake_agent import FakeAgent
from tests.support.gateway import DROP, HANG
from tests.support.loop import LoopProject, task
from tests.support.matrices import first_or_all

pytestmark = pytest.mark.real

CONTENT = "http://rdfs.org/sioc/ns#content"
FAULTS = {"hangs": HANG, "drops": DROP, "fails": (500, {}, b"")}


@pytest.mark.parametrize("how", first_or_all(FAULTS))
def test_each_command_says_so_once_and_the_messages_arrive_later(cli, solid, server, tmp_path, how):
    alice = solid.user()
    alice.login(cli)
    cli.configure(FakeAgent(tmp_path / "agent").toml("paid"))
    cli.connect(server, "paid")
    cli("chat", "before")
    solid.gateway.fault = lambda request: FAULTS[how]
    commands = [
        ("chat", "--continue", "during"),
        ("--backend", "paid", "--print", "with a backend"),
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


@pytest.mark.parametrize("how", first_or_all(["hangs", "is stopped"]))
def test_work_that_needs_no_key_from_the_pod_starts_without_it(cli, solid, scripted, how):
    url = f"{scripted().url}/v1"
    cli("ai", "connect", "here", "--base-url", url, "--api-key", KEY, "--model", "m")
    solid.user().login(cli)
    cli("ai", "connect", "ollama", "--base-url", url, "--model", "m")
    project = LoopProject(cli)
    project.script(task("a"))
    if how == "hangs":
        solid.gateway.fault = lambda request: HANG
    else:
        solid.gateway.close()
    commands = [
        ("chat", "with no key"),
        ("chat", "--model", "here/m", "with a key on this machine"),
        ("--backend", "fake", "--print", "with a backend's own sign-in"),
        ("loop", *project.arguments, "-y"),
    ]

    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda command: cli(*command), commands))

    assert [each.stdout for each in done[:3]] == ["ok\n"] * 3
    assert [each.stderr.count("Going on without your Pod") for each in done] == [1] * 4
    assert (cli.cwd / "a.txt").exists()
