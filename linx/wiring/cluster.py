"""Builds the links to the clusters of config.toml. Only their first use loads Temporal's client."""

import sys
from functools import cache, partial
from pathlib import Path

from linx.adapters.git.run_remote import GitRunRemote
from linx.adapters.system.files import key_of
from linx.domain.config import ClusterConfig
from linx.domain.errors import BadInput
from linx.ports.cluster import JobServer, RunRemote
from linx.services.cluster.link import ClusterLink
from linx.wiring.core import CoreWiring


class ClusterWiring:
    """The parts that reach other machines."""

    def __init__(self, core: CoreWiring) -> None:
        self._core = core
        self._links: dict[str, ClusterLink] = {}

    def names(self) -> tuple[str, ...]:
        return tuple(self._core.config.clusters)

    def link(self, name: str) -> ClusterLink:
        """Return a cluster by its name, or raise BadInput. Nothing is connected to yet."""
        if (config := self._core.config.clusters.get(name)) is None:
            known = f" (it has {', '.join(self.names())})" if self.names() else ""
            raise BadInput(
                f"{self._core.homes.linx / 'config.toml'} has no cluster {name}{known}. "
                f"Add [clusters.{name}] there, with `temporal` and `git`."
            )
        if name not in self._links:
            self._links[name] = ClusterLink(
                name=name,
                config=config,
                jobs=self._job_server(config),
                secrets=self._core.secrets,
                open_remote=cache(partial(self._remote, config)),
            )
        return self._links[name]

    def _job_server(self, config: ClusterConfig) -> JobServer:
        if given := self._core.job_server:
            return given
        try:
            from linx.adapters.temporal.jobs import TemporalJobs
        except ModuleNotFoundError as error:
            raise BadInput(
                f"A cluster needs {error.name}. Install it with "
                f"`{sys.executable} -m pip install 'linx[cluster]'`."
            ) from error
        return TemporalJobs(config, self._core.env)

    def _remote(self, config: ClusterConfig, folder: str | None) -> RunRemote:
        core = self._core
        own = core.homes.linx / "clusters" / f"{key_of(config.git)}.git"
        env = core.secrets.without_secrets(core.env)
        return GitRunRemote(config.git, Path(folder or own), env, bare=folder is None)
