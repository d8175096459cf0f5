"""Which model answers, and where it runs."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any

import attrs

from linx.domain.config import Config
from linx.domain.dialects import DIALECTS, dialect_of
from linx.domain.errors import (
    AgentFailure,
    BadInput,
    FailureClass,
    LinxError,
    NotSignedIn,
    PodUnreachable,
)
from linx.domain.events import AssistantDelta, AssistantRestarted, Event
from linx.domain.model_options import ModelOptions
from linx.domain.providers import (
    BASE_URLS,
    EMBEDDED,
    EMBEDDED_MODELS,
    Connection,
    NotConnected,
    connection_in,
    provider_id,
    providers_in,
)
from linx.domain.session import SessionRecord
from linx.domain.thread import Message
from linx.domain.turn import UsageCounted
from linx.domain.usage import Usage
from linx.ports.model import Finished, ModelInfo, ModelMessage, ModelRequest, ModelRuntime
from linx.presentation.payer import Payer
from linx.services.providers import Providers

PROBE_TIMEOUT = 2
LINX_RUNTIME = "linx"
LINX_MODELS = ("linx-lite", "linx")

# Gives the dollars for one request, from a provider's id in the price list, a model and its usage.
ListPrice = Callable[[str, str, Usage], float | None]


class NoModel(NotSignedIn):
    """No model is set up. `offered` maps providers in the environment to their variables."""

    def __init__(self, offered: Mapping[str, str], wanted: str = "") -> None:
        hints = [
            f"\n{variable} is set: pass `--model {name}/ID`, with an id from `linx models {name}`."
            for name, variable in offered.items()
        ]
        if wanted in DIALECTS and (variable := DIALECTS[wanted].key_variable):
            hints.append(f"\nFor {wanted}, {variable} would also do, but it is not set.")
        super().__init__(
            "No model is set up. Run `linx login` for the LinX runtime, or `linx ai connect "
            "PROVIDER` for your own key,\nor pass `--model local` to run a small one here."
            + "".join(hints)
        )


@attrs.frozen(kw_only=True)
class ModelSource:
    """A place where models run. A model's full name is `prefix` and its id there."""

    name: str
    runtime: ModelRuntime
    # Who pays, in words.
    credential: str
    default_model: str | None
    prefix: str = ""
    # The provider's id in the price list, if it has one.
    price_id: str = ""


@attrs.frozen
class Route:
    """A model and where it runs. With `list_price`, it prices what the provider does not."""

    source: ModelSource
    model: str
    list_price: ListPrice | None = None

    @property
    def name(self) -> str:
        """The full name, which finds this model again whatever is connected later."""
        return self.source.prefix + self.model

    @property
    def can_use_tools(self) -> bool:
        return self.source.name != EMBEDDED

    async def ask(
        self, request: ModelRequest, watch: Callable[[Event], None] | None = None
    ) -> tuple[str, Finished]:
        """Return the reply's text and how it ended.

        `watch` is given each piece as it comes, and last the tokens used, also after a failure.
        """
        said: list[str] = []
        finished = Finished()
        try:
            async with aclosing(self.source.runtime.stream(request)) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Finished):
                        finished = piece
                    elif isinstance(piece, Usage):
                        finished = Finished(usage=piece)
                    elif watch:
                        watch(piece)
                    if isinstance(piece, AssistantDelta):
                        said.append(piece.text)
                    elif isinstance(piece, AssistantRestarted):
                        said.clear()
        finally:
            usage = _priced(finished.usage, self.list_price, self.source.price_id, self.model)
            if watch and usage != Usage():
                watch(UsageCounted(usage))
        return "".join(said), attrs.evolve(finished, usage=usage)


def _priced(usage: Usage, list_price: ListPrice | None, price_id: str, model: str) -> Usage:
    """Return one request's usage with its cost: the provider's figure, else the list price."""
    if usage.cost is None and usage.total and list_price and price_id:
        return attrs.evolve(usage, cost=list_price(price_id, model, usage))
    return usage


@attrs.frozen(kw_only=True)
class ModelList:
    """A provider's models. With `offline` they are a snapshot, and `cause` says what failed."""

    source: str
    models: tuple[ModelInfo, ...]
    offline: bool = False
    cause: str | None = None


class Models:
    """Finds a model by its name: `local[/REPO or FOLDER]`, `PROVIDER/ID`, or an id alone."""

    def __init__(
        self,
        providers: Providers,
        *,
        config: Callable[[], Config],
        environment: Mapping[str, str],
        list_price: ListPrice,
        linx_runtime: Callable[[], ModelRuntime | None],
        provider_runtime: Callable[[Connection], ModelRuntime],
        embedded_runtime: Callable[[], ModelRuntime],
        given: ModelRuntime | None = None,
        listed_window: Callable[[str, str], int | None] = lambda provider, model: None,
    ) -> None:
        self._listed_window = listed_window
        self._providers, self._config, self._given = providers, config, given
        self._environment, self._list_price = environment, list_price
        self._linx_runtime = linx_runtime
        self._provider_runtime = provider_runtime
        self._embedded_runtime = embedded_runtime

    async def route(self, model: str | None = None, *, priced: bool = False) -> Route:
        """Find the named model, else the configured one, else the default. It is sent nothing."""
        name = (model or self._config().model or "").strip()
        prefix, slash, rest = name.partition("/")
        named = await self._named(prefix) if slash or prefix.lower() == EMBEDDED else None
        source = named or await self._default(provider_id(prefix) if slash else "")
        chosen = (rest if named else name) or source.default_model
        if not chosen:
            raise BadInput(
                f"{source.name} has no default model. Pick one from `linx models {source.name}` "
                f"for --model, or keep it with `linx ai connect {source.name} --model ID`."
            )
        return Route(source, chosen, self._list_price if priced else None)

    def options(self, given: Mapping[str, Any]) -> ModelOptions:
        """Return the configured model options, overridden by a Session's own."""
        return attrs.evolve(self._config().options, **given)

    def cost(self, record: SessionRecord, messages: Sequence[Message]) -> float | None:
        """Return the dollars that a Session has cost, or None if that is unknown.

        A turn whose cost nobody saw loaded no prices, so the Thread's replies are priced here.
        """
        if record.usage.cost is not None:
            return record.usage.cost
        total = Usage()
        for reply in filter(None, (message.native for message in messages)):
            model = reply.model.partition("/")[2]
            total += _priced(reply.usage, self._list_price, reply.price_id, model)
        # Tokens that are in no reply, such as those of a summary, have no known model.
        return total.cost if total.total == record.usage.total else None

    async def window(self, route: Route, *, may_ask: bool) -> int | None:
        """Return how many tokens a model takes, from the price list or else from its provider."""
        price_id = route.source.price_id
        window = self._listed_window(price_id, route.model) if price_id else None
        if window or not may_ask:
            return window
        offered = await self._offered(route)
        return next((each.context_window for each in offered if each.id == route.model), None)

    async def offers(self, model: str) -> bool | None:
        """Return whether a model is in its provider's list, or None if there is no list."""
        route = await self.route(model)
        if not (offered := await self._offered(route)):
            return None
        # A list may have a name only with its date or tag, or only without.
        name = re.escape(route.model.partition(":")[0].removesuffix("-latest"))
        fits = re.compile(rf"(models/)?{name}(-[\d-]{{8,10}}|-latest|:.*)?")
        return any(fits.fullmatch(each.id) for each in offered)

    async def _offered(self, route: Route) -> Sequence[ModelInfo]:
        """Return the models that a route's provider lists, or none if it does not say at once."""
        if route.source.name == EMBEDDED:
            return ()
        try:
            return await asyncio.wait_for(route.source.runtime.models(), PROBE_TIMEOUT)
        except (LinxError, TimeoutError):
            return ()

    async def in_environment(self) -> dict[str, str]:
        """Return the providers that the environment serves now, each with its variable."""
        return providers_in(self._environment) if await self._uses_environment() else {}

    async def is_running(self, provider: str) -> bool:
        """Return whether a keyless server that is not connected, such as Ollama, has models."""
        usual = Connection(provider=provider, base_url=BASE_URLS[provider], api_key="")
        try:
            runtime = self._provider_runtime(connection_in(self._environment, provider) or usual)
            return bool(await asyncio.wait_for(runtime.models(), PROBE_TIMEOUT))
        except (LinxError, TimeoutError):
            return False

    async def default_provider(self) -> str | None:
        """Return the provider that answers when no model is named, if any does."""
        prefix, slash, _ = (self._config().model or "").strip().partition("/")
        with suppress(NotConnected):
            if prefix.lower() == EMBEDDED or (slash and await self._providers.status(prefix)):
                return provider_id(prefix)
        if self._given or self._linx_runtime():
            return LINX_RUNTIME
        return await self._providers.latest()

    async def can_use_tools(self, model: str | None = None) -> bool:
        """Return whether the model is fit for tools, approvals and the loop."""
        return (await self.route(model)).can_use_tools

    async def complete(self, system: str, text: str, *, model: str | None = None) -> str:
        """Return one whole answer, kept nowhere. One that was cut short raises AgentFailure."""
        route = await self.route(model)
        messages = [ModelMessage("system", system), ModelMessage("user", text)]
        said, finished = await route.ask(ModelRequest(model=route.model, messages=messages))
        if finished.reason.cut_short:
            raise AgentFailure(
                f"{route.name} cut its answer short ({finished.reason}). Try again.",
                FailureClass.UNKNOWN,
            )
        return said

    async def list(self, provider: str | None = None) -> ModelList:
        """Return what a provider offers now, by default the one that a bare id goes to."""
        source = await self._named(provider) if provider else await self._default()
        if source is None:
            raise NotConnected(str(provider))
        try:
            return ModelList(source=source.name, models=tuple(await source.runtime.models()))
        except AgentFailure as failure:
            if failure.failure_class not in (FailureClass.NETWORK, FailureClass.SERVER):
                raise
            stored = []
            # When the network is down, so is the Pod that names the providers.
            with suppress(PodUnreachable):
                stored = [each for each in await self._providers.status() if each.model]
            snapshot = [ModelInfo(id=name, owned_by=LINX_RUNTIME) for name in LINX_MODELS]
            snapshot += [ModelInfo(id=each.model or "", owned_by=each.provider) for each in stored]
            return ModelList(
                source=source.name, models=tuple(snapshot), offline=True, cause=str(failure)
            )

    async def choices(self) -> Sequence[str]:
        """Return full names to pick from: the default's, each provider's, the embedded one."""
        stored = [f"{c.provider}/{c.model}" for c in await self._providers.status() if c.model]
        try:
            source, listed = await self._default(), await self.list()
        except NoModel:
            return [*await self._environment_choices(), EMBEDDED]
        except AgentFailure as failure:
            # Not every gateway has `/models`.
            if failure.failure_class is FailureClass.AUTH:
                raise
            return [*stored, EMBEDDED]
        live = [] if listed.offline else [source.prefix + each.id for each in listed.models]
        return [*dict.fromkeys([*live, *stored, EMBEDDED])]

    async def _environment_choices(self) -> Sequence[str]:
        names: list[str] = []
        for provider in await self.in_environment():
            # One stale variable must not hide the others' models. Using it names its fault.
            with suppress(LinxError):
                listed = await self.list(provider)
                names += [] if listed.offline else [f"{provider}/{m.id}" for m in listed.models]
        return names

    async def _named(self, name: str) -> ModelSource | None:
        if self._given:
            return None
        if name.lower() == EMBEDDED:
            return ModelSource(
                name=EMBEDDED,
                runtime=self._embedded_runtime(),
                credential="no key: the embedded model",
                default_model=EMBEDDED_MODELS[0],
                prefix=f"{EMBEDDED}/",
            )
        connection = await self._providers.use(name)
        if connection is None and await self._uses_environment():
            connection = connection_in(self._environment, name)
        if connection is None:
            return None
        provider = connection.provider
        dialect = dialect_of(provider, connection.base_url)
        key = dialect.key_variable if connection.from_environment else Payer.of("key", provider)
        return ModelSource(
            name=provider,
            runtime=self._provider_runtime(connection),
            credential=key if connection.api_key else "no key",
            default_model=connection.model,
            prefix=f"{provider}/",
            price_id=dialect.price_id,
        )

    async def _uses_environment(self) -> bool:
        """Return whether to use API keys from the environment: only if no model is set up."""
        return not (self._given or self._linx_runtime() or await self._providers.latest())

    async def _default(self, wanted: str = "") -> ModelSource:
        """Return where a bare id goes. `wanted` is the provider that the model's name had."""
        if runtime := self._given or self._linx_runtime():
            return ModelSource(
                name=LINX_RUNTIME,
                runtime=runtime,
                credential="the caller's runtime" if self._given else Payer.of("login"),
                default_model=LINX_MODELS[0],
            )
        latest = await self._providers.latest()
        if latest and (source := await self._named(latest)):
            return source
        raise NoModel(providers_in(self._environment), wanted)
