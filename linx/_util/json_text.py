"""Parsing a JSON file that a person wrote, and finding the line of a mistake in it.

Comments and trailing commas are refused, not skipped: such a file is written again by programs
that would delete the comments, and read by others that would reject them.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from linx._util.json_data import MAX_NESTING, Place, RepeatedKey, is_deeper, unique_keys

# Parsed, an empty object takes twenty times its size on disk.
MAX_VALUES = 1_000_000

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*"?'
_TOKEN = re.compile(rf'({_STRING})(\s*+:)?|[\[\]{{}}]|[^\s\[\]{{}},"]++')
# What stands where the parser gave up, and what to do about it.
_REMEDIES = {
    r"//|/\*|#": 'JSON has no comments. Remove it, or make it a key such as "note".',
    r"['“”‘’]": 'Use straight double quotes: "text".',
    r"[，：［］｛｝\u3000\xa0]": "Replace this full-width or special character with a plain one.",
    r"True|False|None": "Write true, false and null in lower case.",
    r"<{7}|={7}|>{7}": "Resolve the merge conflict.",
    r"```": "Remove the lines with ```.",
    r"\\": "Write a backslash as \\\\.",
    r"\Z": "The file ends too early. Close each bracket and brace.",
}


class BadJson(ValueError):
    """Text that is no usable JSON. The message follows the file's name, and ends with a remedy."""


def parse_json(text: str, *, last_key_wins: bool = False) -> Any:
    """Parse JSON within the limits, or raise BadJson. A key may not have two values."""
    if _values_in(text) > MAX_VALUES and _values_in(re.sub(_STRING, "", text)) > MAX_VALUES:
        raise BadJson(f"holds more than {MAX_VALUES:,} values. Remove some, or split it.")
    try:
        data = json.loads(text, object_pairs_hook=None if last_key_wins else unique_keys)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise BadJson(f"is not valid JSON at {where}: {cause}. {_remedy(error)}") from error
    except RepeatedKey as error:
        first, second = _lines_of_repeated(text, error.key)
        raise BadJson(
            f'sets "{error.key[:60]}" twice, in line {first} and line {second}. Keep one of them.'
        ) from error
    except (RecursionError, ValueError) as error:
        raise BadJson("is nested too deeply or holds a huge number. Correct it.") from error
    if is_deeper({"": data}, MAX_NESTING + 1):
        raise BadJson("is nested too deeply. Correct it.")
    return data


def line_of(text: str, place: Place) -> int:
    """Return the line of the value at `place` in valid JSON, or else of what is around it."""
    nearest = depth = 0
    for found, offset in _places(text):
        if len(found) > depth and found == place[: len(found)]:
            nearest, depth = offset, len(found)
        elif depth and len(found) <= depth:
            break
        if depth == len(place):
            break
    return _line_at(text, nearest)


def _values_in(text: str) -> int:
    """Return about how many values a parser would build. It gives up on brackets left open."""
    return text.count(",") + text.count("]") + text.count("}")


def _remedy(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    # Python 3.13 points at the comma, and earlier ones at the bracket after it.
    if re.match(r",\s*[\]}]", rest) or (before.endswith(",") and rest.startswith(("]", "}"))):
        line = _line_at(error.doc, error.pos if rest[0] == "," else len(before))
        return f"Remove the last comma, in line {line}."
    for pattern, remedy in _REMEDIES.items():
        if re.match(pattern, rest):
            return remedy
    return "Correct it."


def _lines_of_repeated(text: str, key: str) -> tuple[int, int]:
    """Return the two lines in which one object first has this key twice."""
    seen: dict[Place, int] = {}
    for place, offset in _places(text):
        if place[-1] == key and seen.setdefault(place, offset) != offset:
            return _line_at(text, seen[place]), _line_at(text, offset)
    raise AssertionError(f"{key} is not repeated")


def _places(text: str) -> Iterator[tuple[Place, int]]:
    """Yield the place and the offset of each key and each item of a list, in order."""
    trail: list[str | int] = []
    for token in _TOKEN.finditer(text):
        if token[0] in ("]", "}"):
            trail.pop()
        elif token[2]:
            trail[-1] = json.loads(token[1])
            yield tuple(trail), token.start()
        else:
            if trail and isinstance(trail[-1], int):
                trail[-1] += 1
                yield tuple(trail), token.start()
            if token[0] in ("[", "{"):
                trail.append(-1 if token[0] == "[" else "")


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
