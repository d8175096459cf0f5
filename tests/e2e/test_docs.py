"""The manual is run, not only read."""

import re
import shlex
import subprocess
import sys
import textwrap

import pytest

from linx.adapters.system.config import load_config
from linx.frontends.cli.parser import parse
from tests.support.cli import ROOT
from tests.support.loop import LoopProject, task

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
RUN_WITH_AWAIT = """
import ast, asyncio, sys
import linx
code = compile(sys.stdin.read(), "the page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if waits := eval(code, {"linx": linx}):
    asyncio.run(waits)
"""


def blocks(language):
    return [
        pytest.param(page.name, code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
        )
    ]


@pytest.mark.parametrize(("page", "code"), blocks("python"))
def test_the_python_runs(cli, scripted, tmp_path, page, code):
    """In a folder with the project `shop`, a connected model, and the fake agent as `codex`."""
    project = LoopProject(cli)
    project.script(task("cart"))
    cli.configure(project.agent.toml() + project.agent.toml("codex"))
    cli.connect(scripted())
    (tmp_path / "shop").symlink_to(cli.cwd)
    if page == "loop-results.md":
        # In the manual of 0.1.0, this page's example undoes a Task.
        cli("loop", *project.arguments, "-y")
    command = [sys.executable, "-c", RUN_WITH_AWAIT]
    if "pytest" in code:
        (tmp_path / "test_page.py").write_text(code)
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "test_page.py"]
    env = cli.env | {"PYTHONPATH": str(ROOT / "examples")}

    done = subprocess.run(
        command, input=code, env=env, cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr


def test_the_python_and_the_examples_pass_a_strict_type_check(tmp_path):
    for block in blocks("python"):
        body = textwrap.indent(block.values[1], "    ")
        name = re.sub(r"\W", "_", block.id)
        (tmp_path / f"{name}.py").write_text(f"import linx\nasync def main() -> None:\n{body}")
    files = [*tmp_path.glob("*.py"), *EXAMPLES]
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *files]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def test_the_manual_and_the_examples_name_only_public_modules():
    text = "".join(file.read_text(encoding="utf-8") for file in PAGES + EXAMPLES)
    imported = set(re.findall(r"^\s*(?:from|import) (linx[\w.]*)", text, re.M))
    assert imported == {"linx", "linx.events", "linx.extend", "linx.types"}


@pytest.mark.parametrize(("page", "code"), blocks("toml"))
def test_the_config_loads(tmp_path, page, code):
    (tmp_path / "config.toml").write_text(code, encoding="utf-8")
    assert load_config(tmp_path / "config.toml") != load_config(tmp_path / "missing.toml")


def command_lines():
    code = "\n".join(block.values[1] for block in blocks("sh")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|\| )((?:linx|helloloop|scripts/run) [^\n|<>&\[]*)$", code, re.M)
    return sorted(set(lines))


@pytest.mark.parametrize("line", command_lines())
def test_the_commands_parse(line):
    program, *words = shlex.split(line, comments=True)
    assert parse(words, program).run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    def anchors(target):
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_names_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
