"""Several engines in one run, and the limits on its cost and on a Task's time."""

import asyncio
import json
import math
import signal
from datetime import UTC, datetime, timedelta

import pytest

from linx.domain.delivery.policy import RunOptions
from linx.domain.errors import BadInput, LinxError
from tests.support.fake_agent import FakeAgent
from tests.support.loop import LoopProject, analysis, answers, do, task, verdict, work
from tests.support.waiting import until

pytestmark = pytest.mark.slow


A, B = task("a"), task("b")
HALF = {"write": "half.txt", "content": "x"}


def limit(hour):
    return {"error": f"You've hit your limit · resets {hour}am (UTC)"}


def costs(dollars, used=10):
    """The step with which an agent tells its Session's cost so far."""
    cost = {"amount": dollars, "currency": "USD"}
    return {"update": {"sessionUpdate": "usage_update", "used": used, "size": 9**9, "cost": cost}}


def context(used):
    return {"update": {"sessionUpdate": "usage_update", "used": used, "size": 9**9}}


def paid(phase, dollars, answer, task=None):
    return answers(phase, [costs(dollars), {"json": answer}], task=task)


def paid_night(*tasks):
    """Rules by which a probe costs 1 cent, an analysis or a review 10, and a Task a dollar."""
    rules = [paid("probe", 0.01, "OK"), paid("analysis", 0.1, analysis(*tasks))]
    for each in tasks:
        id = each["id"]
        rules += [work(id, [*do(id), costs(1)]), paid("review", 0.1, verdict(each), id)]
    return [*rules, paid("final", 0.1, analysis())]


class HandClock:
    """Starts at 22:00 UTC. A sleep ends when a test has moved the clock past it."""

    def __init__(self):
        self.moment, self.sleepers = datetime(2027, 1, 4, 22, tzinfo=UTC), 0

    def now(self):
        self.moment += timedelta(milliseconds=1)
        return self.moment

    async def sleep(self, seconds):
        end = self.moment + timedelta(seconds=seconds)
        self.sleepers += 1
        while self.moment < end:
            await asyncio.sleep(0.002)

    def set(self, hour):
        self.moment = datetime(2027, 1, 5, hour, 1, tzinfo=UTC)

    async def tick(self, seconds, done=lambda: False):
        """Let a Task's timer count off that many seconds."""
        for _ in range(seconds):
            before = self.sleepers
            self.moment += timedelta(seconds=1)
            await until(lambda before=before: self.sleepers > before or done())


class TwoEngines(LoopProject):
    """A project with the engine `other` beside `fake`. Both follow the usual rules."""

    def __init__(self, cli):
        super().__init__(cli)
        self.other = FakeAgent(cli.cwd.parent / "other")
        cli.configure(self.agent.toml() + self.other.toml("other"))

    def script(self, *tasks, rules=(), others=(), **options):
        own, self.agent = self.agent, self.other
        super().script(*tasks, rules=others, models=["usual", "big", "judge"])
        self.agent = own
        super().script(*tasks, rules=rules, **{"models": ["usual", "big", "judge"], **options})

    def others_calls(self):
        metas = [params["_meta"]["linx"] for params in self.other.received("session/prompt")]
        return [" ".join(filter(None, (each["phase"], each["taskId"]))) for each in metas]

    async def report(self, form="report", **arguments):
        async with self.open() as client:
            return await getattr(client.loop.results, form)(self.repo, **arguments)


def models_set(agent):
    return [params["modelId"] for params in agent.received("session/set_model")]


@pytest.fixture
def project(cli):
    return TwoEngines(cli)


async def test_another_engine_judges_and_every_report_says_who_and_at_what_cost(project):
    project.script(A, rules=paid_night(A), others=[paid("review", 0.25, verdict(A))])

    result = await project.run(model="big", review_engine="Other", review_model="judge")

    assert project.calls() == ["analysis", "task", "final"]
    assert project.others_calls() == ["review a"]
    assert set(models_set(project.agent)) == {"big"}
    assert set(models_set(project.other)) == {"judge"}
    assert result.usage.cost == 1.45
    report = await project.report()
    assert (report.spending.dollars, report.tasks[0].spending.dollars) == (1.45, 1.25)
    for form in ("text", "markdown", "html"):
        text = (await project.report(form)).replace("`", "")
        for fact in ("Done by fake (big)", "Judged by other (judge)", "$1.25", "$1.45"):
            assert fact in text, form
    assert "复核：other (judge)" in await project.report("text", language="zh")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"review_engine": "nobody"}, "There is no backend 'nobody'"),
        ({"fallback_engine": "gemini"}, "Cannot start gemini"),
        ({"fallback_engine": "fake"}, "cannot be its own fallback"),
        ({"fallback_engine": "other"}, "names other, which cannot work.*Authentication"),
    ],
)
async def test_an_engine_that_cannot_work_is_refused_before_any_call(project, options, words):
    project.other.script(refuse={"session/new": {"code": -32000, "message": "Authentication"}})

    with pytest.raises(LinxError, match=words):
        await project.run(**options)

    assert project.calls() == []


async def test_the_fallback_takes_over_half_done_work_until_the_reset(project, tmp_path):
    clock, after_reset = HandClock(), tmp_path / "after reset"
    tasks = [A, B, task("c", dependsOn=["a", "b"])]
    reviews = [
        answers(
            "review", [{"wait_for": str(after_reset)}, {"json": verdict(each)}], task=each["id"]
        )
        for each in (A, B)
    ]
    rules = [work("a", [HALF, limit(4)]), work("b", [limit(4)])]
    project.script(*tasks, rules=rules, others=reviews)
    options = {"model": "big", "jobs": 2, "max_attempts": 1, "max_strategies": 1}
    async with project.open(clock=clock) as client:
        run = await project.start(client, fallback_engine="other", **options)
        await until(lambda: len(project.others_calls()) == 4)
        assert (await client.loop.status(project.repo)).state == "running"
        clock.set(4)
        after_reset.touch()
        assert (await run).ok

    assert sorted(project.others_calls()) == ["review a", "review b", "task a", "task b"]
    assert project.calls()[-3:] == ["task", "review", "final"]
    assert models_set(project.other) == []
    assert (project.repo / "half.txt").exists()
    assert any("Build on the files" in p for p in project.other.prompts() if "Task a:" in p)
    assert project.notices() == [("fallback", "fake (big) -> other"), ("engine_back", "fake (big)")]
    assert project.seen("wait.started") == []
    workers = {t.task.id: [each.name for each in t.workers] for t in (await project.report()).tasks}
    assert workers == {"a": ["fake", "other"], "b": ["other"], "c": ["fake"]}


async def test_with_both_at_a_limit_the_first_to_reset_goes_on_also_after_a_restart(project):
    clock = HandClock()
    project.script(A, rules=[work("a", [limit(6)])], others=[work("a", [limit(2)], do("a"))])
    async with project.open(clock=clock) as client:
        await project.start(client, fallback_engine="other")
        (wait,) = await until(lambda: project.seen("wait.started"))
    assert (wait.engine, wait.until.hour) == ("other", 2)

    clock.set(2)
    async with project.open(clock=clock) as client:
        assert (await (await project.start(client))).ok

    assert project.calls() == ["analysis", "task"]
    assert project.others_calls() == ["task a", "task a", "review a", "final"]


async def test_a_fallback_that_is_signed_out_is_told_of_and_the_run_waits(project):
    refused = work("a", [{"error": "401 invalid api key"}])
    project.script(A, rules=[work("a", [limit(4)], do("a"))], others=[refused])
    async with project.open(clock=HandClock()) as client:
        run = await project.start(client, fallback_engine="other")
        (wait,) = await until(lambda: project.seen("wait.started"))
        run.retry_now()
        result = await run

    assert (wait.engine, wait.until.hour) == ("fake", 4)
    assert result.ok
    assert [item.kind for item in result.attention] == ["fallback_failed"]


async def test_an_analysis_that_cannot_be_used_is_blamed_on_the_engine_that_wrote_it(project):
    rambling = {"phase": "analysis", "steps": [{"text": "No idea."}]}
    project.script(A, rules=[answers("analysis", [limit(4)])], others=[rambling])

    with pytest.raises(LinxError, match="The analysis by other cannot be used"):
        await project.run(fallback_engine="other", unread=True)


async def test_an_outage_that_is_no_usage_limit_stays_with_its_engine(project):
    project.script(A, rules=[work("a", [{"error": "API Error: 529 overloaded"}], do("a"))])

    assert (await project.run(fallback_engine="other")).ok

    assert project.others_calls() == []


async def test_a_limit_in_the_review_costs_no_second_round_of_work(project):
    project.script(A, rules=[answers("review", [limit(4)])])

    assert (await project.run(review_model="judge", fallback_engine="other")).ok

    assert project.calls() == ["analysis", "task", "review", "final"]
    assert project.others_calls() == ["review a"]
    assert models_set(project.other) == []


async def test_the_budget_counts_the_analysis_and_holds_until_it_is_raised(project):
    project.script(A, B, rules=paid_night(A, B))

    first = await project.run(max_cost=1.1)
    assert (first.ending, first.spending.dollars) == ("out_of_money", 1.11)
    assert (await project.ask("status")).state == "stopped"

    assert (await project.run()).ending == "out_of_money"
    assert project.calls() == ["probe", "analysis", "task"]

    # The closing analysis goes past it, and its answer still counts.
    last = await project.run(max_cost=2.4)
    assert last.ok
    assert (last.usage.cost, last.spending.dollars) == (1.3, 2.41)
    assert project.calls("task") == ["a", "b"]


async def test_the_budget_binds_all_workers_within_their_turns(project, tmp_path):
    first = tmp_path / "first"
    turns = [
        work("a", [HALF, costs(0.6), {"touch": str(first)}, {"hang": True}]),
        # Its first step has no cost yet, and is not charged as if it never would.
        work("b", [{"wait_for": str(first)}, do("b")[0], costs(0.6), {"hang": True}]),
    ]
    project.script(A, B, rules=[*turns, *paid_night(A, B)])

    result = await project.run(max_cost=1, jobs=2)

    assert (result.ending, result.spending.dollars) == ("out_of_money", 1.31)
    project.script(A, B)
    assert (await project.run(max_cost=math.inf)).ok
    assert (project.repo / "half.txt").exists()


async def test_an_agent_that_tells_only_tokens_is_priced_and_estimated_within_a_turn(project):
    def counted(phase, answer):
        return answers(phase, [{"usage": [80_000, 1000]}, {"json": answer}])

    long_turn = [context(400_000), HALF, context(800_000), {"run": "touch late"}, {"hang": True}]
    rules = [counted("probe", "OK"), counted("analysis", analysis(A)), work("a", long_turn)]
    project.script(A, rules=rules, models=["usual", "gpt-5"])

    result = await project.run(model="gpt-5", max_cost=1)

    # A million tokens cost $1.25 to read, a tenth of that from the cache, and $10 to write.
    assert result.ending == "out_of_money"
    assert result.spending.dollars == pytest.approx(2 * 0.11 + 0.5 + 0.55)
    assert "about $1.27" in await project.report("text")


async def test_a_budget_that_the_reviewer_cannot_measure_is_refused(project):
    project.script(
        A, rules=paid_night(A), others=[answers("probe", [{"usage": [9, 1]}, {"text": "OK"}])]
    )

    with pytest.raises(BadInput, match=r"other reports no cost, and linx cannot price .* judge"):
        await project.run(max_cost=5, review_engine="other", review_model="judge")

    assert project.calls() == ["probe"]


async def test_an_engine_that_stops_reporting_ends_a_run_with_a_budget(project):
    project.script(A, rules=[work("a", do("a")), *paid_night(A)])

    result = await project.run(max_cost=5)

    assert result.ending == "cost_unknown"
    assert ("cost_unknown", "fake") in project.notices()
    assert "at least $0.11" in await project.report("text")


async def test_a_run_by_hand_has_a_budget_of_its_own(project):
    project.script(A, B, rules=paid_night(A, B))
    project.put("backlog.json", {"tasks": [A, B]})

    async with project.open() as client:
        for _ in range(2):
            options = RunOptions(max_cost=1.5)
            result = await client.loop.run_tasks(
                project.repo, engine="fake", options=options, max_tasks=1
            )

            assert result.ok
            assert result.usage.cost == 1.11


async def test_a_killed_turn_counts_and_a_detached_run_keeps_its_terms(project):
    cli, command = project.cli, ["loop", *project.arguments, "-y"]
    project.script(
        A, rules=[work("a", [costs(0.7), {"hang": True}]), *paid_night(A)], others=paid_night(A)
    )
    flags = ["--review-engine", "other", "--fallback-engine", "other", "--max-cost", "5"]
    with cli.start(*command, *flags, "--max-task-minutes", "30") as process:
        await until(lambda: project.calls("task"))
        while (await project.report()).spending.dollars < 0.8:
            assert process.poll() is None
        process.send_signal(signal.SIGKILL)
    project.script(A, rules=paid_night(A), others=paid_night(A))

    sheet = cli(*command, "--detach", "--fallback-engine", "none").stdout
    cli("loop", "watch", "--plain")

    assert "Review: other judges each task; paid by" in sheet
    assert "Fallback" not in sheet
    assert "stops at a cost of $5.00, of which $0.82 is spent" in sheet
    assert "fails a task after 30 minutes" in sheet
    report = json.loads(cli("loop", "report", "--json").stdout)
    assert report["tasks"][0]["reviewers"] == [{"name": "other", "model": None}]
    assert report["spending"] == {
        "tokens": 0,
        "dollars": 2.02,
        "estimated": True,
        "unmeasured": False,
    }


@pytest.mark.parametrize("jobs", [1, 2])
async def test_a_task_that_works_too_long_fails_and_the_others_go_on(project, jobs):
    clock, later = HandClock(), task("b", dependsOn=[] if jobs == 1 else ["a"])
    project.script(A, later, rules=[work("a", [HALF, {"run": "git push"}, {"hang": True}])])
    async with project.open(clock=clock) as client:
        run = await project.start(client, max_task_minutes=1, attended=True, jobs=jobs)
        await until(lambda: project.seen("task.parked"))
        await clock.tick(90)
        assert project.seen("attempt.ended") == []
        asked = [
            e.event for e in project.seen("worker.event") if e.event.type == "approval.required"
        ]
        await run.decide(asked[-1].approval_id, False)
        await until(lambda: len(project.seen("task.parked")) == 2)
        await clock.tick(60, lambda: project.seen("attempt.ended"))
        result = await run

    assert project.statuses() == {"a": "failed", "b": "done" if jobs == 1 else "pending"}
    assert "--max-task-minutes 1." in result.attention[0].detail
    assert (await project.ask("deliveries"))[0].shelf
    assert not (project.repo / "half.txt").exists()


async def test_the_wait_for_a_reset_is_not_the_tasks_time(project):
    clock = HandClock()
    project.script(A, rules=[work("a", [limit(4)], do("a"))])
    async with project.open(clock=clock) as client:
        run = await project.start(client, max_task_minutes=1)
        await until(lambda: project.seen("wait.started"))
        clock.set(4)

        assert (await run).ok


async def test_the_built_in_agent_is_stopped_at_the_request_that_spends_the_budget(cli, scripted):
    project = LoopProject(cli)
    project.put("backlog.json", {"tasks": [A]})
    writes = ({"tool": "write", "args": {"path": f"{n}.txt", "content": ""}} for n in range(9))
    model = scripted(
        {"match": "connection test", "steps": [{"text": "OK", "cost": 0.01}]},
        {"match": "Task a:", "steps": [step | {"cost": 0.4} for step in writes]},
    )
    async with project.open() as client:
        await client.providers.connect(
            "gw", api_key="sk-dummy", base_url=f"{model.url}/v1", model="m"
        )

        options = RunOptions(max_cost=1)
        result = await client.loop.run_tasks(project.repo, engine="linx", options=options)

    assert result.ending == "out_of_money"
    assert result.spending.dollars == 1.21
