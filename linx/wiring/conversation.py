"""What an interactive front-end drives."""

import functools
from typing import TYPE_CHECKING

from linx.domain.session import BUILT_IN, SessionRecord
from linx.services.conversation.conversation import Conversation
from linx.services.conversation.parts import ConversationParts
from linx.services.conversation.prompter import Prompter
from linx.services.session_options import SessionOptions
from linx.wiring.sessions import judge

if TYPE_CHECKING:
    from linx.wiring import Wiring


def conversation(w: "Wiring", options: SessionOptions, prompter: Prompter | None) -> Conversation:
    parts = ConversationParts(
        sessions=w.sessions,
        account=w.account,
        clock=w.clock,
        log=w.log,
        approvals=lambda: w.approvals,
        providers=lambda: w.providers,
        judge=functools.partial(judge, w),
        symphony=w.symphony,
        provider_of=functools.partial(_provider_of, w),
    )
    return Conversation(options, prompter, parts)


async def _provider_of(w: "Wiring", record: SessionRecord) -> str | None:
    if record.backend != BUILT_IN:
        paying = await w.backends.connection(record.backend)
        return paying.provider if paying else w.backends.get(record.backend).provider
    source = (await w.models.route(record.model)).source.name
    return next((c.provider for c in await w.providers.status() if c.provider == source), None)
