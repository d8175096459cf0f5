"""A Session's events as lines: the agent's text on stdout, all else on stderr."""

import sys

from linx._util.text import title_of
from linx.domain import events
from linx.domain.approval import Decider, Request, Verdict
from linx.domain.events import Event, NoteLevel
from linx.domain.thread import Author
from linx.domain.tools import ToolStatus, ToolUse
from linx.frontends.cli import output
from linx.frontends.text import one_line, uncoloured

_MARKS = {"completed": "[x]", "in_progress": "[>]"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_LASTING = {
    Verdict.ACCEPT_FOR_SESSION: "Allowed for this Session",
    Verdict.ACCEPT_ALWAYS: "Always allowed",
}
_DECIDERS = {
    Decider.SECRETARY: "the Secretary",
    Decider.PERSON: "you",
    Decider.RULE: "a rule",
    Decider.GRANT: "a grant",
}


class Printer:
    """Prints each event. `announce` adds the line that names the agent, the model and who pays."""

    def __init__(self, *, announce: bool) -> None:
        self._announce = announce
        self._titles: dict[str, str] = {}
        self._shell_output = ""

    def __call__(self, event: Event) -> None:
        match event:
            case events.AssistantDelta(text):
                output.write(text)
            case events.AssistantDone(text) if not text.endswith("\n"):
                output.line()
            case events.AssistantRestarted():
                output.line()
                output.notice("The connection broke, and the reply starts again.")
            case events.MessagePosted():
                output.line(event.text)
            case events.SessionStarted() if self._announce:
                facts = (event.backend, event.model, event.credential, event.cwd)
                output.notice(" · ".join(filter(None, facts)))
            case events.TurnStarted(author=Author.SECRETARY):
                output.notice(f"Secretary> {event.text}", "cyan")
            case events.PlanUpdated(entries):
                output.notice(
                    "\n".join(f"{_MARKS.get(e.status, '[ ]')} {e.content}" for e in entries)
                )
            case ToolUse(name="!"):
                self._print_shell(event)
            case ToolUse():
                self._print_tool(event)
            case events.SessionNote():
                _print_note(event)
            case _:
                _print_approval(event)

    def _print_tool(self, tool: ToolUse) -> None:
        title = title_of(tool.title or tool.name, 160)
        if self._titles.get(tool.id) != title:
            output.notice(f"• {title}")
        self._titles[tool.id] = title
        if tool.status is ToolStatus.FAILED:
            output.notice(f"  failed: {title_of(tool.output, 160) or title}")
        elif tool.finished:
            for image in tool.images:
                output.notice(f"  image: {image.name}")
        elif sys.stderr.isatty() and (lines := uncoloured(tool.output[-500:]).strip().splitlines()):
            output.progress(f"  {one_line(lines[-1])}")

    def _print_shell(self, tool: ToolUse) -> None:
        """Print what is new of a `!COMMAND`'s output. Once its middle is cut, wait for its end."""
        printed, text = self._shell_output, uncoloured(tool.output)
        if text.startswith(printed):
            output.write(text[len(printed) :])
            self._shell_output = text
        elif tool.finished:
            pairs = enumerate(zip(printed, text, strict=False))
            same = next((at for at, (old, new) in pairs if old != new), len(text))
            output.write(f"\n{text[same:]}")
        if tool.finished:
            self._shell_output = ""
            if text and not text.endswith("\n"):
                output.line()


def show_request(request: Request) -> None:
    """Print the whole of a request, so that nothing is approved unseen."""
    output.notice(f"Approval needed ({request.kind}): {request.subject}", "yellow")
    if request.caption:
        output.notice(f"  {request.caption}", None)
    if request.cwd:
        output.notice(f"  in {request.cwd}")
    for diff in request.diffs:
        for line in diff.unified().split("\n"):
            output.notice(line, _DIFF_STYLES.get(line[:1]))
    for name, value in request.arguments.items():
        if not (request.plan and name == "plan"):
            output.notice(f"  {name}: {value}", None)
    if request.plan:
        output.notice(f"\n{request.plan.strip()}\n", None)


def print_patch(patch: str) -> None:
    """Print a patch on stdout, coloured if that is a terminal."""
    for line in patch.removesuffix("\n").split("\n"):
        output.line(line, _DIFF_STYLES.get(line[:1]))


def _print_note(note: events.SessionNote) -> None:
    if note.level is NoteLevel.PROGRESS:
        output.progress(note.message)
    else:
        output.notice(note.message, "yellow" if note.level is NoteLevel.WARNING else "dim")


def _print_approval(event: Event) -> None:
    match event:
        case events.ApprovalRequired():
            show_request(event.request)
        case events.InputRequired():
            output.notice(f"Question: {event.message}", "yellow")
        case events.SecretaryProposed(seconds=None):
            output.notice(f"The Secretary leaves this to you: {event.reason}", "cyan")
        case events.SecretaryProposed():
            when = f" in {event.seconds:.0f} s" if event.seconds else ""
            output.notice(f"The Secretary will {event.proposal}{when}: {event.reason}", "cyan")
        case events.InputAnswered() if event.device:
            output.notice(f"  Answered on {event.device}, and the first answer stands.")
        case events.ApprovalDecided() if event.by in _DECIDERS:
            allowed, where = event.verdict.allows, " in the Pod" if event.remote else ""
            where = f" on {event.device}" if event.device else where
            why = "" if allowed or not event.reason else f" ({event.reason})"
            subject = title_of(event.message, 160)
            verb = _LASTING.get(event.verdict, "Allowed" if allowed else "Refused")
            output.notice(f"  {verb} by {_DECIDERS[event.by]}{where}: {subject}{why}")
        case events.ApprovalDecided(by=Decider.NOBODY):
            output.notice(f"  Refused: {title_of(event.message, 160)} ({event.reason})")
