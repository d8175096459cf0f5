"""Forge replies, attachments, a cluster's payloads and other tools' plans, damaged or in floods.

Each gives a usable value or a LinxError, in time that grows only with its size.
"""

import asyncio
import contextlib
import functools
import gzip
import io
import json

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from linx._util.json_data import BadJson, parse_json
from linx.adapters.forge import api
from linx.adapters.forge.connector import HttpForgeConnector
from linx.adapters.system.attachments import read_attachment
from linx.adapters.system.clock import SystemClock
from linx.domain.cluster import ChainEntry
from linx.domain.delivery.backlog import UNDATED
from linx.domain.delivery.issue import Task
from linx.domain.errors import BadInput, LinxError
from linx.domain.forge import (
    ForgeComment,
    ForgeError,
    ForgeKind,
    ForgeLogin,
    visible_text,
)
from linx.domain.loop.pull_request import PullRequestBody, feedback_in, status_of
from linx.domain.masking import Secrets
from linx.protocols import cluster
from linx.protocols.analysis import lists_in, plan_guide
from tests.support.mangling import (
    as_json,
    assert_storable,
    each_change,
    examples,
    in_linear_time,
    mangled,
    mangled_bytes,
)
from tests.support.raw_server import Answer

# Forges.

PULL = {
    "number": 1,
    "html_url": "http://f/1",
    "title": "T",
    "body": "B",
    "user": {"login": "al"},
    "state": "open",
    "merged_at": None,
    "base": {"ref": "main"},
    "head": {"label": "al:work", "sha": "ab12"},
}
STATUS = {"id": 1, "context": "ci", "description": "D", "target_url": "U"}
CHECK_RUN = {"id": 2, "name": "tests", "status": "completed", "conclusion": "failure"}
CHECKS = {
    "statuses": [STATUS | {"state": "failure", "status": "failure"}],
    "check_runs": [CHECK_RUN | {"output": {"title": "T"}, "app": None, "html_url": "U"}],
}
COMMENT = {"id": 3, "body": "B", "html_url": "U", "user": {"login": "al"}, "state": "COMMENTED"}
COMMENT |= {"created_at": "2026-01-01T00:00:00Z", "comments_count": 0, "login": "al"}


def ask(server, answer, call, kind=ForgeKind.GITEA):
    """Return what a call gives on a forge that has this one answer to every request."""
    server.answer(answer if isinstance(answer, Answer) or callable(answer) else Answer((answer,)))
    login = ForgeLogin(url=server.url, kind=kind, token="token", source="in a test")

    async def run():
        async with HttpForgeConnector(None, Secrets(), SystemClock()).open(login, "al/a") as forge:
            return await call(forge)

    return asyncio.run(run())


def assert_as_declared(value):
    plain = {f.name: f.type for f in attrs.fields(type(value)) if f.type in (str, int, bool)}
    assert all(isinstance(getattr(value, name), kind) for name, kind in plain.items()), value
    assert_storable([getattr(value, name) for name in plain])


@examples(40)
@given(data=mangled(PULL))
def test_a_mangled_pull_request_is_usable_or_refused(server, data):
    with contextlib.suppress(ForgeError):
        pull = ask(server, as_json(data).encode(), lambda forge: forge.pull(1))

        assert_as_declared(pull)
        assert_as_declared(status_of(pull))
        # It becomes an argument of git.
        assert not pull.head_commit.startswith("-")


@examples(25)
@given(data=mangled(CHECKS), kind=st.sampled_from(ForgeKind))
def test_mangled_checks_are_usable_or_refused_and_none_passes(server, data, kind):
    with contextlib.suppress(ForgeError):
        for check in ask(server, as_json(data).encode(), lambda forge: forge.checks("ab12"), kind):
            assert_as_declared(check)
            assert check.state != "passed"


@examples(10)
@given(data=mangled([COMMENT]))
def test_mangled_comments_become_usable_tasks_or_are_refused(server, data):
    def answer(_):
        return Answer((b"[]" if "/teams" in server.paths[-1] else as_json(data).encode(),))

    with contextlib.suppress(ForgeError):
        comments = ask(server, answer, lambda forge: forge.comments(1))

        for value in (*comments, *feedback_in(comments, "me").tasks):
            assert_as_declared(value)


def test_the_replies_that_are_mangled_are_read_when_they_are_whole(server):
    def whole(data, call, kind=ForgeKind.GITEA):
        return ask(server, json.dumps(data).encode(), call, kind)

    def answer(_):
        return Answer((b"[]" if "/teams" in server.paths[-1] else as_json([COMMENT]).encode(),))

    assert whole(PULL, lambda forge: forge.pull(1)).head == "work"
    assert len(whole(CHECKS, lambda forge: forge.checks("ab12"), ForgeKind.GITHUB)) == 2
    assert ask(server, answer, lambda forge: forge.comments(1))[0].can_write


@pytest.mark.parametrize(
    "answer",
    [
        Answer((b"[" * 100_000,)),
        Answer((), 302, {"Location": "http://[::1"}),
        Answer(
            (gzip.compress(gzip.compress(json.dumps(PULL).encode())),),
            headers={"Content-Encoding": "gzip, gzip"},
        ),
    ],
    ids=["nested without end", "a redirect to no address", "compressed twice"],
)
def test_a_reply_that_cannot_be_read_is_a_forge_error(server, answer):
    with pytest.raises(ForgeError):
        ask(server, answer, lambda forge: forge.pull(1))


def test_the_pages_of_one_list_have_a_limit_together(server, monkeypatch):
    monkeypatch.setattr(api, "LIST_SIZE_LIMIT", 2500)

    def page(_):
        statuses = [STATUS | {"id": len(server.paths), "description": "x" * 1000}]
        return Answer((as_json({"statuses": statuses}).encode(),), headers={"X-Total-Count": "99"})

    with pytest.raises(ForgeError, match="too large"):
        ask(server, page, lambda forge: forge.checks("ab12"))
    assert len(server.paths) == 3


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("a\n  <!-- hint -->\nb", "a\n  \nb"),
        ("a <!-- b\n<!-- c\nd", "a <!-- b"),
        ("`<!--` a <!-- b --> c <!-- d", "`<!--` a  c <!-- d"),
    ],
)
def test_a_comment_hides_what_a_page_would_and_no_more(written, shown):
    assert visible_text(written) == shown


def test_markers_that_never_close_take_linear_time():
    with in_linear_time():
        assert visible_text("a<!--" * 50_000) == "a<!--" * 50_000
        assert PullRequestBody.read("<!-- linx:report -->\n" * 50_000) is None


def test_a_long_thread_takes_linear_time():
    fields = {"author": "al", "can_write": True, "thread": "1"}
    comments = [
        ForgeComment(id=f"line-{n}", body=f"Say {n}.", url="", created=UNDATED, **fields)
        for n in range(2000)
    ]

    with in_linear_time():
        last = feedback_in(comments, "me").tasks[-1]

    assert [line for line in last.goal.splitlines() if "Say" in line] == [
        f"> Say {n}." for n in range(1996, 2000)
    ]


# Attachments.


@functools.cache
def picture(kind):
    exif = Image.Exif()
    exif[0x0112] = 6  # It lies on its side, so that it has to be unpacked.
    Image.linear_gradient("L").resize((8, 8)).save(file := io.BytesIO(), kind, exif=exif)
    return file.getvalue()


@examples(60)
@given(
    st.sampled_from(["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"]).flatmap(
        lambda kind: mangled_bytes(picture(kind))
    )
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_image_is_sent_in_a_usual_format_or_refused_by_name(tmp_path, data):
    (tmp_path / "scan").write_bytes(data)

    try:
        sent = read_attachment(tmp_path / "scan")
    except BadInput as error:
        assert "scan" in str(error)
    else:
        assert sent.media_type.partition("/")[2] in ("png", "jpeg", "gif", "webp", "plain")


# A cluster's payloads.

ENTRY = ChainEntry(
    files="ab12",
    records=(Task(id="a", created=UNDATED, title="/here/a", checks=("true",)),),
    checkpoints={"refs/linx/a": "cd34"},
    dispatched={"d": None},
)


def test_an_entry_with_any_one_wrong_value_is_read_or_refused_and_gives_git_no_option():
    whole = json.loads(cluster.encode(ENTRY))
    assert cluster.decode(json.dumps(whole), ChainEntry) == ENTRY

    for data in each_change(whole):
        with contextlib.suppress(LinxError):
            entry = cluster.decode(as_json(data), ChainEntry, {"/here": "/there"})

            assert not any(name.startswith("-") for name in (entry.files, entry.tip))


def test_an_entry_that_is_cut_at_any_byte_is_refused():
    text = cluster.encode(ENTRY)

    for size in range(len(text)):
        with pytest.raises(LinxError, match="cannot read the run's ChainEntry"):
            cluster.decode(text[:size], ChainEntry)


# Plans of other tools.

SUBTASK = {"id": 1, "title": "Rates", "passes": True, "dependencies": [2]}
PLAN = {"master": {"tasks": [{"id": 1, "status": "pending", "subtasks": [SUBTASK]}]}}


def guide_to(text):
    lists = lists_in(parse_json(text, last_key_wins=True))
    return plan_guide(lists, "", 10_000) if lists and any(lists.values()) else ""


def test_a_plan_with_any_one_wrong_value_is_outlined_or_refused():
    assert "- 1.1 (done): Rates; depends on 2" in guide_to(as_json(PLAN))

    for plan in each_change(PLAN):
        with contextlib.suppress(BadJson):
            assert_storable(guide_to(as_json(plan)))


def test_the_ids_of_deep_subtasks_stay_short():
    task = {"id": "1" * 80}
    for _ in range(20):
        task = {"id": "1" * 80, "subtasks": [task]}

    guide = guide_to(json.dumps({"tasks": [task]}))

    assert guide.count("(open)") == 21
