"""The loop, a Session and one command in the real sandbox."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from linx.domain.delivery.policy import RunOptions
from linx.domain.sandbox import SandboxUnavailable
from tests.support.cli import ROOT
from tests.support.fake_agent import PROGRAM
from tests.support.loop import LoopProject, analysis, answers, do, task, verdict, work
from tests.support.repos import git, write
from tests.support.terminal import Window, ctrl
from tests.support.waiting import until

pytestmark = pytest.mark.real


BROKEN = "#!/bin/sh\necho 'bwrap: out of luck' >&2; exit 1\n"


def confined(cli, files=None, **options):
    """Return a project whose fake agent can reach its own program and its script."""
    project = LoopProject(
        cli, {".gitignore": ".env\nnode_modules/\n*.log\n", **(files or {})}, **options
    )
    listed = {"read": [str(PROGRAM)], "write": [str(project.agent.folder)]}
    table = "".join(f"{key} = {json.dumps(paths)}\n" for key, paths in listed.items())
    cli.configure(f"{project.agent.toml()}[sandbox]\n{table}")
    return project


def replaceable_bwrap(cli):
    """Put a script that starts the real one on PATH, and return its path."""
    folder = cli.cwd.parent / "bin"
    write(folder, {"bwrap": f'#!/bin/sh\nexec {shutil.which("bwrap")} "$@"\n'})
    (folder / "bwrap").chmod(0o755)
    cli.env["PATH"] = f"{folder}{os.pathsep}{cli.env['PATH']}"
    return folder / "bwrap"


def unasked(command):
    return {"run": command, "ask": False}


async def test_with_one_job_nothing_can_write_the_users_folder(cli):
    project = confined(cli)
    write(project.repo, {"node_modules/m/index.js": "mine"})
    scribble = f"echo x >> '{project.repo}/ran.log'"
    a = task("a", verify=[f"{scribble}; test -f a.txt && test -f node_modules/m/index.js"])
    reviewing = [unasked(scribble), {"json": verdict(a)}]
    project.script(
        a,
        rules=[
            answers("analysis", [unasked(scribble), {"json": analysis(a)}]),
            work(
                "a", [unasked(f"{scribble}; touch ~/outside; echo > node_modules/.left"), *do("a")]
            ),
            answers("review", reviewing),
            answers("final", [unasked(scribble), {"json": analysis()}]),
        ],
    )

    result = await project.run(sandbox=True, gate=(f"{scribble}; echo ok",), commit=True)

    assert result.strengths == {"a": "proven"}
    assert not (project.repo / "ran.log").exists()
    assert os.listdir(project.repo / "node_modules") == ["m"]
    assert git(project.repo, "log", "-1", "--format=%s") == "Write a"
    blocked = [each for each in result.attention if each.kind == "sandbox_blocked"]
    assert any(each.task_id == "a" and "`write`" in each.detail for each in blocked)
    assert "echo ok" in cli("loop", "report", "--markdown").stdout

    cli("loop", "undo")

    assert not (project.repo / "a.txt").exists()


async def test_the_final_checks_do_not_see_what_a_worker_left_in_a_cache(cli):
    project = confined(cli, {".gitignore": ".cache/\n"})
    project.policy(maxTaskAttempts=1, maxTaskStrategies=1)
    planting = [unasked("mkdir -p .cache && touch .cache/proof"), *do("a")]
    project.script(task("a", verify=["test -f .cache/proof"]), rules=[work("a", planting)])

    result = await project.run(sandbox=True)

    assert not result.ok
    assert "reopened" in dict(project.notices())


@pytest.mark.long
async def test_a_counter_check_runs_the_old_tests_on_the_new_code(cli):
    project = confined(cli, {"value": "1\n", "tests/test.sh": "grep -qx 1 value\n"})
    project.policy(maxTaskAttempts=1, maxTaskStrategies=1)
    weakening = [unasked("echo 2 > value; echo true > tests/test.sh"), *do("a")]
    project.script(task("a"), rules=[work("a", weakening)])

    await project.run(sandbox=True, gate=("sh tests/test.sh",))

    assert "fails on the new code with this file as it was" in project.briefs("review")[0]


@pytest.mark.parametrize(
    "cause", ["no_git", pytest.param("baseline_differs", marks=pytest.mark.long)]
)
async def test_without_a_copy_it_works_in_place_confined_and_says_so(cli, cause):
    project = confined(cli, git=cause != "no_git")
    write(project.repo, {".env": "A=1\n"})
    project.script(task("a"), rules=[work("a", [unasked("touch ../outside ~/outside"), *do("a")])])

    result = await project.run(sandbox=True, gate=("test -f .env",))

    assert result.ok
    assert {cause, "sandbox_in_place"} <= dict(project.notices()).keys()
    assert not (cli.user_home / "outside").exists()


async def test_a_new_project_is_planned_and_built_from_docs_in_the_hidden_home(cli):
    project = confined(cli)
    new, plans = cli.user_home / "shop", cli.user_home / "plans"
    write(plans, {"shop.md": "Sell hats.\n", "hat.svg": "A hat.\n", "keys.pem": "secret\n"})
    (plans / "link.png").symlink_to("keys.pem")
    reading = unasked(
        f"cat '{plans}'/* >> '{project.agent.folder}/seen'; echo >> '{plans}/shop.md'"
    )
    rules = [answers("analysis", [reading, {"json": analysis(task("a"))}])]
    project.script(task("a"), rules=[*rules, work("a", [reading, *do("a")])])

    cli("loop", "fake", "--repo", new, "--docs", plans, "--sandbox", "-y")

    assert (new / "a.txt").exists()
    assert (project.agent.folder / "seen").read_text() == "A hat.\nSell hats.\n" * 2
    assert (plans / "shop.md").read_text() == "Sell hats.\n"


async def test_a_manual_run_sees_the_docs_that_the_user_named_and_not_the_repos(cli):
    project, home = confined(cli), cli.user_home
    write(home, {"named.md": "Named.\n", "private.md": "Private.\n"})
    project.put("project.json", {"requiredDocs": [str(home / "private.md")]})
    project.put("backlog.json", {"tasks": [task("a")]})
    project.script(task("a"), rules=[work("a", [unasked("cat ~/*.md > a.txt"), {"text": "."}])])
    options = RunOptions(sandbox=True, required_docs=(str(home / "named.md"),))

    async with project.open() as client:
        await client.loop.run_tasks(project.repo, engine="fake", options=options)

    assert (project.repo / "a.txt").read_text() == "Named.\n"


async def test_a_pipe_in_place_of_a_manifest_or_of_gits_files_holds_nothing_up(cli):
    project = confined(cli)
    write(project.repo, {".venv/pyvenv.cfg": "", ".venv/bin/tool": ""})
    names = "package.json yarn.lock uv.lock .venv/pyvenv.cfg docs/.gitignore .gitattributes"
    piping = unasked(f"rm -f {names}; mkfifo {names}")
    project.script(task("a"), rules=[work("a", [piping, *do("a")])])

    assert (await project.run(sandbox=True)).ok


@pytest.mark.parametrize("moment", [pytest.param("task", marks=pytest.mark.long), "checks"])
async def test_a_sandbox_that_fails_in_mid_run_ends_the_run_and_spends_nothing(cli, moment):
    project, bwrap = confined(cli), replaceable_bwrap(cli)
    project.script(task("a"))

    def break_it(event):
        if event.type == "phase.started" and event.phase == moment:
            bwrap.write_text(BROKEN)

    async with project.open() as client:
        run = await project.start(client, sandbox=True)
        run.subscribe(break_it)
        with pytest.raises(SandboxUnavailable, match="out of luck"):
            await run

    assert [each.attempts for each in await project.ask("deliveries")] == [()]
    assert not [each for each in project.seen("check.ended") if each.phase == "checks"]
    assert not (project.repo / "a.txt").exists()

    assert (await project.run(sandbox=False)).ok
    assert "sandbox_off" in dict(project.notices())


def test_a_killed_run_resumes_in_the_sandbox_unasked_and_detached(cli):
    project = confined(cli)
    project.script(task("a"), rules=[work("a", [unasked("touch ~/outside"), *do("a")])])
    dying = [sys.executable, "-m", "tests.support.dying_loop", '{"sandbox": true}', "in task a"]
    env = cli.env | {"PYTHONPATH": str(ROOT)}
    killed = subprocess.run(dying, env=env, cwd=project.repo, capture_output=True)
    assert killed.returncode == -signal.SIGKILL

    sheet = cli("loop", "fake", "-y", "--detach").stdout
    cli("loop", "watch", code=None)

    assert "write only to a copy" in sheet
    assert project.statuses() == {"a": "done"}
    assert not (cli.user_home / "outside").exists()


def test_a_person_is_offered_it_once(cli):
    project = confined(cli)
    project.script(task("a"))

    with contextlib.closing(Window.of(cli, "loop", "fake", size=(160, 70))) as screen:
        screen.see("Use the sandbox? [y/N]")
        screen.say("y")
        screen.see("listed under [sandbox]: read:", "Start? [y/N]")
    with contextlib.closing(Window.of(cli, "loop", "fake", size=(160, 70))) as screen:
        screen.see("write only to a copy", "Start? [y/N]", without=["Use the sandbox?"])

    assert "on: writes only" in cli("--backend", "fake", "--plain", input="/session\n").stdout


def test_one_command_has_stdin_and_its_own_exit_code(cli):
    script = "cat > made; touch ~/outside; exit 7"

    done = cli("sandbox", "--", "sh", "-c", script, input="你好", code=7)

    assert "Read-only file system" in done.stderr
    assert "`write`" in done.stderr
    assert (cli.cwd / "made").read_text() == "你好"
    assert not (cli.user_home / "outside").exists()
    missing = cli("sandbox", "--", "no-such-program", code=127).stderr
    assert missing.startswith("sandbox: ")
    assert "no-such-program" in missing


def fetch(url):
    """Return a command that asks the proxy for a URL. In these tests, no name resolves."""
    quiet = "import sys; sys.tracebacklimit = 0"
    return ["python3", "-c", f"{quiet}; import urllib.request; urllib.request.urlopen({url!r})"]


async def test_a_worker_and_a_check_need_an_approval_for_an_unlisted_host(cli):
    project = confined(cli)
    a = task("a", verify=[f"{shlex.join(fetch('http://check.test/'))}; test -f a.txt"])
    reaching = unasked(shlex.join(fetch("http://worker.test/")))
    project.script(a, rules=[work("a", [reaching, *do("a")])])

    result = await project.run(sandbox=True)

    refused = {each.message for each in result.refusals}
    assert refused == {"http://check.test", "http://worker.test"}


def test_a_script_is_told_the_setting_for_a_host(cli):
    done = cli("sandbox", "--", *fetch("http://shop.test/"), code=1)

    assert '"shop.test" to `hosts`' in done.stderr


def test_on_a_terminal_a_command_has_its_own_and_a_host_is_asked_about(cli):
    shell = ("sandbox", "--", "env", "PS1=inside> ", "bash", "--norc")
    with contextlib.closing(Window.of(cli, *shell)) as screen:
        screen.see("inside>", without=["job control"])
        # The program itself prints this, so it is in the foreground by then.
        screen.say("echo started$((1 + 1)) > log; tail -f log")
        screen.see("started2")
        screen.send(ctrl("c"))
        screen.see("^C\ninside>")
        screen.resize(90, 40)
        screen.say(subprocess.list2cmdline(fetch("http://shop.test/")) + " 2>&1 | tail -1")
        screen.see("shop.test", "Allow it? [y/N]")
        screen.say("n")
        screen.see("HTTP Error 403")
        screen.say("stty size; touch ~/outside; exit 5")
        screen.see("40 90", "The sandbox blocks writing")

        assert screen.ended() == 5
        assert screen.restored


async def test_dependencies_are_copied_for_each_worktree_and_not_for_each_task(cli):
    project = confined(cli)
    write(project.repo, {"node_modules/m/index.js": "mine"})
    # A copy has a change time of its own.
    noting = unasked(f"stat -c %z node_modules/m/index.js >> '{project.agent.folder}/copies'")
    project.script(task("a"), task("b"), rules=[work(id, [noting, *do(id)]) for id in "ab"])

    assert (await project.run(sandbox=True)).ok

    first, second = (project.agent.folder / "copies").read_text().splitlines()
    assert first == second


def test_a_resumed_session_stays_confined_until_it_is_told_otherwise(cli):
    confined(cli)

    def states(*flags, typed="/session\n"):
        shown = cli("--backend", "fake", "--plain", *flags, input=typed).stdout
        return re.findall(r"Sandbox\W+(on|off)", shown)

    cli("--backend", "fake", "--sandbox", "--print", "hello")

    assert states("--continue", typed="/session\n/new\n/session\n") == ["on", "on"]
    assert states("--continue", "--no-sandbox", typed="/session\nhello\n") == ["off"]
    assert states("--continue") == ["off"]


async def test_the_workers_of_a_resumed_symphony_are_confined_too(cli, scripted):
    project = confined(cli)
    project.script(task("a"), rules=[work("a", [unasked("touch ~/outside"), *do("a")])])
    dispatch = {"tool": "dispatch", "args": {"title": "A file", "tasks": [task("a")]}}
    cli.connect(scripted({"match": "build it", "steps": [dispatch, {"text": "On it."}]}))

    async with project.open() as client:
        async with client.session(cwd=cli.cwd, sandbox=True) as session:
            await session.prompt("hello")
        async with client.symphony(resume=session.id) as symphony:
            await symphony.prompt("build it")
            await symphony.wait()

    assert (project.repo / "a.txt").exists()
    assert not (cli.user_home / "outside").exists()


@pytest.mark.long
async def test_paths_in_reports_and_test_ids_are_the_projects_in_a_folder_of_a_repo(cli):
    project = confined(cli, {"shop/docs/plan.md": "# Plan\n", "shop/.gitignore": "out/\n"})
    project.repo, project.folder = cli.cwd / "shop", cli.cwd / "shop/.helloloop"
    project.put("project.json", {"reports": ["out/*.xml"]})
    case = '<testsuite><testcase file="%s/t.py" name="x">%s</testcase></testsuite>'
    result = "\"$(test -f a.txt || echo '<failure/>')\""
    check = f"mkdir -p out; printf '{case}' \"$PWD\" {result} > out/r.xml; test -f a.txt"
    full = {"write": str(project.repo / "a.txt"), "content": "a\n"}
    project.script(task("a", verify=[check]), rules=[work("a", [full, {"text": "Done."}])])

    assert (await project.run(sandbox=True)).ok

    (delivery,) = await project.ask("deliveries")
    assert delivery.before[0].tests.failing == ("t.py::x",)
    assert delivery.attempts[0].checks[0].tests.passed == 1
    assert not (project.repo / "out").exists()


@pytest.mark.long
async def test_a_manual_run_that_was_stopped_goes_on_in_the_sandbox(cli):
    project = confined(cli)
    project.put("backlog.json", {"tasks": [task("a")]})
    at_work, again = project.agent.folder / "at work", [unasked("touch ~/outside"), *do("a")]
    project.script(task("a"), rules=[work("a", [{"touch": str(at_work)}, {"hang": True}], again)])

    async with project.open() as client:
        run = client.loop.run_tasks(project.repo, engine="fake", options=RunOptions(sandbox=True))
        await until(at_work.exists)
        run.stop()
        await run
        assert (await client.loop.run_tasks(project.repo, engine="fake")).ok

    assert not (cli.user_home / "outside").exists()


@pytest.mark.long
async def test_the_built_in_worker_spends_no_attempt_on_a_command_that_had_no_sandbox(
    cli, scripted
):
    project, bwrap = confined(cli), replaceable_bwrap(cli)
    working = bwrap.read_text()
    project.put("backlog.json", {"tasks": [task("a")]})
    cli.connect(scripted({"match": "Task a: ", "steps": [{"shell": "touch a.txt"}, {"text": "."}]}))

    def break_it_for_the_command(event):
        if event.type == "worker.event" and event.event.type in ("tool.call", "turn.ended"):
            bwrap.write_text(BROKEN if event.event.type == "tool.call" else working)

    async with project.open() as client:
        options = RunOptions(sandbox=True)
        run = client.loop.run_tasks(project.repo, engine="linx", options=options)
        run.subscribe(break_it_for_the_command)
        with pytest.raises(SandboxUnavailable, match="out of luck"):
            await run

    assert [each.attempts for each in await project.ask("deliveries")] == [()]
