"""Highlighted code. Pygments is loaded when the first code is drawn."""

from functools import lru_cache
from typing import TYPE_CHECKING

from linx.frontends.tui.rows import Span

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Longer code is left plain: some lexers slow down badly, and the keyboard would wait for them.
_MOST = 15_000
_STYLES = {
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
    lexer = _lexer(language.lower())
    if lexer is None or len(code) > _MOST:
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
    return next((style for name, style in _STYLES.items() if str(kind).startswith(name)), "plain")
