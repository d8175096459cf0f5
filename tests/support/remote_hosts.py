"""Web servers that look remote, in a network of the test's own that has only loopback.

`lo` gets an address from the range for documentation, and names under `.test` resolve to it.
"""

import contextlib
import ctypes
import fcntl
import http.server
import os
import socket
import struct
import threading
from functools import partial

import pytest

ADDRESS = "192.0.2.10"
CLONE_NEWNET, SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x40000000, 0x8914, 0x8916, 0x1


@contextlib.contextmanager
def own_network():
    """Move this thread, and what it starts, to a new network. It needs offline.py's rights."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as earlier:
        assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
                place = struct.pack(
                    "16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(ADDRESS)
                )
                fcntl.ioctl(handle, SIOCSIFADDR, place)
            yield
        finally:
            assert libc.setns(earlier.fileno(), CLONE_NEWNET) == 0


class _Handler(http.server.SimpleHTTPRequestHandler):
    """Serves a folder, and answers a POST with its body."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        self.server.seen.append((self.command, self.path, self.headers))

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline() or "0", 16)):
            body += self.rfile.read(size + 2)[:-2]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Hosts:
    """`seen` holds every request that a server answered, as (method, path, headers)."""

    def __init__(self, folder, stack):
        self.folder, self.seen, self._stack = folder, [], stack
        folder.mkdir()
        (folder / "hello").write_text("hello")

    def serve(self, port, address=ADDRESS, tls=None):
        handler = partial(_Handler, directory=self.folder)
        server = self._stack.enter_context(
            http.server.ThreadingHTTPServer((address, port), handler)
        )
        server.seen = self.seen
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._stack.callback(server.shutdown)


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    resolve = socket.getaddrinfo

    def getaddrinfo(host, *more, **named):
        name = host.decode() if isinstance(host, bytes) else str(host)
        if name == "unknown.test":
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        if name.endswith(".test"):
            host = "127.0.0.1" if name.startswith("loopback.") else ADDRESS
        return resolve(host, *more, **named)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(socket, "getfqdn", lambda name="": name)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with own_network(), contextlib.ExitStack() as stack:
        yield Hosts(tmp_path / "served", stack)
