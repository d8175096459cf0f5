"""Errors are put into Chinese by their English sentence, so the two must not drift apart."""

import re

import pytest

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.steering import UnknownTask
from linx.ports.loop_files import RunInProgress
from linx.presentation.wording import Language
from linx.presentation.wording.errors import ERRORS, error_in
from tests.support.cli import ROOT

FIELD = r"{\w+}"


def test_the_source_still_says_each_sentence():
    # Adjacent strings are joined, as Python joins them.
    files = (path for path in (ROOT / "linx").rglob("*.py") if path.parent.name != "wording")
    source = "".join(re.sub(r'"\s+f?"', "", path.read_text("utf-8")) for path in files)
    clauses = {clause.strip() for each in ERRORS for clause in re.split(rf"{FIELD}|[.:] ", each)}
    # The source puts these together from smaller pieces.
    built = {
        "No Task has the id",
        "No Task of the run that is under way has the id",
        "is not accepted, so there is nothing to undo",
        "later work changed the same lines of",
    }

    assert [clause for clause in clauses - built if clause not in source] == []


@pytest.mark.parametrize("english", ERRORS)
def test_each_sentence_is_translated_with_its_facts(english):
    facts = {
        name: "" if name == "reason" else f"{{{name}}} ("
        for name in re.findall(r"{(\w+)}", english)
    }

    assert error_in(Language.ZH, english.format(**facts)) == ERRORS[english].format(**facts)


@pytest.mark.parametrize(
    ("error", "chinese"),
    [
        (UnknownTask("a", Backlog([])), "没有任务 a。"),
        (UnknownTask("a", Backlog([]), during_run=True), "正在进行的运行中没有任务 a。"),
        (RunInProgress("/shop", None, "night"), "`linx loop stop --branch night` 结束"),
        ("Cannot undo a: later work depends on it. First undo b.", "无法撤销 a：后续任务依赖它。"),
    ],
)
def test_errors_as_they_are_raised(error, chinese):
    assert chinese in error_in(Language.ZH, str(error))
    assert error_in(Language.EN, str(error)) == str(error)


def test_an_unknown_error_is_kept():
    assert error_in(Language.ZH, "The disk is full.") == "The disk is full."
