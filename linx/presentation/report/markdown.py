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
_MOST_ROWS = 100
_LONGEST_TEXT = 400
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#$]|(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_BLOCK = re.compile(r"^(\d+(?=[.)])|(?=[-+=]))(.)")
# A forge turns these into a mention, a link or the closing of an issue, even if they are escaped.
_ACTIVE = re.compile(r"@\w|[#!]\d|://|www\.|\bGH-\d", re.IGNORECASE)


def as_markdown(report: Report, words: Translator) -> str:
    """Render the report. Whatever an agent wrote stays text: no markup, link or mention."""
    tasks = report.latest
    facts = [row for run in report.runs[:1] for row in phrases.run_facts(run, words, _code)]
    facts.append((words("label.used"), phrases.total_cost(report, words)))
    blocks = [
        f"## {_text(report.project)}: {phrases.headline(report, words)}",
        _list(_row(label, text, words) for label, text in facts),
    ]
    if lines := attention_lines(report.attention, words):
        blocks += [f"### {words('label.attention')}", _list(_text(each.text) for each in lines)]
    if tasks:
        # If not all fit, those that are not proven are the ones to see.
        listed = sorted(tasks, key=lambda t: t.proven) if len(tasks) > _MOST_ROWS else tasks
        blocks += [f"### {words('report.tasks')}", _table(listed[:_MOST_ROWS], words)]
        room, shown = _ROOM - sum(map(len, blocks)), 0
        for entry in listed[:_MOST_ROWS]:
            evidence = _evidence(entry, words)
            if (room := room - len(evidence) - 2) < 0:
                break
            blocks.append(evidence)
            shown += 1
        if shown < len(tasks):
            blocks.append(words("report.left_out", count=len(tasks) - shown))
    return "\n\n".join(filter(None, blocks))


def _table(tasks: Iterable[TaskReport], words: Translator) -> str:
    rows = [[words(f"report.{key}") for key in ("task", "outcome", "attempts", "lines")]]
    rows.append(["---", "---", "--:", "--:"])
    for entry in tasks:
        landed = [change for work in entry.work if work.landed for change in work.changes]
        outcome = words(f"mark.{entry.mark}")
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


def _evidence(entry: TaskReport, words: Translator) -> str:
    if not entry.work:
        return ""
    heading = f"#### {_text(title_of(task_name(entry.task)))}: {words(f'mark.{entry.mark}')}"
    return f"{heading}\n\n{_list(_facts(entry, words))}"


def _facts(entry: TaskReport, words: Translator) -> Iterator[str]:
    latest = entry.work[-1]
    yield from phrases.engines_line("report.done_by", entry.workers, words, _code)
    yield from phrases.engines_line("report.judged_by", entry.reviewers, words, _code)
    yield _row(words("label.used"), phrases.cost(entry.work, words), words)
    for standing, item, evidence in phrases.criteria(entry, latest):
        said = f"{_short(item)} ({_short(evidence)})" if evidence else _short(item)
        yield _row(words(f"mark.{standing}"), said, words)
    for command, before, after in latest.checks():
        yield f"{_code(command)}: {phrases.before_and_after(before, after, words)}"
    for attempt in latest.delivery.attempts[-1:]:
        for run in attempt.gate:
            said = f"{_code(run.command)}: {phrases.verdict(run, words)}"
            yield _row(words("report.gate"), said, words)
        if attempt.fault:
            yield phrases.attempt_ending(attempt, words)
    for work in entry.work:
        if reason := work.delivery.reopened_for:
            yield _row(words("report.reopened_for"), _short(reason.partition("\n")[0]), words)
    paths = dict.fromkeys(c.path for work in entry.work if work.landed for c in work.changes)
    if paths:
        yield _row(words("label.files"), short_list([_code(path) for path in paths], words), words)
    if commit := latest.delivery.commit:
        yield words("report.commit", commit=commit[:10])


def _row(label: str, text: str, words: Translator) -> str:
    return words("row", label=label, text=text)


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _short(text: str) -> str:
    return _text(title_of(text, _LONGEST_TEXT))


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
