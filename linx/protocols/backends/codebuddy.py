"""CodeBuddy, from its documentation: no test runs the real program."""

from linx.domain.providers import BASE_URLS
from linx.protocols.backends.backend import NO_KEY, Backend, LaunchOptions, LaunchSettings
from linx.protocols.backends.needs import SandboxNeeds, parsed, servers_in


def _launch(options: LaunchOptions) -> LaunchSettings:
    env: dict[str, str | None] = {}
    if connection := options.connection:
        own_service = connection.base_url == BASE_URLS["codebuddy"]
        env["CODEBUDDY_API_KEY"] = connection.api_key or NO_KEY
        env["CODEBUDDY_AUTH_TOKEN"] = None
        env["CODEBUDDY_BASE_URL"] = None if own_service else connection.base_url
    return LaunchSettings(args=("--model", options.model) if options.model else (), env=env)


def _needs(options: LaunchOptions) -> SandboxNeeds:
    state = options.env.get("CODEBUDDY_CONFIG_DIR") or "~/.codebuddy"
    files = (parsed(options.read_file(f"{state}/{name}")) for name in (".mcp.json", "mcp.json"))
    return SandboxNeeds(
        state=state,
        settings=(
            *("settings.json", "CODEBUDDY.md", "hooks/", "skills/", "plugins/", "commands/"),
            *("agents/", "rules/"),
        ),
        overrides=(".mcp.json", "mcp.json", "models.json"),
        caches=("projects/", "shell-snapshots/"),
        keys=("CODEBUDDY_API_KEY", "CODEBUDDY_AUTH_TOKEN"),
        urls=(BASE_URLS["codebuddy"], options.env.get("CODEBUDDY_BASE_URL", "")),
        servers=tuple(server for each in files for server in servers_in(each.get("mcpServers"))),
        settings_text=options.read_file(f"{state}/settings.json"),
    )


CODEBUDDY = Backend(
    name="codebuddy",
    commands=(("codebuddy", "--acp", "--acp-transport", "stdio"),),
    install="npm install -g @tencent-ai/codebuddy-code",
    provider="codebuddy",
    launch=_launch,
    model_at_launch=True,
    needs=_needs,
    asking_modes=("default", "plan"),
    plan_tool="ExitPlanMode",
    mode_arguments=r" --permission-mode[ =](\S+)| (?:-y|--dangerously-skip-permissions)\b",
)
