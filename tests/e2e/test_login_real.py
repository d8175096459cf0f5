"""Logging in at a real Solid server."""

import json
import stat
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from tests.support.cli import KEY, Linx
from tests.support.fake_agent import FakeAgent

pytestmark = pytest.mark.real


def in_browser(cli, user, *, paste=False, remember=True):
    process = cli.start("login", "--url", user.server.url, "--no-browser")
    address = next(line for line in process.stdout if line.startswith("http")).strip()
    last = user.consent(address, remember=remember, follow=not paste)
    out, err = process.communicate(f"nonsense\r\n  {last}\r\n" if paste else None, timeout=120)
    return process.returncode, out + err, address


def auth_file(cli, name="credentials.json"):
    return cli.user_home / ".solid" / "auth" / name


def expire(cli):
    saved = json.loads(auth_file(cli).read_text())
    saved["secrets"]["oidcExpiresAt"] = "2020-01-01T00:00:00.000Z"
    auth_file(cli).write_text(json.dumps(saved))
    return saved["secrets"]


def token_requests(solid):
    return [seen for seen in solid.gateway.seen if seen.path == "/.oidc/token"]


def test_a_browser_login_is_refreshed_once_by_five_processes_and_then_revoked(cli, solid):
    alice = solid.user()
    code, said, address = in_browser(cli, alice)

    assert (code, alice.web_id in said) == (0, True), said
    assert parse_qs(urlsplit(address).query)["code_challenge_method"] == ["S256"]
    me = json.loads(cli("whoami", "--json").stdout)
    assert [*me] == ["webId", "issuer", "method", "podUrl", "expires", "runtimeUrl"]
    # This server's profiles name no storage, so the Pod was found by its Link header.
    assert (me["webId"], me["podUrl"], me["runtimeUrl"]) == (alice.web_id, alice.pod, None)
    files = [path for path in auth_file(cli).parent.rglob("*") if path.is_file()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}

    secrets = expire(cli)
    solid.gateway.seen.clear()
    processes = [cli.start("ai", "status") for _ in range(5)]
    assert [process.wait() for process in processes] == [0] * 5
    assert len(token_requests(solid)) == 1

    [session] = [json.loads(p.read_text()) for p in files if "AuthenticationUser" in p.name]
    cli("logout")
    refresh = {"grant_type": "refresh_token", "refresh_token": secrets["oidcRefreshToken"]}
    client = session["clientId"], session["clientSecret"]
    again = httpx.post(f"{solid.url}.oidc/token", data=refresh, auth=client, trust_env=False)
    assert again.json()["error"] == "invalid_grant"
    assert cli.files_holding(secrets["oidcRefreshToken"]) == []
    cli("whoami", code=3)


def test_a_pasted_address_logs_in_and_a_forgotten_client_asks_once_for_a_new_login(cli, solid):
    code, said, _ = in_browser(cli, solid.user(), paste=True)
    assert (code, "not this login's address" in said) == (0, True), said

    [path] = auth_file(cli, "oidc-storage").glob("*AuthenticationUser*")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"clientId": "forgotten"}))
    expire(cli)
    solid.gateway.seen.clear()

    assert cli("pod", "sync", code=3).stderr.count("linx login") == 1
    assert len(token_requests(solid)) == 1
    assert auth_file(cli).exists()


def test_a_failed_login_says_why_and_keeps_the_earlier_one(cli, solid):
    alice, bob = solid.user(), solid.user()
    alice.login(cli)

    code, said, _ = in_browser(cli, bob, remember=False)
    bob.client_secret = "not the secret"
    wrong = bob.login(cli, code=3)

    assert (code, "no refresh token" in said) == (3, True), said
    assert "client id and secret" in wrong.stderr
    assert cli("whoami").stdout == alice.web_id + "\n"


def test_a_thread_and_its_key_go_on_under_another_home(cli, solid, scripted, tmp_path):
    alice, model, other = solid.user(), scripted(), Linx(tmp_path / "other")
    agent = FakeAgent(tmp_path / "agent")
    agent.install(tmp_path / "bin", "claude-code-acp")
    cli.connect(model, "claude")
    cli("chat", "first, from 这里")

    alice.login(cli, "--upload")
    alice.login(other)
    other("chat", "--continue", "second")
    other("--backend", "claude", "-p", "hi", env={"PATH": f"{tmp_path}/bin:{other.env['PATH']}"})
    other("pod", "sync")
    cli("chat", "--continue", "third")

    sent = [each for each in model.requests()[-1]["body"]["messages"] if each["role"] != "system"]
    assert [each["content"] for each in sent] == ["first, from 这里", "ok", "second", "ok", "third"]
    assert KEY in agent.starts()[0]["env"].values()
    assert cli.files_holding(KEY) == other.files_holding(KEY) == []

    assert "Copied 1 key" in other("logout", input="y\n").stdout
    solid.gateway.close()
    assert "****cdef" in other("ai", "status", "gw").stdout
    assert "Cannot reach your Pod" in cli("ai", "status", "gw", code=1).stderr


def test_someone_else_is_sent_nothing_of_the_first_account(cli, solid, scripted):
    alice, bob = solid.user(), solid.user()
    solid.gateway.runtime = scripted().url
    alice.login(cli)
    solid.gateway.fault = lambda seen: (503, {}, b"") if seen.method == "PATCH" else None
    cli("chat", "for Alice alone")
    assert "Not yet synced: 4 records" in cli("logout").stdout
    solid.gateway.mend()

    bob.login(cli, "--upload")
    assert "nothing to continue" in cli("chat", "--continue", "hi", code=2).stderr
    cli("chat", "for Bob")
    cli("pod", "sync")

    assert json.loads(cli("pod", "status", "--json").stdout) == {
        "pod": bob.pod,
        "webId": bob.web_id,
        "waiting": 0,
        "localOnly": 0,
        "waitingForOthers": {alice.web_id: 4},
    }
    held = bob.graph(".data/").serialize(format="nt")
    assert ("for Bob" in held, "Alice" in held, alice.pod in held) == (True, False, False)
    alice.login(cli)
    cli("pod", "sync")
    held = alice.graph(".data/").serialize(format="nt")
    assert ("for Alice alone" in held, "Bob" in held) == (True, False)


def test_the_token_goes_to_the_runtime_and_the_key_to_its_provider(cli, solid, scripted):
    alice, provider = solid.user(), scripted(fallback={"text": "from the provider"})
    solid.gateway.runtime = scripted(fallback={"text": "from the runtime"}).url
    alice.login(cli)
    cli.connect(provider)
    token = json.loads(auth_file(cli, "linx.json").read_text())["accessToken"]

    replies = [cli("chat", *model, "hi").stdout.strip() for model in ([], ["-m", "gw/m"])]

    assert replies == ["from the runtime", "from the provider"]
    [asked] = [seen for seen in solid.gateway.seen if seen.path == "/v1/chat/completions"]
    assert asked.headers["authorization"] == f"Bearer {token}"
    assert json.loads(asked.body)["model"] == "linx-lite"
    assert (KEY in provider.log.read_text(), token in provider.log.read_text()) == (True, False)
    assert cli.files_holding(token) == ["linx.json"]
    assert f"{solid.url}v1" in cli("whoami", "--verbose").stdout


def test_a_pod_that_demands_dpop_gets_it(cli, solid, scripted):
    alice = solid.user()

    def demand(seen):
        if seen.headers.get("authorization", "").startswith("Bearer"):
            return 401, {"WWW-Authenticate": 'DPoP algs="ES256"'}, b""
        return None

    solid.gateway.fault = demand
    code, said, _ = in_browser(cli, alice)
    assert code == 0, said
    cli.connect(scripted())

    solid.gateway.mend()
    assert KEY in alice.graph("settings/credentials.ttl").serialize(format="nt")
