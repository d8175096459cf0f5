"""How well-known programs take their arguments, and which other programs they run."""

import fnmatch
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence

import attrs

from linx.domain.rules.acts import UNKNOWN

Argv = tuple[str, ...]


def names(text: str) -> frozenset[str]:
    """Return the words of a text as a set."""
    return frozenset(text.split())


@attrs.frozen
class _Wrapper:
    """A program that runs the command that follows its options and `operands` more words."""

    valued: frozenset[str] = attrs.field(default="", converter=names)
    operands: int = 0


_WRAPPERS = {
    **dict.fromkeys(names("command builtin nohup setsid busybox unbuffer noglob"), _Wrapper()),
    **dict.fromkeys(names("nocorrect coproc chronic cross-env entr unshare fakeroot"), _Wrapper()),
    **dict.fromkeys(names("npx bunx uvx"), _Wrapper("-p --package --from --with")),
    "env": _Wrapper("-u --unset -C --chdir -P -a --argv0"),
    "sudo": _Wrapper("-u --user -g --group -h --host -p --prompt -C -D --chdir -R -T -U -r -t"),
    "dotenv": _Wrapper("-e -f -v"),
    "xvfb-run": _Wrapper("-n -s -e -f"),
    "doas": _Wrapper("-u -C"),
    "exec": _Wrapper("-a"),
    "time": _Wrapper("-f --format -o --output"),
    "nice": _Wrapper("-n --adjustment"),
    "ionice": _Wrapper("-c --class -n --classdata"),
    "stdbuf": _Wrapper("-i -o -e --input --output --error"),
    "caffeinate": _Wrapper("-t -w"),
    "strace": _Wrapper("-e -o -p -s -u"),
    "watch": _Wrapper("-n --interval"),
    "xargs": _Wrapper("-a --arg-file -d --delimiter -E -I -J -L -n --max-args -P --max-procs -s"),
    "timeout": _Wrapper("-s --signal -k --kill-after", 1),
    "flock": _Wrapper("-w --timeout -E", 1),
    **dict.fromkeys(names("chroot taskset chrt"), _Wrapper("", 1)),
}
_RUNNERS = {
    *((name, "run") for name in names("uv poetry pipenv pdm hatch pipx conda pixi rye")),
    *((name, "exec") for name in names("npm pnpm yarn bundle lerna pyenv rbenv asdf")),
    *(("pnpm", "dlx"), ("yarn", "dlx"), ("npm", "x"), ("bun", "x")),
    ("python", "-m"),
}
# The options whose value goes to a shell.
_SCRIPT_OPTIONS = {
    "script": names("-c --command"),
    "nodemon": names("-x --exec"),
    "git difftool": names("-x --extcmd"),
    "git rebase": names("-x --exec"),
}
# Git's settings and variables whose value does.
_GIT_RUNS = re.compile(
    r"(?:core\.(?:pager|editor|sshcommand|fsmonitor|askpass)|sequence\.editor|diff\.external"
    r"|pager\.\w+|credential\.helper|GIT_(?:PAGER|EDITOR|SEQUENCE_EDITOR|SSH_COMMAND|EXTERNAL_DIFF)"
    r")=!?(.+)",
    re.I | re.S,
)
_RUNNER = _Wrapper("--with --python -p --project --directory --extra --group -n --package")
# Options that take a value and may stand between a program and its subcommand.
GLOBAL_OPTIONS = {
    "git": names("-C -c --git-dir --work-tree --namespace --config-env --attr-source"),
    "docker": names("-H --host -c --context --config -l --log-level"),
    "kubectl": names("-n --namespace --context --kubeconfig --cluster -s --server --user"),
    "npm": names("--prefix -C -w --workspace --registry --userconfig --loglevel --tag"),
    "pnpm": names("-C --dir -F --filter"),
    "yarn": names("--cwd"),
    "cargo": names("-C -Z --config --color"),
    "gh": names("-R --repo"),
    "make": names("-C --directory -f --file"),
    "pip": names("--python --proxy --log --cache-dir"),
    "uv": names("--directory --project"),
    "aws": names("--profile --region --endpoint-url --output"),
    "helm": names("-n --namespace --kube-context"),
}
SHELLS = names("sh bash zsh dash ksh ash")
_INTERPRETERS = names("python node perl ruby php deno awk eval source . find")
_FIND_RUNS = names("-exec -execdir -ok -okdir")
# Samples of what a sweep must not reach: git's records, the loop's, and the user's secrets.
_PROTECTED = names(
    "./.git ./.git/head ./.git/index ./.git/config ./.git/objects ./.git/refs ./.env "
    "./.git/objects/pack/a.pack ./.git/objects/pack/a.idx ./.helloloop ./.helloloop/backlog.json"
)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=", re.A)


def is_assignment(word: str) -> bool:
    return bool(_ASSIGNMENT.match(word))


def program_name(word: str) -> str:
    """Return a program's plain name: `/usr/bin/Python3.11` is `python`, `vercel@latest` `vercel`.

    It is in lower case, since many disks ignore case.
    """
    name = re.sub(r"(?<=\w)@[\w.^~-]+\Z", "", posixpath.basename(word).lower())
    return re.sub(r"\A(python|pip)[\d.]+\Z", r"\1", name)


def runs_anything(word: str) -> bool:
    """Return whether the program is a wrapper, a shell or an interpreter."""
    name = program_name(word)
    return name in _WRAPPERS or name in SHELLS or name in _INTERPRETERS


def wrapped(words: Argv) -> list[Argv]:
    """Return the commands that this one starts: one layer of `env`, `xargs` or `find -exec`."""
    if is_assignment(words[0]):
        start = next((at for at, word in enumerate(words) if not is_assignment(word)), None)
        return [] if start is None else [words[start:]]
    name, rest = program_name(words[0]), words[1:]
    if name == "find":
        return list(_run_by_find(rest))
    if name == "command" and rest[:1] in (("-v",), ("-V",)):
        return []
    if wrapper := _WRAPPERS.get(name):
        inner = _after_options(rest, wrapper.valued)[wrapper.operands :]
    else:
        inner = _run_by_tool(name, rest)
    if inner and name == "xargs":
        inner = _fed_by_xargs(rest[: -len(inner)], inner)
    return [inner] if inner else []


def _run_by_tool(name: str, arguments: Argv) -> Argv:
    """Return the command that a tool such as `uv run` or `yarn workspace` starts, if any."""
    own = _after_options(arguments, GLOBAL_OPTIONS[name]) if name in GLOBAL_OPTIONS else arguments
    if (name, *own[:1]) in _RUNNERS:
        return _after_options(own[1:], _RUNNER.valued)
    match (name, *own):
        case ("direnv", "exec", _, *inner) | ("rustup", "run", _, *inner):
            return tuple(inner)
        case ("git", "bisect", "run", *inner):
            return tuple(inner)
        case ("yarn", "workspace", _, *inner) | ("yarn", "workspaces", "foreach", *inner):
            return ("yarn", *inner)
        case ("mise", "exec" | "x", *rest) if "--" in rest:
            return tuple(rest[rest.index("--") + 1 :])
        case ("fd" | "fdfind", *rest):
            runs = (at for at, word in enumerate(rest) if re.fullmatch("-[xX]|--exec.*", word))
            inner = rest[next(runs, len(rest)) + 1 :]
            return (*(word.replace("{}", UNKNOWN) for word in inner), UNKNOWN) if inner else ()
    return ()


def scripts_run(words: Argv) -> list[str]:
    """Return the texts that a program hands to a shell, as `git submodule foreach` does."""
    if is_assignment(words[0]):
        settings = itertools.takewhile(is_assignment, words)
        return [found[1] for word in settings if (found := _GIT_RUNS.fullmatch(word))]
    name, *own = plain_forms(words)[-1]
    if name in ("concurrently", "hyperfine"):
        return operands(words[1:], names("-n --names -c --prefix-colors -w --warmup -r --runs"))
    if name != "git":
        return option_values(words[1:], _SCRIPT_OPTIONS[name]) if name in _SCRIPT_OPTIONS else []
    settings_given = option_values(words[1 : len(words) - len(own)], names("-c"))
    scripts = [found[1] for word in settings_given if (found := _GIT_RUNS.fullmatch(word))]
    if own[:1] == ["submodule"] and "foreach" in own:
        scripts.append(" ".join(_after_options(tuple(own[own.index("foreach") + 1 :]), names(""))))
    options = _SCRIPT_OPTIONS.get(" ".join([name, *own[:1]]), frozenset())
    return [*filter(None, scripts), *option_values(own, options)]


def plain_forms(words: Argv) -> list[Argv]:
    """Return the command without its program's folder, and then without global options too."""
    name = program_name(words[0])
    if name.startswith("git-"):
        return plain_forms(("git", name.removeprefix("git-"), *words[1:]))
    rest = _after_options(words[1:], GLOBAL_OPTIONS.get(name, frozenset()))
    if name == "cargo" and rest and rest[0].startswith("+"):
        rest = rest[1:]
    return [(posixpath.basename(words[0]), *words[1:]), (name, *words[1:]), (name, *rest)]


def option_values(words: Sequence[str], options: frozenset[str]) -> list[str]:
    """Return the values in `-o X`, `-oX`, `-so X`, `--out X` and `--out=X`."""
    values = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        option, equals, value = word.partition("=")
        if word.startswith("--"):
            values += [value if equals else following] if option in options else []
        elif word in options:
            values.append(following)
        elif letters := re.match(r"-[A-Za-z]+", word):
            ends = [at for at in range(1, letters.end()) if f"-{word[at]}" in options]
            values += [word[ends[0] + 1 :] or following] if ends else []
    return [value for value in values if value]


def operands(arguments: Argv, valued: frozenset[str] = frozenset()) -> list[str]:
    """Return the arguments that are neither options nor their values."""
    found: list[str] = []
    remaining = iter(arguments)
    for word in remaining:
        if word == "--":
            found += remaining
        elif not word.startswith("-"):
            found.append(word)
        elif _takes_value(word, valued):
            next(remaining, None)
    return found


def folders_entered(words: Argv) -> list[str]:
    """Return the folders that the program changes to before it acts, as in `git -C DIR`."""
    name, rest = program_name(words[0]), words[1:]
    valued = _WRAPPERS[name].valued if name in _WRAPPERS else GLOBAL_OPTIONS.get(name)
    if valued is None:
        return []
    leading = rest[: len(rest) - len(_after_options(rest, valued))]
    moving = names("-C --chdir --directory --prefix --dir --cwd --git-dir --work-tree")
    return option_values(leading, valued & moving)


def _takes_value(option: str, valued: frozenset[str]) -> bool:
    if option.startswith("--") or option in valued:
        return option in valued
    # In a cluster such as `-iu NAME`, the first letter that takes a value takes the rest.
    takers = [at for at, letter in enumerate(option) if at and f"-{letter}" in valued]
    return takers[:1] == [len(option) - 1]


def _after_options(arguments: Argv, valued: frozenset[str]) -> Argv:
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        if arguments[at] == "--":
            return arguments[at + 1 :]
        at += 2 if _takes_value(arguments[at], valued) else 1
    return arguments[at:]


def _fed_by_xargs(options: Argv, command: Argv) -> Argv:
    marks = option_values(options, names("-I -J"))
    if any(option.startswith(("-i", "--replace")) for option in options):
        marks += ["{}", *(option[2:] for option in options if re.match("-i.", option))]
    if not marks:
        return (*command, UNKNOWN)
    return tuple(re.sub("|".join(map(re.escape, marks)), UNKNOWN, word) for word in command)


def find_roots(arguments: Argv) -> list[str]:
    roots = []
    for word in arguments:
        if word in ("-H", "-L", "-P"):
            continue
        if word.startswith(("-", "(", "!")):
            break
        roots.append(word)
    return roots or ["."]


def find_is_narrow(arguments: Argv) -> bool:
    """Return whether `find` acts only on names that git's and the loop's records do not have."""
    narrow, negated, acts = False, False, False
    # For each open bracket: whether all before it was narrow, and each alternative in it so far.
    brackets: list[tuple[bool, bool]] = []
    for word, value in zip(arguments, [*arguments[1:], ""], strict=True):
        if word in ("-name", "-iname", "-path", "-ipath") and not negated:
            # A path from another root than `.` is judged by its last name alone.
            is_path = word.endswith("path") and value.startswith(("./", "*"))
            pattern = value if is_path else f"*/{posixpath.basename(value)}"
            narrow |= not any(fnmatch.fnmatchcase(path, pattern.lower()) for path in _PROTECTED)
        elif word == "(" and negated:
            return False
        elif word == "(":
            brackets.append((narrow, True))
        elif word in ("-o", "-or", ",") and brackets:
            before, alternatives = brackets.pop()
            brackets.append((before, alternatives and narrow))
            narrow = before
        elif word in ("-o", "-or", ","):
            narrow = False
        elif word == ")" and brackets:
            narrow &= brackets.pop()[1]
        elif word == "-delete" or word in _FIND_RUNS:
            if not narrow:
                return False
            acts = True
        negated = word in ("!", "-not")
    return acts


def _run_by_find(arguments: Argv) -> Iterator[Argv]:
    remaining = iter(arguments)
    for word in remaining:
        if word not in _FIND_RUNS:
            continue
        command: list[str] = []
        for inner in remaining:
            if inner == ";" or (inner == "+" and command[-1:] == [UNKNOWN]):
                break
            command.append(inner.replace("{}", UNKNOWN))
        if command:
            yield tuple(command)
