"""The report as one HTML page that loads nothing and runs nothing.

The markup is in `parts.html` and the look in `parts.css`, which the review in `linx web` uses too.
`page.html` and `page.css` make a page of them. This module works out what needs arithmetic: the
timeline's bars, and how much of each diff is shown.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING
from urllib.parse import quote

import attrs

from linx.domain.delivery.tree import FileChange
from linx.domain.report import Report, Work, line_counts
from linx.presentation.report import phrases
from linx.presentation.wording import Translator, duration
from linx.presentation.wording.sentences import attention_lines, cost_in_words, local_time

if TYPE_CHECKING:
    from jinja2.environment import Environment, TemplateModule
    from markupsafe import Markup

_OPEN_UP_TO_LINES = 40
# Of one Delivery, in a page that can fetch the rest.
_LINES_BEFORE_LOADING = 200
_LINES_PER_FILE = 1_000
_LINES_PER_DELIVERY = 5_000
_TICKS = 4
_TONES = {
    **dict.fromkeys(("proven", "met", "passed", "done", "finished"), "good"),
    **dict.fromkeys(("failed", "not_met", "timed_out", "cannot_run", "refused"), "bad"),
    **dict.fromkeys(("checked", "reviewed", "unknown", "uncertain"), "warn"),
    **dict.fromkeys(("claimed", "blocked", "skipped", "reopened", "waiting_for_worker"), "warn"),
    **dict.fromkeys(("parked", "interrupted", "waiting_for_approval", "waiting_for_reset"), "warn"),
    **dict.fromkeys(("working", "landing", "running", "waiting_for_ci"), "live"),
}


@attrs.frozen(kw_only=True)
class ReportLinks:
    """Where the parts of the report link to. By default, all is in the one page."""

    task: Callable[[str], str] = lambda task_id: f"#{anchor(task_id)}"
    # The address of one file's diff, given the Delivery's id and the path. With it, only short
    # diffs are in the page.
    diff: Callable[[str, str], str] | None = None


def as_page(report: Report, translator: Translator) -> str:
    """Render the report as HTML. Every value is escaped, so an agent's text stays text."""
    parts = report_parts(report, translator, ReportLinks())
    page = _environment().get_template("page.html")
    html = page.render(report=report, translator=translator, phrases=phrases, parts=parts)
    # A file name need not be valid Unicode.
    return html.encode(errors="replace").decode()


def report_parts(
    report: Report, translator: Translator, links: ReportLinks, *, all_changes: bool = True
) -> "TemplateModule":
    """Return the macros of `parts.html`, ready to draw this report.

    Without `all_changes` some Tasks come with no changes, so the lines are not added up.
    """
    latest = attrs.evolve(report, tasks=tuple(report.latest))
    work = latest.work
    landed = [change for each in work if each.landed for change in each.changes]
    # Where nights share an id, the attention list has the short one and the Task may be `ID@N`.
    names = {re.sub(r"@\d+$", "", t.task.id): t.task.id for t in reversed(latest.tasks)}
    return evidence_parts(
        translator,
        report=report,
        latest=latest,
        links=links,
        shown_diffs=lambda work: _shown_diffs(work, translator, links),
        cost=cost_in_words(report.spending, translator),
        attempts=sum(len(each.delivery.attempts) for each in work),
        landed=landed if all_changes else None,
        concerns=attention_lines(report.attention, translator),
        link_to_concern=lambda id: links.task(names[id]) if id in names else None,
        waits=phrases.waits(report, translator),
        charts=[_chart(sitting) for sitting in latest.sittings()],
    )


def evidence_parts(translator: Translator, **facts: object) -> "TemplateModule":
    """Return the macros of `parts.html`. Those for a mark, a check or a diff need no `facts`."""
    return (
        _environment().get_template("parts.html").make_module({"translator": translator, **facts})
    )


def style_sheet() -> str:
    """Return the styles of those macros. They apply inside an element of the class `report`."""
    return _environment().get_template("parts.css").render()


@functools.cache
def _environment() -> "Environment":
    # Imported here, as the loop's other commands load this module too.
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("linx.presentation.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(
        anchor=anchor,
        tone=tone,
        duration=duration,
        local_time=local_time,
        thousands=_thousands,
        with_code=with_code,
    )
    environment.globals.update(
        phrases=phrases, line_counts=line_counts, OPEN_UP_TO_LINES=_OPEN_UP_TO_LINES
    )
    return environment


@attrs.frozen(kw_only=True)
class _TimelineBar:
    task_id: str
    state: str
    title: str
    # The classes that place the bar in its lane.
    place: str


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
            place=f"{_percent('from', left)} {_percent('for', width)}",
        )
        lanes.setdefault(delivery.worker, []).append(bar)
    clock = "%H:%M" if span > timedelta(minutes=10) else "%H:%M:%S"
    ticks = [(start + span * n / _TICKS).astimezone().strftime(clock) for n in range(_TICKS + 1)]
    return _TimelineChart(start=start.astimezone(), lanes=lanes, ticks=ticks)


def _percent(name: str, share: float) -> str:
    """Return the two classes of `parts.css` that add up to a share: its tens and its units."""
    tens, units = divmod(round(share * 100), 10)
    return f"{name}-{tens}0 {name}-{units}"


def _shown_diffs(
    work: Work, translator: Translator, links: ReportLinks
) -> Iterator[tuple[FileChange, list[str], str | None]]:
    """Yield each changed file with the lines that the page has room for, or their address."""
    room = _LINES_BEFORE_LOADING if links.diff else _LINES_PER_DELIVERY
    for change in work.changes:
        if links.diff and change.patch.count("\n") > min(room, _OPEN_UP_TO_LINES):
            yield change, [], links.diff(work.delivery.id, change.path)
            continue
        lines = phrases.patch_lines(change, max(min(room, _LINES_PER_FILE), 0), translator)
        room -= len(lines)
        yield change, lines, None


def tone(state: str) -> str:
    """Return the CSS class that colours a state."""
    return _TONES.get(state, "idle")


def with_code(text: str) -> "Markup":
    """Return a sentence as HTML, with what stands between two backticks set as code."""
    from markupsafe import Markup, escape

    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def anchor(task_id: str) -> str:
    """Return the id of a Task's element."""
    return "task-" + quote(task_id, safe="", errors="replace").replace("%", "~")


def _thousands(number: int) -> str:
    return f"{number:,}"
