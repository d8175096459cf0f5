"""What holds for JUnit XML and for a test runner's journal: damage never makes a pass."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.adapters.checks.junit import read_reports
from linx.adapters.checks.results import ResultCollector, read_journals
from linx.domain.delivery.test_results import Result, compare
from tests.support.mangling import (
    as_json,
    assert_storable,
    each_change,
    examples,
    in_linear_time,
    mangled_bytes,
)

RED = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="cart" tests="3" failures="1">
<testcase classname="Cart" name="adds 好"/><testcase name="waits"><skipped/></testcase>
<testcase classname="Cart" name="sums"><failure message="1 &lt; 2">trace</failure></testcase>
</testsuite></testsuites>""".encode()
JOURNAL = [["start", "", ""], ["passed", "a.py", "x"], ["failed", "a.py", "y"], ["end", "", ""]]


def lines(entries):
    return "".join(f"{as_json(entry)}\n" for entry in entries).encode()


def junit(folder, xml):
    """Return the tests of a report, and what is wrong with it."""
    (folder / "junit.xml").write_bytes(xml)
    results = ResultCollector(str(folder))
    faults = read_reports(str(folder), ["junit.xml"], results)
    assert all("junit.xml" in fault for fault in faults)
    assert_storable([results.tests, faults])
    return results.tests, faults


def journal(folder, data):
    """Return the tests of a journal, and whether it counts as cut short."""
    (folder / "journals").mkdir(exist_ok=True)
    (folder / "journals" / "1").write_bytes(data)
    results = ResultCollector(str(folder))
    summary = read_journals(folder / "journals", results)
    assert_storable([results.tests, summary.notes])
    return results.tests, summary.cut_short


def is_pass(tests, fault):
    return not fault and Result.FAILED not in tests.values()


def test_a_green_report_that_is_cut_at_any_byte_is_no_pass(tmp_path):
    xml = b'<testsuites><testsuite name="a"><testcase name="x"/></testsuite></testsuites>'
    data = lines([entry for entry in JOURNAL if entry[0] != "failed"])

    assert is_pass(*junit(tmp_path, xml))
    assert is_pass(*journal(tmp_path, data))
    assert not any(is_pass(*junit(tmp_path, xml[:size])) for size in range(len(xml)))
    assert not any(is_pass(*journal(tmp_path, data[:size])) for size in range(len(data)))


@examples(100)
@given(xml=mangled_bytes(RED))
def test_a_red_report_with_damaged_bytes_is_no_pass(tmp_path, xml):
    assert not is_pass(*junit(tmp_path, xml))


@examples(100)
@given(data=mangled_bytes(lines(JOURNAL)))
def test_a_red_journal_with_damaged_bytes_is_no_pass(tmp_path, data):
    assert not is_pass(*journal(tmp_path, data))


def test_a_red_journal_with_any_one_wrong_value_is_no_pass(tmp_path):
    for entries in each_change(JOURNAL):
        # Nothing can tell that a whole line was never written.
        if len(entries) == len(JOURNAL):
            assert not is_pass(*journal(tmp_path, lines(entries))), entries


_HARMLESS = ("testsuite", 'testcase name="a"', 'testcase name="a[#2]"', "testcase", "skipped")
_FAILING = (
    *("failure", "error", 'testsuite failures="1"', 'testsuite errors="2"'),
    *('testcase name="a[#2]" status="failed"', 'testcase status="FAILURE"'),
)


@examples(100)
@given(
    elements=st.lists(st.sampled_from([*_HARMLESS, "/", "/"]), max_size=12),
    failing=st.sampled_from(_FAILING),
    place=st.integers(0, 12),
)
def test_a_failure_counts_wherever_it_stands_in_a_report(tmp_path, elements, failing, place):
    xml, open_tags = "", []
    for element in [*elements[:place], failing, *elements[place:], *"/" * 13]:
        if element != "/":
            xml += f"<{element}>"
            open_tags.append(element.split()[0])
        elif open_tags:
            xml += f"</{open_tags.pop()}>"

    tests, faults = junit(tmp_path, f"<testsuites>{xml}</testsuites>".encode())

    assert not faults
    assert Result.FAILED in tests.values()


def test_a_repeated_name_does_not_take_the_place_of_a_failed_test():
    results = ResultCollector("/work")

    for name, result in (("a[#2]", Result.FAILED), ("a", Result.PASSED), ("a", Result.PASSED)):
        results.add("f.py", name, result)

    assert list(results.tests.values()) == [Result.FAILED, Result.PASSED, Result.PASSED]


@pytest.mark.parametrize(
    ("suite", "cases", "words"),
    [("x" * 4000, 20_000, "names are over"), ("/a" * 500_000, 1, "a path of over")],
    ids=["a long name for many tests", "an endless path"],
)
def test_a_small_report_cannot_ask_for_vast_work(tmp_path, suite, cases, words):
    xml = f'<testsuite name="{suite}">{"<testcase/>" * cases}</testsuite>'

    with in_linear_time():
        _, (fault,) = junit(tmp_path, xml.encode())

    assert words in fault


@pytest.mark.long
def test_deep_suites_take_linear_time(tmp_path):
    size = 50_000
    xml = '<testsuite failures="1">' * size + "<testcase/>" * size + "</testsuite>" * size

    with in_linear_time():
        tests, _ = junit(tmp_path, xml.encode())

    assert len(tests) == size + 1


def test_many_files_that_are_gone_take_linear_time():
    before = {f"old/{n}.js": Result.PASSED for n in range(10_000)}
    after = {f"new/{n}.js::a": Result.PASSED for n in range(10_000)}

    with in_linear_time():
        assert len(compare(before, after).missing) == len(before)
