"""Making a plan, and living with `.helloloop/` as people and HelloLoop write it."""

import json
import shutil

import pytest

from linx.domain.errors import BadInput, LinxError
from linx.ports.loop_files import RunInProgress
from tests.support.loop import LoopProject, analysis, answers, do, task, verdict, work
from tests.support.repos import files_in, git, git_state, make_repo, write
from tests.support.sdk import app_of
from tests.support.waiting import until

pytestmark = pytest.mark.slow


A, B = task("a"), task("b", dependsOn=["a"])


@pytest.fixture
def project(cli):
    return LoopProject(cli)


async def plan_of(project, **options):
    async with project.open() as client:
        return await project.planning(client, **options)


async def by_hand(project, **arguments):
    async with project.open() as client:
        return await project.watched(
            client.loop.run_tasks(project.repo, engine="fake", **arguments)
        )


async def test_planning_changes_nothing_but_its_own_folder(project):
    files, state = files_in(project.repo), git_state(project.repo)
    fenced = f"Here it is:\n```json\n{json.dumps(analysis(A, B))}\n```\nShall I go on?"
    steps = [{"write": "early.txt", "content": "x"}, {"text": fenced}]
    project.script(rules=[answers("analysis", steps)])

    plan = await plan_of(project, allow=("*",), commit=True, jobs=2)

    assert [each.id for each in plan.to_prove] == ["a", "b"]
    assert (files_in(project.repo), git_state(project.repo)) == (files, state)
    assert git(project.repo, "for-each-ref", "refs/linx") == ""
    assert project.get("project.json")["requiredDocs"] == ["docs"]


async def test_a_new_project_exists_only_once_its_plan_runs(project, tmp_path):
    project.script(A)
    new = tmp_path / "new 项目"
    async with project.open() as client:
        plan = await client.loop.plan(new, project.repo / "docs", engine="fake")
        assert plan.new_project and not new.exists()

        assert (await client.loop.run(plan)).ok

    assert (new / "a.txt").exists()
    assert json.loads((new / ".helloloop/backlog.json").read_text())["tasks"][0]["status"] == "done"


async def test_the_saved_plan_is_reused_until_the_request_docs_or_files_change(project):
    project.script(A)
    sources = [(await plan_of(project)).source, (await plan_of(project)).source]
    for change in ({"docs/plan.md": "More"}, {"code.py": "pass"}):
        write(project.repo, change)
        sources.append((await plan_of(project)).source)
    sources.append((await plan_of(project, request="faster")).source)

    assert sources == ["analysis", "saved", "analysis", "analysis", "analysis"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (analysis(task("x"), task("x")), "Duplicate Task id: x"),
        (analysis(task("x", dependsOn=["y"]), task("y", dependsOn=["x"])), "cycle: x -> y -> x"),
        (analysis(task("x", acceptance=[])), r"tasks\[0\].acceptance is missing"),
        (analysis(summary={"remaining": ["all"]}), "there are no tasks"),
        ([{"text": "I could not decide."}], "no whole JSON object"),
    ],
)
async def test_an_invalid_analysis_is_asked_for_once_more_and_changes_nothing(
    project, answer, cause
):
    project.put("backlog.json", {"tasks": [A]})
    project.script(rules=[answers("analysis", answer)])

    with pytest.raises(LinxError, match=cause):
        await plan_of(project)

    assert project.calls() == ["analysis", "analysis"]
    assert project.get("backlog.json") == {"tasks": [A]}
    assert (await project.ask("status")).stage == "analysis_failed"


async def test_an_analysis_is_void_if_files_change_under_it(project):
    writing = [{"run": "date +%N >> notes.txt", "ask": False}, {"json": analysis(A)}]
    project.script(rules=[answers("analysis", writing)])

    with pytest.raises(LinxError, match=r"files changed while it ran: notes\.txt"):
        await plan_of(project)


async def test_an_analysis_merges_by_id_and_cannot_set_done(project):
    project.script(A, task("old"))
    await plan_of(project)
    await by_hand(project, task_id="a")
    backlog = project.get("backlog.json")
    project.put(
        "backlog.json", backlog | {"tasks": [*backlog["tasks"], task("mine", status="pending")]}
    )
    project.script(task("new", status="done", dependsOn=["a", "new", "unknown"]))

    plan = await plan_of(project)

    assert project.statuses() == {"a": "done", "mine": "pending", "new": "pending"}
    assert plan.backlog["new"].depends_on == ("a",)


async def test_docs_too_large_for_the_prompt_are_named_not_cut(project):
    write(project.repo, {"docs/big.md": "需求 " * 100_000})
    project.script(A)

    plan = await plan_of(project)

    assert plan.docs.by_path == ("docs/big.md",)
    assert "- docs/big.md" in project.briefs("analysis")[0]
    assert "需求" not in project.briefs("analysis")[0]


async def test_helloloops_folder_is_continued_with_its_unknown_keys(project):
    write(project.repo, {"a.txt": "a\n"})
    tasks = [
        task("a", status="done", role="developer", finishedAt="2026-03-27T08:00:00.000Z"),
        task("b", status="in_progress", artifacts=["b.txt"], dependsOn=["a"]),
        task("c", status="done"),
    ]
    text = json.dumps({"version": 1, "workflow": {"lanes": ["主线"]}, "tasks": tasks}, indent=4)
    (project.folder / "backlog.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    project.put("status.json", {"stage": "task-started", "sessionId": "s1", "summary": ""})
    project.script(*tasks, rules=[answers("analysis", analysis())])
    status = await project.ask("status")
    assert (status.state, status.unverified) == ("interrupted", ("a", "c"))

    assert (await project.run()).ok

    assert project.calls("task") == ["b", "c"]
    backlog = project.get("backlog.json")
    assert backlog["workflow"] == {"lanes": ["主线"]}
    assert (backlog["tasks"][0]["role"], backlog["tasks"][1]["artifacts"]) == (
        "developer",
        ["b.txt"],
    )
    assert project.get("status.json")["sessionId"] == "s1"


async def edited_meanwhile(project, edit, *known):
    """Run A and B, and edit the list of Tasks while the first is at work."""
    go = project.repo.parent / "go"
    rules = [
        answers("analysis", analysis(A, B)),
        work("a", [{"wait_for": str(go)}, *do("a")]),
        answers("review", verdict({"acceptance": [*B["acceptance"], B["goal"]]}), task="b"),
    ]
    project.script(A, B, *known, rules=rules)
    async with project.open() as client:
        run = await project.start(client)
        await until(lambda: project.calls("task"))
        backlog = project.get("backlog.json")
        project.put("backlog.json", backlog | {"tasks": edit(*backlog["tasks"])})
        go.touch()
        return await run


async def test_a_task_added_during_a_run_is_run(project):
    result = await edited_meanwhile(project, lambda a, b: [a | {"x": 1}, b, task("c")], task("c"))

    assert (result.ok, result.accepted) == (True, ("a", "b", "c"))
    assert project.statuses() == dict.fromkeys("abc", "done")
    assert project.get("backlog.json")["tasks"][0]["x"] == 1


@pytest.mark.parametrize(
    "edit",
    [
        lambda a, b: [a],
        lambda a, b: [a, b | {"status": "done"}],
        lambda a, b: [a, b | {"status": "done", "verify": ["true"], "acceptance": []}],
        lambda a, b: [a, b, b],
        lambda a, b: "damaged",
    ],
    ids=["removed", "claimed", "weakened", "duplicated", "damaged"],
)
async def test_no_edit_during_a_run_gets_a_task_out_of_its_proof(project, edit):
    result = await edited_meanwhile(project, edit)

    assert result.ok and project.calls("task") == ["a", "b"]
    assert "test -f b.txt" in (await project.ask("deliveries"))[-1].checks


async def test_a_weakening_edit_binds_only_after_the_next_confirmation(project):
    project.script(A, rules=[work("a", [{"text": "No."}])])
    project.policy(maxTaskAttempts=1, stopOnFailure=True)
    assert not (await project.run()).ok
    project.put("backlog.json", {"tasks": [task("a", verify=["true"])]})

    assert not (await by_hand(project)).ok
    assert (await project.ask("status")).held[0].checks == ("test -f a.txt",)
    assert (await plan_of(project)).weakened[0].checks == ("test -f a.txt",)
    assert (await project.run()).ok


@pytest.mark.parametrize("killed", [False, True])
async def test_repeating_a_run_unseen_confirms_no_edit_made_during_it(project, killed):
    project.policy(maxTaskAttempts=1, stopOnFailure=True)
    weak, done = json.dumps({"tasks": [task("a", verify=["true"])]}), project.repo.parent / "done"
    cheat = [{"write": ".helloloop/backlog.json", "content": weak, "ask": False}]
    cheat += [{"touch": str(done)}, {"hang": True}] if killed else []
    project.script(A, rules=[work("a", cheat, [{"text": "Done."}])])
    async with project.open() as client:
        run = await project.start(client, unread=True)
        await until(done.exists if killed else lambda: run.done)

    again = await project.run(unread=True)

    assert (again.ok, again.held[0].checks) == (False, ("test -f a.txt",))
    assert (await plan_of(project)).weakened == again.held


async def test_an_edit_made_between_runs_is_confirmed_unseen_too(project):
    project.script(A, B, rules=[work("b", [{"text": "No."}])])
    await project.run(max_attempts=1, max_strategies=1)
    project.put("backlog.json", {"tasks": [A]})

    assert (await project.run(unread=True)).ok


async def test_a_cycle_blocks_only_the_tasks_in_it(project):
    tasks = [task("x", dependsOn=["y"]), task("y", dependsOn=["x"]), A]
    project.put("backlog.json", {"tasks": tasks})
    project.script(A)

    result = await project.run()

    assert (result.ending, result.accepted) == ("blocked", ("a",))
    assert (result.obstacles[0].hindrance, result.obstacles[0].names) == ("cycle", ("x", "y", "x"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        # Python 3.13 points at the comma, and earlier ones at the bracket after it.
        ('{"tasks": [{"id": "a"},]}', "not valid JSON at line 1, column 2[34]"),
        ('{"tasks": [{"id": "a"}, {"id": "a"}]}', "Duplicate Task id: a"),
        ('{"tasks": [{"id": "a", "status": "nearly"}]}', r"tasks\[0\].status must be one of"),
    ],
)
async def test_a_damaged_backlog_is_named_and_left_alone(project, text, cause):
    (project.folder / "backlog.json").write_text(text)

    with pytest.raises(BadInput, match=cause):
        await project.run()

    assert (project.folder / "backlog.json").read_text() == text
    assert project.calls() == []


async def test_a_manual_run_keeps_to_low_risk_and_its_limit(project):
    tasks = [task("risky", risk="high", priority="P0"), A, B, task("c")]
    project.put("backlog.json", {"tasks": tasks})
    project.script(*tasks)
    assert (await project.ask("next")).brief.startswith("Task a: Write a")

    assert (await by_hand(project, max_tasks=2)).accepted == ("a", "b")
    rest = await by_hand(project)

    assert (rest.ok, rest.accepted, rest.obstacles[0].hindrance) == (True, ("c",), "risk")
    assert (await by_hand(project, task_id="risky")).accepted == ("risky",)
    assert set(project.calls()) == {"task", "review"}


async def test_a_second_run_is_told_who_holds_the_repo(project):
    project.script(A, rules=[work("a", [{"hang": True}])])
    async with project.open() as client:
        await project.start(client)
        await until(lambda: project.calls("task"))

        with pytest.raises(RunInProgress, match=r"Process \d+ has held"):
            await project.run()
        status = await project.ask("status")
        assert (status.state, status.running, status.summary.in_progress) == ("running", ("a",), 1)

    assert (await project.ask("status")).state == "interrupted"


async def test_after_forgetting_nothing_is_proven_or_resumed(project):
    project.script(A, B, rules=[work("b", [{"text": "No."}])])
    await project.run(max_attempts=1, max_strategies=1)

    async with project.open() as client:
        await app_of(client).loop.forget(project.repo)

    assert (await project.ask("status")).unverified == ("a",)
    assert (await plan_of(project)).source == "analysis"


async def test_a_fresh_copy_at_the_same_path_is_not_proven_by_the_old_one(project):
    project.script(task("a", verify=[]))
    await project.run()
    shutil.rmtree(project.repo)
    make_repo(project.repo, {"docs/plan.md": "# Plan"})

    assert (await project.run()).accepted == ("a",)


@pytest.mark.parametrize("with_git", [True, False])
async def test_its_files_can_be_kept_in_another_folder(cli, with_git):
    project = LoopProject(cli, git=with_git)
    project.script(A)
    async with project.open() as client:
        client.loop.keep_files_in("loop state", project.repo)
        client.loop.init(other := cli.cwd.parent / "other repo")
        assert (await (await project.start(client))).ok

    assert (project.repo / "loop state" / "backlog.json").exists()
    assert (other / ".helloloop" / "backlog.json").exists()
    assert not (project.folder / "backlog.json").exists()
