"""An HTTP server that answers with exactly the bytes that a test gives it."""

import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import attrs
import pytest

import linx
from tests.support.cli import KEY

DONE = b"data: [DONE]\n\n"
# As a part of a body: keep the connection open, and send nothing, until the client leaves.
HANG = object()


@attrs.frozen
class Answer:
    parts: tuple
    status: int = 200
    headers: dict = attrs.field(factory=lambda: {"Content-Type": "text/event-stream"})


def event(data):
    return b"data: %b\n\n" % json.dumps(data, ensure_ascii=False).encode()


def chunk(finish=None, **delta):
    return event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def stream(*parts):
    return Answer(parts)


def says(text):
    return stream(chunk(content=text), chunk("stop"), DONE)


def calls(*named_arguments):
    """A reply of tool calls, numbered from 0. Arguments are JSON data, or the text itself."""
    fragments = [
        {
            "index": index,
            "id": f"call_{index}",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for index, (name, a) in enumerate(named_arguments)
    ]
    return stream(chunk(tool_calls=fragments), chunk("tool_calls"), DONE)


def document(data, status=200, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Answer(
        (json.dumps(data).encode(),), status, {"Content-Type": "application/json"} | named
    )


def error(status, message, code=None, **headers):
    return document({"error": {"message": message, "code": code}}, status, **headers)


def page(status=200):
    return Answer(
        (b"<!doctype html><title>Welcome</title>",), status, {"Content-Type": "text/html"}
    )


def closed_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


class RawServer(ThreadingHTTPServer):
    """Gives its answers in turn, and the last for ever. One may be a function of the request."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = [says("ok")]
        self.bodies, self.paths, self.headers = [], [], []
        self.clients_gone = 0

    def answer(self, *answers):
        self.answers = list(answers)

    def sent(self, request=-1):
        return [(each["role"], each["content"]) for each in self.bodies[request]["messages"]]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        server.paths.append(self.path)
        server.headers.append(self.headers)
        server.bodies.append(body)
        answer = server.answers.pop(0) if len(server.answers) > 1 else server.answers[0]
        answer = answer(body) if callable(answer) else answer
        with contextlib.suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in (answer.headers | {"Connection": "close"}).items():
                self.send_header(name, value)
            self.end_headers()
            for part in answer.parts:
                self.rfile.read(1) if part is HANG else self.wfile.write(part)
        server.clients_gone += 1

    do_GET = do_POST


@contextlib.contextmanager
def serving():
    with RawServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server():
    with serving() as started:
        yield started


@pytest.fixture
async def connected(server):
    """A client whose one provider, `gw`, is that server."""
    async with linx.open() as client:
        await client.providers.connect("gw", api_key=KEY, base_url=f"{server.url}/v1", model="m")
        yield client
