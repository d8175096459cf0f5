"""However the full screen ends, the terminal is restored and the Session can be resumed."""

import contextlib
import re
import signal
import sqlite3
import subprocess

import pytest

import linx
from tests.support.processes import alive
from tests.support.screens import IDLE, agent, chat, turn, windows
from tests.support.sdk import app_of
from tests.support.terminal import ENTER, Window, ctrl
from tests.support.waiting import until

pytestmark = pytest.mark.slow


__all__ = ["agent", "chat", "windows"]


async def saved(cli, window):
    """The texts of the Session that the printed command resumes."""
    (id,) = re.findall(r"Resume with: linx --resume (\S+)", window.printed_last)
    async with linx.open(env=cli.env) as client:
        return [message.text for message in await client.sessions.messages(id)]


async def test_exit(chat, cli):
    window = chat()
    turn(window, "hello", "  ok")
    assert not window.restored
    window.say("/exit")

    assert window.ended() == 0 and window.restored
    assert await saved(cli, window) == ["hello", "ok"]


@pytest.mark.parametrize(
    ("end", "code"),
    [
        (lambda window: window.send("draft", ctrl("c"), ctrl("c")), 130),
        (lambda window: window.send(ctrl("d")), 0),
        (lambda window: window.child.kill(signal.SIGTERM), 143),
    ],
    ids=["Ctrl+C twice", "Ctrl+D", "SIGTERM"],
)
async def test_ending_in_the_middle_of_a_turn(chat, cli, agent, end, code):
    window = chat({"text": "So far"}, {"hang": True})
    window.send("go", ENTER, "a steer", ENTER)
    window.see("So far", "1 queued")
    end(window)

    assert window.ended() == code and window.restored
    assert await saved(cli, window) == ["go", "So far"]
    assert "Not sent: a steer" in window.printed_last
    assert not alive(agent.starts()[0]["pid"])


DAMAGE = """
import markdown_it
def parse(*_):
    raise RuntimeError("a damaged library")
markdown_it.MarkdownIt.parse = parse
"""


async def test_a_crash_while_drawing(chat, cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(DAMAGE)
    window = chat({"text": "So far"}, {"hang": True}, env={"PYTHONPATH": str(tmp_path)})
    window.send("go", ENTER, "half a thought")

    assert window.ended() == 1 and window.restored
    assert await saved(cli, window) == ["go", "So far"]
    assert "Unexpected RuntimeError: a damaged library" in window.printed_last
    assert "Traceback" not in window.raw


async def test_a_closed_terminal_saves_the_session_and_the_draft(chat, cli, agent):
    window = chat({"text": "So far"}, {"hang": True})
    window.send("go", ENTER, "half a thought")
    window.see("So far", "half a thought")
    window.child.ptyproc.fileobj.close()

    await until(lambda: not window.child.isalive())
    async with linx.open(env=cli.env) as client:
        assert app_of(client).editor.history()[-1] == "half a thought"
        assert (await client.sessions.latest()).status == "completed"
    assert not alive(agent.starts()[0]["pid"])


def test_an_error_at_the_start_is_left_on_the_terminal(cli, windows):
    window = windows(Window.of(cli, "--backend", "nosuch", "fix it"))

    assert window.ended() == 2 and window.restored
    assert "There is no backend 'nosuch'" in window.printed_last
    assert "Not sent: fix it" in window.printed_last


def test_ctrl_z_and_fg(agent, cli, windows):
    env = cli.env | {"PS1": "shell> "}
    window = windows(Window(["bash", "--norc", "--noediting", "-i"], env=env, cwd=cli.cwd))
    window.see("shell>")
    window.say("linx --backend fake")
    window.see("Credential:")
    window.send("a draft")
    window.see("› a draft")
    window.send(ctrl("z"))
    window.until(lambda: "shell>" in window.printed_last.partition("Stopped")[2], "the shell")
    assert window.restored

    window.screen.reset()
    window.say("fg")
    window.see("› a draft")
    window.send(" goes on", ENTER)
    window.see("  ok", IDLE)
    window.send(ctrl("c"))
    window.see("again to exit")
    window.say("/exit")
    window.until(lambda: "shell>" in window.printed_last.partition("Resume")[2], "the shell")
    assert window.restored and agent.prompts() == ["a draft goes on"]
    window.say("exit")
    assert window.ended() == 0


@contextlib.contextmanager
def store_locked(cli):
    with contextlib.closing(sqlite3.connect(cli.home / "pod.sqlite", timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def test_the_screen_stays_live_and_ends_while_another_program_locks_the_store(chat, cli):
    window = chat()
    turn(window, "hello", "  ok")
    with store_locked(cli):
        window.say("while it is locked")
        window.see("Waiting for another program")
        window.send("still typing")
        window.see("still typing")
        window.send(ctrl("c"), ctrl("c"))

        # The terminal's own limit is far below the minute that linx would wait for the lock.
        assert window.ended() == 1
    assert window.restored
    assert "Not sent: while it is locked" in window.printed_last
    assert "Another program is holding it" in window.printed_last


def test_ctrl_c_ends_a_script_while_another_program_locks_the_store(cli, agent):
    cli.configure(agent.toml())
    cli("--backend", "fake", "-p", "hello")
    with (
        store_locked(cli),
        cli.start("--backend", "fake", "-p", "again", stdin=subprocess.DEVNULL) as waiting,
    ):
        assert "Waiting for another program" in waiting.stderr.readline()
        waiting.send_signal(signal.SIGINT)

        assert waiting.wait(timeout=30) == 130
