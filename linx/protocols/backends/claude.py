"""Claude Code, through `claude-agent-acp` or its forerunner `claude-code-acp`."""

import json
import re

from linx._util.json_data import from_json_text
from linx.domain.config import claude_home
from linx.domain.tools import ToolKind
from linx.protocols.backends.backend import (
    NO_KEY,
    Backend,
    LaunchOptions,
    LaunchSettings,
    UnaskedAction,
    only_model_used,
    without_version,
)
from linx.protocols.backends.needs import SandboxNeeds, parsed, servers_in, variables_in
from linx.protocols.jsonrpc import Json, as_object, as_text, at

_INSTALL = "npm install -g @agentclientprotocol/claude-agent-acp"
_OLD_ADAPTER, _NODE = "@zed-industries/claude-code-acp", 22
_OTHER_SIGN_INS = (
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
)

# A repo's own .claude/settings.json can allow anything, unasked. An `ask` rule outranks it.
_ALWAYS_ASK = ("Bash", "Edit", "NotebookEdit", "WebFetch", "Write", "mcp__*")

# Each string in JSON, of which only the key of an object is captured.
_KEY_OF_OBJECT = r'''("(?:\\.|[^"\\])*")(?=\s*:\s*[{/])|"(?:\\.|[^"\\])*"'''

_DEFAULTS = {
    # Its own ten retries are three minutes of silence, even for a refused key.
    "CLAUDE_CODE_MAX_RETRIES": "5",
    # With either of these, it goes on working and spending after its turn, unseen.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
}


def _launch(options: LaunchOptions) -> LaunchSettings:
    env: dict[str, str | None] = {
        name: options.env.get(name, value) for name, value in _DEFAULTS.items()
    }
    if connection := options.connection:
        env |= dict.fromkeys(_OTHER_SIGN_INS)
        env["ANTHROPIC_API_KEY"] = connection.api_key or NO_KEY
        env["ANTHROPIC_BASE_URL"] = without_version(connection.base_url)
        # It then ignores the keys and addresses under `env` in its settings files.
        env["CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"] = "1"
        if options.confined:
            # These calls are refused, and one during a command would be taken for the command's.
            env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    if options.model:
        env["ANTHROPIC_MODEL"] = options.model
        # It would ask for the newest Opus in place of an older one.
        env["CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP"] = "1"
    if options.executable:
        env["CLAUDE_CODE_EXECUTABLE"] = options.executable
    return LaunchSettings(env=env)


def _session_meta(options: LaunchOptions, asks: bool) -> Json:
    """Return settings that outrank the user's and the repo's, as those outrank the environment.

    They go on a command line, so the key cannot be among them.
    """
    pinned = {"ANTHROPIC_MODEL": options.model} if options.model else {}
    if connection := options.connection:
        # Given an empty token, the old adapter would send a bare `Bearer` beside the key.
        pinned |= {name: "" for name in _OTHER_SIGN_INS if name != "ANTHROPIC_AUTH_TOKEN"}
        pinned["ANTHROPIC_BASE_URL"] = without_version(connection.base_url)
    settings: Json = {"env": pinned}
    if asks:
        # The old adapter's Claude takes no star there, so each server is named too.
        servers = (re.sub(r"[^\w-]", "_", name, flags=re.A) for name in options.mcp_servers)
        settings["permissions"] = {"ask": [*_ALWAYS_ASK, *(f"mcp__{name}" for name in servers)]}
        # In its plan mode it would else let a classifier of its own judge calls, and bill for that.
        settings["useAutoModeDuringPlan"] = False
    # With no terminal it starts a repo's servers unasked. linx passes on those that the user has
    # agreed to. The text is not parsed, as Claude may read a file that a stricter parser refuses.
    keys = (key for text in options.mcp_files for key in re.findall(_KEY_OF_OBJECT, text))
    if names := [from_json_text(key) or key[1:-1] for key in dict.fromkeys(keys) if key]:
        settings["disabledMcpjsonServers"] = names
    return {"claudeCode": {"options": {"extraArgs": {"settings": json.dumps(settings)}}}}


def _needs(options: LaunchOptions) -> SandboxNeeds:
    folder = options.env.get("CLAUDE_CONFIG_DIR")
    state, account_file = claude_home(options.env), f"{folder or '~'}/.claude.json"
    text, account = (
        options.read_file(f"{state}/settings.json"),
        parsed(options.read_file(account_file)),
    )
    in_settings = as_object(parsed(text).get("env"))
    env = {**options.env, **{name: as_text(value) for name, value in in_settings.items()}}
    servers = as_object(account.get("mcpServers"))
    servers |= as_object(at(account, "projects", options.cwd, "mcpServers"))
    keys = ["ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS", *_OTHER_SIGN_INS]
    urls = ["https://api.anthropic.com", "https://platform.claude.com"]
    urls += [url for name, url in env.items() if re.fullmatch(r"ANTHROPIC_\w*BASE_URL", name)]
    if env.get("CLAUDE_CODE_USE_BEDROCK"):
        keys += ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"]
        region = env.get("AWS_REGION") or "us-east-1"
        urls += [
            f"https://{each}.{region}.amazonaws.com" for each in ("bedrock", "bedrock-runtime")
        ]
    if env.get("CLAUDE_CODE_USE_VERTEX"):
        region = f"{env.get('CLOUD_ML_REGION') or 'us-east5'}-".removeprefix("global-")
        urls += [f"https://{region}aiplatform.googleapis.com", "https://oauth2.googleapis.com"]
    if env.get("CLAUDE_CODE_USE_FOUNDRY"):
        keys.append("ANTHROPIC_FOUNDRY_API_KEY")
        if resource := env.get("ANTHROPIC_FOUNDRY_RESOURCE"):
            urls.append(f"https://{resource}.services.ai.azure.com")
    return SandboxNeeds(
        state=state,
        settings=(
            *("settings.json", "settings.local.json", "CLAUDE.md", "hooks/", "skills/", "plugins/"),
            *("commands/", "agents/", "rules/", "output-styles/", "workflows/", "routines/"),
        ),
        overrides=(
            *(".config.json", "remote-settings.json", "scheduled_tasks.json", "launch.json"),
            *("daemon.json", "daemon", "jobs", "loop.md", "cowork_plugins", "local"),
        ),
        # `projects` has its memory, and the conversations of every other project.
        caches=(
            "projects/",
            "shell-snapshots/",
            "session-env/",
            "file-history/",
            "backups/",
            "ide/",
        ),
        # This puts `.claude.json` into the folder too.
        env_with_key={"CLAUDE_CONFIG_DIR": state},
        # It names MCP servers, and `claude-code-acp` does not start unless it can write there.
        copied=(account_file,),
        keys=(*keys, *variables_in(servers)),
        urls=tuple(urls),
        servers=tuple(servers_in(servers)),
        settings_text=text + json.dumps(servers),
    )


def _outdated(name: str, version: str) -> str | None:
    remedy = f"Run `{_INSTALL}@latest` with Node.js {_NODE} or later."
    if name == _OLD_ADAPTER:
        return f"claude-code-acp has been replaced, and its default model is retired. {remedy}"
    minor = re.match(r"0\.(\d+)\.", version)
    if name.endswith("/claude-agent-acp") and minor and int(minor[1]) <= 49:
        return f"claude-agent-acp {version} is the old one that npm picks for Node.js 20. {remedy}"
    return None


def _answering_model(meta: Json) -> str:
    name = as_text(meta.get("_claude/model")) or only_model_used(meta)
    # It calls its own error messages the answer of `<synthetic>`.
    return "" if name.startswith("<") else name


def _without_fence(output: str) -> str:
    """Take off the code fence that it adds for an editor which draws Markdown."""
    text = output.strip("\r\n")
    is_fenced = text.startswith("```") and text.endswith("\n```")
    return text.rpartition("\n")[0].partition("\n")[2] if is_fenced else output


CLAUDE = Backend(
    name="claude",
    commands=(("claude-agent-acp",), ("claude-code-acp",)),
    install=_INSTALL,
    needs_node=_NODE,
    outdated=_outdated,
    host_variables=(
        "AI_AGENT",
        "CLAUDECODE",
        "CLAUDE_AGENT_SDK_VERSION",
        "CLAUDE_CODE_CHILD_SESSION",
        "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_EXECPATH",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "CLAUDE_CODE_SESSION_ATTENDED",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_SSE_PORT",
        "CLAUDE_CODE_STARTUP_FAILURE_RESULTS",
        "CLAUDE_EFFORT",
        "CLAUDE_ENV_FILE",
        "CLAUDE_PID",
        "CLAUDE_PLUGIN_ROOT",
        "CLAUDE_PROJECT_DIR",
    ),
    provider="anthropic",
    launch=_launch,
    model_at_launch=True,
    ignore_launch_model=(_OLD_ADAPTER,),
    needs=_needs,
    startup_hosts=("*.anthropic.com", "claude.ai", "*.claude.ai", "*.claude.com"),
    telemetry_hosts=("*.datadoghq.com", "*.sentry.io", "statsig.anthropic.com"),
    asking_modes=("default", "plan"),
    plan_mode="plan",
    plan_tool="ExitPlanMode",
    plan_folder=lambda env: f"{claude_home(env)}/plans",
    defers_steers_while_asking=True,
    session_meta=_session_meta,
    mode_arguments=r" --permission-mode[ =](\S+)",
    fallback_mode="auto",
    unasked=(UnaskedAction(ToolKind.READ, "reads files in the workspace"),),
    priced_models=r"claude|default|fable|haiku|opus|sonnet",
    errors=(
        r"(?:Please run /login · )?API Error: ",
        r"Failed to authenticate[.:] ",
        r"Credit balance is too low",
        r"(?:Invalid (?:API key|auth token)|Not logged in|Authentication (?:required|error)) ·",
        r"(?:OAuth token revoked|Login expired|Anthropic profile login expired) ·",
        r"Login reached its time limit ·",
        r"Your account (?:is on hold and can|does not have access to Claude)",
        r"Your (?:organization has disabled (?:API key|Claude)|apiKeyHelper script is failing)",
        r"Your ANTHROPIC_API_KEY belongs to a disabled organization",
        r"(?:You.re|Your org is) out of (?:extra )?usage",
        r"Your (?:seat type doesn.t include|usage allocation has been|group.s usage limit is set)",
        r"There.s an issue with the selected model \(",
        r"\w+ is experiencing high load[,.] (?:please use /model|Switch to)",
        r"(?:Prompt is too long|Request timed out|Repeated 529 Overloaded errors)(?: ·|\s*$)",
        r"You.ve (?:hit|reached) your [\w -]{0,20}limit",
        r"(?:Claude (?:AI )?usage|\d+-hour|Weekly|Session) limit reached",
    ),
    answering_model=_answering_model,
    error_code=lambda data: data.get("errorKind"),
    correct_output=_without_fence,
)
