"""The time that checkpoints add to a turn among 50,000 files, against a `git status` there.

Both are wall time. The turn's command changes a file and adds one, so it takes both checkpoints.
"""

import asyncio
import statistics
import time

import linx
from benchmarks.harness import Figure, main, measure, sandbox
from benchmarks.large_repo import fill
from tests.support.fake_sessions import configured_agent
from tests.support.repos import ENV, make_repo, write

ROUNDS = 11


async def seconds(session):
    began = time.perf_counter()
    await session.prompt("go")
    return time.perf_counter() - began


async def rounds(cli):
    """For each round, the seconds that checkpoints added and those of a `git status`."""
    # The same turn outside git, which takes no checkpoint.
    write(plain := cli.cwd.parent / "plain", {"p0/m0/f0.py": "", "p1/m50/f0.py": ""})
    async with (
        linx.open(env=cli.env) as client,
        client.session("fake", cwd=cli.cwd, allow="*") as large,
        client.session("fake", cwd=plain, allow="*") as small,
    ):
        await large.start()
        await small.start()
        return [
            (
                await seconds(large) - await seconds(small),
                measure(["git", "status"], env=ENV, cwd=cli.cwd).wall,
            )
            for _ in range(ROUNDS)
        ]


def run():
    with sandbox() as cli:
        make_repo(cli.cwd)
        fill(cli.cwd)
        configured_agent(
            cli, fallback=[{"run": "echo more | tee -a p0/m0/f0.py > p1/m50/new$$.py"}]
        )
        (first, _), *later = asyncio.run(rounds(cli))
        added, status = map(statistics.median, zip(*later, strict=True))
        yield Figure(
            "a turn's checkpoints among 50,000 files",
            added / status,
            limit=2,
            note=f"git status {status:.3f} s; added {added:.3f} s; a folder's first {first:.2f} s",
        )


if __name__ == "__main__":
    main(run)
