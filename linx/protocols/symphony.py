"""What the Secretary is told in Symphony, what it may ask for, and what it reports."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from linx._util.json_data import Fields, WrongField
from linx._util.text import title_of
from linx.domain.delivery.backlog import UNDATED, Backlog
from linx.domain.delivery.issue import Issue, Task
from linx.domain.errors import BadInput
from linx.protocols.task_entries import read_planned_task

LABEL = "symphony"
MAX_TASKS = 100

_BRIEF = """Symphony is on. You lead workers, which are coding agents, and change no file yourself.
- Answer small talk and questions yourself. They are no objective, and need no dispatch.
- When the user wants something built or changed, look at the workspace as far as you must, then \
call `dispatch` once, with the whole objective split into Tasks. Tasks that do not depend on each \
other run at the same time, so let them touch different files. A worker knows only its Task.
- If the objective belongs to an unfinished Issue below, name that Issue. If you are not sure \
which, ask the user first.
- Pass a correction for a running Task on with `steer`.
- linx checks and reviews each Task, and reports the result here. Do not wait for it, and never \
say that work is done before that report.
Workers can be: {backends}. Name one only if the user did.

Unfinished Issues:
{issues}"""


def _texts(about: str) -> dict[str, Any]:
    return {"type": "array", "items": {"type": "string"}, "description": about}


def _text(about: str) -> dict[str, Any]:
    return {"type": "string", "description": about}


def _object(required: Sequence[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


_TASK = _object(
    ["id", "title", "goal", "acceptance"],
    id=_text("A short name of letters, digits and dashes"),
    title=_text("One line"),
    goal=_text("All that the worker must know"),
    acceptance=_texts("Criteria that a reviewer can confirm one by one"),
    verify=_texts("Shell commands that pass only when the Task is done, such as its tests"),
    dependsOn=_texts("The ids of Tasks that must be accepted first"),
    backend=_text("The worker that the user asked for"),
)
_ISSUE = _text("An unfinished Issue's id")
# Each tool's description and parameters.
TOOLS: Mapping[str, tuple[str, Mapping[str, Any]]] = {
    "dispatch": (
        "Hand an objective to workers, as a new Issue or as more Tasks for an unfinished one.",
        _object(
            ["title", "tasks"],
            title=_text("The objective, in one line"),
            tasks={"type": "array", "items": _TASK},
            issue=_text("The id of the unfinished Issue that this joins, if it does"),
        ),
    ),
    "steer": (
        "Pass the user's words on to a Task's worker.",
        _object(["task", "text"], task=_text("The Task's id"), text=_text("What to tell it")),
    ),
    "resume": (
        "Go on with an Issue that was stopped or blocked.",
        _object(["issue"], issue=_ISSUE),
    ),
    "stop": ("Stop the work on an Issue. It can be resumed.", _object(["issue"], issue=_ISSUE)),
}


@attrs.frozen(kw_only=True)
class IssueState:
    """An Issue with its Tasks. `at_work` is false for one that waits to be resumed."""

    issue: Issue
    backlog: Backlog
    at_work: bool

    def __str__(self) -> str:
        issue = self.issue
        state = "at work" if self.at_work else issue.status.replace("in_progress", "interrupted")
        tasks = (f"  {t.id} ({t.backend}, {t.status}): {t.title}" for t in self.backlog)
        return "\n".join([f"{issue.id} ({state}): {issue.title}", *tasks])


def instructions(backends: Sequence[str], issues: Sequence[IssueState]) -> str:
    """Return what the Secretary is told with each prompt."""
    listed = "\n".join(map(str, issues)) or "None."
    return _BRIEF.format(backends=", ".join(backends), issues=listed)


def read_tasks(arguments: Mapping[str, Any], known: Backlog) -> list[Task]:
    """Read the Tasks of a `dispatch` call, and make sure that each can start some time.

    The BadInput is worded for the model, so that it calls again.
    """
    try:
        tasks = [_task(entry) for entry in Fields(arguments).children("tasks")]
    except WrongField as error:
        raise BadInput(f"Nothing was dispatched: {error}.") from error
    whole = Backlog([*known, *tasks])
    unknown = [id for task in tasks for id in task.depends_on if id not in whole]
    faults = {
        f"give from 1 to {MAX_TASKS} Tasks": not 0 < len(tasks) <= MAX_TASKS,
        f"no Task has the id {', '.join(unknown)}": unknown,
        f"the Tasks wait for each other ({' -> '.join(whole.cycle())})": not unknown
        and whole.cycle(),
    }
    if fault := next((fault for fault, found in faults.items() if found), None):
        raise BadInput(f"Nothing was dispatched: {fault}.")
    return tasks


def _task(entry: Fields) -> Task:
    task = read_planned_task(entry.without("priority", "risk", "stage"))
    if not re.fullmatch(r"\w[\w-]{0,59}", task.id):
        raise entry.wrong("id", "at most 60 letters, digits and dashes", task.id)
    return Task(
        id=task.id,
        created=UNDATED,
        title=title_of(task.title),
        goal=task.goal,
        criteria=task.criteria,
        checks=task.checks,
        depends_on=task.depends_on,
        backend=entry.text("backend").lower() or None,
    )
