"""The phrases that the text report and the HTML page share."""

from collections.abc import Iterator, Sequence

from linx._util.text import shortened
from linx.domain.delivery.backlog import Hindrance
from linx.domain.delivery.evidence import Attempt
from linx.domain.delivery.tree import FileChange
from linx.domain.events import Refusal
from linx.domain.report import Report, TaskReport, Work, usage_of
from linx.presentation.wording import Translator, duration
from linx.presentation.wording.sentences import used, why_not

# These follow from some other Task's trouble, or from none.
_ORDINARY_WAITS = (Hindrance.DEPENDENCY, Hindrance.STAGE, Hindrance.RISK)
_LONGEST_CONCERN = 240
_LONGEST_LINE = 500
# The sign of a criterion's standing, and the criterion with its evidence.
Judged = tuple[str, str, str]


def headline(report: Report, words: Translator) -> str:
    proven, total = sum(task.proven for task in report.tasks), len(report.tasks)
    if not total:
        return words("report.empty")
    return words("report.all" if proven == total else "report.some", proven=proven, total=total)


def concerns(report: Report, words: Translator) -> Iterator[tuple[str, str]]:
    """Yield what a person should look into, as a Task's id and one line, the gravest first."""
    for obstacle in report.obstacles:
        if obstacle.hindrance not in _ORDINARY_WAITS:
            yield obstacle.task_id, _brief(why_not(obstacle, words))
    for outcome, key in (("claimed", "report.unverified"), ("untested", "report.untested")):
        ids = (entry.task.id for entry in report.tasks if entry.outcome == outcome)
        yield from ((id, words(key, id=id)) for id in ids)
    for entry in report.tasks:
        refusals = entry.work[-1].delivery.refusals if entry.work else ()
        for request in dict.fromkeys(refusal.message for refusal in refusals):
            yield entry.task.id, _brief(words("report.refused", id=entry.task.id, request=request))


def waits(report: Report, words: Translator) -> dict[str, str]:
    """Return what each waiting Task waits for, by its id."""
    return {
        o.task_id: why_not(o, words) for o in report.obstacles if o.hindrance in _ORDINARY_WAITS
    }


def cost(work: Sequence[Work], words: Translator) -> str:
    time = duration(sum(each.seconds for each in work))
    return used(time, usage_of(work), words)


def origin(work: Work, words: Translator) -> list[str]:
    """Return who did the work: the backend, the worker, and the commit if there is one."""
    delivery = work.delivery
    commit = [words("report.commit", commit=delivery.commit[:10])] if delivery.commit else []
    return [delivery.backend, words("report.worker", number=delivery.worker), *commit]


def criteria(entry: TaskReport, work: Work | None) -> list[Judged]:
    """Return each criterion with the review's finding, or as unreviewed."""
    if work and (review := work.delivery.review):
        return [(found.status, found.item, found.evidence) for found in review.criteria]
    asked = work.delivery.criteria if work else entry.task.review_criteria
    return [("unreviewed", item, "") for item in asked]


def attempt_name(attempt: Attempt, words: Translator) -> str:
    name = words("report.attempt" if attempt.number else "report.claim", number=attempt.number)
    return f"{name} ({duration((attempt.finished - attempt.started).total_seconds())})"


def attempt_ending(attempt: Attempt, words: Translator) -> str:
    return words(f"fault.{attempt.fault}" if attempt.fault else "report.held")


def refusal(refused: Refusal) -> str:
    return f"{refused.message} ({refused.reason or refused.by})"


def change_notes(work: Work, words: Translator) -> list[str]:
    """Return notes on the changes: where they are shelved, or why there is no diff."""
    shelf = None if work.landed else work.delivery.shelf
    return [
        *([words("report.shelved", ref=shelf)] if shelf else []),
        *([words("report.no_diff", cause=work.note)] if work.note else []),
    ]


def patch_lines(change: FileChange, most: int, words: Translator) -> list[str]:
    """Return at most `most` lines of a patch, and one that counts the rest."""
    lines = (
        change.patch.replace("\r\n", "\n").removesuffix("\n").split("\n") if change.patch else []
    )
    shown = [shortened(line, _LONGEST_LINE) for line in lines[:most]]
    rest = len(lines) - len(shown)
    return [*shown, "… " + words("report.cut", count=rest)] if rest else shown


def _brief(text: str) -> str:
    return shortened(" ".join(text.split()), _LONGEST_CONCERN)
