"""Carrying out a model's tool calls: each is announced, approved, performed and reported."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs

from linx.domain.approval import Verdict
from linx.domain.errors import BadInput, LinxError
from linx.domain.events import ToolCall, ToolUpdate
from linx.domain.sandbox import SandboxUnavailable
from linx.domain.tools import ToolKind, ToolStatus, ToolUse
from linx.ports.agent import AgentHost, ExtraTool, Prompt
from linx.ports.model import ModelCall, ToolSpec
from linx.services.agent.file_tools import EDIT, READ, WRITE
from linx.services.agent.history import INTERRUPTED
from linx.services.agent.search_tool import SEARCH
from linx.services.agent.shell_tools import Shell
from linx.services.agent.skills import Skills
from linx.services.agent.system_prompt import SystemPromptBuilder
from linx.services.agent.tool import (
    Action,
    Tool,
    ToolContext,
    ToolOutput,
    ToolServices,
    checked,
    parsed,
)

if TYPE_CHECKING:
    from linx.domain.mcp import ToolResult

# Steps in a row that bring nothing new, after which the turn ends.
REPEAT_LIMIT = 4
_WARNING = (
    "[From linx] You made this call before, with the same result. Do something else, or say "
    "what blocks you. The turn ends if you go on repeating."
)


class RepeatDetector:
    """Detects a model that is stuck, by counting the steps in a row that bring no news.

    News is a call or a result that the turn has not had before. So the same checks may follow
    each edit.
    """

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._calls_since_progress: set[int] = set()
        self._stale_steps = 0
        self._step_is_stale = True

    def checked_output(self, use: ToolUse) -> str:
        """Note a finished call, and return its output, with a warning if the model is stuck."""
        key = hash((use.name, repr(sorted(use.arguments.items())), use.output, use.images))
        if key not in self._seen:
            self._seen.add(key)
            self._calls_since_progress.clear()
        self._step_is_stale &= key in self._calls_since_progress
        self._calls_since_progress.add(key)
        is_stuck = self._step_is_stale and self._stale_steps
        return f"{use.output}\n\n{_WARNING}".lstrip() if is_stuck else use.output

    def end_step(self) -> bool:
        """Close a step, and return whether the turn should end."""
        self._stale_steps = self._stale_steps + 1 if self._step_is_stale else 0
        self._step_is_stale = True
        return self._stale_steps >= REPEAT_LIMIT


class _TurnStopped(BadInput):
    """The person refused the request, and the rest of the turn with it."""


class _CallReporter:
    """Tells the Session how one call is going."""

    def __init__(self, host: AgentHost, call_id: str, name: str) -> None:
        self._host, self._announced = host, False
        self.state = ToolCall(id=call_id, name=name, title=name)

    def note(self, **fields: Any) -> None:
        self.state = attrs.evolve(self.state, **fields)

    def report(self, **fields: Any) -> None:
        self.note(**fields)
        update = ToolUpdate(**attrs.asdict(self.state, recurse=False))
        self._host.emit(update if self._announced else self.state)
        self._announced = True

    def end(self, status: ToolStatus, output: str) -> None:
        if not self._announced:
            self.report()
        self.report(status=status, output=output)


class Toolbox:
    """Offers the tools to the model, and carries out its calls."""

    def __init__(self, services: ToolServices) -> None:
        self._services, self._shell, self._skills = services, Shell(), Skills()
        self.system_prompt = SystemPromptBuilder(services, self._skills)
        self.repeats = RepeatDetector()

    def begin_turn(self) -> None:
        """Forget the calls so far, as the user may well ask for the same again."""
        self.repeats = RepeatDetector()

    async def close(self) -> None:
        """End the commands in the background."""
        await self._shell.close()

    def specs(self, prompt: Prompt) -> list[ToolSpec]:
        return [tool.spec for tool in self._offered(prompt).values()]

    async def run(
        self, host: AgentHost, prompt: Prompt, calls: Sequence[ModelCall]
    ) -> list[ToolUse] | None:
        """Carry out the calls in order. Return None if the person stopped the turn."""
        uses: list[ToolUse] = []
        for call in calls:
            progress = _CallReporter(host, call.id, call.name)
            status, output = ToolStatus.FAILED, INTERRUPTED
            try:
                result = await self._perform(host, prompt, call, progress)
                result = ToolOutput(result) if isinstance(result, str) else result
                progress.note(images=result.images)
                status, output = ToolStatus.COMPLETED, result.text
            except asyncio.CancelledError:
                # What it had shown is kept, for the person and for the model.
                output = f"{progress.state.output.rstrip()}\n{INTERRUPTED}".lstrip("\n")
                raise
            except BadInput as error:
                output = str(error)
                if isinstance(error, _TurnStopped):
                    return None
                if isinstance(error, SandboxUnavailable):
                    # No model can fix that, and a worker would spend an attempt on it.
                    raise
            finally:
                done = attrs.evolve(progress.state, output=self._services.secrets.mask(output))
                progress.end(status, self.repeats.checked_output(done))
            uses.append(progress.state)
        return uses

    async def _perform(
        self, host: AgentHost, prompt: Prompt, call: ModelCall, progress: _CallReporter
    ) -> str | ToolOutput:
        offered = self._offered(prompt)
        arguments = parsed(call.arguments)
        progress.note(arguments=arguments)
        tool = offered.get(call.name)
        if tool is None:
            raise BadInput(f"No tool `{call.name}` is on offer. Use one of: {', '.join(offered)}.")
        progress.note(kind=tool.kind)
        context = ToolContext(self._services, host, lambda text: progress.report(output=text))
        taken = arguments if isinstance(tool, _ExtraToolAdapter) else checked(arguments, tool.spec)
        action = tool.prepare(context, **taken)
        request = attrs.evolve(action.request, tool_call_id=progress.state.id)
        targets = [context.resolve(path) for path in request.paths]
        progress.report(title=request.title, diffs=request.diffs)
        if action.needs_approval and not (decision := await host.approve(request)).allows:
            refusal = _TurnStopped if decision.verdict is Verdict.CANCEL else BadInput
            raise refusal(f"Refused, and not done. {decision.reason or 'The user said no.'}")
        if targets != [context.resolve(path) for path in request.paths]:
            raise BadInput("The path came to lead elsewhere while the request waited. Call again.")
        progress.report(status=ToolStatus.IN_PROGRESS)
        return await action.perform()

    def _offered(self, prompt: Prompt) -> dict[str, Tool]:
        """Return linx's own tools and the lent ones. `skill` is there if a skill was found."""
        shell = self._shell
        tools = [READ, WRITE, EDIT, shell.bash, SEARCH, shell.process, *self._skills.tools()]
        own = (t for t in tools if t.kind is ToolKind.READ or not prompt.read_only)
        lent = (
            _wrap_extra_tool(tool)
            for tool in prompt.extra_tools
            if tool.read_only or not prompt.read_only
        )
        return {tool.spec.name: tool for tool in (*own, *lent)}


class _ExtraToolAdapter(Tool):
    """A Tool made from an ExtraTool. It may have any JSON Schema, and checks its own arguments."""


def _wrap_extra_tool(tool: ExtraTool) -> _ExtraToolAdapter:
    def prepare(context: ToolContext, /, **arguments: Any) -> Action:
        async def perform() -> str | ToolOutput:
            try:
                result = await tool.run(arguments)
            except LinxError as error:
                raise BadInput(str(error)) from error
            return result if isinstance(result, str) else await _with_images(context, result)

        request = tool.request(arguments)
        return Action(request, perform, needs_approval=tool.must_ask(context.host, request))

    spec = ToolSpec(name=tool.name, description=tool.description, parameters=tool.parameters)
    return _ExtraToolAdapter(spec, ToolKind.OTHER, prepare)


async def _with_images(context: ToolContext, result: "ToolResult") -> ToolOutput:
    """Return a result with its images shrunk to fit, and each one named in the text."""
    lines, images = [result.text], []
    for number, data in enumerate(result.images, 1):
        name = f"image {number}"
        try:
            images.append(await asyncio.to_thread(context.services.fit_image, name, data))
            lines.append(f"[{name}]")
        except BadInput as error:
            lines.append(f"[{name} is left out. {error}]")
    return ToolOutput("\n".join(filter(None, lines)), tuple(images))
