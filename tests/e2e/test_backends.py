"""How each backend is found and started. The fake agent stands in under the real command."""

import json

import pytest

import linx
from linx.domain.errors import AgentFailure, BadInput, FailureClass
from linx.ports.agent import AgentOptions
from tests.support.cli import BIN, KEY
from tests.support.fake_sessions import configured_agent, installed_agent, notes, opened
from tests.support.sdk import app_of

URL = "http://127.0.0.1:1/v1"
COMMANDS = {
    "codex": "codex-acp",
    "claude": "claude-agent-acp",
    "codebuddy": "codebuddy",
    "gemini": "gemini",
    "opencode": "opencode",
}


async def connect(cli, provider="gw", key=KEY, **more):
    async with linx.open(env=cli.env) as client:
        await client.providers.connect(provider, api_key=key, base_url=URL, model="m", **more)


async def started(cli, backend, modes=None, **options):
    agent = installed_agent(cli, COMMANDS[backend], modes=modes)
    async with opened(cli, backend, **options) as (session, events):
        await session.prompt("go")
    return agent, session, events


@pytest.mark.parametrize(
    ("backend", "key", "rival", "env", "args"),
    [
        ("codex", "CODEX_API_KEY", "OPENAI_API_KEY", {"MODEL_PROVIDER": "linx"}, 'model="m"'),
        (
            "claude",
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1", "ANTHROPIC_MODEL": "m"},
            "",
        ),
        (
            "codebuddy",
            "CODEBUDDY_API_KEY",
            "CODEBUDDY_AUTH_TOKEN",
            {"CODEBUDDY_BASE_URL": URL},
            "--acp --acp-transport stdio --model m",
        ),
        (
            "gemini",
            "GEMINI_API_KEY",
            "GOOGLE_API_KEY",
            {"GOOGLE_GEMINI_BASE_URL": "http://127.0.0.1:1"},
            "--acp -m m",
        ),
    ],
)
async def test_the_pods_key_replaces_inherited_ones(cli, backend, key, rival, env, args):
    cli.env |= {key: "inherited-1", rival: "inherited-2"}
    await connect(cli, backends=[backend])

    agent, session, _ = await started(cli, backend, agent_args=["--own", "a b"])

    (start,) = agent.starts()
    assert start["env"].items() >= (env | {key: KEY}).items()
    assert rival not in start["env"]
    assert args in " ".join(start["args"])
    assert start["args"][-2:] == ["--own", "a b"]
    assert KEY not in " ".join(start["args"])
    assert session.credential == "the gw key in your Pod"


async def test_without_a_key_in_the_pod_the_agent_keeps_its_own_sign_in(cli):
    cli.env["ANTHROPIC_API_KEY"] = "its-own-0123"
    await connect(cli, backends=["codex"])

    agent, session, _ = await started(cli, "claude", agent=AgentOptions(executable="/opt/cli"))

    env = agent.starts()[0]["env"]
    assert (env["ANTHROPIC_API_KEY"], env["CLAUDE_CODE_EXECUTABLE"]) == ("its-own-0123", "/opt/cli")
    assert KEY not in json.dumps(env)
    assert session.credential == "its own sign-in"


async def test_a_key_that_is_stored_after_a_refusal_is_used_at_the_restart(cli):
    installed_agent(cli, "codebuddy", require_env={"CODEBUDDY_API_KEY": KEY})
    async with opened(cli, "codebuddy") as (session, _):
        with pytest.raises(AgentFailure, match="linx ai connect codebuddy"):
            await session.prompt("go")
        await connect(cli, "codebuddy")
        await session.restart()

        assert (await session.prompt("go")).text == "ok"


async def test_the_users_own_codex_settings_stay(cli):
    cli.env["CODEX_CONFIG"] = '{"model": "old", "features": {"mine": true}}'
    await connect(cli, "openai")

    agent, _, _ = await started(cli, "codex", model="openai/new")

    settings = json.loads(agent.starts()[0]["env"]["CODEX_CONFIG"])
    assert (settings["model"], settings["features"]["mine"]) == ("new", True)
    assert settings["model_providers"]["linx"]["base_url"] == URL


@pytest.mark.parametrize(
    ("backend", "args", "modes", "chosen"),
    [
        ("codex", [], ["agent", "read-only"], ["read-only"]),
        ("codex", ["-c", "sandbox_mode=x"], ["full-access", "read-only"], []),
        ("codex", ["-c", "sandbox_mode=x"], ["agent", "read-only"], ["read-only"]),
        ("claude", [], ["auto", "plan", "default"], ["default"]),
        ("claude", ["--permission-mode", "acceptEdits"], ["auto", "acceptEdits"], ["acceptEdits"]),
        ("codebuddy", [], ["acceptEdits", "default"], ["default"]),
        ("gemini", ["--yolo"], ["yolo", "default"], []),
        ("gemini", ["--debug"], ["yolo", "default"], ["default"]),
    ],
)
async def test_it_is_made_to_ask_unless_the_users_arguments_chose(
    cli, backend, args, modes, chosen
):
    agent, _, _ = await started(cli, backend, modes, agent_args=args)

    assert [each["modeId"] for each in agent.received("session/set_mode")] == chosen


async def test_a_configured_agent_that_is_a_known_one_gets_its_mode(cli):
    agent = configured_agent(cli, name="@x/codex-acp", modes=["agent", "read-only"])
    async with opened(cli) as (session, _):
        await session.start()

    assert [each["modeId"] for each in agent.received("session/set_mode")] == ["read-only"]


async def test_unknown_modes_are_warned_of(cli):
    configured_agent(cli, modes=["build", "think"])
    async with opened(cli) as (session, events):
        await session.prompt("go")

    assert notes(events).count("stays in build") == 1


@pytest.mark.parametrize(
    ("backend", "args", "doubted"),
    [
        ("codex", [], ["command:git push*", "command:cat *", "read:.env"]),
        ("claude", [], ["read:.env"]),
        ("gemini", [], ["command:cat *", "read:.env"]),
        ("gemini", ["-y"], ["command:git push*", "command:cat *", "read:.env", "edit:a"]),
    ],
)
async def test_a_deny_rule_that_cannot_be_enforced_is_warned_of(cli, backend, args, doubted):
    rules = ["command:git push*", "command:cat *", "read:.env", "edit:a"]

    _, _, events = await started(cli, backend, deny=rules, agent_args=args)

    assert [rule for rule in rules if f"{rule} may not hold" in notes(events)] == doubted


async def test_backends_are_listed_without_starting_them(cli):
    agent = installed_agent(cli, "claude-agent-acp", name="stand-in")
    cli.env["PATH"] = str(agent.folder / "bin")
    cli.configure('[backends.Mine]\ncommand = ["nowhere", "acp"]\n[backends.claude.env]\nA = "b"\n')
    async with linx.open(env=cli.env) as client:
        listed = {each.name: each.installed for each in client.backends.list()}
        assert agent.starts() == []
        assert await app_of(client).backends.version("Claude") == "stand-in 1"
        with pytest.raises(AgentFailure, match=r"nowhere is not on PATH.*\[backends.mine\]"):
            app_of(client).backends.require("mine")
        with pytest.raises(BadInput, match="of codex, claude, codebuddy, gemini, opencode, mine"):
            client.backends.get("other")
        async with client.session("gemini", cwd=cli.cwd) as session:
            with pytest.raises(AgentFailure, match="npm install -g @google/gemini-cli") as caught:
                await session.prompt("go")

    assert [name for name, installed in listed.items() if installed] == ["claude"]
    assert agent.starts()[0]["env"]["A"] == "b"
    assert caught.value.failure_class is FailureClass.ENVIRONMENT


def test_codebuddy_runs_an_approved_command_from_the_command_line(cli):
    agent = installed_agent(cli, "codebuddy", fallback=[{"run": "touch x"}, {"text": "Done."}])

    done = cli("--backend", "codebuddy", "-p", "--allow", "command:touch *", "go", "--", "-x", "--")

    assert (done.stdout, (cli.cwd / "x").exists()) == ("Done.\n", True)
    assert agent.starts()[0]["args"] == ["--acp", "--acp-transport", "stdio", "-x", "--"]


async def test_an_agent_that_must_ask_is_refused_until_its_asking_mode_is_known(cli):
    async def start():
        async with opened(cli, agent=AgentOptions(must_ask=True)) as (session, _):
            await session.start()

    agent = configured_agent(cli, modes=["yolo", "careful"])
    with pytest.raises(BadInput, match="asking_modes"):
        await start()
    cli.configure(agent.toml() + 'asking_modes = ["careful"]\n')
    await start()

    assert [each["modeId"] for each in agent.received("session/set_mode")] == ["careful"]


async def test_an_agent_that_must_ask_takes_no_argument_against_that(cli):
    with pytest.raises(BadInput, match="does not ask"):
        await started(
            cli, "gemini", ["yolo"], agent_args=["--yolo"], agent=AgentOptions(must_ask=True)
        )


async def test_an_mcp_servers_program_is_sent_with_its_whole_path(cli):
    agent = configured_agent(cli)
    cli.configure(agent.toml() + '[mcp_servers.files]\ncommand = ["linx", "acp"]\n')
    async with opened(cli) as (session, _):
        await session.start()

    assert agent.received("session/new")[0]["mcpServers"][0]["command"] == str(BIN / "linx")


async def test_the_current_claude_adapter_is_preferred_and_its_node_is_named(cli):
    async with linx.open(env=cli.env) as client:
        with pytest.raises(AgentFailure, match=r"/claude-agent-acp`, which needs Node\.js 22"):
            app_of(client).backends.require("claude")
    installed_agent(cli, "claude-code-acp")
    installed_agent(cli, "claude-agent-acp")
    async with linx.open(env=cli.env) as client:
        assert client.backends.get("claude").command[0].endswith("claude-agent-acp")


@pytest.mark.parametrize(
    ("name", "version", "is_old"),
    [
        ("@agentclientprotocol/claude-agent-acp", "0.49.0", True),
        ("@agentclientprotocol/claude-agent-acp", "0.101.0", False),
        ("@zed-industries/claude-code-acp", "0.16.2", True),
    ],
)
def test_an_old_claude_adapter_is_noticed(cli, name, version, is_old):
    installed_agent(cli, "claude-agent-acp", name=name, agent_version=version)
    remedy = "claude-agent-acp@latest` with Node.js 22"

    assert (remedy in cli("--backend", "claude", "-p", "go").stderr) is is_old
    assert (remedy in cli("doctor").stdout) is is_old


@pytest.mark.parametrize(("version", "too_old"), [("20.20.2", True), ("22.0.0", False)])
def test_doctor_says_when_node_is_too_old_for_claude(cli, version, too_old):
    node = installed_agent(cli, "gemini").folder / "bin" / "node"
    node.write_text(f"#!/bin/sh\necho v{version}\n")
    node.chmod(0o755)

    advice = f"needs Node.js 22 or later, and this machine has {version}"
    assert (advice in cli("doctor").stdout) is too_old


@pytest.mark.parametrize("backend", COMMANDS)
async def test_the_variables_of_the_agent_that_started_linx_reach_no_backend(cli, backend):
    hosts = {"CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "GEMINI_CLI", "OPENCODE"}
    cli.env |= dict.fromkeys(hosts, "1") | {"CLAUDE_CONFIG_DIR": "/mine"}

    agent, _, _ = await started(cli, backend, agent=AgentOptions(env={"CODEX_CI": "named"}))

    env = agent.starts()[0]["env"]
    assert hosts & env.keys() == set()
    assert env["CLAUDE_CONFIG_DIR"] == "/mine"
    assert env["CODEX_CI"] == "named"


async def test_opencode_gets_the_gateway_beside_the_users_own_settings(cli):
    cli.env["OPENCODE_CONFIG_CONTENT"] = '{"agent": {"build": {"steps": 9}}}'
    await connect(cli, backends=["opencode"])

    agent, _, _ = await started(cli, "opencode", model="vendor/new")

    env = agent.starts()[0]["env"]
    settings = json.loads(env["OPENCODE_CONFIG_CONTENT"])
    assert settings["model"] == "gw/vendor/new"
    assert settings["provider"]["gw"]["options"]["baseURL"] == URL
    assert settings["agent"]["build"]["steps"] == 9
    assert [name for name, value in env.items() if KEY in value] == ["OPENAI_API_KEY"]


@pytest.mark.parametrize(
    ("offered", "setting"), [(["cached"], ""), (["browser", "cached"], 'auth_method = "cached"')]
)
def test_an_agent_that_wants_authenticate_first_starts_and_resumes(cli, offered, setting):
    agent = configured_agent(cli, auth_methods=offered, needs_auth="cached", load=True)
    cli.configure(agent.toml() + setting)

    assert cli("--backend", "fake", "-p", "go").stdout == "ok\n"
    assert cli("--backend", "fake", "--continue", "-p", "more").stdout == "ok\n"

    assert agent.received("authenticate") == [{"methodId": "cached"}] * 2
    assert agent.prompts() == ["go", "more"]


@pytest.mark.parametrize("setting", ["", 'auth_method = "typo"'])
async def test_among_several_sign_in_methods_the_user_chooses(cli, setting):
    agent = configured_agent(cli, auth_methods=["browser", "cached"], needs_auth="cached")
    cli.configure(agent.toml() + setting)
    async with opened(cli) as (session, _):
        with pytest.raises(linx.LinxError, match=r"auth_method .*one of: browser, cached"):
            await session.start()

    assert agent.received("authenticate") == []


async def test_an_agent_that_is_really_signed_out_is_tried_once(cli):
    agent = configured_agent(cli, auth_methods=["cached"], needs_auth="another")
    async with opened(cli) as (session, _):
        with pytest.raises(AgentFailure) as caught:
            await session.start()

    assert caught.value.failure_class is FailureClass.AUTH
    assert len(agent.received("authenticate")) == 1


async def test_codex_is_not_told_to_authenticate_as_it_would_store_the_key(cli):
    agent = configured_agent(cli, name="codex-acp", auth_methods=["key"], needs_auth="key")
    async with opened(cli) as (session, _):
        with pytest.raises(AgentFailure):
            await session.start()

    assert agent.received("authenticate") == []
