"""The promises of the Environment port, on the plain machine and in the sandbox."""

import asyncio
from pathlib import PurePath

import psutil
import pytest

from linx.domain.errors import BadInput
from linx.ports.acp import Disconnected
from tests.support.sandbox import Bench, sh


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.real)], ids=["plain", "bwrap"])
async def bench(request, tmp_path):
    made = Bench(tmp_path, sandbox=request.param)
    yield made
    await made.close()


def running(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if marker in (p.info["cmdline"] or ())]


async def test_a_command_works_in_the_folder_and_ends_with_its_own_code(bench):
    environment = bench.open()

    result = await sh(
        environment, 'echo 你好 > a.txt; pwd; echo "$X" >&2; exit 3', env={"X": "a\nb"}
    )

    assert result.exit_code == 3
    assert result.stdout == f"{environment.workspace}\n"
    assert result.stderr == "a\nb\n"
    assert (bench.work / "a.txt").read_text() == "你好\n"


async def test_a_missing_program_is_127(bench):
    environment = bench.open()

    result = await environment.run(["no-such"], cwd=str(bench.work), timeout=60, output_limit=999)

    assert result.exit_code == 127
    assert "no-such" in result.stderr


async def test_output_arrives_while_the_command_runs_and_holds_no_secret(bench):
    bench.env["MY_TOKEN"] = "tok-1234567890"
    (bench.work / "copy").write_text("tok-1234567890\n")
    seen = []

    def on_output(text):
        seen.append(text)
        (bench.work / "go").touch()

    script = 'echo "[$MY_TOKEN]"; cat copy; until [ -e go ]; do sleep 0.01; done'
    await sh(bench.open(), script, on_output=on_output)

    assert "".join(seen) == "[]\n[secret]\n"


async def test_a_stop_is_gentle_and_leaves_no_daemon(bench):
    started = asyncio.Event()
    script = (
        f"(exec -a '{bench.work}' setsid bash -c 'sleep 600; :' '{bench.work}' &) ; "
        # In a loop, as `sleep` may get its signal before the shell does.
        "trap ': > trapped; exit' TERM; echo up; while :; do sleep 600 & wait; done"
    )
    command = asyncio.create_task(sh(bench.open(), script, on_output=lambda _: started.set()))
    await started.wait()

    command.cancel()
    await asyncio.wait([command])

    assert (bench.work / "trapped").exists()
    assert running(str(bench.work)) == []


async def test_its_programs_share_a_temp_folder_and_loopback(bench):
    environment, port = bench.open(), asyncio.Queue()
    serve = (
        "import socket, tempfile; s = socket.create_server(('127.0.0.1', 0))\n"
        "with tempfile.NamedTemporaryFile('w', buffering=1) as f:\n"
        " f.write('shared\\n'); print(f'{s.getsockname()[1]} {f.name}', end='', flush=True)\n"
        " s.accept()[0].sendall(b'hello')"
    )
    server = asyncio.create_task(sh(environment, f'python -c "{serve}"', on_output=port.put_nowait))
    number, file = (await port.get()).split()

    result = await sh(environment, f"cat {file}; cat < /dev/tcp/127.0.0.1/{number}")

    assert result.stdout == "shared\nhello"
    assert (await server).exit_code == 0


async def test_a_launched_program_talks_on_its_stdio(bench):
    environment, stderr = bench.open(), []
    argv = ["bash", "-c", 'read line; echo "got $line"; echo bye >&2; exit 4']
    transport = await environment.launch(
        argv, cwd=environment.workspace, env=bench.env, on_stderr=stderr.append
    )

    transport.send("one")

    assert await transport.receive() == ["got one"]
    with pytest.raises(Disconnected, match="exited with code 4"):
        await transport.receive()
    assert "".join(stderr) == "bye\n"


async def test_file_tools_and_commands_see_the_same_files(bench):
    environment = bench.open()
    root, folders = PurePath(environment.workspace), environment.folders

    environment.files.write(root / "新/a.txt", "\ufeffone\r\n")
    await sh(environment, "ln -s 新 link")

    assert (await sh(environment, "cat 新/a.txt")).stdout == "\ufeffone\r\n"
    assert environment.files.read(root / "link/a.txt") == "\ufeffone\r\n"
    assert environment.files.read(root / "none") is None
    assert folders.resolve("link/a.txt", root) == root / "新/a.txt"
    assert folders.list(root).folders == ("link", "新")
    assert list(folders.walk(root / "新")) == [root / "新/a.txt"]
    assert folders.read(root / "新/a.txt") == "one\n"
    assert folders.is_file(root / "link/a.txt")
    assert not folders.is_folder(root / "link/a.txt")
    with pytest.raises(BadInput, match="not a regular file"):
        environment.files.read(root)
