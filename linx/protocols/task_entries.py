"""A Task as `backlog.json` and an analysis write it."""

from collections.abc import Mapping
from typing import Any

from linx._util.json_data import Fields
from linx.domain.delivery.backlog import UNDATED
from linx.domain.delivery.issue import PRIORITIES, RISKS, STAGES, Blocker, Task, TaskStatus

PLANNED = "analysis"
LONGEST_ID = 200
_STATUSES = tuple(status.value for status in TaskStatus)


def read_task(entry: Fields) -> Task:
    task_id = entry.required("id")
    if len(task_id) > LONGEST_ID or not task_id.isprintable():
        raise entry.wrong("id", f"one line of at most {LONGEST_ID} characters", task_id)
    return Task(
        id=task_id,
        created=UNDATED,
        title=entry.text("title", task_id),
        goal=entry.text("goal"),
        criteria=entry.texts("acceptance"),
        checks=entry.texts("verify"),
        depends_on=entry.texts("dependsOn"),
        blocked_by=tuple(map(_blocker, entry.children("blockedBy", text_as="label"))),
        docs=entry.texts("docs"),
        paths=entry.texts("paths"),
        status=TaskStatus(entry.choice("status", _STATUSES, "pending")),
        priority=entry.choice("priority", PRIORITIES, "P2"),
        risk=entry.choice("risk", RISKS, "low"),
        stage=entry.choice("stage", STAGES, "implementation"),
        lane=entry.text("lane", "mainline"),
        group=entry.text("parallelGroup") or None,
        planned=entry.data.get("origin") == PLANNED,
        last_failure=entry.text("lastFailure"),
    )


def _blocker(entry: Fields) -> Blocker:
    return Blocker(
        id=entry.text("id"),
        label=entry.text("label"),
        type=entry.text("type", "external_system").lower(),
        open=entry.choice("status", ("open", "resolved"), "open") == "open",
    )


def task_entry(task: Task, found: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the entry for a Task. One that was `found` changes only where the Task differs."""
    wanted = _keys(task)
    if found is None:
        usual = _keys(Task(id="", title="", created=UNDATED))
        return {k: value for k, value in wanted.items() if k in _ALWAYS or value != usual[k]}
    was = _keys(read_task(Fields(found)))
    return {**found, **{key: value for key, value in wanted.items() if value != was[key]}}


_ALWAYS = ("status", "priority", "risk", "goal", "acceptance", "dependsOn", "verify")


def _keys(task: Task) -> dict[str, Any]:
    return {
        "id": task.id,
        "title": task.title,
        "status": task.status.value,
        "priority": task.priority,
        "risk": task.risk,
        "goal": task.goal,
        "docs": list(task.docs),
        "paths": list(task.paths),
        "acceptance": list(task.criteria),
        "dependsOn": list(task.depends_on),
        "verify": list(task.checks),
        "stage": task.stage,
        "lane": task.lane,
        "parallelGroup": task.group,
        "blockedBy": [
            {"id": b.id, "label": b.label, "type": b.type}
            | {"status": "open" if b.open else "resolved"}
            for b in task.blocked_by
        ],
        "lastFailure": task.last_failure,
        "origin": PLANNED if task.planned else None,
    }
