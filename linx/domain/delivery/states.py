"""The one table of how a Delivery's state changes, and `advance`, the only code that changes it.

The diagram in docs/commands.md is drawn from this table.
"""

from collections.abc import Mapping
from enum import StrEnum

import attrs

from linx.domain.delivery.issue import Delivery, DeliveryState


class Trigger(StrEnum):
    """What can happen to a Delivery."""

    # Proven work is about to be written to the user's folder or branch.
    LAND = "land"
    # The work is proven and in the user's folder. This is what makes its Task done.
    ACCEPT = "accept"
    # Attempts, reopenings or the engine's retries are spent, or a check cannot run.
    FAIL = "fail"
    # Only a person can help: a refused check, an outside obstacle, or their own edit in the way.
    BLOCK = "block"
    # A claim of done, or an earlier acceptance, turned out not to hold.
    REOPEN = "reopen"
    # The Task, or the files that the work was about, are gone.
    CANCEL = "cancel"
    UNDO = "undo"
    REDO = "redo"


# A state with no row is final. If its Task is tried again, that is a new Delivery.
TRANSITIONS: Mapping[DeliveryState, Mapping[Trigger, DeliveryState]] = {
    DeliveryState.WORKING: {
        Trigger.LAND: DeliveryState.LANDING,
        Trigger.ACCEPT: DeliveryState.ACCEPTED,
        Trigger.FAIL: DeliveryState.FAILED,
        Trigger.BLOCK: DeliveryState.BLOCKED,
        Trigger.REOPEN: DeliveryState.REOPENED,
        Trigger.CANCEL: DeliveryState.CANCELLED,
    },
    DeliveryState.LANDING: {
        Trigger.ACCEPT: DeliveryState.ACCEPTED,
        Trigger.BLOCK: DeliveryState.BLOCKED,
        Trigger.CANCEL: DeliveryState.CANCELLED,
    },
    DeliveryState.ACCEPTED: {
        Trigger.REOPEN: DeliveryState.REOPENED,
        Trigger.FAIL: DeliveryState.FAILED,
        Trigger.UNDO: DeliveryState.UNDONE,
        Trigger.CANCEL: DeliveryState.CANCELLED,
    },
    DeliveryState.REOPENED: {
        Trigger.UNDO: DeliveryState.UNDONE,
    },
    DeliveryState.UNDONE: {
        Trigger.REDO: DeliveryState.ACCEPTED,
        Trigger.CANCEL: DeliveryState.CANCELLED,
    },
}


def can_advance(delivery: Delivery, trigger: Trigger) -> bool:
    """Return whether the table has a transition for the trigger from the Delivery's state."""
    return trigger in TRANSITIONS.get(delivery.state, {})


def advance(delivery: Delivery, trigger: Trigger) -> Delivery:
    """Return the Delivery in its next state. Raise ValueError if the table has none."""
    if not can_advance(delivery, trigger):
        raise ValueError(f"Cannot {trigger} the {delivery.state} Delivery of {delivery.task_id}.")
    return attrs.evolve(delivery, state=TRANSITIONS[delivery.state][trigger])
