"""The report as plain text."""

from collections.abc import Iterable, Iterator

from linx.domain.delivery.evidence import CheckRun
from linx.domain.report import Report, TaskReport, Work, line_counts, usage_of
from linx.presentation.report import phrases
from linx.presentation.wording import Translator, duration
from linx.presentation.wording.sentences import counts, task_name, used

_LINES_PER_FILE = 40


def as_text(report: Report, words: Translator) -> str:
    cost = used(duration(report.seconds), usage_of(report.work), words)
    lines = [
        f"{report.project}: {phrases.headline(report, words)}",
        words("report.state", state=words(f"state.{report.state}")),
        words("row", label=words("label.tasks"), text=counts(report.summary, words)),
        words("row", label=words("label.used"), text=cost),
        *_under(words("report.attention"), (text for _, text in phrases.concerns(report, words))),
    ]
    waits = phrases.waits(report, words)
    for entry in report.tasks:
        facts = [waits.get(entry.task.id, ""), *_task(entry, words)]
        name = " ".join(task_name(entry.task).split())
        lines += ["", *_under(f"{name}: {words(f'mark.{entry.outcome}')}", facts)]
    return "\n".join(lines)


def _under(heading: str, texts: Iterable[str]) -> list[str]:
    """Indent texts under a heading, so that no line of an agent's can pass for a heading."""
    lines = [f"  {line}" for text in texts for line in text.splitlines()]
    return [heading, *lines] if lines else []


def _item(text: str, *details: str) -> list[str]:
    first, *rest = text.splitlines() or [""]
    return _under(first, [*rest, *details]) or [first]


def _task(entry: TaskReport, words: Translator) -> Iterator[str]:
    *earlier, latest = entry.work or (None,)
    yield from _work(entry, latest, words)
    for work in filter(None, reversed(earlier)):
        heading = words("report.earlier", state=words(f"mark.{work.delivery.state}"))
        yield from _under(heading, [phrases.cost([work], words), *_attempts(work, words)])


def _work(entry: TaskReport, work: Work | None, words: Translator) -> Iterator[str]:
    if work:
        yield ", ".join([*phrases.origin(work, words), phrases.cost([work], words)])
    yield from _under(words("report.criteria"), _judged(phrases.criteria(entry, work), words))
    if not work:
        return
    if review := work.delivery.review:
        tests = [(found.status, found.item, found.evidence) for found in review.test_changes]
        yield from _under(words("report.test_changes"), _judged(tests, words))
        yield from _under(words("report.missing"), review.missing)
    yield from _under(words("report.checks"), _checks(work, words))
    yield from _under(words("report.attempts"), _attempts(work, words))
    yield from _under(words("report.refusals"), map(phrases.refusal, work.delivery.refusals))
    yield from _under(words("report.changes"), _changes(work, words))


def _judged(findings: Iterable[phrases.Judged], words: Translator) -> Iterator[str]:
    for standing, item, evidence in findings:
        yield from _item(f"[{words(f'mark.{standing}')}] {item}", evidence)


def _checks(work: Work, words: Translator) -> Iterator[str]:
    def outcome(run: CheckRun | None) -> str:
        return words(f"mark.{run.outcome if run else 'not_run'}")

    for command, before, after in work.checks():
        both = words("report.check", before=outcome(before), after=outcome(after))
        yield from _item(f"{command} ({both})")


def _attempts(work: Work, words: Translator) -> Iterator[str]:
    for attempt in work.delivery.attempts:
        ending = f"{phrases.attempt_name(attempt, words)}: {phrases.attempt_ending(attempt, words)}"
        # Only the fault that stands is worth its whole output.
        last = attempt is work.delivery.attempts[-1]
        yield from _item(ending, attempt.detail if last else attempt.detail.partition("\n")[0])


def _changes(work: Work, words: Translator) -> Iterator[str]:
    yield from phrases.change_notes(work, words)
    for change in work.changes:
        size = change.note or "+{} -{}".format(*line_counts([change]))
        heading = f"{change.path} ({words(f'mark.{change.kind}')}, {size})"
        yield from _item(heading, *phrases.patch_lines(change, _LINES_PER_FILE, words))
