"""A workspace's files, a run's results, and runs in other processes."""

from typing import TYPE_CHECKING

from linx.adapters.git.trees import LocalTrees
from linx.ports.tree import Trees

if TYPE_CHECKING:
    from linx.services.delivery.run import Runs
    from linx.services.loop.detached import Detached
    from linx.services.loop.loop import Loop
    from linx.services.loop.results import Results
    from linx.wiring import Wiring


def trees(w: "Wiring") -> Trees:
    env = w.secrets.without_secrets(w.env)
    return LocalTrees(w.homes, env, lambda workspace: w.loop.files(workspace).folder)


def runs(w: "Wiring") -> "Runs":
    from linx.adapters.detached.run_store import FileRunStore
    from linx.adapters.detached.sockets import SocketRunServer
    from linx.services.delivery.run import Runs

    store = FileRunStore(
        w.homes.linx, lambda repo: w.loop.setup.folders.repo_id(repo), w.secrets, w.notice
    )
    return Runs(store, SocketRunServer(w.homes.linx / "loop" / "detached"), w.clock)


def results(w: "Wiring", loop: "Loop") -> "Results":
    from linx.services.loop.results import Results

    async def learn_secrets() -> None:
        """Read the config and the providers' keys, which makes their secrets known for masking."""
        _ = w.config, await w.providers.status()

    return Results(loop, loop.services, learn_secrets)


def detached(w: "Wiring", loop: "Loop") -> "Detached":
    from linx.adapters.detached.background import BackgroundProcesses
    from linx.services.loop.detached import Detached

    env = {**w.env, "LINX_HOME": str(w.homes.linx), "SOLID_HOME": str(w.homes.solid)}
    background = BackgroundProcesses(w.homes.linx / "loop" / "detached", env, w.notice)
    return Detached(loop.services.runs, loop.setup.folders, background, w.clock)
