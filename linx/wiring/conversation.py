"""What an interactive front-end drives."""

import functools
from typing import TYPE_CHECKING

from linx.ports.prompter import Prompter
from linx.ports.session import SessionOptions
from linx.services.conversation.conversation import Conversation, ConversationParts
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
        backends=lambda: w.backends,
        models=lambda: w.models,
        run_command=_run_command,
    )
    return Conversation(options, prompter, parts)


async def _run_command(conversation: Conversation, name: str, argument: str) -> None:
    from linx.services.conversation.slash import HANDLERS

    await HANDLERS[name](conversation, argument)
