"""Finding the JSON answer in what a model wrote around it."""

import json
import re
from typing import Any

MAX_NESTING = 100

_OPENING = re.compile(r'\{\s*["}]')
# A string ends at its line, so that a stray quote cannot swallow the answer after it.
_TOKEN = re.compile(
    r'\s*+(?:([{\[])|([}\]])|"(?:[^"\\\n]|\\.)*+"|[-+.,:\dEe]++|true|false|null)', re.A
)


def last_json_object(text: str) -> dict[str, Any] | None:
    """The last whole object in the text, fenced or bare, that is not inside another.

    An object that is malformed, cut short or nested too deeply gives none of its inner objects:
    half an answer must not pass for the answer.
    """
    found = None
    position = 0
    while opening := _OPENING.search(text, position):
        position, closed = _scan(text, opening.start())
        if closed:
            found = _parsed(text[opening.start() : position], otherwise=found)
    return found


def _scan(text: str, position: int) -> tuple[int, bool]:
    """Where the JSON that starts here ends, and whether it closed within the nesting limit."""
    depth = deepest = 0
    while token := _TOKEN.match(text, position):
        position = token.end()
        depth += bool(token[1]) - bool(token[2])
        deepest = max(deepest, depth)
        if depth == 0:
            return position, deepest <= MAX_NESTING
    return position, False


def _parsed(candidate: str, *, otherwise: dict[str, Any] | None) -> dict[str, Any] | None:
    try:
        return dict(json.loads(candidate))
    except ValueError:
        return otherwise
