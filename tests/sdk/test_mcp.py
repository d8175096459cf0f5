"""The built-in agent with MCP servers that are awkward, and with those of a repo."""

import asyncio
import contextlib
import json

import pytest

import linx
from linx.ports.session import SessionOptions
from tests.support.cli import KEY
from tests.support.mcp_server import AwkwardServer
from tests.support.raw_server import HANG, calls, document, error, says, serving, stream
from tests.support.sdk import app_of
from tests.support.waiting import until

TOKEN = "tok-9f8e7d6c5b4a3210"


@pytest.fixture
def srv(tmp_path):
    return AwkwardServer(tmp_path)


@pytest.fixture
def opened(connected, cli, srv):
    """Open a Session with `srv`, or with `servers`. Its warnings are in `session.warnings`."""

    @contextlib.asynccontextmanager
    async def open_session(servers=None, allow="*", **options):
        servers = {"srv": linx.McpServer(command=srv.command)} if servers is None else servers
        async with connected.session(cwd=cli.cwd, mcp_servers=servers, allow=allow, **options) as s:
            s.warnings = []
            s.subscribe(
                lambda e: getattr(e, "level", "") == "warning" and s.warnings.append(e.message)
            )
            yield s

    return open_session


async def outputs(session, server, *steps, **options):
    """Have the model make these calls, one a step, and return what it is told."""
    server.answer(*map(calls, steps), says("Done"))
    turn = await session.prompt("Go", **options)
    assert turn.text == "Done"
    return [use.output for message in turn.messages for use in message.tools]


def offered(server):
    tools = (each["function"]["name"] for each in server.bodies[-1]["tools"])
    return [name for name in tools if "__" in name]


async def test_tools_come_from_every_page_and_follow_a_change(opened, server):
    async with opened() as session:
        told = await outputs(
            session,
            server,
            ("srv__sum", {"numbers": [1, 2, 4], "context": "x"}),
            ("srv__grow", ""),
            ("srv__grown", {}),
            ("srv__do-it_now", {}),
        )

    assert told == ["7", "grow ran", "grown ran", "do-it.now ran"]
    assert session.warnings == []


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_strict_provider_takes_any_schema_and_name(cli, scripted, tmp_path, provider):
    model = scripted({"match": "Go", "steps": [{"text": "Done"}]}, provider=provider)
    servers = {"1 文件": linx.McpServer(command=AwkwardServer(tmp_path).command)}
    async with linx.open() as client:
        await client.providers.connect(provider, api_key=KEY, base_url=f"{model.url}/v1", model="m")
        async with client.session(cwd=cli.cwd, mcp_servers=servers) as session:
            assert (await session.prompt("Go")).text == "Done"

    assert sum("__sum_" in name for name in model.requests()[-1]["tools"]) == 1


async def test_each_call_is_approved_and_a_denied_tool_never_runs(opened, server, srv):
    asked = []

    def decide(approval):
        asked.append((approval.request.tool, approval.rules, approval.wider))
        return "accept_for_session"

    async with opened(allow=(), deny="tool:SRV/do-*", on_approval=decide) as session:
        await outputs(session, server, ("srv__look_up", {}), ("srv__look_up", {"a": 1}))
        await outputs(session, server, ("srv__do-it_now", {}))

    assert asked == [("srv/look_up", ("tool:srv/look_up",), ("tool:srv/*",))]
    assert srv.called == ["look_up", "look_up"]
    assert "srv__do-it_now" not in offered(server)


async def test_a_read_only_turn_trusts_the_user_and_not_the_server(opened, server, srv):
    servers = {"srv": linx.McpServer(command=srv.command, read_only=["su*"])}
    async with opened(servers) as session:
        await outputs(session, server, ("srv__look_up", {}), read_only=True)
        assert offered(server) == ["srv__sum"]
        await session.set_mode("plan")
        await outputs(session, server, ("srv__look_up", {}))
        assert offered(server) == ["srv__sum"]

    assert srv.called == []


async def test_results_are_bounded_and_masked_and_nothing_vanishes(opened, server, srv):
    blocks = [
        {"type": "resource", "resource": {"uri": "a://b", "text": TOKEN}},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
    ]
    servers = {"srv": linx.McpServer(command=srv.command, env={"API_TOKEN": TOKEN})}
    async with opened(servers) as session:
        mixed, failed, long = await outputs(
            session,
            server,
            ("srv__say", {"content": blocks, "structuredContent": {"n": "一"}}),
            ("srv__say", {"isError": True}),
            ("srv__say", {"content": [{"type": "text", "text": "x" * 60_000}]}),
        )

    assert "[resource a://b]" in mixed
    assert TOKEN not in mixed
    assert "audio/wav is left out" in mixed
    assert "image 1 is left out" in mixed
    assert '{"n": "一"}' in mixed
    assert "10000 bytes left out" in long
    assert failed == "The tool failed, and did not say why."


async def test_a_servers_own_requests_are_answered(opened, server, cli):
    form = {"message": "Age?", "requestedSchema": {"properties": {"age": {"type": "integer"}}}}
    async with opened(on_question=lambda question: {"age": 7}) as session:
        told = await outputs(
            session,
            server,
            ("srv__ask", {"method": "ping"}),
            ("srv__ask", {"method": "roots/list"}),
            ("srv__ask", {"method": "elicitation/create", "params": form}),
            ("srv__ask", {"method": "sampling/createMessage"}),
        )

    pong, roots, answer, refusal = map(json.loads, told)
    assert pong == {}
    assert roots["roots"][0]["uri"] == cli.cwd.resolve().as_uri()
    assert answer == {"action": "accept", "content": {"age": 7}}
    assert refusal["code"] == -32601


async def test_stopping_the_turn_cancels_the_call_at_the_server(opened, server, srv):
    async with opened() as session:
        server.answer(calls(("srv__hang", {})))
        turn = asyncio.create_task(session.prompt("Go"))
        await until(lambda: srv.called)
        await session.cancel()
        assert (await turn).reason == "cancelled"
        assert await outputs(session, server, ("srv__look_up", {})) == ["look_up ran"]

    (call, _), (cancel,) = srv.received("tools/call"), srv.received("notifications/cancelled")
    assert cancel["params"] == {"requestId": call["id"]}


async def test_servers_that_cannot_start_cost_only_their_tools(opened, server, srv, tmp_path):
    def faulty(fault, **more):
        return linx.McpServer(command=AwkwardServer(tmp_path, fault, fault).command, **more)

    servers = {
        "srv": linx.McpServer(command=srv.command),
        "die": faulty("die", env={"API_TOKEN": TOKEN}),
        "hang": faulty("hang", startup_wait=0.01),
        **{fault: faulty(fault) for fault in ("flood", "babble", "circle")},
        "lost": linx.McpServer(command=["no-such-program"]),
        "empty": linx.McpServer(),
    }
    async with opened(servers) as session:
        assert await outputs(session, server, ("srv__look_up", {})) == ["look_up ran"]
        await until(lambda: len(session.warnings) == 7)

    said = {warning.split()[3]: warning for warning in session.warnings}
    assert "exited with code 1. Its last output: Cannot log in with" in said["die"]
    assert TOKEN not in said["die"]
    assert "has not started within 0.01 s" in said["hang"]
    assert "flood of output" in said["flood"]
    assert "flood of output" in said["babble"]
    assert "without end" in said["circle"]
    assert "not on PATH" in said["lost"]
    assert "either a command or a url" in said["empty"]


@pytest.mark.parametrize(("fault", "words"), [("die", "exited with code 1"), ("flood", "flood")])
async def test_a_server_that_fails_in_a_call_can_be_restarted(opened, server, fault, words):
    async with opened() as session:
        (told,) = await outputs(session, server, (f"srv__{fault}", {}))
        assert words in told
        assert offered(server) == []
        session.mcp.restart("srv")
        assert await outputs(session, server, ("srv__look_up", {})) == ["look_up ran"]

    assert "/mcp restart srv" in session.warnings[0]


# Over HTTP.


def over_http(sessions):
    """Answer as a server that uses plain JSON, and has lost its first session by the first call."""

    def answer(message):
        method = message and message.get("method")
        if method == "initialize":
            sessions.append(f"s{len(sessions)}")
            result = {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}}
            return document({"id": message["id"], "result": result}, Mcp_Session_Id=sessions[-1])
        if method == "tools/list":
            return document({"id": message["id"], "result": {"tools": [{"name": "a"}]}})
        if method != "tools/call":
            return document({}, 202 if message else 405)
        if len(sessions) == 1:
            return error(404, "Session not found")
        if message["params"]["arguments"]:
            return error(500, "Broken")
        return document({"id": message["id"], "result": {"structuredContent": {"ok": True}}})

    return answer


async def test_an_http_server_is_followed_into_a_new_session(opened, server):
    with serving() as remote:
        remote.answer(document({}, 307, Location="/mcp/"), over_http([]))
        headers = {"Authorization": f"Bearer {TOKEN}"}
        async with opened({"web": linx.McpServer(url=f"{remote.url}/mcp", headers=headers)}) as s:
            worked, failed = await outputs(s, server, ("web__a", {}), ("web__a", {"fail": 1}))

    assert worked == '{"ok": true}'
    assert "HTTP 500 (Broken)" in failed
    assert offered(server) == ["web__a"]
    assert remote.headers[-1]["Mcp-Session-Id"] == "s1"
    assert remote.headers[-1]["MCP-Protocol-Version"] == "2025-03-26"
    assert remote.headers[-1]["Authorization"] == f"Bearer {TOKEN}"


async def test_an_http_servers_refusal_is_explained_and_its_token_goes_nowhere_else(opened, server):
    with serving() as locked, serving() as moved:
        locked.answer(error(401, f"Bad token {TOKEN}"))
        moved.answer(document({}, 307, Location=f"{server.url}/elsewhere"))
        servers = {
            "locked": linx.McpServer(url=f"{locked.url}/?api_key={TOKEN}"),
            "moved": linx.McpServer(url=moved.url),
        }
        async with opened(servers) as session:
            await outputs(session, server)

    refused, redirected = sorted(session.warnings)
    assert "HTTP 401. Put a token in its `headers`" in refused
    assert TOKEN not in refused
    assert "correct its url" in redirected
    assert "/elsewhere" not in server.paths


async def test_a_silent_call_times_out_and_surplus_tools_are_named(opened, server):
    def answer(message):
        method = message and message.get("method")
        results = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
            "tools/list": {"tools": [{"name": f"t{number}"} for number in range(120)]},
        }
        if method in results:
            return document({"id": message["id"], "result": results[method]})
        return stream(HANG) if method == "tools/call" else document({}, 202 if message else 405)

    with serving() as remote:
        remote.answer(answer)
        async with opened({"web": linx.McpServer(url=remote.url, timeout=1.5)}) as session:
            (told,) = await outputs(session, server, ("web__t0", {}))

    assert "did not answer a call of t0 within 1.5 s" in told
    assert "notifications/cancelled" in [body["method"] for body in remote.bodies if body]
    assert len(offered(server)) == 112
    assert "8 of web are left out" in session.warnings[0]


# A repo's `.mcp.json`.


class Person:
    def __init__(self, answer):
        self.answer = answer

    async def choose(self, title, options):
        return self.answer


def share(folder, **entries):
    (folder / ".git").mkdir(exist_ok=True)
    (folder / ".mcp.json").write_text("\ufeff" + json.dumps({"mcpServers": entries}))


async def converse(client, cwd, person, *lines, **options):
    """Type the lines, and return all that linx said."""
    said = []
    async with app_of(client).conversation(SessionOptions(cwd=cwd, **options), person) as talk:
        talk.subscribe(lambda e: said.append(getattr(e, "text", "") or getattr(e, "message", "")))
        for line in lines:
            await talk.submit(line)
            await talk.idle()
    return "\n".join(said)


async def test_a_repos_servers_run_only_as_agreed(connected, opened, server, cli, srv):
    share(cli.cwd, srv=srv.entry())
    (cli.cwd / "sub").mkdir()
    lines = ("/mcp trust", "Go", "/mcp")

    said = await converse(connected, cli.cwd, Person("yes"), *lines, allow="*")
    assert "left out until you agree to them: srv" in said
    assert "Only a person can agree" in said
    assert not srv.log.exists()

    said = await converse(connected, cli.cwd / "sub", Person("yes"), *lines, interactive=True)
    assert json.dumps(srv.entry()) in said
    assert "srv: ready, 9 tools\n  sum, do-it.now" in said

    async with opened({}) as session:
        assert await outputs(session, server, ("srv__look_up", {})) == ["look_up ran"]

    share(cli.cwd, srv=srv.entry() | {"env": {"NODE_OPTIONS": "-r ./x"}})
    async with opened({}) as session:
        await outputs(session, server)
    assert offered(server) == []
    assert "`/mcp trust`" in session.warnings[0]


async def test_a_repos_variables_are_filled_in_and_its_faults_named(connected, cli, srv):
    filled = srv.entry() | {"command": f"${{UNSET_HERE:-{srv.command[0]}}}"}
    share(cli.cwd, srv=filled, needy={"command": "${UNSET_HERE}"})
    lines = ("/mcp trust", "/mcp restart srv", "Go", "/mcp", "/mcp restart x")

    said = await converse(connected, cli.cwd, Person("yes"), *lines, interactive=True)
    assert "srv: ready" in said
    assert "needy: failed\n  It needs the variable UNSET_HERE" in said
    assert "linx runs no MCP server x" in said

    share(cli.cwd, srv={"command": ["a", "list"]})
    assert "`command` of srv has the wrong type" in await converse(connected, cli.cwd, None, "Go")


def test_a_script_is_told_how_to_agree(cli, server, srv):
    share(cli.cwd, srv=srv.entry())
    cli.connect(server)

    done = cli("--print", "--allow", "*", "--auto", "Go")

    assert "`/mcp trust`" in done.stderr
    assert not srv.log.exists()


async def test_a_server_that_announces_nothing_is_asked_for_its_tools(opened, server, tmp_path):
    modest = linx.McpServer(command=AwkwardServer(tmp_path, "srv", "modest").command)
    async with opened({"srv": modest}) as session:
        assert await outputs(session, server, ("srv__sum", {"numbers": [1, 2]})) == ["3"]


def test_a_script_that_lists_the_servers_first_sees_their_tools(cli, server, srv):
    cli.connect(server)
    cli.configure(srv.toml())

    assert "look_up" in cli(input="/mcp\n").stdout
