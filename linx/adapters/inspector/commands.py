"""Following a script: each command, what it starts in turn, and the folders that it may run in."""

import itertools
import posixpath
import re

import attrs

from linx.adapters.inspector.paths import Findings, PathResolver
from linx.adapters.inspector.script import Step, parse
from linx.adapters.inspector.words import Command, Redirection
from linx.domain.rules import programs
from linx.domain.rules.acts import BETWEEN_WORDS, EVERYTHING, UNKNOWN, Act
from linx.domain.rules.effects import changed_files, changes_all_below, read_files, unopened_words
from linx.domain.rules.programs import SHELLS, Argv, names, program_name, wrapped
from linx.domain.rules.risk import is_secrets_file
from linx.domain.tools import ToolKind

_SYSTEM_FOLDERS = {"", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"}
_PLAIN_OPTION = re.compile(r"-[celuxo]+|--login|--noprofile|--norc|pipefail|errexit|nounset")
_VALUED_OPTION = re.compile(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file")
_RESERVED = names("{ } ! if then elif else fi while until for do done case esac select function")
# These run text later, or change what a later word means.
_EVALUATORS = names(
    "eval trap alias let hash enable mapfile readarray compgen complete bind fc coproc shopt "
    "setopt emulate repeat fish csh tcsh pwsh parallel"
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


def hides_commands(words: Argv, command: Command) -> bool:
    """Return whether a command may run others that cannot be read off its words."""
    name, rest = program_name(words[0]), words[1:]
    if name in _RESERVED or name in _EVALUATORS:
        return True
    if name in SHELLS or name in ("source", "."):
        return _reads_unseen_script(rest)
    if name in _TESTS:
        return _test_evaluates(name, rest, command.splits_text)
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
        spreads = command.splits and any(UNKNOWN in word and "=" in word for word in rest)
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


MAX_CHARACTERS = 200_000
MAX_WORDS = 10_000
MAX_DEPTH = 16
MAX_FOLDERS = 8

_NO_FILE = programs.names("/dev/null /dev/stdout /dev/stderr /dev/stdin")
_CD_COMMANDS = programs.names("cd pushd popd chdir")
# After any other step, an earlier `cd` may have failed or been left behind.
_KEEP_FOLDER = programs.names("&& | |& ( { !")

WorkingDirs = frozenset[str]


def inspect_script(text: str, folder: str, found: Findings) -> None:
    """Add to `found` all that a script may do when it starts in `folder`."""
    found.resolver.scan_for_homes(text)
    if len(text) > MAX_CHARACTERS:
        found.understood = False
        return
    _ScriptWalker(found).script(text, frozenset([folder]), 0)


@attrs.define
class _ScriptWalker:
    """Walks a script and those inside it, with the set of folders that each step may run in."""

    found: Findings
    words_seen: int = 0
    # What is printed may become a command's arguments, as in `echo .env | xargs cat`.
    output_is_used: bool = False

    def script(self, text: str, start: WorkingDirs, depth: int) -> None:
        if not self._within_limits(depth, 1):
            return
        script = parse(text)
        self.found.understood &= script.understood
        steps = script.steps
        self.output_is_used |= any(map(_takes_arguments_from_output, steps))
        if "do" in steps and any(map(_cd_in, steps)):
            start |= {UNKNOWN}
        here = anywhere = start
        for before, step, after in zip([";", *steps], steps, [*steps[1:], ";"], strict=False):
            if isinstance(step, str):
                here = here if step in _KEEP_FOLDER else anywhere
                continue
            self._command(step, here, depth)
            if move := _cd_in(step):
                entered = self._entered(_destination(move), here)
                sure = step.words[0] == "cd" and after == "&&" and before in (";", "&&", "(", "{")
                here = entered if sure else _capped(here | entered)
                anywhere = _capped(anywhere | entered)

    def _command(self, command: Command, folders: WorkingDirs, depth: int) -> None:
        if not self._within_limits(depth, len(command.words) + len(command.redirections)):
            return
        if command.words:
            self._run(tuple(command.words), command, folders, depth, needs_rule=True)
        for redirection in command.redirections:
            self._redirect(redirection, folders)
        for text in command.substitutions:
            self.script(text, folders, depth + 1)
        unopened = _unopened(tuple(command.words), output_is_used=self.output_is_used)
        for word in command.words:
            # The second is the file in `--env-file=.env`, `@.env` or `HEAD:.env`.
            for path in {word, re.split("[=@:]", word)[-1]} - {""}:
                self.found.named += (
                    act
                    for act in self._paths(ToolKind.READ, path, command, folders)
                    if not act.certain
                    or not (word in unopened or _only_looks_secret(word, act, self.found.resolver))
                )

    def _run(
        self,
        words: Argv,
        command: Command,
        folders: WorkingDirs,
        depth: int,
        *,
        needs_rule: bool,
        finder: Argv = (),
    ) -> None:
        """Add a command and those that it starts. `finder` is the `find` that runs it, if any."""
        found = self.found
        if not self._within_limits(depth, 0):
            return
        assigns = programs.is_assignment(words[0])
        for path in [] if assigns else programs.folders_entered(words):
            folders = self._entered(path, folders)
        outside = any(map(found.resolver.is_outside, folders))
        call = None if assigns else shell_call(words)
        own = found.parts if needs_rule and not (call and call.plain) else found.implied
        own.append(_act(words, outside))
        if not assigns:
            forms = programs.plain_forms(words)
            found.implied += (_act(form, outside) for form in forms)
            if command.splits and _unknown_before(forms[-1][1:], words[1:]):
                found.implied.append(_act((forms[-1][0], UNKNOWN), outside))
            found.understood &= not hides_commands(words, command)
            self._files(words, command, folders, finder)
        if call:
            self.script(call.script, folders, depth + 1)
        for text in programs.scripts_run(words):
            self.script(text, folders, depth + 1)
        # `find` is allowed for finding. A wrapper is allowed as written, with what it wraps.
        finds = programs.program_name(words[0]) == "find"
        if finds and {"-execdir", "-okdir"}.intersection(words):
            folders = frozenset([UNKNOWN])
        for inner in programs.wrapped(words):
            # As in `watch 'a; b'` and `flock FILE -c 'a; b'`, which go to a shell.
            as_text = re.search(r"\A-|[\s;&|<>`$]", inner[0].partition("=")[0])
            may_shift = command.splits and _unknown_before(inner, words)
            found.understood &= assigns or not (as_text or may_shift)
            self._run(
                inner, command, folders, depth + 1, needs_rule=finds, finder=words if finds else ()
            )

    def _files(self, words: Argv, command: Command, folders: WorkingDirs, finder: Argv) -> None:
        found = self.found
        for path in read_files(words):
            found.implied += self._paths(ToolKind.READ, path, command, folders)
        changed = dict.fromkeys(changed_files(words))
        sweeps = bool(changed) and changes_all_below(words)
        for path in changed:
            if path == UNKNOWN and finder and not {"-L", "-follow"}.intersection(finder):
                self._add_edits_under_find_roots(finder, command, folders)
                continue
            edits = self._paths(ToolKind.EDIT, path, command, folders)
            found.implied += edits
            if sweeps:
                if program_name(words[0]) == "rm" and any(e.target == "." for e in edits):
                    found.implied.append(Act(kind=ToolKind.EDIT, target=".git"))
                # As in `rm -r ./*`, which is all of the folder before the star.
                starred = (glob for glob in command.globs.get(path, ()) if glob)
                tops = [glob[:-1] or "." for glob in starred if posixpath.basename(glob) == "*"]
                for top in tops:
                    edits += self._paths(ToolKind.EDIT, top, command, folders)
                self._note_if_whole_workspace(edits)

    def _add_edits_under_find_roots(
        self, finder: Argv, command: Command, folders: WorkingDirs
    ) -> None:
        """Add a change to what `find` finds, which lies somewhere under its roots."""
        for root in programs.find_roots(finder[1:]):
            edits = self._paths(ToolKind.EDIT, root, command, folders)
            # Any deny rule for edits might match one of the files.
            self.found.implied += (attrs.evolve(e, aliases=(*e.aliases, UNKNOWN)) for e in edits)
            if changes_all_below(finder):
                self._note_if_whole_workspace(edits)

    def _note_if_whole_workspace(self, edits: list[Act]) -> None:
        if any(edit.target == "." for edit in edits):
            whole = Act(kind=ToolKind.EDIT, target=EVERYTHING, aliases=(UNKNOWN,))
            self.found.implied.append(whole)

    def _redirect(self, redirection: Redirection, folders: WorkingDirs) -> None:
        operator, target = redirection.operator, redirection.target
        copies_stream = operator.endswith("&") and re.fullmatch(r"[0-9]+|-", target)
        if operator.startswith("<<") or copies_stream or target in _NO_FILE:
            return
        found = self.found
        found.understood &= not target.startswith(("/dev/tcp/", "/dev/udp/", "/dev/fd/", "/proc/"))
        for folder in sorted(folders):
            if ">" in operator:
                found.parts.append(found.resolver.act(ToolKind.EDIT, target, folder))
            else:
                found.implied.append(found.resolver.act(ToolKind.READ, target, folder))

    def _paths(
        self, kind: ToolKind, word: str, command: Command, folders: WorkingDirs
    ) -> list[Act]:
        if word in _NO_FILE:
            return []
        resolver = self.found.resolver
        return [
            resolver.act(kind, path, folder)
            for folder in sorted(folders)
            for pattern in command.globs.get(word, [None])
            for path in (pattern and resolver.matching(pattern, folder)) or [word]
        ]

    def _entered(self, path: str, folders: WorkingDirs) -> WorkingDirs:
        resolver = self.found.resolver
        return _capped(frozenset(new for old in folders for new in resolver.entered(path, old)))

    def _within_limits(self, depth: int, words: int) -> bool:
        self.words_seen += words
        within = depth <= MAX_DEPTH and self.words_seen <= MAX_WORDS
        self.found.understood &= within
        return within


def _act(words: Argv, outside: bool) -> Act:
    return Act(kind=ToolKind.COMMAND, target=BETWEEN_WORDS.join(words), outside=outside)


def _takes_arguments_from_output(step: Step) -> bool:
    if isinstance(step, str):
        return False
    return bool(step.substitutions) or any(program_name(w) in ("xargs", "read") for w in step.words)


def _unopened(words: Argv, *, output_is_used: bool) -> set[str]:
    """Return the words that are a pattern, a text or a bare name, and not a file to open."""
    name = program_name(words[0]) if words else ""
    if not words or (output_is_used and name in ("echo", "printf", "ls", "find")):
        return set()
    if call := shell_call(words):
        return {call.script}
    return set(words if name in ("echo", "printf") else unopened_words(words))


def _only_looks_secret(word: str, path: Act, resolver: PathResolver) -> bool:
    """Return whether a word such as `process.env` has a secrets file's ending, and is no file."""
    if path.outside or not is_secrets_file(path.target):
        return False
    # These may be files all the same: `HEAD:prod.env`, a program's own glob, a new `.env`.
    if re.search(r"[:*]|(\A|[/=@])\.env", word):
        return False
    return not resolver.exists(path)


def _unknown_before(tail: Argv, words: Argv) -> bool:
    """Return whether a skipped word could hold more, as `$X` in `git -C $X status` can."""
    return UNKNOWN in "".join(words[: len(words) - len(tail)])


def _cd_in(step: Step) -> Argv:
    """Return the `cd` in a step, also behind `builtin` or an assignment."""
    words = () if isinstance(step, str) else tuple(step.words)
    for _ in range(MAX_DEPTH):
        if not words or words[0] in _CD_COMMANDS:
            break
        words = next(iter(programs.wrapped(words)), ())
    return words


def _destination(move: Argv) -> str:
    paths = programs.operands(move[1:])
    if move[0] == "cd" and len(move) == 1:
        return "~"
    return paths[0] if len(paths) == 1 and not paths[0].startswith(("+", "-")) else UNKNOWN


def _capped(folders: WorkingDirs) -> WorkingDirs:
    return folders if len(folders) <= MAX_FOLDERS else frozenset([UNKNOWN])
