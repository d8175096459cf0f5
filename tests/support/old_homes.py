"""A home and a repo as one version of linx left them, for every later version to open."""

import asyncio
import contextlib
import getpass
import hashlib
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
from pathlib import Path

import linx
from linx.domain.approval import Verdict
from tests.support.cli import ROOT, Linx
from tests.support.loop import LoopProject, task
from tests.support.raw_server import HANG, chunk, says, serving, stream

FIXTURES = ROOT / "tests" / "fixtures"
# Records hold absolute paths, so every set is made here, and moved when it is unpacked.
MADE_IN = Path("/tmp/linx-fixture")
TASKS = (task("a"), task("b", dependsOn=["a"]))
RULES = [
    {"match": "Please build", "steps": [{"run": "echo built"}, {"text": "It is built."}]},
    {
        "match": "Please clean",
        "steps": [{"run": "rm -r docs", "denied": [{"text": "Left alone."}]}],
    },
]


def pack():
    """Write this version's sets, and return their paths."""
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
    return (
        _pack(FIXTURES / f"{linx.__version__}.tar.gz", _live_in),
        _pack(more / "finished-run.tar.gz", _finish_a_run),
        more / "manual.tar.gz",
    )


def _pack(archive, use):
    MADE_IN.mkdir()
    try:
        use(cli := Linx(MADE_IN))
        with contextlib.closing(sqlite3.connect(cli.home / "pod.sqlite")) as database:
            database.execute("VACUUM")
        # One names this machine's processes, and the other is git's samples.
        shutil.rmtree(cli.home / "run")
        shutil.rmtree(cli.cwd / ".git" / "hooks")
        _check_anonymous(cli.user_home, cli.cwd)
        with tarfile.open(archive, "w:gz") as tar:
            for folder in (cli.user_home, cli.cwd):
                tar.add(folder, folder.name, filter=_anonymous)
    finally:
        shutil.rmtree(MADE_IN)
    return archive


def unpack(archive, cli, *, moved=False):
    """Lay a set out as the home and the folder of `cli`.

    The records are made to name that folder, unless the repo is to count as `moved`.
    """
    there = cli.cwd.parent
    subprocess.run(["tar", "-xzf", archive, "-C", there], check=True)
    if moved:
        return
    scopes = (_scope(MADE_IN / cli.cwd.name), _scope(cli.cwd))
    with contextlib.closing(sqlite3.connect(cli.home / "pod.sqlite")) as database, database:
        for column in ("id", "workspace", "body"):
            for old, new in ((str(MADE_IN), str(there)), scopes):
                change = f"UPDATE records SET {column} = replace({column}, ?, ?)"
                database.execute(f"{change} WHERE kind != 'message'", (old, new))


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
    cli.configure('[backends.fake]\ncommand = ["fake-agent"]\n')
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
    cli.configure('[backends.fake]\ncommand = ["fake-agent"]\n')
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


def _check_anonymous(*folders):
    names = (ROOT, sys.prefix, socket.gethostname(), f"/{getpass.getuser()}/")
    for file in (file for folder in folders for file in folder.rglob("*") if file.is_file()):
        found = [name for name in map(str, names) if name.encode() in file.read_bytes()]
        assert not found, f"{file} names {found}"


def _anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry
