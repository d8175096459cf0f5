import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.domain.approval import Request
from linx.domain.tools import Diff, ToolKind
from tests.support.inspecting import Workspace, request


@pytest.fixture
def here(tmp_path):
    return Workspace(tmp_path)


def shown(acts):
    return [
        part.shown if part.kind is ToolKind.COMMAND else f"{part.kind}:{part.shown}"
        for part in acts.parts
    ]


@pytest.mark.parametrize(
    ("command", "parts"),
    [
        ("a && b || c; d | e &\nf", ["a", "b", "c", "d", "e", "f"]),
        ("""g"i"t 'pu'sh \\\n  ori\\\ngin""", ["git push origin"]),
        ("echo 你好 > 笔记.md # 注释", ["echo 你好", "edit:笔记.md"]),
        ("git >log push 2>&1 </dev/null", ["git push", "edit:log"]),
        ("a >>x &>y; b >&z 2>/dev/null", ["a", "edit:x", "edit:y", "b", "edit:z"]),
        ('a "$(b `c`)" <(d)', ["a … …", "b …", "c", "d"]),
        ("/bin/bash -lc 'npm test && ls'", ["npm test", "ls"]),
        ("./bash -c ls", ["./bash -c ls", "ls"]),
        ("bash --rcfile x -c ls", ["bash --rcfile x -c ls", "ls"]),
        ("cat > f <<'E' && b\n$(c)\nE\nd", ["cat", "edit:f", "b", "d"]),
        ('cat <<E\nsay "$(a)" `b` $c\nE', ["cat", "a", "b"]),
        ("git commit -m \"$(cat <<'E'\nIt's (done)\nE\n)\"", ["git commit -m …", "cat"]),
        ("if a; then b; else c; fi; while d; do e; done", ["a", "b", "c", "d", "e"]),
        ('for f in $(a); do b "$f"; done', ["a", "b …"]),
        ("for PATH in .; do ls; done", ["PATH=…", "ls"]),
        ("mkdir src/{a,b} *.c ${x:-1}", ["mkdir src/a src/b ….c …"]),
        ("grep -E \"a$|b$\" '$(x)' \\$y", ["grep -E a$|b$ $(x) $y"]),
        ('[ -f "$x" ] && a', ["[ -f … ]", "a"]),
        ("find . -exec rm {} +", ["find . -exec rm {} +", "rm …"]),
        ("cd src && a > f", ["cd src", "a", "edit:src/f"]),
        ("cd src; a > f", ["cd src", "a", "edit:f", "edit:src/f"]),
        ("(cd src && a) && b > f", ["cd src", "a", "b", "edit:f", "edit:src/f"]),
        ("cd src && cd .. && a > f", ["cd src", "cd ..", "a", "edit:f"]),
        ("cd $x && a > f", ["cd …", "a", "edit:…/f"]),
        ("a > '~/f'", ["a", "edit:~/f"]),
    ],
)
def test_a_command_is_taken_apart(here, command, parts):
    acts = here.acts(command)

    assert (shown(acts), acts.understood) == (parts, True)


@pytest.mark.parametrize(
    "command",
    [
        *("", "# nothing", "echo 'open", "a &&", "a\r\nb", "a \x00 b", "a \x01", "f() { a; }"),
        *("a $((x))", "a ${!x}", "a ${x:=1}", "eval a", "a | sh", 'sh -c "$x" $(', "bash -s x"),
        *("env -S 'a b'", "watch 'a; b'", "git -c alias.p=push p", "timeout $x a", "{PATH}>f a"),
        *("a > /dev/tcp/localhost/1", "a 1<f >/dev/stdout", "a <f >&0 >/dev/stdout"),
        pytest.param("a " + "$(a " * 3000 + ")" * 3000, id="deep"),
        "printf %n PATH",
        pytest.param("env " * 3000 + "a", id="wrapped"),
        pytest.param("a;" * 20_000, id="many"),
        pytest.param("a|" * 90_000, id="pipes"),
        pytest.param(")" * 190_000, id="errors"),
        pytest.param("a " + "b" * 300_000, id="long"),
    ],
)
def test_what_cannot_be_read_for_sure_is_doubt(here, command):
    assert not here.acts(command).understood


def test_long_but_real_commands_are_understood(here):
    assert here.acts(" && ".join(f"touch f{n}" for n in range(2000))).understood
    assert here.acts("cat > f <<'E'\n" + "print('$(x)')\n" * 10_000 + "E").understood


def test_a_request_that_names_nothing_is_doubt(here):
    for kind in (ToolKind.COMMAND, ToolKind.EDIT, ToolKind.READ, ToolKind.FETCH):
        assert not here.acts(Request(kind=kind, title="npm test")).understood


def test_every_field_of_a_request_counts_whatever_its_kind(here):
    diffs = (Diff(path="b", old=None, new=""),)
    edit = Request(kind=ToolKind.EDIT, title="", paths=("a",), diffs=diffs, cwd="src")
    read = Request(kind=ToolKind.READ, title="", paths=("a",), command="cat a; rm b")

    assert shown(here.acts(edit)) == ["edit:src/b", "edit:src/a"]
    assert shown(here.acts(read)) == ["cat a", "rm b"]


def test_links_are_resolved_also_when_they_lead_nowhere_yet(here):
    (here.path / "out").symlink_to(here.home)
    (here.path / "dangling").symlink_to(here.home / "new")

    for path in ("out/new", "dangling", "src/../../new", "out/../home/new"):
        (part,) = here.acts(f"edit:{path}").parts
        assert (part.target, part.outside) == (str(here.home / "new"), True)


def test_a_workspace_reached_through_a_link_is_still_inside(here):
    (here.home / "link").symlink_to(here.path)
    real, here.path = here.path, here.home / "link"

    assert shown(here.acts(f"edit:{real}/a")) == shown(here.acts("edit:a")) == ["edit:a"]


@pytest.mark.parametrize(
    "asked",
    [
        *("read:~/.solid/auth/x", "edit:../.solid/apps/linx/config.toml", "cat ~/.sol*/x"),
        *('cat "$HOME"/.solid/x', "ls $LINX_HOME", "cd ~ && ls .solid", "cat link/x", "a < link/x"),
        *("python -c 'open(\"~/.solid/x\")'", "tool --file=../.solid/x", "cat ../.solid/$x"),
    ],
)
def test_linxs_own_folders_are_noticed(here, asked):
    here.homes.linx.mkdir(parents=True)
    (here.homes.solid / "x").touch()
    (here.path / "link").symlink_to(here.homes.linx)

    assert here.acts(asked).in_linx_home


def test_a_worktree_in_linxs_folder_is_not_linxs_own(here):
    here.path = here.homes.linx / "worktrees" / "one"

    assert not here.acts(f"cat {here.path}/a > b").in_linx_home
    assert here.acts("cat ../../pod.sqlite").in_linx_home


def test_inspecting_never_raises(here):
    letters = st.characters() | st.sampled_from(list("\x00\ud800$(){}[]<>|&;'\"`\\\n/:~ "))

    @given(st.sampled_from(["", "edit:", "fetch:", "cd ", "cat <<E\n"]), st.text(letters))
    def check(start, text):
        acts = here.acts(request(start + text))
        assert acts.parts or not acts.understood

    check()


def test_the_parser_is_loaded_only_for_a_command(tmp_path):
    program = f"""
import pathlib, sys
from tests.support.inspecting import Workspace
here = Workspace(pathlib.Path({str(tmp_path)!r}))
for asked in ("edit:a", "ls"):
    here.acts(asked)
    print("tree_sitter" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)

    assert output.split() == ["False", "True"]
