"""The checks that `linx doctor` makes of a cluster: its server, its workers and its git remote."""

import asyncio
from collections.abc import Callable
from functools import partial

from linx._util.ids import short_id
from linx._util.text import count
from linx.domain.cluster import RUN_REFS, WorkerInfo
from linx.domain.diagnosis import Diagnosis, diagnose
from linx.domain.errors import LinxError
from linx.services.cluster.link import ClusterLink

_REMOTE_SECONDS = 60


async def examine_cluster(name: str, open_link: Callable[[str], ClusterLink]) -> list[Diagnosis]:
    """Return a finding for each part of a cluster. Workers are known only if the server answers."""
    label = f"cluster {name}"
    try:
        link = open_link(name)
    except LinxError as error:
        return [Diagnosis(name=label, ok=False, detail=str(error))]
    server, remote = await asyncio.gather(
        diagnose(f"{label} server", partial(_server, link)),
        diagnose(f"{label} remote", partial(_remote, link)),
    )
    if not server.ok:
        return [server, remote]
    return [server, remote, await diagnose(f"{label} workers", partial(_workers, link))]


async def _server(link: ClusterLink) -> str:
    await link.jobs.workers()
    config = link.config
    facts = [f"{config.temporal} answers {'over' if config.uses_tls else 'without'} TLS"]
    facts += ["with a client certificate"] if config.tls_cert else []
    facts += [f"with the key in {config.api_key_env}"] if config.api_key_env else []
    return f"{', '.join(facts)}; namespace {config.namespace}, task queue {config.task_queue}"


async def _remote(link: ClusterLink) -> str:
    """Push a ref, fetch it and delete it, as a run does. Some hosts allow only some of that."""
    remote, ref = link.remote(), f"{RUN_REFS}/doctor-{short_id()}/probe"
    try:
        async with asyncio.timeout(_REMOTE_SECONDS):
            runs = await link.run_ids()
            commit = await remote.write({"probe": ref}, ())
            await remote.push(ref, commit)
            try:
                fetched = await remote.fetch(ref)
            finally:
                await remote.delete([ref])
    except TimeoutError:
        raise LinxError(
            f"The git remote gave no answer in {_REMOTE_SECONDS} s. Try it with `git ls-remote`."
        ) from None
    if fetched != commit:
        raise LinxError(f"The git remote hides refs under {RUN_REFS}/. Use a plain bare repo.")
    return f"push, fetch and delete work; it holds {count(len(runs), 'run')}"


async def _workers(link: ClusterLink) -> str:
    if not (workers := await link.jobs.workers()):
        raise LinxError(f"No worker is up. Start `linx worker {link.name}` on another machine.")
    return "; ".join(map(describe_worker, workers))


def describe_worker(worker: WorkerInfo) -> str:
    engines = ", ".join(worker.engines) or "no engine"
    confined = "in the sandbox" if worker.sandbox else "with no sandbox"
    return f"{worker.name} ({engines}), {count(worker.jobs, 'job')} {confined}"
