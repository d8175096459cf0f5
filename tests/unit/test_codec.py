import json
import pickle
import subprocess
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import Enum
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import attrs
import pytest

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.result import NoRun, RecoveryExhausted
from linx.domain.errors import AgentFailure, FailureClass, NotFound
from linx.protocols.cluster import RUN_RECORDS, SESSION_RECORDS
from linx.protocols.codec import error_from_json, error_to_json, event_classes, from_json, to_json

LIMITED = AgentFailure(
    "Slow down.", FailureClass.RATE_LIMIT, resets_at=datetime(2030, 1, 1, tzinfo=UTC)
)


@pytest.mark.parametrize("error", [LIMITED, NoRun("shop"), RecoveryExhausted("codex", LIMITED, 2)])
def test_an_error_survives_pickling(error):
    again = pickle.loads(pickle.dumps(error))

    assert type(again) is type(error)
    assert str(again) == str(error)
    assert repr(vars(again)) == repr(vars(error))


@pytest.mark.parametrize("error", [LIMITED, NotFound("No such Task.")])
def test_an_error_survives_json(error):
    again = error_from_json(json.loads(json.dumps(error_to_json(error))))

    assert type(again) is type(error)
    assert str(again) == str(error)
    assert vars(again) == vars(error)


def test_the_decoder_loads_the_loops_events_only_when_it_meets_one():
    program = """
import sys
from linx.domain.events import Event
from linx.protocols.codec import from_json
from_json({"type": "assistant.delta", "text": "hi"}, Event)
print("linx.domain.delivery.events" in sys.modules)
print(type(from_json({"type": "wait.ended", "engine": "codex"}, Event)).__name__)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)

    assert printed.split() == ["False", "WaitEnded"]


def sample(hint):
    """A value of a type, with something in every field and collection."""
    cls, arguments = get_origin(hint) or hint, get_args(hint)
    if cls is UnionType:
        return sample(arguments[0])
    if attrs.has(cls):
        return cls(**{f.alias: sample(f.type) for f in attrs.fields(cls) if f.init})
    if issubclass(cls, Enum):
        return list(cls)[-1]
    if issubclass(cls, Mapping):
        return {sample(arguments[0]): sample(arguments[1])}
    if arguments:
        return cls(sample(each) for each in arguments if each is not ...)
    return SAMPLES[cls]


SAMPLES = {
    str: "é",
    int: 3,
    float: 1.5,
    bool: True,
    Any: {"a": [1, None]},
    datetime: datetime(2030, 1, 1, tzinfo=UTC),
    Backlog: Backlog([]),
}


@pytest.mark.parametrize("cls", [*event_classes().values(), *RUN_RECORDS, *SESSION_RECORDS])
def test_every_event_and_record_is_read_as_it_was_written(cls):
    value = sample(cls)

    again = from_json(json.loads(json.dumps(to_json(value))), cls)

    # Unlike `==`, this tells an enum's member from its text.
    assert repr(again) == repr(value)


@attrs.frozen
class Shape:
    side_count: int
    corner: tuple[int, int] = (0, 0)
    names: Mapping[str, Literal["a", "b"]] = attrs.field(factory=dict)
    inner: "Shape | None" = None


def test_keys_are_camel_case_and_tuples_are_lists():
    assert to_json(Shape(3)) == {"sideCount": 3, "corner": [0, 0], "names": {}, "inner": None}


def test_a_missing_key_takes_its_default_and_an_unknown_one_is_passed_over():
    data = {"sideCount": 3, "inner": {"sideCount": 4}, "later": True}

    assert from_json(data, Shape) == Shape(3, inner=Shape(4))


@pytest.mark.parametrize(
    ("data", "error"),
    [
        ({}, KeyError),
        ([], TypeError),
        ({"sideCount": "many"}, ValueError),
        ({"sideCount": 3, "corner": [1]}, ValueError),
        ({"sideCount": 3, "names": []}, TypeError),
        ({"sideCount": 3, "names": {"x": "c"}}, ValueError),
    ],
)
def test_data_of_another_shape_is_refused(data, error):
    with pytest.raises(error):
        from_json(data, Shape)
