"""The environment's home folders, and `config.toml`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import attrs

from linx.adapters.system.files import read_text
from linx.domain.config import Config
from linx.domain.errors import BadInput
from linx.domain.homes import Homes
from linx.domain.model_options import ModelOptions, clean_options

CONFIG_LIMIT = 2**20
_EXPECTED = {
    str: "text in quotes",
    int: "a whole number above 0",
    float: "a number above 0",
    tuple: 'a list such as ["a", "b"]',
}


def find_homes(env: Mapping[str, str], linx_home: str | os.PathLike[str] | None) -> Homes:
    def folder(given: str | os.PathLike[str] | None, default: Path) -> Path:
        return Path(given).expanduser().absolute() if given else default

    user = folder(env.get("HOME"), Path.home())
    solid = folder(env.get("SOLID_HOME"), user / ".solid")
    linx = folder(linx_home or env.get("LINX_HOME"), solid / "apps" / "linx")
    return Homes(user=user, solid=solid, linx=linx)


def load_config(path: Path) -> Config:
    if not path.exists():
        return Config()
    import tomllib

    try:
        config: Config = _setting(tomllib.loads(read_text(path, limit=CONFIG_LIMIT)), Config, "")
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply. Correct it, then try again.") from None
    except ValueError as error:
        raise BadInput(f"{path} is not valid: {error}. Correct it, then try again.") from error
    return config


def _setting(value: Any, wanted: Any, name: str) -> Any:
    """Strict, because a misspelt or mistyped `deny` would otherwise deny nothing."""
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
        return tuple(_setting(item, str, f"each item of {name}") for item in value)
    is_number = shape in (int, float) and type(value) in (int, shape)
    if type(value) is shape is str or (is_number and value > 0):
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
