"""The plugin's entry in one of a host's own files, added and removed with other bytes left alone.

`add` notes in `made` what it had to create around the entry, so that `remove` takes away that
and no more. Both raise ValueError for a file that is not valid.
"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


@attrs.frozen(kw_only=True)
class JsonEntry:
    """A value that registers the plugin in a JSON file.

    `value` goes under `key`, in a `container` or at the top. `needs` are added if missing.
    """

    file: Path
    container: str | None = None
    key: str
    value: object
    in_array: bool = False
    needs: Mapping[str, object] = attrs.field(factory=dict)

    def is_in(self, text: str) -> bool:
        return self._has_object(text) and bool(_json_value(text, self._path))

    def add(self, text: str, made: set[str]) -> str:
        if not self._has_object(text):
            made.add(self._receipt_key(""))
            text = "{}\n" + text
        for key, value in self._enclosing_keys.items():
            if key not in json.loads(text):
                made.add(self._receipt_key(key))
                text = add_json_value(text, (key,), value)
        return add_json_value(remove_json_value(text, self._path), self._path, self.value)

    def remove(self, text: str, made: set[str]) -> str:
        if not self._has_object(text):
            return text
        text = remove_json_value(text, self._path)
        if not json.loads(text).get(self.container):
            for key in reversed(self._enclosing_keys):
                if self._receipt_key(key) in made:
                    text = remove_json_value(text, (key,))
        if self._receipt_key("") in made and not json.loads(text):
            return text.removeprefix("{}\n") if text.startswith("{}\n") else ""
        return text

    @property
    def _path(self) -> tuple[str, ...]:
        return (self.container, self.key) if self.container else (self.key,)

    @property
    def _enclosing_keys(self) -> dict[str, object]:
        return {**self.needs, self.container: self._empty} if self.container else {}

    @property
    def _empty(self) -> object:
        return [] if self.in_array else {}

    def _receipt_key(self, key: str) -> str:
        return f"{self.file}#{key}"

    def _has_object(self, text: str) -> bool:
        if not text.strip():
            return False
        data = json.loads(text)
        if not isinstance(data, dict):
            raise ValueError("it must hold a JSON object")
        if type(data.get(self.container, self._empty)) is not type(self._empty):
            raise ValueError(f"{self.container} must be like {self._empty}")
        return True


@attrs.frozen(kw_only=True)
class TomlSwitch:
    """The setting `enabled = true` in the table `[plugins."<key>"]` of a TOML file."""

    file: Path
    key: str

    def is_in(self, text: str) -> bool:
        return _plugins(text).get(self.key, {}).get("enabled") is True

    def add(self, text: str, made: set[str]) -> str:
        import tomlkit

        text = self.remove(text, made)
        document = tomlkit.parse(text)
        if isinstance(document.get("plugins"), tomlkit.items.InlineTable):
            raise ValueError("plugins is an inline table, and has to be written as [plugins]")
        newline = "\r\n" if "\r\n" in text else "\n"
        return newline.join([text, f'[plugins."{self.key}"]', "enabled = true", ""])

    def remove(self, text: str, made: set[str]) -> str:
        import tomlkit

        if self.key not in _plugins(text):
            return text
        # As text where possible: tomlkit would take the comments that follow a table with it.
        header = rf"""[ \t]*\[ *plugins *\. *["']{re.escape(self.key)}["'] *\].*\n"""
        table = rf"{header}\s*enabled *=.*\n?"
        alone = r"(?=(?:\s|#.*\n)*(?:\[|#.*\Z|\Z))"
        text = re.sub(rf"\r?\n{table}\Z|^(\r?\n)?{table}{alone}", "", text, flags=re.M)
        if self.key not in _plugins(text):
            return text
        document = tomlkit.parse(text)
        document.get("plugins", {}).pop(self.key)
        return tomlkit.dumps(document)


def _plugins(text: str) -> dict[str, dict[str, object]]:
    import tomllib

    plugins = tomllib.loads(text).get("plugins", {})
    if not isinstance(plugins, dict) or not all(isinstance(p, dict) for p in plugins.values()):
        raise ValueError("plugins must hold only tables")
    return plugins


Entry = JsonEntry | TomlSwitch


class _JsonSpan(NamedTuple):
    key: object
    start: int
    value_start: int
    end: int
    value: Any


def _json_value(text: str, path: Sequence[str]) -> Any:
    """Return the value at a path, or None if there is none."""
    found = [item for item in _items(text, _opening(text, path[:-1])) if item.key == path[-1]]
    return found[-1].value if found else None


def add_json_value(text: str, path: Sequence[str], value: object) -> str:
    """Put the value last in its container, which must exist, in the manner of its neighbours.

    A path is a sequence of keys. In an array, the key of an object is its `name`.
    """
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


def remove_json_value(text: str, path: Sequence[str]) -> str:
    """Remove the value at a path, exactly reversing `add_json_value`. A missing one is no error."""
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
    return remove_json_value(rest, path)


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
