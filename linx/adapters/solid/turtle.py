"""Triples to and from text. What is written is ASCII, with each literal on one line."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

XSD = "http://www.w3.org/2001/XMLSchema#"
SOLID = "http://www.w3.org/ns/solid/terms#"
IRI, BLANK = "iri", "blank"

# One server damages a large patch that holds raw UTF-8, so all but plain ASCII is escaped.
_IN_LITERAL = re.compile(r"[^ !#-\[\]-~]")
_IN_IRI = re.compile(r'[^!-~]|[<>"{}|^`\\]')
_SHORT = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_SURROGATE = re.compile("[\ud800-\udfff]")


class Term(NamedTuple):
    """`type` is IRI, BLANK, a datatype's IRI, `@` and a language, or empty for a plain string."""

    value: str
    type: str = ""


class Triple(NamedTuple):
    """A blank node as the subject starts with `_:`."""

    subject: str
    predicate: str
    object: Term


class NotTurtle(ValueError):
    pass


def string(text: str) -> Term:
    """RDF has no way to hold half of a surrogate pair."""
    return Term(text if text.isascii() else _SURROGATE.sub("\ufffd", text))


def write(triples: Iterable[Triple], shorten: Callable[[str], str] = str) -> str:
    """Turtle, which is also the inside of an N3 formula. `shorten` may make IRIs relative."""

    def node(name: str) -> str:
        return name if name.startswith("_:") else f"<{_IN_IRI.sub(_numbered, shorten(name))}>"

    def term(each: Term) -> str:
        if each.type in (IRI, BLANK):
            return node(each.value)
        suffix = each.type if each.type[:1] in ("", "@") else f"^^{node(each.type)}"
        return f'"{_IN_LITERAL.sub(_escaped, each.value)}"{suffix}'

    lines, last = [], None
    for subject, predicate, value in sorted(triples):
        start = ";\n    " if subject == last else f"{'.' if last else ''}\n{node(subject)}\n    "
        lines.append(f"{start}{node(predicate)} {term(value)} ")
        last = subject
    return "".join(lines).lstrip() + ".\n" if lines else ""


def n3_patch(deletes: Iterable[Triple], inserts: Iterable[Triple]) -> str:
    """A server applies it whole if every triple to delete is there, and else answers 409."""
    parts = {"deletes": write(deletes), "inserts": write(inserts)}
    # An empty formula is refused.
    formulas = "".join(f" ;\nsolid:{name} {{\n{text}}}" for name, text in parts.items() if text)
    return f"@prefix solid: <{SOLID}> .\n_:patch a solid:InsertDeletePatch{formulas} .\n"


def parse(data: bytes, base: str) -> set[Triple]:
    """Every literal keeps its spelling, or a patch could not name it to delete it."""
    if not data.strip():
        return set()
    from linx.adapters.solid.turtle_reader import read

    try:
        return read(data.decode("utf-8-sig"), base)
    except Exception as error:
        # The parser reports damage as anything from an AssertionError to an IndexError.
        line = getattr(error, "lines", None)
        cause = "not UTF-8" if isinstance(error, UnicodeError) else "a syntax error"
        raise NotTurtle(cause if line is None else f"{cause} at line {line + 1}") from None


def _escaped(match: re.Match[str]) -> str:
    return _SHORT.get(match[0]) or _numbered(match)


def _numbered(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"
