"""A CI job: have an agent fix a failing test, within rules, and believe only the test.

    python fix_in_ci.py codex shop "python3 -m unittest tests.test_cart"

The arguments are a backend (`linx` is the built-in agent), the folder that it may edit, and the
test command. The exit code is the test's.
"""

import asyncio
import subprocess
import sys

import linx

ATTEMPTS = 3


def run(test: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        test, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


async def main(backend: str, source: str, test: str) -> int:
    # Nobody is there to ask, so whatever these rules do not cover is refused.
    rules = [f"edit:{source}/**", f"command:{test}"]
    async with linx.open() as client, client.session(backend, allow=rules) as session:
        for _ in range(ATTEMPTS):
            if (result := run(test)).returncode == 0:
                return 0
            turn = await session.prompt(f"`{test}` fails. Fix it in {source}/.\n\n{result.stdout}")
            print(turn.text)
            for refusal in turn.refusals:
                print("Refused:", refusal.message)
    return run(test).returncode


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
