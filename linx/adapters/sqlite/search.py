"""Text as terms for FTS5, whose own tokenizers find no word in a script without spaces."""

import re

# Thai and Lao, kana, Han and Hangul.
_UNSPACED = (
    "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f]+"
)


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]


def index_terms(text: str) -> str:
    if text.isascii():
        return text
    spread = re.sub(_UNSPACED, lambda run: " ".join(["", *run[0], *_pairs(run[0]), ""]), text)
    return spread.encode(errors="replace").decode()


def match_query(text: str, *, prefixes: bool) -> str:
    """Every word, quoted, so that nothing a person types is read as query syntax."""
    spread = re.sub(_UNSPACED, lambda run: " ".join(["", *(_pairs(run[0]) or run[0]), ""]), text)
    return " ".join(f'"{term}"{"*" * prefixes}' for term in re.findall(r"[^\W_]+", spread))
