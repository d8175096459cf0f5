"""Small jobs on text that people read or type."""

import unicodedata
from collections.abc import Iterable, Sequence

_YES = ("y", "yes", "ok", "确认", "是", "继续", "好的")


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def title_of(text: str, limit: int = 80) -> str:
    return shortened(" ".join(text.lstrip()[: limit * 4].split()), limit)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def columns(rows: Iterable[Sequence[str]]) -> str:
    """Pad every column but the last, which alone may hold wide characters."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in table)
    return "\n".join(line.rstrip() for line in lines)


def is_yes(answer: str) -> bool:
    return plain(answer) in _YES


def plain(answer: str) -> str:
    """In lower case, and without the full-width letters of a Chinese input method."""
    return unicodedata.normalize("NFKC", answer).strip().lower()
