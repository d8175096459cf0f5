"""`linx chat` and `--plain` in a real pseudo-terminal."""

import json
import signal

import pytest

from tests.support.cli import KEY
from tests.support.screens import agent, windows
from tests.support.terminal import ENTER, Window, ctrl

__all__ = ["agent", "windows"]

BLOCK = "first\n\t第二行\n\n/new\n" + "x" * 5000
BUILD = {"run": "touch built", "denied": [{"text": "Not built."}]}
ASKS = "Allow touch built?"


def idle(window):
    window.until(lambda: window.text.rstrip().endswith("\n>"), "the prompt")


@pytest.fixture
def gate(cli):
    return cli.cwd / "gate"


@pytest.fixture
def plain(cli, agent, windows):
    """Open a Session whose agent plays `steps` at the message "go", and send that."""

    def start(*steps, args=(), **options):
        agent.script({"match": "go", "steps": steps}, **options)
        window = windows(Window.of(cli, "--backend", "fake", "--plain", *args, size=(100, 90)))
        idle(window)
        window.say("go")
        return window

    return start


def test_a_paste_is_one_message_at_the_prompt_and_during_a_turn(plain, agent, gate):
    window = plain({"text": "Working"}, {"wait_for": str(gate)})
    window.see("Working")
    window.paste(BLOCK)
    window.send(ENTER)
    window.see("Queued")
    gate.touch()
    window.see("Now sending: first", "\nok")
    idle(window)
    window.paste(BLOCK)
    window.send(ENTER)
    window.until(lambda: len(agent.prompts()) == 3)

    assert agent.prompts() == ["go", BLOCK, BLOCK]


def test_a_reply_goes_on_above_a_draft_and_a_request_does_not_take_it(plain, agent, gate, cli):
    window = plain({"text": "Working"}, {"wait_for": str(gate)}, {"text": "More.\n"}, BUILD)
    window.see("Working")
    window.send("y 你好")
    window.see("> y 你好")
    gate.touch()
    window.see("\nMore.\n", ASKS)
    window.say("rest of my sentence")
    window.see(f"or a /command.\n{ASKS}")
    window.say("n")
    window.see("Not built.\n> y 你好")
    window.send(ENTER)
    window.see("\nok")

    assert agent.prompts() == ["go", "y 你好"]
    assert not (cli.cwd / "built").exists()


@pytest.mark.parametrize(
    ("keys", "said", "built"),
    [
        ("Y\r", "Allowed by you", True),
        ("s\r", "Allowed for this Session by you", True),
        ("a\r", "Always allowed by you", True),
        ("no\r", "Refused by you", False),
        ("n not yet\r", "Refused by you: touch built (not yet)", False),
        (ctrl("d"), "Refused by you", False),
        (ctrl("c"), "Stopped.", False),
    ],
)
def test_each_answer(plain, cli, keys, said, built):
    window = plain(BUILD)
    window.see(ASKS)
    window.send(keys)
    window.see(said)
    idle(window)

    assert (cli.cwd / "built").exists() == built


def test_commands_work_while_a_request_is_open(plain, cli):
    window = plain(BUILD)
    window.see(ASKS)
    window.say("/auto status")
    window.see(f"Auto is off.\n{ASKS}")
    window.say("/rewind")
    window.see("Went back to before 'go'")
    window.until(lambda: window.text.rstrip().endswith("\n> go"), "the message, to edit")

    assert not (cli.cwd / "built").exists()


def test_models_and_threads_are_picked_by_number_or_name(plain, agent):
    def pick(command, title, keys):
        lists = window.text.count(title)
        idle(window)
        window.say(command)
        window.until(lambda: window.text.count(title) > lists, title)
        window.until(lambda: window.text.rstrip().endswith("nothing to leave:"), "the question")
        window.send(keys)

    window = plain({"text": "Gone."}, models=["quick", "wise"])
    window.see("Gone.")
    pick("/model", "Models:", "2\r")
    window.see("Model: wise")
    pick("/model", "Models:", ctrl("c"))
    pick("/model", "Models:", "Quick\r")
    window.see("Model: quick")
    pick("/threads", "Threads:", "/new\r")
    window.see("Started a new Thread.")
    pick("/threads", "Threads:", "go\r")

    window.see("Now in ")
    assert agent.prompts() == ["go"]


def test_a_missing_agent_ends_it_with_the_command_that_installs_it(cli, windows):
    window = windows(Window.of(cli, "--backend", "codex", "--plain", size=(200, 30)))

    assert window.ended() == 1
    assert "npm install" in window.text
    assert "npm install" in cli("--backend", "codex", code=1).stderr


def test_an_answer_within_the_countdown_overrules_the_secretary(plain, cli, scripted):
    verdict = {"canAutoDecide": True, "decision": "accept", "confidence": 0, "reason": "Harmless."}
    cli.connect(scripted(fallback={"text": json.dumps(verdict)}))
    window = plain(BUILD, args=["--auto"])
    window.see("The Secretary will accept in 60 s", "Type y or n")
    window.say("n")
    window.see("Refused by you", "Not built.")

    assert not (cli.cwd / "built").exists()


def test_ctrl_c_stops_the_reply_then_clears_the_draft_then_ends(cli, scripted, windows):
    slow = {"match": "slow", "side_requests": True, "steps": [{"text": "one two", "stall": 600}]}
    cli.connect(scripted(slow))
    window = windows(Window.of(cli, "chat"))
    idle(window)
    window.say("/hotkeys")
    window.see("Complete a /command", without=["Alt+Enter"])
    window.say("slow")
    window.see("\none")
    window.send(ctrl("c"))
    window.see("Stopped. What had arrived is kept.")
    idle(window)
    window.send("draft")
    window.see("> draft")
    window.send(ctrl("c"))
    idle(window)
    window.send(ctrl("c"))

    assert window.ended() == 130
    assert "Resume with: linx chat --thread" in window.text
    assert window.restored


def test_ctrl_d_during_a_turn_ends_after_the_messages_that_wait(plain, agent, gate):
    window = plain({"text": "Working"}, {"wait_for": str(gate)})
    window.see("Working")
    window.say("then this")
    window.see("Queued")
    window.send("x")
    window.see("> x")
    window.send("\x7f", ctrl("d"))
    window.see("Ending after")
    gate.touch()

    assert window.ended() == 0
    assert agent.prompts() == ["go", "then this"]
    assert window.restored


@pytest.mark.parametrize(
    ("steps", "shown"), [([{"text": "Working"}, {"hang": True}], "Working"), ([BUILD], ASKS)]
)
def test_a_signal_leaves_the_terminal_as_it_was(plain, steps, shown):
    window = plain(*steps)
    window.see(shown)
    window.child.kill(signal.SIGTERM)

    assert window.ended() == 143
    assert window.restored


def test_a_new_thread_tells_of_messages_that_were_queued_in_the_old(plain):
    window = plain({"text": "Working"}, {"hang": True})
    window.see("Working")
    window.say("for the old Thread")
    window.see("Queued")
    window.say("/new")
    window.see("Queued messages (1) follow your next one. /queue clear drops them.")


def test_a_refused_key_is_replaced_unseen_and_the_message_sent_again(plain, cli, agent):
    url = "http://127.0.0.1:9/v1"
    cli("ai", "connect", "gw", "--base-url", url, "--api-key", "sk-stale-000", "--backend", "fake")
    window = plain({"text": "Welcome."}, require_env={"OPENAI_API_KEY": KEY})
    window.see("Enter your gw API key")
    window.send(ctrl("c"))
    idle(window)
    window.say("go")
    window.until(lambda: window.text.count("Enter your") == 2)
    window.say("a bad paste")
    window.until(lambda: window.text.count("Enter your") == 3)
    window.say(KEY)
    window.see("Stored the gw key", "Welcome.")

    assert KEY not in window.raw
