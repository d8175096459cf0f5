"""What each released version wrote still opens whole. scripts/make-fixture adds a version."""

import shutil
from datetime import UTC, datetime

import pytest

import linx
from linx.adapters.sqlite.restore import check_database
from linx.adapters.system.clock import SystemClock
from linx.api.client import Client
from linx.app import open_app
from tests.support.cli import Linx
from tests.support.loop import LoopProject
from tests.support.old_homes import FIXTURES, MADE_IN, original_place, unpack, with_agent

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
    shutil.rmtree(project.cli.home / "pod.backups", ignore_errors=True)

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


class BackThen(SystemClock):
    """The time at which a set was made, when its device's sign-in had not yet expired."""

    def __init__(self, cli):
        self._made = (cli.home / "pod.sqlite").stat().st_mtime

    def now(self):
        return datetime.fromtimestamp(self._made + 60, UTC)


@pytest.mark.skipif(MADE_IN.resolve() != MADE_IN, reason="/tmp is a link, and files name paths")
@pytest.mark.parametrize(
    "restored",
    [False, pytest.param(True, marks=pytest.mark.long)],
    ids=["as it is", "from its backups"],
)
@pytest.mark.parametrize(
    "archive", sorted(FIXTURES.glob("*/everything.tar.gz")), ids=lambda each: each.parent.name
)
async def test_all_else_that_a_version_stored_is_read(archive, restored):
    with original_place() as cli:
        unpack(archive, cli)
        clock, notices = BackThen(cli), []
        async with open_app(env=cli.env, clock=clock, on_notice=notices.append) as app:
            client = Client(app)
            if restored:
                (cli.home / "pod.sqlite").unlink()
                # Not all of doctor, which would call on the forge and the cluster of that time.
                await app._core._restore()

            # This reads every record. With one unreadable, a Pod would get no more backups.
            check_database(cli.home / "pod.sqlite")
            await assert_has_runs(client, cli.cwd)
            await assert_has_settings(client, cli.cwd)
            assert app.web.access.device("device").name == "Phone"

            project = LoopProject(Linx(MADE_IN / "elsewhere"), git=False)
            with_agent(project.cli, project)
        async with linx.open(env=cli.env | {"PATH": project.cli.env["PATH"]}) as client:
            record = await client.sessions.latest(backend="fake")
            async with client.session(resume=record.id) as session:
                await session.undo()
        assert not (cli.cwd / "edited.txt").exists()
        assert notices == []


async def assert_has_runs(client, repo):
    away, proposed = await client.loop.all_runs()
    assert (away.state, away.cluster) == ("finished", "home")
    assert proposed.state == "finished"
    events = [each.event.type for each in await client.loop.events(repo, away.id)]
    assert "task.ended" in events
    [delivery] = await client.loop.deliveries(repo)
    assert (delivery.task_id, delivery.state) == ("b", "accepted")
    report = await client.loop.results.text(client.loop.branch_folder(repo, "linx/docs"))
    assert "[a] Write a: proven" in report
    assert "/pull/1" in report


async def assert_has_settings(client, repo):
    [forge] = await client.forges.list()
    assert forge.kind == "github"
    assert [each.api_key for each in await client.providers.status("gw")] == ["model-key"]
    rules = [rule for each in await client.approvals.grants(str(repo)) for rule in each.rules]
    assert "command:echo built" in rules
    assert not [rule for rule in rules if "tested" in rule]
    assert (await client.sessions.latest(backend="linx")).system == "Be brief."
