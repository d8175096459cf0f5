"""A Delivery changes state only as the table says, and the docs draw that table."""

import ast
from datetime import UTC, datetime

import pytest

from linx.domain.delivery.issue import Delivery, DeliveryState
from linx.domain.delivery.states import TRANSITIONS, Trigger, advance
from tests.support.cli import ROOT


def after(*triggers):
    delivery = Delivery(
        id="d1",
        created=datetime(2026, 1, 1, tzinfo=UTC),
        task_id="cart",
        title="Cart",
        workspace="/shop",
        folder="/shop",
        backend="codex",
        criteria=(),
    )
    for trigger in triggers:
        delivery = advance(delivery, Trigger(trigger))
    return delivery


@pytest.mark.parametrize(
    ("triggers", "status"),
    [
        ("land", "pending"),
        ("land accept", "done"),
        ("land block", "blocked"),
        ("accept reopen", "pending"),
        ("accept fail", "failed"),
        ("accept undo", "pending"),
        ("accept undo redo", "done"),
    ],
)
def test_a_tasks_status_follows_from_what_happened_to_its_delivery(triggers, status):
    assert after(*triggers.split()).task_status == status


@pytest.mark.parametrize("ending", ["fail", "block", "cancel", "reopen"])
@pytest.mark.parametrize("trigger", ["accept", "redo"])
def test_work_that_did_not_hold_cannot_become_accepted(ending, trigger):
    delivery = after(ending)

    with pytest.raises(ValueError, match=f"Cannot {trigger} the {delivery.state} Delivery of cart"):
        advance(delivery, Trigger(trigger))


def test_every_state_is_reached():
    reached = {state for row in TRANSITIONS.values() for state in row.values()}

    assert reached | {DeliveryState.WORKING} == set(DeliveryState)


def test_only_the_table_sets_the_state():
    sources = {path: path.read_text(encoding="utf-8") for path in ROOT.glob("linx/**/*.py")}

    writers = [
        path.relative_to(ROOT).as_posix()
        for path, source in sources.items()
        if "Delivery" in source
        for call in ast.walk(ast.parse(source))
        if isinstance(call, ast.Call)
        if ast.unparse(call.func).endswith(("evolve", "Delivery", "_update", "_save"))
        if any(keyword.arg == "state" for keyword in call.keywords)
        # The loop's Status and Report have a state too.
        if not ast.unparse(call).startswith(("attrs.evolve(status,", "attrs.evolve(report,"))
    ]

    assert writers == ["linx/domain/delivery/states.py"]
