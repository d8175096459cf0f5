"""Code on the screen: syntax highlighting, and a file's change as numbered, coloured rows.

Pygments is loaded when the first code is drawn.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from linx.domain.tools import Diff
from linx.frontends.text import masked
from linx.frontends.tui.rows import Row, Span, fill_background, hanging_indent, wrap

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Longer code is left plain: some lexers slow down badly, and the keyboard would wait for them.
_MAX_HIGHLIGHT_LENGTH = 15_000
_TOKEN_STYLES = {
    "Token.Comment": "dim",
    "Token.Keyword": "keyword",
    "Token.Operator.Word": "keyword",
    "Token.Name.Function": "name",
    "Token.Name.Class": "name",
    "Token.Name.Builtin": "name",
    "Token.Name.Decorator": "name",
    "Token.Name.Tag": "name",
    "Token.Literal.String": "string",
    "Token.Literal.Number": "number",
    "Token.Generic.Inserted": "good",
    "Token.Generic.Deleted": "bad",
    "Token.Generic.Heading": "strong",
    "Token.Generic.Subheading": "accent",
}


def highlight(code: str, language: str) -> list[Span]:
    """Return the code as styled spans, or plain if it is long or its language is unknown."""
    # Masked first, as a secret may fall into several spans.
    code, lexer = masked(code), _lexer(language.lower())
    if lexer is None or len(code) > _MAX_HIGHLIGHT_LENGTH:
        return [("plain", code)]
    # The unprocessed tokens are exactly the text. `get_tokens` would change its line ends.
    tokens = lexer.get_tokens_unprocessed(code + "\n")
    *spans, (style, last) = [(_style(kind), text) for _, kind, text in tokens if text] or [("", "")]
    spans.append((style, last[:-1]))
    return [*spans] if "".join(text for _, text in spans) == code else [("plain", code)]


@lru_cache(maxsize=64)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import LEXERS, get_lexer_by_name

    # Asking for an unknown name would search every installed package for a plug-in.
    known = any(language in aliases for _, _, aliases, *_ in LEXERS.values())
    return get_lexer_by_name(language) if known else None


@lru_cache(maxsize=256)
def _style(kind: object) -> str:
    return next(
        (style for name, style in _TOKEN_STYLES.items() if str(kind).startswith(name)), "plain"
    )


_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_IN_HUNK = ("@@ ", " ", "+", "-", "\\")
_DIFF_STYLES = {"+": "added", "-": "removed"}


@lru_cache(maxsize=8)
def _lines_of(diff: Diff) -> list[str]:
    """Return a diff's lines, cached: it is shown several times, and comparing is slow."""
    return diff.unified().split("\n")[2:]


class DiffView:
    """One file's change, drawn with line numbers. `lines` are a unified diff's, from an @@ on."""

    def __init__(self, path: str, lines: list[str]) -> None:
        self.path, self.lines = path, lines

    @classmethod
    def of(cls, diff: Diff) -> "DiffView":
        return cls(diff.path, _lines_of(diff))

    @property
    def counts(self) -> Row:
        added, removed = (sum(line[0] == sign for line in self.lines) for sign in "+-")
        return (("good", f"+{added}"), ("bad", f" -{removed}" if removed else ""))

    def rows(self, width: int) -> Iterator[Row]:
        old = new = 0
        for index, line in enumerate(self.lines):
            if hunk := _HUNK.match(line):
                old, new = int(hunk[1]), int(hunk[2])
                if index:
                    yield (("dim", "   ⋮"),)
                continue
            sign = line[0]
            gutter = f"{old if sign == '-' else new:>4} "
            old, new = old + (sign != "+"), new + (sign != "-")
            room = width - len(gutter)
            text = wrap([("plain", line[1:].removesuffix("\r"))], room - 2, words=False)
            rows = hanging_indent(("plain", f"{sign} "), text)
            if sign in _DIFF_STYLES:
                rows = [fill_background(row, room, _DIFF_STYLES[sign]) for row in rows]
            yield from hanging_indent(("dim", gutter), rows)


def read_patch(patch: str) -> Iterator[str | DiffView]:
    """Yield each file's change in a patch that git wrote, and every other line that matters."""
    for section in re.split(r"(?m)^(?=diff --git )", patch):
        lines = section.removesuffix("\n").split("\n") if section else []
        if not section.startswith("diff --git "):
            yield from lines
            continue
        start = next((n for n, line in enumerate(lines) if _HUNK.match(line)), len(lines))
        head, body = lines[1:start], lines[start:]
        end = next((n for n, line in enumerate(body) if not line.startswith(_IN_HUNK)), len(body))
        names = [line[4:] for line in head if line.startswith(("--- ", "+++ "))]
        names = [name.strip('\t"') for name in names if name != "/dev/null"]
        path = names[-1] if names else re.split(r' "?b/', lines[0])[-1].rstrip('"')
        path = path[2:] if names and path.startswith(("a/", "b/")) else path
        yield DiffView(path, [line for line in body[:end] if line[0] != "\\"])
        yield from (line for line in head if not line.startswith(("--- ", "+++ ", "index ")))
        yield from body[end:]
