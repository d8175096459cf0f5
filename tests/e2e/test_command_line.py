import json
import re
import signal
import subprocess
import sys

import pytest

from linx.adapters.hosts.plugins import LAYOUTS
from linx.ports.hosts import HOSTS
from linx.protocols.backends import BUILT_IN_BACKENDS
from tests.support.fake_agent import FakeAgent
from tests.support.fake_sessions import configured_agent
from tests.support.waiting import wait_until

BUILD = {
    "match": "build",
    "steps": [{"run": "touch built", "denied": [{"text": "Refused."}]}, {"text": "Built."}],
}
HANGS = {"match": "wait", "steps": [{"text": "half\n"}, {"hang": True}]}


@pytest.fixture
def agent(cli, tmp_path):
    agent = FakeAgent(tmp_path / "agent", BUILD, HANGS)
    cli.configure(agent.toml())
    return agent


@pytest.mark.parametrize(
    ("args", "hint"),
    [
        (["modles"], "linx models"),
        (["modles", "--json"], "linx models"),
        (["symphony"], "/symphony"),
        (["symphony", "status"], "/symphony"),
        (["hello"], "linx --print hello"),
        (["--json", "models"], "linx models ..."),
        (["-m", "m", "chat", "hi"], "linx chat ..."),
        (["-p", "/rewind 2"], "--plain"),
        (["--nope"], "linx --help"),
        (["chat", "-c", "--thread", "x"], "linx chat --help"),
        (["-p", "go", "--approval-timeout", "-1"], "--approval-timeout"),
        (["-p", "go", "--", "--flag"], "--backend"),
        (["-p", "go", "--backend", "nope"], "codex"),
        (["-p", "go", "--allow", "npm test"], "KIND:GLOB"),
        (["-p", "go", "--cwd", "nowhere"], "nowhere"),
        (["-p", "go", "--continue"], "nothing to continue"),
        (["-p", "go", "--resume"], "--continue"),
        (["-p"], "nothing to send"),
    ],
)
def test_wrong_usage_is_exit_2_with_a_short_hint(cli, args, hint):
    done = cli(*args, code=2)
    assert (done.stdout, hint in done.stderr) == ("", True), done.stderr
    assert len(done.stderr.splitlines()) <= 2


def test_where_the_message_is_kept_is_told_apart_from_the_agents_last_words(cli, agent):
    agent.script(fallback=[{"stderr": "boom"}, {"crash": 7}])
    said = cli("--backend", "fake", "-p", "go", code=1).stderr
    assert re.search(r"boom *\nYour message is kept", said), said


def test_a_model_that_the_agent_cannot_take_is_not_reported_as_in_use(cli, agent):
    started, note, *_ = cli.events("--backend", "fake", "--json", "-m", "big", "go")
    assert started["model"] is None
    assert "uses its own, not big" in note["message"]


def test_the_grammar_names_the_backends_and_hosts_that_there_are(cli):
    assert ", ".join(BUILT_IN_BACKENDS) in " ".join(cli("--help").stdout.split())
    homes = re.findall(r"--(\w+)-home", cli("loop", "install", "--help").stdout)
    assert set(homes) == set(HOSTS) == set(LAYOUTS)


def imported_by(cli, *args):
    lines = cli(*args, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_loads_no_costly_library(cli):
    costly = {"asyncio", "attrs", "cattrs", "httpx", "structlog", "rdflib", "urwid"}
    assert "argparse" in (loaded := imported_by(cli, "--help"))
    assert not costly & loaded


def test_a_chat_loads_nothing_of_the_screen_or_the_solid_pod(cli, scripted):
    cli.connect(scripted())
    loaded = imported_by(cli, "chat", "hello")
    assert "httpx" in loaded
    assert not {"urwid", "rdflib", "structlog", "prompt_toolkit", "tree_sitter"} & loaded
    assert not {"linx.domain.delivery", "psutil", "cattrs"} & loaded
    assert "linx.adapters.sqlite.backups" not in loaded


def test_a_backends_turn_loads_nothing_of_tasks_or_http(cli):
    configured_agent(cli)
    loaded = imported_by(cli, "--backend", "fake", "--print", "go")
    assert "linx.adapters.acp.agent" in loaded
    assert not {"linx.domain.delivery", "httpx", "importlib.metadata"} & loaded
    assert not {"cattrs", "linx.domain.rules"} & loaded


def test_the_quick_exit_waits_for_threads_and_exit_handlers_and_keeps_the_code(cli):
    program = """
import atexit, sys, threading
import linx.frontends.cli.main as cli

def after_the_command():
    threading.main_thread().join()
    print("thread")

code = cli.main()
atexit.register(print, "handler")
threading.Thread(target=after_the_command).start()
sys.exit(code)
"""
    argv = [sys.executable, "-c", program, "--backend", "nobody", "--print", "go"]
    done = subprocess.run(argv, input=b"", capture_output=True, env=cli.env, cwd=cli.cwd)

    assert done.stdout.split() == [b"thread", b"handler"]
    assert done.returncode == 2


def test_python_m_linx_is_the_same_command(cli):
    done = subprocess.run(
        [sys.executable, "-m", "linx", "--version"], capture_output=True, text=True
    )
    assert done.stdout == cli("--version").stdout != ""


def test_print_names_the_rule_that_would_have_allowed_a_request(cli, agent):
    refused = cli("--backend", "fake", "--print", "build", code=2)
    assert (refused.stdout, (cli.cwd / "built").exists()) == ("Refused.\n", False)
    assert "--allow 'command:touch built'" in refused.stderr

    assert (
        cli("--backend", "fake", "-p", "build", "--deny", "command:touch*").stdout == "Refused.\n"
    )
    assert (
        cli("--backend", "fake", "-p", "build", "--allow", "command:touch built").stdout
        == "Built.\n"
    )
    assert (cli.cwd / "built").exists()


def test_the_json_events_have_these_keys(cli, agent):
    agent.script(fallback=[{"thought": "hm"}, {"plan": [["a", "pending"]]}, *BUILD["steps"]])
    events = cli.events("--backend", "fake", "--json", "go", code=2)

    tool = "id name title kind status arguments output diffs images"
    assert {event["type"]: " ".join(list(event)[1:]) for event in events} == {
        "session.started": "sessionId threadId backend model cwd credential resumed",
        "turn.started": "messageId text author",
        "thought.delta": "text",
        "plan.updated": "entries",
        "tool.call": tool,
        "tool.update": tool,
        "approval.required": "approvalId message request rules wider expires",
        "approval.decided": "approvalId message verdict by reason remote device",
        "assistant.delta": "text",
        "assistant.done": "text",
        "turn.ended": "reason usage refusals",
    }
    assert (events[0]["type"], events[-1]["type"]) == ("session.started", "turn.ended")


@pytest.mark.parametrize(
    ("answer", "said"), [("y", "Built."), ("Y\r", "Built."), ("a", "Refused.")]
)
def test_without_a_terminal_lines_are_messages_commands_and_answers(cli, agent, answer, said):
    done = cli("--backend", "fake", input=f"build\n{answer}\n\n/auto status\n你好\n/exit\nlate\n")
    assert done.stdout == f"{said}\nAuto is off.\nok\n"
    assert agent.prompts() == ["build", "你好"]
    assert "linx --resume auto_" in done.stderr


def test_input_that_ends_at_an_open_request_is_exit_2(cli, agent):
    done = cli("--backend", "fake", "--plain", input="build\n", code=2)
    assert "--allow 'command:touch built'" in done.stderr
    assert not (cli.cwd / "built").exists()


def test_two_requests_at_once_are_both_shown_and_answered(cli, agent):
    agent.script(fallback=[{"together": [{"run": "touch a"}, {"run": "touch b"}]}])
    done = cli("--backend", "fake", input="go\ny\ny\n")
    assert "touch a" in done.stderr
    assert "touch b" in done.stderr
    assert sorted(path.name for path in cli.cwd.iterdir()) == ["a", "b"]


def test_a_question_is_answered_by_number(cli, agent):
    schema = {"properties": {"db": {"enum": ["pg", "lite"]}, "n": {"type": "integer"}}}
    agent.script(fallback=[{"question": "Which?", "schema": schema}])
    assert '{"db": "lite", "n": 3}' in cli("--backend", "fake", input="go\n9\n2\n3\n").stdout


def test_resume_offers_a_numbered_list_and_continue_takes_this_folders_latest(cli, agent, tmp_path):
    cli("--backend", "fake", "-p", "the older")
    cli("--backend", "fake", "-p", "elsewhere", "--cwd", tmp_path)

    picked = cli("--resume", input="2\nagain\n")
    assert "1. elsewhere" in picked.stderr
    assert "the older" in agent.prompts()[-1]
    cli("-c", "-p", "more", cwd=tmp_path)
    assert "elsewhere" in agent.prompts()[-1]


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_what_was_shown_is_kept_however_the_process_ends(cli, agent, number, code):
    with cli.start("--backend", "fake", "-p", "wait", stdin=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == "half\n"
        process.send_signal(number)
        assert process.wait() == code
    cli("--continue", "-p", "again")
    assert "half" in agent.prompts()[-1]


def test_ctrl_c_stops_the_turn_and_the_session_goes_on(cli, agent):
    with cli.start("--backend", "fake", "wait") as process:
        assert process.stdout.readline() == "half\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate("next\n")[0] == "ok\n"
    assert process.returncode == 0


def test_a_closed_pipe_ends_quietly(cli, agent):
    agent.script(
        fallback=[{"text": "one\n"}, {"wait_for": "gate"}, {"text": "two"}, {"hang": True}]
    )
    with cli.start("--backend", "fake", "-p", "go", stdin=subprocess.DEVNULL) as process:
        process.stdout.readline()
        process.stdout.close()
        (cli.cwd / "gate").touch()
        wait_until(lambda: process.poll() is not None)
        assert "Error" not in process.stderr.read()


def test_list_backends_says_how_to_install_a_missing_one(cli, agent):
    assert "npm install" in cli("--list-backends").stdout
    listed = json.loads(cli("--list-backends", "--json").stdout)
    assert [(each["name"], each["installed"]) for each in listed][-2:] == [
        ("opencode", False),
        ("fake", True),
    ]


def test_a_session_resumes_in_a_folder_that_has_moved(cli, agent, tmp_path):
    cli("--backend", "fake", "-p", "hello")
    (started,) = [
        event
        for event in cli.events("--backend", "fake", "--continue", "--json", "again")
        if event["type"] == "session.started"
    ]
    moved = cli.cwd.rename(tmp_path / "moved here")
    resume = ("--resume", started["sessionId"], "--json", "once more")

    assert "--cwd" in cli(*resume, cwd=tmp_path, code=2).stderr
    events = cli.events(*resume, "--cwd", str(moved), cwd=tmp_path)

    assert events[0]["cwd"] == str(moved)
    assert events[0]["threadId"] == started["threadId"]
    assert agent.starts()[-1]["cwd"] == str(moved)
