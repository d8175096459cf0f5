"""Builds the owner of child processes, the command runner and the Backends service."""

from typing import TYPE_CHECKING

from linx import __version__
from linx.adapters.system.children import Children
from linx.adapters.system.runner import ProcessRunner
from linx.ports.commands import CommandRunner

if TYPE_CHECKING:
    from linx.services.backends import Backends
    from linx.wiring import Wiring


def children(w: "Wiring") -> Children:
    started = Children(w.homes.linx / "run")
    w.on_close(started.close)
    return started


def runner(w: "Wiring") -> CommandRunner:
    return ProcessRunner(children(w), w.env, w.secrets)


def backends(w: "Wiring") -> "Backends":
    from linx.adapters.acp.driver import AcpDriver
    from linx.adapters.acp.programs import Programs
    from linx.adapters.acp.transports import ProcessLauncher
    from linx.services.backends import Backends

    launcher = ProcessLauncher(children(w), w.secrets)
    programs = Programs(launcher=launcher, env=w.env, secrets=w.secrets, linx_version=__version__)
    return Backends(AcpDriver(programs, w.clock), w.config, lambda: w.providers, w.secrets)
