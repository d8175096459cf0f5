"""The sinks mask secrets by themselves, and leave whole what must be read back."""

import html

import attrs
import pytest

from linx.adapters.journal.folders import FileJournals
from linx.adapters.masked import MaskedJournals, MaskedStore, masked_for_storage
from linx.adapters.sqlite.store import SqliteStore
from linx.adapters.system.clock import SystemClock
from linx.domain.approval import Answer, Decider, Question, Verdict
from linx.domain.events import AssistantDelta, Refusal
from linx.domain.masking import Secrets
from linx.domain.providers import Credential, Provider
from linx.domain.session import BUILT_IN, SessionRecord
from linx.domain.thread import Message, NativeReply, Part, PartKind
from linx.testing.pod import NOW, PodContract, decided, message, pending
from tests.support.cli import KEY

SESSION = SessionRecord(id="t1", thread_id="t1", created=NOW, workspace="/work")


@pytest.fixture
def secrets():
    known = Secrets()
    known.add(KEY)
    return known


OPENSSH = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAE\n"


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        ("sk-ant-api03-0123456789", "sk-ant-api03-…"),
        ("https://hooks.example/services/0123456789", "https://hooks.example/services/…"),
        ("eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.e30.0123456789", "Bearer eyJhbGciOiJIUzI1NiIs…"),
        (f"{OPENSSH}QyNTUxOQAAACD1\n", "-----BEGIN OPENSSH PRIVATE KEY-----…"),
        (f"{OPENSSH}QyNTUxOQAAACD1\n", f"{OPENSSH}QyNTUxOQAAACD2\n"),
        ("http://127.0.0.1:8080/hooks/0123456789", "http://127.0.0.1:8080/hooks/…"),
        ("user_name\ncreated_at", "select user_name, created_at from t"),
    ],
)
def test_what_a_secret_has_in_common_with_other_text_is_not_masked(secret, text):
    secrets = Secrets()
    secrets.add(secret)

    assert secrets.mask(text) == text


@pytest.mark.parametrize("end", ["\n", "\r"])
def test_a_secret_is_masked_without_the_line_end_of_its_file(end):
    secrets = Secrets()
    secrets.add_from({"MY_API_KEY": f"sk-live-0123456789{end}"})

    assert secrets.mask(f"a=sk-live-0123456789{end}b=2") == f"a=[secret]{end}b=2"
    assert secrets.withheld_from({"HEADER": "Bearer sk-live-0123456789"}) == ["HEADER"]


def test_a_word_with_a_line_end_is_still_a_placeholder():
    secrets = Secrets()
    secrets.add_from({"DB_PASSWORD": "postgres\n"})

    assert secrets.mask("image: postgres:16") == "image: postgres:16"


@pytest.mark.parametrize(
    "secret",
    [
        "-----BEGIN KEY----- MIIE0123456789abcdef -----END KEY-----",
        "https://hooks.example/services/T0123/B4567/0123456789abcdef",
        "https://bob:ghp_0123456789abcdef@git.example",
        "https://eo1a2b3c4d5e6f7g8h9.m.example.net",
        "tgram://123456789:AAHdqTcv0123456789/42",
        "eyJrIjoiMDEyMzQ1Njc4OWFiY2RlZiJ9",
    ],
)
def test_a_secret_that_is_cut_past_its_usual_start_is_masked(secret):
    secrets = Secrets()
    secrets.add(secret)

    assert secrets.mask(f"use {secret[:-2]}…") == "use [secret]…"
    assert secrets.mask_escaped(f"<b>{secret[:-2]}…</b>", html.escape) == "<b>[secret]…</b>"


def test_a_cut_secret_is_masked_as_html_escapes_it():
    secrets, secret = Secrets(), 'sk-"a&b"-0123456789abcdef'
    secrets.add(secret)

    assert secrets.mask_escaped(html.escape(f"{secret[:-2]}…"), html.escape) == "[secret]…"


def test_the_rules_that_a_refusal_suggests_are_masked_for_storage(secrets):
    refusal = Refusal(message="", by=Decider.NOBODY, reason="", rules=(f"command:use {KEY}",))

    assert masked_for_storage(secrets, refusal).rules == ("command:use [secret]",)


def test_each_line_of_wrapped_base64_is_masked():
    secrets, lines = Secrets(), ["MIIE0123456789abcdefghijk", "AQAB9876543210abcdefghijk"]
    secrets.add("\n".join(lines))

    assert secrets.mask(f"+{lines[0]}\n+{lines[1]}") == "+[secret]\n+[secret]"


class TestMaskedStore(PodContract):
    @pytest.fixture
    def pod(self, secrets):
        return MaskedStore(SqliteStore(), secrets)

    async def test_text_is_masked_and_signed_data_is_not(self, pod):
        signed = Part(PartKind.THOUGHT, opaque={"signature": f"AA{KEY}AA"})
        native = NativeReply(model="gw/m", parts=(signed,))

        await pod.put(attrs.evolve(message("m1", f"use {KEY}"), native=native))

        stored = await pod.get(Message, "m1")
        assert stored.text == "use [secret]"
        assert stored.native == native

    async def test_an_outcome_is_masked(self, pod):
        await pod.put(pending())

        standing = await pod.settle(decided(pending(), Verdict.DECLINE, f"it holds {KEY}"))

        assert standing.decision.reason == "it holds [secret]"

    async def test_an_outcome_is_masked_with_a_stored_key_that_nothing_has_read(self, pod):
        stored = Credential(id="cred_1", created=NOW, provider="gw", api_key="stored-0123456789")
        await pod.put(stored, pending())

        standing = await pod.settle(decided(pending(), Verdict.DECLINE, f"use {stored.api_key}"))

        assert standing.decision.reason == "use [secret]"

    @pytest.mark.parametrize(
        "record",
        [
            Credential(id="cred_1", created=NOW, provider="gw", api_key=KEY),
            Provider(id="gw", created=NOW, base_url=f"https://gw.example/{KEY}/v1"),
            attrs.evolve(SESSION, workspace=f"/work/{KEY}", agent_args=("--key", KEY)),
            Question(id="q1", created=NOW, thread_id="t1", message="Token?").resolve(
                Answer(content={"token": KEY}, by=Decider.PERSON, at=NOW)
            ),
        ],
        ids=lambda record: record.kind,
    )
    async def test_what_is_acted_on_stays_whole(self, pod, record):
        await pod.put(record)

        assert await pod.get(type(record), record.id) == record


@pytest.mark.parametrize("backend", [BUILT_IN, "codex"])
def test_no_write_to_a_journal_keeps_a_secret(tmp_path, secrets, backend):
    journals = MaskedJournals(FileJournals(tmp_path, SystemClock(), pytest.fail), secrets)
    record = attrs.evolve(SESSION, backend=backend, title=KEY)

    journal = journals.open(record, shared=False)
    journal.update_record(record)
    journal.begin(message("m1", KEY))
    journal.add("m1", [AssistantDelta(KEY)])
    journal.trace("stderr", KEY)
    journal.end([message("m2", KEY)])
    journal.close()

    written = "".join(file.read_text() for file in tmp_path.rglob("*.json*"))
    assert "[secret]" in written
    assert KEY not in written
