"""Handing a run to a cluster and pulling it back, in this process, with real git and agents."""

import os
import subprocess

import attrs
import pytest

from linx.api.client import Client
from linx.domain.approval import Mode
from linx.domain.cluster import ClusterUnavailable, HandedRun, log_ref
from linx.domain.delivery.issue import Issue
from linx.domain.delivery.policy import Gate, RunOptions, WorktreeSetup
from linx.domain.delivery.result import Ending, RunState
from linx.domain.delivery.tree import TreeError
from linx.domain.errors import BadInput, LinxError, NotFound
from linx.domain.session import SessionRecord
from linx.protocols.cluster import encode
from linx.services.cluster.link import ENTRY
from linx.types import Destination, RunAway
from tests.support import github
from tests.support.cluster import NAME, until
from tests.support.gitea import WRITER
from tests.support.loop import LoopProject, analysis, answers, do, task, verdict, work
from tests.support.pull_requests import BRANCH, ForgeProject, changes
from tests.support.repos import git, write

pytestmark = pytest.mark.slow


KEY = "sk-not-a-real-key-0123456789"
LINES = "".join(f"line {number}\n" for number in range(12))


class Laptop:
    """A project on a machine that has the cluster's settings."""

    def __init__(self, cluster, project, app):
        self.cluster, self.project, self.app, self.repo = cluster, project, app, project.repo
        self.loop = Client(app).loop

    def plan(self, docs="docs", **options):
        return self.loop.plan(self.repo, docs, engine="fake", options=RunOptions(**options))

    async def hand_over(self, to=NAME, **options):
        self.id = await self.loop.run_on(await self.plan(**options), to)

    def working(self, **options):
        machine = self.cluster.machine("worker", self.project.agent.toml())
        return self.cluster.working(machine, **options)

    async def finish(self):
        async with self.working():
            await self.cluster.jobs.ended(self.id)

    async def concerns(self, folder=None):
        """What `status` says of the merge, by its kind."""
        status = await self.loop.status(folder or self.repo)
        return {each.kind: each.detail for each in status.attention if "merge" in each.kind}

    async def append(self, **fields):
        """Add an entry to the run, as a worker would."""
        link, folder = self.app._cluster.link(NAME), str(self.repo)
        copy, remote = await link.fetch_state(folder, self.id), link.remote(folder)
        texts = {ENTRY: encode(attrs.evolve(copy.last, handover=None, **fields))}
        await remote.push(log_ref(self.id), await remote.write(texts, [], parent=copy.commit))

    def read(self, name):
        return (self.repo / name).read_text()

    def commit(self, files, message="Mine"):
        write(self.repo, files)
        git(self.repo, "add", "--", *files)
        git(self.repo, "commit", "-qm", message)

    def on_the_remote(self):
        """Every byte of every object there."""
        command = ["git", "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.run(command, cwd=self.cluster.remote, capture_output=True).stdout


@pytest.fixture
async def laptop(near_cluster, cli):
    project = LoopProject(cli, {"shared.txt": LINES, ".gitignore": "build/\n"})
    project.script(task("a"))
    cli.env["OPENAI_API_KEY"] = KEY
    rules = '[approvals]\ndeny = ["command:curl"]\n'
    async with near_cluster.open(near_cluster.join(cli, rules + project.agent.toml())) as app:
        yield Laptop(near_cluster, project, app)


def edits_line(id, number):
    text = LINES.replace(f"line {number}\n", f"by {id}\n")
    return work(id, [{"write": "shared.txt", "content": text}, *do(id)])


async def test_the_work_is_merged_with_edits_made_meanwhile_and_no_secret_leaves(laptop):
    laptop.project.script(task("a"), rules=[edits_line("a", 1)])
    laptop.commit({"server.key": "tracked-private-words\n"})
    write(
        laptop.repo,
        {"草稿 1.txt": "draft\n", ".env": "X=private-words\n", "build/x": "built-words"},
    )

    parcel = await laptop.loop.pack(await laptop.plan(), NAME)
    await laptop.hand_over(gate=("test -f '草稿 1.txt'",))
    write(laptop.repo, {"shared.txt": LINES.replace("line 10", "mine")})
    with pytest.raises(RunAway, match="linx loop pull"):
        await laptop.plan()
    await laptop.finish()
    pulled = await laptop.loop.pull(laptop.repo)

    assert parcel.uncommitted == ("草稿 1.txt",)
    assert parcel.secrets_files == (".env", "server.key")
    assert (parcel.history, parcel.secrets_in_history) == (False, ("server.key",))
    assert parcel.options.deny == ("command:curl",)
    assert b"draft\n" in (sent := laptop.on_the_remote())
    assert not [text for text in ("private-words", "built-words", KEY) if text.encode() in sent]
    assert pulled.ok
    assert pulled.changed == ("a.txt", "shared.txt")
    assert pulled.unchecked == ()
    assert laptop.read("shared.txt") == LINES.replace("line 10", "mine").replace(
        "line 1\n", "by a\n"
    )
    assert laptop.read(".env") == "X=private-words\n"
    assert laptop.read("server.key") == "tracked-private-words\n"
    assert laptop.project.statuses() == {"a": "done"}
    report = await laptop.loop.results.report(laptop.repo)
    assert (report.state, report.attention) == (RunState.FINISHED, ())
    assert report.seconds == pulled.result.seconds
    with pytest.raises(NotFound, match="nothing to pull"):
        await laptop.loop.pull(laptop.repo)
    await laptop.loop.undo(laptop.repo, "a")
    assert laptop.read("shared.txt") == LINES.replace("line 10", "mine")


async def test_a_folder_in_a_repo_with_no_commit_travels_alone(laptop):
    whole = laptop.repo.parent / "whole"
    write(whole, {"other/x.txt": "other-words\n", "pkg/docs/plan.md": "# Plan\n", "pkg/.env": "X"})
    git(whole, "init", "-q")
    laptop.repo = whole / "pkg"

    parcel = await laptop.loop.pack(await laptop.plan(), NAME)
    await laptop.hand_over()
    await laptop.finish()
    pulled = await laptop.loop.pull(laptop.repo)

    assert (parcel.uncommitted, parcel.secrets_files) == (("docs/plan.md",), (".env",))
    assert b"other-words" not in laptop.on_the_remote()
    assert (pulled.ok, pulled.changed, pulled.unchecked) == (True, ("a.txt",), ())
    assert laptop.read("a.txt") == "a\n"


async def test_a_conflict_writes_nothing_until_both_sides_are_asked_for(laptop):
    laptop.project.script(task("a"), rules=[edits_line("a", 1)])
    await laptop.hand_over()
    write(laptop.repo, {"shared.txt": (mine := LINES.replace("line 1\n", "mine\n"))})
    await laptop.finish()

    git(laptop.repo, "switch", "-qc", "other")
    with pytest.raises(TreeError, match="git switch"):
        await laptop.loop.pull(laptop.repo)
    git(laptop.repo, "switch", "-q", "-")
    with pytest.raises(TreeError, match=r"conflicts with your changes to shared\.txt"):
        await laptop.loop.pull(laptop.repo)
    assert laptop.read("shared.txt") == mine
    assert not (laptop.repo / "a.txt").exists()
    pulled = await laptop.loop.pull(laptop.repo, merge=True)

    assert (pulled.back, pulled.ok, pulled.conflicts) == (True, False, ("shared.txt",))
    assert "mine\n=======\nby a\n" in laptop.read("shared.txt")
    assert git(laptop.repo, "show", f"{pulled.checkpoint}:shared.txt") == mine.strip()
    assert await laptop.concerns() == {"merge_unproven": "shared.txt"}


@pytest.mark.parametrize("branch", [None, pytest.param("night", marks=pytest.mark.long)])
async def test_work_that_fails_a_check_only_with_the_users_edit_is_not_written(laptop, branch):
    check = "test ! -f a.txt || test ! -f mine.txt"
    laptop.project.script(task("a", verify=["test -f a.txt", *([] if branch else [check])]))
    await laptop.hand_over(gate=(check,) if branch else (), branch=branch)
    git(laptop.repo, "switch", "-q", *([branch] if branch else ["-c", "same"]))
    laptop.commit({"mine.txt": "mine\n"})
    git(laptop.repo, "switch", "-q", "-")
    if not branch:
        git(laptop.repo, "merge", "-q", "same")
    await laptop.finish()
    folder = laptop.loop.branch_folder(laptop.repo, branch) if branch else laptop.repo

    with pytest.raises(TreeError, match=r"Merged with your changes, `test ! -f a\.txt"):
        await laptop.loop.pull(folder)
    assert "a.txt" not in git(laptop.repo, "ls-tree", branch or "HEAD")
    assert not (laptop.repo / "a.txt").exists()
    assert await laptop.concerns(folder) == {}
    pulled = await laptop.loop.pull(folder, merge=True, on_event=(events := []).append)

    assert (pulled.back, pulled.ok, pulled.changed) == (True, False, ("a.txt",))
    assert "test ! -f a.txt" in pulled.failure
    assert "test ! -f a.txt" in (await laptop.concerns(folder))["merge_fails"]
    assert "was merged with your changes" in await laptop.loop.results.text(folder)
    assert check in [each.check.command for each in events if each.type == "check.ended"]
    assert len(git(laptop.repo, "worktree", "list").splitlines()) == 1


@pytest.mark.long
async def test_work_lands_unproven_on_a_gate_that_the_user_has_broken(laptop):
    await laptop.hand_over(gate=("test ! -f mine.txt",))
    write(laptop.repo, {"mine.txt": "mine\n"})
    await laptop.finish()

    pulled = await laptop.loop.pull(laptop.repo)

    assert (pulled.changed, pulled.unchecked, pulled.failure) == (("a.txt",), ("mine.txt",), "")
    assert await laptop.concerns() == {"merge_unproven": "mine.txt"}


@pytest.mark.long
async def test_a_merge_stays_unproven_through_later_pulls_until_a_run_here_checks_it(laptop):
    laptop.project.script(task("a"), rules=[answers("final", [{"hang": True}], analysis())])
    await laptop.hand_over(gate=("test ! -f mine.txt",))
    write(laptop.repo, {"mine.txt": "mine\n"})

    async with laptop.working():
        await until(lambda: "final" in laptop.project.calls())
        early = await laptop.loop.pull(laptop.repo)
        meanwhile = await laptop.concerns()
        last = await laptop.loop.pull(laptop.repo, take=True)
    afterwards = await laptop.concerns()
    (laptop.repo / "mine.txt").unlink()
    result = await laptop.loop.run(await laptop.plan())

    assert (early.unchecked, last.changed, last.unchecked) == (("mine.txt",), (), ("mine.txt",))
    assert meanwhile == afterwards == {"merge_unproven": "mine.txt"}
    assert result.ok
    assert await laptop.concerns() == {}
    report = await laptop.loop.results.report(laptop.repo)
    assert report.seconds == pytest.approx(last.result.seconds + result.seconds)


@pytest.mark.long
@pytest.mark.parametrize("has_sandbox", [False, pytest.param(True, marks=pytest.mark.real)])
async def test_a_check_that_the_run_added_is_run_here_only_in_the_sandbox(laptop, has_sandbox):
    late = task("late", verify=[check := "test -f late.txt && test ! -f mine.txt"])
    rules = [answers("final", analysis(late), analysis()), work("late", do("late"))]
    laptop.project.script(task("a"), rules=[*rules, answers("review", verdict(late), task="late")])
    await laptop.hand_over()
    write(laptop.repo, {"mine.txt": "mine\n"})
    await laptop.finish()
    cli, events = laptop.project.cli, []
    if not has_sandbox:
        write(folder := cli.user_home / "bin", {"bwrap": "#!/bin/sh\nexit 1\n"})
        (folder / "bwrap").chmod(0o755)
        cli.env["PATH"] = f"{folder}{os.pathsep}{cli.env['PATH']}"

    async with laptop.cluster.open(cli) as app:
        pulled = await Client(app).loop.pull(laptop.repo, merge=True, on_event=events.append)

    ran = {each.check.command for each in events if each.type == "check.ended"}
    assert ran == {*task("a")["verify"], *([check] if has_sandbox else [])}
    assert (check in pulled.failure) is has_sandbox
    assert pulled.unchecked == (() if has_sandbox else ("mine.txt",))


async def test_a_run_is_resumed_here_on_the_terms_that_were_confirmed_here(laptop):
    await laptop.hand_over(gate=("test -f shared.txt",))
    store, now = laptop.app.loop.services.store, laptop.app.loop.services.clock.now()
    [handed] = await store.recent(HandedRun)
    place = {"created": now, "title": "", "workspace": handed.workspace, "docs": ("docs",)}
    other = {
        "gate": Gate(commands=("true",)),
        "gate_options": ("true",),
        "held_gate": ("echo held",),
    }
    theirs = Issue(id="i", scope=handed.spec.scope, sandbox=True, **place, **other)
    beside = Issue(id="j", scope=f"{handed.spec.scope}x-", **place, **other)
    await laptop.append(records=(theirs, beside))

    await laptop.loop.pull(laptop.repo, take=True)
    plan = await laptop.plan(unread=True)

    assert (plan.source, plan.issue_id) == ("resumed", "i")
    assert plan.gate.commands == ("test -f shared.txt",)
    assert plan.options.sandbox is False
    assert await store.get(Issue, "j") is None


async def test_a_pull_that_could_not_write_is_finished_by_the_next(laptop):
    steps = [{"write": "notes", "content": "theirs\n"}, *do("a")]
    laptop.project.script(task("a"), rules=[work("a", steps)])
    await laptop.hand_over()
    await laptop.finish()
    write(laptop.repo, {"notes": "mine, and ignored\n", ".git/info/exclude": "notes\n"})

    with pytest.raises(TreeError, match="overwrite your edits to notes"):
        await laptop.loop.pull(laptop.repo)
    # As a kill would leave it: one file written, and the other not.
    (laptop.repo / "notes").unlink()
    write(laptop.repo, {"a.txt": "a\n"})
    pulled = await laptop.loop.pull(laptop.repo)

    assert pulled.ok
    assert laptop.read("notes") == "theirs\n"


async def test_commits_come_back_as_the_users_own_on_top_of_theirs(laptop):
    edit = work("a", [{"run": "printf 'by a\\r\\n' >> shared.txt"}, *do("a")])
    laptop.project.script(task("a"), task("b", dependsOn=["a"]), rules=[edit])
    git(laptop.repo, "config", "core.autocrlf", "true")
    (laptop.repo / "shared.txt").unlink()
    git(laptop.repo, "checkout", "shared.txt")
    await laptop.hand_over(commit=True)
    laptop.commit({"mine.txt": "mine\n"})
    write(laptop.repo, {"mine.txt": "not committed\n"})
    await laptop.finish()

    pulled = await laptop.loop.pull(laptop.repo)

    assert pulled.commits == 2
    assert git(laptop.repo, "log", "-3", "--format=%s").split("\n") == [
        "Write b",
        "Write a",
        "Mine",
    ]
    assert "worker" not in git(laptop.repo, "log", "--format=%an %cn")
    assert git(laptop.repo, "status", "--short", "-uno").strip() == "M mine.txt"
    assert (laptop.repo / "shared.txt").read_bytes().endswith(b"line 11\r\nby a\r\n")
    commits = [each.commit for each in await laptop.loop.deliveries(laptop.repo)]
    assert commits == git(laptop.repo, "rev-parse", "HEAD~", "HEAD").split()


async def test_a_branch_is_moved_and_merged_with_commits_that_it_got_here(laptop):
    write(laptop.repo, {"docs/plan.md": "# Plan\n\nNot committed.\n"})
    await laptop.hand_over(branch="night")
    git(laptop.repo, "switch", "-q", "night")
    laptop.commit({"mine.txt": "mine\n"})
    await laptop.finish()
    folder = laptop.loop.branch_folder(laptop.repo, "night")

    with pytest.raises(TreeError, match="checked out"):
        await laptop.loop.pull(folder)
    git(laptop.repo, "switch", "-q", "-")
    pulled = await laptop.loop.pull(folder)

    assert (pulled.ok, pulled.commits, pulled.changed) == (True, 1, ("a.txt",))
    assert "Not committed." in laptop.project.briefs("final")[0]
    assert git(laptop.repo, "diff", "--name-only", "HEAD", "night").split() == ["a.txt", "mine.txt"]
    assert not (laptop.repo / "a.txt").exists()
    assert (await laptop.loop.status(folder)).state is RunState.FINISHED


async def test_a_run_under_way_moves_with_its_half_done_work_and_its_options(laptop):
    project = laptop.project
    half = [{"write": "half.txt", "content": "half\n"}, {"hang": True}]
    project.script(task("a"), task("b", dependsOn=["a"]), rules=[work("b", half, do("b"))])
    write(laptop.repo, {".env": "X=private-words\n"})
    run = laptop.loop.run(await laptop.plan(deny=("command:wget",), max_minutes=30))
    await until((laptop.repo / "half.txt").exists)

    laptop.id = await laptop.loop.handoff(laptop.repo, NAME)

    assert (await run).ending is Ending.STOPPED
    assert not (laptop.repo / "half.txt").exists()
    options = (
        await laptop.app._cluster.link(NAME).fetch_state(None, laptop.id)
    ).handover.plan.options
    assert options.deny == ("command:curl", "command:wget")
    assert 25 < options.max_minutes < 30
    await laptop.finish()
    pulled = await laptop.loop.pull(laptop.repo)
    assert pulled.ok
    assert pulled.changed == ("b.txt", "half.txt")
    assert project.calls("task") == ["a", "b", "b"]
    assert len(await laptop.loop.issues(laptop.repo)) == 1
    assert b"private-words" not in laptop.on_the_remote()
    assert laptop.read(".env") == "X=private-words\n"


@pytest.mark.parametrize("worker_is_up", [True, False])
async def test_a_run_that_is_taken_back_goes_on_here(laptop, worker_is_up):
    project = laptop.project
    half = [{"write": "half.txt", "content": "half\n"}, {"hang": True}]
    project.script(task("a"), task("b", dependsOn=["a"]), rules=[work("b", half, do("b"))])
    await laptop.hand_over()

    async with laptop.working():
        # os.walk passes over the folders that git removes meanwhile.
        await until(
            lambda: any("half.txt" in files for *_, files in os.walk(laptop.cluster.folder))
        )
        early = await laptop.loop.pull(laptop.repo)
        taken = await laptop.loop.pull(laptop.repo, take=True) if worker_is_up else None
    taken = taken or await laptop.loop.pull(laptop.repo, take=True)
    result = await laptop.loop.run(await laptop.plan())

    assert (early.back, early.ok, early.changed) == (False, False, ("a.txt",))
    assert (taken.back, taken.result.ending, taken.changed) == (True, Ending.STOPPED, ())
    assert taken.result.accepted == ("a",)
    assert git(laptop.cluster.remote, "for-each-ref", "--format=%(refname)") == log_ref(laptop.id)
    assert result.ok
    assert project.calls("task") == ["a", "b", "b"]
    assert laptop.read("half.txt") == "half\n"


async def test_a_hand_over_that_no_worker_was_offered_is_forgotten(laptop, monkeypatch):
    async def unreachable(job):
        raise ClusterUnavailable("The server is down.")

    with monkeypatch.context() as patch, pytest.raises(ClusterUnavailable, match="may or may not"):
        patch.setattr(laptop.cluster.jobs, "start", unreachable)
        await laptop.hand_over()
    [handed] = await laptop.app.loop.services.store.recent(HandedRun)
    assert log_ref(handed.id) in git(laptop.cluster.remote, "for-each-ref")

    pulled = await laptop.loop.pull(laptop.repo)

    assert (pulled.back, pulled.ok) == (True, False)
    assert git(laptop.cluster.remote, "for-each-ref") == ""
    assert (await laptop.plan()).source == "saved"


async def test_a_run_whose_remote_is_lost_can_be_given_up(laptop):
    await laptop.hand_over()
    laptop.cluster.remote.rename(laptop.cluster.folder / "gone")

    with pytest.raises(ClusterUnavailable, match="--abandon"):
        await laptop.loop.pull(laptop.repo, take=True)
    pulled = await laptop.loop.pull(laptop.repo, abandon=True)

    assert (pulled.back, pulled.ok) == (True, False)
    assert (await laptop.loop.run(await laptop.plan())).ok


@pytest.mark.long
async def test_the_remote_has_no_say_in_other_folders_agents_or_gits_options(laptop, tmp_path):
    await laptop.hand_over()
    store, now = laptop.app.loop.services.store, laptop.app.loop.services.clock.now()

    session = SessionRecord(id="s", created=now, thread_id="s", workspace=str(laptop.repo))
    loose = attrs.evolve(session, agent_args=("--yolo",), mode=Mode.EDITS)
    await laptop.append(records=(loose, Issue(id="i", created=now, title="", workspace="/other")))
    await laptop.loop.pull(laptop.repo)
    await laptop.append(files=f"--output={tmp_path}/planted")

    with pytest.raises(LinxError, match="who can push there"):
        await laptop.loop.pull(laptop.repo)
    assert not (tmp_path / "planted").exists()
    assert await store.get(SessionRecord, "s") == session
    assert await store.get(Issue, "i") is None
    assert (await laptop.loop.pull(laptop.repo, abandon=True)).back


async def test_what_must_not_leave_is_refused_before_anything_is_sent(laptop):
    repo, plan = laptop.repo, await laptop.plan()

    async def refusal(plan=plan, to=NAME, **options):
        with pytest.raises(BadInput) as caught:
            asked = attrs.evolve(plan, options=attrs.evolve(plan.options, **options))
            await laptop.loop.run_on(asked, to)
        return str(caught.value)

    assert "has no cluster work (it has home)" in await refusal(to="work")
    assert "a rule of this run holds one of your keys" in await refusal(allow=(f"command:x {KEY}",))
    laptop.commit({"settings.py": f"KEY = {KEY!r}\n"})
    assert "keys or passwords is in settings.py" in await refusal()
    laptop.commit({"settings.py": "KEY = None\n", "tests/certs/a.pem": "for tests\n"})
    assert "secrets in settings.py, tests/certs/a.pem" in await refusal(commit=True)
    let_go = Destination(cluster=NAME, not_secret=("tests/certs/",))
    assert "secrets in settings.py. " in await refusal(to=let_go, commit=True)
    write(repo, {"build/plan.md": "# Plan\n"})
    assert "git ignores the doc build/plan.md" in await refusal(await laptop.plan("build/plan.md"))
    write(repo, {".gitattributes": "shared.txt filter=crypt\n"})
    git(repo, "config", "filter.crypt.clean", "tr a-z n-za-m")
    assert "git stores shared.txt through a filter" in await refusal()
    (repo / ".git").rename(repo.parent / "no-git")
    assert "git init" in await refusal()
    assert laptop.on_the_remote() == b""


async def test_only_a_set_up_command_that_the_user_named_travels(laptop):
    plan = await laptop.plan()
    proposed = attrs.evolve(plan, worktree=WorktreeSetup(command=".venv/bin/pip install -e ."))

    without = await laptop.loop.pack(proposed, NAME)
    laptop.project.put("project.json", {"worktree": {"setup": "make deps", "copy": [".env"]}})
    named = await laptop.loop.pack(proposed, NAME)

    assert without.applied_to(proposed).worktree == WorktreeSetup()
    assert named.applied_to(proposed).worktree == WorktreeSetup(command="make deps")


async def test_the_parcel_names_the_workers_and_hides_the_remotes_password(laptop, tmp_path):
    write(tmp_path, {"outside/plan.md": "# Plan\n", "outside/screen.png": "picture"})
    plan = await laptop.plan(tmp_path / "outside")
    link = laptop.app._cluster.link(NAME)
    link.config = attrs.evolve(link.config, git="https://me:hunter2@example.invalid/runs.git")

    async with laptop.working(jobs=3):
        parcel = await laptop.loop.pack(plan, NAME)
        one = await laptop.loop.pack(plan, Destination(cluster=NAME, jobs=1))
        other = await laptop.loop.pack(attrs.evolve(plan, engine="absent"), NAME)

    assert parcel.remote == "https://example.invalid/runs.git"
    assert (len(parcel.workers), parcel.unfit_workers) == (1, ())
    assert (parcel.options.jobs, one.options.jobs) == (3, 1)
    assert other.unfit_workers == parcel.workers
    assert parcel.history
    assert parcel.docs == (f"{tmp_path}/outside/plan.md",)
    assert parcel.left_out == (f"{tmp_path}/outside/screen.png",)


@pytest.mark.long
async def test_a_pull_request_takes_up_a_review_on_a_second_night(near_cluster, cli, tmp_path):
    with github.running(tmp_path / "forge") as server:
        project = await ForgeProject(cli, server).connect()
        async with near_cluster.open(near_cluster.machine("worker")) as there:
            await there.forges.connect(server.url, kind="github", token=server.token)
        async with near_cluster.open(near_cluster.join(cli, project.agent.toml())) as app:
            laptop = Laptop(near_cluster, project, app)

            async def night():
                await laptop.hand_over(pull_request=True)
                await laptop.finish()
                return await laptop.loop.pull(laptop.loop.branch_folder(project.repo, BRANCH))

            first = await night()
            project.forge.add_review(1, lines=[("a.txt", 1, "Add a note.")], by=WRITER)
            project.someone_pushes({"bob.txt": "Bob's\n"})
            project.play(changes("note.txt"))
            second = await night()

        assert (first.ok, first.changed) == (True, ("a.txt",))
        assert (second.ok, second.changed) == (True, ("bob.txt", "note.txt"))
        assert git(project.repo, "rev-parse", BRANCH) == project.pushed()
        assert len(project.forge.comments(1)) == 1
        assert project.calls().count("analysis") == 1
        assert server.token.encode() not in laptop.on_the_remote()
