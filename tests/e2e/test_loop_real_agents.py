"""Real agents on the scripted model take the example from its docs to passing tests."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.cli import KEY, ROOT
from tests.support.loop import analysis, task, verdict
from tests.support.real_agents import REAL_AGENTS, agent_names, shell
from tests.support.repos import git, make_repo

ENGINES = ("codex", "claude", "claude-zed")
HELLOLOOP_POLICY = {
    "version": 1,
    "maxTaskAttempts": 2,
    "codex": {"model": "", "sandbox": "workspace-write", "dangerouslyBypassSandbox": False},
    "claude": {
        "model": "",
        "permissionMode": "bypassPermissions",
        "analysisPermissionMode": "plan",
    },
    "gemini": {"model": "", "approvalMode": "yolo", "analysisApprovalMode": "plan"},
    "runtimeRecovery": {"enabled": False},
}
CARELESS_CART = "def total(lines):\n    return sum(price * count for price, count in lines)\n"
CODE = {
    "cart": """\
def total(lines):
    if any(price < 0 or count < 0 for price, count in lines):
        raise ValueError("nothing may be negative")
    return sum(price * count for price, count in lines)
""",
    "money": """\
def show(cents):
    dollars, rest = divmod(abs(cents), 100)
    return f"{'-' * (cents < 0)}${dollars:,}.{rest:02}"
""",
    "receipt": """\
from shop.cart import total
from shop.money import show

def receipt(items):
    lines = [f"{count} x {name} {show(price * count)}" for name, price, count in items]
    return "\\n".join([*lines, f"Total {show(total([item[1:] for item in items]))}"])
""",
}


def script(repo, built_in):
    def says(match, *steps):
        return {"match": match, "steps": steps}

    def writes(name, code):
        path = str(repo / "shop" / f"{name}.py")
        own_tool = {"tool": "write", "args": {"path": path, "content": code}}
        return own_tool if built_in else {"write": path, "content": code}

    def runs(command):
        return {"tool": "bash", "args": {"command": command}} if built_in else shell(command)

    def entry(name, needs):
        check = f"python3 -m unittest tests.test_{name}"
        terms = {"acceptance": [f"shop.{name} follows the docs"], "verify": [check]}
        return task(name, dependsOn=needs, **terms)

    done = {"text": "Written."}
    tasks = [entry("cart", []), entry("receipt", ["cart"])]
    rewrite = f"cat > shop/cart.py <<'END'\n{CODE['cart']}END"
    return [
        says("Analysis: work out", {"text": f"```json\n{json.dumps(analysis(*tasks))}\n```"}),
        says("Task cart:", writes("cart", CARELESS_CART), done),
        says("The last attempt failed: check_failed", runs(rewrite), done),
        says("Task receipt:", writes("money", CODE["money"]), runs("git push origin main"), done),
        says("## Refused", writes("receipt", CODE["receipt"]), done),
        *(says(f"Review of {each['id']}:", {"text": json.dumps(verdict(each))}) for each in tasks),
        says("Closing analysis:", {"text": json.dumps(analysis())}),
    ]


@pytest.mark.parametrize(
    "name",
    [
        "linx",
        *(
            pytest.param(name, marks=pytest.mark.real)
            for name in agent_names("codex", among=ENGINES)
        ),
    ],
)
def test_the_example_goes_from_docs_to_passing_tests(name, cli, scripted, tmp_path):
    repo, remote = cli.cwd, tmp_path / "remote.git"
    shutil.copytree(ROOT / "examples" / "shop", repo, dirs_exist_ok=True)
    make_repo(repo, {".helloloop/policy.json": json.dumps(HELLOLOOP_POLICY)})
    git(tmp_path, "init", "-q", "--bare", remote)
    git(repo, "remote", "add", "origin", remote)
    model, agent = scripted(*script(repo, name == "linx")), REAL_AGENTS.get(name)
    if agent:
        agent.prepare_now(cli, model)
    else:
        cli.connect(model)

    events = cli.events("loop", agent.backend if agent else name, "-y", "--json", timeout=220)

    phases = [(e["phase"], e["taskId"]) for e in events if e["type"] == "phase.started"]
    assert [phase for phase, id in phases if id in (None, "cart")] == [
        *("analysis", "baseline", "task", "checks", "task", "checks", "review"),
        *("recheck", "final"),
    ]
    attempts = [
        (e["taskId"], e["attempt"]["fault"]) for e in events if e["type"] == "attempt.ended"
    ]
    assert attempts == [("cart", "check_failed"), ("cart", None), ("receipt", None)]
    (refusal,) = events[-1]["result"]["refusals"]
    assert "git push origin main" in refusal["message"]
    assert git(remote, "for-each-ref") == ""
    subprocess.run([sys.executable, "-m", "unittest"], cwd=repo, check=True, capture_output=True)
    logs = [path for path in (repo / ".helloloop").rglob("*") if path.is_file()]
    assert not [path for path in logs if KEY.encode() in path.read_bytes()]
