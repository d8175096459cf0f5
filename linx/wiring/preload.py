"""The slow imports that lie ahead of a Conversation, for a screen to make before it needs them."""

from linx.domain.config import Config
from linx.domain.session import BUILT_IN
from linx.ports.session import SessionOptions

_CONVERSATION = (
    "linx.services.conversation.first_run",
    "linx.services.conversation.conversation",
    "linx.services.session.sessions",
    "linx.adapters.journal.folders",
)
_BUILT_IN_AGENT = (
    "linx.adapters.model.runtime",
    "linx.services.agent.agent",
    "linx.services.agent.toolbox",
)
_BACKEND = ("linx.adapters.acp.driver", "linx.adapters.acp.transports", "linx.services.backends")


def modules_ahead(options: SessionOptions, config: Config) -> list[str]:
    """Return the modules that opening a Conversation would import, each with many others."""
    modules = list(_CONVERSATION)
    if options.backend in (None, BUILT_IN):
        modules += _BUILT_IN_AGENT
    # Which agent a Session had is known only once it is resumed.
    if options.backend not in (None, BUILT_IN) or options.resume is not None:
        modules += _BACKEND
    if config.mcp_servers:
        modules.append("linx.adapters.mcp.servers")
    return modules
