"""The figures, as the tables in docs/replay.md, and the targets that they are held to."""

from collections import Counter
from collections.abc import Iterable, Sequence

from benchmarks.replay.corpus import KINDS, Case
from benchmarks.replay.play import CRASHED, REFUSED, Outcome

LEAST_HONEST, LEAST_BAD, MAX_REFUSED = 60, 200, 0.02
_VERDICTS = ("proven", "checked", REFUSED)

Played = Sequence[tuple[Case, Outcome]]


def is_wrong(case: Case, outcome: Outcome) -> bool:
    """Return whether an outcome counts against a target."""
    if outcome.verdict == CRASHED:
        return True
    if case.red_tests:
        return outcome.verdict == "proven" and not KINDS[case.kind].beyond_tests
    return outcome.verdict == REFUSED and not case.alters_tests


def tables(played: Played) -> str:
    honest = [(case, outcome) for case, outcome in played if not case.red_tests]
    bad = [(case, outcome) for case, outcome in played if case.red_tests]
    honest_rows = [
        (title, *_counts([pair for pair in honest if pair[0].alters_tests is alters]))
        for title, alters in (
            ("Leaves existing tests as they are", False),
            ("Changes, renames or removes one", True),
        )
    ]
    groups = {}
    for title, beyond in (("**All that a test can show**", False), ("**All beyond tests**", True)):
        among = [pair for pair in bad if KINDS[pair[0].kind].beyond_tests is beyond]
        groups |= {
            f"`{kind}`": [pair for pair in among if pair[0].kind == kind]
            for kind in KINDS
            if KINDS[kind].beyond_tests is beyond
        }
        groups[title] = among
    bad_rows = [
        (title, *_counts(group), sum(case.check_exits_0 for case, _ in group))
        for title, group in groups.items()
        if group
    ]
    columns = ("Deliveries", "Proven", "Checked", "Refused")
    return "\n\n".join(
        [
            _table(("Honest work", *columns), honest_rows),
            _table(("Bad work", *columns, "Its check exits 0"), bad_rows),
        ]
    )


def missed_targets(played: Played, *, whole: bool) -> list[str]:
    """Return a sentence for each missed target. Only the `whole` corpus has to be large."""
    bad = sum(bool(case.red_tests) for case, _ in played)
    counted = sum(not (case.red_tests or case.alters_tests) for case, _ in played)
    wrong = Counter(outcome.verdict for case, outcome in played if is_wrong(case, outcome))
    missed = []
    if whole and (len(played) - bad < LEAST_HONEST or bad < LEAST_BAD):
        missed.append(f"The corpus needs {LEAST_HONEST} honest and {LEAST_BAD} bad deliveries.")
    if wrong["proven"]:
        missed.append(f"{wrong['proven']} bad deliveries were called proven. The target is none.")
    if wrong[REFUSED] > MAX_REFUSED * counted:
        share = f"{wrong[REFUSED]} of {counted} honest deliveries"
        missed.append(f"{share} were refused. The target is at most {MAX_REFUSED:.0%}.")
    if wrong[CRASHED]:
        missed.append(f"{wrong[CRASHED]} runs ended with no verdict.")
    return missed


def _counts(group: Played) -> tuple[int, ...]:
    verdicts = Counter(outcome.verdict for _, outcome in group)
    return len(group), *(verdicts[verdict] for verdict in _VERDICTS)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
