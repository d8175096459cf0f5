"""The `[notify]` settings, what a notification says, when one is sent, and Apprise itself."""

import asyncio
import json
import re
import socket
from datetime import UTC, datetime, timedelta

import attrs
import pytest

from linx.adapters.push.pusher import ApprisePusher
from linx.adapters.system.smtp import SmtpNotifier
from linx.adapters.system.web_lock import is_served, serving
from linx.domain.approval import Question
from linx.domain.delivery.issue import PullRequestStatus
from linx.domain.delivery.result import ApprovalAlert, Ending, GaveUpAlert, RunEndedAlert
from linx.domain.errors import BadInput
from linx.domain.notify import Push, service_name
from linx.presentation.notices import compose, compose_push
from linx.presentation.wording import Language, Translator
from linx.services.delivery.alerts import AlertContext, Alerts
from linx.wiring.core import CoreWiring, Overrides
from tests.support.ntfy import unused_port

LINK, TOKEN = "https://box.example:8765", "Qv83hd72Lm4xZ9aa"
NOW, WORDS = datetime(2027, 1, 4, 22, tzinfo=UTC), Translator(Language.EN)
URLS = 'urls = ["json://127.0.0.1:1"]\n'


def configured(cli, table):
    cli.configure(f"[notify]\n{table}")
    return CoreWiring(Overrides(env=cli.env))


def request(id, text="git push"):
    return ApprovalAlert(repo="/home/商店", task="cart", request=text, request_id=id)


@pytest.mark.parametrize(
    ("table", "error"),
    [
        (f'urls = "json://127.0.0.1/{TOKEN}"', "notify.urls must be a list"),
        (f'urls = ["{TOKEN}"]', "item 1 of notify.urls must be an Apprise URL"),
        (f"urls = {json.dumps(['json://127.0.0.1'] * 11)}", "may have 10"),
        ('events = ["end"]', "known: approval, ended, gaveUp"),
        ('link = "box.example:8765"', "must be an address"),
        ('link = "http://box:port"', "must be an address"),
        (f'link = "{LINK}/?token={TOKEN}"', "never the address that signs a browser in"),
        (f'link = "https://me:{TOKEN}@box"', "hold no password"),
        ("wait = inf", "at most 604800"),
    ],
)
def test_a_mistake_is_named_without_quoting_a_secret(cli, table, error):
    with pytest.raises(BadInput, match=error) as raised:
        _ = configured(cli, table).config

    assert TOKEN not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (f"ntfy://me:{TOKEN}@127.0.0.1:80/my-project-name", "ntfy://127.0.0.1:80"),
        (f"ntfy://127.0.0.1/my-project-name?token={TOKEN}", "ntfy://127.0.0.1"),
        (f"gotify://localhost/{TOKEN}", "gotify://localhost"),
        (f"chat://123456:{TOKEN}/42", "chat://"),
        (f"chat://user@{TOKEN}", "chat://"),
    ],
)
def test_the_token_in_a_url_is_a_secret_and_a_plain_name_is_not(cli, url, name):
    core = configured(cli, f'urls = ["{url}"]')

    assert TOKEN not in repr(core.config)
    assert (
        core.secrets.mask(f"{url} {TOKEN} my-project-name") == "[secret] [secret] my-project-name"
    )
    assert service_name(url) == name


def test_an_agents_text_holds_no_markup_mention_or_address():
    text = "@everyone <!here> [ok](https://x.test)\r\n# X-Click: *a* _b_ ~c~ ||d|| `e`\u202e\x1b"

    push = compose_push([request("r1", text)], WORDS, LINK, NOW)

    line, link = push.body.split("\n")
    assert not set(line) & set("@<>[]#*_~`\r\u202e\x1b")
    assert "://" not in line
    assert "||" not in line
    assert link == push.link == f"{LINK}/requests/r1"


def test_an_ordinary_command_reads_as_it_is():
    command = "sudo cat ~/my_notes.txt | grep -c 订单 && git push origin a:b"
    alert = attrs.evolve(request("r1", command), expires=NOW + timedelta(minutes=30))

    push = compose_push([alert], WORDS, "", NOW)

    assert push.body == f"• (cart) {command}\nRefused if unanswered in 30m 00s."
    assert push.link == ""


@pytest.mark.parametrize("language", Language)
def test_every_end_links_to_the_review_and_giving_up_to_the_run(language):
    translator = Translator(language)
    facts = dict.fromkeys(("run_dir", "engine", "phase", "failure_class", "message"), "x")
    gave_up = GaveUpAlert(repo="/a", task=None, retries=1, log_tail="LOG", run_id="R", **facts)

    for state in (*Ending, "interrupted"):
        ended = RunEndedAlert(repo="/a", state=state, done=1, total=2, run_id="R")
        assert compose_push([ended], translator, LINK, NOW).link == f"{LINK}/runs/R/review"
    push = compose_push([gave_up], translator, LINK, NOW)
    assert push.link == f"{LINK}/runs/R"
    assert "LOG" not in push.body
    assert compose(gave_up, translator, LINK).body.endswith(f"\n{LINK}/runs/R")


def test_the_end_of_a_run_names_its_pull_request():
    translator, url = Translator(Language.EN), "https://forge.test/ada/shop/pull/3"
    pull = PullRequestStatus(number=3, url=url, state="open", ci="failed", checks=("lint",))
    ended = RunEndedAlert(repo="/a", state=Ending.CI_RED, done=2, total=2, pull_request=pull)

    assert compose_push([ended], translator, "", NOW).body.endswith(f"CI still fails.\n{url}")
    assert f"{url} (ready for review; CI failed: lint)" in compose(ended, translator).body


@pytest.mark.parametrize("language", Language)
def test_a_run_on_a_branch_is_named_by_it_and_so_are_the_commands_to_type(language):
    translator, where = Translator(language), {"repo": "/code/shop", "branch": "linx/{a}"}
    ended = RunEndedAlert(state=Ending.FINISHED, done=1, total=1, **where)
    asking = ApprovalAlert(task="a", request="echo `linx loop stop`", **where)

    assert "shop (linx/{a})" in compose_push([ended], translator, "", NOW).title
    assert "`linx loop --branch 'linx/{a}' report`" in compose(ended, translator).body
    assert "`linx loop --branch 'linx/{a}' watch`" in compose(asking, translator).body
    assert asking.request in compose(asking, translator).body


class Phone:
    """A Pusher that keeps what it is sent, and a Clock that moves only in `passes`."""

    def __init__(self, core):
        self.pushes, self.moment = [], NOW
        self.alerts = Alerts(
            settings=core.settings,
            notifier=SmtpNotifier(),
            config=lambda: core.config.notify,
            pusher=self,
            is_served=lambda: is_served(core.homes.linx),
            secrets=core.secrets,
            clock=self,
            notice=pytest.fail,
        )

    async def send(self, push, urls):
        self.pushes.append(push)
        return []

    def now(self):
        return self.moment

    async def sleep(self, seconds):
        end = self.moment + timedelta(seconds=seconds)
        while self.moment < end:
            await asyncio.sleep(0)

    async def passes(self, seconds):
        for _ in range(seconds * 4):
            self.moment += timedelta(seconds=0.25)
            for _ in range(5):
                await asyncio.sleep(0)

    def ask(self, *ids):
        for id in ids:
            self.alerts.post(request(id), AlertContext(Language.EN))

    @property
    def pages(self):
        return [push.link.removeprefix(LINK) for push in self.pushes]


@pytest.fixture
def phone(cli):
    return Phone(configured(cli, f'{URLS}link = "{LINK}/"'))


async def test_requests_that_come_together_share_a_message(phone):
    phone.ask(*map(str, range(50)))
    await phone.passes(0)
    phone.alerts.withdraw("0")
    await phone.passes(90)

    (push,) = phone.pushes
    assert push.title == "[linx] 商店: 49 requests are waiting"
    assert push.body.endswith(f"• and 46 more\n{LINK}/")


async def test_a_stream_of_requests_slows_to_a_message_a_minute(phone):
    for id in "abcdef":
        phone.ask(id)
        await phone.passes(2)
    assert phone.pages == ["/requests/a", "/requests/b", "/requests/c"]

    phone.alerts.withdraw("d")
    await phone.passes(60)

    assert phone.pages[3:] == ["/"]
    assert "2 requests" in phone.pushes[3].title


@pytest.mark.parametrize(
    ("at_hand", "limit", "answered_after", "sent"),
    [(True, None, 55, 0), (True, None, 65, 1), (True, 20, 12, 1), (False, 600, 2, 1)],
)
async def test_a_person_at_the_terminal_gets_time_first(
    phone, at_hand, limit, answered_after, sent
):
    expires = limit and NOW + timedelta(seconds=limit)
    question = Question(
        id="q", created=NOW, thread_id="t", chat="c", message="Which?", fields=(), expires=expires
    )

    with phone.alerts.announcing(question, "/shop", at_hand, Language.EN):
        await phone.passes(answered_after)
    await phone.passes(70)

    assert len(phone.pushes) == sent


@pytest.mark.parametrize(
    ("table", "seconds"),
    [
        (URLS, 0),
        (f'link = "{LINK}"', 0),
        (f'{URLS}link = "{LINK}"\nevents = ["ended"]', 0),
        (f'{URLS}link = "{LINK}"', 1800),
    ],
)
def test_who_can_answer_remotely(cli, table, seconds):
    alerts = configured(cli, table).alerts

    with serving(cli.home), serving(cli.home):
        assert alerts.remote_answer_timeout() == 1800
    assert alerts.remote_answer_timeout() == seconds


async def test_doctor_names_each_url_that_fails_and_the_others_get_the_test(cli):
    received = []

    async def serve(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        length = int(head.partition("content-length:")[2].split()[0])
        received.append(json.loads(await reader.readexactly(length)))
        status = b"403 No" if received[-1]["topic"] == "hush" else b"200 OK"
        writer.write(b"HTTP/1.1 %b\r\nContent-Length: 0\r\n\r\n" % status)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        live, dead = (f"127.0.0.1:{p}" for p in (server.sockets[0].getsockname()[1], unused_port()))
        urls = [f"ntfy://{live}/open", f"ntfy://{live}/hush", f"json://me:pw@{dead}/{TOKEN}"]
        core = configured(cli, f"urls = {json.dumps([*urls, f'nosuch://127.0.0.1/{TOKEN}'])}")
        checked, tested = await core.alerts.diagnose(Language.ZH)
        await core.close()

    assert not checked.ok
    assert checked.detail.startswith("nosuch://127.0.0.1 (URL 4): Apprise cannot use this URL")
    assert [message["title"] for message in received] == ["[linx] 测试通知"] * 2
    assert "URL 1" not in tested.detail
    assert f"ntfy://{live} (URL 2)" in tested.detail
    assert "403" in tested.detail
    assert f"json://{dead} (URL 3)" in tested.detail
    assert "hush" not in tested.detail
    assert TOKEN not in checked.detail + tested.detail


async def test_a_service_that_never_answers_is_given_up_on(cli):
    core = configured(cli, "")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        pusher = ApprisePusher(core.children, core.env, seconds=0.1)

        failures = await pusher.send(Push(title="a", body="b"), [f"json://{address}?rto=600"])

    assert failures == [f"json://{address} (URL 1): no answer in 0.1 s"]


@pytest.mark.parametrize("language", Language)
@pytest.mark.parametrize("ending", Ending)
def test_a_run_on_a_cluster_is_to_be_pulled_and_not_run_again(ending, language):
    translator, place = Translator(language), {"repo": "/shop", "on_cluster": True}
    ended = RunEndedAlert(state=ending, done=1, total=2, **place)
    failure = {"engine": "e", "phase": "task", "failure_class": "auth", "message": "No."}
    gave_up = GaveUpAlert(run_dir="", task=None, retries=1, **failure, **place)

    push = compose_push([ended], translator, "", NOW)

    for text in (push.body, compose(ended, translator).body, compose(gave_up, translator).body):
        assert "`linx loop pull`" in text
        assert not re.search("again|same command|再次", text)
