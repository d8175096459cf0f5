"""The message of a Task's commit: a subject in the repo's style, and the evidence."""

import textwrap
from collections.abc import Iterator, Sequence

from linx._util.text import title_of
from linx.domain.delivery.commit_style import is_chinese, proposed_subject, styled_subject
from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Delivery
from linx.domain.forge import sanitize_text
from linx.presentation.wording import Language, Translator

_WIDTH = 72
_MAX_ITEM_LENGTH = 400
_MAX_LIST = 10


def commit_message(
    delivery: Delivery, log: Sequence[str], paths: Sequence[str], branch: str
) -> str:
    """Return the message for proven work that changed `paths`. `log` has the latest subjects."""
    translator = Translator(Language.ZH if is_chinese(log) else Language.EN)
    proposals = (proposed_subject(each.report) for each in reversed(delivery.attempts))
    subject = styled_subject(next(filter(None, proposals), delivery.title), log, paths, branch)
    text = "\n\n".join(filter(None, (subject, *_evidence(delivery, subject, translator))))
    return f"{sanitize_text(text)}\n\n{task_trailer(delivery)}"


def task_trailer(delivery: Delivery) -> str:
    """Return the line by which a Delivery's commit is found again, as after a kill."""
    return f"Linx-Task: {sanitize_text(title_of(delivery.task_id, 40))} ({delivery.id[:8]})"


def _evidence(delivery: Delivery, subject: str, translator: Translator) -> Iterator[str]:
    last = delivery.attempts[-1]
    before = {run.command: run for run in delivery.before}
    if delivery.title.lower().rstrip(".。") not in subject.lower():
        yield _wrapped(delivery.title)
    yield _listed(translator("commit.criteria"), delivery.criteria, translator)
    checks = [_check(run, before.get(run.command), translator) for run in last.checks]
    yield _listed(translator("commit.checks"), checks, translator)
    yield _listed(
        translator("commit.gate"), [_check(run, None, translator) for run in last.gate], translator
    )
    if last.review and last.review.summary:
        yield _wrapped(translator("commit.review", summary=last.review.summary))
    yield _wrapped(translator(f"commit.strength.{last.strength}"))


def _check(run: CheckRun, before: CheckRun | None, translator: Translator) -> str:
    outcome = "red" if run.red else "fixed" if before and before.red else "passes"
    tests = run.tests
    counts = translator("commit.tests", passed=tests.passed, failed=tests.failed) if tests else ""
    return translator(f"commit.check.{outcome}", command=title_of(run.command, 200)) + counts


def _listed(heading: str, items: Sequence[str], translator: Translator) -> str:
    lines = [_wrapped(item, "- ") for item in items[:_MAX_LIST]]
    if left_out := len(items[_MAX_LIST:]):
        lines.append(f"- {translator('commit.more', count=left_out)}")
    return "\n".join((heading, *lines)) if lines else ""


def _wrapped(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        title_of(text, _MAX_ITEM_LENGTH),
        _WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
    )
