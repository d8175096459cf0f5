"""Which model answers, and where it runs."""

from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress

import attrs

from linx.domain.errors import AgentFailure, BadInput, FailureClass, NotSignedIn, PodUnreachable
from linx.domain.events import AssistantDelta, Event
from linx.domain.providers import EMBEDDED, EMBEDDED_MODELS, Connection
from linx.ports.model import Finished, ModelInfo, ModelMessage, ModelRequest, ModelRuntime
from linx.services.providers import NotConnected, Providers

LINX_RUNTIME = "linx"
LINX_MODELS = ("linx-lite", "linx")


class NoModel(NotSignedIn):
    def __init__(self) -> None:
        super().__init__(
            "No model is set up. Run `linx login` for the LinX runtime, or `linx ai connect "
            "PROVIDER` for your own key,\nor pass `--model local` to run a small one here."
        )


@attrs.frozen(kw_only=True)
class Source:
    """A place where models run. A model's full name is `prefix` and its id there."""

    name: str
    runtime: ModelRuntime
    # Who pays, in words.
    credential: str
    default_model: str | None
    prefix: str = ""


@attrs.frozen
class Route:
    source: Source
    model: str

    @property
    def name(self) -> str:
        """A name that finds this model again, whatever is connected later."""
        return self.source.prefix + self.model

    @property
    def can_use_tools(self) -> bool:
        return self.source.name != EMBEDDED

    async def ask(
        self, request: ModelRequest, watch: Callable[[Event], None] | None = None
    ) -> tuple[str, Finished]:
        """The reply's text and how it ended. `watch` is given each piece as it comes."""
        said, finished = [], Finished()
        async with aclosing(self.source.runtime.stream(request)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Finished):
                    finished = piece
                elif watch:
                    watch(piece)
                if isinstance(piece, AssistantDelta):
                    said.append(piece.text)
        return "".join(said), finished


@attrs.frozen(kw_only=True)
class ModelList:
    """With `offline`, the models are the built-in snapshot, and `cause` says what failed."""

    source: str
    models: tuple[ModelInfo, ...]
    offline: bool = False
    cause: str | None = None


class Models:
    """A model is named `local[/REPO or FOLDER]`, `PROVIDER/ID`, or by its id alone."""

    def __init__(
        self,
        providers: Providers,
        *,
        configured: Callable[[], str | None],
        linx_runtime: Callable[[], ModelRuntime | None],
        provider_runtime: Callable[[Connection], ModelRuntime],
        embedded_runtime: Callable[[], ModelRuntime],
        given: ModelRuntime | None = None,
    ) -> None:
        self._providers, self._configured, self._given = providers, configured, given
        self._linx_runtime = linx_runtime
        self._provider_runtime = provider_runtime
        self._embedded_runtime = embedded_runtime

    async def route(self, model: str | None = None) -> Route:
        """Find the named model, else the configured one, else the default. It is sent nothing."""
        name = (model or self._configured() or "").strip()
        prefix, slash, rest = name.partition("/")
        named = await self._named(prefix) if slash or prefix.lower() == EMBEDDED else None
        source = named or await self._default()
        chosen = (rest if named else name) or source.default_model
        if not chosen:
            raise BadInput(
                f"{source.name} has no default model. Pick one from `linx models {source.name}` "
                f"for --model, or keep it with `linx ai connect {source.name} --model ID`."
            )
        return Route(source, chosen)

    async def can_use_tools(self, model: str | None = None) -> bool:
        """Whether the model is fit for tools, approvals and the loop. The embedded one is not."""
        return (await self.route(model)).can_use_tools

    async def complete(self, system: str, text: str, *, model: str | None = None) -> str:
        """One whole answer, kept nowhere. One that was cut short raises AgentFailure."""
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
        """What a provider offers now, by default the one that a bare model id goes to."""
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
        """Full names to pick from: the default runtime's, each provider's own, the embedded one."""
        stored = [f"{c.provider}/{c.model}" for c in await self._providers.status() if c.model]
        try:
            source, listed = await self._default(), await self.list()
        except NoModel:
            return [EMBEDDED]
        except AgentFailure as failure:
            # Not every gateway has `/models`.
            if failure.failure_class is FailureClass.AUTH:
                raise
            return [*stored, EMBEDDED]
        live = [] if listed.offline else [source.prefix + each.id for each in listed.models]
        return [*dict.fromkeys([*live, *stored, EMBEDDED])]

    async def _named(self, name: str) -> Source | None:
        if self._given:
            return None
        if name.lower() == EMBEDDED:
            return Source(
                name=EMBEDDED,
                runtime=self._embedded_runtime(),
                credential="no key: the embedded model",
                default_model=EMBEDDED_MODELS[0],
                prefix=f"{EMBEDDED}/",
            )
        connection = await self._providers.use(name)
        if connection is None:
            return None
        provider = connection.provider
        return Source(
            name=provider,
            runtime=self._provider_runtime(connection),
            credential=f"the {provider} key in your Pod" if connection.api_key else "no key",
            default_model=connection.model,
            prefix=f"{provider}/",
        )

    async def _default(self) -> Source:
        if runtime := self._given or self._linx_runtime():
            return Source(
                name=LINX_RUNTIME,
                runtime=runtime,
                credential="the caller's runtime" if self._given else "your LinX login",
                default_model=LINX_MODELS[0],
            )
        for connection in await self._providers.status():
            if source := await self._named(connection.provider):
                return source
        raise NoModel
