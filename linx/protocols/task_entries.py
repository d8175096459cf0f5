"""A Task as `backlog.json` and an analysis write it."""

import re
from collections.abc import Mapping
from typing import Any

import attrs

from linx._util.json_data import Fields, KeyAliases
from linx.domain.delivery.backlog import UNDATED
from linx.domain.delivery.issue import PRIORITIES, RISKS, STAGES, Blocker, Task, TaskStatus

PLANNED = "analysis"
MAX_ID_LENGTH = 200
_STATUSES = tuple(status.value for status in TaskStatus)
_VOCABULARY = KeyAliases(
    id=(),
    title=(),
    goal=(),
    acceptance=("acceptanceCriteria", "acceptanceCriterion", "criteria", "definitionOfDone"),
    verify=(
        *("checks", "check", "verifyCommand", "verifyCommands", "verificationCommands"),
        *("testCommand", "testCommands"),
    ),
    dependsOn=("dependencies", "dependency", "depends", "deps", "dependOn", "prerequisites"),
    blockedBy=("blockers",),
    docs=("doc",),
    paths=("path",),
    status=(),
    priority=(),
    risk=("riskLevel",),
    stage=(),
    lane=(),
    parallelGroup=(),
)
# These may hold commands, or prose and file names, which must not reach a shell.
_PERHAPS_CHECKS = ("test", "tests", "verification", "validation", "command", "commands", "gate")


def read_task(entry: Fields) -> Task:
    """Read an entry, also where it has another usual word for a key, as in `checks`."""
    entry = entry.with_aliases(_VOCABULARY)
    task_id = entry.required("id")
    if len(task_id) > MAX_ID_LENGTH or not task_id.isprintable():
        raise entry.wrong("id", f"one line of at most {MAX_ID_LENGTH} characters", task_id)
    if not (checks := entry.commands("verify")):
        entry.refuse(_PERHAPS_CHECKS, "Rename it to verify if it holds commands, or else to notes.")
    return Task(
        id=task_id,
        created=UNDATED,
        title=entry.text("title") or entry.text("name", task_id),
        goal=entry.text("goal") or entry.text("description"),
        criteria=entry.texts("acceptance"),
        checks=checks,
        depends_on=_dependencies(entry),
        blocked_by=tuple(map(_blocker, entry.children("blockedBy", text_as="label"))),
        docs=entry.texts("docs"),
        paths=entry.texts("paths"),
        status=_status(entry),
        priority=entry.choice("priority", PRIORITIES, "P2"),
        risk=entry.choice("risk", RISKS, "low"),
        stage=entry.choice("stage", STAGES, "implementation"),
        lane=entry.text("lane", "mainline"),
        group=entry.text("parallelGroup") or None,
        planned=entry.data.get("origin") == PLANNED,
        last_failure=entry.text("lastFailure"),
    )


def read_planned_task(entry: Fields) -> Task:
    """Read an entry that a model wrote. It needs criteria, and cannot have a status."""
    task = read_task(entry.without("status", "lastFailure"))
    if not task.criteria:
        raise entry.error("acceptance", "is missing or empty, and must be a list of criteria")
    return attrs.evolve(task, status=TaskStatus.PENDING)


def _dependencies(entry: Fields) -> tuple[str, ...]:
    """Return the ids that an entry waits for. One string may list several: `"a, b"`."""
    ids = entry.texts("dependsOn")
    if len(ids) == 1 and any(isinstance(entry.data[k], str) for k in entry.spellings("dependsOn")):
        return tuple(dict.fromkeys(filter(None, map(str.strip, re.split("[,，、]", ids[0])))))
    return ids


def _status(entry: Fields) -> TaskStatus:
    """Return the status, or without one, `done` if the entry says so as other tools do."""
    ticked = not entry.has("status") and (
        entry.value("state") == "done"
        or any(entry.value(key) is True for key in ("done", "completed", "passes"))
    )
    return TaskStatus(entry.choice("status", _STATUSES, "done" if ticked else "pending"))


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
    entry = Fields(found).with_aliases(_VOCABULARY)
    was = _keys(read_task(entry))
    return entry.updated({key: value for key, value in wanted.items() if value != was[key]})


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
