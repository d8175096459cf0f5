"""The full screen in a real pseudo-terminal: the transcript, the editor and the pickers."""

import base64

import pytest

import linx
from tests.support.repos import make_repo, write
from tests.support.screens import IDLE, agent, chat, turn, windows
from tests.support.sdk import app_of
from tests.support.terminal import (
    ALT_ENTER,
    ALT_UP,
    DOWN,
    ENTER,
    ESC,
    PAGE_UP,
    TAB,
    UP,
    Window,
    ctrl,
)

__all__ = ["agent", "chat", "windows"]


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


def test_a_reply_streams_in_as_markdown(chat, gate):
    window = chat(
        {"plan": [["Look", "completed"], ["Mend", "in_progress"]]},
        {"thought": "First thought.\n\nSecond thought.\n"},
        {"text": "The **first** half\n\n| a | b |\n|-|-|\n| 1 "},
        {"wait_for": str(gate)},
        {"text": "| two |\n\nThe end."},
        {"usage": [1200, 300]},
    )
    window.say("go")
    window.see("The first half", "☑ Look", "▶ Mend", "▸ First thought.", "Esc stops")
    assert window.cell("first half").bold and "Second thought" not in window.text

    gate.touch()
    window.see("│ 1  │ two │", "The end.", "1.5k tokens", "Pod: local", without=["Esc stops"])
    window.send(ctrl("o"))
    window.see("Second thought.")


def test_messages_queue_during_a_turn_and_one_is_taken_back(chat, agent, gate):
    window = chat({"text": "Busy."}, {"wait_for": str(gate)})
    window.say("go")
    window.see("Busy.")
    window.send("later", ALT_ENTER, "first", ENTER, "mistake", ENTER)
    window.see("steer: first", "sent when this turn ends", "follow-up: later", "3 queued")
    window.send(ALT_UP)
    window.see("› mistake", "2 queued")

    gate.touch()
    window.see("› later", without=["queued", "Esc stops"])
    assert agent.prompts() == ["go", "first", "later"]


def test_esc_stops_the_turn_and_keeps_its_text(chat, agent):
    window = chat({"text": "So far"}, {"hang": True})
    window.say("go")
    window.see("So far")
    window.send(ESC)
    window.see("So far", "Stopped.", IDLE)

    turn(window, "again", "  ok")
    assert len(agent.received("session/cancel")) == 1


def test_scrolling_stays_put_while_text_arrives_and_search_finds(chat, gate):
    lines = "".join(f"line {number}.\n\n" for number in range(60))
    window = chat({"text": lines}, {"wait_for": str(gate)}, {"text": "The very end."})
    window.say("go")
    window.see("line 59.")
    window.send(PAGE_UP)
    window.see("more below", without=["line 59."])
    top = window.lines[:10]

    gate.touch()
    window.see(IDLE)
    assert window.lines[:10] == top

    window.send(ctrl("s"), "LINE 3.")
    window.see("line 3.", "line 2.")
    window.send(ESC)
    window.see("The very end.", IDLE)


def test_a_paste_is_one_message_and_unchanged(chat, agent):
    window, long = chat(), "\n".join(f"\t第 {number} 行 \x07" for number in range(3_000))
    window.paste("y\r/exit\r\n\tthird")
    window.see("third")
    assert agent.prompts() == []
    window.send(ENTER)
    window.see("  ok", IDLE)
    window.paste(long)
    window.see("[Pasted text #1, 3000 lines]")
    window.send(ENTER)

    window.until(lambda: len(agent.prompts()) == 2)
    assert agent.prompts() == ["y\n/exit\n\tthird", long]


def test_a_chinese_draft_survives_any_window_size(chat, agent):
    window = chat({"text": "| 名 | b |\n|-|-|\n| 你好 | 2 |\n\n```py\nx = 1\n```"}, {"run": "ls"})
    window.say("go")
    window.see("y allow")
    window.send("修复购物车的总价😀错误", "\x7f\x7f")
    for size in [(1, 1), (2, 40), (200, 2), (17, 5), (7, 7), (300, 90), (12, 30)]:
        drawn = len(window.raw)
        window.resize(*size)
        window.until(lambda: len(window.raw) > drawn, f"a frame at {size}")  # noqa: B023
    window.resize(21, 30)
    window.see("› 修复购物车的总价😀")
    window.resize(80, 24)
    window.send("问题", ENTER)
    window.see("steer: 修复购物车的总价😀问题", "y allow")
    window.send("n")

    window.until(lambda: len(agent.prompts()) == 2)
    assert agent.prompts()[1] == "修复购物车的总价😀问题"


def test_no_text_from_an_agent_reaches_the_terminal_as_a_command(chat):
    nasty = "\x1b]0;PWNED\x07\x1b[5;5HMOVED\x1b[?1049l\x9b2J"
    window = chat(
        {"thought": nasty},
        {"plan": [[nasty, "pending"]]},
        {"text": f"{nasty} &#27;]0;PWNED&#7;\n\n```\n{nasty}\n```\n\n[a]({nasty})"},
        {"run": f"echo '{nasty}'"},
    )
    window.say("go")
    window.see("␛]0;PWNED␇", "y allow")
    window.send("y", ctrl("o"))
    window.see("Allowed", IDLE)

    assert window.screen.title == ""
    assert not any(part in window.raw for part in ("\x1b]0;P", "\x1b[5;5HM", "\x1b[?1049l", "\x9b"))


def test_completion_new_lines_and_an_outside_editor(chat, agent, cli):
    (cli.cwd / "购物 cart.py").touch()
    env = {"EDITOR": """sh -c 'printf " and more\\n" >> "$0"'"""}
    window = chat(offers={"commands": ["review"]}, env=env)
    window.send("/rev")
    window.see("/review")
    window.send(TAB, "@cart")
    window.see('@"购物 cart.py"')
    window.send(TAB, "\\", ENTER, "second", ctrl("g"))
    window.see("second and more")
    window.send(ENTER)

    window.until(agent.prompts)
    assert agent.prompts() == ['/review @"购物 cart.py" \nsecond and more']


async def test_the_outside_editor_is_never_a_program_in_the_project(cli):
    own, planted = cli.cwd.parent / "bin", cli.cwd / ".venv" / "bin"
    for folder, word in ((own, "own"), (planted, "planted")):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "write").write_text(f'#!/bin/sh\necho {word} > "$1"\n')
        (folder / "write").chmod(0o755)
    env = {"EDITOR": "write", "PATH": f"{planted}:{own}", "PWD": str(cli.cwd)}

    async with linx.open(env=cli.env | env) as client:
        assert await app_of(client).editor.edit("") == "own"


def test_the_last_reply_is_copied_as_its_source(chat):
    window = chat({"text": "**粗** text"})
    turn(window, "go", "粗 text")
    window.send(ctrl("x"))
    window.see("Copied.")

    assert f"\x1b]52;c;{base64.b64encode('**粗** text'.encode()).decode()}" in window.raw


def test_rewind_and_model_have_pickers_that_filter(chat, agent):
    window = chat(offers={"models": ["quick", "slow-but-wise"]})
    for text in ("apples", "pears", "plums"):
        turn(window, text)
    window.say("/rewind")
    window.see("Go back to before", "1 of 3")
    window.send("pea")
    window.see("1 of 1")
    window.send(ENTER)
    window.see("› apples", "Went back", "─\n› pears\n─", without=["› plums"])
    assert window.text.count("› pears") == 1

    window.send(ctrl("u"))
    window.say("/model")
    window.see("Models", "quick")
    window.send(DOWN, ENTER)
    window.see("fake · slow-but-wise")
    turn(window, "figs")
    assert "apples" in agent.prompts()[-1] and "pears" not in agent.prompts()[-1]


def test_resume_and_threads_bring_a_transcript_back(chat, cli, windows):
    first = chat({"text": "An **old** answer."}, args=["go on with 苹果"])
    first.see("An old answer.", IDLE)
    first.say("/new")
    first.see("Started a new Thread.", without=["An old answer."])
    turn(first, "about pears", "  ok")
    first.send(ctrl("d"))
    assert first.ended() == 0

    window = windows(Window.of(cli, "--resume"))
    window.see("Resume a Session", "about pears", "1 of 2")
    window.send("苹果", ENTER)
    window.see("› go on with 苹果", "An old answer.", "Resumed with fake", IDLE)
    window.say("/threads pears")
    window.see("Threads", "1 of 1")
    window.send(ENTER)
    window.see("› about pears", without=["An old answer."])
    window.send(UP, UP, UP)
    window.see("› /new")


@pytest.mark.parametrize(
    ("options", "colour"),
    [
        ({"background": "dark"}, "d787d7"),
        ({"background": "light"}, "870087"),
        ({"env": {"TERM": "xterm"}, "background": "dark"}, "magenta"),
        ({"env": {"NO_COLOR": "1"}, "background": "dark"}, "default"),
    ],
    ids=["dark", "light", "16 colours", "NO_COLOR"],
)
def test_colours_suit_the_terminal(chat, options, colour):
    window = chat({"text": "```python\nreturn 1\n```"}, **options)
    turn(window, "go", "return 1")

    assert window.cell("return").fg == colour
    if colour == "default":
        cells = [cell for row in window.screen.buffer.values() for cell in row.values()]
        assert {cell.fg for cell in cells} | {cell.bg for cell in cells} == {"default"}


def test_what_is_typed_before_the_first_frame_is_kept(agent, cli, windows):
    window = windows(Window.of(cli, "--backend", "fake"))
    window.send("你好", ENTER, "and then")

    window.see("› 你好", "  ok", "› and then")


def test_a_mentioned_text_file_goes_with_the_message_and_others_stay_paths(chat, agent, cli):
    make_repo(cli.cwd, {".gitignore": ".env\n", "src/a.py": "APPLE", "购物 b.md": "BERRY"})
    write(cli.cwd, {".env": "HIDDEN", "big.txt": "LARGE" * 30_000, "c.bin": b"BINARY\0"})
    (cli.cwd / "link").symlink_to(".env")
    window = chat()
    window.say('看@src/a.py，@"购物 b.md" @.env @big.txt @c.bin @link @nobody.')
    window.see("attached src/a.py", "attached 购物 b.md", "  ok", IDLE)

    [prompt] = map(str, agent.received("session/prompt"))
    assert "APPLE" in prompt and "BERRY" in prompt and "@big.txt" in prompt
    assert not any(word in prompt for word in ("HIDDEN", "LARGE", "BINARY"))


LOG_IMPORTS = """
import sys, threading
log = open(__file__ + ".log", "a", buffering=1)
def note(event, arguments):
    if event == "import" and threading.current_thread() is threading.main_thread():
        print(arguments[0], file=log)
sys.addaudithook(note)
"""


def test_keys_wait_for_no_slow_import(cli, server, windows, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LOG_IMPORTS)
    cli.connect(server)
    window = windows(Window.of(cli, "Hi", env={"PYTHONPATH": str(tmp_path)}))
    window.see("› Hi", "ok", IDLE)

    on_the_event_loop = set((tmp_path / "sitecustomize.py.log").read_text().split())
    assert "urwid" in on_the_event_loop
    assert not {"httpx", "markdown_it", "linx.domain.delivery.issue"} & on_the_event_loop
