"""What drives a Session: an ACP backend, or the built-in agent."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import attrs

from linx.domain.approval import Decision, FormField, Mode, Request
from linx.domain.config import McpServer
from linx.domain.events import EndReason, Event, SessionNote
from linx.domain.session import SessionRecord
from linx.domain.thread import Attachment, Message
from linx.domain.tools import ToolKind
from linx.domain.usage import ContextUse, Usage
from linx.presentation.commands import split_command

if TYPE_CHECKING:
    from linx.domain.mcp import FunctionTool, McpStatus, RepoServers, ToolResult
    from linx.ports.environment import Environment

PLAN_NOTE = (
    "[From linx] Plan mode is on for this message. Read and think, but change nothing: any change "
    "is refused. Answer with a plan, which the user will approve or correct."
)


def compacted_note(before: ContextUse | None, after: ContextUse | None) -> SessionNote:
    """Return the note that ends a compaction, with the context's tokens where they are known."""
    sizes = ""
    if before and after and after.used < before.used:
        sizes = f" from {before.used:,} to {after.used:,} tokens"
    return SessionNote(f"The context was compacted{sizes}. The record stays whole.")


@attrs.frozen(kw_only=True)
class ExtraTool:
    """A tool that is lent to the built-in agent: a caller's, or an MCP server's.

    If `run` raises a LinxError, the model is told its message.
    """

    name: str
    description: str
    parameters: Mapping[str, Any]
    run: Callable[[Mapping[str, Any]], Awaitable["str | ToolResult"]]
    # What rules call it: `SERVER/TOOL`. A deny rule holds even if it needs no Approval.
    rule_name: str | None = None
    needs_approval: bool = False
    # It changes no file or service of the user's, so a read-only turn may have it.
    read_only: bool = True

    def request(self, arguments: Mapping[str, Any]) -> Request:
        title = self.rule_name or self.name
        return Request(kind=ToolKind.OTHER, title=title, tool=self.rule_name, arguments=arguments)

    def must_ask(self, host: "AgentHost", request: Request) -> bool:
        """Return whether a call takes the approval path.

        One against a deny rule always does, and in plan mode one that may change something.
        """
        if self.needs_approval or (host.record.mode is Mode.PLAN and not self.read_only):
            return True
        return self.rule_name is not None and host.forbids(request)


class ReplySchema(Protocol):
    """A JSON Schema that a reply must fit."""

    @property
    def document(self) -> Mapping[str, Any]: ...

    def fitting_json(self, reply: str) -> str:
        """Return the JSON in a reply, or raise AgentFailure if there is none that fits."""


@attrs.frozen(kw_only=True)
class Prompt:
    """What an agent is given for one turn."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    # Sent to a backend as `_meta`.
    meta: Mapping[str, Any] | None = None
    # The rest is for the built-in agent, for this turn, and is neither shown nor stored.
    instructions: str = ""
    extra_tools: tuple[ExtraTool, ...] = ()
    read_only: bool = False
    schema: ReplySchema | None = None
    # Awaited before tools run. It returns once the turn's checkpoint is complete.
    before_tools: Callable[[], Awaitable[None]] | None = None

    @property
    def is_command(self) -> bool:
        """Whether an agent may take it for a slash command. `/etc/hosts is wrong` is none."""
        return self.text.startswith("/") and split_command(self.text) is not None

    @property
    def compaction(self) -> str | None:
        """For `/compact [TEXT]`, the text: what the summary should keep. Otherwise None."""
        name, argument = split_command(self.text) or ("", "")
        return argument if name == "compact" else None


@attrs.frozen(kw_only=True)
class Steer:
    """A message for an agent that is at work."""

    id: str
    text: str
    attachments: tuple[Attachment, ...] = ()
    # If the agent is done before it takes this, the turn goes on with it as a further prompt.
    # Otherwise it is left to its sender.
    extends_turn: bool = True


class Steers(Protocol):
    """The steers that wait in the running turn, as the agent sees them."""

    async def wait(self) -> None:
        """Wait until a steer is queued."""

    def take(self) -> Steer | None:
        """Take the oldest. Unless it is confirmed before the turn ends, it waits again then."""

    def confirm(self, steer: Steer) -> None:
        """Report that the model has it. That is its place in the Thread."""

    def add_reason(self, text: str, *, stops_turn: bool) -> None:
        """Add why a request was refused. If the turn stops first, the next prompt carries it."""


@attrs.frozen(kw_only=True)
class AgentOptions:
    """How to start an agent, beyond what the Session's record says."""

    # The built-in agent without tools is `linx chat`.
    tools: bool = True
    stream: bool = True
    env: Mapping[str, str] = attrs.field(factory=dict)
    mcp_servers: Mapping[str, McpServer] = attrs.field(factory=dict)
    functions: "tuple[FunctionTool, ...]" = ()
    # Set by the Session that is opened with these options, if it has any server or function.
    mcp: "McpServers | None" = None
    # The vendor's own CLI, for a backend whose ACP command can be told which one to use.
    executable: str | None = None
    # A backend that cannot be put in a mode where it asks is refused, and not only warned of.
    must_ask: bool = False
    # The record's model was named just now, and is not only the one that the Thread had.
    model_was_named: bool = False
    # Likewise the effort, which a backend that cannot take it then refuses.
    effort_was_named: bool = False
    # False where nobody sees the cost, so that a short chat need not load the price list.
    priced: bool = True


@attrs.frozen(kw_only=True)
class AgentCommand:
    """A slash command that the agent offers, without the slash."""

    name: str
    description: str = ""


@attrs.frozen(kw_only=True)
class Outcome:
    """How a turn ended. `usage` is what the agent has not already reported in UsageCounted."""

    reason: EndReason
    usage: Usage = Usage()


class AgentHost(Protocol):
    """The Session, as its agent sees it."""

    @property
    def record(self) -> SessionRecord:
        """Its workspace, model, system text and arguments, and what `remember` kept."""

    @property
    def history(self) -> Sequence[Message]:
        """The active branch before the present prompt."""

    @property
    def turn_id(self) -> str:
        """The id of the Message that opened the running turn."""

    @property
    def steers(self) -> Steers: ...

    @property
    def environment(self) -> "Environment":
        """The Environment for all of the agent's programs and files."""

    def emit(self, event: Event) -> None:
        """Report deltas, a restart, a plan, a tool call or update, a note, or tokens used.

        The Session merges deltas, masks secrets, and adds every other kind of event itself.
        A new Message begins where text or thought follows a tool call.
        """

    def report_context(self, context: ContextUse) -> None:
        """Report how full the context is."""

    def trace(self, stream: str, line: str) -> None:
        """Archive a raw line of `stdin`, `stdout` or `stderr`. Not for chunks of text."""

    def remember(self, **fields: Any) -> None:
        """Change `model`, `agent_session_id`, `command` or `notes` in the record."""

    async def approve(self, request: Request) -> Decision:
        """Take the request down the approval path. Cancelling this closes it as cancelled."""

    def forbids(self, request: Request) -> bool:
        """Whether a deny rule covers the request. Nothing is asked or recorded."""

    async def ask(self, message: str, fields: Sequence[FormField]) -> Mapping[str, Any] | None:
        """Put a structured question. None means that it was not answered."""


class McpServers(Protocol):
    """One Session's MCP servers: those of config.toml, of the caller and of the repo.

    A server that fails costs only its tools: it is reported in a note, and nothing is raised.
    """

    def start(self, host: AgentHost) -> None:
        """Start the servers for the built-in agent, in the background, unless they run."""

    async def tools(self) -> Sequence[ExtraTool]:
        """Return the tools on offer now, after a short wait for the servers that are starting."""

    async def for_backend(self, host: AgentHost) -> Mapping[str, McpServer]:
        """Return the servers for a backend to run, with one that serves the caller's functions."""

    def approves_itself(self, tool: str) -> bool:
        """Return whether linx serves `SERVER/TOOL`, and so asks when the call arrives."""

    def statuses(self) -> Sequence["McpStatus"]: ...

    def restart(self, name: str) -> None:
        """Start one of the built-in agent's servers again, or raise BadInput if there is none."""

    def repo_servers(self) -> "RepoServers | None":
        """Read the repo's `.mcp.json`, if it has one. Raise BadInput if it cannot be used."""

    def decide(self, servers: "RepoServers", *, agreed: bool) -> None:
        """Remember what the person said to these servers, and start or stop them."""

    async def close(self) -> None:
        """End every server. `start` or `for_backend` may follow."""


class Agent(Protocol):
    """The port for whatever answers a Session's prompts: the built-in agent, or a backend.

    Every failure is a LinxError, and an AgentFailure where it has a class.
    """

    @property
    def credential(self) -> str:
        """Who pays, in words, once started: `the gw key in your Pod`, `its own sign-in`."""

    @property
    def commands(self) -> Sequence[AgentCommand]: ...

    @property
    def stderr_tail(self) -> str:
        """The end of its stderr, if it has one."""

    def unenforceable(self, deny_rules: Sequence[str]) -> Sequence[str]:
        """Return a warning for each deny rule that covers what this agent does unasked."""

    async def start(self, host: AgentHost) -> None:
        """Start the agent, and give it the conversation so far, `host.history`.

        It resumes its own session if it can, and is otherwise sent the history.
        """

    async def prompt(self, prompt: Prompt) -> Outcome:
        """Run one turn. Cancelling this stops the turn, and leaves the agent usable.

        An agent that died or would not stop is started again by the next call.
        """

    async def models(self) -> Sequence[str]: ...

    async def set_model(self, model: str) -> None: ...

    async def forget(self) -> None:
        """Drop the context. The next turn knows only `host.history`."""

    async def close(self) -> None:
        """End every process that it started. It may be started again."""


@runtime_checkable
class ControlledAgent(Protocol):
    """What an Agent adds if linx drives it, and does not only watch it.

    It also takes steers from `host.steers`, heeds the record's mode and effort, and answers a
    Prompt's `compaction`.
    """

    def steers_mid_turn(self) -> bool:
        """Return whether it takes a steer at its next step. That is known once it has started."""

    async def efforts(self) -> Sequence[str]:
        """Return the levels of reasoning effort to pick from."""

    async def check_settings(self, record: SessionRecord) -> None:
        """Raise BadInput if it could not keep to this record's mode or effort."""
