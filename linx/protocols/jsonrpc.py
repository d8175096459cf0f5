"""JSON-RPC lines, and reading their fields. A field of the wrong type counts as missing."""

import json
import re
from typing import Any

from linx._util.json_data import is_deeper

Json = dict[str, Any]

NESTING_LIMIT = 100
METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR, AUTH_REQUIRED = -32601, -32602, -32603, -32000
REQUEST_CANCELLED = -32800

_TOO_DEEP = f"sent a message nested deeper than the limit of {NESTING_LIMIT} levels"
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_OPENING = re.compile(r'\{\s*"jsonrpc"')
_decode = json.JSONDecoder(parse_constant=lambda _: None).raw_decode


class BrokenMessage(ValueError):
    """A line that is meant as a message, but cannot be read.

    It may be an answer that someone waits for, so it cannot just be skipped.
    """


def parse(line: str) -> Json | None:
    """Return the message on a line, or None if the line is something else."""
    line = line.strip("\ufeff \t\r")
    try:
        message, end = _decode(line)
    except RecursionError:
        raise BrokenMessage(_TOO_DEEP) from None
    except ValueError:
        message, end = None, -1
    if end != len(line):
        if _OPENING.match(line):
            raise BrokenMessage("sent a message that is not valid JSON")
        return None
    if type(message) is not dict or not _is_rpc(message):
        return None
    may_be_deep = end > 2 * NESTING_LIMIT and line.count("{") + line.count("[") > NESTING_LIMIT
    if may_be_deep and is_deeper(message, NESTING_LIMIT):
        raise BrokenMessage(_TOO_DEEP)
    if "\\u" in line and _SURROGATE.search(line):
        # JSON can hold half a character, which no file, database or terminal takes.
        halves = json.dumps(message, ensure_ascii=False).encode("utf-16", "surrogatepass")
        return as_object(_decode(halves.decode("utf-16", "replace"))[0])
    return message


def _is_rpc(message: Json) -> bool:
    if "id" not in message:
        return type(message.get("method")) is str
    if not isinstance(message["id"], str | int | None):
        return False
    return type(message.get("method")) is str or "result" in message or "error" in message


def line_of(**message: object) -> str:
    """Return a message with these fields as one line."""
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":"), allow_nan=False)


def at(value: object, *path: str) -> Any:
    """Return the value at a path of keys, or None if any is missing."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return value if type(value) is int and 0 < value < 2**53 else 0


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def objects(value: object) -> list[Json]:
    """Return the objects in a list, and leave out its other items."""
    return [item for item in as_list(value) if isinstance(item, dict)]


def text_of(block: object) -> str:
    """Return a content block as text. One that has none is named, so that it leaves a trace."""
    fields = as_object(block)
    kind = fields.get("type")
    if kind == "text" or not as_text(kind):
        return as_text(fields.get("text"))
    address = as_text(at(block, "uri") or at(block, "resource", "uri"))
    return as_text(at(block, "resource", "text")) or f"[{kind} {address}".rstrip() + "]"
