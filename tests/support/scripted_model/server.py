"""The HTTP server: judges each request, takes a step, and sends the reply as the step says."""

import contextlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import attrs

from tests.support.scripted_model import listings
from tests.support.scripted_model.checks import check
from tests.support.scripted_model.errors import error_body
from tests.support.scripted_model.providers import PROVIDERS
from tests.support.scripted_model.replies import FORMATS, sparse
from tests.support.scripted_model.replies.stream import Pause
from tests.support.scripted_model.request import Refusal, Request
from tests.support.scripted_model.script import Script, failure, reply_to, tool_names
from tests.support.scripted_model.usage import Meter

_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")


class ScriptedModel(ThreadingHTTPServer):
    """Run serve_forever() in a thread, and point the client at `url`.

    `refusals` has the message of each refused request for a reply; scripted failures are not
    among them. `losses` has what the provider would have dropped or ignored without an error.
    `connections` counts those accepted. Call `set(...)` to change a trait while it runs.
    """

    request_queue_size = 128

    def __init__(self, script, port=0, log=None):
        self.script = Script(script.get("rules", []), script.get("fallback", {"text": "ok"}))
        name = script.get("provider", "generic")
        if name not in PROVIDERS:
            raise ValueError(f"no provider is called {name}; there are {', '.join(PROVIDERS)}")
        self.provider = attrs.evolve(PROVIDERS[name], **script.get("traits", {}))
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.log = log
        self.refusals, self.losses = [], []
        self.connections = 0
        self.lock = threading.Lock()
        self.meter = Meter()
        self.loaded_models = set()
        self.paused = False
        self._lines = []

    def set(self, **traits):
        self.provider = attrs.evolve(self.provider, **traits)

    def requests(self):
        """List all requests: their time, method, path, model, headers, key, status and body.

        One for a reply also has the names of its "tools" and, unless refused, its "step".
        """
        return [json.loads(line) for line in list(self._lines)]

    def prefix_share(self):
        """Return the share of all input that was an unchanged prefix of the request before."""
        return self.meter.prefix_share()

    def process_request(self, request, client_address):
        self.connections += 1
        super().process_request(request, client_address)

    def record(self, entry, body):
        # The body is JSON already, and encoding it again would slow a long conversation.
        line = json.dumps(entry).encode()[:-1] + b', "body": %b}\n' % b" ".join(body.splitlines())
        self._lines.append(line)
        if self.log:
            with self.log.open("ab") as out:
                out.write(line)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # Chunked encoding lets a client notice a cut.
    disable_nagle_algorithm = True
    server: ScriptedModel

    def log_message(self, format, *args):
        """Keep stderr quiet; `requests()` is the record."""

    def handle(self):
        with contextlib.suppress(ConnectionError):  # The client cancelled its request or exited.
            super().handle()

    def do_GET(self):
        self.do_POST()

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url, server = urlsplit(self.path), self.server
        request = Request(
            provider=server.provider,
            api=server.provider.api_at(url.path) if self.command == "POST" else None,
            method=self.command,
            path=url.path,
            query=dict(parse_qsl(url.query)),
            headers={name.lower(): value for name, value in self.headers.items()},
            follows_pause=server.paused,
        )
        entry = {"time": time.time(), "method": self.command, "path": url.path, "status": 200}
        with server.lock:
            try:
                send = self.prepare(request, raw, entry)
            except Refusal as refusal:
                send = self.prepare_error(request, refusal.rule, entry)
                if self.command == "POST" and (request.api or request.messages):
                    server.refusals.append(refusal.rule.message)
            entry["model"], entry["headers"] = request.model, request.headers
            entry["key"] = {name: request.headers.get(name) for name in _KEY_HEADERS}
            server.record(entry, raw if request.body else b"{}")
        send()

    def prepare(self, request, raw, entry):
        """Decide on the response, and return the function that sends it."""
        server = self.server
        try:
            request.body = {**json.loads(raw or b"{}")}
            in_path = re.search(r"/models/([^:]+):", request.path)
            request.model = in_path[1] if in_path else request.body.get("model", "")
            request.provider = request.provider.for_model(request.model)
            if request.api:
                entry["tools"] = tool_names(request)
            server.losses += check(request)
        except (ValueError, LookupError, AttributeError, TypeError) as error:
            raise request.refusal("malformed", reason=repr(error)) from error
        if request.api is None:
            body = listings.answer(request, server.loaded_models)
            return lambda: self.send_json(200, body)

        step = entry["step"] = server.script.next_step(request)
        if step.get("drop"):
            entry["status"] = None
            return self.hang_up
        if "status" in step:
            return self.prepare_error(request, failure(step), entry, step.get("headers"))
        if "fail_midway" in step and not request.streams:
            return self.prepare_error(request, failure(step["fail_midway"]), entry)
        reply = reply_to(request, step)
        usage = server.meter.count(request, reply)
        entry["usage"] = attrs.asdict(usage)
        server.loaded_models.add(request.model)
        server.paused = reply.finish == "pause_turn"
        send = self.send_stream if request.streams else self.send_whole
        return lambda: send(request, reply, usage, step)

    def prepare_error(self, request, rule, entry, headers=None):
        entry["status"] = rule.status
        return lambda: self.send_json(rule.status, error_body(request, rule), headers)

    def hang_up(self):
        self.close_connection = True

    def send_head(self, status, headers):
        self.send_response_only(status)
        if name := self.server.provider.server_header:
            self.send_header("Server", name)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_json(self, status, body, headers=None):
        data = json.dumps(body).encode()
        own = {"Content-Type": "application/json", "Content-Length": len(data)}
        self.send_head(status, own | (headers or {}))
        self.wfile.write(data)

    def send_whole(self, request, reply, usage, step):
        if step.get("cut"):
            self.hang_up()  # Claude retries a cut stream without streaming.
        else:
            _pause(step)
            body = FORMATS[request.api].whole(request, reply, usage)
            self.send_json(200, sparse.strip(body) if request.provider.sparse_replies else body)

    def send_stream(self, request, reply, usage, step):
        format = FORMATS[request.api]
        events = list(format.events(request, reply, usage))
        if "fail_midway" in step:
            del events[events.index(Pause.MIDWAY) + 1 :]
            events += format.failure(request, reply, step["fail_midway"])
        if request.provider.sparse_replies:
            events = sparse.events(events)
        self.send_head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in events[:-1]:
            if event is Pause.DRIP:
                time.sleep(step.get("drip", 0))
            elif event is not Pause.MIDWAY:
                self.wfile.write(_chunk(request, event))
            elif step.get("cut"):
                time.sleep(0.2)  # Let the first half arrive before the connection drops.
                self.hang_up()
                return
            else:
                _pause(step)
        # Real servers end the body together with the last event. A client that stops reading at
        # that event never gets its connection back.
        self.wfile.write(_chunk(request, events[-1]) + b"0\r\n\r\n")
        if request.provider.closes_after_stream:
            # On the real server the next request races with the close. Here it always loses.
            self.rfile.peek(1)
            self.hang_up()


def _chunk(request, event):
    if isinstance(event, dict):
        name = f"event: {event['type']}\n" if request.api in ("messages", "responses") else ""
        event = f"{name}data: {json.dumps(event, ensure_ascii=False)}"
    data = f"{event}\n\n".encode(errors="backslashreplace")
    return b"%x\r\n%b\r\n" % (len(data), data)


def _pause(step):
    time.sleep(step.get("stall", 0))
    while "until" in step and not Path(step["until"]).exists():
        time.sleep(0.02)
