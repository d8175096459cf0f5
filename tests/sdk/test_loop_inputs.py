"""What a run reads before it pays for anything, and what it leaves for git to take."""

import json
import re

import pytest

from linx.domain.errors import BadInput
from tests.support.loop import LoopProject, do, task, work
from tests.support.repos import git, write
from tests.support.sdk import app_of

RELEASED_IGNORE = "runs/\nrun.lock\nplan.json\nstatus.json\nSTATE.md\n"
PRD = json.dumps({"userStories": [{"id": "US-1", "title": "Cart", "passes": True}]})


@pytest.fixture
def project(cli):
    """A project with no settings of the user's."""
    project = LoopProject(cli)
    (project.folder / "policy.json").unlink()
    project.folder.rmdir()
    project.script(task("a"))
    return project


def taken(project):
    """What `git add -A` takes."""
    git(project.repo, "add", "-A")
    return git(project.repo, "diff", "--cached", "--name-only").splitlines()


@pytest.mark.parametrize(
    "before",
    [
        {},
        {".gitignore": RELEASED_IGNORE, "project.json": '{"lastSelectedEngine": "codex"}'},
        {".gitignore": "\ufeff*.bak", "old.bak": "", "backlog.json": '{"tasks": []}'},
    ],
    ids=["nothing", "0.1.0", "by hand"],
)
async def test_git_takes_the_work_and_none_of_the_runs_files(project, before):
    write(project.repo, {f".helloloop/{name}": text for name, text in before.items()})

    await project.run()

    assert taken(project) == ["a.txt"]


async def test_git_takes_the_users_own_settings_and_files_from_another_folder(project):
    mine = {"etc/notes.txt": "Mine", "etc/project.json": '{"constraints": ["No tabs"]}'}
    write(project.repo, mine | {"etc/.gitignore": "*.bak\n"})

    async with project.open() as client:
        client.loop.keep_files_in("etc")
        await (await project.start(client))

    assert taken(project) == ["a.txt", *mine]


async def test_a_folder_that_a_task_deleted_comes_back_ignored(project):
    write(project.repo, {"clean.sh": "rm -r .helloloop"})
    git(project.repo, "add", "clean.sh")
    project.script(task("a"), rules=[work("a", [{"run": "sh clean.sh"}, *do("a")])])

    await project.run()

    assert not (project.folder / "plan.json").exists()
    assert (project.folder / "status.json").exists()
    assert taken(project) == ["a.txt", "clean.sh"]


async def test_init_leaves_the_settings_to_commit_and_the_users_lines_in_force(project):
    write(project.folder, {".gitignore": "!/backlog.json\n"})

    async with project.open() as client:
        client.loop.init(project.repo)

    assert taken(project) == [f".helloloop/{n}.json" for n in ("backlog", "policy", "project")]


async def test_an_ignore_file_that_is_a_link_is_not_written_through(project, tmp_path):
    write(tmp_path, {"profile": "mine"})
    project.folder.mkdir()
    (project.folder / ".gitignore").symlink_to(tmp_path / "profile")

    async with project.open() as client:
        client.loop.init(project.repo)

    assert (tmp_path / "profile").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".helloagents/verify.yml", "test: pytest"),
        (".helloloop/backlog.json", '{"tasks": [{"id": "a", "verfy": "true"}]}'),
        (".helloloop/backlog.yaml", "tasks:"),
        (".helloloop/policy.json", '{"gate": "pytest"}'),
        (".helloloop/project.json", '{"gate": "pytest",}'),
    ],
)
async def test_a_plan_a_manual_run_and_the_doctor_refuse_alike(project, name, text):
    write(project.repo, {name: text})

    async with project.open() as client:
        with pytest.raises(BadInput, match=name) as planning:
            await project.planning(client)
        with pytest.raises(BadInput) as by_hand:
            await client.loop.run_tasks(project.repo, engine="fake")
        findings = await app_of(client).loop.setup.doctor.examine(str(project.repo), engine="fake")

    assert str(by_hand.value) == str(planning.value)
    assert str(planning.value) in [each.detail for each in findings if not each.ok]
    assert project.calls() == []


async def test_an_analysis_may_spell_its_keys_another_way(project):
    project.script(task("b", depends_on=["a"]), task("a"))

    async with project.open() as client:
        plan = await project.planning(client)

    assert plan.backlog["b"].depends_on == ("a",)


@pytest.mark.parametrize(
    ("words", "read"),
    [
        (["ralph/prd.json"], ["ralph/prd.json"]),
        (["finish", "ralph/prd.json"], ["ralph/prd.json"]),
        (["--docs", "ralph/prd.json"], ["ralph/prd.json"]),
        (["--required-doc", "ralph/prd.json"], ["docs/plan.md", "ralph/prd.json"]),
        (["fix", "cart.py"], ["docs/plan.md", "cart.py"]),
    ],
)
def test_a_file_on_the_command_line_reaches_the_analysis(cli, project, words, read):
    write(project.repo, {"ralph/prd.json": PRD, "cart.py": "TOTAL = 0"})

    cli("loop", "fake", *words, "--dry-run")

    assert re.findall('<doc path="(.*)">', project.briefs("analysis")[0]) == read


@pytest.mark.parametrize("words", [["prd.json"], ["do", "ralph/prd.json"], ["sprint.yaml"]])
def test_a_missing_file_on_the_command_line_is_not_taken_for_text(cli, project, words):
    done = cli("loop", "fake", *words, "--dry-run", code=2)

    assert f"{words[-1]} does not exist" in done.stderr
    assert project.calls() == []


def test_a_manual_run_tells_its_worker_of_a_named_doc(cli):
    project = LoopProject(cli, {"api.yaml": "paths:"})
    project.put("backlog.json", {"tasks": [task("a")]})
    project.script(task("a"))

    cli("loop", "run-once", "--engine", "fake", "api.yaml")

    assert "api.yaml" in project.briefs("task")[0]


def test_a_manual_run_refuses_a_required_doc_that_is_missing(cli):
    project = LoopProject(cli)
    project.put("backlog.json", {"tasks": [task("a")]})
    project.script(task("a"))

    done = cli("loop", "run-once", "--engine", "fake", "--required-doc", "api.yaml", code=2)

    assert "api.yaml do not exist" in done.stderr
    assert project.calls() == []


def test_the_doctor_reads_the_saved_docs(cli):
    project = LoopProject(cli)
    project.put("project.json", {"requiredDocs": ["prd.json"]})
    write(project.repo, {"prd.json": '{"userStories": []}'})

    assert "lists no stories" in cli("loop", "doctor", "--engine", "fake", code=1).stdout


async def test_an_analysis_may_use_other_words_for_a_tasks_keys(cli):
    project = LoopProject(cli)
    entry = {"ID": "a", "title": "A", "description": "Add", "acceptanceCriteria": ["It adds"]}
    project.script(rules=[{"phase": "analysis", "turns": [[{"json": {"Tasks": [entry]}}]]}])

    async with project.open() as client:
        plan = await project.planning(client)

    assert plan.backlog["a"].criteria == ("It adds",)
