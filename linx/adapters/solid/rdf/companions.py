"""Resources that other programs need beside a record, and that linx keeps no record of."""

from collections.abc import Iterator
from typing import Any

from linx.adapters.solid.rdf.fields import expand, iri, moment
from linx.adapters.solid.rdf.layout import PodLayout
from linx.adapters.solid.rdf.shapes import agent, secretary
from linx.adapters.solid.turtle import Term, Triple, string
from linx.domain.providers import Provider
from linx.domain.record import Record
from linx.domain.thread import SECRETARY_CHAT, ThreadRecord

# These move forward in time. Every other predicate is written only where it is missing.
ADVANCING = {expand("dct:modified"), expand("lastActiveAt")}


def beside(record: Record, place: PodLayout) -> Iterator[Triple]:
    """A Thread's Chat, or a Provider's Model. Each is in the record's own document."""
    if isinstance(record, ThreadRecord):
        chat = {
            "rdf:type": [iri(expand("mee:LongChat"))],
            "dct:title": [string("Secretary" if record.chat == SECRETARY_CHAT else record.chat)],
            "status": [Term("active")],
            "wf:participant": [iri(place.web_id), iri(agent(record, place))],
            "dct:created": [moment(record.created)],
            "dct:modified": [moment(record.modified)],
            "lastActiveAt": [moment(record.modified)],
        }
        yield from _about(place.iri("chat", chat=record.chat), chat)
    elif isinstance(record, Provider) and record.model:
        model = {
            "rdf:type": [iri(expand("Model"))],
            "displayName": [string(record.model)],
            "modelType": [Term("chat")],
            "isProvidedBy": [iri(place.subject(record))],
            "status": [Term("active")],
            "createdAt": [moment(record.modified)],
            "updatedAt": [moment(record.modified)],
        }
        yield from _about(place.iri("model", provider=record.id, id=record.model), model)


def notification(request: Record, place: PodLayout) -> Iterator[Triple]:
    """It has the request's id, so that sending it twice leaves one."""
    announcement = {
        "rdf:type": [iri(expand("as:Activity")), iri(expand("as:Announce"))],
        "as:object": [iri(place.subject(request))],
        "as:actor": [iri(secretary(request, place))],
        "dct:created": [moment(request.created)],
    }
    return _about(place.iri("notification", id=request.id), announcement)


def _about(subject: str, facts: dict[str, Any]) -> Iterator[Triple]:
    return (Triple(subject, expand(name), term) for name, terms in facts.items() for term in terms)
