"""The Model Context Protocol's messages, and a server's tools in the form that models take."""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable

import attrs

from linx._util.text import shortened, title_of
from linx.domain.mcp import ToolResult
from linx.protocols.jsonrpc import Json, as_list, as_object, as_text, at, objects

# The next one lets a server close a call's stream for the client to poll, which linx does not do.
VERSION = "2025-06-18"
VERSIONS = ("2024-11-05", "2025-03-26", VERSION, "2025-11-25")
CANCELLED = "notifications/cancelled"

TOOL_NAME_LIMIT = 64
TOOL_DESCRIPTION_LIMIT = 4000
TOOL_SCHEMA_LIMIT = 50_000
RESULT_IMAGES_LIMIT = 8

_COMBINATORS = ("allOf", "anyOf", "oneOf")
# Providers refuse these at the top of a tool's schema.
_NOT_AT_THE_TOP = (*_COMBINATORS, "not", "enum", "const")


def initialize_params(linx_version: str) -> Json:
    return {
        "protocolVersion": VERSION,
        "capabilities": {"roots": {}, "elicitation": {}},
        "clientInfo": {"name": "linx", "version": linx_version},
    }


@attrs.frozen(kw_only=True)
class ListedTool:
    """A tool as its server lists it. Its hints are left behind, as nothing may rest on them."""

    name: str
    description: str
    schema: Json


def read_tool(entry: Json) -> ListedTool:
    """Read an entry of `tools/list`. Raise ValueError if no model could be offered it."""
    name, given = as_text(entry.get("name")), as_object(entry.get("inputSchema"))
    if not name or not name.isprintable():
        raise ValueError("one has no usable name")
    try:
        size = len(json.dumps(given, ensure_ascii=False, allow_nan=False))
    except ValueError:
        raise ValueError(f"the schema of {title_of(name)} has a number out of range") from None
    if size > TOOL_SCHEMA_LIMIT:
        raise ValueError(f"the schema of {title_of(name)} is over {TOOL_SCHEMA_LIMIT:,} characters")
    about = as_text(entry.get("description")) or as_text(entry.get("title")) or name
    description = shortened(about, TOOL_DESCRIPTION_LIMIT)
    return ListedTool(name=name, description=description, schema=object_schema(given))


def object_schema(schema: Json) -> Json:
    """Return a schema whose top is a plain object, as every provider demands.

    Alternatives at the top become optional properties, and are told in words. The server still
    holds a call to the schema that it gave.
    """
    schema = _with_items(schema)
    top = _followed(schema, schema)
    properties = dict(as_object(top.get("properties")))
    required = list(as_list(top.get("required")))
    for key in _COMBINATORS:
        branches = [_followed(each, schema) for each in objects(top.get(key))]
        _add_properties(properties, branches, "allOf" if key == "allOf" else "anyOf")
        if key == "allOf":
            required += [name for each in branches for name in as_list(each.get("required"))]
    dropped = (*_NOT_AT_THE_TOP, "$schema", "required")
    plain = {key: value for key, value in top.items() if key not in dropped}
    if moved := {key: top[key] for key in _NOT_AT_THE_TOP if key in top}:
        rule = f"The arguments must also fit: {json.dumps(moved, ensure_ascii=False)}"
        plain["description"] = f"{as_text(top.get('description'))} {rule}".strip()
    if names := [name for name in dict.fromkeys(map(as_text, required)) if name in properties]:
        plain["required"] = names
    return plain | {"type": "object", "properties": properties}


def _add_properties(properties: Json, branches: Iterable[Json], combinator: str) -> None:
    """Add the branches' properties. One that has several schemas gets them in one flat list."""
    found: dict[str, dict[str, object]] = {}
    for branch in branches:
        for name, field in as_object(branch.get("properties")).items():
            known = found.setdefault(name, {})
            for each in (field,) if known or name not in properties else (properties[name], field):
                known.setdefault(json.dumps(each, sort_keys=True), each)
    for name, known in found.items():
        first, *others = known.values()
        properties[name] = {combinator: [first, *others]} if others else first


def _followed(schema: Json, root: Json) -> Json:
    """Return the schema with what its `$ref` names in `root` in place of that."""
    reference = as_text(schema.get("$ref"))
    rest = {key: value for key, value in schema.items() if key != "$ref"}
    return as_object(at(root, *reference.split("/")[1:])) | rest if reference[:2] == "#/" else rest


def _with_items(schema: Json) -> Json:
    """Give each array in a schema its `items`, without which OpenAI refuses the request."""
    filled = dict(schema)
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            filled[key] = {name: _with_items(as_object(each)) for name, each in value.items()}
        elif key in _COMBINATORS:
            filled[key] = [_with_items(as_object(each)) for each in as_list(value)]
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            filled[key] = _with_items(value)
    if "array" in (as_list(schema.get("type")) or [schema.get("type")]):
        filled.setdefault("items", {})
    return filled


def offered_names(tools: Iterable[tuple[str, str]]) -> list[str]:
    """Return `SERVER__TOOL` for each pair, made valid for every provider and unique.

    A name that is too long, not ASCII or shared ends in a digest of the pair. So it is the same
    in every turn, whichever server was ready first.
    """
    pairs = list(tools)
    plain = [re.sub(r"[^\w-]|^(?=[\d-])", "_", "__".join(pair), flags=re.A) for pair in pairs]
    uses = Counter(plain)

    def unique(name: str, pair: tuple[str, str]) -> str:
        if uses[name] == 1 and len(name) <= TOOL_NAME_LIMIT and "".join(pair).isascii():
            return name
        digest = hashlib.sha256(json.dumps(pair).encode()).hexdigest()[:8]
        return f"{name[: TOOL_NAME_LIMIT - 9]}_{digest}"

    return list(map(unique, plain, pairs))


def read_result(result: Json) -> ToolResult:
    """Read the result of `tools/call`. What a model cannot take is named in the text."""
    texts: list[str] = []
    images: list[bytes] = []
    for block in objects(result.get("content")):
        part = _read_block(block)
        if isinstance(part, str):
            texts.append(part)
        else:
            images.append(part)
    if (extra := len(images) - RESULT_IMAGES_LIMIT) > 0:
        texts.append(f"[{extra} images over the limit of {RESULT_IMAGES_LIMIT} are left out]")
    structured = result.get("structuredContent")
    # Most servers repeat it in a text block.
    if structured is not None and not any(_is_json_of(structured, text) for text in texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    return ToolResult("\n".join(filter(None, texts)), tuple(images[:RESULT_IMAGES_LIMIT]))


def _read_block(block: Json) -> str | bytes:
    kind, source = as_text(block.get("type")), as_object(block.get("resource")) or block
    media_type, uri = as_text(source.get("mimeType")), as_text(source.get("uri"))
    label = " ".join(filter(None, [kind, uri, media_type]))
    if kind == "text":
        return as_text(block.get("text"))
    if kind == "resource_link":
        about = (as_text(block.get(key)) for key in ("name", "description"))
        return " ".join([f"[{label}]", *filter(None, about)])
    if isinstance(text := source.get("text"), str):
        return f"[{label}]\n{text}"
    try:
        data = base64.b64decode(as_text(source.get("data") or source.get("blob")))
    except ValueError:
        return f"[{label} is left out: it is not base64]"
    if media_type.startswith("text/") or media_type.endswith(("json", "xml")):
        return f"[{label}]\n{data.decode(errors='replace')}"
    if kind == "image" or media_type.startswith("image/"):
        return data
    return f"[{label} is left out: {len(data):,} bytes that are neither text nor an image]"


def _is_json_of(value: object, text: str) -> bool:
    try:
        return value == {"result": text} or bool(json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def progress_text(params: Json) -> str:
    """Return a progress notification in words, such as `2/5 Indexing`."""
    numbers = (params.get(key) for key in ("progress", "total"))
    share = "/".join(str(number)[:12] for number in numbers if type(number) in (int, float))
    return f"{share} {as_text(params.get('message'))}".strip()


def text_result(text: str, *, failed: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": failed}
