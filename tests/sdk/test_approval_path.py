import asyncio
from datetime import timedelta

import attrs
import pytest

from linx.domain.approval import Grant, Verdict
from linx.domain.errors import BadInput, NobodyToAsk, NotFound
from linx.domain.events import ApprovalDecided, ApprovalRequired, SessionNote
from linx.domain.session import SessionRecord
from linx.ports.session import SessionOptions
from tests.support.approving import KEY, Desk, outcome
from tests.support.deciding import verdict
from tests.support.inspecting import READ_ONLY, WORKING, request
from tests.support.sdk import app_of
from tests.support.waiting import until


@pytest.fixture
async def desk(tmp_path):
    async with Desk(tmp_path).opened() as opened:
        yield opened


async def grant(desk, text, scope=Verdict.ACCEPT_ALWAYS):
    session = await desk.session(on_approval=lambda _: scope)
    await session.approve(request(text))
    return session


async def test_the_path_works_without_a_session(desk):
    await grant(desk, "granted")
    sessions = await desk.store.ids(SessionRecord)
    options = SessionOptions(cwd=desk.work, deny="command:denied", on_approval=lambda _: "accept")
    events = []
    path = app_of(desk.client)._sessions.approval_path(options, events.append)

    assert await outcome(path, "denied") == "decline by rule"
    assert await outcome(path, "granted") == "accept by grant"
    assert await outcome(path, "other") == "accept by person"
    assert [event.type for event in events[-2:]] == ["approval.required", "approval.decided"]
    assert await desk.store.ids(SessionRecord) == sessions


async def test_the_steps_come_in_order(desk):
    await grant(desk, "denied; allowed; granted")
    desk.model.replies = [verdict(), verdict(canAutoDecide=False)]
    desk.clock.released.set()
    rules = {"allow": ["command:allowed", "command:denied"], "deny": "command:denied"}
    session = await desk.session(auto=True, on_approval=lambda _: True, **rules)

    assert [
        await outcome(session, text) for text in ("denied", "allowed", "granted", "a", "b")
    ] == [
        "decline by rule",
        "accept by rule",
        "accept by grant",
        "accept by secretary",
        "accept by person",
    ]
    assert [case["request"]["command"] for case in desk.model.cases] == ["a", "b"]


async def test_an_agent_runs_only_what_is_approved_and_refusals_name_their_rule(desk):
    steps = [{"run": "touch a"}, {"run": "touch a && touch b"}, {"run": "touch c"}]
    desk.agent.script(fallback=steps)
    session = await desk.session(allow="command:touch a", deny="command:touch c")

    turn = await session.prompt("go")

    assert [path.name for path in desk.work.iterdir()] == ["a"]
    assert [refusal.by for refusal in turn.refusals] == ["nobody", "rule"]
    assert turn.refusals[0].rules == ("command:touch a", "command:touch b")


async def test_each_decision_is_audited_once_and_a_plain_read_is_not(desk):
    session = await desk.session(allow="command:a", deny="command:b")
    for text in ("read:x", "a", "b", "c"):
        await outcome(session, text)

    assert await desk.audits() == [
        ("approval_approved", "rule"),
        ("approval_rejected", "rule"),
        ("approval_requested", "secretary"),
        ("approval_expired", "nobody"),
    ]
    history = await desk.client.approvals.history(session.id)
    assert [approval.status for approval in history] == ["approved", "rejected", "rejected"]


async def test_a_session_grant_holds_for_the_exact_request_in_that_session_only(desk):
    session = await grant(desk, "make a", Verdict.ACCEPT_FOR_SESSION)

    assert await outcome(await desk.session(), "make a") == "decline by nobody"
    await session.close()
    resumed = await desk.session(resume=session.id)
    assert await outcome(resumed, "make a") == "accept by grant"
    assert await outcome(resumed, "make a b") == "decline by nobody"


async def test_an_always_grant_holds_in_its_workspace_and_its_copies_until_revoked(desk, tmp_path):
    await grant(desk, "edit:a")
    (tmp_path / "other").mkdir()
    same, other = await desk.session(), await desk.session(cwd=tmp_path / "other")
    copy = await desk.session(cwd=tmp_path / "other", project=same.record.workspace)

    assert await outcome(same, "edit:a") == await outcome(copy, "edit:a") == "accept by grant"
    assert await outcome(other, "edit:a") == "decline by nobody"

    (kept,) = await desk.client.approvals.grants(same.record.workspace)
    with pytest.raises(NotFound):
        await desk.client.approvals.revoke("")
    for _ in range(2):
        await desk.client.approvals.revoke(kept.id[:8])
    assert await outcome(same, "edit:a") == "decline by nobody"
    assert (await desk.audits()).count(("grant_revoked", "person")) == 1


async def test_a_person_can_widen_a_grant(desk):
    session = await desk.session(interactive=True)
    task, approval_id = await desk.raise_request(session, "npm test -- a")

    with pytest.raises(BadInput, match="not a rule"):
        await session.decide(approval_id, Verdict.ACCEPT_ALWAYS, widened=["npm"])
    await session.decide(approval_id, Verdict.ACCEPT_ALWAYS, widened=desk.events[-1].wider)
    await task

    assert await outcome(session, "npm test -- b") == "accept by grant"


@pytest.mark.parametrize("text", ["other:deploy", "echo 'a", f"login {KEY}", "cat ../linx/x"])
async def test_what_no_rule_can_cover_is_allowed_once(desk, text):
    session = await grant(desk, text)

    assert await desk.store.list(Grant) == []
    assert "allowed once" in desk.seen(SessionNote)[-1].message
    assert KEY not in repr([desk.events, await desk.client.approvals.history(session.id)])


@pytest.mark.parametrize("text", ["make $X", "echo 'a", "cat ../linx/pod.sqlite"])
async def test_doubt_passes_every_step_but_the_person(desk, text):
    options = {"allow": "*", "deny": "command:make clean", "boundary": WORKING}
    alone = await desk.session(auto=True, **options)
    attended = await desk.session(auto=True, on_approval=lambda _: True, **options)

    decision = await alone.approve(request(text))

    assert (decision.allows, decision.by) == (False, "nobody")
    assert "A person must decide" in decision.reason
    assert await outcome(attended, text) == "accept by person"
    assert desk.model.requests == []


async def test_a_damaged_grant_goes_to_a_person(desk):
    await grant(desk, "make")
    (kept,) = await desk.store.list(Grant)
    await desk.store.put(attrs.evolve(kept, rules=("make",)))

    assert await outcome(await desk.session(auto=True), "make") == "decline by nobody"
    assert "grants could not be used" in desk.seen(SessionNote)[-1].message
    assert desk.model.requests == []


async def test_a_boundary_allows_ordinary_work_and_a_reading_one_beats_allow_rules(desk):
    working = await desk.session(boundary=WORKING)
    reading = await desk.session(boundary=READ_ONLY, allow="*")

    assert await outcome(working, "edit:a") == "accept by rule"
    assert "pushes" in (await working.approve(request("git push"))).reason
    assert await outcome(reading, "edit:a") == "decline by rule"


async def test_a_request_expires_and_a_late_answer_changes_nothing(desk):
    session = await desk.session(approval_timeout=0.01, on_approval=lambda _: asyncio.Future())

    assert await outcome(session, "make") == "decline by nobody"

    late = await session.decide(desk.seen(ApprovalRequired)[0].approval_id, True)
    assert (late.status, late.expires is not None) == ("rejected", True)


async def test_a_request_is_expired_by_the_date_after_the_machine_slept(desk):
    session = await desk.session(approval_timeout=3600)
    task, approval_id = await desk.raise_request(session, "make")
    assert len(await desk.client.approvals.pending()) == 1

    desk.clock.ahead = timedelta(hours=2)

    assert await desk.client.approvals.pending() == []
    await session.decide(approval_id, True)
    assert (await task).by == "nobody"


async def test_two_requests_at_once_are_both_shown_and_answered(desk):
    desk.agent.script(fallback=[{"together": [{"run": "touch a"}, {"run": "touch b"}]}])
    session = await desk.session(interactive=True)
    turn = asyncio.create_task(session.prompt("go"))
    await until(lambda: len(desk.seen(ApprovalRequired)) == 2)

    for approval in reversed(await desk.client.approvals.pending()):
        await session.decide(approval.id, approval.request.command == "touch b")
    await turn

    assert [path.name for path in desk.work.iterdir()] == ["b"]


async def test_of_racing_answers_the_first_stands(desk):
    session = await desk.session(interactive=True)
    task, approval_id = await desk.raise_request(session, "make")

    answers = [session.decide(approval_id, each) for each in (False, Verdict.ACCEPT_ALWAYS)]

    assert [each.status for each in await asyncio.gather(*answers)] == ["rejected"] * 2
    assert not (await task).allows
    assert await desk.store.list(Grant) == []


async def test_an_answer_from_elsewhere_ends_the_callbacks_wait(desk):
    dialog = asyncio.Future()
    session = await desk.session(on_approval=lambda _: dialog)
    task, approval_id = await desk.raise_request(session, "make")

    await desk.client.approvals.decide(approval_id, True)

    assert (await task).allows
    await until(dialog.cancelled)


async def test_stopping_the_turn_closes_its_request_and_the_next_prompt_works(desk):
    desk.agent.script({"match": "go", "steps": [{"run": "touch a"}]})
    session = await desk.session(interactive=True)
    turn = asyncio.create_task(session.prompt("go"))
    (asked,) = await until(lambda: desk.seen(ApprovalRequired))

    await session.cancel()

    assert ((await turn).reason, (await turn).refusals) == ("cancelled", ())
    assert [(e.verdict, e.by) for e in desk.seen(ApprovalDecided)] == [("cancel", "session")]
    assert (await session.decide(asked.approval_id, True)).status == "rejected"
    assert (await session.prompt("hello")).text == "ok"
    assert not (desk.work / "a").exists()


@pytest.mark.parametrize("ticks", range(12))
async def test_a_request_cancelled_at_any_moment_is_concluded_once(desk, ticks):
    session = await desk.session(on_approval=lambda _: True)
    await outcome(session, "first")
    task = asyncio.create_task(outcome(session, "make"))
    for _ in range(ticks):
        await asyncio.sleep(0)

    task.cancel()
    await asyncio.wait([task])

    assert await desk.client.approvals.pending() == []
    assert len(desk.seen(ApprovalDecided)) == len(desk.seen(ApprovalRequired))


def raising(error):
    def callback(_):
        raise error

    return callback


@pytest.mark.parametrize(
    "callback",
    [raising(RuntimeError("oops")), raising(TimeoutError()), lambda _: "no", lambda _: 1, print],
)
async def test_a_callback_that_raises_or_gives_no_verdict_refuses(desk, callback):
    assert await outcome(await desk.session(on_approval=callback), "make") == "decline by nobody"
    assert "callback failed" in desk.seen(SessionNote)[-1].message


async def test_when_the_person_has_gone_only_a_time_out_keeps_the_request_open(desk):
    gone = raising(NobodyToAsk("The input ended."))
    assert await outcome(await desk.session(on_approval=gone), "make") == "decline by nobody"

    session = await desk.session(on_approval=gone, approval_timeout=3600)
    task, approval_id = await desk.raise_request(session, "make")
    await session.decide(approval_id, True)

    assert (await task).allows
    assert desk.seen(SessionNote) == []


@pytest.mark.parametrize(
    ("callback", "by", "content"),
    [
        (lambda _: {"a": "1"}, "person", {"a": "1"}),
        (lambda _: None, "person", None),
        (lambda _: "1", "nobody", None),
        (None, "nobody", None),
    ],
)
async def test_a_question_takes_the_same_way(desk, callback, by, content):
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    desk.agent.script(fallback=[{"question": "Which?", "schema": schema}])

    turn = await (await desk.session(on_question=callback)).prompt("go")

    (answered,) = (event for event in desk.events if event.type == "input.answered")
    assert (answered.by, answered.content) == (by, content)
    assert len(turn.refusals) == (by == "nobody")
