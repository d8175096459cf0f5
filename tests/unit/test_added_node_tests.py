"""Tests added to a file of a Node project, whose name need not say that it holds tests."""

from linx.domain.delivery.tree import ChangeKind, FileChange
from linx.domain.delivery.weakening import suspect_changes

ADDED = "@@ -9,0 +10,4 @@\n+test('no flag', function (t) {\n+  t.deepEqual(parse([]), {});\n+});\n"


def needs_a_reason(patch):
    change = FileChange(path="test/bool.js", kind=ChangeKind.MODIFIED, patch=patch)
    return any(each.grave for each in suspect_changes([change], ["tape test/bool.js"]))


def test_a_test_added_to_the_file_that_a_check_runs_needs_no_reason():
    assert not needs_a_reason(ADDED)


def test_an_assertion_removed_from_it_needs_one():
    assert needs_a_reason(ADDED + "-  t.equal(argv.x, true);\n")
