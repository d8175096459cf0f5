"""JSON that someone else wrote, and that may be anything."""

import contextlib
import json
from typing import Any


def from_json_text(text: str | bytes) -> Any:
    """None for text that is not JSON, as others cut theirs short or write prose."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def object_in(text: str | bytes) -> dict[str, Any]:
    """Empty if the text is anything but a JSON object."""
    return data if isinstance(data := from_json_text(text), dict) else {}


def is_deeper(data: dict[str, Any], levels: int) -> bool:
    level: list[Any] = [data]
    for _ in range(levels):
        inner = (value.values() if type(value) is dict else value for value in level)
        level = [item for items in inner for item in items if type(item) in (dict, list)]
    return bool(level)
