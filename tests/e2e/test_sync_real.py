"""The record in a real Solid server, also over a bad network."""

import asyncio
import itertools
import json
from collections import Counter

import attrs
import pytest
from rdflib import RDF, Literal, Namespace, URIRef

import linx
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.errors import PodUnreachable, StorageError
from linx.domain.kinds import SYNCED
from linx.domain.providers import Credential, Provider
from linx.domain.thread import Message, ThreadRecord
from linx.testing.pod import AWKWARD, NOW, message
from tests.support.fake_agent import FakeAgent
from tests.support.gateway import DROP, HANG, LOSE_REPLY
from tests.support.records import as_stored, every_kind
from tests.support.sdk import app_of
from tests.support.solid import UDFS
from tests.support.waiting import until, wait_until

pytestmark = pytest.mark.real

SIOC = Namespace("http://rdfs.org/sioc/ns#")
DAY = ".data/chat/__secretary__/2026/03/01/messages.ttl"
# What the LinX App's queries need of each class: it skips a record that lacks one.
REQUIRED = {
    "LongChat": "title status created modified",
    "Thread": "has_parent status created modified",
    "Message": "has_parent messageType content messageStatus created",
    "Session": "actor sessionStatus conversationType created modified",
    "Issue": "title status created modified",
    "Task": "instruction workspace status created modified",
    "Delivery": "deliveryKind status inThread created modified",
    "ApprovalRequest": "session toolCallId toolName target action risk status created",
    "InputRequest": "session requestKind prompt status created",
    "AuditEntry": "action actor actorRole created",
    "AutonomyGrant": "target action effect decisionBy decisionRole created",
    "Provider": "baseUrl hasModel",
    "Model": "createdAt updatedAt",
    "Credential": "provider service status authMode apiKey",
}


@pytest.fixture
async def alice(solid):
    user = solid.user()
    async with linx.open() as client:
        await user.login_with(client)
    solid.gateway.seen.clear()
    return user


def contents(graph):
    return Counter(str(text) for text in graph.objects(None, SIOC.content))


def pod_requests(solid):
    own = (seen for seen in solid.gateway.seen if "linx" in seen.headers.get("user-agent", ""))
    return [seen.method for seen in own]


def name(iri):
    return str(iri).replace("#", "/").rpartition("/")[2]


async def test_a_plain_client_finds_every_required_triple(alice):
    here, there, records = SqliteStore(), SqliteStore(), every_kind("text")
    key = Credential(id="cred_0123456789abcdef", created=NOW, provider="gw", api_key="k")
    async with linx.open(store=here) as client:
        await here.put(*records[:-1])
        await app_of(client).account.key_store().put(records[-1], key)
        await client.account.sync()
    async with linx.open(store=there) as client:
        await client.account.sync()
        providers = await app_of(client).account.key_store().list(Provider)

    graph = alice.graph(".data/") + alice.graph("settings/")
    subjects = {name(cls): subject for subject, cls in graph.subject_objects(RDF.type)}
    for cls, required in REQUIRED.items():
        found = Counter(name(predicate) for predicate in graph.predicates(subjects[cls]))
        assert {each: found[each] for each in required.split()} == dict.fromkeys(
            required.split(), 1
        )
    chat = f"{alice.pod}.data/chat/a%20chat/"
    assert subjects["Message"] == URIRef(f"{chat}2026/03/01/messages.ttl#t1-m1")
    assert {*graph.subjects(None, subjects["Message"])} == {
        URIRef(f"{chat}index.ttl#{fragment}") for fragment in ("this", "t1")
    }
    assert [await there.list(cls) for cls in SYNCED] == [await here.list(cls) for cls in SYNCED]
    fetched = [await there.get(type(record), record.id) for record in records[:-1]]
    assert as_stored([*fetched, *providers]) == as_stored(records)


async def test_any_text_and_a_megabyte_come_back_exactly(alice):
    attack = '". }; solid:deletes { <#m0> ?p ?o }. \\" """ \\u0022'
    texts = [AWKWARD, attack, "", "ends in \\", "\ufeff\x7f\x85", '汉字🙂"\n' * 90_000]
    sent = [message(f"m{n}", text, second=n) for n, text in enumerate(texts)]
    here, there = SqliteStore(), SqliteStore()
    async with linx.open(store=here) as client:
        await here.put(*sent)
        await client.account.sync()
        await here.put(attrs.evolve(sent[-1], text=texts[-1] + "!"))
        await client.account.sync()
    async with linx.open(store=there) as client:
        await client.account.sync()

    assert await there.list(Message) == await here.list(Message)
    assert (await there.list(Message))[:-1] == sent[:-1]


async def test_the_apps_triples_survive_and_its_thread_goes_on_here(alice, scripted):
    index, model = ".data/chat/__secretary__/index.ttl", scripted()
    created = '<http://purl.org/dc/terms/created> "2026-03-01T00:00:00Z"'
    created += "^^<http://www.w3.org/2001/XMLSchema#dateTime>"
    alice.patch(
        index, f'<#t1> a <{SIOC.Thread}>; {created}; udfs:starred true; udfs:status "locked".'
    )
    alice.patch(
        DAY,
        f"""<#m> a <http://www.w3.org/ns/pim/meeting#Message>; <{SIOC.content}> "from the App";
        udfs:messageType "user"; {created}. <{alice.pod}{index}#t1> <{SIOC.has_member}> <#m>.""",
    )

    async with linx.open() as client:
        await client.providers.connect("gw", base_url=f"{model.url}/v1", model="m")
        await (await client.threads.latest()).ask("from linx")
        await client.account.sync()

    assert "from the App" in json.dumps(model.requests())
    facts = {*alice.graph(index).predicate_objects(URIRef(f"{alice.pod}{index}#t1"))}
    assert {(UDFS.starred, Literal(True)), (UDFS.status, Literal("locked"))} <= facts
    assert contents(alice.graph(".data/")) == {"from the App": 1, "from linx": 1, "ok": 1}


async def test_a_thousand_messages_take_few_requests_and_one_more_always_the_same(alice, solid):
    store, costs = SqliteStore(), []
    async with linx.open(store=store) as client:
        for numbers in (range(1), range(1, 1001), range(1001, 1002)):
            solid.gateway.seen.clear()
            await store.put(*(message(f"m{n}", f"text {n}") for n in numbers))
            await until(lambda: pod_requests(solid))
            await until(lambda: app_of(client).account.sync_state == "synced")
            costs.append(pod_requests(solid))

    assert costs == [["PATCH"], ["PATCH"] * 4, ["PATCH"]]
    assert contents(alice.graph(DAY)) == {f"text {n}": 1 for n in range(1002)}


async def test_two_machines_that_write_to_one_day_lose_nothing(alice):
    async def machine(name):
        store = SqliteStore()
        async with linx.open(store=store) as client:
            for n in range(4):
                id = f"{name}{n}"
                await store.put(ThreadRecord(id=id, created=NOW), message(id, id, thread_id=id))
                await app_of(client).account.upload()
        return store

    store, _ = await asyncio.gather(machine("a"), machine("b"))
    async with linx.open(store=store) as client:
        await client.account.sync()

    ids = [f"{name}{n}" for name in "ab" for n in range(4)]
    assert contents(alice.graph(DAY)) == dict.fromkeys(ids, 1)
    assert await store.ids(ThreadRecord) == await store.ids(Message) == {*ids}


async def test_a_chat_goes_on_while_the_server_is_stopped(alice, solid, cli, tmp_path):
    agent = FakeAgent(tmp_path / "agent", {"match": "build", "steps": [{"run": "touch built"}]})
    cli.configure(agent.toml())

    async def allow(approval):
        await asyncio.sleep(0.1)
        return True

    async with linx.open() as client:
        async with client.session("fake", cwd=cli.cwd, on_approval=allow) as session:
            await session.prompt("before")
            await client.account.sync()
            solid.stop()
            try:
                await session.prompt("build")
                await session.prompt("during")
                await until(lambda: app_of(client).account.sync_state.startswith("offline, "))
                with pytest.raises(PodUnreachable):
                    await client.account.sync()
            finally:
                await asyncio.to_thread(solid.start)
            await until(lambda: app_of(client).account.sync_state == "synced")
        kept = Counter(each.text for each in await client.sessions.messages(session.record.id))

    graph = alice.graph(".data/")
    assert (cli.cwd / "built").exists()
    assert contents(graph) == kept
    assert (kept["before"], kept["build"], kept["during"]) == (1, 1, 1)
    assert len([*graph.subjects(UDFS.status, Literal("approved"))]) == 1


async def test_replies_come_from_a_chat_whose_pod_hangs(alice, solid, scripted):
    async with linx.open() as client:
        await client.providers.connect("gw", base_url=f"{scripted().url}/v1", model="m")
        solid.gateway.seen.clear()
        solid.gateway.fault = lambda seen: HANG
        thread = await client.threads.new()
        replies = [await thread.ask("one")]
        await until(lambda: pod_requests(solid))
        replies.append(await thread.ask("two"))
        still_hanging = pod_requests(solid)
        solid.gateway.mend()
        await client.account.sync()

    assert replies == ["ok", "ok"]
    assert "HEAD" not in still_hanging
    assert contents(alice.graph(".data/")) == {"one": 1, "two": 1, "ok": 2}


async def test_lost_requests_and_lost_replies_double_nothing(alice, solid):
    store, records = SqliteStore(), every_kind("text")[:-1]
    faults = itertools.chain(
        [LOSE_REPLY, DROP, (500, {}, b""), LOSE_REPLY] * 3, itertools.repeat(None)
    )
    solid.gateway.fault = lambda seen: next(faults) if seen.method == "PATCH" else None
    async with linx.open(store=store) as client:
        await store.put(*records)
        failures = 0
        while (await client.account.status()).waiting:
            try:
                await client.account.sync()
            except StorageError:
                failures += 1
        held = [await app_of(client).account.key_store().list(type(each)) for each in records]

    assert failures
    assert held == [[each] for each in records]
    assert contents(alice.graph(".data/")) == {"text": 1}


async def test_a_sync_that_is_killed_is_finished_by_the_next(alice, solid, cli):
    store = SqliteStore(cli.home / "pod.sqlite")
    store.outbox.write_as(alice.web_id, lambda: None)
    await store.put(*(message(f"m{n}", f"text {n}", second=n * 8640) for n in range(100)))
    await store.close()
    process = cli.start("pod", "sync")

    def kill_at_the_third_write(seen):
        if pod_requests(solid).count("PATCH") >= 3:
            process.kill()

    solid.gateway.fault = kill_at_the_third_write
    assert process.wait() == -9
    solid.gateway.mend()
    assert wait_until(lambda: contents(alice.graph(".data/")))

    assert "Sent 100 records" in cli("pod", "sync").stdout
    assert contents(alice.graph(".data/")) == {f"text {n}": 1 for n in range(100)}


async def test_a_damaged_document_is_named_and_holds_up_nothing_else(alice):
    index = ".data/chat/__secretary__/index.ttl"
    alice.http.put(index, content="<a> <b", headers={"Content-Type": "text/turtle"})
    store = SqliteStore()
    async with linx.open(store=store) as client:
        await store.put(ThreadRecord(id="t1", created=NOW), message("m1"))

        with pytest.raises(StorageError, match=r"index\.ttl is not valid Turtle"):
            await client.account.sync()

        assert (await client.account.status()).waiting == 1
    assert contents(alice.graph(DAY)) == {"hello": 1}
    assert alice.http.get(index).text == "<a> <b"
