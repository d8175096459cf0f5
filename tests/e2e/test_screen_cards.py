"""The full screen in a real pseudo-terminal: approvals, questions and the first run."""

import base64
import json
import re

import pytest

import linx
from tests.support.cli import KEY
from tests.support.real_agents import REAL_AGENTS, shell
from tests.support.repos import write
from tests.support.screens import IDLE, agent, chat, turn, windows
from tests.support.terminal import ENTER, ESC, PAGE_DOWN, Window, ctrl

pytestmark = pytest.mark.slow


__all__ = ["agent", "chat", "windows"]

BUILD = {"run": "touch built", "denied": [{"text": "Not built."}]}
ASKS = "y allow   n refuse"


@pytest.mark.parametrize(
    ("key", "said", "asks_again", "asks_next_session"),
    [
        ("y", "Allowed", True, True),
        ("n", "Refused", True, True),
        ("s", "Allowed for this Session", False, True),
        ("a", "Always allowed", False, False),
    ],
)
def test_each_answer(chat, cli, key, said, asks_again, asks_next_session):
    def asked(text):
        window.say(text)
        window.until(lambda: ASKS in window.text or "by a grant" in window.text, "a decision")
        return ASKS in window.text

    window = chat(BUILD)
    window.say("go")
    window.see("Run this command?", "$ touch built", ASKS)
    assert window.bells == 1
    window.send(key)
    window.see(f"↳ {said}", IDLE)

    assert (cli.cwd / "built").exists() == (key != "n")
    assert asked("go again") == asks_again
    window.send(ctrl("d"))
    window.ended()
    window = chat()
    assert asked("go") == asks_next_session


def test_a_refusal_takes_a_reason_whose_letters_decide_nothing(chat, cli):
    window = chat(BUILD)
    window.say("go")
    window.see("m say why not")
    window.send("m", "yes")
    window.see("› yes", "Enter refuse")
    window.send(ESC)
    window.see(ASKS)
    window.send("m", "say ")
    window.paste("为什么\n")
    window.send(ENTER)

    window.see("Refused (say 为什么)", "Not built.")
    assert not (cli.cwd / "built").exists()


def test_a_grant_can_be_widened(chat, cli):
    window = chat(*({"write": f"src/{name}.py", "content": "x = 1\n"} for name in "ab"))
    (cli.cwd / "src").mkdir()
    window.say("go")
    window.see("Make this change?", "1 + x = 1", "w wider")
    window.send("w")
    window.see("will allow: edit:src/")
    window.send("s")

    window.see("Allowed by a grant", IDLE)
    assert (cli.cwd / "src" / "b.py").exists()


def test_two_requests_are_answered_in_turn_and_a_long_one_is_shown_whole(chat, cli):
    long = "touch one" + "".join(f" \\\n  file{number}" for number in range(20))
    window = chat({"together": [{"run": long}, {"run": long.replace("one", "two")}]})
    window.say("go")
    window.see("1 more waiting", "of 21; Page Up", ASKS, without=["file19"])
    first = "one" if "│ $ touch one" in window.text else "two"
    window.send(PAGE_DOWN)
    window.see("file19")
    window.send("y")
    window.see(ASKS, without=["more waiting"])
    window.send("n")
    window.see("Refused", IDLE)

    assert [name for name in ("one", "two") if (cli.cwd / name).exists()] == [first]


def test_keys_typed_as_a_card_appears_go_to_the_editor(chat, cli, tmp_path):
    window = chat({"text": "Thinking."}, {"wait_for": str(tmp_path / "gate")}, BUILD)
    window.say("go")
    window.see("Thinking.")
    window.send("!")
    (tmp_path / "gate").touch()
    window.until(lambda: window.send("y") or "Run this command?" in window.text, "the card")
    window.send(" says nay")

    window.see("nay", ASKS)
    assert not (cli.cwd / "built").exists()


async def test_a_card_closes_when_the_pod_decides_first(chat, cli):
    window = chat(BUILD)
    window.say("go")
    window.see(ASKS)
    async with linx.open(env=cli.env) as client:
        (request,) = await client.approvals.pending()
        await client.approvals.decide(request.id, True)

    window.see("Allowed", IDLE, without=["Run this command?"])
    assert (cli.cwd / "built").exists()


def test_a_person_overrules_the_secretary_during_its_countdown(chat, cli, scripted):
    judgement = {"canAutoDecide": True, "decision": "accept", "confidence": 0.5}
    done = {"status": "done", "reason": "It only makes a file."}
    cli.connect(scripted(fallback={"text": json.dumps(judgement | done)}))
    window = chat(BUILD, args=["--auto"])
    window.say("go")
    window.see("auto on", "The Secretary allows this in", "It only makes a file.", ASKS)
    window.send("n")

    window.see("Not built.", IDLE)
    assert not (cli.cwd / "built").exists()


def test_a_question_is_answered_field_by_field(chat):
    fields = {"db": {"type": "string", "enum": ["SQLite", "Postgres"]}, "port": {"type": "integer"}}
    window = chat({"question": "Which one?", "schema": {"type": "object", "properties": fields}})
    window.say("go")
    window.see("Which one?", "2. Postgres")
    window.send("2", "5432", ENTER)

    window.see("Answered: Postgres; 5432", '"port": 5432')


def test_the_first_run_offers_an_agent_that_is_here_first(agent, cli, windows):
    window = windows(Window.of(cli, "hello there"))
    window.see("› Work with fake", "Log in to LinX", "provider's key", "chat only")
    window.send(ENTER)

    window.see("will start this way", "› hello there", "  ok", IDLE, without=["Resumed"])
    windows(Window.of(cli)).see("as you chose before", "fake in ", IDLE)
    windows(Window.of(cli, "--backend", "linx")).see("How do you want to start?")


def test_the_first_run_asks_again_when_the_chosen_agent_is_gone(cli, windows):
    write(cli.home, {"way-to-start": "agent:gone\n"})

    windows(Window.of(cli)).see("How do you want to start?", without=["as you chose"])


def test_the_first_run_takes_a_hidden_key_and_a_refused_one_is_mended(cli, scripted, windows):
    refused = {"status": 401, "message": "Incorrect API key"}
    steps = [refused, {"text": "Hello to you."}]
    model = scripted({"match": "hello", "steps": steps})
    window = windows(Window.of(cli))
    for asked, typed in [
        ("How do you want to start?", "provider's"),
        ("Which provider?", "another"),
        ("Its base URL", f"{model.url}/v1"),
        ("Its API key", "sk-the-wrong-one-0123456789"),
        ("The id of the model", "m"),
        ("Secretary · custom/m", "hello"),
        ("Enter your custom API key", KEY),
    ]:
        window.see(asked)
        window.say(typed)

    window.see("Hello to you.", IDLE)
    assert KEY in json.dumps(model.requests()[-1])
    assert "sk-" not in window.raw
    assert "input-history" not in cli.files_holding("sk-")


def test_the_first_run_says_that_the_embedded_model_only_chats(cli, windows):
    window = windows(Window.of(cli))
    window.see("How do you want to start?")
    window.say("embedded")

    window.see("The embedded model is chat only", "Secretary · local", IDLE)


@pytest.mark.real
def test_a_real_agent_asks_and_works(cli, scripted, windows):
    steps = [shell("touch built"), {"text": "It is **built**."}]
    REAL_AGENTS["codex"].prepare_now(cli, scripted({"match": "build it", "steps": steps}))
    window = windows(Window.of(cli, "--backend", "codex"))
    window.see("Credential: the gw key")
    window.say("build it")
    window.see("Run this command?", "touch built", ASKS)
    assert not (cli.cwd / "built").exists()
    window.send("y")
    window.see("It is built.", IDLE)

    assert (cli.cwd / "built").exists()
    turn(window, "thanks")
    window.say("/exit")
    assert window.ended() == 0 and window.restored


@pytest.mark.real
def test_the_first_run_logs_in_to_a_pod_whose_app_then_answers_a_card(agent, cli, solid, windows):
    def start_login():
        window.see("How do you want to start?")
        window.say("your own Solid")
        window.see("The address of your Solid server")
        window.say(solid.url)
        window.see("paste the address it ends at")

    alice = solid.user()
    agent.script({"match": "go", "steps": [BUILD]})
    window = windows(Window.of(cli, env={"BROWSER": "true"}))
    start_login()
    window.send(ESC)
    window.see("The login was cancelled.")
    start_login()
    window.send(ctrl("x"))
    copied = window.until(lambda: re.search(r"\x1b\]52;c;(.*?)\x07", window.raw))
    alice.consent(base64.b64decode(copied[1]).decode())
    window.see("That login has no models", "› Work with fake")
    window.send(ENTER)
    window.see("Credential:")
    window.say("go")
    window.see(ASKS)
    alice.decide(window.until(alice.pending)[0], "approved")

    window.see("Allowed in your Pod", "Pod: synced", IDLE, without=[ASKS])
    assert (cli.cwd / "built").exists()
