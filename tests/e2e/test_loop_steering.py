"""`steer`, `retry`, `skip` and `undo --reason` as a user types them, and HelloLoop 0.11's words."""

import json

import pytest

from tests.support.loop import LoopProject, do, task, work
from tests.support.screens import windows
from tests.support.terminal import DOWN, ENTER, ESC, UP, Window
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


__all__ = ["windows"]

LOGIN, UPLOAD = task("login"), task("upload")


@pytest.fixture
def project(cli):
    project = LoopProject(cli)
    project.script(LOGIN, UPLOAD)
    project.put("backlog.json", {"tasks": [LOGIN, UPLOAD]})
    return project


@pytest.fixture
def held_run(project, cli, tmp_path):
    """A run in another process, whose first turn on `login` never ends."""
    at_work = tmp_path / "at work"
    stuck = [do("login")[0], {"text": "Busy."}, {"touch": str(at_work)}, {"hang": True}]
    project.script(LOGIN, UPLOAD, rules=[work("login", stuck, do("login"))])
    with cli.start("loop", "run-loop", "--engine", "fake") as run:
        try:
            wait_until(at_work.exists)
            yield run
        finally:
            run.kill()


def test_text_for_a_run_in_another_process_outlasts_its_kill(project, cli, held_run):
    told = cli("loop", "steer", "login", "Use", "the", "cookie").stdout
    later = json.loads(cli("loop", "steer", "upload", "Mind the size", "--json").stdout)
    held_run.kill()
    held_run.wait()
    cli("loop", "run-loop", "--engine", "fake")

    assert "when the present turn ends" in told
    assert later["next"] == "this_run"
    assert "Use the cookie" in project.briefs("task")[1]
    assert "Mind the size" in project.briefs("task")[2]


def test_a_skip_during_a_run_ends_it_with_work_left(project, cli, held_run):
    said = cli("loop", "skip", "login").stdout
    out, _ = held_run.communicate(timeout=60)

    assert "shelved in refs/linx/" in said
    assert held_run.returncode == 4
    assert "skipped, as you asked" in out
    assert project.statuses() == {"login": "blocked", "upload": "done"}


def test_between_runs_the_next_manual_command_acts_on_each(project, cli):
    skipped = cli("loop", "skip", "login", project.repo, cwd=cli.user_home).stdout
    cli("loop", "run-loop", "--engine", "fake")
    cli("loop", "retry", "login", "Use the cookie")
    undone = json.loads(cli("loop", "undo", "--reason", "It leaks", "--json").stdout)
    cli("loop", "run-loop")

    assert "set aside until `linx loop retry login`" in skipped
    assert (undone["paths"], undone["next"]) == (["upload.txt"], "next_run")
    assert project.calls("task") == ["upload", "login", "upload"]
    assert "Use the cookie" in project.briefs("task")[1]
    assert "It leaks" in project.briefs("task")[2]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["retry", "uplaod", "with", "care"], "Did you mean upload?"),
        (["skip", "docs"], "The Tasks are login, upload."),
        (["steer", "task-9", "use", "tabs"], "No Task has the id task-9"),
        (["retyr", "login"], "Did you mean `linx loop retry TASK [TEXT]`?"),
        (["skip", "login", "for", "now"], "takes no text"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_likely_mistake_starts_no_analysis(project, cli, words, said):
    assert said in cli("loop", *words, code=2).stderr
    assert project.calls() == []


def test_a_sentence_that_begins_with_a_command_is_still_a_request(project, cli):
    done = cli("loop", "retry", "the", "upload", *project.arguments, "--dry-run")

    assert "taken as a request" in done.stderr
    assert "retry the upload" in project.briefs("analysis")[0]


def test_the_words_of_helloloop_0_11_follow_and_stop_a_run(project, cli, held_run):
    def helloloop(*words, **options):
        return cli(*words, command="helloloop", **options).stdout

    assert json.loads(helloloop("st", "-j"))["running"] == ["login"]
    assert "helloloop watch" in json.loads(helloloop("resume-host", "-j"))["prompt"]
    assert json.loads(helloloop("pause", "-j"))["stopped"]
    assert "stopped" in cli("loop", "tui", code=4).stdout
    helloloop("once")
    assert project.statuses()["login"] == "done"


def test_a_watcher_skips_and_retries_on_the_dashboard(project, cli, held_run, windows, tmp_path):
    go = tmp_path / "go"
    slow = work("upload", [{"wait_for": str(go)}, *do("upload")])
    project.script(LOGIN, UPLOAD, rules=[slow])
    window = windows(Window.of(cli, "dashboard", "--lang", "en", command="helloloop"))
    window.see("t tell", "x skip")
    window.send("x")
    window.see("Skip [login] Write login?")
    window.send(ESC)
    window.see("x skip", without=["Skip [login]"])
    window.send("x", ENTER)
    window.see("Skipped [login]", "skipped", "worker 1 fake")
    window.until(lambda: "upload" in project.calls("task"))
    window.see("Have upload.txt")
    window.send(UP)
    window.see("e retry")
    window.send("e", "quit using tokens", ENTER)
    window.see("gets fresh attempts")
    go.touch()

    assert window.ended() == 0
    assert "quit using tokens" in project.briefs("task")[-1]


def test_the_dashboard_steers_and_undoes(project, cli, windows):
    stuck = work("upload", [{"text": "Busy."}, {"hang": True}], do("upload"))
    project.script(LOGIN, UPLOAD, rules=[stuck])
    window = windows(Window.of(cli, "loop", "run-loop", "--engine", "fake"))
    window.see("1/2 done", "Busy.")
    window.send("t", "只用 cookie", ENTER)
    window.see("hears it when the present turn ends")
    window.send(DOWN, DOWN)
    window.see("u undo")
    window.send("u")
    window.see("Undo [login] Write login?", "the reason")
    window.send("It leaks", ENTER)

    assert window.ended() == 0
    assert project.calls("task") == ["login", "upload", "upload", "login"]
    assert "只用 cookie" in project.briefs("task")[2]
    assert "It leaks" in project.briefs("task")[3]
