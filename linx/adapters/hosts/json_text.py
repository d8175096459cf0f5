"""Adding a value to JSON text and taking it out again, with every other byte left alone.

A path is a sequence of keys. In an array, the key of an object is its `name`.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


class _JsonSpan(NamedTuple):
    key: object
    start: int
    value_start: int
    end: int
    value: Any


def get(text: str, path: Sequence[str]) -> Any:
    """Return the value at a path, or None if there is none."""
    found = [item for item in _items(text, _opening(text, path[:-1])) if item.key == path[-1]]
    return found[-1].value if found else None


def add(text: str, path: Sequence[str], value: object) -> str:
    """Put the value last in its container, which must exist, in the manner of its neighbours."""
    opening = _opening(text, path[:-1])
    assert opening is not None
    items = _items(text, opening)
    indent = re.search(r'\n([ \t]+)"', text)
    outer, step = _line_start(text, opening), indent[1] if indent else "  "
    lead = text[opening + 1 : items[0].start] if items else outer + step
    written = json.dumps(value, ensure_ascii=False, indent=step if "\n" in lead else None)
    name = f"{json.dumps(path[-1])}: " if text[opening] == "{" else ""
    member = lead + name + written.replace("\n", lead)
    if items:
        return f"{text[: items[-1].end]},{member}{text[items[-1].end :]}"
    return text[: opening + 1] + member + outer + text[opening + 1 :]


def remove(text: str, path: Sequence[str]) -> str:
    """Remove the value at a path, exactly reversing `add`. A missing one changes nothing."""
    opening = _opening(text, path[:-1])
    items = _items(text, opening)
    place = next((n for n, item in enumerate(items) if item.key == path[-1]), None)
    if opening is None or place is None:
        return text
    if place > 0:
        rest = text[: items[place - 1].end] + text[items[place].end :]
    elif len(items) > 1:
        rest = text[: items[0].start] + text[items[1].start :]
    else:
        outer = _line_start(text, opening)
        rest = text[: opening + 1] + text[items[0].end :].removeprefix(outer)
    return remove(rest, path)


def _line_start(text: str, position: int) -> str:
    """Return a new line, indented like the one that holds this position."""
    line = text[:position].rpartition("\n")[2]
    return ("\r\n" if "\r\n" in text else "\n") + line.removesuffix(line.lstrip(" \t"))


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _opening(text: str, path: Sequence[str]) -> int | None:
    """Return where the container at this path starts."""
    position: int | None = _skip(text, 0)
    for key in path:
        starts = {item.key: item.value_start for item in _items(text, position)}
        position = starts.get(key)
    return position


def _items(text: str, opening: int | None) -> list[_JsonSpan]:
    items: list[_JsonSpan] = []
    if opening is None or text[opening] not in "{[":
        return items
    position = _skip(text, opening + 1)
    while text[position] not in "}]":
        start = value_start = position
        value, end = _DECODER.raw_decode(text, start)
        if text[opening] == "{":
            key, value_start = value, _skip(text, _skip(text, end) + 1)
            value, end = _DECODER.raw_decode(text, value_start)
        else:
            key = str(value.get("name")) if isinstance(value, dict) else None
        items.append(_JsonSpan(key, start, value_start, end, value))
        position = _skip(text, end)
        if text[position] == ",":
            position = _skip(text, position + 1)
    return items
