"""Mending a refused or missing key without leaving the Session."""

from collections.abc import Callable

from linx.domain.session import BUILT_IN
from linx.services.conversation.parts import ConversationParts
from linx.services.conversation.prompter import Prompter
from linx.services.session import Session


async def repair_credential(
    session: Session, prompter: Prompter, parts: ConversationParts, say: Callable[[str], None]
) -> bool:
    """Offer to enter a key. Return whether one was stored, so that trying again makes sense."""
    backend, provider = session.record.backend, await parts.provider_of(session.record)
    if provider is None:
        return False
    key = await prompter.ask(
        f"Enter your {provider} API key to store in your Pod, or nothing to skip: ", hidden=True
    )
    if not key or not key.strip():
        return False
    backends = () if backend == BUILT_IN else (backend,)
    await parts.providers().connect(provider, api_key=key, backends=backends)
    await session.restart()
    say(f"Stored the {provider} key in your Pod.")
    return True
