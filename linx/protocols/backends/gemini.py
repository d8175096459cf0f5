"""The Gemini CLI, which speaks ACP itself."""

import re

from linx.domain.tools import ToolKind
from linx.protocols.backends.backend import (
    NO_KEY,
    Backend,
    LaunchOptions,
    LaunchSettings,
    UnaskedAction,
    without_version,
)
from linx.protocols.jsonrpc import Json, objects, text_of

_OTHER_SIGN_INS = ("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")
_FOLDER = r"(?s)\[(?:current working directory|in) (.*?)\](?: \(| \[background\]|\Z)"

_LOOKING = (
    *("cat", "cd", "cut", "echo", "find", "grep", "head", "id", "ls", "nl", "paste", "pwd", "rev"),
    *("rg", "sed", "seq", "stat", "tac", "tail", "tr", "uname", "uniq", "wc", "which", "whoami"),
    *("git branch", "git diff", "git log", "git show", "git status"),
)


def _launch(wishes: LaunchOptions) -> LaunchSettings:
    env: dict[str, str | None] = {}
    if connection := wishes.connection:
        env |= dict.fromkeys(_OTHER_SIGN_INS)
        env["GEMINI_API_KEY"] = connection.api_key or NO_KEY
        env["GOOGLE_GEMINI_BASE_URL"] = without_version(connection.base_url)
    return LaunchSettings(args=("-m", wishes.model) if wishes.model else (), env=env)


def _true_input(call: Json) -> Json:
    """A command is its call's title, and its folder opens the description."""
    if call.get("kind") != "execute" or call.get("rawInput"):
        return {}
    texts = (text_of(item.get("content")) for item in objects(call.get("content")))
    folder = re.match(_FOLDER, next(texts, ""))
    return {"command": call.get("title"), **({"cwd": folder[1]} if folder else {})}


GEMINI = Backend(
    name="gemini",
    commands=(("gemini", "--acp"),),
    install="npm install -g @google/gemini-cli",
    host_variables=("GEMINI_CLI", "GEMINI_CLI_IN_SHELL", "GEMINI_CLI_NO_RELAUNCH"),
    provider="google",
    launch=_launch,
    model_at_launch=True,
    asking_modes=("default", "plan"),
    mode_arguments=r" (?:-y|--yolo|--approval-mode)\b",
    unasked=(
        UnaskedAction(ToolKind.READ, "reads files in the workspace"),
        UnaskedAction(ToolKind.COMMAND, "runs commands that only read", _LOOKING),
        UnaskedAction(ToolKind.FETCH, "searches the web"),
    ),
    total_omits_reasoning=True,
    notices=(r"\[MODE_UPDATE\] ",),
    true_input=_true_input,
)
