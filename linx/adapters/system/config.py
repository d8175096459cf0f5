"""The home folders, and the one reader of settings files.

`config.toml`, `settings.json`, `policy.json`, `project.json` and `backlog.json` are all read by
`read_settings`. The JSON ones are also written here, with the user's other keys kept.
"""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import attrs

from linx._util.json_data import BadJson, Fields, WrongField, line_of, parse_json
from linx.adapters.system.files import TEXT_LIMIT, read_text, write_atomically
from linx.domain.config import Config, Homes
from linx.domain.errors import BadInput
from linx.domain.model_options import ModelOptions, clean_options

T = TypeVar("T")

CONFIG_LIMIT = 2**20
_EXPECTED = {
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number above 0",
    float: "a number above 0",
    tuple: 'a list such as ["a", "b"]',
}


def find_homes(env: Mapping[str, str], linx_home: str | os.PathLike[str] | None) -> Homes:
    """Return the home folders that the environment names, or the usual ones."""

    def folder(given: str | os.PathLike[str] | None, default: Path) -> Path:
        return Path(given).expanduser().absolute() if given else default

    user = folder(env.get("HOME"), Path.home())
    solid = folder(env.get("SOLID_HOME"), user / ".solid")
    linx = folder(linx_home or env.get("LINX_HOME"), solid / "apps" / "linx")
    return Homes(user=user, solid=solid, linx=linx)


def read_settings(
    path: Path, interpret: Callable[[dict[str, Any]], T], *, limit: int = TEXT_LIMIT
) -> T:
    """Read a TOML or JSON file that people edit, and return what `interpret` makes of its keys.

    A missing or empty file has no keys. For a wrong value `interpret` raises ValueError, or for
    JSON a WrongField, which has a line. That, like any other fault, becomes a BadInput that names
    the file.
    """
    return parse_settings(read_text(path, limit=limit) if path.exists() else "", path, interpret)


def parse_settings(
    text: str, path: Path, interpret: Callable[[dict[str, Any]], T], *, list_as: str = ""
) -> T:
    """Parse the TOML or JSON text of `path`, and return what `interpret` makes of its keys.

    With `list_as`, a JSON file that is one list stands for an object with that one key.
    """
    if path.suffix == ".toml":
        return _parse_toml(text, path, interpret)
    return _parse_json(text, path, interpret, list_as)


def load_config(path: Path) -> Config:
    """Read `config.toml`."""
    if not path.exists():
        return Config()
    config: Config = read_settings(path, lambda keys: _table(keys, Config, ""), limit=CONFIG_LIMIT)
    return config


def save_sandbox_choice(path: Path, enabled: bool) -> None:
    """Set `enabled` under `[sandbox]` in `config.toml`, and keep all else as the user wrote it."""
    import tomlkit

    # Unlike `read_text`, this keeps a byte order mark and the line ends.
    text = path.read_bytes().decode(errors="replace") if path.exists() else ""
    if "\ufffd" in text:
        raise BadInput(f"{path} is not UTF-8. Set `enabled` under [sandbox] there yourself.")
    mark, body = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
    document = tomlkit.parse(body)
    name = next((key for key in document if key.lower() == "sandbox"), "sandbox")
    document.setdefault(name, tomlkit.table())["enabled"] = enabled
    written = tomlkit.dumps(document)
    if "\r\n" in body:
        written = written.replace("\r\n", "\n").replace("\n", "\r\n")
    replace_text(path.resolve(), mark + written, mode=0o600)


def _parse_toml(text: str, path: Path, interpret: Callable[[dict[str, Any]], T]) -> T:
    import tomllib

    try:
        return interpret(tomllib.loads(text))
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply. Correct it, then try again.") from None
    except ValueError as error:
        raise BadInput(f"{path} is not valid: {error}. Correct it, then try again.") from error


def _setting(value: Any, wanted: Any, name: str) -> Any:
    """Convert a TOML value to the type `wanted`, or raise ValueError.

    It is strict, because a misspelt or mistyped `deny` would otherwise deny nothing.
    """
    if type(None) in get_args(wanted):
        wanted = get_args(wanted)[0]
    shape = get_origin(wanted) or wanted
    if isinstance(value, dict) and shape is ModelOptions:
        try:
            return ModelOptions(**clean_options(value))
        except BadInput as error:
            raise ValueError(f"under [{name}]: {str(error).rstrip('.')}") from error
    if isinstance(value, dict) and attrs.has(shape):
        return _table(value, shape, name)
    if isinstance(value, dict) and shape is Mapping:
        inner = get_args(wanted)[1]
        return {key: _setting(item, inner, f"{name}.{key}") for key, item in value.items()}
    if isinstance(value, list) and shape is tuple:
        return tuple(_setting(item, get_args(wanted)[0], f"each item of {name}") for item in value)
    is_number = shape in (int, float) and type(value) in (int, shape)
    if (type(value) is shape and shape in (str, bool)) or (is_number and value > 0):
        return value
    raise ValueError(f"{name} must be {_EXPECTED.get(shape, 'a [table]')}")


def _table(table: dict[str, Any], cls: type[attrs.AttrsInstance], name: str) -> Any:
    fields = attrs.fields_dict(cls)
    values = {}
    for key, value in table.items():
        field, path = key.lower().replace("-", "_"), f"{name}.{key}".lstrip(".")
        if field not in fields:
            raise ValueError(f"there is no setting {path} (known here: {', '.join(fields)})")
        if field in values:
            raise ValueError(f"{path} is set twice")
        values[field] = _setting(value, fields[field].type, path)
    return cls(**values)


def _parse_json(text: str, path: Path, interpret: Callable[[dict[str, Any]], T], list_as: str) -> T:
    try:
        data = parse_json(text) if text.strip() else {}
    except BadJson as error:
        raise BadInput(f"{path} {error}") from error
    is_bare_list = bool(list_as) and isinstance(data, list)
    if not (is_bare_list or isinstance(data, dict)):
        raise BadInput(f"{path} must hold one JSON object, in braces, from line 1. Correct it.")
    try:
        return interpret({list_as: data} if is_bare_list else data)
    except WrongField as error:
        line = line_of(text, error.place[1:] if is_bare_list else error.place)
        raise BadInput(f"In {path}, line {line}: {error}. {error.remedy}") from error


def read_object(path: Path) -> dict[str, Any]:
    """Return the keys of a settings file, unchecked. A missing file has none."""
    return read_settings(path, dict)


def render(data: object) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)


def replace_text(path: Path, text: str, *, mode: int = 0o666, durable: bool = True) -> None:
    """Replace a file's text. `mode` is for a new file: one that exists keeps its own."""
    write_atomically(path, text, mode=mode, keep_mode=True, durable=durable)


def update_object(path: Path, keys: Mapping[str, object], *, mode: int = 0o666) -> None:
    """Set these top-level keys, however they were spelled, and keep all others as they are."""
    replace_text(path, render(Fields(read_object(path)).updated(keys)) + "\n", mode=mode)
