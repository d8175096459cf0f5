"""The command's deferred attrs methods are the ones that attrs writes at once for the SDK."""

import json
import subprocess
import sys

# It changes attrs for the whole process, so it runs in one of its own.
SCRIPT = """
import inspect, json, sys, types
import attrs
from linx.frontends.cli import lazy_attrs

if sys.argv[1] == "deferred":
    lazy_attrs.install()
from linx import events, types as public
from linx.domain.usage import Usage

def waits(cls):
    return not isinstance(vars(cls)["__repr__"], types.FunctionType)

def described(method):
    code = getattr(method, "__code__", None)
    return code and [method.__qualname__, code.co_code.hex(), code.co_names, code.co_varnames]

waited = waits(Usage)
used = [repr(Usage()), Usage() == Usage(), Usage() != Usage(), len({Usage(), Usage()})]
values = [getattr(module, name) for module in (events, public) for name in module.__all__]
methods = {
    f"{cls.__name__}.{name}": described(getattr(cls, name))
    for cls in values if inspect.isclass(cls) and attrs.has(cls)
    for name in ("__init__", "__repr__", "__eq__", "__ne__", "__hash__")
}
print(json.dumps({"waits": [waited, waits(Usage)], "used": used, "methods": methods}))
"""


def observe(mode):
    argv = [sys.executable, "-c", SCRIPT, mode]
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout)


def test_methods_are_written_at_first_use_and_are_the_same():
    deferred, usual = observe("deferred"), observe("usual")
    # After an upgrade of attrs, add its release to TESTED_RELEASES and see that the rest holds.
    assert deferred["waits"] == [True, False]
    assert usual["waits"] == [False, False]
    assert deferred["used"] == usual["used"]
    assert len(usual["methods"]) > 300
    assert deferred["methods"] == usual["methods"]
