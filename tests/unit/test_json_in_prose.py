import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx._util.json_data import last_json_object

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
objects = st.dictionaries(st.text(), values, max_size=3)
prose = st.text(st.characters(exclude_characters="{"))


@given(prose, objects, prose, st.sampled_from([None, 2]), st.booleans())
def test_an_object_is_found_in_any_prose(before, answer, after, indent, ascii_only):
    written = json.dumps(answer, indent=indent, ensure_ascii=ascii_only)

    assert last_json_object(f"{before}{written}{after}") == answer


@given(objects, st.data())
def test_an_answer_cut_short_gives_none_of_its_parts(inner, data):
    whole = json.dumps({"inner": inner, "more": 1})

    assert last_json_object(whole[: data.draw(st.integers(0, len(whole) - 1))]) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Here:\r\n```json\r\n{"a": 1}\r\n```\r\nDone {x}.', {"a": 1}),
        ('For example {"a": 1}. Mine is {"a": 2}', {"a": 2}),
        ('It starts with {" and so on.\n{"a": "}"}', {"a": "}"}),
        ('```\n{"a": ...\n```\n```\n{"a": 2}\n```\nOr {}.', {"a": 2}),
        ("no answer", None),
        ('{"a": {"b": 1},}', None),
        ('{"a": oops, "b": {"c": 1}}', None),
        ('{"a": "two\nlines", "b": {"c": 1}}', None),
        ('{"a": 1, // note\n "b": {"c": 1}}', None),
        ('For example {"a": 1}. Mine is {"a": 2, "b', None),
        ('For example {"a": 1}. Mine is {"a": 2,}', None),
        pytest.param('{"a":' * 50_000 + "1" + "}" * 50_000, None, id="deep"),
        pytest.param('{"' * 200_000, None, id="openings"),
    ],
)
def test_which_object_is_the_answer(text, expected):
    assert last_json_object(text) == expected
