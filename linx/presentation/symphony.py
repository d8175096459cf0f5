"""What Symphony reports to the user when an Issue's run ends."""

from collections.abc import Sequence

from linx._util.text import title_of
from linx.domain.delivery.issue import Delivery, Issue
from linx.domain.delivery.result import Ending, RunResult
from linx.presentation.wording import Language, Translator
from linx.presentation.wording.sentences import because, why_not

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
