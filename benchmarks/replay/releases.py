"""The projects, their pinned releases, and the one environment in which all their tests run."""

import functools
import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.replay.runners import NodeTest, Pytest, Runner, Tape
from tests.support.cli import ROOT

CACHE = ROOT / ".parts" / "replay"
VENV, NODE_MODULES = CACHE / "venv", CACHE / "node" / "node_modules"
# pip needs `wheel` to read an old sdist, and the tests of `schema` import the last two.
_PYTHON_PACKAGES = ("pytest", "wheel==0.48.0", "mock==5.2.0", "contextlib2==21.6.0")
_TAPE = "tape@4.17.0"
# Made when a release is packed, so nobody's work.
_GENERATED = re.compile(r"^PKG-INFO$|\.egg-info/")

Files = dict[str, bytes]


@dataclass(frozen=True)
class Project:
    name: str
    runner: Runner
    # Matches the paths of the code that the tests exercise.
    source: str

    def is_source(self, path: str) -> bool:
        return bool(re.fullmatch(self.source, path))

    def is_test(self, path: str) -> bool:
        return bool(re.match(r"tests?/|test_\w+\.py$", path))


PROJECTS = (
    Project("cachetools", Pytest("PYTHONPATH=src "), r"src/cachetools/.*\.py"),
    Project("inflection", Pytest(), r"inflection(/__init__)?\.py"),
    Project("parse", Pytest(), r"parse\.py"),
    Project("schema", Pytest(), r"schema\.py"),
    Project("minimist", Tape(), r"index\.js"),
    Project("@fastify/error", NodeTest(), r"index\.js"),
)


@dataclass(frozen=True)
class Release:
    project: Project
    version: str
    sha256: str

    @property
    def archive(self) -> Path:
        name = self.project.name.lstrip("@").replace("/", "-")
        ending = "tar.gz" if isinstance(self.project.runner, Pytest) else "tgz"
        return CACHE / "archives" / f"{name}-{self.version}.{ending}"

    @functools.cached_property
    def files(self) -> Files:
        with tarfile.open(self.archive) as archive:
            found = {
                member.name.partition("/")[2]: archive.extractfile(member).read()
                for member in archive
                if member.isfile()
            }
        return {path: found[path] for path in sorted(found) if not _GENERATED.search(path)}

    def download(self) -> None:
        """Fetch the archive unless it is cached, and hold it to its checksum."""
        folder, name = self.archive.parent, self.project.name
        if not self.archive.exists():
            print(f"Downloading {name} {self.version}", file=sys.stderr)
            folder.mkdir(parents=True, exist_ok=True)
            if isinstance(self.project.runner, Pytest):
                self._download_sdist()
            else:
                _run("npm", "pack", "--silent", f"{name}@{self.version}", cwd=folder)
        if hashlib.sha256(self.archive.read_bytes()).hexdigest() != self.sha256:
            raise SystemExit(f"{self.archive} is not the pinned file. Delete it and run again.")

    def _download_sdist(self) -> None:
        # pip runs an sdist's setup.py, so it must check the hash first, and only a file can say so.
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as wanted:
            wanted.write(f"{self.project.name}=={self.version} --hash=sha256:{self.sha256}\n")
            wanted.flush()
            options = ("--no-deps", "--no-build-isolation", "--no-binary", ":all:")
            _pip("download", *options, "--dest", self.archive.parent, "-r", wanted.name)


def releases(project: Project) -> list[Release]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return [Release(project, *pin) for name, *pin in rows if name == project.name]


def install() -> None:
    """Put the runners and every release under .parts/replay. What is there is skipped."""
    if not shutil.which("npm"):
        raise SystemExit("The replay needs Node.js 20.15 or later, with npm. Install it first.")
    constraints, stamp = ROOT / "constraints.txt", CACHE / "installed"
    pytest = re.search(r"(?m)^pytest==.*", constraints.read_text())[0]
    wanted = " ".join((pytest, *_PYTHON_PACKAGES, _TAPE))
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {wanted}", file=sys.stderr)
        shutil.rmtree(CACHE / "facts", ignore_errors=True)
        _run(sys.executable, "-m", "venv", "--clear", VENV.resolve())
        _pip("install", "--constraint", constraints, "setuptools", *_PYTHON_PACKAGES)
        _run("npm", "install", "--silent", "--prefix", NODE_MODULES.parent.resolve(), _TAPE)
        stamp.write_text(wanted)
    for project in PROJECTS:
        for release in releases(project):
            release.download()


def _pip(*arguments: object) -> None:
    _run(VENV / "bin" / "python", "-m", "pip", "--quiet", *arguments)


def _run(*command: object, cwd: Path = ROOT) -> None:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"`{' '.join(words)}` failed:\n{done.stdout}{done.stderr}")
