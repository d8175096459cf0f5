"""What the front-ends need of the services beyond the SDK. It is not public.

Front-ends import no service module, so this list is all that a change to the services can break
there. Each name is loaded when it is first used, to keep start-up short.
"""

from typing import TYPE_CHECKING

from linx._util.lazy import lazy_names

if TYPE_CHECKING:
    from linx.services.account import Account
    from linx.services.conversation.conversation import Conversation
    from linx.services.delivery.run import Run
    from linx.services.session.session import Session
    from linx.services.setup.setup import LoopSetup

__all__ = ["Account", "Conversation", "LoopSetup", "Run", "Session"]

if not TYPE_CHECKING:
    __getattr__ = lazy_names(
        __name__,
        {
            "services.account": "Account",
            "services.conversation.conversation": "Conversation",
            "services.delivery.run": "Run",
            "services.session.session": "Session",
            "services.setup.setup": "LoopSetup",
        },
    )
