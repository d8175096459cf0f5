"""After `kill -9` in a sync every store opens, and no Message is lost or doubled.

LINX_LONG=1 asks for many more kills, and LINX_SEED for other ones.
"""

import os
import random
import signal
import time
from collections import Counter

import pytest

from linx.adapters.sqlite.store import SqliteStore
from linx.domain.thread import Message
from linx.testing.pod import message
from tests.support.cli import Linx
from tests.support.killing import assert_sound
from tests.support.waiting import wait_until

KILLS = 50 if os.environ.get("LINX_LONG") else 5
CONTENT = "http://rdfs.org/sioc/ns#content"


@pytest.mark.timeout(48 * KILLS)
@pytest.mark.real
async def test_sync(solid, tmp_path):
    """One machine sends, another fetches, and each is killed at one of its requests."""
    alice, texts = solid.user(), []
    sender, fetcher = Linx(tmp_path / "sender"), Linx(tmp_path / "fetcher")
    for machine in (sender, fetcher):
        alice.login(machine)
    chance, kills = random.Random(f"sync {os.environ.get('LINX_SEED', '')}"), 0
    while kills < KILLS:
        new = [f"text {len(texts) + number}" for number in range(12)]
        texts += new
        store = SqliteStore(sender.home / "pod.sqlite")
        store.outbox.write_as(alice.web_id, lambda: None)
        await store.put(*(message(t[5:], t, second=int(t[5:]) % 4 * 86400) for t in new))
        await store.close()
        machine = chance.choice([sender, sender, fetcher])
        with machine.start("pod", "sync") as process:
            last = len(solid.gateway.seen) + chance.randint(1, 6 if machine is sender else 25)
            wait_until(
                lambda p=process, n=last: len(solid.gateway.seen) >= n or p.poll() is not None
            )
            time.sleep(chance.random() * 0.05)
            process.kill()
            # One that ended first is not counted, and must have succeeded.
            assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
            kills += process.returncode != 0
        assert_sound(machine.home)

    for machine in (sender, fetcher):
        machine("pod", "sync")
        store = SqliteStore(machine.home / "pod.sqlite")
        assert Counter(each.text for each in await store.list(Message)) == Counter(texts)
        await store.close()
    in_pod = (str(value) for _, name, value in alice.graph(".data/") if str(name) == CONTENT)
    assert Counter(in_pod) == Counter(texts)
