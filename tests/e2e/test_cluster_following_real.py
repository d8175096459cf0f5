"""A run on a real cluster, followed with the installed commands, a terminal and the web page."""

import contextlib
import json
import re
import signal

import pytest

from tests.support import ntfy
from tests.support.cluster import NAME, wait_until
from tests.support.loop import LoopProject, do, task, work
from tests.support.terminal import Window
from tests.support.web import WebServer

pytestmark = pytest.mark.real


def hand_over(project, *more):
    events = project.cli.events(
        "loop", *project.arguments, "-y", "--on", NAME, "--detach", "--json", *more
    )
    return events[-1]["runId"]


def asks(word, ran):
    return {"run": f"echo {word} >> {ran}", "denied": []}


def test_requests_on_a_worker_are_decided_once_from_watch_and_from_the_page(
    cluster, cli, web, tmp_path
):
    project, ran = LoopProject(cli), tmp_path / "ran"
    cluster.join(cli, project.agent.toml())
    both = {"together": [asks("one", ran), asks("two", ran)]}
    project.script(task("a"), rules=[work("a", [both, {"hang": True}])])
    run_id = hand_over(project, "--approval-timeout", 3600)
    # On a busy machine the first look may find the server out of reach.
    wait_until(lambda: "no worker is up" in cli("loop", "status").stdout)
    cluster.worker(cluster.machine("one", project.agent.toml()), "--no-sandbox", wait=False)
    window, page = Window.of(cli, "loop", "watch"), web().client(Accept="application/json")

    def waiting():
        return re.findall(r'id="request-([^"]+)"', page.get("/").text)

    def press(id, verdict):
        return page.post(f"/requests/{id}", data={"verdict": verdict, "back": "/"}).json()

    asked = wait_until(lambda: len(ids := waiting()) == 2 and ids)
    window.see("y allow")
    window.send("y")
    (second,) = window.until(lambda: len(ids := waiting()) == 1 and ids)
    (first,) = set(asked) - {second}
    late, in_time = press(first, "decline"), press(second, "accept")
    window.see("Allowed on", without=["Run this command?"])
    wait_until(lambda: len(ran.read_text().split()) > 1)

    assert not late["ok"]
    assert in_time["ok"]
    assert sorted(ran.read_text().split()) == ["one", "two"]
    inner = (event.get("event", {}) for event in cli.events("loop", "log", "--json"))
    decided = [each for each in inner if each.get("by") == "person"]
    assert [(each["approvalId"], each["verdict"], bool(each["device"])) for each in decided] == [
        (first, "accept", False),
        (second, "accept", True),
    ]
    window.send("d")
    window.see("linx loop watch")
    assert "can be pulled" in page.get(f"/runs/{run_id}").text


@pytest.mark.long
@pytest.mark.timeout(600)
def test_a_phone_answers_through_another_machine_while_the_laptop_is_closed(
    cluster, cli, browser, tmp_path
):
    from playwright.sync_api import expect

    project, ran, go = LoopProject(cli), tmp_path / "ran", tmp_path / "go"
    steps = [asks("one", ran), {"question": "Which colour?"}, {"wait_for": str(go)}, *do("a")]
    project.script(task("a"), rules=[work("a", steps)])
    spare = WebServer(cluster.machine("spare"))
    with ntfy.running(tmp_path) as service, contextlib.ExitStack() as stack:
        stack.callback(spare.stop)

        def settings(topic):
            notify = f'[notify]\nurls = ["{service.url(topic)}"]\nlink = "{spare.url}"\n'
            return notify + project.agent.toml()

        def link(number):
            wait_until(lambda: len(service.messages("worker")) >= number)
            return service.messages("worker")[number - 1]["click"]

        cluster.join(cli, settings("laptop"))
        id = hand_over(project)
        cluster.worker(cluster.machine("one", settings("worker")), "--no-sandbox")
        phone, tablet = browser.open(spare.address), browser.open(spare.address, script=False)
        phone.goto(link(1))
        tablet.goto(link(1))
        assert browser.problems(phone) == []
        phone.get_by_role("button", name="Allow", exact=True).click()
        tablet.get_by_role("button", name="Refuse", exact=True).first.click()
        expect(phone.locator("#said")).not_to_be_empty()
        said = [each.locator("#said").inner_text() for each in (phone, tablet)]
        phone.goto(link(2))
        phone.locator(".request textarea").fill("蓝色")
        phone.get_by_role("button", name="Send answer").click()
        expect(phone.locator("#said")).to_have_text("Answer sent.")
        phone.goto(f"{spare.url}/runs/{id}")
        expect(phone.locator("#at-work")).to_contain_text("蓝色")
        assert browser.problems(phone) == []
        go.touch()
        phone.goto(link(3))
        expect(phone.locator("#run-head")).to_contain_text("finished")

        assert "Proven in this run: a" in cli("loop", "watch").stdout
        assert said.count("Allowed.") + said.count("Refused.") == 1
        assert ran.exists() == ("Allowed." in said)
        assert len(service.messages("worker")) == 3
        assert service.messages("laptop") == []


@pytest.mark.long
@pytest.mark.timeout(600)
def test_status_names_each_thing_that_is_down_and_a_stop_waits_for_a_worker(cluster, cli):
    project, cluster.settings = LoopProject(cli), "lost_after = 20\n"
    cluster.join(cli, project.agent.toml())
    project.script(task("a"), rules=[work("a", [{"text": "At it."}, {"hang": True}])])
    machine = cluster.machine("one", project.agent.toml())
    worker = cluster.worker(machine, "--no-sandbox")
    hand_over(project)
    window = Window.of(cli, "loop", "watch")
    window.see("At it.")

    def seen():
        return json.loads(cli("loop", "status", "--json").stdout)["cluster"]

    for server, name in ((cluster.sshd, "git remote"), (cluster.temporal, "server")):
        server.signal(signal.SIGSTOP)
        frozen = seen()
        server.signal(signal.SIGCONT)
        assert frozen["state"] == "unreachable"
        assert name in frozen["detail"]
        window.until(lambda: seen()["state"] == "working")
    worker.kill()
    window.see("no worker is up")
    assert seen()["state"] == "no_worker"
    assert "is kept" in cli("loop", "stop", code=1).stderr
    cluster.worker(machine, "--no-sandbox")

    window.see("linx loop pull")
    assert json.loads(cli("loop", "status", "--json").stdout)["state"] == "stopped"
