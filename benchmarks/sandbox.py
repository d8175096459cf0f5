"""What the sandbox adds to the start of an agent, to a check and to a download.

It needs bubblewrap and the real agents, and measures in a network that has only loopback.
"""

import asyncio
import contextlib
import dataclasses
import json
import statistics
import subprocess
import sys
import threading
import time

import linx
from benchmarks.harness import ROOT, Figure, main, sandbox
from linx.adapters.checks.shell import ShellChecks
from linx.domain.sandbox import EnvironmentPolicy
from linx.wiring.core import CoreWiring, Overrides
from tests.support.real_agents import REAL_AGENTS
from tests.support.sandbox import FakeHostApprover
from tests.support.scripted_model import ScriptedModel

_MEBIBYTES = 512
_SERVE = f"""
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", {_MEBIBYTES} * 2**20)
        self.end_headers()
        block = bytes(2**20)
        for _ in range({_MEBIBYTES}):
            self.wfile.write(block)
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""
# It tunnels as a client of HTTPS does, and hashes what it gets as an installer does.
_DOWNLOAD = """
import hashlib, http.client, os, sys, time
port, proxy = int(sys.argv[1]), os.environ.get("https_proxy")
connection = http.client.HTTPConnection("127.0.0.1", int(proxy.split(":")[2]) if proxy else port)
if proxy:
    connection.set_tunnel("127.0.0.1", port)
start, digest, size = time.perf_counter(), hashlib.sha256(), 0
connection.request("GET", "/")
reply = connection.getresponse()
while block := reply.read(2**16):
    digest.update(block)
    size += len(block)
print(size / 2**20, time.perf_counter() - start)
"""


def run():
    offline = [sys.executable, ROOT / "tests" / "support" / "offline.py"]
    command = [*offline, sys.executable, "-m", "benchmarks.sandbox", "--inside"]
    for line in subprocess.check_output(command, cwd=ROOT, text=True).splitlines():
        yield Figure(**json.loads(line))


async def _medians(seconds_for, rounds):
    """The median seconds without the sandbox and with it. They take turns, warmed up."""
    times = [[await seconds_for(False), await seconds_for(True)] for _ in range(rounds + 1)][1:]
    return [statistics.median(each) for each in zip(*times, strict=True)]


@contextlib.asynccontextmanager
async def _environment(core, cli, confined):
    policy = EnvironmentPolicy(folder=str(cli.cwd), sandbox=confined)
    environment = core.environment(policy, FakeHostApprover())
    try:
        yield environment
    finally:
        await environment.close()


async def agent_start(cli, name):
    async def seconds_for(confined):
        start = time.perf_counter()
        async with client.session(name, cwd=cli.cwd, sandbox=confined) as session:
            await session.start()
            return time.perf_counter() - start

    script = {"rules": [], "fallback": {"text": "ok"}}
    with ScriptedModel(script, log=cli.user_home / "requests.jsonl") as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        await REAL_AGENTS[name].prepare(cli, model)
        async with linx.open(env=cli.env) as client:
            plain, confined = await _medians(seconds_for, 9)
        model.shutdown()
    note = f"{confined * 1000:.0f} ms; unconfined {plain * 1000:.0f} ms"
    return Figure(f"sandbox: the start of {name}", confined / plain, limit=1.2, note=note)


async def check(cli):
    async def seconds_for(confined):
        start = time.perf_counter()
        async with _environment(core, cli, confined) as environment:
            output = await checks.run("true", environment, timeout=60, output_limit=1000)
        assert output.exit_code == 0, output
        return time.perf_counter() - start

    core = CoreWiring(Overrides(env=cli.env))
    checks = ShellChecks(core.runner, core.env, core.secrets)
    plain, confined = await _medians(seconds_for, 31)
    await core.close()
    note = f"{confined / plain:.1f}×: {confined * 1000:.0f} ms; unconfined {plain * 1000:.0f} ms"
    return Figure("sandbox: added to a check", (confined - plain) * 1000, "ms", 100, note=note)


async def download(cli):
    async def seconds_for(confined):
        async with _environment(core, cli, confined) as environment:
            argv = [sys.executable, "-c", _DOWNLOAD, port]
            done = await environment.run(argv, cwd=str(cli.cwd), timeout=120, output_limit=1000)
        assert done.exit_code == 0, done
        size, seconds = map(float, done.stdout.split())
        assert size == _MEBIBYTES
        return seconds

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([sys.executable, "-c", _SERVE], **pipes) as server:
        try:
            port = server.stdout.readline().strip()
            cli.configure(f"[sandbox]\nports = [{port}]\n")
            core = CoreWiring(Overrides(env=cli.env))
            plain, confined = await _medians(seconds_for, 5)
            await core.close()
        finally:
            server.terminate()
    note = f"{_MEBIBYTES / confined:.0f} MiB/s; direct {_MEBIBYTES / plain:.0f} MiB/s"
    work = "sandbox: a download's rate through the proxy"
    return Figure(work, plain / confined, limit=0.5, at_least=True, note=note)


def _measure():
    for job, *arguments in ((agent_start, "codex"), (agent_start, "claude"), (check,), (download,)):
        with sandbox() as cli:
            print(json.dumps(dataclasses.asdict(asyncio.run(job(cli, *arguments)))), flush=True)


if __name__ == "__main__":
    _measure() if "--inside" in sys.argv else main(run)
