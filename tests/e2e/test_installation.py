"""linx as a user gets it: built, and installed into a clean environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.support import cli as cli_module
from tests.support.cli import ROOT
from tests.support.loop import LoopProject, task

pytestmark = [pytest.mark.online, pytest.mark.timeout(600)]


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


def test_the_sdist_holds_every_file_of_the_package(source, dist):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    assert set(run("git", "ls-files", "linx", cwd=source).splitlines()) <= packed


@pytest.mark.parametrize("version", ["3.11", "3.13"])
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_linx_works(
    cli, web, scripted, source, dist, tmp_path, monkeypatch, version, origin
):
    venv = tmp_path / "venv"
    run(python(version), "-m", "venv", venv)
    what = next(dist.glob("*.whl")) if origin == "wheel" else f"git+{source.as_uri()}"
    pip = [venv / "bin" / "python", "-m", "pip"]
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", what)
    monkeypatch.setattr(cli_module, "BIN", venv / "bin")
    cli.env["PATH"] = os.pathsep.join([str(venv / "bin"), os.defpath])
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
        run(
            *pip,
            "install",
            "--no-compile",
            "--constraint",
            ROOT / "constraints.txt",
            f"{what}[web]",
        )
        server = web()
        assert "Nothing needs you" in server.client().get("/").text
        assert "EventSource" in server.client().get("/app.js").text
