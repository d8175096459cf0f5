"""Stands in for every host outside: a proxy on loopback that answers for each with its own CA.

It has a token service whose refresh tokens work once, as those of a subscription do.
"""

import base64
import contextlib
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

SCOPES = ["user:inference", "user:profile"]


def jwt(name, seconds):
    claims = {"exp": int(time.time()) + seconds, "jti": name, "email": "a@example.test"}
    claims["https://api.openai.com/auth"] = {"chatgpt_account_id": "a", "chatgpt_plan_type": "plus"}
    body = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"e30.{body}.c2ln"


class Vendors(ThreadingHTTPServer):
    """`hosts` were reached. `issued` has the access tokens, and `reused` the refused ones."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.authority, self.lock = trustme.CA(), threading.Lock()
        self.hosts, self.issued, self.reused = [], [], []
        certificate = folder / "vendors.pem"
        self.authority.cert_pem.write_to_path(certificate)
        self.env = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(certificate))
        self.env |= {"HTTPS_PROXY": self.url, "NO_PROXY": "127.0.0.1"}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def refresh_token(self):
        return f"refresh-token-{len(self.issued)}"

    def renew(self, given):
        with self.lock:
            if given != self.refresh_token:
                self.reused.append(given)
                return 401, {"error": {"code": "refresh_token_reused"}}
            self.issued.append(token := jwt(given, 36_000))
            tokens = {"access_token": token, "id_token": token, "refresh_token": self.refresh_token}
            return 200, tokens | {"expires_in": 36_000, "scope": " ".join(SCOPES)}

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, format, *args):
        """Keep stderr quiet."""

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_CONNECT(self):
        self.server.hosts.append(host := self.path.rpartition(":")[0])
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.server.authority.issue_cert(host).configure_cert(tls)
        with tls.wrap_socket(self.connection, server_side=True) as secure:
            _Handler(secure, self.client_address, self.server)
        self.close_connection = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = 404, {}
        if self.path.endswith("/oauth/token"):
            status, reply = self.server.renew(json.loads(body)["refresh_token"])
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST
