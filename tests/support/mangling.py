"""Damaged input for property tests: good input that is split, cut, or changed in a few places.

Random bytes would stop at a parser's first line, so each test starts from what a real peer sends.
"""

import contextlib
import copy
import itertools
import json
import os
import signal

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from linx._util.json_data import is_deeper

_TIMES = 30 if os.environ.get("LINX_LONG") else 1
_GONE = object()
# What takes the place of a value. The last is only text here, and `as_json` makes it deep.
ODD_VALUES = (
    *(_GONE, None, True, 0, -1, 1.5, 10**400, float("nan"), float("inf")),
    *("", "x", "7", "--x", "\ud83d", "a\0\n\x1b", [], [None], ["x"], [{}], {}, {"x": 1}, "DEEP"),
)
_DEEP = "[" * 600 + "]" * 600

CUTS = st.lists(st.integers(0, 10_000), max_size=30)


def examples(count):
    """Return the settings for so many examples in CI, and thirty times as many with LINX_LONG."""
    # Each example leaves its test's fixtures fit for the next.
    unchecked = [HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
    return settings(max_examples=count * _TIMES, suppress_health_check=unchecked)


def split(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(edges)]


def as_json(value):
    return json.dumps(value).replace('"DEEP"', _DEEP)


def _places(value, trail=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*trail, key)
            yield from _places(value[key], (*trail, key))


def _changed(value, place, odd):
    key, changed = place[0], copy.copy(value)
    if place[1:]:
        changed[key] = _changed(value[key], place[1:], odd)
    elif odd is _GONE:
        del changed[key]
    else:
        changed[key] = odd
    return changed


def each_change(value):
    """Yield JSON data with each odd value in each of its places."""
    return (_changed(value, place, odd) for place in _places(value) for odd in ODD_VALUES)


def mangled(value):
    """Return a strategy for JSON data with odd values in a few of its places."""

    def change(edits):
        data = value
        for position, odd in edits:
            if places := list(_places(data)):
                data = _changed(data, places[position % len(places)], ODD_VALUES[odd])
        return data

    edit = st.tuples(st.integers(0, 9_999), st.integers(0, len(ODD_VALUES) - 1))
    return st.lists(edit, min_size=1, max_size=3).map(change)


def mangled_bytes(data):
    """Return a strategy for these bytes with a few runs of them lost, added or overwritten."""

    def change(edits):
        changed = bytearray(data)
        for start, size, new in edits:
            changed[start : start + size] = new
        return bytes(changed)

    edit = st.tuples(st.integers(0, len(data)), st.integers(0, 4), st.binary(max_size=4))
    return st.lists(edit, min_size=1, max_size=4).map(change)


def assert_storable(data):
    """Fail on what a journal, the store or a terminal cannot take, such as half a character."""
    text = json.dumps(data, ensure_ascii=False, allow_nan=False)
    assert text.encode(errors="replace").decode() == text
    assert not is_deeper({"": data}, 200)


@contextlib.contextmanager
def in_linear_time():
    """Fail after 5 s of CPU time, which a busy machine does not use up any sooner.

    Give it input that takes a tenth of a second if the work is linear, and a minute if it is not.
    """

    def give_up(*_):
        raise AssertionError("The work grows faster than the input.")

    earlier = signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, 5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)
