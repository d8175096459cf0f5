"""A failing engine, budgets, and going on after a stop."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from linx.domain.delivery.result import RecoveryExhausted
from tests.support.loop import LoopProject, analysis, answers, do, task, work
from tests.support.mailbox import mailbox
from tests.support.repos import files_in, git, write
from tests.support.waiting import until, wait_until

pytestmark = pytest.mark.slow


A, B = task("a"), task("b")
OVERLOADED = [{"error": "API Error: 529 overloaded"}]
LIMITED = [{"error": "You've hit your limit · resets 1pm (Asia/Seoul)"}]


class NightClock:
    """Starts at 22:00 UTC, and moves a millisecond a look. Sleep takes no time once `flying`."""

    def __init__(self):
        self.moment, self.flying = datetime(2027, 1, 4, 22, tzinfo=UTC), False

    def now(self):
        self.moment += timedelta(milliseconds=1)
        return self.moment

    async def sleep(self, seconds):
        await until(lambda: self.flying)
        await asyncio.sleep(0)
        self.moment += timedelta(seconds=seconds)


@pytest.fixture
def project(cli):
    return LoopProject(cli)


@pytest.mark.parametrize(
    ("trouble", "kind"),
    [
        ([{"text": "API Error: 529 overloaded"}], "server"),
        ([{"crash": 1}], None),
        ([{"keepalive": 0.02}], "stall"),
    ],
)
async def test_a_failure_of_the_engine_is_waited_out_and_costs_no_attempt(project, trouble, kind):
    if kind == "stall":
        project.policy(recovery={"maxIdleSeconds": 3, "stallWarningSeconds": 0.5})
    half = {"write": "half.txt", "content": "x"}
    project.script(A, rules=[work("a", [half, *trouble], do("a"))])

    assert (await project.run(max_attempts=1, max_strategies=1)).ok

    assert project.calls() == ["analysis", "task", "probe", "task", "review", "final"]
    assert kind in (None, project.seen("wait.started")[0].failure_class)
    assert "Build on the files as they are" in project.briefs("task")[1]
    assert (project.repo / "half.txt").exists()
    assert kind != "stall" or ("quiet", "0.5") in project.notices()


async def test_spent_recovery_fails_the_task_and_ends_the_run(project):
    project.policy(
        recovery={"softRetryDelaysSeconds": [0.01] * 5, "hardRetryDelaysSeconds": [0] * 2}
    )
    refused = [{"error": "401 invalid api key"}]
    project.script(A, B, rules=[work("a", OVERLOADED), answers("probe", refused)])

    result = await project.run()

    assert (result.ending, result.failure_class) == ("out_of_recovery", "auth")
    assert [(w.failure_class, w.retry) for w in project.seen("wait.started")] == [
        ("server", 1),
        ("auth", 2),
    ]
    assert project.statuses() == {"a": "failed", "b": "pending"}


async def test_before_the_confirmation_a_failure_is_not_waited_out(project):
    project.script(rules=[answers("analysis", OVERLOADED)])

    with pytest.raises(RecoveryExhausted, match="529 overloaded"):
        await project.run()

    assert project.calls() == ["analysis"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-y"], "Not logged in · Please run /login"),
        (["-y"], "Your account is on hold and can't use Claude Code."),
        (["-y", "--dry-run"], "API Error: 529 overloaded"),
    ],
)
def test_the_command_fails_at_once_on_an_engine_that_cannot_plan(project, flags, words):
    project.script(rules=[answers("analysis", [{"text": words}])])

    done = project.cli("loop", *project.arguments, *flags, code=4)

    assert words.rstrip(".") in done.stderr
    assert project.calls() == ["analysis"]


def test_a_run_that_was_confirmed_in_advance_waits_out_an_outage_in_its_analysis(project):
    project.script(A, rules=[answers("analysis", OVERLOADED, analysis(A))])

    project.cli("loop", *project.arguments, "-y")

    assert project.calls()[:4] == ["analysis", "probe", "analysis", "task"]


async def test_a_stated_reset_time_holds_across_a_restart(project):
    clock, reset = NightClock(), datetime(2027, 1, 5, 4, tzinfo=UTC)
    project.script(A, rules=[work("a", LIMITED, do("a"))])
    async with project.open(clock=clock) as client:
        await project.start(client)
        await until(lambda: project.seen("wait.started"))
        status = await client.loop.status(project.repo)
        assert (status.state, status.waiting_until) == ("waiting_for_reset", reset)

    async with project.open(clock=clock) as client:
        run = await project.start(client)
        await until(lambda: len(project.seen("wait.started")) == 2)
        assert project.calls() == ["analysis", "task"]
        clock.flying = True
        assert (await run).ok

    probe = next(event for event in project.seen("phase.started") if event.phase == "probe")
    assert reset <= probe.at < reset + timedelta(minutes=2)


def test_a_run_that_is_killed_in_a_wait_no_longer_waits(project):
    project.script(A, rules=[work("a", LIMITED)])
    saved = project.repo / ".helloloop/status.json"
    with project.cli.start("loop", *project.arguments, "-y") as process:
        wait_until(lambda: saved.exists() and json.loads(saved.read_text()).get("waitingUntil"))
        process.kill()

    status = json.loads(project.cli("loop", "status", "--repo", project.repo, "--json").stdout)

    assert (status["state"], status["waitingUntil"]) == ("interrupted", None)
    assert status["stage"] == "task-started"


async def test_a_wait_can_be_cut_short(project):
    project.script(A, rules=[work("a", LIMITED, do("a"))])
    async with project.open(clock=NightClock()) as client:
        run = await project.start(client)
        await until(lambda: project.seen("wait.started"))
        run.retry_now()

        assert (await run).ok


async def test_the_token_budget_stops_the_run_and_the_next_repeats_no_work(project):
    project.script(A, B, rules=[work("a", [{"usage": [90, 20]}, *do("a")])])

    assert (await project.run(max_tokens=100)).ending == "out_of_tokens"
    assert (await project.ask("status")).state == "stopped"
    assert (await project.run(max_tokens=100)).ok

    assert project.calls("task") == ["a", "b"]
    assert (await project.ask("deliveries"))[0].usage.total == 110


async def test_the_time_budget_interrupts_a_worker(project):
    clock = NightClock()
    project.script(A, rules=[work("a", [{"hang": True}])])
    async with project.open(clock=clock) as client:
        run = await project.start(client, max_minutes=5)
        await until(lambda: project.calls("task"))
        clock.flying = True

        assert (await run).ending == "out_of_time"
    assert project.statuses() == {"a": "pending"}


async def stopped_halfway(project, **options):
    half, there = {"write": "half.txt", "content": "x"}, project.repo.parent / "halfway"
    project.script(A, rules=[work("a", [half, {"touch": str(there)}, {"hang": True}])])
    async with project.open() as client:
        run = await project.start(client, **options)
        await until(there.exists)
        run.stop()
        assert (await run).ending == "stopped"
    write(project.repo, {"mine.txt": "written since\n"})


@pytest.mark.parametrize(("jobs", "then"), [(1, 2), (2, 2), (2, 1)])
async def test_stopped_work_goes_on_and_the_users_edits_are_not_part_of_it(project, jobs, then):
    await stopped_halfway(project, jobs=jobs)
    project.script(A)

    assert (await project.run(jobs=then, commit=True)).ok

    assert git(project.repo, "show", "--name-only", "--format=%s") == "Write a\n\na.txt\nhalf.txt"
    assert git(project.repo, "status", "--short", "mine.txt") == "?? mine.txt"


async def test_stopped_work_that_a_new_plan_drops_is_shelved_alone(project):
    await stopped_halfway(project)
    project.script(B)

    assert (await project.run(request="Only b")).ok

    assert set(files_in(project.repo)) == {"docs/plan.md", "mine.txt", "b.txt"}
    assert [issue.status for issue in await project.ask("issues")] == ["closed", "resolved"]


async def test_a_subscriber_that_raises_ends_the_run_with_its_error(project):
    project.script(A)

    def broken(event):
        if event.type == "task.started":
            raise BrokenPipeError

    async with project.open() as client:
        run = await project.start(client)
        run.subscribe(broken)
        with pytest.raises(BrokenPipeError):
            await run

    assert (await project.run()).ok


async def test_a_waiting_approval_and_the_end_are_mailed_if_asked_for(project, tmp_path):
    project.script(A, rules=[work("a", [{"run": "git push"}], do("a"))])
    async with mailbox(tmp_path, "plain") as box:
        settings = box.settings()
        settings["notifications"]["email"]["events"] = ["approval", "ended"]
        write(project.cli.user_home, {".helloloop/settings.json": json.dumps(settings)})

        assert (await project.run(approval_timeout=0.05)).ok

    bodies = sorted((mail.get_content() for mail in box.mails), key=lambda body: "Request" in body)
    assert ["finished" in bodies[0], "git push" in bodies[1], len(bodies)] == [True, True, 2]
