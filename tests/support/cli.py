"""The installed commands, run as a user would, in a throw-away home."""

import json
import os
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
KEY = "sk-planted-0123456789abcdef"


def part(name, *inside):
    """A path inside a real program that scripts/install-parts installed."""
    path = ROOT.joinpath(".parts", name, "node_modules", *inside)
    assert path.exists(), f"{path} is missing: run scripts/install-parts"
    return path


class Linx:
    """Calls `linx` with an environment that holds nothing of the developer's own."""

    def __init__(self, folder, bin=None):
        self.bin = bin or BIN
        self.user_home = folder / "home"
        self.home = self.user_home / ".solid" / "apps" / "linx"
        self.cwd = folder / "work space"
        self.user_home.mkdir(parents=True, exist_ok=True)
        self.cwd.mkdir(exist_ok=True)
        self.env = {
            "HOME": str(self.user_home),
            "PATH": os.pathsep.join([str(self.bin), os.defpath]),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
        }

    def __call__(self, *args, input=None, code=0, env=None, cwd=None, command="linx", timeout=120):
        """Run to the end and check the exit code; `code=None` accepts any."""
        done = subprocess.run(
            [self.bin / command, *map(str, args)],
            **({"stdin": subprocess.DEVNULL} if input is None else {"input": input}),
            capture_output=True,
            encoding="utf-8",
            env=self.env | (env or {}),
            cwd=cwd or self.cwd,
            timeout=timeout,
        )
        assert code in (None, done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr or "--debug" in args, done.stderr
        return done

    def start(self, *args, env=None, cwd=None, command="linx", **popen):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [self.bin / command, *map(str, args)],
            encoding="utf-8",
            env=self.env | (env or {}),
            cwd=cwd or self.cwd,
            **pipes | popen,
        )

    def events(self, *args, **options):
        """Run with `--json` among the arguments, and return the events."""
        return [json.loads(line) for line in self(*args, **options).stdout.split("\n") if line]

    def connect(self, server, *backends, provider="gw"):
        """Store KEY for a scripted model, as the model `m`."""
        marks = [word for backend in backends for word in ("--backend", backend)]
        url = f"{server.url}/v1"
        self("ai", "connect", provider, "--base-url", url, "--api-key", KEY, "--model", "m", *marks)

    def configure(self, toml):
        self.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        (self.home / "config.toml").write_text(toml, encoding="utf-8")

    def files_holding(self, text):
        """The names of the home's files with the text in them. The Pod's backups count as it."""
        files = (path for path in self.user_home.rglob("*") if path.is_file())
        holders = (path for path in files if text.encode() in path.read_bytes())
        pod = self.home / "pod.sqlite"
        return sorted(f.name for f in {pod if "pod.backups" in f.parts else f for f in holders})
