"""Builders of the fields that `shapes.py` is written in. Each maps an attribute to a predicate."""

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from enum import Enum
from typing import Any, Self
from urllib.parse import quote, unquote

import attrs

from linx._util.timestamps import timestamp
from linx.adapters.solid.rdf.layout import PATHS, PodLayout, last_name, names_in
from linx.adapters.solid.rdf.terms import IRI, XSD, Term, string
from linx.protocols.codec import camel_case

NAMESPACES = {
    "": "https://undefineds.co/ns#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dct": "http://purl.org/dc/terms/",
    "sioc": "http://rdfs.org/sioc/ns#",
    "mee": "http://www.w3.org/ns/pim/meeting#",
    "wf": "http://www.w3.org/2005/01/wf/flow-1.0#",
    "foaf": "http://xmlns.com/foaf/0.1/",
    "as": "https://www.w3.org/ns/activitystreams#",
    "odrl": "http://www.w3.org/ns/odrl/2/",
    "cred": "https://vocab.xpod.dev/credential#",
    "ai": "https://vocab.xpod.dev/ai#",
}
EPOCH = "1970-01-01T00:00:00.000Z"

# Part of a record's JSON form.
Data = dict[str, Any]


def expand(name: str) -> str:
    """Return the IRI for a prefixed name. A name without a prefix is in `udfs:`."""
    prefix, _, local = name.rpartition(":")
    return NAMESPACES[prefix] + local


class TriplePosition(Enum):
    """Whether the record is a triple's subject, its object, or the parent of its subject."""

    SUBJECT = "subject"
    OBJECT = "object"
    CHILD = "child"


@attrs.frozen
class RdfField:
    """How one predicate is written from a record, and read back into its JSON form.

    `names` is the predicate that is written, then any older ones that are read too.

    `write` gives a term, a list of them, or None. `read` gets one term or more, and raises
    ValueError for what it cannot use. A `shared` predicate may hold others' values beside ours.
    """

    names: str
    write: Callable[[Any, PodLayout], Term | list[Term] | None]
    read: Callable[[Sequence[Term]], Data] | None = None
    on: TriplePosition = TriplePosition.SUBJECT
    shared: bool = False
    predicates: tuple[str, ...] = attrs.field(init=False)

    @predicates.default
    def _expanded(self) -> tuple[str, ...]:
        return tuple(map(expand, self.names.split()))

    def terms(self, record: object, layout: PodLayout) -> set[Term]:
        written = self.write(record, layout)
        return set(written) if isinstance(written, list) else {written} if written else set()

    def agrees(self, record: object, layout: PodLayout, found: Sequence[Term]) -> bool:
        """Whether the terms found say what the record would write.

        IRIs are compared by what they name, so that a Pod or an export can be moved.
        """
        written = self.terms(record, layout)
        among_others = self.shared and bool(written) and written <= {*found}
        return among_others or self.data(sorted(written)) == self.data(found)

    def data(self, terms: Sequence[Term]) -> Data:
        with contextlib.suppress(ValueError):
            return self.read(terms) if self.read and terms else {}
        return {}

    def of_child(self) -> Self:
        return attrs.evolve(self, on=TriplePosition.CHILD)


def iri(address: str) -> Term:
    return Term(address, IRI)


def moment(value: datetime) -> Term:
    return Term(timestamp(value), XSD + "dateTime")


def as_json(value: object, datatype: str = "") -> Term:
    return Term(json.dumps(value, separators=(",", ":")), datatype and XSD + datatype)


def time_in(text: str) -> str:
    parsed = datetime.fromisoformat(text)
    return timestamp(parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC))


def _stored(
    names: str, attribute: str, write: Callable[[Any], Any], read: Callable[[Sequence[Term]], Any]
) -> RdfField:
    key = camel_case(attribute)

    def written(record: Any, layout: PodLayout) -> Any:
        value = getattr(record, attribute)
        return None if value is None else write(value)

    return RdfField(names, written, lambda terms: {key: read(terms)})


def text(names: str, attribute: str) -> RdfField:
    return _stored(names, attribute, string, lambda terms: terms[0].value)


def texts(names: str, attribute: str) -> RdfField:
    return _stored(
        names, attribute, lambda each: [*map(string, each)], lambda terms: [t.value for t in terms]
    )


def time(names: str, attribute: str) -> RdfField:
    return _stored(names, attribute, moment, lambda terms: time_in(terms[-1].value))


def number(names: str, attribute: str) -> RdfField:
    return _stored(names, attribute, integer, lambda terms: int(terms[-1].value))


def integer(value: int) -> Term:
    return Term(str(value), XSD + "integer")


def flag(names: str, attribute: str) -> RdfField:
    return _stored(
        names,
        attribute,
        lambda value: as_json(value, "boolean"),
        lambda terms: terms[0].value in ("true", "1"),
    )


def folder(names: str, attribute: str) -> RdfField:
    return _stored(
        names,
        attribute,
        lambda path: iri("file://" + quote(path, errors="replace")),
        lambda terms: unquote(terms[0].value.removeprefix("file://")),
    )


def choice(names: str, attribute: str, words: Mapping[str, Any] | Iterable[str]) -> RdfField:
    """Return a field with a fixed set of values.

    `words` maps the Pod's words to ours. The first for each of ours is the one written.
    """
    table = words if isinstance(words, Mapping) else {str(word): word for word in words}
    written = {ours: theirs for theirs, ours in reversed(list(table.items()))}

    def read(terms: Sequence[Term]) -> Any:
        if terms[0].value not in table:
            raise ValueError(terms[0].value)
        return table[terms[0].value]

    return _stored(names, attribute, lambda value: string(written.get(value, str(value))), read)


def fixed(name: str, value: str) -> RdfField:
    """Return a field with the same value for every record."""
    return RdfField(name, lambda record, layout: Term(value), shared=True)


def shown(name: str, words: Callable[[Any], str | None]) -> RdfField:
    """Return a field of text for other programs, which linx does not read back."""
    return RdfField(name, lambda record, layout: string(said) if (said := words(record)) else None)


def link(name: str, address: Callable[[Any, PodLayout], str | None], to: str = "") -> RdfField:
    """Return a field that holds an IRI.

    `to` is the attribute that is read from the id in the address.
    """
    return RdfField(
        name,
        lambda record, layout: iri(target) if (target := address(record, layout)) else None,
        (lambda terms: {camel_case(to): last_name(terms[0].value)}) if to else None,
        shared=not to,
    )


def owner(name: str) -> RdfField:
    return link(name, lambda record, layout: layout.web_id)


def chat(name: str = "conversation") -> RdfField:
    return link(name, lambda record, layout: layout.iri("chat", chat=record.chat))


def thread(name: str = "inThread") -> RdfField:
    def write(record: Any, layout: PodLayout) -> Term | None:
        if record.thread_id is None:
            return None
        return iri(layout.iri("thread", chat=record.chat, id=record.thread_id))

    def read(terms: Sequence[Term]) -> Data:
        names = names_in(PATHS["thread"], terms[0].value) or {}
        return {"threadId": last_name(terms[0].value)} | ({"chat": names["chat"]} if names else {})

    return RdfField(name, write, read)


def kind_of(*classes: str) -> RdfField:
    return RdfField(
        "rdf:type", lambda record, layout: [iri(expand(c)) for c in classes], shared=True
    )


def inverse(field: RdfField) -> RdfField:
    """Return the field with the record as its triple's object."""
    return attrs.evolve(field, on=TriplePosition.OBJECT)


CREATED, MODIFIED = time("dct:created", "created"), time("dct:modified", "modified")
