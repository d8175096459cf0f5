"""linx as a user gets it: built, and installed into a clean environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile
import tomllib

import pytest

from tests.support import cli as cli_module
from tests.support.cli import ROOT
from tests.support.cluster import NAME, real_cluster
from tests.support.embedded import SMALLEST, hub_environment
from tests.support.loop import LoopProject, task

pytestmark = [pytest.mark.online, pytest.mark.timeout(600)]

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repo of the files that a commit would hold."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Source"]):
        run("git", *author, *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def dist(source, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, source)
    return folder


@pytest.fixture(autouse=True)
def own_home():
    """pip needs the real home for its settings. The installed command gets one of its own."""


def python(version):
    found = ROOT / ".parts" / f"python-{version}" / "bin" / "python"
    assert found.exists(), f"Python {version} is missing: run scripts/install-pythons"
    return found


class Installation:
    """A new environment, whose commands are the ones that every `Linx` then runs."""

    def __init__(self, folder, version, address):
        self.folder, self.bin, self._address = folder, folder / "bin", address
        run(python(version), "-m", "venv", folder)

    def add(self, extra=""):
        pip = [self.bin / "python", "-m", "pip", "install"]
        wanted = f"linx[{extra}] @ {self._address}" if extra else self._address
        run(*pip, "--no-compile", "--constraint", ROOT / "constraints.txt", wanted, cwd=self.folder)


@pytest.fixture(params=["wheel", "git"])
def origin(request):
    return request.param


@pytest.fixture
def installed(request, cli, source, origin, version, tmp_path, monkeypatch):
    if origin == "wheel":
        address = next(request.getfixturevalue("dist").glob("*.whl")).as_uri()
    else:
        # Given a commit, pip builds it only once. With an extra, an older pip needs the host.
        commit = run("git", "rev-parse", "HEAD", cwd=source).strip()
        address = f"git+{source.as_uri().replace('//', '//localhost', 1)}@{commit}"
    made = Installation(tmp_path / "venv", version, address)
    monkeypatch.setattr(cli_module, "BIN", made.bin)
    cli.bin = made.bin
    cli.env["PATH"] = os.pathsep.join([str(made.bin), os.defpath])
    return made


def test_the_sdist_holds_every_file_of_the_package(source, dist):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    assert set(run("git", "ls-files", "linx", cwd=source).splitlines()) <= packed


@pytest.mark.parametrize(
    ("origin", "version"),
    [
        ("wheel", "3.13"),
        ("git", "3.11"),
        pytest.param("wheel", "3.11", marks=pytest.mark.long),
        pytest.param("git", "3.13", marks=pytest.mark.long),
    ],
)
def test_an_installed_linx_works(cli, web, scripted, installed, version, origin):
    installed.add()
    venv = installed.folder
    project = LoopProject(cli)
    project.script(task("a"))

    cli.connect(scripted(fallback={"text": "Hello."}))
    chat = cli("chat", "hi")
    assert (chat.stdout, chat.stderr) == ("Hello.\n", "")
    assert cli("--backend", "fake", "--print", "hi").stdout == "ok\n"
    cli(*project.arguments, "-y", command="helloloop")
    assert (cli.cwd / "a.txt").exists()
    cli("loop", "install", "--host", "all")
    assert cli.files_holding(str(venv / "bin"))
    assert next(venv.glob("lib/*/site-packages/linx/py.typed"))
    assert next(venv.glob("lib/*/site-packages/linx/presentation/report/page.html"))
    assert next(venv.glob("lib/*/site-packages/linx/presentation/report/page.css"))
    assert "codex\\-sidecar" in (venv / "share/man/man1/linx.1").read_text()
    assert "run\\-once" in (venv / "share/man/man1/helloloop.1").read_text()
    assert "pip install 'linx[web]'" in cli("web", "--port", 0, code=2).stderr
    if (origin, version) == ("wheel", "3.13"):
        installed.add("web")
        serves_a_page(web)


def serves_a_page(web):
    client = web().client()
    assert "Nothing needs you" in client.get("/").text
    assert "EventSource" in client.get("/app.js").text


def has_a_worker_do_a_task(cli, folder):
    project = LoopProject(cli)
    project.script(task("a"))
    with real_cluster(folder) as cluster:
        # sshd would refuse an account that has no password, as one made for a test may not.
        cluster.url = str(cluster.remote)
        cluster.join(cli, project.agent.toml())
        cluster.worker(cluster.machine("one", project.agent.toml()), "--no-sandbox")
        cli("loop", *project.arguments, "-y", "--on", NAME)
    assert (cli.cwd / "a.txt").exists()


@pytest.mark.long
@pytest.mark.parametrize("version", ["3.11"])
@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_does_its_job_with_no_other(cli, web, source, installed, extra, tmp_path):
    installed.add(extra)
    assert str(installed.bin) in cli("doctor", code=None).stdout

    match extra:
        case "web":
            serves_a_page(web)
        case "cluster":
            has_a_worker_do_a_task(cli, tmp_path / "cluster")
        case "local":
            reply = cli("chat", "-m", f"local/{SMALLEST}", "Say hello.", env=hub_environment())
            assert reply.stdout.strip()
        case "dev":
            run(installed.bin / "pytest", "tests/unit/test_web_activity.py", cwd=source)
        case _:
            pytest.fail(f"Say here what the extra {extra} is for.")
