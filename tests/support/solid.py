"""Community Solid Server on loopback, started once for a test run. For tests marked `real`.

    def test_something(cli, solid):         # the `solid` fixture is the running Server
        alice = solid.user()                # a new account, with an empty Pod at alice.pod
        alice.login(cli)                    # or, with the SDK: await alice.login_with(client)
        [request] = wait_until(alice.pending)
        alice.decide(request, "approved")   # as the LinX App would
        alice.graph(".data/")               # all triples under a folder, read by plain HTTP

All traffic passes `solid.gateway`, which records it, plays faults and can serve a model at /v1.
"""

import atexit
import functools
import itertools
import json
import shutil
import socket
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx
from rdflib import RDF, Graph, Literal, Namespace

from tests.support.cli import part
from tests.support.gateway import Gateway

UDFS = Namespace("https://undefineds.co/ns#")
CONTAINS = Namespace("http://www.w3.org/ns/ldp#").contains
PASSWORD = "correct horse"
START_SECONDS = 230


@functools.cache
def server():
    started = Server()
    atexit.register(started.remove)
    started.start()
    return started


def _client(**options):
    return httpx.Client(timeout=60, trust_env=False, verify=False, **options)


class Server:
    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="solid-"))
        self._names = (f"user{number}" for number in itertools.count(1))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.gateway = Gateway(free.getsockname()[1])
        self.url = self.gateway.url

    def start(self):
        program = part("solid", "@solid", "community-server", "bin", "server.js")
        command = [shutil.which("node"), "-r", Path(__file__).with_name("solid_loopback.cjs")]
        command += [program, "-p", str(self.gateway.upstream), "-b", self.url, "-l", "warn"]
        command += ["-c", "@css:config/file.json", "-f", self._folder / "data"]
        log, deadline = self._folder / "log", time.monotonic() + START_SECONDS
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                command, stdout=output, stderr=output, env={}, cwd=self._folder
            )
        while not self._listens():
            assert self._process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        self.gateway.mend()

    def stop(self):
        self.gateway.close()
        self._process.kill()
        self._process.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def user(self):
        return User(self, next(self._names))

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.gateway.upstream)) == 0


class User:
    """An account, and a plain HTTP client (`http`) for its Pod that shares no code with linx."""

    def __init__(self, server, name):
        self.server, self.name, self.email = server, name, f"{name}@example.test"
        self.pod = f"{server.url}{name}/"
        self.web_id = f"{self.pod}profile/card#me"
        with _client() as site:
            _post(site, self._controls(site)["account"]["create"], {})
            controls = self._controls(site)
            _post(site, controls["password"]["create"], {"email": self.email, "password": PASSWORD})
            _post(site, controls["account"]["pod"], {"name": name})
            wanted = {"name": "tests", "webId": self.web_id}
            made = _post(site, controls["account"]["clientCredentials"], wanted)
            self.client_id, self.client_secret = made["id"], made["secret"]
            grant = {"grant_type": "client_credentials", "scope": "webid"}
            token = site.post(
                f"{server.url}.oidc/token", data=grant, auth=(self.client_id, self.client_secret)
            ).json()["access_token"]
        headers = {"Authorization": f"Bearer {token}", "User-Agent": "app", "Connection": "close"}
        self.http = _client(base_url=self.pod, headers=headers)

    def login(self, cli, *flags, **options):
        words = ["--url", self.server.url, "--client-id", self.client_id, "--client-secret-stdin"]
        return cli("login", *words, *flags, input=self.client_secret + "\n", **options)

    async def login_with(self, client, **options):
        return await client.account.login(
            self.server.url, client_id=self.client_id, client_secret=self.client_secret, **options
        )

    def consent(self, address, *, remember=True, follow=True):
        """Play the browser at an authorization address. Returns the one that it is sent back to."""
        with _client() as browser:

            def visit(url):
                while url.startswith(self.server.url) and (page := browser.get(url)).is_redirect:
                    url = str(page.next_request.url)
                return url

            visit(address)
            secret = {"email": self.email, "password": PASSWORD}
            for group, step, body in (
                ("password", "login", secret),
                ("oidc", "webId", {"webId": self.web_id, "remember": True}),
                ("oidc", "consent", {"remember": remember}),
            ):
                answer = _post(browser, self._controls(browser)[group][step], body)
                last = visit(answer["location"])
            if follow:
                browser.get(last)
        return last

    def graph(self, path=""):
        """The triples of a document, or of every document under a folder. Empty if missing."""
        graph, answer = Graph(), self.http.get(path, headers={"Accept": "text/turtle"})
        if answer.status_code != 404:
            graph.parse(data=answer.raise_for_status().content, publicID=str(answer.url))
        if not path.endswith("/"):
            return graph
        return sum((self.graph(str(child)) for child in graph.objects(None, CONTAINS)), Graph())

    def patch(self, path, inserts, deletes=""):
        """An N3 Patch, with the prefix `udfs:`. Returns whether it was applied."""
        deletes = deletes and f"; solid:deletes {{ {deletes} }}"
        body = f"""@prefix solid: <http://www.w3.org/ns/solid/terms#>. @prefix udfs: <{UDFS}>.
            _:p a solid:InsertDeletePatch; solid:inserts {{ {inserts} }} {deletes}."""
        answer = self.http.patch(path, content=body, headers={"Content-Type": "text/n3"})
        return answer.status_code != 409 and answer.raise_for_status().is_success

    def pending(self, folder="approvals"):
        """The IRIs of the requests that wait. Questions are in the folder `input-requests`."""
        graph = self.graph(f".data/{folder}/")
        waiting = graph.subjects(UDFS.status, Literal("pending"))
        return sorted(str(each) for each in waiting if (each, RDF.type, None) in graph)

    def decide(self, request, status, reason=None):
        """Set `approved` or `rejected` if the request is still pending. Returns whether it was."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        inserts = f"""<{request}> udfs:status "{status}"; udfs:decisionBy <{self.web_id}>;
            udfs:decisionRole "human";
            udfs:resolvedAt "{now}"^^<http://www.w3.org/2001/XMLSchema#dateTime>."""
        if reason is not None:
            text = reason if isinstance(reason, str) else json.dumps(reason)
            inserts += f" <{request}> udfs:reason {json.dumps(text)}."
        return self.patch(request.split("#")[0], inserts, f'<{request}> udfs:status "pending".')

    def _controls(self, site):
        return site.get(f"{self.server.url}.account/").json()["controls"]


def _post(site, url, body):
    return site.post(url, json=body).raise_for_status().json()
