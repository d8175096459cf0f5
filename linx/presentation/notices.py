"""What linx tells someone who was away: an alert as a mail, and Symphony's closing report."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePath

import attrs

from linx._util.text import title_of
from linx._util.timestamps import timestamp
from linx.domain.delivery.alerts import Alert, GaveUpAlert, Mail
from linx.domain.delivery.issue import Delivery, Issue
from linx.domain.delivery.result import Ending, RunResult
from linx.presentation.wording import Language, Translator
from linx.presentation.wording.sentences import because, why_not

LONGEST_LOG_TAIL = 8000


def compose(alert: Alert, words: Translator) -> Mail:
    """Write the mail for an alert.

    Mask the alert first: a secret cut in two with the log would no longer be known.
    """
    facts = {name: _shown(value) for name, value in attrs.asdict(alert).items()}
    facts["project"] = PurePath(alert.repo).name
    if isinstance(alert, GaveUpAlert):
        facts["log_tail"] = facts["log_tail"][-LONGEST_LOG_TAIL:]
    return Mail(
        subject=words(f"mail.{alert.topic}.subject", **facts),
        body=words(f"mail.{alert.topic}.body", **facts),
    )


def _shown(value: object) -> str:
    if isinstance(value, datetime):
        return timestamp(value)
    return "-" if value is None or value == "" else str(value)


WORDS = Translator(Language.EN)


def report(issue: Issue, result: RunResult, deliveries: Sequence[Delivery]) -> str:
    """Write the message that ends an Issue's run.

    linx writes it from the evidence, so that no model can claim more than was proven.
    """
    counts = f"{result.summary.done} of {result.summary.total} Tasks accepted"
    state = {Ending.FINISHED: "Resolved", Ending.STOPPED: "Stopped"}.get(result.ending, "Blocked")
    lines = [f"{state}: {issue.title} ({counts})", ""]
    lines += [_accepted(delivery) for delivery in deliveries if delivery.accepted]
    lines += [f"- {why_not(obstacle, WORDS)}" for obstacle in result.obstacles]
    lines += [
        f"- The work on {each.task_id} is kept in `{each.shelf}`."
        for each in deliveries
        if each.shelf and not each.accepted
    ]
    refused = dict.fromkeys(because(title_of(r.message), r.reason) for r in result.refusals)
    lines += [f"- Refused: {refusal}" for refusal in refused]
    lines += [f"- {result.error}"] if result.error else []
    closing = (
        "The changes are in your folder." if result.ok else "Ask me to resume it when you like."
    )
    return "\n".join([*lines, "", closing])


def _accepted(delivery: Delivery) -> str:
    checks = ", ".join(f"`{check}`" for check in delivery.checks)
    proof = f"reviewed, and passes {checks}" if delivery.tested else "reviewed, not tested"
    return f"- {delivery.title} ({delivery.backend}): {proof}"
