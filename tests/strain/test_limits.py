"""docs/limits.md tells the truth, and input past a limit is refused without being read whole."""

import importlib
import itertools
import os
import re
import subprocess

import pytest

from tests.support.cli import BIN, ROOT
from tests.support.fake_agent import FakeAgent
from tests.support.loop import LoopProject, task
from tests.support.raw_server import Answer, calls, chunk, says

pytestmark = pytest.mark.slow


MEMORY_KIB = 400 * 1024
UNITS = {"MiB": 2**20, "MB": 10**6}


def rows(path, pattern):
    """What `pattern` finds in a file, each with the heading that it stands under."""
    for section in path.read_text(encoding="utf-8").split("\n## ")[1:]:
        heading = section.partition("\n")[0]
        yield from ((heading, *row) for row in re.findall(pattern, section, re.M))


def listed():
    """The constants of the package, each with the heading and the words of its row in the page."""
    found = rows(ROOT / "tests" / "limits.txt", r"^([\w.]+): (.+)$")
    return {name: (heading, what) for heading, name, what in found}


def test_the_page_and_the_code_have_the_same_figures():
    """A new limit gets a row in docs/limits.md, and a line in tests/limits.txt."""

    def value(name):
        module, _, constant = name.rpartition(".")
        return getattr(importlib.import_module(f"linx.{module}"), constant)

    page = rows(ROOT / "docs" / "limits.md", r"^\| ([^|]+) \| (\d[\d,]*) ?(\w*)[^|]*\|[^|]+\|$")
    stated = {
        (heading, what, int(number.replace(",", "")) * UNITS.get(unit, 1))
        for heading, what, number, unit in page
    }

    assert stated ^ {(*row, value(name)) for name, row in listed().items()} == set()


def test_each_limit_is_stated():
    named = re.compile(r"^([A-Z]\w*_LIMIT|MAX_\w+) = \d", re.M)
    limits = {
        ".".join([*file.relative_to(ROOT / "linx").with_suffix("").parts, name])
        for file in (ROOT / "linx").rglob("*.py")
        for name in named.findall(file.read_text(encoding="utf-8"))
    }

    assert limits and limits - listed().keys() == set()


@pytest.fixture
def cramped(cli, server):
    """Run linx with less memory than its input would fill. Returns its exit code and stderr."""
    cli.connect(server)

    def run(*args, stdin=os.devnull):
        command = ["sh", "-c", f'ulimit -d {MEMORY_KIB}; exec "$@"', "sh", BIN / "linx", *args]
        with open(stdin) as source:
            done = subprocess.run(
                command, stdin=source, capture_output=True, text=True, env=cli.env, cwd=cli.cwd
            )
        assert "MemoryError" not in done.stderr and "Unexpected" not in done.stderr, done.stderr
        return done.returncode, done.stderr

    return run


def vast(path):
    """A file of 8 GiB that takes no room."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(2**33)


@pytest.mark.parametrize("args", [["chat", "-f", "/dev/zero", "Hi"], ["chat"], ["--plain"]])
def test_endless_input(cramped, server, args):
    code, said = cramped(*args, stdin=os.devnull if "-f" in args else "/dev/zero")

    assert (code, server.bodies) == (2, []) and "over the limit of 20 MiB" in said


@pytest.mark.parametrize(
    ("first", "endless", "words"),
    [
        (b"data: ", b"x" * 2**20, "16 MiB"),
        (b"", b"data: " + b"x" * 2**20 + b"\n", "16 MiB"),
        (chunk(content="Hi"), b":" + b"x" * 2**20 + b"\n\n", "size limit"),
    ],
    ids=["line", "event", "reply"],
)
def test_an_endless_reply(cramped, server, first, endless, words):
    server.answer(Answer(itertools.chain([first], itertools.repeat(endless))))

    code, said = cramped("chat", "Hi")

    assert code == 1 and words in said and "Your message is kept" in said


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"rubbish": "x" * 2**20, "times": 2**13, "end": ""}, "64 MiB"),
        ({"rubbish": '{"jsonrpc":"2.0","params":' + "[" * 10**6}, "100 levels"),
    ],
    ids=["length", "nesting"],
)
def test_an_endless_protocol_message(cli, cramped, tmp_path, step, words):
    cli.configure(FakeAgent(tmp_path / "agent", fallback=[step]).toml())

    code, said = cramped("--backend", "fake", "--print", "Hi")

    assert code == 1 and words in said


def test_a_vast_output_and_a_vast_file_for_a_tool(cli, cramped, server):
    vast(cli.cwd / "vast.txt")
    flood = {"command": f"head -c {MEMORY_KIB * 1500} /dev/zero; echo the end"}
    server.answer(calls(("bash", flood), ("read", {"path": "vast.txt"})), says("Done."))

    assert cramped("--print", "--allow", "*", "Look")[0] == 0

    output, refusal = (text for role, text in server.sent() if role == "tool")
    assert len(output) < 51_000 and "the end" in output and "20 MiB" in refusal


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("docs/vast.md", None, "the limit is 50,000,000"),
        (".helloloop/backlog.json", None, "20 MiB"),
        (".helloloop/backlog.json", '{"tasks":' + "[" * 10**6, "nested too deeply"),
        (".helloloop/policy.json", None, "20 MiB"),
        ("../home/.solid/apps/linx/config.toml", None, "1 MiB"),
    ],
    ids=["docs", "backlog", "nesting", "policy", "config"],
)
def test_a_vast_file_of_the_loop(cli, cramped, name, content, words):
    project = LoopProject(cli)
    (cli.cwd / name).write_text(content) if content else vast(cli.cwd / name)

    code, said = cramped("loop", *project.arguments, "-y")

    assert (code, project.calls()) == (2, []) and words in said


@pytest.mark.parametrize(("count", "code"), [(10_000, 0), (10_001, 2)])
def test_the_longest_backlog_is_read_and_a_longer_one_is_refused(cli, cramped, count, code):
    chain = [task(f"t{n}", dependsOn=[f"t{n - 1}"] * bool(n)) for n in range(count)]
    LoopProject(cli).put("backlog.json", {"tasks": chain})

    found, said = cramped("loop", "next")

    assert found == code and ("at most 10,000 Tasks" in said) == bool(code)
