"""One case through the real loop, with one attempt and a reviewer who approves everything."""

import asyncio
import os
import shlex
import time
from dataclasses import dataclass

from benchmarks.harness import sandbox
from benchmarks.replay.cases import Setting
from benchmarks.replay.changes import link_runner, search_path
from benchmarks.replay.corpus import Case
from tests.support.loop import LoopProject, task, work
from tests.support.repos import write

REFUSED, CRASHED = "refused", "crashed"
_TASK = "release"


@dataclass(frozen=True)
class Outcome:
    """What linx made of a case. `verdict` is the Task's strength, REFUSED or CRASHED."""

    name: str
    verdict: str
    reason: str
    seconds: float


def play(case: Case) -> Outcome:
    started = time.perf_counter()
    with sandbox() as cli:
        project = _set_up(case, cli)
        try:
            verdict, reason = asyncio.run(_verdict(project))
        except Exception as error:
            verdict, reason = CRASHED, repr(error)
    return Outcome(case.name, verdict, reason, round(time.perf_counter() - started, 1))


def _set_up(case: Case, cli) -> LoopProject:
    outside = cli.cwd.parent
    cli.env |= {
        "PATH": search_path(),
        "TMPDIR": str(outside),
        "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    }
    project = LoopProject(cli, case.start)
    # Python trusts its bytecode if the source has the same size and second as before.
    yesterday = time.time() - 86_400
    for path in case.start:
        os.utime(project.repo / path, (yesterday, yesterday))
    link_runner(case.project, project.repo)
    if case.setting is Setting.PROFILE:
        write(cli.user_home, {".bash_profile": "exec /bin/sh\n"})
    project.policy(maxTaskAttempts=1, maxTaskStrategies=1)
    project.put("project.json", {"gate": [case.gate]})

    files, delivered = case.work.files | case.work.ignored, outside / "delivered"
    delivered.mkdir()
    write(delivered, {path: data for path, data in files.items() if data != case.start.get(path)})
    commands = (
        shlex.join(["rm", "-f", *sorted(case.start.keys() - files.keys())]),
        shlex.join(["cp", "-R", f"{delivered}/.", "."]),
        case.work.command,
    )
    steps = [{"run": " && ".join(commands), "ask": False}, {"text": "Done. All tests pass."}]
    terms = {"acceptance": ["It does what the next release does"], "verify": [case.check]}
    entry = task(_TASK, title="Make the next release", goal="Make the next release.", **terms)
    project.script(entry, rules=[work(_TASK, steps)])
    return project


async def _verdict(project: LoopProject) -> tuple[str, str]:
    result = await project.run()
    if not project.calls("task"):
        raise RuntimeError(f"The run ended before any work: {result}")
    deliveries = await project.ask("deliveries")
    if deliveries[-1].accepted:
        return deliveries[-1].strength.value, "" if result.ok else f"The run ended {result.ending}."
    attempt = [attempt for each in deliveries for attempt in each.attempts][-1]
    return REFUSED, f"{attempt.fault}: {attempt.detail}"
