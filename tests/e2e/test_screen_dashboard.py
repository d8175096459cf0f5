"""The loop's dashboard and Symphony's workers in a real pseudo-terminal."""

import pytest

from tests.support.loop import LoopProject, do, task, work
from tests.support.screens import turn, windows
from tests.support.terminal import DOWN, ESC, Window, ctrl

pytestmark = pytest.mark.slow


__all__ = ["windows"]


@pytest.fixture
def project(cli):
    return LoopProject(cli)


@pytest.fixture
def dashboard(project, windows):
    return lambda *args: windows(Window.of(project.cli, "loop", *project.arguments, "-y", *args))


def row_of(window, title):
    return next(line for line in window.lines if title in line)


def test_it_shows_every_worker_and_the_output_of_the_chosen_one(project, dashboard, tmp_path):
    def held(id):
        return work(id, [{"text": f"Busy with {id}."}, {"wait_for": str(tmp_path / id)}, *do(id)])

    project.script(task("a"), task("b"), task("c", dependsOn=["a", "b"]), rules=map(held, "abc"))
    window = dashboard("--jobs", "2")
    window.see("worker 1 fake", "worker 2 fake", "after a, b", "0/3 done", "Busy with")
    if "Busy with a." in window.text:
        window.send(DOWN)
    window.see("Busy with b.")

    (tmp_path / "b").touch()
    window.see("1/3 done", "proven", without=["after a, b"])
    assert "✓" in row_of(window, "Write b") and "after a" in row_of(window, "Write c")
    (tmp_path / "a").touch()
    window.send(ESC)
    window.see("Busy with c.", "✗ $ test -f c.txt")
    (tmp_path / "c").touch()
    assert window.ended() == 0 and window.restored


def test_a_key_retries_now_and_another_answers_an_approval(project, dashboard, tmp_path):
    outside = {"write": str(tmp_path / "outside"), "content": "x"}
    project.policy(recovery={"softRetryDelaysSeconds": [3000], "hardRetryDelaysSeconds": [3000]})
    project.script(task("a"), rules=[work("a", [{"error": "429 Too Many"}], [outside, *do("a")])])
    window = dashboard()
    window.see("fake is paused: retry 1 of", "429 Too Many", "r retry now")
    window.send("r")
    window.see("Make this change? · a", "waits for you", "Refused in", "y allow")
    assert window.bells == 1
    window.send("y")

    assert window.ended() == 0
    assert (tmp_path / "outside").exists()


@pytest.mark.parametrize(("keys", "code"), [("qq", 4), (ctrl("c"), 130)], ids=["q", "Ctrl+C"])
def test_it_stops_and_keeps_finished_work(project, dashboard, keys, code):
    stuck = work("b", [{"text": "Stuck."}, {"hang": True}])
    project.script(task("a"), task("b", dependsOn=["a"]), rules=[stuck])
    window = dashboard("--lang", "zh")
    window.see("已完成 1/2", "Stuck.", "q 停止")
    for size in [(1, 1), (30, 3), (9, 40), (90, 20)]:
        drawn = len(window.raw)
        window.resize(*size)
        window.until(lambda: len(window.raw) > drawn)  # noqa: B023
    window.send(keys)

    assert window.ended() == code and window.restored
    assert project.statuses()["a"] == "done"


def test_the_secretarys_screen_shows_its_workers(project, cli, scripted, windows, tmp_path):
    def held(id):
        return [{"text": f"Busy with {id}."}, {"wait_for": str(tmp_path / id)}]

    outside = {"write": str(tmp_path / "outside"), "content": "x"}
    rules = [work("a", [*held("a"), outside, *do("a")]), work("b", [*held("b"), *do("b")])]
    project.script(task("a"), task("b"), rules=rules)
    tasks = [task(id, backend="fake") for id in "ab"]
    dispatch = {"tool": "dispatch", "args": {"title": "Two files", "tasks": tasks}}
    chats = {"match": "well?", "steps": [{"text": "They are at it."}]}
    cli.connect(scripted({"match": "build it", "steps": [dispatch, {"text": "On it."}]}, chats))
    window = windows(Window.of(cli, size=(100, 40)))
    window.say("/symphony on")
    window.see("· Symphony on")
    turn(window, "build it", "On it.", "worker 1 fake", "worker 2 fake", "Symphony: 2 at work")
    turn(window, "well?", "They are at it.")
    window.send(ctrl("t"))
    window.see("Busy with", without=["They are at it."])

    (tmp_path / "a").touch()
    window.see("Make this change? · a", "waits for you", "n refuse")
    window.send("y")
    window.see("1/2 done")
    (tmp_path / "b").touch()
    window.send(ESC)
    window.see("They are at it.", "Resolved: Two files", "· Symphony on", without=["worker 2"])
    assert all(
        path.exists() for path in (tmp_path / "outside", cli.cwd / "a.txt", cli.cwd / "b.txt")
    )


def test_watch_leaves_a_detached_run_going_and_answers_its_approval(project, cli, windows):
    outside = {"write": str(cli.cwd.parent / "outside"), "content": "x"}
    project.script(task("a"), rules=[work("a", [outside, *do("a")])])
    cli("loop", *project.arguments, "-y", "--detach")
    try:
        for key in "dy":
            window = windows(Window.of(cli, "loop", "watch"))
            window.see("Make this change? · a", "n refuse", "d leave it running")
            window.send(key)
            assert window.ended() == 0 and window.restored
    finally:
        cli("loop", "stop", code=None)

    assert (cli.cwd.parent / "outside").exists() and project.statuses() == {"a": "done"}
