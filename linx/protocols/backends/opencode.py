"""opencode, which speaks ACP itself and by default asks about nothing.

Its settings are merged from many files, and the last permission rule that matches wins. Setting
`edit` to `ask` is therefore not enough: a later `"*": "allow"`, or a rule under `agent`, undoes it.
So linx adds an opencode agent of its own, whose rules come last, and works in that one. ACP shows
opencode's agents as modes.
"""

import json
import re
from collections.abc import Collection

from linx.domain.dialects import DIALECTS
from linx.domain.providers import BASE_URLS, Connection
from linx.domain.tools import ToolKind
from linx.protocols.backends.backend import (
    NO_KEY,
    Backend,
    LaunchOptions,
    LaunchSettings,
    McpCall,
    UnaskedAction,
    merged,
    settings_in,
    split_tool,
)
from linx.protocols.backends.needs import SandboxNeeds, parsed, servers_in, variables_in
from linx.protocols.jsonrpc import Json, as_object, as_text, at, objects

_CONFIG, _KEY = "OPENCODE_CONFIG_CONTENT", "OPENAI_API_KEY"
_ASK = {
    # MCP tools are named SERVER_TOOL.
    **dict.fromkeys(("*_*", "bash", "edit", "webfetch", "websearch"), "ask"),
    # A subagent has rules of its own, and opencode never passes its requests on over ACP.
    "task": "deny",
    # These would move it to another agent.
    "plan_enter": "deny",
    "plan_exit": "deny",
}
_NOT_MCP = ("doom_loop", "external_directory", "plan_enter", "plan_exit")
# It has these under the same names, with their own APIs and their models' limits and prices.
_KNOWN_PROVIDERS = ("anthropic", "deepseek", "google", "groq", "mistral", "openai", "openrouter")

_IGNORED = "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore\n"
# Where its subscriptions and its own service are, by the provider's name.
_SIGN_IN_HOSTS = {
    "github-copilot": ("api.githubcopilot.com", "api.github.com"),
    "openai": ("chatgpt.com", "auth.openai.com"),
    "opencode": ("opencode.ai",),
}


def _launch(options: LaunchOptions) -> LaunchSettings:
    # No settings file can add rules to an agent whose name it cannot know.
    agent, password = f"linx-{options.nonce[:8]}", options.nonce[8:]
    settings: Json = {
        "default_agent": agent,
        "agent": {
            agent: {"mode": "primary", "permission": _ASK},
            # For a user whose `asking_modes` name it.
            "build": {"permission": _ASK},
            # linx never shows the title, which costs a request.
            "title": {"disable": True},
        },
    }
    env: dict[str, str | None] = {
        # For a slash command that names another agent.
        "OPENCODE_PERMISSION": json.dumps(settings_in(options.env, "OPENCODE_PERMISSION") | _ASK),
        # It also serves HTTP on loopback, where any process could otherwise approve a request.
        "OPENCODE_SERVER_PASSWORD": password,
    }
    if connection := options.connection:
        settings |= _provider_settings(connection, options.provider_url, options.model)
        env |= {
            _KEY: connection.api_key or NO_KEY,
            "OPENAI_BASE_URL": connection.base_url,
            # Stands in for its stored sign-ins, which would outrank the key.
            "OPENCODE_AUTH_CONTENT": "{}",
        }
        if options.confined:
            # That is refused, and a retry during a command would be taken for the command's call.
            env["OPENCODE_DISABLE_MODELS_FETCH"] = "1"
    elif options.model:
        settings["model"] = options.model
    env[_CONFIG] = json.dumps(merged(settings_in(options.env, _CONFIG), settings))
    return LaunchSettings(env=env, asking_mode=agent)


def _provider_settings(connection: Connection, provider_url: str | None, model: str | None) -> Json:
    """Return the settings that make opencode use this provider and no other."""
    name = connection.provider
    # A server that only stands in for OpenAI seldom has its Responses API.
    known = name in _KNOWN_PROVIDERS and (
        name != "openai" or (provider_url or connection.base_url) == BASE_URLS[name]
    )
    if not (known or model):
        # Its own settings choose the model, and reach the gateway through OpenAI's variables.
        # Its free service would otherwise be its first choice.
        return {"disabled_providers": ["opencode"]}
    provider: Json = {"options": {"baseURL": connection.base_url, "apiKey": f"{{env:{_KEY}}}"}}
    if not known:
        provider["npm"] = "@ai-sdk/openai-compatible"
    settings = {"provider": {name: provider}, "enabled_providers": [name]}
    if not model:
        return settings
    # It withholds images from a model that it does not know to take them.
    sees = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
    provider["models"] = {model: {} if known else sees}
    return {**settings, "model": f"{name}/{model}"}


def _needs(options: LaunchOptions) -> SandboxNeeds:
    env = options.env
    state = f"{env.get('XDG_DATA_HOME') or '~/.local/share'}/opencode"
    folder = f"{env.get('XDG_CONFIG_HOME') or '~/.config'}/opencode"
    files = [f"{folder}/{name}" for name in ("config.json", "opencode.json", "opencode.jsonc")]
    config: Json = {}
    for path in filter(None, [*files, env.get("OPENCODE_CONFIG")]):
        config = merged(config, parsed(options.read_file(path)))
    config = merged(config, settings_in(env, _CONFIG))
    configured = as_object(config.get("provider"))
    # With no model named, it takes any provider that it has a key or a sign-in for.
    models = (options.model or config.get("model"), config.get("small_model"))
    names = {as_text(model).partition("/")[0] for model in models if model}
    if not models[0]:
        names |= {"opencode", *configured, *parsed(options.read_file(f"{state}/auth.json"))}
        names |= {name for name in _KNOWN_PROVIDERS if env.get(DIALECTS[name].key_variable or "")}
    keys, urls = (
        ["OPENCODE_API_KEY", *variables_in(config)],
        [env.get("OPENCODE_MODELS_URL") or "https://models.opencode.ai"],
    )
    for name in sorted(names):
        urls += [f"https://{host}" for host in _SIGN_IN_HOSTS.get(name, ())]
        urls.append(as_text(at(configured, name, "options", "baseURL")))
        if dialect := DIALECTS.get(name):
            keys.append(dialect.key_variable or "")
            urls += [dialect.url or "", env.get(dialect.url_variable or "", "")]
    return SandboxNeeds(
        state=state,
        settings=("bin/",),
        # Git repositories, whose settings can name a command.
        caches=("snapshot/", "worktree/", "repos/"),
        config=folder,
        startup_files={
            f"{each}/.gitignore": _IGNORED for each in (folder, "~/.opencode", ".opencode")
        },
        read=("~/.agents/skills", *(env.get(f"OPENCODE_CONFIG{end}", "") for end in ("", "_DIR"))),
        keys=tuple(keys),
        urls=tuple(urls),
        servers=tuple(servers_in(config.get("mcp"))),
    )


def _correct_request(call: Json) -> Json:
    """Return a permission request's call with the kind and the path that rules need."""
    given = as_object(call.get("rawInput"))
    if any(file.get("type") == "delete" for file in objects(given.get("files"))):
        return {**call, "kind": "delete"}
    # Outside the workspace it first asks for the folder, with the kind `other`. Rules need the
    # kind that the call was announced with, and the file.
    if call.get("kind") == "other" and ("parentDir" in given or "directories" in given):
        return {**call, "kind": None, "locations": [{"path": given.get("filepath")}]}
    return call


def _mcp_call(call: Json, servers: Collection[str]) -> McpCall | None:
    name = as_text(call.get("title"))
    is_mcp = call.get("kind") == "other" and re.fullmatch(r"[\w-]+_[\w-]+", name)
    return McpCall(split_tool(name, "_", servers)) if is_mcp and name not in _NOT_MCP else None


OPENCODE = Backend(
    name="opencode",
    commands=(("opencode", "acp"),),
    install="npm install -g opencode-ai",
    launch=_launch,
    model_at_launch=True,
    models_have_provider=True,
    needs=_needs,
    # It fetches its list of models, updates, a ripgrep and its package for plugins.
    startup_hosts=(
        "models.dev",
        "opencode.ai",
        "*.opencode.ai",
        "github.com",
        "api.github.com",
        "registry.*",
    ),
    asking_modes=(),
    unasked=(UnaskedAction(ToolKind.READ, "reads files in the workspace"),),
    counts_last_request_only=True,
    correct_request=_correct_request,
    read_mcp_call=_mcp_call,
    host_variables=("AGENT", "OPENCODE", "OPENCODE_CLIENT", "OPENCODE_PID"),
)
