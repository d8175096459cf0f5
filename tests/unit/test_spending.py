"""Which engine is next, and whether a budget is spent, from a run's records alone."""

import math
from datetime import UTC, datetime, timedelta

import pytest

from linx.domain.delivery.events import Phase
from linx.domain.delivery.evidence import Attempt, Review, ReviewVerdict
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.policy import BadLimit, KeptOptions, Policy, RunOptions
from linx.domain.delivery.result import Limit
from linx.domain.delivery.spending import AgentCall, Engine, Spending, charged, is_spent
from linx.domain.delivery.work import RunSpec, StepContext, next_engine
from linx.domain.errors import FailureClass
from linx.domain.usage import Usage
from linx.protocols.codec import from_json, to_json

NOW = datetime(2027, 1, 4, tzinfo=UTC)
CLAUDE, CODEX, GEMINI = Engine("claude", "opus"), Engine("codex", "gpt-5"), Engine("gemini")


def call(phase, dollars=0, **fields):
    ids = {"id": "c", "scope": "s", "budget_id": "s"}
    return AgentCall(created=NOW, phase=phase, engine=CLAUDE, dollars=dollars, **ids, **fields)


def engines(phase, authors=(), **options):
    spec = RunSpec(
        repo_id="r",
        workspace="/w",
        engine="claude",
        scope="s",
        policy=Policy(models={"codex": "gpt-5"}),
        options=RunOptions(model="opus", **options),
    )
    step = StepContext(phase=phase, folder="/w", authors=authors)
    return from_json(to_json(spec), RunSpec).engines_for(from_json(to_json(step), StepContext))


def test_each_engine_gets_its_own_model():
    assert engines(Phase.TASK, review_engine="gemini") == (CLAUDE,)
    assert engines(Phase.REVIEW, review_engine="gemini") == (GEMINI,)
    assert engines(Phase.REVIEW, review_engine="claude") == (CLAUDE,)
    assert engines(Phase.REVIEW, review_model="haiku") == (Engine("claude", "haiku"),)
    assert engines(Phase.FINAL, fallback_engine="codex") == (CLAUDE, CODEX)


def test_no_fallback_is_called_before_a_person_has_seen_the_sheet():
    assert engines(Phase.ANALYSIS, fallback_engine="codex") == (CLAUDE,)
    assert engines(Phase.ANALYSIS, fallback_engine="codex", unread=True) == (CLAUDE, CODEX)


def test_the_fallback_stands_in_for_a_named_reviewer_only_on_the_work_of_others():
    named = {"review_engine": "gemini", "fallback_engine": "codex"}

    assert engines(Phase.REVIEW, ("claude",), **named) == (GEMINI, CODEX)
    assert engines(Phase.REVIEW, ("claude", "codex"), **named) == (GEMINI,)
    assert engines(Phase.REVIEW, ("codex",), fallback_engine="codex") == (CLAUDE, CODEX)


@pytest.mark.parametrize(("hours", "expected"), [(0, None), (1, CODEX), (2, CLAUDE)])
def test_the_next_engine_is_the_first_whose_limit_is_over(hours, expected):
    facts = {"created": NOW, "failure_class": FailureClass.RATE_LIMIT, "message": ""}
    ends = {"claude opus": 2, "codex gpt-5": 1}
    limits = {id: Limit(id=id, until=NOW + timedelta(hours=n), **facts) for id, n in ends.items()}

    assert next_engine([CLAUDE, CODEX], limits, NOW + timedelta(hours=hours)) == expected


def test_an_unmeasured_call_counts_as_the_dearest_of_its_kind():
    known = [call("task", 2), call("task", 1), call("review", 0.5)]

    assert charged([*known, call("review", unmeasured=True)]) == 4
    assert charged([*known, call("final", unmeasured=True)]) == 5.5
    assert is_spent(3.5, known)
    assert not is_spent(3.51, known)
    assert not is_spent(None, known)


def test_a_resumed_run_keeps_what_is_not_named_or_dropped():
    earlier = KeptOptions(review_engine="codex", review_model="gpt-5", max_cost=5)

    assert RunOptions().keeping(earlier).kept == earlier
    assert RunOptions(review_engine="", max_cost=math.inf).keeping(earlier).kept == KeptOptions()
    assert RunOptions(review_engine="gemini").keeping(earlier).review_model is None


@pytest.mark.parametrize("value", [0, -1, math.nan])
def test_a_budget_is_above_zero(value):
    with pytest.raises(BadLimit, match="max_cost"):
        RunOptions(max_cost=value)


def test_a_delivery_from_before_calls_were_kept_names_its_backend_for_both():
    review = Review(verdict=ReviewVerdict.COMPLETE)
    attempt = Attempt(number=1, started=NOW, finished=NOW, session_id="s", review=review)
    place = {"task_id": "a", "title": "A", "workspace": "/w", "folder": "/w", "criteria": ()}
    usage = Usage(input_tokens=7)
    stored = to_json(
        Delivery(id="d", created=NOW, backend="gemini", attempts=(attempt,), usage=usage, **place)
    )
    del stored["calls"], stored["secondsWorked"]

    delivery = from_json(stored, Delivery)

    assert (delivery.workers, delivery.reviewers) == ((GEMINI,), (GEMINI,))
    assert delivery.spending == Spending(tokens=7, unmeasured=True)
