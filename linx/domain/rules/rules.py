"""Allow and deny rules. A rule decides when it surely matches; a deny rule that might is doubt."""

import functools
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from typing import Self

import attrs

from linx.domain.errors import BadInput
from linx.domain.rules.acts import BETWEEN_WORDS, UNKNOWN, Act, Acts
from linx.domain.rules.flags import parse_flags
from linx.domain.rules.globs import compiled, escape
from linx.domain.rules.programs import is_assignment, runs_anything
from linx.domain.tools import ToolKind

_KIND_NAMES = {kind: kind.value for kind in ToolKind} | {ToolKind.OTHER: "tool"}
_KINDS = {name: kind for kind, name in _KIND_NAMES.items()}
_FORM = (
    "Write KIND:GLOB with the kind command, edit, read, fetch or tool, "
    "such as 'command:npm test' or 'edit:src/**', or '*' for everything."
)
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.S)
_OPERATOR = re.compile(r"\s(&&|\|\|?|>>?|<)\s|;\s")
_ROOTED = ("/", "~/", "../")
_SUBCOMMAND = re.compile(r"[a-z][a-z:_-]*")


@attrs.frozen
class Rule:
    """One allow or deny rule: `KIND:GLOB`, or `*`, whose `kind` is None."""

    kind: ToolKind | None
    glob: str
    _pattern: str = attrs.field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.strip() == "*":
            return cls(None, "*", "*")
        name, _, glob = (piece.strip() for piece in text.partition(":"))
        kind = _KINDS.get(name.lower())
        if kind is None or not glob:
            raise BadInput(f"{text!r} is not a rule. {_FORM}")
        if kind is ToolKind.COMMAND:
            return cls(kind, glob, _command_pattern(glob))
        if kind is ToolKind.OTHER:
            return cls(kind, glob, _tool_spelling(glob if "/" in glob else f"{glob}/*"))
        return cls(kind, glob, glob if kind is ToolKind.FETCH else _path_pattern(glob))

    def __str__(self) -> str:
        return f"{_KIND_NAMES[self.kind]}:{self.glob}" if self.kind else "*"

    def matches_as_allow(self, act: Act) -> bool:
        """Return whether this rule, as an allow rule, surely matches the act by a true name."""
        if self.kind is not act.kind:
            return self.kind is None
        if act.kind is ToolKind.COMMAND:
            return _covers_command(self._pattern.split(BETWEEN_WORDS), act.words)
        return any(map(compiled(self._pattern).matches, self._names_to_cover(act)))

    def matches_as_deny(self, act: Act) -> bool:
        """Return whether this rule, as a deny rule, surely matches the act by any name."""
        return self._matches_any_name(act, _surely_matches) or self._matches_normalized_flags(
            act, surely=True
        )

    def may_match_as_deny(self, act: Act) -> bool:
        """Return whether it could match once the act's variables and globs are filled in."""
        if act.kind is ToolKind.COMMAND:
            return self._matches_any_name(act, may_be_command) or self._matches_normalized_flags(
                act, surely=False
            )
        return self._matches_any_name(act, lambda pattern, name: compiled(pattern).may_match(name))

    def _matches_any_name(self, act: Act, fits: Callable[[str, str], bool]) -> bool:
        if self.kind is not act.kind:
            return self.kind is None
        if act.kind is ToolKind.COMMAND:
            return fits(self._pattern, act.target)
        names = [act.target, *act.aliases]
        if act.kind is ToolKind.OTHER:
            # Some agents write `_` for every character that a model's API would refuse.
            patterns = {self._pattern, re.sub(r"[^\w/*?\[\]!-]", "_", self._pattern, flags=re.A)}
            return any(
                fits(pattern.lower(), _tool_spelling(name).lower())
                for pattern in patterns
                for name in names
            )
        if act.kind is ToolKind.FETCH or self._pattern.startswith(_ROOTED):
            names += act.spellings
        # Many disks ignore case, `app/[id]` is a real folder, and `src/**` goes with `src`.
        patterns = {self._pattern, self._pattern.replace("[", "[[]")}
        return any(
            fits(pattern.lower(), name.lower() + end)
            for pattern in patterns
            for name in names
            for end in ("", "/")
        )

    def _matches_normalized_flags(self, act: Act, *, surely: bool) -> bool:
        """Return whether a command has this rule's operands, and its flags in any spelling."""
        if not (self.kind is act.kind is ToolKind.COMMAND):
            return False
        wanted = _operands_and_flags(self._pattern)
        if wanted is None:
            return False
        (operands, flags), command = wanted, parse_flags(tuple(act.words))
        fits = _surely_matches if surely else may_be_command
        if not fits(operands, BETWEEN_WORDS.join(command.operands) + BETWEEN_WORDS):
            return False
        if command.may_have_more and not surely:
            return True
        return all(any(fits(flag, given) for given in command.flags) for flag in flags)

    def _names_to_cover(self, act: Act) -> tuple[str, ...]:
        if act.kind is ToolKind.FETCH:
            # Else `https://*.example.com/*` would cover `https://other.org/.example.com/`.
            same_host = compiled(_host(self._pattern)).matches(_host(act.target))
            return (act.target, *act.spellings) if same_host else ()
        if not act.certain:
            return ()
        if act.kind is ToolKind.OTHER:
            return (_tool_spelling(act.target),)
        if self._pattern.startswith(_ROOTED):
            # Else `../**` would cover the whole disk.
            climbs = self._pattern.count("../")
            return tuple(name for name in act.spellings if name.count("../") == climbs)
        return () if act.outside else (act.target,)


@attrs.frozen(kw_only=True)
class Rules:
    """The allow and deny rules that hold together."""

    allow: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()

    @classmethod
    def parse(cls, *, allow: Iterable[str] = (), deny: Iterable[str] = ()) -> Self:
        return cls(allow=tuple(map(Rule.parse, allow)), deny=tuple(map(Rule.parse, deny)))

    def with_allowed(self, texts: Iterable[str]) -> Self:
        return attrs.evolve(self, allow=(*self.allow, *map(Rule.parse, texts)))

    def denies(self, acts: Acts) -> Rule | None:
        """Return the first deny rule that some part of the request surely matches."""
        seen = (*acts.parts, *acts.implied)
        hits = (
            rule for rule in self.deny if rule.kind is None or any(map(rule.matches_as_deny, seen))
        )
        return next(hits, None)

    def might_deny(self, acts: Acts) -> Rule | None:
        """Return the first deny rule that cannot be ruled out. Then only a person may allow."""
        seen = (*acts.parts, *acts.implied)
        hits = (
            rule
            for rule in self.deny
            if not acts.understood or any(map(rule.may_match_as_deny, seen))
        )
        return next(hits, None)

    def allows(self, acts: Acts) -> bool:
        """Return whether some allow rule covers each part, and no deny rule could apply."""
        if self.might_deny(acts):
            return False
        if any(rule.kind is None for rule in self.allow):
            return True
        covered = (any(rule.matches_as_allow(part) for rule in self.allow) for part in acts.parts)
        return acts.understood and bool(acts.parts) and all(covered)


def _tool_spelling(text: str) -> str:
    """Write `_` for `-`, `.` and a space outside brackets, as agents differ in which they keep."""
    return re.sub(r"(\[[^\]]*\])|[-. ]", lambda found: found[1] or "_", text)


def _surely_matches(pattern: str, text: str) -> bool:
    return compiled(pattern).matches(text)


@functools.lru_cache(maxsize=256)
def _operands_and_flags(pattern: str) -> tuple[str, frozenset[str]] | None:
    """Return a command rule as a glob for operands that each end in a separator, and flags.

    None for a rule that names only a program, or no program.
    """
    # In `git push*--force*`, the first star stands between two words.
    words = pattern.replace("*--", f"*{BETWEEN_WORDS}--").split(BETWEEN_WORDS)
    if len(words) < 2 or is_assignment(words[0]):
        return None
    # A star at the end is for what follows: `-rf*` has the flags r and f.
    more = "*" if words[-1].endswith("*") else ""
    if re.fullmatch(r"-[A-Za-z]+\*+", words[-1]):
        words[-1] = words[-1].rstrip("*")
    rule = parse_flags(tuple(words))
    operands = (word if word == "*" else word + BETWEEN_WORDS for word in rule.operands)
    return "".join(operands) + more, rule.flags


def may_be_command(pattern: str, command: str) -> bool:
    """Return whether the command could match. A word that is all unknown may be no word."""
    if UNKNOWN not in command:
        return compiled(pattern).matches(command)
    inner_gone = re.sub(f"(?<![^{BETWEEN_WORDS}]){UNKNOWN}+{BETWEEN_WORDS}", UNKNOWN, command)
    last_gone = inner_gone.rstrip(UNKNOWN).removesuffix(BETWEEN_WORDS)
    return any(map(compiled(pattern).may_match, (inner_gone, last_gone)))


def _covers_command(pattern: list[str], words: list[str]) -> bool:
    """Return whether an allow rule's words surely match a command's.

    A star runs over arguments, but never from what is before a program into the program.

    Else `ls*` would cover `ls=1 rm x` and `ls/../rm`, and `CI=* make` would cover `CI=1 rm make`.
    """
    if pattern == ["*"]:
        return True
    settings = next((at for at, word in enumerate(words) if not is_assignment(word)), len(words))
    if len(pattern) < settings or not all(map(_covers_setting, pattern, words[:settings])):
        return False
    pattern, words = pattern[settings:], words[settings:]
    if not pattern or not words:
        return pattern == words
    if UNKNOWN in words[0] or words[0].count("../") != pattern[0].count("../"):
        return False
    return compiled(BETWEEN_WORDS.join(pattern)).matches(BETWEEN_WORDS.join(words))


def _covers_setting(pattern: str, word: str) -> bool:
    return "=" in pattern and compiled(pattern).matches(word)


def exact_rules(acts: Acts) -> tuple[str, ...]:
    """Return rules that cover this request and nothing else; none if there are no such rules."""
    if not all(part.certain for part in acts.parts):
        return ()
    return _if_usable(acts, map(_exact, acts.parts))


def wider_rules(acts: Acts) -> tuple[str, ...]:
    """Return rules for this request and its like, to offer a person; none if only `*` would do."""
    return _if_usable(acts, map(_wider, acts.parts))


def _if_usable(acts: Acts, texts: Iterable[str]) -> tuple[str, ...]:
    if any(not part.target for part in acts.parts):
        return ()
    rules = tuple(dict.fromkeys(texts))
    return rules if acts.understood and not any(UNKNOWN in rule for rule in rules) else ()


def _exact(act: Act) -> str:
    if act.kind is ToolKind.COMMAND:
        return "command:" + " ".join(map(_quoted, act.words))
    return f"{_KIND_NAMES[act.kind]}:{_literal(act.target)}"


def _wider(act: Act) -> str:
    if act.kind is ToolKind.FETCH:
        return "fetch:" + escape("/".join(act.target.split("/")[:3])) + "/*"
    if act.kind is ToolKind.COMMAND:
        return _wider_command(act)
    if act.kind is ToolKind.OTHER:
        server = act.target.partition("/")[0]
        return f"tool:{_literal(server)}/*" if server else _exact(act)
    folder = posixpath.dirname(act.target) if act.outside else act.target.partition("/")[0]
    if not act.certain or folder in ("/", act.target):
        return _exact(act)
    return f"{act.kind}:{_literal(folder)}/**"


def _wider_command(act: Act) -> str:
    """Return a rule for the command's program and subcommand, such as `npm test*` or `ls *`.

    It is the exact rule where widening is unsafe.
    """
    program, *rest = act.words
    if not rest or is_assignment(program):
        return _exact(act)
    kept = 2 if rest[0] in ("run", "exec", "-m") else 1
    if runs_anything(program) and rest[0] != "-m":
        return _exact(act)
    if len(rest) >= kept and _SUBCOMMAND.fullmatch(rest[kept - 1]):
        return "command:" + " ".join(map(_quoted, [program, *rest[:kept]])) + "*"
    return f"command:{_quoted(program)} *"


def _quoted(word: str) -> str:
    plain = word and not re.search(r"""[\s'"\\;&|<>]""", word)
    return escape(word) if plain else shlex.quote(escape(word))


def _literal(path: str) -> str:
    """Escape a path, and also what `Rule.parse` would trim or take for the home folder."""
    return re.sub(r"\A[\s~]|\s\Z", r"[\g<0>]", escape(path))


def _command_pattern(glob: str) -> str:
    if _OPERATOR.search(_QUOTED.sub("_", glob)):
        raise BadInput(
            f"The rule 'command:{glob}' can never match, as each part of a command is matched "
            "alone. Give one rule for each part, and an edit rule for a redirection."
        )
    try:
        return BETWEEN_WORDS.join(shlex.split(glob))
    except ValueError as error:
        raise BadInput(
            f"Cannot read the rule 'command:{glob}': {str(error).lower()}. "
            "Quote its words as in a shell."
        ) from error


def _path_pattern(glob: str) -> str:
    pattern = glob + "**" if glob.endswith("/") else glob
    return pattern.removeprefix("./")


def _host(url: str) -> str:
    return re.sub(r"\A[^/]*://", "", url).partition("/")[0]
