"""Tools from outside linx: the state of MCP servers, and the caller's own functions."""

from collections.abc import Callable, Mapping
from enum import StrEnum

import attrs

# In a rule, the server that the caller's functions belong to: `tool:python/NAME`.
FUNCTIONS_SERVER = "python"


@attrs.frozen
class FunctionTool:
    """A Python function as a tool, for `client.session(tools=...)` where the defaults do not fit.

    The name and description default to the function's own. With `needs_approval` off, only a deny
    rule stops a call. A `read_only` one is also offered in a read-only turn and in plan mode.
    """

    function: Callable[..., object]
    name: str = attrs.field(default="", kw_only=True)
    description: str = attrs.field(default="", kw_only=True)
    needs_approval: bool = attrs.field(default=True, kw_only=True)
    read_only: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen
class ToolResult:
    """What an MCP tool gave: text, and the bytes of any images."""

    text: str
    images: tuple[bytes, ...] = ()


class McpState(StrEnum):
    STARTING = "starting"
    READY = "ready"
    FAILED = "failed"
    STOPPED = "stopped"
    # A backend runs it, and linx does not see how it fares.
    WITH_BACKEND = "run by the backend"
    # It is a repo's, and the user has not agreed to it.
    LEFT_OUT = "left out"


@attrs.frozen(kw_only=True)
class McpStatus:
    """How one MCP server is doing. `problem` says why it failed."""

    name: str
    state: McpState
    tools: tuple[str, ...] = ()
    problem: str = ""


@attrs.frozen(kw_only=True)
class RepoServers:
    """The servers in a repo's `.mcp.json`.

    `agreed` is what the user said to exactly these servers, or None if nothing yet.
    """

    file: str
    # Each server's entry by its name, as JSON, with no variable filled in.
    entries: Mapping[str, str]
    agreed: bool | None = None
