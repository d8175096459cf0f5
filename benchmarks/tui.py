"""The full screen: its first frame, its keys under a flood of text, and its rest."""

import asyncio
import contextlib
import gc
import statistics
import time
from datetime import timedelta

import attrs
import psutil

import linx
from benchmarks.harness import ROOT, Cost, Figure, compare, main, sandbox
from linx.adapters.sqlite.store import SqliteStore
from tests.support.fake_agent import FakeAgent
from tests.support.mcp_server import AwkwardServer
from tests.support.raw_server import serving
from tests.support.screens import IDLE
from tests.support.terminal import Window, ctrl

MESSAGES, KEYS, IDLE_SECONDS = 10_000, 200, 5
REPLY = (
    "## Finding\n\nIt rounds **each line** before tax, so `total()` drifts. 购物车有误差。\n\n"
    "| case | got |\n|---|--:|\n| one | 10.99 |\n| three | 32.98 |\n\n"
    "```python\ndef total(lines):\n    return round(sum(line.price for line in lines), 2)\n```\n\n"
)
# Four characters a chunk, and a little over 1,000 chunks a second once the pauses have run over.
CHUNKS = [{"text": REPLY[start : start + 4]} for start in range(0, len(REPLY), 4)]
FLOOD = [
    step
    for start in range(0, len(CHUNKS), 15)
    for step in (*CHUNKS[start : start + 15], {"sleep": 0.01})
]
REPEATS = 400


def run():
    with sandbox(from_wheel=True) as cli:
        agent = FakeAgent(cli.cwd.parent / "agent", load=True)
        cli.configure(agent.toml())
        yield first_frame(cli, "screen: the first frame", "--backend", "fake")
        asyncio.run(fill(cli))
        agent.script({"match": "flood", "steps": [*FLOOD * REPEATS, {"text": "Over."}]}, load=True)
        with contextlib.closing(Window.of(cli, "--continue", size=(120, 40))) as window:
            window.see("Credential:")
            yield from under_a_flood(window)
            yield at_rest(window)
    yield from with_mcp_servers()


def with_mcp_servers():
    """Measure the built-in agent, which runs the servers itself. One of them never answers."""
    with sandbox(from_wheel=True) as cli, serving() as model:
        faults = {"one": (), "two": (), "stuck": ("hang",)}
        servers = [AwkwardServer(cli.cwd.parent, name, *fault) for name, fault in faults.items()]
        cli.connect(model)
        cli.configure("".join(server.toml() for server in servers))
        yield first_frame(cli, "screen: the first frame, with three MCP servers")
        for server in servers:
            server.log.unlink(missing_ok=True)
        with contextlib.closing(Window.of(cli, size=(120, 40))) as window:
            window.until(lambda: IDLE in window.raw)
            delays = key_delays(window)
        assert all(server.received("initialize") for server in servers), "a server did not start"
    yield slowest_key("screen: the slowest key, with three MCP servers", delays, "as they start")


def slowest_key(title, delays, load):
    note = f"of {KEYS}; the median is {statistics.median(delays):.0f} ms; {load}"
    return Figure(title, max(delays), "ms", 50, note=note)


def first_frame(cli, title, *arguments):
    def until_drawn(*argv):
        started = time.perf_counter()
        with contextlib.closing(Window(argv, env=cli.env, cwd=cli.cwd)) as window:
            window.until(lambda: IDLE in window.raw)
            return Cost(0, time.perf_counter() - started, 0)

    bare, ours = compare(
        lambda: until_drawn(cli.bin / "python", ROOT / "benchmarks" / "bare_urwid.py"),
        lambda: until_drawn(cli.bin / "linx", *arguments),
        rounds=15,
    )
    note = f"a bare urwid program: {ours.wall * 1e3:.0f} ms to {bare.wall * 1e3:.0f} ms"
    return Figure(title, ours.wall / bare.wall, limit=1.3, note=note)


async def fill(cli):
    async with linx.open(env=cli.env) as client, client.session("fake", cwd=cli.cwd) as session:
        await session.prompt("Why is the total wrong?")
    pair = session.messages[0], attrs.evolve(session.messages[1], text=REPLY * 3)
    later = (
        attrs.evolve(pair[n % 2], id=f"m{n}", created=pair[1].created + timedelta(milliseconds=n))
        for n in range(2, MESSAGES)
    )
    store = SqliteStore(cli.home / "pod.sqlite")
    await store.put(*later)
    await store.close()


def key_delays(window):
    """Times are from the key's write until its echo is read, with the emulator's work included."""
    # A search for garbage in this process would pass for a slow key.
    gc.freeze()
    delays = []
    for number in range(KEYS):
        key, window.raw = chr(0x3041 + number % 80), ""
        pressed = time.perf_counter()
        window.send(ctrl("u"), key)
        window.until(lambda: key in window.raw)  # noqa: B023
        delays.append((time.perf_counter() - pressed) * 1e3)
        while time.perf_counter() < pressed + 0.05:
            window.read(0.005)
    return delays


def under_a_flood(window):
    process, memory = psutil.Process(window.child.pid), 0
    window.say("flood")
    window.see("Writing")
    started = time.perf_counter()
    delays = key_delays(window)
    assert "Over." not in window.text, "the flood ended before the keys did"
    while "Over." not in window.text:
        window.read()
        memory = max(memory, process.memory_info().rss / 2**20)
    rate = len(CHUNKS) * REPEATS / (time.perf_counter() - started)
    load = f"{MESSAGES:,} messages, {rate:,.0f} chunks a second"
    yield slowest_key("screen: the slowest key", delays, load)
    yield Figure("screen: memory", memory, "MiB", 150, note=load)


def at_rest(window):
    process = psutil.Process(window.child.pid)
    window.send(ctrl("u"))
    window.see(IDLE)
    time.sleep(1)
    before = sum(process.cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    used = (sum(process.cpu_times()[:2]) - before) * 1e3
    return Figure(f"screen: CPU in {IDLE_SECONDS} idle seconds", used, "ms", 0)


if __name__ == "__main__":
    main(run)
