"""Providers, model runtimes and the built-in agent."""

import functools
from typing import TYPE_CHECKING

from linx.domain.providers import Connection
from linx.domain.usage import Usage
from linx.ports.agent import Agent, AgentOptions
from linx.services.providers import Providers

if TYPE_CHECKING:
    from linx.ports.model import ModelRuntime
    from linx.services.agent.toolbox import Toolbox
    from linx.services.models import Models
    from linx.wiring import Wiring


def providers(w: "Wiring") -> Providers:
    return Providers(
        w.store, vault=lambda: w.account.vault(), secrets=w.secrets, clock=w.clock, notice=w.notice
    )


def models(w: "Wiring") -> "Models":
    # Imported here, since a turn with a backend needs the providers and no model.
    from linx.services.models import Models

    @functools.cache
    def of_provider(connection: Connection) -> "ModelRuntime":
        from linx.adapters.model.runtime import provider_runtime

        w.secrets.add(connection.api_key)
        runtime = provider_runtime(connection, w.clock, w.secrets)
        w.on_close(runtime.close)
        return runtime

    @functools.cache
    def embedded() -> "ModelRuntime":
        from linx.adapters.model.embedded import EmbeddedRuntime
        from linx.wiring.backends import children

        return EmbeddedRuntime(children(w), w.env)

    return Models(
        w.providers,
        config=lambda: w.config,
        environment=w.env,
        list_price=_list_price,
        linx_runtime=lambda: w.account.runtime(),
        provider_runtime=of_provider,
        embedded_runtime=embedded,
        given=w.given.runtime,
    )


def _list_price(provider_id: str, model: str, usage: Usage) -> float | None:
    from linx.adapters.model.prices import list_price

    return list_price(provider_id, model, usage)


def built_in_agent(w: "Wiring", options: AgentOptions) -> Agent:
    from linx.services.agent.agent import BuiltInAgent

    toolbox = _toolbox(w, options) if options.tools else None
    return BuiltInAgent(w.models, toolbox, options)


def _toolbox(w: "Wiring", options: AgentOptions) -> "Toolbox":
    from linx.adapters.system.folders import DiskTextFiles, LocalFolders
    from linx.services.agent.tool import ToolServices
    from linx.services.agent.toolbox import Toolbox

    services = ToolServices(
        folders=LocalFolders(w.homes.user),
        files=DiskTextFiles(),
        runner=w.runner,
        homes=w.homes,
        secrets=w.secrets,
        env=options.env,
    )
    return Toolbox(services)
