"""Runs on a cluster's workers, in this process, with real git and agent processes."""

import asyncio

import pytest

from linx.domain.approval import Approval, Verdict
from linx.domain.cluster import CommandKind
from linx.domain.delivery.result import Ending
from linx.domain.delivery.run_view import RunView
from linx.domain.delivery.steering import Instruction, TaskAction
from linx.domain.thread import Message
from linx.services.delivery.agent_runner import decision_key
from tests.support import github
from tests.support.cli import KEY
from tests.support.cluster import until
from tests.support.far_runs import Far
from tests.support.loop import LoopProject, analysis, answers, do, task, verdict, work
from tests.support.pull_requests import ForgeProject
from tests.support.repos import git, write

pytestmark = pytest.mark.slow


@pytest.fixture
async def far(near_cluster, cli):
    project = LoopProject(cli)
    async with near_cluster.open(near_cluster.join(cli, project.agent.toml())) as app:
        yield Far(near_cluster, project, app)


async def test_two_workers_take_a_run_to_its_end(far):
    project = far.project
    chatty = work("a", [{"chunks": 500}, *do("a")])
    project.script(task("a"), task("b"), task("c", dependsOn=["a", "b"]), rules=[chatty])
    write(project.repo, {"draft.txt": "not committed\n"})
    await far.submit(jobs=2, gate=("test -f draft.txt",))

    async with far.working("one"), far.working("two"):
        result = await far.result()

    assert result.ending is Ending.FINISHED
    assert sorted(result.accepted) == ["a", "b", "c"]
    assert result.attention == ()
    assert [far.file(f"{id}.txt") for id in "abc"] == ["a", "b", "c"]
    assert project.calls().count("final") == 1
    assert {each.strength for each in far.deliveries.values()} == {"proven"}
    assert {each.workspace for each in far.deliveries.values()} == {str(project.repo)}
    said = [r.text for r in far.records if isinstance(r, Message)]
    assert "Wrote c.txt." in said
    assert len(far.seen("assistant.delta")) < 50
    assert [event.type for event in far.events][-1] == "run.ended"
    assert git(far.cluster.remote, "for-each-ref", "--format=%(refname)").endswith(f"{far.id}/log")
    assert not (project.repo / "a.txt").exists()


def held(folder, id):
    """The steps of a Task that leave half of its work, and wait for the file `go`."""
    half = {"write": f"{id}-half.txt", "content": "half"}
    return [half, {"touch": str(folder / id)}, {"wait_for": str(folder / "go")}, *do(id)]


async def test_a_drained_lead_leaves_the_run_to_another_which_repeats_nothing(far, tmp_path):
    project = far.project
    tasks = task("a"), task("b", dependsOn=["a"])
    project.script(*tasks, rules=[work("b", held(tmp_path, "b"))])
    await far.submit(commit=True)

    async with far.working("one") as one:
        await until((tmp_path / "b").exists)
        draining = asyncio.create_task(one.drain())
        async with far.working("two"):
            await far.until(lambda far: len(far.seen("task.started")) == 3)
            (tmp_path / "go").touch()
            await draining
            result = await far.result()

    assert (result.ending, result.accepted) == (Ending.FINISHED, ("a", "b"))
    assert project.calls("task") == ["a", "b"]
    assert [each.spent for each in far.deliveries.values()] == [1, 1]
    assert len(far.seen("turn.ended")) == 5
    authors = git(project.repo, "log", "--format=%an", far.chain_state.last.tip)
    assert authors.split() == ["two", "one", "Owner"]


@pytest.mark.long
async def test_a_conflict_with_what_an_earlier_lead_landed_costs_no_attempt(far, tmp_path):
    project = far.project
    a, b = ([{"write": "both.txt", "content": text}] for text in ("a\n", "b\n"))
    mended = [{"write": "both.txt", "content": "a\nb\n"}, {"text": "Merged."}]
    rules = [work("a", a + do("a")), work("b", b + held(tmp_path, "b"), mended)]
    project.script(task("a"), task("b"), rules=rules)
    await far.submit(jobs=2)

    async with far.working("one", jobs=2) as one:
        await far.until(lambda far: far.seen("task.ended") and (tmp_path / "b").exists())
        draining = asyncio.create_task(one.drain())
        (tmp_path / "go").touch()
        await draining
    async with far.working("two"):
        assert (await far.result()).ok

    attempts = far.deliveries["b"].attempts
    assert [(each.fault, each.counts) for each in attempts] == [("conflict", False), (None, True)]
    assert far.file("both.txt") == "a\nb"


async def test_a_worker_that_is_ended_hands_its_attempt_on_with_the_work_so_far(far, tmp_path):
    project = far.project
    project.script(task("a"), rules=[work("a", held(tmp_path, "a"), do("a"))])
    await far.submit()

    async with far.working("one"):
        await until((tmp_path / "a").exists)
    async with far.working("two"):
        result = await far.result()

    assert result.ok
    assert far.file("a-half.txt") == "half"
    assert far.deliveries["a"].spent == 1
    assert [run.passed for run in far.deliveries["a"].before] == [False]
    assert "interrupted" in project.briefs("task")[1]


@pytest.mark.parametrize("phase", ["task", pytest.param("final", marks=pytest.mark.long)])
async def test_a_usage_limit_holds_up_no_drain_and_binds_the_next_worker(far, phase):
    project, limit = far.project, [{"error": "Usage limit reached. Try again in 3 hours."}]
    rule = work("a", limit) if phase == "task" else answers("final", limit)
    project.script(task("a"), rules=[rule])
    await far.submit()

    async with far.working("one") as one:
        await far.until(lambda far: far.seen("wait.started"))
        await one.drain()
    calls = project.calls()
    async with far.working("two"):
        await far.until(lambda far: len(far.seen("wait.started")) == 2)

    first, second = far.seen("wait.started")
    assert (second.stated, second.until) == (True, first.until)
    assert project.calls() == calls


@pytest.mark.long
async def test_a_check_is_asked_about_once_but_a_workers_own_deny_rule_binds(far, tmp_path):
    project, check = far.project, "git push nowhere || true"
    a = task("a", verify=["test -f a.txt", check])
    b = task("b", verify=["test -f b.txt", check], dependsOn=["a"])
    rules = [work("a", [{"text": "Not yet."}], do("a")), work("b", held(tmp_path, "b"), do("b"))]
    project.script(a, b, rules=rules)
    await far.submit()

    async with far.working("one"):
        (id,) = await far.until(lambda far: RunView.of(far.events).requests)
        await far.send(CommandKind.DECIDE, request_id=id, verdict=Verdict.ACCEPT)
        await far.until(lambda far: (tmp_path / "b").exists() or far.seen("approval.required")[1:])
        assert len(far.seen("approval.required")) == 1
        assert len(far.deliveries["a"].attempts) == 2
    async with far.working("two", '[approvals]\ndeny = ["command:git push *"]'):
        result = await far.result()

    assert "b" not in result.accepted
    assert len(far.seen("approval.required")) == 1
    assert check in [refusal.message for refusal in result.refusals]
    assert far.chain_state.last.decided[decision_key(check)].allows


@pytest.mark.long
async def test_set_ups_and_refs_do_not_grow_with_the_tasks(far):
    project = far.project
    project.script(*map(task, "abc"), rules=[answers("final", [{"hang": True}])])
    project.put("project.json", {"worktree": {"setup": "mkdir -p build && touch build/tool"}})
    write(project.repo, {".gitignore": "build/\n"})
    await far.submit(jobs=3, gate=("test -f build/tool",))

    async with far.working("one"):
        await far.until(lambda far: "final" in [each.phase for each in far.seen("phase.started")])
        repos = list(far.cluster.folder.glob("one/home/.cache/linx/worker/*/*/files/*"))
        refs = [ref for repo in repos for ref in git(repo, "for-each-ref").splitlines()]

    # For the lead's merges, for the worker's one job, and afresh for the final checks.
    assert [each.phase for each in far.seen("phase.started")].count("setup") == 3
    assert [each.accepted for each in far.deliveries.values()] == [True] * 3
    assert len(repos) == 2
    assert len([ref for ref in refs if "refs/linx-runs/" in ref]) <= 3
    assert [ref for ref in refs if "--result-" in ref] == []
    assert len([ref for ref in far.chain_state.checkpoints if "--result-" in ref]) >= 2


async def test_a_steer_reaches_the_worker_and_a_stop_keeps_its_work(far, tmp_path):
    project = far.project
    rules = [work("a", held(tmp_path, "a"), do("a")), work("b", [*do("b"), {"hang": True}])]
    project.script(task("a"), task("b", dependsOn=["a"]), rules=rules)
    steer = Instruction(action=TaskAction.STEER, task_id="a", text="Keep it short.")
    await far.submit()

    async with far.working("one"):
        await until((tmp_path / "a").exists)
        id = await far.send(CommandKind.INSTRUCT, instruction=steer)
        reply = await far.until(lambda far: far.chain_state.replies.get(id))
        (tmp_path / "go").touch()
        await far.until(lambda far: any("Wrote b" in e.text for e in far.seen("assistant.delta")))
        await far.send(CommandKind.STOP)
        result = await far.result()

    assert reply.receipt.next == "after_turn"
    assert "Keep it short." in project.briefs("task")[1]
    assert len(far.deliveries["a"].attempts) == 1
    assert (result.ending, result.accepted) == (Ending.STOPPED, ("a",))
    assert far.deliveries["b"].open
    assert git(project.repo, "show", f"{far.deliveries['b'].result}:b.txt") == "b"


@pytest.mark.long
async def test_a_task_is_skipped_at_work_and_another_is_undone(far, tmp_path):
    project = far.project
    again = [{"write": "a.txt", "content": "again"}, {"text": "Done."}]
    rules = [work("a", do("a"), again), *(work(id, held(tmp_path, id)) for id in "bc")]
    project.script(task("a"), task("b"), task("c"), rules=rules)
    await far.submit(jobs=3)

    async with far.working("one", jobs=3):
        await far.until(lambda far: far.seen("task.ended"))
        await until(lambda: (tmp_path / "b").exists() and (tmp_path / "c").exists())
        for action, id in ((TaskAction.SKIP, "b"), (TaskAction.UNDO, "a")):
            instruction = Instruction(action=action, task_id=id)
            sent = await far.send(CommandKind.INSTRUCT, instruction=instruction)
        await far.until(lambda far: sent in far.chain_state.replies)
        (tmp_path / "go").touch()
        result = await far.result()

    assert (result.ending, sorted(result.accepted)) == (Ending.BLOCKED, ["a", "c"])
    assert (far.file("a.txt"), far.file("c-half.txt")) == ("again", "half")
    shelf = far.chain_state.checkpoints[far.deliveries["b"].shelf]
    assert git(project.repo, "show", f"{shelf}:b-half.txt") == "half"


async def test_a_request_gets_one_decision_and_a_workers_own_deny_rule_binds(far):
    project, asked = far.project, "git push nowhere || touch asked.txt"
    steps = [{"run": "touch denied.txt", "denied": [{"run": asked}, *do("a")]}]
    project.script(task("a"), rules=[work("a", steps, do("a"))])
    await far.submit(allow=("command:touch *",))

    async with far.working("one", '[approvals]\ndeny = ["command:touch denied.txt"]'):
        (request,) = await far.until(
            lambda far: [r for r in far.records if isinstance(r, Approval) and not r.decision]
        )
        ids = [
            await far.send(CommandKind.DECIDE, request_id=request.id, verdict=verdict)
            for verdict in (Verdict.ACCEPT, Verdict.DECLINE)
        ]
        result = await far.result()

    assert request.origin.run_id == far.id
    assert [far.chain_state.replies[id].standing.status for id in ids] == ["approved", "approved"]
    assert [refusal.message for refusal in result.refusals] == ["touch denied.txt"]
    names = git(project.repo, "ls-tree", "--name-only", far.chain_state.last.files).split()
    assert names == ["a.txt", "asked.txt", "docs"]


@pytest.mark.long
async def test_a_request_of_a_lead_that_left_is_closed_and_asked_again(far):
    far.project.script(task("a"))
    await far.submit(gate=("git push nowhere || true",))

    async with far.working("one"):
        (first,) = await far.until(lambda far: RunView.of(far.events).requests)
    async with far.working("two"):
        await far.until(lambda far: len(far.seen("approval.required")) == 2)

    (waiting,) = RunView.of(far.events).requests
    assert waiting != first


async def test_a_worker_takes_no_job_for_an_engine_that_it_lacks(far):
    far.project.script(task("a"))
    await far.submit()

    async with far.cluster.working(far.cluster.machine("other", far.project.agent.toml("other"))):
        problem = await until(lambda: far.cluster.jobs.jobs[far.id].problem)

    assert problem.endswith("does not have fake.")
    assert (await far.read()).chain_state.last.lead == ""


async def test_a_usage_limit_is_waited_out_and_a_workers_key_stays_with_it(far):
    project, machine = far.project, far.machine("one")
    machine.env["SOME_API_KEY"] = KEY
    files = {"leak.txt": KEY, "one.bin": f"\0{KEY}", "two.bin": f"\0{KEY}", "fine.bin": "\0"}
    writes = [{"write": name, "content": text} for name, text in files.items()]
    leak = [*writes, *do("a"), {"text": f"The key is {KEY}."}]
    project.script(task("a"), rules=[work("a", [{"error": "429 rate limit"}], leak, do("a"))])
    await far.submit()

    async with far.cluster.working(machine):
        result = await far.result()

    assert result.ok
    assert [event.failure_class for event in far.seen("wait.started")] == ["rate_limit"]
    assert [each.fault for each in far.deliveries["a"].attempts] == ["would_not_land", None]
    everything = git(far.cluster.remote, "cat-file", "--batch-all-objects", "--batch-check")
    blobs = [line.split()[0] for line in everything.split("\n") if " blob " in line]
    stored = git(far.cluster.remote, "show", *blobs)
    assert "The key is" in stored
    assert far.file("fine.bin") == "\0"
    assert KEY not in stored


async def test_a_run_on_a_branch_gets_its_commits_and_what_the_closing_analysis_finds(far):
    project, late = far.project, task("late")
    rules = [answers("final", analysis(late), analysis()), work("late", do("late"))]
    project.script(task("a"), rules=[*rules, answers("review", verdict(late), task="late")])
    await far.submit(branch="night")

    async with far.working("one"):
        result = await far.result()

    assert (result.ending, result.attention) == (Ending.FINISHED, ())
    added = git(
        project.repo, "log", "--format=", "--name-only", f"main..{far.chain_state.last.tip}"
    )
    assert added.split() == ["late.txt", "a.txt"]


@pytest.mark.long
async def test_the_lead_opens_the_pull_request_with_its_own_token(near_cluster, cli, tmp_path):
    with github.running(tmp_path / "forge") as server:
        project = await ForgeProject(cli, server).connect()
        async with near_cluster.open(near_cluster.join(cli, project.agent.toml())) as app:
            far = Far(near_cluster, project, app)
            await far.submit(pull_request=True)
            async with near_cluster.open(machine := far.machine("one")) as there:
                await there.forges.connect(server.url, kind="github", token=server.token)

            async with near_cluster.working(machine):
                result = await far.result()

        assert (result.ending, result.pull_request.state) == (Ending.FINISHED, "open")
        assert project.pushed() == far.chain_state.last.tip
        assert project.files() == {"a.txt"}
        assert "Every task is proven" in project.pull["body"]
        assert ".cache" not in project.pull["body"]


@pytest.mark.long
async def test_a_budget_counts_what_all_workers_use(far):
    project, spend = far.project, {"usage": [400, 200]}
    rules = [work(id, [spend, *do(id)]) for id in "ab"]
    rules.append(answers("review", [{"text": "Looking."}, {"hang": True}]))
    project.script(task("a"), task("b"), rules=rules)
    await far.submit(jobs=2, max_tokens=1000)

    async with far.working("one", jobs=2):
        result = await far.result()

    assert (result.ending, result.usage.total) == (Ending.OUT_OF_TOKENS, 1200)
    assert [each.usage.total for each in far.deliveries.values()] == [600, 600]
    assert all(each.open and each.result != each.base for each in far.deliveries.values())
