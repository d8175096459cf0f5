"""The pages of runs in `linx web`, on real detached runs: in Chromium, and over plain HTTP."""

import contextlib
import os
import re
import signal

import pytest

from tests.support.long_runs import write_run
from tests.support.loop import LoopProject, task, work
from tests.support.processes import alive
from tests.support.waiting import wait_until
from tests.support.web_runs import ASKED, ShopNight

HOSTILE = '</pre><img src=x onerror="document.title=1"> **bold**'


@pytest.mark.real
def test_a_night_is_followed_answered_steered_and_reviewed(cli, web, browser):
    from playwright.sync_api import expect

    def check(*pages):
        for page in pages:
            assert browser.problems(page) == [], page.url

    with contextlib.closing(ShopNight(cli, said=HOSTILE)) as night:
        server = web()
        phone = browser.open(server.address, width=390)
        desk = browser.open(server.address, width=1280, dark=True)
        desk.goto(f"{server.url}/runs")
        expect(desk.get_by_text("No runs yet")).to_be_visible()
        check(desk)

        night.detach()
        for page in (phone, desk):
            page.get_by_role("link", name=re.compile(r"shop.*waits for you", re.S)).click()
            expect(page.locator(".request")).to_contain_text(ASKED)
            # It was printed before the page was opened.
            expect(page.locator("#at-work")).to_contain_text(HOSTILE)
        check(phone, desk)
        run = phone.url

        desk.get_by_role("link", name="Task coupon").click()
        desk.get_by_label("Tell its worker").fill("Round down. 向下取整")
        # Without its script, the page could not catch up.
        desk.wait_for_load_state()
        server.stop()
        server = web(port=server.port)
        phone.get_by_role("button", name="Allow", exact=True).click()
        expect(phone.locator("#at-work")).to_contain_text("The table is there.")
        expect(desk.locator("#activity").get_by_text("The table is there.")).to_have_count(1)
        assert desk.locator("#activity img").count() == 0

        desk.get_by_role("button", name="Send").click()
        expect(desk.locator("#said")).to_contain_text("Noted for [coupon]")
        phone.locator("#at-work a").click()
        phone.get_by_label("Tell its worker").fill("Keep the cents.")
        phone.get_by_role("button", name="Send").click()
        expect(phone.locator("#said")).to_contain_text("Noted for [coupon]")
        check(phone, desk)

        phone.goto(run)
        night.go.touch()
        phone.get_by_role("link", name="Review the work").click()
        told = "\n".join(night.briefs("task"))
        assert "Round down. 向下取整" in told
        assert "Keep the cents." in told
        expect(phone.locator("#attention")).to_contain_text("[tax] failed")

        def undo(page, id, reason):
            card = page.locator(f"#review-{id}")
            card.locator("summary").first.click()
            card.get_by_text("Undo…").click()
            card.get_by_label("Its changes leave your files").fill(reason)
            card.get_by_role("button", name="Undo this Task").click()
            return card

        desk.goto(phone.url)
        undo(desk, "coupon", "Too early.")
        expect(desk.locator("#said")).to_contain_text("First undo receipt")

        card = undo(phone, "receipt", "No prices.")
        expect(card.locator("summary").first).to_contain_text("undone")
        assert not (night.repo / "receipt.txt").exists()
        assert "+line 299" not in phone.content()
        card.locator("details[data-load] > summary").click()
        expect(card).to_contain_text("+line 299")
        check(phone, desk)

        desk.goto(run)
        expect(desk.get_by_role("link", name="Print a receipt")).to_contain_text("undone")
        desk.get_by_role("link", name="[tax] failed").click()
        expect(desk.locator("h1")).to_have_text("Add sales tax")
        desk.get_by_role("link", name="Its evidence and changes").click()
        desk.locator("#review-coupon summary").first.click()
        desk.locator("#review-coupon").get_by_role("link", name="What its worker did").click()
        expect(desk.locator(".message.user")).to_contain_text("Keep the cents.")
        assert "The user adds this" not in desk.locator("#activity").inner_text()

        desk.goto(f"{run}/task?id=receipt")
        expect(desk.locator("#told")).to_contain_text("No prices.")
        expect(card.get_by_role("button", name="Redo")).to_be_visible()
        desk.get_by_role("button", name="Redo").click()
        expect(card.locator("summary").first).to_contain_text("proven")
        assert (night.repo / "receipt.txt").exists()

        diff = card.locator("details[data-load]").get_attribute("data-load")
        for address in (run, f"{run}/log", f"{server.url}/", server.url + diff):
            for page in (phone, desk):
                page.goto(address)
            check(phone, desk)


def test_a_run_is_hurried_skipped_stopped_and_killed_without_the_script(cli, web):
    project = LoopProject(cli)
    project.policy(recovery={"softRetryDelaysSeconds": [600]})
    hangs = [{"text": "Thinking it over."}, {"hang": True}]
    odd = "b/../甲 ?#"
    rules = [work("a", [{"error": "overloaded"}], hangs), work(odd, hangs)]
    project.script(task("a"), task(odd, verify=["false"]), task("c"), rules=rules)
    pids = [cli.events("loop", "fake", "-y", "--detach", "--json")[-1]["pid"]]
    try:
        with contextlib.closing(web().client()) as client:
            run = re.search(r'href="(/runs/[^"]+)"', client.get("/").text)[1]

            def post(what, **form):
                return client.post(f"{run}/{what}", data=form, follow_redirects=True)

            def shows(text):
                wait_until(lambda: text in client.get(run).text)

            shows("fake is paused")
            assert "under way" not in client.get(f"{run}/task?id=a").text
            post("instruct", action="steer", task="c", text="Mind the cents.")
            assert "Mind the cents." in client.get(f"{run}/task?id=c").text
            assert "Trying the engine again" in post("retry-now").text
            shows("Thinking it over.")
            post("instruct", action="steer", task="a", text="Keep it short.")
            assert "Keep it short." in client.get(f"{run}/task?id=a").text
            assert "probing" not in client.get(run).text
            assert "Skipped [a]" in post("instruct", action="skip", task="a").text
            assert client.get(f"{run}/task", params={"id": odd}).status_code == 200
            assert "Stopped." in post("stop").text
            assert "has ended" in post("stop").text

            assert "fresh attempts" in post("instruct", action="retry", task="a").text
            page = client.get(f"{run}/task?id=a").text
            assert "Its state now: to do" in page
            assert "Thinking it over." in page
            for form in ({"action": "burn", "task": "a"}, {"action": "undo"}):
                assert post("instruct", **form).status_code == 400
            assert post("instruct", action="steer", task="a", text="x" * 20_001).status_code == 400
            for missing in (f"{run}/task?id=z", f"{run}/diff?delivery=x&path=y", "/runs/none"):
                assert client.get(missing).status_code == 404
            assert "没有运行" in client.get("/runs/none", headers={"Accept-Language": "zh"}).text

            stopped = run
            pids.append(cli.events("loop", "fake", "-y", "--detach", "--json")[-1]["pid"])
            run = re.search(r'href="(/runs/[^"]+)"', client.get("/runs").text)[1]
            shows("Thinking it over.")
            os.kill(pids[-1], signal.SIGKILL)
            shows("Its process ended before the run did")
            assert "under way" not in client.get(run).text
            assert client.get(f"{stopped}/review").status_code == 200
    finally:
        for pid in filter(alive, pids):
            os.kill(pid, signal.SIGTERM)


def test_a_long_run_is_drawn_a_page_at_a_time_also_from_a_log_with_no_index(cli, web):
    log = write_run(cli, "long", 45, 45 * 100)
    with contextlib.closing(web().client()) as client:
        first = client.get("/runs/long").text
        log.with_suffix(".index").unlink()

        assert client.get("/runs/long").text == first
        assert log.with_suffix(".index").exists()
        assert len(re.findall("Write part t", first)) == 20
        assert len(re.findall("Write part t", client.get("/runs/long?page=3").text)) == 5
        assert "Show what came before" in client.get("/runs/long/task?id=t44").text
        assert "taken up by" in client.get("/runs/long/task?id=t44&all=1").text
