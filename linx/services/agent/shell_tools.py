"""The tool `bash`, and `process`, which follows a command that `bash` left in the background."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator

from linx._util import tasks
from linx._util.tasks import Throttle
from linx._util.text import HeadAndTail, title_of
from linx.domain.approval import Request
from linx.domain.errors import BadInput
from linx.domain.masking import withheld_note
from linx.domain.tools import ToolKind
from linx.ports.commands import CommandResult
from linx.services.agent.tool import OUTPUT_LIMIT, Action, Tool, ToolContext, spec

DEFAULT_SECONDS = 120
# Under the Session's default stall time-out, since a command may print nothing until it ends.
MAX_SECONDS = 840
MAX_IN_BACKGROUND = 8
LIVE_LIMIT = 2000
# Seconds between two views of a running command. They grow with its age, as each is journaled.
_SHORTEST_PAUSE, _MAX_PAUSE = 0.1, 2.0
# A command that fails at once is reported by the call that starts it.
_STARTUP_WAIT_SECONDS = 0.5
# Runs "$1" beside a watcher that ends its process group once linx is gone, as after `kill -9`.
# A sandbox ends with linx by itself.
_PARENT_WATCHDOG_SCRIPT = """
( while kill -0 $PPID; do sleep 1; done
  trap '' TERM; kill 0; sleep 2; kill -9 0 ) >/dev/null 2>&1 &
exec bash -c -- "$1"
"""


class _LiveView:
    """Shows the end of a command's output while it comes, at a bounded rate."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show, self._tail, self._size = show, "", 0
        self._began, self._throttle = time.monotonic(), Throttle(self._send)

    def add(self, text: str) -> None:
        self._tail, self._size = (self._tail + text)[-LIVE_LIMIT:], self._size + len(text)
        self._throttle.request()

    def close(self) -> None:
        self._throttle.cancel()

    def _send(self) -> float:
        # The count also tells the watchdog that a line which repeats is new output.
        earlier = self._size - len(self._tail)
        self._show(f"[… {earlier:,} characters before]\n{self._tail}" if earlier else self._tail)
        return min(max((time.monotonic() - self._began) / 30, _SHORTEST_PAUSE), _MAX_PAUSE)


class _BackgroundCommand:
    """A command that outlives its call, and what it has printed since the model last looked."""

    def __init__(self, context: ToolContext, number: int, command: str) -> None:
        self.number, self.command, self._context = number, command, context
        self._unread, self._began = HeadAndTail(OUTPUT_LIMIT), time.monotonic()
        self._on_output: Callable[[str], None] | None = None
        argv = ["sh", "-c", _PARENT_WATCHDOG_SCRIPT, "sh", command]
        if context.host.environment.policy.sandbox:
            argv = ["bash", "-c", "--", command]
        self.task = asyncio.create_task(context.run(argv, timeout=math.inf, on_output=self._add))

    async def wait(self, seconds: float, until: str, show: Callable[[str], None]) -> None:
        """Wait for its end, or for `until` in its unread output, but no longer than `seconds`."""
        found, recent = asyncio.get_running_loop().create_future(), ""
        with contextlib.closing(_LiveView(show)) as view:

            def on_output(text: str) -> None:
                nonlocal recent
                view.add(text)
                recent = recent[-len(until) :] + text if until else ""
                if until and until in recent and not found.done():
                    found.set_result(None)

            if self._unread:
                on_output(self._unread.text())
            self._on_output = on_output
            try:
                await asyncio.wait(
                    [self.task, found], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                self._on_output = None

    def read_new_output(self) -> str:
        """Return its unread output and its state. Raise BadInput with them if it has failed."""
        output, self._unread = self._unread.text().rstrip(), HeadAndTail(OUTPUT_LIMIT)
        if self.task.done() and not self.task.cancelled() and self.task.result().exit_code:
            raise _failure(self._context, self.command, output, self.state())
        return f"{output}\n[{self.state()}]".lstrip("\n")

    def state(self) -> str:
        if not self.task.done():
            return f"Process {self.number} is running, after {time.monotonic() - self._began:.0f} s"
        if self.task.cancelled():
            return f"Process {self.number} was stopped"
        if error := self.task.exception():
            return f"Process {self.number} could not run: {error}"
        return f"Process {self.number} ended with exit code {self.task.result().exit_code}"

    def _add(self, text: str) -> None:
        self._unread.add(text)
        if self._on_output is not None:
            self._on_output(text)


class Shell:
    """Runs one Session's commands. Those in the background go on over turns, until `close`."""

    def __init__(self) -> None:
        self._background: list[_BackgroundCommand] = []
        self.bash = Tool(_BASH, ToolKind.COMMAND, self._bash)
        self.process = Tool(_PROCESS, ToolKind.COMMAND, self._process)

    async def close(self) -> None:
        await tasks.cancel_and_wait([each.task for each in self._background])

    def _bash(
        self,
        context: ToolContext,
        command: str,
        timeout: float = DEFAULT_SECONDS,
        background: bool = False,
    ) -> Action:
        if not command.strip():
            raise BadInput("The command is empty.")
        if background and sum(not e.task.done() for e in self._background) >= MAX_IN_BACKGROUND:
            raise BadInput(
                f"{MAX_IN_BACKGROUND} commands are in the background, which is the most. "
                "Stop one with `process`."
            )
        seconds = min(timeout, MAX_SECONDS) if timeout > 0 else DEFAULT_SECONDS

        async def perform() -> str:
            if background:
                return await self._start(context, command)
            return await _run(context, command, seconds)

        title = title_of(command) + (" (in the background)" if background else "")
        return Action(Request(kind=ToolKind.COMMAND, title=title, command=command), perform)

    async def _start(self, context: ToolContext, command: str) -> str:
        started = _BackgroundCommand(context, len(self._background) + 1, command)
        self._background.append(started)
        try:
            await started.wait(_STARTUP_WAIT_SECONDS, "", context.show)
        except asyncio.CancelledError:
            # The model would never learn its number.
            await tasks.cancel_and_wait([started.task])
            raise
        return started.read_new_output()

    def _process(
        self,
        context: ToolContext,
        id: int | None = None,
        wait: float = 0,
        until: str = "",
        stop: bool = False,
    ) -> Action:
        chosen = next((each for each in self._background if each.number == id), None)
        if chosen is None and (id is not None or stop):
            raise BadInput(f"Give the id of a process. {self._listing()}")
        seconds = min(wait, MAX_SECONDS) if wait > 0 else DEFAULT_SECONDS if until else 0

        async def perform() -> str:
            if chosen is None:
                return self._listing()
            await chosen.wait(seconds, until, context.show)
            if stop:
                await tasks.cancel_and_wait([chosen.task])
            return chosen.read_new_output()

        title = "List the commands in the background"
        if chosen is not None:
            title = f"{'Stop' if stop else 'Follow'} {title_of(chosen.command)}"
        # It reaches only commands that were approved.
        return Action(Request(kind=ToolKind.COMMAND, title=title), perform, needs_approval=False)

    def _listing(self) -> str:
        lines = (f"{each.state()}: {title_of(each.command)}" for each in self._background)
        return "\n".join(lines) or "There is none. Those of an earlier run of linx ended with it."


async def _run(context: ToolContext, command: str, seconds: float) -> str:
    with _watching(context) as on_output:
        result: CommandResult = await context.run(
            ["bash", "-c", "--", command], timeout=seconds, on_output=on_output
        )
    output = "\n".join(filter(None, [result.stdout.rstrip(), result.stderr.rstrip()]))
    if result.exit_code is None:
        raise BadInput(f"{output}\n[Timed out after {seconds:g} s, and was stopped.]".lstrip())
    if result.exit_code:
        raise _failure(context, command, output, f"Exit code {result.exit_code}")
    return output


@contextlib.contextmanager
def _watching(context: ToolContext) -> Iterator[Callable[[str], None]]:
    """Yield what takes a command's output: it is shown live, and whole if the turn is stopped."""
    printed, view = HeadAndTail(OUTPUT_LIMIT), _LiveView(context.show)

    def on_output(text: str) -> None:
        printed.add(text)
        view.add(text)

    try:
        yield on_output
    except asyncio.CancelledError:
        if printed:
            context.show(printed.text())
        raise
    finally:
        view.close()


def _failure(context: ToolContext, command: str, output: str, ending: str) -> BadInput:
    withheld = context.services.withheld(context.host.environment.policy.sandbox)
    if note := withheld_note(withheld, f"{command}\n{output}"):
        output += f"\n[{note}]"
    return BadInput(f"{output}\n[{ending}]".lstrip())


_BASH = spec(
    "bash",
    "Run a command in the workspace, with no input. Each call is a new shell, and nothing "
    "that it starts outlives it. The middle of a long output is left out.",
    "command",
    command=("string", "A bash command."),
    timeout=("number", f"Seconds: {DEFAULT_SECONDS} by default, {MAX_SECONDS} at most."),
    background=(
        "boolean",
        "Leave it running, with no time-out, as for a server. Add no `&`. See `process`.",
    ),
)
_PROCESS = spec(
    "process",
    "Get the new output of a command in the background, or stop it. With no id, list them.",
    "",
    id=("integer", "The number that `bash` gave it."),
    wait=("number", "First wait up to this many seconds for it to end."),
    until=("string", "Wait only until its new output holds this text."),
    stop=("boolean", "End it, with all that it started."),
)
