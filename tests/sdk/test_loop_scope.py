"""A run has a scope: night after night, on several branches, and without `.helloloop/`."""

import json
import shutil

import pytest

from linx.domain.delivery.policy import RunOptions
from linx.domain.errors import BadInput, LinxError
from tests.support.loop import LoopProject, analysis, answers, do, task, work
from tests.support.old_homes import FIXTURES, unpack, with_agent
from tests.support.repos import files_in, git, write
from tests.support.waiting import until

pytestmark = pytest.mark.slow


A, B, C = task("a"), task("b", dependsOn=["a"]), task("c")
ONCE = {"max_attempts": 1, "max_strategies": 1}
REFUSES = [{"text": "No."}]
# It fails if a worker writes the file `broken`.
GATE = "test ! -e broken"
BREAKS = [{"write": "broken", "content": ""}]


@pytest.fixture
def project(cli):
    return LoopProject(cli, {"other.md": "# Other\n"})


async def plan_of(project, docs="docs", **options):
    async with project.open() as client:
        chosen = RunOptions(**options)
        return await client.loop.plan(project.repo, docs, engine="fake", options=chosen)


async def night(project, docs="docs", **options):
    plan = await plan_of(project, docs, **options)
    async with project.open() as client:
        return await project.watched(client.loop.run(plan))


async def by_hand(project, **options):
    async with project.open() as client:
        chosen = RunOptions(**options)
        return await project.watched(
            client.loop.run_tasks(project.repo, engine="fake", options=chosen)
        )


async def outcomes(project):
    async with project.open() as client:
        report = await client.loop.results.report(project.repo)
    return {each.task.id: each.task.status for each in report.tasks}


async def left_unfinished(project, **options):
    """Run A and B, of which B fails. The next run would get both done."""
    project.script(A, B, rules=[work("b", REFUSES)])
    assert (await night(project, **ONCE, **options)).ending == "blocked"
    project.script(A, B)


async def stopped_halfway(project):
    """Run A and B, and stop once B's worker has written half.txt."""
    project.script(A, B, rules=[work("b", [{"write": "half.txt", "content": "½"}, {"hang": True}])])
    async with project.open() as client:
        run = await project.start(client)
        await until((project.repo / "half.txt").exists)
        run.stop()
        await run


def killed_halfway(project, *steps):
    """Run A, and kill linx once its worker has taken these steps."""
    project.script(A, rules=[work("a", [*steps, {"text": "Now."}, {"hang": True}])])
    with project.cli.start("loop", *project.arguments, "-y", "--json") as linx:
        next(line for line in linx.stdout if '"Now."' in line)
        linx.kill()


def add_by_hand(project, *entries):
    backlog = project.get("backlog.json")
    project.put("backlog.json", backlog | {"tasks": [*backlog["tasks"], *entries]})


def details(project, kind):
    return [detail for seen, detail in project.notices() if seen == kind]


def size_task(text):
    """`task-1`, which makes size.txt say this, and the rule for its worker."""
    terms = {"acceptance": [f"It says {text}"], "verify": [f"grep -qx '{text}' size.txt"]}
    steps = [{"write": "size.txt", "content": f"{text}\n"}, {"text": "Done."}]
    return task("task-1", title=f"Say {text}", **terms), work("task-1", steps)


# What a run records and shows


async def test_a_run_records_its_docs_branch_and_starting_commit(project):
    git(project.repo, "switch", "-c", "feature")
    start = git(project.repo, "rev-parse", "HEAD")
    project.script(A)

    await night(project, commit=True)

    [issue] = await project.ask("issues")
    assert (issue.docs, issue.branch, issue.start_commit) == (("docs",), "feature", start)


def test_the_sheet_shows_the_branch_the_gate_and_every_task_with_its_terms(project):
    git(project.repo, "switch", "-c", "feature")
    start = git(project.repo, "rev-parse", "HEAD")
    project.script(*(task(f"t{number}") for number in range(12)))

    shown = project.cli("loop", *project.arguments, "--dry-run", "--json", "--gate", GATE)

    ready = next(e for e in map(json.loads, shown.stdout.splitlines()) if e["type"] == "plan.ready")
    assert (ready["branch"], ready["startCommit"]) == ("feature", start)
    assert ready["gate"]["commands"] == [GATE]
    assert f"Branch: feature, from commit {start[:10]}" in shown.stderr
    assert "Gate: your own commands; it runs at the start, before each task" in shown.stderr
    assert f"  - {GATE}" in shown.stderr
    assert "[t11] Write t11\n    Done when:\n      - t11.txt exists" in shown.stderr
    assert "    Checks:\n      - test -f t11.txt" in shown.stderr


@pytest.mark.parametrize(
    ("proposed", "said"), [([], "Gate: none"), ([GATE], "Gate: proposed by the analysis")]
)
def test_the_sheet_says_when_the_user_has_named_no_gate(project, proposed, said):
    project.script(rules=[answers("analysis", analysis(A, gate=proposed))])

    assert said in project.cli("loop", *project.arguments, "--dry-run").stdout


# A finished run is history


@pytest.mark.parametrize("doc", ["docs/plan.md", "other.md"], ids=["same path", "other path"])
async def test_a_second_night_may_contradict_the_first_and_reuse_its_ids(project, doc):
    first, rule = size_task("300 bytes")
    project.script(first, A, rules=[rule])
    await night(project, "docs/plan.md", commit=True)
    write(project.repo, {doc: "Say 300 B."})
    second, rule = size_task("300 B")
    project.script(second, rules=[rule])
    project.events.clear()

    result = await night(project, doc, commit=True)

    assert result.ok
    assert result.summary.total == 1
    assert git(project.repo, "log", "-3", "--format=%s") == "Say 300 B\nWrite a\nSay 300 bytes"
    assert {each.check.command for each in project.seen("check.ended")} == set(second["verify"])
    assert project.statuses() == {"task-1": "done"}
    assert await outcomes(project) == {"task-1": "done", "task-1@1": "done", "a": "done"}
    async with project.open() as client:
        await client.loop.results.undo(project.repo, "task-1")
        assert (project.repo / "size.txt").read_text() == "300 bytes\n"
        await client.loop.results.undo(project.repo, "task-1@1")
        assert not (project.repo / "size.txt").exists()


async def test_a_closing_analysis_does_not_reopen_an_earlier_nights_task(project):
    project.script(A)
    await night(project)
    finds = [answers("analysis", analysis(C)), answers("final", analysis(A), analysis())]
    project.script(C, A, rules=finds)

    assert (await night(project, "other.md")).ok

    assert [each.state for each in await project.ask("deliveries")] == ["accepted"] * 3


@pytest.mark.parametrize("with_git", [True, False])
async def test_the_same_command_after_a_finished_run_does_nothing_twice(cli, with_git):
    project = LoopProject(cli, git=with_git)
    project.script(A, B)
    await night(project)
    write(project.repo, {"mine.txt": "unrelated\n"})
    calls = project.calls()

    assert (await night(project)).ok

    assert project.calls() == [*calls, "analysis"]
    assert project.statuses() == {"a": "done", "b": "done"}
    assert len(await project.ask("issues")) == 1


async def test_work_that_was_thrown_away_after_a_finished_run_is_not_taken_as_done(project):
    project.script(A)
    await night(project)
    git(project.repo, "clean", "-f", "a.txt")

    assert (await night(project)).accepted == ("a",)


async def test_an_undone_task_of_an_earlier_night_goes_on_with_that_nights_docs(project):
    project.script(A, B)
    await night(project)
    project.script(C)
    await night(project, "other.md")
    async with project.open() as client:
        await client.loop.results.undo(project.repo, "b")
    assert project.statuses() == {"c": "done"}
    project.script(A, B)

    assert (await night(project)).accepted == ("b",)


async def test_what_manual_commands_did_for_other_docs_is_history_too(project):
    first, rule = size_task("300 bytes")
    project.script(first, rules=[rule])
    await plan_of(project)
    await by_hand(project)
    second, rule = size_task("300 B")
    project.script(second, rules=[rule])

    assert (await night(project, "other.md")).ok

    assert await outcomes(project) == {"task-1": "done", "task-1@1": "done"}


@pytest.mark.parametrize("earlier", ["by hand", "taken over"])
async def test_checks_that_no_finished_run_has_seen_bind_the_final_files(project, earlier):
    if earlier == "by hand":
        project.script(A)
        await plan_of(project)
        await by_hand(project)
    else:
        await left_unfinished(project)
    project.script(C, rules=[work("c", [{"write": "a.txt", "content": None}, *do("c")])])

    await project.run(request="Now c", **ONCE)

    assert "test -f a.txt" in details(project, "reopened")


async def test_a_backlog_that_git_brings_back_from_another_night_is_not_verified_again(project):
    project.script(A)
    await night(project)
    old = project.get("backlog.json")
    old["tasks"][0]["status"] = "in_progress"
    project.script(C, rules=[work("c", REFUSES, do("c"))])
    await night(project, "other.md", **ONCE)
    project.put("backlog.json", old)

    assert (await project.ask("status")).summary.total == 1
    assert (await night(project, "other.md", unread=True)).accepted == ("c",)

    assert project.statuses() == {"c": "done"}


# An unfinished run is set aside


@pytest.mark.parametrize("elsewhere", ["other docs", "other branch"])
async def test_an_unfinished_run_is_set_aside_and_goes_on_later(project, elsewhere):
    await stopped_halfway(project)
    write(project.repo, {"mine.txt": "written since\n"})
    docs = "other.md" if elsewhere == "other docs" else "docs"
    if elsewhere == "other branch":
        git(project.repo, "switch", "-c", "feature")
    project.script(C)

    [shown] = (await plan_of(project, docs)).set_aside
    result = await night(project, docs)

    assert (shown.docs, shown.unfinished, shown.half_done) == (("docs",), ("b",), ("b",))
    assert (result.ok, result.summary.total) == (True, 1)
    assert {"half.txt", "mine.txt", "b.txt"} & set(files_in(project.repo)) == {"mine.txt"}
    [told] = details(project, "set_aside")
    assert git(project.repo, "show", f"{told.rpartition(' ')[2]}:half.txt") == "½"

    if elsewhere == "other branch":
        git(project.repo, "switch", "-")
    project.script(A, B)
    calls = project.calls()

    assert (await night(project)).accepted == ("b",)

    assert project.calls() == [*calls, "task", "review", "final"]
    assert (project.repo / "half.txt").read_text() == "½"
    assert project.statuses() == {"a": "done", "b": "done"}


async def test_a_manual_command_runs_no_task_of_another_branchs_run(project):
    await left_unfinished(project)
    git(project.repo, "switch", "-c", "feature")

    with pytest.raises(BadInput, match="unfinished run on main"):
        await by_hand_again(project)


async def test_a_run_that_an_earlier_release_left_cut_off_is_set_aside_and_goes_on(cli):
    project = LoopProject(cli, {"other.md": "# Other\n"}, git=False)
    with_agent(cli, project)
    unpack(FIXTURES / "0.1.0.tar.gz", cli)
    project.script(C)
    assert (await night(project, "other.md")).accepted == ("c",)
    project.script(A, B)

    assert (await night(project)).accepted == ("b",)

    assert project.calls().count("analysis") == 1


async def test_a_killed_workers_files_are_shelved_and_later_edits_are_not(project):
    killed_halfway(project, {"write": "half.txt", "content": "½"})
    write(project.repo, {"mine.txt": "written since\n"})
    project.script(C)

    assert (await night(project, "other.md")).ok

    assert {"half.txt", "mine.txt"} & set(files_in(project.repo)) == {"mine.txt"}
    assert details(project, "set_aside")[0].endswith("stay in your folder: mine.txt")


async def test_half_done_work_that_the_user_has_committed_stays(project):
    await stopped_halfway(project)
    git(project.repo, "add", "half.txt")
    git(project.repo, "commit", "-m", "Keep it")
    project.script(C)

    await night(project, "other.md")

    assert (project.repo / "half.txt").exists()


async def test_a_plan_that_is_declined_sets_nothing_aside(project):
    await stopped_halfway(project)
    project.script(C)

    shown = project.cli("loop", "fake", "--docs", "other.md", "--dry-run").stdout

    assert "is set aside (not done: b)" in shown
    assert (project.repo / "half.txt").exists()
    assert [each.id for each in (await plan_of(project)).to_prove] == ["b"]


async def test_hand_added_tasks_follow_the_user_unless_they_wait_for_what_is_set_aside(project):
    await left_unfinished(project)
    mine, after_b = task("mine", dependsOn=["a"]), task("after-b", dependsOn=["b"])
    add_by_hand(project, mine, after_b)
    project.script(A, B, C, mine, after_b, rules=[answers("analysis", analysis(C))])

    assert (await night(project, "other.md")).accepted == ("mine", "c")
    assert (await night(project)).accepted == ("b", "after-b")


async def test_a_task_added_after_a_finished_run_joins_the_next(project):
    project.script(A, C, rules=[answers("analysis", analysis(A))])
    await night(project)
    add_by_hand(project, C)

    result = await night(project)

    assert (result.accepted, result.summary.total) == (("c",), 1)


@pytest.mark.parametrize("ended", ["stopped", "killed"])
async def test_a_doc_rewritten_after_an_unfinished_run_is_a_new_night(project, ended):
    mine = task("mine", priority="P3")
    project.put("backlog.json", {"tasks": [mine]})
    if ended == "stopped":
        await stopped_halfway(project)
    else:
        killed_halfway(project, {"write": "half.txt", "content": "½"})
    write(project.repo, {"docs/plan.md": "Something else."})
    project.script(C, mine, rules=[answers("analysis", analysis(C))])

    assert (await night(project, unread=True)).accepted == ("c", "mine")

    assert (project.repo / "docs/plan.md").read_text() == "Something else."
    assert len(details(project, "set_aside")) == 1


# Without `.helloloop/`


async def test_a_task_that_deletes_the_folder_loses_no_record(project):
    project.put("project.json", {"gate": [GATE]})
    wipes = [{"run": "rm -r .helloloop", "ask": False}, *do("a")]
    project.script(A, B, rules=[work("a", wipes)])

    result = await night(project)

    assert result.ok
    assert project.statuses() == {"a": "done", "b": "done"}
    assert {item.kind for item in result.attention} >= {"backlog_restored", "gate_edited"}
    shutil.rmtree(project.folder)
    assert (await project.ask("status")).state == "finished"
    assert await outcomes(project) == {"a": "done", "b": "done"}


async def test_a_run_goes_on_without_the_folder_and_keeps_its_settings(project):
    project.policy(verifyTimeoutSeconds=77)
    project.put("project.json", {"gate": [GATE], "gateAt": "end", "constraints": ["No ORM"]})
    await left_unfinished(project)
    shutil.rmtree(project.folder)
    assert [each.id for each in await project.ask("backlog")] == ["a", "b"]

    plan = await plan_of(project)

    assert plan.source == "resumed"
    assert (plan.gate.commands, plan.gate.at) == ((GATE,), "end")
    assert (plan.policy.check_timeout, plan.constraints) == (77, ("No ORM",))
    assert (await night(project)).accepted == ("b",)
    assert project.statuses() == {"a": "done", "b": "done"}


@pytest.mark.parametrize("lost_by", ["deletion", "a night on another branch"])
async def test_a_command_that_names_no_docs_finds_those_of_the_unfinished_run(project, lost_by):
    project.script(A, rules=[work("a", REFUSES)])
    await night(project, "other.md", **ONCE)
    if lost_by == "deletion":
        shutil.rmtree(project.folder)
    else:
        git(project.repo, "switch", "-c", "feature")
        project.script(C)
        await night(project)
        git(project.repo, "switch", "-")

    assert "Plan from: an unfinished run" in project.cli("loop", "fake", "--dry-run").stdout


async def test_the_sheet_of_a_resumed_run_calls_no_accepted_task_remaining(project):
    await left_unfinished(project)

    shown = project.cli("loop", "fake", "--dry-run").stdout

    assert "First task: [b]" in shown
    assert "  - Write a\n" not in shown


# The gate is the user's


async def test_only_a_person_who_reads_the_sheet_takes_a_command_out_of_the_gate(project):
    project.put("project.json", {"gate": [GATE, "true"]})
    await left_unfinished(project)
    project.put("project.json", {"gate": ["true"]})
    project.script(A, B, rules=[work("b", BREAKS + do("b"))])

    assert not (await night(project, unread=True, **ONCE)).ok
    assert not (await by_hand_again(project)).ok
    ran = project.cli("loop", *project.arguments, input="y\n")

    assert f"Starting takes this command out of the gate: {GATE}" in ran.stdout


async def by_hand_again(project):
    async with project.open() as client:
        options = RunOptions(**ONCE)
        return await client.loop.run_tasks(
            project.repo, engine="fake", task_id="b", options=options
        )


async def test_a_gate_option_binds_the_resumed_run_until_another_is_confirmed(project):
    await left_unfinished(project, gate=(GATE,))

    left_out, other = await plan_of(project), await plan_of(project, gate=("true",))
    unread = await plan_of(project, gate=("true",), unread=True)

    assert left_out.gate.commands == (GATE,)
    assert (other.gate.commands, other.gate_removed) == (("true",), (GATE,))
    assert set(unread.gate.commands) == {"true", GATE}


async def test_a_mistyped_gate_option_is_corrected_without_a_question(project):
    project.script(A)
    assert (await night(project, gate=("no-such-runner",), unread=True)).ending == "gate_red"

    assert (await night(project, gate=(GATE,), unread=True)).ok


async def test_a_command_that_an_agent_took_out_of_the_gate_binds_the_next_night(project):
    write(project.repo, {".helloagents/verify.yaml": f"- {GATE}\n"})
    takes = [{"write": ".helloagents/verify.yaml", "content": None, "ask": False}, *do("a")]
    project.script(A, rules=[work("a", takes)])
    await night(project, **ONCE)
    (project.repo / ".helloagents/verify.yaml").unlink(missing_ok=True)
    project.script(C)

    assert (await plan_of(project, "other.md", unread=True)).gate_held == (GATE,)
    assert (await plan_of(project, "other.md")).gate_removed == (GATE,)
    await night(project, "other.md")
    assert (await plan_of(project, "other.md", unread=True)).gate.commands == ()


async def test_a_proposed_gate_survives_a_resume_and_detaching(project):
    rules = [answers("analysis", analysis(A, B, gate=[GATE])), work("b", REFUSES)]
    project.script(A, B, rules=rules)
    shown = await plan_of(project, **ONCE)
    async with project.open() as client:
        detached = await client.loop.plan(
            project.repo, "docs", engine="fake", options=shown.options, shown=shown.digest
        )
        await client.loop.run(detached)
    shutil.rmtree(project.folder)

    resumed = await plan_of(project)

    assert (shown.gate.commands, shown.gate.proposed) == ((GATE,), True)
    assert detached.gate == shown.gate
    assert resumed.gate == shown.gate


# Docs and settings


async def test_a_doc_edited_during_a_run_is_named_and_drops_no_task(project):
    edits = [{"write": "docs/plan.md", "content": "Never mind b."}, *do("a")]
    project.script(A, B, rules=[work("a", edits), work("b", REFUSES)])
    await night(project, **ONCE)

    plan = await plan_of(project, unread=True)

    assert details(project, "doc_edited") == ["docs/plan.md"]
    assert (plan.source, plan.docs_edited) == ("resumed", True)


async def test_a_doc_that_a_killed_worker_had_edited_drops_no_task(project):
    killed_halfway(project, {"write": "docs/plan.md", "content": "Never mind a."})

    assert (await plan_of(project, unread=True)).source == "resumed"


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({".helloloop/policy.json": '{"maxTaskAttempts": "many"}'}, {}),
        ({".helloloop/project.json": '{"gateAt": "never"}'}, {}),
        ({".helloloop/backlog.json": "{"}, {}),
        ({".helloagents/verify.yaml": "- |\n  make\n  what"}, {}),
        ({}, {"deny": ("",)}),
    ],
    ids=["policy", "project", "backlog", "verify", "rule"],
)
async def test_a_wrong_setting_is_refused_before_the_analysis_is_paid_for(project, files, options):
    project.script(A)
    write(project.repo, files)

    with pytest.raises(LinxError):
        await plan_of(project, **options)

    assert project.calls() == []
