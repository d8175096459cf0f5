"""The analysis: what the agent that plans is told, and how its answer is read.

A plan that was written for another tool is a doc like any other, and the analysis gets its whole
text. It also gets a guide: what the plan's marks mean, and an outline of what is done and what
waits for what. The outline is in the prompt even if the plan is too large to be.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import attrs

from linx._util.json_data import MAX_ITEMS, Fields, WrongField
from linx._util.text import title_of, whole_characters
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.briefs import (
    READ_ONLY,
    BriefContext,
    joined,
    language_line,
    listed,
    object_in,
    section,
)
from linx.domain.delivery.issue import Task
from linx.domain.delivery.policy import Gate, Project
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import Docs
from linx.domain.loop.plan import Analysis
from linx.protocols.task_entries import read_planned_task


def analysis_brief(
    docs: Docs, background: BriefContext, backlog: Backlog, project: Project | None, gate: Gate
) -> str:
    """Return the prompt for an analysis, or without a `project`, for the closing one."""
    known = (f"{t.id} ({t.status}): {t.title}. {'; '.join(t.criteria)}" for t in backlog)
    return joined(
        _OPENING if project else _CLOSING,
        f"The code in this folder is the fact, and the docs are the target. {READ_ONLY}",
        section("The user's request", background.request),
        listed("Constraints", background.constraints),
        section("Docs", docs.as_prompt()),
        listed("The backlog so far", known),
        listed(_GATE, gate.commands) or (_NO_GATE if project else ""),
        section("Where checks run", _WHERE_CHECKS_RUN),
        section("Answer", _ANALYSIS_ANSWER),
        f"Aim for {project.min_tasks} to {project.max_tasks} Tasks, if it fits." if project else "",
        language_line(background),
    )


_OPENING = "Analysis: work out what is left to build, and split it into Tasks."
_CLOSING = (
    "Closing analysis: every Task so far is done. List only what the docs and the request still "
    "ask for and the code lacks. If that is nothing, leave `remaining` and `tasks` empty."
)
_GATE = "The gate: the user's own commands, which run for every Task, so repeat none in `verify`"
_NO_GATE = (
    "The user has named no gate. Put the repo's usual test and lint commands in `gate`, exactly as "
    "they run here. No Task may then break them."
)
_WHERE_CHECKS_RUN = """\
linx runs each `verify` command itself: in bash, at the root of this folder or of a git worktree \
of it, with the user's PATH, and with no stdin and none of their keys. Use relative paths, and \
only programs and flags that the project has. A good check fails before the work and passes after \
it: name the test file or test that the Task adds or repairs. It must not need a file that git \
ignores, unless it builds that file itself."""
_ANALYSIS_ANSWER = """\
End with one JSON object:
{"project": "",
 "summary": {"currentState": "", "implemented": [], "remaining": [], "nextAction": ""},
 "constraints": [], "gate": [],
 "requestInterpretation": {"summary": "", "priorities": [], "cautions": []},
 "repoDecision": {"compatibility": "compatible | conflict | uncertain",
                  "action": "continue_existing | confirm_rebuild | start_new", "reason": ""},
 "tasks": [{"id": "short-name", "title": "", "goal": "", "acceptance": [], "verify": [],
            "dependsOn": [], "docs": [], "paths": [], "priority": "P0 | P1 | P2 | P3",
            "risk": "low | medium | high | critical"}]}
`acceptance` is facts that a reviewer can see in the files. `verify` is shell commands, run in \
this folder, that end by themselves and pass only once the Task is done. Tasks with no `dependsOn` \
between them may run side by side. Keep the id of an unfinished Task that you plan again, give new \
work a new id, and leave out what is done. Ask for `confirm_rebuild` only if the code is a \
different project from the one in the docs."""


def read_analysis(text: str) -> tuple[Analysis, Backlog]:
    """Read the last message of an analysis as its summary and its Tasks."""
    answer = object_in(text)
    if not answer.has("tasks"):
        raise answer.missing("tasks")
    summary, decision = answer.child("summary"), answer.child("repoDecision")
    request = answer.child("requestInterpretation")
    analysis = Analysis(
        project=answer.text("project"),
        current_state=summary.text("currentState"),
        implemented=summary.texts("implemented"),
        remaining=summary.texts("remaining"),
        next_action=summary.text("nextAction"),
        constraints=answer.texts("constraints"),
        reading=request.text("summary"),
        priorities=request.texts("priorities"),
        cautions=request.texts("cautions"),
        compatibility=decision.choice("compatibility", _COMPATIBILITIES, "compatible"),
        action=decision.choice("action", _ACTIONS, "continue_existing"),
        reason=decision.text("reason"),
        gate=answer.commands("gate"),
    )
    try:
        tasks = Backlog(map(_planned_task, answer.children("tasks")))
    except BadInput as error:
        raise WrongField(str(error).removesuffix(".")) from error
    if cycle := tasks.cycle():
        raise WrongField(f"the Tasks depend on each other in a cycle: {' -> '.join(cycle)}")
    if analysis.remaining and not tasks:
        raise WrongField("summary.remaining names work, but there are no tasks")
    return analysis, tasks


_COMPATIBILITIES = ("compatible", "conflict", "uncertain")
_ACTIONS = ("continue_existing", "confirm_rebuild", "start_new")


def _planned_task(entry: Fields) -> Task:
    task = read_planned_task(entry)
    if not (entry.text("title") or entry.text("name")):
        raise entry.missing("title")
    if not task.goal:
        raise entry.missing("goal")
    return attrs.evolve(task, depends_on=tuple(id for id in task.depends_on if id != task.id))


# The lists of a plan by their tags. A plan without tags has one, under "".
Lists = Mapping[str, Sequence[Any]]

_LIST_KEYS = ("userStories", "stories", "tasks", "features", "items")
_DONE = ("done", "completed", "complete", "passed")
_DROPPED = ("cancelled", "canceled", "deferred")
_CHECKBOX = re.compile(r"^[ \t>]*+(?:[-*+]|\d+[.)])[ \t]+\[([ xX])\](?!\()", re.M)

_CODE_DECIDES = (
    "Plan nothing for what is marked done, unless the code plainly lacks it. Plan each open item "
    "that the code does not fulfil yet. The marks are not updated during a run."
)
_PLAN = (
    f"This doc is a plan. {_CODE_DECIDES} Leave out what is cancelled or deferred. Name an item's "
    "id in its Task's title, and keep its criteria, its test strategy, and its dependencies as "
    "`dependsOn`."
)
_RALPH = "Its stories were meant to run one by one, lowest `priority` first, and build on that."


def lists_in(data: object) -> Lists | None:
    """Return the items of Ralph's `prd.json` or Task Master's `tasks.json`, or None for other JSON.

    Task Master's file is either plain, `{"tasks": […]}`, or has one such object for each tag.
    """
    if (items := _items_in(data)) is not None:
        return {"": items}
    tags = data.items() if isinstance(data, dict) else ()
    found = {tag: _items_in(inner) for tag, inner in tags if isinstance(inner, dict)}
    return {tag: items for tag, items in found.items() if items is not None} or None


def plan_guide(lists: Lists, current_tag: str, room: int) -> str:
    """Return how to read a plan, with as much of its outline as fits in `room` bytes."""
    tags = [tag for tag, items in lists.items() if items]
    chosen = next(([tag] for tag in (current_tag, "master") if tag in tags), tags)
    lines = [_PLAN]
    if any(isinstance(item, dict) and "passes" in item for item in lists[chosen[0]]):
        lines.append(_RALPH)
    if chosen != tags:
        lines.append(
            f'Its current tag is "{title_of(chosen[0])}". The other tags are separate work: '
            "leave them out, unless the user's request names one."
        )
    outline = (line for tag in chosen for line in _outline(lists[tag], tag))
    for line in islice(outline, MAX_ITEMS):
        if (room := room - len(line.encode(errors="replace")) - 1) < 0:
            lines.append("The outline ends here. The doc has more items.")
            break
        lines.append(line)
    return whole_characters("\n".join(lines))


def checklist_guide(text: str) -> str:
    """Return how to read a Markdown doc that has checkboxes, or nothing for one without."""
    marks = _CHECKBOX.findall(text.replace("\r", "\n"))
    if not marks:
        return ""
    done = len(marks) - marks.count(" ")
    return (
        f"This doc has a checklist, with {done} of {len(marks)} items marked done, as `[x]`. "
        f"{_CODE_DECIDES} Keep as `dependsOn` any order that the items need."
    )


def _items_in(data: object) -> list[Any] | None:
    """Return a list of items, bare or under one of the usual keys."""
    if isinstance(data, list):
        marked = (_first(item, "passes", "status", "done") is not None for item in data)
        return data if not data or any(marked) else None
    lists = [items for key in _LIST_KEYS if isinstance(items := _first(data, key), list)]
    return [item for items in lists for item in items] if lists else None


def _outline(items: Sequence[Any], tag: str, parent: str = "") -> Iterator[str]:
    """Yield a line for each item and subtask: its id, its state, its title and what it needs."""
    if tag:
        yield f'Tag "{title_of(tag)}":'
    own_ids = [_id(_first(item, "id"), str(number)) for number, item in enumerate(items, 1)]
    # A subtask is numbered within its task, and names its siblings by those numbers.
    full = {id: title_of(f"{parent}.{id}") for id in own_ids if parent and id.isdigit()}
    for own, item in zip(own_ids, items, strict=True):
        id = full.get(own, own)
        title = _first(item, "title", "name", "description") if isinstance(item, dict) else item
        line = f"- {id} ({_state(item)}): {title_of(str(title or ''))}"
        if needs := _first(item, "dependencies", "dependsOn", "blockedBy"):
            ids = (_id(each, "?") for each in (needs if isinstance(needs, list) else [needs]))
            line += f"; depends on {', '.join(full.get(each, each) for each in ids)}"
        yield line
        if isinstance(subtasks := _first(item, "subtasks"), list):
            yield from (f"  {line}" for line in _outline(subtasks, "", id))


def _id(value: object, default: str) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return default if value is None else title_of(str(value))


def _state(item: object) -> str:
    status = title_of(str(_first(item, "status") or "")).lower()
    passes = _first(item, "passes", "done", "completed")
    if status in _DROPPED:
        return status
    is_done = status in _DONE if passes is None else str(passes).lower() == "true"
    return "done" if is_done else "open"


def _first(item: object, *keys: str) -> Any:
    """Return the value of the first of these keys that an item has, in any spelling."""
    if not isinstance(item, dict):
        return None
    fields = Fields(item)
    return next((item[name] for key in keys for name in fields.spellings(key)), None)
