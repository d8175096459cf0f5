"""A package registry on loopback, with what scripts/install-night-projects fetched.

`/wheels/` is a page of links for pip, and `/npm/` is a registry for npm.
"""

import base64
import contextlib
import functools
import json
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.support.real_checkouts import INSTALLED

_CACHE = INSTALLED / "npm-cache" / "_cacache"


@functools.cache
def _cached():
    """Return the file with each answer that npm has cached, by the URL that it asked."""
    files = {}
    for index in filter(lambda path: path.is_file(), (_CACHE / "index-v5").rglob("*")):
        for line in filter(None, index.read_text().splitlines()):
            entry = json.loads(line.partition("\t")[2])
            kind, _, digest = (entry["integrity"] or "").partition("-")
            name = base64.b64decode(digest).hex()
            files[entry["key"]] = _CACHE / "content-v2" / kind / name[:2] / name[2:4] / name[4:]
    return files


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/npm/"):
            self._npm(self.path.removeprefix("/npm"))
        else:
            super().do_GET()

    def _npm(self, wanted):
        file = next((file for url, file in _cached().items() if url.endswith(wanted)), None)
        if file is None:
            self.send_error(404)
            return
        body = file.read_bytes()
        if not wanted.endswith(".tgz"):
            own = f"http://{self.headers['Host']}/npm{wanted}/-/".encode()
            body = re.sub(rb'https?://[^"]*/-/(?=[^"/]*\.tgz")', own, body)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def local_registry():
    """Serve for the block, and yield the URL."""
    handler = functools.partial(_Handler, directory=INSTALLED)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
