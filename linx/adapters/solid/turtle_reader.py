"""rdflib's Turtle parser, adapted to give plain triples.

It is costly to import, so `turtle.parse` loads it on first use.
"""

import re
from typing import Any

from rdflib import BNode, Graph, Literal
from rdflib.plugins.parsers.notation3 import RDFSink, SinkParser

from linx.adapters.solid.rdf.terms import BLANK, IRI, XSD, Term, Triple

_BODIES = {
    **{q: re.compile(rf"([^{q}\\\n\r]*+(?:\\.[^{q}\\\n\r]*+)*){q}") for q in "\"'"},
    **{
        q * 3: re.compile(rf"([^{q}\\]*+(?:(?:\\.|{q}(?!{q}{q}))[^{q}\\]*+)*){q * 3}")
        for q in "\"'"
    },
}
_ESCAPE = re.compile(r"\\(u[0-9A-Fa-f]{4}|U[0-9A-Fa-f]{8}|.)")
_CHARACTERS = dict(zip("tbnrf\"'\\", "\t\b\n\r\f\"'\\", strict=True))


def read(text: str, base: str) -> set[Triple]:
    sink = _Sink()
    _TurtleParser(sink, baseURI=base, turtle=True).loadBuf(text)
    return sink.triples


class _TurtleParser(SinkParser):
    def strconst(self, argstr: str, i: int, delim: str) -> tuple[int, str]:
        """Read a string literal in linear time.

        The original is quadratic in a literal's escapes: 16 s for 1 MB of Chinese and emoji.
        """
        found = _BODIES[delim].match(argstr, i)
        if found is None:
            self.BadSyntax(argstr, i, "unterminated string")
        self.lines += found[1].count("\n")
        return found.end(), _ESCAPE.sub(_character, found[1])


class _Sink(RDFSink):
    """Collects the parser's statements as plain triples.

    rdflib's own terms respell dates, and log a warning for each that is ill-formed.
    """

    def __init__(self) -> None:
        super().__init__(Graph())
        self.triples: set[Triple] = set()

    def newSymbol(self, *args: str) -> Any:
        return args[0]

    def newLiteral(self, s: str, dt: Any, lang: str | None) -> Any:
        return Term(s, f"@{lang}" if lang else "" if dt in (None, XSD + "string") else dt)

    def makeStatement(self, quadruple: Any, why: Any = None) -> None:
        predicate, subject, value = map(self._term, quadruple[1:])
        self.triples.add(Triple(subject.value, predicate.value, value))

    def _term(self, found: Any) -> Term:
        if isinstance(found, Term):
            return found
        node = self.normalise(None, found)
        if isinstance(node, Literal):
            return Term(str(node), str(node.datatype))
        return Term(f"_:{node}", BLANK) if isinstance(node, BNode) else Term(str(node), IRI)


def _character(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _CHARACTERS[escape[1]]
