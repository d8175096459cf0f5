"""`kill -9` at each request of a run with `--pr`, and then the same command."""

import itertools
import signal
import subprocess

import pytest

from tests.support import github
from tests.support.gitea import WRITER
from tests.support.killing import assert_sound
from tests.support.loop import task
from tests.support.pull_requests import BRANCH, ForgeProject, is_write
from tests.support.repos import git

pytestmark = pytest.mark.long


def writes(match, name):
    steps = [{"write": name, "content": f"{name}\n"}, {"text": "Wrote it."}]
    return {"phase": "task", "match": match, "steps": steps}


def kill_until_done(project):
    """Kill the command at its first request, then at its second and so on. Return the kills.

    Each write is a place for a kill too, and the count starts again after it, as the next run has
    other steps. The count ends where a run looks at a commit's checks a second time: that repeats
    a step, and a run that is killed there begins its minutes of waiting anew.
    """
    command = ("loop", *project.arguments, "--pr", "-y")
    quiet = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
    requests, spared = [], 0

    def strike(method, path):
        nonlocal spared
        if "/commits/" in path and "fix.txt" in project.files(project.pushed() or "main"):
            project.forge.set_status(project.pushed(), "success")
        requests.append(path)
        looks = sum(f"/commits/{project.pushed()}/status" in each for each in requests)
        if is_write(method, path) or (len(requests) > spared and looks < 2):
            spared = 0 if is_write(method, path) else spared + 1
            process.kill()
            process.wait()

    project.on_request = strike
    for kills in itertools.count():
        requests.clear()
        with project.cli.start(*command, **quiet) as process:
            errors = process.stderr.read()
        if process.returncode != -signal.SIGKILL:
            assert process.returncode == 0, errors
            return kills
    return None


@pytest.mark.timeout(1800)
async def test_kills_leave_one_branch_one_pull_request_and_one_answer_each(cli, tmp_path):
    with github.running(tmp_path / "forge") as server:
        project = await ForgeProject(cli, server).connect()
        rules = [writes(f"> Add {name}", name) for name in ("one.txt", "two.txt", "fix.txt")]
        project.play(*rules, tasks=[task("a"), task("b")])
        kills = [kill_until_done(project)]

        project.forge.set_status(project.pushed(), "failure", description="Add fix.txt")
        kills.append(kill_until_done(project))

        theirs = project.someone_pushes({"theirs.txt": "1\n"})
        project.forge.add_review(1, "Add two.txt", lines=[("a.txt", 1, "Add one.txt")], by=WRITER)
        kills.append(kill_until_done(project))

        print(f"kills: {kills}")
        assert min(kills) > 10
        assert set(project.refs()) == {"refs/heads/main", f"refs/heads/{BRANCH}"}
        assert project.pull["draft"] is False
        assert project.files() == {f"{n}.txt" for n in ("a", "b", "fix", "theirs", "one", "two")}
        commits = git(project.forge.folder, "rev-list", f"main..{BRANCH}").split()
        assert (len(commits), theirs in commits) == (6, True)
        answers = project.forge.comments(1)
        assert sorted(sum(commit in answer for answer in answers) for commit in commits[:2]) == [
            1,
            1,
        ]
        assert len(answers) == 2
        assert_sound(cli.home)
