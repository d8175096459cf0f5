"""The arguments of a tool call, as models really write them."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from linx._util.json_data import from_json_text, is_deeper
from linx.domain.errors import BadInput
from linx.ports.model import ToolSpec

NESTING_LIMIT = 32
_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


def parsed(text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(text, strict=False)
        if not isinstance(arguments, dict) or is_deeper(arguments, NESTING_LIMIT):
            raise ValueError("it is no object, or nested too deeply")
        # Half a character or a NaN could be neither stored nor sent back.
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The arguments are not one JSON object ({error}). Call again.") from error
    return arguments


def sendable(text: str) -> str:
    """Return arguments as the model wrote them, unless a server would refuse to take them back."""
    try:
        arguments = parsed(text)
    except BadInput:
        return "{}"
    # `parsed` forgives a raw line break in a string, and servers do not.
    return text if from_json_text(text) is not None else json.dumps(arguments, ensure_ascii=False)


def checked(arguments: Mapping[str, Any], spec: ToolSpec) -> dict[str, Any]:
    """Those that the tool takes, each of its type. A null is an argument left out."""
    fields, taken = spec.parameters["properties"], {}
    for name in fields.keys() & {name for name, value in arguments.items() if value is not None}:
        value, kind = arguments[name], fields[name]["type"]
        if isinstance(value, str) and kind != "string":
            with contextlib.suppress(ValueError, RecursionError):
                value = json.loads(value.lower())
        if type(value) not in _TYPES[kind]:
            raise BadInput(f"`{name}` must be of the type {kind}. Call again.")
        taken[name] = value
    if missing := [name for name in spec.parameters["required"] if name not in taken]:
        raise BadInput(f"{spec.name} also needs: {', '.join(missing)}. Call again.")
    return taken
