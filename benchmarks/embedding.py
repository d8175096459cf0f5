"""What it costs to import linx, and to put one of its bridges between two programs."""

import functools
import sys

import psutil

from benchmarks.harness import ROOT, Figure, compare, main, measure, sandbox
from tests.support.fake_sessions import configured_agent
from tests.support.rpc_client import RpcClient

MESSAGES = 2000


def run():
    with sandbox(from_wheel=True) as cli:
        yield _start_up(cli, "import linx", [cli.bin / "python", "-c", "import linx"], 1.5)
        yield _start_up(cli, "linx --help", [cli.bin / "linx", "--help"], 3)
        yield Figure("linx acp, a message", _acp(cli), "ms", 1, note="its own CPU")
        yield Figure("linx codex-sidecar, a message", _sidecar(cli), "ms", 1, note="its own CPU")


def _start_up(cli, work, command, limit):
    commands = [cli.bin / "python", "-c", "pass"], command
    jobs = (functools.partial(measure, argv, env=cli.env, cwd=cli.cwd) for argv in commands)
    python, ours = compare(*jobs, rounds=21)
    note = f"CPU {ours.cpu * 1000:.0f} ms; python -c pass {python.cpu * 1000:.0f} ms"
    return Figure(work, ours.cpu / python.cpu, limit=limit, note=note)


def _cpu_ms(client):
    return sum(psutil.Process(client.process.pid).cpu_times()[:2]) * 1000


def _acp(cli):
    """Tool calls with pauses between them, as deltas that wait would be merged."""
    calls = (
        {"sessionUpdate": "tool_call", "toolCallId": str(n), "title": "Look"}
        for n in range(MESSAGES)
    )
    steps = [step for call in calls for step in ({"update": call}, {"sleep": 0.001})]
    configured_agent(cli, fallback=steps)
    with RpcClient(cli.start("acp", "--backend", "fake")) as editor:
        editor.call("initialize", protocolVersion=1)
        session = editor.call("session/new", cwd=str(cli.cwd), mcpServers=[])["sessionId"]
        before = _cpu_ms(editor)
        editor.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "go"}])
        assert len(editor.received) > MESSAGES
        return (_cpu_ms(editor) - before) / MESSAGES


def _sidecar(cli):
    """One message at a time, there and back."""
    server = [sys.executable, ROOT / "tests/support/fake_app_server.py"]
    with RpcClient(cli.start("codex-sidecar", "--", *server)) as client:
        client.send(method="say", params={"method": "turn/started", "params": {"threadId": "t"}})
        client.next("turn/started")
        before = _cpu_ms(client)
        for number in range(MESSAGES // 2):
            client.send(method="note", params={"threadId": "t", "text": f"Message {number}"})
            client.next("heard")
        return (_cpu_ms(client) - before) / MESSAGES


if __name__ == "__main__":
    main(run)
