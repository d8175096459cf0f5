"""Claude Code, through `claude-code-acp` or its successor `claude-agent-acp`."""

import json

from linx.domain.backends.backend import NO_KEY, Backend, Launch, Unasked, Wishes, without_version
from linx.domain.tools import ToolKind

_OTHER_SIGN_INS = (
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
)

# A repo's own .claude/settings.json can allow anything, unasked. An `ask` rule outranks it.
_ALWAYS_ASK = {"permissions": {"ask": ["Bash", "Edit", "NotebookEdit", "WebFetch", "Write"]}}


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
    asking_meta={"claudeCode": {"options": {"extraArgs": {"settings": json.dumps(_ALWAYS_ASK)}}}},
    mode_arguments=r" --permission-mode[ =](\S+)",
    fallback_mode="auto",
    unasked=(Unasked(ToolKind.READ, "reads files in the workspace"),),
    errors=(
        r"(?:Failed to authenticate\. )?API Error: ",
        r"Credit balance is too low",
        r"Invalid API key ·",
        r"You.ve (?:hit|reached) your [\w -]{0,20}limit",
        r"(?:Claude (?:AI )?usage|\d+-hour|Weekly|Session) limit reached",
    ),
    error_code=lambda data: data.get("errorKind"),
)
