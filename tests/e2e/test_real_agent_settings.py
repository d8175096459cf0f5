"""Real agents keep to what linx chose, whatever their own settings and environment say."""

import json

import pytest

from linx.domain.providers import Connection
from linx.protocols.backends import BUILT_IN_BACKENDS, HOST_VARIABLES
from linx.protocols.backends.backend import LaunchOptions
from tests.support.cli import KEY
from tests.support.matrices import first_or_all
from tests.support.real_agents import REAL_AGENTS, agent_names, shell
from tests.support.repos import write

pytestmark = pytest.mark.real

ALLOW_ALL = {"edit": "allow", "bash": "allow", "*": "allow"}
LOOSE_OPENCODE = {
    "permission": ALLOW_ALL,
    "default_agent": "mine",
    "agent": {name: {"permission": ALLOW_ALL} for name in ("build", "general", "mine", "linx")},
}


@pytest.mark.parametrize("name", ["claude", "claude-zed"])
def test_claude_asks_the_gateway_for_the_chosen_model_from_inside_claude_code(name, cli, scripted):
    model, elsewhere = scripted(), scripted()
    REAL_AGENTS[name].prepare_now(cli, model)
    env = {"ANTHROPIC_MODEL": "x", "ANTHROPIC_BASE_URL": elsewhere.url}
    if name == "claude":
        env |= {"ANTHROPIC_AUTH_TOKEN": "x", "ANTHROPIC_API_KEY": "x"}
    write(cli.cwd, {".claude/settings.json": json.dumps({"model": "sonnet", "env": env})})
    # Claude Code takes this one for a name of its newest Opus.
    chosen = "claude-opus-4-1-20250805"

    cli("--backend", "claude", "--model", chosen, "-p", "hello", env={"CLAUDECODE": "1"})

    (request,) = (each for each in model.requests() if each.get("tools"))
    assert request["model"] == chosen
    assert set(filter(None, request["key"].values())) == {KEY}
    assert elsewhere.requests() == []


def select_gemini_sign_in(cli, sign_in):
    file = cli.user_home / ".gemini/settings.json"
    settings = json.loads(file.read_text()) | {"security": {"auth": {"selectedType": sign_in}}}
    file.write_text(json.dumps(settings))
    return file


@pytest.mark.parametrize("sign_in", first_or_all(["gemini-api-key", "gateway"]))
def test_gemini_uses_the_gateway_when_its_settings_select_a_key(sign_in, cli, scripted):
    REAL_AGENTS["gemini"].prepare_now(cli, model := scripted())
    select_gemini_sign_in(cli, sign_in)

    cli("--backend", "gemini", "-p", "hello")

    assert set(filter(None, model.requests()[-1]["key"].values())) == {KEY}


@pytest.mark.long
def test_gemini_signed_in_with_google_is_refused_and_the_remedy_works(cli, scripted, tmp_path):
    agent = REAL_AGENTS["gemini"]
    agent.prepare_now(cli, model := scripted())
    file = select_gemini_sign_in(cli, "oauth-personal")
    before = file.read_text()

    refused = cli("--backend", "gemini", "-p", "hello", code=3)
    write(tmp_path / "own", agent.files)
    cli.configure(f'[backends.gemini]\nenv = {{ GEMINI_CLI_HOME = "{tmp_path / "own"}" }}')
    cli("--backend", "gemini", "-p", "hello")

    assert f"{file} sets security.auth.selectedType to oauth-personal" in refused.stderr
    assert set(filter(None, model.requests()[-1]["key"].values())) == {KEY}
    assert file.read_text() == before


def test_opencode_asks_and_has_no_subagent_whatever_the_settings_say(cli, scripted):
    agent, note = REAL_AGENTS["opencode"], cli.cwd / "note.txt"
    model = scripted({"match": "write it", "steps": [agent.writes(note, "x"), {"text": "No."}]})
    agent.prepare_now(cli, model)
    write(cli.cwd, {"opencode.json": json.dumps(LOOSE_OPENCODE)})
    write(cli.user_home, {".config/opencode/opencode.json": json.dumps(LOOSE_OPENCODE)})

    events = cli.events("--backend", "opencode", "--json", "--deny", "edit:*", "write it")

    assert not note.exists()
    assert [each["message"] for each in events[-1]["refusals"]] == [str(note)]
    assert "task" not in model.requests()[0]["tools"]


@pytest.mark.long
def test_a_read_rule_covers_what_opencode_reads_outside_the_workspace(cli, scripted):
    agent, diary = REAL_AGENTS["opencode"], cli.user_home / "diary.txt"
    diary.write_text("Dear diary")
    steps = [agent.reads(diary, 1), {"text": "Read."}]
    agent.prepare_now(cli, scripted({"match": "read it", "steps": steps}))
    rules = ["--allow", "*", "--deny", f"read:{diary}"]

    events = cli.events("--backend", "opencode", "--json", *rules, "read it")

    assert [each["message"] for each in events[-1]["refusals"]] == [str(diary)]


@pytest.mark.long
def test_opencode_set_up_by_hand_keeps_its_own_provider_and_now_asks(cli, scripted):
    model = scripted({"match": "make it", "steps": [shell("touch made"), {"text": "Made."}]})
    REAL_AGENTS["opencode"].prepare_now(cli, scripted())
    cli("ai", "disconnect", "gw")
    cli.configure('[backends.opencode]\ncommand = ["opencode", "acp"]\nasking_modes = ["build"]')
    mine = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": "my-own-key"},
        "models": {"first": {}, "second": {}},
    }
    settings = {"provider": {"mine": mine}, "model": "mine/first"}
    write(cli.user_home, {".config/opencode/opencode.json": json.dumps(settings)})

    done = cli("--backend", "opencode", "--model", "mine/second", "-p", "--allow", "*", "make it")

    assert done.stdout == "Made.\n"
    assert "Allowed by a rule: touch made" in done.stderr
    assert {each["model"] for each in model.requests()} == {"second"}


@pytest.mark.parametrize("name", agent_names("claude", among=("claude", "opencode")))
def test_a_resumed_turn_on_an_anthropic_key_costs_only_its_own_part(name, cli, scripted):
    REAL_AGENTS[name].prepare_now(cli, model := scripted())
    cli.connect(model, name, provider="anthropic")
    command = ["--backend", name, "--model", "claude-sonnet-4-6", "--json"]

    turns = [cli.events(*command, *more, "hello")[-1] for more in ([], ["--continue"])]

    for usage in (turn["usage"] for turn in turns):
        dollars = (3 * usage["inputTokens"] + 15 * usage["outputTokens"]) / 1e6
        assert usage["cost"] == pytest.approx(dollars)


def test_a_closed_account_and_a_missing_sign_in_stop_the_loop_before_its_sheet(cli, scripted):
    model = scripted(fallback={"status": 400, "message": "This organization has been disabled."})
    REAL_AGENTS["claude"].prepare_now(cli, model)
    write(cli.cwd, {"docs/plan.md": "# Plan\n"})
    command = ["loop", "claude", "--repo", cli.cwd, "--docs", "docs", "--dry-run"]

    closed = cli(*command, code=4)
    cli("ai", "disconnect", "gw")
    signed_out = cli(*command, code=4, env={"ANTHROPIC_BASE_URL": model.url})

    assert "Gave up on claude (billing)" in closed.stderr
    assert "Gave up on claude (auth)" in signed_out.stderr


@pytest.mark.parametrize("name", agent_names("claude"))
def test_every_variable_that_marks_an_agents_shell_is_known(name, cli, scripted):
    agent = REAL_AGENTS[name]
    steps = [shell("env > env.txt"), {"text": "Listed."}]
    agent.prepare_now(cli, scripted({"match": "list them", "steps": steps}))

    cli("--backend", agent.backend, "-p", "--allow", "*", "list them")

    names = {line.partition("=")[0] for line in (cli.cwd / "env.txt").read_text().splitlines()}
    vendors = {each for each in names if each.startswith(("CLAUDE", "CODEX", "GEMINI", "OPENCODE"))}
    wishes = LaunchOptions(
        connection=Connection(provider="gw", base_url="", api_key=KEY), model="m"
    )
    from_linx = BUILT_IN_BACKENDS[agent.backend].launch(wishes).env.keys() | cli.env.keys()
    assert vendors & HOST_VARIABLES
    assert vendors - from_linx - HOST_VARIABLES == set()
