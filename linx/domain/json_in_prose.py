"""Finding the JSON answer in what a model wrote around it."""

import json
import re
from typing import Any

MAX_NESTING = 100

_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*'
_OPENING = re.compile(rf'\{{\s*+(?:\}}|{_STRING}"\s*+:)')
# A string ends at its line and an object at a fence, so a broken one cannot swallow the next.
_TOKEN = re.compile(rf'([{{\[])|([}}\]])|{_STRING}"?|^(```)', re.M)


def last_json_object(text: str) -> dict[str, Any] | None:
    """The last object in the text, fenced or bare, that is not inside another.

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
    """Where the JSON that starts here ends, and whether it closed within the nesting limit."""
    depth = deepest = 0
    for token in _TOKEN.finditer(text, start):
        depth += bool(token[1]) - bool(token[2])
        deepest = max(deepest, depth)
        if depth == 0 or token[3]:
            return token.end(), depth == 0 and deepest <= MAX_NESTING
    return len(text), False
