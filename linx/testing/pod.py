"""The promises of the Pod port. Subclass `PodContract` and give it a `pod` fixture."""

import asyncio
from datetime import UTC, datetime, timedelta

import attrs
import pytest

from linx.domain.approval import Answer, Approval, Decider, Decision, Question, Request, Verdict
from linx.domain.errors import NotFound
from linx.domain.providers import Credential
from linx.domain.thread import Author, Message, Role, ThreadRecord
from linx.domain.tools import ToolKind, ToolUse
from linx.ports.pod import Pod

NOW = datetime(2026, 3, 1, 8, 30, 0, 125000, tzinfo=UTC)
AWKWARD = '你好 🙂 "quoted" \\ \r\n\t\x00\x1b[2J \u2028 }. <a> <b> "c" .'


def message(id: str, text: str = "hello", *, thread_id: str = "t1", second: int = 0) -> Message:
    created = NOW + timedelta(seconds=second)
    return Message(
        id=id, created=created, thread_id=thread_id, role=Role.USER, author=Author.USER, text=text
    )


def pending(id: str = "a1") -> Approval:
    request = Request(kind=ToolKind.COMMAND, title="Run", command="npm test")
    return Approval(id=id, created=NOW, thread_id="t1", request=request)


def decided(approval: Approval, verdict: Verdict, reason: str = "") -> Approval:
    return approval.decide(Decision(verdict=verdict, by=Decider.PERSON, at=NOW, reason=reason))


@pytest.mark.asyncio
class PodContract:
    async def test_a_record_comes_back_exactly(self, pod: Pod) -> None:
        tool = ToolUse(id="c1", name="bash", arguments={"command": AWKWARD}, output=AWKWARD)
        kept = attrs.evolve(message("m1", AWKWARD), tools=(tool,))

        await pod.put(kept)

        assert await pod.get(Message, "m1") == kept

    async def test_an_unknown_id_is_none(self, pod: Pod) -> None:
        assert await pod.get(ThreadRecord, "missing") is None

    async def test_the_same_id_replaces(self, pod: Pod) -> None:
        first = ThreadRecord(id="t1", created=NOW, title="first")
        second = attrs.evolve(first, title="second")

        await pod.put(first)
        await pod.put(second)
        await pod.put(second)

        assert list(await pod.list(ThreadRecord)) == [second]

    async def test_a_thread_is_listed_oldest_first(self, pod: Pod) -> None:
        early, late = message("m2", second=1), message("m1", second=90_000)

        await pod.put(late, message("m3", thread_id="t2"), early)

        assert list(await pod.list(Message, thread_id="t1")) == [early, late]

    async def test_delete_removes_only_that_record(self, pod: Pod) -> None:
        gone, kept = (
            Credential(id=f"cred_{name}", created=NOW, provider=name, api_key=f"key-of-{name}")
            for name in ("one", "two")
        )
        await pod.put(gone, kept)

        await pod.delete(gone)
        await pod.delete(gone)

        assert list(await pod.list(Credential)) == [kept]

    async def test_racing_deciders_all_get_the_one_decision(self, pod: Pod) -> None:
        approval = pending()
        await pod.put(approval)
        verdicts = [Verdict.ACCEPT, Verdict.DECLINE] * 4
        racers = [decided(approval, verdict, str(n)) for n, verdict in enumerate(verdicts)]

        results = await asyncio.gather(*map(pod.settle, racers))

        assert results[0] in racers
        assert results == [await pod.get(Approval, approval.id)] * len(racers)

    async def test_put_never_replaces_a_decision(self, pod: Pod) -> None:
        approval = pending()
        await pod.put(approval)
        refused = await pod.settle(decided(approval, Verdict.DECLINE))

        await pod.put(approval)
        await pod.put(decided(approval, Verdict.ACCEPT))

        assert await pod.get(Approval, approval.id) == refused

    async def test_settling_an_unknown_request_is_an_error(self, pod: Pod) -> None:
        with pytest.raises(NotFound):
            await pod.settle(decided(pending(), Verdict.ACCEPT))

    async def test_watch_returns_the_answer(self, pod: Pod) -> None:
        question = Question(id="q1", created=NOW, thread_id="t1", message="Which colour?")
        await pod.put(question)
        watching = asyncio.ensure_future(pod.watch(question))
        await asyncio.sleep(0.05)
        assert not watching.done()

        answered = question.resolve(Answer(content={"colour": "红"}, by=Decider.PERSON, at=NOW))
        await pod.settle(answered)

        assert await watching == answered
