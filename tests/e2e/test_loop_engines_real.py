"""Real Claude works and real Codex reviews, and stands in while Claude is at its limit."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import linx
from linx.types import BadInput, RunOptions
from tests.support.fake_agent import FakeAgent
from tests.support.loop import LoopProject, task, verdict
from tests.support.real_agents import REAL_AGENTS, agent_names, shell
from tests.support.repos import make_repo

pytestmark = pytest.mark.real

MODELS = {"claude": "claude-sonnet-4-5", "codex": "gpt-5", "gemini": "gemini-2.5-pro"}
A, B = task("a"), task("b", dependsOn=["a"])
DONE = {"text": "Written."}


class ShiftedClock:
    """The real time, which a test can put forward."""

    shift = timedelta()

    def now(self):
        moment = datetime.now(UTC) + self.shift
        return moment.replace(microsecond=moment.microsecond // 1000 * 1000)

    async def sleep(self, seconds):
        raise AssertionError("The run waited, although it has a fallback.")


def says(match, *steps):
    return {"match": match, "steps": steps}


async def connect(client, name, server):
    backend = REAL_AGENTS[name].backend
    model, url = MODELS.get(backend, "gpt-5"), f"{server.url}/v1"
    await client.providers.connect(
        f"for-{backend}", api_key="sk-dummy", base_url=url, model=model, backends=[backend]
    )


def make_backlog(cli, *tasks):
    make_repo(cli.cwd, {".helloloop/backlog.json": json.dumps({"tasks": tasks})})


async def test_codex_reviews_and_takes_over_until_claudes_reset(cli, scripted):
    clock = ShiftedClock()
    reset = clock.now() + timedelta(hours=3)
    limit = {"status": 429, "message": f"Usage limit reached. Try again at {reset:%FT%TZ}."}
    anthropic = scripted(
        says("Task a:", shell("touch half.txt"), limit),
        says("Task b:", shell("touch b.txt"), DONE),
        counts_tokens=True,
    )
    openai = scripted(
        says("Task a:", shell("cp half.txt a.txt"), DONE),
        *(says(f"Review of {t['id']}:", {"text": json.dumps(verdict(t))}) for t in (A, B)),
        counts_tokens=True,
    )
    for name in ("claude", "codex"):
        REAL_AGENTS[name].install(cli)
    make_backlog(cli, A, B)
    events = []

    def on_event(event):
        events.append(event)
        if event.type == "task.ended":
            clock.shift = timedelta(hours=3)

    async with linx.open(env=cli.env, clock=clock) as client:
        await connect(client, "claude", anthropic)
        await connect(client, "codex", openai)
        options = RunOptions(
            model=MODELS["claude"], review_engine="codex", fallback_engine="codex", max_cost=5
        )
        run = client.loop.run_tasks(cli.cwd, engine="claude", options=options)
        run.subscribe(on_event)
        result = await run
        report = await client.loop.results.report(cli.cwd)

    assert result.accepted == ("a", "b")
    claude, codex = "claude (claude-sonnet-4-5)", "codex (gpt-5)"
    assert [list(map(str, each.workers)) for each in report.tasks] == [[claude, codex], [claude]]
    assert [list(map(str, each.reviewers)) for each in report.tasks] == [[codex], [codex]]
    assert [len(each.work[0].delivery.attempts) for each in report.tasks] == [1, 1]
    assert [e.kind for e in events if e.type == "run.notice"] == ["fallback", "engine_back"]
    assert not [r for r in openai.requests() if "claude" in r["model"]]
    calls = [*report.other_calls, *(c for each in report.work for c in each.delivery.calls)]
    assert [(call.phase, call.engine.name) for call in calls if call.measured and call.dollars] == [
        *(("probe", "claude"), ("probe", "codex")),
        *(("task", "claude"), ("task", "codex"), ("review", "codex")),
        *(("task", "claude"), ("review", "codex")),
    ]
    assert report.spending == result.spending


@pytest.mark.parametrize("name", agent_names(among=("claude", "codex", "gemini")))
async def test_the_budget_ends_a_turn_that_would_never_end(name, cli, scripted):
    budget = {"claude": 0.15, "codex": 0.04, "gemini": 0.02}[name]
    steps = (shell(f"touch {number}.txt") for number in range(200))
    model = scripted(says("Task a:", *steps), counts_tokens=True)
    REAL_AGENTS[name].install(cli)
    make_backlog(cli, A)
    async with linx.open(env=cli.env) as client:
        await connect(client, name, model)

        result = await client.loop.run_tasks(
            cli.cwd, engine=name, options=RunOptions(max_cost=budget)
        )

    assert result.ending == "out_of_money"
    assert result.spending.dollars == pytest.approx(budget, rel=0.4)
    assert (cli.cwd / "0.txt").exists()


@pytest.mark.parametrize("name", agent_names(among=("claude-zed", "codex-zed", "opencode")))
async def test_a_budget_is_refused_for_an_agent_that_does_not_tell_enough(name, cli, scripted):
    agent = REAL_AGENTS[name]
    agent.install(cli)
    make_backlog(cli, A)
    async with linx.open(env=cli.env) as client:
        await connect(client, name, scripted(counts_tokens=True))

        with pytest.raises(BadInput, match=f"--max-cost cannot hold: {agent.backend} reports"):
            await client.loop.run_tasks(
                cli.cwd, engine=agent.backend, options=RunOptions(max_cost=5)
            )


async def test_a_fallback_that_cannot_start_in_the_sandbox_is_refused_before_the_analysis(cli):
    project, other = LoopProject(cli), FakeAgent(cli.cwd.parent / "other")
    # Each writes a log in its folder as it starts, and only one of those is listed.
    listed = f"[sandbox]\nwrite = {json.dumps([str(project.agent.folder)])}\n"
    cli.configure(project.agent.toml() + other.toml("other") + listed)

    with pytest.raises(BadInput, match=r"(?s)names other, which cannot work.*In the sandbox"):
        await project.run(sandbox=True, fallback_engine="other")

    assert len(project.agent.starts()) == 1
    assert project.calls() == []
