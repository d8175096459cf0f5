"""Real agents on the scripted model work on a real project for three nights, each with new docs."""

import json
import shlex

import attrs
import pytest

from tests.support.loop import analysis, task, verdict
from tests.support.real_agents import REAL_AGENTS, shell
from tests.support.real_checkouts import NpmCheckout, PythonCheckout
from tests.support.repos import git, write

CHECKOUTS = {"python": PythonCheckout, "npm": NpmCheckout}
PAIRS = [(kind, engine) for kind in ("python", "npm") for engine in ("claude", "codex")]


@attrs.frozen
class Night:
    doc: str
    # Each feature that the doc asks for, and the unit that it shows.
    units: dict
    jobs: int = 1
    changes_a_test: bool = False


NIGHTS = (
    Night("docs/sizes.md", {"size": "bytes"}),
    Night("docs/short-sizes.md", {"size": "B"}, changes_a_test=True),
    Night("docs/statistics.md", {"age": "ms", "hits": "hits", "misses": "misses"}, jobs=3),
)


def script(checkout, engine):
    """Return the model's rules. As planners do, it numbers each night's Tasks from t1."""
    rules, plans = [], []
    for night in NIGHTS:
        entries = []
        for number, (name, unit) in enumerate(night.units.items(), 1):
            title, files = f"Show {name} in {unit}.", checkout.feature(name, unit)
            # The second check of the first night can never pass again after the second night.
            checks = [checkout.check(name), f"{checkout.showing(name)} | grep -x '300 {unit}'"]
            terms = {"goal": title, "acceptance": [f"300 is 300 {unit}"], "verify": checks}
            entries.append(entry := task(f"t{number}", title=title, **terms))
            commands = [checkout.install] if name == "age" else []
            commands += [f"printf %s {shlex.quote(text)} > {path}" for path, text in files.items()]
            why = {"justified": True, "reason": "The doc asks for another unit."}
            reasons = [{"path": path, **why} for path in files if night.changes_a_test]
            review = json.dumps(verdict(entry, testChanges=reasons))
            rules += [
                _rule(f"Task t{number}: {title}", _runs(engine, commands), {"text": "Done."}),
                _rule(f"Review of t{number}: {title}", {"text": review}),
            ]
        plans.append({"text": json.dumps(analysis(*entries, gate=[checkout.suite]))})
    closing = {"text": json.dumps(analysis())}
    return [*rules, _rule("Analysis: work out", *plans), _rule("Closing analysis:", closing)]


def _runs(engine, commands):
    """Return the step that runs the commands. Unless told to wait, Codex goes on after 10 s."""
    command = " && ".join(commands)
    if engine != "codex":
        return shell(command)
    asking = {"sandbox_permissions": "require_escalated", "justification": "It installs."}
    return {"tool": "exec_command", "args": {"cmd": command, "yield_time_ms": 30_000, **asking}}


def _rule(match, *steps):
    return {"match": match, "steps": steps}


@pytest.mark.real
@pytest.mark.timeout(900)
@pytest.mark.long
@pytest.mark.parametrize(("kind", "engine"), PAIRS)
def test_three_nights_leave_the_project_working(kind, engine, cli, scripted):
    checkout, repo, built = CHECKOUTS[kind](cli), cli.cwd, {}
    REAL_AGENTS[engine].prepare_now(cli, scripted(*script(checkout, engine)))

    for night in NIGHTS:
        wishes = (f"- Show {name} as `300 {unit}`.\n" for name, unit in night.units.items())
        write(repo, {night.doc: "# Tonight\n\n" + "".join(wishes)})
        git(repo, "add", night.doc)
        git(repo, "commit", "-qm", "Say what is wanted")
        evening, ids = (
            git(repo, "rev-parse", "HEAD"),
            [f"t{n + 1}" for n in range(len(night.units))],
        )
        options = ("--jobs", night.jobs, "--commit", "-y", "--json")

        events = cli.events("loop", engine, night.doc, *options, timeout=600)

        started = [event for event in events if event["type"] == "phase.started"]
        assert sorted(e["taskId"] for e in started if e["phase"] == "task") == ids
        assert sorted(e["taskId"] for e in started if e["phase"] == "review") == ids
        assert int(git(repo, "rev-list", "--count", f"{evening}..HEAD")) == len(ids)
        workers = {event["worker"] for event in events if event["type"] == "task.started"}
        assert len(workers) == night.jobs
        report = json.loads(cli("loop", "report", "--json").stdout)
        assert {each["strength"] for each in report["tasks"]} == {"proven"}
        assert [each["task"]["id"] for each in report["tasks"] if not each["earlier"]] == ids

        # linx installs nothing in the user's folder. It says when a Task has added a dependency.
        told_to_install = "lockfile_changed" in {each["kind"] for each in report["attention"]}
        assert told_to_install is (kind == "npm" and "age" in night.units)
        if told_to_install:
            checkout.run("npm install")
        checkout.run(checkout.suite)
        built |= night.units
        assert {name: checkout.run(checkout.showing(name)) for name in built} == {
            name: f"300 {unit}" for name, unit in built.items()
        }
        assert checkout.imported_from() == str(repo.resolve())
        checkout.assert_dependencies_are_whole()
        assert git(repo, "status", "--porcelain", "--", ":!.helloloop") == ""
