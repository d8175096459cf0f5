"""CodeBuddy, from its documentation: no test runs the real program."""

from linx.domain.providers import BASE_URLS
from linx.protocols.backends.backend import NO_KEY, Backend, LaunchOptions, LaunchSettings


def _launch(options: LaunchOptions) -> LaunchSettings:
    env: dict[str, str | None] = {}
    if connection := options.connection:
        own_service = connection.base_url == BASE_URLS["codebuddy"]
        env["CODEBUDDY_API_KEY"] = connection.api_key or NO_KEY
        env["CODEBUDDY_AUTH_TOKEN"] = None
        env["CODEBUDDY_BASE_URL"] = None if own_service else connection.base_url
    return LaunchSettings(args=("--model", options.model) if options.model else (), env=env)


CODEBUDDY = Backend(
    name="codebuddy",
    commands=(("codebuddy", "--acp", "--acp-transport", "stdio"),),
    install="npm install -g @tencent-ai/codebuddy-code",
    provider="codebuddy",
    launch=_launch,
    model_at_launch=True,
    asking_modes=("default", "plan"),
    mode_arguments=r" --permission-mode[ =](\S+)| (?:-y|--dangerously-skip-permissions)\b",
)
