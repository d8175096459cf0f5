"""One turn with a backend, beside a bare asyncio client and acpx on the same fake agent."""

import dataclasses
import os
import shlex
import shutil
from pathlib import Path

from benchmarks.harness import ROOT, Figure, compare, main, measure, peer, sandbox
from tests.support.fake_sessions import configured_agent

CPU_LIMITS = {20: 2.2, 50_000: 1.1}
MEMORY_LIMIT = 80


def run():
    for chunks, limit in CPU_LIMITS.items():
        with sandbox(from_wheel=True) as cli:
            yield from _turn(cli, chunks, limit)


def _turn(cli, chunks, limit):
    agents_cpu = cli.cwd / "cpu"
    agent = configured_agent(cli, fallback=[{"chunks": chunks}, {"cpu": str(agents_cpu)}])

    def client(*argv):
        def job():
            cost = measure(argv, env=cli.env, cwd=cli.cwd)
            # The agent costs the same under each client, and would pull every ratio towards 1.
            return dataclasses.replace(cost, cpu=cost.cpu - float(agents_cpu.read_text()))

        return job

    jobs = [
        client(cli.bin / "python", ROOT / "benchmarks" / "bare_acp.py", *agent.command),
        client(cli.bin / "linx", "--backend", "fake", "--print", "go"),
    ]
    if (acpx := peer("acpx")) and (node := shutil.which("node")):
        cli.env["PATH"] += f"{os.pathsep}{Path(node).parent}"
        jobs.append(client(acpx, "--agent", shlex.join(agent.command), "exec", "go"))
    bare, ours, *peers = compare(*jobs, rounds=15 if chunks < 1000 else 7)

    def ratio(name, cost, limit=None):
        note = f"CPU {cost.cpu * 1000:.0f} ms; bare client {bare.cpu * 1000:.0f} ms"
        return Figure(
            f"{chunks:,}-chunk agent turn: {name}", cost.cpu / bare.cpu, limit=limit, note=note
        )

    yield ratio("linx", ours, limit)
    yield Figure(f"{chunks:,}-chunk agent turn: linx, memory", ours.memory, "MiB", MEMORY_LIMIT)
    for cost in peers:
        yield ratio("acpx", cost)


if __name__ == "__main__":
    main(run)
