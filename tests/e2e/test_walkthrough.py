"""docs/walkthrough.md, with its own commands, on a stand-in for GitHub and a scripted agent."""

import re
import shutil
import subprocess

import pytest

from tests.e2e.test_loop_real_agents import CODE
from tests.support import github
from tests.support.cli import ROOT
from tests.support.fake_agent import FakeAgent
from tests.support.gitea import WRITER
from tests.support.loop import analysis, answers, task, verdict, work
from tests.support.pull_requests import MET
from tests.support.repos import git, write

pytestmark = pytest.mark.slow


PAGE = (ROOT / "docs" / "walkthrough.md").read_text(encoding="utf-8")
BRANCH = "linx/plan"
COMMENT = "Give `total` a docstring."
QUICK_PYTEST = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "--assert=plain --tb=no"}
DOCUMENTED = CODE["cart"].replace("\n", '\n    """Add up the cart."""\n', 1)


@pytest.fixture
def server(tmp_path):
    with github.running(tmp_path / "forge") as running:
        yield running


def shop_agent(folder):
    def writes(**modules):
        files = ({"write": f"shop/{name}.py", "content": code} for name, code in modules.items())
        return [*files, {"text": "Written."}]

    entry = task("shop", verify=["pytest -q"], acceptance=["It follows the plan"])
    return FakeAgent(
        folder,
        answers("analysis", analysis(entry)),
        answers("final", analysis()),
        work("shop", writes(**CODE)),
        answers("review", verdict(entry), task="shop"),
        {"phase": "task", "match": COMMENT, "steps": writes(cart=DOCUMENTED)},
        answers("review", MET),
    )


def test_a_doc_becomes_a_reviewed_pull_request(cli, server, tmp_path):
    forge, shop = server.new_repo(), tmp_path / "shop"
    page = PAGE.replace("https://github.com", server.url).replace("ada/shop", forge.name)
    prepare, connect, start, read, again = re.findall(r"```sh\n(.*?)```", page, re.S)
    shutil.copytree(ROOT / "examples" / "shop", cli.cwd / "examples" / "shop")
    cli.configure(shop_agent(tmp_path / "agent").toml("codex"))
    # The reader's own git settings: a name, and a way to push.
    identity = "[user]\nname = Ada\nemail = ada@example.invalid\n"
    pushing = "[credential]\nhelper = store\n"
    login = server.url.replace("://", f"://ada:{server.token}@")
    write(cli.user_home, {".gitconfig": identity + pushing, ".git-credentials": f"{login}\n"})

    def shell(commands, typed="", cwd=shop):
        done = subprocess.run(
            ["bash", "-ec", commands],
            input=typed,
            env=cli.env | QUICK_PYTEST,
            cwd=cwd,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shell(prepare, cwd=cli.cwd)
    shell(f"{connect.strip()} --token-stdin", server.token)  # There is no terminal to paste into.
    shown = shell(start, "y\n")
    (pull,) = forge.pulls()
    assert re.search(r"```text\n(.*?)```", page, re.S)[1] in shown
    assert (pull["head"]["ref"], pull["draft"]) == (BRANCH, False)
    assert "Every task is proven" in pull["body"]
    result = shell(read)
    assert pull["html_url"] in result and "+def total(lines):" in result

    assert COMMENT in page
    forge.add_review(pull["number"], lines=[("shop/cart.py", 1, COMMENT)], by=WRITER)
    shell(again, "y\n")

    git(tmp_path, "clone", "-q", "-b", BRANCH, forge.folder, "reviewed")
    commits = git(tmp_path / "reviewed", "rev-list", "origin/main..").split()
    (answer,) = forge.comments(pull["number"])
    assert (len(forge.pulls()), len(commits)) == (1, 2) and commits[0] in answer
    assert (tmp_path / "reviewed" / "shop" / "cart.py").read_text() == DOCUMENTED
    assert "Ran 7 tests" in shell("python3 -m unittest 2>&1", cwd=tmp_path / "reviewed")
    assert git(shop, "status", "--porcelain", "--branch") == "## main...origin/main"
