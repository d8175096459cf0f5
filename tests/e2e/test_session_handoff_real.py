"""A real agent's Session goes to a real cluster and comes back, twice, from the full screen."""

import json
import os

import pytest

from tests.support.cli import KEY
from tests.support.cluster import NAME
from tests.support.real_agents import REAL_AGENTS, shell
from tests.support.real_project import INSTALLED, RealProject
from tests.support.registry import local_registry
from tests.support.repos import git, write
from tests.support.screens import windows
from tests.support.terminal import Window

__all__ = ["windows"]

pytestmark = [
    pytest.mark.real,
    pytest.mark.long,
    pytest.mark.timeout(900),
]

TESTS = "python -m pytest -q"
MET = {"verdict": "complete", "acceptanceChecks": [{"number": 1, "status": "met"}]}


@pytest.fixture
def registry():
    with local_registry() as url:
        yield url


@pytest.mark.parametrize("name", ["codex", "claude", "opencode"])
def test_a_repair_that_was_begun_here_is_finished_there(
    name, cluster, cli, scripted, windows, registry
):
    agent, project = REAL_AGENTS[name], RealProject.create(cli.cwd)
    write(cli.cwd, {".helloloop/project.json": json.dumps({"gate": [TESTS]})})
    stall = {"text": "Next comes the fix itself.", "stall": 600}
    here = scripted(
        {"match": project.issue, "steps": [shell("touch begun.txt"), stall]},
        {"match": "Now the changelog", "steps": [shell("echo Fixed >> CHANGES.txt"), stall]},
        {"match": "Where are we", "steps": [{"text": "All done."}]},
    )
    repair = shell(f"rm begun.txt && sed -i 's/(11, 12):/(11, 12, 13):/' {project.path}")
    note = shell("echo 'ordinalize(13)' >> CHANGES.txt")
    # A login shell, such as Codex's, sets PATH anew.
    python = (INSTALLED / "venv/bin").resolve()
    tests = shell(f"{python}/{TESTS}")
    there = scripted(
        {"match": "Finish the fix", "steps": [repair, tests, {"text": "It is 13th now."}]},
        {"match": "Name the function", "steps": [note, {"text": "It is named."}]},
        {"match": "Give every criterion", "steps": [{"text": json.dumps(MET)}]},
    )
    box = cluster.machine("box")
    box.env["PATH"] = os.pathsep.join([str(python), box.env["PATH"]])
    # The worker makes the project's virtual environment anew.
    settings = f"[global]\nno-index = true\nfind-links = {registry}/wheels/\n"
    write(box.user_home, {".config/pip/pip.conf": settings})
    agent.prepare_now(cluster.join(cli), here)
    agent.prepare_now(box, there)
    cluster.worker(box)

    def terminal(*args):
        window = windows(Window.of(cli, *args, size=(140, 50)))
        window.see("Credential:")
        return window

    def hand_off(window, message, begun, text):
        window.say(message)
        window.until((cli.cwd / begun).exists)
        window.see("Next comes")
        window.say(f"/handoff {NAME} {text}")
        window.see(begun, "go on there?")
        window.say("y")
        assert window.ended() == 0
        assert "needs this machine no more" in window.printed_last
        cli("loop", "watch", timeout=400)

    options = ("--backend", agent.backend, "--allow", "*")
    hand_off(terminal(*options), project.issue, "begun.txt", "Finish the fix")
    window = terminal(*options, "--continue")
    window.see("It is 13th now.", "and the gate passed")

    project.assert_repaired()
    assert not (cli.cwd / "begun.txt").exists()
    assert any(project.green_output in json.dumps(each["body"]) for each in there.requests())

    hand_off(window, "Now the changelog", "CHANGES.txt", "Name the function")
    done = cli(*options, "--continue", "--print", "Where are we?")

    assert (cli.cwd / "CHANGES.txt").read_text() == "Fixed\nordinalize(13)\n"
    assert "It changed `CHANGES.txt`" in done.stderr
    told = next(
        body for each in here.requests() if "Where are we" in (body := json.dumps(each["body"]))
    )
    assert (told.count("It is 13th now."), told.count("It is named.")) == (1, 1)
    assert KEY not in git(cluster.remote, "log", "--all", "--patch", "--text", "-m")
