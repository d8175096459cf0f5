"""Chat with models, steer coding agents and hand them a backlog.

    print(linx.ask("What is a Pod?"))

    async with linx.open() as client, client.session("codex", allow=["edit:src/**"]) as session:
        await session.prompt("Fix the failing checkout test")

`linx.events` has the events, `linx.types` the values that methods take and return, and
`linx.extend` the ports for adapters of your own. Every other module is internal.

Each name is loaded when it is first used, so importing this package costs almost nothing.
"""

__version__ = "0.2.0"

# Type checkers take this name as true. Importing it from `typing` would double our start-up.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from linx import events as events
    from linx import extend as extend
    from linx import types as types
    from linx.api.client import Client, ask, open
    from linx.domain.approval import Approval, Question, Verdict
    from linx.domain.config import McpServer
    from linx.domain.delivery.backlog import Backlog
    from linx.domain.delivery.issue import Delivery, Issue, Task
    from linx.domain.delivery.policy import RunOptions
    from linx.domain.errors import AgentFailure, BadInput, LinxError, NotSignedIn, StorageError
    from linx.domain.events import Event
    from linx.domain.mcp import FunctionTool
    from linx.domain.thread import Message
    from linx.domain.turn import Turn
    from linx.frontends.web.start import serve_web
    from linx.services.session.session import Session
    from linx.services.session.threads import Thread
    from linx.services.symphony import Symphony

__all__ = [
    "AgentFailure",
    "Approval",
    "Backlog",
    "BadInput",
    "Client",
    "Delivery",
    "Event",
    "FunctionTool",
    "Issue",
    "LinxError",
    "McpServer",
    "Message",
    "NotSignedIn",
    "Question",
    "RunOptions",
    "Session",
    "StorageError",
    "Symphony",
    "Task",
    "Thread",
    "Turn",
    "Verdict",
    "ask",
    "open",
    "serve_web",
]

_MODULES = {
    "api.client": "Client ask open",
    "domain.approval": "Approval Question Verdict",
    "domain.delivery.backlog": "Backlog",
    "domain.errors": "AgentFailure BadInput LinxError NotSignedIn StorageError",
    "domain.events": "Event",
    "domain.delivery.issue": "Delivery Issue Task",
    "domain.delivery.policy": "RunOptions",
    "domain.config": "McpServer",
    "domain.mcp": "FunctionTool",
    "domain.thread": "Message",
    "domain.turn": "Turn",
    "frontends.web.start": "serve_web",
    "services.session.session": "Session",
    "services.symphony": "Symphony",
    "services.session.threads": "Thread",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        from linx._util.lazy import lazy_names

        if name in ("events", "extend", "types"):
            return __import__(f"linx.{name}", fromlist=[name])
        return lazy_names(__name__, _MODULES)(name)

    def __dir__():
        return [*__all__, "__version__"]
