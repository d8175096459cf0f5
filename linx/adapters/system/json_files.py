"""JSON files that people edit by hand."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from linx.adapters.system.files import read_text, write_atomically
from linx.domain.errors import BadInput


def parse_object(text: str, path: Path) -> dict[str, Any]:
    """An empty file is an empty object."""
    try:
        data = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise BadInput(f"{path} is not valid JSON at {where}: {error.msg}. Correct it.") from error
    except (RecursionError, ValueError) as error:
        raise BadInput(
            f"{path} is nested too deeply or holds a huge number. Correct it."
        ) from error
    if not isinstance(data, dict):
        raise BadInput(f"{path} must hold one JSON object, in braces. Correct it.")
    return data


def read_object(path: Path) -> dict[str, Any]:
    """A missing file is an empty object."""
    return parse_object(read_text(path), path) if path.exists() else {}


def render(data: object) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)


def replace_text(path: Path, text: str, *, mode: int = 0o666, durable: bool = True) -> None:
    """`mode` is for a new file. One that exists keeps its own."""
    write_atomically(path, text, mode=mode, keep_mode=True, durable=durable)


def update_object(path: Path, keys: Mapping[str, object], *, mode: int = 0o666) -> None:
    """Set these top-level keys, and keep all others as they are."""
    replace_text(path, render(read_object(path) | dict(keys)) + "\n", mode=mode)
