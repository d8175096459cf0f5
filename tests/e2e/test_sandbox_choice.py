"""Asking for the sandbox, on a machine where it cannot start."""

import os
import tomllib

import pytest

from linx.adapters.system.config import save_sandbox_choice
from linx.domain.sandbox import SandboxUnavailable
from linx.frontends.cli.parser import parse
from tests.support.loop import LoopProject, task
from tests.support.repos import write

ENABLED = "[sandbox]\nenabled = true\n"


@pytest.fixture
def project(cli):
    folder = cli.cwd.parent / "bin"
    write(folder, {"bwrap": "#!/bin/sh\necho 'bwrap: No permissions for a namespace' >&2; exit 1"})
    (folder / "bwrap").chmod(0o755)
    cli.env["PATH"] = f"{folder}{os.pathsep}{cli.env['PATH']}"
    project = LoopProject(cli)
    project.script(task("a"))
    return project


@pytest.mark.parametrize(
    "command",
    [
        "loop fake -y --sandbox",
        "--backend fake --sandbox --print hello",
        "acp --backend fake --sandbox",
        "sandbox -- touch made",
    ],
)
def test_it_is_exit_2_before_anything_runs(project, command):
    done = project.cli(*command.split(), code=2)

    assert "sandbox" in done.stderr
    assert not project.agent.starts()
    assert not (project.repo / "made").exists()


async def test_the_config_is_the_default_whatever_the_repo_says(project):
    project.cli.configure(project.agent.toml() + ENABLED)
    project.policy(sandbox=False, fake={"sandbox": False, "dangerouslyBypassSandbox": True})
    project.put("backlog.json", {"tasks": [task("a")]})
    write(project.repo, {"config.toml": "[sandbox]\nenabled = false\n"})

    async with project.open() as client:
        with pytest.raises(SandboxUnavailable):
            await project.planning(client)
        with pytest.raises(SandboxUnavailable):
            await client.loop.run_tasks(project.repo, engine="fake")
        with pytest.raises(SandboxUnavailable):
            async with client.session("fake", cwd=project.repo) as session:
                await session.prompt("hello")

    assert not project.agent.starts()


async def test_the_callers_no_beats_the_config(project):
    project.cli.configure(project.agent.toml() + ENABLED)

    assert (await project.run(sandbox=False)).ok


@pytest.mark.parametrize(("config", "ok"), [("", True), (ENABLED, False)])
async def test_doctor_fails_only_for_one_who_asked_for_it(project, config, ok):
    project.cli.configure(config)

    async with project.open() as client:
        found = {each.name: each for each in await client.doctor()}["sandbox"]

    assert found.ok is ok
    assert "sandbox" in found.detail


def test_a_path_with_a_variable_is_refused_and_not_ignored(cli):
    cli.configure('[sandbox]\nread = ["$HOME/sdk"]\n')

    assert "only ~ is expanded" in cli("sandbox", "--", "true", code=2).stderr


def test_the_sidecar_says_that_it_confines_nothing(cli):
    cli.configure(ENABLED)

    assert "cannot confine Codex" in cli("codex-sidecar", "--", "cat", code=None).stderr


@pytest.mark.parametrize(
    "words",
    ["sandbox ideas please", "sandbox --print", "--plain sandbox it", "sandbox --backend x -- -v"],
)
def test_other_words_with_sandbox_stay_a_prompt(words):
    assert parse(words.split()).prompt[0] == "sandbox"


def test_the_commands_own_options_come_after_the_dashes():
    args = parse(["sandbox", "--allow", "fetch:a.test", "--", "ls", "--help", "--", "x"])

    assert args.agent_args == ["ls", "--help", "--", "x"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        '# 我的设置\nmodel = "m"  # fast\n\n[approvals]\nallow = []\n',
        '\ufeff# mine\r\n[Sandbox]\r\nhosts = ["a.test"]\r\n',
    ],
)
def test_the_answer_is_added_to_the_config_as_it_is(tmp_path, text):
    (path := tmp_path / "config.toml").write_bytes(text.encode())

    save_sandbox_choice(path, True)

    saved = path.read_bytes().decode()
    assert saved.startswith(text)
    assert tomllib.loads(saved.lstrip("\ufeff").lower())["sandbox"]["enabled"] is True
