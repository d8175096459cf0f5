"""One document's triples, read and changed as records. Triples that no field names stay."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import cast

from linx._util.json_data import object_in
from linx.adapters.solid.rdf import fields as f
from linx.adapters.solid.rdf.fields import Data, RdfField, TriplePosition
from linx.adapters.solid.rdf.layout import PATHS, PodLayout, last_name, names_in
from linx.adapters.solid.rdf.shapes import SHAPES, TIMESTAMP_PREDICATES, Shape, companions
from linx.adapters.solid.rdf.terms import BLANK, IRI, Term, Triple
from linx.domain.providers import Credential
from linx.domain.record import Record
from linx.domain.session import SessionRecord
from linx.ports.pod import R
from linx.protocols.codec import from_json, to_json

_TYPE, _EXTRAS = f.expand("rdf:type"), f.expand("linx")
_NOT_A_RECORD = (KeyError, TypeError, ValueError, AttributeError)


class Document:
    """A document being read or edited. `deleted` and `inserted` make the patch for its edits."""

    def __init__(self, layout: PodLayout, triples: Iterable[Triple] = ()) -> None:
        self._layout, self._original = layout, frozenset(triples)
        self.triples: set[Triple] = set()
        self._index: dict[tuple[TriplePosition, str, str], set[Triple]] = defaultdict(set)
        self._change((), self._original)
        # The subjects that have a record's type, but not what it takes to be one.
        self.unreadable: list[str] = []

    @property
    def deleted(self) -> frozenset[Triple]:
        return self._original - self.triples

    @property
    def inserted(self) -> set[Triple]:
        return self.triples - self._original

    def records(self, cls: type[R]) -> list[R]:
        shape, found = SHAPES[cls], []
        typed = (
            self._index[TriplePosition.OBJECT, f.expand(name), _TYPE]
            for name in shape.types.split()
        )
        for subject in sorted({triple.subject for triples in typed for triple in triples}):
            if cls is Credential and {*self._values(subject, "service cred:service")} - {"ai"}:
                continue
            if (record := self._read(shape, subject)) is None:
                self.unreadable.append(subject)
            else:
                found.append(cast(R, record))
        return found

    def held(self, record: R) -> R | None:
        """Return this document's version of the record, or None."""
        subject = self._layout.subject(record)
        if not self._index[TriplePosition.SUBJECT, subject, _TYPE]:
            return None
        return cast(R | None, self._read(SHAPES[type(record)], subject))

    def put(self, record: Record) -> None:
        """Add or update a record.

        Only the fields that differ are touched, so that the rest stay as another wrote them.
        """
        shape, subject, held = SHAPES[type(record)], self._layout.subject(record), self.held(record)
        for field in (f.kind_of(shape.types.split()[0]), *shape.fields):
            before = set() if held is None else field.terms(held, self._layout)
            self._set(shape, subject, field, before, field.terms(record, self._layout))
        self._set_extras(shape, subject, record)
        self._add_companions(record)

    def remove(self, record: Record) -> None:
        subject = self._layout.subject(record)
        own = (subject, _child(SHAPES[type(record)], subject))
        about = [t for t in self.triples if t.subject in own or t.object == Term(subject, IRI)]
        self._change(about, ())

    def _read(self, shape: Shape, subject: str) -> Record | None:
        plain, extras = self._plain_data(shape, subject), self._extras(shape, subject)
        try:
            record = from_json(plain | extras, shape.cls)
            # Where another program has changed a field, what linx noted beside it is out of date.
            for field in shape.fields if extras else ():
                terms = self._terms(shape, subject, field)
                noted = field.data(terms).keys() & extras
                if noted and not field.agrees(record, self._layout, terms):
                    extras = {key: value for key, value in extras.items() if key not in noted}
                    record = from_json(plain | extras, shape.cls)
        except _NOT_A_RECORD:
            return None
        return record

    def _plain_data(self, shape: Shape, subject: str) -> Data:
        """Return the record's JSON form, read from its RDF fields without the extras."""
        located = names_in(PATHS[shape.cls.kind], subject) or {}
        data = {**located, "id": last_name(subject), "created": f.EPOCH, **shape.defaults}
        if shape.cls is SessionRecord:
            data["threadId"] = data["id"]
        for field in shape.fields:
            data |= field.data(self._terms(shape, subject, field))
        if shape.outcome:
            data |= shape.outcome(lambda name: self._values(subject, name), data["created"])
        return data

    def _extras(self, shape: Shape, subject: str) -> Data:
        """Return what linx noted in the record's child node, as no field holds it exactly."""
        found = sorted(self._index[TriplePosition.SUBJECT, _child(shape, subject), _EXTRAS])
        extras = object_in(found[-1].object.value) if found else {}
        # An outcome counts only where every program writes it.
        return {key: value for key, value in extras.items() if key not in ("decision", "answer")}

    def _set_extras(self, shape: Shape, subject: str, record: Record) -> None:
        told = to_json(from_json(self._plain_data(shape, subject), shape.cls))
        extras = {key: value for key, value in to_json(record).items() if told[key] != value}
        child = _child(shape, subject)
        wanted = [Triple(child, _EXTRAS, f.as_json(extras, "json"))] if extras else []
        self._change(list(self._index[TriplePosition.SUBJECT, child, _EXTRAS]), wanted)
        if extras or any(field.on is TriplePosition.CHILD for field in shape.fields):
            self._change((), [Triple(subject, f.expand(shape.child), f.iri(child))])

    def _add_companions(self, record: Record) -> None:
        missing = []
        for triple in companions(record, self._layout):
            found = list(self._index[TriplePosition.SUBJECT, triple.subject, triple.predicate])
            if triple.predicate in TIMESTAMP_PREDICATES:
                self._change(found, [max([*found, triple])])
            elif not found:
                missing.append(triple)
            elif triple.object.type != IRI:
                self._change(found, [min(found)])
        self._change((), missing)

    def _set(
        self, shape: Shape, subject: str, field: RdfField, before: set[Term], wanted: set[Term]
    ) -> None:
        predicate, found = field.predicates[0], self._found(shape, subject, field)
        node = _child(shape, subject) if field.on is TriplePosition.CHILD else subject
        own = [
            triple
            for triple in found
            if field.on is TriplePosition.OBJECT or triple.subject == node
        ]
        # Two writers that both create a record leave two values where there should be one.
        values = sum(triple.predicate == predicate for triple in own)
        doubled = len(wanted) == 1 < values and not field.shared
        if before == wanted and found and not doubled:
            return
        if field.on is TriplePosition.OBJECT:
            self._change(own, [Triple(term.value, predicate, f.iri(node)) for term in wanted])
        else:
            stale = [triple for triple in own if not field.shared or triple.object in before]
            self._change(stale, [Triple(node, predicate, term) for term in wanted])

    def _found(self, shape: Shape, subject: str, field: RdfField) -> set[Triple]:
        nodes, on = [subject], field.on
        if on is TriplePosition.CHILD:
            theirs = self._values(subject, shape.child)
            nodes, on = [_child(shape, subject), *theirs], TriplePosition.SUBJECT
        return {t for node in nodes for p in field.predicates for t in self._index[on, node, p]}

    def _terms(self, shape: Shape, subject: str, field: RdfField) -> list[Term]:
        """Return a field's values.

        Our own child node goes before another's, and the present predicate before an older.
        """
        if field.read is None or not (found := self._found(shape, subject, field)):
            return []
        if field.on is TriplePosition.OBJECT:
            return sorted(f.iri(triple.subject) for triple in found)
        child = _child(shape, subject)
        rank = {t: (t.subject != child, field.predicates.index(t.predicate)) for t in found}
        best = min(rank.values())
        return sorted(triple.object for triple in found if rank[triple] == best)

    def _values(self, subject: str, names: str) -> list[str]:
        found = (
            self._index[TriplePosition.SUBJECT, subject, f.expand(name)] for name in names.split()
        )
        return sorted(triple.object.value for triples in found for triple in triples)

    def _change(self, deletes: Iterable[Triple], inserts: Iterable[Triple]) -> None:
        for triple in deletes:
            # No patch can name a blank node.
            if triple.object.type != BLANK and not triple.subject.startswith("_:"):
                for holder in self._indexes_for(triple):
                    holder.discard(triple)
        for triple in inserts:
            for holder in self._indexes_for(triple):
                holder.add(triple)

    def _indexes_for(self, triple: Triple) -> Iterator[set[Triple]]:
        """Yield the sets that a triple belongs in: the document's, and those of its indexes."""
        yield self.triples
        yield self._index[TriplePosition.SUBJECT, triple.subject, triple.predicate]
        if triple.object.type == IRI:
            yield self._index[TriplePosition.OBJECT, triple.object.value, triple.predicate]


def _child(shape: Shape, subject: str) -> str:
    """Return the IRI of a record's child node.

    It is named after its parent, so that the records of one document do not share one.
    """
    return f"{subject}{'/' if '#' in subject else '#'}{shape.child}"
