"""The report as one HTML page that loads nothing and runs nothing.

The markup is in `page.html` and the look in `page.css`. This module works out what needs
arithmetic: the timeline's bars, and how much of each diff is shown.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from urllib.parse import quote

import attrs

from linx.domain.delivery.tree import FileChange
from linx.domain.report import Report, Work, line_counts, usage_of
from linx.presentation.report import phrases
from linx.presentation.wording import Translator, duration
from linx.presentation.wording.sentences import attention_lines, local_time

_LINES_PER_FILE = 1_000
_LINES_PER_DELIVERY = 5_000
_TICKS = 4
_TONES = {
    **dict.fromkeys(("proven", "met", "passed"), "good"),
    **dict.fromkeys(("failed", "not_met", "timed_out", "cannot_run", "refused"), "bad"),
    **dict.fromkeys(("checked", "reviewed", "unknown", "uncertain"), "warn"),
    **dict.fromkeys(("claimed", "blocked", "skipped", "reopened"), "warn"),
    **dict.fromkeys(("working", "landing"), "live"),
}


def as_page(report: Report, words: Translator) -> str:
    """Render the report as HTML. Every value is escaped, so an agent's text stays text."""
    # Imported here, as the loop's other commands load this module too.
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("linx.presentation.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        anchor=_anchor, tone=_tone, duration=duration, local_time=local_time, thousands=_thousands
    )
    latest = attrs.evolve(report, tasks=tuple(report.latest))
    work = latest.work
    html = environment.get_template("page.html").render(
        report=report,
        latest=latest,
        words=words,
        phrases=phrases,
        line_counts=line_counts,
        shown_diffs=_shown_diffs,
        tokens=usage_of(work).total,
        attempts=sum(len(each.delivery.attempts) for each in work),
        landed=[change for each in work if each.landed for change in each.changes],
        concerns=attention_lines(report.attention, words),
        # Where nights share an id, the list has the short one and the Task may be `ID@N`.
        names={re.sub(r"@\d+$", "", t.task.id): t.task.id for t in reversed(latest.tasks)},
        waits=phrases.waits(report, words),
        charts=[_chart(sitting) for sitting in latest.sittings()],
    )
    # A file name need not be valid Unicode.
    return html.encode(errors="replace").decode()


@attrs.frozen(kw_only=True)
class _TimelineBar:
    task_id: str
    state: str
    title: str
    # The CSS that places the bar in its lane.
    style: str


@attrs.frozen(kw_only=True)
class _TimelineChart:
    start: datetime
    # Each worker's bars, by its number.
    lanes: dict[int, list[_TimelineBar]]
    ticks: list[str]


def _chart(sitting: Sequence[Work]) -> _TimelineChart:
    """Lay out Deliveries that ran without a long pause, with one lane for each worker."""
    start = sitting[0].delivery.created
    span = max(max(work.ended for work in sitting) - start, timedelta(milliseconds=1))
    lanes: dict[int, list[_TimelineBar]] = {}
    for work in sitting:
        delivery = work.delivery
        left, width = (delivery.created - start) / span, work.seconds / span.total_seconds()
        bar = _TimelineBar(
            task_id=delivery.task_id,
            state=phrases.mark_of(delivery),
            title=f"{delivery.title} ({duration(work.seconds)})",
            style=f"left:{left:.3%};width:{width:.3%}",
        )
        lanes.setdefault(delivery.worker, []).append(bar)
    clock = "%H:%M" if span > timedelta(minutes=10) else "%H:%M:%S"
    ticks = [(start + span * n / _TICKS).astimezone().strftime(clock) for n in range(_TICKS + 1)]
    return _TimelineChart(start=start.astimezone(), lanes=lanes, ticks=ticks)


def _shown_diffs(work: Work, words: Translator) -> Iterator[tuple[FileChange, list[str]]]:
    """Yield each changed file with as many lines of its patch as the page has room for."""
    room = _LINES_PER_DELIVERY
    for change in work.changes:
        lines = phrases.patch_lines(change, max(min(room, _LINES_PER_FILE), 0), words)
        room -= len(lines)
        yield change, lines


def _tone(state: str) -> str:
    """Return the CSS class that colours a state."""
    return _TONES.get(state, "idle")


def _anchor(task_id: str) -> str:
    return "task-" + quote(task_id, safe="", errors="replace").replace("%", "~")


def _thousands(number: int) -> str:
    return f"{number:,}"
