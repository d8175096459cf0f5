"""The full screen's controls and meters, and what it shows of commands, with each kind of agent."""

import pytest
from PIL import Image

from tests.support.loop import LoopProject, do, task, work
from tests.support.real_agents import REAL_AGENTS
from tests.support.screens import IDLE, agent, chat, turn, windows
from tests.support.terminal import DOWN, ENTER, ESC, Window, ctrl

pytestmark = pytest.mark.slow


__all__ = ["agent", "chat", "windows"]

SHIFT_TAB = "\x1b[Z"
PLAN = "# The repair\n\n1. Add **13** to the `teens`\n2. Run the tests"


def test_the_status_line_keeps_what_matters_in_forty_columns(chat, cli):
    cost = {"amount": 0.31, "currency": "USD"}
    usage = {"sessionUpdate": "usage_update", "used": 150_000, "size": 200_000, "cost": cost}
    write = {"write": "a.txt", "content": "x"}
    window = chat({"update": usage}, write, offers={"models": ["wise"]}, size=(80, 24))
    window.see("ask mode")
    window.send(SHIFT_TAB)
    window.see("edits without asking", "edits mode")
    turn(window, "go", "context 75%", "$0.31")
    assert (cli.cwd / "a.txt").exists()

    window.resize(40, 24)
    window.see(" fake · edits           ctx 75% · $0.31")
    window.send(SHIFT_TAB, SHIFT_TAB, SHIFT_TAB, SHIFT_TAB)
    window.see("only reads", "· plan")
    window.say("/mode")
    window.see("1 of 3")
    window.send(ENTER)
    window.see("Mode: ask", without=["· plan"])
    window.say("/model nope")
    window.see("No model nope")


def test_the_built_in_agents_commands_show_as_they_run(cli, scripted, windows):
    Image.new("RGB", (8, 8)).save(cli.cwd / "logo.png")
    steps = [
        {"tool": "read", "args": {"path": "logo.png"}},
        {"tool": "bash", "args": {"command": "sleep 600", "background": True}},
        {"shell": "echo $((6 * 7)) so far; sleep 600"},
    ]
    cli.connect(scripted({"match": "work", "steps": steps}))
    window = windows(Window.of(cli, "--allow", "*", "work", size=(80, 30)))
    window.see("▣ logo.png", "$ sleep 600 (in the background)", "│ 42 so far", "Esc stops")
    window.send(ESC)
    window.see("Stopped.", "│ 42 so far", IDLE)

    window.say("!seq 101 112; sleep 600")
    window.see("! seq 101 112", "│ 101", "│ 112", "Running…")
    window.send(ESC)
    window.see("│ 101", "[Stopped.]", IDLE)
    for typed, said in [("/clear", "/new"), ("/status", "/session")]:
        window.say(typed)
        window.see(said)
    window.say("/effort")
    window.see("default", "high")
    window.say("high")
    window.see("high effort")


def test_a_sandbox_that_cannot_start_ends_the_screen_before_the_agent_runs(cli, agent, windows):
    bare = {"PATH": str(cli.cwd)}
    window = windows(Window.of(cli, "--backend", "fake", "--sandbox", "go", env=bare))

    assert window.ended() == 2
    assert "sandbox" in window.printed_last
    assert window.restored
    assert agent.prompts() == []


def test_a_shell_command_prints_line_by_line_too(cli, agent, windows):
    window = windows(Window.of(cli, "--backend", "fake", "--plain"))
    window.see("\n>")
    window.say("!seq 101 102; until [ -e gate ]; do sleep 0.02; done; echo 103; exit 3")
    window.see("\n101\n102")
    (cli.cwd / "gate").touch()

    window.see("\n101\n102\n103\n", "[Exit code 3]")
    assert agent.prompts() == []


def test_a_usage_limit_offers_another_agent_which_gets_the_message(chat, cli, scripted):
    cli.connect(scripted({"match": "go", "steps": [{"text": "I take over."}]}))
    window = chat({"error": "429 usage limit reached"}, size=(40, 24))
    window.say("go")
    window.see("1 of 2")
    assert window.bells == 1
    window.send(DOWN, ENTER)

    window.see("I take over.", "\n Secretary", IDLE)


def test_a_detached_runs_worker_is_told_why_it_was_refused(cli, windows):
    project = LoopProject(cli)
    outside = {"write": str(cli.cwd.parent / "outside"), "content": "x", "denied": do("a")}
    project.script(task("a"), rules=[work("a", [outside], [{"text": "Understood."}])])
    cli("loop", *project.arguments, "-y", "--detach")
    try:
        window = windows(Window.of(cli, "loop", "watch", "--lang", "zh", size=(40, 24)))
        window.see("m 拒绝并说明")
        window.send("m")
        window.say("别写到外面")
        assert window.ended() == 0
    finally:
        cli("loop", "stop", code=None)

    assert not (cli.cwd.parent / "outside").exists()
    assert any("别写到外面" in prompt for prompt in project.agent.prompts())


@pytest.mark.real
def test_claudes_plan_is_markdown_and_its_commands_answer(cli, scripted, windows):
    Image.new("RGB", (8, 8)).save(cli.cwd / "logo.png")
    steps = [
        {"tool": "Read", "args": {"file_path": str(cli.cwd / "logo.png")}},
        {"tool": "ExitPlanMode", "args": {"plan": PLAN}},
        {"text": "Under way."},
    ]
    model = scripted({"match": "plan it", "steps": steps})
    REAL_AGENTS["claude"].prepare_now(cli, model)
    window = windows(
        Window.of(cli, "--backend", "claude", "--mode", "plan", "plan it", size=(100, 60))
    )
    window.see("Go ahead with this plan?", "│ 1. Add 13 to the teens", "y allow", "plan mode")
    assert window.cell("13 to").bold
    window.send("y")
    window.see("  1. Add 13 to the teens", "Under way.", "ask mode", IDLE)

    window.send(ctrl("o"))
    window.see("Read logo.png\n  │ [An image, image/png]")
    window.say("/cost")
    window.see("Total cost:", IDLE)
    window.say("/compact")
    window.see("The context was compacted.", IDLE)
