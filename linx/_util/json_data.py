"""Reading JSON that someone else wrote, which may be anything or stand in the middle of prose."""

import contextlib
import json
import re
from typing import Any


def from_json_text(text: str | bytes) -> Any:
    """Parse JSON, or return None for text that is cut short or is not JSON."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def object_in(text: str | bytes) -> dict[str, Any]:
    """Parse a JSON object. Return an empty one if the text is anything else."""
    return data if isinstance(data := from_json_text(text), dict) else {}


def is_deeper(data: dict[str, Any], levels: int) -> bool:
    """Return whether objects and lists are nested more than `levels` deep."""
    level: list[Any] = [data]
    for _ in range(levels):
        inner = (value.values() if type(value) is dict else value for value in level)
        level = [item for items in inner for item in items if type(item) in (dict, list)]
    return bool(level)


MAX_NESTING = 100

_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*'
_OPENING = re.compile(rf'\{{\s*+(?:\}}|{_STRING}"\s*+:)')
# A string ends at its line and an object at a fence, so a broken one cannot swallow the next.
_TOKEN = re.compile(rf'([{{\[])|([}}\]])|{_STRING}"?|^(```)', re.M)


def last_json_object(text: str) -> dict[str, Any] | None:
    """Return the last object in the text, fenced or bare, that is not inside another.

    None if that one is malformed, cut short or nested too deeply: neither a part of the answer
    nor an example before it must pass for the answer.
    """
    last = ""
    position = 0
    while opening := _OPENING.search(text, position):
        position, closed = _scan(text, opening.start())
        # A `{}` in the prose after an answer is no second answer.
        if not (last and opening[0].endswith("}")):
            last = text[opening.start() : position] if closed else "{"
    try:
        return dict(json.loads(last))
    except ValueError:
        return None


def _scan(text: str, start: int) -> tuple[int, bool]:
    """Return where the JSON that starts here ends, and whether it closed within the limit."""
    depth = deepest = 0
    for token in _TOKEN.finditer(text, start):
        depth += bool(token[1]) - bool(token[2])
        deepest = max(deepest, depth)
        if depth == 0 or token[3]:
            return token.end(), depth == 0 and deepest <= MAX_NESTING
    return len(text), False
