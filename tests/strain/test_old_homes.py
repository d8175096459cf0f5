"""What each released version wrote still opens whole. scripts/make-fixture adds a version."""

import pytest

import linx
from tests.support.loop import LoopProject
from tests.support.old_homes import FIXTURES, unpack, with_agent

ARCHIVES = sorted(FIXTURES.glob("*.tar.gz"))
THREADS = {
    "Cut off": ["Cut off", "Half\n"],
    "什么是 Pod？": ["什么是 Pod？", "Pod 是你自己的存储。"],
    "Please build": ["Please build", "", "It is built.", "Please clean", "", "Left alone."],
}


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def project(cli, request):
    project = LoopProject(cli, git=False)
    with_agent(cli, project)
    unpack(request.param, cli)
    return project


@pytest.fixture
async def client(project):
    notices = []
    async with project.open(on_notice=notices.append) as client:
        yield client
    assert notices == []


async def threads(client):
    found = await client.threads.recent()
    return {each.title: [message.text for message in await each.messages()] for each in found}


def test_this_version_has_its_set():
    assert FIXTURES / f"{linx.__version__}.tar.gz" in ARCHIVES


async def test_threads_are_read_searched_and_continued(client, server):
    assert await threads(client) == THREADS
    assert await client.threads.search("mistake") == []
    [thread] = await client.threads.search("存储")
    await client.providers.connect("gw", base_url=server.url)

    await thread.ask("More")

    assert [text for _, text in server.sent()] == [*THREADS["什么是 Pod？"], "More"]


async def test_the_journals_alone_give_the_same_threads(project):
    (project.cli.home / "pod.sqlite").unlink()

    async with project.open() as client:
        assert await threads(client) == THREADS


async def test_a_backend_session_resumes_with_its_approvals_and_its_grant(client, project):
    record = await client.sessions.latest(backend="fake")
    decided = [
        (each.request.subject, each.status) for each in await client.approvals.history(record.id)
    ]

    async with client.session(resume=record.id) as session:
        granted, refused = [await session.prompt(text) for text in ("Please build", "Please clean")]

    assert decided == [("echo built", "approved"), ("rm -r docs", "rejected")]
    assert (granted.text, granted.refusals, refused.text) == ("It is built.", (), "Left alone.")
    [load] = project.agent.received("session/load")
    assert load["sessionId"] == record.agent_session_id
