"""The web page in real Chromium, and from inside the real sandbox."""

import shlex
from datetime import UTC, datetime

import pytest

from linx.domain.approval import Approval, Decider
from tests.support.cli import Linx
from tests.support.fake_sessions import configured_agent
from tests.support.sandbox import Bench, sh
from tests.support.web import following, in_store, page_with, put, request_ids, waiting_request

pytestmark = pytest.mark.real


def test_a_page_catches_up_and_keeps_what_is_typed(cli, web, browser):
    from playwright.sync_api import expect

    first, second, third = (waiting_request(id, f"make {id}") for id in ("a", "b", "c"))
    server = web()
    page = browser.open(server.address, dark=True)
    commands, reason = page.locator(".request .subject"), page.locator("#reason-b")
    assert page.url == f"{server.url}/"
    put(cli, first, second)
    page.click("#why-b summary")
    reason.press_sequentially("Not ")

    server.stop()
    expect(page.locator("#offline")).to_be_visible()
    put(cli, first.closed(Decider.SESSION, datetime.now(UTC)), third)
    web(port=server.port)
    expect(commands).to_have_text(["make b", "make c"])
    expect(page.locator("#offline")).to_be_hidden()
    page.keyboard.type("yet")
    expect(reason).to_have_value("Not yet")
    assert page.title().startswith("(2)")
    assert browser.problems(page) == []

    page.reload()
    expect(reason).to_have_value("Not yet")
    page.click("#why-b button")
    expect(commands).to_have_text(["make c"])
    expect(page.locator("#said")).to_have_text("Refused.")
    assert in_store(cli, lambda store: store.get(Approval, "b")).decision.reason == "Not yet"

    page.click("#why-c summary")
    page.fill("#reason-c", "Half a thought")
    put(cli, third.closed(Decider.SESSION, datetime.now(UTC)))
    expect(page.locator(".stale")).to_contain_text("no longer waits")
    expect(page.locator("#reason-c")).to_have_value("Half a thought")
    page.click("text=Dismiss")
    expect(commands).to_have_count(0)

    page.click("nav >> text=Devices")
    expect(page.locator("h1")).to_have_text("Devices")
    assert browser.problems(page) == []
    cli("web", "--revoke", "all")
    expect(page.get_by_label("Sign-in address")).to_be_visible()
    assert browser.problems(page) == []


def test_forms_work_without_the_script(cli, web, browser):
    put(cli, waiting_request("a"))
    page = browser.open(web().address, width=1280, script=False)

    page.get_by_role("button", name="Allow", exact=True).click()

    assert page.locator("#said:visible").inner_text() == "Allowed."
    assert in_store(cli, lambda store: store.get(Approval, "a")).status == "approved"


def test_another_machines_request_is_answered_through_a_real_pod(cli, web, solid, tmp_path):
    user, far = solid.user(), Linx(tmp_path / "far")
    configured_agent(far, {"match": "go", "steps": [{"run": "touch built"}]})
    for machine in (cli, far):
        user.login(machine)
    phone = web().client()

    with (
        following(phone) as events,
        far.start("--backend", "fake", "--print", "--approval-timeout", 200, "go") as session,
    ):
        session.stdin.close()
        shown = page_with(events, "touch built")
        (id,) = request_ids(shown)
        said = phone.post(f"/requests/{id}", data={"verdict": "accept"}, follow_redirects=True)
        assert session.wait() == 0

    assert "another machine" in shown
    assert "It was allowed" in said.text
    assert (far.cwd / "built").exists()
    assert user.pending() == []


@pytest.mark.parametrize("sandbox", [True, False])
async def test_a_sandboxed_agent_cannot_reach_the_page_even_with_its_address(
    tmp_path, web, sandbox
):
    bench, server = Bench(tmp_path, sandbox=sandbox), web()
    # Even a person's yes to the host does not open this machine's loopback.
    bench.approver.allowed |= {server.url, f"{server.url}/"}
    attempts = f"""
import http.client, os, urllib.parse
address, home = {server.address!r}, {str(bench.linx_home)!r}
direct = {server.port}, address.removeprefix({server.url!r})
proxy = urllib.parse.urlsplit(os.environ.get("http_proxy", "")).port
for port, target in (direct, (proxy, address) if proxy else direct):
    try:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request("GET", target)
        print(connection.getresponse().status == 303)
    except OSError:
        print(False)
print(os.path.exists(home + "/web/access.json"))
"""
    try:
        result = await sh(bench.open(), shlex.join(["python", "-c", attempts]))
    finally:
        await bench.close()

    assert result.stdout.split() == [str(not sandbox)] * 3
