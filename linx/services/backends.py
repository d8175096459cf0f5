"""The Backends service: which coding agents there are, and who pays for each."""

from collections.abc import Callable, Sequence

import attrs

from linx.domain.config import BackendConfig, Config
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from linx.domain.providers import Connection
from linx.domain.session import BUILT_IN
from linx.ports.acp import BackendDriver, payer_of
from linx.ports.agent import Agent, AgentOptions
from linx.protocols.backends import BUILT_IN_BACKENDS
from linx.protocols.backends.backend import Backend, BackendNotInstalled
from linx.services.providers import Providers


@attrs.frozen(kw_only=True)
class BackendInfo:
    """A backend as it is listed.

    `provider` pays for it unless a gateway is marked. `install` is the command that gets it.
    """

    name: str
    command: tuple[str, ...]
    installed: bool
    install: str | None
    provider: str | None
    # The oldest major version of Node.js for what `install` gets, where 20 is not enough.
    needs_node: int | None = None


class Backends:
    """Lists the built-in and the configured backends, and makes their Agents.

    Only `version` and an Agent's `start` run a program.
    """

    def __init__(
        self,
        driver: BackendDriver,
        config: Config,
        providers: Callable[[], Providers],
        secrets: Secrets,
    ) -> None:
        self._driver = driver
        self._providers, self._secrets = providers, secrets
        configured = {name.lower(): entry for name, entry in config.backends.items()}
        self._backends = BUILT_IN_BACKENDS | {
            name: _configured(name, entry) for name, entry in configured.items()
        }

    def list(self) -> Sequence[BackendInfo]:
        """Return every backend, the built-in ones first."""
        return [self.get(name) for name in self._backends]

    def get(self, name: str) -> BackendInfo:
        """Return the backend with this name, or raise BadInput."""
        backend = self._backend(name)
        found = self._driver.find(backend)
        return BackendInfo(
            name=backend.name,
            command=found or backend.commands[0],
            installed=found is not None,
            install=backend.install,
            provider=backend.provider,
            needs_node=backend.needs_node,
        )

    def require(self, name: str) -> BackendInfo:
        """Like `get`, but raise BackendNotInstalled, with the command that installs it."""
        if not (info := self.get(name)).installed:
            raise BackendNotInstalled(self._backend(name))
        return info

    async def connection(self, name: str) -> Connection | None:
        """Return the provider in the Pod that would pay for it, or None for its own sign-in."""
        backend = self._backend(name)
        return await self._providers().paying_for(backend.name, backend.provider)

    async def credential(self, name: str) -> str:
        """Say who would pay for it."""
        return payer_of(await self.connection(name))

    async def version(self, name: str) -> str:
        """Start it, and return the name and version that it gives. No model is asked.

        For an adapter that should be replaced, the advice follows in brackets.
        """
        return await self._driver.version(self._backend(name))

    def agent(self, name: str, options: AgentOptions) -> Agent:
        """Return the Agent for a Session, not started yet."""
        backend, secrets = self._backend(name), self._secrets
        secrets.add_from(options.env)
        for server in options.mcp_servers.values():
            secrets.add_from(server.env)
            secrets.add_from_headers(server.headers)
        return self._driver.agent(
            backend,
            options,
            lambda: self._providers().for_backend(backend.name, backend.provider),
        )

    def _backend(self, name: str) -> Backend:
        if (backend := self._backends.get(name.strip().lower())) is None:
            raise BadInput(
                f"There is no backend {name!r}. Pick one of {', '.join(self._backends)}, "
                "or add it to config.toml under [backends.NAME]."
            )
        return backend


def _configured(name: str, entry: BackendConfig) -> Backend:
    """Return the backend of a `[backends.NAME]` entry, on top of any built-in one of that name."""
    known = BUILT_IN_BACKENDS.get(name)
    if name == BUILT_IN:
        raise BadInput(
            f"`{name}` names the built-in agent. Rename [backends.{name}] in config.toml."
        )
    if not entry.command and known is None:
        raise BadInput(f'[backends.{name}] in config.toml needs a command = ["PROGRAM", "ARG"].')
    backend = known or Backend(name=name, commands=())
    modes = entry.asking_modes or backend.asking_modes
    backend = attrs.evolve(
        backend, env=entry.env, asking_modes=modes, auth_method=entry.auth_method
    )
    return (
        attrs.evolve(backend, commands=(entry.command,), install=None) if entry.command else backend
    )
