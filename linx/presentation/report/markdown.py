"""The report as Markdown, for a pull request or a message: the latest run, without its diffs."""

import re
from collections.abc import Iterable, Iterator

from linx._util.text import title_of
from linx.domain.delivery.evidence import Strength
from linx.domain.report import Report, TaskReport, line_counts
from linx.presentation.report import phrases
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import attention_lines, short_list, task_name

# GitHub takes 65,536 characters as the text of a pull request.
_ROOM = 60_000
_MAX_ROWS = 100
_MAX_TEXT = 400
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#$]|(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_BLOCK = re.compile(r"^(\d+(?=[.)])|(?=[-+=]))(.)")
# A forge turns these into a mention, a link or the closing of an issue, even if they are escaped.
_ACTIVE = re.compile(r"@\w|[#!]\d|://|www\.|\bGH-\d", re.IGNORECASE)


def as_markdown(report: Report, translator: Translator) -> str:
    """Render the report. Whatever an agent wrote stays text: no markup, link or mention."""
    tasks = report.latest
    facts = [row for run in report.runs[:1] for row in phrases.run_facts(run, translator, _code)]
    facts.append((translator("label.used"), phrases.total_cost(report, translator)))
    blocks = [
        f"## {_text(report.project)}: {phrases.headline(report, translator)}",
        _list(_row(label, text, translator) for label, text in facts),
    ]
    if lines := attention_lines(report.attention, translator):
        blocks += [
            f"### {translator('label.attention')}",
            _list(_text(each.text) for each in lines),
        ]
    if tasks:
        # If not all fit, those that are not proven are the ones to see.
        listed = sorted(tasks, key=lambda t: t.proven) if len(tasks) > _MAX_ROWS else tasks
        blocks += [f"### {translator('report.tasks')}", _table(listed[:_MAX_ROWS], translator)]
        room, shown = _ROOM - sum(map(len, blocks)), 0
        for entry in listed[:_MAX_ROWS]:
            evidence = _evidence(entry, translator)
            if (room := room - len(evidence) - 2) < 0:
                break
            blocks.append(evidence)
            shown += 1
        if shown < len(tasks):
            blocks.append(translator("report.left_out", count=len(tasks) - shown))
    return "\n\n".join(filter(None, blocks))


def _table(tasks: Iterable[TaskReport], translator: Translator) -> str:
    rows = [[translator(f"report.{key}") for key in ("task", "outcome", "attempts", "lines")]]
    rows.append(["---", "---", "--:", "--:"])
    for entry in tasks:
        landed = [change for work in entry.work if work.landed for change in work.changes]
        outcome = translator(f"mark.{entry.mark}")
        rows.append(
            [
                # In a table even a code span ends at a bar that is not escaped.
                re.sub(r"(?<!\\)((?:\\\\)*)\|", r"\1\\|", _text(title_of(task_name(entry.task)))),
                f"**{outcome}**" if entry.strength is not Strength.PROVEN else outcome,
                str(sum(len(work.delivery.attempts) for work in entry.work)),
                "+{} -{}".format(*line_counts(landed)) if landed else "",
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _evidence(entry: TaskReport, translator: Translator) -> str:
    if not entry.work:
        return ""
    heading = f"#### {_text(title_of(task_name(entry.task)))}: {translator(f'mark.{entry.mark}')}"
    return f"{heading}\n\n{_list(_facts(entry, translator))}"


def _facts(entry: TaskReport, translator: Translator) -> Iterator[str]:
    latest = entry.work[-1]
    yield from phrases.engines_line("report.done_by", entry.workers, translator, _code)
    yield from phrases.engines_line("report.judged_by", entry.reviewers, translator, _code)
    yield _row(translator("label.used"), phrases.cost(entry.work, translator), translator)
    for standing, item, evidence in phrases.criteria(entry, latest):
        said = f"{_short(item)} ({_short(evidence)})" if evidence else _short(item)
        yield _row(translator(f"mark.{standing}"), said, translator)
    for command, before, after in latest.checks():
        yield f"{_code(command)}: {phrases.before_and_after(before, after, translator)}"
    for attempt in latest.delivery.attempts[-1:]:
        for run in attempt.gate:
            said = f"{_code(run.command)}: {phrases.verdict(run, translator)}"
            yield _row(translator("report.gate"), said, translator)
        if attempt.fault:
            yield phrases.attempt_ending(attempt, translator)
    for work in entry.work:
        if reason := work.delivery.reopened_for:
            yield _row(
                translator("report.reopened_for"), _short(reason.partition("\n")[0]), translator
            )
    paths = dict.fromkeys(c.path for work in entry.work if work.landed for c in work.changes)
    if paths:
        yield _row(
            translator("label.files"),
            short_list([_code(path) for path in paths], translator),
            translator,
        )
    if commit := latest.delivery.commit:
        yield translator("report.commit", commit=commit[:10])


def _row(label: str, text: str, translator: Translator) -> str:
    return translator("row", label=label, text=text)


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _short(text: str) -> str:
    return _text(title_of(text, _MAX_TEXT))


def _text(text: str) -> str:
    """Return text on one line that shows as it is. What it has in backticks stays code."""
    parts = re.split(r"`([^`]+)`", _printable(text))
    pieces: list[str] = []
    for number, part in enumerate(parts):
        words = [part] if number % 2 else part.split(" ")
        is_code = [bool(number % 2 or _ACTIVE.search(word)) for word in words]
        shown = " ".join(
            _code(word) if code else _MARKUP.sub(r"\\\g<0>", word)
            for word, code in zip(words, is_code, strict=True)
        )
        # Backticks that touch would be read as one longer fence.
        touches = pieces and pieces[-1].endswith("`") and shown.startswith("`")
        pieces += [" " + shown if touches else shown] if shown else []
    return _STARTS_A_BLOCK.sub(r"\1\\\2", "".join(pieces))


def _code(text: str) -> str:
    text = _printable(text) or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def _printable(text: str) -> str:
    return "".join(letter for letter in " ".join(text.split()) if letter.isprintable())
