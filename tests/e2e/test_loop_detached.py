"""Runs that outlive their terminal, and watching them from another."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import signal

import pytest

import linx
from linx.domain.approval import Verdict
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.result import NoRun
from linx.domain.errors import BadInput, LinxError
from tests.support.cli import BIN
from tests.support.loop import LoopProject, task
from tests.support.loop_command import Shop
from tests.support.processes import alive, pid_in
from tests.support.repos import write
from tests.support.terminal import Window, ctrl
from tests.support.waiting import until, wait_until

pytestmark = pytest.mark.slow


WORK = {"write": "a.txt", "content": "a"}


class Night(Shop):
    """Task a waits for `go`. What would keep the machine awake only writes down its pid."""

    def __init__(self, cli):
        super().__init__(cli)
        folder = cli.cwd.parent
        self.go, self.at_work, self.keeper = folder / "go", folder / "at work", folder / "keeper"
        self.first({"touch": str(self.at_work)}, {"wait_for": str(self.go)})
        self.keep_awake_with(f"echo $$ > '{self.keeper}'; exec cat")
        cli.env["PATH"] = f"{folder / 'bin'}{os.pathsep}{cli.env['PATH']}"
        self.pids = []

    def first(self, *steps):
        self.play({"phase": "task", "task": "a", "steps": [*steps, WORK]})

    def keep_awake_with(self, script):
        program = self.cli.cwd.parent / "bin" / "caffeinate"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    def detach(self, *args):
        self.launch = self.cli.events("loop", "fake", "-y", "--detach", "--json", *args)[-1]
        assert list(self.launch) == ["type", "pid", "log"]
        self.pids.append(self.launch["pid"])
        return self.launch["pid"]

    def state(self):
        return json.loads(self("status", "--json").stdout)["state"]


@pytest.fixture
def night(cli):
    night = Night(cli)
    yield night
    for pid in filter(alive, night.pids):
        os.kill(pid, signal.SIGTERM)


def test_a_detached_run_finishes_after_its_terminal_is_closed(night):
    shell = ["sh", "-c", '"$0" loop fake --no-sandbox --detach; sleep 600', BIN / "linx"]
    with contextlib.closing(Window(shell, env=night.cli.env, cwd=night.repo)) as terminal:
        terminal.see("Start? [y/N]")
        terminal.say("y")
        terminal.see("Its log")
        night.pids.append(pid := int(re.search(r"in process (\d+)", terminal.raw)[1]))
        keeper = pid_in(night.keeper)
        os.killpg(terminal.child.pid, signal.SIGHUP)
        assert terminal.ended() == -signal.SIGHUP
    wait_until(night.at_work.exists)
    assert alive(keeper) and night.state() == "running"

    night.go.touch()
    started = [pid, keeper]
    wait_until(lambda: not any(map(alive, started)), "the run to end")

    assert "State: finished" in night("watch").stdout
    assert night.calls().count("analysis") == 1
    assert not any(alive(start["pid"]) for start in night.agent.starts())
    assert not list(night.cli.home.rglob("*.sock"))


def test_watchers_hear_the_whole_story_and_leaving_stops_nothing(night):
    night.cli.env["LINX_HOME"] = str(home := night.cli.home / ("long " * 30).strip())
    home.mkdir()
    (night.cli.home / "config.toml").rename(home / "config.toml")
    night.detach()
    with (
        night.cli.start("loop", "watch") as leaver,
        night.cli.start("loop", "watch", "--json") as stayer,
    ):
        assert "fake is at work" in leaver.stderr.readline()
        assert json.loads(stayer.stdout.readline())["type"] == "run.started"
        leaver.send_signal(signal.SIGINT)
        assert leaver.wait() == 130
        night.go.touch()
        events = [json.loads(line) for line in stayer.stdout]

    assert stayer.returncode == 0
    assert [e["taskId"] for e in events if e["type"] == "task.ended"] == ["a", "b"]
    assert events[-1]["result"]["ending"] == "finished"


def test_the_dashboard_answers_an_approval_and_can_be_left(night, tmp_path):
    night.first({"write": str(tmp_path / "outside"), "content": "x"}, {"wait_for": str(night.go)})
    pid = night.detach()
    with contextlib.closing(Window.of(night.cli, "loop", "watch")) as screen:
        screen.see("Make this change?", "outside")
        screen.until(
            lambda: screen.send("y") or (screen.read(0.8) and (tmp_path / "outside").exists())
        )
        screen.send(ctrl("c"))

        assert screen.ended() == 0
        assert screen.restored and "The run goes on" in screen.printed_last
    assert alive(pid)


def test_stop_ends_the_run_and_the_same_command_goes_on(night):
    night.keep_awake_with("echo 'Access denied' >&2; exit 1")
    pid = night.detach()
    wait_until(night.at_work.exists)
    assert f"Process {pid}" in night("fake", "-y", "--detach", code=1).stderr

    assert "Stopped." in night("stop").stdout
    assert "State: stopped" in night("watch", code=4).stdout
    wait_until(lambda: not alive(pid))
    assert not any(alive(start["pid"]) for start in night.agent.starts())
    with open(night.launch["log"], encoding="utf-8") as log:
        assert "may go to sleep during the run: Access denied" in log.read()
    assert "No run is under way" in night("stop").stdout

    night.go.touch()
    assert "Finished." in night("fake", "-y").stdout


async def test_a_watcher_learns_of_a_killed_run_and_nothing_keeps_the_machine_awake(night):
    pid = night.detach()
    keeper = pid_in(night.keeper)
    async with linx.open() as client:
        async with client.loop.detached.watch(night.repo) as run:
            with pytest.raises(BadInput, match="nope"):
                await run.decide("nope", Verdict.ACCEPT)
            os.kill(pid, signal.SIGKILL)
            with pytest.raises(LinxError, match="ended without a result"):
                await run.result()
        await until(lambda: not alive(pid) and not alive(keeper))
        with pytest.raises(NoRun):
            await client.loop.detached.stop(night.repo)

    night.go.touch()
    assert night.state() == "interrupted"
    night("fake", "-y")
    assert not list(night.cli.home.rglob("*.sock"))


async def test_a_failed_start_is_told(night):
    async with linx.open() as client:
        launch = await client.loop.detached.start(night.repo, ["loop", "--no-such-option"])

    assert launch.exit_code == 2
    assert "--no-such-option" in launch.output


async def test_a_run_in_python_is_watched_stopped_and_read_again_from_the_command_line(night):
    async with linx.open() as client:
        run = client.loop.run(await client.loop.plan(night.repo, "docs", engine="fake"))
        await until(night.at_work.exists)
        with night.cli.start("loop", "watch", "--json") as watcher:
            first = await asyncio.to_thread(watcher.stdout.readline)
            stopped = await asyncio.to_thread(night, "stop")
            await asyncio.to_thread(watcher.communicate)
        result = await run

    assert json.loads(first)["type"] == "run.started"
    assert watcher.returncode == 4
    assert "Stopped." in stopped.stdout
    assert result.ending == "stopped"
    assert night("log", "--list").stdout.split()[0] == run.id
    assert "Stopped." in night("log", "--run-id", run.id).stdout
    assert "log --list" in night("log", "--run-id", "../nope", code=2).stderr
    logged = night.cli.events("loop", "log", "--json")
    assert [event["number"] for event in logged] == list(range(1, len(logged) + 1))
    assert logged[-1]["result"]["ending"] == "stopped"


async def test_serving_a_run_by_hand_still_works(night):
    async with linx.open() as client:
        detached = client.loop.detached
        run = client.loop.run(await client.loop.plan(night.repo, "docs", engine="fake"))
        await until(night.at_work.exists)
        async with detached.serve(night.repo, run):
            assert (await detached.stop(night.repo)).ending == "stopped"


async def test_python_detaches_a_plan_with_its_options(night):
    async with linx.open() as client:
        options = RunOptions(jobs=2)
        plan = await client.loop.plan(night.repo, "docs", engine="fake", options=options)
        night.pids.append((await client.loop.detached.run(plan)).pid)
    async with linx.open() as client:
        async with client.loop.detached.watch(night.repo) as run:
            night.go.touch()
            result = await run.result()
        (record,) = await client.loop.runs(night.repo)
        first = (await client.loop.events(night.repo))[0]

    assert result.ok
    assert record.pid == night.pids[0]
    assert first.event.jobs == 2
    assert night.calls().count("analysis") == 1


@pytest.mark.parametrize(
    "edit",
    [
        {"docs/plan.md": "Something else."},
        {".helloloop/backlog.json": json.dumps({"tasks": [{"id": "z", "verify": ["true"]}]})},
        {".helloloop/policy.json": '{"maxReanalysisPasses": 0}'},
        {"notes.txt": "saved while reading the sheet"},
    ],
    ids=lambda edit: next(iter(edit)),
)
def test_a_detached_run_is_of_the_plan_that_was_shown_or_does_not_start(night, edit):
    night.go.touch()
    asking = night.cli.start("loop", "fake", "--detach")
    assert any(line.startswith("Checks") for line in asking.stdout)
    write(night.repo, edit)
    _, said = asking.communicate("y\n")

    if "notes.txt" in edit:
        assert asking.returncode == 0 and "2 done" in night("watch").stdout
        assert night.calls().count("analysis") == 1
    else:
        assert asking.returncode == 2 and "changed after the sheet was shown" in said
        assert night.calls() == ["analysis"]


@pytest.mark.parametrize("repo", [".", "../new project"])
def test_the_first_run_in_a_repo_can_be_detached(night, repo):
    night.go.touch()
    shutil.rmtree(night.folder)

    night("fake", "--repo", repo, "--docs", "docs", "-y", "--detach")

    assert "2 done" in night("watch", "--repo", repo).stdout


async def test_a_run_that_ends_before_the_first_look_can_still_be_watched(cli):
    project, seen = LoopProject(cli), []
    project.script(task("a"))
    async with project.open() as client:
        detached = client.loop.detached
        await detached.run(await project.planning(client))
        while (await client.loop.status(project.repo)).holder:
            await asyncio.sleep(0.05)

        async with detached.watch(project.repo) as run:
            run.subscribe(seen.append)
            result = await run.result()

    assert result.accepted == ("a",)
    assert seen[-1].type == "run.ended"
