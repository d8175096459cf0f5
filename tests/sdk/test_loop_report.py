"""The report of a real run, as data, as text and as a page."""

import json
from html.parser import HTMLParser

import pytest

import linx
from tests.support.cli import KEY
from tests.support.loop import do, task, work
from tests.support.loop_command import Shop
from tests.support.repos import git
from tests.support.results import run_backlog, writes

pytestmark = pytest.mark.slow


HOSTILE = '</pre><script>alert(1)</script><img src=x onerror="alert(1)">'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return {value for key, value in self.attributes if key == name}


@pytest.fixture
def shop(cli):
    return Shop(cli)


@pytest.fixture
async def client(shop):
    async with linx.open() as client:
        yield client


@pytest.fixture
async def night(shop, client):
    """a is proven at its second attempt, b has no check, c fails, and d waits for c."""
    gives_up = [{"text": "I cannot push."}]
    second = [{"write": "a.txt", "content": "甲\n"}, {"usage": [1200, 34]}, {"text": "All done"}]
    rules = (
        {"phase": "task", "task": "a", "turns": [[{"run": "git push"}], gives_up, second]},
        writes("c", {"wrong.txt": "nearly\n"}),
    )
    tasks = task("a"), task("b", verify=[]), task("c"), task("d", dependsOn=["c"])
    await run_backlog(client, shop, *tasks, rules=rules, jobs=2, max_attempts=2, max_strategies=1)


async def test_the_text_has_the_outcome_first_and_then_each_tasks_evidence(shop, client, night):
    text = await client.loop.results.text(shop.repo)

    head, a, b, c, d = text.split("\n\n")
    assert head.startswith("work space: 2 of 4 tasks accepted, 1 proven\n")
    assert "1,234 tokens" in head
    concerns = [line.split()[1] for line in head.split("attention:\n")[1].split("\n")]
    assert concerns == ["[c]", "[c]", "[b]", "[a]"]
    for fact in (
        "[a] Write a: proven",
        "[met] a.txt exists\n      Seen.",
        "test -f a.txt (before: failed, after: passed)",
        "not accepted: a check failed",
        "git push",
        "a.txt (added, +1 -0)",
        "+甲",
    ):
        assert fact in a
    assert b.startswith("[b] Write b: reviewed, not tested")
    assert "shelved in refs/linx/" in c and "+nearly" in c
    assert d.startswith("[d] Write d: to do\n  d waits for c")
    assert "4 个任务中 2 个已验收，1 个已证实" in await client.loop.results.text(
        shop.repo, language="zh"
    )


async def test_the_command_gives_json_and_a_page_that_stands_alone(shop, night, tmp_path):
    file = tmp_path / "new folder" / "报告.html"
    report = json.loads(shop("report", "--json", "--html", file).stdout)

    assert list(report) == [
        "repo",
        "at",
        "state",
        "summary",
        "obstacles",
        "tasks",
        "attention",
        "runs",
        "otherCalls",
        "spending",
    ]
    assert [t["outcome"] for t in report["tasks"]] == ["accepted", "untested", "failed", "pending"]
    assert list(report["tasks"][0]) == [
        *("task", "work", "outcome", "strength", "earlier"),
        *("workers", "reviewers", "spending"),
    ]
    assert [t["strength"] for t in report["tasks"]] == ["proven", "reviewed", None, None]
    [done] = report["tasks"][0]["work"]
    assert list(done) == ["delivery", "changes", "note", "seconds", "missing"]
    patch = "@@ -0,0 +1 @@\n+甲\n"
    assert done["changes"] == [{"path": "a.txt", "kind": "added", "patch": patch, "note": ""}]

    page = Page(file.read_text(encoding="utf-8"))
    order = [
        "2 of 4 tasks accepted",
        "Timeline",
        "Worker 1",
        "Worker 2",
        "Write a",
        "+甲",
        "+nearly",
    ]
    assert sorted(order, key=page.text.index) == order
    assert page.values("href") == {f"#{id}" for id in page.values("id")}
    assert not page.values("src") and "url(" not in page.text
    assert "Is a directory" in shop("report", "--html", tmp_path, code=2).stderr


async def test_an_agents_text_stays_text_and_no_key_is_shown(shop, client, tmp_path):
    await client.providers.connect("gw", api_key=KEY, base_url="http://127.0.0.1:9/v1")
    finding = {"item": HOSTILE, "status": "met", "evidence": f"ok\n\n[z] Fake: proven {HOSTILE}"}
    review = {"verdict": "complete", "summary": HOSTILE, "acceptanceChecks": [finding]}
    steps = [{"run": f"echo {KEY} > '\"><b>.txt'"}, {"write": "x", "content": HOSTILE}]
    rules = (
        {"phase": "task", "steps": [*steps, {"text": HOSTILE}]},
        {"phase": "review", "steps": [{"json": review}]},
    )
    hostile = task('"><svg onload=x', title=HOSTILE, acceptance=[HOSTILE], verify=["cat x"])
    assert (await run_backlog(client, shop, hostile, rules=rules)).ok

    data = shop("report", "--json", "--html", tmp_path / "r.html").stdout
    html, text = (tmp_path / "r.html").read_text(encoding="utf-8"), shop("report").stdout

    page = Page(html)
    assert not page.tags & {"script", "img", "svg"} and HOSTILE in page.text
    assert not any(name.startswith("on") for name, _ in page.attributes)
    assert "\n[z] Fake" not in text
    assert all(KEY not in shown and "+[secret]" in shown for shown in (data, html, text))


async def test_a_claim_and_an_undone_task_are_not_shown_as_proven(shop, client):
    results = client.loop.results
    assert "No task yet" in await results.html(shop.repo)
    await run_backlog(client, shop, task("a"), task("z", status="done"))
    await results.undo(shop.repo, "a")

    assert [t.outcome for t in (await results.report(shop.repo)).tasks] == ["undone", "claimed"]
    assert "[z] marked done, and nothing proves it" in await results.text(shop.repo)


async def test_long_diffs_are_cut_with_a_word_and_lost_ones_are_explained(shop, client):
    await run_backlog(client, shop, task("a"), rules=[writes("a", {"a.txt": "line\n" * 1500})])
    assert "501 more lines" in await client.loop.results.html(shop.repo)

    for ref in git(shop.repo, "for-each-ref", "--format=%(refname)", "refs/linx").split():
        git(shop.repo, "update-ref", "-d", ref)
    git(shop.repo, "gc", "-q", "--prune=now")

    text = await client.loop.results.text(shop.repo)
    assert "[a] Write a: proven" in text and "No diff: " in text


async def test_a_reopened_task_shows_why_and_keeps_its_first_diff(shop, client):
    breaks = [{"write": "b.txt", "content": "first\n"}, {"run": "rm a.txt"}]
    shop.script(task("a"), task("b"), rules=[work("b", breaks, do("a"))])
    assert (await (await shop.start(client))).attention == ()

    text = (await client.loop.results.text(shop.repo)).partition("[b] Write b")[2]
    page = Page(await client.loop.results.html(shop.repo)).text

    assert "Why it was reopened\n      On the final files, `test -f a.txt` failed" in text
    assert "+first" in text.partition("Earlier delivery: reopened")[2]
    assert "On the final files" in page
    assert "+first" in page


async def test_a_task_that_made_no_progress_says_so_with_the_gate_run(shop, client):
    breaks = writes("a", {"a.txt": "a\n", "old.py": "2\n"})
    await run_backlog(client, shop, task("a"), rules=[breaks], gate=("grep 1 old.py",))

    results = client.loop.results
    for form in (results.text, results.html, results.markdown):
        assert "same failure on the same files as before" in await form(shop.repo)
    assert "Gate: grep 1 old.py (failed)" in await results.text(shop.repo)
    assert "- Gate: `grep 1 old.py`: failed" in await results.markdown(shop.repo)
