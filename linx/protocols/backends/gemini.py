"""The Gemini CLI, which speaks ACP itself."""

import re
import sys
from collections.abc import Collection
from pathlib import PurePosixPath

from linx._util.json_data import object_in
from linx.domain.config import gemini_home
from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.tools import ToolKind
from linx.protocols.backends.backend import (
    NO_KEY,
    Backend,
    LaunchOptions,
    LaunchSettings,
    McpCall,
    UnaskedAction,
    split_tool,
    without_version,
)
from linx.protocols.backends.needs import (
    STRING_OR_COMMENT,
    SandboxNeeds,
    parsed,
    servers_in,
    variables_in,
)
from linx.protocols.jsonrpc import Json, as_object, as_text, at, objects, text_of

_OTHER_SIGN_INS = (
    *("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI"),
    *("CLOUD_SHELL", "GEMINI_CLI_USE_COMPUTE_ADC"),
)
# The values of `security.auth.selectedType` with which it reads the key from its environment.
_KEY_SIGN_INS = ("", "gemini-api-key", "gateway")
_SYSTEM_FOLDER = (
    "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
)
_FOLDER = r"(?s)\[(?:current working directory|in) (.*?)\](?: \(| \[background\]|\Z)"

_READ_ONLY_COMMANDS = (
    *("cat", "cd", "cut", "echo", "find", "grep", "head", "id", "ls", "nl", "paste", "pwd", "rev"),
    *("rg", "sed", "seq", "stat", "tac", "tail", "tr", "uname", "uniq", "wc", "which", "whoami"),
    *("git branch", "git diff", "git log", "git show", "git status"),
)


def _launch(options: LaunchOptions) -> LaunchSettings:
    env: dict[str, str | None] = {}
    if connection := options.connection:
        _require_key_sign_in(options, connection.provider)
        env |= dict.fromkeys(_OTHER_SIGN_INS)
        env["GEMINI_API_KEY"] = connection.api_key or NO_KEY
        env["GOOGLE_GEMINI_BASE_URL"] = without_version(connection.base_url)
    return LaunchSettings(args=("-m", options.model) if options.model else (), env=env)


def _require_key_sign_in(options: LaunchOptions, provider: str) -> None:
    """Raise AgentFailure if Gemini's settings select a sign-in that makes it ignore the key.

    Nothing outranks that setting safely. `authenticate` deletes the user's sign-in. A system
    settings file would replace the administrator's. GEMINI_CLI_AUTH_OVERRIDE is forgotten ten
    seconds after the start, and is saved along with any other change to the user's settings.
    """
    env = options.env
    system = env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or f"{_SYSTEM_FOLDER}/settings.json"
    beside_system = str(PurePosixPath(system).parent / "system-defaults.json")
    defaults = env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or beside_system
    user = f"{gemini_home(env, env.get('HOME') or '~')}/settings.json"
    workspace = f"{options.cwd}/.gemini/settings.json"
    for path in (system, workspace, user, defaults):
        selected = _selected_sign_in(options.read_file(path))
        if selected not in _KEY_SIGN_INS:
            step = "Ask your administrator to change it."
            if path == workspace:
                step = "Remove that setting."
            elif path == user:
                step = (
                    "Remove that setting, or keep it and give linx's Gemini a folder of its own: "
                    'env = { GEMINI_CLI_HOME = "FOLDER" } under [backends.gemini] in config.toml.'
                )
            raise AgentFailure(
                f"gemini would ignore the {provider} key and address in your Pod, since {path} "
                f"sets security.auth.selectedType to {selected}. {step} "
                f"To use that sign-in instead, run `linx ai disconnect {provider}`.",
                FailureClass.AUTH,
            )
        # The workspace's file counts only in a folder that Gemini trusts, so it settles nothing.
        if selected and path != workspace:
            return


def _selected_sign_in(settings: str) -> str:
    """Return `selectedType` from the text of a settings file, which may have comments."""
    found = re.search(r'"selectedType"\s*:\s*"(.*?)"', re.sub(STRING_OR_COMMENT, r"\1", settings))
    return found[1] if found else ""


def _needs(options: LaunchOptions) -> SandboxNeeds:
    state = gemini_home(options.env)
    text = options.read_file(f"{state}/settings.json")
    in_file = re.findall(
        r"""(?m)^(?:export )?(\w+) *= *["']?([^\s"']*)""", options.read_file(f"{state}/.env")
    )
    env, servers = {**dict(in_file), **options.env}, parsed(text).get("mcpServers")
    services = ["generativelanguage", "cloudcode-pa", "oauth2", "www", "aiplatform"]
    services += [f"{region}-aiplatform"] if (region := env.get("GOOGLE_CLOUD_LOCATION")) else []
    addresses = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT")
    return SandboxNeeds(
        state=state,
        settings=(
            *("settings.json", "trustedFolders.json", "trusted_hooks.json", "GEMINI.md", "hooks/"),
            *("extensions/", "commands/", "skills/", "agents/", "policies/", "acknowledgments/"),
        ),
        overrides=(".env", "system.md", "bin"),
        # It keeps a ripgrep in `tmp`, and git repositories in `history`.
        caches=("tmp/", "history/"),
        read=("~/.agents/skills", options.env.get("GOOGLE_APPLICATION_CREDENTIALS", "")),
        keys=(
            "GEMINI_API_KEY",
            "GOOGLE_API_KEY",
            "GOOGLE_CLOUD_ACCESS_TOKEN",
            *variables_in(servers),
        ),
        urls=(
            *(f"https://{service}.googleapis.com" for service in services),
            *(env.get(name, "") for name in addresses),
        ),
        servers=tuple(servers_in(servers)),
        settings_text=text,
    )


def _correct_input(call: Json) -> Json:
    """Return a call's command and folder, which Gemini gives only as title and description."""
    if call.get("kind") != "execute" or call.get("rawInput"):
        return {}
    texts = (text_of(item.get("content")) for item in objects(call.get("content")))
    folder = re.match(_FOLDER, next(texts, ""))
    return {"command": call.get("title"), **({"cwd": folder[1]} if folder else {})}


def _ignores_mcp(options: LaunchOptions) -> str | None:
    """Return a warning if the folder is not one that Gemini trusts."""
    env = options.env
    home = gemini_home(env, env.get("HOME") or "~")
    listed = env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or f"{home}/trustedFolders.json"
    trusted = (
        PurePosixPath(folder).parent if level == "TRUST_PARENT" else folder
        for folder, level in object_in(options.read_file(listed)).items()
        if level != "DO_NOT_TRUST"
    )
    settings = options.read_file(f"{home}/settings.json")
    if (
        env.get("GEMINI_CLI_TRUST_WORKSPACE") == "true"
        or re.search(r'"folderTrust"\s*:\s*\{[^}]*"enabled"\s*:\s*false', settings)
        or any(map(PurePosixPath(options.cwd).is_relative_to, trusted))
    ):
        return None
    return (
        "gemini uses MCP servers and Python tools only in a folder that it trusts. Trust this one "
        'in `gemini`, or set env = { GEMINI_CLI_TRUST_WORKSPACE = "true" } under [backends.gemini].'
    )


def _mcp_call(call: Json, servers: Collection[str]) -> McpCall | None:
    """Read an MCP call. Only its permission request has the two names, and nothing its input."""
    named = as_object(at(call, "_meta", "gemini-cli", "mcp"))
    shown = None if call.get("rawInput") else {"summary": as_text(call.get("title"))}
    if named:
        return McpCall(f"{named.get('server_name')}/{named.get('tool_name')}", shown)
    # The id of a call starts with its tool's name, twice.
    found = re.match(r"mcp_(.+?)__mcp_\1_", as_text(call.get("toolCallId")))
    return McpCall(split_tool(found[1], "_", servers), shown) if found else None


GEMINI = Backend(
    name="gemini",
    commands=(("gemini", "--acp"),),
    install="npm install -g @google/gemini-cli",
    host_variables=("GEMINI_CLI", "GEMINI_CLI_IN_SHELL", "GEMINI_CLI_NO_RELAUNCH"),
    provider="google",
    launch=_launch,
    model_at_launch=True,
    needs=_needs,
    telemetry_hosts=("play.googleapis.com",),
    asking_modes=("default", "plan"),
    mode_arguments=r" (?:-y|--yolo|--approval-mode)\b",
    unasked=(
        UnaskedAction(ToolKind.READ, "reads files in the workspace"),
        UnaskedAction(ToolKind.COMMAND, "runs commands that only read", _READ_ONLY_COMMANDS),
        UnaskedAction(ToolKind.FETCH, "searches the web"),
    ),
    total_omits_reasoning=True,
    notices=(r"\[MODE_UPDATE\] ",),
    correct_input=_correct_input,
    read_mcp_call=_mcp_call,
    ignores_mcp=_ignores_mcp,
)
