"""Which of the loop's first words are commands, and the options that came with the gate."""

import pytest

from linx.frontends.cli.grammar.loop import parse
from linx.frontends.cli.loop.arguments import options_of


@pytest.mark.parametrize(
    ("line", "handler"),
    [
        ("dashboard", "watch"),
        ("tui .", "watch"),
        ("pause --repo elsewhere", "stop"),
        ("st -j", "status"),
        ("once claude -y", "run_once"),
        ("rh", "resume_host"),
        ("pause the animation", "analyze"),
        ("dashboard needs colours", "analyze"),
        ("once logged in show the cart", "analyze"),
        ("a dark theme", "analyze"),
        ("web --engine codex -y", "analyze"),
        ("web shop with a cart", "analyze"),
        ("web", "web"),
        ("--lang en web --port 3210 --host ::1", "web"),
    ],
)
def test_a_word_of_helloloop_0_11_is_a_command_only_if_the_rest_fits(line, handler):
    assert parse(line.split(), "helloloop").run.endswith(f":{handler}")


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        (["-j", "4"], "--jobs 4"),
        (["st", "-w"], "`watch`"),
        (["web", "--bind", "::1"], "use `web --host`"),
        (["web", "--prot", "1"], "unknown option --prot"),
        (["once", "-t", "a"], "use --task-id"),
        (["--gate", " "], "needs a command"),
        (["report", "--markdown", "--json"], "not both"),
        (["report", "--markdown", "--html", "x"], "not both"),
    ],
)
def test_a_refusal_points_to_what_was_meant(argv, said, capsys):
    with pytest.raises(SystemExit):
        parse(argv, "helloloop")

    assert said in capsys.readouterr().err


@pytest.mark.parametrize(("model", "pointed"), [("3", True), ("o3", False)])
def test_m_is_still_the_model_and_a_number_gets_a_pointer(model, pointed, capsys):
    assert parse(["run-loop", "-m", model], "linx").model == model
    assert ("--max-tasks 3" in capsys.readouterr().err) is pointed


@pytest.mark.parametrize("command", ["analyze", "run-once", "run-loop", "next"])
def test_each_gate_reaches_the_runs_options(command):
    args = parse([command, "--gate", "pytest", "--gate", "ruff check"], "linx")

    assert options_of(args).gate == ("pytest", "ruff check")


@pytest.mark.parametrize("command", ["linx", "helloloop"])
def test_completion_offers_the_commands(cli, command):
    script = cli("completion", "bash", "--program", command).stdout
    words = [
        "steer",
        "retry",
        "skip",
        "dashboard",
        "tui",
        "pause",
        "resume-host",
        "st",
        "once",
        "web",
    ]

    assert [word for word in words if f"'{word}'" not in script and f" {word} " not in script] == []


@pytest.mark.parametrize(
    ("words", "handler"),
    [
        ("pull --take", "cluster:pull"),
        ("handoff home -y", "cluster:handoff"),
        ("pull the prices from the API", "run:analyze"),
        ("handoff notes need a page", "run:analyze"),
    ],
)
def test_pull_and_handoff_are_commands_only_where_the_other_words_fit(words, handler):
    assert parse(words.split(), "linx").run.endswith(handler)
