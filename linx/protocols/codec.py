"""Values to and from JSON data with camelCase keys, for `--json`, journals and the store."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import attrs
from cattrs import Converter
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from linx._util.timestamps import timestamp
from linx.domain.events import Event

T = TypeVar("T")


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def _renames(cls: type) -> dict[str, Any]:
    return {field.name: override(rename=camel_case(field.name)) for field in attrs.fields(cls)}


def _writer(cls: type) -> Callable[[Any], Any]:
    return make_dict_unstructure_fn(cls, _converter, **_renames(cls))


def _reader(cls: type) -> Callable[[Any, Any], Any]:
    return make_dict_structure_fn(cls, _converter, **_renames(cls))


def _read_event(data: Any, _: type) -> Any:
    kinds = {cls.type: cls for cls in Event.__subclasses__() if hasattr(cls, "type")}
    return _converter.structure(data, kinds[data["type"]])


_converter = Converter(detailed_validation=False, unstruct_collection_overrides={tuple: list})
_converter.register_unstructure_hook_factory(attrs.has, _writer)
_converter.register_structure_hook_factory(attrs.has, _reader)
_converter.register_unstructure_hook_func(lambda cls: cls is Event, lambda event: to_json(event))
_converter.register_structure_hook_func(lambda cls: cls is Event, _read_event)
_converter.register_unstructure_hook(datetime, timestamp)
_converter.register_structure_hook(datetime, lambda text, _: datetime.fromisoformat(text))


def to_json(value: object) -> Any:
    """Plain data for `json.dumps`. An event starts with its `type`."""
    data = _converter.unstructure(value)
    return {"type": value.type, **data} if isinstance(value, Event) else data


def from_json(data: Any, cls: type[T]) -> T:
    """Raise KeyError, TypeError or ValueError if the data is not of that class."""
    return _converter.structure(data, cls)
