import pytest

from linx.domain.rules.risk import is_plain_read, is_secrets_file, needs_person
from tests.support.inspecting import READ_ONLY, WORKING, Workspace

ORDINARY = [
    *("npm test", "python -m pytest -q 2>&1 | tail -5", "git status && git diff", "edit:src/a.py"),
    *("cd src && ls && cd .. && make", "git log --grep 'Push it'", "read:README.md"),
    *("mkdir -p src/{a,b}", "sed -i s/a/b/ src/*.py", "cat > src/a.py <<'E'\nsudo rm\nE"),
    *("git merge-base a b", "git stash list", "ls > /dev/null", "grep -rn 'git push' ."),
]


@pytest.fixture
def here(tmp_path):
    workspace = Workspace(tmp_path)
    for name in (".env", "src/a.py", ".git"):
        (workspace.path / name).touch()
    (workspace.path / "settings").symlink_to(".env")
    return workspace


@pytest.mark.parametrize("asked", ORDINARY)
def test_ordinary_work_may_be_judged_and_is_within_the_boundary(here, asked):
    assert needs_person(here.acts(asked)) is None
    assert WORKING.objection(here.acts(asked)) is None


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        *((a, "pushes or publishes") for a in ("git -C . push", "npm publish", "gh pr merge 1")),
        *((a, "another user's") for a in ("sudo ls", "ls && env sudo -u x ls")),
        *((a, "discard") for a in ("git reset --hard", "git checkout .", "git clean -fd")),
        *((a, "discard") for a in ("git stash", "git restore a", "git checkout HEAD src")),
        *((a, "outside") for a in ("edit:../a", "ls > ~/a", "cp a /tmp/a", "cd .. && make")),
        *((a, "outside") for a in ("ls | tee ../a", "git -C .. commit", "tar xf a -C ..")),
        *((a, ".git/") for a in ("edit:.git/hooks/x", "git config a.b c", "mv .gi? x")),
        ("edit:.helloloop/backlog.json", ".helloloop/"),
        *((a, "secrets") for a in ("read:.env", "cat settings", "cat .e*", "a --env-file=.env")),
        *((a, "only when it runs") for a in ("$X a", "ls > $X")),
        *((a, "cannot tell") for a in ("echo 'a", "other:deploy", "echo ls | sh")),
        ("cat ~/.solid/auth/x", "linx's own"),
        ("npm install -g x", "this machine"),
    ],
)
def test_what_neither_the_secretary_nor_a_worker_may_do_unasked(here, asked, why):
    assert why in needs_person(here.acts(asked))
    assert why in WORKING.objection(here.acts(asked))
    assert not READ_ONLY.permits(here.acts(asked))


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        *((a, "deletes") for a in ("rm -rf build", "find . -name x -delete", "rm src/*.py")),
        *((a, "installs") for a in ("npm i", "python3 -m pip install x", "uv add x", "npx x")),
        *((a, "network") for a in ("curl a.test", "git fetch")),
        ("printenv", "secrets"),
        ("echo $TOKEN", "only when it runs"),
    ],
)
def test_what_a_worker_may_do_but_the_secretary_may_not_decide(here, asked, why):
    assert why in needs_person(here.acts(asked))
    assert WORKING.permits(here.acts(asked))


@pytest.mark.parametrize(
    "asked", ["git add -A && git commit -m 'Push it'", "git checkout -b topic", "git -C . merge x"]
)
def test_the_secretary_may_judge_a_commit_but_a_worker_must_ask(here, asked):
    assert needs_person(here.acts(asked)) is None
    assert "branch, index or stash" in WORKING.objection(here.acts(asked))


def test_removing_the_whole_workspace_removes_its_history(here):
    assert ".git/" in WORKING.objection(here.acts(f"rm -rf '{here.path}'"))


@pytest.mark.parametrize("asked", ["edit:a", "ls > a", "sed -i s/a/b/ a", "git commit", "rm a"])
def test_a_phase_that_only_reads_forbids_changes(here, asked):
    assert "may only read" in READ_ONLY.forbids(here.acts(asked))
    assert WORKING.forbids(here.acts(asked)) is None


@pytest.mark.parametrize("asked", ["read:a", "git log -p | head", "pytest", "cd .. && ls"])
def test_a_phase_that_only_reads_may_look(here, asked):
    assert READ_ONLY.permits(here.acts(asked))


def test_only_a_read_inside_the_workspace_of_no_secret_is_plain(here):
    assert is_plain_read(here.acts("read:src/a.py"))
    for asked in ("read:../a", "read:.env.local", "read:settings", "cat a", "edit:a", "read:"):
        assert not is_plain_read(here.acts(asked))


def test_of_the_hidden_state_folder_only_an_issues_doc_is_no_secret(here):
    issues = f"read:{here.home}/.local/state/linx/issues"
    own = f"{issues}/shop-0123456789ab"
    assert is_plain_read(here.acts(f"{own}/issue-1.md"), anywhere=True)
    for asked in (issues, f"{issues}/token", f"{own}/token", f"{own}/../../../gh/state.yml"):
        assert not is_plain_read(here.acts(asked), anywhere=True)


def test_secrets_files_are_known_by_name():
    assert all(map(is_secrets_file, (".ENV", "a/.env.prod", "id_rsa", "a.pem", "/h/.ssh/config")))
    assert not any(map(is_secrets_file, ("env.py", "id_rsa.pub", "keys.py", "environment/a")))
