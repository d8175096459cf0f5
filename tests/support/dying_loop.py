"""A loop that gives itself SIGKILL: `python -m tests.support.dying_loop OPTIONS_JSON MOMENT`.

It plans and runs the repo in its working folder, and prints each moment as a JSON list. A moment
is an event, or the instant before or after a Delivery is stored. MOMENT is the words that the
fatal one starts with.
"""

import asyncio
import json
import os
import signal
import sys

import linx
from linx.adapters.sqlite.store import SqliteStore
from linx.adapters.system.config import find_homes
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.policy import RunOptions


def moment(*words):
    print(json.dumps(words), flush=True)
    if " ".join(words).startswith(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)


class WatchedStore(SqliteStore):
    async def put(self, *records):
        deliveries = [record for record in records if isinstance(record, Delivery)]
        for delivery in deliveries:
            moment("storing", delivery.state, delivery.task_id)
        await super().put(*records)
        for delivery in deliveries:
            moment("stored", delivery.state, delivery.task_id)


def hear(event):
    if event.type == "worker.event" and event.event.type in ("tool.update", "assistant.delta"):
        moment("in", event.phase, event.task_id or "")
    elif event.type in ("phase.started", "check.ended"):
        moment(event.type, event.phase, event.task_id or "")
    elif event.type in ("task.started", "task.ended"):
        moment(event.type, event.task_id)


async def main():
    options = RunOptions(**json.loads(sys.argv[1]))
    store = WatchedStore(find_homes(os.environ, None).linx / "pod.sqlite")
    async with linx.open(store=store) as client:
        planning = client.loop.plan(".", "docs", engine="fake", options=options)
        planning.subscribe(hear)
        run = client.loop.run(await planning)
        run.subscribe(hear)
        print(json.dumps(["ended", (await run).ending]))
    await store.close()


if __name__ == "__main__":
    asyncio.run(main())
