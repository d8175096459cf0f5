"""Writes and parses Turtle. What is written is ASCII, with each literal on one line."""

import re
from collections.abc import Callable, Iterable

from linx.adapters.solid.rdf.terms import BLANK, IRI, SOLID, Term, Triple

# One server damages a large patch that holds raw UTF-8, so all but plain ASCII is escaped.
_IN_LITERAL = re.compile(r"[^ !#-\[\]-~]")
_IN_IRI = re.compile(r'[^!-~]|[<>"{}|^`\\]')
_SHORT = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


class NotTurtle(ValueError):
    pass


def write(triples: Iterable[Triple], shorten: Callable[[str], str] = str) -> str:
    """Return the triples as Turtle, which is also the inside of an N3 formula.

    `shorten` may make IRIs relative.
    """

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
    """Return the body of an N3 Patch.

    A server applies it whole if every triple to delete is there, and else answers 409.
    """
    parts = {"deletes": write(deletes), "inserts": write(inserts)}
    # An empty formula is refused.
    formulas = "".join(f" ;\nsolid:{name} {{\n{text}}}" for name, text in parts.items() if text)
    return f"@prefix solid: <{SOLID}> .\n_:patch a solid:InsertDeletePatch{formulas} .\n"


def parse(data: bytes, base: str) -> set[Triple]:
    """Return a Turtle document's triples, or raise NotTurtle.

    Every literal keeps its spelling, or a patch could not name it to delete it.
    """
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
