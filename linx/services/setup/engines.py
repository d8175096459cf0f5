"""Which agents can do a loop's work, and which one to recommend. linx never picks one itself."""

from collections.abc import Callable, Mapping

from linx.domain.errors import BadInput, LinxError, NotSignedIn
from linx.domain.loop.settings import EngineOffer, Recommendation
from linx.domain.session import BUILT_IN
from linx.ports.hosts import HOSTS
from linx.ports.loop_files import LoopFolders
from linx.ports.loop_settings import SettingsFile
from linx.services.backends import Backends
from linx.services.models import Models

TERMINAL = "terminal"


class Engines:
    """Lists, checks and recommends engines.

    An engine is a backend, or `linx` for the built-in agent on a connected model.
    """

    def __init__(
        self,
        *,
        backends: Callable[[], Backends],
        models: Callable[[], Models],
        settings: SettingsFile,
        folders: LoopFolders,
        env: Mapping[str, str],
    ) -> None:
        self._backends, self._models = backends, models
        self._settings, self._folders, self._env = settings, folders, env

    @property
    def names(self) -> tuple[str, ...]:
        """Every engine, installed or not."""
        return (*(backend.name for backend in self._backends().list()), BUILT_IN)

    def host(self, named: str | None = None) -> str:
        """Return the agent whose plugin made this call, or `terminal`."""
        host = (named or self._env.get("HELLOLOOP_HOST_CONTEXT") or TERMINAL).strip().lower()
        if host not in (TERMINAL, *HOSTS):
            raise BadInput(
                f"HELLOLOOP_HOST_CONTEXT is {host!r}. Use one of {TERMINAL}, {', '.join(HOSTS)}."
            )
        return host

    def leaves_host(self, engine: str, host: str) -> bool:
        """Return whether the engine is another agent than the host that started the loop."""
        return host not in (TERMINAL, engine)

    def executable(self, engine: str) -> str | None:
        """Return the vendor's own CLI, if the user's environment names one."""
        return self._env.get(f"HELLOLOOP_{engine.upper().replace('-', '_')}_EXECUTABLE") or None

    async def require(self, engine: str, repo: str | None, model: str | None = None) -> None:
        """Raise if the engine cannot start: now, rather than after a run has waited for it."""
        if engine != BUILT_IN:
            self._backends().require(engine)
        elif not await self._models().can_use_tools(self._model(repo, model)):
            raise BadInput("The embedded model cannot use tools. Name another with --model.")

    async def payer(self, engine: str, model: str | None = None) -> str:
        """Return who would pay for the engine's work, in words."""
        if engine == BUILT_IN:
            return (await self._models().route(model)).source.credential
        return await self._backends().credential(engine)

    async def available(self, repo: str | None, model: str | None = None) -> tuple[str, ...]:
        """Return the engines that could start now. Raise LinxError if there is none."""
        backends = self._backends().list()
        names = tuple(backend.name for backend in backends if backend.installed)
        if await self._has_model(self._model(repo, model)):
            return (*names, BUILT_IN)
        if not names:
            raise LinxError(
                "No engine is available, so --engine has nothing to name. Install one from "
                "`linx --list-backends`,\nor connect a model for `linx` with `linx ai connect`."
            )
        return names

    async def offer(self, repo: str, host: str = TERMINAL, model: str | None = None) -> EngineOffer:
        """Return the engines to offer a person who named none, with one recommended."""
        available = await self.available(repo, model)
        project, user = self._folders.of(repo).project(), self._settings.read()
        preferences = {
            Recommendation.PROJECT_DEFAULT: project.default_engine,
            Recommendation.PROJECT_LAST: project.last_selected_engine,
            Recommendation.USER_DEFAULT: user.default_engine,
            Recommendation.USER_LAST: user.last_selected_engine,
            Recommendation.HOST: host,
            Recommendation.FIRST: min(available, key=lambda name: name not in HOSTS),
        }
        reason = next(reason for reason, name in preferences.items() if name.lower() in available)
        return EngineOffer(
            available=available, recommended=preferences[reason].lower(), reason=reason
        )

    def confirmed(self, repo: str) -> str | None:
        """Return the engine that this user last chose at this path. No file in a repo can."""
        return self._settings.read().confirmed_engines.get(self._folders.resolve(repo))

    def remember(self, engine: str, repo: str) -> None:
        """Save a person's choice. A repo that does not exist is not made."""
        self._settings.remember_engine(engine, self._folders.resolve(repo))
        files = self._folders.of(repo)
        if files.repo_exists and files.project().last_selected_engine != engine:
            files.update_project(lastSelectedEngine=engine)

    def _model(self, repo: str | None, named: str | None) -> str | None:
        if named or repo is None:
            return named
        return self._folders.of(repo).policy().models.get(BUILT_IN)

    async def _has_model(self, model: str | None) -> bool:
        try:
            return await self._models().can_use_tools(model)
        except (NotSignedIn, BadInput):
            return False
