"""Running the person's own command, `!COMMAND`, and telling the agent of it."""

from collections.abc import Callable

import attrs

from linx._util.ids import short_id
from linx._util.tasks import Throttle
from linx._util.text import HeadAndTail, title_of
from linx.domain.errors import BadInput
from linx.domain.events import ToolCall, ToolUpdate
from linx.domain.masking import Secrets
from linx.domain.thread import Attachment
from linx.domain.tools import ToolKind, ToolStatus
from linx.ports.commands import CommandResult
from linx.ports.environment import Environment

MAX_SECONDS = 3600
# In bytes. The middle of a longer output is left out.
OUTPUT_LIMIT = 30_000
_SECONDS_BETWEEN_UPDATES = 0.1


async def run_own_command(
    command: str,
    environment: Environment,
    secrets: Secrets,
    on_event: Callable[[ToolCall | ToolUpdate], None],
    tell_agent: Callable[[Attachment], None],
) -> CommandResult:
    """Run a command with no Approval. If it is cancelled, what it had printed is still reported."""
    if not command.strip():
        raise BadInput("Give a command after the !, such as !git status.")
    shown, output = secrets.mask(command), HeadAndTail(OUTPUT_LIMIT)
    call = ToolCall(
        id=f"own-{short_id()}",
        name="!",
        title=shown,
        kind=ToolKind.COMMAND,
        status=ToolStatus.IN_PROGRESS,
        arguments={"command": shown},
    )

    def report(status: ToolStatus = ToolStatus.IN_PROGRESS, ending: str = "") -> str:
        text = "\n".join(filter(None, [output.text().rstrip(), ending]))
        fields = attrs.asdict(attrs.evolve(call, status=status, output=text), recurse=False)
        on_event(ToolUpdate(**fields))
        return text

    def show_progress() -> float:
        report()
        return _SECONDS_BETWEEN_UPDATES

    def on_output(text: str) -> None:
        output.add(text)
        throttle.request()

    throttle = Throttle(show_progress, first_after=_SECONDS_BETWEEN_UPDATES)
    on_event(call)
    ending = "[Stopped.]"
    try:
        result = await environment.run(
            ["bash", "-c", "--", command],
            cwd=environment.workspace,
            timeout=MAX_SECONDS,
            output_limit=OUTPUT_LIMIT,
            on_output=on_output,
        )
        # Why it could not start is not among what it printed.
        output.add("" if output else result.stderr)
        ending = _ending(result, environment, output.text())
        return result
    finally:
        throttle.cancel()
        text = report(ToolStatus.FAILED if ending else ToolStatus.COMPLETED, ending)
        told = (
            f"[From linx] The user ran this command themselves.\n$ {shown}\n{text or '(no output)'}"
        )
        tell_agent(Attachment(name=f"!{title_of(shown, 60)}", media_type="text/plain", data=told))


def _ending(result: CommandResult, environment: Environment, output: str) -> str:
    if result.exit_code is None:
        return f"[Timed out after {MAX_SECONDS} s, and was stopped.]"
    if result.exit_code == 0:
        return ""
    blocked = (sentence for sentence in environment.explain(output) if sentence not in output)
    return "\n".join([*blocked, f"[Exit code {result.exit_code}]"])
