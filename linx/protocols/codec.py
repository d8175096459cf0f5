"""Values to and from JSON data with camelCase keys, for `--json`, journals and the store."""

from collections.abc import Callable, Mapping
from datetime import datetime
from types import UnionType
from typing import Any, TypeVar, get_args

import attrs
from cattrs import Converter
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from linx._util.timestamps import timestamp
from linx.domain import errors
from linx.domain.events import EVENT_CLASSES, Event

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


def event_classes() -> Mapping[str, type[Event]]:
    """Return the whole event table. This imports the loop's events, which a chat does without."""
    import linx.domain.delivery.events
    import linx.domain.loop.events  # noqa: F401

    return EVENT_CLASSES


def _is_any_event(hint: Any) -> bool:
    """Return whether a type hint is Event or a union of events, so that `type` picks the class."""
    members = get_args(hint) if isinstance(hint, UnionType) else ()
    return hint is Event or (
        bool(members) and all(cls in EVENT_CLASSES.values() for cls in members)
    )


def _read_event(data: Any, _: type) -> Any:
    cls = EVENT_CLASSES.get(data["type"]) or event_classes()[data["type"]]
    return _converter.structure(data, cls)


_converter = Converter(detailed_validation=False, unstruct_collection_overrides={tuple: list})
_converter.register_unstructure_hook_factory(attrs.has, _writer)
_converter.register_structure_hook_factory(attrs.has, _reader)
_converter.register_unstructure_hook_func(_is_any_event, lambda event: to_json(event))
_converter.register_structure_hook_func(_is_any_event, _read_event)
_converter.register_unstructure_hook(datetime, timestamp)
_converter.register_structure_hook(datetime, lambda text, _: datetime.fromisoformat(text))


def register(cls: type[T], write: Callable[[T], Any], read: Callable[[Any], T]) -> None:
    """Say how a field of exactly this type is written and read."""
    _converter.register_unstructure_hook_func(lambda hint: hint is cls, write)
    _converter.register_structure_hook_func(lambda hint: hint is cls, lambda data, _: read(data))


def to_json(value: object) -> Any:
    """Return plain data for `json.dumps`. An event starts with its `type`."""
    data = _converter.unstructure(value)
    return {"type": value.type, **data} if isinstance(value, Event) else data


def from_json(data: Any, cls: type[T]) -> T:
    """Build a value from what `to_json` wrote. With `Event` as the class, this reads any event.

    Raise KeyError, TypeError or ValueError if the data is not of that class.
    """
    return _converter.structure(data, cls)


def error_to_json(error: errors.LinxError) -> dict[str, Any]:
    """Return an error as plain data. Its `type` is its nearest class in `domain.errors`."""
    cls = next(cls for cls in type(error).__mro__ if cls.__module__ == errors.__name__)
    data = {"type": cls.__name__, "message": str(error)}
    if isinstance(error, errors.AgentFailure):
        data |= {"failureClass": error.failure_class.value, "resetsAt": to_json(error.resets_at)}
    return data


def error_from_json(data: Mapping[str, Any]) -> errors.LinxError:
    """Build the error that `error_to_json` wrote. An unknown `type` gives a plain LinxError."""
    cls = getattr(errors, data["type"], None)
    if cls is errors.AgentFailure:
        resets_at = from_json(data["resetsAt"], datetime) if data["resetsAt"] else None
        failure_class = errors.FailureClass(data["failureClass"])
        return errors.AgentFailure(data["message"], failure_class, resets_at=resets_at)
    if isinstance(cls, type) and issubclass(cls, errors.LinxError):
        return cls(data["message"])
    return errors.LinxError(data["message"])
