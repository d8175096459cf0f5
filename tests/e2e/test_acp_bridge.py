import asyncio
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import linx
from tests.support import acp_schema
from tests.support.cli import BIN, part
from tests.support.deciding import Replies
from tests.support.fake_agent import FakeAgent
from tests.support.real_agents import REAL_AGENTS, shell
from tests.support.rpc_client import RpcClient
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


BUILD = {"match": "build", "steps": [{"run": "touch built"}, {"text": "Built."}]}


@pytest.fixture
def agent(cli, tmp_path):
    agent = FakeAgent(tmp_path / "agent", BUILD, commands=["review"])
    cli.configure(agent.toml() + '[mcp_servers.configured]\ncommand = ["from-config"]\n')
    return agent


class Editor(RpcClient):
    def __init__(self, cli, *args, capabilities=None):
        super().__init__(cli.start("acp", *args))
        self.cwd, self.results = str(cli.cwd), []
        self.call("initialize", protocolVersion=1, clientCapabilities=capabilities or {})

    def call(self, method, **params):
        self.results.append((method, result := super().call(method, **params)))
        return result

    def open(self, servers=()):
        self.session = self.call("session/new", cwd=self.cwd, mcpServers=servers)["sessionId"]

    def say(self, text):
        prompt = [{"type": "text", "text": text}]
        return self.ask("session/prompt", sessionId=self.session, prompt=prompt)

    def choose(self, option):
        request = self.next("session/request_permission")
        self.send(id=request["id"], result={"outcome": {"outcome": "selected", "optionId": option}})
        return request["params"]

    def texts(self, kind="agent_message_chunk"):
        updates = [
            m["params"]["update"] for m in self.received if m.get("method") == "session/update"
        ]
        return "".join(u["content"]["text"] for u in updates if u["sessionUpdate"] == kind)


@pytest.mark.parametrize(("option", "ran"), [("accept", True), ("decline", False), ("??", False)])
def test_the_editor_decides_a_request(cli, agent, option, ran):
    with Editor(cli, "--backend", "fake") as editor:
        editor.open()
        turn = editor.say("build")
        assert editor.choose(option)["toolCall"]["rawInput"]["command"] == "touch built"
        assert editor.reply_to(turn)["result"] == {"stopReason": "end_turn"}
    assert (cli.cwd / "built").exists() is ran


def test_the_secretarys_paths_are_absolute(cli, scripted):
    steps = [{"tool": "write", "args": {"path": "a.txt", "content": "x"}}, {"text": "Done."}]
    cli.connect(scripted({"match": "build", "steps": steps}))
    with Editor(cli) as editor:
        editor.open()
        turn = editor.say("build")
        call = editor.choose("accept")["toolCall"]
        editor.reply_to(turn)
    assert call["locations"][0]["path"] == call["content"][0]["path"] == str(cli.cwd / "a.txt")


async def test_sessions_are_listed_a_page_at_a_time(cli):
    async with linx.open(runtime=Replies(*["ok"] * 201)) as client:
        for _ in range(201):
            await (await client.threads.new()).ask("hi")
    with Editor(cli) as editor:
        first = editor.call("session/list")
        rest = editor.call("session/list", cursor=first["nextCursor"])
    assert len({each["sessionId"] for each in first["sessions"] + rest["sessions"]}) == 201
    assert "nextCursor" not in rest


def test_a_deny_rule_is_not_put_to_the_editor(cli, agent):
    with Editor(cli, "--backend", "fake", "--deny", "command:touch *") as editor:
        editor.open()
        editor.reply_to(editor.say("build"))
    assert "session/request_permission" not in [m.get("method") for m in editor.received]
    assert not (cli.cwd / "built").exists()


def test_a_decision_from_elsewhere_closes_the_editors_dialog(cli, agent):
    async def refuse():
        async with linx.open() as client:
            await client.approvals.decide((await client.approvals.pending())[0].id, False)

    with Editor(cli, "--backend", "fake") as editor:
        editor.open()
        turn, request = editor.say("build"), editor.next("session/request_permission")
        asyncio.run(refuse())
        assert editor.next("$/cancel_request")["params"] == {"requestId": request["id"]}
        late = {"outcome": {"outcome": "selected", "optionId": "accept"}}
        editor.send(id=request["id"], result=late)
        editor.reply_to(turn)
    assert not (cli.cwd / "built").exists()


def test_cancel_with_a_request_open_and_then_another_turn(cli, agent):
    with Editor(cli, "--backend", "fake") as editor:
        editor.open()
        turn = editor.say("build")
        editor.next("session/request_permission")
        editor.send(method="session/cancel", params={"sessionId": editor.session})
        assert editor.reply_to(turn)["result"] == {"stopReason": "cancelled"}
        assert editor.reply_to(editor.say("hello"))["result"] == {"stopReason": "end_turn"}


def test_mcp_servers_and_arguments_reach_the_backend(cli, agent):
    server = {"name": "mine", "command": "/bin/tool", "args": ["-v"], "env": []}
    with Editor(cli, "--backend", "fake", "--", "--flag", "a b") as editor:
        editor.open([server])
    servers = agent.received("session/new")[0]["mcpServers"]
    assert server in servers
    assert {each["name"] for each in servers} == {"mine", "configured"}
    assert agent.starts()[0]["args"][-2:] == ["--flag", "a b"]


def test_a_session_is_listed_and_loaded_by_a_new_process(cli, agent):
    with Editor(cli, "--backend", "fake") as first:
        first.open()
        first.reply_to(first.say("你好"))
    with Editor(cli, "--backend", "fake") as second:
        (listed,) = second.call("session/list", cwd=second.cwd)["sessions"]
        second.call("session/load", sessionId=listed["sessionId"], cwd=second.cwd, mcpServers=[])
        offered = second.next("session/update")["params"]["update"]["availableCommands"]
    assert (listed["sessionId"], listed["title"]) == (first.session, "你好")
    assert (second.texts("user_message_chunk"), second.texts()) == ("你好", "ok")
    assert "rewind" in [command["name"] for command in offered]


def test_failures_are_errors_with_their_class(cli, agent):
    agent.script(fallback=[{"error": "rate limit reached", "code": 429}])
    with Editor(cli, "--backend", "fake") as editor:
        editor.open()
        assert editor.reply_to(editor.say("go"))["error"]["data"]["failureClass"] == "rate_limit"
    with Editor(cli) as editor:
        error = editor.reply_to(editor.ask("session/new", cwd=editor.cwd, mcpServers=[]))["error"]
    assert (error["code"], "linx ai connect" in error["message"]) == (-32000, True)


RUBBISH = {
    b"hello": -32700,
    b"\xff\xfe": -32700,
    b'{"jsonrpc": "2.0", "id": 1': -32700,
    b"[" * 100_000: -32700,
    b"[1, 2]": -32600,
    b'{"jsonrpc": "2.0", "id": 1, "method": "nope"}': -32601,
    b'{"jsonrpc": "2.0", "id": 2, "method": "session/new", "params": 7}': -32602,
    b'{"jsonrpc": "2.0", "id": 3, "method": "session/prompt", "params": {}}': -32602,
}


def test_rubbish_gets_an_error_and_ends_nothing(cli, agent):
    with Editor(cli, "--backend", "fake") as editor:
        for line, code in RUBBISH.items():
            editor.write(line)
            assert editor.until(lambda message: "error" in message)["error"]["code"] == code
        editor.open()
        assert editor.reply_to(editor.say("hello"))["result"] == {"stopReason": "end_turn"}


def test_when_the_editor_goes_away_mid_turn_the_agent_ends_too(cli, agent):
    agent.script(fallback=[{"text": "half"}, {"hang": "deaf"}], linger=True)
    editor = Editor(cli, "--backend", "fake")
    editor.open()
    editor.say("go")
    editor.until(lambda message: editor.texts())
    assert editor.hang_up() == 0
    wait_until(lambda: not Path(f"/proc/{agent.starts()[0]['pid']}").exists())
    assert cli.files_holding("half") == ["events.jsonl", "pod.sqlite"]


@pytest.mark.real
def test_all_that_it_sends_fits_the_schema(cli, agent):
    choice = {"type": "string", "oneOf": [{"const": "a", "title": "A"}]}
    steps = [
        {"thought": "hm"},
        {"plan": [["step", "pending"]]},
        {"write": "a.txt", "content": "x"},
        {"question": "Which?", "schema": {"type": "object", "properties": {"pick": choice}}},
    ]
    agent.script(fallback=steps)
    with Editor(cli, "--backend", "fake", capabilities={"elicitation": {"form": {}}}) as editor:
        editor.open()
        turn = editor.say("go")
        editor.choose("accept")
        form = editor.next("elicitation/create")
        editor.send(id=form["id"], result={"action": "accept", "content": {"pick": "a"}})
        editor.results.append(("session/prompt", editor.reply_to(turn)["result"]))
        editor.reply_to(editor.say("/session"))
        editor.call("session/list")
        editor.call("session/load", sessionId=editor.session, cwd=editor.cwd, mcpServers=[])
        editor.call("session/close", sessionId=editor.session)

    assert '"pick": "a"' in editor.texts()
    for method, result in editor.results:
        acp_schema.validate(result, acp_schema._name(method, response=True))
    for message in editor.received:
        if "method" in message:
            acp_schema.validate(
                message["params"], acp_schema._name(message["method"], response=False)
            )


@pytest.mark.real
@pytest.mark.parametrize("behind", ["the Secretary", "codex"])
def test_acpx_completes_a_turn_with_an_approval(cli, scripted, behind):
    model = scripted({"match": "build", "steps": [shell("touch built"), {"text": "Built it."}]})
    REAL_AGENTS["codex"].prepare_now(cli, model)
    command = [str(BIN / "linx"), "acp", *(["--backend", "codex"] if behind == "codex" else [])]
    acpx = [part("acpx", ".bin", "acpx"), "--approve-all", "--format", "json"]
    path = os.pathsep.join([cli.env["PATH"], str(Path(shutil.which("node")).parent)])

    done = subprocess.run(
        [*acpx, "--agent", shlex.join(command), "exec", "build"],
        env=cli.env | {"PATH": path},
        cwd=cli.cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    traffic = [json.loads(line) for line in done.stdout.splitlines()]
    assert "session/request_permission" in [message.get("method") for message in traffic]
    assert traffic[-1]["result"]["stopReason"] == "end_turn"
    assert (cli.cwd / "built").exists()
