"""Reading JSON that a person or a model wrote, and naming what is wrong with it.

`last_json_object` finds it in prose, and `parse_json` parses a file. `Fields` then reads typed
values from it, and `line_of` finds the line of a wrong one.
"""

import contextlib
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from linx._util.text import shortened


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


class RepeatedKey(ValueError):
    """An object gives one key two values, of which a plain parser would keep the last."""

    def __init__(self, key: str) -> None:
        super().__init__(f"{key} is set twice")
        self.key = key


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object for `json.loads`, or raise RepeatedKey."""
    data = dict(pairs)
    if len(data) < len(pairs):
        for key, value in pairs:
            if value is not data[key] and value != data[key]:
                raise RepeatedKey(key)
    return data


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
        return dict(json.loads(last, object_pairs_hook=unique_keys))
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


# The keys and list positions that lead from the top of a document to one value.
Place = tuple[str | int, ...]

MAX_NUMBER = 10**9
MAX_ITEMS = 10_000


class WrongField(ValueError):
    """A wrong value. The message is a clause, to follow the name of the file or answer."""

    def __init__(self, problem: str, place: Place = (), remedy: str = "Correct it.") -> None:
        super().__init__(problem)
        self.place, self.remedy = place, remedy


class KeyAliases:
    """The keys of one kind of object, each with the other words that people use for it."""

    def __init__(self, **keys: Sequence[str]) -> None:
        self.keys = tuple(keys)
        self.meanings = {
            folded(word): folded(key) for key, others in keys.items() for word in (key, *others)
        }

    def mistyped(self, word: str) -> str | None:
        """Return the key of which an unknown, folded word is a typing mistake."""
        return next((key for key in self.keys if _is_typo(word, folded(key))), None)


@lru_cache(maxsize=1024)
def folded(key: str) -> str:
    """Return a key without its case and separators, so that `depends_on` equals `dependsOn`."""
    return re.sub(r"[-_\s\u200b\ufeff]", "", unicodedata.normalize("NFKC", key)).lower()


def has_pasted_space(command: str) -> bool:
    """Return whether a command's name ends in a space at which a shell does not split words."""
    return bool(re.match(r"[\w./-]+[\xa0\u3000\u200b]", command.strip()))


def _is_typo(word: str, key: str) -> bool:
    """Return whether two neighbouring letters are swapped, or in a long key, one letter is wrong.

    One letter turns a short key into another word: `gate` into `date`, or `stage` into `state`.
    """
    if abs(len(word) - len(key)) > 1:
        return False
    same = next((n for n, (a, b) in enumerate(zip(word, key, strict=False)) if a != b), len(key))
    word, rest = word[same:], key[same:]
    swapped = word[:2] == rest[1::-1] and word[2:] == rest[2:]
    one_letter = word[1:] in (rest, rest[1:]) or word == rest[1:]
    return (swapped and len(rest) > 1) or (one_letter and len(key) > 5)


class Fields:
    """Reads typed values from a JSON object, or raises WrongField.

    A key that is missing or null takes its default. One value may stand for a list of one.
    A key may be written in any case, and with `_`, `-` or spaces. Under two such spellings,
    lists are joined and other values must agree.
    """

    def __init__(self, data: object, place: Place = ()) -> None:
        if not isinstance(data, Mapping):
            what = _dotted(place) or "the top level"
            raise WrongField(f"{what} must be an object, not {_shown(data)}", place)
        self.data: Mapping[str, Any] = data
        self._place = place
        self._written: dict[str, list[str]] = {}
        for name in data:
            self._written.setdefault(folded(name), []).append(name)

    def with_aliases(self, vocabulary: KeyAliases) -> "Fields":
        """Return these fields with the vocabulary's other words taken for its keys.

        A key that is mistyped is refused. One that is merely unknown is not.
        """
        understood = Fields({}, self._place)
        understood.data = self.data
        for word, names in self._written.items():
            if word not in vocabulary.meanings and (key := vocabulary.mistyped(word)):
                raise self.error(names[0], f"looks like a mistyped {key}", f"Rename it to {key}.")
            understood._written.setdefault(vocabulary.meanings.get(word, word), []).extend(names)
        return understood

    def spellings(self, key: str) -> Sequence[str]:
        """Return the keys, as they are written, that stand for this one."""
        if not key.isalnum():
            # Such a key is data, as a path is: `my-app` and `my_app` are two folders.
            return [key] if key in self.data else []
        return self._written.get(folded(key), ())

    def has(self, key: str) -> bool:
        return bool(self.spellings(key))

    def value(self, key: str) -> Any:
        """Return a key's value unchecked, or None."""
        names = self.spellings(key)
        if len(names) < 2:
            return self.data[names[0]] if names else None
        first, *others = self._filled(key) or names[:1]
        for name in others:
            if self.data[name] != self.data[first]:
                problem = f"{_dotted((*self._place, name))} disagrees with {first}"
                raise WrongField(problem, (*self._place, name), f"Keep one, and name it {key}.")
        return self.data[first]

    def text(self, key: str, default: str = "") -> str:
        value = self.value(key)
        return default if value is None else self._text(key, value) or default

    def texts(self, key: str) -> tuple[str, ...]:
        texts = (self._text(at, item) for at, item in self.items(key) if item is not None)
        return tuple(dict.fromkeys(filter(None, texts)))

    def commands(self, key: str) -> tuple[str, ...]:
        """Return a list of shell commands, each of them a whole command line."""
        for at, item in self.items(key):
            if item is not None and (not isinstance(item, str) or "\0" in item):
                raise self.wrong(at, "text: a shell command in quotes", item)
            if item and (item.lstrip().startswith("-") or item in ("test", "run")):
                remedy = 'Write each command as one string, as in ["npm test", "pytest -q"].'
                raise self.error(at, f"is {_shown(item)}, which is no whole command", remedy)
            if item and has_pasted_space(item):
                raise self.error(at, "has a special space after its first word", "Type it again.")
        return self.texts(key)

    def paths(self, key: str) -> tuple[str, ...]:
        """Return a list of paths or globs."""
        for at, item in self.items(key):
            if item is not None and (not isinstance(item, str) or "\0" in item):
                raise self.wrong(at, "a path in quotes", item)
        return self.texts(key)

    def choice(self, key: str, choices: Sequence[str], default: str) -> str:
        """Return one of `choices`, written in any case, and with `-` or a space for `_`."""
        given = self.text(key, default)
        if given in choices:
            return given
        for choice in choices:
            if folded(choice) == folded(given):
                return choice
        raise self.wrong(key, f"one of {', '.join(choices)}", given)

    def flag(self, key: str, default: bool) -> bool:
        value = self.value(key)
        if value is None or isinstance(value, bool):
            return default if value is None else value
        raise self.wrong(key, "true or false", value)

    def number(self, key: str, default: float, *, least: float = 0) -> float:
        value = self.value(key)
        return default if value is None else self._number(key, value, least)

    def count(self, key: str, default: int, *, least: int = 0) -> int:
        number = self.number(key, default, least=least)
        if number != int(number):
            raise self.wrong(key, "a whole number", number)
        return int(number)

    def numbers(self, key: str, default: tuple[float, ...]) -> tuple[float, ...]:
        if (value := self.value(key)) is None:
            return default
        items = value if isinstance(value, list) else [value]
        return tuple(self._number(key, item, 0) for item in items)

    def child(self, key: str) -> "Fields":
        value = self.value(key)
        return Fields({} if value is None else value, self._place_of(key))

    def children(self, key: str, *, text_as: str = "") -> list["Fields"]:
        """Return a list of objects. With `text_as`, a string stands for one with that one key."""
        return [
            Fields({text_as: item} if text_as and isinstance(item, str) else item, at)
            for at, item in self.items(key)
        ]

    def items(self, key: str) -> Iterator[tuple[Place, Any]]:
        """Yield each item of a list, unchecked, after its place."""
        for name in self.spellings(key):
            place, value = (*self._place, name), self.data[name]
            if not isinstance(value, list):
                yield from [] if value is None else [(place, value)]
            elif len(value) > MAX_ITEMS:
                raise self.error(place, f"has more than {MAX_ITEMS:,} items", "Split it.")
            else:
                yield from (((*place, index), item) for index, item in enumerate(value))

    def without(self, *keys: str) -> "Fields":
        gone = {name for key in keys for name in self.spellings(key)}
        return Fields({k: value for k, value in self.data.items() if k not in gone}, self._place)

    def updated(self, keys: Mapping[str, object]) -> dict[str, Any]:
        """Return the object with these keys set, in the place of their other spellings."""
        renamed = {name: key for key in keys for name in self.spellings(key)}
        return {renamed.get(name, name): value for name, value in self.data.items()} | dict(keys)

    def required(self, key: str) -> str:
        if not (text := self.text(key)):
            raise self.missing(key)
        return text

    def refuse(self, keys: Iterable[str], remedy: str) -> None:
        """Raise if one of these keys has a value, which would otherwise be lost in silence."""
        for key in keys:
            if self._filled(key):
                raise self.error(key, "is not read here", remedy)

    def missing(self, key: str) -> WrongField:
        return self.error(key, "is missing or empty")

    def wrong(self, key: str | Place, wanted: str, value: object) -> WrongField:
        return self.error(key, f"must be {wanted}, not {_shown(value)}")

    def error(self, key: str | Place, problem: str, remedy: str = "Correct it.") -> WrongField:
        """Return the error for a key, or for the place of an item. `problem` follows its name."""
        place = self._place_of(key) if isinstance(key, str) else key
        return WrongField(f"{_dotted(place)} {problem}", place, remedy)

    def _filled(self, key: str) -> list[str]:
        return [name for name in self.spellings(key) if self.data[name] not in (None, "", [], {})]

    def _place_of(self, key: str) -> Place:
        return (*self._place, (self._filled(key) or self.spellings(key) or [key])[0])

    def _text(self, key: str | Place, value: object) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.wrong(key, "text", value)
        return str(value).strip()

    def _number(self, key: str, value: Any, least: float) -> float:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not least <= number <= MAX_NUMBER:
            raise self.wrong(key, f"a number from {least:g} to {MAX_NUMBER:,}", value)
        return number


def _dotted(place: Place) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:200]}" for step in place)
    return "".join(steps).removeprefix(".")


def _shown(value: object) -> str:
    names = {list: "a list", dict: "an object", type(None): "null"}
    return names.get(type(value)) or shortened(repr(value), 60)


# Parsed, an empty object takes twenty times its size on disk.
MAX_VALUES = 1_000_000

_FILE_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*"?'
_FILE_TOKEN = re.compile(rf'({_FILE_STRING})(\s*+:)?|[\[\]{{}}]|[^\s\[\]{{}},"]++')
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
    """Parse JSON within the limits, or raise BadJson. A key may not have two values.

    Comments and trailing commas are refused, not skipped: such a file is written again by programs
    that would delete the comments, and read by others that would reject them.
    """
    if _values_in(text) > MAX_VALUES and _values_in(re.sub(_FILE_STRING, "", text)) > MAX_VALUES:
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
    for token in _FILE_TOKEN.finditer(text):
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
