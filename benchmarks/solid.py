"""What a login costs, on a real Solid server. Needs `scripts/install-parts`."""

import asyncio
import statistics
import subprocess
import time

import linx
from benchmarks.harness import Cost, Figure, compare, main, sandbox
from linx.adapters.sqlite.store import SqliteStore
from linx.app import open_app
from linx.testing.pod import message, pending
from tests.support.raw_server import DONE, Answer, chunk, serving
from tests.support.sdk import app_of
from tests.support.solid import server
from tests.support.waiting import wait_until


def run():
    solid = server()
    yield _first_token(solid)
    solid.gateway.reset()
    with sandbox() as cli:
        alice = solid.user()
        alice.login(cli)
        yield from asyncio.run(_sync(solid, cli))
        yield asyncio.run(_approval(alice, cli))


def _first_token(solid):
    with sandbox() as logged_out, sandbox() as logged_in, serving() as model:
        solid.gateway.runtime = model.url
        model.answer(Answer((b'{"data": []}',), headers={"Content-Type": "application/json"}))
        solid.user().login(logged_in)
        model.answer(Answer((chunk(content="word"), chunk("stop"), DONE)))
        # Both reach the model through the same gateway.
        logged_out("ai", "connect", "gw", "--base-url", f"{solid.url}v1", "--model", "m")
        out, with_login = compare(
            lambda: _until_first_token(logged_out), lambda: _until_first_token(logged_in), rounds=15
        )
    note = f"{with_login.wall * 1000:.0f} ms; logged out {out.wall * 1000:.0f} ms"
    return Figure("first token, logged in", with_login.wall / out.wall, limit=1.2, note=note)


def _until_first_token(cli):
    started = time.perf_counter()
    with cli.start("chat", "Hi", stdin=subprocess.DEVNULL) as process:
        first = process.stdout.read(1)
        seconds = time.perf_counter() - started
        if first != "w" or process.wait():
            raise RuntimeError(process.stderr.read())
    return Cost(cpu=0, wall=seconds, memory=0)


async def _sync(solid, cli):
    store, costs = SqliteStore(), []
    async with linx.open(env=cli.env, store=store) as client:
        for numbers in (range(1), range(1, 1001), range(1001, 1002)):
            solid.gateway.seen.clear()
            started = time.perf_counter()
            await store.put(*(message(f"m{n}", "word " * 80) for n in numbers))
            while (await client.account.status()).waiting:
                await asyncio.sleep(0.05)
            costs.append((len(solid.gateway.seen), time.perf_counter() - started))
    (first, _), (thousand, seconds), (last, _) = costs
    note = f"{last} with 1,001 in the Pod; {first} with none"
    return [
        Figure("requests for 1,000 waiting messages", thousand, "", 10, note=f"{seconds:.1f} s"),
        Figure("requests for one more message", last / first, limit=1, note=note),
    ]


async def _approval(alice, cli):
    store, delays = SqliteStore(), []
    async with open_app(env=cli.env, store=store) as client:
        for number in range(10):
            await store.put(request := pending(f"a{number}"))
            watching = asyncio.ensure_future(app_of(client).approvals.arbiter.watch(request))
            [address] = await asyncio.to_thread(wait_until, alice.pending)
            await asyncio.sleep(0.5)
            started = time.perf_counter()
            await asyncio.gather(asyncio.to_thread(alice.decide, address, "approved"), watching)
            delays.append(time.perf_counter() - started)
    note = f"slowest of 10; median {statistics.median(delays):.2f} s"
    return Figure("from the App's approval to the agent going on", max(delays), "s", 1, note=note)


if __name__ == "__main__":
    main(run)
