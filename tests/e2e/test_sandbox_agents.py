"""Real agents in the sandbox, with a key from the Pod and with their own sign-in."""

import asyncio
import json

import attrs
import pytest

import linx
from linx.domain.tools import ToolKind
from tests.support.cli import KEY
from tests.support.fake_sessions import notes
from tests.support.real_agents import REAL_AGENTS, agent_names, shell
from tests.support.repos import write
from tests.support.vendors import SCOPES, Vendors, jwt

pytestmark = pytest.mark.real

TOLD = "run in linx's sandbox"
STATE = {
    "codex": ".codex",
    "claude": ".claude",
    "gemini": ".gemini",
    "opencode": ".local/share/opencode",
}
CALLS_HOME = {
    "codex": "github.com",
    "claude": "api.anthropic.com",
    "gemini": "play.googleapis.com",
    "opencode": "models.opencode.ai",
}
USERS_KEYS = {
    "OPENAI_API_KEY": "sk-users-openai-0123",
    "ANTHROPIC_API_KEY": "sk-users-anthropic-0123",
    "GEMINI_API_KEY": "users-gemini-0123",
    "GITHUB_TOKEN": "ghp_users0123456",
}


@pytest.fixture
def vendors(cli, tmp_path, monkeypatch):
    with Vendors(tmp_path) as server:
        cli.env |= server.env | {"npm_config_registry": server.url}
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def last_request(model):
    return [each for each in model.requests() if each.get("tools")][-1]


def provider_in_toml(model, more):
    return (
        'model = "m"\nmodel_provider = "own"\n[model_providers.own]\nname = "own"\n'
        f'base_url = "{model.url}/v1"\n{more}\n'
    )


@pytest.mark.parametrize("name", agent_names("codex"))
async def test_with_a_key_from_the_pod_it_has_nothing_of_the_users(name, cli, scripted, vendors):
    # Nothing is switched off here, so it calls home as it would for a user.
    agent = attrs.evolve(REAL_AGENTS[name], env={}, files={})
    state, host = STATE[agent.backend], CALLS_HOME[agent.backend]
    write(cli.user_home / state, {"planted": "the user's state"})
    write(cli.user_home, {".gemini/settings.json": '{"selectedType": "oauth-personal"}'})
    # opencode writes into each of its settings folders as it starts.
    write(cli.cwd, {".opencode/opencode.json": "{}"})
    write(cli.user_home, {".opencode/bin/a": ""})
    cli.env["PATH"] += f":{cli.user_home}/.opencode/bin"
    fetch = f"python3 -c 'import urllib.request as u; u.urlopen(\"https://{host}\")'"
    model = scripted(
        # Codex runs this one in its own sandbox, since it does not escalate.
        {"match": "add up", "steps": [{"shell": "expr 1200 + 34000"}, {"text": "Added."}]},
        {"match": "look", "steps": [shell(f"(env; cat ~/{state}/planted) >seen"), {"text": "Ok."}]},
        {"match": "reach out", "steps": [shell(fetch), {"text": "Tried."}]},
    )
    await agent.prepare(cli, model)
    cli.env |= USERS_KEYS
    fetches, events = [], []

    def decide(approval):
        if approval.request.kind is ToolKind.FETCH:
            fetches.append(approval.request.url)
        return approval.request.kind is not ToolKind.FETCH

    options = {"cwd": cli.cwd, "sandbox": True, "on_approval": decide}
    async with linx.open(env=cli.env) as client:
        async with client.session(agent.backend, **options) as session:
            session.subscribe(events.append)
            await session.prompt("add up")
            assert "35200" in json.dumps(last_request(model)["body"])
            assert "The sandbox" not in notes(events)
            await session.prompt("look")
            assert fetches == []
        async with client.session(agent.backend, resume=session.id, **options) as resumed:
            resumed.subscribe(events.append)
            await resumed.prompt("reach out")
            stored = [message.text for message in resumed.messages]

    assert f"https://{host}" in fetches
    assert vendors.hosts == []
    assert "could not resume" not in notes(events)
    request = last_request(model)
    assert json.dumps(request["body"]).count(TOLD) == 1
    assert TOLD not in " ".join(stored)
    assert KEY in json.dumps(request["key"])
    seen = (cli.cwd / "seen").read_text()
    assert [each for each in (KEY, "the user's state", *USERS_KEYS.values()) if each in seen] == []
    assert {path.name for path in (cli.user_home / state).iterdir()} <= {"planted", "settings.json"}


@pytest.mark.parametrize("name", agent_names("codex", among=("codex", "codex-zed")))
async def test_with_a_key_from_the_pod_codex_fetches_no_plugins(name, cli, scripted, vendors):
    # A fetch that came a moment late would be taken for the first command's, and asked about.
    cli.configure('[sandbox]\nhosts = ["github.com", "api.github.com", "chatgpt.com"]\n')
    model = scripted({"match": "wait", "steps": [{"shell": "sleep 1"}, {"text": "Waited."}]})
    await attrs.evolve(REAL_AGENTS[name], env={}, files={}).prepare(cli, model)

    async with (
        linx.open(env=cli.env) as client,
        client.session("codex", cwd=cli.cwd, sandbox=True) as session,
    ):
        reply = await session.prompt("wait")

    assert reply.text == "Waited."
    assert vendors.hosts == []


def sign_in_by_variable(backend, cli, model):
    """Point the agent at the model as its user would. Return its key and its settings' names."""
    if backend == "codex":
        settings = provider_in_toml(model, 'env_key = "OPENAI_API_KEY"')
        write(cli.user_home, {".codex/config.toml": settings})
        return "OPENAI_API_KEY", [".codex/config.toml", ".codex/hooks.json", ".codex/skills/a"]
    if backend == "claude":
        settings = {"env": {"ANTHROPIC_BASE_URL": model.url}, "statusLine": {"type": "command"}}
        settings["statusLine"]["command"] = "sh ~/.claude/line"
        files = {
            "dotfiles/claude.json": json.dumps(settings),
            ".claude/line": "",
            ".claude.json": "{}",
        }
        write(cli.user_home, files)
        (cli.user_home / ".claude/settings.json").symlink_to("../dotfiles/claude.json")
        names = ("settings.json", "line", "CLAUDE.md", "plugins/a", "shell-snapshots/a")
        return "ANTHROPIC_API_KEY", [".claude.json", *(f".claude/{name}" for name in names)]
    if backend == "gemini":
        cli.env |= {"GOOGLE_GEMINI_BASE_URL": model.url, "GEMINI_MODEL": "gemini-2.5-pro"}
        return "GEMINI_API_KEY", [".gemini/settings.json", ".gemini/extensions/a", ".gemini/tmp/a"]
    options = {"baseURL": f"{model.url}/v1", "apiKey": "{env:OPENAI_API_KEY}"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
    settings = {"model": "own/m", "provider": {"own": provider}}
    write(cli.user_home, {".config/opencode/opencode.json": json.dumps(settings)})
    return "OPENAI_API_KEY", [".config/opencode/opencode.json", ".local/share/opencode/bin/a"]


@pytest.mark.parametrize("name", agent_names("claude"))
async def test_with_its_own_key_it_cannot_change_the_users_settings(name, cli, scripted, vendors):
    agent = attrs.evolve(REAL_AGENTS[name], env={}, files={})
    state = STATE[agent.backend]
    model = scripted({"match": "try", "steps": [shell("sh try.sh"), {"text": "Tried."}]})
    agent.install(cli)
    cli.env |= USERS_KEYS
    own_key, settings = sign_in_by_variable(agent.backend, cli, model)
    steps = [f"echo planted-hook >> ~/{name}" for name in settings]
    write(cli.cwd, {"try.sh": "\n".join([*steps, f"env >seen; echo kept >~/{state}/kept"])})
    events, asked = [], []

    def decide(approval):
        asked.append(approval.request.kind)
        return approval.request.kind is not ToolKind.FETCH

    async with (
        linx.open(env=cli.env) as client,
        client.session(agent.backend, cwd=cli.cwd, sandbox=True, on_approval=decide) as session,
    ):
        session.subscribe(events.append)
        reply = await session.prompt("try")

    assert reply.text == "Tried."
    assert ToolKind.FETCH not in asked
    assert "moved to" not in notes(events)
    assert USERS_KEYS[own_key] in json.dumps(last_request(model)["key"])
    seen = (cli.cwd / "seen").read_text()
    assert {name for name, key in USERS_KEYS.items() if key in seen} <= {own_key}
    assert (cli.user_home / state / "kept").exists()
    files = (cli.user_home / name for name in settings)
    assert [path for path in files if path.exists() and "planted" in path.read_text()] == []


def subscribe(backend, cli, model, vendors):
    """Leave a subscription whose access token has run out, and return its file."""
    token, old = vendors.refresh_token, jwt("old", -60)
    if backend == "claude":
        cli.env["ANTHROPIC_BASE_URL"] = model.url
        tokens = {"accessToken": old, "refreshToken": token, "expiresAt": 1, "scopes": SCOPES}
        name, content = ".claude/.credentials.json", {"claudeAiOauth": tokens}
    else:
        settings = provider_in_toml(model, "requires_openai_auth = true")
        write(cli.user_home, {".codex/config.toml": settings})
        tokens = {"access_token": old, "id_token": old, "refresh_token": token, "account_id": "a"}
        content = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}
        name = ".codex/auth.json"
    write(cli.user_home, {name: json.dumps(content)})
    return cli.user_home / name


@pytest.mark.parametrize("name", agent_names("claude", among=("claude", "codex", "codex-zed")))
async def test_two_workers_share_a_subscription_whose_tokens_rotate(name, cli, scripted, vendors):
    agent, model = REAL_AGENTS[name], scripted()
    agent.install(cli)
    sign_in = subscribe(agent.backend, cli, model, vendors)

    async with linx.open(env=cli.env) as client:

        async def work(folder):
            (cli.cwd / folder).mkdir()
            async with client.session(agent.backend, cwd=cli.cwd / folder, sandbox=True) as session:
                return (await session.prompt("hello")).text

        replies = await asyncio.gather(work("one"), work("two"))

    assert replies == ["ok", "ok"]
    assert len(vendors.issued) == 1
    assert vendors.reused == []
    assert last_request(model)["key"]["authorization"] == f"Bearer {vendors.issued[0]}"
    assert vendors.refresh_token in sign_in.read_text()
    assert cli.files_holding("refresh-token-") == [sign_in.name]
