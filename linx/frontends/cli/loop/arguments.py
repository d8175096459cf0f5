"""Sorting the loop's positional arguments into an engine, paths and free text."""

import re
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto

from linx.domain.errors import BadInput
from linx.domain.loop.docs import is_doc

_NEW_PATH = re.compile(r"/|\.\.?/|~([a-z][\w.-]*)?(/|$)")
_LONE_SLASH = re.compile(r"[\w.@+-]+([/\\][\w.@+-]*)+", re.ASCII)


class WordKind(Enum):
    """What an argument is. A `DOUBTFUL` one, such as `CI/CD`, could be text or a new project."""

    PATH = auto()
    TEXT = auto()
    DOUBTFUL = auto()


def take_engine(
    words: Sequence[str], flag: str | None, engines: Collection[str]
) -> tuple[str | None, Sequence[str]]:
    """Return the engine that the flag or the first word names, and the other words."""
    by_name = {name.lower(): name for name in engines}
    named = by_name.get(flag.lower(), flag) if flag else None
    first = by_name.get(words[0].lower()) if words else None
    if first and named and first != named:
        raise BadInput(f"Two engines are named: {first} and {named}. Name one.")
    return named or first, words[1:] if first else words


def kinds_of(words: Sequence[str], exists: Callable[[str], bool]) -> list[WordKind]:
    """Classify each word as a path, text or doubtful.

    An `a/b` next to a bare word of text is part of a sentence that was typed without quotes.
    """
    kinds = [_kind_of(word, exists) for word in words]
    bare = {n for n, word in enumerate(words) if kinds[n] is WordKind.TEXT and " " not in word}
    return [
        WordKind.TEXT if kind is WordKind.DOUBTFUL and bare & {n - 1, n + 1} else kind
        for n, kind in enumerate(kinds)
    ]


def _kind_of(word: str, exists: Callable[[str], bool]) -> WordKind:
    if word.strip() and (exists(word) or _NEW_PATH.match(word)):
        return WordKind.PATH
    if is_doc(word) and len(word.split()) == 1 and "://" not in word:
        raise BadInput(f"The doc {word} does not exist. Check the path, or pass it with --text.")
    return WordKind.DOUBTFUL if _LONE_SLASH.fullmatch(word) else WordKind.TEXT
