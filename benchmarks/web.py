"""The web page on loopback: how soon news shows and a tap arrives, a long run, and idle pages.

The agent is a real process that stamps a file just before it asks or speaks, and another once it
is allowed. Times are wall time, up to the page's arrival at its client: a browser's drawing is not
in them. The long run is made up. The server keeps nothing of a run that has ended, so each opening
of it is a first one.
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
from tests.support.fake_sessions import configured_agent
from tests.support.long_runs import write_run
from tests.support.loop import LoopProject, task, work
from tests.support.processes import alive
from tests.support.waiting import wait_until
from tests.support.web import WebServer, following, page_with, put, request_ids, waiting_request

ROUNDS, PAGES, IDLE_SECONDS = 15, 20, 20
# Uneven pauses, or the rounds would fall into step with the polling.
pause = random.Random(0).uniform


def slowest(what, times):
    note = f"the slowest of {ROUNDS}; the median is {statistics.median(times):.0f} ms"
    return Figure(f"Web page: {what}", max(times), "ms", 300, note=note)


def idle(cli, server, client, address, name):
    """The share of a core that the server uses while many pages of one address are open."""
    process = psutil.Process(server.process.pid)
    with contextlib.ExitStack() as stack:
        # Held in a list, as a stream that nobody refers to is closed.
        streams = [stack.enter_context(following(client, address)) for _ in range(PAGES)]
        for events in streams:
            next(events)
        before = sum(process.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        share = (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS * 100
        # They were all live: each counts one more request in its title.
        waiting = len(request_ids(client.get("/").text))
        put(cli, waiting_request(f"after-{waiting}"))
        assert all(page_with(events, f"<title>({waiting + 1})") for events in streams)
    return Figure(f"Web page: {PAGES} idle pages {name}", share, "%", 1, note="of one core")


def request_delays(cli, client):
    """For each round, the milliseconds until the request showed, and until the tap arrived."""
    marks = [(cli.cwd / f"asks-{n}", cli.cwd / f"allowed-{n}") for n in range(ROUNDS)]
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


def inbox(cli, server, client):
    shown, arrived = zip(*request_delays(cli, client), strict=True)
    yield slowest("a request shows", shown)
    yield slowest("a tap reaches the agent", arrived)
    put(cli, waiting_request("idle"))
    yield idle(cli, server, client, "/", "of the inbox")


def live_run(cli, server, client):
    marks, go = [cli.cwd.parent / f"says-{n}" for n in range(ROUNDS)], cli.cwd.parent / "go"
    steps = [{"text": "Ready."}, {"wait_for": str(go)}]
    for number, mark in enumerate(marks):
        steps += [{"sleep": pause(0.3, 0.5)}, {"touch": str(mark)}, {"text": f" Round {number}."}]
    LoopProject(cli).script(task("a"), rules=[work("a", [*steps, {"hang": True}])])
    pid = cli.events("loop", "fake", "-y", "--detach", "--json")[-1]["pid"]
    try:
        address, delays = re.search(r'href="(/runs/[^"]+)"', client.get("/runs").text)[1], []
        with following(client, address) as events:
            page_with(events, "Ready.")
            go.touch()
            for number, mark in enumerate(marks):
                page_with(events, f"Round {number}.")
                delays.append((time.time() - mark.stat().st_mtime) * 1000)
        yield slowest("a worker's text shows", delays)
        yield idle(cli, server, client, address, "of a live run")
    finally:
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not alive(pid))


def milliseconds(client, run_id):
    began = time.perf_counter()
    assert "Write part t1" in client.get(f"/runs/{run_id}").text
    return (time.perf_counter() - began) * 1000


def long_run(cli, server, client):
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


def run():
    for measure in (inbox, live_run, long_run):
        with sandbox() as cli:
            server = WebServer(cli)
            try:
                yield from measure(cli, server, server.client())
            finally:
                server.stop()


if __name__ == "__main__":
    main(run)
