"""A person repairs a real project on the full screen, with real agents and a scripted model."""

import base64
import io
import json

import pytest
from PIL import Image

from tests.support.matrices import first_or_all
from tests.support.real_agents import REAL_AGENTS, shell
from tests.support.real_project import RealProject
from tests.support.screens import IDLE, windows
from tests.support.terminal import Window

__all__ = ["windows"]
pytestmark = pytest.mark.real

ASKS = "y allow"
STEER, REASON = "Change only one line.", "The tests must stay."
WRONG = "    if number % 100 in (11, 12, 14):"


def reads(name, project):
    if name == "linx":
        return {"tool": "read", "args": {"path": project.path}}
    return REAL_AGENTS[name].reads(project.file, project.line_number)


def edits(name, project, new):
    if name == "linx":
        return {"tool": "edit", "args": {"path": project.path, "old": project.old, "new": new}}
    return REAL_AGENTS[name].edits(project.file, project.old, new)


def told(model):
    """Each request that offered tools, as text."""
    bodies = (request.get("body") or {} for request in model.requests())
    return [json.dumps(body) for body in bodies if body.get("tools")]


@pytest.mark.parametrize(
    ("first", "second"), first_or_all([("linx", "claude"), ("claude", "codex"), ("codex", "linx")])
)
def test_a_bug_is_fixed_with_an_image_a_steer_a_refusal_undo_and_another_agent(
    cli, scripted, windows, tmp_path, first, second
):
    project, gate = RealProject.create(cli.cwd), tmp_path / "gate"
    Image.new("RGB", (40, 20), "red").save(picture := io.BytesIO(), "PNG")
    (shot := tmp_path / "the bug.png").write_bytes(picture.getvalue())
    # Only the steer gets the model out of reading, so it must arrive within the turn.
    look = {"text": "Looking at the code.", "until": str(gate), **reads(first, project)}
    found = {"text": "The teens are wrong."}
    mend = [reads(second, project), edits(second, project, project.new)]
    rules = {
        project.issue: [look],
        STEER: [shell("rm test_inflection.py"), found],
        REASON: [found],
        "Make the change.": [
            *(reads(first, project), edits(first, project, WRONG)),
            {"text": "I added 14."},
        ],
        "Do it properly.": [*mend, shell(project.test_command), {"text": "It is fixed."}],
    }
    model = scripted(*({"match": match, "steps": steps} for match, steps in rules.items()))
    for name in sorted({first, second} - {"linx"}):
        REAL_AGENTS[name].prepare_now(cli, model)
    window = windows(Window.of(cli, "--backend", first, size=(80, 40)))
    window.see("Credential:")

    window.paste(str(shot).replace(" ", "\\ "))
    window.see("▣ the bug.png")
    window.say(project.issue)
    window.see("attached the bug.png", "Looking")
    window.say(STEER)
    window.see(STEER, "at the next step")
    gate.touch()
    window.see("Run this command?", "rm test_inflection.py", ASKS)
    assert base64.b64encode(picture.getvalue()).decode() in told(model)[0]

    window.send("m")
    window.say(REASON)
    window.see("Refused", REASON, f"› {STEER}", "The teens are wrong.", IDLE)
    assert REASON in told(model)[-1]
    assert (cli.cwd / "test_inflection.py").exists()

    # Its start is quoted to the next agent after /undo, and must not match the rule again.
    window.say(f"{'That is so. ' * 7}Make the change.")
    window.see("Make this change?", f"226 - {project.old}", f"226 + {WRONG}", ASKS)
    window.send("y")
    window.see("I added 14.", IDLE)
    assert WRONG in project.file.read_text()
    window.say("/diff")
    window.see(f"· {project.path}  +1 -1")
    window.say("/undo")
    window.see("Took back the changes")
    assert project.old in project.file.read_text()

    window.say(f"/agent {second}")
    window.until(lambda: window.lines[-1].startswith(f" {second.replace('linx', 'Secretary')} "))
    window.see(IDLE, without=["Running /agent"])
    earlier = len(told(model))
    window.say("Do it properly.")
    window.see("Make this change?", f"226 + {project.new}", ASKS)
    window.send("y")
    window.see("Run this command?", ASKS)
    window.send("y")
    window.see(project.green_output, "It is fixed.", "context ", IDLE)

    project.assert_repaired()
    handed_over = told(model)[earlier]
    assert project.issue in handed_over
    assert STEER in handed_over
    assert "I added 14." in handed_over
    assert project.green_output in told(model)[-1]
    assert model.refusals == []
