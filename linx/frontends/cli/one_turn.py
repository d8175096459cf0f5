"""One turn and no questions: `linx chat PROMPT`, `--print` and `--json`."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Sequence

from linx._util.text import title_of
from linx.app import App, Session
from linx.domain.approval import Decider
from linx.domain.errors import BadInput, LinxError, NobodyToAsk, StorageError, is_usage_limit
from linx.domain.events import EndReason, ErrorOccurred, Event, Refusal
from linx.domain.session import BUILT_IN
from linx.domain.thread import Attachment
from linx.domain.turn import IncompleteReply, Turn
from linx.frontends.cli import output, reader
from linx.frontends.cli.printer import Printer
from linx.ports.session import SessionOptions
from linx.protocols.codec import to_json

# How long a prompt waits for the first byte of a pipe, which a caller may have merely left open.
_PIPE_TIMEOUT = 1.0


class _OwnCommand(BadInput):
    """The prompt is one of linx's slash commands, and so no message that is worth keeping."""


async def one_turn(
    app: App,
    options: Callable[[], Awaitable[SessionOptions]],
    words: Sequence[str],
    *,
    files: Sequence[str] = (),
    schema: str | None = None,
    as_json: bool,
) -> int:
    """Send one prompt, print the reply, and return the exit code.

    On a failure, the error says where the message was kept.
    """
    typed = " ".join(word for word in words if word != "-")
    text = await _with_piped_input(typed, waits="-" in words)
    if not (text.strip() or files):
        raise BadInput("There is nothing to send. Give a prompt, or pipe some text in.")
    session, known, has_tools = None, 0, False
    try:
        chosen = await options()
        async with app.sessions.open(chosen) as session:
            known, has_tools = len(session.messages), chosen.agent.tools
            session.subscribe(_print_json if as_json else Printer(announce=has_tools))
            if has_tools and typed.lstrip().startswith("/"):
                await _refuse_own_command(session, typed)
            sent, attached = text, list[str | Attachment](files)
            # Only the prompt's own words count: piped text must not choose what is read.
            if "@" in typed or typed.lstrip().startswith("/"):
                message = await app.expand(session, chosen, typed)
                sent = message.text + text.removeprefix(typed)
                attached += message.files
                for warning in message.warnings:
                    output.warning(warning)
            turn = await session.prompt(sent, files=attached, schema=schema)
    except (LinxError, asyncio.CancelledError) as error:
        if session is not None and len(session.messages) > known:
            # It must not read as more of the agent's last words.
            start = "\n" if session.stderr_tail and session.stderr_tail in str(error) else ""
            error.add_note(f"{start}Your message is kept in Thread {session.record.short_id}.")
            if has_tools and is_usage_limit(error):
                await _suggest_agent(app, session, error)
        else:
            if not isinstance(error, _OwnCommand):
                await _keep_unsent(app, text, error)
            if as_json and isinstance(error, LinxError):
                _print_json(ErrorOccurred.of(error))
        raise
    return _exit_code(turn, session)


async def _refuse_own_command(session: Session, prompt: str) -> None:
    """Raise BadInput for a slash command of linx's, unless the backend offers it too.

    One turn has no dispatcher, and the agent would take `/undo` for a message.
    """
    from linx.presentation.commands import find_command, split_command

    name = (split_command(prompt) or ("", ""))[0]
    if (command := find_command(name)) is None or command.name == "compact":
        return
    if command.yields_to_backend(at_terminal=False) and session.record.backend != BUILT_IN:
        await session.start()
        if any(offered.name == name for offered in session.commands):
            return
    raise _OwnCommand(
        f"/{command.name} is linx's own command, and --print and --json send one message. "
        "Run it with --plain."
    )


async def _suggest_agent(app: App, session: Session, error: BaseException) -> None:
    """Note on the error how to go on under another agent, if there is one."""
    if others := await app.other_agents(session.record.backend):
        rest = f" (or {', '.join(others[1:])})" if others[1:] else ""
        command = f"linx --resume {session.record.short_id} --backend {others[0]}"
        error.add_note(f"\nAnother agent can go on with it: {command}{rest}")


def unanswered_error(refusals: Sequence[Refusal]) -> NobodyToAsk | None:
    """Return the error for requests that were refused only because nobody was there, if any."""
    missed = [refusal for refusal in refusals if refusal.by is Decider.NOBODY]
    if not missed:
        return None
    subjects = "; ".join(dict.fromkeys(title_of(refusal.message, 200) for refusal in missed))
    rules = dict.fromkeys(rule for refusal in missed for rule in refusal.rules)
    flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in rules)
    remedy = f"To allow that, add {flags}" if flags else "Run it in a terminal to answer."
    return NobodyToAsk(f"Refused, as nobody was there to answer: {subjects}\n{remedy}")


def _exit_code(turn: Turn, session: Session) -> int:
    """Return 0, or raise if the turn was cut short or a request found nobody to answer it."""
    if error := unanswered_error(turn.refusals):
        raise error
    if turn.reason.cut_short:
        raise IncompleteReply(turn.reason, turn.text)
    if turn.reason is EndReason.DECLINED:
        output.notice(f"{session.record.backend} ended its turn at the refusal.")
    return 0


def _print_json(event: Event) -> None:
    output.event_line(to_json(event))


async def _keep_unsent(app: App, text: str, error: BaseException) -> None:
    """Save a message that reached no Thread, and note on the error where it is."""
    if not text.strip():
        return
    try:
        error.add_note(f"Your message is saved in {await app.keep_unsent(text)}")
    except StorageError:
        # Piped text may exist nowhere else.
        output.warning(f"Not sent: {text}")


async def _with_piped_input(prompt: str, *, waits: bool) -> str:
    """Join the prompt's words with whatever is piped in."""
    piped = ""
    if waits or (not prompt and not reader.is_terminal()):
        piped = await reader.read_all()
    elif not reader.is_terminal():
        if await reader.has_input(_PIPE_TIMEOUT):
            piped = await reader.read_all()
        else:
            output.notice(
                "Nothing came on stdin, so only the prompt is sent. Add - to wait for it."
            )
    return "\n\n".join(part for part in (prompt, piped) if part.strip())
