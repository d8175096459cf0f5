import os
import pty
import subprocess
import sys

import pytest

ASK = """
import asyncio, sys
from linx.frontends.cli.console import Console

async def main():
    console = Console(in_session=sys.argv[1] == "session")
    while answer := await console.ask_verdict("Allow?"):
        print(answer[0].name, answer[1], flush=True)

asyncio.run(main())
"""
YES = ["y", " YES ", "ｙ"]
LOOSE_YES = ["ok", "确认", "是", "继续", "好的"]


def piped(where, lines):
    command = [sys.executable, "-c", ASK, where]
    typed = "".join(f"{line}\n" for line in lines).encode()
    return subprocess.run(command, input=typed, capture_output=True).stdout.decode().split()


def on_a_terminal(where, lines):
    keyboard, terminal = pty.openpty()
    command, pipe = [sys.executable, "-c", ASK, where], subprocess.PIPE
    with subprocess.Popen(command, stdin=terminal, stdout=pipe, stderr=pipe) as child:
        for keys in [*(f"{line}\n" for line in lines), "\x04"]:
            # What is typed before the question is thrown away.
            shown = b""
            while not shown.endswith(b"Allow?") and (more := child.stderr.read(1)):
                shown += more
            os.write(keyboard, keys.encode())
        verdicts = child.stdout.read().decode().split()
    os.close(keyboard)
    os.close(terminal)
    return verdicts


@pytest.mark.parametrize("where", ["session", "run"])
def test_a_session_and_a_run_take_the_same_answers_on_a_terminal(where):
    verdicts = on_a_terminal(where, [*YES, *LOOSE_YES, "s", "a", "n", "no"])

    assert verdicts[:8] == ["ACCEPT"] * 8
    assert verdicts[8:] == ["ACCEPT_FOR_SESSION", "ACCEPT_ALWAYS", "DECLINE", "DECLINE"]


def test_another_line_refuses_in_a_run_and_is_asked_again_in_a_session():
    assert on_a_terminal("run", ["", "maybe", "y"]) == ["DECLINE", "DECLINE", "ACCEPT"]
    assert on_a_terminal("session", ["", "maybe", "y"]) == ["ACCEPT"]


@pytest.mark.parametrize("where", ["session", "run"])
def test_a_script_allows_once_or_refuses(where):
    assert piped(where, [*YES, "s", "a", "n", ""]) == ["ACCEPT"] * 3 + ["DECLINE"] * 4


@pytest.mark.parametrize("ask", [piped, on_a_terminal])
def test_what_follows_a_no_is_its_reason(ask):
    said = ask("run", ["n later", "No, never", "n，不行", "nothing"])

    assert said == ["DECLINE", "later", "DECLINE", "never", "DECLINE", "不行", "DECLINE"]


def test_a_loose_yes_from_a_script_allows_only_where_it_cannot_be_a_message():
    assert piped("run", LOOSE_YES) == ["ACCEPT"] * 5
    assert piped("session", LOOSE_YES) == ["DECLINE"] * 5
