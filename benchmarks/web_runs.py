"""The pages of runs: opening a long run, how soon a worker's text shows, and what idle pages cost.

Times are wall time, up to the page's arrival at its client. The server keeps nothing of a run that
has ended, so each opening is a first one. The long run is made up, and the live one is real.
"""

import contextlib
import os
import random
import re
import signal
import statistics
import time

import psutil

from benchmarks.harness import Figure, main, sandbox
from tests.support.long_runs import write_run
from tests.support.loop import LoopProject, task, work
from tests.support.web import WebServer, following, page_with

ROUNDS, PAGES, IDLE_SECONDS = 15, 20, 20


def milliseconds(client, run_id):
    began = time.perf_counter()
    assert "Write part t1" in client.get(f"/runs/{run_id}").text
    return (time.perf_counter() - began) * 1000


def opening(cli, client):
    write_run(cli, "warm-up", 2, 10)
    write_run(cli, "small", 5, 50)
    log = write_run(cli, "large", 500, 100_000)
    milliseconds(client, "warm-up")
    rounds = [(milliseconds(client, "small"), milliseconds(client, "large")) for _ in range(ROUNDS)]
    small, large = map(statistics.median, zip(*rounds, strict=True))
    note = f"{large:.1f} ms, at first {rounds[0][1]:.1f}; 5 Tasks {small:.1f} ms"
    yield Figure(
        "Web page: a run of 500 Tasks and 100,000 events", large / small, limit=3, note=note
    )
    log.with_suffix(".index").unlink()
    seconds = milliseconds(client, "large") / 1000
    yield Figure("Web page: that run with its index lost", seconds, "s", note="only once")


def watching(cli, server, client):
    marks, go = [cli.cwd.parent / f"says-{n}" for n in range(ROUNDS)], cli.cwd.parent / "go"
    # Uneven pauses, or the rounds would fall into step with the polling.
    pause, steps = random.Random(0).uniform, [{"text": "Ready."}, {"wait_for": str(go)}]
    for number, mark in enumerate(marks):
        steps += [{"sleep": pause(0.3, 0.5)}, {"touch": str(mark)}, {"text": f" Round {number}."}]
    LoopProject(cli).script(task("a"), rules=[work("a", [*steps, {"hang": True}])])
    pid = cli.events("loop", "fake", "-y", "--detach", "--json")[-1]["pid"]
    with contextlib.ExitStack() as stack:
        stack.callback(os.kill, pid, signal.SIGTERM)
        address = re.search(r'href="(/runs/\d[^"]+)"', client.get("/runs").text)[1]
        events, delays = stack.enter_context(following(client, address)), []
        page_with(events, "Ready.")
        go.touch()
        for number, mark in enumerate(marks):
            page_with(events, f"Round {number}.")
            delays.append((time.time() - mark.stat().st_mtime) * 1000)
        note = f"the slowest of {ROUNDS}; the median is {statistics.median(delays):.0f} ms"
        yield Figure("Web page: a worker's text shows", max(delays), "ms", 300, note=note)

        streams = [stack.enter_context(following(client, address)) for _ in range(PAGES - 1)]
        for each in streams:
            next(each)
        process = psutil.Process(server.process.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        share = (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS * 100
        yield Figure(
            f"Web page: {PAGES} idle pages of a live run", share, "%", 1, note="of one core"
        )


def run():
    with sandbox() as cli:
        server = WebServer(cli)
        try:
            client = server.client()
            yield from opening(cli, client)
            yield from watching(cli, server, client)
        finally:
            server.stop()


if __name__ == "__main__":
    main(run)
