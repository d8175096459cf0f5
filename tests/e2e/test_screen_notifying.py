"""The bell and the window's title."""

import pytest

from tests.support.screens import IDLE, agent, chat, turn, windows
from tests.support.terminal import Window, ctrl

pytestmark = pytest.mark.slow


__all__ = ["agent", "chat", "windows"]

BUILD = {"run": "touch built"}
AT_ONCE = {"LINX_NOTIFY_AFTER": "0", "PWD": "/shop\x1b\x07"}
WAITS, ENDED = "? Waiting for you · linx · shop␛␇", "✓ Turn ended · linx · shop␛␇"


@pytest.mark.parametrize(
    ("args", "asks", "yes"), [([], "y allow", "y"), (["--plain"], "a = always", "y\r")]
)
def test_a_request_and_the_end_of_a_long_turn_call_the_person(cli, agent, windows, args, asks, yes):
    agent.script({"match": "go", "steps": [BUILD]})
    window = windows(Window.of(cli, "--backend", "fake", *args, "go", env=AT_ONCE))
    window.see(asks)
    window.until(lambda: window.bells)
    assert window.titles == [WAITS]
    window.send(yes)
    window.until(lambda: window.bells == 2)
    assert window.titles == [WAITS, None, ENDED]
    window.child.kill(15)
    window.ended()

    assert window.titles == [WAITS, None, ENDED, None]


def test_it_can_be_switched_off(chat):
    window = chat(BUILD, env=AT_ONCE | {"LINX_NOTIFY": "off"})
    window.say("go")
    window.see("y allow")
    window.send("y")
    window.see("Allowed", IDLE)
    window.send(ctrl("d"))
    window.ended()

    assert (window.bells, window.titles) == (0, [])


def test_a_short_turn_calls_nobody(chat):
    window = chat(env={"LINX_NOTIFY_AFTER": "600"})
    turn(window, "hello", "  ok")

    assert (window.bells, window.titles) == (0, [])
