"""`init`, `doctor`, the alert, the host plugins, and files as people save them."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import KEY, part
from tests.support.folders import contents, lay_out
from tests.support.loop import task
from tests.support.loop_command import TASKS, Shop
from tests.support.mailbox import PASSWORD, mailbox
from tests.support.repos import write
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(cli):
    return Shop(cli)


def test_init_adds_only_what_is_missing_and_doctor_passes(shop):
    shop.put("policy.json", {"maxLoopTasks": 9})

    added = shop("init").stdout
    lines = shop("doctor").stdout.splitlines()

    assert "backlog.json" in added and "policy.json" not in added
    assert shop.get("policy.json") == {"maxLoopTasks": 9}
    assert len(lines) == 8 and all(line.startswith("OK ") for line in lines)
    assert lines[0].startswith("OK   engine fake") and not shop.agent.prompts()


def test_doctor_names_every_fault_and_exits_1(shop):
    shop.put("backlog.json", {"tasks": [task("a", dependsOn=["b"]), task("b", dependsOn=["a"])]})
    write(shop.folder, {"policy.json": "{"})
    shop.settings({"notifications": {"email": {"enabled": True}}})

    report = json.loads(shop("doctor", "codex", "--host", "gemini", "--json", code=1).stdout)

    failed = {check["name"]: check["detail"] for check in report["checks"] if not check["ok"]}
    causes = {
        "engine codex": "npm install",
        "backlog.json": "cycle",
        "policy.json": "line 1",
        "settings.json": "smtp.host",
        "gemini plugin": "install --host gemini",
    }
    assert list(failed) == list(causes) and not report["ok"]
    assert all(cause in failed[name] for name, cause in causes.items())


async def test_doctor_sends_a_test_mail(shop, tmp_path):
    async with mailbox(tmp_path, "tls") as box:
        shop.settings(box.settings())
        env = {"SSL_CERT_FILE": box.authority}
        done = await asyncio.to_thread(shop, "doctor", "--test-mail", "--lang", "zh", env=env)

    assert "OK   test mail: sent to me@example.test" in done.stdout
    assert box.mails[0]["Subject"] == "[linx] 测试邮件"


@pytest.mark.parametrize("phase", ["analysis", "task"])
async def test_spent_recovery_is_a_mail_without_secrets_and_exit_4(shop, tmp_path, phase):
    steps = [{"stderr": f"env {PASSWORD}\n"}, {"error": f"401 Unauthorized: bad key {KEY}"}]
    shop.play({"phase": phase, "steps": steps}, {"phase": "probe", "steps": steps})
    async with mailbox(tmp_path, "starttls") as box:
        shop.settings(box.settings({"password": "", "passwordEnv": "MAIL_PW"}))
        env = {"SSL_CERT_FILE": box.authority, "MAIL_PW": PASSWORD, "OPENAI_API_KEY": KEY}
        done = await asyncio.to_thread(shop, "fake", "-y", env=env, code=4)

    (mail,) = box.mails
    body = mail.get_content()
    assert all(fact in body for fact in (str(shop.repo), f"Phase: {phase}", "auth", "bad key"))
    for text in (body, done.stdout, done.stderr):
        assert KEY not in text and PASSWORD not in text


def test_files_saved_on_windows_give_the_same_brief(shop):
    files = {
        ".helloloop/backlog.json": json.dumps({"tasks": [task("商", verify=[])]}, indent=2),
        ".helloloop/project.json": '{\n "constraints": ["只用标准库"]\n}\n',
        ".helloloop/policy.json": '{\n "maxTaskAttempts": 3\n}\n',
        ".helloagents/verify.yaml": "# 检查\ncommands:\n  - make test\n\n  - make lint\n",
    }
    write(shop.repo, files)
    clean = shop("next").stdout

    write(shop.repo, {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()})

    assert shop("next").stdout == clean
    assert "  - make test\n  - make lint\n" in clean and "只用标准库" in clean


def test_install_and_uninstall(cli):
    before = contents(lay_out(cli.user_home, **{".codex/config.toml": "# mine\n"}))

    cli("install", "--host", "all", command="helloloop")
    assert "--force" in cli("loop", "install", code=2).stderr
    report = cli("loop", "doctor", "--host", "all", cwd=cli.user_home, code=1).stdout
    assert report.count("plugin: installed") == 3 and "FAIL engine: No engine" in report
    cli("loop", "uninstall", "--host", "all")

    assert contents(cli.user_home, without=[".solid"]) == before


def test_the_command_in_the_skill_relays_the_sheet_and_then_detaches(shop):
    shop("install")
    skill = (shop.cli.user_home / "plugins/helloloop/skills/helloloop/SKILL.md").read_text()
    line = re.search(r"```sh\n(.*)\n```", skill)[1]

    def invoke(words):
        command, env = line.replace("WORDS", words), shop.cli.env
        return subprocess.run(
            command, shell=True, cwd=shop.repo, env=env, capture_output=True, encoding="utf-8"
        )

    asked = invoke("fake 先做登录 --confirm-engine")
    assert asked.returncode == 2 and "先做登录" in asked.stdout and "-y" in asked.stderr
    started = invoke("fake 先做登录 --confirm-engine -y")
    assert started.returncode == 0, started.stderr

    def status():
        return json.loads(shop("status", "--json").stdout)

    shop("watch")
    wait_until(lambda: not status()["holder"], "the run to end")
    assert (status()["state"], status()["summary"]["done"]) == ("finished", len(TASKS))
    assert shop.calls().count("analysis") == 1


@pytest.mark.real
@pytest.mark.parametrize(
    ("host", "program", "listing", "shown"),
    [
        (
            "codex",
            "codex .bin/codex",
            "plugin list",
            r"helloloop@local-plugins +installed, enabled",
        ),
        ("gemini", "gemini .bin/gemini", "extensions list", r"✓ helloloop"),
        (
            "claude",
            "claude-zed @anthropic-ai/claude-agent-sdk/cli.js",
            "plugin list",
            r"helloloop@helloloop-local[\s\S]*✔ enabled",
        ),
    ],
    ids=["codex", "gemini", "claude"],
)
def test_the_real_host_lists_the_plugin(cli, host, program, listing, shown):
    node = Path(shutil.which("node"))

    def listed():
        env = cli.env | {"PATH": os.pathsep.join([cli.env["PATH"], str(node.parent)])}
        command = [node, part(*program.split()), *listing.split()]
        done = subprocess.run(
            command, env=env, cwd=cli.cwd, input="", capture_output=True, encoding="utf-8"
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    cli("loop", "install", "--host", host)
    assert re.search(shown, listed())

    cli("loop", "uninstall", "--host", host)
    assert "helloloop" not in listed()
