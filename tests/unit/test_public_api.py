"""Programs written against a release keep working."""

import inspect
from enum import Enum
from typing import get_args

import attrs
import pytest

import linx
from linx.api import facades
from tests.support.cli import ROOT
from tests.support.public_api import (
    LINES,
    RENAMED,
    Incompatible,
    broken,
    check,
    check_call,
    listed_members,
    reachable_from,
)

FROZEN = sorted(ROOT.glob("tests/fixtures/*/api.txt"))


def test_each_version_has_its_api_frozen():
    assert {"0.1.0", linx.__version__} <= {file.parent.name for file in FROZEN}


def test_the_code_offers_every_listed_or_frozen_line():
    """Until a version is released, scripts/make-fixture may freeze it again."""
    frozen = [line for file in FROZEN for line in file.read_text(encoding="utf-8").splitlines()]
    problems = broken(dict.fromkeys([*LINES, *(line for line in frozen if line[0] != "#")]))
    assert not problems, "\n".join(problems)


def test_every_name_that_linx_exports_is_listed():
    """To make a name public, add a line for it at the end of tests/public_api.txt."""
    listed = {line.removeprefix("async ").partition("(")[0] for line in LINES}
    assert [name for name in linx.__all__ if f"linx.{name}" not in listed] == []


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("linx.Gone", "cannot be imported"),
        ("linx.ports.gone.Clock", "cannot be imported"),
        ("linx.BadInput(StorageError)", "no longer a subclass"),
        ("linx.ask(prompt, *, gone=None)", "gone is gone"),
        ("Gone.text", "no public type hint leads"),
        ("Turn.gone", "gone is gone"),
        ("Turn.text()", "not a method"),
        ("Backlog.ready", "it is a method"),
        ("Threads.latest()", "async-ness"),
        ("async Run.steer(task_id, text)", "async-ness"),
        ("Run.steer(text, task_id)", "changed order"),
        ("Run.steer(task_id)", "text is required"),
        ("Usage: input_tokens, gone", "lost gone"),
        ("AgentFailure: gone", "lost gone"),
        ("Verdict: accept | gone", "lost gone"),
        ("enum Verdict: YES=accept", "YES is gone"),
        ("enum Verdict: ACCEPT=yes", "no longer 'yes'"),
        ("port Clock: now", "would have to add sleep"),
        ("event turn.gone", "no event"),
        ("json turn.started: message_id", "lost message_id"),
        ("linx loop gone", "command is gone"),
        ("linx chat --gone", "unrecognized"),
        ("linx chat -Z, --model M", "unrecognized"),
        ("linx chat --system", "expected one argument"),
        ("linx --auto LEVEL", "ignored explicit argument"),
        ("linx loop status --lang zh|gone", "gone"),
        ("POST /threads", "address is gone"),
        ("/gone", "command is gone"),
        ("Some words", "none of the known forms"),
    ],
)
def test_a_line_that_the_code_does_not_offer_fails(line, problem):
    with pytest.raises(Incompatible, match=problem):
        check(line)


def released(a, b=1, *, c=None): ...


@pytest.mark.parametrize(
    "current",
    [
        lambda a, *, c=None: 0,
        lambda z, b=1, *, c=None: 0,
        lambda a, new=0, b=1, *, c=None: 0,
        lambda a, *, b=1, c=None: 0,
        lambda a, /, b=1, *, c=None: 0,
        lambda a, b, *, c=None: 0,
        lambda a, b=2, *, c=None: 0,
        lambda a, b=1, *, c=None, new: 0,
    ],
)
def test_a_signature_that_breaks_a_released_call_fails(current):
    with pytest.raises(Incompatible):
        check_call(inspect.signature(released), inspect.signature(current))


@pytest.mark.parametrize(
    "current",
    [
        lambda a, b=1, new=0, *, c=None: 0,
        lambda a, b=1, *, new=0, c=None: 0,
        lambda a=0, b=1, c=None, **more: 0,
    ],
)
def test_a_signature_may_gain_optional_arguments(current):
    assert check_call(inspect.signature(released), inspect.signature(current)) is None


@pytest.mark.parametrize("module", [linx.events, linx.types, linx.extend])
def test_every_name_of_a_public_module_is_listed(module):
    assert [name for name in module.__all__ if f"{module.__name__}.{name}" not in LINES] == []


def test_every_value_in_a_public_signature_can_be_imported_from_a_public_module():
    offered = {
        getattr(module, name)
        for module in (linx, linx.events, linx.types, linx.extend)
        for name in module.__all__
    }
    values = [cls for cls in reachable_from(linx.Client) if attrs.has(cls) or issubclass(cls, Enum)]
    assert len(values) > 80
    assert [cls.__qualname__ for cls in values if cls not in offered] == []


@pytest.mark.parametrize(("listed", "facade"), RENAMED.items())
def test_a_facade_has_only_the_listed_members(listed, facade):
    members = {name for name in vars(getattr(facades, facade)) if not name.startswith("_")}
    assert members == set(listed_members(listed))


def test_the_two_unions_hold_every_event_of_a_session_or_a_run():
    classes = (getattr(linx.events, name) for name in linx.events.__all__)
    tagged = {cls for cls in classes if inspect.isclass(cls) and "type" in vars(cls)}
    in_unions = {*get_args(linx.events.SessionEvent), *get_args(linx.events.RunEvent)}
    # Only `linx loop --json` prints these three.
    assert {cls.type for cls in tagged - in_unions} == {
        "plan.ready",
        "run.detached",
        "run.status",
        "run.handed_over",
        "run.pulled",
    }
