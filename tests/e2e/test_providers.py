"""`linx ai`, `linx models`, and which provider a model's name leads to."""

import json
import sys

import pexpect
import pytest

import linx
from linx.adapters.replica import LocalIdentity
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.errors import AgentFailure, BadInput, FailureClass, NotSignedIn, PodUnreachable
from linx.domain.login import Login
from tests.support.cli import BIN, KEY
from tests.support.raw_server import closed_url, document, error
from tests.support.sdk import app_of

OTHER_KEY = "sk-other-0123456789wxyz"


def test_a_key_is_stored_shown_masked_and_erased(cli, server):
    url = f"{server.url}/v1"
    options = ("--base-url", url, "--model", "m", "--backend", "Codex")

    said = cli("ai", "connect", "GW", "--api-key-stdin", *options, input=f"\ufeff{KEY}\r\n").stdout
    shown = cli("ai", "status").stdout

    assert "will now use it: codex." in said and server.bodies == []
    assert shown.split()[:4] == ["gw", url, "m", "****cdef"] and KEY not in said + shown
    assert json.loads(cli("ai", "status", "gw", "--json").stdout)["providers"] == [
        {
            "provider": "gw",
            "baseUrl": url,
            "api": "chat",
            "model": "m",
            "maskedKey": "****cdef",
            "backends": ["codex"],
        }
    ]
    assert cli.files_holding(KEY) == ["pod.sqlite"]

    cli("ai", "disconnect", "gw")

    assert "linx ai connect gw" in cli("ai", "status", "gw", code=3).stderr
    assert cli.files_holding(KEY) == []


def test_a_missing_key_is_asked_for_unseen(cli):
    terminal = pexpect.spawn(
        str(BIN / "linx"), ["ai", "connect", "claude"], env=cli.env, timeout=60
    )
    terminal.expect("API key")
    terminal.sendline(KEY)
    rest = terminal.read().decode()

    assert terminal.wait() == 0
    assert "Connected anthropic" in rest and "use it: claude" in rest and KEY not in rest


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["openai"], "--api-key-stdin"),
        (["openai", "--api-key-stdin"], "No key was given"),
        (["openai", "--api-key", KEY, "--backend", "nope"], "no backend 'nope'"),
    ],
)
def test_a_wrong_connect_stores_nothing(cli, args, words):
    assert words in cli("ai", "connect", *args, code=2).stderr
    assert cli.files_holding(KEY) == []


def test_models_lists_one_id_at_the_start_of_each_line(cli, server):
    server.answer(document({"data": [{"id": "a", "context_window": 8192}, {"id": "b\nc"}]}))
    cli.connect(server)

    assert [line.split()[0] for line in cli("models").stdout.splitlines()] == ["a", "b"]
    listed = json.loads(cli("models", "gw", "--json").stdout)
    assert listed.pop("models")[0] == {"id": "a", "ownedBy": None, "contextWindow": 8192}
    assert listed == {"source": "gw", "offline": False, "cause": None}


def test_models_falls_back_when_unreachable_but_not_for_a_refused_key(cli, server):
    server.answer(error(401, "no"))
    cli.connect(server)
    assert cli("models", code=3).stdout == ""

    cli("ai", "connect", "gw", "--base-url", closed_url())
    done = cli("models")

    assert [line.split()[0] for line in done.stdout.splitlines()] == ["linx-lite", "linx", "m"]
    assert "offline" in done.stderr


async def test_the_offline_snapshot_needs_no_pod():
    class Down:
        async def models(self):
            raise AgentFailure("no network", FailureClass.NETWORK)

    class FarPod(SqliteStore):
        async def list(self, kind, **where):
            raise PodUnreachable("no network")

    identity = LocalIdentity(Login(web_id="me", issuer="urn:issuer", has_runtime=False))
    async with linx.open(runtime=Down(), pod=FarPod(), identity=identity) as client:
        with pytest.raises(PodUnreachable):
            await client.providers.status()
        listed = await client.models.list()

    assert (listed.offline, [each.id for each in listed.models]) == (True, ["linx-lite", "linx"])


async def test_what_is_pasted_is_cleaned(connected):
    made = await connected.providers.connect(
        " My-GW ", api_key=f'"Bearer {KEY}"\n', base_url=" HTTP://LocalHost:9/v1/chat/completions/"
    )

    assert (made.provider, made.base_url, made.api_key) == ("my-gw", "http://localhost:9/v1", KEY)


@pytest.mark.parametrize(
    "wrong",
    [
        {"provider": "local"},
        {"provider": "a/b"},
        {"base_url": None},
        {"base_url": "localhost:9"},
        {"base_url": "http://localhost:port"},
        {"base_url": f"http://me:{KEY}@localhost:9"},
        {"api_key": f"{KEY}\r\nX-Other: 1"},
        {"api_key": f"{KEY}，"},
    ],
)
async def test_wrong_values_are_refused_without_repeating_a_key(connected, wrong):
    values = {"provider": "new", "base_url": "http://localhost:9", "api_key": KEY} | wrong

    with pytest.raises(BadInput) as caught:
        await connected.providers.connect(**values)

    assert KEY not in str(caught.value)
    assert [each.provider for each in await connected.providers.status()] == ["gw"]


async def test_connecting_again_changes_only_what_is_given(connected, cli):
    assert (await connected.providers.connect("gw", model="n")).api_key == KEY
    assert (await connected.providers.connect("gw", api_key=OTHER_KEY)).model == "n"
    assert cli.files_holding(KEY) == []


@pytest.mark.parametrize(
    ("name", "route"),
    [
        (None, "last/l"),
        ("x", "last/x"),
        ("gw/", "gw/m"),
        ("GW/deepseek/chat", "gw/deepseek/chat"),
        ("deepseek/chat", "last/deepseek/chat"),
        ("local", "local/HuggingFaceTB/SmolLM2-360M-Instruct"),
        ("local/~/my model", "local/~/my model"),
    ],
)
async def test_a_name_leads_to_its_provider_or_else_to_the_last(connected, server, name, route):
    await connected.providers.connect("last", base_url=server.url, model="l")

    assert (await app_of(connected).models.route(name)).name == route


async def test_with_no_model_the_three_ways_are_named():
    async with linx.open() as client:
        with pytest.raises(NotSignedIn, match=r"(?s)linx login.*linx ai connect.*--model local"):
            await app_of(client).models.route()


async def test_an_intel_mac_is_told_that_the_embedded_model_has_no_build(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setitem(sys.modules, "mistralrs", None)

    async with linx.open() as client:
        with pytest.raises(AgentFailure, match="no build for an Intel Mac"):
            await app_of(client).models.complete("", "hi", model="local")
