"""Finding the files that a check runs or compares with: its scripts, make files and golden files.

This reads shell text loosely. It errs towards naming too much, which costs only a counter-check.
"""

import contextlib
import json
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import pairwise

# Returns a file's text, or None if there is no such file.
Reader = Callable[[str], Awaitable[str | None]]

_MAX_SCRIPTS = 50
_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s;&|<>()='"]+)""")
_COMMAND_START = r"(?:^|(?<=[;&|(!\n]))\s*"
_ARGUMENTS = r"""(?:'[^']*'|"[^"]*"|[^;&|)'"\n])*"""
# These judge the files that they name, and do not run them.
_ONLY_LOOKS = re.compile(
    rf"{_COMMAND_START}(?:(?:\S*python[\d.]* -m|npx|uv run|poetry run) +)?(?:\S*/)?"
    r"(?:[ef]?grep|test|\[\[?|cat|wc|ls|head|tail|jq|ruff|mypy|pyright|flake8|pylint|black|isort"
    r"|py_compile|compileall|eslint|prettier|tsc|shellcheck|gofmt|node --check|(?:ba)?sh -n)"
    rf"\s{_ARGUMENTS}"
)
# A program whose output is examined is the work, not its judge, unless it is named like a check.
_EXAMINED = re.compile(rf"{_COMMAND_START}({_ARGUMENTS})(?=\|\s*(?:[ef]?grep|diff|cmp|jq)\b)")
_OUTPUT_FILE = re.compile(r"(?<![=-])>>? *[\w./-]+")
_NAMED_LIKE_A_CHECK = re.compile(r"check|test|verify|smoke|\bci\b|\bmake\b", re.IGNORECASE)
_SEPARATOR = re.compile(r"[;&|\n`]+")
_VARIABLE = re.compile(r"\$\([^()]*\)|\$\{[^{}]*\}|\$\w+")
_STARTS_A_FILE = re.compile(r"(ba|da|z)?sh|source|\.|-?include|python[\d.]*|node|ruby|perl|\$|-f")
_COMPARES = ("diff", "cmp")
_SHELL_SCRIPT = re.compile(r"\.(sh|bash)$|(^|/)[^./]+$")
_MAKE_FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile")}
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")


def words_of(command: str) -> list[str]:
    """Return a command's words, and those inside its quoted words."""
    words = ["".join(groups) for groups in _WORD.findall(command)]
    return words + [inner for word in words if " " in word for inner in word.split()]


def named_files(commands: Sequence[str]) -> set[str]:
    """Return every path that the commands' words could mean, also after a `cd` or as a module."""
    named: set[str] = set()
    for command in commands:
        words = words_of(command)
        pairs = zip(["", *words], words, strict=False)
        words += [word.replace(".", "/") + ".py" for flag, word in pairs if flag == "-m"]
        named.update(_paths(_folders(words), (word.split("::")[0] for word in words)))
    return named


def files_run(commands: Sequence[str]) -> set[str]:
    """Return the named files, less those that a command only judges, as `grep` or a linter does."""
    return named_files([_without_inspecting_commands(command) for command in commands])


def runs_code(command: str) -> bool:
    """Return whether a command does more than look at files, as `grep` or a linter does."""
    return bool(words_of(_ONLY_LOOKS.sub("", command)))


async def files_reached(commands: Sequence[str], read: Reader) -> set[str]:
    """Return what the commands run through shell scripts, make targets and npm scripts."""
    reached: set[str] = set()
    waiting, seen = [(command, "") for command in commands], set[tuple[str, str]]()
    while waiting and len(seen) < _MAX_SCRIPTS:
        if (entry := waiting.pop()) in seen:
            continue
        seen.add(entry)
        text, home = entry
        folders = [*_paths(["", home], _folders(words_of(text))), home]
        for words in _simple_commands(_without_inspecting_commands(text)):
            started = set(_paths(folders, _started_by(words)))
            reached |= started
            for path in filter(_SHELL_SCRIPT.search, started):
                if script := await read(path):
                    waiting.append((script, posixpath.dirname(path)))
            for path in _paths(folders, _recipe_files(words)):
                if content := await read(path):
                    reached.add(path)
                    waiting.append((_recipes(path, content, words), posixpath.dirname(path)))
    return reached


def _without_inspecting_commands(text: str) -> str:
    """Return shell text without the commands whose files are the thing that is judged."""
    if "|" in text:
        text = _EXAMINED.sub(lambda m: m[0] if _NAMED_LIKE_A_CHECK.search(m[1]) else "", text)
    return _ONLY_LOOKS.sub("", _OUTPUT_FILE.sub("", text))


def _folders(words: Sequence[str]) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return ["", *(word for flag, word in pairs if flag in ("cd", "-C", "--prefix"))]


def _paths(folders: Sequence[str], names: Sequence[str] | Iterator[str]) -> list[str]:
    found = (posixpath.normpath(posixpath.join(each, name)) for name in names for each in folders)
    return list(dict.fromkeys(found))


def _simple_commands(text: str) -> Iterator[list[str]]:
    """Yield the words of each command in shell text, with `$` in place of every variable."""
    for part in _SEPARATOR.split(_VARIABLE.sub("$", text.replace("\\\n", " "))):
        if (words := words_of(part.strip().lstrip("@+"))) and not words[0].startswith("#"):
            yield words


def _started_by(words: Sequence[str]) -> Iterator[str]:
    """Yield the files that one command starts, includes or compares."""
    plain = [word for word in words if word == "-f" or not word.startswith("-")]
    if plain[:1] in (["test"], ["["], ["rm"]):
        return
    for before, word in zip(["", *plain], plain, strict=False):
        is_program = word.startswith(("./", "$/")) or (not before and "/" in word)
        if is_program or _STARTS_A_FILE.fullmatch(before) or plain[0] in _COMPARES:
            yield word.removeprefix("$/")


def _recipe_files(words: Sequence[str]) -> list[str]:
    """Return the files in which the command may look up what to run."""
    names = [name for word in words for name in _MAKE_FILES.get(word, ())]
    names += [word for flag, word in pairwise(words) if names and flag == "-f"]
    return names + ["package.json" for word in words if word in _PACKAGE_MANAGERS]


def _recipes(path: str, content: str, words: Sequence[str]) -> str:
    """Return the shell text of the npm scripts, or the make targets, that the words name."""
    if posixpath.basename(path) != "package.json":
        return _make_recipes(content, words)
    with contextlib.suppress(ValueError, AttributeError, KeyError, TypeError):
        names = {prefix + word for word in words for prefix in ("", "pre", "post")}
        scripts = json.loads(content)["scripts"].items()
        return "\n".join(str(script) for name, script in scripts if name in names)
    return ""


def _make_recipes(content: str, words: Sequence[str]) -> str:
    """Return the recipes of the named targets, or else of the first, and of all that they need."""
    rules: dict[str, tuple[list[str], str]] = {}
    for match in re.finditer(
        r"(?m)^([^\s:=#.][^:=\n]*)::?(?!=)(.*)\n((?:[ \t].*\n?|\n)*)", content
    ):
        needs, _, inline = match[2].partition(";")
        rules |= dict.fromkeys(match[1].split(), (needs.split(), f"{inline}\n{match[3]}"))
    wanted = [word for word in words if word in rules] or list(rules)[:1]
    for target in wanted:
        needs, recipe = rules[target]
        inner = re.findall(r"\$[({]MAKE[)}](.*)", recipe)
        more = (*needs, *" ".join(inner).split())
        wanted += [name for name in dict.fromkeys(more) if name in rules and name not in wanted]
    included = re.findall(r"(?m)^-?(include .*)", content)
    return "\n".join([*included, *(rules[target][1] for target in wanted)])
