import getpass
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.cli import ROOT
from tests.support.fake_agent import FakeAgent
from tests.support.mcp_server import AwkwardServer

EXAMPLES = ROOT / "examples"
CART = """def total(lines):
    if any(price < 0 or quantity < 0 for price, quantity in lines):
        raise ValueError("negative")
    return sum(price * quantity for price, quantity in lines)
"""


def example(cli, name, *args):
    command = [sys.executable, EXAMPLES / name, *args]
    return subprocess.Popen(command, env=cli.env, cwd=cli.cwd, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("path", "content", "code"), [("shop/cart.py", CART, 0), ("tests/test_cart.py", "", 1)]
)
def test_the_ci_job_passes_only_by_a_fix_within_its_rules(cli, scripted, path, content, code):
    shutil.copytree(EXAMPLES / "shop", cli.cwd, dirs_exist_ok=True)
    steps = [
        {"tool": "write", "args": {"path": path, "content": content}},
        {"text": "It passes now."},
    ]
    cli.connect(scripted({"match": "fails", "steps": steps}))

    with example(cli, "fix_in_ci.py", "linx", "shop", "python3 -m unittest tests.test_cart") as job:
        said = job.communicate()[0]

    assert (job.returncode, "Refused:" in said) == (code, code == 1)


def test_the_bot_approves_its_commands_and_no_other(cli, tmp_path):
    steps = [{"run": "touch a"}, {"run": "touch a && touch b"}]
    agent = FakeAgent(tmp_path / "agent", {"match": "go", "steps": steps[:1]}, fallback=steps[1:])
    cli.configure(agent.toml())

    with example(cli, "approval_bot.py", "touch a") as bot:
        try:
            cli("--backend", "fake", "-p", "go", "--approval-timeout", "60")
            cli("--backend", "fake", "-p", "more", "--approval-timeout", "2", code=2)
        finally:
            bot.terminate()
        assert bot.stdout.read() == "approved touch a\n"
    assert [path.name for path in cli.cwd.iterdir()] == ["a"]


@pytest.mark.real
def test_an_agent_behind_ssh_is_a_backend(cli, tmp_path):
    """The other machine is a real sshd on a pipe, whose `codex-acp` is the fake agent."""
    sshd = shutil.which("sshd", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    assert sshd, "sshd is missing: install OpenSSH's server"
    agent = FakeAgent(tmp_path / "agent", fallback=[{"run": "touch built"}, {"text": "Built."}])
    agent.install(tmp_path / "there", "codex-acp")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name])
    (tmp_path / "sshd").write_text(
        f"HostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\nStrictModes no\n"
        f"ForceCommand PATH={tmp_path}/there:$PATH; $SSH_ORIGINAL_COMMAND\n"
    )
    (tmp_path / "ssh").write_text(
        f"Host buildbox\nUser {getpass.getuser()}\nIdentityFile {tmp_path}/user\n"
        f"UserKnownHostsFile {tmp_path}/known\nStrictHostKeyChecking accept-new\n"
        f"ProxyCommand {sshd} -i -f {tmp_path}/sshd\n"
    )
    # ssh finds its settings through the password database, not through HOME.
    settings = f'["ssh", "-F", "{shlex.quote(str(tmp_path / "ssh"))}",'
    cli.configure((EXAMPLES / "remote_agent.toml").read_text().replace('["ssh",', settings))

    assert cli("--backend", "remote", "--plain", input="build\ny\n").stdout == "Built.\n"
    assert (cli.cwd / "built").exists()
    assert "SSH_CONNECTION" in agent.starts()[0]["env"]


def output_of(cli, name, *args):
    with example(cli, name, *args) as program:
        said = program.communicate()[0]
    assert program.returncode == 0
    return said


def test_a_refund_over_the_limit_is_refused_with_a_reason(cli, scripted):
    steps = [
        {"tool": "python__order_total", "args": {"order": 7}},
        *({"tool": "python__refund", "args": {"order": 7, "dollars": n}} for n in (120, 50)),
        {"text": "Part is refunded."},
    ]
    model = scripted({"match": "Refund", "steps": steps})
    cli.connect(model)

    said = output_of(cli, "python_tools.py", "Refund order 7")

    assert said == "Refunded $50.00 for order 7\nPart is refunded.\n"
    assert "Refund at most $50" in model.requests()[-1]["body"]["messages"][-3]["content"]


def test_one_session_gets_an_mcp_server(cli, scripted, tmp_path):
    steps = [{"tool": "notes__look_up"}, {"text": "Nothing new."}]
    cli.connect(scripted({"match": "notes", "steps": steps}))
    notes = AwkwardServer(tmp_path)

    said = output_of(cli, "mcp_session.py", "Read my notes", *notes.command)

    assert said == "[notes/look_up]\nNothing new."
    assert notes.called == ["look_up"]


def test_a_review_comes_as_data_with_its_cost(cli, scripted):
    reply = {"text": '{"findings": [{"line": 2, "problem": "It rounds."}]}', "cost": 0.0125}
    cli.connect(scripted({"match": "Review", "steps": [reply], "side_requests": True}))

    finding, cost = output_of(cli, "structured_review.py", "cart.py").splitlines()

    assert finding == "cart.py:2: It rounds."
    assert cost.endswith("tokens, $0.0125")
