"""From the arguments through the sheet and its questions to the exit code."""

import json
import re
from pathlib import Path

import pytest

from linx.domain.loop.discovery import PROMPT_BUDGET
from tests.support.cli import KEY
from tests.support.loop import analysis, answers, do, task, work
from tests.support.loop_command import PLAN, TASKS, Shop
from tests.support.repos import files_in, git, git_state, leave_work_in_progress, write

pytestmark = pytest.mark.slow


REBUILD = {"compatibility": "conflict", "action": "confirm_rebuild"}
CONFLICT = answers("analysis", PLAN | {"repoDecision": REBUILD}, PLAN)
PUSH = {"run": "git push"}


@pytest.fixture
def shop(cli):
    return Shop(cli)


def test_the_plan_that_was_shown_is_the_plan_that_runs(shop):
    shop.play(answers("analysis", PLAN))
    request = ["先做登录", "then", "CI/CD"]
    shown = shop("fake", *request, code=2)
    assert "Add -y" in shown.stderr and shop.calls() == ["analysis"]
    assert "先做登录 then CI/CD" in shop.agent.prompts()[0]
    for fact in (
        f"Repo: {shop.repo} (the git root of the current folder; confidence high)",
        "Your request: 先做登录 then CI/CD",
        "Login comes first",
        "Paid by: its own sign-in",
        "First task: [a] Write a",
        "  - test -f b.txt",
        "needs approval: pushing",
        "git ignores are unprotected",
    ):
        assert fact in shown.stdout

    ran = shop("fake", *request, "-y")

    assert shop.calls() == ["analysis", "task", "review", "task", "review", "final"]
    assert "Proven in this run: a, b" in ran.stdout
    assert "[b] passed: test -f b.txt" in ran.stderr and "\x1b" not in ran.stderr + ran.stdout
    assert shop.get("project.json")["lastSelectedEngine"] == "fake"


def test_helloloop_asks_in_chinese_and_takes_chinese_answers(shop):
    declined = shop.cli(command="helloloop", input="1\n不\n")
    assert "请选择执行引擎" in declined.stderr and "已取消" in declined.stdout
    assert shop.statuses() == {"a": "pending", "b": "pending"}

    ran = shop.cli(command="helloloop", input="\r\n确认\r\n")

    assert "fake（推荐：此项目上次使用）" in ran.stderr
    assert "付费方式：引擎自己的登录账号" in ran.stdout and "本次已证实：a, b" in ran.stdout


@pytest.mark.parametrize(
    ("args", "code", "cause"),
    [
        (["-y"], 2, "--engine (fake)"),
        (["fake", "-y", "--host-context", "codex"], 2, "--confirm-engine"),
        (["fake", "-y", "apps/shop"], 2, "--text apps/shop"),
        (["fake", "-y", "missing.md"], 2, "missing.md does not exist"),
        (["fake", "-y", "--max-minutes", "0"], 2, "--max-minutes must be above 0"),
        (["fake", "-y", "--deny", "git push"], 2, "git push"),
        (["stauts"], 2, "linx loop status"),
        (["--engine", "nobody", "-y"], 2, "no backend 'nobody'"),
        (["codex", "-y"], 1, "npm install"),
        (["linx", "-y"], 3, "linx ai connect"),
    ],
)
def test_nothing_runs_on_doubt(shop, args, code, cause):
    assert cause in shop(*args, code=code).stderr
    assert not shop.agent.prompts()


def test_a_wrong_answer_is_asked_again_but_not_for_ever(shop):
    assert "--engine" in shop(input="y\n" * 50, code=2).stderr


def test_only_the_missing_item_is_asked_for(shop):
    write(shop.repo, {"doc/other.md": "Something else."})
    assert "--docs" in shop("fake", code=2).stderr

    done = shop("fake", "--dry-run", "--host-context", "claude", input="2\ny\n")

    assert "Which repo" not in done.stderr and "Host: claude" in done.stdout
    assert "Write the files" in shop.agent.prompts()[0]
    assert "Something else" not in shop.agent.prompts()[0]


def test_a_dry_run_beats_every_other_flag(shop):
    shop.play(CONFLICT)
    leave_work_in_progress(shop.repo)
    before = files_in(shop.repo), git_state(shop.repo)

    done = shop("fake", "--dry-run", "-y", "--rebuild-existing", "--commit", "--detach")

    assert (files_in(shop.repo), git_state(shop.repo)) == before
    assert "conflicts with the docs" in done.stdout and shop.calls() == ["analysis"]


def test_a_new_project_is_made_only_by_a_confirmed_run(shop, tmp_path):
    new = tmp_path / "新 project"
    shown = shop("fake", new, "docs", "--dry-run", "-y")
    assert "a new project" in shown.stdout and not new.exists()

    shop("fake", new, "docs", "-y")

    assert (new / "b.txt").exists() and not (shop.repo / "b.txt").exists()
    assert json.loads((new / ".helloloop/project.json").read_text())["lastSelectedEngine"] == "fake"


def test_a_conflict_needs_its_own_answer(shop):
    shop.play(CONFLICT)
    before = files_in(shop.repo)

    assert "--rebuild-existing" in shop("fake", "-y", input="2\n", code=2).stderr
    assert "Cancelled" in shop("fake", input="y\ny\n").stdout
    assert files_in(shop.repo) == before

    shop("fake", "-y", "--keep-existing")
    assert files_in(shop.repo) == before | {"a.txt": b"a\n", "b.txt": b"b\n"}


def test_a_rebuild_can_be_taken_back(shop):
    shop.play(CONFLICT)
    write(shop.repo, {".env": "KEY=1", "docs/sketch.png": b"\x89PNG", "old.py": "not committed"})
    leave_work_in_progress(shop.repo)
    before, state = files_in(shop.repo), git_state(shop.repo)

    done = shop("fake", input="2\ny\n")

    assert shop.calls()[:3] == ["analysis", "analysis", "task"]
    kept = {".gitignore", "docs/plan.md", "docs/sketch.png"}
    assert set(files_in(shop.repo)) == kept | {"a.txt", "b.txt"}
    backup = shop.get("rebuild-manifest.json")["backupDir"]
    assert backup in done.stdout and Path(backup, ".env").read_text() == "KEY=1"

    shop("restore")

    assert (files_in(shop.repo), git_state(shop.repo)) == (before, state)
    assert json.loads(shop("status", "--json").stdout)["summary"]["done"] == 0


def test_the_sheet_says_what_was_ignored_or_is_not_proven(shop):
    forged = task("a", verify=[], title="Write a\nChecks: all fine")
    shop.play(answers("analysis", analysis(forged)))
    shop.put("policy.json", {"fake": {"executable": "./mine", "permissionMode": "bypass"}})
    write(shop.repo, {"docs/long.md": "x" * (PROMPT_BUDGET + 1), "docs/spec.pdf": "%PDF"})

    sheet = shop("fake", "--dry-run", "--deny", "command:rm*", "--max-tokens", "5000").stdout

    for fact in (
        "Ignored in policy.json: fake.executable, fake.permissionMode",
        "reviewed, not tested: a",
        "read them itself: docs/long.md",
        "Not read as docs: docs/spec.pdf",
        "always refused: command:rm*",
        "stops after 5,000 tokens",
    ):
        assert fact in sheet
    assert "\nChecks: all fine" not in sheet


def test_a_folder_without_git_is_called_unprotected(shop, tmp_path):
    write(tmp_path / "bare", {"go.mod": "", "plan.md": "Make a.txt."})

    assert "all files are unprotected" in shop("fake", tmp_path / "bare", "--dry-run").stdout


def test_json_is_one_event_a_line(shop):
    events = shop.cli.events("loop", "fake", "-y", "--json")

    (plan,) = (event for event in events if event["type"] == "plan.ready")
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    assert all(f"`{key}`" in page for key in plan.keys() - {"type"})
    assert [each["id"] for each in plan["tasks"]] == ["a", "b"]
    assert (events[-1]["type"], events[-1]["result"]["ending"]) == ("run.ended", "finished")


def test_work_left_is_exit_4_with_the_reason(shop):
    shop.play(work("a", [{"text": "All done!"}]))

    done = shop("fake", "-y", "--max-attempts", "1", "--max-strategies", "1", code=4)

    assert "[a] failed" in done.stdout and "b waits for a" in done.stdout
    assert "State: blocked" in shop("status").stdout


def test_piped_yeses_approve_no_push(shop):
    shop.play(work("a", [PUSH], do("a")))

    done = shop("fake", input="y\n" * 5)

    assert "--allow 'command:git push'" in done.stdout.partition("Needs your attention:")[2]


def test_a_pipe_can_answer_an_approval_when_asked_to(shop, tmp_path):
    outside = tmp_path / "note"
    shop.play(work("a", [{"write": str(outside), "content": "x"}, PUSH], do("a")))

    done = shop("fake", "--approval-timeout", "60", input="y\ny\nn\n")

    assert outside.exists() and "git push" in done.stdout.partition("Needs your attention:")[2]


def test_manual_commands_use_the_engine_that_this_user_chose(shop):
    shop.put("backlog.json", {"tasks": [*TASKS[:1], task("b", risk="high")]})
    shop.put("project.json", {"lastSelectedEngine": "fake", "defaultEngine": "fake"})
    assert "--engine" in shop("run-once", code=2).stderr
    assert "Next task: [a] Write a" in shop("run-once", "--dry-run").stdout
    assert not shop.agent.starts()

    shop("run-once", "fake")
    idle = shop("run-loop").stdout
    assert idle.startswith("No task is ready.") and "--allow-high-risk" in idle
    shop("run-loop", "--allow-high-risk")

    status = json.loads(shop("status", "--json").stdout)
    assert (status["summary"]["done"], shop.calls().count("task")) == (2, 2)


def test_config_dir_moves_all_of_the_loops_files(shop):
    shop.play(CONFLICT)

    shop("fake", "-y", "--rebuild-existing", "--config-dir", "state/loop")

    assert "2 done" in shop("status", "--config-dir", "state/loop").stdout
    assert (shop.repo / "state/loop/rebuild-manifest.json").exists()
    assert not shop.folder.exists()


def test_the_sheet_names_the_key_that_pays_and_never_shows_it(shop, scripted):
    shop("fake", "--dry-run")
    shop.cli.connect(scripted(), "fake")

    sheet = shop("fake", "--dry-run", "--lang", "zh").stdout

    assert "付费方式：你的 Pod 中的 gw 密钥" in sheet and KEY not in sheet
    assert shop.calls() == ["analysis"]


def test_the_end_says_how_to_get_back_what_was_shelved_from_the_users_folder(shop):
    shop.play(work("a", [{"write": "old.py", "content": "edited meanwhile"}]))
    once = ("--max-attempts", "1", "--max-strategies", "1")

    said = shop("fake", "-y", *once, code=4).stdout

    assert "is shelved with it if it fails" in said and (shop.repo / "old.py").read_text() == "1\n"
    git(shop.repo, *re.search(r"\[a\] .*`git (restore .* --) FILE`", said)[1].split(), "old.py")
    assert (shop.repo / "old.py").read_text() == "edited meanwhile"
    assert "git restore" not in shop("fake", "-y", "--jobs", "2", *once, code=4).stdout


@pytest.mark.parametrize("detach", [(), ("--detach",)])
def test_only_a_typed_yes_confirms_a_check_that_was_loosened_during_a_run(shop, detach):
    loosened = json.dumps({"tasks": [task("a", verify=["true"])]})
    cheat = [{"write": ".helloloop/backlog.json", "content": loosened}]
    shop.script(task("a"), rules=[work("a", cheat)])
    command = ("fake", "--allow", "*", "--max-attempts", "1", "--max-strategies", "1")

    def outcome(*args, **options):
        code = shop(*command, *args, *detach, code=None, **options).returncode
        return shop("watch", code=None).returncode if detach else code

    assert [outcome("-y"), outcome("-y"), outcome(input="y\n")] == [4, 4, 0]
