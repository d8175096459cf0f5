"""Plans that were written for other tools, and other files that a user names, are read as docs."""

import json

import pytest

from linx.adapters.system.folders import LocalFolders
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import PROMPT_BUDGET
from linx.services.setup.discovery import Discovery
from tests.support.repos import write

TASK_MASTER = ".taskmaster/tasks/tasks.json"
STORIES = [
    {"id": "US-1", "title": "Cart", "acceptanceCriteria": ["It adds"], "passes": True},
    {"id": "US-2", "title": "Tax", "passes": False, "dependsOn": ["US-1"], "notes": "Round up"},
]
PRD = json.dumps({"project": "Shop", "branchName": "ralph/tax", "userStories": STORIES})
SUBTASKS = [
    {"id": 1, "title": "Rates", "status": "done", "dependencies": []},
    {"id": 2, "title": "Rounding", "status": "in-progress", "dependencies": ["1", "1.1", 3]},
]
TASKS = [
    {"id": 1, "title": "Cart", "status": "done", "testStrategy": "Add two"},
    {"id": 2, "title": "Tax", "status": "pending", "dependencies": [1.0], "subtasks": SUBTASKS},
    {"id": 3, "title": "Coupons", "status": "cancelled"},
]
OUTLINE = """\
- 1 (done): Cart
- 2 (open): Tax; depends on 1
  - 2.1 (done): Rates
  - 2.2 (open): Rounding; depends on 2.1, 1.1, 3
- 3 (cancelled): Coupons"""
TAGGED = json.dumps(
    {"master": {"tasks": TASKS, "metadata": {}}, "ui": {"tasks": [{"id": 1, "title": "Theme"}]}}
)


class Repo:
    def __init__(self, home):
        self.path, self.saved = home / "shop", []
        self.discovery = Discovery(LocalFolders(home), home, lambda repo: self.saved)
        write(self.path, {".git/HEAD": "", "docs/other.md": "Something else"})

    def read(self, files, *paths):
        write(self.path, files)
        return self.discovery.read_docs(str(self.path), paths or list(files)[:1])

    def found(self, *paths):
        """The names of the docs that a command with these arguments reads."""
        target = self.discovery.find(str(self.path), paths)
        return [doc.path for doc in self.read({}, *target.doc_paths).files]


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path)


def test_ralphs_plan_reaches_the_prompt_whole_with_what_is_done(repo):
    prompt = repo.read({"prd.json": PRD}).as_prompt()

    assert PRD in prompt
    assert "- US-1 (done): Cart\n- US-2 (open): Tax; depends on US-1" in prompt
    assert "lowest `priority` first" in prompt


def test_a_plan_is_known_by_its_content_under_any_name(repo):
    text = json.dumps([{"description": "Cart", "steps": ["Add"], "passes": True}])

    assert "- 1 (done): Cart" in repo.read({"night.plan": text}).as_prompt()


@pytest.mark.parametrize("text", [json.dumps({"tasks": TASKS, "meta": {}}), TAGGED])
def test_task_masters_plan_is_outlined_with_subtasks_and_dependencies(repo, text):
    prompt = repo.read({TASK_MASTER: text}).as_prompt()

    assert text in prompt
    assert prompt.endswith(OUTLINE)


def test_the_current_tag_is_the_one_to_plan(repo):
    on_master = repo.read({TASK_MASTER: TAGGED})

    docs = repo.read({TASK_MASTER: TAGGED, ".taskmaster/state.json": '{"currentTag": "ui"}'})

    assert 'Its current tag is "ui"' in docs.as_prompt()
    assert docs.as_prompt().endswith('Tag "ui":\n- 1 (open): Theme')
    assert docs.digest != on_master.digest


def test_a_plan_too_large_for_the_prompt_still_has_its_outline_there(repo):
    docs = repo.read({TASK_MASTER: json.dumps({"tasks": TASKS, "notes": "x" * PROMPT_BUDGET})})

    assert docs.by_path == (TASK_MASTER,)
    assert docs.as_prompt().endswith(OUTLINE)


def test_a_checklist_is_counted(repo):
    text = "- [x] Cart\r  * [X] Totals\n1. [ ] Tax\n- [x](https://x.test) is a link\n"

    prompt = repo.read({"TODO.md": text}).as_prompt()

    assert text in prompt
    assert "2 of 3 items marked done" in prompt


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plan.yaml", "tasks:\n  - Tax"),
        ("TODO", "Tax"),
        ("src/cart.py", "# Add tax"),
        ("prd.json", '{"epics": {"tax": "Add it"}}'),
        ("spec.json", '{"tax": 1} // with a comment'),
    ],
)
def test_any_other_named_text_is_read_as_it_is(repo, name, text):
    write(repo.path, {name: text})

    assert repo.found(name) == [name]
    assert repo.read({}, name).files[0].text == text


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("prd.json", '{"userStories": []}', "lists no stories or tasks"),
        ("tasks.json", '{"master": {"tasks": []}}', "lists no stories or tasks"),
        ("work.json", "{}", "lists no stories or tasks"),
        ("prd.json", '{"userStories": [\n{"id": ', "not valid JSON at line 2"),
        ("plan.yaml", "\n", "no text to work from in plan.yaml"),
        ("plan.pdf", "%PDF-1.4", "not a text file"),
        ("plan.bin", "a\0b", "not UTF-8 text"),
    ],
)
def test_a_named_file_with_nothing_to_read_is_refused_even_beside_other_docs(
    repo, name, text, cause
):
    with pytest.raises(BadInput, match=cause):
        repo.read({name: text}, "docs", name)


@pytest.mark.parametrize(
    ("named", "found"),
    [
        ("ralph/prd.json", ["ralph/prd.json"]),
        ("ralph", ["ralph/prd.json"]),
        (".taskmaster/tasks", [TASK_MASTER]),
        (".taskmaster", [".taskmaster/docs/prd.txt", TASK_MASTER]),
    ],
)
def test_a_named_plan_or_its_folder_comes_before_the_docs_folder(repo, named, found):
    others = ("docs/prd.txt", "templates/example_prd.txt", "tasks/task_001.txt")
    write(repo.path, {f".taskmaster/{name}": "text" for name in others})
    write(repo.path, {"ralph/prd.json": PRD, TASK_MASTER: TAGGED})

    assert repo.found(named) == found


def test_a_plan_in_its_usual_place_is_found_where_there_are_no_other_docs(repo):
    (repo.path / "docs/other.md").unlink()
    (repo.path / "docs").rmdir()
    write(repo.path, {TASK_MASTER: TAGGED})

    assert repo.found() == [TASK_MASTER]


def test_a_named_file_is_read_though_its_folder_is_named_after_it(repo):
    docs = repo.read({"docs/api.yaml": "paths:"}, "docs/api.yaml", "docs")

    assert [doc.path for doc in docs.files] == ["docs/api.yaml", "docs/other.md"]
    assert docs.skipped == ()


def test_a_missing_plan_is_no_new_project(repo):
    with pytest.raises(BadInput, match=r"prd\.json do not exist"):
        repo.found("./prd.json")


def test_saved_docs_that_are_gone_are_not_replaced_by_others(repo):
    repo.saved.append("prd.json")

    with pytest.raises(BadInput, match="requiredDocs"):
        repo.found()
