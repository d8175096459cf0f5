"""What surrounds a run, as `app.loop.setup` offers it to the front-ends."""

from collections.abc import Callable

import attrs

from linx.domain.config import ApprovalsConfig
from linx.ports.hosts import HostPlugins
from linx.ports.loop_files import LoopFolders
from linx.services.delivery.alerts import Alerts
from linx.services.setup.discovery import Discovery
from linx.services.setup.doctor import LoopDoctor
from linx.services.setup.engines import Engines
from linx.services.setup.moves import RepoMoves
from linx.services.setup.rebuilds import Rebuilds


@attrs.frozen(kw_only=True)
class LoopSetup:
    """The services that a front-end needs before and around a run."""

    folders: LoopFolders
    discovery: Discovery
    engines: Engines
    moves: RepoMoves
    rebuilds: Rebuilds
    alerts: Alerts
    hosts: HostPlugins
    doctor: LoopDoctor
    # The rules of config.toml, which every run obeys beside its own.
    rules: Callable[[], ApprovalsConfig]
