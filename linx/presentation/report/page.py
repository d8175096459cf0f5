"""The report as one HTML page that loads nothing and runs nothing."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from html import escape
from urllib.parse import quote

from linx.domain.delivery.evidence import Attempt, CheckRun
from linx.domain.delivery.tree import FileChange
from linx.domain.report import Report, TaskReport, Work, line_counts, usage_of
from linx.presentation.report import phrases
from linx.presentation.report.style import STYLE
from linx.presentation.wording import Translator, duration
from linx.presentation.wording.sentences import local_time


class Markup(str):
    """Made by `tag`. Any other string is text."""

    __slots__ = ()


Content = str | None | Iterable["Content"]


def tag(name: str, /, *content: Content, **attributes: str | bool) -> Markup:
    """`name` may end in classes, as in `div.row.wide`."""
    name, *classes = name.split(".")
    written = "".join(
        f" {key}" if value is True else f' {key}="{escape(value)}"'
        for key, value in {"class": " ".join(classes), **attributes}.items()
        if value
    )
    return Markup(f"<{name}{written}>{_joined(content)}</{name}>")


def _joined(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(content, quote=False)
    return "".join(map(_joined, content or ()))


_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_LINES_PER_FILE = 1_000
_LINES_PER_DELIVERY = 5_000
_OPEN_UP_TO_LINES = 40
_TICKS = 4
_TONES = {
    **dict.fromkeys(("accepted", "met", "passed"), "good"),
    **dict.fromkeys(("failed", "not_met", "timed_out", "cannot_run", "refused"), "bad"),
    **dict.fromkeys(("untested", "claimed", "blocked", "reopened", "uncertain"), "warn"),
    **dict.fromkeys(("working", "landing"), "live"),
}
_LINE_KINDS = {"+": "span.plus", "-": "span.minus", "@": "span.hunk", "…": "span.hunk"}


def as_page(report: Report, words: Translator) -> str:
    page = _HtmlPage(report, words)
    title = tag("title", words("report.title", project=report.project))
    head = tag("head", _HEAD, title, tag("style", Markup(STYLE)))
    body = tag("body", tag("main", page.outcome(), page.concerns(), page.timeline(), page.tasks()))
    html = tag("html", head, body, lang=words.language.value)
    # A file name need not be valid Unicode.
    return f"<!doctype html>\n{html}\n".encode(errors="replace").decode()


def _tone(state: str) -> str:
    return _TONES.get(state, "idle")


def _anchor(task_id: str) -> str:
    return "task-" + quote(task_id, safe="", errors="replace").replace("%", "~")


def _size(changes: Iterable[FileChange]) -> Markup:
    added, removed = line_counts(changes)
    return tag("span.size", tag("ins", f"+{added:,}"), " ", tag("del", f"−{removed:,}"))


def _folded(summary: Content, *inside: Content, open: bool = False) -> Markup:
    if not any(inside):
        return tag("div.row", summary)
    return tag("details", tag("summary.row", summary), inside, open=open)


def _output(text: str) -> Markup | None:
    return tag("pre", text.strip("\n")) if text.strip() else None


class _HtmlPage:
    def __init__(self, report: Report, words: Translator) -> None:
        self._report, self._words = report, words
        self._waits = phrases.waits(report, words)

    def outcome(self) -> Markup:
        report, words, work = self._report, self._words, self._report.work
        figures = {
            "report.time": duration(report.seconds),
            "report.tokens": f"{usage_of(work).total:,}",
            "report.attempts": str(sum(len(each.delivery.attempts) for each in work)),
            "report.lines": _size(c for each in work if each.landed for c in each.changes),
        }
        facts = (
            words("report.state", state=words(f"state.{report.state}")),
            words("report.written_at", time=local_time(report.at)),
            report.repo,
        )
        return tag(
            "header",
            tag("p.project", words("report.title", project=report.project)),
            tag("h1", phrases.headline(report, words)),
            tag("p.faint", " · ".join(facts)),
            tag(
                "div.meter", (self._link(e.task.id, e.outcome, e.task.title) for e in report.tasks)
            ),
            tag(
                "dl",
                (tag("div", tag("dt", words(key)), tag("dd", v)) for key, v in figures.items()),
            ),
        )

    def concerns(self) -> Markup | None:
        items = [
            tag("li", tag("a", text, href=f"#{_anchor(task_id)}"))
            for task_id, text in phrases.concerns(self._report, self._words)
        ]
        return self._section("report.attention", items and [tag("ul.card.concerns", items)])

    def timeline(self) -> Markup | None:
        return self._section("report.timeline", list(map(self._chart, self._report.sittings())))

    def tasks(self) -> Markup | None:
        return self._section("report.tasks", list(map(self._task, self._report.tasks)))

    def _section(self, key: str, content: Sequence[Markup]) -> Markup | None:
        return tag("section", tag("h2", self._words(key)), content) if content else None

    def _part(self, key: str, content: Iterable[Markup]) -> Content:
        return [tag("h3", self._words(key)), *items] if (items := list(content)) else None

    def _mark(self, state: str) -> Markup:
        return tag(f"span.mark.{_tone(state)}", self._words(f"mark.{state}"))

    def _link(self, id: str, state: str, title: str, *inside: Content, style: str = "") -> Markup:
        about = f"[{id}] {title}: {self._words(f'mark.{state}')}"
        return tag(f"a.{_tone(state)}", inside, href=f"#{_anchor(id)}", title=about, style=style)

    def _chart(self, sitting: Sequence[Work]) -> Markup:
        start = sitting[0].delivery.created
        span = max(max(work.ended for work in sitting) - start, timedelta(milliseconds=1))
        lanes: dict[int, list[Markup]] = {}
        for work in sitting:
            delivery = work.delivery
            left, width = (delivery.created - start) / span, work.seconds / span.total_seconds()
            state = "untested" if delivery.accepted and not delivery.tested else delivery.state
            title = f"{delivery.title} ({duration(work.seconds)})"
            place = f"left:{left:.3%};width:{width:.3%}"
            bar = self._link(delivery.task_id, state, title, delivery.task_id, style=place)
            lanes.setdefault(delivery.worker, []).append(bar)
        clock = "%H:%M" if span > timedelta(minutes=10) else "%H:%M:%S"
        ticks = ((start + span * n / _TICKS).astimezone() for n in range(_TICKS + 1))
        return tag(
            "div.card.chart",
            (
                (tag("span", self._words("report.worker", number=n)), tag("div.lane", lanes[n]))
                for n in sorted(lanes)
            ),
            tag("span", f"{start.astimezone():%Y-%m-%d}"),
            tag("div.ticks", (tag("span", f"{tick:{clock}}") for tick in ticks)),
        )

    def _task(self, entry: TaskReport) -> Markup:
        task, words = entry.task, self._words
        *earlier, latest = entry.work or (None,)
        summary = tag(
            "summary.row",
            tag("span.grow", tag("code.faint", task.id), " ", tag("b", task.title)),
            _size(latest.changes) if latest and latest.changes else None,
            tag("span.faint", phrases.cost(entry.work, words)) if latest else None,
            self._mark(entry.outcome),
        )
        history = (
            _folded(
                words("report.earlier", state=words(f"mark.{work.delivery.state}")),
                tag("div.inside", self._work(entry, work)),
            )
            for work in filter(None, reversed(earlier))
        )
        goal = [tag("p", text) for text in (task.goal, self._waits.get(task.id)) if text]
        # The anchor is inside, so that a link to it unfolds the Task.
        inside = tag("div.inside", goal, self._work(entry, latest), history, id=_anchor(task.id))
        troubled = entry.outcome in ("failed", "blocked")
        return tag("details.card", summary, inside, open=troubled or len(self._report.tasks) == 1)

    def _work(self, entry: TaskReport, work: Work | None) -> Iterator[Content]:
        words, review = self._words, work.delivery.review if work else None
        if work:
            yield tag("p.faint", " · ".join(phrases.origin(work, words)))
        if review and review.summary:
            yield tag("blockquote", review.summary)
        yield self._part("report.criteria", map(self._judged, phrases.criteria(entry, work)))
        if not work:
            return
        if review:
            tests = ((found.status, found.item, found.evidence) for found in review.test_changes)
            yield self._part("report.test_changes", map(self._judged, tests))
            yield self._part("report.missing", (tag("p", text) for text in review.missing))
        delivery = work.delivery
        yield self._part("report.checks", (self._check(*check) for check in work.checks()))
        yield self._part("report.attempts", (self._attempt(a, work) for a in delivery.attempts))
        refusals = (tag("p", phrases.refusal(refusal)) for refusal in delivery.refusals)
        yield self._part("report.refusals", refusals)
        yield self._part("report.changes", self._changes(work))

    def _judged(self, judged: phrases.Judged) -> Markup:
        standing, item, evidence = judged
        proof = tag("p.faint", evidence) if evidence else None
        return tag("div.row", tag("div.grow", tag("p", item), proof), self._mark(standing))

    def _check(self, command: str, before: CheckRun | None, after: CheckRun | None) -> Markup:
        marks = [self._mark(run.outcome if run else "not_run") for run in (before, after)]
        both = tag("span.size", marks[0], " → ", marks[1])
        return _folded([tag("code.grow", command), both], _output(after.output) if after else None)

    def _attempt(self, attempt: Attempt, work: Work) -> Markup:
        words, said = self._words, _output(attempt.report)
        ending = phrases.attempt_ending(attempt, words)
        return _folded(
            tag("span.grow", phrases.attempt_name(attempt, words), " ", tag("span.faint", ending)),
            _output(attempt.detail),
            said and [tag("p.faint", words("report.said")), said],
            open=bool(attempt.fault) and attempt is work.delivery.attempts[-1],
        )

    def _changes(self, work: Work) -> Iterator[Markup]:
        yield from (tag("p.faint", text) for text in phrases.whereabouts(work, self._words))
        room = _LINES_PER_DELIVERY
        for change in work.changes:
            lines = phrases.patch_lines(change, max(min(room, _LINES_PER_FILE), 0), self._words)
            room -= len(lines)
            rows = [tag(_LINE_KINDS.get(line[:1], "span"), line, "\n") for line in lines]
            kind = ", ".join(filter(None, (self._words(f"mark.{change.kind}"), change.note)))
            yield _folded(
                [tag("code.grow", change.path), tag("span.faint", kind), rows and _size([change])],
                tag("pre.diff", rows) if rows else None,
                open=len(rows) <= _OPEN_UP_TO_LINES,
            )
