"""The phrases that the forms of the report share."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from linx._util.text import shortened, title_of
from linx.domain.delivery.attention import ORDINARY_WAITS, AttentionKind
from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.evidence import Attempt, CheckRun
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.policy import GateTime
from linx.domain.delivery.spending import Engine
from linx.domain.delivery.tree import FileChange
from linx.domain.events import Refusal
from linx.domain.report import Report, RunReport, TaskReport, Work, spending_of
from linx.presentation.wording import Translator, duration
from linx.presentation.wording.sentences import (
    describe_obstacle,
    describe_usage,
    local_time,
    pull_request,
    short_list,
    with_reason,
)

_MAX_LINE_LENGTH = 500
# What the headline must not leave unsaid, the gravest first.
_CAVEATS: Mapping[str, str] = {
    AttentionKind.WORK_MISSING: "report.but_missing",
    NoticeKind.GATE_RED: "report.but_gate_red",
    NoticeKind.CI_RED: "report.but_ci_red",
    NoticeKind.TESTS_RED: "report.but_tests_red",
}
# The sign of a criterion's standing, and the criterion with its evidence.
CriterionRow = tuple[str, str, str]


def headline(report: Report, translator: Translator) -> str:
    """Say how many of the latest night's Tasks are accepted and proven, and what belies that."""
    if not (tasks := report.latest):
        return translator("report.empty")
    accepted, proven = sum(t.strength is not None for t in tasks), sum(t.proven for t in tasks)
    kinds = {item.kind for item in report.attention}
    caveat = next((key for kind, key in _CAVEATS.items() if kind in kinds), None)
    if proven == len(tasks) and not caveat:
        return translator("report.all")
    text = translator("report.some", accepted=accepted, proven=proven, total=len(tasks))
    return translator(caveat, headline=text) if caveat else text


def run_name(run: RunReport, translator: Translator) -> str:
    return f"{title_of(run.title) or translator('report.manual')} ({local_time(run.started)})"


def run_facts(
    run: RunReport, translator: Translator, code: Callable[[str], str] = str
) -> list[tuple[str, str]]:
    """Return a run's docs, branch, starting commit and gate, each with its label.

    `code` marks up a path, a name or a command.
    """
    gate, at_start = run.gate, {each.command: each for each in run.gate_at_start}
    facts = [
        ("label.docs", short_list([code(path) for path in run.docs], translator)),
        ("report.branch", run.branch and code(run.branch)),
        ("label.pull_request", pull_request(run.pull_request, translator, code)),
        ("report.start_commit", run.start_commit[:10]),
    ]
    for command in gate.commands:
        first = at_start.get(command)
        notes = (
            translator("report.gate_proposed") if gate.proposed else "",
            translator("report.gate_at_end") if gate.at is GateTime.END else "",
            translator("report.at_start", outcome=verdict(first, translator)) if first else "",
        )
        facts.append(("report.gate", with_reason(code(command), "; ".join(filter(None, notes)))))
    if not gate.commands:
        facts.append(("report.gate", translator("report.no_gate")))
    return [(translator(key), text) for key, text in facts if text]


def verdict(run: CheckRun | None, translator: Translator) -> str:
    """Say how a command ended, with its counts of tests and whether it flaked."""
    outcome = translator(f"mark.{run.outcome if run else 'not_run'}")
    notes = run_notes(run, translator)
    return f"{outcome} [{notes}]" if notes else outcome


def run_notes(run: CheckRun | None, translator: Translator) -> str:
    if run is None:
        return ""
    notes = [translator("report.tests", **attrs.asdict(run.tests))] if run.tests else []
    return "; ".join([*notes, translator("report.flaky")] if run.flaky else notes)


def before_and_after(
    before: CheckRun | None, after: CheckRun | None, translator: Translator
) -> str:
    return translator(
        "report.check", before=verdict(before, translator), after=verdict(after, translator)
    )


def failing_tests(run: CheckRun | None, translator: Translator) -> str:
    names = short_list(run.tests.failing, translator) if run and run.tests else ""
    return translator("report.failing", names=names) if names else ""


def mark_of(delivery: Delivery) -> str:
    """Return the one word for how a Delivery stands."""
    return delivery.strength if delivery.accepted else delivery.state


def total_cost(report: Report, translator: Translator) -> str:
    """Say what the latest night took, with its analyses."""
    latest = attrs.evolve(report, tasks=tuple(report.latest))
    return describe_usage(duration(latest.seconds), report.spending, translator)


def waits(report: Report, translator: Translator) -> dict[str, str]:
    """Return what each waiting Task waits for, by its id."""
    return {
        o.task_id: describe_obstacle(o, translator)
        for o in report.obstacles
        if o.hindrance in ORDINARY_WAITS
    }


def cost(work: Sequence[Work], translator: Translator) -> str:
    time = duration(sum(each.seconds for each in work))
    return describe_usage(time, spending_of(work), translator)


def origin(work: Work, translator: Translator) -> list[str]:
    """Return who did the work and who judged it, the worker, and the commit if there is one."""
    delivery = work.delivery
    commit = [translator("report.commit", commit=delivery.commit[:10])] if delivery.commit else []
    key = "report.done_by" if work.landed else "report.worked_on_by"
    # A Task that was skipped before it began has a Delivery with no backend.
    done_by = engines_line(key, delivery.workers, translator) or filter(None, [delivery.backend])
    judged_by = engines_line("report.judged_by", delivery.reviewers, translator)
    return [*done_by, *judged_by, translator("report.worker", number=delivery.worker), *commit]


def engines_line(
    key: str, engines: Sequence[Engine], translator: Translator, code: Callable[[str], str] = str
) -> list[str]:
    """Return the phrase that names these engines in order, or none if there are none."""
    return (
        [translator(key, names=" -> ".join(code(str(each)) for each in engines))] if engines else []
    )


def criteria(entry: TaskReport, work: Work | None) -> list[CriterionRow]:
    """Return each criterion with the review's finding, or as unreviewed."""
    if work and (review := work.delivery.review):
        return [(found.status, found.item, found.evidence) for found in review.criteria]
    asked = work.delivery.criteria if work else entry.task.review_criteria
    return [("unreviewed", item, "") for item in asked]


def attempt_name(attempt: Attempt, translator: Translator) -> str:
    name = translator("report.attempt" if attempt.number else "report.claim", number=attempt.number)
    return f"{name} ({duration((attempt.finished - attempt.started).total_seconds())})"


def attempt_ending(attempt: Attempt, translator: Translator) -> str:
    ending = translator(f"fault.{attempt.fault}" if attempt.fault else "report.held")
    return translator("report.repeated", ending=ending) if attempt.repeated else ending


def refusal(refused: Refusal) -> str:
    return f"{refused.message} ({refused.reason or refused.by})"


def change_notes(work: Work, translator: Translator) -> list[str]:
    """Return notes on the changes: where they are shelved or missing, or why there is no diff."""
    shelf = None if work.landed else work.delivery.shelf
    return [
        *(
            [translator("report.not_present", names=short_list(work.missing, translator))]
            if work.missing
            else []
        ),
        *([translator("report.shelved", ref=shelf)] if shelf else []),
        *([translator("report.no_diff", cause=work.note)] if work.note else []),
    ]


def patch_lines(change: FileChange, most: int, translator: Translator) -> list[str]:
    """Return at most `most` lines of a patch, and one that counts the rest."""
    lines = (
        change.patch.replace("\r\n", "\n").removesuffix("\n").split("\n") if change.patch else []
    )
    shown = [shortened(line, _MAX_LINE_LENGTH) for line in lines[:most]]
    rest = len(lines) - len(shown)
    return [*shown, "… " + translator("report.cut", count=rest)] if rest else shown
