import json
import socket

import attrs
import pytest

from linx.adapters.helloloop.settings import JsonSettings
from linx.domain.delivery.result import GaveUpAlert, RunEndedAlert
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from linx.presentation.notices import MAX_LOG_TAIL
from linx.presentation.wording import Language
from linx.wiring.core import CoreWiring, Overrides
from tests.support.cli import KEY
from tests.support.folders import lay_out
from tests.support.mailbox import PASSWORD, REMOTE_HOST, USER, mailbox

ALERT = GaveUpAlert(
    repo="/home/商店",
    run_dir="/home/商店/.helloloop/runs/one",
    engine="codex",
    phase="review",
    task="cart",
    failure_class="auth",
    retries=5,
    message=f"401 for {KEY}",
    log_tail=f"login {PASSWORD}\n.\nlast line",
)


class Post:
    def __init__(self, home):
        core = CoreWiring(Overrides(env={"HOME": str(home)}))
        self.home, self.env, self.notices, self.secrets = home, core.env, [], core.secrets
        self.secrets.add(KEY)
        core.notices.add(self.notices.append)
        self.file = home / ".helloloop" / "settings.json"
        self.settings, self.alerts = core.settings, core.alerts

    def save(self, data):
        lay_out(
            self.file.parent, **{self.file.name: json.dumps(data) if type(data) is dict else data}
        )

    async def send(self, settings, alert=ALERT, language=Language.EN):
        self.save(settings)
        return await self.alerts.mail(alert, language)


@pytest.fixture
def post(tmp_path):
    return Post(tmp_path / "home")


@pytest.mark.parametrize("security", ["plain", "tls", "starttls"])
async def test_the_alert_arrives_with_its_facts_and_no_secret(
    post, tmp_path, monkeypatch, security
):
    async with mailbox(tmp_path, security) as box:
        monkeypatch.setenv("SSL_CERT_FILE", box.authority)
        assert await post.send(box.settings()), post.notices

    (mail,) = box.mails
    body = mail.get_content()
    assert box.encrypted == [security != "plain"]
    assert (mail["From"], mail["To"]) == (USER, "me@example.test")
    assert mail["Subject"] == "[linx] 商店: the loop stopped (auth)"
    for fact in (ALERT.run_dir, "codex", "review", "cart", "Retries: 5", "last line"):
        assert fact in body
    assert body.count("[secret]") == 2
    assert KEY not in body and PASSWORD not in body


async def test_a_secret_where_the_log_is_cut_leaves_no_part(post, tmp_path):
    alert = attrs.evolve(ALERT, log_tail=KEY + "." * (MAX_LOG_TAIL - 12))
    async with mailbox(tmp_path) as box:
        await post.send(box.settings(), alert, Language.ZH)

    assert "循环已停止" in box.mails[0]["Subject"]
    assert KEY[-12:] not in box.mails[0].get_content()


async def test_a_folder_name_adds_no_header(post, tmp_path):
    async with mailbox(tmp_path) as box:
        await post.send(box.settings(), attrs.evolve(ALERT, repo="/a\nBcc: x@example.test"))

    assert box.recipients == [["me@example.test"]]


@pytest.mark.parametrize("security", ["tls", "starttls"])
async def test_an_unknown_certificate_is_refused_unless_allowed(post, tmp_path, security):
    async with mailbox(tmp_path, security) as box:
        assert not await post.send(box.settings())
        assert "CERTIFICATE_VERIFY_FAILED" in post.notices[0] and not box.mails
        assert await post.send(box.settings({"rejectUnauthorized": False}))


@pytest.fixture
def remote_name(monkeypatch):
    """Make REMOTE_HOST, which linx takes for another machine, lead to this one."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest: resolve("127.0.0.1", *rest))


@pytest.mark.parametrize("host", ["127.0.0.1", REMOTE_HOST])
@pytest.mark.parametrize("secure", [None, True, False])
@pytest.mark.parametrize("security", ["starttls", "offered"])
async def test_starttls_is_used_without_being_asked_for(
    post, tmp_path, monkeypatch, remote_name, security, secure, host
):
    async with mailbox(tmp_path, security) as box:
        monkeypatch.setenv("SSL_CERT_FILE", box.authority)
        await post.send(box.settings({"host": host, "secure": secure, "starttls": None}))

    assert post.notices == []
    assert box.encrypted == [True]


@pytest.mark.parametrize("smtp", [{"starttls": True}, {"secure": True}, {"host": REMOTE_HOST}])
async def test_tls_that_is_needed_never_falls_back_to_plain_text(post, tmp_path, remote_name, smtp):
    async with mailbox(tmp_path, "plain") as box:
        assert not await post.send(box.settings(smtp))

    assert "STARTTLS" in post.notices[0]
    assert box.logins == 0
    assert not box.mails


async def test_a_password_for_another_machine_needs_its_certificate(post, tmp_path, remote_name):
    async with mailbox(tmp_path, "offered") as box:
        assert not await post.send(box.settings({"host": REMOTE_HOST}))

    assert "CERTIFICATE_VERIFY_FAILED" in post.notices[0]
    assert box.logins == 0


@pytest.mark.parametrize("security", ["plain", "offered"])
@pytest.mark.parametrize("smtp", [{}, {"host": REMOTE_HOST, "username": ""}])
async def test_a_relay_needs_no_certificate(post, tmp_path, remote_name, smtp, security):
    async with mailbox(tmp_path, security) as box:
        await post.send(box.settings(smtp, **{"from": USER}))

    assert box.encrypted == [security == "offered"]


@pytest.mark.parametrize(
    ("smtp", "email", "cause"),
    [
        ({"password": "another-password"}, {}, "535"),
        ({"password": "", "passwordEnv": "MAIL_PW"}, {}, "MAIL_PW is not set"),
        ({"host": ""}, {}, "has no smtp.host"),
        ({}, {"to": []}, "has no to"),
        ({}, {"to": "me@example.test, nobody@example.test"}, "refused nobody@example.test"),
        ({"port": 70000}, {}, "notifications.email.smtp.port must be"),
        ({}, {"events": ["never"]}, "events must be some of"),
    ],
)
async def test_a_failed_send_is_only_reported(post, tmp_path, smtp, email, cause):
    async with mailbox(tmp_path) as box:
        assert not await post.send(box.settings(smtp, **email))

    assert cause in post.notices[0]


async def test_a_silent_server_is_given_up_on(post, tmp_path):
    async with mailbox(tmp_path) as box:
        with socket.create_server(("127.0.0.1", 0)) as silent:
            smtp = {"port": silent.getsockname()[1], "timeoutSeconds": 0.1}
            assert not await post.send(box.settings(smtp))

    assert "timed out" in post.notices[0]


@pytest.mark.parametrize(("literal", "variable"), [("", PASSWORD), (PASSWORD, "not-this-one")])
async def test_a_literal_password_beats_its_variable(post, tmp_path, literal, variable):
    post.env["MAIL_PW"] = variable
    async with mailbox(tmp_path) as box:
        assert await post.send(box.settings({"password": literal, "passwordEnv": "MAIL_PW"}))


async def test_only_the_mail_that_was_asked_for_is_sent(post, tmp_path):
    ended = RunEndedAlert(repo="/shop", state="finished", done=3, total=3)
    async with mailbox(tmp_path) as box:
        assert not await post.send(box.settings(enabled=False))
        assert not await post.send(box.settings(), ended)
        assert await post.send(box.settings(events=["ended"]), ended)

    assert [mail["Subject"] for mail in box.mails] == [
        "[linx] shop: the run ended with 3 of 3 tasks done"
    ]
    assert not post.notices


CLEAN = '{\n "notifications": {"email": {"to": ["a@x.test", "b@x.test"], "smtp": {"port": 587}}}\n}'


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("587", '"587"'),
        CLEAN.replace('["a@x.test", "b@x.test"]', '" a@x.test；b@x.test; "'),
        CLEAN.replace("587", '587, "host": null'),
    ],
)
def test_settings_as_people_save_them_read_like_clean_ones(post, saved):
    post.save(saved)

    mail = post.settings.read().mail

    assert (mail.to, mail.smtp.port, mail.smtp.host) == (("a@x.test", "b@x.test"), 587, "")


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.encode("utf-16"), "is not UTF-8"),
        (CLEAN.replace("587", "587,"), "not valid JSON at line 2"),
        (CLEAN.replace('"to"', '"enabled": "yes", "to"'), "email.enabled must be true or false"),
    ],
)
def test_damaged_settings_name_the_cause_and_are_not_overwritten(post, saved, cause):
    post.save(saved)
    before = post.file.read_bytes()

    with pytest.raises(BadInput, match=cause):
        post.settings.remember_engine("codex", "/shop")

    assert post.file.read_bytes() == before


def test_remembering_an_engine_keeps_the_other_keys(post):
    post.save({"runtime": {"x": 1}, "defaultEngine": "claude"})

    post.settings.remember_engine("codex", "/a")
    post.settings.remember_engine("gemini", "/b")

    assert json.loads(post.file.read_text()) == {
        "runtime": {"x": 1},
        "defaultEngine": "claude",
        "lastSelectedEngine": "gemini",
        "confirmedEngines": {"/a": "codex", "/b": "gemini"},
    }


@pytest.mark.parametrize(
    ("env", "path"),
    [
        ({"HELLOLOOP_HOME": "/x"}, "/x/settings.json"),
        ({"HELLOLOOP_HOME": "/x", "HELLOLOOP_SETTINGS_FILE": "/y/s.json"}, "/y/s.json"),
    ],
)
def test_variables_move_the_settings(tmp_path, env, path):
    assert JsonSettings(tmp_path, env, Secrets()).path == path
