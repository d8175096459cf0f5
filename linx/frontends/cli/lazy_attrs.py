"""Having attrs write a class's methods at their first use, and not when the class is defined.

attrs writes and compiles the source of `__init__`, `__repr__`, `__eq__` and `__hash__` for every
class. A command defines well over a hundred classes and calls few of those methods, so this was a
large part of its start-up. The methods are the same ones, written by attrs, only later.

attrs has no setting for this, so its private class builder is extended. That is done only in linx's
own process, never for a user of the SDK, and only with releases of attrs that it was tested with.
With any other, linx works the same and starts more slowly.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attr

TESTED_RELEASES = ("26.1.0",)

_internals: Any = getattr(attr, "_make", None)
_Builder: Any = getattr(_internals, "_ClassBuilder", object)


def install() -> None:
    """Defer the methods of each of linx's attrs classes that is defined from now on."""
    # `attr.__version__` would load importlib.metadata, which costs much of what this saves.
    packages = Path(attr.__file__).parents[1]
    if any((packages / f"attrs-{release}.dist-info").exists() for release in TESTED_RELEASES):
        _internals._ClassBuilder = _DeferringBuilder


class _DeferredMethod:
    """Stands in a class until the method is looked up, and then puts the method in its place."""

    def __init__(self, write: Callable[[], Any]) -> None:
        self._write = write

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: object, cls: type | None = None) -> Any:
        method = self._write()
        setattr(self._owner, self._name, method)
        return method.__get__(instance, cls)


class _DeferringBuilder(_Builder):  # type: ignore[misc]
    def add_init(self) -> Any:
        return self._defer("__init__", _Builder.add_init)

    def add_repr(self, namespace: str | None) -> Any:
        self._repr_added = True
        return self._defer("__repr__", lambda builder: _Builder.add_repr(builder, namespace))

    def add_eq(self) -> Any:
        self._cls_dict["__ne__"] = _internals.__ne__
        return self._defer("__eq__", _Builder.add_eq)

    def add_hash(self) -> Any:
        return self._defer("__hash__", _Builder.add_hash)

    def _eval_snippets(self) -> None:
        # With every method deferred, attrs would still compile an empty script.
        if self._script_snippets:
            super()._eval_snippets()

    def _defer(self, name: str, add: Callable[[Any], Any]) -> Any:
        # A class without slots is not made anew, so `__set_name__` would not be called.
        if not (self._slots and self._cls.__module__.startswith("linx.")):
            return add(self)

        def write() -> Any:
            # On a copy, since two threads may each be the first to use a method.
            builder = copy.copy(self)
            builder._cls_dict, builder._script_snippets = {}, []
            add(builder)
            builder._eval_snippets()
            return builder._cls_dict[name]

        self._cls_dict[name] = _DeferredMethod(write)
        return self
