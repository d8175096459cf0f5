"""Plans that people wrote for other tools, and how an analysis is told to read them.

A plan is a doc like any other, and the analysis gets its whole text. What this module adds is a
guide: what the plan's marks mean, and an outline of what is done and what waits for what. The
outline is in the prompt even if the plan is too large to be.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from linx._util.json_data import MAX_ITEMS, Fields
from linx._util.text import title_of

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
            return "\n".join([*lines, "The outline ends here. The doc has more items."])
        lines.append(line)
    return "\n".join(lines)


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
    full = {id: f"{parent}.{id}" for id in own_ids if parent and id.isdigit()}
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
