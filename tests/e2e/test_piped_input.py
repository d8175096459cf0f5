"""What comes on stdin, from real shells and from parents that leave it open."""

import shutil
import socket
import subprocess

import pytest

from tests.support.raw_server import says


@pytest.fixture
def model(cli, server):
    cli.connect(server)
    server.answer(says("Because."))
    return server


def shell(cli, script, program="sh"):
    """The shell's own stdin is a pipe that stays open and silent."""
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([program, "-c", script], env=cli.env, cwd=cli.cwd, **pipes) as process:
        try:
            return process.wait(60)
        finally:
            process.kill()


# It writes only once linx has said something, which is when linx would once have gone on.
SLOW = "(until [ -s said ]; do sleep 0.1; done; echo LOG)"


@pytest.mark.parametrize(
    ("program", "script"),
    [
        ("sh", f"{SLOW} | linx chat why 2>said"),
        ("sh", f"{SLOW} | cat | sh -c 'linx --print why 2>said; exit $?'"),
        ("bash", f"linx chat why 2>said < <({SLOW})"),
        ("sh", f"mkfifo pipe; {SLOW} >pipe & linx chat why <pipe 2>said"),
    ],
    ids=["pipe", "wrapped", "substitution", "fifo"],
)
def test_a_slow_pipeline_is_waited_for(cli, model, program, script):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")

    assert shell(cli, script, program) == 0
    assert model.sent()[-1] == ("user", "why\n\nLOG\n")


def test_a_pipe_that_a_parent_left_open_is_not_waited_for(cli, model):
    assert shell(cli, "sleep 100 & linx chat why 2>said; code=$?; kill $!; exit $code") == 0
    assert model.sent()[-1] == ("user", "why")
    assert "only the prompt" in (cli.cwd / "said").read_text()


def test_nor_is_a_socket_as_node_gives_its_children(cli, model):
    ours, theirs = socket.socketpair()
    with ours, theirs, cli.start("chat", "why", stdin=theirs) as process:
        assert process.wait(60) == 0
    assert model.sent()[-1] == ("user", "why")


@pytest.mark.parametrize(
    "script",
    [
        "cat log | linx chat why",
        "linx --print why <log",
        "linx chat -f log why </dev/null",
        "linx --plain <log",
    ],
)
def test_a_log_with_a_stray_byte_is_sent(cli, model, script):
    (cli.cwd / "log").write_bytes(b"caf\xe9 " + "失败".encode() + b"\n")

    assert shell(cli, script) == 0
    assert "caf\ufffd 失败" in model.sent()[-1][1]


def test_a_key_with_a_stray_byte_is_refused(cli):
    assert shell(cli, r"printf 'sk-\351' | linx ai connect openai --api-key-stdin") == 2
