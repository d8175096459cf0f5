"""Reading JSON that a person or a model wrote, and naming what is wrong with it."""

import contextlib
import json
import math
import re
from collections.abc import Mapping, Sequence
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


class WrongField(ValueError):
    """A wrong value. The message is a clause, to follow the name of the file or answer."""


class Fields:
    """Reads typed values from a JSON object, or raises WrongField.

    A key that is missing or null takes its default. One value may stand for a list of one.
    """

    def __init__(self, data: object, where: str = "") -> None:
        if not isinstance(data, Mapping):
            raise WrongField(f"{where or 'the top level'} must be an object, not {_shown(data)}")
        self.data: Mapping[str, Any] = data
        self._where = where

    def text(self, key: str, default: str = "") -> str:
        value = self.data.get(key)
        return default if value is None else self._text(key, value) or default

    def texts(self, key: str) -> tuple[str, ...]:
        texts = (self._text(key, item) for item in self._items(key) if item is not None)
        return tuple(dict.fromkeys(filter(None, texts)))

    def choice(self, key: str, choices: Sequence[str], default: str) -> str:
        """Return one of `choices`, written in any case, and with `-` or a space for `_`."""
        given = self.text(key, default)
        if given in choices:
            return given
        spelled = given.lower().replace("-", "_").replace(" ", "_")
        for choice in choices:
            if choice.lower() == spelled:
                return choice
        raise self.wrong(key, f"one of {', '.join(choices)}", given)

    def flag(self, key: str, default: bool) -> bool:
        value = self.data.get(key)
        if value is None or isinstance(value, bool):
            return default if value is None else value
        raise self.wrong(key, "true or false", value)

    def number(self, key: str, default: float, *, least: float = 0) -> float:
        value = self.data.get(key)
        return default if value is None else self._number(key, value, least)

    def count(self, key: str, default: int, *, least: int = 0) -> int:
        number = self.number(key, default, least=least)
        if number != int(number):
            raise self.wrong(key, "a whole number", number)
        return int(number)

    def numbers(self, key: str, default: tuple[float, ...]) -> tuple[float, ...]:
        if self.data.get(key) is None:
            return default
        return tuple(self._number(key, item, 0) for item in self._items(key))

    def child(self, key: str) -> "Fields":
        value = self.data.get(key)
        return Fields({} if value is None else value, self._path(key))

    def children(self, key: str, *, text_as: str = "") -> list["Fields"]:
        """Return a list of objects. With `text_as`, a string stands for one with that one key."""
        return [
            Fields(
                {text_as: item} if text_as and isinstance(item, str) else item,
                f"{self._path(key)}[{index}]",
            )
            for index, item in enumerate(self._items(key))
        ]

    def without(self, *keys: str) -> "Fields":
        return Fields({k: value for k, value in self.data.items() if k not in keys}, self._where)

    def required(self, key: str) -> str:
        if not (text := self.text(key)):
            raise self.missing(key)
        return text

    def missing(self, key: str) -> WrongField:
        return WrongField(f"{self._path(key)} is missing or empty")

    def wrong(self, key: str, wanted: str, value: object) -> WrongField:
        return WrongField(f"{self._path(key)} must be {wanted}, not {_shown(value)}")

    def _items(self, key: str) -> list[Any]:
        value = self.data.get(key)
        return value if isinstance(value, list) else [] if value is None else [value]

    def _text(self, key: str, value: object) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.wrong(key, "text", value)
        return str(value).strip()

    def _number(self, key: str, value: Any, least: float) -> float:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not least <= number <= LARGEST_NUMBER:
            raise self.wrong(key, f"a number from {least:g} to {LARGEST_NUMBER:,}", value)
        return number

    def _path(self, key: str) -> str:
        return f"{self._where}.{key}" if self._where else key


LARGEST_NUMBER = 10**9


def _shown(value: object) -> str:
    names = {list: "a list", dict: "an object", type(None): "null"}
    return names.get(type(value)) or repr(value)[:60]
