"""`linx web` over HTTP, as a browser without the script uses it: access, the inbox and Threads."""

import asyncio
import html
import os
import re
import ssl
import string
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import attrs
import httpx
import pytest
import trustme
from hypothesis import given

import linx
from linx.adapters.sqlite.store import SqliteStore
from linx.adapters.system.web_access import ADDRESS_SECONDS, FileWebAccess
from linx.domain.approval import (
    Approval,
    Audit,
    Choice,
    FormField,
    Question,
    Request,
    RequestOrigin,
    Verdict,
)
from linx.domain.errors import BadInput, StorageError
from linx.domain.session import SessionRecord, SessionStatus
from linx.domain.thread import Author, Message, Role
from linx.domain.tools import Diff, ToolKind
from linx.frontends.cli.parser import parse
from linx.frontends.web.guard import BODY_LIMIT, MAX_ATTEMPTS
from linx.frontends.web.routes import ROUTES
from linx.frontends.web.server import ListenOptions
from linx.presentation.wording.web import WORDS
from tests.support.cli import Linx
from tests.support.fake_sessions import configured_agent
from tests.support.mangling import examples, mangled_bytes
from tests.support.sdk import app_of
from tests.support.web import (
    WebServer,
    following,
    in_store,
    page_with,
    put,
    request_ids,
    waiting_request,
)

LINK = "https://box.example"
SCRIPT = {"Accept": "application/json", "X-Linx-Page": "/"}
PHONE = {"User-Agent": "Mozilla/5.0 (iPhone; CPU iPhone OS 17_0 like Mac OS X) Safari/604.1"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One server for the tests that leave it as usable as they found it."""
    cli = Linx(tmp_path_factory.mktemp("web"))
    cli.configure(f'[notify]\nlink = "{LINK}"\n')
    server = WebServer(cli)
    server.cli = cli
    yield server
    assert "Traceback" not in server.stop()


def stored(cli, cls, id):
    return in_store(cli, lambda store: store.get(cls, id))


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


@pytest.mark.parametrize(
    ("line", "handler"),
    [
        ("web", "web"),
        ("web --port 0 --host ::1", "web"),
        ("web --revoke all", "web"),
        ("web scraping tips", "session"),
        ("web --print scraping tips", "session"),
        ("--print web", "session"),
    ],
)
def test_web_is_a_command_only_where_the_rest_fits(line, handler):
    assert parse(line.split()).run.endswith(f":{handler}")


@pytest.mark.parametrize("line", ["web --prot 1", "web --port many", "web --port 1 tips"])
def test_a_mistyped_option_is_no_prompt(line, capsys):
    with pytest.raises(SystemExit):
        parse(line.split())
    assert "linx web --help" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"host": "0.0.0.0"}, "--insecure-http"),
        ({"host": ""}, "beyond loopback"),
        ({"tls_cert": "cert.pem"}, "both"),
        ({"port": 70000}, "not a port"),
    ],
)
def test_an_unsafe_or_wrong_address_is_refused_before_listening(given, said):
    with pytest.raises(BadInput, match=said):
        ListenOptions(**given)


def test_both_languages_name_the_same_facts():
    def facts(sentence):
        return {name for _, name, _, _ in string.Formatter().parse(sentence) if name}

    assert [key for key, (en, zh) in WORDS.items() if facts(en) != facts(zh)] == []


def test_the_address_gives_a_cookie_and_only_hashes_are_stored(shared):
    reply = shared.client(signed_in=False).get(shared.address)

    assert (reply.status_code, reply.headers["location"]) == (303, "/")
    assert "HttpOnly" in reply.headers["set-cookie"]
    assert "SameSite=lax" in reply.headers["set-cookie"]
    assert shared.cli.files_holding(shared.address.rpartition("=")[2]) == []
    assert shared.cli.files_holding(*reply.cookies.values()) == []


def test_a_pasted_address_leads_on_to_the_page_that_was_asked_for_and_to_no_other_site(shared):
    def lands(next):
        client = shared.client(signed_in=False)
        reply = client.get("/sign-in", params={"token": shared.address, "next": next})
        return reply.headers["location"]

    assert lands("/requests/a") == "/requests/a"
    assert lands("//other.example") == "/"
    assert lands("/\\other.example") == "/"


def test_without_the_cookie_every_route_gives_nothing_and_changes_nothing(shared):
    put(shared.cli, waiting_request("all", "cat private-plan"))
    owner, access = shared.client(), shared.cli.home / "web" / "access.json"
    before, (cookie_name,) = access.read_text(), owner.cookies.keys()
    # `all` is the request's id, and for a device's id it would revoke every one.
    routes = [(method, re.sub(r"{.*?}", "all", path)) for method, path, _ in ROUTES]
    routes += [("GET", "/app.css"), ("GET", "/app.js"), ("POST", "/language"), ("GET", "/other")]
    # The token of a sign-in address is no cookie.
    cookies = ["", f"{cookie_name}=guess", f"{cookie_name}={shared.address.rpartition('=')[2]}"]
    stranger = shared.client(signed_in=False)

    replies = [
        stranger.request(
            method, path, data={"verdict": "accept"}, headers={"Cookie": cookie, "Accept": accept}
        )
        for method, path in routes
        for cookie in cookies
        for accept in ("text/html", "text/event-stream")
    ]

    assert {reply.status_code for reply in replies} == {401}
    assert {text_of(reply) for reply in replies} == {text_of(stranger.get("/"))}
    assert "private-plan" not in stranger.get("/").text
    assert "private-plan" in owner.get("/").text
    assert stored(shared.cli, Approval, "all").status == "pending"
    assert access.read_text() == before


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:9000", "http://localhost:9000", 303),
        ("[::1]:9000", "http://[::1]:9000", 303),
        ("box.example", LINK, 303),
        ("127.0.0.1:9000", LINK, 303),
        ("other.example", "http://other.example", 403),
        ("localhost.other.example", "http://localhost.other.example", 403),
        ("localhost:9000", "http://other.example", 403),
        ("localhost:9000", "http://localhost:3000", 403),
        ("localhost:9000", "null", 403),
        ("localhost:9000", None, 403),
    ],
)
def test_host_and_origin_must_be_the_pages_own(shared, host, origin, status):
    put(shared.cli, waiting_request(id := os.urandom(4).hex()))
    client = shared.client()
    del client.headers["Origin"]
    headers = {"Host": host} | ({"Origin": origin} if origin else {})

    reply = client.post(f"/requests/{id}", data={"verdict": "accept"}, headers=headers)

    assert reply.status_code == status
    assert stored(shared.cli, Approval, id).status == ("approved" if status == 303 else "pending")


FORMS = {
    "application/x-www-form-urlencoded": b"verdict=decline&reason=%E5%A5%BD&back=%2Fruns",
    "multipart/form-data; boundary=b": (
        b'--b\r\nContent-Disposition: form-data; name="verdict"\r\n\r\ndecline\r\n--b--\r\n'
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("kind", FORMS)
def test_a_mangled_refusal_approves_nothing_and_is_no_error_of_the_server(shared, kind):
    client = shared.client(**{"Content-Type": kind})

    @examples(3)
    @given(mangled_bytes(FORMS[kind]))
    def send(body):
        put(shared.cli, waiting_request(id := os.urandom(4).hex()))

        assert client.post(f"/requests/{id}", content=body).status_code in (303, 400)
        assert stored(shared.cli, Approval, id).status != "approved"

    send()


def test_every_reply_has_the_strict_headers_and_a_body_has_a_limit(shared):
    client = shared.client()
    too_large = client.post("/devices", content=b"x" * (BODY_LIMIT + 1))
    replies = [
        client.get("/"),
        client.get("/nothing"),
        too_large,
        shared.client(signed_in=False).get("/"),
    ]

    assert [reply.status_code for reply in replies] == [200, 404, 413, 401]
    assert client.post("/devices", content=iter([b"x"])).status_code == 411
    for reply in replies:
        assert reply.headers["cache-control"] == "no-store"
        assert "default-src 'none'; script-src 'self';" in reply.headers["content-security-policy"]
        assert "unsafe" not in reply.headers["content-security-policy"]


def test_a_request_is_shown_whole_and_stays_text(shared):
    command = (
        "echo '<script>alert(1)</script>' \u202egnp.exe \x1b[2J \u200b" + " long" * 5000 + " END"
    )
    diff = Diff(path="a<b>.py", old="one\n", new="".join(f"line {n}\n" for n in range(3000)))
    origin = RequestOrigin(repo="/code/shop", task_id="t7", task_title="<i>Pay", pid=os.getpid())
    request = Request(kind=ToolKind.EDIT, title="", command=command, diffs=(diff,))
    expires = datetime.now(UTC) + timedelta(hours=1)
    put(shared.cli, waiting_request("whole", request=request, origin=origin, expires=expires))

    page = shared.client().get("/requests/whole")

    assert "<script>alert(1)</script>' \\u202egnp.exe \\x1b[2J \\u200b long" in text_of(page)
    assert "<script>alert" not in page.text
    assert "long END" in text_of(page)
    assert "a<b>.py @@ -1 +1,3000 @@ -one +line 0" in text_of(page)
    assert "+line 2999" in text_of(page)
    assert "Task t7 <i>Pay" in text_of(page)
    assert f'datetime="{expires.isoformat(timespec="seconds")}"' in page.text


def test_of_racing_decisions_one_stands_and_each_loser_is_told(shared):
    put(shared.cli, waiting_request("race"))
    clients = [shared.client(**SCRIPT) for _ in range(4)]

    def tap(number):
        form = {"verdict": ("accept", "decline")[number % 2], "back": "/"}
        return clients[number].post("/requests/race", data=form).json()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(tap, range(4)))

    decision = stored(shared.cli, Approval, "race").decision
    (winner,) = (number for number, result in enumerate(results) if result["ok"])
    assert decision.allows == (winner % 2 == 0)
    assert sum(f"on {decision.device}" in result["message"] for result in results) == 3


def test_a_question_takes_only_answers_that_fit_its_form(shared):
    choices = (Choice(value="pg", label="PostgreSQL"), Choice(value="lite", label="SQLite"))
    fields = (
        FormField(name="db", label="Database", choices=choices, required=True),
        FormField(name="also", label="Also", type="array", choices=choices),
        FormField(name="size", label="Size", type="integer"),
        FormField(name="now", label="Now", type="boolean"),
        FormField(name="note", label="Note"),
    )
    like = waiting_request("q")
    question = Question(
        id="q", created=like.created, thread_id="t", message="?", fields=fields, origin=like.origin
    )
    put(shared.cli, question)
    client = shared.client()
    form = {"field-0": "1", "field-1": ["0", "1"], "field-2": "3", "field-3": "no"}

    def refusal(**changes):
        return text_of(client.post("/requests/q", data=form | changes))

    assert "PostgreSQL" in client.get("/").text
    assert "“Database” needs an answer" in refusal(**{"field-0": ""})
    assert "Pick one of the choices" in refusal(**{"field-0": "7"})
    assert "takes a whole number" in refusal(**{"field-2": "3.5"})
    answered = text_of(client.post("/requests/q", data=form, follow_redirects=True))
    assert "Answer sent." in answered
    assert "Database SQLite Also PostgreSQL SQLite Size 3 Now No" in answered
    content = stored(shared.cli, Question, "q").answer.content
    assert content == {"db": "lite", "also": ["pg", "lite"], "size": 3, "now": False}


def test_threads_of_all_agents_are_paged_and_searched(shared):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    records = [
        SessionRecord(
            id=f"s{n}",
            thread_id=f"s{n}",
            created=start + timedelta(minutes=n),
            workspace="/code/shop",
            backend=("codex", "linx")[n % 2],
            title=f"Topic {n}.",
            status=SessionStatus.COMPLETED,
        )
        for n in range(30)
    ]
    records += [
        Message(
            id=f"m{n}",
            thread_id="s0",
            created=start + timedelta(seconds=n),
            role=Role.ASSISTANT,
            author=Author.AGENT,
            text="**购物车** <img src=x> ![a](http://other.example/a)" if n == 3 else f"Step {n}.",
        )
        for n in range(60)
    ]
    put(shared.cli, *records)
    client = shared.client()

    def titles(**query):
        return re.findall(r"Topic (\d+)\.", client.get("/threads", params=query).text)

    assert titles() + titles(page=2) == [str(n) for n in reversed(range(30))]
    assert titles(page=2) == ["4", "3", "2", "1", "0"]
    assert titles(q="购物车") == ["0"]
    assert "<mark>Step</mark>" in client.get("/threads?q=steps").text
    assert "No Thread matches" in client.get("/threads?q=zebra").text
    assert client.get("/threads?page=-1").status_code == 400
    assert client.get("/threads/missing").status_code == 404
    assert "Step 59." in client.get("/threads/s0").text
    found = client.get("/threads/s0?at=m3").text
    assert "<strong>购物车</strong> &lt;img src=x&gt; ![a](http://other.example/a)" in found
    assert "Step 59." not in found
    with following(client, "/threads/s0") as events:
        next(events)
        later = attrs.evolve(records[-1], id="m60", text="One more.", created=datetime.now(UTC))
        put(shared.cli, later, attrs.evolve(records[0], modified=later.created))
        assert "Step 59." in page_with(events, "One more.")


def test_the_language_is_the_browsers_until_one_is_chosen(shared):
    client = shared.client(**{"Accept-Language": "fr, zh-CN;q=0.9, en;q=0.8"})

    assert "待办" in client.get("/").text
    assert "没有请求 lost" in client.get("/requests/lost").text
    assert "没有地址或设备" in client.post("/devices/lost/revoke", headers=SCRIPT).json()["message"]
    assert "Devices" in client.post("/language?to=en&next=/threads", follow_redirects=True).text


def test_a_sessions_requests_are_answered_from_the_page(cli, web):
    steps = [{"run": "touch one"}, {"run": "touch one"}, {"run": "touch two"}]
    configured_agent(cli, {"match": "go", "steps": steps})
    phone = web().client(**PHONE)
    with following(phone) as events:
        assert "Nothing needs you" in next(events)[1]
        session = cli.start("--backend", "fake", "--plain", "--approval-timeout", 600, "go")
        shown = page_with(events, "touch one")
        (first,) = request_ids(shown)
        phone.post(f"/requests/{first}", data={"verdict": "accept_for_session", "rules": "exact"})
        (second,) = request_ids(page_with(events, "touch two"))
        phone.post(f"/requests/{second}", data={"verdict": "decline", "reason": "Use three"})
        page_with(events, "Nothing needs you")
    terminal = session.communicate()[1]

    audits = in_store(cli, lambda store: store.list(Audit))
    (device,) = {audit.device for audit in audits if audit.by == "person"}
    assert "work space" in shown
    assert sorted(path.name for path in cli.cwd.iterdir()) == ["one"]
    assert re.fullmatch(r"Safari, iPhone \(\w{8}\)", device)
    assert f"Refused by you on {device}: touch two (Use three)" in terminal
    assert "by a grant" in terminal


def test_a_terminal_that_answers_first_wins_and_a_dead_processes_request_goes(cli, web):
    configured_agent(cli, {"match": "go", "steps": [{"run": "touch one"}, {"run": "touch two"}]})
    client = web().client(**SCRIPT)
    session = cli.start("--backend", "fake", "--plain", "--approval-timeout", 600, "go")
    with following(client) as events:
        (first,) = request_ids(page_with(events, "touch one"))
        session.stdin.write("y\n")
        session.stdin.flush()
        (second,) = request_ids(page_with(events, "touch two"))
        late = client.post(f"/requests/{first}", data={"verdict": "decline"}).json()
        session.kill()
        page_with(events, "Nothing needs you")
    session.communicate()

    assert not late["ok"]
    assert "It was allowed in the terminal" in late["message"]
    assert not client.post(f"/requests/{second}", data={"verdict": "accept"}).json()["ok"]
    assert stored(cli, Approval, second).status == "pending"


def test_devices_outlast_a_restart_until_they_are_revoked(cli, web, tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    pem = tmp_path / "both.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = ("--tls-cert", pem, "--tls-key", pem)
    first = web(*tls)
    laptop, phone = first.client(verify=trust), first.client(verify=trust, **PHONE)
    assert all(cookie.secure for cookie in phone.cookies.jar)
    with following(phone) as events:
        next(events)
        first.stop()
    assert first.process.returncode == 130

    second = web(*tls, port=first.port)
    added = re.search(r"https://\S+token=[\w-]+", laptop.post("/devices").text)[0]
    tablet = second.client(signed_in=False, verify=trust)
    assert tablet.get(added, follow_redirects=True).status_code == 200
    phone_id, address_id = re.search(
        r"(\w{8}) .*iPhone.* (\w{8})", cli("web", "--list").stdout
    ).groups()
    with following(phone) as events:
        next(events)
        cli("web", "--revoke", phone_id)
        assert [name for name, _ in events] == ["revoked"]
    assert phone.get("/").status_code == 401
    assert laptop.get("/").status_code == 200

    tablet.post(f"/devices/{address_id}/revoke")
    assert laptop.get("/").status_code == 401
    statuses = [laptop.get(first.address).status_code for _ in range(MAX_ATTEMPTS + 1)]
    assert statuses == [401] * MAX_ATTEMPTS + [429]
    assert tablet.get("/").status_code == 200


def test_an_address_expires_before_its_devices_and_a_damaged_file_lets_nobody_in(tmp_path):
    class Clock:
        at = datetime.now(UTC)

        def now(self):
            return self.at

    access = FileWebAccess(path := tmp_path / "access.json", clock := Clock())
    device = access.sign_in(address := access.new_address(), "Firefox")
    clock.at += timedelta(seconds=ADDRESS_SECONDS)

    assert access.sign_in(address, "Firefox") is None
    assert access.device(device).name == "Firefox"
    path.write_text("{")
    with pytest.raises(StorageError, match="Delete it"):
        access.device(device)


async def test_a_program_serves_the_page_for_the_length_of_a_block(cli):
    put(cli, waiting_request("a"))
    phone = httpx.AsyncClient(trust_env=False, timeout=60)
    async with linx.open(env=cli.env) as client, phone:
        async with linx.serve_web(client, port=0, lang="zh") as address:
            page = await phone.get(address, follow_redirects=True)
            assert (request_ids(page.text), "允许" in page.text) == (["a"], True)
        with pytest.raises(httpx.TransportError):
            await phone.get(address)


async def test_the_inbox_does_not_wait_for_the_pod_and_answers_other_machines(cli):
    class SlowPod(SqliteStore):
        awake = asyncio.Event()

        async def list(self, cls, **where):
            await self.awake.wait()
            return await super().list(cls, **where)

    pod = SlowPod()
    await pod.put(waiting_request("far"))
    put(cli, waiting_request("near"), waiting_request("late", expires=datetime.now(UTC)))
    async with linx.open(env=cli.env, pod=pod) as client:
        inbox = app_of(client).web.inbox
        assert [item.request.id for item in await inbox.waiting()] == ["near"]

        pod.awake.set()
        while len(items := await inbox.waiting()) < 2:
            await asyncio.sleep(0.01)
        assert [(item.request.id, item.elsewhere) for item in items] == [
            ("far", True),
            ("near", False),
        ]

        await inbox.decide("far", Verdict.ACCEPT, reason="", widened=(), device="Phone")
        assert [item.request.id for item in await inbox.waiting()] == ["near"]
    assert (await pod.get(Approval, "far")).decision.device == "Phone"
    await pod.close()
