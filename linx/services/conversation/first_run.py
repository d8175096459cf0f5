"""Helping a person to a model at the first run, and to a new key when theirs is refused."""

from collections.abc import Callable

import attrs

from linx.domain.dialects import DIALECTS
from linx.domain.errors import AgentFailure, BadInput, FailureClass, LinxError
from linx.domain.providers import BASE_URLS, EMBEDDED, clean_base_url, needs_key
from linx.domain.session import BUILT_IN, SessionRecord
from linx.ports.editor import EditorServices
from linx.ports.identity import Dialogue
from linx.ports.session import Option, Prompter, SessionOptions
from linx.presentation import first_run as wording
from linx.protocols.backends import BUILT_IN_BACKENDS
from linx.services.account import Account
from linx.services.backends import Backends
from linx.services.models import Models, NoModel
from linx.services.providers import Providers
from linx.services.session.session import Session

_CUSTOM = "custom"
_AGENT = "agent:"
_ENVIRONMENT = "environment:"
_OLLAMA = "ollama"
_SETUP_CHOICES = (
    Option("linx", *wording.LINX_LOGIN),
    Option("key", *wording.PROVIDER_KEY),
    Option(EMBEDDED, *wording.EMBEDDED_MODEL),
    Option("solid", *wording.SOLID_LOGIN),
)


@attrs.frozen(kw_only=True)
class FirstRun:
    """Guides a person who has no model through choosing an agent, key, login or local model.

    A choice is a string: the value of the Option picked, and what is remembered of it.
    """

    models: Models
    providers: Providers
    account: Account
    backends: Callable[[], "Backends"]
    editor: EditorServices
    prompter: Prompter
    say: Callable[[str], None]

    async def ensure_model(self, options: SessionOptions) -> SessionOptions | None:
        """Return options with a usable model or backend, or None if the person gave up.

        The person is asked only if the given options cannot work.
        """
        if options.resume or (options.backend or BUILT_IN).lower() != BUILT_IN:
            return options
        while await self._lacks_model(options):
            last = None if options.backend else self.editor.last_setup_choice()
            if last and await self._still_works(last):
                self.say(wording.AS_BEFORE)
                return self._options_for(options, last)
            choice = await self.prompter.choose(wording.WELCOME, await self._setup_choices())
            if choice is None:
                return None
            try:
                lasting = await self._set_up(choice, options)
            except LinxError as error:
                self.say(str(error))
                continue
            if lasting:
                self.editor.remember_setup_choice(lasting)
                self.say(wording.REMEMBERED)
                return self._options_for(options, lasting)
        return options

    async def _set_up(self, choice: str, options: SessionOptions) -> str | None:
        """Do what the person chose. Return the choice if no stored provider or login records it."""
        if choice == EMBEDDED or choice.startswith(_AGENT):
            return choice
        if choice.startswith(_ENVIRONMENT):
            model = await self._pick_model(choice.removeprefix(_ENVIRONMENT))
            return model and f"{choice}/{model}"
        if choice == _OLLAMA:
            await self._connect_with_model(_OLLAMA)
        elif choice == "key":
            await self._connect()
        else:
            await self._log_in(options, own_server=choice == "solid")
        return None

    async def _still_works(self, choice: str) -> bool:
        if choice.startswith(_ENVIRONMENT):
            provider = choice.removeprefix(_ENVIRONMENT).partition("/")[0]
            return provider in await self.models.in_environment()
        return choice == EMBEDDED or any(choice == agent.value for agent in self._agents())

    def _options_for(self, options: SessionOptions, choice: str) -> SessionOptions:
        if choice.startswith(_AGENT):
            return attrs.evolve(options, backend=choice.removeprefix(_AGENT))
        if choice == EMBEDDED:
            self.say(wording.CHAT_ONLY)
        return attrs.evolve(options, model=choice.removeprefix(_ENVIRONMENT))

    async def _lacks_model(self, options: SessionOptions) -> bool:
        try:
            await self.models.route(options.model)
        except LinxError as error:
            # The Session meets any other failure itself, and reports it where it can be repaired.
            return isinstance(error, NoModel)
        return False

    async def _setup_choices(self) -> list[Option]:
        """Return the ways to start, with those that this machine has ready first."""
        variables = await self.models.in_environment()
        ready = [
            Option(_ENVIRONMENT + name, *wording.key_in_environment(variable))
            for name, variable in variables.items()
            if name != _OLLAMA
        ]
        if await self.models.is_running(_OLLAMA):
            choice = _ENVIRONMENT + _OLLAMA if _OLLAMA in variables else _OLLAMA
            ready.append(Option(choice, *wording.OLLAMA))
        return [*self._agents(), *ready, *_SETUP_CHOICES]

    def _agents(self) -> list[Option]:
        names = [backend.name for backend in self.backends().list() if backend.installed]
        return [Option(_AGENT + name, *wording.installed_agent(name)) for name in names]

    async def _log_in(self, options: SessionOptions, own_server: bool) -> None:
        url = await self.prompter.ask(wording.ASK_SOLID_URL) if own_server else None
        if own_server and not url:
            return
        before = self.account.web_id

        async def ask(question: str) -> str | None:
            answer = await self.prompter.ask(question)
            # Otherwise the login would go on waiting for the browser, with no way back.
            if answer is None and self.account.web_id == before:
                raise LinxError("The login was cancelled.")
            return answer

        dialogue = Dialogue(show=self.say, ask=ask, open_browser=True)
        await self.account.login(url, dialogue=dialogue)
        if await self._lacks_model(options):
            self.say(wording.LOGIN_HAS_NO_MODEL)

    async def _connect(self) -> None:
        other = Option(_CUSTOM, *wording.OTHER_SERVER)
        known = [Option(name, name, url) for name, url in BASE_URLS.items()]
        if (name := await self.prompter.choose(wording.ASK_PROVIDER, [*known, other])) is None:
            return
        url = key = None
        if name == _CUSTOM:
            if not (url := await self.prompter.ask(wording.ASK_BASE_URL)):
                return
            url = clean_base_url(url)
        elif DIALECTS[name].other_urls:
            accounts = {wording.HOME_REGION: BASE_URLS[name], **DIALECTS[name].other_urls}
            regions = [Option(at, *wording.region(who, at)) for who, at in accounts.items()]
            if (url := await self.prompter.choose(wording.ASK_REGION, regions)) is None:
                return
        if name == _CUSTOM or needs_key(name, None):
            question = wording.ASK_OPTIONAL_KEY if name == _CUSTOM else wording.ask_key(name)
            if (key := await self.prompter.ask(question, hidden=True)) is None:
                return
        await self._connect_with_model(name, key, url)

    async def _connect_with_model(
        self, name: str, key: str | None = None, url: str | None = None
    ) -> None:
        """Connect a provider with a model that the person picks, or not at all."""
        await self.providers.connect(name, api_key=key, base_url=url)
        model = None
        try:
            model = await self._pick_model(name)
        finally:
            # Left half connected, it would fail at every later start instead of leading here.
            if not model:
                await self.providers.disconnect(name)
        if model:
            await self.providers.connect(name, model=model)
            self.say(wording.connected(name))

    async def _pick_model(self, provider: str) -> str | None:
        try:
            listed = await self.models.list(provider)
        except AgentFailure as failure:
            if failure.failure_class is FailureClass.AUTH:
                raise
            self.say(str(failure))
        else:
            if listed.models and not listed.offline:
                options = [Option(model.id, model.id) for model in listed.models]
                return await self.prompter.choose(wording.ASK_MODEL, options)
            self.say(listed.cause or wording.lists_no_models(provider))
        return (await self.prompter.ask(wording.ASK_MODEL_ID) or "").strip()


@attrs.frozen(kw_only=True)
class KeyRepair:
    """Asks the person for the key that a Session pays with, and stores it."""

    models: Models
    providers: Providers
    backends: Backends
    prompter: Prompter
    say: Callable[[str], None]

    async def offer(self, session: Session) -> bool:
        """Offer to enter a key. Return whether one was stored, so that a retry makes sense."""
        backend, provider = session.record.backend, await self._provider_of(session.record)
        if provider is None:
            return False
        question = wording.ask_new_key(provider)
        backends = () if backend == BUILT_IN else (backend,)
        rotates = backend in BUILT_IN_BACKENDS and BUILT_IN_BACKENDS[backend].rotates_keys
        while key := (await self.prompter.ask(question, hidden=True) or "").strip():
            try:
                await self.providers.connect(
                    provider, api_key=key, backends=backends, round_robin=rotates
                )
            except BadInput as error:
                # Asked again, or the next paste would be sent as a message.
                self.say(str(error))
            else:
                await session.restart()
                self.say(wording.key_stored(provider))
                return True
        return False

    async def _provider_of(self, record: SessionRecord) -> str | None:
        """Return the provider whose key a Session pays with, if linx can pass it one."""
        if record.backend != BUILT_IN:
            paying = await self.backends.connection(record.backend)
            return paying.provider if paying else self.backends.get(record.backend).provider
        source = (await self.models.route(record.model)).source.name
        connected = await self.providers.status()
        return next((each.provider for each in connected if each.provider == source), None)
