"""An origin in front of a test's own servers, which records requests and plays a bad network."""

import contextlib
import http.client
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

_OF_ONE_HOP = {"connection", "keep-alive", "transfer-encoding"}

# What `Gateway.fault` may return, besides None and `(status, headers, body)`.
HANG, DROP, LOSE_REPLY = "hang", "drop", "lose reply"


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Gateway:
    """Passes `/v1/` to `runtime` (a URL) if there is one, and all else to the port `upstream`."""

    def __init__(self, upstream=None):
        self.upstream, self.port, self._server = upstream, 0, None
        self.connections = set()
        self.released = threading.Event()
        self.reset()
        self.url = f"http://localhost:{self.port}/"

    def reset(self):
        self.seen, self.runtime = [], None
        self.mend()

    def mend(self):
        """Listen again, with no fault. Requests that hang are dropped."""
        self.fault = lambda request: None
        self.hidden_headers = set()
        self.released.set()
        self.released = threading.Event()
        if self._server is None:
            self._server = _Server(("127.0.0.1", self.port), _Handler)
            self._server.gateway, self.port = self, self._server.server_port
            threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        """Refuse connections, as a stopped server does."""
        if self._server is not None:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.gateway.connections.add(self.connection)
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()
        self.server.gateway.connections.discard(self.connection)

    def serve(self):
        gateway = self.server.gateway
        length = int(self.headers.get("content-length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Seen(self.command, self.path, headers, self.rfile.read(length))
        if len(request.body) < length:
            raise ConnectionAbortedError
        gateway.seen.append(request)
        released, fault = gateway.released, gateway.fault(request)
        if isinstance(fault, tuple):
            return self.reply(fault[0], fault[1].items(), [fault[2]])
        if fault == HANG:
            released.wait()
        if fault in (HANG, DROP):
            raise ConnectionAbortedError
        to_runtime = gateway.runtime and self.path.startswith("/v1/")
        port = urlsplit(gateway.runtime).port if to_runtime else gateway.upstream
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as upstream:
            upstream.request(self.command, self.path, request.body or None, headers)
            answer = upstream.getresponse()
            if fault == LOSE_REPLY:
                raise ConnectionAbortedError
            return self.reply(answer.status, answer.getheaders(), iter(answer.read1, b""))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def reply(self, status, headers, chunks):
        self.send_response_only(status)
        hidden = self.server.gateway.hidden_headers
        for name, value in headers:
            if name.lower() not in {*_OF_ONE_HOP, "content-length", *hidden}:
                self.send_header(name, value)
        if self.command == "HEAD" or status in (204, 304):
            return self.end_headers()
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        return self.wfile.write(b"0\r\n\r\n")
