"""The adapters around the loop: folders, backups, the user's settings, mail and host plugins."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import linx
from linx.adapters.helloloop.backups import FolderBackups
from linx.adapters.helloloop.repo_files import HelloLoopFolders
from linx.adapters.helloloop.settings import JsonSettings
from linx.adapters.hosts.plugins import LocalHostPlugins
from linx.adapters.system.folders import LocalFolders
from linx.adapters.system.locks import hold_workspace
from linx.adapters.system.smtp import SmtpNotifier
from linx.domain.errors import BadInput
from linx.services.delivery.alerts import Alerts
from linx.services.setup.discovery import Discovery
from linx.services.setup.doctor import LoopDoctor
from linx.services.setup.engines import Engines
from linx.services.setup.moves import RepoMoves
from linx.services.setup.rebuilds import Rebuilds
from linx.services.setup.setup import LoopSetup
from linx.wiring.trees import trees

if TYPE_CHECKING:
    from linx.wiring import Wiring


def workspace_hold(w: "Wiring") -> Callable[[str], contextlib.AbstractContextManager[None]]:
    return partial(hold_workspace, w.homes.linx / "locks")


def loop_setup(w: "Wiring") -> LoopSetup:
    homes, settings = w.homes, JsonSettings(w.homes.user, w.env, w.secrets)
    # Reading makes the mail password a known secret before any check could inherit it.
    # A damaged file is reported by whatever needs its contents.
    with contextlib.suppress(BadInput):
        settings.read()
    folders, loop_folders = LocalFolders(homes.user), HelloLoopFolders(homes.linx)
    backups = FolderBackups(homes.linx / "loop" / "backups", (homes.solid, homes.linx), w.clock)
    alerts = Alerts(settings, SmtpNotifier(), w.secrets, w.notice)
    hosts = LocalHostPlugins(homes.user, linx.__version__, w.clock)
    engines = Engines(
        backends=lambda: w.backends,
        models=lambda: w.models,
        settings=settings,
        folders=loop_folders,
        env=w.env,
    )
    return LoopSetup(
        folders=loop_folders,
        discovery=Discovery(
            folders, homes.user, lambda repo: loop_folders.of(repo).project().required_docs
        ),
        engines=engines,
        moves=RepoMoves(loop_folders, lambda: w.store, lambda: trees(w)),
        rebuilds=Rebuilds(
            backups, folders, loop_folders, lambda repo: w.loop.forget(repo), workspace_hold(w)
        ),
        alerts=alerts,
        hosts=hosts,
        doctor=LoopDoctor(
            engines=engines,
            backends=lambda: w.backends,
            folders=loop_folders,
            settings=settings,
            hosts=hosts,
            alerts=alerts,
        ),
        rules=lambda: w.config.approvals,
    )
