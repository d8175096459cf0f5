import json
import subprocess

import pytest

from tests.support.cli import KEY
from tests.support.fake_agent import FakeAgent


def failures(cli, code, **options):
    report = json.loads(cli("doctor", "--json", code=code, **options).stdout)
    return {check["name"]: check["detail"] for check in report["checks"] if not check["ok"]}


def test_a_healthy_installation_passes_and_no_model_is_asked(cli, scripted, tmp_path):
    cli.connect(model := scripted())
    cli.configure(FakeAgent(tmp_path / "agent").toml())
    shown = cli("doctor").stdout
    assert all(line.startswith("OK") for line in shown.splitlines())
    assert all(name in shown for name in ("Python", "gw/m", "backend fake", "git", "npm install"))
    assert (KEY in shown, model.requests()) == (False, [])


def test_with_nothing_that_could_answer_it_names_the_ways_to_get_a_model(cli):
    assert "linx ai connect" in failures(cli, 1)["model"]


def test_each_failure_has_its_remedy(cli, scripted):
    cli.connect(scripted())
    cli.configure('[backends.gone]\ncommand = ["no-such-agent"]')
    cli.home.chmod(0o755)
    found = failures(cli, 1, env={"PATH": "/nowhere"})
    assert list(found) == ["linx home", "backend gone", "git"]
    assert "chmod 700" in found["linx home"]
    assert "no-such-agent" in found["backend gone"]
    assert "Install 2.38" in found["git"]


def test_a_damaged_pod_and_config_do_not_stop_the_other_checks(cli):
    cli.configure("model = ")
    (cli.home / "pod.sqlite").touch(0o600)
    (cli.home / "pod.sqlite").write_bytes(b"not a database" * 100)
    found = failures(cli, 1)
    assert "linx doctor --restore" in found["embedded Pod"]
    assert "line 1" in found["config.toml"] or "end of document" in found["config.toml"]


@pytest.mark.parametrize(
    ("program", "words", "expected"),
    [
        ("linx", ["ai", "con"], "connect"),
        ("linx", ["--list"], "--list-backends"),
        ("helloloop", ["run-o"], "run-once"),
        ("linx", ["chat", "-f", "trace."], "trace.log"),
        ("linx", ["pod", "export", "tra"], "traces"),
        ("linx", ["--backend", "cl"], "claude"),
        ("linx", ["loop", "codex", "trace."], "trace.log"),
        ("helloloop", ["codex", "--jo"], "--jobs"),
    ],
)
def test_bash_completes_commands_flags_and_paths(cli, program, words, expected):
    (cli.cwd / "trace.log").touch()
    (cli.cwd / "traces").mkdir()
    script = cli("completion", "bash", "--program", program).stdout
    call = f"COMP_WORDS=({program} {' '.join(words)}); COMP_CWORD={len(words)}; _shtab_{program}"
    done = subprocess.run(
        ["bash"],
        input=f'{script}\n{call}\necho "${{COMPREPLY[@]}}"',
        cwd=cli.cwd,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == [expected]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_scripts_know_the_same_grammar(cli, shell):
    script = cli("completion", shell).stdout
    assert all(word in script for word in ("codex-sidecar", "approval-timeout", "run-once"))
