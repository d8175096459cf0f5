import pytest

from linx.domain.approval import Grant
from linx.domain.events import InputAnswered, SecretaryProposed
from tests.support.approving import KEY, Desk, outcome
from tests.support.deciding import verdict
from tests.support.waiting import until


@pytest.fixture
async def desk(tmp_path):
    async with Desk(tmp_path).opened() as opened:
        yield opened


@pytest.fixture
async def counting(desk):
    """A Session whose Secretary is counting down to accept a request."""
    desk.model.replies = [verdict("accept_always", confidence=0.8)]
    session = await desk.session(auto=True, interactive=True)
    task, approval_id = await desk.raise_request(session, "make")
    await until(lambda: desk.clock.slept)
    return session, task, approval_id


async def test_the_verdict_takes_effect_after_its_countdown_and_grants_nothing(desk, counting):
    _, task, _ = counting
    assert [(e.proposal, e.seconds) for e in desk.seen(SecretaryProposed)] == [("accept", 16)]
    assert (desk.clock.slept, task.done()) == ([16], False)

    desk.clock.released.set()

    assert (await task).verdict == "accept"
    assert (await desk.audits())[-1] == ("approval_approved", "secretary")
    assert await desk.store.list(Grant) == []


async def test_a_persons_answer_in_the_countdown_wins(desk, counting):
    session, task, approval_id = counting

    await session.decide(approval_id, False)
    desk.clock.released.set()

    assert ((await task).verdict, (await task).by) == ("decline", "person")


async def test_switching_auto_off_in_the_countdown_leaves_it_to_the_person(desk, counting):
    session, task, approval_id = counting

    await session.switch(auto=False)
    await until(lambda: desk.seen(SecretaryProposed)[-1].seconds is None)
    desk.clock.released.set()
    await session.decide(approval_id, False)

    assert (await task).by == "person"


async def test_with_nobody_to_object_there_is_no_countdown(desk):
    desk.model.replies = [verdict(confidence=0.5)]

    assert await outcome(await desk.session(auto=True), "make") == "accept by secretary"


@pytest.mark.parametrize("reply", ["Sure, go ahead!", RuntimeError("a broken runtime")])
async def test_auto_fails_closed(desk, reply):
    desk.model.replies = [reply]

    assert await outcome(await desk.session(auto=True), "make") == "decline by nobody"


async def test_with_auto_off_no_model_is_asked(desk):
    assert await outcome(await desk.session(), "make") == "decline by nobody"
    assert desk.model.requests == []


async def test_the_model_sees_the_goal_and_the_advice_but_no_key(desk):
    await desk.store.put(Grant(id="g", created=desk.clock.now(), advice="Builds are fine."))
    desk.agent.script(fallback=[{"run": f"touch a # {KEY}"}])
    desk.model.replies = [verdict()]

    await (await desk.session(auto=True)).prompt(f"Build it with {KEY}")

    (case,) = desk.model.cases
    assert case["conversation"][0] == {"from": "user", "text": "Build it with [secret]"}
    assert case["userAdvice"] == ["Builds are fine."]
    assert KEY not in str(case)
    assert (desk.work / "a").exists()


async def test_the_secretary_answers_a_question_in_its_own_name(desk):
    schema = {"type": "object", "properties": {"colour": {"type": "string"}}}
    desk.agent.script(fallback=[{"question": "Which colour?", "schema": schema}])
    desk.model.replies = [{"canAutoDecide": True, "answers": {"colour": "red"}}]

    turn = await (await desk.session(auto=True)).prompt("Paint it red")

    assert [event.by for event in desk.seen(InputAnswered)] == ["secretary"]
    assert "red" in turn.text
