"""The loop keeps to what its sheet promised, for a Python caller as for the command."""

import pytest

from linx.adapters.detached.run_store import hold_workspace
from linx.domain.errors import LinxError
from tests.support.cli import KEY
from tests.support.loop import LoopProject, answers, do, task, work
from tests.support.repos import write
from tests.support.sdk import app_of

pytestmark = pytest.mark.slow


@pytest.fixture
def project(cli):
    return LoopProject(cli)


async def test_a_final_check_that_breaks_an_earlier_one_is_no_success(project):
    cleans = task("b", dependsOn=["a"], verify=["rm -f a.txt; test -f b.txt"])
    project.script(
        task("a"), cleans, task("c", dependsOn=["b"]), rules=[work("c", do("a") + do("c"))]
    )

    assert not (await project.run()).ok
    assert ("reopened", "test -f a.txt") in project.notices()


async def test_a_check_that_rewrites_its_report_each_time_still_ends(project):
    write(project.repo, {"c.sh": "echo x >> report; test -f a.txt"})
    project.script(task("a", verify=["sh c.sh"]))

    assert (await project.run()).ok


async def test_a_login_profile_does_not_give_a_check_the_users_keys_back(project):
    project.cli.env["OPENAI_API_KEY"] = KEY
    write(project.cli.user_home, {".profile": f"export OPENAI_API_KEY={KEY} TOOL=here\n"})
    write(project.repo, {"c.sh": 'echo "$TOOL,$OPENAI_API_KEY" > seen; test -f a.txt'})
    project.script(task("a", verify=["sh c.sh"]))

    assert (await project.run()).ok
    assert (project.repo / "seen").read_text() == "here,\n"


async def test_an_engine_that_is_not_installed_is_an_error_and_no_wait(project):
    project.cli.configure('[backends.fake]\ncommand = ["no-such-agent"]\n')
    project.put("backlog.json", {"tasks": [task("a")]})
    async with project.open() as client:
        by_hand = project.watched(client.loop.run_tasks(project.repo, engine="fake"))
        for run in (project.planning(client), by_hand):
            with pytest.raises(LinxError, match="no-such-agent"):
                await run
    assert not project.seen("wait.started")


async def test_a_saved_plan_says_who_pays_and_takes_the_executable_variable(project):
    project.cli.env["HELLOLOOP_FAKE_EXECUTABLE"] = "/opt/fake"
    project.script(task("a"))
    async with project.open() as client:
        await project.planning(client)
        plan = await project.planning(client)

    assert (plan.source, plan.credential) == ("saved", "its own sign-in")
    assert plan.options.executable == "/opt/fake"


async def test_no_rebuild_or_restore_moves_files_from_under_symphony(project):
    async with project.open() as client:
        loop, repo = app_of(client).loop, str(project.repo)
        await loop.rebuild(repo, ["docs"])
        write(project.repo, {"at work.py": ""})
        with hold_workspace(project.cli.home / "locks", repo):
            for change in (loop.rebuild(repo, ["docs"]), loop.restore(repo)):
                with pytest.raises(LinxError):
                    await change
    assert (project.repo / "at work.py").exists()


@pytest.mark.parametrize("seconds", ["nan", "inf", "-1"])
def test_an_approval_timeout_is_a_time(project, seconds):
    refused = project.cli("loop", "fake", "-y", f"--approval-timeout={seconds}", code=2)

    assert "--approval-timeout" in refused.stderr


def test_an_engine_with_no_mode_that_asks_gets_no_work(project):
    project.script(task("a"), modes=["yolo"])

    assert "asking_modes" in project.cli("loop", "fake", "-y", code=2).stderr
    project.put("backlog.json", {"tasks": [task("a")]})
    assert "asking_modes" in project.cli("loop", "run-once", code=2).stderr
    assert project.calls() == [] and project.statuses() == {"a": "pending"}


@pytest.mark.parametrize(("edited_by", "code"), [("agent", 4), ("user", 0)])
def test_only_the_user_can_do_away_with_the_closing_analysis(project, edited_by, code):
    none = '{"maxReanalysisPasses": 0}'
    edit = [{"write": ".helloloop/policy.json", "content": none}] * (edited_by == "agent")
    rules = [work("a", edit + do("a")), answers("final", [{"text": "No plan."}])]
    project.script(task("a"), rules=rules)
    project.cli("loop", "fake", "-y", "--allow", "*", code=4)
    write(project.folder, {"policy.json": none})

    project.cli("loop", "fake", "-y", code=code)
