"""Logins against an issuer that is stricter than the real one, and life without a login."""

import json
import subprocess
import sys

import httpx
import pytest

import linx
from linx.adapters.solid.identity.auth import LoginAuth
from linx.domain.errors import BadInput, NobodyToAsk, NotSignedIn, PodUnreachable
from linx.domain.login import Login, server_url
from linx.ports.identity import Dialogue
from tests.support.gateway import Gateway
from tests.support.issuer import StrictIssuer


@pytest.fixture
def issuer():
    started = StrictIssuer()
    yield started
    started.gateway.close()


@pytest.fixture
def elsewhere():
    started = Gateway()
    started.fault = lambda seen: (404, {}, b"")
    yield started
    started.close()


@pytest.fixture
def auth(cli):
    return cli.user_home / ".solid" / "auth"


async def log_in(issuer, *answers):
    replies = iter(answers)

    async def ask(question):
        return next(replies, None)

    async with linx.open() as client:
        login = await client.account.login(
            issuer.url, client_id="id", client_secret="the-secret", dialogue=Dialogue(ask=ask)
        )
        await client.account.sync()
    return login


def test_five_processes_share_one_refresh_and_xpod_finds_the_new_token(cli, issuer, auth):
    issuer.write_xpod_login(auth)

    processes = [cli.start("ai", "status") for _ in range(5)]

    assert [process.wait() for process in processes] == [0] * 5
    assert len(issuer.requests("/token")) == 1
    saved = json.loads((auth / "credentials.json").read_text())
    assert (saved["own"], saved["secrets"]["oidcAccessToken"]) == (1, issuer.access_token)
    assert cli.files_holding("refresh-token-1") == [
        "credentials.json",
        "solidClientAuthenticationUser%3As",
    ]


async def test_logout_revokes_and_leaves_others_sessions(cli, issuer, auth):
    issuer.write_xpod_login(auth)

    async with linx.open() as client:
        await client.account.logout()

    assert issuer.refresh_token.encode() in issuer.requests("/revocation")[0].body
    assert cli.files_holding("refresh-token") == []
    assert cli.files_holding("urn:x") == ["solidClientAuthenticationUser%3Aother"]


async def test_logout_works_while_the_issuer_is_down_and_says_so(issuer, auth):
    issuer.write_xpod_login(auth)
    issuer.gateway.close()
    shown = []

    async with linx.open() as client:
        await client.account.logout(dialogue=Dialogue(show=shown.append))

    assert "not revoked" in "".join(shown)
    assert not (auth / "credentials.json").exists()


async def test_an_ended_login_is_tried_once_and_kept(issuer, auth):
    issuer.write_xpod_login(auth)
    issuer.refresh_token = "another"

    async with linx.open() as client:
        for _ in range(3):
            with pytest.raises(NotSignedIn, match="linx login --url"):
                await client.account.sync()

    assert len(issuer.requests("/token")) == 1
    assert (auth / "credentials.json").exists()


async def test_an_issuer_that_fails_does_not_end_the_login(issuer, auth):
    issuer.write_xpod_login(auth)
    answer = issuer.gateway.fault
    async with linx.open() as client:
        issuer.access_token = "the Pod refuses the present one"
        issuer.gateway.fault = lambda s: (502, {}, b"") if s.path == "/token" else answer(s)
        with pytest.raises(PodUnreachable):
            await client.account.sync()

        issuer.gateway.fault = answer
        assert (await client.account.sync()).fetched == 0


async def test_dpop_and_its_nonce_are_given_where_demanded(issuer):
    issuer.nonce = "n-1"

    await log_in(issuer, f"{issuer.url}me/")

    assert issuer.gateway.seen[-1].headers["authorization"] == f"DPoP {issuer.access_token}"


async def test_a_profile_without_storage_is_asked_about(issuer, auth):
    with pytest.raises(NobodyToAsk, match="names no Pod"):
        await log_in(issuer)
    assert not (auth / "credentials.json").exists()

    assert (await log_in(issuer, f" {issuer.url}me ")).pod_url == f"{issuer.url}me/"


@pytest.mark.parametrize("predicate", ["pim/space#storage", "solid/terms#storage"])
async def test_a_pod_on_another_host_is_found_in_the_profile(issuer, elsewhere, predicate):
    issuer.profile = f"<#me> <http://www.w3.org/ns/{predicate}> <{elsewhere.url}pod/>."

    assert (await log_in(issuer)).pod_url == f"{elsewhere.url}pod/"
    assert "authorization" not in issuer.requests("/me/card")[0].headers
    assert elsewhere.seen[0].headers["authorization"].startswith("Bearer ")


async def test_no_secret_goes_to_an_endpoint_on_another_origin(issuer, elsewhere):
    issuer.endpoints = elsewhere.url

    with pytest.raises(NotSignedIn, match="no token endpoint of its own"):
        await log_in(issuer)

    assert elsewhere.seen == []


async def test_no_token_follows_a_redirect_or_a_listing_out_of_the_pod(issuer, elsewhere):
    await log_in(issuer, f"{issuer.url}me/")
    listing = f"<> <http://www.w3.org/ns/ldp#contains> <{elsewhere.url}.data/chat/x/>.".encode()
    issuer.gateway.fault = lambda seen: (
        (200, {}, listing) if "chat" in seen.path else (307, {"Location": elsewhere.url}, b"")
    )

    async with linx.open() as client:
        with pytest.raises(linx.LinxError, match="307"):
            await client.account.sync()
        auth = LoginAuth(client.account.whoami(), None)
    async with httpx.AsyncClient(auth=auth, trust_env=False) as http:
        with pytest.raises(NotSignedIn, match="sent nothing"):
            await http.get(elsewhere.url)

    assert elsewhere.seen == []


async def test_a_server_that_is_no_issuer_is_named(elsewhere):
    with pytest.raises(BadInput, match="not a Solid issuer"):
        await log_in(elsewhere)


@pytest.mark.parametrize(
    ("issuer_url", "runtime"),
    [
        ("https://id.undefineds.co/", "https://api.undefineds.co/v1"),
        ("https://home.example/", "https://home.example/v1"),
        ("https://home.example/v1/", "https://home.example/v1"),
    ],
)
def test_the_runtime_follows_from_the_issuer(issuer_url, runtime):
    login = Login(web_id="w", issuer=issuer_url, pod_url="https://pods.example/me/")

    assert login.runtime_url == runtime
    assert all(map(login.may_send_token_to, (runtime, issuer_url, login.pod_url)))
    assert not login.may_send_token_to(runtime.replace("https", "http"))


@pytest.mark.parametrize(
    ("typed", "url"),
    [(" Pod.Example:443 ", "https://pod.example/"), ("localhost:3000", "http://localhost:3000/")],
)
def test_an_address_as_people_type_it(typed, url):
    assert server_url(typed) == url


@pytest.mark.parametrize("typed", ["http://pod.example", "ftp://x", "a b", "", "https://u:p@x/"])
def test_an_unsafe_or_broken_address_is_refused(typed):
    with pytest.raises(BadInput):
        server_url(typed)


def test_a_damaged_login_is_named_and_logout_clears_it(cli, auth):
    auth.mkdir(parents=True)
    (auth / "credentials.json").write_text('{"url": ')

    assert "damaged" in cli("whoami", code=3).stderr
    cli("logout")
    assert "not logged in" in cli("pod", "sync", code=3).stderr


def test_a_client_login_needs_its_secret(cli, elsewhere):
    words = ["login", "--url", elsewhere.url, "--client-id", "x"]

    assert "together" in cli(*words, code=2).stderr
    assert "no client secret" in cli(*words, "--client-secret-stdin", input="\n", code=2).stderr
    assert elsewhere.seen == []


def test_logged_out_nothing_but_the_chosen_model_is_looked_up_or_called(cli, scripted):
    model = scripted()
    script = f"""
import asyncio, sys, linx
reached = set()
sys.addaudithook(lambda event, args: event == "socket.connect" and reached.add(args[1])
    or event == "socket.getaddrinfo" and reached.add(args[:2]))
async def main():
    async with linx.open() as client:
        await client.providers.connect("gw", base_url="{model.url}/v1", model="m")
        await client.account.status(), await client.threads.recent()
        print(sorted({{"httpx", "rdflib"}} & sys.modules.keys()))
        await (await client.threads.new()).ask("hi")
asyncio.run(main())
print("rdflib" in sys.modules, *(f"http://{{host}}:{{port}}" for host, port in reached))
"""

    done = subprocess.run(
        [sys.executable, "-c", script], env=cli.env, capture_output=True, text=True, check=True
    )

    assert done.stdout.splitlines() == ["[]", f"False {model.url}"]
