"""Globs, matched in one pass against text of which some may be unknown.

`fnmatch` cannot say whether a match is sure, or merely possible, around an unknown stretch.
"""

import fnmatch
import functools
import re

from linx.domain.rules.acts import UNKNOWN

_TOKEN = re.compile(r"(?<![^/])\*\*/|\*+|\[!?+\]?+[^\]]*\]|.", re.S)
_NO_FOLDER = "**/"


def escape(text: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", text)


class Glob:
    """A compiled glob.

    `*` is any text, `?` and `[a-z]` one character, and `**/` any folders or none.

    Each bit of a state is a place in the pattern that the text so far can have reached.
    """

    def __init__(self, pattern: str) -> None:
        self._tokens: list[str] = []
        for token in _TOKEN.findall(pattern):
            self._tokens += [token, "*", "/"] if token == _NO_FOLDER else [token]
        places = list(enumerate(self._tokens))
        self._forks = sum(1 << place for place, token in places if token == _NO_FOLDER)
        self._stars = sum(1 << place for place, token in places if not token.strip("*"))
        self._end = 1 << len(self._tokens)
        self._consumers: dict[str, int] = {}

    def matches(self, text: str) -> bool:
        """Return whether it matches, whatever the unknown stretches turn out to be."""
        return self._run(text, optimistic=False)

    def may_match(self, text: str) -> bool:
        """Return whether it matches for some value of the unknown stretches."""
        return self._run(text, optimistic=True)

    def _run(self, text: str, *, optimistic: bool) -> bool:
        state = self._skipping(1)
        for character in text:
            if character != UNKNOWN:
                state = state & self._stars | (state & self._consuming(character)) << 1
            elif optimistic:
                state = 2 * self._end - (state & -state)
            else:
                state &= self._stars
            if not state:
                return False
            state = self._skipping(state)
        return bool(state & self._end)

    def _skipping(self, state: int) -> int:
        """Return the state with every position added that needs no character to reach."""
        while True:
            wider = state | (state & (self._stars | self._forks)) << 1 | (state & self._forks) << 3
            if wider == state:
                return state
            state = wider

    def _consuming(self, character: str) -> int:
        if character not in self._consumers:
            self._consumers[character] = sum(
                1 << place
                for place, token in enumerate(self._tokens)
                if _consumes(token, character)
            )
        return self._consumers[character]


def _consumes(token: str, character: str) -> bool:
    if token.startswith("*"):
        return False
    if len(token) > 1:
        return fnmatch.fnmatchcase(character, token)
    return token in ("?", character)


@functools.lru_cache(maxsize=2048)
def compiled(pattern: str) -> Glob:
    return Glob(pattern)
