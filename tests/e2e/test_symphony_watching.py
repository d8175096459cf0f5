"""Symphony's runs, as `linx loop` sees them from another terminal."""

import asyncio
import json

import pytest

import linx
from tests.e2e.test_symphony import Team, objective
from tests.support.loop import task
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


async def all_runs(cli):
    async with linx.open(env=cli.env) as client:
        return await client.loop.all_runs()


def test_a_run_of_symphonys_is_watched_stopped_and_read_again(cli, scripted):
    team = Team(cli, scripted)
    team.script(objective(task("a"), task("b", dependsOn=["a"])), workers=[team.waits("b", "no")])
    with cli.start() as chat:
        chat.stdin.write("/symphony on\nbuild it\n")
        chat.stdin.flush()
        wait_until(lambda: team.marked("b"))
        status = json.loads(cli("loop", "status", "--json").stdout)
        with cli.start("loop", "watch", "--json") as watcher:
            first = json.loads(watcher.stdout.readline())
            stopped = cli("loop", "stop")
            watcher.communicate()
        said, _ = chat.communicate()
    logged = cli.events("loop", "log", "--json")

    assert status["state"] == "running"
    assert status["running"] == ["b"]
    assert status["summary"]["done"] == 1
    assert first["type"] == "run.started"
    assert watcher.returncode == 4
    assert "Stopped." in stopped.stdout
    assert "Stopped: Two files (1 of 2" in said
    assert logged[-1]["result"]["accepted"] == ["a"]
    assert ".helloloop" not in team.files()
    assert [(run.state, run.summary.done) for run in asyncio.run(all_runs(cli))] == [("stopped", 1)]


def test_status_says_that_a_run_of_symphonys_was_killed(cli, scripted):
    team = Team(cli, scripted)
    team.script(objective(task("a"), task("b", dependsOn=["a"])), workers=[team.waits("b", "go")])
    with cli.start() as chat:
        chat.stdin.write("/symphony on\nbuild it\n")
        chat.stdin.flush()
        wait_until(lambda: team.marked("b"))
        chat.kill()

    status = json.loads(cli("loop", "status", "--json").stdout)

    assert status["state"] == "interrupted"
    assert status["running"] == []
    assert status["summary"]["done"] == 1
