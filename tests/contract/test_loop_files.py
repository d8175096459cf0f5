"""The files of `.helloloop/` and `verify.yaml`, as people save them."""

import json

import attrs
import pytest

from linx.adapters.helloloop.repo_files import HelloLoopFolders
from linx.domain.delivery.policy import Policy
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from tests.support.repos import write

VERIFY, POLICY = ".helloagents/verify.yaml", ".helloloop/policy.json"


def files_of(repo):
    return HelloLoopFolders(repo / "home", Secrets()).of(str(repo))


def test_a_secret_is_masked_in_all_that_linx_adds_and_stays_in_what_the_user_wrote(tmp_path):
    secrets, key = Secrets(), "sk-planted-0123456789"
    secrets.add(key)
    write(
        tmp_path,
        {".helloloop/backlog.json": json.dumps({"tasks": [{"id": "a", "title": f"Use {key}"}]})},
    )
    files = HelloLoopFolders(tmp_path / "home", secrets).of(str(tmp_path))
    own = files.backlog()["a"]

    files.write_tasks(
        lambda written: written.put(
            attrs.evolve(own, goal=f"Try {key}"), attrs.evolve(own, id="b", goal=key)
        )
    )
    files.mark(attrs.evolve(own, last_failure=f"{key} was refused"))
    files.write_status({"message": key}, key)
    files.log("a", {"check.log": key})

    texts = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert "".join(texts).count(key) == 1
    assert files.backlog()["a"].title == f"Use {key}"
    assert files.backlog()["a"].last_failure == "[secret] was refused"


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("\ufeffcommands:\r\n  - npm test\r\n\r\n  # - old\r\n", ["npm test"]),
        ("- \"npm run lint\"\n- 'echo 好'\n", ["npm run lint", "echo 好"]),
        (
            '- grep -q "a: b" f\n- [ -f x ]\n- "./my app" -v\n',
            ['grep -q "a: b" f', "[ -f x ]", '"./my app" -v'],
        ),
        ("commands: []\n", []),
    ],
)
def test_each_command_line_is_a_check(tmp_path, text, commands):
    write(tmp_path, {VERIFY: text})

    assert list(files_of(tmp_path).default_checks()) == commands


@pytest.mark.parametrize(
    "text", ["commands: [npm test]", "- |\n  npm test", "npm test", "-npm test"]
)
def test_a_check_in_another_form_is_refused_not_lost(tmp_path, text):
    write(tmp_path, {VERIFY: text})

    with pytest.raises(BadInput, match="line 1 is not a `- command` line"):
        files_of(tmp_path).default_checks()


def test_init_writes_the_defaults(tmp_path):
    files = files_of(tmp_path)

    assert "policy.json" in files.init() and files.init() == []
    assert files.policy() == Policy()


def test_a_policy_chooses_a_model_but_no_program_or_mode(tmp_path):
    text = '{"claude": {"model": "opus", "executable": "./x", "permissionMode": "plan"}}'
    write(tmp_path, {POLICY: text})

    policy = files_of(tmp_path).policy()

    assert policy.models == {"claude": "opus"}
    assert policy.ignored == {"claude": ("executable", "permissionMode")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"maxTaskAttempts": 0}', "maxTaskAttempts must be a number from 1"),
        ('{"runtimeRecovery": {"maxIdleSeconds": NaN}}', "runtimeRecovery.maxIdleSeconds must be"),
        ('{"stopOnFailure": "no"}', "must be true or false"),
        ("[]", "one JSON object"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    write(tmp_path, {POLICY: text})

    with pytest.raises(BadInput, match=cause):
        files_of(tmp_path).policy()
