"""The plugin's entry in one of a host's own files.

`add` notes in `made` what it had to create around the entry, so that `remove` takes away that
and no more. Both raise ValueError for a file that is not valid.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import attrs

from linx.adapters.hosts import json_text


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
        return self._has_object(text) and bool(json_text.get(text, self._path))

    def add(self, text: str, made: set[str]) -> str:
        if not self._has_object(text):
            made.add(self._receipt_key(""))
            text = "{}\n" + text
        for key, value in self._enclosing_keys.items():
            if key not in json.loads(text):
                made.add(self._receipt_key(key))
                text = json_text.add(text, (key,), value)
        return json_text.add(json_text.remove(text, self._path), self._path, self.value)

    def remove(self, text: str, made: set[str]) -> str:
        if not self._has_object(text):
            return text
        text = json_text.remove(text, self._path)
        if not json.loads(text).get(self.container):
            for key in reversed(self._enclosing_keys):
                if self._receipt_key(key) in made:
                    text = json_text.remove(text, (key,))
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
