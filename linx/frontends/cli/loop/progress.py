"""A run as lines: progress on stderr, and how it ended on stdout."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence

from linx.domain.delivery.events import LoopEvent, TaskEnded, TaskStarted, WorkerEvent
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.result import RunResult
from linx.domain.events import Event, Refusal, SessionNote, ToolCall
from linx.frontends.cli import output
from linx.frontends.cli.loop.common import indented, rows, say, words_of
from linx.frontends.text import one_line
from linx.presentation.wording import Translator, duration
from linx.presentation.wording.sentences import (
    because,
    counts,
    describe,
    held_edit,
    some,
    used,
    why_not,
)

WORK_LEFT = 4


class Progress:
    """Prints a line for each event that matters. Subscribe it to a run."""

    def __init__(self, words: Translator) -> None:
        self._words = words
        self._warned: set[str] = set()

    def __call__(self, event: Event) -> None:
        inner = event.event if isinstance(event, WorkerEvent) else None
        if isinstance(inner, ToolCall) and sys.stderr.isatty():
            output.progress(one_line(inner.title))
        text = describe(event, self._words)
        if not text or not isinstance(event, LoopEvent):
            return
        # Every Session of a run starts with the same warnings.
        if isinstance(inner, SessionNote):
            if inner.message in self._warned:
                return
            self._warned.add(inner.message)
        style = "bold" if isinstance(event, TaskStarted | TaskEnded) else None
        output.notice(f"{event.at.astimezone():%H:%M:%S} {indented(text)}", style)


def summarize(result: RunResult, args: Namespace, shelved: Sequence[Delivery] = ()) -> int:
    """Say how the run ended, and return the exit code."""
    words = words_of(args)
    time = duration(result.seconds)
    say(args, words(_headline(result)), "green" if result.ok else "yellow")
    facts = rows(
        words,
        ("tasks", counts(result.summary, words)),
        ("accepted", some(result.accepted, words)),
        ("untested", ", ".join(result.untested)),
        ("obstacles", [why_not(obstacle, words) for obstacle in result.obstacles]),
        ("shelved", [words("shelf", id=each.task_id, ref=each.shelf) for each in shelved]),
        ("refused", dict.fromkeys(_refusal(refusal, words) for refusal in result.refusals)),
        ("held", [held_edit(edit, words) for edit in result.held]),
        ("error", result.error),
        ("used", used(time, result.usage, words)),
    )
    say(args, facts)
    return 0 if result.ok else WORK_LEFT


def _headline(result: RunResult) -> str:
    """Return the key of the first line. A manual run can end well with Tasks still to do."""
    if result.ok and result.issue_id is None:
        return "ending.taken" if result.accepted else "nothing_ready"
    return f"ending.{result.ending}"


def _refusal(refusal: Refusal, words: Translator) -> str:
    text = because(refusal.message, refusal.reason)
    flags = shlex.join(word for rule in refusal.rules for word in ("--allow", rule))
    return f"{text}\n{words('refusal.rules', flags=flags)}" if flags else text
