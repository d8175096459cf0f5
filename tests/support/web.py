"""`linx web` as a user runs it, and real Chromium with axe-core to look at it.

    def test_a_page(web, browser):                  # both fixtures are in conftest.py
        server = web()                              # the real command, on a free port
        page = browser.open(server.address, width=390, dark=True)
        assert browser.problems(page) == []         # axe-core, the console, sideways scrolling

`server.client()` is a signed-in httpx client, for tests that need no browser. A test that uses
`browser` is marked `real`, and is not async: Playwright's own event loop runs in its thread.
"""

import asyncio
import contextlib
import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import urlsplit

import httpx
import pytest

from linx.adapters.sqlite.store import SqliteStore
from linx.domain.approval import Approval, Request, RequestOrigin
from linx.domain.tools import ToolKind
from tests.support.cli import part

_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)


class WebServer:
    """A running `linx web`. `address` signs a browser in, and `url` is its origin."""

    def __init__(self, cli, *args, port=0, **options):
        self.process = cli.start("web", "--port", port, *args, **options)
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.stderr.read()
        self.url, self.port = self.address.partition("/sign-in")[0], urlsplit(self.address).port

    def client(self, *, signed_in=True, verify=False, **headers):
        """An HTTP client that sends the Origin as a browser's forms do."""
        client = httpx.Client(
            base_url=self.url,
            headers={"Origin": self.url, **headers},
            timeout=60,
            trust_env=False,
            verify=verify,
        )
        if signed_in:
            assert client.get(self.address).status_code == 303
        return client

    def stop(self):
        """Press Ctrl+C, and return what it wrote on stderr."""
        if self.process.stderr.closed:
            return ""
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.communicate(timeout=120)[1]
        finally:
            self.process.kill()


class Browser:
    """One Chromium. Each `open` is another device, with cookies of its own."""

    def __init__(self, chromium):
        self._chromium, self._complaints = chromium, {}

    def open(self, address, *, width=390, dark=False, locale="en-GB", script=True):
        context = self._chromium.new_context(
            viewport={"width": width, "height": 844},
            color_scheme="dark" if dark else "light",
            has_touch=width < 700,
            locale=locale,
            java_script_enabled=script,
        )
        context.set_default_timeout(60_000)
        page = context.new_page()
        complaints = self._complaints[page] = []
        page.on("pageerror", lambda error: complaints.append(f"script: {error}"))
        page.on(
            "console",
            lambda said: "Content Security Policy" in said.text and complaints.append(said.text),
        )
        page.goto(address)
        return page

    def problems(self, page):
        """What axe-core finds serious, script and policy errors so far, and sideways scrolling."""
        # A click returns before the next page has its style and script.
        page.wait_for_load_state()
        found = list(self._complaints[page])
        # Evaluated by the debugger, so the page's own policy stays in force.
        if not page.evaluate("'axe' in window"):
            page.evaluate(part("axe", "axe-core", "axe.min.js").read_text(encoding="utf-8"))
        report = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        for violation in report["violations"]:
            if violation["impact"] in ("serious", "critical"):
                found += [f"{violation['id']}: {node['html'][:200]}" for node in violation["nodes"]]
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            found.append("the page scrolls sideways")
        return found


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "chromium is not on PATH: install it with your package manager"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=_QUIET)
        with contextlib.closing(launched):
            yield Browser(launched)


@pytest.fixture
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def web(cli):
    """Start `linx web` in the home of `cli`: `web(*arguments, port=0)`."""
    servers = []

    def start(*args, **options):
        servers.append(WebServer(cli, *args, **options))
        return servers[-1]

    yield start
    for server in servers:
        assert "Traceback" not in server.stop()


def pages(response):
    """Yield the events of a live page's stream as (name, data), without the pings."""
    name, data = "", []
    for line in response.iter_lines():
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            data.append(line.removeprefix("data: "))
        elif not line and name:
            if name != "ping":
                yield name, "\n".join(data)
            name, data = "", []


@contextlib.contextmanager
def following(client, path="/"):
    """Follow a page as its script does, and give the iterator of its events."""
    with client.stream("GET", path, headers={"Accept": "text/event-stream"}) as response:
        assert response.status_code == 200
        yield pages(response)


def page_with(events, text):
    """Wait for the next page that holds the text."""
    return next(html for _, html in events if text in html)


def request_ids(html):
    return re.findall(r'id="request-([^"]+)"', html)


def waiting_request(id, command="make deploy", **fields):
    """A pending Approval whose process, which is this one, still runs."""
    request = Request(kind=ToolKind.COMMAND, title="Run", command=command)
    defaults = {"request": request, "origin": RequestOrigin(repo="/code/shop", pid=os.getpid())}
    return Approval(id=id, created=datetime.now(UTC), thread_id="t", **defaults | fields)


def in_store(cli, use):
    """Await `use(store)` on the embedded Pod, in a thread, as Playwright has this one's loop."""

    async def run():
        store = SqliteStore(cli.home / "pod.sqlite")
        try:
            return await use(store)
        finally:
            await store.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, run()).result()


def put(cli, *records):
    in_store(cli, lambda store: store.put(*records))
