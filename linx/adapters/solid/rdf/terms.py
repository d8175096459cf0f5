"""RDF terms and triples, as plain tuples."""

import re
from typing import NamedTuple

XSD = "http://www.w3.org/2001/XMLSchema#"
SOLID = "http://www.w3.org/ns/solid/terms#"
IRI, BLANK = "iri", "blank"
_SURROGATE = re.compile("[\ud800-\udfff]")


class Term(NamedTuple):
    """The object of a triple.

    `type` is IRI, BLANK, a datatype's IRI, `@` and a language, or empty for a plain string.
    """

    value: str
    type: str = ""


class Triple(NamedTuple):
    """One RDF statement. A blank node as the subject starts with `_:`."""

    subject: str
    predicate: str
    object: Term


def string(text: str) -> Term:
    """Return text as a plain literal. Half a surrogate pair, which RDF cannot hold, is replaced."""
    return Term(text if text.isascii() else _SURROGATE.sub("\ufffd", text))
