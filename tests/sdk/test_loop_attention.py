"""The one list of what needs attention: the same everywhere, kept, and true."""

import json
import shutil
import signal
from html import unescape

import pytest

from tests.support.loop import analysis, answers, do, task, verdict, work
from tests.support.loop_command import Shop
from tests.support.mailbox import mailbox
from tests.support.repos import git, write
from tests.support.results import run_backlog, writes
from tests.support.waiting import until

pytestmark = pytest.mark.slow


ONCE = {"max_attempts": 1, "max_strategies": 1}
# A test runner of the user's. Its one test is red until there is a file named `repaired`.
SUITE = """\
[ -f repaired ] || failure='<failure/>'
case="<testcase classname='tests' name='test_old'>$failure</testcase>"
echo "<testsuite>$case</testsuite>" > junit.xml
[ -f repaired ]
"""


@pytest.fixture
def shop(cli):
    return Shop(cli)


@pytest.fixture
async def client(shop):
    async with shop.open() as client:
        yield client


def pairs(outcome):
    return [(item.kind, item.task_id) for item in outcome.attention]


def details(outcome, kind):
    return [item.detail for item in outcome.attention if item.kind == kind]


def listed(text):
    """The lines under the list's heading."""
    block = text.partition("Needs your attention:\n")[2].partition("\n\n")[0]
    return [line.strip().removeprefix("- ") for line in block.splitlines()]


def with_red_suite(shop):
    write(shop.repo, {"suite.sh": SUITE, ".gitignore": "junit.xml\n"})
    shop.put("project.json", {"gate": ["sh suite.sh"], "reports": ["junit.xml"]})


async def test_every_place_has_the_same_list_also_without_the_loops_folder(shop, client, tmp_path):
    tasks = task("a"), task("b", verify=["true"]), task("c", verify=[]), task("d")
    pushes = work("a", [{"run": "git push"}], do("a"))
    shop.script(*tasks, rules=[pushes, writes("d", {"wrong.txt": "nearly\n"})])

    async with mailbox(tmp_path) as box:
        shop.settings(box.settings(events=["ended"]))
        result = await (await shop.start(client, **ONCE))
    closing = shop("log").stdout
    shutil.rmtree(shop.folder)
    report = json.loads(shop("report", "--json", "--html", tmp_path / "page.html").stdout)

    assert pairs(result) == [
        ("failed", "d"),
        ("shelved", "d"),
        ("checked", "b"),
        ("reviewed", "c"),
        ("refused", "a"),
    ]
    assert result.strengths == {"a": "proven", "b": "checked", "c": "reviewed"}
    assert "Proven in this run: a\nChecked, not proven: b\nReviewed, not tested: c\n" in closing
    assert "[b] accepted: checked, not proven" in closing
    assert (await client.loop.status(shop.repo)).attention == result.attention
    assert report["attention"] == [
        {"kind": item.kind, "taskId": item.task_id, "detail": item.detail}
        for item in result.attention
    ]
    lines = listed(closing)
    assert lines[0] == "[d] failed: `test -f d.txt` failed with exit code 1"
    assert "--allow 'command:git push'" in lines[-1]
    assert listed(shop("status").stdout) == lines
    assert listed(await client.loop.results.text(shop.repo)) == lines
    assert listed(box.mails[0].get_content().replace("\r", "")) == lines
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    page = unescape(html.replace("<code>", "`").replace("</code>", "`"))
    assert [line for line in lines if line not in page] == []
    markdown = shop("report", "--markdown").stdout.replace("\\", "")
    assert [line for line in lines if line not in markdown] == []


async def test_a_task_that_is_not_committed_is_listed_until_it_is(shop, client):
    write(shop.repo, {"old.py": "1\nmine\n"})
    rule = writes("a", {"a.txt": "a\n", "old.py": "1\nmine, improved\n"})
    result = await run_backlog(client, shop, task("a"), rules=[rule], commit=True)
    assert pairs(result) == [("commit_failed", "a")]

    await client.loop.results.undo(shop.repo)
    assert pairs(await client.loop.status(shop.repo)) == []
    await client.loop.results.redo(shop.repo)
    assert pairs(await client.loop.status(shop.repo)) == [("commit_failed", "a")]

    git(shop.repo, "add", "a.txt", "old.py")
    git(shop.repo, "commit", "-qm", "By hand")
    write(shop.repo, {"old.py": "1\nmine, improved\nmore\n"})
    assert pairs(await client.loop.status(shop.repo)) == []


async def test_a_kill_loses_no_item_and_the_resumed_run_goes_on_with_the_list(shop, tmp_path):
    waits = work("b", [{"touch": str(tmp_path / "at work")}, {"hang": True}], do("b"))
    shop.play(waits)
    with shop.cli.start("loop", "fake", "-y", "--max-tokens", "1000") as process:
        await until((tmp_path / "at work").exists)
        process.send_signal(signal.SIGKILL)

    assert pairs(await shop.ask("status")) == [("half_done", "b"), ("budget_unmeasured", None)]
    assert pairs(await shop.run()) == [("budget_unmeasured", None)]


async def test_a_budget_that_is_measured_is_not_listed(shop, client):
    counted = work("a", [{"usage": [10, 1]}, *do("a")])

    assert pairs(await run_backlog(client, shop, task("a"), rules=[counted], max_tokens=999)) == []


async def test_a_new_night_starts_a_new_list_and_the_report_keeps_the_last(shop, client):
    shop.script(task("a", verify=[]))
    first = await (await shop.start(client, max_tokens=1000, gate=("true",)))
    write(shop.repo, {"docs/plan.md": "# Plan\n\nNow write b.\n"})
    shop.script(task("b"))

    second = await (await shop.start(client))

    assert pairs(first) == [("reviewed", "a"), ("budget_unmeasured", None)]
    assert pairs(second) == []
    assert pairs(await client.loop.status(shop.repo)) == []
    now, earlier = (await client.loop.results.text(shop.repo)).split("\nEarlier runs\n")
    assert now.startswith("work space: Every task is proven\n")
    assert "Docs: docs\nBranch: main\n" in now
    assert f"Starting commit: {git(shop.repo, 'rev-parse', 'HEAD')[:10]}\nGate: none\n" in now
    assert "Gate: true (at the start: passed)" in earlier
    assert "[a] Write a: reviewed, not tested" in earlier
    assert "Write a" not in await client.loop.results.markdown(shop.repo)


async def test_manual_runs_share_a_list_until_their_tasks_are_all_new(shop, client):
    def run_one():
        return client.loop.run_tasks(shop.repo, engine="fake", max_tasks=1)

    tasks = [task("a", verify=[]), task("b"), task("c")]
    shop.script(*tasks)
    shop.put("backlog.json", {"tasks": tasks[:2]})

    await run_one()
    assert pairs(await run_one()) == [("reviewed", "a")]
    assert pairs(await run_one()) == [("reviewed", "a")]
    shop.put("backlog.json", {"tasks": [*shop.get("backlog.json")["tasks"], tasks[2]]})
    assert pairs(await run_one()) == []


async def test_a_failure_goes_once_the_task_is_redone(shop, client):
    wrong_once = work("a", [{"write": "wrong.txt", "content": "x"}], do("a"))
    failed = await run_backlog(client, shop, task("a"), rules=[wrong_once], **ONCE)

    redone = await client.loop.run_tasks(shop.repo, engine="fake", task_id="a")

    assert pairs(failed) == [("failed", "a"), ("shelved", "a")]
    assert pairs(redone) == []


def test_a_suite_that_was_red_is_said_to_be_so_with_exit_0(shop):
    with_red_suite(shop)

    closing, report = shop("fake", "-y").stdout, shop("report").stdout

    assert "Finished. The suite is still red.\n" in closing
    assert listed(closing) == ["the suite is still red, as it was before: tests::test_old"]
    assert "2 of 2 tasks accepted, 2 proven; the suite is still red" in report
    assert "Gate: sh suite.sh (failed [0 passed, 1 failed, 0 skipped])\n" in report
    assert "failing: tests::test_old" in report


async def test_red_tests_are_listed_without_final_checks_and_go_when_green(shop, client):
    with_red_suite(shop)
    repairs = [*writes("a", {"repaired": ""})["turns"][0], *do("a")]
    shop.script(task("a"), rules=[work("a", [{"text": "I gave up."}], repairs)])

    blocked = await (await shop.start(client, **ONCE))
    finished = await (await shop.start(client, **ONCE))

    assert pairs(blocked) == [("failed", "a"), ("tests_red", None)]
    assert pairs(finished) == []


def test_a_gate_that_never_passes_is_exit_4_until_it_does(shop):
    command = "fake", "-y", "--gate", "test -f repaired"

    closing = shop(*command, code=4).stdout
    status = json.loads(shop("status", "--json").stdout)

    assert "the gate fails. Repair it or correct the gate, and run the same command" in closing
    assert status["state"] == "blocked"
    assert [item["kind"] for item in status["attention"]] == ["gate_red", "checked", "checked"]
    write(shop.repo, {"repaired": ""})
    assert "gate fails" not in shop(*command).stdout


async def test_a_manual_run_with_a_red_gate_is_not_finished(shop, client):
    result = await run_backlog(client, shop, task("a"), gate=("false",))

    assert result.ending == "gate_red"
    assert (await client.loop.status(shop.repo)).state == "blocked"
    assert "0 proven, but the gate fails" in await client.loop.results.text(shop.repo)


async def test_a_flake_a_changed_test_and_an_upheld_dispute_are_listed(shop, client, tmp_path):
    flaky = f"test -f a.txt && {{ test -f '{tmp_path}/ran' || ! touch '{tmp_path}/ran'; }}"
    write(shop.repo, {"tests/test_old.py": "def test_old():\n    assert 1\n", "flaky.sh": flaky})
    a, b, c = task("a", verify=["sh flaky.sh"]), task("b"), task("c", verify=["false"])
    why = {"path": "tests/test_old.py", "justified": True, "reason": "That feature is gone."}
    dispute = {"dispute": {"check": "false", "reason": "It can never pass."}}
    rules = [
        writes("b", {"b.txt": "b\n", "tests/test_old.py": ""}),
        answers("review", verdict(b, testChanges=[why]), task="b"),
        work("c", [{"json": dispute}]),
        answers("review", {"verdict": "blocked", "blockerReason": "Agreed."}, task="c"),
    ]

    result = await run_backlog(client, shop, a, b, c, rules=rules)

    assert pairs(result) == [
        ("dispute_upheld", "c"),
        ("tests_changed", "b"),
        ("flaky", "a"),
        ("checked", "a"),
    ]
    assert "It can never pass.\nAgreed." in details(result, "dispute_upheld")[0]
    assert details(result, "tests_changed")[0].endswith("(That feature is gone.)")
    assert "after: passed [flaky]" in await client.loop.results.text(shop.repo)


async def test_a_held_edit_is_listed_until_it_is_taken_back(shop, client):
    weaker = json.dumps({"tasks": [task("a"), task("b", verify=[])]})
    edit = {"write": ".helloloop/backlog.json", "content": weaker, "ask": False}
    shop.script(task("a"), task("b"), rules=[work("a", [edit, *do("a")]), work("b", do("c"))])

    result = await (await shop.start(client, **ONCE))

    assert details(result, "edit_held") == ["test -f b.txt"]
    assert (await client.loop.status(shop.repo)).attention == result.attention
    shop.put("backlog.json", {"tasks": [task("a"), task("b")]})
    assert details(await client.loop.status(shop.repo), "edit_held") == []


async def test_an_agent_that_does_not_ask_is_listed(shop, client):
    unasked = work("a", [{"write": "a.txt", "content": "a", "ask": False}])

    result = await run_backlog(client, shop, task("a"), rules=[unasked])

    assert "without approval" in details(result, "warning")[0]


async def test_spent_closing_analyses_are_listed(shop, client):
    shop.policy(maxReanalysisPasses=1)
    shop.script(task("a"), rules=[answers("final", analysis(task("b")))])

    result = await (await shop.start(client))

    assert pairs(result) == [("passes_spent", None)]


async def test_an_engine_that_keeps_failing_is_listed_until_the_next_run(shop, client):
    crashes = work("a", [{"write": "a.txt", "content": "half"}, {"crash": 1}])
    shop.script(task("a"), rules=[crashes, {"phase": "probe", "steps": [{"crash": 1}]}])
    await (await shop.start(client))
    assert ("run_failed", None) in pairs(await client.loop.status(shop.repo))
    assert "+half" in await client.loop.results.text(shop.repo)

    shop.script(task("a"))
    assert pairs(await (await shop.start(client))) == []


async def test_without_git_the_list_says_that_no_counter_check_ran(shop, client):
    shutil.rmtree(shop.repo / ".git")

    assert pairs(await run_backlog(client, shop, task("a"))) == [("no_git", None)]
    assert "no counter-checks" in await client.loop.results.text(shop.repo)
    (shop.repo / "a.txt").unlink()
    assert details(await client.loop.status(shop.repo), "work_missing") == ["a.txt"]


async def test_work_that_is_not_in_the_present_files_is_said_to_be_so(shop, client):
    async def missing():
        status = await client.loop.status(shop.repo)
        return {i.task_id: i.detail for i in status.attention if i.kind == "work_missing"}

    git(shop.repo, "switch", "-qc", "feature")
    rule = writes("b", {"b.txt": "b\n", "old.py": "2\n"})
    await run_backlog(client, shop, task("a"), task("b"), rules=[rule], commit=True)
    assert await missing() == {}

    git(shop.repo, "switch", "-q", "main")
    assert await missing() == {"a": "a.txt", "b": "b.txt, old.py"}
    report = await client.loop.results.text(shop.repo)
    assert "2 proven, but some of the work is not in the present files" in report
    assert "Not in the present files: b.txt, old.py" in report

    git(shop.repo, "switch", "-q", "feature")
    git(shop.repo, "reset", "-q", "--hard", "HEAD~")
    assert await missing() == {"b": "b.txt, old.py"}

    write(shop.repo, {"a.txt": "a, and much better\n", "b.txt": "b\nand more\n", "old.py": "3\n"})
    assert await missing() == {}


async def test_a_changed_branch_stops_the_run_and_is_listed_until_it_goes_on(shop, client):
    switches = [{"run": "git switch -qc other", "ask": False}, *do("a")]
    shop.script(task("a"), rules=[work("a", switches, do("a"))])

    result = await (await shop.start(client))
    status = await client.loop.status(shop.repo)

    assert result.ending == "branch_changed"
    assert pairs(result)[0] == ("branch_changed", None)
    assert status.attention == result.attention
    assert status.state == "stopped"
    assert [issue.status for issue in await client.loop.issues(shop.repo)] == ["in_progress"]
    git(shop.repo, "switch", "-q", "main")
    assert details(await (await shop.start(client)), "branch_changed") == []


def test_a_skipped_task_is_listed_until_it_is_retried(shop):
    shop.put("backlog.json", {"tasks": [task("a")]})

    shop("skip", "a")
    assert listed(shop("status").stdout) == [
        "[a] skipped, as you asked; `linx loop retry` takes it up again"
    ]
    assert "[a] Write a: skipped" in shop("report").stdout

    shop("retry", "a")
    assert listed(shop("status").stdout) == []
