"""Diffs of files of any size."""

import difflib
import re

from hypothesis import given
from hypothesis import strategies as st

from linx._util.diff import hunks
from linx.domain.tools import Diff

FILE = st.lists(st.sampled_from([*"abcdefgh", *[""] * 4]), max_size=12).flatmap(
    lambda lines: st.sampled_from([lines, lines * 30, [*lines * 15, "once", *lines]])
)


def patched(old, patch):
    result, at = [], 0
    for line in patch:
        if head := re.fullmatch(r"@@ -(\d+)(,0)?\S* \S+ @@", line):
            start = int(head[1]) - (not head[2])
            result, at = result + old[at:start], start
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        if line[0] != "-":
            result.append(line[1:])
    return result + old[at:]


@given(FILE, FILE)
def test_a_diff_leads_from_the_old_file_to_the_new(old, new):
    assert patched(old, hunks(old, new)) == new


def test_it_is_written_as_difflib_writes_it():
    old = [str(number) for number in range(30)]
    for new in (old, [], ["x"], ["x", *old[:9], *old[11:25], "y", *old[26:]]):
        expected = "\n".join(difflib.unified_diff(old, new, "f", "f", lineterm=""))
        assert Diff(path="f", old="\n".join(old), new="\n".join(new)).unified() == expected


def test_thousands_of_changes_in_a_long_file_show_only_the_changed_lines():
    old = [line for number in range(10_000) for line in (f"x{number} = 1", "")]
    new = [line.replace("0 = 1", "0 = 2") for line in old]

    signs = [line[0] for line in hunks(old, new)]

    assert signs.count("+") == signs.count("-") == 1_000
