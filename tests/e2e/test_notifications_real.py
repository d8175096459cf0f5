"""Notifications as a phone gets them, from a real ntfy server."""

import asyncio
import json

import pytest

import linx
from tests.support import ntfy
from tests.support.fake_agent import FakeAgent
from tests.support.loop import LoopProject, do, task, work
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.real
LINK = "https://box.example:8765"
TOKEN = "tk_Qv83hd72Lm4xZ9aa"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ntfy.running(tmp_path_factory.mktemp("ntfy")) as running:
        yield running


def notify(*urls, more=""):
    return f'\n[notify]\nurls = {json.dumps(urls)}\nlink = "{LINK}"\n{more}'


async def test_a_run_notifies_parks_and_goes_on_and_reports_a_dead_server(cli, server):
    project, dead = LoopProject(cli), f"127.0.0.1:{ntfy.unused_port()}"
    cli.configure(project.agent.toml() + notify(server.url("run"), f"ntfy://{TOKEN}@{dead}/run"))
    asking = [{"run": f"git push {TOKEN}"}, *do("a")]
    project.script(task("a"), task("b"), rules=[work("a", asking, do("a"))])

    with cli.start("loop", *project.arguments, "-y") as loop:
        try:
            (asked,) = await until(lambda: server.messages("run"))
            await until((project.repo / "b.txt").exists)
            async with project.open() as client:
                (request,) = await client.approvals.pending()
                await client.approvals.decide(request.id, False)
            output = "".join(await asyncio.to_thread(loop.communicate, timeout=PATIENCE))
        finally:
            loop.kill()

    assert loop.returncode == 0, output
    assert "a request waits 30m 00s" in output
    assert "other tasks go on" in output
    assert asked["title"] == f"[linx] {project.repo.name}: an approval is waiting"
    assert asked["click"] == f"{LINK}/requests/{request.id}"
    assert "(a) git push ［secret］" in asked["message"]
    assert not {"actions", "icon", "content_type"} & set(asked)
    _, ended = server.messages("run")
    assert ended["click"] == f"{LINK}/runs/{request.origin.run_id}/review"
    assert "2 of 2 tasks done" in ended["title"]
    assert f"not delivered to ntfy://{dead} (URL 2)" in output
    assert "not_notified" in [item.kind for item in (await project.ask("status")).attention]
    assert TOKEN not in output
    assert cli.files_holding(TOKEN) == ["config.toml"]


async def test_a_sessions_question_is_announced_once_it_is_left_waiting(cli, server, tmp_path):
    agent = FakeAgent(tmp_path / "agent", fallback=[{"question": "Which one?"}])
    cli.configure(agent.toml() + notify(server.url("session"), more="delay = 0.01"))
    async with (
        linx.open(env=cli.env) as client,
        client.session("fake", cwd=cli.cwd, on_question=lambda _: asyncio.Future()) as session,
    ):
        turn = asyncio.ensure_future(session.prompt("Go"))
        (message,) = await until(lambda: server.messages("session"))
        (question,) = await client.approvals.questions()
        await client.approvals.answer(question.id, None)
        await turn

    assert message["title"].endswith("a question is waiting")
    assert message["click"] == f"{LINK}/requests/{question.id}"
