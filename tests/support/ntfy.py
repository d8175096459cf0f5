"""The real ntfy server on loopback, for tests marked `real`."""

import contextlib
import json
import socket
import subprocess

import attrs
import httpx

from tests.support.cli import ROOT
from tests.support.waiting import wait_until

PROGRAM = ROOT / ".parts" / "ntfy" / "bin" / "ntfy"


@attrs.frozen
class NtfyServer:
    address: str

    def url(self, topic):
        return f"ntfy://{self.address}/{topic}"

    def messages(self, topic):
        """Return the topic's messages as a phone gets them, oldest first."""
        reply = httpx.get(f"http://{self.address}/{topic}/json?poll=1", trust_env=False)
        return [json.loads(line) for line in reply.raise_for_status().text.splitlines()]


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(folder):
    """Run the server until the block ends. Its settings and its log are in `folder`."""
    assert PROGRAM.exists(), f"{PROGRAM} is missing: run scripts/install-conda ntfy"
    port, settings = unused_port(), folder / "server.yml"
    # A test asks for the messages far more often than a phone does.
    settings.write_text(f"listen-http: 127.0.0.1:{port}\nvisitor-request-limit-burst: 100000\n")

    def listens():
        assert server.poll() is None, (folder / "ntfy.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [PROGRAM, "serve", "--config", settings]
    with (
        (folder / "ntfy.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env={}) as server,
    ):
        try:
            wait_until(listens, "ntfy")
            yield NtfyServer(f"127.0.0.1:{port}")
        finally:
            server.kill()
