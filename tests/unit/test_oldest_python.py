"""Keeps out of the source what early 3.11 releases, such as Debian 12's 3.11.2, get wrong."""

import ast
import re

import pytest

from tests.support.cli import ROOT

# Before 3.11.5, `(?:ab?c)*+` keeps the text of a repetition that failed halfway: it matches all of
# "aca". A possessive repeat of one character, such as `\s*+`, is safe.
POSSESSIVE_GROUP = re.compile(r"(?<!\\)(?:\\\\)*\)(?:[*+?]|\{[\d,]+\})\+")


def strings_in(path):
    nodes = ast.walk(ast.parse(path.read_bytes()))
    return [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("(?:ab)*+", True),
        ("(a){2,}+", True),
        (r"(\\)++", True),
        (r"\)*+", False),
        ("(a*+)*", False),
    ],
)
def test_a_possessive_group_is_recognised(pattern, found):
    assert bool(POSSESSIVE_GROUP.search(pattern)) == found


def test_no_pattern_has_a_possessive_group():
    found = [
        f"{path.relative_to(ROOT)}: {text}"
        for path in (ROOT / "linx").rglob("*.py")
        for text in strings_in(path)
        if POSSESSIVE_GROUP.search(text)
    ]

    assert found == []
