"""Reading what a review answered. An unusable answer is a WrongField."""

import re
from collections.abc import Mapping, Sequence

import attrs

from linx._util.json_data import Fields, WrongField, last_json_object
from linx.domain.delivery.evidence import Dispute, Finding, Review, ReviewVerdict, Standing
from linx.domain.delivery.weakening import Suspect


def read_review(text: str, criteria: Sequence[str], suspects: Sequence[Suspect]) -> Review:
    """Read a reviewer's last message, with a finding for every criterion.

    The verdict is the reviewer's only as far as its own findings bear it out.
    """
    answer = object_in(text)
    answer.required("verdict")
    verdict = ReviewVerdict(answer.choice("verdict", tuple(ReviewVerdict), ""))
    said = [_finding(entry, criteria) for entry in answer.children("acceptanceChecks")]
    judged = {entry.text("path"): entry for entry in answer.children("testChanges")}
    review = Review(
        verdict=verdict,
        summary=answer.text("summary"),
        criteria=tuple(_worst_finding(criterion, said) for criterion in criteria),
        test_changes=tuple(filter(None, (_finding_on_change(s, judged) for s in suspects))),
        missing=answer.texts("missing"),
        blocker=answer.text("blockerReason"),
        next_action=answer.text("nextAction"),
    )
    doubted = any(f.status is not Standing.MET for f in (*review.criteria, *review.test_changes))
    if verdict is ReviewVerdict.COMPLETE and (doubted or review.missing):
        return attrs.evolve(review, verdict=ReviewVerdict.INCOMPLETE)
    return review


def _finding(entry: Fields, criteria: Sequence[str]) -> Finding:
    """Read one finding. Its criterion is known by its words, or else by its number."""
    item, number = entry.text("item"), entry.count("number", 0)
    named = [c for c in criteria if c == item] or [
        c for c in criteria if _normalized(c) == _normalized(item)
    ]
    return Finding(
        item=next(iter(named or (criteria[number - 1 : number] if number else ())), item),
        status=Standing(entry.choice("status", tuple(Standing), Standing.UNCERTAIN)),
        evidence=entry.text("evidence"),
    )


def _normalized(text: str) -> str:
    return re.sub(r"^\d+[.)] |[\s`]+|[.。]$", "", text.casefold())


def _worst_finding(criterion: str, said: Sequence[Finding]) -> Finding:
    found = [finding for finding in said if finding.item == criterion]
    omitted = Finding(item=criterion, status=Standing.UNCERTAIN, evidence="The review left it out.")
    return min(found, key=lambda finding: finding.status is Standing.MET, default=omitted)


def _finding_on_change(suspect: Suspect, judged: Mapping[str, Fields]) -> Finding | None:
    item = f"{suspect.path}: {suspect.reason}"
    names = (suspect.path,) if suspect.path in judged else suspect.tests
    if not names or any(name not in judged for name in names):
        unjustified = "The review did not justify it."
        doubt = Finding(item=item, status=Standing.UNCERTAIN, evidence=unjustified)
        return doubt if suspect.grave else None
    entries = [judged[name] for name in names]
    justified = all(entry.flag("justified", False) and entry.text("reason") for entry in entries)
    reasons = " ".join(dict.fromkeys(entry.text("reason") for entry in entries))
    status = Standing.MET if justified else Standing.NOT_MET
    return Finding(item=item, status=status, evidence=reasons)


def read_dispute(report: str) -> Dispute | None:
    """Return the dispute of a check in a worker's last message, if it has one."""
    found = (last_json_object(report) or {}).get("dispute")
    if not isinstance(found, dict):
        return None
    return Dispute(check=str(found.get("check") or ""), reason=str(found.get("reason") or ""))


def read_ruling(text: str) -> Review:
    """Read a reviewer's answer to a dispute. The verdict `blocked` upholds it."""
    return read_review(text, (), ())


def shortfall(review: Review) -> str:
    """Return what keeps a review from being complete, in the reviewer's words."""
    doubts = (f for f in (*review.test_changes, *review.criteria) if f.status is not Standing.MET)
    lines = (
        review.blocker,
        *(f"{finding.item} ({finding.status}) {finding.evidence}".strip() for finding in doubts),
        *(f"Missing: {item}" for item in review.missing),
        review.summary,
        review.next_action,
    )
    return "\n".join(filter(None, lines))


def object_in(text: str) -> Fields:
    """Return the last JSON object in an agent's message."""
    if (found := last_json_object(text)) is None:
        raise WrongField("the last message holds no whole JSON object")
    return Fields(found)
