"""Values to and from JSON data with camelCase keys, for `--json`, journals and the store.

A field's type hint says how it is written and read. cattrs does the same by generating code, which
with its import took a tenth of a short agent turn.
"""

from collections.abc import Callable, Collection, Mapping, Set
from datetime import datetime
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

import attrs

from linx._util.timestamps import timestamp
from linx.domain import errors
from linx.domain.events import EVENT_CLASSES, Event

T = TypeVar("T")


def to_json(value: object) -> Any:
    """Return plain data for `json.dumps`. An event starts with its `type`."""
    data = _write_any(value)
    return {"type": value.type, **data} if isinstance(value, Event) else data


def from_json(data: Any, cls: type[T]) -> T:
    """Build a value from what `to_json` wrote. With `Event` as the class, this reads any event.

    Raise KeyError, TypeError or ValueError if the data is not of that class.
    """
    return cast(T, _codec(cls).read(data))


def register(cls: type[T], write: Callable[[T], Any], read: Callable[[Any], T]) -> None:
    """Say how a field of exactly this type is written and read."""
    _codecs.clear()
    _fields.cache_clear()
    _registered[cls] = _Codec(write, read)


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def event_classes() -> Mapping[str, type[Event]]:
    """Return the whole event table. This imports the loop's events, which a chat does without."""
    import linx.domain.delivery.events
    import linx.domain.loop.events  # noqa: F401

    return EVENT_CLASSES


class _Codec(NamedTuple):
    """How the values of one type are written and read."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _same(value: Any) -> Any:
    return value


def _write_any(value: object) -> Any:
    """Write a value by its own class, where no hint names one."""
    return _codec(type(value)).write(value)


def _read_event(data: Any) -> Event:
    return from_json(data, EVENT_CLASSES.get(data["type"]) or event_classes()[data["type"]])


_registered: dict[Any, _Codec] = {
    **{cls: _Codec(_same, cls) for cls in (str, int, float, bool, bytes)},
    Any: _Codec(_write_any, _same),
    Event: _Codec(to_json, _read_event),
    datetime: _Codec(timestamp, datetime.fromisoformat),
}
_codecs: dict[Any, _Codec] = {}


def _codec(hint: Any) -> _Codec:
    if (codec := _codecs.get(hint)) is None:
        codec = _codecs[hint] = _registered.get(hint) or _new_codec(hint)
    return codec


def _new_codec(hint: Any) -> _Codec:
    cls, arguments = get_origin(hint) or hint, get_args(hint)
    if cls in (UnionType, Union):
        return _union_codec(arguments)
    if cls is Literal:
        return _Codec(_same, lambda data: arguments[arguments.index(data)])
    if attrs.has(cls):
        return _Codec(partial(_write_object, cls), partial(_read_object, cls))
    if issubclass(cls, Enum):
        return _Codec(lambda member: member.value, cls)
    if issubclass(cls, PurePath):
        return _Codec(str, cls)
    if issubclass(cls, Mapping):
        return _mapping_codec(*map(_codec, arguments or (Any, Any)))
    if cls is tuple and arguments and arguments[-1] is not ...:
        return _row_codec(*map(_codec, arguments))
    if issubclass(cls, Collection) and not issubclass(cls, str | bytes):
        write, read = _codec(arguments[0] if arguments else Any)
        make = cls if cls is list or issubclass(cls, Set) else tuple
        return _Codec(lambda items: list(map(write, items)), lambda data: make(map(read, data)))
    return _Codec(_same, partial(_unreadable, hint))


def _union_codec(members: tuple[Any, ...]) -> _Codec:
    """Return the codec of `X | None`, or of a union of events, in which `type` picks the class."""
    if all(cls in EVENT_CLASSES.values() for cls in members):
        return _codec(Event)
    if len(members) != 2 or NoneType not in members:
        return _Codec(_write_any, partial(_unreadable, members))
    write, read = _codec(next(cls for cls in members if cls is not NoneType))
    return _Codec(
        lambda value: None if value is None else write(value),
        lambda data: None if data is None else read(data),
    )


def _mapping_codec(keys: _Codec, values: _Codec) -> _Codec:
    return _Codec(
        lambda mapping: {keys.write(key): values.write(each) for key, each in mapping.items()},
        lambda data: {keys.read(key): values.read(each) for key, each in _object(data).items()},
    )


def _row_codec(*codecs: _Codec) -> _Codec:
    """Return the codec of a tuple of a fixed length."""
    return _Codec(
        lambda row: [codec.write(each) for codec, each in zip(codecs, row, strict=True)],
        lambda data: tuple(codec.read(each) for codec, each in zip(codecs, data, strict=True)),
    )


class _Field(NamedTuple):
    key: str
    name: str
    parameter: str
    is_required: bool
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


@cache
def _fields(cls: type) -> list[_Field]:
    if any(isinstance(field.type, str) for field in attrs.fields(cls)):
        attrs.resolve_types(cls)
    return [
        _Field(camel_case(f.name), f.name, f.alias, f.default is attrs.NOTHING, *_codec(f.type))
        for f in attrs.fields(cls)
        if f.init
    ]


def _write_object(cls: type, value: object) -> dict[str, Any]:
    return {field.key: field.write(getattr(value, field.name)) for field in _fields(cls)}


def _read_object(cls: type, data: Any) -> Any:
    """Build an attrs class. A missing key takes its default, and an unknown one is passed over."""
    data = _object(data)
    given = (field for field in _fields(cls) if field.is_required or field.key in data)
    return cls(**{field.parameter: field.read(data[field.key]) for field in given})


def _object(data: Any) -> Mapping[Any, Any]:
    if not isinstance(data, dict | Mapping):
        raise TypeError(f"An object was expected, and not {type(data).__name__}.")
    return data


def _unreadable(hint: object, data: object) -> Any:
    raise TypeError(f"{hint} cannot be read from JSON.")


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
