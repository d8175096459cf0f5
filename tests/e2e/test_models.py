"""Keys from the environment, model options, schemas and cost, with the installed command."""

import json
import subprocess

import attrs
import pytest

import linx
from tests.support.cli import KEY
from tests.support.providers import (
    ANTHROPIC,
    DEEPSEEK,
    GEMINI,
    OLLAMA,
    ONE_FOR_EACH_API,
    OPENAI,
    Target,
    connect,
    for_each,
    posts,
    read,
    rule,
)
from tests.support.screens import IDLE, turn, windows  # noqa: F401
from tests.support.terminal import Window
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


SCHEMA = {"type": "object", "properties": {"年龄": {"type": "integer"}}, "required": ["年龄"]}


def anthropic_variables(server):
    return {"ANTHROPIC_API_KEY": f" {KEY}\r", "ANTHROPIC_BASE_URL": server.url}


def test_anthropics_variables_speak_messages_and_are_never_stored(cli, scripted):
    server = scripted(provider="anthropic", key=KEY)

    done = cli("chat", "-m", ANTHROPIC.name, "Hi", env=anthropic_variables(server))

    assert done.stdout == "ok\n"
    assert [request["path"] for request in posts(server)] == ["/v1/messages"]
    assert cli.files_holding(KEY) == []


def test_openais_variables_serve_the_agent_and_move_to_responses(cli, scripted):
    server = scripted(provider="openai", key=KEY)
    env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{server.url}/v1"}

    done = cli("--print", "-m", OPENAI.name, "Hi", env=env)

    assert done.stdout == "ok\n"
    assert "OPENAI_API_KEY" in done.stderr
    assert posts(server)[-1]["path"] == "/v1/responses"


def test_a_key_in_the_environment_reroutes_nobody(cli, scripted):
    named, connected = scripted(provider="anthropic"), scripted()
    cli.connect(connected)

    cli("chat", "-m", "anthropic/claude", "Hi", env=anthropic_variables(named))

    assert named.requests() == []
    assert [request["model"] for request in posts(connected)] == ["anthropic/claude"]


def test_with_no_model_named_the_error_offers_the_key_that_is_set(cli, scripted):
    server = scripted(provider="anthropic")

    said = cli("chat", "Hi", env=anthropic_variables(server), code=3).stderr

    assert "ANTHROPIC_API_KEY is set: pass `--model anthropic/ID`" in said
    assert server.requests() == []


def test_doctor_takes_a_key_in_the_environment_for_a_model(cli, scripted):
    shown = cli("doctor", env=anthropic_variables(scripted(provider="anthropic"))).stdout

    assert "`--model anthropic/ID` with ANTHROPIC_API_KEY" in shown


def test_a_model_whose_variable_is_not_set_names_it(cli):
    assert "ANTHROPIC_API_KEY would also do" in cli("chat", "-m", "claude/x", "Hi", code=3).stderr


def test_a_refused_key_from_the_environment_names_its_variable(cli, scripted):
    env = anthropic_variables(scripted(provider="anthropic", key="another"))

    said = cli("chat", "-m", ANTHROPIC.name, "Hi", env=env, code=3).stderr

    assert "Check ANTHROPIC_API_KEY." in said


def test_all_pages_of_anthropics_models_are_listed(cli, scripted):
    names = [f"claude-{number}" for number in range(45)]
    env = anthropic_variables(scripted(provider="anthropic", models=names))

    listed = json.loads(cli("models", "anthropic", "--json", env=env).stdout)["models"]

    assert [model["id"] for model in listed] == names
    assert listed[0]["contextWindow"] == 200_000


def test_the_first_run_offers_a_key_from_the_environment(cli, scripted, windows):  # noqa: F811
    env = anthropic_variables(scripted(provider="anthropic", models=["claude-haiku-4-5"]))
    window = windows(Window.of(cli, env=env))
    window.see("› Use ANTHROPIC_API_KEY", without=["Use Ollama"])
    window.say("")
    window.see("› claude-haiku-4-5")
    window.say("")
    window.see("anthropic/claude-haiku-4-5", IDLE)

    turn(window, "hello", "ok", "$0.00")
    windows(Window.of(cli, env=env)).see("as you chose before", "anthropic/claude-haiku-4-5")
    windows(Window.of(cli)).see("How do you want to start?")
    assert cli.files_holding(KEY) == []


def test_the_first_run_offers_a_running_ollama(cli, scripted, windows):  # noqa: F811
    server = scripted(provider="ollama", models=["qwen3"])
    window = windows(Window.of(cli, env={"OLLAMA_HOST": f"0.0.0.0:{server.server_port}"}))
    window.see("› Use Ollama")
    window.say("")
    window.see("› qwen3")
    window.say("")
    window.see("ollama/qwen3", IDLE)

    turn(window, "hello", "ok")


def test_connecting_a_gateway_says_that_the_built_in_agent_moves(cli, scripted):
    first, gateway = scripted(provider="ollama"), scripted()
    assert "no longer" not in connect(cli, OLLAMA, first).stderr

    said = cli("ai", "connect", "gw", "--base-url", gateway.url, "--backend", "codex").stderr
    assert "now use gw, and no longer ollama" in said
    assert "`linx ai connect ollama`" in said

    cli("ai", "connect", "ollama")
    cli("chat", "Hi")
    assert len(posts(first)) == 1


def test_a_configured_model_is_not_said_to_move(cli, scripted):
    connect(cli, OLLAMA, scripted(provider="ollama"))
    cli.configure('model = "ollama/qwen3"')

    assert "no longer" not in connect(cli, DEEPSEEK, scripted()).stderr


@pytest.mark.parametrize(
    ("provider", "host"),
    [
        ("moonshot", "api.moonshot.ai"),
        ("zhipu", "api.z.ai"),
        ("minimax", "api.minimax.io"),
        ("dashscope", "dashscope-intl.aliyuncs.com"),
    ],
)
def test_an_international_account_is_told_its_address(cli, scripted, provider, host):
    remedy = f"linx ai connect {provider} --base-url https://{host}"
    assert remedy in cli("ai", "connect", provider, "--api-key", KEY).stderr

    connect(cli, Target(provider, "m"), scripted(key="a key of the other region"))

    assert remedy in cli("chat", "Hi", code=3).stderr


def test_status_shows_each_providers_api(cli):
    cli("ai", "connect", "openai", "--api-key", KEY)
    cli("ai", "connect", "anthropic", "--api-key", KEY)
    cli("ai", "connect", "gw", "--base-url", "https://gw.example/v1")
    cli("ai", "connect", "other", "--base-url", "https://gw.example/anthropic", "--api", "Messages")
    cli("ai", "connect", "other", "--model", "m")

    shown = json.loads(cli("ai", "status", "--json").stdout)["providers"]

    apis = {each["provider"]: each["api"] for each in shown}
    assert apis == {
        "openai": "responses",
        "anthropic": "messages",
        "gw": "chat",
        "other": "messages",
    }


def test_options_come_from_the_flag_then_the_thread_then_the_config(cli, scripted):
    server = scripted()
    cli.connect(server)
    cli.configure("\ufeff[options]\r\ntemperature = 0\r\nMax-Tokens = 100\r\n")

    cli("chat", "-o", "effort=High", "-o", "max_tokens=200", "Hi")
    cli("chat", "-c", "-o", "temperature=", "Again")
    cli("--print", "New")

    names = ("reasoning_effort", "max_tokens", "temperature")
    sent = [[request["body"].get(name) for name in names] for request in posts(server)]
    assert sent == [["high", 200, 0], ["high", 200, None], [None, 100, 0]]


@pytest.mark.parametrize(
    ("args", "config", "words"),
    [
        (["chat", "-o", "effort"], "", "KEY=VALUE"),
        (["chat", "-o", "top_p=1"], "", "effort, max_tokens, temperature"),
        (["chat", "-o", "max_tokens=many"], "", "a whole number"),
        (["chat", "-o", "temperature=nan"], "", "a number from 0"),
        (["chat"], "[options]\nmax_tokens = 0", "config.toml"),
        (["--backend", "codex", "--print", "-o", "temperature=0"], "", "built-in agent"),
        (["chat", "--schema", "missing.json"], "", "missing.json"),
        (["chat", "--schema", "bad.json"], "", "at $.type"),
    ],
)
def test_a_wrong_option_or_schema_is_refused_before_any_request(cli, scripted, args, config, words):
    server = scripted()
    cli.connect(server)
    cli.configure(config)
    (cli.cwd / "bad.json").write_text('{"type": "person"}')

    assert words in cli(*args, "Hi", code=2).stderr
    assert server.requests() == []


def test_an_option_is_changed_and_shown_during_a_session(cli, scripted):
    server = scripted()
    cli.connect(server)

    shown = cli("-o", "effort=high", input="/option effort= max_tokens=50\nHi\n").stdout

    assert "effort       not set\nmax_tokens   50\n" in shown
    assert "reasoning_effort" not in posts(server)[0]["body"]
    assert posts(server)[0]["body"]["max_tokens"] == 50


@pytest.fixture
def schema(cli):
    text = "\ufeff" + json.dumps(SCHEMA, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (cli.cwd / "my schema.json").write_bytes(text.encode())
    return "my schema.json"


@for_each(ONE_FOR_EACH_API)
def test_a_schema_gives_only_json_even_where_the_server_refuses_it(cli, scripted, schema, target):
    answer = {"thought": "Hm.", "text": 'Here:\n```json\n{"年龄": 3}\n```'}
    server = scripted(fallback=answer, provider=target.provider)
    connect(cli, target, server)

    done = cli("chat", "--schema", schema, "How old?")

    assert json.loads(done.stdout) == {"年龄": 3}
    assert "年龄" in json.dumps(posts(server)[-1]["body"], ensure_ascii=False)


@pytest.mark.parametrize(
    ("answer", "words"),
    [('{"年龄": "3"}', "is not of type 'integer'"), ("Three.", "not JSON"), ("NaN", "not JSON")],
)
async def test_a_reply_that_misses_the_schema_is_exit_1_and_kept(
    cli, scripted, schema, answer, words
):
    cli.connect(scripted(fallback={"text": answer}))

    done = cli("chat", "--schema", schema, "How old?", code=1)

    assert done.stdout == ""
    assert words in done.stderr
    async with linx.open() as client:
        assert (await (await client.threads.latest()).messages())[-1].thought == answer


def test_a_schema_never_fetches_what_it_refers_to(cli, scripted):
    server, other = scripted(fallback={"text": "{}"}), scripted()
    cli.connect(server)

    with pytest.raises(linx.BadInput, match="is not in the file"):
        linx.ask("Hi", schema={"$ref": f"{other.url}/schema.json"})

    assert other.requests() == []


def test_think_tags_stay_out_of_a_pipe(cli, scripted):
    server = scripted(fallback={"thought": "Secret plan.", "text": "42"}, provider="minimax")
    connect(cli, Target("minimax", "MiniMax-M3"), server, name="gw")

    assert cli("chat", "Hi").stdout == "42\n"


def test_a_chat_loads_no_prices_and_its_cost_can_be_shown_later(cli, scripted):
    target = attrs.evolve(ANTHROPIC, model="claude-haiku-4-5")
    connect(cli, target, scripted(provider="anthropic"))

    imports = cli("chat", "word " * 8000, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    shown = cli("--continue", input="/rewind\n/session\n").stdout

    assert "httpx" in imports
    assert "genai_prices" not in imports
    assert "Cost        $0.012" in shown


def test_an_unknown_cost_is_called_unknown(cli, scripted):
    cli.connect(scripted())

    assert "Cost        unknown" in cli(input="Hi\n/session\n").stdout


@for_each([*ONE_FOR_EACH_API, GEMINI])
async def test_a_thread_is_accepted_after_a_kill_during_a_call(cli, scripted, target):
    (cli.cwd / "a").write_text("text")
    waits = {"thought": "Then this.", "shell": "touch began; until test -e over; do sleep .1; done"}
    server = scripted(
        rule("go", read("a", thought="First this."), waits),
        rule("next", read("a", thought="Again."), {"text": "Fine."}),
        provider=target.provider,
    )
    connect(cli, target, server)
    with cli.start("--print", "--allow", "*", "go", stdin=subprocess.DEVNULL) as process:
        wait_until((cli.cwd / "began").exists)
        process.kill()
    (cli.cwd / "over").touch()

    assert cli("--print", "--continue", "next").stdout == "Fine.\n"

    assert server.refusals == []
    assert server.losses == []
    async with linx.open() as client:
        record = await client.sessions.latest()
        replies = [each.native for each in await client.sessions.messages(record.id) if each.native]
    assert [len(reply.parts) > 0 for reply in replies[:3]] == [True] * 3
    assert record.usage.input_tokens == sum(each["usage"]["input"] for each in posts(server))
