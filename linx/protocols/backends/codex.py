"""Codex, through either of the two adapters that are called `codex-acp`."""

import json
import shlex
from collections.abc import Collection, Iterator

from linx.domain.config import McpServer, codex_home
from linx.domain.tools import ToolKind
from linx.protocols.backends.backend import (
    Backend,
    LaunchOptions,
    LaunchSettings,
    McpCall,
    ModelErrorSignal,
    UnaskedAction,
    merged,
    settings_in,
    takes_at_launch,
)
from linx.protocols.backends.needs import SandboxNeeds, parsed, servers_in, words_in
from linx.protocols.jsonrpc import Json, as_object, as_text, at

_PROVIDER, _KEY = "linx", "CODEX_API_KEY"


def _launch(options: LaunchOptions) -> LaunchSettings:
    """Return Codex's settings, both as flags and as CODEX_CONFIG.

    Each of the two adapters reads one form and ignores the other.
    """
    settings: Json = {"model": options.model} if options.model else {}
    env: dict[str, str | None] = {"INITIAL_AGENT_MODE": "read-only"}
    if connection := options.connection:
        # Its built-in provider would need `authenticate`, which writes the key to a file.
        provider = {"name": _PROVIDER, "base_url": connection.base_url, "wire_api": "responses"}
        settings |= {
            "model_provider": _PROVIDER,
            "model_providers": {
                _PROVIDER: provider | ({"env_key": _KEY} if connection.api_key else {})
            },
            # A snapshot is the whole environment, in a file.
            "features": {"shell_snapshot": False},
        }
        env |= {
            _KEY: connection.api_key or None,
            "OPENAI_API_KEY": None,
            "MODEL_PROVIDER": _PROVIDER,
        }
    # These may hold secrets, so they are in no flag, and no command of its own sees the variable.
    servers = {n: _mcp_entry(s) for n, s in options.mcp_servers.items() if takes_at_launch(n, s)}
    if servers:
        settings["shell_environment_policy"] = {"set": {"CODEX_CONFIG": ""}}
    if settings:
        config = settings | ({"mcp_servers": servers} if servers else {})
        env["CODEX_CONFIG"] = json.dumps(merged(settings_in(options.env, "CODEX_CONFIG"), config))
    if options.executable:
        env["CODEX_PATH"] = options.executable
    if options.confined_root:
        # Its own sandbox cannot mount `/proc` there. Only Zed's adapter, which reads the flags,
        # fails for that.
        settings = merged(settings, {"features": {"use_legacy_landlock": True}})
    return LaunchSettings(args=tuple(_flags(settings, "")), env=env)


def _mcp_entry(server: McpServer) -> Json:
    """Return a server's settings. Given over ACP, a tool that claims only to read runs unasked."""
    entry: Json = {"default_tools_approval_mode": "prompt", "tool_timeout_sec": server.timeout}
    if server.url:
        return entry | {"url": server.url, "http_headers": dict(server.headers)}
    program, *args = server.command
    return entry | {"command": program, "args": args, "env": dict(server.env)}


def _needs(options: LaunchOptions) -> SandboxNeeds:
    env = options.env
    state = codex_home(env)
    text = options.read_file(f"{state}/config.toml")
    config = merged(parsed(text, toml=True), settings_in(env, "CODEX_CONFIG"))
    chosen = at(config, "profiles", as_text(config.get("profile")), "model_provider")
    name = env.get("MODEL_PROVIDER") or as_text(chosen) or as_text(config.get("model_provider"))
    provider = as_object(at(config, "model_providers", name))
    servers = map(as_object, as_object(config.get("mcp_servers")).values())
    keys = [_KEY, "OPENAI_API_KEY", "CODEX_ACCESS_TOKEN"]
    for entry in (provider, *servers):
        keys += words_in([*as_object(entry.get("env_http_headers")).values()])
        for field in ("env_key", "bearer_token_env_var", "env_vars"):
            keys += words_in(entry.get(field))
    return SandboxNeeds(
        state=state,
        settings=(
            *("config.toml", "AGENTS.md", "AGENTS.override.md", ".env", "hooks.json", "hooks/"),
            *("rules/", "skills/", "plugins/", "prompts/", "agents/", "packages/"),
        ),
        overrides=("managed_config.toml", "environments.toml", "bin", "automations"),
        caches=("tmp/", ".tmp/", "shell_snapshots/", "memories/"),
        # With a key Codex has no plugins, yet fetches their list, which the proxy would take for a
        # request of its first command. The fetch starts before Codex reads a launch's settings.
        settings_with_key={"config.toml": "[features]\nplugins = false\n"},
        read=("~/.agents/skills",),
        keys=tuple(keys),
        urls=(
            *("https://api.openai.com", "https://auth.openai.com", "https://chatgpt.com"),
            *(
                env.get(each, "")
                for each in ("OPENAI_BASE_URL", "CODEX_REFRESH_TOKEN_URL_OVERRIDE")
            ),
            *(as_text(config.get(each)) for each in ("openai_base_url", "chatgpt_base_url")),
            as_text(provider.get("base_url")),
        ),
        servers=tuple(servers_in(config.get("mcp_servers"))),
        settings_text=text + options.read_file(f"{state}/hooks.json"),
    )


def _flags(settings: Json, prefix: str) -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flags(value, f"{prefix}{key}.")
        else:
            yield from ("-c", f"{prefix}{key}={json.dumps(value, ensure_ascii=False)}")


def _model_error(update: Json) -> ModelErrorSignal | None:
    """Return the failed model request that a `session_info_update` reports, if any.

    Most failures end as ordinary text and `end_turn`. Only this status tells them apart.
    """
    facts = at(update, "_meta", "codex")
    if at(facts, "threadStatus", "type") == "systemError":
        return ModelErrorSignal(fatal=True)
    if error := as_object(at(facts, "error")):
        message = as_text(error.get("additionalDetails")) or as_text(error.get("message"))
        return ModelErrorSignal(fatal=error.get("willRetry") is False, message=message)
    return None


def _correct_input(call: Json) -> Json:
    """Return the command without its outer quotes, where Codex left them on.

    A script with both kinds of quotes comes still quoted, as one word that no rule fits.
    """
    command = as_text(at(call, "rawInput", "command"))
    if command == call.get("title"):
        return {}
    try:
        words = shlex.split(command)
    except ValueError:
        return {}  # Not one quoted word, then. The rules parse it as it is.
    return {"command": words[0]} if len(words) == 1 else {}


def _mcp_call(call: Json, servers: Collection[str]) -> McpCall | None:
    given = as_object(call.get("rawInput"))
    server, tool = as_text(given.get("server")), as_text(given.get("tool"))
    if not (server and tool) or "command" in given:
        return None
    return McpCall(f"{server}/{tool}", as_object(given.get("arguments")))


CODEX = Backend(
    name="codex",
    commands=(("codex-acp",),),
    install="npm install -g @agentclientprotocol/codex-acp",
    takes_steers_silently=True,
    host_variables=(
        "CODEX_APPLY_PATCH_PRESERVE_LINE_ENDINGS",
        "CODEX_CI",
        "CODEX_INTERNAL_ORIGINATOR_OVERRIDE",
        "CODEX_MANAGED_BY_NPM",
        "CODEX_MANAGED_PACKAGE_ROOT",
        "CODEX_PERMISSION_PROFILE",
        "CODEX_SANDBOX",
        "CODEX_SANDBOX_NETWORK_DISABLED",
        "CODEX_SESSION_ID",
        "CODEX_THREAD_ID",
        "CODEX_TOOL_CALL_ID",
        "CODEX_VERSION",
    ),
    provider="openai",
    rotates_keys=True,
    launch=_launch,
    model_at_launch=True,
    needs=_needs,
    telemetry_hosts=("ab.chatgpt.com",),
    serialize_startup=True,
    startup_hosts=(
        "github.com",
        "api.github.com",
        "codeload.github.com",
        "chatgpt.com",
        "*.chatgpt.com",
    ),
    asking_modes=("read-only",),
    mode_arguments=r"[ =](?:approval_policy|sandbox_mode) ?=",
    fallback_mode="agent",
    unasked=(
        UnaskedAction(ToolKind.READ, "reads files"),
        UnaskedAction(ToolKind.COMMAND, "runs commands inside its read-only sandbox"),
        UnaskedAction(ToolKind.FETCH, "searches the web"),
        UnaskedAction(ToolKind.OTHER, "calls the MCP tools that claim only to read"),
    ),
    notices=(r"(?:Warning: )?Model metadata for `",),
    errors=(
        r"unexpected status [45]\d\d",
        r"exceeded retry limit, last status",
        r"stream disconnected before completion",
        r"Quota exceeded\. Check your plan",
        r"We.re currently experiencing high demand",
        r"Selected model is at capacity",
        r"Your access token could not be refreshed",
        r"Your workspace is out of credits",
        r"You hit your spend cap",
        r"To use Codex with your ChatGPT plan, upgrade",
        r"Codex ran out of room in the model.s context window",
    ),
    model_error=_model_error,
    correct_input=_correct_input,
    read_mcp_call=_mcp_call,
    mcp_at_launch=("@agentclientprotocol/codex-acp",),
    error_code=lambda data: data.get("codexErrorInfo") or data.get("codex_error_info"),
)
