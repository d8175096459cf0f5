"""A settings file that is nearly right is understood, or refused with its line and the remedy."""

import json
import re

import attrs
import pytest

from linx.adapters.helloloop.repo_files import HelloLoopFolders
from linx.domain.delivery.issue import TaskStatus
from linx.domain.delivery.policy import Gate, GateTime, Policy, Project
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from tests.support.repos import write

BACKLOG, POLICY, PROJECT = (f".helloloop/{name}.json" for name in ("backlog", "policy", "project"))
VERIFY = ".helloagents/verify.yaml"


@pytest.fixture
def given(tmp_path):
    """Write files, each as text or as JSON with one key a line, and open the loop's folder."""

    def given(files):
        texts = {n: v if isinstance(v, str) else json.dumps(v, indent=2) for n, v in files.items()}
        write(tmp_path, texts)
        return HelloLoopFolders(tmp_path / "home", Secrets()).of(str(tmp_path))

    return given


def refusal(files):
    with pytest.raises(BadInput) as caught:
        files.backlog(), files.policy(), files.project(), files.default_checks()
    return str(caught.value)


def one_task(**keys):
    return {"tasks": [{"id": "a", **keys}]}


@pytest.mark.parametrize(
    ("keys", "field", "value"),
    [
        ({"Verify": ["pytest"]}, "checks", ("pytest",)),
        ({"checks": "pytest"}, "checks", ("pytest",)),
        ({"verify": [], "test_command": "pytest"}, "checks", ("pytest",)),
        ({"verify": ["ruff check"], "checks": ["pytest"]}, "checks", ("ruff check", "pytest")),
        ({"verify": ["pytest"], "tests": "by hand, too"}, "checks", ("pytest",)),
        ({"depends_on": ["b"]}, "depends_on", ("b",)),
        ({"dependson": ["b"]}, "depends_on", ("b",)),
        ({"Depends On ": "b, c"}, "depends_on", ("b", "c")),
        ({"dependsOn": ["b, c"]}, "depends_on", ("b, c",)),
        ({"dependencies": [1, 2]}, "depends_on", ("1", "2")),
        ({"acceptanceCriteria": ["It adds"]}, "criteria", ("It adds",)),
        ({"acceptance-criteria": "It adds"}, "criteria", ("It adds",)),
        ({"description": "Add"}, "goal", "Add"),
        ({"goal": "Add", "description": "More"}, "goal", "Add"),
        ({"STATUS": "InProgress"}, "status", "in_progress"),
        ({"passes": True}, "status", "done"),
        ({"passes": True, "status": "pending"}, "status", "pending"),
        ({"state": "CA", "date": 1, "risks": ["a"], "line": 3}, "status", "pending"),
    ],
)
def test_another_spelling_in_a_task_is_understood(given, keys, field, value):
    assert getattr(given({BACKLOG: one_task(**keys)}).backlog()["a"], field) == value


@pytest.mark.parametrize("data", [[{"id": "a"}], {"Tasks": [{"ID": "a"}]}, {"tasks": {"id": "a"}}])
def test_another_form_of_backlog_is_understood_and_stays_readable(given, tmp_path, data):
    files = given({BACKLOG: data})

    files.mark(attrs.evolve(files.backlog()["a"], status=TaskStatus.DONE))

    assert given({}).backlog()["a"].status == "done"
    assert len(json.loads((tmp_path / BACKLOG).read_text())["tasks"]) == 1


def test_a_write_replaces_only_the_spelling_of_what_it_changes(given, tmp_path):
    files = given({BACKLOG: one_task(Status="pending", depends_on=["b"], owner="me")})

    files.mark(attrs.evolve(files.backlog()["a"], status=TaskStatus.DONE))

    written = json.loads((tmp_path / BACKLOG).read_text())["tasks"]
    assert written == [{"id": "a", "status": "done", "depends_on": ["b"], "owner": "me"}]


def test_saved_docs_replace_their_other_spellings(given):
    files = given({PROJECT: {"required_doc": "old.md"}})

    files.update_project(requiredDocs=["new.md"])

    assert files.project().required_docs == ("new.md",)


@pytest.mark.parametrize(
    ("data", "gate"),
    [
        ({"gate": "pytest -q"}, Gate(commands=("pytest -q",))),
        ({"gate": [], "gates": ["pytest"]}, Gate(commands=("pytest",))),
        ({"Verify": ["pytest"]}, Gate(commands=("pytest",))),
        ({"gate_at": "END"}, Gate(at=GateTime.END)),
        ({"report": "./out/**/*.xml"}, Gate(reports=("out/**/*.xml",))),
        ({"reports": ["junit.xml", "results/*"]}, Gate(reports=("junit.xml", "results/*"))),
    ],
)
def test_the_gate_in_another_spelling_is_understood(given, data, gate):
    assert given({PROJECT: data}).project().gate == gate


@pytest.mark.parametrize(
    ("data", "field", "value"),
    [
        ({"max_task_attempts": 5}, "max_attempts", 5),
        ({"maxAttempts": "5"}, "max_attempts", 5),
        ({"maxTaskAttempts": 5, "MaxTaskAttempts": 5}, "max_attempts", 5),
        ({"verify-timeout": 9}, "check_timeout", 9),
        ({"Codex": {"Model": "o3"}}, "models", {"codex": "o3"}),
    ],
)
def test_a_limit_in_another_spelling_is_understood(given, data, field, value):
    assert getattr(given({POLICY: data}).policy(), field) == value


def test_what_helloloop_writes_and_linx_does_not_use_is_read(given):
    notes = {"workflow": {"phaseOrder": ["test"]}, "docAnalysis": {"entries": [{"path": "a"}]}}
    planner = {"roleInference": True, "maxParallelLanes": 4, "stageGateMode": "lane_gated"}
    recovery = {"heartbeatIntervalSeconds": 60, "killGraceSeconds": 10}
    files = given(
        {
            BACKLOG: {"version": 1, **notes, "tasks": []},
            PROJECT: {**notes, "planner": planner},
            POLICY: {"stopOnHighRisk": True, "runtimeRecovery": recovery, "codex": {"model": ""}},
        }
    )

    assert (len(files.backlog()), files.project(), files.policy()) == (0, Project(), Policy())


@pytest.mark.parametrize(
    ("name", "data", "line", "words"),
    [
        (BACKLOG, one_task(verfy=["x"]), 5, "Rename it to verify"),
        (BACKLOG, one_task(dependsNo=["x"]), 5, "Rename it to dependsOn"),
        (BACKLOG, one_task(tests=["pytest"]), 5, "Rename it to verify if it holds commands"),
        (BACKLOG, one_task(Verify=["a", {"run": "b"}]), 7, "tasks[0].Verify[1] must be text"),
        (BACKLOG, one_task(status="done", Status="failed"), 6, "Keep one, and name it status"),
        (BACKLOG, one_task(priority="high"), 5, "must be one of P0, P1"),
        (BACKLOG, {"tasks": [{"id": "a"}, {"title": "b"}]}, 6, "tasks[1].id is missing"),
        (BACKLOG, {"tasks": [{"id": "a"}, {"id": "a"}]}, 7, "Give each Task its own id"),
        (BACKLOG, [{"id": "a"}, "Write b"], 5, "tasks[1] must be an object"),
        (BACKLOG, {"tasks": [], "items": [{"id": "a"}]}, 3, "there are no tasks"),
        (BACKLOG, {"project": "x", "userStories": [{"id": "a"}]}, 3, "name it with --docs"),
        (BACKLOG, {"master": {"tasks": [{"id": 1}]}}, 2, "name it with --docs"),
        (BACKLOG, {"id": "a", "title": "A"}, 2, "there are no tasks"),
        (BACKLOG, {"tasks": [], "verify": ["pytest"]}, 3, "Move it to gate in project.json"),
        (PROJECT, {"gaet": ["pytest"]}, 2, "Rename it to gate"),
        (PROJECT, {"gate": {"test": "pytest"}}, 2, "a shell command in quotes"),
        (PROJECT, {"gate": True}, 2, "a shell command in quotes"),
        (PROJECT, {"gate": ["pytest", 1]}, 4, "a shell command in quotes"),
        (PROJECT, {"gate": ["pytest", "-q"]}, 4, "Write each command as one string"),
        (PROJECT, {"gate": ["npm", "test"]}, 4, "Write each command as one string"),
        (PROJECT, {"gateAt": "never"}, 2, "must be one of task, end"),
        (PROJECT, {"gateAt": "task", "gate_at": "end"}, 3, "Keep one, and name it gateAt"),
        (PROJECT, {"reports": ["a.xml", "/tmp/a.xml"]}, 4, "leads out of the repo"),
        (PROJECT, {"reports": "../a.xml"}, 2, "leads out of the repo"),
        (PROJECT, {"reports": "out\\a.xml"}, 2, "backslash"),
        (PROJECT, {"reports": "{a,b}/x.xml"}, 2, "braces"),
        (PROJECT, {"reports": "out/**.xml"}, 2, "not a whole folder name"),
        (PROJECT, {"reports": "**/*"}, 2, "matches the whole repo"),
        (PROJECT, {"reports": "build/test-results"}, 2, "names a folder"),
        (PROJECT, {"reports": True}, 2, "a path in quotes"),
        (PROJECT, {"max_task_attempts": 3}, 2, "Move it to policy.json"),
        (PROJECT, {"setup": "npm ci"}, 2, "Move it into worktree"),
        (PROJECT, {"worktree": "npm ci"}, 2, "worktree must be an object"),
        (PROJECT, {"worktree": {"gate": "pytest"}}, 3, "Move it to the top level"),
        (POLICY, {"gate": ["pytest"]}, 2, "Move it to project.json"),
        (POLICY, {"maxTaskAtempts": 3}, 2, "Rename it to maxTaskAttempts"),
        (POLICY, {"maxTaskAttempts": 2, "max_attempts": 5}, 3, "Keep one"),
        (POLICY, {"maxIdleSeconds": 5}, 2, "Move it into runtimeRecovery"),
        (POLICY, {"version": 1, "model": "opus"}, 3, "Put it under its engine"),
        (POLICY, {"codex": "o3"}, 2, "codex must be an object"),
        (POLICY, {"runtime_recovery": {"enabled": "no"}}, 3, "must be true or false"),
        (POLICY, [{"maxTaskAttempts": 3}], 1, "one JSON object"),
        (PROJECT, '{\n"gate": ["a"],\n"gate": []\n}', 3, 'sets "gate" twice, in line 2'),
        (BACKLOG, '[{"id": "a"},\n{"id": "b", "risk": "low",\n"risk": "high"}]', 3, "in line 2"),
        (PROJECT, '{\n// ours\n"gate": []\n}', 2, "JSON has no comments"),
        (PROJECT, '{\n"gate": [] /* ours */\n}', 2, "JSON has no comments"),
        (PROJECT, '{\n"gate": ["a"],\n\n}', 2, "Remove the last comma"),
        (PROJECT, "{\n'gate': []\n}", 2, "straight double quotes"),
        (PROJECT, '{\n"gate": [“pytest”]\n}', 2, "straight double quotes"),
        (PROJECT, '{\n"gate"：[]\n}', 2, "full-width"),
        (POLICY, '{\n"stopOnFailure": True\n}', 2, "lower case"),
        (BACKLOG, '{"tasks": [\n<<<<<<< HEAD\n', 2, "merge conflict"),
        (BACKLOG, '{"tasks": [\n{"id": "a"}', 2, "ends too early"),
        (PROJECT, {"gate": "pytest\xa0-q"}, 2, "special space"),
        (PROJECT, {"requiredDocs": ["a\0"]}, 3, "must be a path"),
        (VERIFY, "- npm\u3000test", 1, "special space"),
        (VERIFY, "test: pytest", 1, "`- pytest`"),
        (VERIFY, "commands:\n  - ruff check\ntest: pytest", 3, "`- pytest`"),
        (VERIFY, "- ruff check\nstrict: mypy .", 2, "`- mypy .`"),
        (VERIFY, "checks:\n  lint:\n    command: npm run lint", 3, "`- npm run lint`"),
        (VERIFY, "checks:\n  - name: Unit\n    run: pytest", 2, "`- npm test`"),
        (VERIFY, "- {run: pytest}", 1, "`- npm test`"),
        (VERIFY, "- pytest\n  tests/a.py::b", 2, "a line of its own"),
    ],
)
def test_what_is_not_understood_is_refused_with_its_line(given, name, data, line, words):
    said = refusal(given({name: data}))

    assert name in said
    assert re.search(rf"line {line}\b", said)
    assert words in said


@pytest.mark.parametrize(
    "files",
    [
        {".helloagents/verify.yml": "- pytest"},
        {".HelloAgents/Verify.YAML": "- pytest"},
        {VERIFY: "commands: []", ".helloagents/verify.yml": "- pytest"},
        {VERIFY: "name: Our checks\nowner: me\ntimeout: 30s\ntest:\n  - pytest\n  - # later"},
    ],
)
def test_checks_under_a_name_that_is_nearly_right_are_read(given, files):
    assert given(files).default_checks() == ("pytest",)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        (".helloloop/backlog.yaml", BACKLOG),
        (".helloloop/backlog.json.txt", BACKLOG),
        (".helloloop/Policy.jsonc", POLICY),
        (".helloloop/project.toml", PROJECT),
        (".helloloop/verify.yaml", VERIFY),
        (".helloagents/verify.yaml.txt", VERIFY),
    ],
)
@pytest.mark.parametrize("after_init", [False, True])
def test_a_file_that_is_not_read_is_named(given, tmp_path, name, wanted, after_init):
    if after_init:
        given({}).init()

    said = refusal(given({name: "x"}))

    assert said.startswith(f"{tmp_path / name} is not read")
    assert str(tmp_path / wanted) in said


def test_init_makes_no_empty_backlog_beside_one_in_yaml(given, tmp_path):
    with pytest.raises(BadInput, match="is not read"):
        given({".helloloop/backlog.yaml": "tasks:"}).init()

    assert not (tmp_path / BACKLOG).exists()


def test_the_source_of_a_backlog_may_lie_beside_it(given):
    assert "a" in given({BACKLOG: one_task(), ".helloloop/backlog.yaml": "tasks:"}).backlog()
