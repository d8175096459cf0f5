"""A structured question's schema as fields, and an answer as the agent takes it."""

from collections.abc import Mapping, Sequence
from typing import Any

from linx.domain.acp.wire import Json, as_list, as_object, as_text, objects
from linx.domain.approval import Choice, FormField


def form_fields(schema: Json) -> tuple[FormField, ...]:
    required = as_list(schema.get("required"))
    properties = as_object(schema.get("properties"))
    return tuple(
        _field(name, as_object(each), name in required) for name, each in properties.items()
    )


def _field(name: str, schema: Json, required: bool) -> FormField:
    return FormField(
        name=name,
        label=as_text(schema.get("title")) or as_text(schema.get("description")) or name,
        type=as_text(schema.get("type")) or "string",
        choices=_choices(as_object(schema.get("items")) or schema),
        required=required,
    )


def _choices(schema: Json) -> tuple[Choice, ...]:
    titled = objects(schema.get("oneOf") or schema.get("anyOf"))
    pairs = [(each["const"], each.get("title")) for each in titled if "const" in each]
    pairs += [(value, None) for value in as_list(schema.get("enum"))]
    return tuple(Choice(value=str(value), label=str(label or value)) for value, label in pairs)


def form_content(fields: Sequence[FormField], answer: Mapping[str, Any]) -> Json:
    """Only what was asked for, and only as the flat values that ACP allows."""
    given = (field for field in fields if answer.get(field.name) is not None)
    return {field.name: _flat(field, answer[field.name]) for field in given}


def _flat(field: FormField, value: object) -> object:
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    if field.type == "array":
        return [str(value)]
    return value if isinstance(value, int | float) and field.type != "string" else str(value)
