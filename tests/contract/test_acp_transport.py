"""The ACP transport's promises, with an echo at the other end."""

import asyncio
import contextlib
import os
import sys

import pytest

from linx.adapters.acp.transports import ProcessLauncher
from linx.adapters.system.children import Children
from linx.domain.masking import Secrets
from linx.ports.acp import MESSAGE_LIMIT, Disconnected
from tests.support.cli import KEY
from tests.support.memory_transport import MemoryTransport

ECHO = """
import sys
for line in sys.stdin.buffer:
    if line == b"bye\\n":
        break
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
"""


@pytest.fixture
async def launch(tmp_path):
    children, secrets, stderr = Children(tmp_path / "run"), Secrets(), []
    secrets.add(KEY)

    def start(*argv):
        launcher = ProcessLauncher(children, secrets)
        return launcher.launch(argv, cwd=str(tmp_path), env=os.environ, on_stderr=stderr.append)

    start.stderr = stderr
    yield start
    await children.close()


async def echo(transport):
    with contextlib.suppress(Disconnected):
        while True:
            for line in await transport.receive():
                if line == "bye":
                    return await transport.close()
                transport.send(line)


@pytest.fixture(params=["process", "memory"])
async def transport(request, launch):
    if request.param == "process":
        near = await launch(sys.executable, "-S", "-c", ECHO)
        yield near
        await near.close()
    else:
        near, far = MemoryTransport.pair()
        echoing = asyncio.create_task(echo(far))
        yield near
        await near.close()
        await echoing


async def receive(transport, count):
    lines = []
    while len(lines) < count:
        lines += await transport.receive()
    return lines


async def test_lines_arrive_whole_and_in_order(transport):
    lines = ["你好\u2028世界\x0c\x85", "", "é" * 3_000_000, *map(str, range(20_000))]
    for line in lines:
        transport.send(line)

    assert await receive(transport, len(lines)) == lines


async def test_what_came_before_the_end_is_delivered_first(transport):
    transport.send("last words")
    transport.send("bye")

    assert await transport.receive() == ["last words"]
    with pytest.raises(Disconnected):
        await transport.receive()


async def test_a_cancelled_receive_loses_nothing(transport):
    waiting = asyncio.create_task(transport.receive())
    await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    transport.send("kept")

    assert await transport.receive() == ["kept"]


async def test_closing_wakes_a_reader_and_later_lines_are_dropped(transport):
    waiting = asyncio.create_task(transport.receive())
    await transport.close()
    transport.send("too late")

    with pytest.raises(Disconnected):
        await waiting


async def test_a_line_over_the_limit_is_refused():
    near, far = MemoryTransport.pair()
    far.send("x" * MESSAGE_LIMIT)
    assert [len(line) for line in await near.receive()] == [MESSAGE_LIMIT]

    far.send("x" * (MESSAGE_LIMIT + 1))
    with pytest.raises(Disconnected, match="over the limit of 64 MiB"):
        await near.receive()


@pytest.mark.parametrize(
    ("ending", "report"),
    [
        ("exit 3", "exited with code 3"),
        ("kill -9 $$", "ended by signal 9"),
        ("exec sleep 200 >&-", "closed its output"),
    ],
)
async def test_the_end_of_a_process_is_reported_after_its_masked_stderr(launch, ending, report):
    transport = await launch("sh", "-c", f"printf 'no end \\377'; echo bad {KEY} >&2; {ending}")

    assert await transport.receive() == ["no end \ufffd"]
    with pytest.raises(Disconnected, match=report):
        await transport.receive()
    assert "".join(launch.stderr) == "bad [secret]\n"


async def test_a_program_that_cannot_start_says_why(launch, tmp_path):
    with pytest.raises(Disconnected, match=r"could not be started.*No such file"):
        await launch(str(tmp_path / "missing"))
