"""Runs on a branch, and commits that can be pushed, through the loop with real git."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from linx.domain.approval import Approval
from linx.domain.delivery.evidence import Fault
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.tree import TreeError
from linx.domain.errors import BadInput
from linx.ports.loop_files import RunInProgress
from tests.support.loop import LoopProject, do, task, work
from tests.support.repos import files_in, git, git_state, leave_work_in_progress, make_repo, write
from tests.support.waiting import until

pytestmark = pytest.mark.slow


A, B = task("a"), task("b", dependsOn=["a"])
NIGHT = "linx/night"

DIES_AFTER_A_COMMIT = """
import asyncio, os, sys
import linx
from linx.types import RunOptions

def watch(event, arguments, moved=[]):
    if event == "subprocess.Popen":
        if moved:
            os.kill(os.getpid(), 9)
        if "linx: commit" in arguments[1]:
            moved.append(True)

async def main():
    async with linx.open() as client:
        options = RunOptions(branch="linx/night")
        plan = await client.loop.plan(".", "docs", engine="fake", options=options)
        sys.addaudithook(watch)
        await client.loop.run(plan)

asyncio.run(main())
"""


@pytest.fixture
def project(cli):
    return LoopProject(cli, {"notes.txt": "one\n", ".gitignore": "*.local\n"})


def subjects(project, branch=NIGHT):
    return git(project.repo, "log", "--format=%s", f"main..{branch}").splitlines()


def names_on(project, branch=NIGHT):
    return git(project.repo, "ls-tree", "-r", "--name-only", branch).splitlines()


def users_state(project):
    refs, *rest = git_state(project.repo)
    own = [ref for ref in refs if "refs/heads/linx/" not in ref]
    return own, rest, files_in(project.repo, skip=[".git"])


def pause(project, name="paused"):
    return [{"touch": f"{project.repo}/../{name}"}, {"wait_for": f"{project.repo}/../resumed"}]


async def meanwhile(project, act, **options):
    """Run on the branch, and do something as the user while a worker is paused."""
    async with project.open() as client:
        run = await project.start(client, branch=NIGHT, **options)
        await until((project.repo.parent / "paused").exists)
        act()
        (project.repo.parent / "resumed").touch()
        return await run


def commit_as_colleague(project, files):
    other = project.repo.parent / "colleague"
    git(project.repo, "worktree", "add", "-q", other, NIGHT)
    write(other, files)
    git(other, "add", "-A")
    git(other, "commit", "-qm", "A colleague's")
    git(project.repo, "worktree", "remove", other)


async def deliveries(project):
    async with project.open() as client:
        return await client.loop.deliveries(client.loop.branch_folder(project.repo, NIGHT))


def hook(project, name, script, folder=".git/hooks"):
    write(project.repo, {f"{folder}/{name}": f"#!/bin/sh\n{script}\n"})
    (project.repo / folder / name).chmod(0o755)


async def test_each_task_is_a_commit_and_the_users_folder_is_as_it_was(project):
    leave_work_in_progress(project.repo)
    write(
        project.repo, {"docs/plan.md": "# Not committed\n", ".helloagents/verify.yaml": "- 'true'"}
    )
    reads = {"run": "cp .helloloop/docs/docs/plan.md a.txt"}
    project.script(A, B, rules=[work("a", [reads, {"text": "Done."}])])
    before = users_state(project)

    result = await project.run(branch=NIGHT)

    assert result.ok
    assert users_state(project) == before
    assert subjects(project) == ["Write b", "Write a"]
    assert names_on(project) == [".gitignore", "a.txt", "b.txt", "docs/plan.md", "notes.txt"]
    assert git(project.repo, "show", f"{NIGHT}:a.txt") == "# Not committed"
    assert "# Not committed" in project.briefs("review")[0]
    commits = git(project.repo, "rev-list", "--reverse", f"main..{NIGHT}").split()
    assert [each.commit for each in await deliveries(project)] == commits
    author, body = git(project.repo, "log", "-1", "--format=%an%n%b", NIGHT).split("\n", 1)
    assert author == "Owner"
    assert "- `test -f b.txt` failed before, and passes\n\nGate:\n- `true` passes" in body

    async with project.open() as client:
        folder = client.loop.branch_folder(project.repo, NIGHT)
        reversal = await client.loop.results.undo(folder)
        assert "b.txt" not in names_on(project)
        assert reversal.new_commit == git(project.repo, "rev-parse", NIGHT)
        await client.loop.results.redo(folder)
        assert (await client.loop.status(folder)).attention == ()
        assert [run.project for run in await client.loop.all_runs()] == [f"work space ({NIGHT})"]
    assert subjects(project) == ['Reapply "Write b"', 'Revert "Write b"', "Write b", "Write a"]
    assert users_state(project) == before


async def test_a_commit_that_arrives_meanwhile_stays_and_a_conflict_goes_to_the_worker(project):
    first = [*pause(project), {"write": "notes.txt", "content": "mine\n"}, *do("a")]
    project.script(A, rules=[work("a", first, [{"write": "notes.txt", "content": "both\n"}])])

    def act():
        commit_as_colleague(project, {"notes.txt": "theirs\n"})
        git(project.repo, "switch", "-qc", "elsewhere")

    result = await meanwhile(project, act)

    assert result.ok
    assert subjects(project) == ["Write a", "A colleague's"]
    assert git(project.repo, "show", f"{NIGHT}:notes.txt") == "both"
    assert (await deliveries(project))[0].spent == 1


async def test_a_commit_that_wins_the_race_for_the_ref_is_merged_and_checked(project):
    raced = project.repo.parent / "raced"
    move = f"git --git-dir '{project.repo}/.git' update-ref refs/heads/{NIGHT} {{}}"
    git(project.repo, "branch", NIGHT)
    commit_as_colleague(project, {"theirs.txt": "theirs\n"})
    theirs = git(project.repo, "rev-parse", NIGHT)
    git(project.repo, "branch", "-f", NIGHT, "main")
    hook(project, "commit-msg", f"[ -e '{raced}' ] || {move.format(theirs)}; echo >>'{raced}'")
    project.script(A)

    assert (await project.run(branch=NIGHT)).ok

    assert subjects(project) == ["Write a", "A colleague's"]
    assert {"a.txt", "theirs.txt"} <= set(names_on(project))
    assert raced.read_text() == "\n\n"


async def test_a_commit_that_arrives_during_the_final_checks_is_checked_too(project):
    # The gate pauses once the Task's commit is on the branch, which is in the final checks.
    waits = f"""git --git-dir '{project.repo}/.git' cat-file -e {NIGHT}:a.txt 2>/dev/null || exit 0
touch '{project.repo}/../paused'; until [ -e '{project.repo}/../resumed' ]; do sleep 0.05; done"""
    write(project.repo, {"gate": f"#!/bin/sh\n[ -e broken.txt ] && exit 1\n{waits}\n"})
    (project.repo / "gate").chmod(0o755)
    git(project.repo, "add", "gate")
    git(project.repo, "commit", "-qm", "Add a gate")
    project.policy(maxReanalysisPasses=0)
    project.script(A)

    def act():
        commit_as_colleague(project, {"broken.txt": ""})

    result = await meanwhile(project, act, gate=("./gate",), max_attempts=1, max_strategies=1)

    assert not result.ok


async def test_a_moved_repo_keeps_its_runs_on_branches_and_a_copy_gets_none(project):
    project.script(A)
    assert (await project.run(branch=NIGHT)).ok
    old, moved, copy = project.repo, *(project.repo.parent / name for name in ("moved", "copy"))
    shutil.copytree(old, copy, symlinks=True)
    async with project.open() as client:
        folder = client.loop.branch_folder(old, NIGHT)
        assert client.loop.branch_folder(copy, NIGHT) != folder

    project.repo = old.rename(moved)

    async with project.open() as client:
        assert client.loop.branch_folder(moved, NIGHT) == folder
        assert client.loop.branch_folder(make_repo(old, {"new.txt": ""}), NIGHT) != folder
        assert (await client.loop.status(folder)).project == str(moved)
        await client.loop.results.undo(folder)
    assert (await project.run(branch=NIGHT)).ok
    assert subjects(project) == ["Write a", 'Revert "Write a"', "Write a"]
    assert project.calls().count("analysis") == 1
    assert git(Path(folder), "status", "--porcelain", "--", ":!.helloloop") == ""


async def test_a_branch_that_the_user_checks_out_is_left_alone_until_they_leave(project):
    project.script(A, rules=[work("a", [*pause(project), *do("a")])])

    with pytest.raises(TreeError, match=f"{NIGHT} is checked out in {project.repo}"):
        await meanwhile(project, lambda: git(project.repo, "switch", "-q", NIGHT))
    with pytest.raises(TreeError, match="is checked out"):
        await project.run(branch=NIGHT)
    assert subjects(project) == []

    git(project.repo, "switch", "-q", "main")
    commit_as_colleague(project, {"theirs.txt": "theirs\n"})
    assert (await project.run(branch=NIGHT)).ok
    assert subjects(project) == ["Write a", "A colleague's"]
    assert project.calls("task") == ["a"]


async def test_two_branches_go_side_by_side_and_one_branch_has_one_run(project):
    turns = [[*pause(project, name), *do("a")] for name in ("first", "second")]
    project.script(A, rules=[work("a", *turns)])
    async with project.open() as client:
        runs = []
        for name in ("first", "second"):
            runs.append(await project.start(client, branch=f"linx/{name}"))
            await until((project.repo.parent / name).exists)
        with pytest.raises(RunInProgress, match="watch --branch linx/first"):
            await project.planning(client, branch="linx/first")
        (project.repo.parent / "resumed").touch()
        assert [result.ok for result in await asyncio.gather(*runs)] == [True, True]
    assert subjects(project, "linx/first") == subjects(project, "linx/second") == ["Write a"]


async def test_a_kill_just_after_a_commit_repeats_nothing(project):
    project.script(A)
    dying = [sys.executable, "-c", DIES_AFTER_A_COMMIT]
    assert subprocess.run(dying, cwd=project.repo, env=project.cli.env).returncode == -9

    assert (await project.run(branch=NIGHT)).ok

    assert subjects(project) == ["Write a"]
    assert [each.commit for each in await deliveries(project)] == [
        git(project.repo, "rev-parse", NIGHT)
    ]


async def test_a_deleted_branch_starts_anew_with_the_tasks_written_by_hand(project):
    project.put(
        "backlog.json", {"tasks": [task("old", status="done"), task("a", dependsOn=["old"])]}
    )
    project.script(A)
    async with project.open() as client:
        options = RunOptions(branch=NIGHT, hooks=False)
        for _ in range(2):
            result = await client.loop.run_tasks(project.repo, engine="fake", options=options)
            assert result.accepted == ("a",)
            assert subjects(project) == ["Write a"]
            git(project.repo, "branch", "-D", NIGHT)


async def test_a_plan_makes_no_branch_and_starts_from_the_remotes(project):
    project.script(A)
    theirs = git(project.repo, "commit-tree", "-p", "main", "-m", "Pushed", "main^{tree}")
    git(project.repo, "update-ref", f"refs/remotes/origin/{NIGHT}", theirs)
    async with project.open() as client:
        plan = await project.planning(client, branch=NIGHT)
        for name in ("a b", "-f", "HEAD", "", "main/x", f"origin/{NIGHT}"):
            with pytest.raises(BadInput, match="Choose"):
                await project.planning(client, branch=name)

    assert (plan.project, plan.branch, plan.start_commit) == (str(project.repo), NIGHT, theirs)
    assert plan.doc_paths == ("docs",)
    assert git(project.repo, "branch", "--list", NIGHT) == ""


async def test_the_branchs_folder_has_submodules_and_line_ends_as_a_checkout_does(project):
    library = make_repo(project.repo.parent / "library", {"lib.txt": "library\n"})
    git(project.repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    write(project.repo, {".gitattributes": "notes.txt eol=crlf\n"})
    git(project.repo, "add", ".gitattributes")
    git(project.repo, "commit", "-qm", "Add a library")
    project.script(A)
    async with project.open() as client:
        files = files_in(Path((await project.planning(client, branch=NIGHT)).repo))

    assert files["lib/lib.txt"] == b"library\n"
    assert files["notes.txt"] == b"one\r\n"


async def test_a_manifest_that_only_the_branch_has_changed_is_set_up_for(project):
    write(project.repo, {"requirements.txt": "", ".venv/pyvenv.cfg": "home = /usr/bin\n"})
    hook(project, "python", 'echo "$*" >>"$HOME/installs"', ".venv/bin")
    git(project.repo, "add", "requirements.txt")
    git(project.repo, "commit", "-qm", "Need nothing")
    git(project.repo, "branch", NIGHT)
    commit_as_colleague(project, {"requirements.txt": "attrs\n"})
    project.script(A)

    assert (await project.run(branch=NIGHT)).ok

    assert "install -r requirements.txt" in (project.cli.user_home / "installs").read_text()


async def test_checks_that_would_test_the_users_folder_end_it_before_any_task(project):
    project.script(task("a", verify=[f"test -f '{project.repo}/a.txt'"]))
    with pytest.raises(BadInput, match=r"needs a worktree.*names your folder by its full path"):
        await project.run(branch=NIGHT)
    assert project.calls("task") == []


async def test_what_a_hook_refuses_goes_back_and_what_it_rewrites_is_checked(project):
    # As husky has it: a folder of hooks that git ignores.
    git(project.repo, "config", "core.hooksPath", ".hooks/_")
    write(project.repo, {".hooks/_/.gitignore": "*\n"})
    script = """date >hook.log; date >cache.local
if git diff --cached | grep TODO; then echo "on $(git branch --show-current)"; exit 1; fi
grep -q A a.txt || { echo A >a.txt; exit 1; }"""
    hook(project, "pre-commit", script, ".hooks/_")
    script = """grep -q '^SHOP-7 ' "$1" || { echo Name a ticket; exit 1; }
echo 'Change-Id: I1' >>"$1" """
    hook(project, "commit-msg", script, ".hooks/_")
    todo = [{"write": "a.txt", "content": "TODO\n"}]
    named = [{"text": "Done.\nCommit subject: SHOP-7 Fixes #3 for @all"}]
    project.script(task("a", verify=["grep A a.txt"]), rules=[work("a", todo, do("a"), named)])

    result = await project.run(branch=NIGHT)

    assert result.ok
    faults = [attempt.fault for attempt in (await deliveries(project))[0].attempts]
    assert faults == [Fault.HOOK_REFUSED, Fault.HOOK_REFUSED, None]
    assert f"+TODO\non {NIGHT}" in project.briefs("task")[1]
    assert "Name a ticket" in project.briefs("task")[2]
    assert "+A\n" in project.briefs("review")[0]
    assert names_on(project) == [".gitignore", "a.txt", "docs/plan.md", "notes.txt"]
    message = git(project.repo, "log", "-1", "--format=%B", NIGHT)
    assert message.startswith("SHOP-7 Fixes #\u200b3 for @\u200ball\n")
    assert message.endswith("\nChange-Id: I1")
    async with project.open() as client:
        approvals = await client._app.loop.services.store.recent(Approval)
    audited = {each.request.command for each in approvals}
    assert {"git hook run pre-commit", "git hook run commit-msg"} <= audited


async def test_work_that_disarms_a_hook_needs_the_reviews_reason(project):
    hook(project, "pre-commit", "exit 1", ".githooks")
    git(project.repo, "add", ".githooks")
    git(project.repo, "commit", "-qm", "Refuse everything")
    git(project.repo, "config", "core.hooksPath", ".githooks")
    disarm = {"write": ".githooks/pre-commit", "content": "#!/bin/sh\n"}
    project.script(A, rules=[work("a", [disarm, *do("a")])])

    await project.run(branch=NIGHT, max_attempts=1, max_strategies=1)

    assert (await deliveries(project))[0].fault is Fault.TESTS_WEAKENED
    assert ".githooks/pre-commit: a commit hook" in project.briefs("review")[0]
    assert subjects(project) == []


@pytest.mark.parametrize("verify", ["test -f a.txt", "test -f '{repo}/a.txt'"])
async def test_hooks_on_request_leave_the_users_edits_out(project, verify):
    """The second check keeps the Task in the user's folder."""
    script = 'cd "$(dirname "$(readlink -f "$0")")/.." && git diff --cached --name-only >a.txt'
    hook(project, "lint", script, "scripts")
    git(project.repo, "add", "scripts")
    git(project.repo, "commit", "-qm", "Add a script")
    (project.repo / ".git/hooks/pre-commit").symlink_to("../../scripts/lint")
    write(project.repo, {"notes.txt": "edited\n"})
    project.script(task("a", verify=[verify.format(repo=project.repo)]))

    assert (await project.run(commit=True, hooks=True)).ok

    assert git(project.repo, "show", "HEAD:a.txt") == "a.txt"
    assert git(project.repo, "diff", "--name-only", "HEAD") == "notes.txt"


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
async def test_commits_are_signed_and_a_signer_that_fails_ends_the_run(project):
    key, signers = project.repo.parent / "key", project.repo.parent / "signers"
    settings = {"commit.gpgSign": "yes", "gpg.format": "ssh", "user.signingKey": key}
    for name, value in (settings | {"gpg.ssh.allowedSignersFile": signers}).items():
        git(project.repo, "config", name, value)
    project.script(A, rules=[work("a", [*pause(project), *do("a")])])
    with pytest.raises(TreeError, match="cannot sign"):
        await project.run(branch=NIGHT)
    assert project.calls("task") == []

    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"owner@example.invalid {Path(f'{key}.pub').read_text()}")
    with pytest.raises(TreeError, match="cannot sign"):
        await meanwhile(project, lambda: git(project.repo, "config", "user.signingKey", "gone"))
    assert subjects(project) == []

    git(project.repo, "config", "user.signingKey", key)
    assert (await project.run(branch=NIGHT)).ok
    assert git(project.repo, "log", "--format=%G? %s", f"main..{NIGHT}") == "G Write a"
    assert project.calls("task") == ["a"]


async def test_the_sheet_says_that_an_old_branch_lacks_the_users_commits(project, cli):
    project.script(A)
    git(project.repo, "branch", NIGHT)
    git(project.repo, "commit", "--allow-empty", "-qm", "By day")
    async with project.open() as client:
        assert (await project.planning(client, branch="linx/new")).commits_left_out == 0

    sheet = cli("loop", *project.arguments, "--branch", NIGHT, "--dry-run").stdout

    assert f"{NIGHT} lacks 1 of the commits that you have checked out" in sheet


async def test_an_earlier_nights_task_is_undone_and_redone_by_its_name(project, cli):
    write(project.repo, {"monday.md": "# Monday\n"})
    async with project.open() as client:
        for docs, entry in (("monday.md", A), ("docs", task("b"))):
            project.script(entry)
            options = RunOptions(branch=NIGHT)
            plan = await client.loop.plan(project.repo, docs, engine="fake", options=options)
            await client.loop.run(plan)
        told = cli("loop", "undo", "a", "--branch", NIGHT).stdout
        await client.loop.undo(plan.repo, "b")

    cli("loop", "redo", "a", "--branch", NIGHT)

    assert "on its branch: monday.md" in told
    assert {"a.txt", "b.txt"} & set(names_on(project)) == {"a.txt"}


def test_a_detached_run_is_found_by_its_branch(project, cli):
    project.script(A, rules=[work("a", [*pause(project), *do("a")], do("a"))])
    before = users_state(project)
    on_branch = ("--branch", NIGHT)

    started = cli("loop", *project.arguments, *on_branch, "-y", "--detach")
    try:
        status = json.loads(cli("loop", "status", *on_branch, "--json").stdout)
    finally:
        stopped = cli("loop", "stop", *on_branch, "--json")
    (project.repo.parent / "resumed").touch()
    resumed = cli("loop", "fake", *on_branch, "-y")

    assert f"`linx loop --branch {NIGHT} watch`" in started.stdout
    assert (status["state"], status["branch"]) == ("running", NIGHT)
    assert json.loads(stopped.stdout)["stopped"]
    assert resumed.returncode == 0
    assert f"runs on branches: {NIGHT}" in cli("loop", "report").stderr
    assert f"--branch {NIGHT} undo a`" in cli("loop", *on_branch, "skip", "a", code=2).stderr
    assert project.calls().count("analysis") == 1
    assert subjects(project) == ["Write a"]
    assert users_state(project) == before
