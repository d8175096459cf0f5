"""The line prompter: every question that a Session or a run asks without the full screen.

It also decides who reads stdin. A question always goes before the next message.
"""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import attrs

from linx._util.tasks import wait_shielded
from linx._util.text import is_yes, normalized_answer, title_of
from linx.domain.approval import Approval, Choice, Decline, FormField, Question, Verdict
from linx.domain.errors import BadInput, NobodyToAsk
from linx.domain.events import InputRequired
from linx.frontends.cli import output, reader
from linx.ports.session import Option
from linx.presentation.commands import LABELS, VERDICTS
from linx.presentation.typed_input import typed_value

_ANSWERS = {
    **{LABELS[action]: verdict for action, verdict in VERDICTS.items()},
    "yes": Verdict.ACCEPT,
    "no": Verdict.DECLINE,
}
_KEY_HELP = (
    "{allow} = yes, {allow_session} = for this Session, {allow_always} = always here, "
    "{refuse} [WHY] = no"
).format_map(LABELS)
_NO_ANSWER = "Type {allow}, {allow_session}, {allow_always} or {refuse}, or a /command.".format_map(
    LABELS
)
_BOOLEAN = (Choice(value="y", label="yes"), Choice(value="n", label="no"))


def verdict_of(typed: str, *, may_be_message: bool) -> Verdict | None:
    """Return the verdict that a typed line stands for, or None if it is no answer.

    A looser yes, such as "ok" or "继续", counts only where it cannot be meant for the agent.
    """
    if not may_be_message and is_yes(typed):
        return Verdict.ACCEPT
    return _ANSWERS.get(normalized_answer(typed))


def reason_of(typed: str) -> str:
    """Return the reason in a line such as "n use the other file", or "" if it has none."""
    found = re.fullmatch(r"\s*no?[\s,:，：]+(.*)", typed, re.IGNORECASE | re.DOTALL)
    return found[1].strip() if found else ""


class Console:
    """Asks for approvals, answers and choices on stdin, one at a time.

    `in_session` says that stdin also carries the user's messages. `read_edited` reads an answer in
    place of the terminal's own line editing.
    """

    def __init__(
        self,
        read_edited: Callable[[str], Awaitable[str | None]] | None = None,
        *,
        in_session: bool = False,
    ) -> None:
        self._read_edited, self._in_session = read_edited, in_session
        # Gets a slash command that is typed in place of an answer, and must not wait for it.
        self.on_command: Callable[[str], object] | None = None
        self._stdin_lock = asyncio.Lock()
        self._message_read: asyncio.Future[str | None] | None = None
        self._choosing: asyncio.Task[str | None] | None = None

    async def read_message(self, read: Callable[[], Awaitable[str | None]]) -> str | None:
        """Read the next message with `read`. A question interrupts it, and it then starts again."""
        while True:
            async with self._stdin_lock:
                reading = self._message_read = asyncio.ensure_future(read())
            try:
                await asyncio.wait([reading])
            finally:
                await self._interrupt_message_read()
            if not reading.cancelled():
                return reading.result()

    async def ask(self, prompt: str, *, hidden: bool = False) -> str | None:
        """Read one line. Return None if the input has ended."""
        async with self._stdin_lock:
            return await self._read(prompt, hidden=hidden)

    async def choose(self, title: str, options: Sequence[Option]) -> str | None:
        """List the options by number, and return the value of the one picked, or None."""
        choosing = self._choosing = asyncio.create_task(self._choose(title, options))
        await wait_shielded(choosing, choosing.cancel)
        return None if choosing.cancelled() else choosing.result()

    def leave_list(self) -> bool:
        """Leave the list that is open with nothing picked. Return False if there is none."""
        return self._choosing is not None and self._choosing.cancel()

    async def _choose(self, title: str, options: Sequence[Option]) -> str | None:
        numbered = {str(number): option for number, option in enumerate(options, start=1)}
        rows = [
            f"{number:>3}. {each.label}" + (f"  ({each.detail})" if each.detail else "")
            for number, each in numbered.items()
        ]
        named = {normalized_answer(each.label): each for each in options} | numbered
        async with self._stdin_lock:
            await self._interrupt_message_read()
            output.notice("\n".join([f"{title}:", *rows]), None)
            while (typed := await self._read("Number, or nothing to leave: ")) is not None:
                if not typed.strip():
                    return None
                if picked := named.get(normalized_answer(typed)):
                    return picked.value
                if self.on_command and typed.lstrip().startswith("/"):
                    self.on_command(typed)
                    return None
                output.warning(f"Type a number from 1 to {len(options)}.")
        if self.on_command:
            return None
        raise NobodyToAsk("The input ended before one was picked. Name it with --resume ID.")

    async def approve(self, approval: Approval) -> Verdict | Decline:
        """Ask about a Session's request. Ctrl+D refuses it; a pipe that ends is an error."""
        terminal = reader.is_terminal()
        keys = _KEY_HELP if terminal else "y/N"
        question = f"Allow {title_of(approval.request.subject)}? [{keys}] "
        if answer := await self.ask_verdict(question):
            verdict, reason = answer
            return Decline(reason) if reason else verdict
        if terminal:
            return Verdict.DECLINE
        raise NobodyToAsk("The input has ended.")

    async def ask_verdict(self, question: str) -> tuple[Verdict, str] | None:
        """Read the verdict on a request, and any reason for it. Return None if the input ends.

        A script can only allow once or refuse: it does not see what it would be granting.
        """
        async with self._stdin_lock:
            while (typed := await self._read(question)) is not None:
                if reason := reason_of(typed):
                    return Verdict.DECLINE, reason
                if not reader.is_terminal():
                    verdict = verdict_of(typed, may_be_message=self._in_session)
                    return Verdict.of(verdict is Verdict.ACCEPT), ""
                if verdict := verdict_of(typed, may_be_message=False):
                    return verdict, ""
                if not self._in_session:
                    return Verdict.DECLINE, ""
                if self.on_command and typed.lstrip().startswith("/"):
                    self.on_command(typed)
                else:
                    # It may be the end of a message that the request broke into.
                    output.warning(_NO_ANSWER)
        return None

    async def answer(self, question: Question | InputRequired) -> Mapping[str, Any] | None:
        """Ask for each field of a question, and return the values.

        Leaving a required field empty declines the whole question, which returns None.
        """
        content = {}
        async with self._stdin_lock:
            for field in question.fields:
                if (value := await self._ask_field(field)) is not None:
                    content[field.name] = value
                elif field.required:
                    return None
            if not question.fields:
                typed = await self._read("Go on? [y/N] ") or ""
                return {} if is_yes(typed) else None
        return content or None

    async def _ask_field(self, field: FormField) -> Any:
        field = attrs.evolve(field, choices=_BOOLEAN) if field.type == "boolean" else field
        choices = [f"{n:>3}. {choice.label}" for n, choice in enumerate(field.choices, start=1)]
        if choices:
            output.notice("\n".join(choices), None)
        while (typed := await self._read(f"{field.label}: ")) is not None:
            try:
                return _value(field, typed) if typed.strip() else None
            except BadInput as error:
                output.warning(str(error))
        raise NobodyToAsk("The input has ended.")

    async def _read(self, prompt: str, *, hidden: bool = False) -> str | None:
        await self._interrupt_message_read()
        reader.discard_typeahead()
        if self._read_edited and not hidden:
            return await self._read_edited(prompt)
        try:
            return await reader.read_line(prompt, hidden=hidden)
        except asyncio.CancelledError:
            if reader.is_terminal():
                # Nobody ended the question's line. The terminal may be gone.
                with contextlib.suppress(OSError):
                    output.notice("", None)
            raise

    async def _interrupt_message_read(self) -> None:
        if self._message_read is not None:
            self._message_read.cancel()
            await asyncio.wait([self._message_read])


def _value(field: FormField, typed: str) -> Any:
    """Convert a typed line to the field's value, or raise BadInput."""
    if not field.choices:
        return typed_value(field, typed)
    if field.type == "array":
        return [_chosen(field, word) for word in typed.split(",")]
    chosen = _chosen(field, typed)
    if field.type == "boolean":
        return chosen == "y"
    return typed_value(attrs.evolve(field, choices=()), chosen)


def _chosen(field: FormField, typed: str) -> str:
    """Return the value of the choice that is named by its number, its value or its label."""
    names = {str(number): choice.value for number, choice in enumerate(field.choices, start=1)}
    for choice in field.choices:
        names = {choice.value.lower(): choice.value, choice.label.lower(): choice.value} | names
    if (value := names.get(typed.strip().lower())) is None:
        several = ", or several with commas between" if field.type == "array" else ""
        raise BadInput(f"Type a number from 1 to {len(field.choices)}{several}.")
    return value
