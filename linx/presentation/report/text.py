"""The report as plain text."""

from collections.abc import Iterable, Iterator

from linx._util.text import headline
from linx.domain.delivery.evidence import CheckRun
from linx.domain.report import Report, TaskReport, Work, line_counts
from linx.presentation.report import phrases
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import attention_lines, counts, short_list, task_name

_LINES_PER_FILE = 40


def as_text(report: Report, words: Translator) -> str:
    def row(label: str, text: str) -> str:
        return "\n".join(_item(words("row", label=label, text=text)))

    def tasks(entries: Iterable[TaskReport]) -> Iterator[str]:
        for entry in entries:
            name = " ".join(task_name(entry.task).split())
            facts = [waits.get(entry.task.id, ""), *_task(entry, words)]
            yield from ("", *_under(f"{name}: {words(f'mark.{entry.mark}')}", facts))

    waits = phrases.waits(report, words)
    attention = (f"- {line.text}" for line in attention_lines(report.attention, words))
    lines = [
        f"{report.project}: {phrases.headline(report, words)}",
        words("report.state", state=words(f"state.{report.state}")),
        *(row(*fact) for run in report.runs[:1] for fact in phrases.run_facts(run, words)),
        row(words("label.tasks"), counts(report.summary, words)),
        row(words("label.used"), phrases.total_cost(report, words)),
        *_under(row(words("label.attention"), "").rstrip(), attention),
        *tasks(report.latest),
    ]
    if report.runs[1:]:
        lines += ["", words("report.earlier_runs")]
    for run in report.runs[1:]:
        facts = [
            *phrases.run_facts(run, words),
            (words("label.tasks"), short_list(run.task_ids, words)),
        ]
        rows = (row(label, text) for label, text in facts if text)
        lines += _under(f"- {phrases.run_name(run, words)}", rows)
    return "\n".join([*lines, *tasks(entry for entry in report.tasks if entry.earlier)])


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
        heading = words("report.earlier", state=words(f"mark.{phrases.mark_of(work.delivery)}"))
        facts = [_origin(work, words), *_attempts(work, words)]
        facts += _under(words("report.reopened_for"), [work.delivery.reopened_for])
        # The work of a Task that was reopened stays, and its repair is only what came on top.
        facts += _under(words("report.changes"), _changes(work, words) if work.landed else ())
        yield from _under(heading, facts)


def _origin(work: Work, words: Translator) -> str:
    return ", ".join([*phrases.origin(work, words), phrases.cost([work], words)])


def _work(entry: TaskReport, work: Work | None, words: Translator) -> Iterator[str]:
    if work:
        yield _origin(work, words)
    yield from _under(words("report.criteria"), _judged(phrases.criteria(entry, work), words))
    if not work:
        return
    if review := work.delivery.review:
        tests = [(found.status, found.item, found.evidence) for found in review.test_changes]
        yield from _under(words("report.test_changes"), _judged(tests, words))
        yield from _under(words("report.missing"), review.missing)
    yield from _under(words("report.checks"), _checks(work, words))
    yield from _under(words("report.attempts"), _attempts(work, words))
    yield from _under(words("report.reopened_for"), [work.delivery.reopened_for])
    yield from _under(words("report.refusals"), map(phrases.refusal, work.delivery.refusals))
    yield from _under(words("report.changes"), _changes(work, words))


def _judged(findings: Iterable[phrases.Judged], words: Translator) -> Iterator[str]:
    for standing, item, evidence in findings:
        yield from _item(f"[{words(f'mark.{standing}')}] {item}", evidence)


def _checks(work: Work, words: Translator) -> Iterator[str]:
    for command, before, after in work.checks():
        both = phrases.before_and_after(before, after, words)
        yield from _item(f"{command} ({both})", phrases.failing_tests(after, words))


def _attempts(work: Work, words: Translator) -> Iterator[str]:
    for attempt in work.delivery.attempts:
        ending = f"{phrases.attempt_name(attempt, words)}: {phrases.attempt_ending(attempt, words)}"
        gate = (line for run in attempt.gate for line in _gate_run(run, words))
        # Only the fault that stands is worth its whole output.
        last = attempt is work.delivery.attempts[-1]
        yield from _item(ending, *gate, attempt.detail if last else headline(attempt.detail))


def _gate_run(run: CheckRun, words: Translator) -> list[str]:
    text = f"{run.command} ({phrases.verdict(run, words)})"
    heading = words("row", label=words("report.gate"), text=text)
    return _item(heading, phrases.failing_tests(run, words))


def _changes(work: Work, words: Translator) -> Iterator[str]:
    yield from phrases.change_notes(work, words)
    for change in work.changes:
        size = change.note or "+{} -{}".format(*line_counts([change]))
        heading = f"{change.path} ({words(f'mark.{change.kind}')}, {size})"
        yield from _item(heading, *phrases.patch_lines(change, _LINES_PER_FILE, words))
