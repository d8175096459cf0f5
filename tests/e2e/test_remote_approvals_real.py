"""Requests answered through a real Solid server, by a client that shares no code with linx."""

import asyncio
import json
import subprocess
import sys

import pytest
from rdflib import RDF, Literal, Namespace, URIRef

import linx
from linx.domain.approval import Verdict
from linx.domain.errors import BadInput
from tests.support.cli import ROOT
from tests.support.fake_agent import FakeAgent
from tests.support.gateway import HANG
from tests.support.sdk import app_of
from tests.support.solid import UDFS
from tests.support.waiting import PATIENCE, until, wait_until

pytestmark = pytest.mark.real

AS = Namespace("https://www.w3.org/ns/activitystreams#")
LONG = "touch built; echo " + "x" * 2000


@pytest.fixture
async def alice(solid, cli, tmp_path):
    def running(command):
        return [{"run": command, "denied": [{"text": "refused"}]}, {"text": "ran"}]

    size = {"type": "object", "properties": {"size": {"type": "integer"}}}
    agent = FakeAgent(
        tmp_path / "agent",
        {"match": "long", "steps": running(LONG)},
        {"match": "ask", "steps": [{"question": "How many?", "schema": size}]},
        {"match": "conflicting answers", "steps": [{"text": "told of the conflict"}]},
        fallback=running("touch built"),
    )
    cli.configure(agent.toml())
    user = solid.user()
    async with linx.open() as client:
        await user.login_with(client)
    return user


@pytest.fixture
async def client(alice):
    async with linx.open() as opened:
        yield opened


@pytest.fixture
async def session(client, cli):
    async with client.session("fake", cwd=cli.cwd, approval_timeout=PATIENCE * 2) as opened:
        yield opened


async def asked(alice, session, prompt="build", folder="approvals"):
    """The turn, and the IRI of its request once that waits in the Pod."""
    turn = asyncio.ensure_future(session.prompt(prompt))
    [request] = await asyncio.to_thread(wait_until, lambda: alice.pending(folder))
    return turn, request


def values(alice, request, predicate):
    graph = alice.graph(request.partition("#")[0])
    return [str(value) for value in graph.objects(URIRef(request), predicate)]


def audited(alice):
    return sorted(str(each) for each in alice.graph(".data/audits/").objects(None, UDFS.action))


def test_the_app_approves_what_a_command_waits_for(alice, cli):
    process = cli.start("--backend", "fake", "-p", "build", "--approval-timeout", PATIENCE)
    [request] = wait_until(alice.pending)
    inbox = wait_until(lambda: alice.graph("inbox/"))

    assert json.loads(values(alice, request, UDFS.context)[0])["command"] == "touch built"
    assert values(alice, request, UDFS.assignedTo) == [alice.web_id]
    [notification] = inbox.subjects(AS.object, URIRef(request))
    assert (notification, RDF.type, AS.Announce) in inbox
    assert alice.decide(request, "approved")

    assert process.communicate(timeout=PATIENCE)[0].strip() == "ran"
    cli("pod", "sync")
    assert audited(alice) == ["approval_approved", "approval_requested"]
    assert values(alice, request, UDFS.status) == ["approved"]


@pytest.mark.long
async def test_fifty_races_each_have_one_winner_and_the_agent_hears_that_one(
    alice, client, session, monkeypatch
):
    # On a busy machine the Pod must not be taken for absent, which is another test's subject.
    monkeypatch.setattr("linx.services.sync.arbiter.POD_SECONDS", PATIENCE)
    winners = []
    for number in range(50):
        turn, request = await asked(alice, session)
        allow_here, lead = number % 2 == 0, (number % 5 - 2) * 0.02

        async def here(request=request, allow=allow_here, delay=lead):
            await asyncio.sleep(delay)
            return await client.approvals.decide(request.partition("#")[2], allow)

        async def there(request=request, allow=not allow_here, delay=-lead):
            await asyncio.sleep(delay)
            status = "approved" if allow else "rejected"
            return await asyncio.to_thread(alice.decide, request, status)

        standing, app_won = await asyncio.gather(here(), there())

        allowed = allow_here != app_won
        assert (standing.decision.allows, standing.decision.remote) == (allowed, app_won)
        assert (await turn).text == ("ran" if allowed else "refused")
        winners.append((request, app_won, "approved" if allowed else "rejected"))

    await client.account.sync()
    graph = alice.graph(".data/approvals/")
    for request, _, status in winners:
        assert [*graph.objects(URIRef(request), UDFS.status)] == [Literal(status)]
    assert {app_won for _, app_won, _ in winners} == {True, False}
    assert "approval_too_late" not in audited(alice)


async def test_an_answer_that_could_not_be_heard_is_audited_as_too_late(
    alice, client, session, solid
):
    turn, request = await asked(alice, session)
    solid.gateway.fault = lambda seen: (
        HANG if "linx" in seen.headers.get("user-agent", "") else None
    )
    await client.approvals.decide(request.partition("#")[2], False)
    assert (await turn).text == "refused"

    assert alice.decide(request, "approved")
    solid.gateway.mend()
    await client.account.sync()

    assert values(alice, request, UDFS.status) == ["rejected"]
    assert audited(alice) == ["approval_rejected", "approval_requested", "approval_too_late"]


async def test_a_grant_from_the_app_holds_elsewhere_until_it_is_revoked_there(
    alice, client, session, cli, tmp_path
):
    turn, request = await asked(alice, session)
    alice.decide(request, "approved", {"decision": "accept", "selectedOptionId": "allow_always"})
    await turn
    await client.account.sync()
    [grant] = alice.graph("settings/autonomy/grants/").subjects(RDF.type, UDFS.AutonomyGrant)
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "config.toml").write_text((cli.home / "config.toml").read_text())

    async def elsewhere():
        async with linx.open(home=tmp_path / "other") as other:
            await other.account.sync()
            async with other.session("fake", cwd=cli.cwd) as there:
                return (await there.prompt("build")).text

    assert await elsewhere() == "ran"
    alice.patch(grant, '<> udfs:revokedAt "2020-01-01T00:00:00Z".')
    assert await elsewhere() == "refused"
    async with linx.open() as again:
        assert await again.approvals.grants(str(cli.cwd)) == []


async def test_the_example_bot_approves_from_another_home(alice, session, cli, tmp_path):
    command = [sys.executable, ROOT / "examples" / "approval_bot.py", "touch built"]
    env = cli.env | {"LINX_HOME": str(tmp_path / "bot")}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as bot:
        try:
            assert (await session.prompt("build")).text == "ran"
            assert await asyncio.to_thread(bot.stdout.readline) == "approved touch built\n"
        finally:
            bot.terminate()


async def test_another_home_answers_a_question_and_can_only_refuse_a_long_command(
    alice, session, tmp_path
):
    async with linx.open(home=tmp_path / "other") as other:
        turn, _ = await asked(alice, session, "ask", "input-requests")
        [question] = await other.approvals.questions()
        await other.approvals.answer(question.id, {"size": 7})
        assert json.loads((await turn).text)["content"] == {"size": 7}

        turn, _ = await asked(alice, session, "long")
        [approval] = await other.approvals.pending()
        with pytest.raises(BadInput, match="too long"):
            await other.approvals.decide(approval.id, True)
        await other.approvals.decide(approval.id, False)
        assert (await turn).text == "refused"


async def test_a_lease_is_no_decision_and_two_statuses_are_a_refusal(alice, client, session):
    turn, request = await asked(alice, session)
    document, status = request.partition("#")[0], f'<{request}> udfs:status "%s".'
    alice.patch(document, status % "handling", status % "pending")
    await client.approvals.decide(request.partition("#")[2], Verdict.ACCEPT)
    assert ((await turn).text, values(alice, request, UDFS.status)) == ("ran", ["approved"])

    turn, request = await asked(alice, session)
    alice.patch(document, f'<{request}> udfs:status "approved", "rejected".')
    assert [each.reason for each in (await turn).refusals] == ["The Pod holds conflicting answers."]


async def test_a_command_too_long_to_show_is_allowed_only_here(alice, client, session, cli):
    notices = []
    app_of(client).on_notice(notices.append)
    turn, request = await asked(alice, session, "long")

    assert alice.decide(request, "approved")
    await until(lambda: notices)

    assert "too long" in notices[0]
    assert (alice.pending(), (cli.cwd / "built").exists()) == ([request], False)
    await client.approvals.decide(request.partition("#")[2], True)
    assert (await turn).text == "ran"


async def test_a_question_is_answered_on_a_server_without_notifications(alice, session, solid):
    solid.gateway.fault = lambda seen: (404, {}, b"") if ".notifications" in seen.path else None
    turn, request = await asked(alice, session, "ask", "input-requests")

    answer = f'<{request}> udfs:status "resolved"; udfs:response "3".'
    alice.patch(request.partition("#")[0], answer, f'<{request}> udfs:status "pending".')

    assert json.loads((await turn).text)["content"] == {"size": 3}
