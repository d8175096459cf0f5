"""The loop's command with a person at the keyboard."""

import contextlib

import pytest

from tests.support.loop import do, work
from tests.support.loop_command import Shop
from tests.support.terminal import Window, ctrl

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(cli):
    return Shop(cli)


def window(shop, *args):
    command = ("loop", "fake", "--no-sandbox", *args)
    return contextlib.closing(Window.of(shop.cli, *command, size=(120, 60)))


def test_the_sheet_leads_to_the_dashboard_and_the_result_stays_on_screen(shop, tmp_path):
    shop.play(work("a", [{"wait_for": str(tmp_path / "go")}, *do("a")]))
    with window(shop) as screen:
        screen.see("First task: [a] Write a", "Start? [y/N]")
        screen.say("y")
        screen.until(lambda: "\x1b[?1049h" in screen.raw, "the dashboard")
        (tmp_path / "go").touch()

        assert screen.ended() == 0
        assert screen.restored and "Proven in this run: a, b" in screen.printed_last


def test_in_lines_a_person_answers_an_approval_and_retries_at_once(shop, tmp_path):
    outside = {"write": str(tmp_path / "outside"), "content": "x"}
    shop.play(work("a", [{"error": "429 Too Many Requests"}], [outside, *do("a")]))
    shop.policy(recovery={"softRetryDelaysSeconds": [3600]})
    with window(shop, "-y", "--plain") as screen:
        screen.see("Retry 1 of 1", "Press Enter to retry now.")
        screen.say("")
        screen.see("Approval needed", "outside", "Allow it? [y/N]")
        screen.say("y")

        assert screen.ended() == 0
        assert (tmp_path / "outside").exists() and "\x1b[?1049h" not in screen.raw


def test_ctrl_c_at_the_question_runs_nothing(shop):
    with window(shop) as screen:
        screen.see("Start? [y/N]")
        screen.send(ctrl("c"))

        assert screen.ended() == 130
    assert shop.calls() == ["analysis"]
