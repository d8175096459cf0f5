"""A home and a repo as one version of linx left them, for every later version to open."""

import asyncio
import contextlib
import fcntl
import getpass
import hashlib
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
from pathlib import Path
from unittest import mock

import linx
from linx.adapters.sqlite.backups import COLUMNS, checksum
from linx.api.client import Client
from linx.domain.approval import Verdict
from linx.domain.delivery.policy import RunOptions
from tests.support import github, public_api
from tests.support.cli import ROOT, Linx
from tests.support.cluster import NAME, NearCluster
from tests.support.loop import LoopProject, task
from tests.support.pull_requests import ForgeProject
from tests.support.raw_server import HANG, chunk, says, serving, stream

FIXTURES = ROOT / "tests" / "fixtures"
# Their files never change.
RELEASED = ("0.1.0",)
# Records hold absolute paths, so every set is made here, and moved when it is unpacked.
MADE_IN = Path("/tmp/linx-fixture")
TASKS = (task("a"), task("b", dependsOn=["a"]))
FAKE = '[backends.fake]\ncommand = ["fake-agent"]\n'
RULES = [
    {"match": "Please build", "steps": [{"run": "echo built"}, {"text": "It is built."}]},
    {
        "match": "Please clean",
        "steps": [{"run": "rm -r docs", "denied": [{"text": "Left alone."}]}],
    },
]


def pack():
    """Write this version's sets, and return their paths."""
    if linx.__version__ in RELEASED:
        sys.exit(f"{linx.__version__} is released, and its files stay. Raise linx.__version__.")
    (more := FIXTURES / linx.__version__).mkdir(exist_ok=True)
    manual = [
        "git",
        "archive",
        "-o",
        more / "manual.tar.gz",
        "HEAD",
        "README.md",
        "docs",
        "examples",
    ]
    subprocess.run(manual, cwd=ROOT, check=True)
    (more / "api.txt").write_text(public_api.frozen(), encoding="utf-8")
    return (
        _pack(FIXTURES / f"{linx.__version__}.tar.gz", _live_in),
        _pack(more / "finished-run.tar.gz", _finish_a_run),
        _pack(more / "everything.tar.gz", lambda cli: asyncio.run(_use_everything(cli))),
        more / "manual.tar.gz",
        more / "api.txt",
    )


@contextlib.contextmanager
def original_place():
    """Yield the `Linx` whose folders every set was made in. One process at a time has them."""
    lock = os.open(MADE_IN.parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(MADE_IN, ignore_errors=True)
        MADE_IN.mkdir(mode=0o700)
        yield Linx(MADE_IN)
    finally:
        shutil.rmtree(MADE_IN, ignore_errors=True)
        os.close(lock)


def _pack(archive, use):
    with original_place() as cli:
        use(cli)
        with contextlib.closing(sqlite3.connect(cli.home / "pod.sqlite")) as database:
            database.execute("VACUUM")
        # One names this machine's processes, and the other is git's samples.
        shutil.rmtree(cli.home / "run")
        shutil.rmtree(cli.cwd / ".git" / "hooks")
        _check_anonymous(cli.user_home, cli.cwd)
        with tarfile.open(archive, "w:gz") as tar:
            for folder in (cli.user_home, cli.cwd):
                tar.add(folder, folder.name, filter=_anonymous)
    return archive


def unpack(archive, cli, *, moved=False):
    """Lay a set out as the home and the folder of `cli`.

    The records are made to name that folder, unless the repo is to count as `moved`.
    """
    there = cli.cwd.parent
    subprocess.run(["tar", "-xzf", archive, "-C", there], check=True)
    if moved or there == MADE_IN:
        return
    scopes = (_scope(MADE_IN / cli.cwd.name), _scope(cli.cwd))
    with contextlib.closing(sqlite3.connect(cli.home / "pod.sqlite")) as database, database:
        for column in ("id", "workspace", "body"):
            for old, new in ((str(MADE_IN), str(there)), scopes):
                change = f"UPDATE records SET {column} = replace({column}, ?, ?)"
                database.execute(f"{change} WHERE kind != 'message'", (old, new))
    # The copy of the grants has to agree, or the Pod would count as damaged.
    for keys in cli.home.glob("pod.backups/keys.sqlite"):
        with contextlib.closing(sqlite3.connect(keys)) as database, database:
            database.create_function("sum_of", -1, lambda *row: checksum(row))
            moved_body = "UPDATE copies SET body = replace(body, ?, ?)"
            database.execute(moved_body, (str(MADE_IN), str(there)))
            database.execute(f"UPDATE copies SET checksum = sum_of({COLUMNS})")


def _scope(repo):
    """The scope that 0.1.0 gave the records of a repo named `work space`."""
    return f"work-space-{hashlib.sha256(bytes(repo)).hexdigest()[:8]}-"


def with_agent(cli, project):
    """Have `fake` found on PATH, as its own command would put this machine's paths on record."""
    project.script(*TASKS, rules=RULES, load=True)
    project.agent.install(cli.cwd.parent / "bin", "fake-agent")
    cli.env["PATH"] = os.pathsep.join([str(cli.cwd.parent / "bin"), os.defpath])


def _live_in(cli):
    project = LoopProject(cli)
    with_agent(cli, project)
    cli.configure(FAKE)
    with serving() as server:
        server.answer(
            says("Pod 是你自己的存储。"), says("Wrong."), stream(chunk(content="Half\n"), HANG)
        )
        asyncio.run(_converse(cli, server))
        dying = [sys.executable, "-m", "tests.support.dying_loop", "{}", "in task b"]
        env = cli.env | {"PYTHONPATH": str(ROOT)}
        subprocess.run(dying, cwd=cli.cwd, env=env, stdout=subprocess.DEVNULL)
        with cli.start("chat", "Cut off", stdin=subprocess.DEVNULL) as chat:
            chat.stdout.readline()
            chat.kill()


def _finish_a_run(cli):
    project = LoopProject(cli)
    with_agent(cli, project)
    cli.configure(FAKE)
    cli("loop", *project.arguments, "-y", env={"PYTHONPATH": str(ROOT)})


async def _converse(cli, server):
    def decide(approval):
        return Verdict.ACCEPT_ALWAYS if "echo" in approval.request.subject else Verdict.DECLINE

    async with linx.open(env=cli.env) as client:
        await client.providers.connect("gw", base_url=server.url, model="m")
        async with client.session(cwd=cli.cwd) as session:
            await session.prompt("什么是 Pod？")
            await session.prompt("A mistake")
            await session.rewind()
        async with client.session("fake", cwd=cli.cwd, on_approval=decide) as session:
            await session.prompt("Please build")
            await session.prompt("Please clean")


async def _use_everything(cli):
    """Store some of all else: a pull request, a run on a cluster, grants, a device, an edit."""
    with (
        # Nothing in a set names this machine, or looks like a secret.
        mock.patch("socket.gethostname", return_value="worker"),
        mock.patch("secrets.token_urlsafe", side_effect=["address", "device"]),
        mock.patch.object(github, "TOKEN", "forge-token"),
        github.running(MADE_IN / "forge") as forge,
        serving() as model,
        contextlib.chdir(cli.cwd),
    ):
        forge.token = github.TOKEN
        project = await ForgeProject(cli, forge).connect()
        with_agent(cli, project)
        cluster = NearCluster(MADE_IN / "cluster")
        cluster.join(cli, FAKE)
        project.play()
        assert (await project.run()).ok

        edit = {"match": "Please edit", "steps": [{"write": "edited.txt", "content": "new\n"}]}
        test = {"match": "Please test", "steps": [{"run": "touch .git/tested"}]}
        project.script(task("b"), rules=[*RULES, edit, test], load=True)
        (worker := cluster.machine("worker", FAKE)).env["PATH"] = cli.env["PATH"]
        async with cluster.open(cli) as app:
            client = Client(app)
            plan = await client.loop.plan(cli.cwd, "docs", engine="fake", options=RunOptions())
            run_id = await client.loop.run_on(plan, NAME)
            async with cluster.working(worker):
                await cluster.jobs.ended(run_id)
            assert (await client.loop.pull(cli.cwd)).ok

            app.web.access.sign_in(app.web.access.new_address(), "Phone")
            await client.providers.connect("gw", api_key="model-key", base_url=model.url, model="m")
            await (await client.threads.new(system="Be brief.")).ask("Hello")
            always = {"on_approval": lambda approval: Verdict.ACCEPT_ALWAYS}
            async with client.session("fake", cwd=cli.cwd, **always) as session:
                await session.prompt("Please test")
                [grant] = await client.approvals.grants(str(cli.cwd))
                await client.approvals.revoke(grant.id)
                await session.prompt("Please build")
                await session.prompt("Please edit")


def _check_anonymous(*folders):
    paths = (re.escape(str(path)) for path in (ROOT, sys.prefix, f"/{getpass.getuser()}/"))
    # A host's name may be so short that it turns up in any binary file, unless it is set apart.
    host = rf'(?<=["@ /=]){re.escape(socket.gethostname())}(?=[": /.\n])'
    names = re.compile("|".join([*paths, host]).encode())
    for file in (file for folder in folders for file in folder.rglob("*") if file.is_file()):
        data = b"" if "objects" in file.parts else file.read_bytes()
        if file.name == "HEAD" and (file.parent / "objects").is_dir():
            objects = [
                "git",
                "--git-dir",
                file.parent,
                "cat-file",
                "--batch-all-objects",
                "--batch",
            ]
            data += subprocess.run(objects, capture_output=True, check=True).stdout
        if found := names.search(data):
            around = data[max(found.start() - 100, 0) : found.end() + 100]
            raise AssertionError(f"{file} names this machine: {around}")


def _anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry
