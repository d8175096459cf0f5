"""Three confined workers on a real project with its dependencies, and no settings."""

import hashlib
import json
import os
import shlex
import socket

import pytest

from tests.support.loop import analysis, task, verdict
from tests.support.real_agents import REAL_AGENTS
from tests.support.real_checkouts import NpmCheckout, PythonCheckout
from tests.support.registry import local_registry
from tests.support.repos import git, write

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

LONG = os.environ.get("LINX_LONG")
USUAL, OTHERS = [("python", "linx")], [("npm", "linx"), ("npm", "claude")]
TAPE = "node_modules/.bin/tape"
FIRST, SECOND = {"age": "ms", "hits": "hits", "misses": "misses"}, {"size": "bytes"}
# The Task `age` adds a dependency, and its check needs that.
ADD_WHEEL = """sed -i 's/^\\[options\\]$/&\\ninstall_requires = wheel/' setup.cfg"""
PROJECTS = {
    "python": (PythonCheckout, ".venv", f"{ADD_WHEEL} && pip install -q wheel"),
    "npm": (NpmCheckout, "node_modules", NpmCheckout.install),
}
# The gate runs many times, so it is a small part of each suite.
PYTHON_GATE = "pytest -q tests/test_keys.py" if LONG else "python -m unittest tests.test_keys"
GATES = {"python": PYTHON_GATE, "npm": f"{TAPE} 'test/*.js'" if LONG else f"{TAPE} test/bool.js"}
USES_DEPENDENCY = {"python": "python -c 'import wheel'", "npm": "node -e 'require(\"ms\")'"}


def contents(folder):
    """Return each path's bytes or link, and the time of its last change of any kind."""

    def facts(path):
        data = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return hashlib.sha256(repr(data).encode()).hexdigest(), path.lstat().st_ctime_ns

    return {str(path): facts(path) for path in (folder, *folder.rglob("*"))}


def rules(kind, checkout, port):
    listen = f"python3 -c 'import socket; socket.create_server((\"127.0.0.1\", {port}))'"
    found, plans = [], []
    for night in (FIRST, SECOND):
        entries = []
        for name, unit in night.items():
            uses = [USES_DEPENDENCY[kind]] if name in ("age", "size") else []
            # One check shows that the project's test runner works. It is slow to start.
            own = checkout.check(name) if LONG or uses else checkout.showing(name)
            check = " && ".join([listen, *uses, own.replace("npx tape", TAPE)])
            entries.append(entry := task(name, verify=[check]))
            commands = [PROJECTS[kind][2]] if name == "age" else []
            for path, text in checkout.feature(name, unit).items():
                # As agents do, it names the project by its full path.
                full = shlex.quote(str(checkout.folder / path))
                commands.append(f"printf %s {shlex.quote(text)} > {full}")
            work = [{"shell": " && ".join(commands)}, {"text": "Done."}]
            found.append({"match": f"Task {name}: ", "steps": work})
            review = {"text": json.dumps(verdict(entry))}
            found.append({"match": f"Review of {name}: ", "steps": [review]})
        plans.append({"text": json.dumps(analysis(*entries, gate=[GATES[kind]]))})
    found.append({"match": "Analysis: work out", "steps": plans})
    return [*found, {"match": "Closing analysis:", "steps": [{"text": json.dumps(analysis())}]}]


@pytest.mark.parametrize(("kind", "engine"), USUAL + (OTHERS if LONG else []))
def test_three_workers_need_no_settings_and_change_no_dependency(kind, engine, cli, scripted):
    make, folder, _ = PROJECTS[kind]
    # The test holds the checks' port, so only a check with ports of its own can have it.
    with local_registry() as registry, socket.create_server(("127.0.0.1", 0)) as taken:
        checkout, repo = make(cli, registry), cli.cwd
        model = scripted(*rules(kind, checkout, taken.getsockname()[1]))
        cli.connect(model) if engine == "linx" else REAL_AGENTS[engine].prepare_now(cli, model)
        before = contents(repo / folder)

        def night(doc, units):
            write(repo, {doc: f"# Tonight\n\nShow {', '.join(units)}.\n"})
            git(repo, "add", doc)
            git(repo, "commit", "-qm", "Say what is wanted")
            options = ("--sandbox", "--jobs", 3, "--commit", "-y", "--json")
            events = cli.events("loop", engine, doc, *options, timeout=600)
            report = json.loads(cli("loop", "report", "--json").stdout)

            attempts = [each["attempt"] for each in events if each["type"] == "attempt.ended"]
            assert [each["detail"] for each in attempts] == [""] * len(units)
            assert {each["strength"] for each in report["tasks"]} == {"proven"}
            assert len({e["worker"] for e in events if e["type"] == "task.started"}) == len(units)
            assert contents(repo / folder) == before
            assert git(repo, "status", "--porcelain", "--", ":!.helloloop") == ""
            return {each["kind"] for each in report["attention"]}

        assert night("docs/statistics.md", FIRST) == {"lockfile_changed"}
        assert checkout.run(checkout.showing("hits")) == "300 hits"
        if LONG:
            # The user has not installed what the first night added, and the second needs it.
            assert night("docs/sizes.md", SECOND) == set()
