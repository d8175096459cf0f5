"""A backlog costs time and memory in proportion to its size, and one past a limit is refused."""

import json
import subprocess

import pytest

from linx.domain.delivery.backlog import MAX_TASKS
from tests.support.cli import BIN
from tests.support.loop import LoopProject

pytestmark = pytest.mark.slow


MEMORY_KIB = 400 * 1024
HALF = MAX_TASKS // 2


def status(cli, text):
    """Run `status --json` on a backlog, with little memory."""
    (LoopProject(cli).folder / "backlog.json").write_text(text)
    limited = ["sh", "-c", f'ulimit -d {MEMORY_KIB}; exec "$@"', "sh", BIN / "linx"]
    command = [*limited, "loop", "status", "--json"]
    return subprocess.run(command, capture_output=True, text=True, env=cli.env, cwd=cli.cwd)


@pytest.mark.parametrize(
    ("keys", "hindrance", "count"),
    [
        (lambda n: {"dependsOn": [f"t{(n + 1) % MAX_TASKS}"]}, "cycle", MAX_TASKS),
        (lambda n: {"stage": "test" if n < HALF else "product"}, "stage", HALF),
    ],
)
def test_tasks_that_all_wait_for_each_other_name_only_a_few(cli, keys, hindrance, count):
    done = status(cli, json.dumps([{"id": f"t{n}", **keys(n)} for n in range(MAX_TASKS)]))

    obstacles = json.loads(done.stdout)["obstacles"]
    assert [each["hindrance"] for each in obstacles] == [hindrance] * count
    assert max(len(each["names"]) for each in obstacles) < 10


@pytest.mark.parametrize(
    ("form", "item", "count", "words"),
    [
        ('{"tasks": [%s]}', "{}", 6_000_000, "more than 1,000,000 values"),
        ('{"tasks": [], "notes": [%s]}', "[]", 6_000_000, "more than 1,000,000 values"),
        ('{"tasks": [%s]}', "{}", 400_000, "at most 10,000 Tasks"),
        ('[{"id": "a", "blockedBy": [%s]}]', '"b"', 900_000, "more than 10,000 items"),
    ],
)
def test_a_backlog_of_countless_small_values_is_refused(cli, form, item, count, words):
    done = status(cli, form % ",".join([item] * count))

    assert done.returncode == 2
    assert words in done.stderr


def test_commas_in_text_do_not_count_as_values(cli):
    assert status(cli, json.dumps([{"id": "a", "goal": "," * 2_000_000}])).returncode == 0
