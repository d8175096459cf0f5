import asyncio
import os
import shlex
import subprocess
import sys

import pytest

from linx.adapters.system.children import Children, ProcessRunner, start_time
from linx.domain.masking import Secrets
from tests.support.cli import KEY
from tests.support.processes import alive, pid_in
from tests.support.waiting import until

PYTHON = shlex.quote(sys.executable)
DETACH = f"{PYTHON} -S -c 'import os; os.setsid(); os.system(\"sleep 300 & echo $! >pid\")'"


@pytest.fixture
def run(tmp_path):
    secrets = Secrets()
    secrets.add(KEY)
    env = {"PATH": os.defpath, "SOME_KEY": KEY, "PLAIN": "kept"}
    runner = ProcessRunner(Children(tmp_path / "run"), env, secrets)

    def run(command, **options):
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        return runner.run(
            argv, **{"cwd": str(tmp_path), "timeout": 60, "output_limit": 1000} | options
        )

    return run


async def test_both_streams_and_the_exit_code_come_back(run, tmp_path):
    result = await run(
        "cat; echo 你好 $PLAIN $ADDED $SOME_KEY; echo no >&2; exit 3", env={"ADDED": "x"}
    )

    assert (result.exit_code, result.stdout, result.stderr) == (3, "你好 kept x\n", "no\n")
    assert list((tmp_path / "run").iterdir()) == []


async def test_long_output_keeps_both_ends_and_no_part_of_a_secret(run):
    result = await run(f"printf first{KEY}; yes | head -c 3000000; printf last", output_limit=30)

    assert result.stdout.startswith("first[secret]")
    assert result.stdout.endswith("last")
    assert "2999987 bytes left out" in result.stdout


@pytest.mark.parametrize("argv", [["no-such-program"], ["/"], ["echo", "a\0b"]])
async def test_a_program_that_cannot_start_is_127(run, tmp_path, argv):
    result = await run(argv)

    assert result.exit_code == 127
    assert result.stderr.startswith(f"Cannot start {argv[0]}")
    assert list((tmp_path / "run").iterdir()) == []


async def test_a_time_out_has_no_exit_code(run):
    assert (await run("sleep 300", timeout=0.05)).exit_code is None


@pytest.mark.parametrize(
    "leave", ["sleep 300 & echo $! >pid", "env -i sleep 300 & echo $! >pid", DETACH]
)
async def test_nothing_outlives_a_command_that_ends(run, tmp_path, leave):
    assert (await run(leave)).exit_code == 0
    assert not alive(pid_in(tmp_path / "pid"))


async def test_nothing_outlives_a_cancel_even_if_it_ignores_signals(run, tmp_path):
    running = asyncio.create_task(run(f"trap '' TERM; {DETACH}; touch ready; sleep 300"))
    await until((tmp_path / "ready").exists)

    running.cancel()
    await asyncio.wait([running])

    assert not alive(pid_in(tmp_path / "pid"))


async def test_a_start_leaves_the_children_of_a_live_linx(run, tmp_path):
    other = Children(tmp_path / "run")
    child = await other.spawn(["sleep", "300"], cwd="/", env={"PATH": os.defpath})

    await run("true")

    assert child.exit_code is None
    await other.close()
    assert child.exit_code == -15


@pytest.mark.parametrize(("age", "survives"), [(0, False), (3600, True)])
async def test_a_dead_linxs_record_ends_its_child_but_not_a_reused_pid(
    run, tmp_path, age, survives
):
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as process:
        record = tmp_path / "run" / "LINX_CHILD_0"
        record.parent.mkdir()
        record.write_text(f"{process.pid} {start_time(process.pid) - age}")

        await run("true")

        survived = alive(process.pid)
        process.kill()
    assert survived == survives
    assert not record.exists()
