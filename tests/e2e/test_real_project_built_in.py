"""The built-in agent repairs a real project, on each API."""

import json

import pytest

from tests.support.matrices import first_or_all
from tests.support.providers import ONE_FOR_EACH_API, connect, for_each, posts, read, rule
from tests.support.real_project import RealProject

pytestmark = pytest.mark.real


@for_each(first_or_all(ONE_FOR_EACH_API))
def test_it_reads_edits_with_approval_and_runs_the_tests(cli, scripted, target):
    project = RealProject.create(cli.cwd)
    edit = {"path": project.path, "old": project.old, "new": project.new}
    steps = [
        {"thought": "See it fail first.", "shell": project.test_command},
        read(project.path, thought="Now the code."),
        {"thought": "13 is missing.", "text": "I found it.", "tool": "edit", "args": edit},
        {"shell": project.test_command},
        {"thought": "Green.", "text": "Fixed."},
    ]
    model = scripted(rule(project.issue, *steps), provider=target.provider)
    connect(cli, target, model)
    rules = ["--allow", f"edit:{project.path}", "--allow", f"command:{project.test_command}"]
    chosen = f"{target.model}-chosen"

    events = cli.events("--model", f"{target.provider}/{chosen}", "--json", *rules, project.issue)

    project.assert_repaired()
    decided = [event["message"] for event in events if event["type"] == "approval.decided"]
    assert decided == [project.test_command, project.path, project.test_command]
    assert events[-1]["reason"] == "end_turn"
    assert {request["model"] for request in posts(model)} == {chosen}
    told = json.dumps(posts(model)[-1]["body"])
    assert project.red_output in told
    assert project.old in told
    assert project.green_output in told
    assert model.refusals == []
    assert model.losses == []
