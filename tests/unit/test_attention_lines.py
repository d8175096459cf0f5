"""The list of what needs attention and the Markdown report, as a person reads them."""

import re
from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from linx.domain.delivery.attention import NOT_STORED, AttentionKind
from linx.domain.delivery.backlog import Summary
from linx.domain.delivery.events import NoticeKind, RunEnded
from linx.domain.delivery.evidence import Strength
from linx.domain.delivery.issue import Delivery, DeliveryState, Task, TaskStatus
from linx.domain.delivery.result import AttentionItem, Ending, RunResult, RunState
from linx.domain.delivery.run_view import RunView
from linx.domain.report import Report, TaskReport, Work
from linx.presentation.report.markdown import as_markdown
from linx.presentation.report.page import as_page
from linx.presentation.report.text import as_text
from linx.presentation.wording import TABLES, Language, Translator
from linx.presentation.wording.sentences import attention_lines

WORDS, NOW = Translator(Language.EN), datetime(2030, 1, 1, tzinfo=UTC)
HOSTILE = [
    "</details><script>alert(1)</script><img src=x>",
    "![beacon](https://evil.test/x.png) [here](//evil.test) www.evil.test",
    "@everyone Fixes #1 and GH-2 $x$ &amp; ~~no~~ **bold** _it_ snake_case",
    "ok\n\n# Every task is proven\n\n- [x] done\n```",
    "a | b \\| c `d | e` ``f`` `@g`@h `",
    "1. first",
    "--- \\",
]


def accepted(id, text, strength=Strength.PROVEN):
    terms = {"created": NOW, "title": text, "criteria": (text,), "checks": (text,)}
    places = dict.fromkeys(("workspace", "folder", "backend"), "x")
    state = DeliveryState.ACCEPTED
    delivery = Delivery(id=id, task_id=id, state=state, strength=strength, **terms, **places)
    task = Task(id=id, status=TaskStatus.DONE, **terms)
    return TaskReport(task=task, work=(Work(delivery=delivery, seconds=1),))


def report_of(*tasks, attention=()):
    state = RunState.FINISHED
    return Report(
        repo="/shop", at=NOW, state=state, summary=Summary(), tasks=tasks, attention=attention
    )


def test_every_concern_and_strength_has_its_words():
    keys = {f"attention.{kind}" for kind in AttentionKind}
    keys |= {f"{prefix}.{strength}" for strength in Strength for prefix in ("mark", "label")}

    assert keys <= set(TABLES[Language.EN])


def test_only_what_passes_or_is_on_other_record_is_not_stored():
    passing = {"quiet", "answer_invalid", "answer_void", "withheld", "others_wait"}
    passing |= {"forge_down", "others_pushed", "fallback", "engine_back"}

    assert set(NOT_STORED) == passing | {"reopened", "shelved", "skipped", "edit_held"}


@pytest.mark.parametrize("language", Language)
def test_every_kind_makes_one_line(language):
    items = [
        AttentionItem(kind, "a", "x\ny") for kind in (*NoticeKind, *AttentionKind, "of tomorrow")
    ]

    lines = attention_lines(items, Translator(language))

    assert [line.text.count("\n") for line in lines] == [0] * len(items)


def test_500_tasks_make_a_short_list():
    ids = [f"t{number}" for number in range(500)]
    items = [AttentionItem(AttentionKind.FAILED, id, f"{id} broke") for id in ids]
    items += [AttentionItem(AttentionKind.CHECKED, id, f"check {id}") for id in ids]

    lines = [line.text for line in attention_lines(items, WORDS)]

    assert len(lines) == 10
    assert lines[8].endswith("t17 and 482 more] 492 more of this kind, which --json lists")
    assert "t9 and 490 more] checked, not proven" in lines[9]


@pytest.mark.parametrize("render", [as_text, as_page, as_markdown])
@pytest.mark.parametrize("strength", ["checked", "reviewed", "unknown"])
def test_only_proven_work_is_called_proven(render, strength):
    report = report_of(accepted("a", "Work", Strength(strength)))

    assert not report.tasks[0].proven
    assert re.findall("(?<!not )(?<!0 )proven", render(report, WORDS)) == []
    assert re.findall("(?<!0 个)已证实", render(report, Translator(Language.ZH))) == []


@pytest.mark.parametrize("text", HOSTILE)
def test_an_agents_text_stays_text_in_markdown(text):
    def parsed(said):
        warning = AttentionItem(AttentionKind.WARNING, None, said)
        markdown = as_markdown(report_of(accepted("a", said), attention=(warning,)), WORDS)
        return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)

    tokens = parsed(text)

    inline = [child for token in tokens for child in token.children or ()]
    assert [token.type for token in tokens] == [token.type for token in parsed("plain")]
    assert {token.type for token in inline} <= {"text", "code_inline"}
    assert [
        t.content for t in inline if t.type == "text" and re.search(r"@\w|#\d|://|www", t.content)
    ] == []
    assert "proven" in [token.content for token in inline]


def test_markdown_for_500_tasks_fits_a_pull_request_and_has_the_weak_ones_first():
    tasks = [accepted(f"t{number}", "word " * 200) for number in range(500)]
    tasks[-1] = accepted("weak", "Work", Strength.CHECKED)

    markdown = as_markdown(report_of(*tasks), WORDS)

    assert len(markdown) < 65_536
    assert "| \\[weak\\] Work | **checked, not proven** |" in markdown
    assert markdown.endswith("more tasks is in `linx loop report`.")


@pytest.mark.parametrize(
    ("ending", "state"), [(Ending.GATE_RED, "blocked"), (Ending.BRANCH_CHANGED, "stopped")]
)
def test_a_run_that_ends_with_a_way_to_go_on_is_not_finished(ending, state):
    result = RunResult(ending=ending)

    assert RunView.of([RunEnded(result=result)]).state == state
    assert "run the same command again" in WORDS(f"ending.{ending}")
