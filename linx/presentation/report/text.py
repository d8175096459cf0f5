"""The report as plain text."""

from collections.abc import Iterable, Iterator

from linx._util.text import headline
from linx.domain.delivery.evidence import CheckRun
from linx.domain.report import Report, TaskReport, Work, line_counts
from linx.presentation.report import phrases
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import attention_lines, counts, short_list, task_name

_LINES_PER_FILE = 40


def as_text(report: Report, translator: Translator) -> str:
    def row(label: str, text: str) -> str:
        return "\n".join(_item(translator("row", label=label, text=text)))

    def tasks(entries: Iterable[TaskReport]) -> Iterator[str]:
        for entry in entries:
            name = " ".join(task_name(entry.task).split())
            facts = [waits.get(entry.task.id, ""), *_task(entry, translator)]
            yield from ("", *_under(f"{name}: {translator(f'mark.{entry.mark}')}", facts))

    waits = phrases.waits(report, translator)
    attention = (f"- {line.text}" for line in attention_lines(report.attention, translator))
    lines = [
        f"{report.project}: {phrases.headline(report, translator)}",
        translator("report.state", state=translator(f"state.{report.state}")),
        *(row(*fact) for run in report.runs[:1] for fact in phrases.run_facts(run, translator)),
        row(translator("label.tasks"), counts(report.summary, translator)),
        row(translator("label.used"), phrases.total_cost(report, translator)),
        *_under(row(translator("label.attention"), "").rstrip(), attention),
        *tasks(report.latest),
    ]
    if report.runs[1:]:
        lines += ["", translator("report.earlier_runs")]
    for run in report.runs[1:]:
        facts = [
            *phrases.run_facts(run, translator),
            (translator("label.tasks"), short_list(run.task_ids, translator)),
        ]
        rows = (row(label, text) for label, text in facts if text)
        lines += _under(f"- {phrases.run_name(run, translator)}", rows)
    return "\n".join([*lines, *tasks(entry for entry in report.tasks if entry.earlier)])


def _under(heading: str, texts: Iterable[str]) -> list[str]:
    """Indent texts under a heading, so that no line of an agent's can pass for a heading."""
    lines = [f"  {line}" for text in texts for line in text.splitlines()]
    return [heading, *lines] if lines else []


def _item(text: str, *details: str) -> list[str]:
    first, *rest = text.splitlines() or [""]
    return _under(first, [*rest, *details]) or [first]


def _task(entry: TaskReport, translator: Translator) -> Iterator[str]:
    *earlier, latest = entry.work or (None,)
    yield from _work(entry, latest, translator)
    for work in filter(None, reversed(earlier)):
        heading = translator(
            "report.earlier", state=translator(f"mark.{phrases.mark_of(work.delivery)}")
        )
        facts = [_origin(work, translator), *_attempts(work, translator)]
        facts += _under(translator("report.reopened_for"), [work.delivery.reopened_for])
        # The work of a Task that was reopened stays, and its repair is only what came on top.
        facts += _under(
            translator("report.changes"), _changes(work, translator) if work.landed else ()
        )
        yield from _under(heading, facts)


def _origin(work: Work, translator: Translator) -> str:
    return ", ".join([*phrases.origin(work, translator), phrases.cost([work], translator)])


def _work(entry: TaskReport, work: Work | None, translator: Translator) -> Iterator[str]:
    if work:
        yield _origin(work, translator)
    yield from _under(
        translator("report.criteria"), _judged(phrases.criteria(entry, work), translator)
    )
    if not work:
        return
    if review := work.delivery.review:
        tests = [(found.status, found.item, found.evidence) for found in review.test_changes]
        yield from _under(translator("report.test_changes"), _judged(tests, translator))
        yield from _under(translator("report.missing"), review.missing)
    yield from _under(translator("report.checks"), _checks(work, translator))
    yield from _under(translator("report.attempts"), _attempts(work, translator))
    yield from _under(translator("report.reopened_for"), [work.delivery.reopened_for])
    yield from _under(translator("report.refusals"), map(phrases.refusal, work.delivery.refusals))
    yield from _under(translator("report.changes"), _changes(work, translator))


def _judged(findings: Iterable[phrases.CriterionRow], translator: Translator) -> Iterator[str]:
    for standing, item, evidence in findings:
        yield from _item(f"[{translator(f'mark.{standing}')}] {item}", evidence)


def _checks(work: Work, translator: Translator) -> Iterator[str]:
    for command, before, after in work.checks():
        both = phrases.before_and_after(before, after, translator)
        yield from _item(f"{command} ({both})", phrases.failing_tests(after, translator))


def _attempts(work: Work, translator: Translator) -> Iterator[str]:
    for attempt in work.delivery.attempts:
        name = phrases.attempt_name(attempt, translator)
        ending = f"{name}: {phrases.attempt_ending(attempt, translator)}"
        gate = (line for run in attempt.gate for line in _gate_run(run, translator))
        # Only the fault that stands is worth its whole output.
        last = attempt is work.delivery.attempts[-1]
        yield from _item(ending, *gate, attempt.detail if last else headline(attempt.detail))


def _gate_run(run: CheckRun, translator: Translator) -> list[str]:
    text = f"{run.command} ({phrases.verdict(run, translator)})"
    heading = translator("row", label=translator("report.gate"), text=text)
    return _item(heading, phrases.failing_tests(run, translator))


def _changes(work: Work, translator: Translator) -> Iterator[str]:
    yield from phrases.change_notes(work, translator)
    for change in work.changes:
        size = change.note or "+{} -{}".format(*line_counts([change]))
        heading = f"{change.path} ({translator(f'mark.{change.kind}')}, {size})"
        yield from _item(heading, *phrases.patch_lines(change, _LINES_PER_FILE, translator))
