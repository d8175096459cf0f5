"""Programs written against a release keep working."""

import inspect

import pytest

import linx
from tests.support.public_api import LINES, Incompatible, check, check_call


def test_the_code_offers_every_listed_line():
    broken = []
    for line in LINES:
        try:
            check(line)
        except Incompatible as problem:
            broken.append(f"{line}\n    {problem}")
    assert not broken, "\n".join(broken)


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
