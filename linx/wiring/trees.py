"""A workspace's files, a run's results, and runs in other processes."""

from typing import TYPE_CHECKING

from linx.adapters.tree.trees import LocalTrees
from linx.ports.tree import Trees

if TYPE_CHECKING:
    from linx.services.loop.detached import Detached
    from linx.services.loop.loop import Loop
    from linx.services.loop.results import Results
    from linx.wiring import Wiring


def trees(w: "Wiring") -> Trees:
    return LocalTrees(w.homes, w.secrets.without_secrets(w.env))


def results(w: "Wiring", loop: "Loop") -> "Results":
    from linx.services.loop.results import Results

    async def learn_secrets() -> None:
        """Reading them is what makes them known."""
        _ = w.config, await w.providers.status()

    return Results(loop, trees(w), clock=w.clock, secrets=w.secrets, learn_secrets=learn_secrets)


def detached(w: "Wiring", loop: "Loop") -> "Detached":
    from linx.adapters.detached.background import BackgroundProcesses
    from linx.adapters.detached.sockets import SocketSwitchboard
    from linx.services.loop.detached import Detached

    folder = w.homes.linx / "loop" / "detached"
    env = {**w.env, "LINX_HOME": str(w.homes.linx), "SOLID_HOME": str(w.homes.solid)}
    return Detached(
        lambda repo: loop.files(repo).holder(),
        SocketSwitchboard(folder),
        BackgroundProcesses(folder, env, w.notice),
        w.clock,
    )
