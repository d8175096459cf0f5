"""Builds a cluster's worker. Each of its checkouts has a loop of its own, with its own store."""

import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

from linx.adapters.git.work_folders import WorkFolders
from linx.adapters.masked import WatchedStore
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.cluster import WorkerInfo
from linx.domain.delivery.policy import RunOptions
from linx.ports.cluster import WriteWatcher
from linx.ports.pod import LocalStore
from linx.services.cluster.checkout import WorkerServices
from linx.services.cluster.link import ClusterLink
from linx.services.cluster.worker import ClusterWorker
from linx.services.loop.loop import Loop
from linx.wiring.core import CoreWiring
from linx.wiring.loop import LoopWiring
from linx.wiring.sessions import SessionWiring


async def cluster_worker(
    core: CoreWiring,
    sessions: SessionWiring,
    loop: Loop,
    link: ClusterLink,
    *,
    jobs: int,
    sandbox: bool,
    say: Callable[..., None] | None,
) -> ClusterWorker:
    def new_store(watcher: WriteWatcher) -> LocalStore:
        return WatchedStore(SqliteStore(), core.secrets, watcher)

    def new_loop(home: str, **own: Any) -> Loop:
        return LoopWiring(core, sessions, Path(home), **own).loop

    # Any run may bring text from a forge, and only its lead would know.
    await core.forges.keep_tokens_from_agents()
    info = WorkerInfo(
        name=f"{socket.gethostname()}:{os.getpid()}",
        jobs=RunOptions(jobs=jobs).jobs,
        engines=await loop.setup.engines.available(None),
        sandbox=sandbox,
    )
    # Not in the linx home, which the sandbox hides and no agent may change.
    cache = core.homes.user / ".cache" / "linx" / "worker"
    folders = WorkFolders(cache, core.secrets.without_secrets(core.env))
    core.on_close(folders.close)
    return ClusterWorker(
        WorkerServices(
            link=link,
            info=info,
            machine=loop.services,
            new_folder=folders.new,
            new_store=new_store,
            new_loop=new_loop,
            say=say or (lambda key, **facts: None),
            log=core.log,
        )
    )
