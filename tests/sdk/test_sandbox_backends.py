"""Configured backends, MCP servers and the built-in agent in the sandbox."""

import json
import sys

import pytest

import linx
from linx.adapters.environment.srt import SrtSandbox
from linx.domain.errors import AgentFailure
from linx.domain.providers import BASE_URLS, Connection
from linx.domain.sandbox import SandboxUnavailable
from linx.protocols.backends import BUILT_IN_BACKENDS
from linx.protocols.backends.backend import LaunchOptions
from tests.support.fake_agent import PROGRAM, FakeAgent
from tests.support.fake_sessions import installed_agent, opened
from tests.support.repos import write
from tests.support.sandbox import Bench


def test_opencode_knows_openai_behind_the_sandboxs_gateway():
    lent = Connection(provider="openai", base_url="http://127.0.0.1:1/v1", api_key="placeholder")
    options = LaunchOptions(connection=lent, provider_url=BASE_URLS["openai"], model="m")

    launch = BUILT_IN_BACKENDS["opencode"].launch(options)

    provider = json.loads(launch.env["OPENCODE_CONFIG_CONTENT"])["provider"]["openai"]
    assert provider["options"]["baseURL"] == lent.base_url
    assert "npm" not in provider


@pytest.mark.parametrize(
    "text", ["", "{", '{"mcpServers": 1, "env": [], "mcp": {"a": 2}}', "a = 1"]
)
def test_damaged_settings_of_an_agent_add_nothing_to_its_needs(text):
    for backend in BUILT_IN_BACKENDS.values():
        needs = backend.needs(LaunchOptions(read_file=lambda path: text))

        assert not any(server.command or server.url for server in needs.servers)


async def test_on_macos_the_sandbox_is_srt_or_nothing_runs(tmp_path, monkeypatch):
    bench = Bench(tmp_path, sandbox=True)
    with monkeypatch.context() as patch:
        bench.env["PATH"] = str(tmp_path)
        patch.setattr(sys, "platform", "darwin")
        environment = bench.open()

    assert isinstance(environment, SrtSandbox)
    with pytest.raises(SandboxUnavailable, match="needs srt, and is untested"):
        await environment.start()
    await bench.close()


@pytest.mark.real
async def test_a_configured_agent_is_told_what_to_list_and_then_has_its_servers(cli, scripted):
    server, own = scripted(), scripted()
    fetch = "curl -so /dev/null"
    look = f"(cat ~/mcp/*; {fetch} {server.url}/v1/models; {fetch} $MY_URL/v1/models; env) >seen"
    agent = FakeAgent(cli.user_home / "agent", {"match": "look", "steps": [{"run": look}]})
    write(cli.user_home, {"mcp/server.py": "the server\n", "mcp/notes": "private\n"})
    cli.env |= {"OPENAI_API_KEY": "sk-users-0123456789"}
    config = (
        f'{agent.toml()}env = {{ MY_KEY = "my-key-0123456789", MY_URL = "{own.url}" }}\n'
        f'[mcp_servers.local]\ncommand = ["python3", "{cli.user_home}/mcp/server.py"]\n'
        f'[mcp_servers.remote]\nurl = "{server.url}/mcp"\n'
    )
    cli.configure(config)
    with pytest.raises(AgentFailure, match="its state folder under `write`"):
        async with opened(cli, sandbox=True) as (session, _):
            await session.prompt("look")

    cli.configure(f'{config}[sandbox]\nwrite = ["~/agent"]\n')
    async with opened(cli, sandbox=True, allow=("*",)) as (session, _):
        await session.prompt("look")
        await session.prompt("again")

    seen = (cli.cwd / "seen").read_text()
    assert seen.startswith("the server\n")
    assert "private" not in seen
    assert (len(server.requests()), len(own.requests())) == (1, 1)
    assert "my-key-0123456789" in seen
    assert "sk-users" not in seen
    assert ["sandbox" in prompt for prompt in agent.prompts()] == [True, False]


@pytest.mark.real
async def test_the_built_in_agent_is_told_of_the_sandbox_only_in_it(cli, scripted):
    cli.connect(model := scripted())

    async with linx.open(env=cli.env) as client:
        for sandbox in (True, False):
            async with client.session(cwd=cli.cwd, sandbox=sandbox) as session:
                await session.prompt("hello")

    systems = [
        each["body"]["messages"][0]["content"] for each in model.requests() if each.get("tools")
    ]
    assert ["[sandbox]" in text for text in systems] == [True, False]


@pytest.mark.real
async def test_the_next_agent_gets_a_sandbox_without_the_last_ones_sign_in(cli, scripted):
    look = "cat ~/.codex/auth.json >> seen"
    cli.connect(scripted({"match": "look", "steps": [{"shell": look}, {"text": "Looked."}]}))
    agent = installed_agent(cli, "codex-acp", {"match": "look", "steps": [{"run": look}]})
    write(cli.user_home, {".codex/auth.json": '{"tokens": "own"}\n'})
    listed = f'read = ["{PROGRAM}"]\nwrite = ["{agent.folder}"]\n'
    cli.configure(f'[backends.broken]\ncommand = ["false"]\n[sandbox]\n{listed}')

    async with opened(cli, "codex", sandbox=True, allow=("*",)) as (session, _):
        with pytest.raises(AgentFailure):
            await session.switch_agent("broken")
        await session.prompt("look")
        assert (cli.cwd / "seen").read_text().count("own") == 1
        await session.switch_agent("linx")
        assert (await session.prompt("look")).text == "Looked."

    assert (cli.cwd / "seen").read_text().count("own") == 1


@pytest.mark.real
async def test_a_failed_command_is_told_of_a_variable_that_only_the_sandbox_withholds(
    cli, scripted
):
    failing = {"shell": 'test -n "$DATABASE_URL"'}
    cli.connect(scripted({"match": "go", "steps": [failing, {"text": "Failed."}]}))
    cli.env["DATABASE_URL"] = "postgres://app:s3cret-0123456789@db/app"

    async with opened(cli, "linx", sandbox=True, allow=("*",)) as (session, _):
        turn = await session.prompt("go")

    assert 'pass_env = ["DATABASE_URL"]' in turn.messages[0].tools[0].output
