"""What linx has to know about a kind of ACP agent. The defaults fit one that it does not know."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase

import attrs

from linx.domain.config import McpServer
from linx.domain.errors import AgentFailure, BadInput, FailureClass
from linx.domain.providers import Connection
from linx.domain.tools import ToolKind
from linx.protocols.backends.needs import SandboxNeeds
from linx.protocols.jsonrpc import Json, as_object, as_text, at, objects

# For a gateway that takes no key. With none at all, an agent would send it the user's own sign-in.
NO_KEY = "none"


@attrs.frozen(kw_only=True)
class LaunchOptions:
    """What one start of the agent is to use. `env` is what it would otherwise get."""

    connection: Connection | None = None
    # The provider's own address. In a sandbox, the connection has that of linx's gateway.
    provider_url: str | None = None
    model: str | None = None
    executable: str | None = None
    env: Mapping[str, str] = attrs.field(factory=dict)
    cwd: str = ""
    # It starts in the sandbox, and there as root.
    confined: bool = False
    confined_root: bool = False
    # Returns the text of one of the agent's settings files, or "" if it cannot be read.
    read_file: Callable[[str], str] = lambda path: ""
    # 32 random hex digits, new for each start.
    nonce: str = attrs.field(default="", repr=False)
    mcp_servers: Mapping[str, McpServer] = attrs.field(factory=dict, repr=False)
    # The text of each `.mcp.json` in its folder and those above.
    mcp_files: tuple[str, ...] = attrs.field(default=(), repr=False)


@attrs.frozen(kw_only=True)
class LaunchSettings:
    """What a backend adds to its command and environment. A variable set to None is removed."""

    args: tuple[str, ...] = ()
    env: Mapping[str, str | None] = attrs.field(factory=dict)
    # A mode in which it asks, if these settings add one.
    asking_mode: str | None = None


@attrs.frozen(kw_only=True)
class ModelErrorSignal:
    """A sign that a request to the model failed: for good, or else to be tried again."""

    fatal: bool
    message: str = ""


@attrs.frozen
class UnaskedAction:
    """Something that the agent does without asking; of commands, perhaps `only` these."""

    kind: ToolKind
    description: str
    only: tuple[str, ...] = ()

    def escapes(self, rule: str) -> bool:
        """Return whether this action could get past the deny rule."""
        kind, _, glob = (piece.strip() for piece in rule.partition(":"))
        if kind.lower() != ("tool" if self.kind is ToolKind.OTHER else self.kind):
            return kind == "*"
        overlaps = (fnmatchcase(each, glob) or glob.startswith(f"{each} ") for each in self.only)
        return not self.only or any(overlaps)


@attrs.frozen
class McpCall:
    """A call of an MCP tool. `tool` is as in `Request.tool`. `arguments` replace the agent's."""

    tool: str
    arguments: Json | None = None


def takes_at_launch(name: str, server: McpServer) -> bool:
    """Return whether a server can go in the settings of an adapter in `Backend.mcp_at_launch`."""
    is_one_kind = bool(server.command) != bool(server.url) and server.transport == "http"
    return is_one_kind and re.fullmatch(r"[\w-]+", name, re.A) is not None


def split_tool(joined: str, gap: str, servers: Collection[str]) -> str:
    """Return `SERVER/TOOL` for two names that an agent has joined with `gap`.

    If not exactly one of the servers fits, it is `/` and the joined name.
    """
    starts = {name: re.sub(r"[^\w-]", "_", name, flags=re.A) + gap for name in servers}
    fitting = [name for name, start in starts.items() if joined.startswith(start)]
    if len(fitting) != 1:
        return f"/{joined}"
    return f"{fitting[0]}/{joined.removeprefix(starts[fitting[0]])}"


def prefixed_mcp_call(call: Json, servers: Collection[str]) -> McpCall | None:
    """Read a call whose tool is named `mcp__SERVER__TOOL`, as Claude and its like name them."""
    name = as_text(at(call, "_meta", "claudeCode", "toolName")) or as_text(call.get("title"))
    # An adapter's own file tools may be named so too, and have their proper kinds.
    if call.get("kind", "other") != "other" or not re.fullmatch(r"mcp__[\w-]+__[\w.-]+", name):
        return None
    joined = name.removeprefix("mcp__")
    if server := as_text(at(call, "_meta", "claudeCode", "mcpServer", "name")):
        servers = [server]
    tool = split_tool(joined, "__", servers)
    is_plain = tool.startswith("/") and joined.count("__") == 1
    return McpCall(joined.replace("__", "/") if is_plain else tool)


def only_model_used(meta: Json) -> str:
    """Return the model that a turn's quota was counted for, if that is just one."""
    used = objects(at(meta, "quota", "model_usage"))
    return as_text(used[0].get("model")) if len(used) == 1 else ""


def _openai_variables(options: LaunchOptions) -> LaunchSettings:
    if (connection := options.connection) is None:
        return LaunchSettings()
    key = connection.api_key or NO_KEY
    return LaunchSettings(env={"OPENAI_API_KEY": key, "OPENAI_BASE_URL": connection.base_url})


@attrs.frozen(kw_only=True)
class Backend:
    """How to start one kind of agent, keep it asking, and read what it reports."""

    name: str
    # The first whose program is on PATH is used.
    commands: tuple[tuple[str, ...], ...]
    env: Mapping[str, str] = attrs.field(factory=dict)
    install: str | None = None
    # The oldest major version of Node.js for what `install` gets, where 20 is not enough.
    needs_node: int | None = None
    # Advice for the user of an adapter that should be replaced, from its name and version.
    outdated: Callable[[str, str], str | None] = lambda name, version: None
    # What it sets for the commands that it runs. These describe its own session, and no other.
    host_variables: tuple[str, ...] = ()
    # The ACP sign-in method that the user named.
    auth_method: str | None = None
    # The provider whose key it takes when no gateway is marked for it.
    provider: str | None = None
    # A key that is entered for it in a Session makes all its provider's keys take turns.
    rotates_keys: bool = False
    launch: Callable[[LaunchOptions], LaunchSettings] = _openai_variables
    model_at_launch: bool = False
    # The names of its adapters that ignore that, and have to be told once the session is open.
    ignore_launch_model: tuple[str, ...] = ()
    # It lists a model as PROVIDER/ID.
    models_have_provider: bool = False

    # What it needs in a sandbox, from the user's variables and the user's settings for it.
    needs: Callable[[LaunchOptions], SandboxNeeds] = lambda options: SandboxNeeds()
    # Globs for the hosts that it calls of its own accord as it starts, and works without.
    startup_hosts: tuple[str, ...] = ()
    # Those that get its telemetry. That goes on while a command runs.
    telemetry_hosts: tuple[str, ...] = ()
    # It renews its sign-in as it starts, with no lock. Two at once would spend one token twice.
    serialize_startup: bool = False

    # Modes in which it asks. It is put in the first one that it offers.
    # Empty if it has only the one that `launch` adds.
    asking_modes: tuple[str, ...] = ("default", "ask")
    # Its own mode for planning, if it asks in that too.
    plan_mode: str | None = None
    # The tool by which it asks to leave that mode, if a call of it may come with no plan.
    plan_tool: str | None = None
    # Where it drafts a plan, from its variables. In plan mode it may write there, and only there.
    plan_folder: Callable[[Mapping[str, str]], str | None] = lambda env: None
    # A steer that comes while it waits for an answer is put off until the end of its work.
    defers_steers_while_asking: bool = False
    # Unless a tool runs, it cuts its step short for a steer, and sends no update that says so.
    takes_steers_silently: bool = False
    # The `_meta` that opens a session, given whether it is to ask.
    session_meta: Callable[[LaunchOptions, bool], Json] = lambda options, asks: {}
    # Finds the user's own choice of a mode in its arguments, named by the last group if by any.
    mode_arguments: str | None = None
    # Where it starts when it ignores those arguments. Nobody chose that, and it does not ask.
    fallback_mode: str | None = None
    unasked: tuple[UnaskedAction, ...] = (
        UnaskedAction(ToolKind.READ, "may read files"),
        UnaskedAction(ToolKind.OTHER, "may call MCP tools"),
    )

    # Its reasoning tokens are in neither its output nor its total.
    total_omits_reasoning: bool = False
    # The tokens that it gives for a turn are only those of the last request.
    counts_last_request_only: bool = False
    # Finds the models whose price it knows, where it makes up a cost for the others.
    priced_models: str = ""

    # The openings of what it sends as the agent's text, and is not.
    notices: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    # Reads a `session_info_update`.
    model_error: Callable[[Json], ModelErrorSignal | None] = lambda update: None
    # The model that answered, from the `_meta` of a `usage_update` or a prompt's result.
    answering_model: Callable[[Json], str] = only_model_used
    # The provider's error code, from the `data` of an error reply.
    error_code: Callable[[Json], object] = lambda data: data.get("code")
    # What a tool call's input lacks or has wrong, from all of the call's fields.
    correct_input: Callable[[Json], Json] = lambda call: {}
    # A tool call's output, without what the agent has put around it.
    correct_output: Callable[[str], str] = lambda output: output
    # Corrects the tool call of a permission request.
    correct_request: Callable[[Json], Json] = lambda call: call
    # Tells from all of a call's fields, and `mcp_servers`, whether it is an MCP tool's.
    read_mcp_call: Callable[[Json, Collection[str]], McpCall | None] = prefixed_mcp_call
    # The names of the MCP servers that linx gave this start of it.
    mcp_servers: tuple[str, ...] = ()
    # The names of its adapters that get those from `launch`, which makes them ask about each call.
    mcp_at_launch: tuple[str, ...] = ()
    # Says why it will not use them, where it would keep silent about that.
    ignores_mcp: Callable[[LaunchOptions], str | None] = lambda options: None

    def mcp_call(self, call: Json) -> McpCall | None:
        return self.read_mcp_call(call, self.mcp_servers)

    def chosen_mode(self, arguments: Sequence[str]) -> str | None:
        """Return the mode that the user's arguments name, "" if they imply one, and else None."""
        found = self.mode_arguments and re.search(self.mode_arguments, " ".join(["", *arguments]))
        return (found[found.lastindex] if found.lastindex else "") if found else None


class BackendNotInstalled(AgentFailure):
    """None of a backend's commands can be run. The message says how to install it."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.command = backend.name, backend.commands[0][0]
        where = "is not a program that can be run" if "/" in self.command else "is not on PATH"
        step = f"Install it with `{backend.install}`"
        if backend.needs_node:
            step += f", which needs Node.js {backend.needs_node} or later"
        if backend.install is None:
            step = f"Install it, or correct [backends.{backend.name}] in config.toml"
        super().__init__(
            f"Cannot start {backend.name}: {self.command} {where}. {step}.",
            FailureClass.ENVIRONMENT,
        )


def without_version(base_url: str) -> str:
    """Return the address without its `/v1`, for agents that add the version themselves."""
    return re.sub(r"/v1(beta)?/?$", "", base_url)


def settings_in(env: Mapping[str, str], variable: str) -> Json:
    """Return the JSON object in the variable, which is empty if the variable is not set."""
    try:
        return as_object(json.loads(env.get(variable) or "{}"))
    except ValueError as error:
        raise BadInput(f"{variable} is not JSON: {error}. Correct or unset it.") from error


def merged(below: Json, above: Json) -> Json:
    """Merge two objects at every depth. Where both have a value, that of `above` wins."""
    return below | {
        key: merged(as_object(below.get(key)), value) if isinstance(value, dict) else value
        for key, value in above.items()
    }
