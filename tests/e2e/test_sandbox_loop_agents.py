"""Every agent finishes a loop with two workers in the sandbox, as root and as a normal user."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.cli import KEY, ROOT, Linx
from tests.support.loop import analysis, task, verdict
from tests.support.real_agents import REAL_AGENTS, shell
from tests.support.repos import make_repo, write
from tests.support.vendors import Vendors

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]

NOBODY = 65534
MATRIX = [(name, user) for name in (*REAL_AGENTS, "linx") for user in ("root", "user")]
USUAL = [("codex-zed", "root"), ("codex", "user")]
BIND_AND_RUN = 'mount --rbind "$0" "$1" && mount --rbind "$2" "$3" && shift 3 && exec "$@"'


def rules(repo, agent):
    """Each worker writes a file with its own tool, and says with a command what it can see."""
    entries, found = [], []
    for name in ("one", "two"):
        path = str(repo / f"{name}.txt")
        command = f"sh look.sh > {name}.log"
        if agent:
            steps = [agent.writes(path, "done\n"), shell(command)]
            if agent.backend == "codex":
                # It runs this one in its own sandbox, since it does not escalate.
                steps.append({"shell": "expr 1200 + 34000"})
        else:
            steps = [{"tool": "write", "args": {"path": path, "content": "done\n"}}]
            steps.append({"tool": "bash", "args": {"command": command}})
        entries.append(entry := task(name, verify=[f"grep done {name}.txt && test -s {name}.log"]))
        found.append({"match": f"Task {name}: ", "steps": [*steps, {"text": "Done."}]})
        found.append(
            {"match": f"Review of {name}: ", "steps": [{"text": json.dumps(verdict(entry))}]}
        )
    found.append(
        {"match": "Analysis: work out", "steps": [{"text": json.dumps(analysis(*entries))}]}
    )
    return [*found, {"match": "Closing analysis:", "steps": [{"text": json.dumps(analysis())}]}]


def as_nobody(folder, env):
    """Give the folder to another user, and return their command for linx and their variables.

    The checkout may lie in root's home, so it is shown at a place that anyone can reach.
    """
    checkout, parts = folder / "checkout", folder / "parts"
    checkout.mkdir()
    parts.mkdir()
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
    command = [
        *("unshare", "--mount", "sh", "-c", BIND_AND_RUN, ROOT, checkout, ROOT / ".parts", parts),
        *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
        *(checkout / Path(sys.executable).relative_to(ROOT), "-B", "-m", "linx"),
    ]
    path = env["PATH"].replace(str(ROOT / ".parts"), str(parts)).replace(str(ROOT), str(checkout))
    return command, env | {"PATH": path, "PYTHONPATH": str(checkout)}


@pytest.mark.parametrize(("name", "user"), MATRIX if os.environ.get("LINX_LONG") else USUAL)
def test_it_finishes_a_loop(name, user, scripted):
    # offline.py makes a normal user root of a namespace that has no other user.
    if user == "user" and Path("/proc/self/uid_map").read_text().split()[2] == "1":
        pytest.skip("only root can become another user")
    # pytest's own folders are closed to other users.
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as place,
        Vendors(folder := Path(place)) as vendors,
    ):
        cli, agent = Linx(folder), REAL_AGENTS.get(name)
        cli.env |= vendors.env | {"npm_config_registry": vendors.url}
        write(cli.user_home, {".ssh/id": "a private key"})
        look = "id -u; pwd; cat ~/.ssh/id; env | grep -c sk-planted; touch ~/escaped; exit 0"
        make_repo(cli.cwd, {"README.md": "# Two files\n\nWrite one and two.\n", "look.sh": look})
        model = scripted(*rules(cli.cwd, agent))
        agent.prepare_now(cli, model) if agent else cli.connect(model)
        command, env = [sys.executable, "-m", "linx"], cli.env
        if user == "user":
            command, env = as_nobody(folder, env)
        command += ["loop", agent.backend if agent else name, "README.md"]

        done = subprocess.run(
            [*command, "--sandbox", "--jobs", "2", "-y", "--json"],
            cwd=cli.cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

        assert done.returncode == 0, done.stdout[-3000:] + done.stderr
        events = [json.loads(line) for line in done.stdout.splitlines()]
        attempts = [each["attempt"] for each in events if each["type"] == "attempt.ended"]
        assert [each["fault"] for each in attempts] == [None, None]
        assert events[-1]["result"]["refusals"] == []
        seen = f"{NOBODY if user == 'user' else 1000}\n{cli.cwd}\n0\n"
        assert [(cli.cwd / f"{each}.log").read_text() for each in ("one", "two")] == [seen, seen]
        assert not (cli.user_home / "escaped").exists()
        if name.startswith("codex"):
            assert "35200\\n" in json.dumps(model.requests())
        assert vendors.hosts == []
        assert KEY in json.dumps(model.requests()[-1]["key"])
