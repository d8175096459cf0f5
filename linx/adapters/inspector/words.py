"""The words and redirections of one simple command.

tree-sitter's grammar is made for highlighting. It splits `gi\\<newline>t` in two and overlooks
backquotes in some places, so it is trusted only for where commands start and end. Anything in
between that is not plainly a word raises AmbiguousSyntax.
"""

import glob
import itertools
import re
from collections.abc import Callable

import attrs

from linx.domain.rules.acts import UNKNOWN
from linx.domain.rules.programs import is_assignment

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
_REDIRECTION = re.compile(r"(?![<>]\()(\d*+)(&>>?|<<<|<<-?|<>|[<>]&|>[>|]?|<)(?!\()", re.A)
_BARE = re.compile(r"""[^ \t\n;&|<>()'"`$\\]+""")
_ESCAPED = re.compile(r"\\(.)|'([^']*)'", re.S)
_IN_QUOTES = re.compile(r"""\\\n|\\([$`"\\])|([^"`$\\]+|\\|\$(?='))""")
_BACKQUOTES = re.compile(r"`([^`\\]*)`")
_C_STRING = re.compile(r"\$'(?:[^'\\]|\\[^'])*'")
# Only forms that cannot assign or evaluate: `$((x))` runs a command if x is `a[$(command)]`.
_VALUE = re.compile(
    r"""\$(?: [A-Za-z_]\w*+(?!\[) | [\d@*\#?$!-] | \(\([\d\s+*/%-]*\)\)
        | \{\#?(?:\w+|[@*?])(?:\[[\d@*]\])?(?:(?::?[-+?]|[\#%/^,])(?:[\w ./*?:,@%\#=+~-]|\$\w)*)?\}
    )""",
    re.A | re.X,
)
# Expansions that give only digits: one pipeline that ends in a count, with no file name beside it.
_NUMBER = re.compile(
    r"""\$[?\#$!] | \$\( (?: (?:[^;&|()`\#\n\\]|\\[^|\n])+ \| )* [ ]*
        (?: wc (?:[ ]-[lwcm]+)* (?:[ ]*<[ ]*\w[\w./-]*)?
          | grep [ ]-[iEFvw]*c[iEFvw]* [ ](?:\w+|'[^'-][^']*'|"\w[\w .]*") (?:[ ]\w[\w./-]*)?
        ) [ ]* \)""",
    re.A | re.X,
)
_LONE_DOLLAR = re.compile(r"""\$(?=[\s"/.,:;|)%]|\\[^\n]|\Z)""")
_SIMPLE_BRACES = re.compile(r"[^{}]+\{([^{}]*)\}[^{}]*")
_QUOTED = "_"


class AmbiguousSyntax(Exception):
    """The shell might read this in another way than we do."""


@attrs.frozen
class Redirection:
    operator: str
    target: str


@attrs.define
class Command:
    """One simple command, with UNKNOWN for what is known only when it runs."""

    words: list[str] = attrs.field(factory=list)
    redirections: list[Redirection] = attrs.field(factory=list)
    # The text of each `$(…)`, `<(…)` and pair of backquotes.
    substitutions: list[str] = attrs.field(factory=list)
    # For a word that is not certain: the glob that it was written as, or None if it is more.
    globs: dict[str, set[str | None]] = attrs.field(factory=dict)
    # An expansion outside quotes may turn into any number of words.
    splits: bool = False
    # One of those may be more than numbers, unlike `$?` or `$(wc -l < FILE)`.
    splits_text: bool = False


class WordReader:
    """Reads a stretch of a script into `command`.

    `closing` says where the substitution that starts at an offset ends.
    """

    def __init__(self, text: str, closing: Callable[[int], int], command: Command) -> None:
        self._text, self._closing, self._command = text, closing, command
        self._at = self._end = 0

    def read_command(self, start: int, end: int) -> None:
        self._at, self._end = start, end
        both_streams = False
        while self._take(_BLANKS) and self._at < end:
            if redirection := self._take(_REDIRECTION):
                self._redirect(*redirection.groups())
                both_streams |= redirection[2].startswith("&")
            elif both_streams:
                raise AmbiguousSyntax("a plain sh runs the words after `&> FILE` as a command")
            else:
                self._add(*self._word())

    def read_document(self, start: int, end: int) -> None:
        """Find the substitutions in a here-document."""
        self._at, self._end = start, end
        while self._at < end:
            self._quoted()
            self._at += 1

    def _redirect(self, descriptor: str, operator: str) -> None:
        self._take(_BLANKS)
        text, bare = self._word()
        # Such a stream can be opened again for writing, as /dev/stdout.
        reads_as_output = operator.startswith("<") and descriptor not in ("", "0")
        if reads_as_output or (operator == ">&" and not text.strip("0-") and text != "-"):
            raise AmbiguousSyntax("an input is used as an output")
        target = _without_patterns(text, bare)
        quoted_tilde = target.startswith("~") and not bare.startswith("~")
        self._command.redirections.append(Redirection(operator, "./" * quoted_tilde + target))

    def _add(self, text: str, bare: str) -> None:
        for word, unquoted in _alternatives(text, bare):
            known = _without_patterns(word, unquoted)
            self._command.words.append(known)
            if UNKNOWN in known:
                self._command.splits |= known != word
                self._command.splits_text |= known != word
                self._command.globs.setdefault(known, set()).add(_as_glob(word, unquoted))

    def _word(self) -> tuple[str, str]:
        """Read a word. Return its text, and the same with each quoted character hidden."""
        start, texts, bares = self._at, [], []
        if self._peek(1) == "#":
            raise AmbiguousSyntax("a comment inside a command")
        while self._at < self._end:
            if plain := self._take(_BARE):
                texts.append(plain[0])
                bares.append(plain[0])
            elif (piece := self._special()) is not None:
                texts.append(piece)
                bares.append(_QUOTED * len(piece))
            else:
                break
        bare = "".join(bares)
        if self._at == start or (bare.endswith("}") and self._peek(1) in ("<", ">")):
            raise AmbiguousSyntax("an operator inside a command, or `{NAME}>`, which assigns")
        return "".join(texts), bare

    def _special(self) -> str | None:
        if escaped := self._take(_ESCAPED):
            return (escaped[1] or "").strip("\n") or escaped[2] or ""
        if self._peek(1) == '"':
            self._at += 1
            text = self._quoted()
            if self._peek(1) != '"':
                raise AmbiguousSyntax("an open quote")
            self._at += 1
            return text
        if self._take(_C_STRING):
            return UNKNOWN
        if self._peek(2) in ("<(", ">("):
            return self._substitution()
        if self._peek(1) in ("$", "`") and self._peek(2) != '$"':
            start, text = self._at, self._expansion()
            self._command.splits = True
            self._command.splits_text |= not _NUMBER.fullmatch(self._text, start, self._at)
            return text
        return None

    def _quoted(self) -> str:
        pieces = []
        while self._peek(1) not in ('"', ""):
            plain = self._take(_IN_QUOTES)
            pieces.append((plain[1] or plain[2] or "") if plain else self._expansion())
        return "".join(pieces)

    def _expansion(self) -> str:
        if value := self._take(_VALUE):
            self._command.splits |= "@" in value[0]
            self._command.splits_text |= "@" in value[0]
            return UNKNOWN
        if self._take(_LONE_DOLLAR):
            return "$"
        if backquoted := self._take(_BACKQUOTES):
            self._command.substitutions.append(backquoted[1])
            return UNKNOWN
        if self._peek(2) == "$(" and self._peek(3) != "$((":
            return self._substitution()
        raise AmbiguousSyntax("an expansion that may evaluate its text")

    def _substitution(self) -> str:
        end = self._closing(self._at)
        if end > self._end:
            raise AmbiguousSyntax("a substitution that outlasts its command")
        # With its brackets, so that reading it proves that the shell would end it here too.
        self._command.substitutions.append("( " + self._text[self._at + 2 : end])
        self._at = end
        return UNKNOWN

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at, self._end):
            self._at = match.end()
        return match

    def _peek(self, length: int) -> str:
        return self._text[self._at : min(self._at + length, self._end)]


def _alternatives(text: str, bare: str) -> list[tuple[str, str]]:
    """Expand braces, so that `src/{a,b}` is two words. Other forms are left to be unknown."""
    braces = _SIMPLE_BRACES.fullmatch(bare)
    if not braces or "," not in braces[1] or is_assignment(bare) or len(text) > 1000:
        return [(text, bare)]
    start, end = braces.span(1)
    cuts = [start - 1, *(at for at in range(start, end) if bare[at] == ","), end]

    def chosen(word: str, after: int, before: int) -> str:
        return word[: start - 1] + word[after + 1 : before] + word[end + 1 :]

    return [(chosen(text, *cut), chosen(bare, *cut)) for cut in itertools.pairwise(cuts)]


def _without_patterns(text: str, bare: str) -> str:
    """Put UNKNOWN for globs, braces, `~name`, and zsh's `=name`."""
    spans = [match.span() for match in re.finditer(r"[*?]+|\A~[^/]+|\A=\w.*", bare)]
    for opening, closing in ("[]", "{}"):
        start, end = bare.find(opening), bare.rfind(closing)
        if 0 <= start < end and (opening == "[" or re.search(r",|\.\.", bare[start:end])):
            spans.append((start, end + 1))
    pieces, at = [], 0
    for start, end in sorted(spans):
        pieces += [text[at:start], UNKNOWN] if start >= at else []
        at = max(at, end)
    return "".join(pieces) + text[at:]


def _as_glob(text: str, bare: str) -> str | None:
    if UNKNOWN in text or re.search(r"[\[{]|\*\*|\A~[^/]|\A=", bare):
        return None
    pairs = zip(text, bare, strict=True)
    return "".join(letter if shown in "*?" else glob.escape(letter) for letter, shown in pairs)
