"""What the full screen makes of text: Markdown, wrapping, diffs and scrolling."""

import itertools
import re
from datetime import UTC, datetime

import pytest
import urwid
from hypothesis import given
from hypothesis import strategies as st

from linx.domain import events
from linx.domain.approval import Decider, Verdict
from linx.domain.conversation import QueuedMessage, Queues
from linx.domain.delivery.events import Phase, WorkerEvent
from linx.domain.thread import Author, Message, Role
from linx.domain.tools import Diff, ToolKind, ToolStatus
from linx.domain.usage import Usage
from linx.frontends.tui.blocks import Splitter, split
from linx.frontends.tui.code import DiffView
from linx.frontends.tui.feed import Feed
from linx.frontends.tui.items import PatchItem
from linx.frontends.tui.markdown import render
from linx.frontends.tui.rows import paint, text_of, width_of, wrap
from linx.frontends.tui.status import waiting
from linx.frontends.tui.workers import RunBoard
from linx.presentation.wording import Language, Translator
from tests.support.repos import git, make_repo, write

MARKDOWN = st.lists(
    st.sampled_from(
        [*"ab 中😀\n\t|-*`>#[]()\x1b\r\u0301\u200d", "\n\n", "```py\n", "|-|-|\n", "1. ", "\n- "]
    ),
    max_size=60,
).map("".join)


@pytest.fixture(autouse=True, scope="module")
def utf8():
    urwid.set_encoding("utf-8")


def lines(rows):
    return [text_of(row).rstrip() for row in rows]


def shown(feed, width=40, height=6):
    return [line for line in lines(feed.transcript.rows(width, height)) if line]


def test_a_table_is_aligned_in_cells():
    assert lines(render("| 名字 | n |\n|---|--:|\n| ab | 100 |\n| 中文字 | 7 |", 40)) == [
        "╭────────┬─────╮",
        "│ 名字   │   n │",
        "├────────┼─────┤",
        "│ ab     │ 100 │",
        "│ 中文字 │   7 │",
        "╰────────┴─────╯",
    ]


def test_a_table_too_wide_for_the_window_keeps_every_cell():
    table = "| first | second | third |\n|-|-|-|\n| apples | pears | plums |"

    assert lines(render(table, 18)) == ["first: apples", "second: pears", "third: plums"]


def test_code_is_highlighted_and_unchanged():
    rows = render("```python\ndef f():\n    return '*a*'\n```", 40)

    assert lines(rows) == ["  def f():", "      return '*a*'"]
    assert ("keyword", "return") in rows[1]


def test_html_and_link_targets_stay_in_sight():
    assert lines(render("<b>x</b> [here](http://a.test)", 60)) == ["<b>x</b> here (http://a.test)"]


@given(MARKDOWN, st.integers(1, 50))
def test_any_markdown_is_drawn_at_any_width_without_a_control(text, width):
    canvas = paint(render(text, width) or [()], width)

    assert canvas.cols() == width
    assert not re.search(r"[\x00-\x1f]", "".join(canvas.decoded_text))


@given(st.text("ab 中😀", max_size=80), st.integers(2, 20))
def test_wrapping_fits_and_loses_nothing_but_spaces(text, width):
    rows = wrap([("plain", text)], width)

    assert max(map(width_of, rows)) <= width
    assert "".join(map(text_of, rows)).replace(" ", "") == text.replace(" ", "")


@given(MARKDOWN, st.integers(1, 9))
def test_blocks_do_not_depend_on_how_the_text_arrives(text, size):
    splitter, whole = Splitter(), text + "\n"
    pieces = (whole[start : start + size] for start in range(0, len(whole), size))

    assert [*(b for piece in pieces for b in splitter.feed(piece)), splitter.tail] == split(text)


@pytest.mark.parametrize(
    "text",
    ["word " * 20_000, "```py\n" + "word = 1\n" * 20_000, "|a|b|\n|-|-|\n" + "|word|2|\n" * 20_000],
    ids=["one line", "code", "table"],
)
def test_a_long_reply_is_cut_into_small_blocks(text):
    blocks = split(text)

    assert max(len(block.source) for block in blocks) < 13_000
    assert sum(block.source.count("word") for block in blocks) == 20_000


def test_a_diff_is_numbered():
    change = DiffView.of(Diff(path="a.py", old="a\nb\nc\n", new="a\nB\nc\nd\n"))

    assert lines(change.rows(30)) == ["   1   a", "   2 - b", "   2 + B", "   3   c", "   4 + d"]
    assert text_of(change.counts) == "+2 -1"


def test_a_scrolled_transcript_stays_put_and_follows_again_at_the_end():
    feed = Feed()
    feed.on_event(events.AssistantDelta("".join(f"line {n}\n\n" for n in range(20))))
    shown(feed)
    feed.transcript.key("page up")
    before = shown(feed)

    feed.on_event(events.AssistantDelta("newest"))

    assert shown(feed) == before
    assert "  line 19" not in before
    feed.transcript.key("ctrl end")
    assert shown(feed)[-1] == "  newest"


def test_a_search_unfolds_what_hides_its_match_and_reaches_the_oldest_message():
    now = datetime.now(UTC)
    past = [
        Message(
            id=f"m{n}", created=now, thread_id="t", role=Role.USER, author=Author.USER, text=text
        )
        for n, text in enumerate(["the first Needle", *["hay"] * 500])
    ]
    feed = Feed(past)
    read = {"kind": ToolKind.READ, "status": ToolStatus.COMPLETED, "output": "a needle"}
    feed.on_event(events.ToolCall(id="1", name="read", **read))
    assert "needle" not in str(shown(feed))

    assert feed.transcript.search("NEEDLE")
    assert "a needle" in str(shown(feed))
    assert feed.transcript.next_match(-1)
    assert "› the first Needle" in shown(feed)
    assert not feed.transcript.next_match(-1)


def test_a_restarted_reply_is_shown_once():
    feed = Feed()
    for event in (events.AssistantDelta("one\n\ntw"), events.AssistantRestarted()):
        feed.on_event(event)
    feed.on_event(events.AssistantDelta("one\n\ntwo"))

    assert shown(feed) == ["  one", "  two"]


@pytest.mark.parametrize("reason", ["max_tokens", "max_turn_requests", "refusal"])
def test_a_reply_cut_short_is_told_by_the_dashboard_and_left_to_a_chats_conversation(reason):
    ended = events.TurnEnded(reason=events.EndReason(reason), usage=Usage(), refusals=())
    chat, board = Feed(), RunBoard(Translator(Language.ZH))

    chat.on_event(ended)
    board.on_event(WorkerEvent(task_id=None, phase=Phase.TASK, session_id="s", event=ended))

    assert not any(map(text_of, chat.transcript.rows(80, 5)))
    assert re.fullmatch("[^A-Za-z]+。", board.run_output.feed.transcript.last.text)


def test_a_workers_output_has_no_english_of_linxs_own_in_chinese():
    feed = Feed(translator=Translator(Language.ZH))
    feed.on_event(events.PlanUpdated((events.PlanEntry(content="一", status="pending"),)))
    long = {"output": "行\n" * 9, "diffs": (Diff(path="文", old=None, new="行\n" * 40),)}
    feed.on_event(events.ToolCall(id="1", name="改", status=ToolStatus.FAILED, **long))
    for verdict, by in itertools.product(Verdict, Decider):
        facts = {"approval_id": "1", "message": "改", "reason": "", "remote": False}
        feed.on_event(events.ApprovalDecided(verdict=verdict, by=by, **facts))
    feed.on_event(events.InputAnswered(question_id="1", content=None, by=Decider.NOBODY))
    feed.on_event(events.TurnEnded(reason=events.EndReason.CANCELLED, usage=Usage(), refusals=()))

    shown = "\n".join(map(text_of, feed.transcript.rows(80, 200)))

    assert "已拒绝（按规则）" in shown and "另有 6 行" in shown
    assert set(re.findall("[A-Za-z]+", shown)) == {"Ctrl", "O"}


def test_a_tools_colour_codes_are_left_out_and_its_other_controls_are_symbols():
    feed = Feed()
    output = "\x1b[1;31mFAILED\x1b[0m test\x1b[2J"
    feed.on_event(events.ToolCall(id="1", name="pytest", kind=ToolKind.COMMAND, output=output))

    assert "  │ FAILED test␛[2J" in map(text_of, feed.transcript.rows(80, 5))


def test_a_patch_from_git_is_drawn_file_by_file_with_its_line_numbers(tmp_path):
    long = "".join(f"line {number}\n" for number in range(1, 400))
    before = {"a b.py": long.replace("line 320", "-- old"), "gone": "x", "logo.png": b"\0"}
    make_repo(tmp_path, before)
    write(tmp_path, {"a b.py": long.replace("line 320", "++ new"), "logo.png": b"\0\0"})
    (tmp_path / "gone").unlink()

    patch = f"3 files changed\n{git(tmp_path, 'diff', '-U1')}\nThat is all."

    assert [line[2:] for line in lines(PatchItem(patch).rows(70, False))[1:]] == [
        *("3 files changed", ""),
        *("a b.py  +1 -1", " 319   line 319", " 320 - -- old", " 320 + ++ new", " 321   line 321"),
        *("", "gone  +0 -1", "   1 - x", "deleted file mode 100644"),
        *("", "logo.png", "Binary files a/logo.png and b/logo.png differ", "That is all."),
    ]


@pytest.mark.parametrize(("mid_turn", "when"), [(True, "next step"), (False, "after the turn")])
def test_a_narrow_window_still_says_when_a_message_arrives(mid_turn, when):
    queues = Queues().adding(QueuedMessage("now")).adding(QueuedMessage("then", follow_up=True))

    assert lines(waiting(queues, mid_turn, 40))[:2] == [
        f"  ↳ {when}: now",
        "  ↳ after the turn: then",
    ]
