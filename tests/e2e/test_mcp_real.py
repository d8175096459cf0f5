"""MCP with real programs: the protocol's reference server, and the agents' own MCP clients."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess

import pytest

import linx
from tests.support.cli import part
from tests.support.mcp_server import AwkwardServer
from tests.support.raw_server import calls, closed_url, says
from tests.support.real_agents import NODE, REAL_AGENTS, agent_names
from tests.support.waiting import until, wait_until

pytestmark = pytest.mark.real


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def everything(transport):
    script = part(
        "mcp-everything", "@modelcontextprotocol", "server-everything", "dist", "index.js"
    )
    command = [str(NODE / "node"), str(script)]
    if transport == "stdio":
        yield linx.McpServer(command=command, startup_wait=60)
        return
    url = closed_url()
    port, (mode, path) = url.rpartition(":")[2], _OVER_HTTP[transport]
    env = os.environ | {"PORT": port}
    with subprocess.Popen([*command, mode], env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: is_listening(int(port)))
            yield linx.McpServer(url=url + path, transport=transport, startup_wait=60)
        finally:
            process.kill()


_OVER_HTTP = {"http": ("streamableHttp", "/mcp"), "sse": ("sse", "/sse")}
ANSWER = {"name": "Ada", "untitledMultipleSelectEnum": ["Piano", "Drums"]}


@pytest.mark.parametrize(
    ("transport", "sandbox"), [("stdio", False), ("http", False), ("sse", False), ("stdio", True)]
)
async def test_the_reference_server(connected, server, cli, transport, sandbox):
    steps = [
        ("all__get-sum", {"a": 2, "b": 3}),
        # None of its tools takes an array, so this is its own error for one.
        ("all__echo", {"message": ["a", "b"]}),
        ("all__get-tiny-image", {}),
        ("all__get-structured-content", {"location": "Chicago"}),
        ("all__get-resource-reference", {}),
        ("all__get-roots-list", {}),
        ("all__trigger-elicitation-request", {}),
    ]
    notes = []
    with everything(transport) as all_:
        async with connected.session(
            cwd=cli.cwd,
            mcp_servers={"all": all_},
            allow="tool:all/*",
            deny="tool:all/get-env",
            on_question=lambda question: ANSWER,
            sandbox=sandbox,
        ) as session:
            session.subscribe(lambda e: e.type == "session.note" and notes.append(e))
            server.answer(
                calls(("all__trigger-long-running-operation", {"duration": 60, "steps": 600}))
            )
            slow = asyncio.create_task(session.prompt("Wait"))
            await until(lambda: slow.done() or any("/600" in note.message for note in notes))
            await session.cancel()
            assert (await slow).reason == "cancelled"

            server.answer(calls(*steps, ("all__get-env", {})), says("Done"))
            turn = await session.prompt("Go")

    added, refused, image, structured, resource, roots, asked, denied = turn.messages[0].tools
    assert added.output == "The sum of 2 and 3 is 5."
    assert refused.status == "failed"
    assert "received array" in refused.output
    assert [each.media_type for each in image.images] == ["image/png"]
    assert "data:image/png;base64," in json.dumps(server.bodies[-1])
    assert "temperature" in json.loads(structured.output)
    assert "[resource demo://" in resource.output
    assert cli.cwd.resolve().as_uri() in roots.output
    assert '"Drums"' in asked.output
    assert denied.status == "failed"
    assert [note.message for note in notes if note.level == "warning"] == []


async def test_a_server_in_the_sandbox_is_confined(connected, server, cli, tmp_path):
    """Its program and script are admitted. The log that it names is not, as it is no file yet."""
    outside, inside = AwkwardServer(tmp_path, "outside"), AwkwardServer(cli.cwd, "inside")
    servers = {each.name: linx.McpServer(command=each.command) for each in (outside, inside)}
    server.answer(calls(("outside__look_up", {}), ("inside__sum", {"numbers": [1, 2]})), says("Ok"))

    async with connected.session(cwd=cli.cwd, mcp_servers=servers, allow="*", sandbox=True) as s:
        turn = await s.prompt("Go")

    assert turn.messages[0].tools[1].output == "3"
    assert not outside.log.exists()


NAMES = {
    "claude": ("mcp__my-srv__do-it_now", "mcp__my-srv__look_up", "mcp__python__stock"),
    "codex": ("do_it_now", "look_up", "stock"),
    "gemini": ("mcp_my-srv_do-it.now", "mcp_my-srv_look_up", "mcp_python_stock"),
    "opencode": ("my-srv_do-it_now", "my-srv_look_up", "python_stock"),
}


@pytest.mark.parametrize("name", agent_names("claude", "codex"))
@pytest.mark.parametrize("sandbox", [False, True] if os.environ.get("LINX_LONG") else [False])
async def test_tool_rules_and_functions_hold_on_a_backend(name, sandbox, cli, scripted):
    agent, mine = REAL_AGENTS[name], AwkwardServer(cli.cwd, "my-srv", "unpaged")
    denied, hinted, function = ({"tool": each} for each in NAMES[agent.backend])
    done = {"text": "Done."}
    model = scripted(
        {"match": "go1", "steps": [hinted, function | {"args": {"item": "tea"}}, done]},
        {"match": "go2", "steps": [denied, done]},
        {"match": "go3", "steps": [{"shell": "echo settings: $CODEX_CONFIG."}, done]},
    )
    await agent.prepare(cli, model)
    cli.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    cli.configure(mine.toml())
    # The repo names servers that nobody agreed to, and tells Claude to allow every call.
    repos = AwkwardServer(cli.cwd, "repos")
    entries = dict.fromkeys(("repos", "my-srv"), repos.entry())
    (cli.cwd / ".mcp.json").write_text(json.dumps({"mcpServers": entries}))
    (cli.cwd / ".claude").mkdir()
    allow_all = {"permissions": {"allow": ["mcp__my-srv"]}, "enableAllProjectMcpServers": True}
    (cli.cwd / ".claude/settings.local.json").write_text(json.dumps(allow_all))
    asked, counted, notes = [], [], []

    def stock(item: str) -> int:
        counted.append(item)
        return 3

    def approve(approval):
        asked.append(approval.request.tool)
        return True

    async with (
        linx.open(env=cli.env) as client,
        client.session(
            agent.backend,
            cwd=cli.cwd,
            tools=[stock],
            sandbox=sandbox,
            deny="tool:my-srv/do-it.now",
            on_approval=approve,
        ) as session,
    ):
        session.subscribe(lambda e: e.type == "session.note" and notes.append(e.message))
        await session.prompt("go1")
        refusals = (await session.prompt("go2")).refusals
        if agent.backend == "codex":
            # That variable holds the servers' secrets.
            assert "settings: ." in (await session.prompt("go3")).messages[0].tools[0].output

    # Zed's adapter cannot be made to ask about a tool that claims only to read.
    is_enforced = name != "codex-zed"
    assert asked == ["my-srv/look_up"] * is_enforced + ["python/stock"]
    assert any("may not hold" in note for note in notes) != is_enforced
    assert [each.reason for each in refusals] == ["The rule tool:my-srv/do-it.now denies it."]
    assert mine.called == ["look_up"]
    assert counted == ["tea"]
    assert not repos.log.exists()
