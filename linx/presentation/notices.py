"""What linx tells someone who was away: an alert as a mail, and Symphony's closing report."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePath

import attrs

from linx._util.text import title_of
from linx._util.timestamps import timestamp
from linx.domain.delivery.issue import Delivery, Issue
from linx.domain.delivery.result import (
    Alert,
    AttentionItem,
    Ending,
    GaveUpAlert,
    Mail,
    RunEndedAlert,
    RunResult,
)
from linx.presentation.wording import Language, Translator
from linx.presentation.wording.sentences import attention_lines, held_up

LONGEST_LOG_TAIL = 8000


def compose(alert: Alert, words: Translator) -> Mail:
    """Write the mail for an alert.

    Mask the alert first: a secret cut in two with the log would no longer be known.
    """
    facts = {name: _shown(value) for name, value in attrs.asdict(alert).items()}
    facts["project"] = PurePath(alert.repo).name
    if isinstance(alert, GaveUpAlert):
        facts["log_tail"] = facts["log_tail"][-LONGEST_LOG_TAIL:]
    if isinstance(alert, RunEndedAlert):
        facts["attention"] = "".join(f"{line}\n" for line in _attention(alert.attention, words))
    return Mail(
        subject=words(f"mail.{alert.topic}.subject", **facts),
        body=words(f"mail.{alert.topic}.body", **facts),
    )


def _attention(items: Sequence[AttentionItem], words: Translator) -> list[str]:
    """Return the list under its heading, and a blank line after it."""
    lines = [f"- {line.text}" for line in attention_lines(items, words)]
    heading = words("row", label=words("label.attention"), text="").rstrip()
    return [heading, *lines, ""] if lines else []


def _shown(value: object) -> str:
    if isinstance(value, datetime):
        return timestamp(value)
    return "-" if value is None or value == "" else str(value)


WORDS = Translator(Language.EN)
_STATES = {Ending.FINISHED: "Resolved", Ending.STOPPED: "Stopped", Ending.BRANCH_CHANGED: "Stopped"}
_NEXT_STEPS = {
    Ending.FINISHED: "The changes are in your folder.",
    Ending.GATE_RED: "Repair what the gate finds or correct the gate, then ask me to resume it.",
    Ending.BRANCH_CHANGED: "Switch back to its branch, then ask me to resume it.",
}


def report(issue: Issue, result: RunResult, deliveries: Sequence[Delivery]) -> str:
    """Write the message that ends an Issue's run.

    linx writes it from the evidence, so that no model can claim more than that shows.
    """
    counts = f"{result.summary.done} of {result.summary.total} Tasks accepted"
    tasks = [_accepted(delivery) for delivery in deliveries if delivery.accepted]
    tasks += [f"- {line}" for line in held_up(result.obstacles, result.attention, WORDS)]
    lines = (
        f"{_STATES.get(result.ending, 'Blocked')}: {issue.title} ({counts})",
        "",
        *([*tasks, ""] if tasks else []),
        *_attention(result.attention, WORDS),
        _NEXT_STEPS.get(result.ending, "Ask me to resume it when you like."),
    )
    return "\n".join(lines)


def _accepted(delivery: Delivery) -> str:
    checks = ", ".join(f"`{check}`" for check in delivery.checks)
    strength = WORDS(f"mark.{delivery.strength}")
    evidence = f"{strength}; passes {checks}" if checks else strength
    return f"- {title_of(delivery.title)} ({delivery.backend}): {evidence}"
