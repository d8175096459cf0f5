"""Python functions as tools: of the built-in agent, and served to a backend."""

import dataclasses
import enum
import json
from datetime import date
from typing import Annotated, Literal

import httpx
import pytest

import linx
from tests.support.raw_server import calls, says
from tests.support.sdk import client_with_agent


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclasses.dataclass
class Line:
    item: Annotated[str, "What to buy"]
    size: Size = Size.SMALL


def order(lines: "list[Line]", due: date | None = None, speed: Literal["slow", "fast"] = "slow"):
    """Place an order.

    Args:
        lines: What it holds,
            in order.
    """
    return {"last": lines[-1], "size": lines[-1].size.name, "year": due and due.year}


async def stock(item: str) -> int:
    return {"tea": 3}[item]


async def told(client, server, *steps, **options):
    server.answer(*map(calls, steps), says("Done"))
    async with client.session(**options) as session:
        turn = await session.prompt("Go")
    return [use.output for message in turn.messages for use in message.tools]


async def test_functions_get_their_types_and_their_errors_reach_the_model(connected, server, cli):
    placed, wrong, counted, failed = await told(
        connected,
        server,
        ("python__order", {"lines": [{"item": "茶", "size": "l"}], "due": "2030-01-02"}),
        ("python__order", {"lines": [{"item": 1}]}),
        ("python__stock", {"item": "tea"}),
        ("python__stock", {"item": "gold"}),
        cwd=cli.cwd,
        tools=[order, stock],
        allow="tool:python",
    )

    assert json.loads(placed) == {
        "last": {"item": "茶", "size": "l"},
        "size": "LARGE",
        "year": 2030,
    }
    assert wrong.startswith("At $.lines[0].item, 1 is not of type 'string'")
    assert counted == "3"
    assert failed == "KeyError: 'gold'"
    schema = server.bodies[-1]["tools"][-2]["function"]["parameters"]
    assert schema["required"] == ["lines"]
    assert schema["properties"]["lines"]["description"] == "What it holds, in order."
    assert schema["properties"]["speed"]["enum"] == ["slow", "fast"]


async def test_a_call_needs_approval_unless_marked_and_a_deny_rule_holds(connected, server, cli):
    free = [linx.FunctionTool(stock, name=name, needs_approval=False) for name in ("free", "no")]
    steps = [(f"python__{name}", {"item": "tea"}) for name in ("stock", "free", "no")]

    asked, marked, denied = await told(
        connected, server, *steps, cwd=cli.cwd, tools=[stock, *free], deny="tool:python/no"
    )

    assert asked.startswith("Refused")
    assert marked == "3"
    assert denied.startswith("No tool `python__no` is on offer")


def takes_any(*words): ...


def takes_a_class(what: type): ...


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ([lambda: 1], "cannot be a tool"),
        ([takes_any], "cannot be given by name"),
        ([takes_a_class], "JSON has no form"),
        ([stock, stock], "Two tools are named stock"),
    ],
)
async def test_a_function_that_cannot_be_a_tool_is_refused_at_once(connected, cli, tools, words):
    with pytest.raises(linx.BadInput, match=words):
        await connected.session(cwd=cli.cwd, tools=tools).__aenter__()


async def test_a_backend_is_served_the_functions_behind_a_token_and_the_approval_path(cli):
    def approve(approval):
        return approval.request.arguments == {"item": "tea"} or linx.types.Decline("Only tea.")

    async with (
        client_with_agent(cli) as (client, agent),
        client.session("fake", cwd=cli.cwd, tools=[stock], on_approval=approve) as session,
        httpx.AsyncClient(trust_env=False, verify=False) as http,
    ):
        await session.start()
        (served,) = agent.received("session/new")[0]["mcpServers"]
        headers = {each["name"]: each["value"] for each in served["headers"]}

        async def call(item, headers):
            params = {"name": "stock", "arguments": {"item": item}}
            message = {"id": 1, "method": "tools/call", "params": params}
            return await http.post(served["url"], json=message, headers=headers)

        assert (await call("tea", {})).status_code == 403
        assert (await call("tea", headers)).json()["result"]["content"][0]["text"] == "3"
        assert "Only tea." in (await call("gold", headers)).text


async def test_a_reply_to_a_schema_is_offered_parsed(connected, server, cli):
    server.answer(says('```json\n{"n": 1}\n```'), says("One"))
    async with connected.session(cwd=cli.cwd) as session:
        fitting = await session.prompt("Count", schema={"type": "object"})
        plain = await session.prompt("In words")

    assert fitting.data == {"n": 1}
    with pytest.raises(linx.BadInput, match="not JSON"):
        plain.data  # noqa: B018


async def test_plan_mode_holds_for_a_function_from_the_moment_it_is_set(connected, server, cli):
    paid = []

    async def plan():
        await session.set_mode("plan")

    def pay():
        paid.append(True)

    tools = [linx.FunctionTool(each, needs_approval=False) for each in (plan, pay)]
    server.answer(calls(("python__plan", {}), ("python__pay", {})), says("Done"))
    async with connected.session(cwd=cli.cwd, tools=tools) as session:
        turn = await session.prompt("Go")

    assert not paid
    assert [each.message for each in turn.refusals] == ["python/pay"]
