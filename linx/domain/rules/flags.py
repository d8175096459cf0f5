"""A command as a set of flags and a row of operands, so that deny rules see through spelling.

`rm -rf x`, `rm x -f -R` and `rm --recursive --force x` all come out the same.
"""

import functools
import re
from collections.abc import Iterator

import attrs

from linx.domain.rules.acts import UNKNOWN
from linx.domain.rules.programs import GLOBAL_OPTIONS, Argv, names, plain_forms

# For each command, its flags with their other spellings. A flag whose last name ends in `=` takes
# a value. What follows `>` are flags that it amounts to as well, or if it has no long name, in
# its place.
_FLAGS = {
    "rm": "-r -R --recursive; -f --force; -d --dir; -v --verbose",
    "cp": "-r -R --recursive; -f --force; -a --archive > --recursive",
    "mv": "-f --force",
    "ln": "-s --symbolic; -f --force",
    "chmod": "-R --recursive",
    "chown": "-R --recursive",
    "chgrp": "-R --recursive",
    "sed": "-i --in-place; -e --expression=",
    "rsync": "-a --archive > --recursive; -r --recursive; --del --delete; -e --rsh=",
    "curl": """-X --request=; -d --data=; -F --form=; -T --upload-file=; -o --output=; -u --user=;
        -H --header=; -k --insecure; -L --location; -s --silent""",
    "git push": """-f --force; --force-with-lease > --force; --mirror > --force; -d --delete;
        -u --set-upstream; -n --dry-run; -o --push-option=; --no-verify; --tags; --all""",
    "git commit": "-n --no-verify; -a --all; -m --message=; -F --file=; --amend",
    "git clean": "-f --force; -n --dry-run; -e --exclude=",
    "git reset": "--hard",
    "git add": "-A --all; -f --force; -u --update",
    "git rm": "-f --force",
    "git checkout": "-f --force",
    "git switch": "-f --discard-changes --force; -c --create",
    "git branch": """-d --delete; -f --force; -m --move; -D > --delete --force;
        -M > --move --force""",
    "git tag": "-d --delete; -f --force; -m --message=",
    "git rebase": "-i --interactive",
    "npm": "-g --global; -f --force; -D --save-dev",
    "pnpm": "-g --global; -D --save-dev",
    "pip": "-U --upgrade; -e --editable=; -r --requirement=; -i --index-url=",
    "docker": "-f --force; -a --all; -v --volume --volumes",
    "kubectl": "-n --namespace=; -f --filename=; -A --all-namespaces",
    "gh": "-X --method=; -R --repo=",
}
# With these programs, `-name` is one flag and not four.
_ONE_DASH = names("find go java terraform tofu gcc g++ cc clang openssl ffmpeg xcodebuild")
_MAX_JOINED_FLAGS = 4


@attrs.frozen
class ParsedCommand:
    """A command taken apart. A flag with a value is written `--name=value`."""

    # The program, and then its operands.
    operands: Argv
    flags: frozenset[str]
    # A word that is known only when it runs may be any flags.
    may_have_more: bool


@attrs.frozen
class _Spellings:
    """One command's row of `_FLAGS`: what each spelling stands for, and which take a value."""

    meanings: dict[str, Argv]
    valued: frozenset[str]

    def meaning(self, flag: str) -> Argv:
        """Return a flag's usual name, and then those that it amounts to. `--rec` is enough."""
        if flag not in self.meanings and flag.startswith("--"):
            longer = [name for name in self.meanings if name.startswith(flag)]
            flag = min(longer, key=len, default=flag)
        return self.meanings.get(flag, (flag,))


def parse_flags(words: Argv) -> ParsedCommand:
    """Return a command's flags by their usual names, and its operands."""
    program, *after_options = plain_forms(words)[-1]
    command = " ".join([program, *after_options[:1]])
    known = _spellings(command if command in _FLAGS else program)
    operands, flags, may_have_more = [program], set[str](), False
    remaining = iter(after_options if program == "git" else words[1:])
    for word in remaining:
        if word == "--":
            operands += remaining
        elif word.startswith("-") and word != "-":
            may_have_more |= UNKNOWN in word.partition("=")[0]
            flags.update(_flags_in(word, remaining, known, one_dash=program in _ONE_DASH))
        else:
            may_have_more |= word.startswith(UNKNOWN)
            operands.append(word)
    if command == "git push":
        # `+main` forces, and `:main` deletes.
        marks = {"+": "--force", ":": "--delete"}
        flags.update(marks[word[0]] for word in operands if word[:1] in marks)
        operands = [word.lstrip("+:") for word in operands]
    return ParsedCommand(tuple(operands), frozenset(flags), may_have_more)


def _flags_in(
    word: str, remaining: Iterator[str], known: _Spellings, *, one_dash: bool
) -> Iterator[str]:
    """Yield the flags in one word. A value that is not in the word is taken from `remaining`."""
    is_cluster = re.match(r"-[A-Za-z]", word) and (
        known.meanings or (word[1:].isalpha() and len(word) <= 1 + _MAX_JOINED_FLAGS)
    )
    if one_dash or not is_cluster:
        flag, equals, value = word.partition("=")
        name = (meaning := known.meaning(flag))[0]
        yield from meaning
        if equals or name in known.valued:
            yield f"{name}={value if equals else next(remaining, '*')}"
        return
    for at, letter in enumerate(word[1:], 2):
        yield from (meaning := known.meaning(f"-{letter}"))
        if meaning[0] in known.valued:
            yield f"{meaning[0]}={word[at:] or next(remaining, '*')}"
            return


@functools.lru_cache(maxsize=256)
def _spellings(command: str) -> _Spellings:
    meanings: dict[str, Argv] = {}
    # Git's own options stand before the subcommand, whose `-c` or `-C` is another flag.
    program = command.partition(" ")[0]
    valued = set() if program == "git" else set(GLOBAL_OPTIONS.get(program, ()))
    for entry in filter(None, _FLAGS.get(command, "").split(";")):
        own, _, implied = entry.partition(">")
        *others, last = own.split()
        name = last.removesuffix("=")
        meaning = (name, *implied.split()) if name.startswith("--") else tuple(implied.split())
        meanings |= dict.fromkeys([*others, name], meaning)
        if last != name:
            valued.add(name)
    return _Spellings(meanings, frozenset(valued))
