"""Which Tasks are ready, and what a review's answer counts for."""

import json
import random

import attrs
import pytest

from linx._util.json_data import Fields, WrongField
from linx.domain.delivery.backlog import MAX_TASKS, Backlog
from linx.domain.delivery.briefs import read_review
from linx.domain.delivery.issue import PRIORITIES, STAGES, TaskStatus
from linx.domain.delivery.weakening import Suspect
from linx.protocols.task_entries import read_task


def backlog(**entries):
    return Backlog(read_task(Fields({"id": id, **keys})) for id, keys in entries.items())


def test_ready_tasks_go_by_priority_then_stage_then_position():
    tasks = backlog(
        late={"lane": "x", "stage": "test"},
        usual={},
        early={"lane": "y", "stage": "product"},
        urgent={"priority": "p0"},
        next={},
    )

    assert [task.id for task in tasks.ready()] == ["urgent", "early", "usual", "next", "late"]


@pytest.mark.parametrize("seed", range(10))
def test_upcoming_tasks_are_those_that_become_ready_one_by_one(seed):
    chance, ids = random.Random(seed), [f"t{n}" for n in range(40)]
    tasks = backlog(
        **{
            id: {
                "dependsOn": chance.sample([*ids, "unknown"], chance.choice([0, 0, 0, 1, 2])),
                "blockedBy": chance.choice([[]] * 8 + ["key", {"type": "task", "id": "t0"}]),
                "status": chance.choice(["pending"] * 9 + ["done", "done", "failed"]),
                "priority": chance.choice(PRIORITIES),
                "stage": chance.choice(STAGES[:3]),
                "lane": chance.choice("abcdefgh"),
            }
            for id in ids
        }
    )
    expected, left = [], tasks
    while ready := left.ready():
        expected.append(ready[0])
        left = left.put(attrs.evolve(ready[0], status=TaskStatus.DONE))

    assert tasks.upcoming(len(ids)) == expected


def test_the_longest_chain_is_put_in_order():
    tasks = backlog(**{f"t{n}": {"dependsOn": [f"t{n - 1}"] * bool(n)} for n in range(MAX_TASKS)})

    assert tasks.upcoming(MAX_TASKS) == list(tasks)


def test_a_long_cycle_is_shown_from_each_tasks_own_place():
    tasks = backlog(**{f"t{n}": {"dependsOn": [f"t{(n + 1) % 30}"]} for n in range(30)})

    assert tasks.obstacles()[29].names == ("t29", "t0", "t1", "…", "t28", "t29")


@pytest.mark.parametrize(
    ("keys", "hindrance", "names"),
    [
        ({"dependsOn": ["other"]}, "dependency", ("other",)),
        ({"dependsOn": ["typo"]}, "unknown_dependency", ("typo",)),
        ({"dependsOn": ["it"]}, "cycle", ("it", "it")),
        ({"blockedBy": [{"label": "API key", "type": "manual_input"}]}, "blocker", ("API key",)),
        ({"stage": "release"}, "stage", ("other",)),
        ({"status": "failed", "lastFailure": "Red"}, "failed", ("Red",)),
    ],
)
def test_a_task_that_is_not_ready_says_why(keys, hindrance, names):
    tasks = backlog(other={}, it=keys)

    assert [task.id for task in tasks.ready()] == ["other"]
    assert [(o.task_id, o.hindrance, o.names) for o in tasks.obstacles()] == [
        ("it", hindrance, names)
    ]


def test_an_analysis_can_ask_more_of_a_done_task_but_not_less():
    done = backlog(a={"status": "done", "acceptance": ["x", "y"]})

    assert done.merged(backlog(a={"acceptance": ["x"]}))["a"] == done["a"]
    more = done.merged(backlog(a={"acceptance": ["z"]}))["a"]
    assert (more.status, more.criteria) == ("pending", ("x", "y", "z"))


CRITERIA = ("`total` adds up", "空购物车为 0")
FIRST, SECOND = ({"item": item, "status": "met"} for item in CRITERIA)


def reviewed(*findings, suspects=(), **keys):
    answer = {"verdict": "complete", "acceptanceChecks": findings, **keys}
    return read_review(f"I looked.\n```json\n{json.dumps(answer)}\n```", CRITERIA, suspects).verdict


@pytest.mark.parametrize(
    ("findings", "verdict"),
    [
        ([SECOND, FIRST], "complete"),
        ([FIRST | {"item": "1. Total adds up."}, SECOND | {"status": "MET"}], "complete"),
        ([FIRST, SECOND | {"item": "Empty is free", "number": 2}], "complete"),
        ([FIRST], "incomplete"),
        ([FIRST, FIRST], "incomplete"),
        ([FIRST, SECOND | {"item": "Something else"}], "incomplete"),
        ([FIRST, {"item": CRITERIA[1]}], "incomplete"),
        ([FIRST, SECOND, SECOND | {"status": "not met"}], "incomplete"),
    ],
)
def test_complete_needs_every_criterion_met(findings, verdict):
    assert reviewed(*findings) == verdict


@pytest.mark.parametrize(
    ("grave", "said", "verdict"),
    [
        (True, None, "incomplete"),
        (True, {"justified": True}, "incomplete"),
        (True, {"justified": True, "reason": "The docs changed the format."}, "complete"),
        (False, None, "complete"),
        (False, {"justified": False, "reason": "It shadows a test."}, "incomplete"),
    ],
)
def test_a_change_to_a_test_needs_a_reason(grave, said, verdict):
    suspect = Suspect(path="t.py", reason="test changed", grave=grave)
    changes = [{"path": "t.py", **said}] if said else []

    assert reviewed(FIRST, SECOND, suspects=[suspect], testChanges=changes) == verdict


@pytest.mark.parametrize("word", [None, "yes", True])
def test_a_review_without_a_verdict_is_no_review(word):
    with pytest.raises(WrongField, match="verdict"):
        reviewed(FIRST, SECOND, verdict=word)
