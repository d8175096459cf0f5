"""Real agents repair a real project through the installed command, on the scripted model."""

import json

import pytest

from tests.support.loop import analysis, task, verdict
from tests.support.real_agents import REAL_AGENTS, agent_names, shell
from tests.support.real_project import RealProject
from tests.support.repos import write

pytestmark = pytest.mark.real

USUAL = ("claude", "codex", "opencode")


@pytest.fixture
def project(cli):
    return RealProject.create(cli.cwd)


def repair(agent, project):
    return [
        agent.reads(project.file, project.line_number),
        shell(project.test_command),
        agent.edits(project.file, project.old, project.new),
        shell(project.test_command),
        {"text": "Fixed."},
    ]


def work_requests(model):
    """Agents also ask for titles, with no tools and perhaps with another model."""
    requests = (each for each in model.requests() if each.get("tools"))
    return [each for each in requests if "format" not in (each["body"].get("text") or {})]


def test_the_projects_own_tests_catch_the_bug_and_pass_without_it(project):
    project.assert_red()
    project.file.write_text(project.file.read_text().replace(project.old, project.new))
    project.assert_repaired()


@pytest.mark.parametrize("name", agent_names("codex", among=(*USUAL, "claude-zed", "gemini")))
def test_an_agent_reads_edits_with_approval_and_runs_the_tests(name, project, cli, scripted):
    agent = REAL_AGENTS[name]
    model = scripted({"match": project.issue, "steps": repair(agent, project)})
    agent.prepare_now(cli, model)
    rules = ["--allow", f"edit:{project.path}", "--allow", f"command:{project.test_command}"]

    events = cli.events(
        "--backend", agent.backend, "--model", "chosen-model", "--json", *rules, project.issue
    )

    project.assert_repaired()
    decided = [event["message"] for event in events if event["type"] == "approval.decided"]
    assert decided == [project.test_command, str(project.file), project.test_command]
    assert events[-1]["reason"] == "end_turn"
    requests = work_requests(model)
    assert {each["model"] for each in requests} == {"chosen-model"}
    _, read, red, _, green = (json.dumps(each["body"]) for each in requests)
    assert project.old in read
    assert project.red_output in red
    assert project.green_output in green


@pytest.mark.parametrize("name", agent_names("claude", among=USUAL))
def test_the_loop_repairs_it_from_a_doc(name, project, cli, scripted):
    agent = REAL_AGENTS[name]
    write(project.folder, {"BUG.md": f"# Bug\n\n{project.issue}\n"})
    entry = task("ordinal", acceptance=["13 gives 13th"], verify=[project.test_command])
    model = scripted(
        {"match": "Analysis: work out", "steps": [{"text": json.dumps(analysis(entry))}]},
        {"match": "Task ordinal:", "steps": repair(agent, project)},
        {"match": "Review of ordinal:", "steps": [{"text": json.dumps(verdict(entry))}]},
        {"match": "Closing analysis:", "steps": [{"text": json.dumps(analysis())}]},
    )
    agent.prepare_now(cli, model)

    events = cli.events(
        *("loop", agent.backend, "--repo", project.folder, "--docs", "BUG.md"),
        *("--model", "chosen-model", "-y", "--json"),
        timeout=220,
    )

    project.assert_repaired()
    assert events[-1]["result"]["accepted"] == ["ordinal"]
    inner = [event["event"] for event in events if "event" in event]
    assert str(project.file) in [e["message"] for e in inner if e["type"] == "approval.decided"]
    requests = work_requests(model)
    assert {each["model"] for each in requests} == {"chosen-model"}
    after_work = next(each for each in requests if each["step"].get("text") == "Fixed.")
    assert project.green_output in json.dumps(after_work["body"])
