"""What an executor is told, and what it gives back, is plain data that could go over a wire."""

import json

import pytest

from linx.protocols.codec import from_json, to_json
from linx.services.delivery.executor import Executor
from tests.support.loop import LoopProject, do, task, work


@pytest.fixture
def messages(monkeypatch):
    """Send every order and result through JSON. Each is listed as sent and as received."""
    seen = []

    def send(value):
        received = from_json(json.loads(json.dumps(to_json(value))), type(value))
        seen.append((value, received))
        return received

    def over_the_wire(method):
        async def call(executor, order):
            return send(await method(executor, send(order)))

        return call

    for name in ("baseline", "work", "judge"):
        monkeypatch.setattr(Executor, name, over_the_wire(getattr(Executor, name)))
    return seen


@pytest.mark.parametrize("jobs", [1, 2])
async def test_a_task_is_retried_and_proven_with_orders_sent_through_json(cli, messages, jobs):
    project = LoopProject(cli)
    project.script(task("a"), rules=[work("a", [{"text": "好了"}], do("a"))])

    result = await project.run(jobs=jobs, request="先做 a", deny=("command:sudo *",))

    (delivery,) = await project.ask("deliveries")
    assert result.accepted == ("a",)
    assert [attempt.fault for attempt in delivery.attempts] == ["check_failed", None]
    assert "failed with exit code 1" in project.briefs("task")[1]
    # One baseline, and two rounds of work and judgement.
    assert [type(sent).__name__ for sent, _ in messages] == ["WorkOrder", "WorkResult"] * 5
    assert [received for _, received in messages] == [sent for sent, _ in messages]
