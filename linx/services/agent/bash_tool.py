"""The tool `bash`."""

from linx._util.text import title_of
from linx.domain.approval import Request
from linx.domain.errors import BadInput
from linx.domain.tools import ToolKind
from linx.services.agent.tool import Action, Tool, ToolContext, spec

DEFAULT_SECONDS = 120
# Under the Session's default stall time-out, since a command reports nothing until it ends.
MOST_SECONDS = 840


def _bash(context: ToolContext, command: str, timeout: float = DEFAULT_SECONDS) -> Action:
    if not command.strip():
        raise BadInput("The command is empty.")
    seconds = min(timeout, MOST_SECONDS) if timeout > 0 else DEFAULT_SECONDS

    async def perform() -> str:
        result = await context.run(["bash", "-c", "--", command], timeout=seconds)
        output = "\n".join(filter(None, [result.stdout.rstrip(), result.stderr.rstrip()]))
        if result.exit_code is None:
            raise BadInput(f"{output}\n[Timed out after {seconds:g} s, and was stopped.]".lstrip())
        if result.exit_code:
            raise BadInput(f"{output}\n[Exit code {result.exit_code}]".lstrip())
        return output

    return Action(Request(kind=ToolKind.COMMAND, title=title_of(command), command=command), perform)


BASH = Tool(
    spec(
        "bash",
        "Run a command in the workspace, with no input. Each call is a new shell, and nothing "
        "that it starts outlives it. The middle of a long output is left out.",
        "command",
        command=("string", "A bash command."),
        timeout=("number", f"Seconds: {DEFAULT_SECONDS} by default, {MOST_SECONDS} at most."),
    ),
    ToolKind.COMMAND,
    _bash,
)
