import asyncio
import os
import socket
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from linx.adapters.detached.sockets import SocketRunServer
from linx.adapters.helloloop.repo_files import HelloLoopFolders
from linx.adapters.system.clock import SystemClock
from linx.adapters.system.files import key_of
from linx.domain.approval import Verdict
from linx.domain.delivery.result import Holder, NoRun
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from linx.services.delivery.run import Runs
from linx.services.loop.detached import Detached


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "hangs up"])
async def test_a_run_that_ends_as_a_watcher_arrives_is_no_run(tmp_path, monkeypatch, listens):
    holders = iter([Holder(pid=1, since=datetime.now(UTC)), None])
    store = SimpleNamespace(holder=lambda _: next(holders))
    runs = Runs(store, SocketRunServer(tmp_path, Secrets()), SystemClock())
    no_cluster = SimpleNamespace(refresh_cluster_runs=lambda _: asyncio.sleep(0, result=[]))
    detached = Detached(
        runs, no_cluster, HelloLoopFolders(tmp_path, Secrets()), None, SystemClock()
    )
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as left:
        left.bind(f"1-{key_of('/repo')}.sock")
        if listens:
            await asyncio.start_unix_server(lambda _, writer: writer.close(), sock=left)
        with pytest.raises(NoRun):
            async with detached.watch("/repo") as run:
                await run.result()


async def test_each_side_of_the_socket_masks_the_secrets_that_only_it_knows(tmp_path):
    class Refusing:
        def subscribe(self, callback):
            return lambda: None

        async def decide(self, approval_id, verdict, *, reason=""):
            reasons.append(reason)
            raise BadInput("Not with key-of-the-run-1.")

        async def instruct(self, instruction):
            raise NotImplementedError

    def server(secret):
        (secrets := Secrets()).add(secret)
        return SocketRunServer(tmp_path, secrets)

    reasons = []
    async with (
        server("key-of-the-run-1").serve("/repo", Refusing()),
        server("key-of-the-watcher-2").connect("/repo", os.getpid()) as watched,
    ):
        with pytest.raises(BadInput, match=r"Not with \[secret\]"):
            await watched.decide("a1", Verdict.DECLINE, reason="use key-of-the-watcher-2")

    assert reasons == ["use [secret]"]
