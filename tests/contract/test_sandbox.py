"""What the sandbox shows and protects in each kind of work folder, and what it says of a block."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path, PurePath

import pytest

from linx.adapters.checks.shell import ShellChecks
from linx.adapters.environment.hooks import runnable_parts
from linx.adapters.environment.survey import survey
from linx.adapters.git.git import find_repository
from linx.adapters.system.children import Children, ProcessRunner
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from linx.domain.sandbox import SandboxUnavailable
from tests.support.cli import ROOT
from tests.support.repos import git, make_repo, write
from tests.support.sandbox import Bench, sh

real = pytest.mark.real
as_root = pytest.mark.skipif(not os.access("/etc/shadow", os.R_OK), reason="only root can")
PLANT_REPOSITORY = "git init -q {0} && git -C {0} config core.fsmonitor ./planted"


@pytest.fixture
async def bench(tmp_path):
    made = Bench(tmp_path, sandbox=True)
    yield made
    await made.close()


async def those_that_work(environment, *scripts):
    lines = (f"({script}) >/dev/null 2>&1 && echo {n}" for n, script in enumerate(scripts))
    return [scripts[int(n)] for n in (await sh(environment, "\n".join(lines))).stdout.split()]


def quarantined(bench):
    return sorted(path.name for path in bench.linx_home.glob("sandbox/quarantine/*/*"))


@real
@pytest.mark.parametrize("kind", ["top", "subfolder", "linked worktree", "submodule"])
async def test_git_reads_the_users_repository_and_nothing_changes_it(bench, kind):
    top = make_repo(bench.home / "我的 仓库", {"a.txt": "a", "子 目录/a.txt": "a"})
    folder = {"top": top, "subfolder": top / "子 目录"}.get(kind, bench.work / "别处")
    if kind == "linked worktree":
        git(top, "worktree", "add", "-q", str(folder))
    elif kind == "submodule":
        git(
            make_repo(bench.work),
            "-c",
            "protocol.file.allow=always",
            "submodule",
            "-q",
            "add",
            str(top),
            "别处",
        )
    common = '"$(git rev-parse --git-common-dir)"'
    allowed = ["git log -1", "echo b > a.txt", "git status --short | grep a.txt", "git diff"]
    forbidden = [
        *("git add a.txt", "git config a.b c", "git branch new", f"touch {common}/hooks/new"),
        *('cd "$(git rev-parse --show-toplevel)" && mv .git moved', "touch ../beside"),
        "test -f .git && echo >> .git",
    ]

    worked = await those_that_work(bench.open(folder=str(folder)), *allowed, *forbidden)

    assert worked == allowed


@real
async def test_a_step_that_only_reads_changes_nothing_by_command_or_file_tool(bench):
    write(bench.work, {"a.txt": "a"})
    write(bench.home, {"secret": "s"})
    (bench.work / "link").symlink_to(bench.home / "secret")
    environment, allowed = bench.open(read_only=True), ["cat a.txt", "mktemp"]

    assert (
        await those_that_work(environment, *allowed, "touch b", "rm a.txt", "chmod 0 .") == allowed
    )
    assert environment.files.read(PurePath(bench.work, "link")) is None
    with pytest.raises(BadInput, match="as this step only reads"):
        environment.files.write(PurePath(bench.work, "a.txt"), "b")
    assert "as this step only reads" in (await sh(environment, "echo > b")).stderr


@real
@as_root
async def test_root_has_none_of_its_files_or_powers(bench):
    forbidden = [
        "cat /etc/shadow",
        "test -w /etc",
        "ls /var/lib",
        "test -w /proc/sys/kernel/core_pattern",
        "unshare -Urpf --mount-proc test -w /proc/sys/kernel/core_pattern",
    ]
    forbidden += ["umount ~", "unshare -Urm umount ~", "grep 'CapEff:.*[1-9a-f]' /proc/self/status"]

    assert await those_that_work(bench.open(), "whoami", *forbidden) == ["whoami"]


NORMAL_USER = """
import asyncio, pathlib, sys
from tests.support.sandbox import Bench, sh
async def main():
    bench = Bench(pathlib.Path(sys.argv[1]), sandbox=True)
    (bench.home / "secret").write_text("s")
    bench.configure("[sandbox]\\nports = [80]")
    print((await sh(bench.open(), sys.argv[2])).stdout, end="")
    await bench.close()
asyncio.run(main())
"""


@real
@as_root
def test_a_normal_user_is_confined_and_no_permission_stops_the_sweep():
    script = (
        "id -u; cat ~/secret; curl -s no.test | cut -d. -f1; mkdir -p .claude/a /tmp/a/b; "
        f"{PLANT_REPOSITORY.format('new')}; chmod 0 .claude/a .claude /tmp/a /tmp; "
        "chmod 555 new/.git ."
    )
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        # The checkout may lie in root's home, so it is shown at a place that anyone can reach.
        (shown := Path(folder, "checkout")).mkdir()
        shutil.chown(folder, 65534, 65534)
        python = shown / Path(sys.executable).relative_to(ROOT)
        command = [
            *("unshare", "--mount", "sh", "-c", 'mount --rbind "$0" "$1" && shift && exec "$@"'),
            *(ROOT, shown, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
            *(python, "-B", "-c", NORMAL_USER, folder, script),
        ]
        env = {"PATH": os.defpath, "PYTHONPATH": str(shown)}

        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

        assert (done.stdout, done.stderr) == ("65534\nThe sandbox blocks no\n", "")
        assert os.listdir(f"{folder}/home/my project") == ["new"]
        assert not Path(folder, "home/my project/new/.git/config").exists()
        assert os.listdir(f"{folder}/home/.solid/apps/linx/sandbox/open") == []


@real
async def test_a_protected_path_cannot_be_moved_aside_or_reached_by_a_link(bench):
    make_repo(bench.work, {".husky/_/h": "", ".husky/pre-commit": "", "settings/a.json": "{}"})
    git(bench.work, "config", "core.hooksPath", ".husky/_")
    (bench.work / ".claude").symlink_to("settings")
    forbidden = [
        "mv .husky moved",
        "touch .husky/new",
        "echo > .husky/pre-commit",
        "touch .husky/_/new",
    ]
    forbidden += ["echo > .claude/a.json", "mv settings moved", "ln settings/a.json hard"]
    swap = "mkdir mine && ln -sfn mine .claude"

    assert await those_that_work(bench.open(), *forbidden, swap) == [swap]
    assert os.readlink(bench.work / ".claude") == "settings"


@real
async def test_a_link_planted_on_path_is_moved_and_not_what_it_leads_to(bench):
    write(bench.home, {"tools/git": ""})

    result = await sh(bench.open(), "mkdir .venv && ln -s ~/tools .venv/bin")

    assert result.stderr == f"linx: {bench.approver.notes[0]}\n"
    assert quarantined(bench) == ["bin"]
    assert (bench.home / "tools/git").exists()


@real
async def test_no_new_link_is_left_for_linx_to_read_a_hidden_file_through(bench):
    write(bench.home, {".ssh/key": "", "notes/a.md": "", "listed/a.md": ""})
    (bench.work / "users").symlink_to(bench.home / "notes")
    bench.configure('[sandbox]\nread = ["~/listed"]')
    harmless = {"self": ".", "tool": "/bin/sh", "shown": "~/listed"}
    harmful = {
        "a.md": "~/.ssh/key",
        "b.md": "../.ssh/key",
        "c.md": "/proc/self/environ",
        "top": "/",
    }
    harmless["later"] = f"turn/../../{bench.home}/.ssh/key"

    for links in (harmless | harmful, {"turn": "/usr/bin"}):
        await sh(bench.open(), "; ".join(f"ln -s {to} {name}" for name, to in links.items()))

    assert quarantined(bench) == ["a.md", "b.md", "c.md", "later", "top"]


@real
async def test_a_link_in_a_workers_copy_is_judged_by_where_it_would_land(bench):
    write(bench.home, {".ssh/key": ""})
    (copy := bench.linx_home / "trees/files").mkdir(parents=True)
    make_repo(bench.work)
    write(make_repo(copy), {".git/objects/info/alternates": ""})
    environment = bench.open(folder=str(copy), project=str(bench.work))
    (copy / ".git").rename(copy.with_name("git"))
    (copy / ".git").write_text("gitdir: ../git")

    await sh(
        environment, 'ln -s ../.ssh/key a.md; ln -s "$PWD" own; python -m venv --without-pip v'
    )

    assert quarantined(bench) == ["a.md"]


@real
async def test_a_link_in_a_writable_folder_does_not_widen_the_next_sandbox(bench):
    write(bench.home, {"cache/inner/a": "", ".ssh/key": ""})
    bench.configure('[sandbox]\nwrite = ["~/cache"]\nread = ["~/cache/inner"]')

    await sh(bench.open(), "rm -r ~/cache/inner && ln -s ~/.ssh ~/cache/inner")

    assert await those_that_work(bench.open(), "test -L ~/cache/inner", "cat ~/.ssh/key") == [
        "test -L ~/cache/inner"
    ]


@real
async def test_everyday_work_with_repositories_and_environments_is_left_alone(bench):
    make_repo(bench.work, {"a.txt": "a", "lefthook.yml": ""})
    write(bench.work, {".git/hooks/pre-push": "node_modules/a/a.sh", "node_modules/a/a.sh": ""})
    bench.env["PATH"] = f"{bench.work}/.venv/bin:{bench.env['PATH']}"
    script = (
        "rm -rf out .venv node_modules && git clone -q . out/clone && git init -q --bare out/b && "
        "touch out/.git && python -m venv --without-pip .venv && echo >> lefthook.yml"
    )

    for _ in range(2):
        assert (await sh(bench.open(), script)).stderr == ""

    assert bench.approver.notes == []
    assert git(bench.work / "out/clone", "log", "--format=%s") == "Start"


@real
async def test_a_path_listed_in_write_is_no_longer_protected(bench):
    write(bench.work, {".mcp.json": "{}"})
    bench.configure('[sandbox]\nwrite = [".mcp.json", ".claude", "new/.git/config"]')

    script = f"echo > .mcp.json && mkdir .claude .codex && {PLANT_REPOSITORY.format('new')}"

    assert (await sh(bench.open(), script)).exit_code == 0
    assert quarantined(bench) == [".codex"]


@real
async def test_the_file_tools_leave_no_settings_either(bench):
    environment = bench.open()

    environment.files.write(PurePath(bench.work, ".claude/settings.json"), "{}")
    await environment.close()

    assert quarantined(bench) == [".claude"]


@real
async def test_the_home_cannot_be_the_work_folder(bench):
    with pytest.raises(SandboxUnavailable, match="cannot hide your home"):
        await bench.open(folder=str(bench.home)).start()


@real
async def test_linx_reads_no_link_or_pipe_that_a_check_leaves(bench):
    junit = '<testsuite><testcase name="secret"/></testsuite>'
    write(
        bench.home, {"report.xml": junit, "journal": '["passed", "a", "secret"]\n["end", "", ""]\n'}
    )
    bench.configure('[sandbox]\nread = ["~/report.xml"]')
    children = Children(bench.linx_home / "run")
    checks = ShellChecks(ProcessRunner(children, bench.env, Secrets()), bench.env, Secrets())
    script = (
        'ln -s ~/report.xml link.xml; mkfifo pipe.xml; cd "$LINX_TEST_JOURNALS"; '
        "ln -s ~/journal 1-link; mkfifo 2-pipe; ln -s /dev/zero 3-endless; touch ../beside"
    )

    output = await checks.run(
        script, bench.open(), timeout=60, output_limit=9999, reports=["*.xml"]
    )

    assert output.tests == {}
    assert output.cut_short
    assert output.stderr.count("is not a regular file") == 3
    assert "The test report link.xml leads out of the work folder." in output.stderr
    assert "'../beside': Read-only file system" in output.stderr


def test_linx_runs_no_git_from_a_folder_on_path_in_the_project(tmp_path):
    repo = make_repo(
        tmp_path / "repo", {"app/git": "#!/bin/sh\nexit 9", "bin/git": "#!/bin/sh\nexit 9"}
    )
    for planted in repo.glob("*/git"):
        planted.chmod(0o755)

    found = find_repository(repo / "app", {"PATH": f"{repo}/bin:.::{os.environ['PATH']}"})

    assert found.prefix == "app/"


@pytest.mark.parametrize(
    ("files", "parts"),
    [
        ({}, []),
        ({"config": "[core] fsmonitor = x\n"}, ["config"]),
        ({"config": "[alias]\nname = !x\n"}, ["config"]),
        ({"config": "[Include]\r\nPath = ../x\r\n"}, ["config"]),
        ({"config": '[remote "a"]\nuploadpack = x\n'}, ["config"]),
        ({"commondir": "../../x", "hooks/post-checkout": ""}, ["commondir", "hooks"]),
    ],
)
def test_only_a_plain_repository_has_nothing_to_run(tmp_path, files, parts):
    write(make_repo(tmp_path / "a") / ".git", files)

    [found] = survey(str(tmp_path), []).repositories

    assert [os.path.basename(part) for part in runnable_parts(found, str(tmp_path))] == parts


# Saying what was blocked.

PYTHON, NODE = 'python -c "{}"'.format, 'node -e "{}"'.format
WRITING, READING = "blocks writing {home}/新 file. ", "blocks reading {home}/my notes/a.txt. "
BLOCKED = {
    "echo > ~/'新 file'": WRITING,
    "sh -c 'echo > ~/\"新 file\"'": WRITING,
    "mkdir ~/'新 file'": WRITING,
    "cp a.txt ~/'新 file'": WRITING,
    PYTHON("open('$HOME/新 file', 'w')"): WRITING,
    NODE("fs.writeFileSync('$HOME/新 file', '')"): WRITING,
    "git init ~/'新 file'": WRITING,
    "git config --global a.b c": "blocks writing {home}/.gitconfig. ",
    "npm i -g --prefix ~/global --offline --no-update-notifier .": "blocks writing {home}/global",
    "cat ~/'my notes/a.txt'": READING,
    "source ~/'my notes/a.txt'": READING,
    "python ~/'my notes/a.txt'": READING,
    "node ~/'my notes/a.txt'": READING,
    "echo > ~/'my notes/new'": "blocks reading {home}/my notes. ",
    "git -C ~/'my notes' log": "blocks reading {home}/my notes. ",
    "ls ~/.solid/apps/linx": "blocks linx's own folders",
    "git commit --allow-empty -m a": "blocks changes to .git",
    "git config a.b c": "blocks changes to .git",
    "echo > .mcp.json": "blocks changes to {work}/.mcp.json, which",
    "sed -i s/a/b/ .mcp.json": "blocks changes to that file, which",
    "rm .mcp.json": "blocks changes to {work}/.mcp.json, which",
    "curl -sS localhost:$PORT": "adds {port} to `ports`",
    "git ls-remote http://127.0.0.1:$PORT/a": "adds {port} to `ports`",
    NODE("net.connect($PORT, '127.0.0.1')"): "adds {port} to `ports`",
    "curl -sS --noproxy '*' 192.0.2.10": "blocks direct connections",
    "curl -sS --noproxy '*' a.test": "blocks direct connections",
    NODE("net.connect(80, 'a.test')"): "blocks direct connections",
    PYTHON("import socket; socket.create_connection(('192.0.2.10', 80))"): "blocks direct",
    "git ls-remote https://a.test/a": 'adds "a.test" to `hosts`',
    "npm view --registry https://a.test --no-update-notifier a": 'adds "a.test" to `hosts`',
}
ORDINARY = [
    *("cat none.txt", "cat ~/none.txt", "cat /tmp/none", "cat /etc/none/a", "no-such", "./a.txt"),
    *("python none.py", PYTHON("import none"), PYTHON("open('$HOME/.none/a')"), "node none.js"),
    *("npm run none --no-update-notifier", "git log none", "git diff none", "cd none"),
    *("curl -sS localhost:9", "echo 'GET /home 404 Not Found'", "echo 'user.name is read-only'"),
    "echo 'GET /run/list: not found; route /root does not exist'",
    PYTHON("import types; types.MappingProxyType({}).keys = 1"),
]


@real
async def test_a_block_is_explained_and_an_ordinary_failure_is_not(bench):
    make_repo(bench.work, {"a.txt": "a", ".mcp.json": "a", "package.json": '{"name": "a"}'})
    write(bench.home, {"my notes/a.txt": ""})
    bench.env["LANG"] = "C.UTF-8"
    environment = bench.open()
    with socket.create_server(("127.0.0.1", 0)) as server:
        facts = {"home": bench.home, "work": bench.work, "port": server.getsockname()[1]}
        wrong = {}
        for script in (*BLOCKED, *ORDINARY):
            result = await sh(environment, f"{script}; exit 1", env={"PORT": str(facts["port"])})
            notes = result.stderr.split("linx: The sandbox ")[1:]
            expected = [BLOCKED[script].format(**facts)] if script in BLOCKED else []
            if len(notes) != len(expected) or (notes and expected[0] not in notes[0]):
                wrong[script] = result.stderr

    assert wrong == {}
