"""Scripts rely on the keys of the loop's JSON, so they change only together with the docs.

Those of the events and the status are in the reference, which has a test of its own.
"""

import attrs

from linx.domain.delivery.attention import NOT_STORED, AttentionKind
from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.result import RunResult
from linx.protocols.codec import camel_case
from tests.support.cli import ROOT

PAGE = (ROOT / "docs" / "loop-results.md").read_text(encoding="utf-8")


def test_the_documented_keys_are_those_of_the_result():
    *first, last = (f"`{camel_case(field.name)}`" for field in attrs.fields(RunResult))

    assert f"has {', '.join(first)} and {last}." in " ".join(PAGE.split())


def test_each_kind_that_needs_attention_is_documented():
    kinds = {*AttentionKind, *NoticeKind} - set(NOT_STORED)

    assert {kind for kind in kinds if f"`{kind}`" not in PAGE} == set()
