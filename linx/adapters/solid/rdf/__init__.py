"""Records as RDF triples, in the form that the LinX App reads and writes. There is no I/O here.

- `shapes.py` is the table: for each class of record, its RDF type and its fields.
- `fields.py` has the builders that the table is written in. A field writes one predicate from a
  record, and may read it back.
- `requests.py` has the fields of Approvals and Questions, whose outcome the App may write.
- `layout.py` says which document holds a record, and under which IRI.
- `document.py` applies the table to one document's triples, and keeps track of what changed.
- `terms.py` has the tuples that all of these pass around.

What no field holds exactly goes as JSON into a child node of the record, so that a record comes
back as it was put while other programs still see the predicates that they know.
"""
