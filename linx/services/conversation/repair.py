"""Replacing a refused or missing key without leaving the Session."""

from collections.abc import Callable

import attrs

from linx.domain.errors import BadInput
from linx.domain.session import BUILT_IN, SessionRecord
from linx.ports.prompter import Prompter
from linx.presentation import first_run as wording
from linx.protocols.backends import BUILT_IN_BACKENDS
from linx.services.backends import Backends
from linx.services.models import Models
from linx.services.providers import Providers
from linx.services.session.session import Session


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
