"""A cluster named `home`, real or in this process.

    cluster.join(cli, toml)                    # a machine gets the cluster's settings, after `toml`
    machine = cluster.machine("w1", toml)      # a `Linx` with a home and paths of its own

The fixture `cluster` is for tests marked `real`: Temporal, and a git remote behind sshd.

    worker = cluster.worker(machine, "--jobs", 2)      # the `linx worker` process, once it polls
    cluster.temporal.kill(), cluster.sshd.kill()       # and `.start()` brings each back

The fixture `near_cluster` needs only git: a MemoryJobServer, and a bare repo on disk.

    async with near_cluster.open(cli) as app, near_cluster.working(machine, jobs=2): ...
"""

import asyncio
import contextlib
import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import time
import uuid
from datetime import UTC, datetime

import pytest

from linx.app import open_app
from linx.domain.cluster import ChainEntry, Handover
from linx.domain.delivery.policy import RunOptions
from tests.support.cli import ROOT, Linx
from tests.support.memory_jobs import MemoryJobServer
from tests.support.repos import git

NAME = "home"
TEMPORAL = ROOT / ".parts" / "temporal" / "bin" / "temporal"


def wait_until(condition):
    """Wait within only the test's own time limit: on a busy machine, a worker takes minutes."""
    while not (found := condition()):
        time.sleep(0.05)
    return found


async def until(condition):
    """Do as `wait_until`, and let the workers in this process go on."""
    while not (found := condition()):
        await asyncio.sleep(0.05)
    return found


class Server:
    """A program that listens on a loopback port, and can be killed and started again."""

    def __init__(self, log, command, env=None):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._log, self._env, self._process = log, env, None
        self._command = [str(word).format(port=self.port) for word in command]

    def start(self, *, wait=True):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=self._env, start_new_session=True
            )
        if wait:
            self.wait()

    def wait(self):
        wait_until(self._is_ready)

    def signal(self, number):
        os.killpg(self._process.pid, number)

    def kill(self):
        if self._process and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _is_ready(self):
        assert self._process.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class _TemporalServer(Server):
    def _is_ready(self):
        """Temporal refuses every call for a while after it has begun to listen."""
        probe = [TEMPORAL, "operator", "namespace", "describe", "--namespace", "default"]
        probe += ["--address", f"127.0.0.1:{self.port}", "--command-timeout", "10s"]
        return (
            super()._is_ready()
            and subprocess.run(probe, env=self._env, capture_output=True).returncode == 0
        )


def temporal_server(folder):
    """The development server, which keeps all that it has in `folder`/temporal.db."""
    assert TEMPORAL.exists(), f"{TEMPORAL} is missing: run scripts/install-conda temporal"
    command = [TEMPORAL, "server", "start-dev", "--ip", "127.0.0.1", "--port", "{port}"]
    command += ["--headless", "--disable-config-file", "--db-filename", folder / "temporal.db"]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    env = {"HOME": str(folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    return _TemporalServer(folder / "temporal.log", command, env)


def ssh_server(folder):
    """An sshd that lets in the key `folder`/user."""
    sshd = shutil.which("sshd", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    assert sshd, "sshd is missing: install OpenSSH's server"
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name])
    (folder / "sshd").write_text(
        f"ListenAddress 127.0.0.1\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "StrictModes no\nPidFile none\nMaxStartups 100\nAcceptEnv GIT_PROTOCOL\n"
        f"KexAlgorithms curve25519-sha256\nSetEnv HOME={folder}\n"
    )
    return Server(folder / "sshd.log", [sshd, "-D", "-e", "-f", folder / "sshd", "-p", "{port}"])


class _Machines:
    def __init__(self, folder):
        self.folder, self.remote, self.env = folder, folder / "remote.git", {}
        # More lines for the cluster's table.
        self.settings = ""
        self.remote.mkdir(parents=True)
        git(self.remote, "init", "-q", "--bare")

    @property
    def config(self):
        return (
            f'[clusters.{NAME}]\ntemporal = "{self.address}"\ngit = "{self.url}"\n{self.settings}'
        )

    def join(self, machine, toml=""):
        machine.configure(f"{toml}\n{self.config}")
        machine.env |= self.env
        return machine

    def machine(self, name, toml=""):
        machine = self.join(Linx(self.folder / name), toml)
        (machine.user_home / ".gitconfig").write_text(
            f"[user]\nname = {name}\nemail = {name}@example.invalid\n"
        )
        return machine


class NearCluster(_Machines):
    address = "127.0.0.1:1"

    def __init__(self, folder):
        super().__init__(folder)
        self.jobs, self.url = MemoryJobServer(), str(self.remote)

    def open(self, machine):
        return open_app(env=machine.env, job_server=self.jobs)

    @contextlib.asynccontextmanager
    async def working(self, machine, *, jobs=1, sandbox=False):
        """Have the machine take jobs during the block. Leaving it is like a second SIGTERM."""
        async with self.open(machine) as app:
            worker = await app.worker(
                NAME, jobs=jobs, sandbox=sandbox, say=lambda key, **facts: print(key, facts)
            )
            async with worker.serving() as serving:
                yield serving


class RealCluster(_Machines):
    def __init__(self, folder):
        super().__init__(folder)
        self.temporal, self.sshd = temporal_server(folder), ssh_server(folder)
        self.address = f"127.0.0.1:{self.temporal.port}"
        self.url = f"ssh://{getpass.getuser()}@127.0.0.1:{self.sshd.port}{self.remote}"
        # ssh finds its settings through the password database, not through HOME.
        (folder / "ssh").write_text(
            f"IdentityFile {folder}/user\nUserKnownHostsFile {folder}/known\n"
            "StrictHostKeyChecking accept-new\nBatchMode yes\nLogLevel ERROR\n"
        )
        self.env = {"GIT_SSH_COMMAND": f"ssh -F {shlex.quote(str(folder / 'ssh'))}"}
        self._workers = []

    def open(self, machine):
        return open_app(env=machine.env)

    def worker(self, machine, *args, wait=True):
        """Start `linx worker`. Its `log` is the file with all that it prints."""
        log = self.folder / f"worker-{len(self._workers)}.log"
        with log.open("w") as file:
            process = machine.start(
                "worker", NAME, *args, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        process.log = log
        self._workers.append(process)
        if wait:
            wait_until(lambda: "takes jobs" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
        return process

    def close(self):
        for worker in self._workers:
            worker.send_signal(signal.SIGCONT)
            worker.send_signal(signal.SIGHUP)
        for worker in self._workers:
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.wait(10)
            worker.kill()
            worker.wait()
        self.temporal.kill()
        self.sshd.kill()


@contextlib.contextmanager
def real_cluster(folder):
    with contextlib.closing(RealCluster(folder)) as started:
        started.temporal.start(wait=False)
        started.sshd.start()
        started.temporal.wait()
        yield started


@pytest.fixture
def cluster(tmp_path):
    with real_cluster(tmp_path / "cluster") as started:
        yield started


@pytest.fixture
def near_cluster(tmp_path):
    return NearCluster(tmp_path / "cluster")


async def submit(app, project, **options):
    """Plan a LoopProject and hand it over by the cluster's link alone. Return the run's id."""
    plan = await app.loop.plan(
        project.repo, "docs", engine=options.pop("engine", "fake"), options=RunOptions(**options)
    )
    repository = await app.loop.services.trees.repository(plan.repo)
    files, head = await repository.snapshot(), await repository.head()
    await repository.keep("handed-over", files)
    handover = Handover(
        run_id=f"run-{uuid.uuid4().hex[:8]}",
        created=datetime.now(UTC),
        repo_id=app.loop.files(plan.repo).repo_id,
        plan=plan,
        project=plan.project or plan.repo,
        head=head,
    )
    first = ChainEntry(handover=handover, files=files, tip=head.commit)
    await app._cluster.link(NAME).submit(handover.project, first)
    return handover.run_id
