"""`linx worker`: take a cluster's jobs until a signal ends that."""

import asyncio
import os
import signal
from argparse import Namespace
from typing import TYPE_CHECKING

from linx._util.tasks import cancel_and_wait
from linx.frontends.cli import output
from linx.frontends.cli.running import on_interrupt
from linx.presentation.wording import Translator, choose_language

if TYPE_CHECKING:
    from linx.app import App


async def worker(app: "App", args: Namespace) -> int:
    translator = Translator(choose_language(args.lang, args.program, os.environ))
    asked_to_end = asyncio.Event()

    def say(key: str, **facts: object) -> None:
        output.notice(translator(key, **facts))

    def drain_first() -> bool:
        is_first = not asked_to_end.is_set()
        asked_to_end.set()
        return is_first

    machine = await app.worker(args.cluster, jobs=args.jobs, sandbox=not args.no_sandbox, say=say)
    with on_interrupt(drain_first), on_interrupt(drain_first, signal.SIGTERM):
        async with machine.serving() as serving:
            either = [asyncio.create_task(each) for each in (serving.wait(), asked_to_end.wait())]
            try:
                done, _ = await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                await cancel_and_wait(either)
            say("serving.draining")
            await serving.drain()
    return 0
