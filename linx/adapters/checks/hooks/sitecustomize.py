"""Adds linx's plugin to any pytest that this Python goes on to import.

Python runs this at start-up, because its folder is on PYTHONPATH. Naming the plugin in
PYTEST_PLUGINS would instead fail each pytest that has lost that path. This runs in the project's
own Python, so it keeps to syntax that every Python 3 reads.
"""

import os
import sys

# Importing `typing` for this would slow the start of every Python.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec as Spec

HOOKS = os.path.dirname(os.path.abspath(__file__))
PLUGIN = "linx_pytest_plugin"
# coverage.py passes over a module whose `__file__` begins with this. The hooks must not count
# towards a project's coverage.
NO_FILE = "<linx>/"


class PluginFinder:
    """An import finder that adds the plugin to pytest's list once that exists, and finds it."""

    listed = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Spec | None":
        config = sys.modules.get("_pytest.config")
        if not self.listed and hasattr(config, "default_plugins"):
            self.listed = True
            vars(config)["default_plugins"] += (PLUGIN,)
        if name != PLUGIN:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(PLUGIN, [HOOKS])
        if spec:
            spec.origin, spec.loader_state = NO_FILE + PLUGIN + ".py", HOOKS
        return spec


def restore_path() -> None:
    """Make `sys.path` what it would be without linx."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    # With a slash, the folder stands for an unset PYTHONPATH. In `$PYTHONPATH:src` that would
    # have been an empty entry, which means the working folder.
    was_empty_entry = HOOKS + "/" in entries and len(entries) > 1
    if HOOKS in sys.path:
        at = sys.path.index(HOOKS)
        sys.path[at : at + 1] = [os.getcwd()] if was_empty_entry else []


def run_shadowed_sitecustomize() -> None:
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    __file__ = NO_FILE + "sitecustomize.py"
    restore_path()
    if sys.version_info >= (3, 7):  # noqa: UP036
        sys.meta_path.insert(0, PluginFinder())
    run_shadowed_sitecustomize()
