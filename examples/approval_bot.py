"""Answer waiting requests from your Pod: approve the commands given, and leave all else to you.

    python approval_bot.py "npm test" "npm run lint"

After `linx login` it sees the requests of every machine that is logged in as you.
"""

import asyncio
import sys

import linx


async def main(commands: list[str]) -> None:
    async with linx.open() as client:
        while True:
            for approval in await client.approvals.pending():
                # The whole command must match: `npm test && rm -rf data` is another one.
                if approval.request.kind == "command" and approval.request.command in commands:
                    decided = await client.approvals.decide(approval.id, True, reason="The bot")
                    print(decided.status, approval.request.command, flush=True)
            await asyncio.sleep(1)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
