"""Claude Code, through `claude-code-acp` or its successor `claude-agent-acp`."""

from linx.domain.backends.backend import NO_KEY, Backend, Launch, Unasked, Wishes, without_version
from linx.domain.tools import ToolKind

_OTHER_SIGN_INS = (
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
)
_LOOKING = (
    *("cat", "diff", "du", "echo", "find", "grep", "head", "ls", "pwd", "rg", "stat", "tail", "wc"),
    *("git blame", "git branch", "git diff", "git log", "git show", "git status"),
)


def _launch(wishes: Wishes) -> Launch:
    # Its own ten retries are three minutes of silence, even for a refused key.
    retries = "CLAUDE_CODE_MAX_RETRIES"
    env: dict[str, str | None] = {retries: wishes.env.get(retries, "5")}
    if connection := wishes.connection:
        env |= dict.fromkeys(_OTHER_SIGN_INS)
        env["ANTHROPIC_API_KEY"] = connection.api_key or NO_KEY
        env["ANTHROPIC_BASE_URL"] = without_version(connection.base_url)
    if wishes.model:
        env["ANTHROPIC_MODEL"] = wishes.model
    if wishes.executable:
        env["CLAUDE_CODE_EXECUTABLE"] = wishes.executable
    return Launch(env=env)


CLAUDE = Backend(
    name="claude",
    commands=(("claude-code-acp",), ("claude-agent-acp",)),
    install="npm install -g @zed-industries/claude-code-acp",
    provider="anthropic",
    launch=_launch,
    model_at_launch=True,
    asking_modes=("default", "plan"),
    mode_arguments=r" --permission-mode[ =](\S+)| --dangerously-skip-permissions\b",
    fallback_mode="auto",
    unasked=(
        Unasked(ToolKind.READ, "reads files in the workspace"),
        Unasked(ToolKind.COMMAND, "runs commands that only read", _LOOKING),
    ),
    errors=(
        r"(?:Failed to authenticate\. )?API Error: ",
        r"Credit balance is too low",
        r"Invalid API key ·",
        r"You.ve (?:hit|reached) your [\w -]{0,20}limit",
        r"(?:Claude (?:AI )?usage|\d+-hour|Weekly|Session) limit reached",
    ),
    error_code=lambda data: data.get("errorKind"),
)
