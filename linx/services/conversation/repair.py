"""Mending a refused or missing key without leaving the Session."""

from collections.abc import Callable

from linx.domain.errors import BadInput
from linx.domain.session import BUILT_IN, SessionRecord
from linx.ports.prompter import Prompter
from linx.protocols.backends import BUILT_IN_BACKENDS
from linx.services.conversation.parts import ConversationParts
from linx.services.session.session import Session


async def repair_credential(
    session: Session, prompter: Prompter, parts: ConversationParts, say: Callable[[str], None]
) -> bool:
    """Offer to enter a key. Return whether one was stored, so that trying again makes sense."""
    backend, provider = session.record.backend, await _provider_of(session.record, parts)
    if provider is None:
        return False
    question = f"Enter your {provider} API key to store in your Pod, or nothing to skip: "
    backends = () if backend == BUILT_IN else (backend,)
    rotates = backend in BUILT_IN_BACKENDS and BUILT_IN_BACKENDS[backend].rotates_keys
    while key := (await prompter.ask(question, hidden=True) or "").strip():
        try:
            await parts.providers().connect(
                provider, api_key=key, backends=backends, round_robin=rotates
            )
        except BadInput as error:
            # Asked again, or the next paste would be sent as a message.
            say(str(error))
        else:
            await session.restart()
            say(f"Stored the {provider} key in your Pod.")
            return True
    return False


async def _provider_of(record: SessionRecord, parts: ConversationParts) -> str | None:
    """The provider whose key a Session pays with, if linx can pass it one."""
    if record.backend != BUILT_IN:
        paying = await parts.backends().connection(record.backend)
        return paying.provider if paying else parts.backends().get(record.backend).provider
    source = (await parts.models().route(record.model)).source.name
    connected = await parts.providers().status()
    return next((each.provider for each in connected if each.provider == source), None)
