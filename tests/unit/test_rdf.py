import json
import shutil

import attrs
import pytest
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st

from linx.adapters.solid import turtle
from linx.adapters.solid.export import TurtleFolder
from linx.adapters.solid.rdf.document import Document
from linx.adapters.solid.rdf.layout import PodLayout
from linx.adapters.solid.rdf.terms import SOLID, XSD, Term, Triple, string
from linx.domain.approval import Approval, Grant, Question, Request, Verdict
from linx.domain.delivery.issue import Delivery, Task, TaskStatus
from linx.domain.kinds import SYNCED
from linx.domain.providers import Credential, Provider
from linx.domain.thread import Message, MessageStatus, ThreadRecord
from linx.domain.tools import ToolKind
from linx.protocols.codec import from_json
from linx.testing.pod import NOW, message, pending
from tests.support.cli import ROOT
from tests.support.records import as_stored, every_kind

PLACE = PodLayout("https://pod.example/me/", "https://pod.example/me/profile/card#me")
UDFS = "https://undefineds.co/ns#"
PREFIXES = f"""@prefix : <{UDFS}>. @prefix dct: <http://purl.org/dc/terms/>.
@prefix sioc: <http://rdfs.org/sioc/ns#>. @prefix xsd: <http://www.w3.org/2001/XMLSchema#>.
@prefix mee: <http://www.w3.org/ns/pim/meeting#>. @prefix cred: <https://vocab.xpod.dev/credential#>.
"""
SYNTAX = st.sampled_from(['"', "\\", "\\u0041", '"""', "}", "{", " .\n", "\r", "<", ">", "#", "'"])
TEXT = st.lists(SYNTAX | st.text(max_size=5), max_size=8).map("".join)


def written(*records):
    document = Document(PLACE)
    for record in records:
        document.put(record)
    return document.triples


def parsed(text, path):
    return turtle.parse((PREFIXES + text).encode(), PLACE.root + path)


def changed(record, **values):
    """The record's triples, after another program has set these predicates."""
    subject = PLACE.subject(record)
    kept = {t for t in written(record) if t.predicate.removeprefix(UDFS) not in values}
    lists = {name: [each] if isinstance(each, str) else each for name, each in values.items()}
    theirs = {Triple(subject, UDFS + name, Term(v)) for name, each in lists.items() for v in each}
    return Document(PLACE, kept | theirs).held(record)


@pytest.mark.filterwarnings("ignore:Dataset.default_context")
@given(TEXT)
def test_a_literal_is_exact_and_cannot_change_a_patch(text):
    triple = Triple("urn:s", "urn:p", string(text))
    patch = turtle.n3_patch([], [triple])

    graph = rdflib.Graph().parse(data=patch, format="n3")

    [inserts] = graph.objects(None, rdflib.URIRef(SOLID + "inserts"))
    assert patch.isascii()
    assert len(graph) == 2
    assert [str(value) for _, _, value in inserts] == [text]
    assert turtle.parse(turtle.write([triple]).encode(), PLACE.root) == {triple}


@given(TEXT)
def test_literals_that_another_library_wrote_are_read_exactly(text):
    graph = rdflib.Graph().add(
        (rdflib.URIRef("urn:s"), rdflib.URIRef("urn:p"), rdflib.Literal(text))
    )

    [triple] = turtle.parse(graph.serialize(format="nt").encode(), PLACE.root)

    assert triple.object == Term(text)


def test_every_spelling_of_a_literal_is_kept():
    text = """<#a> :p '''it's "x"\r\n''', \"\"\"a""b\"\"\", 'c', "d"@en, 5, true,
        "2026-01-01T00:00:00.000Z"^^xsd:dateTime, "soon"^^xsd:dateTime, "e"^^xsd:string ."""

    found = {(t.object.value, t.object.type.removeprefix(XSD)) for t in parsed(text, "x")}

    assert found == {
        *[(plain, "") for plain in ('it\'s "x"\r\n', 'a""b', "c", "e")],
        *[("d", "@en"), ("5", "integer"), ("true", "boolean")],
        *[("2026-01-01T00:00:00.000Z", "dateTime"), ("soon", "dateTime")],
    }


@pytest.mark.parametrize(
    "damage", [b"<a> <b", b'<a> <b> "c', b'<a> <b> "\\q".', b"\xff", b"<html>"]
)
def test_damaged_turtle_is_one_kind_of_error(damage):
    with pytest.raises(turtle.NotTurtle):
        turtle.parse(damage, PLACE.root)


@settings(max_examples=25)
@given(TEXT | st.just("half \ud83d pair"))
def test_every_kind_of_record_comes_back_exactly(text):
    records = every_kind(text)

    document = Document(PLACE, turtle.parse(turtle.write(written(*records)).encode(), PLACE.root))

    assert {type(record) for record in records} == {*SYNCED, Provider}
    assert [document.records(type(each)) for each in records] == [[each] for each in records]
    assert as_stored(map(document.held, records)) == as_stored(records)


@pytest.fixture
def released_export(tmp_path):
    """Every kind of record as release 0.1.0 exported it, and in records.json as it stored it."""
    shutil.unpack_archive(ROOT / "tests" / "fixtures" / "0.1.0-export.zip", tmp_path / "export")
    return tmp_path / "export"


def test_documents_of_the_first_release_read_whole(released_export):
    stored = json.loads((released_export / "records.json").read_text())

    records = TurtleFolder().read(released_export)

    assert records == [from_json(stored[cls.kind], cls) for cls in (*SYNCED, Provider)]


def test_no_class_or_predicate_is_new_since_the_first_release(released_export, tmp_path):
    def vocabulary(folder):
        graph = rdflib.Graph()
        for path in folder.rglob("*.ttl"):
            graph.parse(data=path.read_bytes(), publicID=PLACE.root + "a/" * 8)
        return {*graph.predicates(), *graph.objects(None, rdflib.RDF.type)}

    TurtleFolder().write(tmp_path / "now", every_kind(), None)

    assert vocabulary(tmp_path / "now") == vocabulary(released_export)


@given(TEXT)
def test_no_id_leads_out_of_its_folder(name):
    thread = ThreadRecord(id=name, chat=name, created=NOW)

    steps = PLACE.document(thread).removeprefix(PLACE.root).split("/")

    assert [*steps[:2], *steps[3:]] == [".data", "chat", "index.ttl"]
    assert steps[2].strip(".")
    assert thread in Document(PLACE, written(thread)).records(ThreadRecord)


def test_writing_the_same_records_again_changes_nothing():
    document = Document(PLACE, written(*every_kind()))

    for record in every_kind():
        document.put(record)

    assert (document.deleted, document.inserted) == (set(), set())


def test_a_change_to_the_apps_message_touches_only_that_field():
    triples = parsed(
        """<#m> a mee:Message; :messageType "assistant"; sioc:content "hi"; :messageStatus "sent";
            dct:created "2026-03-01T08:30:00Z"^^xsd:dateTime; :senderName "Bot"; :mood [ :is 1 ];
            <http://xmlns.com/foaf/0.1/maker> </bot>; sioc:has_parent <../../../index.ttl#this>.
        <../../../index.ttl#t9> sioc:has_member <#m>.
        <../../../index.ttl#this> <http://www.w3.org/2005/01/wf/flow-1.0#message> <#m>.""",
        ".data/chat/ai-secretary/2026/03/01/messages.ttl",
    )
    document = Document(PLACE, triples)
    [theirs] = document.records(Message)

    document.put(attrs.evolve(theirs, status=MessageStatus.ABANDONED))

    assert (theirs.thread_id, theirs.chat, theirs.status) == ("t9", "ai-secretary", "completed")
    assert [t.object.value for t in (*document.deleted, *document.inserted)] == [
        "sent",
        "abandoned",
    ]


def test_two_values_left_by_two_creators_become_one():
    first, second = message("m1", "one"), message("m1", "two")
    document = Document(PLACE, written(first) | written(second))

    document.put(first)

    assert document.triples == written(first)


def test_the_apps_edit_wins_but_never_makes_a_delivery_accepted():
    [task] = [each for each in every_kind() if isinstance(each, Task)]
    [delivery] = [each for each in every_kind() if isinstance(each, Delivery)]
    failed = attrs.evolve(delivery, state=type(delivery.state).FAILED)

    assert changed(task, status="blocked") == attrs.evolve(task, status=TaskStatus.BLOCKED)
    assert changed(failed, status="completed") == failed


@pytest.mark.parametrize(
    ("status", "reason", "verdict"),
    [
        ("pending", [], None),
        ("handling", [], None),
        ("approved", [], Verdict.ACCEPT),
        ("approved", "looks fine", Verdict.ACCEPT),
        ("approved", '{"decision": "accept_always"}', Verdict.ACCEPT_ALWAYS),
        (
            "approved",
            '{"decision": "accept", "selectedOptionId": "allow_for_session"}',
            Verdict.ACCEPT_FOR_SESSION,
        ),
        ("approved", '{"decision": "decline"}', Verdict.DECLINE),
        ("approved", '{"linx": 5, "decision": []}', Verdict.ACCEPT),
        ("rejected", '{"decision": "accept"}', Verdict.DECLINE),
        ("rejected", '{"decision": "cancel"}', Verdict.CANCEL),
        (["approved", "rejected"], [], Verdict.DECLINE),
        (["approved", "pending"], [], Verdict.DECLINE),
        ("maybe", [], Verdict.DECLINE),
    ],
)
def test_the_apps_decision(status, reason, verdict):
    decision = changed(pending(), status=status, reason=reason, resolvedAt="lately").decision

    assert (decision and decision.verdict) == verdict


@pytest.mark.parametrize(
    ("response", "content"), [('{"size": 2}', {"size": 2}), ("大", {"size": "大"}), ([], None)]
)
def test_the_apps_answer(response, content):
    [asked] = [each for each in every_kind("size") if isinstance(each, Question)]

    answered = changed(attrs.evolve(asked, answer=None), status="resolved", response=response)

    assert answered.answer.content == content


def test_a_long_command_is_shown_as_cut_and_offers_only_refusal():
    request = Request(kind=ToolKind.COMMAND, title="Run", command='echo "\x01"; ' * 900)
    facts = {
        triple.predicate.removeprefix(UDFS): triple.object.value
        for triple in written(Approval(id="a", created=NOW, thread_id="t", request=request))
    }

    assert len(facts["context"]) <= 1400
    assert json.loads(facts["context"])["command"].endswith("[cut]")
    assert [option["kind"] for option in json.loads(facts["approvalOptions"])] == ["reject_once"]


def test_a_grant_in_prose_is_only_advice():
    text = '<> a :AutonomyGrant; :status "active"; :body "command:* is fine".'

    [grant] = Document(PLACE, parsed(text, "settings/autonomy/grants/g.ttl")).records(Grant)

    assert (grant.id, grant.rules, grant.advice) == ("g", (), "command:* is fine")


def test_an_older_credential_is_read_and_replacing_its_key_leaves_no_copy():
    text = """<#cred_1> a cred:Credential; cred:service "ai"; cred:status "active";
            cred:apiKey "old-key"; cred:provider <ai/providers.ttl#openai>.
        <#mail> a :Credential; :service "mail"; :apiKey "not-for-models"."""
    document = Document(PLACE, parsed(text, "settings/credentials.ttl"))
    [key] = document.records(Credential)

    document.put(attrs.evolve(key, api_key="new-key"))

    assert (key.provider, key.api_key) == ("openai", "old-key")
    assert [each.api_key for each in document.records(Credential)] == ["new-key"]
    assert "old-key" not in turtle.write(document.triples)
