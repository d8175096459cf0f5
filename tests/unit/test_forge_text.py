"""Text that is posted on a forge makes it do nothing."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from linx.domain.forge import (
    MAX_FORGE_BODY,
    fitted_body,
    marker_of,
    sanitize_markdown,
    sanitize_text,
    with_marker,
)


def shown(text):
    return text.replace("\u200b", "|")


@pytest.mark.parametrize(
    "broken",
    [
        "ask @|ada, (@|org/team) or 请@|ada",
        "Fixes #|12, closes ada/shop#|3, resolves GH-|4 and !|5",
        "Fixes https://github.com/ada/shop/issues/|12",
        "<|!-- linx:reply:1 -->",
        "Tidy [|skip ci]",
        "Tidy\n\nskip-checks|: true\nCo-authored-by|: Ada <ada@example.com>",
        "/|merge",
    ],
)
def test_what_a_forge_acts_on_is_broken(broken):
    assert shown(sanitize_text(broken.replace("|", ""))) == broken


def test_ordinary_text_stays_as_it_is():
    text = "修复 a < b && c[0] in C#: see src/a.py, or write to ada@example.com!\n\n# Why\n\t- `x`"
    assert sanitize_text(text) == text
    assert sanitize_markdown(text) == text


def test_a_control_character_cannot_hide_a_mention():
    assert shown(sanitize_text("\x1b@\x00ada\r\n\u202e#\u200b1")) == "@|ada\n#|1"


PIECES = [
    *"@#&;<>![]():/\\`*_ \n1a\x00\u200b",
    *("&#64;", "&commat;", "<!--", "-->", "<img src=x>", "![a](//h/a.png)", "[a]: //h", "```"),
]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example("a\n\n")
def test_rendered_markdown_has_no_html_link_image_mention_or_reference(text):
    safe = sanitize_markdown(text)
    blocks = MarkdownIt("commonmark").parse(safe)
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]

    assert not {t.type for t in tokens} & {"html_block", "html_inline", "link_open", "image"}
    assert not any(re.search(r"(?<!\w)@\w|#\d", t.content) for t in tokens if t.type == "text")
    assert sanitize_markdown(safe) == safe


def test_a_marker_survives_a_body_that_is_too_long():
    body = with_marker("长" * 70_000, "reply:line-7")
    assert len(body) == MAX_FORGE_BODY
    assert marker_of(body) == "reply:line-7"


def test_a_cut_leaves_no_half_of_a_code_span():
    assert fitted_body("`ask @ada`\n" * 7000).endswith("`ask @ada`\n…")
    assert "@ada" not in fitted_body("`" + "@ada " * 20_000 + "`")


def test_a_marker_counts_only_as_the_last_line():
    ours = with_marker("Done.", "a")
    assert marker_of(ours.replace("\n", "\r\n") + "\r\n") == "a"
    assert marker_of(f"{ours}\nNo, it is not.") is None
    assert marker_of("> " + ours.replace("\n", "\n> ")) is None
    assert marker_of(sanitize_markdown(ours)) is None
