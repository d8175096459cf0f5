"""What a Conversation works with."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from linx.domain.session import SessionRecord
from linx.ports.clock import Clock
from linx.ports.log import Log
from linx.ports.session import SessionOptions
from linx.services.account import Account
from linx.services.session.session import Session
from linx.services.session.sessions import Sessions

if TYPE_CHECKING:
    from linx.services.acp.backends import Backends
    from linx.services.approval.approvals import Approvals
    from linx.services.approval.judge import Judge
    from linx.services.models import Models
    from linx.services.providers import Providers
    from linx.services.symphony.symphony import Symphony


@attrs.frozen(kw_only=True)
class ConversationParts:
    """The factories are called when first needed, so that the screen is up sooner."""

    sessions: Sessions
    account: Account
    clock: Clock
    log: Log
    approvals: Callable[[], "Approvals"]
    providers: Callable[[], "Providers"]
    judge: Callable[[SessionRecord], "Judge"]
    symphony: Callable[[Session, SessionOptions], "Symphony"]
    backends: Callable[[], "Backends"]
    models: Callable[[], "Models"]
