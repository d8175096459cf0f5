"""Offering names from other modules without importing those until a name is used."""

from collections.abc import Callable, Mapping
from importlib import import_module


def lazy_names(owner: str, names_by_module: Mapping[str, str]) -> Callable[[str], object]:
    """Return a `__getattr__` for the module `owner`.

    Each key is a module under `linx`, and its value lists that module's names, with spaces between.
    """

    def load(name: str) -> object:
        for module, names in names_by_module.items():
            if name in names.split():
                return getattr(import_module(f"linx.{module}"), name)
        raise AttributeError(f"module {owner!r} has no attribute {name!r}")

    return load
