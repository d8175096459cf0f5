"""Commands that hand text back to a shell."""

import itertools
import posixpath
import re

import attrs

from linx.domain.rules.acts import UNKNOWN
from linx.domain.rules.programs import SHELLS, Argv, names, program_name, wrapped

_SYSTEM_FOLDERS = {"", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"}
_PLAIN_OPTION = re.compile(r"-[celuxo]+|--login|--noprofile|--norc|pipefail|errexit|nounset")
_VALUED_OPTION = re.compile(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file")
_RESERVED = names("{ } ! if then elif else fi while until for do done case esac select function")
# These run text later, or change what a later word means.
_EVALUATORS = names(
    "eval trap alias let hash enable mapfile readarray compgen complete bind fc coproc shopt "
    "setopt emulate repeat fish csh tcsh pwsh"
)
_ASSIGNERS = names("declare typeset local export readonly read unset getopts wait")
_TESTS = names("test [ [[")
_PRINTF_ASSIGNS = re.compile(rf"\A-v|%[^a-z% ]*[hjltz]*n|{UNKNOWN}")
_NUMERIC = names("-eq -ne -lt -le -gt -ge")


@attrs.frozen
class ShellCall:
    """`sh -c SCRIPT`. It is `plain` when it does nothing but run the script."""

    script: str
    plain: bool


def shell_call(words: Argv) -> ShellCall | None:
    """Return the script that a command hands to a shell or to `eval`, if it does."""
    name = program_name(words[0])
    if name == "eval":
        return ShellCall(" ".join(words[1:]), plain=False)
    if name not in SHELLS:
        return None
    options, operands = _split(words[1:])
    if not operands or not any(re.fullmatch(r"[-+][A-Za-z]*c[A-Za-z]*", word) for word in options):
        return None
    folder, program = posixpath.split(words[0])
    plain = folder in _SYSTEM_FOLDERS and program == name and len(operands) == 1
    return ShellCall(operands[0], plain and all(map(_PLAIN_OPTION.fullmatch, options)))


def hides_commands(words: Argv, *, splits: bool) -> bool:
    """Return whether a command may run others that cannot be read off its words."""
    name, rest = program_name(words[0]), words[1:]
    if name in _RESERVED or name in _EVALUATORS:
        return True
    if name in SHELLS or name in ("source", "."):
        return _reads_unseen_script(rest)
    if name in _TESTS:
        return _test_evaluates(name, rest, splits)
    # Bash runs the substitution in a variable's name, as in `printf -v 'a[$(command)]'`.
    if name == "printf":
        return bool(_PRINTF_ASSIGNS.search(" ".join(rest[: 1 + (rest[:1] == ("--",))])))
    # It also does in a value for a number such as OPTIND, and PATH decides what runs next.
    if name in ("read", "getopts") and any(re.fullmatch(r"[A-Z_]+", word) for word in rest):
        return True
    if name in _ASSIGNERS:
        return any(re.search(rf"\A-\w*[inaA]|\A[^=]*[\[{UNKNOWN}]|=\(", word) for word in rest)
    if name == "find":
        return any(UNKNOWN in word for word in rest)
    if name == "env":
        own = itertools.takewhile(lambda word: word not in ("--", *_first_wrapped(words)), rest)
        spreads = splits and any(UNKNOWN in word and "=" in word for word in rest)
        return spreads or any(re.match(r"-[a-z0]*S|--s", word) for word in own)
    return name == "git" and any(re.match(r"(--config-env=)?alias\..*=", w, re.I) for w in rest)


def _first_wrapped(words: Argv) -> list[str]:
    return [inner[0] for inner in wrapped(words)]


def _split(arguments: Argv) -> tuple[Argv, Argv]:
    at = 0
    while at < len(arguments) and arguments[at].startswith(("-", "+")):
        if arguments[at] in ("-", "--"):
            return arguments[:at], arguments[at + 1 :]
        at += 2 if _VALUED_OPTION.fullmatch(arguments[at]) else 1
    return arguments[:at], arguments[at:]


def _reads_unseen_script(arguments: Argv) -> bool:
    options, operands = _split(arguments)
    if not operands:
        return options not in (("--version",), ("--help",))
    from_input = any(re.fullmatch(r"-[A-Za-z]*s[A-Za-z]*", word) for word in options)
    unknown = any(UNKNOWN in word for word in (*options, operands[0]))
    return from_input or unknown or operands[0].startswith(("/dev/", "/proc/"))


def _test_evaluates(name: str, rest: Argv, splits: bool) -> bool:
    if "-v" in rest or (name == "[[" and _NUMERIC.intersection(rest)):
        return True
    # An unknown word could be `-v`, and the word after it a name with a substitution in it.
    risky = (UNKNOWN in a and (UNKNOWN in b or "[" in b) for a, b in itertools.pairwise(rest))
    return name != "[[" and (splits or any(risky))
