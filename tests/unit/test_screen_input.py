"""The editor, completion, question forms and the person's own machine."""

import subprocess

import pytest
import urwid

import linx
from linx.domain.approval import Choice, FormField, Request, Verdict
from linx.domain.errors import BadInput
from linx.domain.events import ApprovalRequired, SecretaryProposed
from linx.domain.tools import ToolKind
from linx.frontends.notifier import BellAndTitle
from linx.frontends.tui.cards import Cards, Form
from linx.frontends.tui.inputs import Editor
from linx.frontends.tui.rows import text_of
from linx.presentation.commands import ACTIONS, KEYS
from linx.presentation.typed_input import best_paths
from linx.presentation.wording import Language, Translator
from tests.support.cli import KEY, ROOT
from tests.support.sdk import app_of
from tests.support.waiting import until

COLOURS = tuple(Choice(value=name[0], label=name) for name in ("red", "green", "blue"))


@pytest.fixture(autouse=True, scope="module")
def utf8():
    urwid.set_encoding("utf-8")


def press(target, *keys):
    for key in keys:
        target.key(key)
    return target


def test_no_key_has_two_meanings():
    assert len(ACTIONS) == sum(len(key.keys) for key in KEYS)


def test_the_manual_lists_every_key():
    manual = (ROOT / "docs" / "terminal.md").read_text(encoding="utf-8")

    assert "\n".join(f"| {key.label} | {key.help} |" for key in KEYS) in manual


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        (["ctrl w"], "one two "),
        (["ctrl a", "X", "ctrl e", "Y"], "Xone two threeY"),
        (["meta b", "ctrl k"], "one two "),
        (["meta b", "ctrl u", "ctrl e", " ", "ctrl y"], "three one two "),
        (["ctrl b", "ctrl b", "ctrl d", "backspace"], "one two the"),
        (["ctrl w", "ctrl _"], "one two three"),
    ],
)
def test_readline_keys(keys, text):
    assert press(Editor(), *"one two three", *keys).text == text


def test_history_gives_the_draft_back():
    editor = press(Editor(), *"draft")
    editor.remember(["first", "two\nlines"])
    seen = []
    for step in (-1, -1, -1, 1, 1):
        editor.move(step)
        seen.append(editor.text)

    assert seen == ["two\nlines", "first", "first", "two\nlines", "draft"]


def test_a_long_paste_is_one_label_and_is_sent_as_it_came():
    editor, text = Editor(), "\tline\x1b\n" * 100
    editor.paste(text)

    assert text_of(editor.rows(60)[0]).strip() == "› [Pasted text #1, 101 lines]"
    assert editor.text == text
    assert press(editor, "backspace").text == ""


def test_files_are_ranked_by_their_own_name():
    paths = ["cart/views.py", "tests/test_cart.py", "shop/cart.py", "user/service.py"]

    assert best_paths("Cart", paths, 9) == ["shop/cart.py", "tests/test_cart.py", "cart/views.py"]
    assert best_paths("usrv", paths, 9) == ["user/service.py"]


@pytest.mark.parametrize(
    ("field", "keys", "content"),
    [
        ({"choices": COLOURS}, ["2"], {"f": "g"}),
        ({"choices": COLOURS}, ["up", "enter"], {"f": "b"}),
        ({"choices": COLOURS, "type": "array"}, [" ", "3", "enter"], {"f": ["r", "b"]}),
        ({"type": "boolean"}, ["n"], {"f": False}),
        ({"type": "integer"}, ["x", "enter", "backspace", "0", "enter"], {"f": 0}),
        ({"required": True}, ["enter", "tab", "y", "enter"], {"f": "y"}),
        ({}, ["tab"], {}),
        ({}, ["a", "esc"], None),
    ],
)
def test_a_form_gives_typed_values(field, keys, content):
    form = Form([FormField(name="f", label="F", **field)])

    assert not press(form, *keys[:-1]).finished
    assert press(form, keys[-1]).finished
    assert form.content == content


def test_a_form_says_what_is_wrong():
    form = press(Form([FormField(name="n", label="Size", type="number")]), *"nan", "enter")

    assert "Size takes a number." in map(text_of, form.rows(40, 5, Translator(Language.EN)))


async def test_the_history_is_shared_bounded_and_holds_no_key(cli):
    async with linx.open(env=cli.env | {"OPENAI_API_KEY": KEY}) as client:
        for number in range(2_100):
            app_of(client).editor.remember(f"第 {number}\n条")
        app_of(client).editor.remember(f"my key is {KEY}")
    async with linx.open(env=cli.env) as client:
        history = app_of(client).editor.history()

    assert (len(history), history[-2]) == (1_000, "第 2099\n条")
    assert history[-1].startswith("my key is")
    assert cli.files_holding(KEY) == cli.files_holding("第 5\n") == []


async def test_listing_files_runs_nothing_that_an_agent_could_have_left(cli):
    program = cli.cwd / ".venv/bin/git"
    program.parent.mkdir(parents=True)
    program.write_text("#!/bin/sh\ntouch ran\n")
    program.chmod(0o755)
    for words in (["init", "-q"], ["add", "."], ["config", "core.fsmonitor", ".venv/bin/git"]):
        subprocess.run(["git", *words], cwd=cli.cwd, check=True)

    async with linx.open(env=cli.env | {"PATH": f"{program.parent}:{cli.env['PATH']}"}) as client:
        listed = await app_of(client).editor.files(str(cli.cwd))

    assert not (cli.cwd / "ran").exists()
    assert listed == [".venv/bin/git"]


async def test_files_leave_out_what_is_ignored(cli):
    for name in ("src/购物 车.py", "node_modules/x.js", "out.log"):
        (cli.cwd / name).parent.mkdir(exist_ok=True)
        (cli.cwd / name).touch()
    async with linx.open(env=cli.env) as client:
        assert sorted(await app_of(client).editor.files(str(cli.cwd))) == [
            "out.log",
            "src/购物 车.py",
        ]
        subprocess.run(["git", "init", "-q"], cwd=cli.cwd, check=True)
        (cli.cwd / ".gitignore").write_text("*.log\nnode_modules\n")
        assert sorted(await app_of(client).editor.files(str(cli.cwd))) == [
            ".gitignore",
            "src/购物 车.py",
        ]


async def test_an_editor_that_fails_is_named(cli):
    async with linx.open(env=cli.env | {"EDITOR": "false"}) as client:
        with pytest.raises(BadInput, match="false ended with 1"):
            await app_of(client).editor.edit("draft")


async def test_the_secretary_cannot_allow_what_a_person_is_busy_refusing():
    class Host:
        notifier = BellAndTitle(lambda: None, lambda title: None)

        def redraw(self, after=0):
            pass

    decided = []
    cards = Cards(Host(), Translator(Language.EN), lambda *said: decided.append(said), print)
    request = Request(kind=ToolKind.COMMAND, title="ls", command="ls")
    asked = ApprovalRequired(approval_id="a", message="ls", request=request, rules=(), expires=None)
    cards.on_event(asked, "")
    cards.rows(80, 24)
    await until(lambda: cards.takes_keys)
    press(cards, *"mnot y")

    cards.on_event(SecretaryProposed(request_id="a", proposal="accept", reason="", seconds=0.5), "")

    await until(lambda: decided)
    assert decided == [("a", Verdict.DECLINE, "not y", ())]
