import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.domain.rules.acts import UNKNOWN
from linx.domain.rules.globs import Glob, escape

patterns = st.lists(st.sampled_from([*"ab/*?", "[ab]", "[!a]", "**/"]), max_size=6).map("".join)
texts = st.text("ab/", max_size=5)


@given(patterns.filter(lambda pattern: "**/" not in pattern), texts)
def test_known_text_matches_as_in_fnmatch(pattern, text):
    expected = fnmatch.fnmatchcase(text, pattern)

    assert Glob(pattern).matches(text) == Glob(pattern).may_match(text) == expected


@given(patterns, texts, texts, texts)
def test_sure_implies_every_filling_and_any_filling_implies_possible(pattern, start, filling, end):
    glob = Glob(pattern)

    assert glob.matches(start + UNKNOWN + end) <= glob.matches(start + filling + end)
    assert glob.matches(start + filling + end) <= glob.may_match(start + UNKNOWN + end)


@given(st.text("a*?[]!/"), st.text("a*?[]!/"))
def test_escaped_text_matches_only_itself(text, other):
    assert Glob(escape(text)).matches(text)
    assert Glob(escape(text)).matches(other) == (other == text)


@pytest.mark.parametrize(
    ("text", "matches"), [("a/b", True), ("a/x/y/b", True), ("a/xb", False), ("ab", False)]
)
def test_two_stars_and_a_slash_are_any_folders_or_none(text, matches):
    assert Glob("a/**/b").matches(text) == matches


def test_many_stars_do_not_backtrack():
    assert not Glob("*a" * 40 + "b").matches("a" * 20_000)
