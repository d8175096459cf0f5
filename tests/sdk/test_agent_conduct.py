"""Agents that act unasked, speak after their turn, or report a running cost."""

import pytest

from tests.support.fake_sessions import configured_agent, installed_agent, notes, opened
from tests.support.waiting import until

EDIT = {"write": "a.txt", "content": "x"}


@pytest.mark.parametrize(
    ("step", "rules", "warning"),
    [
        (EDIT, [], "a.txt` without approval. Rules see only"),
        (EDIT, ["--deny", "edit:*"], "a.txt` without approval, against a deny rule"),
        ({"run": "touch b"}, [], "fake ran `touch b` without approval"),
    ],
)
def test_what_an_agent_completes_unasked_is_reported(cli, step, rules, warning):
    configured_agent(cli, fallback=[step | {"ask": False}])

    assert warning in cli("--backend", "fake", "-p", *rules, "go").stderr


@pytest.mark.parametrize("call", [{}, {"toolCallId": "another", "kind": "execute", "title": "ls"}])
async def test_what_was_approved_is_not_reported(cli, call):
    configured_agent(cli, fallback=[EDIT, {"run": "ls", "call": call}])
    async with opened(cli, on_approval=lambda _: True) as (session, events):
        await session.prompt("go")

    assert "without approval" not in notes(events)


async def test_a_known_habit_is_reported_once_and_a_broken_deny_rule_by_name(cli):
    commands = [{"run": command, "ask": False} for command in ("ls", "pwd", "echo no")]
    installed_agent(cli, "codex-acp", fallback=commands)
    async with opened(cli, "codex", deny=["command:echo *"]) as (session, events):
        await session.prompt("go")

    assert notes(events).count("read-only sandbox without approval") == 1
    assert "ran `echo no` without approval, against a deny rule" in notes(events)


async def test_text_that_follows_the_response_is_kept_in_every_turn(cli, monkeypatch):
    # A busy machine may hold the agent up for longer than linx would wait.
    monkeypatch.setattr("linx.adapters.acp.client_handler.QUIET_SECONDS", 1)
    configured_agent(
        cli, fallback=[{"text": "One "}, {"late": [{"sleep": 0.05}, {"text": "two."}]}]
    )
    async with opened(cli) as (session, _):
        replies = [(await session.prompt("go")).text for _ in range(2)]

    assert replies == ["One two.", "One two."]


async def test_what_comes_too_late_for_the_turn_is_reported(cli):
    late = [{"wait_for": "ended"}, {"text": "One "}, {"text": "more."}, EDIT | {"ask": False}]
    configured_agent(cli, fallback=[{"text": "Done."}, {"late": late}])
    async with opened(cli) as (session, events):
        assert (await session.prompt("go")).text == "Done."
        (cli.cwd / "ended").touch()

        await until(lambda: "after its turn had ended: One" in notes(events))
        await until(lambda: "a.txt` without approval" in notes(events))


async def test_text_that_comes_while_the_session_closes_is_reported(cli):
    late = [{"wait_for": "ended"}, {"text": "Last words."}]
    configured_agent(cli, fallback=[{"late": late}], linger=True)
    async with opened(cli) as (session, events):
        await session.prompt("go")
        (cli.cwd / "ended").touch()

    assert "after its turn had ended: Last words." in notes(events)


def has_cost(amount, currency="USD"):
    cost = {"amount": amount, "currency": currency}
    return [{"update": {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": cost}}]


async def test_a_turn_costs_what_it_added_to_the_running_total_also_after_a_resume(cli):
    configured_agent(cli, {"turns": [has_cost(0.25), has_cost(1), has_cost(3)]}, load=True)
    async with opened(cli) as (session, _):
        costs = [(await session.prompt("go")).usage.cost for _ in range(2)]
    async with opened(cli, resume=session.id) as (session, _):
        costs.append((await session.prompt("go")).usage.cost)

    assert costs == [0.25, 0.75, 2]
    assert session.record.usage.cost == 3


@pytest.mark.parametrize(
    ("model", "steps"), [("opus", has_cost(0)), ("opus", has_cost(1, "EUR")), ("glm", has_cost(1))]
)
async def test_a_cost_that_is_no_real_price_in_dollars_is_unknown(cli, model, steps):
    installed_agent(cli, "claude-agent-acp", fallback=steps)
    async with opened(cli, "claude", model=model) as (session, _):
        assert (await session.prompt("go")).usage.cost is None
