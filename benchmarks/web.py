"""The web page on loopback: how soon a request shows and a tap arrives, and what idle pages cost.

The agent is a real process that stamps a file just before it asks, and another once it is allowed.
Times are wall time, up to the page's arrival at its client: a browser's drawing is not in them.
"""

import contextlib
import random
import statistics
import time

import psutil

from benchmarks.harness import Figure, main, sandbox
from tests.support.fake_sessions import configured_agent
from tests.support.waiting import wait_until
from tests.support.web import WebServer, following, page_with, put, request_ids, waiting_request

ROUNDS, PAGES, IDLE_SECONDS = 15, 20, 20


def delays(cli, server):
    """For each round, the milliseconds until the request showed, and until the tap arrived."""
    marks = [(cli.cwd / f"asks-{n}", cli.cwd / f"allowed-{n}") for n in range(ROUNDS)]
    # Uneven pauses, or the rounds would fall into step with the polling.
    pause = random.Random(0).uniform
    steps = [
        step
        for number, (asks, allowed) in enumerate(marks)
        for step in (
            {"sleep": pause(0.1, 0.3)},
            {"touch": str(asks)},
            {"run": f"touch round-{number}."},
            {"touch": str(allowed)},
        )
    ]
    configured_agent(cli, {"match": "go", "steps": steps})
    client = server.client()
    with following(client) as events:
        session = cli.start("--backend", "fake", "--plain", "--approval-timeout", 60, "go")
        for number, (asks, allowed) in enumerate(marks):
            (id,) = request_ids(page_with(events, f"round-{number}."))
            shown = time.time() - asks.stat().st_mtime
            time.sleep(pause(0.1, 0.3))
            tapped = time.time()
            client.post(f"/requests/{id}", data={"verdict": "accept"})
            wait_until(allowed.exists)
            yield shown * 1000, (allowed.stat().st_mtime - tapped) * 1000
    session.communicate()


def idle_share(cli, server):
    """The percentage of a core that the server uses, with one request waiting on every page."""
    put(cli, waiting_request("idle"))
    process, client = psutil.Process(server.process.pid), server.client()
    with contextlib.ExitStack() as stack:
        # Held in a list, as a stream that nobody refers to is closed.
        streams = [stack.enter_context(following(client)) for _ in range(PAGES)]
        for events in streams:
            next(events)
        before = sum(process.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        share = (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS * 100
        put(cli, waiting_request("last", "make last"))
        assert all(page_with(events, "make last") for events in streams)
        return share


def run():
    with sandbox() as cli:
        server = WebServer(cli)
        try:
            shown, arrived = zip(*delays(cli, server), strict=True)
            idle = idle_share(cli, server)
        finally:
            server.stop()
    for work, times in (("a request shows", shown), ("a tap reaches the agent", arrived)):
        note = f"the slowest of {ROUNDS}; the median is {statistics.median(times):.0f} ms"
        yield Figure(f"Web page: {work}", max(times), "ms", 300, note=note)
    yield Figure(f"Web page: {PAGES} idle pages", idle, "%", 1, note="of one core")


if __name__ == "__main__":
    main(run)
