"""Makes a tool of a Python function, with a schema from its signature and docstring."""

import asyncio
import dataclasses
import inspect
import json
import re
import types
import typing
from collections import abc
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import attrs
import jsonschema
from cattrs.preconf.json import make_converter

from linx._util.text import title_of
from linx.adapters.mcp.client import cut_result
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from linx.domain.mcp import FUNCTIONS_SERVER, FunctionTool
from linx.ports.agent import ExtraTool
from linx.protocols.jsonrpc import Json

_PLAIN: dict[object, Json] = {
    Any: {},
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    type(None): {"type": "null"},
    Path: {"type": "string", "description": "A path"},
    date: {"type": "string", "format": "date"},
    datetime: {"type": "string", "format": "date-time"},
}
_ARRAYS = (list, set, frozenset, tuple, abc.Sequence)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,47}")
_converter = make_converter()


def tools_of(functions: Sequence[FunctionTool], secrets: Secrets) -> list[ExtraTool]:
    """Return the functions as tools. Raise BadInput for one that cannot be described."""
    tools = [_tool_of(each, secrets) for each in functions]
    names = [tool.name for tool in tools]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise BadInput(f"Two tools are named {twice}. Rename one with FunctionTool(name=...).")
    return tools


def _tool_of(given: FunctionTool, secrets: Secrets) -> ExtraTool:
    function = given.function
    # A partial has the docstring and the hints of what it wraps, and its keywords are settled.
    inner, settled = getattr(function, "func", function), getattr(function, "keywords", {})
    name = given.name or getattr(inner, "__name__", "")
    if not callable(function) or not _NAME.fullmatch(name):
        raise BadInput(
            f"{function!r} cannot be a tool. Give a function with a name of up to 48 ASCII "
            "letters, digits, `_` and `-`, or name it with FunctionTool(name=...)."
        )
    doc = inspect.getdoc(inner) or ""
    try:
        signature = inspect.signature(function, eval_str=True)
        fields = {n: p for n, p in signature.parameters.items() if n not in settled}
        hints = {n: Any if p.annotation is p.empty else p.annotation for n, p in fields.items()}
        schema = _parameters(fields, hints, doc)
    except (TypeError, ValueError, NameError) as error:
        raise BadInput(f"The function {name} cannot be a tool: {error}.") from error
    validator = jsonschema.Draft202012Validator(schema)

    async def run(arguments: Mapping[str, Any]) -> str:
        if misfit := jsonschema.exceptions.best_match(validator.iter_errors(dict(arguments))):
            where = f"At {misfit.json_path}, " if misfit.path else ""
            raise BadInput(f"{where}{title_of(misfit.message, 300)}. Call again.")
        try:
            values = {key: _value(value, hints[key]) for key, value in arguments.items()}
            return cut_result(_text_of(await _call(function, values)), secrets)
        except Exception as error:
            raise BadInput(cut_result(f"{type(error).__name__}: {error}", secrets)) from error

    return ExtraTool(
        name=name,
        description=given.description or doc or name,
        parameters=schema,
        run=run,
        rule_name=f"{FUNCTIONS_SERVER}/{name}",
        needs_approval=given.needs_approval,
        read_only=given.read_only,
    )


async def _call(function: Callable[..., object], values: Json) -> object:
    """Call a function. A plain one runs in a thread, so that it holds up nothing else."""
    if inspect.iscoroutinefunction(function):
        return await function(**values)
    result = await asyncio.to_thread(function, **values)
    return await result if inspect.isawaitable(result) else result


def _text_of(result: object) -> str:
    if isinstance(result, str):
        return result
    return json.dumps(_converter.unstructure(result), ensure_ascii=False, default=str)


def _value(data: object, hint: Any) -> object:
    """Convert JSON that fits a hint's schema to the hint's type."""
    if get_origin(hint) is Annotated:
        return _value(data, get_args(hint)[0])
    if get_origin(hint) in (Union, types.UnionType):
        fits = jsonschema.Draft202012Validator
        hint = next(each for each in get_args(hint) if fits(_schema(each)).is_valid(data))
    return None if data is None else _converter.structure(data, hint)


def _parameters(fields: Mapping[str, inspect.Parameter], hints: Json, doc: str) -> Json:
    properties = {}
    for name, field in fields.items():
        if field.kind not in (field.POSITIONAL_OR_KEYWORD, field.KEYWORD_ONLY):
            raise TypeError(f"`{field}` cannot be given by name. Use plain parameters")
        schema = properties[name] = dict(_schema(hints[name]))
        if about := _described(name, doc):
            schema["description"] = about
        if type(field.default) in (str, int, bool):
            schema["default"] = field.default
    return _object(properties, [name for name, f in fields.items() if f.default is f.empty])


def _described(name: str, doc: str) -> str:
    """Return what a docstring says of a parameter, in Google's, Sphinx's or NumPy's style."""
    more = r"(?:\n\1[ \t]+.*)*"
    styles = (
        rf"^( +){name}(?: \(.*?\))?: *(.*{more})",
        rf"^( *):param (?:\S+ )?{name}: *(.*{more})",
        rf"^( *){name} : .*({more})",
    )
    found = next(filter(None, (re.search(style, doc, re.M) for style in styles)), None)
    return " ".join(found[2].split()) if found else ""


def _schema(hint: Any, within: tuple[object, ...] = ()) -> Json:
    """Return the JSON Schema of a type, or raise TypeError. `within` are the classes around it."""
    origin, args = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        about = [each for each in args[1:] if isinstance(each, str)]
        return _schema(args[0], within) | ({"description": about[0]} if about else {})
    if origin in (typing.Required, typing.NotRequired):
        return _schema(args[0], within)
    if origin in (Union, types.UnionType):
        return {"anyOf": [_schema(each, within) for each in args]}
    if origin is Literal or (isinstance(origin, type) and issubclass(origin, Enum)):
        values = [getattr(each, "value", each) for each in args or hint]
        kinds = {type(value) for value in values}
        return (_schema(kinds.pop()) if len(kinds) == 1 else {}) | {"enum": values}
    if origin in _PLAIN:
        return _PLAIN[origin]
    if origin is tuple and args and args[-1] is not ...:
        size = {"minItems": len(args), "maxItems": len(args)}
        return {"type": "array", "items": _schema(Union[args], within), **size}  # noqa: UP007
    if origin in _ARRAYS:
        return {"type": "array", "items": _schema(args[0], within) if args else {}}
    if origin in (dict, abc.Mapping):
        return {"type": "object", "additionalProperties": _schema(args[1], within) if args else {}}
    if hint in within:
        raise TypeError(f"{hint.__name__} contains itself. Use a dict")
    return _record_schema(hint, (*within, hint))


def _record_schema(cls: Any, within: tuple[object, ...]) -> Json:
    if typing.is_typeddict(cls):
        needed = {name: name in cls.__required_keys__ for name in cls.__annotations__}
    elif dataclasses.is_dataclass(cls) or (isinstance(cls, type) and attrs.has(cls)):
        needed = {n: p.default is p.empty for n, p in inspect.signature(cls).parameters.items()}  # type: ignore[arg-type]
    else:
        raise TypeError(f"JSON has no form for {cls!r}. Use plain types, or a dataclass of them")
    hints = get_type_hints(cls, include_extras=True)
    properties = {name: _schema(hints.get(name, Any), within) for name in needed}
    return _object(properties, [name for name in needed if needed[name]])


def _object(properties: Json, required: list[str]) -> Json:
    shape = {"type": "object", "properties": properties, "required": required}
    return shape | {"additionalProperties": False}
