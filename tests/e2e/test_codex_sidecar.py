import asyncio
import json
import subprocess
import sys
from datetime import UTC, datetime

import jsonschema
import pytest

import linx
from linx.domain.approval import Decider, Decision, Verdict
from linx.protocols import codex as app_server
from tests.support.cli import KEY, ROOT
from tests.support.real_agents import REAL_AGENTS, shell
from tests.support.rpc_client import RpcClient
from tests.support.waiting import wait_until

NAMES = ("by-client", "by-pod")
ECHO = [sys.executable, ROOT / "tests/support/fake_app_server.py"]
COMMAND, FILES = "item/commandExecution/requestApproval", "item/fileChange/requestApproval"


class Played(RpcClient):
    """Plays the client, and through it the server."""

    def __init__(self, cli, *flags):
        super().__init__(cli.start("codex-sidecar", *flags, "--", *ECHO))

    def server_says(self, method, id=None, **params):
        said = {"method": method, "params": {"threadId": "t", **params}}
        self.send(method="say", params=said if id is None else {"id": id, **said})

    def server_heard(self):
        return self.next("heard")["params"]


def in_process(work):
    async def run():
        async with linx.open() as client:
            return await work(client)

    return asyncio.run(run())


def test_traffic_passes_unchanged_and_is_archived_without_its_secrets(cli):
    login = {"id": 1, "method": "account/login/start", "params": {"apiKey": KEY, "x": "你好"}}
    with Played(cli) as client:
        client.write(b"rubbish")
        assert client.until(lambda message: "error" in message)["error"]["code"] == -32700
        client.write(json.dumps(login).encode())
        assert client.server_heard() == login
    assert client.process.returncode == 0
    assert cli.files_holding("account/login/start") == ["events.jsonl"]
    assert cli.files_holding(KEY) == []


@pytest.mark.parametrize(
    ("decision", "status"),
    [
        ({"acceptWithExecpolicyAmendment": {"execpolicy_amendment": ["make"]}}, "approved"),
        ("decline", "rejected"),
    ],
)
def test_the_clients_own_answer_reaches_the_server_as_it_is(cli, decision, status):
    with Played(cli) as client:
        client.server_says(COMMAND, id=0, itemId="i", command="make")
        client.send(id=client.next(COMMAND)["id"], result={"decision": decision})
        assert client.server_heard()["result"] == {"decision": decision}

    async def history(linx):
        return await linx.approvals.history((await linx.sessions.recent())[0].id)

    assert [approval.status for approval in in_process(history)] == [status]


def test_after_a_decision_from_elsewhere_the_clients_late_answer_is_dropped(cli):
    async def refuse(linx):
        await linx.approvals.decide((await linx.approvals.pending())[0].id, False)

    with Played(cli) as client:
        client.server_says(COMMAND, id=7, itemId="i", command="make")
        client.next(COMMAND)
        in_process(refuse)
        assert client.server_heard()["result"] == {"decision": "decline"}
        client.send(id=7, result={"decision": "accept"})
        client.send(method="next")
        assert client.server_heard()["method"] == "next"


def test_rules_see_the_files_of_a_change_and_never_cover_a_request_for_more(cli):
    def change(number, path, **more):
        item = {"id": "i", "type": "fileChange", "changes": [{"path": path, "diff": "+x"}]}
        client.server_says("item/started", item=item)
        client.server_says(FILES, id=number, itemId="i", **more)

    with Played(cli, "--allow", "edit:src/**", "--deny", "edit:.env") as client:
        client.server_says("turn/started")
        change(1, "src/a.py")
        assert client.server_heard()["result"] == {"decision": "accept"}
        change(2, ".env")
        assert client.server_heard()["result"] == {"decision": "decline"}
        change(3, "src/a.py", grantRoot="/")
        assert client.next(FILES)["id"] == 3


def test_a_server_that_ends_or_is_missing_is_an_error(cli):
    client = Played(cli)
    client.send(method="exit")
    assert client.process.wait() == 1
    client.hang_up()
    assert "going down" in client.stderr
    assert "exited with code 1" in client.stderr
    assert "npm install" in cli("codex-sidecar", code=1).stderr


@pytest.mark.real
def test_real_codex_is_answered_once_by_the_client_and_once_from_the_pod(cli, scripted, solid):
    model = scripted(
        *({"match": name, "steps": [shell(f"touch {name}"), {"text": "Made."}]} for name in NAMES)
    )
    REAL_AGENTS["codex"].prepare_now(cli, model)
    (user := solid.user()).login(cli)
    settings = {
        "model": "m",
        "model_provider": "linx",
        "model_providers.linx.base_url": f"{model.url}/v1",
        "model_providers.linx.env_key": "GATEWAY_API_KEY",
    }
    flags = [word for name, value in settings.items() for word in ("-c", f'{name}="{value}"')]
    command = ["codex-sidecar", "--", "codex", "app-server", *flags]

    with RpcClient(cli.start(*command, env={"GATEWAY_API_KEY": KEY})) as client:
        client.call("initialize", clientInfo={"name": "test", "version": "1"})
        client.send(method="initialized")
        mode = {"approvalPolicy": "on-request", "approvalsReviewer": "user", "sandbox": "read-only"}
        thread = client.call("thread/start", cwd=str(cli.cwd), **mode)["thread"]["id"]

        client.call("turn/start", threadId=thread, input=[{"type": "text", "text": NAMES[0]}])
        client.send(id=client.next(COMMAND)["id"], result={"decision": "accept"})
        client.next("turn/completed")

        client.call("turn/start", threadId=thread, input=[{"type": "text", "text": NAMES[1]}])
        asked = client.next(COMMAND)["id"]
        user.decide(wait_until(user.pending)[0], "approved")
        assert client.next("serverRequest/resolved")["params"]["requestId"] == asked
        client.send(id=asked, result={"decision": "decline"})
        client.next("turn/completed")

    async def record(linx):
        (session,) = await linx.sessions.recent()
        return await linx.sessions.messages(session.id), await linx.approvals.history(session.id)

    messages, approvals = in_process(record)
    assert sorted(path.name for path in cli.cwd.iterdir()) == sorted(NAMES)
    assert [message.text for message in messages if message.text] == [
        NAMES[0],
        "Made.",
        NAMES[1],
        "Made.",
    ]
    assert [approval.decision.remote for approval in approvals] == [False, True]


@pytest.mark.real
def test_our_answers_fit_the_schema_that_codex_prints(cli, scripted, tmp_path):
    REAL_AGENTS["codex"].prepare_now(cli, scripted())
    command = ["codex", "app-server", "generate-json-schema", "--out", tmp_path / "schema"]
    subprocess.run(command, env=cli.env, check=True, capture_output=True)
    requests = json.loads((tmp_path / "schema/ServerRequest.json").read_text())["oneOf"]
    names = {
        each["properties"]["method"]["enum"][0]: each["properties"]["params"]["$ref"].split("/")[-1]
        for each in requests
    }

    assert {method for method in names if "Approval" in method} == set(app_server.APPROVALS)
    for method in app_server.APPROVALS:
        file = tmp_path / "schema" / f"{names[method].removesuffix('Params')}Response.json"
        for verdict in Verdict:
            decision = Decision(verdict=verdict, by=Decider.PERSON, at=datetime.now(UTC))
            result = app_server.answer(
                method, {"permissions": {"network": {"enabled": True}}}, decision
            )
            jsonschema.validate(result, json.loads(file.read_text()))
            assert app_server.verdict_of(method, {"result": result}).allows == verdict.allows
